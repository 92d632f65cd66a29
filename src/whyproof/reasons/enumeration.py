"""Every reason and contrast, by letting a SAT solver propose sets that no evidence covers.

This is MARCO, from "Fast, flexible MUS enumeration". A variable says that a candidate is free.
A known flipping set rules out its supersets, and a known sufficient set rules out fixing all of
it. What is left is unexplored, and once nothing is, every reason and contrast has been seen.
"""

from collections.abc import Iterator
from itertools import count

from whyproof.reasons.evidence import Evidence
from whyproof.reasons.feature_sets import Mask, members

#: Propagations between two looks at the clock: a few hundredths of a second.
PROPAGATIONS = 100_000


class Unexplored:
    """The sets of free features about which the evidence says nothing."""

    def __init__(self, evidence: Evidence) -> None:
        from pysat.solvers import Minisat22

        self._evidence = evidence
        self._solver = Minisat22()
        self._flipping_told = self._sufficient_told = 0
        self._all_free = list(range(1, evidence.count + 1))
        self._switches = count(evidence.count + 1)

    def restrict(self, some_free: Mask, all_fixed: Mask) -> None:
        """From now on propose only sets that meet `some_free` and miss `all_fixed`."""
        self._solver.add_clause([k + 1 for k in members(some_free)])
        for k in members(all_fixed):
            self._solver.add_clause([-k - 1])

    def new_switch(self, replacing: int = 0) -> int:
        """A variable that turns some exclusions on, for the proposals that name it."""
        if replacing:
            self._solver.add_clause([-replacing])
        return next(self._switches)

    def exclude(self, free: Mask, switch: int) -> None:
        """Under a switch, propose no subset of `free`."""
        others = self._evidence.everything & ~free
        self._solver.add_clause([-switch, *(k + 1 for k in members(others))])

    def exclude_holding(self, free: Mask, candidate: int) -> None:
        """Propose no subset of `free` that holds this candidate."""
        self.exclude(free, switch=candidate + 1)

    def propose(self, holding: Mask = 0, lacking: Mask = 0, switch: int = 0) -> Mask | None:
        """An unexplored set with all of `holding` and none of `lacking`, or `None` if none is.

        Raises `TimeLimit`.
        """
        evidence, solver = self._evidence, self._solver
        for mask in evidence.flipping.masks[self._flipping_told :]:
            solver.add_clause([-k - 1 for k in members(mask)])
        for mask in evidence.sufficient.masks[self._sufficient_told :]:
            solver.add_clause([k + 1 for k in members(mask)])
        self._flipping_told = len(evidence.flipping.masks)
        self._sufficient_told = len(evidence.sufficient.masks)
        satisfiable, assumptions = None, [k + 1 for k in members(holding)]
        assumptions += [-k - 1 for k in members(lacking)] + ([switch] if switch else [])
        while satisfiable is None:
            evidence.query.deadline.check()
            # Proposals are then maximal, and one without a witness leaves a reason as it is.
            solver.set_phases(self._all_free)
            solver.prop_budget(PROPAGATIONS)
            solver.conf_budget(PROPAGATIONS // 100)
            # This form releases the GIL, and leaves Python's handler of Ctrl-C in place.
            satisfiable = solver.solve_limited(assumptions, expect_interrupt=True)
        if not satisfiable:
            return None
        chosen = solver.get_model()[: evidence.count]
        return sum([1 << literal for literal in chosen if literal > 0]) >> 1


class MinimalSets(Iterator[Mask]):
    """All reasons, or all contrasts. After a `TimeLimit` it can go on where it stopped."""

    def __init__(self, evidence: Evidence, reasons: bool) -> None:
        self._evidence, self._unexplored = evidence, Unexplored(evidence)
        self._family = evidence.sufficient if reasons else evidence.flipping
        self._minimize = evidence.reason_within if reasons else evidence.contrast_within
        self._examined = 0

    def __next__(self) -> Mask:
        # Each minimal set joins the family at some point, if only as a step to something else.
        while self._examined < len(self._family.masks) or self._explore():
            if self._examined < len(self._family.masks):
                mask = self._family.masks[self._examined]
                is_minimal = mask in self._family.minimal or (
                    not self._family.has_proper_subset(mask)
                    and self._minimize(mask).proved() == mask
                )
                self._examined += 1
                if is_minimal:
                    return mask
        raise StopIteration

    def _explore(self) -> bool:
        free = self._unexplored.propose()
        if free is not None:
            self._evidence.settle(free)
        return free is not None

"""The search for points that reach one objective, from the cheapest means to the strongest.

1. A hill climb finds the easy points.
2. Where the trees are small, the leaf masks of the whole space are built once and serve every box.
   Most boxes are settled there within a few steps.
3. The trees are pruned to the box, which gives smaller masks with fewer cells, and those are
   searched to the end.
4. If a few steps do not settle those, trees on the same features are first merged (`merging`).

Only sizes and counts of steps decide between these, so results never depend on time.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from whyproof.model.arrays import Bools, Cells
from whyproof.prover.box import NONE, Box, Space
from whyproof.prover.branch_and_bound import FOUND, REFUTED, BranchAndBound, advance
from whyproof.prover.cell_costs import CellCosts
from whyproof.prover.hill_climbing import make_climber, place
from whyproof.prover.leaf_masks import NO_MASKS, LeafMasks, build_masks
from whyproof.prover.merging import merged
from whyproof.prover.pruning import PrunedTrees
from whyproof.prover.rounding import LeafScores, Objective
from whyproof.runtime.deadline import Deadline
from whyproof.runtime.jit import Shortcuts

#: About the most words in the masks of the whole space.
SHARED_WORDS = 16_000
#: The parts to visit in those masks, before the trees are pruned.
SHARED_VISITS = 16
#: The parts to visit in the pruned trees, before those are merged.
VISITS_UNMERGED = 4
#: A search with costs ends in a close proof. With more free features than this, it prunes at once.
FEW_FEATURES = 4
#: A box is split if its masks would have more words than this, and than so many per node.
LARGEST_MASKS, WORDS_PER_NODE = 4_000_000, 8
#: Words of masks to pass over between two looks at the clock: a few milliseconds.
WORDS_PER_SLICE = 1_000_000
#: With the bound of `pricing`, a part takes about so many times as long.
PRICED_WORK = 16
#: Words of masks, and nodes to prune, that a `Budget` counts as one.
WORDS_PER_WORK, NODES_PER_WORK = 200, 10
#: Priced searches are given other types than the rest, but the same for every model.
_PRICED = Shortcuts()


class TooLarge(Exception):
    """The masks of a box would take too much memory, so the caller must split it."""


class ScoredTrees:
    """The trees under one scale. Threads share it, and each borrows a search of its own."""

    def __init__(self, space: Space, scores: LeafScores, is_lasting: bool) -> None:
        self.space, self.scores, self._is_lasting = space, scores, is_lasting
        self.no_costs = CellCosts(space, {}).arrays
        self._idle: list[BranchAndBound] = []

    def borrow(self, objective: Objective, box: Box, near: Cells) -> BranchAndBound:
        """A search of the shared masks, ready in a box. Hand it to `give_back` afterwards."""
        try:
            search = self._idle.pop()
        except IndexError:
            climber = make_climber(self.space, self.scores)
            search = BranchAndBound.of(self.space, climber, self._shared_masks)
        self.space.direct(place)(self.space.traced, search.climber, box.words, near)
        search.restart(objective.threshold, objective.enough)
        if objective.tables is None:
            return search
        return search._replace(masks=NO_MASKS._replace(tables=objective.tables.for_climbing()))

    def give_back(self, search: BranchAndBound) -> None:
        """Keep a borrowed search for the next box."""
        self._idle.append(search)

    @cached_property
    def shared_visits(self) -> int:
        """The parts that a borrowed search may visit."""
        return 0 if self._shared_masks is NO_MASKS else SHARED_VISITS

    def points(
        self,
        objective: Objective,
        box: Box,
        near: Cells,
        costs: CellCosts | None,
        deadline: Deadline,
        is_hard: bool = False,
    ) -> Iterator[Cells]:
        """Points that reach the objective, in the manner of `Query.witnesses`. Raises `TooLarge`.

        `is_hard` says that climbing from `near` and the shared masks have been tried.
        """
        borrowed = search = self.borrow(objective, box, near)
        traced, climber = self.space.traced, search.climber
        first, visits = (NONE, 0) if is_hard else (0, self.shared_visits)
        if costs is not None and np.count_nonzero(climber.movable) > FEW_FEATURES:
            visits = 0
        is_priced = costs is not None and costs.is_shared and objective.tables is None
        go_on = _PRICED.of(advance) if is_priced else self.space.direct(advance)
        if is_priced:
            search, visits = search.priced(), 0
        first_search, may_merge = search, objective.tables is None and costs is None
        try:
            while True:
                prices = self.no_costs if costs is None else costs.arrays
                counter, words = (
                    search.progress["visits"],
                    len(search.masks.bits) + len(search.masks.cells),
                )
                before = counter.item()
                outcome = go_on(traced, search, prices, first, visits)
                deadline.spend((counter.item() - before) * words // WORDS_PER_WORK)
                first = NONE
                if outcome == REFUTED:
                    return
                if outcome == FOUND:
                    yield climber.point.copy()
                    if costs is None or (narrower := costs.affordable(box)) is None:
                        return
                    box, first = narrower, 0
                    self.space.direct(place)(traced, climber, box.words, climber.point)
                elif search is first_search:
                    if (masks := self._masks_of(box, objective, prices.costed, deadline)) is None:
                        return
                    search = BranchAndBound.of(self.space, climber, masks)
                    visits = VISITS_UNMERGED if may_merge else 0
                    search = search.priced() if is_priced else search
                    search.restart(objective.threshold, objective.enough)
                elif may_merge:
                    may_merge = False
                    if (masks := merged(search.masks)) is not None:
                        search, visits = BranchAndBound.of(self.space, climber, masks), 0
                        search.restart(objective.threshold, objective.enough)
                else:
                    search = search.with_room()
                    visits += WORDS_PER_SLICE // (words * (PRICED_WORK if is_priced else 1)) + 1
                deadline.check()
        finally:
            self.give_back(borrowed)

    def _masks_of(
        self, box: Box, objective: Objective, whole: Bools, deadline: Deadline
    ) -> LeafMasks | None:
        """The masks of a box, or `None` if even its best leaves fall short."""
        pruned = PrunedTrees(self.scores, box, deadline)
        deadline.spend(len(pruned.nodes) // NODES_PER_WORK)
        tables = objective.tables and objective.tables.for_box(pruned)
        if pruned.most < objective.threshold or (objective.tables and tables is None):
            return None
        if pruned.mask_words > max(LARGEST_MASKS, WORDS_PER_NODE * len(self.scores.best)):
            raise TooLarge
        deadline.check()
        return build_masks(pruned, whole)._replace(tables=tables)

    @cached_property
    def _shared_masks(self) -> LeafMasks:
        """The masks of the whole space, unless they are large or would serve only one search."""
        nodes = (self.scores.ends - self.scores.roots).astype(np.int64)
        if not self._is_lasting or (nodes * (nodes // 256 + 1)).sum() > SHARED_WORDS:
            return NO_MASKS
        pruned = PrunedTrees(self.scores, self.space.everything, Deadline(None))
        if pruned.mask_words > LARGEST_MASKS:
            return NO_MASKS
        return build_masks(pruned, whole=np.ones(len(self.space.cell_counts), dtype=np.bool_))

    @property
    def size(self) -> int:
        """About the words of memory that this holds."""
        return int((self.scores.ends - self.scores.roots).sum()) + 2 * len(self._shared_masks.bits)

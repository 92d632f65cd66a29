"""Which features are in some reason, which is the same as in some contrast.

A feature is relevant exactly if some set flips with it and not without it. That is hard in general
("Feature Necessity & Relevancy in ML Classifier Explanations"), but for a single tree it is read
off the leaves. For an ensemble three methods take turns, with ever more effort: guessing such sets
(`pivots`), refuting that a feature can pay (`dominance`, and `parts` where it can), and listing the
sets that are still unexplored (`enumeration`), which alone would decide everything in the end.
Effort is counted in steps and work, not seconds, so that every run takes the same course.
"""

import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Cells
from whyproof.prover.box import Box
from whyproof.reasons.cheapest import smallest_reason_with
from whyproof.reasons.contrasts import tree_contrasts
from whyproof.reasons.enumeration import Unexplored
from whyproof.reasons.evidence import Evidence
from whyproof.reasons.feature_sets import Mask, members
from whyproof.reasons.relevance.parts import PartListing
from whyproof.reasons.relevance.rivals import Rivals

#: One round's effort, which doubles up to `MOST_EFFORT` times. Per wanted candidate: the steps of a
#: walk, and the work of a short and of a long refutation. For all together: the work of listing.
STEPS, SHORT_REFUTATION, LONG_REFUTATION, LISTING = 50, 500, 8000, 4000
MOST_EFFORT = 64
#: Guesses per candidate and round.
GUESSES = 3
#: A guess heeds one rival. With more than these, another one mostly spoils it, so reasons go first.
FEW_RIVALS = 2

#: Says which candidates are worth deciding, given those that are relevant and those undecided.
Needed = Callable[[Mask, Mask], Mask]


class Decisions(NamedTuple):
    """Candidates with `proofs` are relevant, and the rest irrelevant unless `undecided`."""

    undecided: Mask
    necessary: Mask
    proofs: dict[int, Mask]


class RelevanceSearch:
    """Decides the candidates. A proof is a flipping set that no longer flips without its own."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._undecided = self._usable = evidence.everything
        self._necessary = self._examined = self._told = 0
        self._proofs: dict[int, Mask] = {}
        self._listings: dict[int, PartListing] = {}
        self._needed: Needed = _all_undecided
        self._needed_for, self._now_needed = -1, 0

    @property
    def decisions(self) -> Decisions:
        """What is known so far. Necessity is complete only after `run`."""
        return Decisions(self._undecided, self._necessary, dict(self._proofs))

    def run(self) -> Decisions:
        """Decide all that time allows. A relevant candidate's necessity is always decided."""
        evidence = self._evidence
        with suppress(TimeLimit):
            if not self._read_off_leaves():
                for k in members(reduce(operator.and_, evidence.sufficient.masks)):
                    if evidence.flip(1 << k) is not None:
                        self._credit(1 << k, 1 << k)
                self.decide(_all_undecided)
        return self.decisions

    def decide(self, needed: Needed) -> None:
        """Go on until no `needed` candidate is undecided. A `TimeLimit` loses nothing."""
        self._needed, self._needed_for = needed, -1
        if self._wanted and not self._read_off_leaves():
            self._search()

    def credit_reason(self, reason: Mask, witnesses: Iterable[Cells]) -> None:
        """Take note of a sufficient set, and of witnesses that change only one of its members."""
        evidence = self._evidence
        evidence.sufficient.add(reason)
        is_candidate = evidence.candidate_of_features >= 0  # the others can go back to the row's
        for point in witnesses:
            flipping = evidence.record(np.where(is_candidate, point, evidence.query.row))
            self._credit(flipping & reason, flipping)

    @property
    def _wanted(self) -> Mask:
        """The undecided candidates that are needed now."""
        if self._needed_for != self._undecided:
            relevant = sum(1 << k for k in self._proofs)
            self._needed_for = self._undecided
            self._now_needed = self._needed(relevant, self._undecided) & self._undecided
        return self._now_needed

    def _read_off_leaves(self) -> bool:
        """Decide every candidate, if the model is a single tree."""
        if (contrasts := tree_contrasts(self._evidence)) is None:
            return False
        for contrast in contrasts:
            self._credit(contrast, contrast)
        self._undecided = 0
        return True

    def _credit(self, relevant: Mask, flipping: Mask) -> None:
        for k in members(relevant & self._undecided):
            self._proofs[k] = flipping
        self._undecided &= ~relevant
        if flipping.bit_count() == 1:
            self._necessary |= flipping

    def _search(self) -> None:
        """Decide the wanted candidates. Raises `TimeLimit`."""
        for k in members(self._wanted) if self._rivals.count > FEW_RIVALS else ():
            self._free_last(k)
        effort = 1
        while self._wanted:
            for k in members(self._wanted):
                self._guess(k, STEPS * effort)
                self._refute(k, SHORT_REFUTATION * effort)
            self._list(LISTING * effort)
            for k in members(self._wanted):
                self._refute(k, LONG_REFUTATION * effort)
            effort = min(2 * effort, MOST_EFFORT)

    def _free_last(self, aim: int) -> None:
        """Find a reason in an order that favours the undecided candidates, and the `aim` most."""
        evidence, undecided = self._evidence, self._undecided
        if self._wanted >> aim & 1:
            order = sorted(range(evidence.count), key=lambda k: (k == aim, undecided >> k & 1))
            others = ~evidence.bools(evidence.everything)
            freed = evidence.query.free_in_order(others, evidence.features[order])
            self.credit_reason(evidence.mask(~freed.free), freed.witnesses.values())

    def _guess(self, aim: int, steps: int) -> None:
        evidence, rivals = self._evidence, self._rivals
        for _ in range(GUESSES):
            if not self._wanted >> aim & 1:
                return
            guess = rivals.guess(aim, self._undecided, self._usable, steps)
            if guess is None:
                return
            objection = evidence.flip(guess.free)
            if objection is None:
                for k, point in guess.points.items():
                    self._credit(1 << k, evidence.record(point))
            else:
                rivals.turn_to(evidence.points[objection])
                self._examine_new_sets()

    def _refute(self, aim: int, work: int) -> None:
        """Split the domain, and list the parts that survive, for about so much `work`."""
        until = self._spent + work
        settle = partial(self._settle, aim, until)
        if self._wanted >> aim & 1 and self._rivals.refute(aim, self._usable, until, settle):
            self._undecided &= ~(1 << aim)
            self._usable &= ~(1 << aim)

    def _settle(self, aim: int, until: int, part: Box) -> bool:
        """Whether the part's contrasts are all known before `until`, and none holds the `aim`."""
        if aim not in self._listings:
            self._listings[aim] = PartListing(self._evidence, self._unexplored)
        self._listings[aim].turn_to(part)
        while self._spent < until:
            self._examine_new_sets()
            if not self._wanted >> aim & 1:
                break
            if not self._listings[aim].explore():
                return True
        return False

    def _list(self, work: int) -> None:
        """Explore sets with a wanted candidate. When none is left, that one is irrelevant."""
        evidence, until = self._evidence, self._spent + work
        while self._spent < until:
            if self._wanted:
                self._examine_new_sets()
            if not (wanted := self._wanted):
                return
            holding = 0 if wanted == self._undecided else wanted & -wanted
            if self._told != self._undecided:
                self._told = self._undecided
                self._unexplored.restrict(self._told, evidence.everything & ~self._usable)
            if (free := self._unexplored.propose(holding)) is None:
                self._undecided &= ~(holding or wanted)
            elif wanted.bit_count() == 1 and evidence.query.scope.groups is None:
                self._explore_changed(wanted.bit_length() - 1, free)
            else:
                evidence.flip(free)

    def _explore_changed(self, aim: int, free: Mask) -> None:
        """Look only for witnesses that change the `aim`, which are fewer and sooner ruled out."""
        evidence, query = self._evidence, self._evidence.query
        box, feature = query.box(evidence.bools(free)), evidence.features[aim]
        cells = box.cells(feature)
        cells[query.row[feature]] = False
        if evidence.flip_in(box.where(feature, cells)) is None:
            self._unexplored.exclude_holding(free, aim)

    def _examine_new_sets(self) -> None:
        """Show of each flipping set that it is no contrast, or that its undecided ones matter."""
        evidence = self._evidence
        while self._examined < len(evidence.flipping.masks):
            flipping = evidence.flipping.masks[self._examined]
            if flipping & self._undecided and not evidence.flipping.has_proper_subset(flipping):
                for k in members(flipping & self._undecided):
                    if evidence.flip(flipping & ~(1 << k)) is not None:
                        break
                    self._credit(1 << k, flipping)
            self._examined += 1

    @property
    def _spent(self) -> int:
        return self._evidence.query.deadline.spent

    @cached_property
    def _rivals(self) -> Rivals:
        return Rivals(self._evidence)

    @cached_property
    def _unexplored(self) -> Unexplored:
        return Unexplored(self._evidence)


def _all_undecided(_relevant: Mask, undecided: Mask) -> Mask:
    return undecided


def smallest_relevance(evidence: Evidence, first: Mask) -> Decisions:
    """Decide the candidates when only reasons as small as `first` count. These are the proofs."""
    size, undecided, common = first.bit_count(), evidence.everything, first
    proofs = dict.fromkeys(members(first), first)
    with suppress(TimeLimit):
        for k in [*members(first), *members(undecided & ~first)]:
            if common >> k & 1 or k not in proofs:
                other = smallest_reason_with(evidence, size, k, held=k not in proofs)
                if other is not None:
                    common &= other
                    proofs = dict.fromkeys(members(other), other) | proofs
            undecided &= ~(1 << k)
    undecided &= ~sum(1 << k for k in proofs) | common
    decided = {k: reason for k, reason in proofs.items() if not undecided >> k & 1}
    return Decisions(undecided, common & ~undecided, decided)

"""Every search about one row, on features and cells."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.features import MISSING
from whyproof.model.model import Model
from whyproof.reasons.boxes import box_around
from whyproof.reasons.cheapest import cheapest_reason, cost_of
from whyproof.reasons.contrasts import Wanted, find_contrast, tree_contrasts
from whyproof.reasons.enumeration import MinimalSets
from whyproof.reasons.evidence import Evidence, Found
from whyproof.reasons.family import Mask
from whyproof.reasons.oracle import Oracle, Question
from whyproof.reasons.read_once import ReadOnce, has_dag
from whyproof.reasons.relevance.deciding import Decisions, RelevanceSearch, smallest_relevance
from whyproof.reasons.sufficiency import Sufficiency, from_contrasts
from whyproof.runtime.deadline import Deadline

MEASURES = ("frequency", "responsibility", "sufficiency")

#: Contrasts without missing values that are tried in place of one that needs a missing value.
ALTERNATIVES = 32


class Sufficient(NamedTuple):
    """Features that force the prediction, and whether they are proved minimal, and cheapest."""

    features: Bools
    minimal: bool
    optimal: bool = False


class Flip(NamedTuple):
    """A witness, and whether the features that it changes are proved minimal, and cheapest."""

    point: Cells
    minimal: bool
    optimal: bool = False


class Verdicts(NamedTuple):
    """Each feature is relevant, irrelevant or undecided.

    Attributes
    ----------
    proofs
        For each relevant feature: a witness such that every contrast among its changes holds
        the feature, or a smallest reason that holds it.
    """

    relevant: Bools
    irrelevant: Bools
    undecided: Bools
    necessary: Bools
    proofs: Mapping[int, Cells | Sufficient]


@dataclass(frozen=True, eq=False)
class Scope:
    """What searches about all rows share. `allowed` masks each feature's cells in the domain."""

    model: Model
    oracle: Oracle
    allowed: Sequence[Bools]

    @cached_property
    def without_missing(self) -> "Scope":
        """The same, where no value can become missing."""
        return replace(self, allowed=[c & (np.arange(len(c)) != MISSING) for c in self.allowed])


class Search:
    """Searches that share one question and what it has shown. One thread uses it."""

    def __init__(
        self, scope: Scope, row: Cells, deadline: Deadline, target: int | None = None
    ) -> None:
        self._scope = scope
        self._fixed: Bools | None = None  # by the last reason
        self.question: Question = scope.oracle.question(row, scope.allowed, deadline, target)

    def is_sufficient(self, fixed: Bools) -> bool:
        """Whether fixing these features forces the prediction. Raises `TimeLimit`."""
        evidence = self._evidence
        free = evidence.mask(~fixed)
        return not evidence.flipping.has_proper_subset(free) and evidence.flip(free) is None

    def reason(self) -> Sufficient:
        """A reason; when time is up, a sufficient set."""
        nothing = np.zeros(len(self.question.row), dtype=np.bool_)
        freed = self.question.free_in_order(nothing, self.question.support_order())
        self._fixed = ~freed.free
        is_single = np.count_nonzero(freed.free) >= len(freed.free) - 1
        return Sufficient(self._fixed, freed.finished, freed.finished and bool(is_single))

    def cheapest_reason(self, prices: Longs) -> Sufficient:
        """A cheapest reason; when time is up, the best sufficient set so far."""
        evidence, first = self._evidence, self.reason()
        costs = prices[evidence.features].tolist()
        try:
            if has_dag(self._scope.model):
                return self._sufficient(Found(self._sufficiency().cheapest(costs), True, True))
            tree_contrasts(evidence)
        except TimeLimit:
            return first._replace(optimal=False)
        start = Found(evidence.mask(first.features), first.minimal)
        return self._sufficient(cheapest_reason(evidence, costs, start))

    def counterexample(self, fixed: Bools) -> Cells | None:
        """A witness that keeps these features. `None` is a proof. Raises `TimeLimit`."""
        point = self.question.witness(~fixed)
        if point is None:
            return None
        with suppress(TimeLimit):
            if self._needs_missing(point) and (real := self._real_witness(~fixed)) is not None:
                point = real
        return self.question.pull_back(point, self.question.support_order())

    def contrast(self, wanted: Wanted) -> Flip | None:
        """A contrast, if possible one that needs no missing value. `None` is a proof."""
        # Working out what may matter takes longer than finding just any contrast.
        is_plain = wanted.prices is None and wanted.within is None
        candidates = self._scope.model.is_tested if is_plain else self.question.may_matter
        evidence = Evidence(self.question, candidates & ~wanted.keep)
        found = find_contrast(self._scope.model, self._scope.allowed, evidence, wanted)
        if found is None:
            return None
        point = evidence.points[found.mask]
        if self._needs_missing(point) and found.minimal:
            with suppress(TimeLimit):
                point = next(self._real_alternatives(evidence, found, wanted), point)
        optimal = found.optimal and (wanted.prices is not None or self._size(point) == 1)
        return Flip(point, found.minimal, optimal)

    def contrast_among(self, point: Cells) -> Flip:
        """A contrast among the features that a witness changes."""
        evidence = Evidence(self.question, point != self.question.row)
        found = evidence.contrast_within(evidence.record(point))
        return Flip(evidence.points[found.mask], found.minimal)

    def reasons(self) -> Iterator[Sufficient]:
        """All reasons. Each step may raise `TimeLimit`, and can then be tried again."""
        found = map(partial(Found, minimal=True), MinimalSets(self._evidence, reasons=True))
        return map(self._sufficient, found)

    def contrasts(self) -> Iterator[Flip]:
        """All contrasts. Each step may raise `TimeLimit`, and can then be tried again."""
        points = map(self._evidence.points.__getitem__, self._contrast_masks())
        return map(partial(Flip, minimal=True), points)

    def relevance(self) -> Verdicts:
        """Which features are in some reason, as far as time allows."""
        evidence = self._evidence
        if self._fixed is not None:
            evidence.sufficient.add(evidence.mask(self._fixed))
        decisions = RelevanceSearch(self._scope.model, self._scope.allowed, evidence).run()
        return self._verdicts(decisions, evidence.points)

    def smallest_relevance(self) -> Verdicts:
        """Which features are in some smallest reason, as far as time allows."""
        evidence = self._evidence
        decisions = Decisions(evidence.everything, 0, {})
        if has_dag(self._scope.model):
            with suppress(TimeLimit):
                decisions = Decisions(0, *self._sufficiency().among_smallest())
        elif (first := self.cheapest_reason(np.ones_like(self.question.row, np.int64))).optimal:
            decisions = smallest_relevance(evidence, evidence.mask(first.features))
        reasons = {m: self._sufficient(Found(m, True, True)) for m in decisions.proofs.values()}
        return self._verdicts(decisions, reasons)

    def importance(self, measure: str) -> Floats:
        """Each feature's score by one of `MEASURES`. Raises `TimeLimit`."""
        sufficiency = self._sufficiency()
        if measure == "responsibility":
            smallest = sufficiency.smallest_holding()
            exact = {k: Fraction(1, mask.bit_count()) for k, mask in smallest.items()}
        else:
            exact = sufficiency.frequency() if measure == "frequency" else sufficiency.shapley()
        scores = np.zeros(len(self.question.row))
        for k, score in exact.items():
            scores[self._evidence.features[k]] = max(float(score), np.finfo(np.float64).tiny)
        return scores

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self.question, self.question.may_matter)

    def _contrast_masks(self) -> Iterator[Mask]:
        every = tree_contrasts(self._evidence)
        return MinimalSets(self._evidence, reasons=False) if every is None else iter(every)

    def _sufficiency(self) -> Sufficiency:
        if has_dag(self._scope.model):
            return ReadOnce(self._scope.model, self._scope.allowed, self._evidence).sufficiency()
        return from_contrasts(list(self._contrast_masks()), self.question.deadline)

    def _sufficient(self, found: Found) -> Sufficient:
        return Sufficient(self._evidence.bools(found.mask), found.minimal, found.optimal)

    def _verdicts(
        self, decisions: Decisions, proofs: Mapping[Mask, Cells | Sufficient]
    ) -> Verdicts:
        evidence = self._evidence
        relevant = evidence.bools(sum(1 << k for k in decisions.proofs))
        undecided, necessary = map(evidence.bools, (decisions.undecided, decisions.necessary))
        by_feature = {int(evidence.features[k]): proofs[m] for k, m in decisions.proofs.items()}
        return Verdicts(relevant, ~relevant & ~undecided, undecided, necessary, by_feature)

    def _size(self, point: Cells) -> int:
        return int(np.count_nonzero(point != self.question.row))

    def _needs_missing(self, point: Cells) -> bool:
        return bool(((point == MISSING) & (self.question.row != MISSING)).any())

    def _real_witness(self, free: Bools) -> Cells | None:
        allowed = self._scope.without_missing.allowed
        return self.question.witness_in(box_around(self.question.row, allowed, free))

    def _real_alternatives(
        self, evidence: Evidence, found: Found, wanted: Wanted
    ) -> Iterator[Cells]:
        """Witnesses without missing values, whose changes are as good a contrast as `found`."""
        if (point := self._real_witness(evidence.bools(found.mask))) is not None:
            yield point
        scope, question = self._scope.without_missing, self.question
        narrower = Search(scope, question.row, question.deadline, question.target).question
        real = Evidence(narrower, evidence.bools(evidence.everything))
        if wanted.prices is None:
            masks = islice(MinimalSets(real, reasons=False), ALTERNATIVES)
        else:
            cheapest = find_contrast(scope.model, scope.allowed, real, wanted)
            masks = islice([] if cheapest is None else [cheapest.mask], 1)
        for point in map(real.points.__getitem__, masks):
            mask = evidence.record(point)
            if wanted.prices is not None:
                prices = wanted.prices[evidence.features].tolist()
                if cost_of(mask, prices) > cost_of(found.mask, prices):
                    return
            is_near = wanted.within is None or mask.bit_count() <= wanted.within
            if is_near and evidence.contrast_within(mask).proved() == mask:
                yield point

"""Every search about one row, on features and cells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.features import MISSING
from whyproof.reasons.cheapest import cheapest_reason, cost_of
from whyproof.reasons.contrasts import ContrastSearch, Wanted, tree_contrasts
from whyproof.reasons.enumeration import MinimalSets
from whyproof.reasons.evidence import Evidence, Found
from whyproof.reasons.feature_sets import Mask
from whyproof.reasons.relevance.deciding import (
    Decisions,
    Needed,
    RelevanceSearch,
    smallest_relevance,
)
from whyproof.reasons.row_query import Freed, RowQuery
from whyproof.reasons.sufficiency import Sufficiency, from_contrasts
from whyproof.runtime.deadline import Budget

MEASURES = ("frequency", "responsibility", "sufficiency")

#: Contrasts without missing values that are tried in place of one that needs a missing value.
ALTERNATIVES = 32
#: The work that `is_relevant` may spend on a unit of an ensemble, as a `Budget` counts it.
WORK_PER_UNIT = 100_000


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


class Relevances(NamedTuple):
    """A feature that is neither relevant nor undecided is irrelevant.

    Attributes
    ----------
    proofs
        For each relevant feature: a witness such that every contrast among its changes holds
        the feature, or a smallest reason that holds it.
    """

    relevant: Bools
    undecided: Bools
    necessary: Bools
    proofs: Mapping[int, Cells | Sufficient]


class RowSearch:
    """Searches that share one query and what it has shown. One thread uses it."""

    _contrast_search, _relevance_search = ContrastSearch, RelevanceSearch

    def __init__(self, query: RowQuery) -> None:
        self.query = query
        self._freed: Freed | None = None  # by the last reason

    def is_sufficient(self, fixed: Bools) -> bool:
        """Whether fixing these features forces the prediction. Raises `TimeLimit`."""
        evidence = self._evidence
        free = evidence.mask(~fixed)
        return not evidence.flipping.has_proper_subset(free) and evidence.flip(free) is None

    def reason(self) -> Sufficient:
        """A reason; when time is up, a sufficient set."""
        nothing = np.zeros(len(self.query.scope.tested), dtype=np.bool_)
        freed = self.query.free_in_order(nothing, self.query.support_order)
        self._freed = freed
        is_single = np.count_nonzero(freed.free) >= len(freed.free) - 1
        return Sufficient(~freed.free, freed.finished, freed.finished and bool(is_single))

    def cheapest_reason(self, prices: Longs) -> Sufficient:
        """A cheapest reason; when time is up, the best sufficient set so far."""
        first = self.reason()
        with suppress(TimeLimit):
            costs = prices[self._evidence.features].tolist()
            return self._sufficient(self._cheapest_reason(costs, first))
        return first._replace(optimal=False)

    def counterexample(self, fixed: Bools) -> Cells | None:
        """A witness that keeps these features. `None` is a proof. Raises `TimeLimit`."""
        point = self.query.witness(~fixed)
        if point is None:
            return None
        with suppress(TimeLimit):
            if self._needs_missing(point):
                real = self._without_missing.witness(~fixed)
                point = point if real is None else real
        return self.query.pull_back(point, self.query.support_order)

    def contrast(self, wanted: Wanted) -> Flip | None:
        """A contrast, if possible one that needs no missing value. `None` is a proof."""
        # Working out what may matter takes longer than finding just any contrast.
        is_plain = wanted.prices is None and wanted.within is None
        scope = self.query.scope
        is_tested = scope.per_unit(scope.prover.model.is_tested)
        candidates = is_tested if is_plain else self.query.may_matter
        evidence = Evidence(self.query, candidates & ~wanted.keep)
        found = self._contrast_search(evidence, wanted).run()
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
        evidence = Evidence(self.query, self.query.changed(point))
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

    def relevance(self) -> Relevances:
        """Which features are in some reason, as far as time allows."""
        return self._relevances(self._relevance.run(), self._evidence.points)

    def is_relevant(self, unit: int) -> bool | None:
        """Whether a unit, counted among all, is in some reason.

        An ensemble gets a fixed amount of work, and the answer is `None` if that does not suffice,
        or if time is up.
        """
        [candidates] = (self.query.scope.tested[self._evidence.features] == unit).nonzero()
        if not len(candidates):
            return False
        k = int(candidates[0])
        self._decide(lambda *_: 1 << k, WORK_PER_UNIT)
        decisions = self._relevance.decisions
        return None if decisions.undecided >> k & 1 else k in decisions.proofs

    def decide_needed(self, needed: Callable[[Bools, Bools], Bools], work: int | None) -> None:
        """Decide units until none is `needed`, or an ensemble has had so much `work`, if given.

        `needed` is told which of all units are proved relevant, and which irrelevant.
        """
        evidence, scope = self._evidence, self.query.scope

        def among_candidates(relevant: Mask, undecided: Mask) -> Mask:
            is_relevant = scope.spread(evidence.bools(relevant))
            is_irrelevant = ~scope.spread(evidence.bools(relevant | undecided))
            return evidence.mask(needed(is_relevant, is_irrelevant)[scope.tested])

        self._decide(among_candidates, work)

    def relevance_so_far(self) -> Relevances:
        """What has been shown, also in passing. `necessary` may lack some units."""
        return self._relevances(self._relevance.decisions, self._evidence.points)

    @property
    def is_single_graph(self) -> bool:
        """Whether the model is one tree or a discrete classifier, whose relevance has no budget."""
        return len(self.query.scope.prover.model.graphs.output) == 1

    def smallest_relevance(self) -> Relevances:
        """Which features are in some smallest reason, as far as time allows."""
        decisions = self._smallest_decisions()
        reasons = {m: self._sufficient(Found(m, True, True)) for m in decisions.proofs.values()}
        return self._relevances(decisions, reasons)

    def importance(self, measure: str) -> Floats:
        """Each feature's score by one of `MEASURES`. Raises `TimeLimit`."""
        sufficiency = self._sufficiency()
        if measure == "responsibility":
            smallest = sufficiency.smallest_holding()
            exact = {k: Fraction(1, mask.bit_count()) for k, mask in smallest.items()}
        else:
            exact = sufficiency.frequency() if measure == "frequency" else sufficiency.shapley()
        scores = np.zeros(len(self.query.scope.tested))
        for k, score in exact.items():
            scores[self._evidence.features[k]] = max(float(score), np.finfo(np.float64).tiny)
        return scores

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self.query, self.query.may_matter)

    @cached_property
    def _relevance(self) -> RelevanceSearch:
        evidence = self._evidence
        search = self._relevance_search(evidence)
        if self._freed is not None:
            search.credit_reason(evidence.mask(~self._freed.free), self._freed.witnesses.values())
        return search

    def _decide(self, needed: Needed, work: int | None) -> None:
        query, deadline = self.query, self.query.deadline
        if work is not None and not self.is_single_graph:
            query.deadline = Budget(deadline, work)
        try:
            with suppress(TimeLimit):
                self._relevance.decide(needed)
        finally:
            query.deadline = deadline

    def _contrast_masks(self) -> Iterator[Mask]:
        every = tree_contrasts(self._evidence)
        return MinimalSets(self._evidence, reasons=False) if every is None else iter(every)

    def _cheapest_reason(self, prices: Sequence[int], first: Sufficient) -> Found:
        evidence = self._evidence
        tree_contrasts(evidence)  # a single tree's are all known at once, which saves refusals
        start = Found(evidence.mask(first.features), first.minimal)
        return cheapest_reason(evidence, prices, start)

    def _smallest_decisions(self) -> Decisions:
        first = self.cheapest_reason(np.ones_like(self.query.scope.tested))
        if not first.optimal:
            return Decisions(self._evidence.everything, 0, {})
        return smallest_relevance(self._evidence, self._evidence.mask(first.features))

    def _sufficiency(self) -> Sufficiency:
        return from_contrasts(list(self._contrast_masks()), self.query.deadline)

    def _sufficient(self, found: Found) -> Sufficient:
        return Sufficient(self._evidence.bools(found.mask), found.minimal, found.optimal)

    def _relevances(
        self, decisions: Decisions, proofs: Mapping[Mask, Cells | Sufficient]
    ) -> Relevances:
        evidence = self._evidence
        relevant = evidence.bools(sum(1 << k for k in decisions.proofs))
        undecided, necessary = map(evidence.bools, (decisions.undecided, decisions.necessary))
        by_feature = {int(evidence.features[k]): proofs[m] for k, m in decisions.proofs.items()}
        return Relevances(relevant, undecided, necessary, by_feature)

    def _size(self, point: Cells) -> int:
        return int(np.count_nonzero(self.query.changed(point)))

    def _needs_missing(self, point: Cells) -> bool:
        return bool(((point == MISSING) & (self.query.row != MISSING)).any())

    @cached_property
    def _without_missing(self) -> RowQuery:
        """The same query, where no value can become missing."""
        query = self.query
        scope = replace(query.scope, domain=query.scope.domain.without_missing())
        return RowQuery(scope, query.row, query.deadline, query.target)

    def _real_alternatives(
        self, evidence: Evidence, found: Found, wanted: Wanted
    ) -> Iterator[Cells]:
        """Witnesses without missing values, whose changes are as good a contrast as `found`."""
        if (point := self._without_missing.witness(evidence.bools(found.mask))) is not None:
            yield point
        real = Evidence(self._without_missing, evidence.bools(evidence.everything))
        if wanted.prices is None:
            masks = islice(MinimalSets(real, reasons=False), ALTERNATIVES)
        else:
            cheapest = self._contrast_search(real, wanted).run()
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

"""One contrast: any, the cheapest, or one within a distance."""

from typing import NamedTuple

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools, Longs
from whyproof.reasons.cheapest import cheaper_contrasts, cost_of
from whyproof.reasons.evidence import Evidence, Found
from whyproof.reasons.feature_sets import Mask
from whyproof.reasons.gains import gains_of
from whyproof.reasons.hitting_sets import HittingSetSearch


class Wanted(NamedTuple):
    """Which contrast: the cheapest if there are `prices`, with at most `within` features."""

    keep: Bools
    prices: Longs | None = None
    within: int | None = None


class ContrastSearch:
    """The search for one wanted contrast among the candidates of `evidence`.

    Attributes
    ----------
    prices, within
        What each candidate costs, and the most candidates that may change.
    """

    def __init__(self, evidence: Evidence, wanted: Wanted) -> None:
        self.evidence, self.wanted, count = evidence, wanted, evidence.count
        self.within = count if wanted.within is None else min(wanted.within, count)
        prices = wanted.prices
        self.prices = [1] * count if prices is None else prices[evidence.features].tolist()
        self._best: Found | None = None

    def run(self) -> Found | None:
        """A contrast, or `None`, which is a proof.

        When time is up, the best flipping set so far is returned, or else `TimeLimit` raised.
        """
        if (first := self._first_contrast()) is None:
            return None
        if first.mask.bit_count() <= self.within:
            if self.wanted.prices is None:
                return first._replace(optimal=first.mask.bit_count() == 1)
            self._best = first
        try:
            first.proved()
            return self._improve()
        except TimeLimit:
            if self._best is None:
                raise
            return self._best

    def _first_contrast(self) -> Found | None:
        """Free ever more of the features that support the prediction most, until it can change."""
        evidence, size = self.evidence, 1
        while True:
            fixed = max(evidence.count - size, 0)
            flipping = evidence.flip(evidence.everything >> fixed << fixed)
            if flipping is not None:
                return evidence.contrast_within(flipping)
            if fixed == 0:
                return None
            size += 1 + size // 2

    def _improve(self) -> Found | None:
        """The wanted contrast, where the first one that was found may not do."""
        evidence, prices, within = self.evidence, self.prices, self.within
        if (every := tree_contrasts(evidence)) is not None:
            near = [mask for mask in every if mask.bit_count() <= within]
            return self._contrast_within(min(near, key=lambda m: cost_of(m, prices), default=None))
        most_cost = sum(sorted(prices, reverse=True)[:within])
        if self._best is not None:
            most_cost = cost_of(self._best.mask, prices) - 1
        affordable = int(np.cumsum(sorted(prices)).searchsorted(most_cost, side="right"))
        gains = gains_of(evidence, min(within, affordable))
        search = HittingSetSearch(prices, evidence.query.deadline, most_cost, within, gains)
        for self._best in cheaper_contrasts(evidence, search, prices):
            if self.wanted.prices is None:
                return self._best
        return None if self._best is None else self._best._replace(optimal=True)

    def _contrast_within(self, cheapest: Mask | None) -> Found | None:
        """A contrast inside the cheapest flipping set, which features that cost nothing can pad."""
        flipping = None if cheapest is None else self.evidence.flip(cheapest)
        if flipping is None:
            return None
        found = self.evidence.contrast_within(flipping)
        return found._replace(optimal=found.minimal)


def tree_contrasts(evidence: Evidence) -> list[Mask] | None:
    """All contrasts among the candidates, smallest first, if the model is a single tree."""
    points = evidence.query.leaf_contrasts()
    if points is None:
        return None
    changed = evidence.query.changed(points)
    sizes, changed = changed.sum(axis=1), changed[:, evidence.features]
    left = np.flatnonzero(sizes == changed.sum(axis=1))
    left = left[np.argsort(sizes[left], kind="stable")]
    contrasts = []
    while len(left):
        evidence.query.deadline.check()
        contrasts.append(evidence.record(points[left[0]]))
        left = left[~changed[np.ix_(left, changed[left[0]])].all(axis=1)]
    return contrasts

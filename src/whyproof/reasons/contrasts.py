"""One contrast: any, the cheapest, or one within a distance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools, Longs
from whyproof.model.model import Model
from whyproof.reasons.cheapest import cheaper_contrasts, cost_of
from whyproof.reasons.evidence import Evidence, Found
from whyproof.reasons.family import Mask
from whyproof.reasons.gains import gains_of
from whyproof.reasons.read_once import ReadOnce, has_dag
from whyproof.reasons.walk import Walk


class Wanted(NamedTuple):
    """Which contrast: the cheapest if there are `prices`, with at most `within` features."""

    keep: Bools
    prices: Longs | None = None
    within: int | None = None


def find_contrast(
    model: Model, allowed: Sequence[Bools], evidence: Evidence, wanted: Wanted
) -> Found | None:
    """A contrast among the candidates, or `None`, which is a proof.

    When time is up, the best flipping set so far is returned, or else `TimeLimit` raised.
    """
    first = _first_contrast(evidence)
    if first is None:
        return None
    within = evidence.count if wanted.within is None else min(wanted.within, evidence.count)
    best = first if first.mask.bit_count() <= within else None
    if best is not None and wanted.prices is None:
        return best._replace(optimal=best.mask.bit_count() == 1)
    prices = [1] * evidence.count
    if wanted.prices is not None:
        prices = wanted.prices[evidence.features].tolist()
    most_cost = cost_of(best.mask, prices) - 1 if best else sum(sorted(prices)[::-1][:within])
    try:
        first.proved()
        if has_dag(model):
            dag = ReadOnce(model, allowed, evidence)
            return _cheapest_of(evidence, dag.cheapest_flipping(prices, wanted.within))
        if (every := tree_contrasts(evidence)) is not None:
            near = [mask for mask in every if mask.bit_count() <= within]
            return _cheapest_of(evidence, min(near, key=lambda m: cost_of(m, prices), default=None))
        affordable = int(np.cumsum(sorted(prices)).searchsorted(most_cost, side="right"))
        gains = gains_of(model.graphs, evidence, min(within, affordable))
        walk = Walk(prices, evidence.question.deadline, most_cost, within, gains)
        for best in cheaper_contrasts(evidence, walk, prices):
            if wanted.prices is None:
                return best
    except TimeLimit:
        if best is None:
            raise
        return best
    return None if best is None else best._replace(optimal=True)


def tree_contrasts(evidence: Evidence) -> list[Mask] | None:
    """All contrasts among the candidates, smallest first, if the model is a single tree."""
    points = evidence.question.leaf_contrasts()
    if points is None:
        return None
    row = evidence.question.row
    changed = points != row
    sizes, changed = changed.sum(axis=1), changed[:, evidence.features]
    left = np.flatnonzero(sizes == changed.sum(axis=1))
    left = left[np.argsort(sizes[left], kind="stable")]
    contrasts = []
    while len(left):
        evidence.question.deadline.check()
        contrasts.append(evidence.record(points[left[0]]))
        left = left[~changed[np.ix_(left, changed[left[0]])].all(axis=1)]
    return contrasts


def _first_contrast(evidence: Evidence) -> Found | None:
    """Free ever more of the features that support the prediction most, until it can change."""
    size = 1
    while True:
        fixed = max(evidence.count - size, 0)
        flipping = evidence.flip(evidence.everything >> fixed << fixed)
        if flipping is not None:
            return evidence.contrast_within(flipping)
        if fixed == 0:
            return None
        size += 1 + size // 2


def _cheapest_of(evidence: Evidence, cheapest: Mask | None) -> Found | None:
    """A contrast inside the cheapest flipping set, which features that cost nothing can pad."""
    flipping = None if cheapest is None else evidence.flip(cheapest)
    if flipping is None:
        return None
    found = evidence.contrast_within(flipping)
    return found._replace(optimal=found.minimal)

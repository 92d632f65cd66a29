"""Regions in which a class may win, where calibrators follow a softmax.

**Problem.** The winner's calibrated value must beat a loser's, but each is a curve of a
probability, and that depends on all sums. So the *lead* that the winner's logit needs over the
loser's is no constant. It varies with what the other classes take.

**Idea.** A region holds the lead above a floor, and each other class's *odds* against the winner in
an interval. The floor is the least lead at which the winner may win with such odds. To find it, the
winner's probability is divided into narrow spans. In one span its calibrated value is bounded, and
that caps the probability of every class which it must beat. The span counts if the probabilities
can still add up to 1, and its lead is least where the loser takes all that it can.

A point of a region that is no witness has other odds than those of the least lead. `divided` gives
the odds around the point a region of their own, with a higher floor, and so rules the point out.

**Soundness.** Each span is bounded outwards, also for the source's rounding, and the parts of a
divided region overlap. So every point at which the winner wins stays in some region.
"""

from functools import cached_property

import numpy as np

from whyproof.model.arrays import Floats
from whyproof.model.decision.class_calibration import MERGED, CalibratedClasses
from whyproof.model.decision.regions import Region

#: The probabilities between the spans. Near one half, their logits are a thousandth apart.
_EDGES = np.concatenate([[0], 1 / (1 + np.exp(-np.sinh(np.linspace(-4, 4, 8001)))), [1]])
#: How far the odds around a point reach, from the first that is tried to the last.
_WIDTHS = 0.5 ** np.arange(10)
#: More than the roundings made here can add to a probability, or to a logit of size 1.
_SPARE = 1e-12


class Leads:
    """The regions of one winner, for sums that are never larger than `largest_sum`.

    A region's first inequality is the lead. Then come the lower ends of the other classes' odds,
    and then the upper ends.
    """

    def __init__(self, rule: CalibratedClasses, winner: int, largest_sum: float) -> None:
        self._rule, self._winner = rule, winner
        self._per_sum = rule.slope * rule.scale / rule.divisor
        self._bias = rule.slope * rule.arrays.bias
        largest = largest_sum * self._per_sum + abs(self._bias).max()
        self._error = rule.softmax_error(largest) + 2 * rule.sum_error * self._per_sum
        self._spare = _SPARE * (1 + largest)

    def region(self, loser: int) -> Region:
        """One that holds all the winner's points, and looks first at its lead over `loser`."""
        others = self._others(loser)
        ends = np.full((2, len(others)), [[-np.inf], [np.inf]])
        needed = [self._least_lead(each, ends) for each in others]
        return self._region(loser, np.array([ends[0], np.negative(needed)]))

    def divided(self, region: Region, sums: Floats) -> list[Region]:
        """Regions with all the winner's points of one, but not `sums`. Empty if none are found."""
        [loser], others = region.losers, self._others(region.losers[0])
        logits = self._per_sum * sums + self._bias
        ends = (self._per_sum * region.floors + region.weights @ self._bias)[1:].reshape(2, -1)
        ends[1] *= -1
        odds = np.exp((logits[others] - logits[self._winner]).clip(max=700))
        for width in _WIDTHS:
            reach = width * np.maximum(odds, 1)
            with np.errstate(divide="ignore"):
                inner = np.log([(odds - reach).clip(0), odds + reach]).clip(*ends)
            if (around := self._region(loser, inner)).shortfalls(sums)[0] > 0:
                break
        else:
            return []
        parts = []
        for side, at in np.argwhere(inner != ends).tolist():
            beyond = ends.copy()
            beyond[1 - side, at] = ends[side, at] = inner[side, at]
            parts.append(self._region(loser, beyond))
        return [*parts, around]

    def _others(self, loser: int) -> list[int]:
        return [k for k in range(len(self._bias)) if k not in (self._winner, loser)]

    def _region(self, loser: int, ends: Floats) -> Region:
        """`ends` has the least and the greatest logarithm of each other class's odds."""
        against = np.eye(len(self._bias)) - np.eye(len(self._bias))[self._winner]
        others = against[self._others(loser)]
        weights = np.vstack([-against[loser], others, -others])
        floors = np.concatenate([[self._least_lead(loser, ends)], ends[0], -ends[1]]) - self._spare
        return Region(
            weights, (floors - weights @ self._bias) / self._per_sum, self._winner, (loser,)
        )

    @np.errstate(over="ignore", divide="ignore", invalid="ignore")
    def _least_lead(self, loser: int, ends: Floats) -> float:
        caps, (low, high) = self._caps, np.exp(ends[:, :, None])
        least = np.where(_EDGES[:-1] > 0, low * _EDGES[:-1], 0.0)
        most = np.minimum(high * _EDGES[1:], caps[self._others(loser)])
        own = np.minimum(caps[loser], 1 - _EDGES[:-1] - least.sum(axis=0)) + _SPARE
        counts = (own > 0) & (least <= most + _SPARE).all(axis=0)
        counts &= _EDGES[1:] + own + most.sum(axis=0) >= 1
        return float(np.log(_EDGES[:-1] / own).min(where=counts, initial=np.inf))

    @cached_property
    def _caps(self) -> Floats:
        """Per class and span of the winner: its greatest probability that loses, or -1 for none."""
        spans = _EDGES[:-1] * np.exp(-self._error), _EDGES[1:] * np.exp(self._error)
        best, caps = self._rule.curve_bounds(self._winner, *spans)[1], []
        for k in range(len(self._bias)):
            least = np.minimum.accumulate(self._rule.curve_bounds(k, *spans)[0][::-1])[::-1]
            if k < self._winner:  # an earlier class wins a tie
                losing = least.searchsorted(best, "left")
            else:
                losing = (least * (1 - MERGED)).searchsorted(best, "right")
            caps.append(np.where(losing > 0, _EDGES[losing], -1.0))
        return np.array(caps)

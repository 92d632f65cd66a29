"""The decision rule of a mean of folds, each with a calibrator for each of several classes.

Each fold has its own run of the sums, and its probabilities are those of `class_calibration`. They
are added in order and divided by their number, and the class is the first maximum.

A class can win only if its lead over every other, added up over the folds, is not negative. In one
fold that lead is (ours - theirs) / (ours + theirs + the rest) of the calibrated values. It rises
with ours and falls with theirs, and the rest only shrinks it, so bounds on the values bound it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.decision.class_calibration import MERGED, CalibratedClasses, ClassRule, shares
from whyproof.model.decision.rule import Criterion


class Fold(NamedTuple):
    """A fold's rule, its `sums` among all, and the positions of the `classes` that it has seen."""

    rule: CalibratedClasses
    sums: slice
    classes: Longs


@dataclass(frozen=True, eq=False, kw_only=True)
class CalibratedFolds(ClassRule):
    """Its `raw` and `linked` have a column for each of `count` classes."""

    folds: tuple[Fold, ...]
    count: int

    @classmethod
    def of(cls, rules: Sequence[CalibratedClasses], classes: Sequence[Longs], count: int) -> Self:
        """The mean of rules of one precision, whose sums lie end to end."""
        ends = np.cumsum([0, *map(len, classes)]).tolist()
        return cls(
            Criterion.COMBINED,
            np.concatenate([each.start for each in rules]),
            single=rules[0].single,
            sum_error=max(each.sum_error for each in rules),
            link_error=max(each.link_error for each in rules),
            score_kind=rules[0].score_kind,
            folds=tuple(map(Fold, rules, map(slice, ends, ends[1:]), classes)),
            count=count,
        )

    @property
    def is_linear(self) -> bool:
        """The probabilities are never the scores."""
        return False

    @property
    def score_sums(self) -> slice:
        """All columns of `raw`."""
        return slice(0, self.count)

    @cached_property
    def score_line(self) -> tuple[Floats, Floats]:
        """Weights (classes, sums) and offsets: the mean score of the folds that have each class."""
        weights, offsets = np.zeros((self.count, len(self.start))), np.zeros(self.count)
        seen = np.bincount(np.concatenate([each.classes for each in self.folds]))
        for rule, sums, own in self.folds:
            weights[own, range(sums.start, sums.stop)] = rule.scale / rule.divisor / seen[own]
            offsets[own] += rule.arrays.bias / seen[own]
        return weights, offsets

    def raw(self, sums: Floats) -> Floats:
        """The scores, added in one order whatever the batch, so that none falls as a sum rises."""
        weights, offsets = self.score_line
        scores = np.zeros((*sums.shape[:-1], self.count))
        for _, own, classes in self.folds:
            scores[..., classes] += sums[..., own] * weights[:, own].sum(axis=0)
        return scores + offsets

    def linked(self, sums: Floats) -> Floats:
        """The probabilities."""
        return self._mean([self._spread(f, f.rule.values(sums[:, f.sums])) for f in self.folds])

    def winners(self, lows: Floats, highs: Floats) -> Bools:
        """See `ClassRule`."""
        classes = np.arange(self.count)
        if lows is highs and not self.has_margin:
            return self.decision_values(lows)[:, None] == classes
        low, high = self._bounds(lows, highs)
        ours, theirs = high[..., :, None], low[..., None, :]
        is_third = (classes != classes[:, None, None]) & (classes != classes[:, None])
        rests = (np.einsum("frk,ijk->frij", each, is_third) for each in (low, high))
        totals = ours + theirs + np.where(ours > theirs, *rests)
        leads = np.divide(ours - theirs, totals, out=np.zeros_like(totals), where=totals > 0)
        beats = leads.mean(axis=0) >= -MERGED
        beats &= (classes >= classes[:, None]) | (ours > theirs).any(axis=0)  # a tie is no win
        is_fixed = (low == high).all(axis=(0, 2))[:, None]
        best = self._mean(list(low)).argmax(axis=1)[:, None]
        return np.where(is_fixed, best == classes, beats.all(axis=2))

    def spread(self, sums: Floats) -> Floats:
        """See `ClassRule`."""
        return np.max([each.rule.spread(sums[:, each.sums]) for each in self.folds], axis=0)

    def _bounds(self, lows: Floats, highs: Floats) -> Floats:
        """The least and the greatest calibrated values: shape (2, folds, rows, classes)."""
        ends = [np.array(f.rule.bounds(lows[:, f.sums], highs[:, f.sums])) for f in self.folds]
        return np.stack([*map(self._spread, self.folds, ends)], axis=1)

    def _spread(self, fold: Fold, values: Any) -> Floats:
        """With zeros for the classes that the fold has not seen."""
        spread = np.zeros((*values.shape[:-1], self.count))
        spread[..., fold.classes] = values
        return spread

    @staticmethod
    def _mean(values: list[Floats]) -> Floats:
        total = np.zeros_like(values[0])
        for each in values:
            total += shares(each)
        return total / len(values)

"""The decision rule of several classes, each of which has a calibrator of its own.

    sums -> responses -> one curve for each class -> divided by their total -> first maximum

A response is a class's margin, its share of a forest's votes, or its part of a softmax. The
division keeps the order of the calibrated values, except that rounding can merge two of them. So
the class is settled by comparing those values, and bounds on them tell which classes may win.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.curves import Curve
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule, Goal
from whyproof.model.floats import roundoff

#: Two values that a division or a mean of so many folds merges differ by less than this share.
MERGED, MOST_FOLDS = 1e-12, 1000


class ClassRule(DecisionRule, ABC):
    """A rule whose class is the first maximum of its calibrated probabilities."""

    @abstractmethod
    def winners(self, lows: Floats, highs: Floats) -> Bools:
        """Shape (rows, classes): those that the source may predict for sums between these."""

    @abstractmethod
    def spread(self, sums: Floats) -> Floats:
        """Per row: how far one of the source's probabilities can be from ours."""

    def decision_values(self, sums: Floats) -> Floats:
        """The position of each row's class."""
        return np.asarray(self.linked(sums).argmax(axis=1), np.float64)

    def reaches(self, goal: Goal, lows: Floats, highs: Floats, surely: bool = False) -> Bools:
        """Per row: whether some sums between these may reach a goal, or all `surely` do."""
        winners = self.winners(lows, highs)
        is_wanted = goal.accepts(np.arange(winners.shape[1]))
        return np.asarray(winners[:, is_wanted != surely].any(axis=1) != surely)


@dataclass(frozen=True, eq=False, kw_only=True)
class CalibratedClasses(ClassRule):
    """Its `link` gives the responses, and is the identity or the softmax.

    If it `is_fold`, a class may also win where a mean of folds could merge it with the best.
    """

    curves: tuple[Curve, ...]
    is_fold: bool = False

    @classmethod
    def of(cls, rule: DecisionRule, curves: tuple[Curve, ...]) -> Self:
        """The rule whose linked values are those of `rule`, calibrated."""
        own = {name: getattr(rule, name) for name in DecisionRule.__dataclass_fields__}
        own["criterion"] = Criterion.COMBINED
        return cls(**own, curves=curves)

    @property
    def is_linear(self) -> bool:
        """The probabilities are never the scores."""
        return False

    def values(self, sums: Floats) -> Floats:
        """The calibrated values. They often tie, so the softmax's last bit counts."""
        if self.by_numpy and self.link == Link.SOFTMAX:
            logits = self.slope * self.raw(sums)
            powers = np.exp(logits - logits.max(axis=1, keepdims=True))
            responses = powers / powers.sum(axis=1, keepdims=True)
        else:
            responses = super().linked(sums)
        values = [curve.function(responses[:, k]) for k, curve in enumerate(self.curves)]
        return np.column_stack(values).astype(np.float64, order="C")

    def linked(self, sums: Floats) -> Floats:
        """The probabilities."""
        return shares(self.values(sums))

    def winners(self, lows: Floats, highs: Floats) -> Bools:
        """See `ClassRule`."""
        classes, is_known = np.arange(len(self.curves)), lows is highs and not self.has_margin
        if is_known and not self.is_fold:
            return self.decision_values(lows)[:, None] == classes
        low, high = (self.values(lows),) * 2 if is_known else self.bounds(lows, highs)
        ours, theirs = high[:, :, None], low[:, None, :]
        beats = np.where(classes < classes[:, None], ours > theirs, ours >= theirs * (1 - MERGED))
        is_fixed = (low == high).all(axis=1, keepdims=True) & (not self.is_fold)
        return np.where(is_fixed, shares(low).argmax(axis=1)[:, None] == classes, beats.all(axis=2))

    def spread(self, sums: Floats) -> Floats:
        """See `ClassRule`."""
        low, high = self.bounds(sums, sums)
        return np.asarray(2 * (high - low).sum(axis=1) / low.sum(axis=1).clip(np.finfo(float).tiny))

    def bounds(self, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest calibrated values, before they are divided."""
        low, high = self.raw(lows - self.sum_error), self.raw(highs + self.sum_error)
        if self.link == Link.SOFTMAX:
            low, high = self.slope * low, self.slope * high
            error = self.softmax_error(np.maximum(-low, high).max(axis=1, keepdims=True))
            low, high = _softmax(low, high) * np.exp(-error), _softmax(high, low) * np.exp(error)
        ends = [self.curve_bounds(k, low[:, k], high[:, k]) for k in range(len(self.curves))]
        return np.column_stack([each[0] for each in ends]), np.column_stack([e[1] for e in ends])

    def curve_bounds(self, position: int, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """A class's least and greatest calibrated value, for responses between these."""
        if self.link == Link.SOFTMAX:  # which errs by more than a share where it underflows
            tiny = np.finfo(self.precision).tiny
            low, high = (low - tiny).clip(0, 1), (high + tiny).clip(0, 1)
        least, most = self.curves[position].bounds(*np.array([low, high], dtype=self.precision))
        return least.astype(np.float64), most.astype(np.float64)

    def softmax_error(self, largest: Floats | float) -> Floats | float:
        """How far the logarithm of a probability can be off, for logits no larger than this.

        An exponent errs by at most 3 roundings of each of its two logits. That counts twice, for a
        class's own power and for the total, which rounds once for each class. The rest is spare.
        """
        return self.link_error + 16 * roundoff(self.single) * (largest + len(self.curves))


def shares(values: Floats) -> Floats:
    """As scikit-learn divides them. A row of zeros gets equal shares."""
    totals, equal = values.sum(axis=1, keepdims=True), np.full_like(values, 1 / values.shape[1])
    return np.divide(values, totals, out=equal, where=totals != 0)


@np.errstate(over="ignore")
def _softmax(own: Floats, others: Floats) -> Floats:
    """Each class's probability, with its logit from `own` and the rest from `others`."""
    is_other = ~np.eye(own.shape[1], dtype=np.bool_)
    return 1 / (1 + np.exp(others[:, None, :] - own[:, :, None]).sum(axis=2, where=is_other))

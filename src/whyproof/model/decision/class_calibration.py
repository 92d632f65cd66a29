"""The decision rule of several classes, each of which has a calibrator of its own.

    sums -> responses -> one curve for each class -> divided by their total -> first maximum

A response is a class's margin, its share of a forest's votes, or its part of a softmax. The
division keeps the order of the calibrated values, except that rounding can merge two of them. So
the class is settled by comparing those values, and bounds on them tell which classes may win.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.curves import Curve, Values
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule, Goal
from whyproof.model.floats import roundoff

#: Two values that a division merges differ by less than this share.
MERGED = 4 * roundoff(False)


@dataclass(frozen=True, eq=False, kw_only=True)
class CalibratedClasses(DecisionRule):
    """Its `link` gives the responses, and is the identity or the softmax."""

    curves: tuple[Curve, ...]

    @classmethod
    def of(cls, rule: DecisionRule, curves: tuple[Curve, ...]) -> Self:
        """The rule whose linked values are those of `rule`, calibrated."""
        own = {name: getattr(rule, name) for name in DecisionRule.__dataclass_fields__}
        own |= {"criterion": Criterion.COMBINED, "calibrators": (partial(_calibrated, curves),)}
        return cls(**own, curves=curves)

    def linked(self, sums: Floats) -> Floats:
        """The probabilities. Calibrated values often tie, so the softmax's last bit counts."""
        if not (self.by_numpy and self.link == Link.SOFTMAX):
            return np.asarray(super().linked(sums))
        logits = self.slope * self.raw(sums)
        powers = np.exp(logits - logits.max(axis=1, keepdims=True))
        return _calibrated(self.curves, powers / powers.sum(axis=1, keepdims=True))

    def decision_values(self, sums: Floats) -> Floats:
        """The position of each row's class."""
        return self.linked(sums).argmax(axis=1).astype(np.float64)

    def reaches(self, goal: Goal, lows: Floats, highs: Floats, surely: bool = False) -> Bools:
        """Per row: whether some sums between these may reach a goal, or all `surely` do."""
        winners, is_wanted = self.winners(lows, highs), goal.accepts(np.arange(len(self.curves)))
        return np.asarray(winners[:, is_wanted != surely].any(axis=1) != surely)

    def winners(self, lows: Floats, highs: Floats) -> Bools:
        """Shape (rows, classes): those that the source may predict for sums between these."""
        classes = np.arange(len(self.curves))
        if lows is highs and not self.has_margin:
            return self.decision_values(lows)[:, None] == classes
        low, high = self.bounds(lows, highs)
        ours, theirs = high[:, :, None], low[:, None, :]
        beats = np.where(classes < classes[:, None], ours > theirs, ours >= theirs * (1 - MERGED))
        is_fixed = (low == high).all(axis=1, keepdims=True)
        return np.where(
            is_fixed, _shares(low).argmax(axis=1)[:, None] == classes, beats.all(axis=2)
        )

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


def _calibrated(curves: tuple[Curve, ...], responses: Values) -> Floats:
    values = [curve.function(responses[:, k]) for k, curve in enumerate(curves)]
    return _shares(np.column_stack(values).astype(np.float64))


def _shares(values: Floats) -> Floats:
    """As scikit-learn divides them. A row of zeros gets equal shares."""
    totals, equal = values.sum(axis=1, keepdims=True), np.full_like(values, 1 / values.shape[1])
    return np.divide(values, totals, out=equal, where=totals != 0)


@np.errstate(over="ignore")
def _softmax(own: Floats, others: Floats) -> Floats:
    """Each class's probability, with its logit from `own` and the rest from `others`."""
    is_other = ~np.eye(own.shape[1], dtype=np.bool_)
    return 1 / (1 + np.exp(others[:, None, :] - own[:, :, None]).sum(axis=2, where=is_other))

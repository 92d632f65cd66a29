"""The decision rule of a combination of members, each with its own sums, precision and link.

Its score, its probability and its class are `quantities`. The class is in general no threshold on
any one sum. But for a single calibrated model it nearly always is, and then the rule says so, and
the prover needs no case for it:

1. The bounds of the class leave a narrow *band* of sums in which rounding could go either way.
2. The calibrator sees the sum only through the model's response, such as a float32 probability. It
   is evaluated on every float that the response can be within the band.
3. If the class changes once among those, that is the boundary. If not, the rule stays general.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.curves import Curve, Values
from whyproof.model.decision.quantities import Exceeds, Mapped, Quantity, Sum, Vote
from whyproof.model.decision.rule import Criterion, DecisionRule, Goal
from whyproof.model.floats import every_float, last_float_where

#: The most responses that are tried in a band: 8 powers of two in float32, or a few seconds.
MOST_RESPONSES = 2**26
#: No sum is larger, and no function of one overflows in float32.
_LARGEST_SUM = 1e30


@dataclass(frozen=True, eq=False, kw_only=True)
class CombinedRule(DecisionRule):
    """A rule for two classes or for regression. Its `raw` and `linked` have one column.

    Attributes
    ----------
    score
        What `raw` gives.
    value
        What `linked` gives: the second class's probability, or a regressor's prediction.
    first
        The first class's probability, if there is one.
    verdict
        The class, or `None` for regression, whose decision value is then the prediction.
    singles
        Per sum: whether it is added in float32.
    """

    score: Quantity
    value: Quantity
    first: Quantity | None
    verdict: Vote | None
    singles: tuple[bool, ...]

    @property
    def outcome(self) -> Quantity:
        """The class or the prediction."""
        return self.value if self.verdict is None else self.verdict

    @property
    def has_margin(self) -> bool:
        """Whether a point near a boundary can get either prediction from the source."""
        return not self.outcome.is_exact if is_general(self) else super().has_margin

    @property
    def single_sums(self) -> Bools:
        """As the members add."""
        return np.array(self.singles)

    @property
    def score_sums(self) -> slice:
        """The only column of `raw`."""
        return slice(0, 1)

    @property
    def is_linear(self) -> bool:
        """Whether the score is the probability or the prediction."""
        return self.score is self.value

    def raw(self, sums: Floats) -> Floats:
        """The score."""
        return _column(self.score, sums).astype(np.float64)

    def linked(self, sums: Floats) -> Any:
        """The second class's probability, or the prediction, in the source's precision."""
        return _column(self.value, sums)

    def decision_values(self, sums: Floats) -> Floats:
        """Each row's decision value."""
        if not is_general(self):
            return super().decision_values(sums)
        return _column(self.outcome, sums)[:, 0].astype(np.float64)

    def reaches(self, goal: Goal, lows: Floats, highs: Floats, surely: bool = False) -> Bools:
        """Per row: whether some sums between these may reach a goal, or all `surely` do."""
        with np.errstate(over="ignore", invalid="ignore"):
            if lows is highs and not self.has_margin:
                return np.asarray(goal.accepts(self.decision_values(lows)))
            low, high = (each.astype(np.float64) for each in self.outcome.bounds(lows, highs))
        if goal.inside == surely:
            return ((goal.low < low) & (high <= goal.high)) == goal.inside
        return ((goal.low < high) & (low <= goal.high)) == goal.inside

    def tolerance_goal(self, own: float, tolerance: float) -> Goal:
        """Predictions that differ by more than `tolerance` from the prediction `own`."""
        low = last_float_where(lambda y: y - own < -tolerance, np.float64, own - tolerance)
        high = last_float_where(lambda y: ~(y - own > tolerance), np.float64, own + tolerance)
        return Goal(low, high, inside=False)

    def with_threshold(self, threshold: float, inclusive: bool = False) -> Self:
        """The rule `predict_proba(X)[:, 1] > threshold`, or `>=`, as NumPy evaluates it."""
        if not self.has_probability:
            raise WhyproofError("threshold needs a model that gives probabilities; leave it out.")
        return self.deciding_by(above(self.value, threshold, inclusive, len(self.start)))

    def deciding_by(self, verdict: Vote) -> Self:
        """The rule with this class, as a threshold on the last sum if it is proved to be one."""
        general = replace(self, criterion=Criterion.COMBINED, verdict=verdict, link_error=0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            return general._as_threshold(verdict) if isinstance(verdict, Exceeds) else general

    @cached_property
    def _class_ends(self) -> list[float]:
        return [0.0, 1.0] if is_general(self) else [float(self.boundary)]

    def _as_threshold(self, verdict: Exceeds) -> Self:
        response, curves = _chain(verdict.value)
        rivals_response, rivals_curves = _chain(verdict.rival or verdict.value)
        direction = verdict.direction(len(self.start))
        if response is not rivals_response or direction is None or direction[-1] != 1:
            return self

        def ends(sums: Floats) -> Floats:
            return sums.clip(-_LARGEST_SUM, _LARGEST_SUM)

        def must_be_first(sums: Floats) -> Bools:
            return verdict.bounds(np.full_like(sums, -_LARGEST_SUM), ends(sums))[1] == 0

        def may_be_first(sums: Floats) -> Bools:
            return verdict.bounds(ends(sums), np.full_like(sums, _LARGEST_SUM))[0] == 0

        def classes_of(responses: Values) -> Bools:
            level = np.float64(verdict.level)
            other = level if verdict.rival is None else _through(rivals_curves, responses)
            return np.asarray(_through(curves, responses) > other)

        low, high = self.last_sum_where(must_be_first), self.last_sum_where(may_be_first)
        if not verdict.is_exact:  # no row in the band has one class, so it becomes the margin
            # Both ends are infinite where a calibrator never reaches the threshold.
            middle, error = (low + high) / 2, high - low if low < high else 0.0
            plain = replace(self, criterion=Criterion.THRESHOLD, boundary=middle, link_error=error)
            return plain if math.isfinite(error) else self
        first, last = response(ends(np.array([[low], [high]]).repeat(len(self.start), axis=1)))
        parts = every_float(first, last, MOST_RESPONSES) if low < high else iter(())
        if parts is None or not _never_falls(map(classes_of, parts)):
            return self
        boundary = self.last_sum_where(lambda sums: verdict(ends(sums)) == 0)
        return replace(self, criterion=Criterion.THRESHOLD, boundary=boundary)


def is_general(rule: DecisionRule) -> bool:
    """Whether a rule's decision value is a quantity, which only the rule itself can evaluate."""
    is_combined = isinstance(rule, CombinedRule) and rule.criterion is not Criterion.THRESHOLD
    return is_combined or rule.criterion is Criterion.COMBINED


def with_sum_errors(rule: DecisionRule, errors: Floats) -> DecisionRule:
    """The rule of a source whose sums can each be this much farther from ours."""
    known: dict[int, Any] = {}  # a quantity that is shared stays so

    def widened(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(widened, value))
        if isinstance(value, Quantity | CombinedRule) and id(value) not in known:
            parts = {each.name: widened(getattr(value, each.name)) for each in fields(value)}  # type: ignore[arg-type]
            if isinstance(value, Sum):
                parts["error"] += errors.item(value.position)
            known[id(value)] = type(value)(**parts)
        return known.get(id(value), value)

    rule = widened(rule)
    return (
        rule if is_general(rule) else replace(rule, sum_error=rule.sum_error + errors.max().item())
    )


def above(value: Quantity, threshold: Any, inclusive: bool, width: int) -> Exceeds:
    """`value > threshold`, or `>=`. NumPy rounds a Python float to the value's precision first."""
    level = np.result_type(value(np.zeros((1, width))), threshold).type(threshold)
    return Exceeds(value, math.nextafter(level, -math.inf) if inclusive else float(level))


@np.errstate(over="ignore")
def _column(quantity: Quantity, sums: Floats) -> Values:
    return quantity(sums.reshape(-1, sums.shape[-1])).reshape(*sums.shape[:-1], 1)


def _chain(quantity: Quantity) -> tuple[Quantity, list[Curve]]:
    """The last inner quantity that never falls as its sum rises, and the curves that follow it."""
    curves: list[Curve] = []
    while isinstance(quantity, Mapped) and not _is_steady(quantity):
        curves.insert(0, quantity.curve)
        quantity = quantity.inner
    return quantity, curves


def _is_steady(quantity: Quantity) -> bool:
    if isinstance(quantity, Mapped):
        return quantity.curve.is_monotone and quantity.curve.rises and _is_steady(quantity.inner)
    return isinstance(quantity, Sum)


def _through(curves: list[Curve], values: Values) -> Values:
    for curve in curves:
        values = curve.function(values)
    return values


def _never_falls(parts: Iterator[Bools]) -> bool:
    last = False
    for classes in parts:
        if last > classes[0] or (classes[:-1] > classes[1:]).any():
            return False
        last = classes[-1]
    return True

"""The decision rule: the source's arithmetic after the leaves, written once.

    sums -> raw values -> link -> calibrator -> probabilities, or a regressor's prediction
                 `-> decision value -> class

Whatever the library, one number settles the prediction: the *decision value*. It is the last sum,
the gap between two raw values, or the position of the first maximum. Each class is an interval of
decision values, and so is a regressor's tolerance. A `Goal` is such an interval, or the outside of
one, and is all that a proof needs to know about "another prediction".

Steps that never decrease compose without a new case. A threshold on the probability is found once
as the last sum that stays below it. Fitted calibrators and averages of members are in `combined`.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.decision.links import Link, link_row, link_rows, rounded
from whyproof.model.floats import last_float_where
from whyproof.runtime.jit import entry_point, subroutine


class Criterion(IntEnum):
    """What the decision value is, and how the prediction follows from it."""

    #: The only sum. Its linked value is the prediction.
    REGRESSION = 0
    #: The last sum. The second class wins above `DecisionRule.boundary`.
    THRESHOLD = 1
    #: The only sum, which is the class itself: one of `DecisionRule.levels`.
    NUMERIC_CLASS = 2
    #: The second of two raw values less the first. The second class wins above the boundary.
    GAP = 3
    #: The position of the first maximum of the raw values.
    MAXIMUM = 4
    #: The same of the linked values, where rounding can merge different raw values.
    LINKED_MAXIMUM = 5
    #: The position of the class, which only a `CombinedRule` or `CalibratedClasses` itself finds.
    COMBINED = 6


class Goal(NamedTuple):
    """The wanted predictions: decision values in (low, high] or, unless `inside`, all others."""

    low: float
    high: float
    inside: bool

    def accepts(self, values: Any) -> Any:
        """Whether a decision value, or each of an array, is wanted."""
        return ((self.low < values) & (values <= self.high)) == self.inside


class RuleArrays(NamedTuple):
    """A `DecisionRule` as kernels take it."""

    criterion: int
    link: int
    single: bool
    divisor: float
    scale: float
    slope: float
    start: Floats
    bias: Floats


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """The arithmetic around a model's graphs.

    Each sum begins at `start` and takes the leaves in graph order, in float32 if `single`. Then
    `raw = sum / divisor * scale + bias`, with `divisor` and `scale` positive. Methods take sums
    of shape (rows, len(start)). A two-class model has one sum, or one per class.

    Attributes
    ----------
    has_probability
        False where the linked values are no probabilities, as with a hinge loss.
    levels
        For `Criterion.NUMERIC_CLASS`: the classes as increasing floats.
    by_numpy
        Whether the source calls NumPy's `exp`: alone, or for a sigmoid as a softmax of two values.
    calibrators
        Functions behind the link, none of which changes the order of a column's values.
    sum_error, link_error
        For a source whose last bits are not fixed: how far one of its sums can be from ours, and
        the relative error of its link. See `margin`.
    score_kind
        What people call the raw values, where that does not follow from the link.
    """

    criterion: Criterion
    start: Floats
    single: bool = False
    divisor: float = 1.0
    scale: float = 1.0
    bias: Floats | float = 0.0
    link: Link = Link.IDENTITY
    slope: float = 1.0
    boundary: float = 0.0
    has_probability: bool = True
    levels: Floats = field(default_factory=lambda: np.empty(0))
    by_numpy: bool = False
    calibrators: tuple[Callable[[Any], Any], ...] = ()
    sum_error: float = 0.0
    link_error: float = 0.0
    score_kind: str = ""

    @property
    def has_margin(self) -> bool:
        """Whether a point near a boundary can get either prediction from the source."""
        return self.sum_error > 0 or self.link_error > 0

    @property
    def score_sums(self) -> slice:
        """The sums that make the score: of one per class for two classes, only the second."""
        return slice(1, 2) if len(self.start) == 2 else slice(0, len(self.start))

    @property
    def is_linear(self) -> bool:
        """Whether the linked values are the raw ones."""
        return self.link == Link.IDENTITY and not self.calibrators

    @property
    def single_sums(self) -> Bools:
        """Per sum: whether it is added in float32."""
        return np.full(len(self.start), self.single)

    @property
    def precision(self) -> Any:
        """The NumPy type in which the source adds."""
        return np.float32 if self.single else np.float64

    @cached_property
    def arrays(self) -> RuleArrays:
        """The rule for `decision_value`."""
        numbers = float(self.divisor), float(self.scale), float(self.slope)
        vectors = np.array(self.start, dtype=np.float64), self.bias + np.zeros(len(self.start))
        return RuleArrays(
            int(self.criterion), int(self.link), bool(self.single), *numbers, *vectors
        )

    def raw(self, sums: Floats) -> Floats:
        """The additive outputs."""
        return sums / self.divisor * self.scale + self.bias

    def linked(self, sums: Floats) -> Any:
        """The raw values through the link and any calibrator, in the source's precision."""
        values = self.raw(sums)
        if self.by_numpy and self.link in (Link.EXP, Link.SIGMOID):
            with np.errstate(over="ignore"):
                power = np.exp(values if self.link == Link.EXP else -np.abs(values))
            values = (
                power if self.link == Link.EXP else np.where(values < 0, power, 1) / (power + 1)
            )
        elif self.link != Link.IDENTITY:
            # Only a softmax ties a row's values together, and one long row is faster than many.
            lines = values if self.link == Link.SOFTMAX else values.reshape(1, -1)
            if values.size:
                link_rows(lines, int(self.link), float(self.slope), self.single)
            values = lines.reshape(values.shape)
        values = values.astype(self.precision, copy=False)
        for calibrator in self.calibrators:
            values = calibrator(values)
        return values

    def decision_values(self, sums: Floats) -> Floats:
        """Each row's decision value."""
        if self.criterion < Criterion.GAP:
            return sums[:, -1]
        values = np.empty(len(sums))
        _decide_rows(self.arrays, np.ascontiguousarray(sums), np.empty(len(self.start)), values)
        return values

    def decide(self, sums: Floats) -> Longs:
        """Each row's class, by its position in the model's classes."""
        return np.searchsorted(self._class_ends, self.decision_values(sums))

    def class_at(self, value: float) -> int:
        """The position of the class that a decision value gives."""
        return bisect_left(self._class_ends, value)

    def class_goal(self, position: int, inside: bool) -> Goal:
        """The class at a position or, unless `inside`, any other."""
        ends = [-math.inf, *self._class_ends, math.inf]
        low = position - 1.0 if self.criterion >= Criterion.MAXIMUM else ends[position]
        return Goal(low, ends[position + 1], inside)

    def tolerance_goal(self, own: float, tolerance: float) -> Goal:
        """A regressor's predictions that differ by more than `tolerance` from that of sum `own`."""
        prediction = float(self.linked(np.array([[own]]))[0, 0])
        reach = tolerance * self.divisor / self.scale

        def change(sums: Floats) -> Floats:
            return self.linked(sums)[:, 0].astype(np.float64) - prediction

        low = self.last_sum_where(lambda sums: change(sums) < -tolerance, near=own - reach)
        high = self.last_sum_where(lambda sums: ~(change(sums) > tolerance), near=own + reach)
        return Goal(low, high, inside=False)

    def last_sum_where(self, holds: Callable[[Floats], Bools], near: float = 0.0) -> float:
        """The largest last sum for which `holds(sums)`, which is true up to some point, is true.

        The result is infinite if it holds for every finite sum, or for none. A guess that is
        `near` it saves time.
        """

        def holds_at(values: Floats) -> Bools:
            return holds(values[:, None].repeat(len(self.start), axis=1))

        return last_float_where(holds_at, self.precision, near)

    def with_threshold(self, threshold: float, inclusive: bool = False) -> Self:
        """The rule `predict_proba(X)[:, 1] > threshold`, or `>=`, as NumPy evaluates it."""
        if not self.has_probability:
            raise WhyproofError("threshold needs a model that gives probabilities; leave it out.")
        below = np.less if inclusive else np.less_equal
        if self.link != Link.SOFTMAX:
            boundary = self.crossing(lambda sums: below(self.linked(sums)[:, -1], threshold))
            return replace(self, criterion=Criterion.THRESHOLD, boundary=boundary)
        if self.criterion not in (Criterion.LINKED_MAXIMUM, Criterion.GAP):
            raise WhyproofError(
                "threshold cannot be represented exactly for this softmax objective; train with a "
                "binary objective, or leave it out."
            )
        # The second of two softmax probabilities depends on the sums only through their gap.
        of_gaps = replace(self, divisor=1.0, scale=1.0, bias=0.0)
        gap = of_gaps.crossing(lambda sums: below(of_gaps.linked(sums * [0, 1])[:, 1], threshold))
        return replace(self, criterion=Criterion.GAP, boundary=gap)

    @cached_property
    def _class_ends(self) -> list[float]:
        """The greatest decision value of each class, perhaps without the last."""
        if self.criterion >= Criterion.MAXIMUM:
            return [*map(float, range(len(self.start)))]
        is_numeric = self.criterion is Criterion.NUMERIC_CLASS
        return self.levels.tolist() if is_numeric else [float(self.boundary)]

    def crossing(self, is_first: Callable[[Floats], Bools]) -> float:
        """The last sum of the first class, which must hold every lower sum and no higher one."""
        boundary = self.last_sum_where(is_first)
        if math.isfinite(boundary) and (self.by_numpy or self.link == Link.SOFTMAX):
            # Rounding can make e / (1 + e) fall as e rises, but only over a few steps of e. The
            # grid covers 32 of its roundoffs on each side, at an eighth of one apart.
            step = float(np.finfo(self.precision).eps) / 8 * self.divisor / self.scale
            near = (boundary + np.arange(-256, 257) * step).astype(self.precision).astype(float)
            if (is_first(np.tile(near[:, None], len(self.start))) != (near <= boundary)).any():
                raise WhyproofError(
                    "this model's rounded probability crosses that threshold more than once; "
                    "move the threshold by 1e-6."
                )
        return boundary


@entry_point
def _decide_rows(rule: RuleArrays, sums: Floats, scratch: Floats, values: Floats) -> None:
    for row in range(len(sums)):
        values[row] = decision_value(rule, sums[row], scratch)


@subroutine
def decision_value(rule: RuleArrays, sums: Floats, raw: Floats) -> float:
    """The decision value of one row's sums. `raw` is scratch of the same length."""
    if rule.criterion < Criterion.GAP:
        return sums[len(sums) - 1]
    for at in range(len(sums)):
        raw[at] = sums[at] / rule.divisor * rule.scale + rule.bias[at]
    if rule.criterion == Criterion.GAP:
        return rounded(rounded(raw[1], rule.single) - rounded(raw[0], rule.single), rule.single)
    if rule.criterion == Criterion.LINKED_MAXIMUM:
        link_row(raw, rule.link, rule.slope, rule.single)
    best = 0
    for at in range(len(raw)):
        if raw[at] > raw[best]:
            best = at
    return float(best)

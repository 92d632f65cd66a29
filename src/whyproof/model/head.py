"""From the sums of leaves to scores, probabilities and predictions, as the source computes them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from typing import Any, Self

import numpy as np

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.floats import FLOAT32_MAX, FLOAT64_MAX, last_where
from whyproof.runtime.jit import kernel


class Link(IntEnum):
    """From `slope * raw` to probabilities, or to a regressor's prediction. None decreases."""

    IDENTITY = 0
    SIGMOID = 1
    SOFTMAX = 2
    EXP = 3
    SIGNED_SQUARE = 4
    SOFTPLUS = 5


class Rule(Enum):
    """How the prediction follows from the sums."""

    #: The linked value of the only sum.
    REGRESSION = auto()
    #: The second class if the last sum exceeds `Head.boundary`.
    CUT = auto()
    #: Of two sums: the second class if `Head.gap`, which never falls as the second gains on the
    #: first, exceeds `Head.boundary`.
    GAP = auto()
    #: The first maximum of the raw values.
    MAXIMUM = auto()
    #: The first maximum of the linked values, where rounding can merge different raw values.
    LINKED_MAXIMUM = auto()
    #: The only sum is the class itself, one of `Head.levels`.
    NUMBER = auto()


@dataclass(frozen=True, eq=False)
class Head:
    """The arithmetic around the graphs, and the class rule.

    Each sum begins at `start` and takes the leaves in graph order, in float32 if `single`. Then
    `raw = sum / divisor * scale + bias`, with `divisor` and `scale` positive. Methods take sums
    of shape (rows, len(start)). A two-class model has one sum, or one per class.

    Attributes
    ----------
    has_probability
        False where the linked values are no probabilities, as with a hinge loss.
    levels
        For `Rule.NUMBER`: the classes as increasing floats.
    by_numpy
        Whether the source calls NumPy's `exp`: alone, or for a sigmoid as a softmax of two values.
    """

    rule: Rule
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

    @property
    def score_sums(self) -> slice:
        """The sums that make the score: of one per class for two classes, only the second."""
        return slice(1, 2) if len(self.start) == 2 else slice(0, len(self.start))

    def raw(self, sums: Floats) -> Floats:
        """The additive outputs."""
        return sums / self.divisor * self.scale + self.bias

    def linked(self, sums: Floats) -> Any:
        """The raw values through the link, in the source's precision."""
        values = self.raw(sums)
        if self.by_numpy and self.link in (Link.EXP, Link.SIGMOID):
            with np.errstate(over="ignore"):
                power = np.exp(values if self.link == Link.EXP else -np.abs(values))
            return power if self.link == Link.EXP else np.where(values < 0, power, 1) / (power + 1)
        if self.link != Link.IDENTITY:
            _apply_link(values, int(self.link), float(self.slope), self.single)
        return values.astype(np.float32) if self.single else values

    def gap(self, sums: Floats) -> Floats:
        """The second raw value less the first, rounded as the source's softmax rounds it."""
        raw: Any = self.raw(sums).astype(np.float32 if self.single else np.float64)
        return (raw[:, 1] - raw[:, 0]).astype(np.float64)

    def decide(self, sums: Floats) -> Longs:
        """Each row's class, by its position in the model's classes."""
        if self.rule is Rule.CUT:
            return (sums[:, -1] > self.boundary).astype(np.int64)
        if self.rule is Rule.GAP:
            return (self.gap(sums) > self.boundary).astype(np.int64)
        if self.rule is Rule.NUMBER:
            return self.levels.searchsorted(sums[:, 0])
        return (self.raw(sums) if self.rule is Rule.MAXIMUM else self.linked(sums)).argmax(axis=1)

    def last_sum_where(self, holds: Callable[[Floats], Bools]) -> float:
        """The largest last sum for which `holds(sums)`, which is true up to some point, is true.

        The result is infinite if it holds for every finite sum, or for none.
        """
        limit = FLOAT32_MAX if self.single else FLOAT64_MAX

        def holds_at(values: Floats) -> Bools:
            rounded = values.astype(np.float32).astype(np.float64) if self.single else values
            return holds(np.repeat(rounded[:, None], len(self.start), axis=1))

        ends = np.array([-limit, limit])
        with np.errstate(over="ignore"):
            at_lowest, at_highest = holds_at(ends)
        if at_highest or not at_lowest:
            return math.inf if at_highest else -math.inf
        last = last_where(holds_at, ends[:1], ends[1:])[0]
        return float(np.float32(last) if self.single else last)

    def with_threshold(self, threshold: float, inclusive: bool = False) -> Self:
        """The rule `predict_proba(X)[:, 1] > threshold`, or `>=`, as NumPy evaluates it."""
        if not self.has_probability:
            raise WhyproofError("threshold needs a model that gives probabilities; leave it out.")
        below = np.less if inclusive else np.less_equal
        if self.link == Link.SOFTMAX:
            return self._with_gap(lambda gaps: below(self._softmax_at(gaps), threshold))
        boundary = self._crossing(lambda sums: below(self.linked(sums)[:, -1], threshold))
        return replace(self, rule=Rule.CUT, boundary=boundary)

    def _softmax_at(self, gaps: Floats) -> Any:
        """The second class's probability, which depends on the sums only through their gap."""
        plain = replace(self, divisor=1.0, scale=1.0, bias=0.0)
        return plain.linked(np.column_stack([np.zeros(len(gaps)), gaps]))[:, 1]

    def _with_gap(self, is_first: Callable[[Floats], Bools]) -> Self:
        """The rule that picks the first of two softmax classes at the gaps where `is_first`."""
        if self.rule not in (Rule.LINKED_MAXIMUM, Rule.GAP):
            raise WhyproofError(
                "threshold cannot be represented exactly for this softmax objective; train with a "
                "binary objective, or leave it out."
            )
        plain = replace(self, divisor=1.0, scale=1.0)
        boundary = plain._crossing(lambda sums: is_first(sums[:, -1]))
        return replace(self, rule=Rule.GAP, boundary=boundary)

    def _crossing(self, is_first: Callable[[Floats], Bools]) -> float:
        """The last sum of the first class, which must hold every lower sum and no higher one."""
        boundary = self.last_sum_where(is_first)
        if math.isfinite(boundary) and (self.by_numpy or self.link == Link.SOFTMAX):
            # Rounding can make e / (1 + e) fall as e rises, but only over a few steps of e.
            kind = np.float32 if self.single else np.float64
            step = float(np.finfo(kind).eps) / 8 * self.divisor / self.scale
            near = (boundary + np.arange(-256, 257) * step).astype(kind).astype(np.float64)
            if (is_first(np.tile(near[:, None], len(self.start))) != (near <= boundary)).any():
                raise WhyproofError(
                    "this model's rounded probability crosses that threshold more than once; "
                    "move the threshold by 1e-6."
                )
        return boundary


@kernel
def _apply_link(values: Floats, link: int, slope: float, single: bool) -> None:
    for row in range(len(values)):
        link_row(values[row], link, slope, single)


@kernel
def link_row(values: Floats, link: int, slope: float, single: bool) -> None:
    """Turn one row's raw values into linked ones, in place.

    Compiled code calls the C library's `exp`, as the boosting libraries do; NumPy's own differs
    in the last bit. The float32 forms are XGBoost's.
    """
    top, total = values[0], 0.0
    for value in values:
        top = max(top, value)
    for at in range(len(values)):
        x = slope * values[at]
        if link == Link.SIGMOID:
            power = _exp(min(-x, 88.7) if single else -x, single)
            values[at] = _round(1.0 / _round(power + 1.0, single), single)
        elif link == Link.SOFTMAX:
            values[at] = _exp(x - slope * top, single)
            total += values[at]
        elif link == Link.EXP:
            values[at] = _exp(x, single)
        elif link == Link.SIGNED_SQUARE:
            values[at] = x * abs(x)
        elif link == Link.SOFTPLUS:
            values[at] = math.log1p(math.exp(x))
    if link == Link.SOFTMAX:
        for at in range(len(values)):
            values[at] = _round(values[at] / _round(total, single), single)


@kernel(inline="always")
def _round(x: float, single: bool) -> float:
    return np.float64(np.float32(x)) if single else x


@kernel(inline="always")
def _exp(x: float, single: bool) -> float:
    return np.float64(np.exp(np.float32(x))) if single else math.exp(x)

"""Functions of one number that go one way, apart from rounding: links, calibrators and the like.

Rounding can make such a function fall between two neighbouring floats although it rises on the
whole. So a `Curve` is never assumed to be monotone. It states how far it can *wobble* against its
direction, and `bounds` allows for that wherever an interval holds more than one number.

Below, u is the unit roundoff of the precision in which the source computes the function.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from whyproof.model.floats import roundoff

#: An array in the precision of the source's own: float32 or float64.
Values = Any

#: A logit errs by at most 8u (1 + |t|), so z = a t + b errs by 10u (|a| + |b| + |z|). The sigmoid's
#: slope times |z| is below 1/4, and it rounds 3 times itself. Two values, each that far from the
#: true function, are less than this many u, times 1 + |a| + |b|, in the wrong order.
SIGMOID_WOBBLE = 32
#: Interpolating between two probabilities takes 6 roundings of numbers no larger than the result.
INTERPOLATION_WOBBLE = 16


@dataclass(frozen=True, eq=False)
class Curve:
    """A `function` of an array, which `rises` or else falls.

    Attributes
    ----------
    wobble, relative_wobble
        Against its direction, a value y is passed by at most `wobble + relative_wobble * |y|`.
    error, absolute_error
        If the source's last bits are not fixed: its value can differ by this share, and this much.
    line
        The slope and the offset, if it is a straight line that takes at most four roundings.
    least, most
        No value lies outside these.
    """

    function: Callable[[Values], Values]
    rises: bool = True
    wobble: float = 0.0
    relative_wobble: float = 0.0
    error: float = 0.0
    absolute_error: float = 0.0
    line: tuple[float, float] | None = None
    least: float = -np.inf
    most: float = np.inf

    @property
    def is_monotone(self) -> bool:
        """Whether our values never go against the direction."""
        return not (self.wobble or self.relative_wobble)

    @property
    def is_exact(self) -> bool:
        """Whether the source always gives our value to the last bit."""
        return not (self.error or self.absolute_error)

    def bounds(self, low: Values, high: Values) -> tuple[Values, Values]:
        """The least and the greatest value that the source can give for inputs from low to high."""
        first, last = self.function(low), self.function(high)
        lower, upper = (first, last) if self.rises else (last, first)
        if self.is_monotone and self.is_exact:
            return lower, upper
        is_wide = low < high
        share = self.error + is_wide * self.relative_wobble

        def moved(values: Values, sign: float) -> Values:
            sizes = np.where(np.isfinite(values), abs(values), 0.0)
            far = values + sign * (share * sizes + is_wide * self.wobble + self.absolute_error)
            # The source's value has this precision too, so rounding cannot pass it.
            return far.clip(self.least, self.most).astype(values.dtype)

        return moved(lower, -1.0), moved(upper, 1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Interpolation(Curve):
    """`np.interp`. It rises between two knots, but can overshoot just below the upper one.

    Its bounds are exact, because a wobble would blur the flat stretches, one of which is often at
    the very threshold. `peaks[k]` is the greatest value below knot k.
    """

    knots: Values
    levels: Values
    peaks: Values

    @property
    def is_monotone(self) -> bool:
        return bool((self.peaks <= self.levels).all())

    def bounds(self, low: Values, high: Values) -> tuple[Values, Values]:
        lower, upper = self.function(low), self.function(high)
        first, end = self.knots.searchsorted(low, "right"), self.knots.searchsorted(high, "right")
        lower = np.where(
            first < end, np.minimum(lower, self.levels.take(first, mode="clip")), lower
        )
        return lower, np.where(first < end, np.maximum(upper, self.peaks[end - 1]), upper)


@dataclass(frozen=True, eq=False)
class _SingleInterpolation:
    """In float32, SciPy interpolates by a formula that depends on its version, so it is called."""

    knots: Values
    levels: Values

    def __call__(self, values: Values) -> Values:
        inside = values.astype(np.float32).clip(self.knots[0], self.knots[-1])
        return self._between(inside).astype(np.float32)

    @cached_property
    def _between(self) -> Any:
        from scipy.interpolate import interp1d

        return interp1d(self.knots, self.levels)


def isotonic(knots: Values, levels: Values) -> Curve:
    """scikit-learn's isotonic calibrator: straight between the knots, and flat beyond them."""
    if knots.dtype == np.float64 or len(knots) == 1:
        function = partial(np.interp, xp=knots.astype(np.float64), fp=levels.astype(np.float64))
        peaks = np.maximum.accumulate(function(np.nextafter(knots.astype(np.float64), -np.inf)))
        return _Interpolation(function, knots=knots, levels=levels, peaks=peaks)
    tiny, share = float(np.finfo(np.float32).tiny), INTERPOLATION_WOBBLE * roundoff(True)
    return Curve(_SingleInterpolation(knots, levels), wobble=tiny, relative_wobble=share, least=0)


def sigmoid(a: float, b: float, of_logit: bool, single: bool) -> Curve:
    """scikit-learn's sigmoid calibrator, of its input or `of_logit`. It falls if `a` is above 0."""
    wobble = SIGMOID_WOBBLE * roundoff(single) * (1 + abs(a) + abs(b)) if of_logit else 0.0
    return Curve(partial(_sigmoid, a, b, of_logit), a <= 0, float(wobble), least=0, most=1)


def temperature(beta: Any, logits: Callable[[Values], Values], column: int, single: bool) -> Curve:
    """One of two probabilities of scikit-learn's temperature scaling, of the input's `logits`."""
    wobble = temperature_wobble(beta, single)
    return Curve(partial(_softmax, beta, logits, column), column == 1, wobble, least=0, most=1)


def temperature_wobble(beta: Any, single: bool) -> float:
    """Twice the most that a probability under a temperature errs by."""
    return SIGMOID_WOBBLE * roundoff(single) * (1 + 2 * float(beta))


def blurred(error: float) -> Curve:
    """A probability as it is, from which the source's can differ by `error`."""
    return Curve(np.positive, absolute_error=error, least=0, most=1)


def opposite_margins(margin: Values) -> Values:
    """The two logits of a margin."""
    return np.column_stack([-margin, margin])


def logarithms(probability: Values) -> Values:
    """The two logits of a probability, up to scikit-learn 1.9."""
    return np.log((np.column_stack([1 - probability, probability]) + 1e-12).clip(min=1e-13))


def centred_logarithms(probability: Values) -> Values:
    """The two logits of a probability, from scikit-learn 1.10 on."""
    inside = _inside(probability)
    return centred_logits(np.column_stack([1 - inside, inside]))


def centred_logits(probabilities: Values) -> Values:
    """The logarithms of each row's probabilities over their geometric mean."""
    inside = _inside(probabilities)
    return np.log(inside / np.exp(np.log(inside).mean(axis=1))[:, None])


def _inside(probability: Values) -> Values:
    gap = np.finfo(probability.dtype).eps
    return probability.clip(gap, 1 - gap)


def _sigmoid(a: float, b: float, of_logit: bool, values: Values) -> Values:
    from scipy.special import expit, logit

    return expit(-(a * (logit(_inside(values)) if of_logit else values) + b)).astype(np.float64)


def _softmax(beta: Any, logits: Callable[[Values], Values], column: int, values: Values) -> Values:
    scaled = beta * logits(values)
    powers = np.exp(scaled - np.maximum(scaled[:, :1], scaled[:, 1:]))
    return powers[:, column] / (powers[:, 0] + powers[:, 1])


def _one_less(values: Values) -> Values:
    return 1 - values


#: The first of two probabilities, from the second.
COMPLEMENT = Curve(_one_less, rises=False, line=(-1.0, 1.0))
NEGATION = Curve(np.negative, rises=False, line=(-1.0, 0.0))
WIDENING = Curve(partial(np.asarray, dtype=np.float64), line=(1.0, 0.0))
#: scikit-learn cuts off a probability that rounding has taken above 1.
AT_MOST_ONE = Curve(partial(np.minimum, 1.0))

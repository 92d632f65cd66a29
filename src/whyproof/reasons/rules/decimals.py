"""Short numbers in a range: those that stand for its ends, and round steps through it."""

import math
from decimal import ROUND_CEILING, Context, Decimal
from functools import lru_cache

import numpy as np

from whyproof.model.arrays import Floats
from whyproof.model.features import NumericFeature
from whyproof.model.floats import FLOAT32_MAX, floor32

#: How far a short number may lie from the end, relative to its size and to the feature's spread.
SLACK = 1e-3
#: LightGBM cuts at 1e-35 on both sides of zero, which nobody wants to read.
LEAST_SLACK = 1e-34


def learnt_cuts(feature: NumericFeature) -> Floats:
    """The cuts that say something about the data, unlike those around zero and near infinity."""
    size = abs(feature.cuts)
    return feature.cuts[(size > LEAST_SLACK) & (size < 1e38)]


def short_end(feature: NumericFeature, end: float, toward: float, single: bool = False) -> float:
    """The shortest decimal that is close to `end`, on the way from it to `toward`.

    It never passes `toward` or a whole number, so a bound loses no whole number. With `single`
    it also stays on the way when it is rounded to float32, as a column of that type would round it.
    """
    if math.isinf(end):
        return end
    sign = 1.0 if toward >= end else -1.0
    end, toward = sign * end, sign * toward
    slack = max(SLACK * min(abs(end), _spread(feature) or math.inf), LEAST_SLACK)
    limit = min(end + slack, toward, float(math.ceil(end)))
    short = shortest(end, limit)
    if single and abs(short) < FLOAT32_MAX and not end <= float(np.float32(short)) <= toward:
        first = -float(floor32([-end])[0])
        if first <= toward:
            short = shortest(first, max(first, float(floor32([limit])[0])))
    return sign * short + 0.0


def short_value(feature: NumericFeature, end: float, toward: float, single: bool) -> float:
    """As `short_end`, but next to zero it is a small number that a person would write."""
    value = short_end(feature, end, toward, single)
    if not 0 < abs(value) < 2 * LEAST_SLACK < SLACK**2 * abs(toward):
        return value
    size = SLACK * min(abs(toward), _spread(feature) or 1.0, 1.0)
    small = math.copysign(float(f"1e{math.floor(math.log10(size))}"), toward)
    return small if abs(small) > abs(value) else value


@lru_cache(maxsize=64)  # it is asked for each cell of a feature in turn
def _spread(feature: NumericFeature) -> float:
    cuts = learnt_cuts(feature)
    return float(cuts[-1] - cuts[0]) if len(cuts) else 0.0


def shortest(low: float, high: float) -> float:
    """The least among the numbers from `low` to `high` that have the fewest digits."""
    if low <= 0 <= high:
        return 0.0
    written = Decimal(repr(low))
    for digits in range(1, 17):
        if (number := float(Context(digits, ROUND_CEILING).plus(written))) <= high:
            return number
    return low


def round_steps(low: float, high: float, count: int, whole: bool) -> Floats:
    """The multiples of 1, 2 or 5 times a power of ten that make `count` steps or more.

    If they must be `whole`, a short range has fewer.
    """
    widest = max(high / count - low / count, float(whole), 1e-300)
    power = math.floor(math.log10(widest))
    digit = max(each for each in (1, 2, 5) if each == 1 or each * 10.0**power <= widest)
    size = digit * 10.0**power
    multiples = range(math.ceil(low / size), math.floor(high / size) + 1)
    return np.array([float(f"{digit * multiple}e{power}") for multiple in multiples])

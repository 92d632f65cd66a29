"""Exact boundaries among floating-point numbers."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any

import numpy as np

from whyproof.model.arrays import Bools, Floats, Longs

FLOAT32_MAX = float(np.finfo(np.float32).max)
FLOAT64_MAX = float(np.finfo(np.float64).max)

_MAGNITUDE = np.int64(2**63 - 1)
_NEIGHBOURS = np.arange(-16, 17)
_PART = 2**16


def _ranks(values: Floats) -> Longs:
    """Integers in the order of the floats, where neighbouring floats differ by one."""
    bits = np.ascontiguousarray(values, dtype=np.float64).view(np.int64)
    return np.where(bits < 0, -(bits & _MAGNITUDE), bits)


def _floats(ranks: Longs) -> Floats:
    return np.copysign(np.abs(ranks).view(np.float64), ranks)


def last_where(holds: Callable[[Floats], Bools], low: Floats, high: Floats) -> Floats:
    """For each position, the largest float64 in [low, high] at which `holds` is true.

    `holds` works position by position, and must be true up to some point and false after it.
    It is taken to be true at `low`. At most 64 calls are made.
    """
    good, bad = _ranks(low), _ranks(high) + 1
    while (good + 1 < bad).any():
        middle = (good >> 1) + (bad >> 1) + (good & bad & 1)
        with np.errstate(over="ignore"):
            passed = holds(_floats(middle)) | (middle == good)
        good, bad = np.where(passed, middle, good), np.where(passed, bad, middle)
    return _floats(good)


def last_float_where(holds: Callable[[Floats], Bools], precision: Any, near: float) -> float:
    """The largest finite float of a `precision` at which `holds`, true up to some point, is true.

    The result is infinite if it holds for all of them, or for none. The floats `near` a guess are
    tried first, and then 255 at a time.
    """
    integer = np.int32 if precision == np.float32 else np.int64

    def float_at(ranks: Longs) -> Floats:
        return np.copysign(np.abs(ranks).astype(integer).view(precision), ranks, dtype=np.float64)

    beyond = int(precision(np.inf).view(integer))
    good, bad = -beyond, beyond
    with np.errstate(over="ignore", invalid="ignore"):
        guess = min(int(precision(abs(near)).view(integer)), beyond - 17)
        ranks = (guess if near > 0 else -guess) + _NEIGHBOURS
        while len(ranks):
            passed = holds(float_at(ranks))
            count = len(ranks) if passed.all() else int(passed.argmin())
            good = int(ranks[count - 1]) if count else good
            bad = int(ranks[count]) if count < len(ranks) else bad
            step = -((good - bad) // 256)
            ranks = good + step * np.arange(1, (bad - good - 1) // step + 1)
    return math.inf if bad == beyond else float(float_at(np.array([good]))[0])


def every_float(first: Any, last: Any, most: int) -> Iterator[Any] | None:
    """Every float of their type from `first` to `last`, in parts, unless there are too many."""
    precision, integer = first.dtype, np.dtype(f"i{first.dtype.itemsize}")
    low, high = (int(np.sign(end)) * int(abs(end).view(integer)) for end in (first, last))
    if high - low > most:
        return None
    parts = (np.arange(at, min(at + _PART, high + 1)) for at in range(low, high + 1, _PART))
    return (
        abs(ranks).astype(integer).view(precision) * np.sign(ranks, dtype=precision)
        for ranks in parts
    )


def roundoff(single: bool) -> float:
    """The greatest relative error of one rounding to float32, or else to float64."""
    return 2.0**-24 if single else 2.0**-53


def as_fraction(number: Any) -> Fraction:
    """A number that a user typed, exactly: a float counts as its shortest decimal."""
    if isinstance(number, Integral | np.bool_):
        return Fraction(int(number))
    return Fraction(number) if isinstance(number, Rational) else Fraction(str(number))


def floor32(values: Any) -> Floats:
    """The largest float32 that is at most each value."""
    with np.errstate(over="ignore"):
        rounded = np.array(values, dtype=np.float32)
    too_high = rounded > values
    rounded[too_high] = before32(rounded[too_high])
    return rounded.astype(np.float64)


def before32(values: Any) -> Any:
    """The float32 just below each float32."""
    with np.errstate(over="ignore"):
        return np.nextafter(values, np.float32(-np.inf))


def last_rounding_to(values: Any) -> Floats:
    """For each float32, the largest float64 that rounds to it."""
    single = np.asarray(values, dtype=np.float32)
    with np.errstate(over="ignore"):
        ends = np.array([single, np.nextafter(single, np.float32(np.inf))], dtype=np.float64)
        middle = ends.clip(-(2.0**128), 2.0**128).mean(axis=0)  # infinity rounds like 2^128
        last = np.where(middle.astype(np.float32) == single, middle, np.nextafter(middle, -np.inf))
    return np.where(single == np.inf, np.inf, last)

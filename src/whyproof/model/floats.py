"""Exact boundaries among floating-point numbers."""

from collections.abc import Callable
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any

import numpy as np

from whyproof.model.arrays import Bools, Floats, Longs

FLOAT32_MAX = float(np.finfo(np.float32).max)
FLOAT64_MAX = float(np.finfo(np.float64).max)

_MAGNITUDE = np.int64(2**63 - 1)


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

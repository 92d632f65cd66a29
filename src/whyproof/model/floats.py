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

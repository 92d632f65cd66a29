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

_NEIGHBOURS = np.arange(-16, 17)
_PART = 2**16


def ranks_of(values: Any) -> Longs:
    """Integers in the order of the floats of this type, where neighbours differ by one."""
    sizes = np.abs(values).view(f"i{values.itemsize}").astype(np.int64)
    return np.where(values < 0, -sizes, sizes)


def floats_at(ranks: Longs, precision: Any = np.float64) -> Any:
    """The floats of a `precision` that have these `ranks_of`."""
    sizes = np.abs(ranks).astype(f"i{np.dtype(precision).itemsize}", copy=False).view(precision)
    return np.negative(sizes, out=sizes, where=ranks < 0)


def last_where(holds: Callable[[Floats], Bools], low: Floats, high: Floats) -> Floats:
    """For each position, the largest float64 in [low, high] at which `holds` is true.

    `holds` works position by position, and must be true up to some point and false after it.
    It is taken to be true at `low`. At most 64 calls are made.
    """
    good, bad = (ranks_of(np.ascontiguousarray(end, np.float64)) for end in (low, high))
    bad += 1
    while (good + 1 < bad).any():
        middle = (good >> 1) + (bad >> 1) + (good & bad & 1)
        with np.errstate(over="ignore"):
            passed = holds(floats_at(middle)) | (middle == good)
        good, bad = np.where(passed, middle, good), np.where(passed, bad, middle)
    return floats_at(good)


def last_float_where(holds: Callable[[Floats], Bools], precision: Any, near: float) -> float:
    """The largest finite float of a `precision` at which `holds`, true up to some point, is true.

    The result is infinite if it holds for all of them, or for none. The floats `near` a guess are
    tried first, and then 255 at a time.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        beyond, guess = ranks_of(np.array([np.inf, near], precision)).tolist()
        good, bad = -beyond, beyond
        ranks = max(17 - beyond, min(guess, beyond - 17)) + _NEIGHBOURS
        while len(ranks):
            passed = holds(floats_at(ranks, precision).astype(np.float64))
            count = len(ranks) if passed.all() else int(passed.argmin())
            good = int(ranks[count - 1]) if count else good
            bad = int(ranks[count]) if count < len(ranks) else bad
            step = -((good - bad) // 256)
            ranks = good + step * np.arange(1, (bad - good - 1) // step + 1)
    return math.inf if bad == beyond else float(floats_at(np.array([good]), precision)[0])


def every_float(first: Any, last: Any, most: int) -> Iterator[Any] | None:
    """Every float of their type from `first` to `last`, in parts, unless there are too many."""
    low, high = ranks_of(np.array([first, last], first.dtype)).tolist()
    if high - low > most:
        return None
    parts = (np.arange(at, min(at + _PART, high + 1)) for at in range(low, high + 1, _PART))
    return (floats_at(ranks, first.dtype) for ranks in parts)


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

"""The arithmetic of a combination of members, as an expression over a model's sums.

Five calibrated folds, for example, have five sums, and their probability is

    Total([Mapped(Mapped(Sum(k), link), calibrator of fold k) for each k], divisor=5)

A `Quantity` is such an expression, with one number per row. It does three things:

- It *evaluates*, in the source's order and precision.
- It *bounds* its values over intervals of sums. Rounding never reverses the order of two results
  of one addition, product or quotient, so the corners give exact bounds, and ties stay ties. Where
  the source's last bits are not fixed, even a single point has an interval of values.
- It *composes*. Folds, soft and hard voting, bagging and stacking differ only in the expression.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Floats
from whyproof.model.decision.curves import Curve, Values
from whyproof.model.floats import roundoff

#: Beside one for each addition: the roundings of a weight, a product, a quotient and an intercept.
_FURTHER_ROUNDINGS = 4


class Affine(NamedTuple):
    """A quantity is within `error` of `weights @ sums + offset`."""

    weights: Floats
    offset: float
    error: float


class Quantity(ABC):
    """One number for each row of sums, which have shape (rows, sums)."""

    @abstractmethod
    def __call__(self, sums: Floats) -> Values:
        """The values, in the source's precision."""

    @abstractmethod
    def bounds(self, lows: Floats, highs: Floats) -> tuple[Values, Values]:
        """The least and the greatest value that the source can give for sums between these."""

    @property
    @abstractmethod
    def is_exact(self) -> bool:
        """Whether the source always gives our value to the last bit."""

    def direction(self, width: int) -> Floats | None:
        """Weights of the sums such that it rises with their total and depends on nothing else."""
        return None

    def affine(self, sizes: Floats) -> Affine | None:
        """Its straight line, if it has one, for sums that are no larger than `sizes`."""
        return None

    def span(self, sizes: Floats) -> tuple[Any, Any]:
        """Its `bounds` for sums that are no larger than `sizes`."""
        low, high = self.bounds(-sizes[None], sizes[None])
        return low[0], high[0]

    def most(self, sign: float, direction: Floats, totals: Floats, sizes: Floats) -> Floats:
        """The most that `sign` times it can be where `direction @ sums` is at most each total.

        `direction` is its own, times `sign`.
        """
        lows, highs = np.tile(-sizes, (len(totals), 1)), np.tile(sizes, (len(totals), 1))
        [at] = np.flatnonzero(direction)
        ends = (direction[at] * totals).clip(-sizes[at], sizes[at])
        (highs if direction[at] > 0 else lows)[:, at] = ends
        return sign * self.bounds(lows, highs)[sign > 0].astype(np.float64)


@dataclass(frozen=True, eq=False)
class Sum(Quantity):
    """The sum at a position, from which the source's can differ by `error`."""

    position: int
    error: float = 0.0

    def __call__(self, sums: Floats) -> Values:
        return sums[:, self.position]

    def bounds(self, lows: Floats, highs: Floats) -> tuple[Values, Values]:
        return self(lows) - self.error, self(highs) + self.error

    @property
    def is_exact(self) -> bool:
        return not self.error

    def direction(self, width: int) -> Floats:
        return np.eye(1, width, self.position)[0]

    def affine(self, sizes: Floats) -> Affine:
        return Affine(self.direction(len(sizes)), 0.0, 2 * self.error)


@dataclass(frozen=True, eq=False)
class Mapped(Quantity):
    """A curve of another quantity."""

    inner: Quantity
    curve: Curve

    def __call__(self, sums: Floats) -> Values:
        return self.curve.function(self.inner(sums))

    def bounds(self, lows: Floats, highs: Floats) -> tuple[Values, Values]:
        return _without_nan(*self.curve.bounds(*self.inner.bounds(lows, highs)))

    @property
    def is_exact(self) -> bool:
        return self.inner.is_exact and self.curve.is_exact

    def direction(self, width: int) -> Floats | None:
        inner = self.inner.direction(width)
        return inner if inner is None or self.curve.rises else -inner

    def affine(self, sizes: Floats) -> Affine | None:
        if self.curve.line is None or (inner := self.inner.affine(sizes)) is None:
            return None
        slope, offset = self.curve.line
        low, high = self.span(sizes)
        share = _FURTHER_ROUNDINGS * roundoff(low.dtype == np.float32) + self.curve.error
        error = abs(slope) * inner.error + share * (float(max(-low, high)) + abs(offset))
        return Affine(slope * inner.weights, slope * inner.offset + offset, error)


@dataclass(frozen=True, eq=False)
class Total(Quantity):
    """The sum of weights times `parts`, in their order, over a positive divisor, plus an intercept.

    The source computes it in `dtype`. It may add `in_any_order`, as a matrix product does.
    """

    parts: tuple[Quantity, ...]
    weights: tuple[float, ...]
    dtype: Any = np.float64
    divisor: float = 1.0
    intercept: float = 0.0
    in_any_order: bool = False

    def __call__(self, sums: Floats) -> Values:
        return self._added([part(sums) for part in self.parts])

    def bounds(self, lows: Floats, highs: Floats) -> tuple[Values, Values]:
        ends = [part.bounds(lows, highs) for part in self.parts]
        pairs = [each if w >= 0 else each[::-1] for each, w in zip(ends, self.weights, strict=True)]
        lower, upper = (self._added(values) for values in zip(*pairs, strict=True))
        if not self.in_any_order:
            return _without_nan(lower, upper)
        # An end that has overflowed gives an infinite bound in any order, so it needs no error.
        sizes = [np.where(np.isinf(each), 0, np.abs(each)).max(axis=0) for each in ends]
        error = 2 * self._error(sizes)
        return _without_nan((lower - error).astype(self.dtype), (upper + error).astype(self.dtype))

    @property
    def is_exact(self) -> bool:
        return not self.in_any_order and all(part.is_exact for part in self.parts)

    @property
    def counts_votes(self) -> bool:
        """Whether it adds small whole numbers of votes, which takes no rounding."""
        are_whole = all(float(each).is_integer() and abs(each) < 2**16 for each in self.weights)
        are_votes = all(isinstance(part, Vote) for part in self.parts)
        return are_whole and are_votes and (self.divisor, self.intercept) == (1, 0)

    def rounding(self, sizes: Floats) -> float:
        """How far its `bounds` can pass the exact total of its parts' bounds, or a sum of ours."""
        if self.counts_votes:
            return 0.0
        return float(8 * self._error([max(map(abs, part.span(sizes))) for part in self.parts]))

    def affine(self, sizes: Floats) -> Affine | None:
        weights, offset, error = np.zeros(len(sizes)), self.intercept, self.rounding(sizes)
        for part, weight in zip(self.parts, self.weights, strict=True):
            if (line := part.affine(sizes)) is None:
                return None
            share = weight / self.divisor
            weights, offset = weights + share * line.weights, offset + share * line.offset
            error += abs(share) * line.error
        return Affine(weights, offset, error)

    def _added(self, values: Any) -> Values:
        total = np.zeros(len(values[0]), self.dtype)
        for value, weight in zip(values, self.weights, strict=True):
            total += value.astype(self.dtype, copy=False) * self.dtype(weight)
        return total / self.dtype(self.divisor) + self.dtype(self.intercept)

    def _error(self, sizes: list[Any]) -> Any:
        """The most that one order of adding errs by, for parts of these sizes."""
        pairs = zip(self.weights, sizes, strict=True)
        size = sum(abs(weight) * np.float64(each) for weight, each in pairs) / self.divisor
        share = (len(self.parts) + _FURTHER_ROUNDINGS) * roundoff(self.dtype == np.float32)
        return share * (size + abs(self.intercept)) + float(np.finfo(self.dtype).tiny)


class Vote(Quantity):
    """The position of one of two classes: 0 or 1."""


@dataclass(frozen=True, eq=False)
class Exceeds(Vote):
    """Whether `value` is above `level`, or else above a `rival`.

    Against a rival, the outcome is the same as against the level unless the value is within `slack`
    of it. That is so where the two are the probabilities of two classes.
    """

    value: Quantity
    level: float
    rival: Quantity | None = None
    slack: float = 0.0

    def __call__(self, sums: Floats) -> Values:
        other = np.float64(self.level) if self.rival is None else self.rival(sums)
        return 1.0 * (self.value(sums) > other)

    def bounds(self, lows: Floats, highs: Floats) -> tuple[Values, Values]:
        low, high = self.value.bounds(lows, highs)
        level = np.float64(self.level)
        must, may = low > level + self.slack, high > level - self.slack
        if self.rival is not None:
            least, most = self.rival.bounds(lows, highs)
            must, may = must | (low > most), may & (high > least)
        return 1.0 * must, 1.0 * may

    @property
    def is_exact(self) -> bool:
        return self.value.is_exact and (self.rival is None or self.rival.is_exact)

    def direction(self, width: int) -> Floats | None:
        return self.value.direction(width)


@dataclass(frozen=True, eq=False)
class Majority(Vote):
    """A forest's class: whether the sum after the `first` is the greater one, over the divisor."""

    first: int
    divisor: float

    def __call__(self, sums: Floats) -> Values:
        return self.bounds(sums, sums)[0]

    def bounds(self, lows: Floats, highs: Floats) -> tuple[Values, Values]:
        low, high = (each[:, self.first :][:, :2] / self.divisor for each in (lows, highs))
        return 1.0 * (low[:, 1] > high[:, 0]), 1.0 * (high[:, 1] > low[:, 0])

    @property
    def is_exact(self) -> bool:
        return True

    def direction(self, width: int) -> Floats:
        weights = Sum(self.first + 1).direction(width)
        weights[self.first] = -1.0
        return weights

    def most(self, sign: float, direction: Floats, totals: Floats, sizes: Floats) -> Floats:
        """A win takes a greater sum, but the division can merge two sums that are very near."""
        merged = 4 * roundoff(False) * (abs(direction) @ sizes)
        return sign * (totals > 0 if sign > 0 else totals < -merged).astype(np.float64)


def _without_nan(lower: Values, upper: Values) -> tuple[Values, Values]:
    """Where an overflow has left no number, nothing is known."""
    return np.fmax(lower, -np.inf), np.fmin(upper, np.inf)

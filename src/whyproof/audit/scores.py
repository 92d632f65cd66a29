"""One row's scores as intervals, so that noise decides no comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from whyproof.model.arrays import Bools, Floats, Longs

#: A sampled score is taken to lie within this many standard errors of its estimate.
STANDARD_ERRORS = 4.0
#: Two of our own scores that differ by less than this share of their size are one number.
LAST_DIGITS = 1e-12


@dataclass(frozen=True, eq=False)
class Scores:
    """Each score lies within `error` of `value`.

    `side` is the sign of the scores that favour the prediction: 0 if a number is predicted at its
    base value, and `None` if it is too close to that to tell. A feature that is `barred` is
    never cited, and the next in the ranking takes its place.
    """

    value: Floats
    error: Floats
    side: int | None = 1
    barred: Bools | None = None

    @classmethod
    def exact(cls, values: Sequence[Fraction]) -> Self:
        """Fractions, replaced by whole numbers of the same signs and the same order of size."""
        rank = {size: at for at, size in enumerate(sorted({Fraction(0), *map(abs, values)}))}
        ranks = [rank[value] if value >= 0 else -rank[-value] for value in values]
        return cls(np.array(ranks, dtype=float), np.zeros(len(ranks)))

    @classmethod
    def rounded(cls, values: Floats, rounding: float) -> Self:
        """Floats that may be off by `rounding`.

        Zeros are zero and identical sizes are equal, since noise makes neither. So only a size
        with a different one, or zero, within reach is uncertain.
        """
        sizes, which = np.unique(np.append(np.abs(values), 0.0), return_inverse=True)
        crowded = np.diff(sizes) <= 2 * rounding
        uncertain = (np.append(crowded, False) | np.append(False, crowded)) & (sizes > 0)
        return cls(values, rounding * uncertain[which[:-1]])

    @classmethod
    def sampled(cls, values: Floats, standard_errors: Floats, rounding: float) -> Self:
        """Estimates with their standard errors."""
        return cls(values, STANDARD_ERRORS * standard_errors + rounding)

    def with_ties_restored(self) -> Self:
        """Of `rounded` scores: the same, with one size for those that differ in the last digits."""
        if not self.error.any():
            return self
        sizes, which = np.unique(np.abs(self.value), return_inverse=True)
        is_new = np.append(True, np.diff(sizes) > LAST_DIGITS * sizes[1:])
        values = np.copysign(sizes[is_new][is_new.cumsum() - 1][which], self.value)
        return replace(self.rounded(values, self.error.max()), side=self.side)

    @cached_property
    def sizes(self) -> tuple[Floats, Floats]:
        """The least and the greatest that each absolute score can be."""
        return np.maximum(np.abs(self.value) - self.error, 0), np.abs(self.value) + self.error

    @cached_property
    def _favour(self) -> tuple[Floats, Floats]:
        """The least and the most that each feature can favour the prediction."""
        if self.side is None:
            return -self.sizes[1], self.sizes[1]
        error = abs(self.side) * self.error
        return self.side * self.value - error, self.side * self.value + error

    @cached_property
    def _places(self) -> tuple[Longs, Longs]:
        """The best and the worst place, from 0, that each feature can have in the ranking."""
        count = len(self.value)
        # Interleaved, so that a stable sort leaves ties in column order.
        ends = np.column_stack(self._favour[::-1]).ravel()
        order = np.argsort(-ends, kind="stable")
        position = np.empty(2 * count, dtype=np.int64)
        position[order] = np.arange(2 * count)
        lows_so_far = np.cumsum(order % 2)
        highs_so_far = np.arange(1, 2 * count + 1) - lows_so_far
        return lows_so_far[position[0::2]], highs_so_far[position[1::2]] - 1

    def head(self, length: int) -> tuple[Bools, Bools]:
        """The features that are surely, and those that may be, among the first `length`."""
        best, worst = self._places
        return worst < length, best < length

    def cited(self, top: int) -> tuple[Bools, Bools]:
        """The features that are surely, and those that may be, in the `top` and in favour."""
        if self.barred is not None:
            value, error = (np.where(self.barred, 0.0, each) for each in (self.value, self.error))
            return Scores(value, error, self.side).cited(top)
        (surely, maybe), (least, most) = self.head(top), self._favour
        return surely & (least > 0), maybe & (most > 0)

    def likeliest_cited(self, top: int) -> Bools:
        """The features that are cited if the scores are taken as they stand."""
        return replace(self, error=np.zeros_like(self.error)).cited(top)[0]

    def ranked(self, chosen: Bools) -> list[int]:
        """The chosen features, from the most in favour."""
        favour = (self.side or 0) * self.value
        return sorted(np.flatnonzero(chosen).tolist(), key=lambda at: -favour[at])

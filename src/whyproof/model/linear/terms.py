"""The terms of a linear model, one for each of the user's columns, and their rounding error.

A term is a *step*, which is constant on each cell of its feature, such as the weight of a category
or of a bin. A *sloped* feature adds a weight times a *curve* of its number: the number itself, or
what a Pipeline's steps make of it. A curve never falls, or never rises, within one cell.

A sum of n products in floating point errs by at most about n u times the sum of their absolute
values, its *size*, where u is the unit roundoff. That holds in any order, and also with fused
multiplications ("Accuracy and Stability of Numerical Algorithms", on inner products).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np

from whyproof.model.arrays import Cells, Floats, Longs
from whyproof.model.features import MISSING, Feature, NumericFeature
from whyproof.model.floats import roundoff
from whyproof.model.rows import Rows

#: The numbers that go through the curves at once, unless one column has more.
_BLOCK = 2**16
#: Roundings beside those of the additions: of a product, the intercept, a cast of the input, and a
#: scaler that multiplies a sparse matrix by a reciprocal where it would divide a dense one.
_FURTHER_ROUNDINGS = 12


class Curves(Protocol):
    """What a Pipeline's steps make of the sloped features, which are counted in their order."""

    def __call__(self, numbers: Floats, slopes: Longs) -> Floats:
        """The curve at each number. `slopes` gives its feature, and never falls."""

    def is_straight(self, slope: int) -> bool:
        """Whether a curve is a straight line, apart from rounding."""


@dataclass(frozen=True, eq=False)
class Terms:
    """What each feature adds to each of a linear model's k sums.

    Attributes
    ----------
    steps, first_cells
        Shape (cells, k): the steps of all features end to end, and where each feature's begin.
    sloped, weights, curves
        The positions of the sloped features, their weights as (sloped, k), and their curves. `None`
        leaves the numbers as they are.
    fixed_size
        The most that the intercept and all steps together add to the size of a sum.
    products
        The most products other than zero in one sum.
    single
        Whether the source can add in float32.
    drift, drift_share
        How far rounded functions can take the curves' products out of their order: by this much in
        all, and by this share of their size.
    """

    steps: Floats
    first_cells: Longs
    sloped: Longs
    weights: Floats
    curves: Curves | None
    fixed_size: float
    products: int
    single: bool
    drift: float = 0.0
    drift_share: float = 0.0

    @cached_property
    def error_share(self) -> float:
        """The share of its size by which a sum of the source's can differ from ours.

        Ours is in float64 and errs as well. Its share is tripled, for the few roundings more that
        go into a grid's leaves.
        """
        share = (self.products + _FURTHER_ROUNDINGS) * (roundoff(self.single) + 3 * roundoff(False))
        return share / (1 - share) + self.drift_share

    def error(self, sloped_size: float | Floats) -> float | Floats:
        """How far the source's sum can be from ours, where the sloped products have this size."""
        underflow = float(np.finfo(np.float32 if self.single else np.float64).tiny)
        fixed = self.products * underflow + self.drift
        return self.error_share * (self.fixed_size + sloped_size) + fixed

    def steps_of(self, feature: int) -> Floats:
        """A feature's step in each of its cells: shape (cells, k)."""
        return self.steps[self.first_cells[feature] : self.first_cells[feature + 1]]

    def curve_values(self, numbers: Floats, slopes: Longs) -> Floats:
        """The curve at each number. `slopes` gives its feature among the sloped ones, in order."""
        return numbers if self.curves is None else self.curves(numbers, slopes)

    def sloped_terms(self, curve_values: Floats, slopes: Longs, cells: Cells | Longs) -> Floats:
        """The terms, (numbers, k), of numbers with these curve values in these cells."""
        steps = self.steps[self.first_cells[self.sloped[slopes]] + cells]
        return steps + curve_values[:, None] * self.weights[slopes]

    def columns(
        self, features: Sequence[Feature], rows: Rows, cells: Iterator[Cells]
    ) -> Iterator[Floats]:
        """Each feature's terms, (rows, k), from its cells for these rows."""
        curves = self._curve_columns(features, rows)
        for at, slope in enumerate(self.slope_of.tolist()):
            steps = self.steps_of(at).take(next(cells), axis=0)
            yield steps if slope < 0 else steps + next(curves)[:, None] * self.weights[slope]

    def of_keys(self, features: Sequence[Feature], keys: Longs) -> Floats:
        """The terms, (features, k), of the row that has these `Model.row_keys`."""
        cells, numbers = keys.copy(), keys[self.sloped].view(np.float64)
        cells[self.sloped] = [
            cells_of(features[at], numbers[slope]) for slope, at in enumerate(self.sloped.tolist())
        ]
        terms, slopes = self.steps[self.first_cells[:-1] + cells], np.arange(len(numbers))
        terms[self.sloped] += self.curve_values(numbers, slopes)[:, None] * self.weights
        return terms

    def errors(self, features: Sequence[Feature], rows: Rows) -> Floats:
        """`error` for each row."""
        sizes = np.zeros((len(rows), self.steps.shape[1]))
        for curve, weights in zip(self._curve_columns(features, rows), self.weights, strict=True):
            sizes += np.abs(curve[:, None] * weights)
        return np.asarray(self.error(sizes.max(axis=1)))

    def numbers(self, features: Sequence[Feature], rows: Rows) -> Iterator[Floats]:
        """The rows' numbers in each sloped feature."""
        for at in self.sloped.tolist():
            yield cast(NumericFeature, features[at]).numbers(rows.columns[at])

    @cached_property
    def slope_of(self) -> Longs:
        """Per feature: its position among the sloped ones, or -1."""
        positions = np.full(len(self.first_cells) - 1, -1)
        positions[self.sloped] = np.arange(len(self.sloped))
        return positions

    def _curve_columns(self, features: Sequence[Feature], rows: Rows) -> Iterator[Floats]:
        numbers, count = self.numbers(features, rows), len(self.sloped)
        width = max(_BLOCK // max(len(rows), 1), 1)
        for first in range(0, count, width):
            slopes = np.arange(first, min(first + width, count))
            flat = np.concatenate([next(numbers) for _ in slopes])
            values = self.curve_values(flat, slopes.repeat(len(rows)))
            yield from values.reshape(len(slopes), len(rows))


def cells_of(feature: Feature, numbers: Any) -> Longs:
    """The cells of numbers in a sloped feature, without asking whether it accepts them."""
    cuts = cast(NumericFeature, feature).cuts
    return np.where(np.isnan(numbers), MISSING, 1 + cuts.searchsorted(numbers))

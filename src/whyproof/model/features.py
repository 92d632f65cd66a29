"""Features, each cut into finitely many cells on which the model is constant.

Cell 0 of every feature is "missing". Every quirk of a source library in reading a value
(float32, `<` or `<=`, zero as missing) is folded into the cells and the tests on them.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import BadValue, listing
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.rows import Column

MISSING = 0


@dataclass(frozen=True, eq=False)
class NumericFeature:
    """A column of numbers. Cell `c >= 1` holds the float64 values `cuts[c-2] < x <= cuts[c-1]`.

    Attributes
    ----------
    cuts
        Strictly increasing. For a source that rounds its input to float32, a cut is the last
        float64 that still rounds to the left side.
    single
        Whether the source rounds to float32, so that examples should be float32 values.
    lowest, highest
        The source refuses numbers outside this closed range.
    """

    name: str
    cuts: Floats
    accepts_missing: bool = True
    single: bool = False
    lowest: float = -np.inf
    highest: float = np.inf

    @property
    def cell_count(self) -> int:
        """The intervals, plus missing."""
        return len(self.cuts) + 2

    def encode(self, column: Column) -> Cells:
        """The cell of each value."""
        numbers = self.numbers(column)
        cells = self.cuts.searchsorted(numbers).astype(np.int32) + 1
        inside = (numbers >= self.lowest) & (numbers <= self.highest)
        if not inside.all():
            missing = np.isnan(numbers)
            limits = f"{self.lowest:g} to {self.highest:g}"
            _refuse(self, column, ~inside & ~missing, f"is outside the model's range, {limits}.")
            _refuse_missing(self, missing)
            cells[missing] = MISSING
        return cells

    def numbers(self, column: Column) -> Floats:
        """The values as float64, with NaN for missing."""
        if column.dtype.kind in "fiub":
            if isinstance(column, np.ndarray):
                return column.astype(np.float64, copy=False)
            return column.to_numpy(dtype=np.float64, na_value=np.nan)
        values = np.asarray(column, dtype=object)
        is_number = np.array([isinstance(v, Real | Decimal | np.bool_) for v in values], dtype=bool)
        if not is_number.all():
            problem = "is not a number; correct it, or leave it missing."
            _refuse(self, values, ~is_number & ~pd.isna(values), problem)
            values = np.where(is_number, values, np.nan)
        return values.astype(np.float64)

    def column(self, values: Sequence[Any]) -> Column:
        """Values as a column that the source accepts."""
        column = np.array([np.nan if pd.isna(value) else value for value in values])
        return column.astype(np.float64) if column.dtype == object else column


@dataclass(frozen=True, eq=False)
class CategoricalFeature:
    """A column of labels. Cell `c` is `categories[c-1]`, and the last cell is any other label.

    Attributes
    ----------
    accepts_other
        Whether the source takes labels that it does not know.
    needs_category_dtype
        Whether the source wants this column of a frame to be a pandas categorical.
    """

    name: str
    categories: tuple[Hashable, ...]
    accepts_missing: bool = True
    accepts_other: bool = False
    needs_category_dtype: bool = False

    @property
    def cell_count(self) -> int:
        """The categories, plus missing and other."""
        return len(self.categories) + 2

    @property
    def other(self) -> int:
        """The cell of unknown labels."""
        return len(self.categories) + 1

    @cached_property
    def _cells(self) -> dict[Hashable, int]:
        return {label: cell for cell, label in enumerate(self.categories, start=1)}

    def cell_of(self, label: Hashable) -> int:
        """The cell of a label that is not missing. A source with other rules overrides this."""
        return self._cells.get(label, self.other)

    def encode(self, column: Column) -> Cells:
        """The cell of each value."""
        if len(column) == 1:  # much faster than factorizing
            label = column[0]
            cells = np.array([MISSING if pd.isna(label) else self.cell_of(label)], dtype=np.int32)
        else:
            codes, labels = pd.factorize(column)
            cells = np.array([*map(self.cell_of, labels), MISSING], dtype=np.int32)[codes]
        if not self.accepts_missing:
            _refuse_missing(self, cells == MISSING)
        if not self.accepts_other and (unknown := cells == self.other).any():
            problem = f"is not a category of the model; use one of {listing(self.categories)}."
            _refuse(self, column, unknown, problem)
        return cells

    def column(self, values: Sequence[Any]) -> Column:
        """Values as a column that the source accepts."""
        labels = [np.nan if pd.isna(value) else value for value in values]
        if self.needs_category_dtype:
            others = [v for v in labels if not pd.isna(v) and v not in self._cells]
            return pd.Categorical(labels, categories=[*self.categories, *dict.fromkeys(others)])
        is_text = any(isinstance(label, str) for label in (*self.categories, *labels))
        return np.array(labels, dtype=object if is_text else None)


Feature = NumericFeature | CategoricalFeature


def _refuse(feature: Feature, column: Column, wrong: Bools, problem: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        value = column[row]
        shown = value.item() if isinstance(value, np.generic) else value
        raise BadValue(feature.name, row, f"{shown!r} {problem}")


def _refuse_missing(feature: Feature, missing: Bools) -> None:
    if not feature.accepts_missing and missing.any():
        problem = "the value is missing, and the model takes no missing values; fill it in."
        raise BadValue(feature.name, int(missing.argmax()), problem)

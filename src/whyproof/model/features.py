"""Features, each cut into finitely many cells on which the model is constant.

Cell 0 of every feature is "missing". Every quirk of a source library in reading a value
(float32, `<` or `<=`, zero as missing) is folded into the cells and the tests on them.
"""

import reprlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from whyproof.errors import BadValue, listing
from whyproof.model.arrays import Cells, Floats
from whyproof.model.floats import FLOAT64_MAX
from whyproof.model.rows import WHOLE_FLOATS, Column
from whyproof.runtime.jit import entry_point

MISSING = 0

_NO_MISSING = "the value is missing, and the model takes no missing values; fill it in."
#: The first bit of a float64 that float32 has no room for.
_MIDWAY_BIT = 1 << 28
_FIRST = np.zeros(1, dtype=np.intp)
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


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
    is_ignored: ClassVar[bool] = False
    #: Whether a value may reach the trees as a float32 even if the feature is not `single`.
    may_round_later: ClassVar[bool] = False

    @property
    def cell_count(self) -> int:
        """The intervals, plus missing."""
        return len(self.cuts) + 2

    @property
    def minds_rounding_twice(self) -> bool:
        """Whether an integer's cell can depend on its way to float32: direct, or by float64."""
        cuts = self.cuts
        if not len(cuts) or (cuts.item(0) >= -WHOLE_FLOATS and cuts.item(-1) <= WHOLE_FLOATS):
            return False
        sizes, rounds = np.abs(cuts), self.single or self.may_round_later
        return rounds and bool(((sizes > WHOLE_FLOATS) & (sizes < 2.0**64)).any())

    def encode(self, column: Column) -> Cells:
        """The cell of each value."""
        numbers = self.numbers(column)
        cells = np.empty(len(numbers), dtype=np.int32)
        limits = float(self.lowest), float(self.highest), bool(self.accepts_missing)
        row = locate(numbers, self.cuts, *limits, cells)
        if row < 0:
            if self.minds_rounding_twice:
                self._refuse_rounded_twice(column, numbers)
            return cells
        if np.isnan(numbers[row]):
            raise BadValue(self.name, row, _NO_MISSING)
        problem = f"is outside the model's range, {self.lowest:g} to {self.highest:g}."
        raise _bad_value(self.name, column, row, problem)

    def numbers(self, column: Column) -> Floats:
        """The values as float64, with NaN for missing."""
        return as_numbers(self.name, column)

    def unambiguous(self, numbers: Floats) -> Floats:
        """Made-up numbers, each rounded as the source would where its cell depends on that."""
        return numbers

    def column(self, values: Sequence[Any]) -> Column:
        """Values as a column that the source accepts."""
        column = np.array([np.nan if pd.isna(value) else value for value in values])
        return column.astype(np.float64) if column.dtype == object else column

    def _refuse_rounded_twice(self, column: Column, numbers: Floats) -> None:
        """Refuse an integer whose cell depends on its way to float32.

        The libraries take either way, depending on the container and on the other columns' types.
        The two differ only where the float64 lies midway between two float32 values.
        """
        is_midway = numbers.view(np.int64) & (2 * _MIDWAY_BIT - 1) == _MIDWAY_BIT
        for row in np.flatnonzero(is_midway & (np.abs(numbers) > WHOLE_FLOATS)).tolist():
            if isinstance(column[row], Integral) and abs(numbers[row]) < 2.0**64:
                ways = np.array(column[row]).astype(np.float32), np.float32(numbers[row])
                if np.ptp(self.cuts.searchsorted(ways)):
                    problem = (
                        "lies at a threshold, and the model's library rounds so large an integer "
                        "to either side, depending on the table that holds it; convert the column "
                        "to float64."
                    )
                    raise _bad_value(self.name, column, row, problem)


@dataclass(frozen=True, eq=False)
class CategoricalFeature:
    """A column of labels. Cell `c` is `categories[c-1]`, and the last cell is any other label.

    Attributes
    ----------
    accepts_other
        Whether the source takes labels that it does not know.
    needs_category_dtype
        Whether the source wants this column of a frame to be a pandas categorical.
    label_dtype
        The type that the source wants its categories to have, if it minds.
    """

    name: str
    categories: tuple[Hashable, ...]
    accepts_missing: bool = True
    accepts_other: bool = False
    needs_category_dtype: bool = False
    label_dtype: str | None = None
    #: Whether the source never reads the column, which may then hold anything.
    is_ignored: ClassVar[bool] = False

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

    def accepts(self, label: Hashable) -> bool:
        """Whether the source takes this unknown label."""
        return self.accepts_other

    def encode(self, column: Column) -> Cells:
        """The cell of each value."""
        positions, labels = factorize(self.name, column)
        known = [*map(self.cell_of, labels), MISSING]
        if self.other in known:
            pairs = zip(labels, known, strict=False)
            refused = [cell == self.other and not self.accepts(label) for label, cell in pairs]
            if (wrong := np.array([*refused, False])[positions]).any():
                problem = f"is not a category of the model; use one of {listing(self.categories)}."
                raise _bad_value(self.name, column, int(wrong.argmax()), problem)
            if self._large_labels:
                self._refuse_rounded_labels(column, positions, labels)
        cells = np.array(known, dtype=np.int32).take(positions)
        if not self.accepts_missing and not cells.all():
            raise BadValue(self.name, int(cells.argmin()), _NO_MISSING)
        return cells

    def column(self, values: Sequence[Any]) -> Column:
        """Values as a column that the source accepts."""
        labels = [np.nan if pd.isna(value) else value for value in values]
        if self.needs_category_dtype:
            others = [v for v in labels if not pd.isna(v) and v not in self._cells]
            categories = [*self.categories, *dict.fromkeys(others)]
            index = pd.Index(categories, dtype=None if others else self.label_dtype)
            return pd.Categorical(np.fromiter(labels, object, len(labels)), categories=index)
        is_text = any(isinstance(label, str) for label in (*self.categories, *labels))
        return np.array(labels, dtype=object if is_text else None)

    @cached_property
    def _large_labels(self) -> dict[float, Hashable]:
        """The categories that share their float64 with other integers, by that float."""
        return {_large_float(each): each for each in self.categories if _large_float(each)}

    def _refuse_rounded_labels(
        self, column: Column, positions: Any, labels: Sequence[Hashable]
    ) -> None:
        """Refuse an unknown label that may be a category which was rounded on some way."""
        for at, label in enumerate(labels):
            category = self._large_labels.get(_large_float(label))
            if category is not None and self.cell_of(label) == self.other:
                problem = (
                    f"is no category, but as a float64 it equals the category {category!r}; give "
                    "exactly that number. X.iloc[[0]] keeps a row's integers, unlike X.iloc[0]."
                )
                raise _bad_value(self.name, column, int((positions == at).argmax()), problem)


Feature = NumericFeature | CategoricalFeature


def as_numbers(name: str, column: Column) -> Floats:
    """A column as a new float64 array, with NaN for missing."""
    kind = column.dtype.kind
    if kind in "fiub":
        if isinstance(column, np.ndarray):
            return column.astype(np.float64)
        return np.array(column.to_numpy(dtype=np.float64, na_value=np.nan))
    problem = "is not a number; correct it, or leave it missing."
    if kind in "mM" and len(column):  # as objects, some dates and durations are integers
        raise _bad_value(name, column.astype(str), 0, problem)
    values = np.asarray(column, dtype=object)
    if not all(map(_is_number_type, set(map(type, values)))):
        is_number = np.array([*map(_is_number_type, map(type, values))])
        if (wrong := ~is_number & ~pd.isna(values)).any():
            raise _bad_value(name, values, int(wrong.argmax()), problem)
        values = np.where(is_number, values, np.nan)
    try:
        return values.astype(np.float64)
    except OverflowError:
        row = next(at for at, value in enumerate(values) if abs(value) > FLOAT64_MAX)
        raise BadValue(name, row, "the number is too large for a float; correct it.") from None


def _large_float(label: Any) -> float:
    """A 64-bit integer that float64 may round, as a float. Zero for any other label."""
    is_large = pd.api.types.is_number(label) and WHOLE_FLOATS <= abs(label) <= 2**64
    return float(label) if is_large else 0.0


@cache
def _is_number_type(kind: type) -> bool:
    return issubclass(kind, Real | Decimal | np.bool_) and kind is not np.timedelta64


@entry_point
def locate(
    numbers: Floats, cuts: Floats, lowest: float, highest: float, missing: bool, cells: Cells
) -> int:
    """Fill in the cells. Returns the first row that is refused, or -1."""
    # A binary search of all rows in step, which has no branch to mispredict.
    for row in range(len(numbers)):
        cells[row] = 0
    span = len(cuts) + 1
    while span > 1:
        half = span >> 1
        for row in range(len(numbers)):
            cells[row] += half * (cuts[np.uint64(cells[row] + half - 1)] < numbers[row])
        span -= half
    for row in range(len(numbers)):
        if lowest <= numbers[row] <= highest:
            cells[row] += 1
        elif not (missing and np.isnan(numbers[row])):
            return row
    return -1


def factorize(name: str, column: Column) -> tuple[Any, Sequence[Hashable]]:
    """Each value's position among some distinct labels, or -1 if missing, and those labels."""
    try:
        if len(column) == 1:  # much faster than factorizing
            label = column[0]
            hash(label)
            return (_FIRST, ()) if pd.isna(label) else (_FIRST, (label,))
        if isinstance(column, np.ndarray) and not column.dtype.isnative:  # pandas refuses these
            column = column.astype(column.dtype.newbyteorder())
        positions, labels = pd.factorize(column)
    except TypeError:
        row = next((at for at, v in enumerate(column) if not pd.api.types.is_hashable(v)), 0)
        raise _bad_value(name, column, row, "is not a label; give one value.") from None
    return positions, list(labels)


def _bad_value(name: str, column: Column, row: int, problem: str) -> BadValue:
    value = column[row]
    shown = _SHORT.repr(value.item() if isinstance(value, np.generic) else value)
    return BadValue(name, row, f"{shown} {problem}")

"""The original columns of a Pipeline as features."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool

from whyproof.errors import BadValue, listing
from whyproof.model.arrays import Cells, Floats
from whyproof.model.features import MISSING, CategoricalFeature, NumericFeature
from whyproof.model.rows import Column, numpy_type
from whyproof.readers.pipelines.column_types import FLOAT64, OBJECT, rounded

#: In place of a cell: the Pipeline raises an error on this value.
REFUSED = -1


@dataclass(frozen=True, eq=False)
class RawNumbers(NumericFeature):
    """A column of numbers, whose examples have a type in which the Pipeline computes as folded.

    Attributes
    ----------
    dtype
        The float type that the fold assumes.
    usual_dtype
        The user's own type, if the Pipeline computes alike for it.
    """

    dtype: Any = FLOAT64
    usual_dtype: Any = None
    may_round_later = True  # the steps may hand the column unchanged to an estimator that rounds

    def column(self, values: Sequence[Any]) -> Column:
        """Values as a column that the Pipeline accepts."""
        with np.errstate(over="ignore"):
            return _in_usual_type(super().column(values).astype(self.dtype), self.usual_dtype)

    def unambiguous(self, numbers: Floats) -> Floats:
        """A cell's very ends are in it only once they are rounded to `dtype`."""
        cuts, narrow = self.cuts, rounded(numbers, self.dtype)
        is_end = np.isin(numbers, [cuts, np.nextafter(cuts, np.inf)])
        stays = cuts.searchsorted(numbers) == cuts.searchsorted(narrow)
        return np.where(is_end & stays, narrow, numbers)


@dataclass(frozen=True, eq=False)
class RawLabels(CategoricalFeature):
    """A column of labels. `None` is one of them where the Pipeline tells it from NaN.

    Attributes
    ----------
    aliases
        The cells of values that are not among the categories, or `REFUSED`. Where `None` and
        `pd.NA` are not listed, they are missing.
    readers
        The final estimator's own categorical features that take this column's labels.
    has_one_reader
        Whether nothing but that one feature reads the labels.
    needs_objects
        Whether a step takes the labels only as objects, even if they are numbers.
    usual_dtype
        The user's own type, if the Pipeline computes alike for it.
    minds_truth_values
        Whether a step may tell `True` from 1, as pandas does. Only the category's own is accepted.
    """

    aliases: Mapping[Hashable, int] = field(default_factory=dict)
    readers: tuple[CategoricalFeature, ...] = ()
    has_one_reader: bool = False
    needs_objects: bool = False
    usual_dtype: Any = None
    minds_truth_values: bool = False

    def cell_of(self, label: Hashable) -> int:
        """The cell of a label, or `REFUSED`."""
        cell = self.aliases.get(label, super().cell_of(label))
        is_category = self.minds_truth_values and MISSING < cell < self.other
        if is_category and is_bool(label) != is_bool(self.categories[cell - 1]):
            return REFUSED
        for reader in self.readers if cell == self.other else ():
            # An estimator may take several values for one category, such as 2 and 2.5.
            seen_as = int(replace(reader, name=self.name).encode(np.array([label], object))[0])
            if seen_as != reader.other:
                is_alias = self.has_one_reader and seen_as != MISSING
                return super().cell_of(reader.categories[seen_as - 1]) if is_alias else REFUSED
        return cell

    def encode(self, column: Column) -> Cells:
        """The cell of each value."""
        cells = CategoricalFeature.encode(self._taking_missing, column)
        if self.aliases and not cells.all():
            values = np.asarray(column, dtype=object)
            for row in np.flatnonzero(cells == MISSING).tolist():
                if values[row] is None or values[row] is pd.NA:
                    cells[row] = self.aliases.get(values[row], MISSING)
        wrong = (cells == REFUSED) | ((cells == MISSING) & (not self.accepts_missing))
        if wrong.any():
            row = int(wrong.argmax())
            raise BadValue(self.name, row, self._problem(column[row]))
        return cells

    def column(self, values: Sequence[Any]) -> Column:
        """Values as a column that the Pipeline accepts."""
        column = self.readers[0].column(values) if self.has_one_reader else super().column(values)
        if isinstance(column, pd.Categorical):
            return column
        has_none = self.aliases and any(label is None or label is pd.NA for label in values)
        keeps_truth_values = self.minds_truth_values and any(map(is_bool, self.categories))
        keeps_truth_values &= column.dtype != bool or self.usual_dtype == OBJECT
        # A Series, or pandas would turn None into NaN.
        if self.needs_objects or has_none or keeps_truth_values:
            return pd.Series(list(values), dtype=object)
        return _in_usual_type(column, self.usual_dtype)

    @cached_property
    def _taking_missing(self) -> "RawLabels":
        return replace(self, accepts_missing=True)

    def _problem(self, value: Any) -> str:
        if not pd.isna(value):
            return f"{value!r} is refused by a step; use one of {listing(self.categories)}."
        if self.accepts_missing:
            return f"{value!r} is not a missing value to this Pipeline's steps; use NaN."
        if None in self._cells:
            return f"{value!r} is not a missing value to this Pipeline's steps; use None."
        return "the value is missing, and the Pipeline takes no missing values here; fill it in."


@dataclass(frozen=True, eq=False)
class DroppedColumn(CategoricalFeature):
    """A column of any type that the Pipeline does not read. All its values share one cell."""

    categories: tuple[Hashable, ...] = ("any value",)
    accepts_missing: bool = False
    usual_dtype: Any = None
    is_ignored = True

    def encode(self, column: Column) -> Cells:
        """The one cell."""
        return np.ones(len(column), dtype=np.int32)

    def column(self, values: Sequence[Any]) -> Column:
        """The values, unchanged."""
        column = pd.Series(np.fromiter(values, dtype=object, count=len(values)), dtype=object)
        typed = column.infer_objects()
        is_numbers = typed.dtype.kind in "fiub"
        return _in_usual_type(typed.to_numpy(), self.usual_dtype) if is_numbers else typed


def _in_usual_type(column: Column, dtype: Any) -> Column:
    """A column of numbers in the user's type, if that loses nothing."""
    if dtype is None or dtype.kind not in "fiub" or column.dtype.kind not in "fiub":
        return column
    if isinstance(dtype, pd.SparseDtype):  # the steps compute alike for a dense column
        dtype = numpy_type(dtype)
    with np.errstate(all="ignore"):
        typed = column.astype(numpy_type(dtype))
    # scikit-learn refuses pd.NA in places where it takes NaN, so a gap keeps the column NumPy's.
    if not np.array_equal(typed, column, equal_nan=isinstance(dtype, np.dtype)):
        return column
    return typed if isinstance(dtype, np.dtype) else pd.array(typed, dtype=dtype)

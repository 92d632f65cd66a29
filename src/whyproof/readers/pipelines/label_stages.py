"""The stages that can take labels: imputing and encoding."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.readers.pipelines.column_types import (
    ColumnType,
    Container,
    compared_as,
    is_sparse,
    precision,
)
from whyproof.readers.pipelines.stages import (
    FlatValues,
    Mode,
    Stage,
    around,
    column_runs,
    everywhere,
    flags,
    flattened,
    is_nan,
)


@dataclass(frozen=True, eq=False)
class _FindsMissing(Stage):
    """A stage with an imputer's `missing_values`. That marker is its mode's constant."""

    marker: Any
    takes_numbers = False

    def own_cuts(self, width: int, mode: Mode) -> tuple[Floats, Longs]:
        return everywhere(around(np.array([mode.constant])) if is_real(self.marker) else [], width)

    def labels(self, at: int, mode: Mode) -> Sequence[Any]:
        return () if pd.isna(self.marker) else (self.marker,)

    def _marker_for(self, types: Sequence[ColumnType]) -> Any:
        return compared_as(self.marker, types) if is_real(self.marker) else None

    def _found(self, values: FlatValues, mode: Mode) -> Bools:
        if self.marker is pd.NA:
            return pd.isna(values)
        if isinstance(self.marker, Real) and not is_real(self.marker):
            return is_nan(values)
        marker = mode.constant if is_real(self.marker) else self.marker
        if values.dtype != object:
            return values == marker
        return np.array([v is not pd.NA and v == marker for v in values], dtype=bool)


@dataclass(frozen=True, eq=False)
class Impute(_FindsMissing):
    """Each column's entry of `fills` in place of the marker."""

    fills: FlatValues
    keeps_labels = True

    def mode_for(self, types: Sequence[ColumnType]) -> tuple[Mode, Sequence[ColumnType]]:
        """The mode has the type that the fills are cast to."""
        dtype = types[0].dtype
        truncates = dtype.kind in "iu" and is_real(self.marker)
        dtype = dtype if truncates else precision(dtype)
        return Mode(dtype, constant=self._marker_for(types)), types

    def apply(self, values: FlatValues, at: Longs, mode: Mode) -> FlatValues:
        fills = self.fills
        if fills.dtype != object:
            fills = fills.astype(mode.dtype).astype(np.float64) + 0.0
        return np.where(self._found(values, mode), fills[at], values)

    def labels(self, at: int, mode: Mode) -> Sequence[Any]:
        """The marker, and a fill that shows the column to hold text."""
        fill = self.fills[at]
        return (*super().labels(at, mode), *([fill] if isinstance(fill, str) else []))


@dataclass(frozen=True, eq=False)
class IndicateMissing(_FindsMissing):
    """One at the marker, else zero. `sparse` is `None` where it follows the input."""

    sparse: bool | None
    is_discrete = True

    def mode_for(self, types: Sequence[ColumnType]) -> tuple[Mode, Sequence[ColumnType]]:
        sparse = is_sparse(types) if self.sparse is None else self.sparse
        column_type = ColumnType(Container.CSC if sparse else Container.ARRAY, np.dtype(bool))
        return Mode(sparse=sparse, constant=self._marker_for(types)), [column_type] * len(types)

    def apply(self, values: FlatValues, at: Longs, mode: Mode) -> FlatValues:
        return flags(self._found(values, mode), sparse=mode.sparse)


@dataclass(frozen=True, eq=False)
class RefuseMissing(IndicateMissing):
    """A column in which the marker is an error."""

    def refuses(self, values: FlatValues, at: Longs, mode: Mode) -> Bools:
        return self._found(values, mode)


@dataclass(frozen=True, eq=False)
class Lookup(Stage):
    """A value's position among its column's `categories`. Unknown values come after them all.

    `wants_objects` marks the columns that were fitted on objects, and so fail on a number type.
    """

    categories: Sequence[Sequence[Any]]
    accepts_unknown: bool
    wants_objects: Sequence[bool]
    is_discrete = True
    takes_numbers = False

    def apply(self, values: FlatValues, at: Longs, mode: Mode) -> FlatValues:
        codes = np.empty(len(values))
        for column, run in column_runs(at):
            positions, unknown = self._positions[column], len(self.categories[column])
            codes[run] = [positions.get(_key(value), unknown) for value in values[run].tolist()]
        return codes

    def refuses(self, values: FlatValues, at: Longs, mode: Mode) -> Bools:
        """Infinity, and perhaps unknown values."""
        if not self.accepts_unknown:
            counts = np.array([len(labels) for labels in self.categories])
            return self.apply(values, at, mode) == counts[at]
        return np.zeros(len(values), dtype=bool) if values.dtype == object else np.isinf(values)

    def own_cuts(self, width: int, mode: Mode) -> tuple[Floats, Longs]:
        """Around each category that is a number, and the infinities."""
        numbers = [[-np.inf, np.inf, *filter(is_real, labels)] for labels in self.categories]
        return flattened([around(np.array(each, dtype=np.float64)) for each in numbers])

    def labels(self, at: int, mode: Mode) -> Sequence[Any]:
        return [label for label in self.categories[at] if _key(label) != _NAN_KEY]

    @cached_property
    def _positions(self) -> list[dict[Hashable, int]]:
        return [{_key(label): at for at, label in enumerate(each)} for each in self.categories]


@dataclass(frozen=True, eq=False)
class CodeTable(Stage):
    """An encoder's or a binner's outputs, from the positions that the stage before has found.

    `table` has shape (positions, output columns), and holds what the encoder itself gave.
    """

    table: FlatValues
    is_discrete = True

    def mode_for(self, types: Sequence[ColumnType]) -> tuple[Mode, Sequence[ColumnType]]:
        return Mode(), [ColumnType(Container.ARRAY, self.table.dtype)] * len(types)

    def apply(self, values: FlatValues, at: Longs, mode: Mode) -> FlatValues:
        outputs = self.table[values.astype(np.intp), at]
        return outputs if outputs.dtype == object else outputs.astype(np.float64)


@dataclass(frozen=True, eq=False)
class OneHot(Stage):
    """One-hot columns, from positions among categories or bins.

    Attributes
    ----------
    table
        A CSC matrix of shape (positions, output columns) that stores the ones.
    dtype
        The type of the output, or `None` where it follows the input.
    """

    table: Any
    dtype: Any
    sparse: bool
    is_discrete = True

    @property
    def zero_and_one(self) -> Floats:
        """The two values of an output column."""
        return flags(np.array([False, True]), self.sparse)

    def mode_for(self, types: Sequence[ColumnType]) -> tuple[Mode, Sequence[ColumnType]]:
        container = Container.CSR if self.sparse else Container.ARRAY
        dtype = types[0].dtype if self.dtype is None else self.dtype
        return Mode(), [ColumnType(container, dtype)] * len(types)

    def is_one(self, positions: Floats, column: int) -> Bools:
        """For which positions an output column is one."""
        ones = self.table.indices[self.table.indptr[column] : self.table.indptr[column + 1]]
        return positions == ones[0] if len(ones) == 1 else np.isin(positions, ones)


def is_real(value: Any) -> bool:
    """Whether a label is a number other than NaN."""
    return isinstance(value, Real | np.bool_) and value == value


def unknown_label(labels: Sequence[Any]) -> Any:
    """A label of the same kind that is none of these."""
    if all(map(is_real, labels)):
        return 2 * int(max((abs(each) for each in labels if abs(each) < np.inf), default=0)) + 2
    return "?" * (max(len(str(label)) for label in labels) + 1)


#: Stands for NaN in a dictionary, where NaN would not find itself.
_NAN_KEY = (Real, "NaN")


def _key(label: Any) -> Hashable:
    return _NAN_KEY if isinstance(label, float | np.floating) and label != label else label

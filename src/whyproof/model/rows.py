"""Frames, arrays, lists and sparse matrices as columns in the model's order."""

import reprlib
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.arrays import ArrowExtensionArray

from whyproof.errors import WhyproofError, listing, unknown_name
from whyproof.model.matrix_columns import Column, MatrixColumns, SparseColumns

#: Up to this size, float64 holds every integer.
WHOLE_FLOATS = 2**53

_ONE_ROW = pd.RangeIndex(1)
#: By what `infer_dtype` calls a column of Python values.
_DTYPES = {
    "boolean": bool,
    "integer": np.int64,
    "floating": np.float64,
    "integer-na": np.float64,
    "mixed-integer-float": np.float64,
}


@dataclass(frozen=True, eq=False)
class Rows:
    """The user's values, one column per feature, and then those of an offset if there is one."""

    names: tuple[str, ...]
    columns: Sequence[Column]
    index: pd.Index

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: Any) -> "Rows":
        """The rows at a slice or an array of positions."""
        if isinstance(self.columns, MatrixColumns | SparseColumns):
            return Rows(self.names, self.columns.take(positions), self.index[positions])
        return Rows(self.names, [each[positions] for each in self.columns], self.index[positions])

    def copy(self) -> "Rows":
        """The rows, apart from the user's table, whose later edits they would show."""
        if isinstance(self.columns, SparseColumns):  # a copy already, and too large when dense
            return self
        if isinstance(self.columns, MatrixColumns):
            return Rows(self.names, MatrixColumns(self.columns.matrix.copy("K")), self.index)
        return Rows(self.names, [each.copy() for each in self.columns], self.index)

    def values(self, position: int) -> list[Any]:
        """One row's values."""
        return [column[position] for column in self.columns]

    def to_frame(self) -> pd.DataFrame:
        """The rows as a frame, with the types that they came in."""
        return _frame(dict(zip(self.names, self.columns, strict=True)), self.index)


class OffsetRule(NamedTuple):
    """How a library takes an offset: under what name, in float32 or not, and before the trees."""

    name: str
    single: bool
    is_start: bool


@dataclass(frozen=True)
class Layout:
    """How input columns map to features.

    Attributes
    ----------
    names
        The features, in the model's order.
    named
        Whether the source knows these names. If not, a frame that has none of them matches by
        position.
    absent
        What an absent entry of a sparse matrix stands for: zero, or NaN as in XGBoost.
    coded
        By position, for the columns that an array of numbers gives as category codes: what turns
        those into labels.
    underscores
        Whether the source has written the spaces in names as underscores, as LightGBM does.
    single_integers
        Whether the source rounds an array of integers to float32, as LightGBM does.
    single_objects
        Whether it also rounds an array of objects to float32, as a LightGBM booster does.
    flat
        Whether the only column may come alone, as a Series of texts does, and a row as one value.
    labels
        The labels of the user's columns, where they are not the names: numbers, or the tuples of
        a MultiIndex. A label stands for its feature wherever the name does.
    offset_rule
        How the source adds an offset that comes with each row, if it can.
    """

    names: tuple[str, ...]
    named: bool = True
    absent: float = 0.0
    coded: tuple[tuple[int, Callable[[Column], Column]], ...] = ()
    underscores: bool = False
    single_integers: bool = False
    single_objects: bool = False
    flat: bool = False
    labels: tuple[Hashable, ...] = ()
    offset_rule: OffsetRule | None = None
    #: Whether the source computes in the types of its columns, as a Pipeline's steps do.
    depends_on_types: ClassVar[bool] = False

    def check_types(self, rows: Rows) -> None:
        """Raise `BadValue` for rows that cannot be explained in the types that they have."""

    def should_reload_for(self, sample: Rows) -> bool:
        """Whether to load the model again with some of the rows to explain as `data`."""
        return False

    def rows(self, X: Any, argument: str = "X") -> Rows:
        """Read several rows. `argument` is what error messages call them."""
        if isinstance(X, Rows):
            return X
        if self.flat and (isinstance(X, str) or is_flat(X)):
            X = pd.Series(X).to_frame(self.names[0])
        frame = as_frame(X, self.names if self.named and not self.underscores else None)
        if frame is not None:
            if len(index := frame.index) == 1:
                positions = self._positions_in(frame.columns, argument)
                line = _line_of_numbers(frame, positions)
            else:
                positions, line = list(self.positions(frame.columns.tolist(), argument)), None
            chosen = _columns_of(frame, positions) if line is None else MatrixColumns(line)
            return Rows(self.names, chosen, index)
        if isinstance(X, list | tuple):
            return self._from_lists(X, argument)
        is_sparse = _is_instance(X, "scipy.sparse", "sparray", "spmatrix")
        matrix = X if is_sparse else np.asarray(X)
        if matrix.ndim != 2:
            shape = f" with {matrix.ndim} dimension(s)" if matrix.ndim else ""
            is_row = matrix.ndim == 1 or isinstance(X, Mapping)
            remedy = "for one row pass [row]" if is_row else "read it into one of these"
            raise WhyproofError(
                f"{argument} must be a frame, a 2-D array or a list of rows, not "
                f"{type(X).__name__}{shape}; {remedy}."
            )
        self._check_width(matrix.shape[1], argument)
        if is_sparse and _repeats_entries(matrix):
            raise WhyproofError(
                f"{argument} stores an entry in several parts, which some models add up and others "
                "do not; call the matrix's sum_duplicates() first."
            )
        columns = (
            SparseColumns(matrix, self.absent).compact() if is_sparse else MatrixColumns(matrix)
        )
        rounds = self.single_objects if matrix.dtype == object else self.single_integers
        stays = matrix.dtype.char in "?efd" and matrix.dtype.isnative  # truth values and floats
        rounds = rounds and not stays
        return self._by_position(columns, matrix.shape[0], matrix.dtype.kind, rounds)

    def row(self, row: Any) -> Rows:
        """Read a Series, a dict, a flat sequence or a one-row frame."""
        if self.flat and (isinstance(row, str) or is_flat(row)):
            is_named = isinstance(row, pd.Series) and self.names[0] in row.index
            row = row if is_named else self.rows(row)
        if isinstance(row, pd.Series):
            values = row.to_numpy()[self._positions_in(row.index, "row")]
            return Rows(self.names, MatrixColumns(values[None]), _ONE_ROW)
        if hasattr(type(row), "_asdict") and set(self.names) <= set(row._fields):
            row = row._asdict()
        if isinstance(row, Mapping):
            values = _objects(list(row.values()))[self.positions(list(row), "row", by_name=True)]
            return Rows(self.names, MatrixColumns(values[None]), _ONE_ROW)
        if row is None or isinstance(row, str | Real):
            raise WhyproofError(
                f"row is {reprlib.repr(row)}; pass the row's values, such as X.iloc[0] or a dict."
            )
        if _is_instance(row, "polars", "Series"):
            row = row.to_list()
        if isinstance(row, list | tuple) and not (row and pd.api.types.is_list_like(row[0])):
            row = [row]
        elif getattr(row, "ndim", None) == 1:
            row = row.reshape(1, -1)
        rows = self.rows(row, "row")
        if len(rows) != 1:
            raise WhyproofError(f"row holds {len(rows)} rows; pass one, such as X.iloc[0].")
        return rows

    def positions(self, labels: list[Any], argument: str, by_name: bool = False) -> Sequence[int]:
        """Where each feature is among the labels of a frame's columns."""
        given = tuple(map(str, labels))
        if given == self.names or (self.labels and tuple(labels) == self.labels):
            return range(len(given))
        wanted = self.names
        if self.labels and not set(wanted) <= set(given):
            wanted = tuple(map(str, self.labels))
        elif self.named and labels and isinstance(labels[0], tuple) and wanted[0] not in given:
            given = tuple(map(_joined, labels))
        texts, names = self._spelled(given), self._spelled(wanted)
        position = {text: at for at, text in enumerate(texts)}
        pairs = zip(wanted, names, strict=True)
        if lacking := [name for name, text in pairs if text not in position]:
            # Where some columns have the names of `data`, the others are not the lacking ones.
            is_partial = len(lacking) < len(wanted) and wanted != unnamed(len(wanted))
            if self.named or by_name or is_partial:
                raise WhyproofError(
                    f"{argument} lacks the column(s) {listing(lacking)} that the model takes; "
                    f"it has {listing(given) or 'none'}. Add or rename them."
                )
            self._check_width(len(texts), argument)
            return range(len(texts))
        if len(position) < len(texts):
            counts = Counter(texts)
            if twice := [name for name in names if counts[name] > 1]:
                raise WhyproofError(f"{argument} has {listing(twice)} more than once; keep one.")
        return [position[name] for name in names]

    def _positions_in(self, labels: pd.Index, argument: str) -> Any:
        """`positions`, to index an array with. That labels are just the names is seen at once."""
        given, own = labels.values, self._name_index.values
        if isinstance(own, ArrowExtensionArray) and isinstance(given, ArrowExtensionArray):
            are_names = given.__arrow_array__().equals(own.__arrow_array__())  # pandas takes longer
        else:
            are_names = labels.equals(self._name_index)
        if are_names:
            return slice(None)
        return self.positions(labels.tolist(), argument)

    @cached_property
    def _name_index(self) -> pd.Index:
        return pd.Index(self.names)

    def position_of(self, feature: Any, argument: str) -> int:
        """Where the feature with this name or column label is. `argument` is what gave it."""
        if pd.api.types.is_hashable(feature):
            for key in (feature, str(feature), _joined(feature)):
                if key in self._position:
                    return self._position[key]
        raise unknown_name(argument, feature, self.names)

    @cached_property
    def _position(self) -> dict[Hashable, int]:
        return {key: at for keys in (self.labels, self.names) for at, key in enumerate(keys)}

    def labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A frame of the features under the user's labels, unless they go by their positions."""
        count = len(self.names)
        if self.labels in ((), tuple(range(count))) or self.names == unnamed(count):
            return frame
        return frame.set_axis(pd.Index(self.labels), axis=1)

    def _spelled(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name.replace(" ", "_") for name in names) if self.underscores else names

    def _from_lists(self, rows: Sequence[Any], argument: str) -> Rows:
        for number, row in enumerate(rows):
            if not pd.api.types.is_list_like(row, allow_sets=False) or not hasattr(row, "__len__"):
                raise WhyproofError(f"{argument} must be a list of rows; for one row pass [row].")
            if isinstance(row, Mapping):
                raise WhyproofError(f"{argument} mixes dicts with other rows; use one kind.")
            self._check_width(len(row), f"row {number} of {argument}")
        values = zip(*rows, strict=True) if rows else [()] * len(self.names)
        columns = [_typed(each) for each in values]
        kinds = {column.dtype.kind for column in columns}
        # NumPy makes integers of such lists, or objects if they hold None.
        rounds = self.single_integers and (
            kinds <= set("iub") or ("O" in kinds and any(v is None for row in rows for v in row))
        )
        return self._by_position(columns, len(rows), "O" if "O" in kinds else "f", rounds)

    def _by_position(self, columns: Sequence[Column], count: int, kind: str, rounds: bool) -> Rows:
        """Rows from columns without names. A source may round numbers, or take them as codes."""
        if (rounds or self.coded) and (kind in "fiub" or all(map(_holds_numbers, columns))):
            replaced = _rounded_columns(columns) if rounds else {}
            for at, labels_of in self.coded:
                replaced[at] = labels_of(replaced.get(at, columns[at]))
            if replaced and isinstance(columns, SparseColumns):
                columns = SparseColumns(columns.matrix, columns.absent, replaced)
            elif replaced:
                columns = [replaced.get(at, column) for at, column in enumerate(columns)]
        return Rows(self.names, columns, pd.RangeIndex(count))

    def _check_width(self, width: int, argument: str) -> None:
        if width != len(self.names):
            raise WhyproofError(
                f"{argument} has {width} columns but the model takes {len(self.names)}; "
                "pass the training columns in the same order."
            )


def unnamed(count: int) -> tuple[str, ...]:
    """The names of features that have none."""
    return tuple(f"x{number}" for number in range(count))


def _joined(label: Any) -> str:
    """A column label as XGBoost writes it, with spaces between the levels of a MultiIndex."""
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def numpy_type(dtype: Any) -> Any:
    """The NumPy type inside a nullable, Arrow or sparse column; else the type itself."""
    if isinstance(dtype, pd.SparseDtype):
        has_gaps = dtype.subtype.kind in "iub" and pd.isna(dtype.fill_value)
        return np.dtype(np.float64) if has_gaps else dtype.subtype
    return getattr(dtype, "numpy_dtype", dtype)


def is_flat(X: Any) -> bool:
    """Whether this is one column alone: a Series, a 1-D array or a list of texts."""
    if isinstance(X, list | tuple):
        return bool(X) and isinstance(X[0], str)
    return len(getattr(X, "shape", ())) == 1 and not getattr(X.dtype, "names", None)


def as_frame(X: Any, wanted: Sequence[str] | None = None) -> pd.DataFrame | None:
    """Rows that have column names, as a pandas frame. Only the `wanted` columns need be right."""
    if isinstance(X, pd.DataFrame):
        return X
    if _is_instance(X, "polars", "DataFrame"):
        return _from_polars(X, set(X.columns if wanted is None else wanted))
    if _is_instance(X, "pyarrow", "Table", "RecordBatch"):
        return _from_arrow(X)
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return pd.DataFrame(X)
    if isinstance(X, list | tuple) and X and all(isinstance(r, Mapping | pd.Series) for r in X):
        records = [dict(row.items()) for row in X]
        labels = list(dict.fromkeys(label for record in records for label in record))
        return pd.DataFrame({label: _typed([r.get(label) for r in records]) for label in labels})
    return None


def _repeats_entries(matrix: Any) -> bool:
    """For a sparse matrix. In other formats, the libraries add such entries as they convert it."""
    if matrix.format not in ("csr", "csc") or matrix.has_canonical_format:
        return False
    summed = matrix.copy()
    summed.sum_duplicates()
    return bool(summed.nnz < matrix.nnz)


def _is_instance(value: Any, module: str, *classes: str) -> bool:
    """`isinstance` for an optional library, without importing it."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, c) for c in classes))


def _from_polars(frame: Any, wanted: set[str]) -> pd.DataFrame:
    """Convert the `wanted` columns one by one, so that integers beside nulls stay exact."""
    columns = {}
    for series in frame.get_columns():
        if series.name not in wanted:
            values = np.zeros(len(series), dtype=bool)
        elif series.dtype.is_nested():
            values = _objects(series.to_list())
        elif str(series.dtype).endswith("Int128"):  # which NumPy lacks
            values = _typed(series.to_list())
        elif series.dtype.is_integer() and series.null_count():
            present = series.fill_null(0).to_numpy()
            values = pd.arrays.IntegerArray(present, series.is_null().to_numpy())
        else:
            values = series.to_numpy()
        columns[series.name] = values
    return _frame(columns, pd.RangeIndex(len(frame)))


def _from_arrow(table: Any) -> pd.DataFrame:
    """As `to_pandas`, but without rounding the large integers of a column that has nulls."""
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_rounded = column.null_count and str(column.type) in ("int64", "uint64")
        if is_rounded and name in frame and np.any(frame[name].abs() >= WHOLE_FLOATS):
            present = np.array(column.fill_null(0))
            frame[name] = pd.arrays.IntegerArray(present, np.array(column.is_null()))
    return frame


def _frame(columns: Mapping[str, Column], index: pd.Index) -> pd.DataFrame:
    """Objects stay objects: as pandas's text, `None` would be NaN, which encoders tell from it."""
    kept = {
        name: pd.Series(column, index, dtype=object) if column.dtype == object else column
        for name, column in columns.items()
    }
    return pd.DataFrame(kept, index=index)


def _blocks_of(frame: pd.DataFrame) -> tuple[list[Any], Any]:
    """The arrays in which pandas keeps a frame, and their manager, if it has these private names.

    Reading them is many times faster than making a Series of each column.
    """
    try:
        return [block.values for block in frame._mgr.blocks], frame._mgr
    except AttributeError:
        return [], None


def _line_of_numbers(frame: pd.DataFrame, positions: Any) -> NDArray[Any] | None:
    """Some columns of a frame's only row, as a matrix, if all its numbers have one NumPy type."""
    arrays, manager = _blocks_of(frame)
    dtype = arrays[0].dtype if arrays else None
    if not isinstance(dtype, np.dtype) or dtype.kind not in "fiub":
        return None
    for each in arrays:
        if each.dtype is not dtype:
            return None
    places = manager.blknos
    if len(arrays) < len(places):
        places = np.array([0, *accumulate(map(len, arrays))])[places] + manager.blklocs
    return np.concatenate(arrays)[places[positions]].T


def _columns_of(frame: pd.DataFrame, positions: Any) -> Sequence[Column]:
    arrays, manager = _blocks_of(frame)
    if not arrays:
        chosen = (series for _, series in frame.iloc[:, positions].items())
        return [s.to_numpy() if isinstance(s.dtype, np.dtype) else s.array for s in chosen]
    numbers, lines = manager.blknos[positions].tolist(), manager.blklocs[positions].tolist()
    is_matrix = len(arrays) == 1 and isinstance(arrays[0], np.ndarray)
    if is_matrix and arrays[0].dtype.kind in "fiub" and lines == [*range(len(arrays[0]))]:
        return MatrixColumns(arrays[0].T)
    places = zip(numbers, lines, strict=True)
    return [arrays[at] if arrays[at].ndim == 1 else arrays[at][line] for at, line in places]


def _objects(values: Sequence[Any]) -> Column:
    return np.fromiter(values, dtype=object, count=len(values))


def _typed(values: Sequence[Any]) -> Column:
    """A column of the narrowest of bool, int64 and float64 that holds the values, or of objects."""
    column = _objects(values)
    kind = pd.api.types.infer_dtype(column, skipna=False)
    try:
        typed = column.astype(_DTYPES.get(kind, object), copy=False)
    except OverflowError:
        return column
    is_mixed = kind in ("integer-na", "mixed-integer-float")
    return column if is_mixed and (np.abs(typed) >= WHOLE_FLOATS).any() else typed


def _holds_numbers(column: Column) -> bool:
    if column.dtype != object:
        return column.dtype.kind in "fiub"
    return pd.api.types.infer_dtype(column) in (*_DTYPES, "empty")


def _rounded_columns(columns: Sequence[Column]) -> dict[int, Column]:
    """By position, the columns that a cast to float32 changes."""
    if isinstance(columns, SparseColumns | MatrixColumns) and columns.matrix.dtype != object:
        values = columns.matrix.data if isinstance(columns, SparseColumns) else columns.matrix
        if _through_float32(values) is values:
            return {}
    pairs = ((column, _through_float32(column)) for column in columns)
    return {at: rounded for at, (column, rounded) in enumerate(pairs) if rounded is not column}


def _through_float32(column: Column) -> Column:
    """The numbers after a cast to float32. Unless that changes one, they keep their type."""
    numbers = np.where(pd.isna(column), np.nan, column) if column.dtype == object else column
    try:
        with np.errstate(over="ignore"):
            rounded = numbers.astype(np.float32).astype(np.float64)
    except OverflowError:  # its feature names the number
        return column
    return column if ((rounded == numbers) | np.isnan(rounded)).all() else rounded

"""Frames, arrays, lists and sparse matrices as columns in the model's order."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import WhyproofError, listing

#: A one-dimensional NumPy array or pandas extension array, in the type that the user gave.
Column = Any


@dataclass(frozen=True, eq=False)
class Rows:
    """The user's values, one column per feature."""

    names: tuple[str, ...]
    columns: Sequence[Column]
    index: pd.Index

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: Any) -> "Rows":
        """The rows at a slice or an array of positions."""
        return Rows(self.names, [each[positions] for each in self.columns], self.index[positions])

    def values(self, position: int) -> list[Any]:
        """One row's values."""
        return [column[position] for column in self.columns]

    def to_frame(self) -> pd.DataFrame:
        """The rows as a frame, with the types that they came in."""
        return pd.DataFrame(dict(zip(self.names, self.columns, strict=True)), index=self.index)


@dataclass(frozen=True)
class Layout:
    """How input columns map to features.

    Attributes
    ----------
    names
        The features, in the model's order.
    named
        Whether the source knows these names. If not, frames match by position.
    absent
        What an absent entry of a sparse matrix stands for: zero, or NaN as in XGBoost.
    """

    names: tuple[str, ...]
    named: bool = True
    absent: float = 0.0

    def rows(self, X: Any, argument: str = "X") -> Rows:
        """Read several rows. `argument` is what error messages call them."""
        if isinstance(X, Rows):
            return X
        if _is_instance(X, "polars", "DataFrame"):
            X = _from_polars(X, self.names if self.named else X.columns)
        if isinstance(X, pd.DataFrame):
            return self._from_frame(X, argument)
        if _is_instance(X, "scipy.sparse", "sparray", "spmatrix"):
            X = self._densify(X)
        if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
            return self._from_frame(pd.DataFrame(X), argument)
        if isinstance(X, list | tuple):
            return self._from_lists(X, argument)
        matrix = np.asarray(X)
        if matrix.ndim != 2:
            raise WhyproofError(
                f"{argument} must be a frame, a 2-D array or a list of rows, not "
                f"{type(X).__name__} with {matrix.ndim} dimension(s); for one row pass [row]."
            )
        self._check_width(matrix.shape[1], argument)
        return Rows(self.names, list(matrix.T), pd.RangeIndex(len(matrix)))

    def row(self, row: Any) -> Rows:
        """Read a Series, a dict, a flat sequence or a one-row frame."""
        if isinstance(row, pd.Series | Mapping):
            labels = row.index.tolist() if isinstance(row, pd.Series) else list(row)
            values = row.to_numpy() if isinstance(row, pd.Series) else _objects(list(row.values()))
            by_name = isinstance(row, Mapping)
            columns = [values[at : at + 1] for at in self._positions(labels, "row", by_name)]
            return Rows(self.names, columns, pd.RangeIndex(1))
        if isinstance(row, list | tuple) and not (row and np.ndim(row[0])):
            row = [row]
        elif getattr(row, "ndim", None) == 1:
            row = row.reshape(1, -1) if hasattr(row, "reshape") else [list(row)]
        rows = self.rows(row, "row")
        if len(rows) != 1:
            raise WhyproofError(f"row holds {len(rows)} rows; pass one, such as X.iloc[0].")
        return rows

    def _from_frame(self, frame: pd.DataFrame, argument: str) -> Rows:
        positions = self._positions(frame.columns.tolist(), argument)
        return Rows(self.names, [_column_of(frame, at) for at in positions], frame.index)

    def _from_lists(self, rows: Sequence[Any], argument: str) -> Rows:
        for number, row in enumerate(rows):
            if isinstance(row, str) or not hasattr(row, "__len__"):
                raise WhyproofError(f"{argument} must be a list of rows; for one row pass [row].")
            self._check_width(len(row), f"row {number} of {argument}")
        columns = zip(*rows, strict=True) if rows else [()] * len(self.names)
        return Rows(self.names, [_typed(each) for each in columns], pd.RangeIndex(len(rows)))

    def _positions(self, labels: list[Any], argument: str, by_name: bool = False) -> Sequence[int]:
        texts = tuple(map(str, labels))
        if texts == self.names:
            return range(len(texts))
        position = {text: at for at, text in enumerate(texts)}
        lacking = [name for name in self.names if name not in position]
        if lacking and not self.named and not by_name:
            self._check_width(len(texts), argument)
            return range(len(texts))
        if lacking:
            raise WhyproofError(
                f"{argument} lacks the column(s) {listing(lacking)} that the model takes; "
                f"it has {listing(texts)}. Add or rename them."
            )
        if len(position) < len(texts) and (twice := [n for n in self.names if texts.count(n) > 1]):
            raise WhyproofError(f"{argument} has {listing(twice)} more than once; keep one.")
        return [position[name] for name in self.names]

    def _check_width(self, width: int, argument: str) -> None:
        if width != len(self.names):
            raise WhyproofError(
                f"{argument} has {width} columns but the model takes {len(self.names)}; "
                "pass the training columns in the same order."
            )

    def _densify(self, matrix: Any) -> Any:
        if self.absent == 0:
            return matrix.toarray(order="F")
        entries = matrix.tocsr().tocoo()
        dense = np.full(matrix.shape, self.absent, order="F")
        dense[entries.row, entries.col] = entries.data
        return dense


def unnamed(count: int) -> tuple[str, ...]:
    """The names of features that have none."""
    return tuple(f"x{number}" for number in range(count))


def _is_instance(value: Any, module: str, *classes: str) -> bool:
    """`isinstance` for an optional library, without importing it."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, c) for c in classes))


def _from_polars(frame: Any, wanted: Sequence[str]) -> pd.DataFrame:
    """Convert by way of NumPy, because `to_pandas` needs pyarrow."""
    columns = {}
    for series in frame.get_columns():
        values = series.to_numpy() if series.name in wanted else np.zeros(len(series))
        if series.dtype.is_integer() and series.null_count():
            values = pd.array(values, dtype="Int64")
        columns[series.name] = values
    return pd.DataFrame(columns)


def _column_of(frame: pd.DataFrame, position: int) -> Column:
    series = frame.iloc[:, position]
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def _objects(values: Sequence[Any]) -> Column:
    return np.fromiter(values, dtype=object, count=len(values))


def _typed(values: Sequence[Any]) -> Column:
    return pd.Series(_objects(values), dtype=object).infer_objects().to_numpy()

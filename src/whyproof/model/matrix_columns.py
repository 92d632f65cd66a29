"""The columns of an array or of a sparse matrix, which are made only when they are asked for."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: A one-dimensional NumPy array or pandas extension array, in the type that the user gave.
Column = Any


class MatrixColumns(Sequence[Column]):
    """The columns of an array. They are made when asked for, which spares a wide row that work."""

    def __init__(self, matrix: NDArray[Any]) -> None:
        self.matrix = matrix

    def __len__(self) -> int:
        return self.matrix.shape[1]

    def __getitem__(self, position: Any) -> Column:
        return self.matrix.T[position]

    def take(self, positions: Any) -> "MatrixColumns":
        """The columns of some rows."""
        return MatrixColumns(self.matrix[positions])


class SparseColumns(Sequence[Column]):
    """The columns of a sparse matrix, in which an entry that is not stored is `absent`.

    Attributes
    ----------
    matrix
        A copy of the user's, in compressed columns, which is never changed.
    replaced
        By position, dense columns that take the place of the matrix's.
    """

    def __init__(
        self, matrix: Any, absent: float, replaced: Mapping[int, Column] | None = None
    ) -> None:
        self.matrix, self.absent, self.replaced = matrix.tocsc(copy=True), absent, replaced or {}
        self.matrix.sum_duplicates()
        self._dtype = matrix.dtype if absent == 0 else np.result_type(matrix.dtype, np.float32)

    def __len__(self) -> int:
        return self.matrix.shape[1]

    def __getitem__(self, position: Any) -> Column:
        at = range(len(self))[position]
        if isinstance(at, range):
            return [self[each] for each in at]
        if at in self.replaced:
            return self.replaced[at]
        entries = self.entries_of(at)
        column = np.full(self.matrix.shape[0], self.absent, dtype=self._dtype)
        column[self.matrix.indices[entries]] = self.matrix.data[entries]
        return column

    def entries_of(self, position: int) -> slice:
        """Where a column's entries are among those that the matrix stores."""
        return slice(*self.matrix.indptr[position : position + 2].tolist())

    def short_column(self, position: int) -> Column:
        """A column's stored values, and last the absent one if some row has that."""
        stored = self.matrix.data[self.entries_of(position)]
        column = np.full(min(len(stored) + 1, self.matrix.shape[0]), self.absent, self._dtype)
        column[: len(stored)] = stored
        return column

    def lengthened(self, position: int, short: Column) -> Column:
        """A value for each row, from one for each value of a `short_column`."""
        rows = self.matrix.indices[self.entries_of(position)]
        column = np.full(self.matrix.shape[0], short[-1])
        column[rows] = short[: len(rows)]
        return column

    def take(self, positions: Any) -> "SparseColumns | MatrixColumns":
        """The columns of some rows."""
        replaced = {at: column[positions] for at, column in self.replaced.items()}
        return SparseColumns(self._by_rows[positions], self.absent, replaced).compact()

    def compact(self) -> "SparseColumns | MatrixColumns":
        """The same columns. One row alone becomes an array, which is small and quick to read."""
        if self.matrix.shape[0] != 1 or self.replaced:
            return self
        row = np.full((1, len(self)), self.absent, dtype=self._dtype)
        row[0, np.diff(self.matrix.indptr) > 0] = self.matrix.data
        return MatrixColumns(row)

    @cached_property
    def _by_rows(self) -> Any:
        return self.matrix.tocsr()

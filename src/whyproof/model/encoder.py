"""From the user's values to cells, for all features at once."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeGuard

import numpy as np

from whyproof.errors import BadValue
from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.features import Feature, NumericFeature, as_numbers, locate
from whyproof.model.matrix_columns import MatrixColumns, SparseColumns
from whyproof.model.rows import Rows
from whyproof.runtime.jit import kernel

#: Up to this many rows, a call for each column would add much to the work.
FEW_ROWS = 4096
#: The values that one call then takes, at most, so that they stay in the processor's cache.
VALUES_A_CALL = 1 << 16
#: The cells of a sparse matrix that are made dense at a time, at most.
BLOCK_CELLS = 4_000_000


class Encoder:
    """The cuts of all plain numeric features end to end, so that a few rows take one call."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        plain = {at: each for at, each in enumerate(features) if _is_plain(each)}
        self._plain = list(plain)
        self._others = [at for at in range(len(features)) if at not in plain]
        cuts = [np.empty(0), *(each.cuts for each in plain.values())]
        self._table = (
            np.array(self._plain, dtype=np.int64),
            np.concatenate(cuts),
            np.cumsum([*map(len, cuts)], dtype=np.int64),
            np.array([each.lowest for each in plain.values()], dtype=np.float64),
            np.array([each.highest for each in plain.values()], dtype=np.float64),
            np.array([each.accepts_missing for each in plain.values()], dtype=bool),
        )

    def encode(self, rows: Rows) -> Cells:
        """The cells of the rows."""
        if isinstance(rows.columns, SparseColumns):
            return next(self._sparse_blocks(rows.columns, max(len(rows), 1)))
        cells = np.empty((len(rows), len(self._features)), dtype=np.int32)
        done = 0 < len(cells) <= FEW_ROWS and self._plain and self._encode_plain(rows, cells)
        for at in self._others if done else range(len(self._features)):
            cells[:, at] = self._features[at].encode(rows.columns[at])
        return cells

    def blocks(self, rows: Rows) -> Iterator[Cells]:
        """The same, for a sparse matrix some rows at a time. There is at least one block."""
        if isinstance(rows.columns, SparseColumns):
            return self._sparse_blocks(rows.columns, max(BLOCK_CELLS // len(self._features), 1))
        return iter([self.encode(rows)])

    def columns(self, rows: Rows) -> Iterator[Cells]:
        """The same, one feature at a time."""
        if isinstance(rows.columns, SparseColumns):
            return (each.encode(rows.columns[at]) for at, each in enumerate(self._features))
        return iter(self.encode(rows).T)

    def _sparse_blocks(self, columns: SparseColumns, size: int) -> Iterator[Cells]:
        """Only the stored values are encoded, and one absent value of each column."""
        stored = columns.matrix.copy()
        stored.data = np.zeros(len(stored.data), dtype=np.int32)
        absent, dense = np.zeros(len(self._features), dtype=np.int32), {}
        for at, feature in enumerate(self._features):
            if at not in columns.replaced and stored.shape[0]:
                with suppress(BadValue):  # the whole column then names the row
                    cells = feature.encode(columns.short_column(at))
                    entries = columns.entries_of(at)
                    stored.data[entries] = cells[: entries.stop - entries.start]
                    absent[at] = cells[-1]
                    continue
            dense[at] = feature.encode(columns[at])
        stored = stored.tocsr()
        for start in range(0, max(stored.shape[0], 1), size):
            part = stored[start : start + size].tocoo()
            block = np.tile(absent, (part.shape[0], 1))
            block[part.row, part.col] = part.data
            for at, cells in dense.items():
                block[:, at] = cells[start : start + size]
            yield block

    def _encode_plain(self, rows: Rows, cells: Cells) -> bool:
        """Whether it succeeded. If not, the features themselves say what is wrong."""
        step = VALUES_A_CALL // len(cells)
        for first in range(0, len(self._plain), step):
            numbers = self._numbers(rows, slice(first, first + step))
            if numbers is None or not _locate_all(numbers, first, *self._table, cells):
                return False
        return True

    def _numbers(self, rows: Rows, part: slice) -> Floats | None:
        """The columns of some plain features end to end, unless one holds what is no number."""
        if isinstance(rows.columns, MatrixColumns):
            values = rows.columns.matrix.T[self._table[0][part] if self._others else part].ravel()
        else:
            columns = [rows.columns[at] for at in self._plain[part]]
            if any(dtype.kind not in "fiubO" for dtype in {column.dtype for column in columns}):
                return None
            values = np.concatenate(columns)
        try:
            return as_numbers("", values) if values.dtype.kind in "fiubO" else None
        except BadValue:
            return None


def _is_plain(feature: Any) -> TypeGuard[NumericFeature]:
    kind = type(feature)
    is_usual = kind.encode is NumericFeature.encode and kind.numbers is NumericFeature.numbers
    return is_usual and not feature.minds_rounding_twice


@kernel
def _locate_all(
    numbers: Floats,
    first: int,
    positions: Longs,
    cuts: Floats,
    starts: Longs,
    lowest: Floats,
    highest: Floats,
    missing: Bools,
    cells: Cells,
) -> bool:
    rows = len(cells)
    found = np.empty(rows, dtype=np.int32)
    for start in range(0, len(numbers), rows):
        at = first + start // rows
        column, own_cuts = numbers[start : start + rows], cuts[starts[at] : starts[at + 1]]
        if locate(column, own_cuts, lowest[at], highest[at], missing[at], found) >= 0:
            return False
        for row in range(rows):
            cells[row, positions[at]] = found[row]
    return True

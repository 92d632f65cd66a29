"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from whyproof.batch.reading.grid import block
from whyproof.errors import WhyproofError

#: Cells read at a time.
BLOCK_CELLS = 1_000_000


class ParquetGrid:
    """A file whose columns have names and types of their own."""

    name = ""
    usual_decimal: str | None = None

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as file:
            self.top: list[list[str]] = [file.schema_arrow.names]

    def blocks(self, skip: int, width: int) -> Iterator[pa.Table]:
        """Every row. One without values is a row of missing values."""
        with self._open() as file:
            for batch in file.iter_batches(BLOCK_CELLS // width + 1):
                yield block([_plain(column) for column in batch.columns], None)

    @contextmanager
    def _open(self) -> Iterator[parquet.ParquetFile]:
        with pa.OSFile(str(self._path)) as source:
            try:
                yield parquet.ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
            except (pa.ArrowException, OSError) as error:
                raise WhyproofError(
                    f"this is not a whole Parquet file ({error}); export it again."
                ) from None


def _plain(column: pa.Array) -> pa.Array:
    """The column without dictionary encoding. Nested values, which no model takes, become text."""
    if pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    if pa.types.is_nested(column.type):
        return pa.repeat(f"<{column.type}>", len(column))
    return column

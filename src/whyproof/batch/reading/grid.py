"""What every file format is reduced to: a header, and blocks of cells below it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whyproof.errors import WhyproofError

#: The header must be among this many rows at the top.
TOP_ROWS = 100


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot always say about itself.

    Attributes
    ----------
    decimal
        The decimal mark, "." or ",". Needed only where no number in the file settles it.
    encoding
        For text that is not UTF-8, UTF-16 or Windows-1252.
    sheet
        The sheet of a workbook, where several would do.
    ignore
        Columns to leave out, for a model that takes its columns by position.
    """

    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise WhyproofError(f"decimal is {self.decimal!r}; give '.' or ','.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise WhyproofError(
                f"there is no encoding {self.encoding!r}; give one such as cp1250 or shift_jis."
            ) from None


class Grid(Protocol):
    """The cells of one table.

    Attributes
    ----------
    name
        The sheet, where a file has several tables.
    top
        The first rows as text, among which the header is.
    usual_decimal
        The decimal mark to take where no number settles it, if the format has one.
    """

    name: str
    top: list[list[str]]
    usual_decimal: str | None

    def blocks(self, skip: int, width: int) -> Iterator[pa.Table]:
        """The rows below the first `skip` of `top`, made by `block`, without empty ones."""


def block(columns: list[pa.Array], lines: np.ndarray | None) -> pa.Table:
    """The columns, and last each row's number as a spreadsheet shows it, if it has one."""
    numbers = pa.nulls(len(columns[0]), pa.int64()) if lines is None else pa.array(lines)
    return pa.table([*columns, numbers], names=[*map(str, range(len(columns))), "line"])


def without_empty_rows(table: pa.Table) -> pa.Table:
    """A block without the rows whose cells are all blank."""
    empty = np.arange(len(table))
    for column in table.columns[:-1]:
        cells = text_of(column if len(empty) == len(table) else column.take(empty))
        empty = empty[np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), ""))]
        if not len(empty):
            return table
    keep = np.ones(len(table), dtype=bool)
    keep[empty] = False
    return table.filter(keep)


def text_of(column: pa.Array) -> pa.Array:
    """Each cell as text. A workbook's column is a struct of its text and its stored number."""
    if pa.types.is_struct(column.type):
        return pc.struct_field(column, "text")
    return pc.fill_null(column.cast(pa.string()), "")

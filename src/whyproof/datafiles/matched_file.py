"""The rows of a file, in the columns and types that a model takes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whyproof.datafiles.column_matching import match
from whyproof.datafiles.columns import ColumnReader
from whyproof.datafiles.dtypes import joined, narrowed
from whyproof.datafiles.grid import FileOptions, text_of
from whyproof.datafiles.numbers import NumberParser, settled_mark
from whyproof.errors import BadValue, WhyproofError
from whyproof.model.features import Feature
from whyproof.model.rows import Column, Rows

#: Cells converted at a time.
BLOCK_CELLS = 1_000_000
#: Past this many columns a block grows, up to eightfold, as each column has a fixed cost.
WIDE = 256
#: The empty lines that a note names.
MOST_LINES = 8

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe:?|gesamt(summe|ergebnis)?:?", re.IGNORECASE)


class FileProblem(WhyproofError):
    """Bad input in a file, with a message that names the file already."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the message of whatever goes wrong in reading it."""
    try:
        yield
    except FileProblem:
        raise
    except WhyproofError as error:
        raise FileProblem(f"{path}: {error}") from None
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileProblem(f"{path}: it cannot be read: {reason}") from None


class MatchedFile:
    """A file whose header has been matched to `features`: by name or, unless `named`, by position.

    Every pass reads the file anew. Rows count from 0, without the header and empty rows.

    Parameters
    ----------
    dtypes
        The types of the training rows. Columns without a type of their own take them if they can.
    check
        Raises `BadValue` for rows that the model cannot explain in the types that they have.
    """

    def __init__(
        self,
        path: Path,
        features: Sequence[Feature],
        named: bool,
        options: FileOptions,
        dtypes: Sequence[Any] = (),
        check: Callable[[Rows], object] | None = None,
    ) -> None:
        self.path, self.features, self._options, self._check = path, features, options, check
        self._dtypes = dict(zip(self._names, dtypes, strict=False))
        self._empty_lines: dict[int, range] = {}
        with naming(path):
            self.header, self.positions, self._header_notes = match(path, features, named, options)

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @property
    def has_types(self) -> bool:
        """Whether the file's columns have types of their own, as in Parquet."""
        return self.header.grid.as_pandas is not None

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know about the rows read so far."""
        return self._notes(", so the rows below have moved up in the results")

    @property
    def side_notes(self) -> tuple[str, ...]:
        """The `notes` of a file whose rows are not those of the results, such as training rows."""
        return self._notes("")

    @property
    def has_unknown_labels(self) -> bool:
        """Whether the rows read so far have a label that is no category of the model."""
        return any(reader.unknown is not None for reader in self._readers.values())

    def _notes(self, effect_of_skipping: str) -> tuple[str, ...]:
        notes = list(self._header_notes)
        if count := sum(map(len, self._empty_lines.values())):
            lines = ", ".join(map(str, islice(chain(*self._empty_lines.values()), MOST_LINES)))
            lines += f" and {count - MOST_LINES:,} more" * (count > MOST_LINES)
            one, several = f"line {lines} is empty and was", f"lines {lines} are empty and were"
            subject = one if count == 1 else several
            notes.append(f"{subject} skipped{effect_of_skipping}.")
        notes += [
            f"column {name!r} has labels that are no category of the model, such as "
            f"{reader.unknown!r}; they are taken as the model takes any unknown label."
            for name, reader in self._readers.items()
            if reader.unknown is not None
        ]
        return tuple(f"{self.path}: {note}" for note in notes)

    def chunks(
        self, size: int = 1, start: int = 0, stop: int | None = None, checked: bool = True
    ) -> Iterator[tuple[Rows, pa.Table]]:
        """The rows from `start` to `stop` with their cells, some multiple of `size` at a time.

        Unless `checked`, stored values and their types need not be ones that the model takes.
        """
        width = min(len(self.header.names), WIDE + len(self.header.names) // 8)
        size *= max(1, BLOCK_CELLS // (width * size))
        with naming(self.path):
            for cells in regrouped(_window(self._blocks(), start, stop), size):
                yield self._rows(cells, start, checked), cells
                start += len(cells)

    def read(self) -> Rows:
        """Every row, in the types of `with_whole_types`."""
        return self.with_whole_types(self.read_plain())

    def read_plain(self, stop: int | None = None, checked: bool = True) -> Rows:
        """The rows before `stop`, in the types that `chunks` gives them."""
        pieces = [rows.columns for rows, _ in self.chunks(stop=stop, checked=checked)]
        if not pieces:
            raise self.no_rows()
        columns = [joined(parts) for parts in zip(*pieces, strict=True)]
        return Rows(self._names, columns, pd.RangeIndex(len(columns[0])))

    def row(self, number: int) -> Rows:
        """One row."""
        if number >= 0:
            for rows, _ in self.chunks(start=number, stop=number + 1):
                return rows
        if (count := self.count()) == 0:
            raise self.no_rows()
        raise FileProblem(f"{self.path}: there is no row {number}; give one from 0 to {count - 1}.")

    def with_whole_types(self, rows: Rows) -> Rows:
        """Rows of this file, with integer or boolean types wherever they fit, also despite gaps.

        A column that has a float type in the file, or in `dtypes`, keeps it.
        """
        columns = [
            narrowed(column) if reader.may_be_whole and not self._dtypes else column
            for reader, column in zip(self._readers.values(), rows.columns, strict=True)
        ]
        return Rows(rows.names, columns, rows.index)

    def count(self) -> int:
        """The number of rows."""
        with naming(self.path):
            return sum(map(len, self._blocks()))

    def no_rows(self) -> WhyproofError:
        """The error for a header that has nothing below it."""
        return FileProblem(f"{self.path}: there are no rows below the header; export it again.")

    def _blocks(self) -> Iterator[pa.Table]:
        last, line = None, self.header.skip
        for cells in self.header.grid.blocks(self.header.skip, len(self.header.names)):
            if len(cells):
                last = cells[-1:]
                if not self.has_types:
                    line = self._note_empty_lines(line, cells["line"].to_numpy())
                yield cells
        if last is not None and not self.has_types:
            self._refuse_totals(last)

    def _note_empty_lines(self, previous: int, lines: np.ndarray) -> int:
        """Keep the lines that are left out between `previous` and the last, which is returned."""
        lines = np.append(previous, lines)
        for at in np.flatnonzero(np.diff(lines) > 1).tolist():
            self._empty_lines[int(lines[at])] = range(lines[at] + 1, lines[at + 1])
        return int(lines[-1])

    def _refuse_totals(self, row: pa.Table) -> None:
        texts = (text_of(column)[0].as_py().strip() for column in row.columns)
        first = next(filter(None, texts))
        is_category = any(reader.is_category(first) for reader in self._readers.values())
        if _TOTAL.fullmatch(first) and not is_category:
            raise WhyproofError(
                f"line {row['line'][0].as_py()} starts with {first!r}, like a row of totals; "
                "delete it."
            )

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark, from the first number in the whole file that settles it."""
        if self._options.decimal is not None:
            return self._options.decimal
        pairs = zip(self.positions, self._readers.values(), strict=True)
        numeric, units = [at for at, each in pairs if each.holds_numbers], bool(self._options.units)
        marks = (
            settled_mark((each[at].combine_chunks() for at in numeric), units)
            for each in self._blocks()
        )
        return next(filter(None, marks), None)

    @cached_property
    def _readers(self) -> dict[str, ColumnReader]:
        grid, options = self.header.grid, self._options
        parser = NumberParser(lambda: self._mark, grid.usual_decimal, options.units)
        return {
            feature.name: ColumnReader(
                feature,
                parser,
                self._dtypes.get(feature.name),
                options.na,
                None if grid.as_pandas is None else partial(grid.as_pandas, at),
            )
            for feature, at in zip(self.features, self.positions, strict=True)
        }

    def _rows(self, cells: pa.Table, start: int, checked: bool) -> Rows:
        try:
            pairs = zip(self.features, self.positions, strict=True)
            columns = [self._column(feature, cells[at].chunk(0), checked) for feature, at in pairs]
            rows = Rows(self._names, columns, pd.RangeIndex(start, start + len(cells)))
            if checked and self._check is not None:
                self._check(rows)
        except BadValue as error:
            line = cells["line"][error.row].as_py()
            place = f"row {start + error.row}" + ("" if line is None else f" (line {line})")
            problem = with_train_hint(error.problem)
            raise WhyproofError(f"column {error.column!r}, {place}: {problem}") from None
        return rows

    def _column(self, feature: Feature, cells: pa.Array, checked: bool) -> Column:
        return self._readers[feature.name].read(cells, checked)


def with_train_hint(message: str) -> str:
    """A message that also gives the command line's name for `data=`, if it asks for that."""
    return message + " On the command line, data= is --train FILE." * ("data=" in message)


def regrouped(blocks: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """The same rows, `size` at a time, with each column in one piece."""
    waiting: list[pa.Table] = []
    for cells in blocks:
        waiting.append(cells)
        while sum(map(len, waiting)) >= size:
            joined = pa.concat_tables(waiting)
            yield joined[:size].combine_chunks()
            waiting = [joined[size:]]
    if sum(map(len, waiting)):
        yield pa.concat_tables(waiting).combine_chunks()


def _window(blocks: Iterable[pa.Table], start: int, stop: int | None) -> Iterator[pa.Table]:
    seen = 0
    for cells in blocks:
        if seen + len(cells) > start:
            yield cells[max(start - seen, 0) : None if stop is None else stop - seen]
        seen += len(cells)
        if stop is not None and seen >= stop:
            return

"""The rows of a file, in the columns and types that a model takes."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from whyproof.batch.reading.grid import FileOptions, text_of
from whyproof.batch.reading.header import Header, by_position
from whyproof.batch.reading.labels import Labels
from whyproof.batch.reading.locate import locate
from whyproof.batch.reading.numbers import is_boolean, parse_numbers, settled_mark
from whyproof.errors import BadValue, WhyproofError
from whyproof.model.features import CategoricalFeature, Feature
from whyproof.model.rows import Column, Rows

#: Cells converted at a time.
BLOCK_CELLS = 1_000_000
#: Past this many columns a block grows, up to eightfold, as each column has a fixed cost.
WIDE = 256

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


class Table:
    """A file whose header has been matched to `features`: by name or, unless `named`, by position.

    Every pass reads the file anew. Rows count from 0, without the header and empty rows.
    """

    def __init__(
        self, path: Path, features: Sequence[Feature], named: bool, options: FileOptions
    ) -> None:
        self.path, self.features, self._decimal = path, features, options.decimal
        self._labels = {f.name: Labels(f) for f in features if isinstance(f, CategoricalFeature)}
        self._unknown: dict[str, Hashable] = {}
        with naming(path):
            self.header: Header = locate(path, options, self._names, named)
            if named or len(self.header.find(self._names)) == len(features):
                self.positions = self.header.require(self._names, "that the model takes")
            else:
                self.header, self.positions = by_position(self.header, features, options.ignore)

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know about the rows read so far."""
        return tuple(
            f"{self.path}: column {name!r} has labels that are no category of the model, such as "
            f"{label!r}; they are taken as the model takes any unknown label."
            for name, label in self._unknown.items()
        )

    def chunks(
        self, size: int = 1, start: int = 0, stop: int | None = None
    ) -> Iterator[tuple[Rows, pa.Table]]:
        """The rows from `start` to `stop` with their cells, some multiple of `size` at a time."""
        width = min(len(self.header.names), WIDE + len(self.header.names) // 8)
        size *= max(1, BLOCK_CELLS // (width * size))
        with naming(self.path):
            for cells in regrouped(_window(self._blocks(), start, stop), size):
                yield self._rows(cells, start), cells
                start += len(cells)

    def read(self) -> Rows:
        """Every row. A column of whole numbers, or of true and false, gets that type."""
        pieces, booleans = [], set(range(len(self.features)))
        for rows, cells in self.chunks():
            pieces.append(rows.columns)
            booleans = {at for at in booleans if is_boolean(cells[self.positions[at]].chunk(0))}
        if not pieces:
            raise self.no_rows()
        columns = [np.concatenate(parts) for parts in zip(*pieces, strict=True)]
        columns = [_narrowed(column, at in booleans) for at, column in enumerate(columns)]
        return Rows(self._names, columns, pd.RangeIndex(len(columns[0])))

    def count(self) -> int:
        """The number of rows."""
        with naming(self.path):
            return sum(map(len, self._blocks()))

    def no_rows(self) -> WhyproofError:
        """The error for a header that has nothing below it."""
        return FileProblem(f"{self.path}: there are no rows below the header; export it again.")

    def _blocks(self) -> Iterator[pa.Table]:
        last = None
        for cells in self.header.grid.blocks(self.header.skip, len(self.header.names)):
            if len(cells):
                last = cells[-1:]
                yield cells
        if last is not None and last["line"][0].is_valid:
            self._refuse_totals(last)

    def _refuse_totals(self, row: pa.Table) -> None:
        texts = (text_of(column)[0].as_py().strip() for column in row.columns)
        first = next(filter(None, texts))
        if _TOTAL.fullmatch(first) and not any(x.is_known(first) for x in self._labels.values()):
            raise WhyproofError(
                f"line {row['line'][0].as_py()} starts with {first!r}, like a row of totals; "
                "delete it."
            )

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark, from the first number in the whole file that settles it."""
        if self._decimal is not None:
            return self._decimal
        numeric = [
            at
            for at, name in zip(self.positions, self._names, strict=True)
            if name not in self._labels or self._labels[name].are_numbers
        ]
        marks = (
            settled_mark(each[at].combine_chunks() for at in numeric) for each in self._blocks()
        )
        return next(filter(None, marks), None)

    def _rows(self, cells: pa.Table, start: int) -> Rows:
        try:
            pairs = zip(self.features, self.positions, strict=True)
            columns = [self._column(feature, cells[at].chunk(0)) for feature, at in pairs]
        except BadValue as error:
            line = cells["line"][error.row].as_py()
            place = f"row {start + error.row}" + ("" if line is None else f" (line {line})")
            raise WhyproofError(f"column {error.column!r}, {place}: {error.problem}") from None
        return Rows(self._names, columns, pd.RangeIndex(start, start + len(cells)))

    def _column(self, feature: Feature, cells: pa.Array) -> Column:
        labels = self._labels.get(feature.name)
        if labels is not None and not labels.are_numbers:
            codes = text_of(cells).dictionary_encode()
            texts = codes.dictionary.to_pylist()
            return self._categories(feature, np.asarray(codes.indices), texts, labels.of_text)
        usual = self.header.grid.usual_decimal
        numbers = parse_numbers(feature.name, cells, lambda: self._mark, usual)
        if labels is not None:
            codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
            return self._categories(feature, codes, distinct.tolist(), labels.of_number)
        try:  # the ends stand for all, unless there is an error to place
            feature.encode(
                np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers), numbers.max()])
            )
        except BadValue:
            feature.encode(numbers)
        return numbers

    def _categories(
        self, feature: Feature, codes: np.ndarray, distinct: list, label_of: Callable
    ) -> Column:
        """The labels of a column that is given as `codes` into its `distinct` values."""
        labels = np.full(len(distinct), self._labels[feature.name].missing, dtype=object)
        for code, value in enumerate(distinct):
            try:
                label = label_of(value)
            except WhyproofError as error:
                raise BadValue(feature.name, int((codes == code).argmax()), str(error)) from None
            if label is not None:
                labels[code] = label
                if not self._labels[feature.name].is_known(label):
                    self._unknown.setdefault(feature.name, label)
        try:
            feature.encode(labels)
        except BadValue as error:
            raise BadValue(
                feature.name, int((codes == error.row).argmax()), error.problem
            ) from None
        return labels[codes]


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


def _narrowed(column: Column, boolean: bool) -> Column:
    if column.dtype == object:
        return column
    present = column[~np.isnan(column)]
    if not len(present) or (present != np.floor(present)).any() or np.abs(present).max() > 2**53:
        return column
    if len(present) < len(column):
        return pd.array(column, dtype="boolean" if boolean else "Int64")
    return column.astype(bool if boolean else np.int64)

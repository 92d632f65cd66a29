"""The rows of a batch, from a file or from memory, cut into chunks."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whyproof.datafiles.grid import FileOptions, text_of
from whyproof.datafiles.matched_file import MatchedFile, naming
from whyproof.errors import WhyproofError, listing
from whyproof.explainer import Explainer
from whyproof.model.blackbox import BlackBox
from whyproof.model.features import CategoricalFeature, Feature, NumericFeature
from whyproof.model.model import Model
from whyproof.model.offsets import inputs_of
from whyproof.model.rows import Column, Layout, Rows
from whyproof.runtime.progress import Progress

#: Rows at a time in a pass that only reads and checks.
BLOCK_ROWS = 1 << 14


@dataclass(frozen=True)
class DataFile:
    """A CSV, TSV, Parquet or xlsx file of rows.

    Attributes
    ----------
    path
        The file. The end of its name gives the format.
    options
        What the file cannot say about itself, where that is needed.
    """

    path: Path
    options: FileOptions = field(default_factory=FileOptions)

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))

    def table(self, model: Model | BlackBox, data: Rows | None = None) -> MatchedFile:
        """The file, matched to a model's features and to the types of its training `data`."""
        features, layout = features_of(model, data), model.layout
        dtypes = [] if data is None else [column.dtype for column in data.columns]
        table = MatchedFile(
            self.path, features, layout.named, self.options, dtypes, layout.check_types
        )
        header = [table.header.names[at].strip() for at in table.positions]
        if not layout.named and len(table.header.find(layout.names)) < len(header) and all(header):
            with naming(self.path):  # taken by position, which is refused as it is for a frame
                table.positions = [table.positions[at] for at in layout.positions(header, "it")]
        return table


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows, indexed by their numbers in the whole input.

    Attributes
    ----------
    ids
        The id column, if there is one, as a table.
    attribution, codes
        The scores or the codes of these rows, where the user brings some.
    """

    rows: Rows
    ids: pa.Table | None
    attribution: Any = None
    codes: list[tuple[str, ...]] | None = None

    @property
    def start(self) -> int:
        """The number of the first row."""
        return int(self.rows.index.start)

    def with_rows(self, numbers: pd.Index) -> "Chunk":
        """The rows with these numbers and their ids, to label a result that leaves some out."""
        positions = np.asarray(numbers, dtype=np.int64) - self.start
        ids = None if self.ids is None else self.ids.take(positions)
        return Chunk(self.rows.take(positions), ids)


class FileRows:
    """The first `limit` rows of a file."""

    #: A file's rows have no labels.
    index, are_labelled = None, False

    def __init__(
        self, file: DataFile, explainer: Explainer, id_column: str | None, limit: int | None
    ) -> None:
        self.identity, self.path, self.limit = file, file.path, limit
        ignore = (*file.options.ignore, *filter(None, [id_column]))
        file = replace(file, options=replace(file.options, ignore=ignore))
        self._table = file.table(explainer.model, explainer.data)
        self._named_id, header = id_column is not None, self._table.header
        if id_column is None:
            taken = set(self._table.positions)
            others = (at for at in range(len(header.names)) if at not in taken)
            self._id_at = next((at for at in others if _is_id(header.names[at])), None)
        else:
            with naming(self.path):
                (self._id_at,) = header.require([id_column], "for the ids")

    @cached_property
    def count(self) -> int:
        """The number of rows. It checks them all, so that no long run fails near its end."""
        count = 0
        with Progress("Checking rows", self.limit) as progress:
            for rows, _ in self._table.chunks(stop=self.limit):
                count += len(rows)
                progress.advance(len(rows))
        if count == 0:
            raise self._table.no_rows()
        return count

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know about the rows read so far."""
        return self._table.notes

    def chunks(self, size: int, default_id: bool) -> Iterator[Chunk]:
        """The rows, `size` at a time. `default_id` allows an id column that was not named."""
        for rows, cells in self._table.chunks(size, stop=self.limit):
            yield from _cut(rows, self._ids(cells) if default_id or self._named_id else None, size)

    def texts(self, name: str) -> list[str]:
        """Every cell of a column that need not be a feature."""
        with naming(self.path):
            (at,) = self._table.header.require([name], "to count by")
        blocks = self._table.chunks(stop=self.limit)
        return [text.strip() for _, cells in blocks for text in text_of(cells[at]).to_pylist()]

    def _ids(self, cells: pa.Table) -> pa.Table | None:
        if self._id_at is None:
            return None
        ids, name = cells[self._id_at], self._table.header.names[self._id_at].strip()
        with naming(self.path):  # Parquet's numbers and dates keep their type
            return pa.table({name: ids if pa.types.is_primitive(ids.type) else text_of(ids)})


class MemoryRows:
    """The first `limit` rows of a frame, an array, a list or a sparse matrix."""

    path = None
    notes = ()

    def __init__(self, X: Any, layout: Layout, id_column: str | None, limit: int | None) -> None:
        self._named_id, self.are_labelled = id_column is not None, isinstance(X, pd.DataFrame)
        if id_column is None and layout.named:
            ids_like = filter(_is_id, getattr(X, "columns", ()))
            id_column = next((name for name in ids_like if name not in layout.names), None)
        self._given = X
        ids = None if id_column is None else _id_table(X, id_column)
        if ids is not None and not layout.named and id_column in X.columns:
            X = X[[name for name in X.columns if name != id_column]]
        rows = layout.rows(X).take(slice(limit))
        self.count, self.limit, self.index = len(rows), limit, rows.index
        self._rows = Rows(rows.names, rows.columns, pd.RangeIndex(self.count))
        self._ids = None if ids is None else ids[: self.count]

    @property
    def identity(self) -> Any:
        """What must not change before a resume."""
        return self._rows, None if self._ids is None else self._ids.to_pydict()

    def chunks(self, size: int, default_id: bool) -> Iterator[Chunk]:
        """The rows, `size` at a time. `default_id` allows an id column that was not named."""
        return _cut(self._rows, self._ids if default_id or self._named_id else None, size)

    def texts(self, name: str) -> list[str]:
        """Every cell of a column that need not be a feature."""
        column = _id_table(self._given, name, "to count by")[0]
        return text_of(column[: self.count]).to_pylist()


def as_file(source: Any) -> DataFile | None:
    """`source` as a `DataFile`, if it is one or a path."""
    if isinstance(source, str | os.PathLike):
        return DataFile(Path(source))
    return source if isinstance(source, DataFile) else None


def features_of(model: Model | BlackBox, data: Rows | None) -> tuple[Feature, ...]:
    """The columns that a file must have. A black box takes their kinds from its `data`."""
    if isinstance(model, Model):
        return inputs_of(model)
    return tuple(map(_feature_like, model.feature_names, () if data is None else data.columns))


def _feature_like(name: str, column: Column) -> Feature:
    if column.dtype.kind in "fiub":
        return NumericFeature(name, np.empty(0))
    labels = tuple(pd.Series(column).dropna().unique())
    has_none = column.dtype == object and any(label is None for label in column)
    return CategoricalFeature(name, labels + (None,) * has_none, accepts_other=True)


def _cut(rows: Rows, ids: pa.Table | None, size: int) -> Iterator[Chunk]:
    for start in range(0, max(len(rows), 1), size):  # no rows make one empty chunk
        part = rows.take(slice(start, start + size))
        # Unlike a slice, a copy does not drag the whole column along when it is pickled.
        yield Chunk(part, None if ids is None else ids.take(np.arange(len(part)) + start))


def _is_id(name: object) -> bool:
    return str(name).strip().lower() == "id"


def _id_table(X: Any, name: str, purpose: str = "for the ids") -> pa.Table:
    columns = list(getattr(X, "columns", ()))
    if name in columns:
        values = X[name].to_list()
    elif isinstance(X, pd.DataFrame) and name in X.index.names:
        values = X.index.get_level_values(name).to_list()
    else:
        raise WhyproofError(f"X has no column {name!r} {purpose}; it has {listing(columns)}.")
    try:
        return pa.table({str(name): pa.array(values, from_pandas=True)})
    except (pa.ArrowException, OverflowError):  # of several types, or of one that Arrow lacks
        return pa.table({str(name): list(map(str, values))})

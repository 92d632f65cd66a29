"""Attributions that the user brings to an audit, cut into the same chunks as the rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whyproof.audit import dummies
from whyproof.audit.matching import Totals, match_scores
from whyproof.batch.attributions import ERROR_COLUMN
from whyproof.batch.chunks import BLOCK_ROWS, Chunk, DataFile, FileRows, MemoryRows
from whyproof.batch.job import ROW_COLUMN, unused
from whyproof.calls.given_scores import (
    BASE_COLUMN,
    CLASS_COLUMN,
    Audited,
    are_groups,
    from_given,
    lines_per_row,
    score_lines,
)
from whyproof.datafiles.code_file import texts_of
from whyproof.datafiles.grid import FileOptions, text_of
from whyproof.datafiles.header import locate
from whyproof.datafiles.matched_file import MatchedFile, naming
from whyproof.errors import BadValue, WhyproofError, listing
from whyproof.explainer import Explainer
from whyproof.model.arrays import Cells
from whyproof.model.features import Feature, NumericFeature
from whyproof.model.grouping import Grouping
from whyproof.model.model import Model
from whyproof.model.rows import Column
from whyproof.results.attribution import Attribution

_FRACTION = r"^\s*-?\d+(/[1-9]\d*)?\s*$"


def with_given(
    explainer: Explainer, given: Any, rows: FileRows | MemoryRows, size: int, groups: Any = None
) -> Iterator[Chunk]:
    """Each chunk with its scores from `given`, and nothing else of it.

    A first pass matches the scores of all rows to the model, since one chunk may be too few to
    tell, and since no long run should fail near its end.
    """
    model, doubt = explainer._settings.structure("an audit"), None
    if hasattr(given, "columns"):
        given, doubt = score_lines(model, given, rows.count, rows.index, rows.are_labelled)
    reader = explainer._auditor.reader
    grouping = reader.grouping(given, groups)
    attach = _attacher(given, model, grouping, rows, size)

    def read() -> Iterator[tuple[Chunk, Audited, Totals]]:
        for chunk in attach(rows.chunks(size, default_id=True)):
            yield (
                chunk,
                *from_given(model, chunk.rows, chunk.attribution, grouping, chunk.start, doubt),
            )

    kinds, totals = zip(*((audited.is_number, each) for _, audited, each in read()), strict=True)
    match = match_scores(model, Totals.joined(totals), is_number=kinds[0])
    return (
        replace(chunk, attribution=reader.matched(chunk.attribution, audited, match))
        for chunk, audited, _ in read()
    )


def scores_of_row(
    explainer: Explainer, given: Any, rows: FileRows, number: int, groups: Any
) -> Audited:
    """What `with_given` gives one of the rows."""
    chunks = with_given(explainer, given, rows, BLOCK_ROWS, groups)
    chunk = next(islice(chunks, number // BLOCK_ROWS, None))
    return chunk.attribution.take(np.array([number - chunk.start]))


def _attacher(
    given: Any, model: Model, grouping: Grouping, rows: FileRows | MemoryRows, size: int
) -> Callable[[Iterable[Chunk]], Iterator[Chunk]]:
    """What gives each chunk its part of `given`, once their lengths have been compared."""
    if isinstance(given, DataFile):
        return partial(_ScoreFile(given, model, grouping, rows).attach, size=size, count=rows.count)
    lines = lines_per_row(model, given) if isinstance(given, pd.DataFrame) else 1
    length = given.shape[0] if hasattr(given, "shape") else len(given)
    _check_length("attribution", length, lines, rows)
    return lambda chunks: (
        replace(chunk, attribution=_sliced(given, chunk.start * lines, len(chunk.rows) * lines))
        for chunk in chunks
    )


class _ScoreFile(MatchedFile):
    """A column per feature or group, perhaps `base_value`; a line per row, or per row and class."""

    def __init__(
        self, file: DataFile, model: Model, grouping: Grouping, rows: FileRows | MemoryRows
    ) -> None:
        of_groups = _has_group_columns(file, grouping)
        names = grouping.names if of_groups else model.feature_names
        base, by_class, row = (unused(n, names) for n in (BASE_COLUMN, CLASS_COLUMN, ROW_COLUMN))
        options = replace(file.options, ignore=(*file.options.ignore, base, by_class, row))
        columns = names if of_groups else _scored_columns(file.path, options, model)
        is_named = of_groups or model.layout.named
        super().__init__(file.path, list(map(_score, columns)), is_named, options)
        with naming(self.path):
            found = self.header.find([*columns, base, by_class])
            if self.header.find([ERROR_COLUMN.format(names[0])]):
                raise WhyproofError(
                    "these values were sampled, and their errors would be lost; let the audit "
                    "compute them, with the same options."
                )
        if base == BASE_COLUMN and base in found:
            self.features = [*self.features, _score(base)]
            self.positions = [*self.positions, found[base]]
        self._classes = [str(label) for label in model.classes or ()]
        length, self._class_at = self.count(), found.get(by_class)
        if self._class_at is not None and not self._has_line_per_class(length, rows.count):
            self._class_at = None
        self._lines = 1 if self._class_at is None else len(self._classes)
        _check_length(str(self.path), length, self._lines, rows)
        self._exact = all(
            pc.all(pc.match_substring_regex(text_of(cells[at]), _FRACTION)).as_py()
            for cells in self._blocks()
            for at in self.positions
        )

    def attach(self, chunks: Iterable[Chunk], size: int, count: int) -> Iterator[Chunk]:
        """Each chunk with its values, as a frame."""
        step = size * self._lines
        parts = (
            (rows.take(slice(start, start + step)), cells[start : start + step])
            for rows, cells in self.chunks(step, stop=count * self._lines)
            for start in range(0, len(rows), step)
        )
        for chunk, (rows, cells) in zip(chunks, parts, strict=True):
            frame = rows.to_frame().reset_index(drop=True)
            with naming(self.path):
                self._check_ids(chunk, cells)
                if self._class_at is not None:
                    frame.index = pd.Index(self._checked_classes(cells), name=CLASS_COLUMN)
            yield replace(chunk, attribution=frame)

    def _has_line_per_class(self, length: int, count: int) -> bool:
        """With two classes, a `class` column may instead be the target of a line per row."""
        if len(self._classes) != 2:
            return len(self._classes) > 2
        labels = [label for cells in self._blocks() for label in texts_of(cells[self._class_at])]
        return length >= 2 * count and labels == texts_of(pa.array(self._classes)) * (length // 2)

    def _column(self, feature: Feature, cells: pa.Array, checked: bool) -> Column:
        if self._exact:
            return np.array(list(map(Fraction, text_of(cells).to_pylist())), dtype=object)
        return super()._column(feature, cells, checked)

    def _check_ids(self, chunk: Chunk, cells: pa.Table) -> None:
        if chunk.ids is None:
            return
        for at in self.header.find(chunk.ids.column_names).values():
            theirs, ours = texts_of(cells[at])[:: self._lines], texts_of(chunk.ids[0])
            for row, (their, our) in enumerate(zip(theirs, ours, strict=True), chunk.start):
                if their != our and at not in self.positions:
                    raise WhyproofError(
                        f"column {self.header.names[at]!r}, row {row}: the id is {their!r}, but "
                        f"{our!r} in the data; put the rows of both in one order."
                    )

    def _checked_classes(self, cells: pa.Table) -> list[str]:
        wanted = self._classes * (len(cells) // self._lines)
        if texts_of(cells[self._class_at]) != texts_of(pa.array(wanted)):
            raise WhyproofError(
                f"column {CLASS_COLUMN!r} must go through {listing(self._classes)} for each row; "
                "put the lines in that order."
            )
        return wanted


class _Score(NumericFeature):
    """A column of scores, each of which must be there."""

    def encode(self, column: Column) -> Cells:
        """Refuse what is no score."""
        if not (finite := np.isfinite(column)).all():
            raise BadValue(self.name, int(finite.argmin()), "give a finite score; 0 for no effect.")
        return super().encode(column)


def _has_group_columns(file: DataFile, grouping: Grouping) -> bool:
    """Whether the file is meant to have a column for each group, and not for each feature."""
    if not grouping.groups:
        return False
    names = list(dict.fromkeys([*grouping.names, *grouping.features]))
    with naming(file.path):
        found = set(locate(file.path, file.options, names, named=True).find(names))
    has_some = not found.issubset(grouping.features) and not found.issuperset(grouping.features)
    return has_some or are_groups(found, grouping)


def _scored_columns(path: Path, options: FileOptions, model: Model) -> Sequence[str]:
    """The model's features, or the file's own columns where those are their encoded form."""
    with naming(path):
        header = locate(path, options, model.feature_names, model.layout.named)
        others = [name for name in ("id", *options.ignore) if name not in model.feature_names]
        skipped = header.find(others).values()
        columns = [name for at, name in enumerate(header.names) if name and at not in skipped]
        if dummies.origins(model, columns) is not None:
            return columns
        if model.layout.named and len(columns) > len(model.features):
            try:
                header.require(model.feature_names, "that the model takes")
            except WhyproofError as error:
                raise WhyproofError(f"{error} Or {dummies.REMEDY}.") from None
    return model.feature_names


def _score(name: str) -> Feature:
    return _Score(name, np.empty(0))


def _check_length(name: str, length: int, lines: int, rows: FileRows | MemoryRows) -> None:
    if length < rows.count * lines or (length > rows.count * lines and rows.limit is None):
        each = "one line" if lines == 1 else f"{lines} lines, one per class,"
        raise WhyproofError(
            f"{name} has {length:,} lines for {rows.count:,} rows; give {each} for each row."
        )


def _sliced(given: Any, start: int, length: int) -> Any:
    part = slice(start, start + length)
    if isinstance(given, Attribution):
        errors = given.standard_errors
        return replace(
            given,
            values=given.values[part],
            base_values=given.base_values[part],
            standard_errors=None if errors is None else errors[part],
            rows=given.rows.take(part),
        )
    return given.iloc[part] if isinstance(given, pd.DataFrame) else given[part]

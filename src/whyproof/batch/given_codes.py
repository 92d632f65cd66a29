"""The codes that were sent, paired with the rows of a batch and checked before any is audited.

A line belongs to the row with its id; failing that, to the row with its number in `row`; failing
that, to the row in its position, among all rows or among those with the prediction `only`.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from whyproof.audit.sent_codes import PREDICTION_COLUMN, SentCodes, other_count, other_prediction
from whyproof.batch.chunks import BLOCK_ROWS, Chunk, DataFile, FileRows, MemoryRows
from whyproof.batch.job import ROW_COLUMN, unused
from whyproof.datafiles.code_file import CodeFile, texts_of, unescaped
from whyproof.datafiles.matched_file import naming
from whyproof.errors import WhyproofError
from whyproof.explainer import Explainer
from whyproof.model.grouping import Grouping

#: Columns that `reason_codes` writes. An id column of the same name is written with an underscore.
_WRITTEN = (ROW_COLUMN, PREDICTION_COLUMN, "strength", "withheld")
_WHOLE = re.compile(r"(\d{1,18})([.,]0+)?")


@dataclass(frozen=True)
class GivenCodes:
    """Each row's codes.

    Attributes
    ----------
    only
        The prediction of the rows to audit: as it was given, or as the codes imply.
    columns
        How many codes a line of a file has room for.
    """

    codes: list[tuple[str, ...]]
    only: Hashable
    columns: int | None
    notes: tuple[str, ...]

    def attach(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Each chunk with its codes."""
        for chunk in chunks:
            yield replace(chunk, codes=self.codes[chunk.start : chunk.start + len(chunk.rows)])


class _Lines:
    """The lines of a file, a frame or a list of codes."""

    def __init__(self, given: Any, grouping: Grouping) -> None:
        self._frame = given if hasattr(given, "columns") else None
        self.file: CodeFile | None = None
        if isinstance(given, DataFile):
            self.file = CodeFile(given.path, given.options, grouping.names)
        self.sent = SentCodes(given if self.file is None else self.file.codes())
        self._places = [None] * len(self) if self.file is None else self.file.places()

    def __len__(self) -> int:
        return len(self.sent.lines)

    def column(self, name: str) -> list[str] | None:
        """The texts of a column, if there is one of this name."""
        if self.file is not None:
            return self.file.column(name)
        if self._frame is None or name not in self._frame.columns:
            return None
        return ["" if pd.isna(each) else unescaped(str(each)) for each in self._frame[name]]

    def place(self, line: int) -> str:
        """What a message calls a line."""
        number = self._places[line]
        return f"row {line} of the codes" if number is None else f"line {number}"

    def naming(self) -> AbstractContextManager[None]:
        """Errors name the file."""
        return nullcontext() if self.file is None else naming(self.file.path)


def _plain(key: str) -> int | str:
    """A spreadsheet drops the zeros before a whole number, and pandas may write one after it."""
    return int(whole[1]) if (whole := _WHOLE.fullmatch(key)) else key


def read_codes(
    explainer: Explainer,
    given: Any,
    rows: FileRows | MemoryRows,
    groups: Any,
    only: Hashable,
    top: int | None,
) -> GivenCodes:
    """Pair the codes with the rows. Without `top`, a line may have any number of codes."""
    settings = explainer._settings
    grouping = settings.grouping(groups)
    lines, pairing = _Lines(given, grouping), _Pairing(explainer, rows, only)
    most = len(grouping.names) if top is None else top
    codes: list[tuple[str, ...]] = [()] * rows.count
    checked: dict[str, tuple[str, ...]] = {}
    with lines.naming():
        owners = pairing.owners(lines)
        pairing.check_predictions(lines, owners)
        for line, row in enumerate(owners):
            if row is None or not pairing.is_audited[row]:
                continue
            if (key := repr(lines.sent.lines[line])) not in checked:
                try:
                    units = lines.sent.units(line, row, grouping, settings.model.layout, most)
                except WhyproofError as error:
                    raise WhyproofError(f"{lines.place(line)}: {error}") from None
                checked[key] = tuple(grouping.names[unit] for unit in units)
            codes[row] = checked[key]
    if lines.file is None:
        return GivenCodes(codes, pairing.only, None, tuple(pairing.notes))
    notes = (*lines.file.side_notes, *(f"{lines.file.path}: {note}" for note in pairing.notes))
    return GivenCodes(codes, pairing.only, len(lines.file.positions), notes)


class _Pairing:
    """The ids and predictions of all rows, and which line is for which."""

    def __init__(self, explainer: Explainer, rows: FileRows | MemoryRows, only: Hashable) -> None:
        self._explainer, self._rows = explainer, rows
        self._may_be_cut_short = rows.limit == rows.count
        self._ids: list[str] = []
        self._id_name: str | None = None
        self._predictions: list[Any] = []
        for chunk in rows.chunks(BLOCK_ROWS, default_id=True):
            self._predictions += explainer.model.predict(chunk.rows).tolist()
            if chunk.ids is not None:
                self._id_name = chunk.ids.column_names[0]
                self._ids += texts_of(chunk.ids[0])
        self.notes: list[str] = []
        self._choose(only)

    def owners(self, lines: _Lines) -> Sequence[int | None]:
        """The row of each line, or `None` for a line that is past the limit."""
        ids, numbers = None, lines.column(ROW_COLUMN)
        if self._id_name is not None:
            ids = lines.column(unused(self._id_name, _WRITTEN))
            if ids is None and (ids := lines.column(self._id_name)) is not None:
                numbers = None if self._id_name == ROW_COLUMN else numbers
        owners: Sequence[int | None]
        if ids is not None and len(set(self._ids)) == len(self._ids):
            owners = self._by_key(lines, "id", ids, self._row_with_id())
        elif numbers is not None:
            owners = self._by_key(lines, "row number", numbers, self._row_numbered)
        else:
            owners = self._by_position(lines)
        for line, row in enumerate(owners):
            if ids is not None and row is not None and _plain(ids[line]) != _plain(self._ids[row]):
                raise WhyproofError(
                    f"{lines.place(line)}: the id is {ids[line]!r}, but row {row} of the data has "
                    f"{self._ids[row]!r}; put the rows of both in one order, or make ids unique."
                )
        self._check_complete(owners)
        return owners

    def check_predictions(self, lines: _Lines, owners: Sequence[int | None]) -> None:
        """Refuse codes that come with another prediction than their row's."""
        is_prediction = cache(self._explainer._auditor.reader.is_prediction)
        for line, given in enumerate(lines.column(PREDICTION_COLUMN) or ()):
            row = owners[line]
            if given and row is not None and not is_prediction(given, self._predictions[row]):
                error = other_prediction(row, given, self._predictions[row])
                raise WhyproofError(f"{lines.place(line)}: {error}")

    def _choose(self, only: Hashable) -> None:
        label = self._explainer._settings.class_names.label(only)
        self.only = only
        self.is_audited = [only is None or each == label for each in self._predictions]

    def _row_with_id(self) -> Callable[[str], int | None]:
        """Finds an id as it is spelled, or as the same whole number if that tells all apart."""
        spelled = {text: row for row, text in enumerate(self._ids)}
        by_number = {_plain(text): row for text, row in spelled.items()}
        if len(by_number) < len(spelled):
            return spelled.get
        return lambda text: by_number.get(_plain(text))

    def _row_numbered(self, text: str) -> int | None:
        number = _plain(text)
        return number if isinstance(number, int) and number < self._rows.count else None

    def _by_key(
        self, lines: _Lines, kind: str, keys: list[str], row_of: Callable[[str], int | None]
    ) -> list[int | None]:
        owners, first = list(map(row_of, keys)), dict[int, int]()
        for line, row in enumerate(owners):
            if row is None and not self._may_be_cut_short:
                hint = "" if kind == "id" else f", which go from 0 to {self._rows.count - 1}"
                raise WhyproofError(
                    f"{lines.place(line)}: the {kind} {keys[line]!r} is not among those of the "
                    f"data{hint}, so these codes are for other rows; give the data that they are "
                    "for."
                )
            if row is not None and first.setdefault(row, line) != line:
                raise WhyproofError(
                    f"{lines.place(line)}: the {kind} {keys[line]!r} is in "
                    f"{lines.place(first[row])} too; keep one line for each row."
                )
        return owners

    def _by_position(self, lines: _Lines) -> list[int | None]:
        rows, audited = self._rows, np.flatnonzero(self.is_audited).tolist()
        if self._may_be_cut_short and self.only is not None:
            raise WhyproofError(
                "with both limit and only, the position of a line does not tell its row; add the "
                f"id column, or a column {ROW_COLUMN!r} that counts the rows of the data from 0."
            )
        beyond = max(len(lines) - rows.count, 0) if self._may_be_cut_short else 0
        if len(lines) - beyond not in (rows.count, len(audited)):
            raise WhyproofError(
                f"{other_count(len(lines), [rows.count, len(audited)])} Empty lines do not count. "
                f"With the id column (--id-column), or a column {ROW_COLUMN!r}, lines are matched "
                "by that."
            )
        owners = audited if len(lines) == len(audited) else list(range(rows.count))
        if rows.index is not None and rows.are_labelled and not beyond:
            self.notes += filter(None, [lines.sent.check_labels(rows.index[owners])])
        elif lines.file is not None:
            self.notes.append(
                f"it has neither the data's id column (--id-column) nor a column {ROW_COLUMN!r}, "
                "so its lines were paired with the rows by position."
            )
        return [*owners, *[None] * beyond]

    def _check_complete(self, owners: Sequence[int | None]) -> None:
        """Every audited row needs a line. Lines for rows of one prediction imply `only`."""
        settings, present = self._explainer._settings, {row for row in owners if row is not None}
        predictions = {self._predictions[row] for row in present}
        is_part = self.only is None and len(present) < self._rows.count
        if is_part and settings.model.classes and len(predictions) == 1:
            self._choose(*predictions)
            self.notes.append(
                f"it has codes only for rows with the prediction {settings.class_name(self.only)}, "
                "so only those were audited."
            )
        if lacking := [row for row in np.flatnonzero(self.is_audited) if row not in present]:
            row = lacking[0]
            known_as = f" (id {self._ids[row]!r})" if self._ids else ""
            raise WhyproofError(
                f"there is no line for {len(lacking):,} of the rows to audit, such as row {row}"
                f"{known_as} with the prediction {settings.class_name(self._predictions[row])}; "
                "add their lines, or leave those rows out of the data or with only."
            )

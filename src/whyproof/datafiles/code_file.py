"""A file of the reason codes that were sent: the columns code_1, code_2 and so on, as text."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pyarrow as pa

from whyproof.audit.sent_codes import code_columns
from whyproof.datafiles.grid import MISSING_WORDS, FileOptions, text_of
from whyproof.datafiles.header import locate
from whyproof.datafiles.matched_file import MatchedFile, naming
from whyproof.model.features import CategoricalFeature

#: Names by which the header is found, whatever their case, spaces and underscores.
_HEADINGS = [
    f"{stem}{dash}{number}"
    for stem in ("code", "reason", "reasoncode", "reason-code")
    for dash in ("", "-")
    for number in ("1", "01", "2", "02")
]


class CodeFile(MatchedFile):
    """The file in memory. `known` are the codes that it may hold."""

    def __init__(self, path: Path, options: FileOptions, known: Sequence[str]) -> None:
        with naming(path):
            columns = code_columns(locate(path, options, _HEADINGS, named=True).names)
        super().__init__(
            path, [CategoricalFeature(n, tuple(known)) for n in columns], True, options
        )
        self._known = set(known)
        self._missing = {*MISSING_WORDS, *(word.strip().lower() for word in options.na)}
        with naming(path):
            self._cells = list(self._blocks())

    def codes(self) -> list[tuple[str, ...]]:
        """Each line's codes, without the missing ones."""
        code_of = cache(self._code_of)
        with naming(self.path):
            columns = [map(code_of, self._texts(at)) for at in self.positions]
        return [tuple(filter(None, line)) for line in zip(*columns, strict=True)]

    def column(self, name: str) -> list[str] | None:
        """The texts of another column, if the file has it."""
        with naming(self.path):
            at = self.header.find([name]).get(name)
            return None if at is None else list(map(unescaped, self._texts(at)))

    def places(self) -> list[int | None]:
        """The number of each line in a spreadsheet, where it has one."""
        return [line for cells in self._cells for line in cells["line"].to_pylist()]

    def _texts(self, at: int) -> list[str]:
        return [text for cells in self._cells for text in text_of(cells[at]).to_pylist()]

    def _code_of(self, text: str) -> str:
        """A code that is a number gets a fraction where pandas writes it in a column with gaps."""
        bare = unescaped(text)
        for spelling in text, bare, bare.removesuffix(".0"):
            if spelling in self._known:
                return spelling
        return "" if bare.lower() in self._missing else bare


def unescaped(text: str) -> str:
    """A cell without padding, and without the apostrophe that keeps it text in a spreadsheet."""
    return text.strip().removeprefix("'").strip()


def texts_of(column: pa.Array) -> list[str]:
    """Each cell as text that `unescaped` has been through."""
    return list(map(unescaped, text_of(column).to_pylist()))

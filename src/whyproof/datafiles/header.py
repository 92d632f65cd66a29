"""Finding the table in a file: its format, its separator or sheet, and its header."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from whyproof.datafiles.delimited import COMPRESSIONS, delimited_grids
from whyproof.datafiles.grid import TOP_ROWS, FileOptions, Grid
from whyproof.datafiles.numbers import SPACES
from whyproof.errors import WhyproofError, listing

_DIGITS = rf"[\d.,]*\d({SPACES}\d{{3}})*([.,]\d*)?(e[-+]?\d+)?"
_NUMBER = re.compile(
    rf"[-+\u2212]?({_DIGITS}|inf|infinity)|\({_DIGITS}\)|{_DIGITS}-|true|false", re.IGNORECASE
)
_MADE_UP = re.compile(r"^unnamed:\d+$|\.\d+$")
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARCHIVES = (".zip", ".xz", ".7z", ".rar", ".tar", ".tgz")


@dataclass(frozen=True)
class Header:
    """A table's column names (empty if it has none), and the `skip` rows above its first row."""

    grid: Grid
    skip: int
    names: Sequence[str]

    def find(self, wanted: Sequence[str]) -> dict[str, int]:
        """The position of each wanted column that is there.

        A name that is not there as spelled matches in any letter case, with any spaces and
        underscores, among the columns that no other name claims.
        """
        found: dict[str, int] = {}
        for spelling in (str, str.strip, _folded):
            taken = set(found.values())
            columns = defaultdict(list)
            for at, name in enumerate(self.names):
                if at not in taken:
                    columns[spelling(name)].append(at)
            lacking = [name for name in wanted if name not in found]
            rivals = Counter(map(spelling, lacking))
            for name in lacking:
                places = columns.get(spelling(name), [])
                if len(places) > 1:
                    twins = listing(self.names[at] for at in places)
                    raise WhyproofError(f"the columns {twins} could each be {name!r}; keep one.")
                if places and rivals[spelling(name)] == 1:
                    found[name] = places[0]
            if len(found) == len(wanted):
                break
        return found

    def require(self, wanted: Sequence[str], purpose: str) -> list[int]:
        """The position of each wanted column."""
        found = self.find(wanted)
        if lacking := [name for name in wanted if name not in found]:
            taken = set(found.values())
            others = [name for at, name in enumerate(self.names) if name and at not in taken]
            has = f"its other columns are {listing(others)}" if others else "it has no others"
            raise WhyproofError(
                f"it lacks the column(s) {listing(lacking)} {purpose}; {has}. Add or rename them."
            )
        return [found[name] for name in wanted]


def locate(path: Path, options: FileOptions, names: Sequence[str], named: bool) -> Header:
    """The header that holds the most of `names`. Unless `named`, the table need not have them."""
    grids = [grid for grid in _grids(path, options) if any(map(filled, grid.top))]
    if not grids:
        raise WhyproofError("the file is empty; export it again.")
    line = options.header_line if grids[0].as_pandas is None else None
    grids = [grid for grid in grids if not line or filled(chain(*grid.top[line - 1 : line]))]
    if not grids:
        raise WhyproofError(
            f"--header-line is {line}, but that line is empty or not among the first {TOP_ROWS}; "
            "give the line that holds the names of the columns."
        )
    count, headers = _named_headers(grids, names, line)
    if count == 0 or (count < len(names) and not named):
        count = 0
        headers = [Header(g, line, g.top[line - 1]) if line else first_row(g) for g in grids]
    if path.suffix.lower() not in WORKBOOKS:
        split = [header for header in headers if len(header.names) > 1]
        return next(filter(_fits_next_row, split), (split or headers)[0])
    if len(headers) > 1 and (count == len(names) or not named):
        sheets = listing(header.grid.name for header in headers)
        raise WhyproofError(
            f"the sheets {sheets} could each hold the rows; name one with --sheet "
            "(--train-sheet for the training rows)."
        )
    return headers[0]


def _fits_next_row(header: Header) -> bool:
    """A wrong separator can split the header too, at a name that holds it, but seldom the rows."""
    below = next(filter(filled, header.grid.top[header.skip :]), header.names)
    return len(below) == len(header.names)


def _named_headers(
    grids: Sequence[Grid], wanted: Sequence[str], line: int | None
) -> tuple[int, list[Header]]:
    """The most wanted names that one row holds, and the first such row of each grid.

    With a `line`, only that row is looked at.
    """
    names = set(map(_folded, wanted))
    may_be_made_up = any(map(_MADE_UP.search, names))
    best: dict[int, list[Header]] = defaultdict(list)
    for grid in grids:
        most, header = 0, None
        for number in [line] if line else range(1, len(grid.top) + 1):
            row = grid.top[number - 1]
            if may_be_made_up and filled(row):
                row = _with_pandas_names(row, names)
            if (found := len(names.intersection(map(_folded, row)))) > most:
                most, header = found, Header(grid, number, row)
            if most == len(names):
                break
        if header is not None:
            best[most].append(header)
    most = max(best, default=0)
    return most, best[most]


def first_row(grid: Grid) -> Header:
    """The first row below any title, taken as the header."""
    fullest = max(len(filled(row)) for row in grid.top)

    def is_title(row: Sequence[str]) -> bool:
        cells = filled(row)
        is_values = bool(cells) and all(map(spells_number, cells))
        return len(cells) <= min(2, fullest / 2) and not is_values

    at = next(at for at, row in enumerate(grid.top) if not is_title(row))
    return Header(grid, at + 1, grid.top[at])


def spells_number(cell: str, units: bool = False) -> bool:
    """Whether a text looks like a number, under either decimal mark.

    With `units`, it may have a currency or percent sign.
    """
    if units:
        cell = "".join(c for c in cell if c != "%" and unicodedata.category(c) != "Sc")
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_index(name: str) -> bool:
    """Whether this is how pandas heads an index without a name, in text or in Parquet."""
    return re.fullmatch(r"\s*|__index_level_\d+__", name) is not None


def filled(row: Iterable[str]) -> list[str]:
    """The cells that are not blank."""
    return [cell for cell in row if cell.strip()]


def _with_pandas_names(row: Sequence[str], wanted: set[str]) -> list[str]:
    """The row, with the wanted ones among the names that pandas makes up in reading it.

    Those are "Unnamed: 0" for a blank first cell, and "a.1" for the second cell that says "a".
    """
    names, taken, seen = list(row), set(row), set()
    for at, cell in enumerate(row):
        if cell and cell not in seen:
            seen.add(cell)
            continue
        stem = name = cell or f"Unnamed: {at}"
        copies = count(1)
        while name in taken:
            name = f"{stem}.{next(copies)}"
        taken.add(name)
        if _folded(name) in wanted:
            names[at] = name
    return names


def _folded(name: str) -> str:
    """A name without case, spacing, or the apostrophe that keeps it text in a spreadsheet."""
    return re.sub(r"^'|[\s_\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def _grids(path: Path, options: FileOptions) -> Sequence[Grid]:
    if not path.is_file():
        problem = "this is a folder or a pipe" if path.exists() else "there is no such file"
        raise WhyproofError(f"{problem}; give a .csv, .tsv, .parquet or .xlsx file.")
    if path.stat().st_size == 0:
        return []
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        from whyproof.datafiles.parquet import ParquetGrid

        return [ParquetGrid(path)]
    if suffix in WORKBOOKS:
        from whyproof.datafiles.workbook import sheet_grids

        return sheet_grids(path, options.sheet)
    inner = Path(path.stem).suffix.lower() if suffix in COMPRESSIONS else suffix
    if inner in (*ARCHIVES, *PARQUET, *WORKBOOKS):
        raise WhyproofError("only text is unpacked, from .gz, .bz2 or .zst; unpack this first.")
    if inner in (".json", ".jsonl", ".ndjson"):
        raise WhyproofError("rows are not read from JSON; give a .csv, .parquet or .xlsx file.")
    return delimited_grids(path, options.encoding)

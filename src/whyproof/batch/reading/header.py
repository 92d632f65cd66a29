"""Finding the header among the first rows, and the wanted columns in it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from whyproof.batch.reading.grid import Grid
from whyproof.batch.reading.numbers import MISSING_WORDS
from whyproof.errors import WhyproofError, listing
from whyproof.model.features import CategoricalFeature, Feature

_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?|true|false", re.IGNORECASE)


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


def named_headers(grids: Sequence[Grid], wanted: Sequence[str]) -> tuple[int, list[Header]]:
    """The most wanted names that one row holds, and the first such row of each grid."""
    names = set(map(_folded, wanted))
    best: dict[int, list[Header]] = defaultdict(list)
    for grid in grids:
        counts = []
        for row in grid.top:
            counts.append(len(names.intersection(map(_folded, row))))
            if counts[-1] == len(names):
                break
        if most := max(counts, default=0):
            at = counts.index(most)
            best[most].append(Header(grid, at + 1, grid.top[at]))
    most = max(best, default=0)
    return most, best[most]


def usual_width(grid: Grid) -> int:
    """The number of cells that most rows have; 0 for an empty table."""
    widths = Counter(len(row) for row in grid.top if _filled(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def first_row(grid: Grid) -> Header:
    """The first row below any title, taken as the header."""
    fullest = max(len(_filled(row)) for row in grid.top)

    def is_title(row: Sequence[str]) -> bool:
        cells = _filled(row)
        is_values = bool(cells) and all(map(is_number, cells))
        return len(cells) <= min(2, fullest / 2) and not is_values

    at = next(at for at, row in enumerate(grid.top) if not is_title(row))
    return Header(grid, at + 1, grid.top[at])


def by_position(
    header: Header, features: Sequence[Feature], ignore: Sequence[str]
) -> tuple[Header, list[int]]:
    """The columns of a model that knows no names. The supposed header may be a row of values."""
    cells = [name.strip() for name in header.names]
    counted = [cell for cell in cells if cell and cell not in ignore]
    is_numbered = counted == list(map(str, range(len(counted))))  # as pandas writes an array
    if not is_numbered and _holds_values(cells, features):
        while len(cells) > len(features) and not cells[-1]:
            cells.pop()
        header = Header(header.grid, header.skip - 1, [""] * len(header.names))
        positions = list(range(len(cells)))
    else:
        ignored = header.find(ignore).values()
        positions = [at for at, cell in enumerate(cells) if cell and at not in ignored]
    if len(positions) != len(features):
        raise WhyproofError(
            f"it has {len(positions)} columns ({listing(cells[at] for at in positions)}) but the "
            f"model, which stores no column names, takes {len(features)} by position; keep the "
            "training columns in their order, and name any others with --ignore."
        )
    return header, positions


def _holds_values(cells: Sequence[str], features: Sequence[Feature]) -> bool:
    filled = [cell for cell in cells if cell and cell.lower() not in MISSING_WORDS]
    categorical = (each for each in features if isinstance(each, CategoricalFeature))
    labels = {str(label) for each in categorical for label in each.categories}
    return all(is_number(cell) or cell in labels for cell in filled) or (
        len(cells) == len(features) and sum(map(is_number, filled)) > len(filled) / 2
    )


def is_number(cell: str) -> bool:
    """Whether a text looks like a number, under either decimal mark."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]


def _folded(name: str) -> str:
    """A name without case, spacing, or the apostrophe that keeps it text in a spreadsheet."""
    return re.sub(r"^'|[\s_\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())

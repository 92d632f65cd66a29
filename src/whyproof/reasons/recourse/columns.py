"""The values that recourse may give one feature, and how far each is from the row's.

Here every value is a float, its *key*: a number is its own key, and a category's is its cell. What
is neither, such as a missing value or a special code, has the key `ABSENT`. No move leads there.

The values that a move can lead to are those of the domain that lie within what the data holds. They
form *spans*: closed intervals, in increasing order, each inside one cell. A category or a listed
number is a span of one value. Since a longer move is never cheaper, only the near end of each span
matters, and that is rounded away from the row until it is short to read (see `rules.decimals`).
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from whyproof.errors import BadValue, WhyproofError
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.domain import Choices, Range, Values, plain
from whyproof.model.features import MISSING, NumericFeature
from whyproof.model.matrix_columns import Column as GivenColumn
from whyproof.model.matrix_columns import SparseColumns
from whyproof.reasons.rules.decimals import LEAST_SLACK, SLACK, short_value

ABSENT = -math.inf
DISTANCES = ("percentile", "range")
#: An infinite distance would say that a cell is closed. No real shift comes near this.
LARGEST_SHIFT = 1e100
#: A few steps of a float32, as a share of the number. A threshold can lie so near to a short value.
SINGLE_STEPS = 2.0**-22


class Allowed(NamedTuple):
    """The keys from `low` to `high`, and `ABSENT`. Only those `among` a set, if there is one."""

    low: float = -math.inf
    high: float = math.inf
    among: frozenset[float] | None = None

    def holds(self, key: float) -> bool:
        """Whether a key is allowed."""
        is_within = key == ABSENT or self.low <= key <= self.high
        return is_within and (self.among is None or key in self.among)

    def within(self, low: float = -math.inf, high: float = math.inf) -> "Allowed":
        """Without the numbers outside these bounds."""
        return Allowed(max(self.low, low), min(self.high, high), self.among)

    def only(self, keys: frozenset[float]) -> "Allowed":
        """Without the keys outside a set."""
        return self._replace(among=keys if self.among is None else keys & self.among)


class Spans(NamedTuple):
    """Per span: its ends, its cell, and the short values at which a move up and one down stop."""

    least: Floats
    greatest: Floats
    cells: Longs
    rising: Floats
    falling: Floats

    def holding(self, keys: Floats) -> tuple[Bools, Longs]:
        """Whether some span holds each key, and the cells of the keys that are held."""
        at = self.greatest.searchsorted(keys)
        is_held = np.append(self.least, np.inf)[at] <= keys
        return is_held, self.cells[at[is_held]]


def single_spans(keys: Floats, cells: Longs) -> Spans:
    """A span for each of some increasing keys."""
    return Spans(keys, keys, cells, keys, keys)


class Moves(NamedTuple):
    """Per cell: the key to take there, and the distance, which is infinite if there is none.

    `ranks` count the spans on the way. Of an open cell, they are zero only if the value stays.
    """

    keys: Floats
    distances: Floats
    ranks: Longs

    @property
    def is_open(self) -> Bools:
        """Per cell: whether it has an allowed value."""
        return self.distances < math.inf

    @property
    def nearest_cell(self) -> int:
        """The cell of the nearest allowed value."""
        return int(np.lexsort((self.ranks, self.distances))[0])


@dataclass(frozen=True, eq=False)
class Column:
    """One feature's domain, and its data at a position. The searches about all rows share it.

    Of sparse data it keeps only the stored keys, and fills in the others for each use.
    """

    values: Values
    table: Sequence[GivenColumn]
    position: int

    @property
    def is_number(self) -> bool:
        """Whether its values have an order. Truth values do."""
        return isinstance(self.values.feature, NumericFeature)

    @cached_property
    def is_category(self) -> bool:
        """Whether every move shifts by 1, as one between truth values does."""
        listed = self.values.values if isinstance(self.values, Choices) else ()
        return not self.is_number or any(isinstance(each, bool | np.bool_) for each in listed)

    @property
    def is_whole(self) -> bool:
        """Whether it is a range in which moves lead to whole numbers only."""
        return isinstance(self.values, Range) and (self.values.whole or self.values.looks_whole)

    @property
    def keys(self) -> Floats:
        """The key of each row of the data."""
        if self._sparse is None:
            return self._kept_keys
        return self._sparse.lengthened(self.position, self._kept_keys)

    @cached_property
    def _sparse(self) -> SparseColumns | None:
        table = self.table
        is_sparse = isinstance(table, SparseColumns) and self.position not in table.replaced
        return cast(SparseColumns, table) if is_sparse else None

    @cached_property
    def _kept_keys(self) -> Floats:
        if self._sparse is not None:
            with suppress(WhyproofError):  # the whole column then names the row
                return self._keys_of(self._sparse.short_column(self.position))
        return self._keys_of(self.table[self.position])

    def _keys_of(self, data: GivenColumn) -> Floats:
        feature = self.values.feature
        try:
            if isinstance(feature, NumericFeature):
                keys = feature.numbers(data)
            else:
                cells = feature.encode(data)
                keys = np.where(cells == MISSING, np.nan, cells)
        except BadValue as error:
            raise WhyproofError(f"recourse cannot measure distances on data: {error}") from None
        return np.where(~np.isfinite(keys) | np.isin(keys, self.codes), ABSENT, keys)

    @cached_property
    def codes(self) -> list[float]:
        """The special codes as numbers, also as float32 stores them, or else their cells."""
        codes = np.array(self.values.codes, dtype=np.float64 if self.is_number else object)
        if not self.is_number:
            return self.values.feature.encode(codes).tolist() if len(codes) else []
        is_single = isinstance(self.values, Range) and self.values.single
        return [*codes.tolist(), *(codes.astype(np.float32).tolist() if is_single else ())]

    @property
    def ordered(self) -> Floats:
        """The data's keys in increasing order, without the absent ones."""
        keys = self._kept_ordered
        if self._sparse is None or (filler := self._kept_keys[-1]) == ABSENT:
            return keys
        lacking, at = self._sparse.matrix.shape[0] - len(self._kept_keys), keys.searchsorted(filler)
        return np.concatenate([keys[:at], np.full(lacking, filler), keys[at:]])

    @cached_property
    def _kept_ordered(self) -> Floats:
        return np.sort(self._kept_keys[self._kept_keys != ABSENT])

    @cached_property
    def distinct(self) -> Floats:
        """The data's different keys, `ABSENT` too."""
        return np.unique(self._kept_keys)

    @cached_property
    def spans(self) -> Spans:
        """All that a move can lead to."""
        values, held = self.values, self.ordered
        low, high = held[[0, -1]] if len(held) else (math.inf, -math.inf)
        if isinstance(values, Choices):
            keys = np.array(sorted(self._listed.keys() - self.codes), dtype=np.float64)
            keys = keys[(low <= keys) & (keys <= high) if self.is_number else np.isin(keys, held)]
            located = values.feature.encode(keys) if self.is_number else keys
            return single_spans(keys, located.astype(np.int64))
        least, greatest, cells = values.spans(with_codes=False)
        least, greatest = np.maximum(least, low), np.minimum(greatest, high)
        if self.is_whole:
            least, greatest = np.ceil(least), np.floor(greatest)
        is_held = least <= greatest
        least, greatest, cells = least[is_held], greatest[is_held], cells[is_held]
        ends = list(zip(least.tolist(), greatest.tolist(), strict=True))
        rising = np.array([self.short(first, last) for first, last in ends])
        falling = np.array([self.short(last, first) for first, last in ends])
        return Spans(least, greatest, cells, rising, falling)

    @cached_property
    def middle(self) -> float:
        """The data's median. A missing number is filled in as near to it as will do."""
        held = self.ordered
        return self.short(float(held[len(held) // 2]), float(held[-1])) if len(held) else 0.0

    def short(self, end: float, toward: float) -> float:
        """A number that is short to read, at `end` or a little way from it `toward` another."""
        if end == toward or isinstance(self.values, Choices):
            return end
        feature, single = self.values.feature, self.values.single
        value = short_value(feature, end, toward, single)
        if value != end and abs(value - end) > (slack := self._slack(end, toward > end)):
            value = short_value(feature, end, end + math.copysign(slack, toward - end), single)
        return self._before_crowd(end, value)

    def _before_crowd(self, end: float, value: float) -> float:
        """`value`, unless that passes many rows which lie at `end`. Then it is their number."""
        held, is_single = self.ordered, cast(Range, self.values).single
        at = held.searchsorted(end) if value > end else held.searchsorted(end, "right") - 1
        stored = float(np.float32(value)) if is_single else value
        if not 0 <= at < len(held) or abs(held[at] - end) >= min(abs(stored - end), _near(end)):
            return value
        crowd = float(held[at])
        if held.searchsorted(crowd, "right") - held.searchsorted(crowd) <= 1 + SLACK * len(held):
            return value
        typed = float(str(np.float32(crowd))) if is_single else crowd
        return typed if min(end, value) <= typed <= max(end, value) else crowd

    def value_of(self, key: float) -> Any:
        """The value for the key of a move."""
        if isinstance(self.values, Choices):
            return self._listed[key]
        return int(key) if self.values.whole else key + 0.0

    def shifts(self, own: float, keys: Floats, distance: str) -> Floats:
        """How far each of some other keys is from `own`."""
        held = self.ordered
        if self.is_category or own == ABSENT or not len(held):
            return np.ones(len(keys))
        if distance == "range":
            moves, width = np.abs(keys / 2 - own / 2), held[-1] / 2 - held[0] / 2  # no overflow
            with np.errstate(over="ignore"):
                return np.minimum(moves / width, LARGEST_SHIFT) if width else np.ones(len(keys))
        # A row at either end of the way counts half, and so does passing no row at all.
        both = np.append(keys, own)
        if isinstance(self.values, Range) and self.values.single:  # 0.2 must meet the data's 0.2
            with np.errstate(over="ignore"):
                both = both.astype(np.float32).astype(np.float64)
        halves = held.searchsorted(both, "left") + held.searchsorted(both, "right")
        return np.maximum(np.abs(halves[:-1] - halves[-1]), 1) / (2 * len(held))

    def _slack(self, end: float, is_rising: bool) -> float:
        """How far from `end` a value may lie: `SLACK` of the data's range, and of its rows.

        The rows at the threshold itself do not count; `_before_crowd` sees to those.
        """
        held, least = self.ordered, _near(end)
        slack, passed = float(SLACK * held[-1] - SLACK * held[0]), int(SLACK * len(held))
        if is_rising:
            stop = held.searchsorted(end + least, "right") + passed
        else:
            stop = held.searchsorted(end - least, "left") - 1 - passed
        if 0 <= stop < len(held):
            slack = min(slack, (1 - SLACK) * abs(float(held[stop]) - end))
        return max(slack, least)

    @cached_property
    def _listed(self) -> dict[float, Any]:
        """The values of a domain that lists them, by their keys."""
        values = cast(Choices, self.values)
        keys = values.numbers().tolist() if self.is_number else values.value_cells
        pairs = zip(keys, values.values, strict=True)
        return {float(key): plain(value) for key, value in pairs if value is not None}


def _near(end: float) -> float:
    """How close to a threshold a value counts as lying at it."""
    return max(SINGLE_STEPS * abs(end), LEAST_SLACK)


@dataclass(frozen=True, eq=False)
class Lever:
    """One feature of one row: its `own` key in `cell`, where it can go, and at what `cost`."""

    column: Column
    spans: Spans
    own: float
    cell: int
    cell_count: int
    cost: float
    distance: str

    def moves(self, allowed: Allowed) -> Moves:
        """The nearest allowed value in each cell."""
        column, spans = self.column, self._spans_in(allowed)
        origin = column.middle if self.own == ABSENT else self.own
        above = spans.least.searchsorted(origin, "right")
        keys = np.where(spans.greatest < origin, spans.falling, spans.rising)
        keys = np.where((spans.least <= origin) & (origin <= spans.greatest), origin, keys)
        distances = self.cost * column.shifts(self.own, keys, self.distance)
        ranks = np.ones(len(keys), dtype=np.int64)
        if not column.is_category:
            ranks += np.abs(np.arange(len(keys)) - above + 0.5).astype(np.int64)
        moves = Moves(
            np.zeros(self.cell_count),
            np.full(self.cell_count, np.inf),
            np.zeros(self.cell_count, dtype=np.int64),
        )
        nearest_first = np.lexsort((ranks, distances))
        cells, firsts = np.unique(spans.cells[nearest_first], return_index=True)
        for array, of_spans in zip(moves, (keys, distances, ranks), strict=True):
            array[cells] = of_spans[nearest_first[firsts]]
        if allowed.holds(self.own):
            moves.keys[self.cell] = self.own
            moves.distances[self.cell] = moves.ranks[self.cell] = 0
        return moves

    def _spans_in(self, allowed: Allowed) -> Spans:
        spans, (low, high, among) = self.spans, allowed
        if among is not None:
            keys = np.array(sorted(key for key in among if low <= key <= high and key != ABSENT))
            is_held, cells = spans.holding(keys)
            return single_spans(keys[is_held], cells)
        if self.column.is_whole:
            low, high = float(np.ceil(low)), float(np.floor(high))
        first, end = spans.greatest.searchsorted(low), spans.least.searchsorted(high, "right")
        spans = Spans._make(each[first : end if low <= high else first].copy() for each in spans)
        for at in {0, len(spans.least) - 1} if len(spans.least) else ():
            if spans.least[at] < low or spans.greatest[at] > high:
                ends = max(float(spans.least[at]), low), min(float(spans.greatest[at]), high)
                spans.least[at], spans.greatest[at] = ends
                spans.rising[at] = self.column.short(*ends)
                spans.falling[at] = self.column.short(*ends[::-1])
        return spans

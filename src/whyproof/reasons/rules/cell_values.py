"""The values that one feature can take in a question about one row, cell by cell."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.domain import Choices, Range, Values, plain
from whyproof.model.features import MISSING, CategoricalFeature, NumericFeature
from whyproof.model.floats import FLOAT64_MAX, floor32
from whyproof.reasons.rules.decimals import learnt_cuts, short_value


@dataclass(frozen=True, eq=False)
class CellValues:
    """A feature's domain, with the row's `own` value, which is in `cell`, added."""

    values: Values
    own: Any
    cell: int

    @property
    def is_numeric(self) -> bool:
        """Whether the cells from 1 on are intervals, in increasing order."""
        return isinstance(self.values.feature, NumericFeature)

    @property
    def is_interval(self) -> bool:
        """Whether a rule gives an interval, as for all numbers but truth values."""
        if not self.is_numeric or isinstance(self.values, Range):
            return self.is_numeric
        return not any(isinstance(value, bool | np.bool_) for value in self.values.values)

    @property
    def is_whole(self) -> bool:
        """Whether the domain has only whole numbers."""
        if isinstance(self.values, Range):
            return self.values.whole
        return self.is_interval and all(isinstance(v, Integral) for v in self.values.values)

    @property
    def is_single(self) -> bool:
        """Whether the user keeps this column in float32."""
        in_data = isinstance(self.values, Range) and self.values.single
        return in_data or isinstance(self.own, np.float32)

    @property
    def typed_own(self) -> Any:
        """The row's value as it was typed, without the digits that widening a float32 adds."""
        is_single = isinstance(self.own, np.float32) and not self.is_whole
        return float(str(self.own)) if is_single else self.shown_own

    @property
    def has_every_category(self) -> bool:
        """Whether this is a feature of labels, of which the domain leaves out no known one."""
        feature = self.values.feature
        if not isinstance(feature, CategoricalFeature):
            return False
        # Data without nulls takes `None` out of the domain, and no rule is read as covering it.
        return all(self.cells[1:-1] | [label is None for label in feature.categories])

    @property
    def unknown_cell(self) -> int | None:
        """The cell of the labels that the model does not know, if the source accepts them."""
        feature = self.values.feature
        is_open = isinstance(feature, CategoricalFeature) and feature.accepts_other
        return feature.cell_count - 1 if is_open else None

    @property
    def is_open(self) -> bool:
        """Whether there can be implied cells. Without a cut at an extreme, infinity has none."""
        feature = self.values.feature
        if isinstance(feature, NumericFeature):
            return any(abs(cut) >= FLOAT64_MAX for cut in (*feature.cuts[:1], *feature.cuts[-1:]))
        return self.unknown_cell is not None

    def implied_cells(self, chosen: Bools) -> list[int]:
        """Cells outside the domain that a reader takes to be among the `chosen` ones.

        The source accepts unknown labels and infinities, and a rule that is silent about a feature,
        or has no bound on one side, seems to cover them.
        """
        values = self.values
        if not isinstance(values, Range):
            is_free = self.has_every_category and (chosen == self.cells).all()
            beyond = [self.unknown_cell] if is_free and self.unknown_cell else []
        elif values.whole or not values.cells[1:].any():
            beyond = []
        else:
            feature, (first, last) = values.feature, 1 + np.flatnonzero(values.cells[1:])[[0, -1]]
            beyond = []
            if chosen[first] and (feature.lowest, values.low) == (-math.inf, -FLOAT64_MAX):
                beyond.append(1)
            if chosen[last] and (feature.highest, values.high) == (math.inf, FLOAT64_MAX):
                beyond.append(1 + int(feature.cuts.searchsorted(math.inf)))
        return [cell for cell in beyond if not chosen[cell]]

    @cached_property
    def cells(self) -> Bools:
        """Per cell: whether it holds one of the values."""
        cells = self.values.cells.copy()
        cells[self.cell] = True
        return cells

    def holds(self, number: float) -> bool:
        """Whether a number is one of the values."""
        values = self.values
        if self.cell != MISSING and number == float(self.own):
            return True
        if isinstance(values, Choices):
            return number in values.values
        return bool(values.holds(number))

    @property
    def has_amount(self) -> bool:
        """Whether the row's value is neither missing nor a special code."""
        return self.cell != MISSING and self.typed_own not in self.values.codes

    @cached_property
    def code_cells(self) -> dict[float, int]:
        """Of a range: the cell of each special code."""
        codes = self.values.codes if isinstance(self.values, Range) else ()
        cells = self.values.feature.encode(np.array(codes)).tolist() if codes else []
        return dict(zip(codes, cells, strict=True))

    @cached_property
    def apart(self) -> Bools:
        """The cells that no interval runs through: missing, and codes beyond all amounts."""
        apart = np.arange(len(self.cells)) == MISSING
        if self.code_cells:
            first, last = 1 + np.flatnonzero(np.less_equal(*self.ends))[[0, -1]]
            apart[:first] = apart[last + 1 :] = True
        return apart

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:
        """Of a numeric feature, per cell from 1 on: its least and greatest value, but no code."""
        if isinstance(self.values, Range):
            least, greatest = (each.copy() for each in self.values.amount_ends)
        else:
            least = np.full(len(self.cells) - 1, np.inf)
            greatest = -least
            for cell, inside in self.values.by_cell.items():
                least[cell - 1], greatest[cell - 1] = min(inside), max(inside)
        if self.has_amount:
            at, own = self.cell - 1, float(self.own)
            known = (least[at], greatest[at]) if least[at] <= greatest[at] else ()
            least[at], greatest[at] = min((own, *known)), max((own, *known))
        return least, greatest

    @cached_property
    def nearest_first(self) -> Longs:
        """The cells by the distance of their values from the row's: its own first, missing last."""
        cells = np.flatnonzero(self.cells)
        cells = cells[(cells != self.cell) & (cells != MISSING)]
        distance = np.zeros(len(cells))
        if self.is_numeric:
            least, greatest = (each[cells - 1] for each in self._natural_ends)
            with np.errstate(over="ignore", invalid="ignore"):
                distance = np.maximum(least - self._origin, self._origin - greatest)
        elif isinstance(self.own, Real) and self.cell != MISSING:
            labels = [self.value_in(cell) for cell in cells.tolist()]
            if all(isinstance(label, Real) for label in labels):
                distance = np.abs(np.array(labels, dtype=np.float64) - float(self.own))
        cells = np.append(self.cell, cells[np.argsort(distance, kind="stable")])
        return np.append(cells, MISSING) if self.values.missing and self.cell != MISSING else cells

    @cached_property
    def last_resorts(self) -> tuple[Bools, Bools, Bools]:
        """Cells that an example avoids: missing, codes, and fractions where all data is whole.

        A cell so narrow that it holds no float32 counts as a fraction.
        """
        missing, codes, fractions = np.zeros((3, len(self.cells)), dtype=np.bool_)
        missing[MISSING] = self.values.missing
        for cell in self.code_cells.values():
            codes[cell] = self.ends[0][cell - 1] > self.ends[1][cell - 1]
        if isinstance(self.values, Range) and self.values.looks_whole:
            fractions[1:] = np.ceil(self.ends[0]) > np.floor(self.ends[1])
        if isinstance(self.values, Range):  # two members' cuts at one place can leave a sliver
            least, greatest = self.ends
            is_odd = self.is_single | (np.ceil(least) > np.floor(greatest))
            fractions[1:] |= is_odd & (floor32(greatest) < least)
        missing[self.cell] = codes[self.cell] = fractions[self.cell] = False
        return missing, codes, fractions

    def value_in(self, cell: int) -> Any:
        """The value of a cell to put in an example: near the row's own, and short to write."""
        if cell == self.cell:
            return self.shown_own
        if cell == MISSING:
            return math.nan
        if isinstance(self.values, Choices):
            inside = self.values.by_cell[cell]
            if self.is_numeric:
                return min(inside, key=lambda value: abs(float(value) - self._origin))
            return inside[0]
        least, greatest = (float(each[cell - 1]) for each in self._natural_ends)
        if self.values.pieces:
            least, greatest = self._nearest_span(self.values, cell)
        if self._origin < least:
            end, toward = least, greatest
        elif self._origin > greatest:
            end, toward = greatest, least
        else:  # the row's value is missing
            end, toward = self._origin, least
        value = short_value(self.values.feature, end, toward, self.is_single)
        return int(value) if self.is_whole else value

    @property
    def shown_own(self) -> Any:
        """The row's value in its column's type, which a Series of mixed columns forgets."""
        if self.cell == MISSING:
            return math.nan
        own = plain(self.own)
        return int(own) if self.is_whole and isinstance(own, float) and own.is_integer() else own

    def _nearest_span(self, values: Range, cell: int) -> tuple[float, float]:
        """The ends of a cell's run of numbers that is nearest to the row's. A code comes last."""
        least, greatest, cells = values.spans(with_codes=self.last_resorts[1][cell])
        least, greatest = least[cells == cell], greatest[cells == cell]
        at = np.maximum(least - self._origin, self._origin - greatest).argmin()
        low, high = float(least[at]), float(greatest[at])
        is_whole = values.looks_whole and np.ceil(low) <= high
        return (float(np.ceil(low)), float(np.floor(high))) if is_whole else (low, high)

    @cached_property
    def _natural_ends(self) -> tuple[Floats, Floats]:
        """`ends`, but whole where the data is all whole and the cell has such a number."""
        least, greatest = self.ends
        if not (isinstance(self.values, Range) and self.values.looks_whole):
            return least, greatest
        keep = self.last_resorts[2][1:]
        return np.where(keep, least, np.ceil(least)), np.where(keep, greatest, np.floor(greatest))

    @cached_property
    def _origin(self) -> float:
        """Where distances are measured from: for a missing value, the middle of the cuts."""
        if self.cell != MISSING:
            return float(self.own)
        feature = self.values.feature
        assert isinstance(feature, NumericFeature)
        cuts = learnt_cuts(feature)
        middle = float(cuts[len(cuts) // 2]) if len(cuts) else 0.0
        is_whole = isinstance(self.values, Range) and (self.values.whole or self.values.looks_whole)
        return float(math.floor(middle)) if is_whole else middle

"""What a rule says about one feature: an interval or a set of categories, and missing or not."""

import math
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from whyproof.errors import BadValue
from whyproof.model.arrays import Bools
from whyproof.model.domain import Choices, plain
from whyproof.model.features import MISSING, Feature, NumericFeature, as_numbers, factorize
from whyproof.model.rows import Column
from whyproof.reasons.rules.cell_values import CellValues
from whyproof.reasons.rules.decimals import short_end


@dataclass(frozen=True)
class Interval:
    """The domain's numbers from `low` to `high`, both included, and missing if `missing`.

    Attributes
    ----------
    low, high
        Exact, and infinite where the domain has nothing further. They cross if no number is in.
    short_low, short_high
        The same, rounded inwards for people to read.
    whole
        Whether the domain has only whole numbers.
    codes
        The domain's special codes that are in too. A bound is finite if any code lies beyond it.
    """

    low: float
    high: float
    missing: bool
    short_low: float
    short_high: float
    whole: bool
    _options: CellValues | None = field(default=None, repr=False, compare=False)
    codes: tuple[float, ...] = ()

    def __contains__(self, value: object) -> bool:
        if pd.isna(value) is True:
            return self.missing
        if not isinstance(value, Real | Decimal | np.bool_):
            return False
        if self.codes and float(str(value) if type(value) is np.float32 else value) in self.codes:
            return True
        is_inside = self.low <= float(value) <= self.high
        return is_inside and (self._options is None or bool(self._options.holds(float(value))))

    def matches(self, name: str, column: Column) -> Bools:
        """Whether each value of the column with this name is in."""
        numbers = as_numbers(name, column)
        matches = (self.low <= numbers) & (numbers <= self.high)
        if (options := self._options) is not None:
            own = [] if options.cell == MISSING else [float(options.own)]
            if isinstance(options.values, Choices):
                matches &= np.isin(numbers, [*options.values.values, *own])
            else:
                matches &= options.values.holds(numbers) | np.isin(numbers, own)
        if self.codes:  # a float32 column holds them rounded
            codes = np.array(self.codes, np.float32 if column.dtype == np.float32 else np.float64)
            matches |= np.isin(numbers, codes)
        return matches | (np.isnan(numbers) & self.missing)

    def to_dict(self) -> dict[str, Any]:
        """The condition as JSON data: the short bounds, and `None` where there is none."""
        codes = [int(code) if self.whole else code for code in self.codes]
        others = {"missing": self.missing} | ({"codes": codes} if codes else {})
        if self.low > self.high:
            return {"values": [], **others}
        low, high = (
            None if math.isinf(end) else int(end) if self.whole and end.is_integer() else end
            for end in (self.short_low, self.short_high)
        )
        return {"low": low, "high": high, "whole": self.whole, **others}


@dataclass(frozen=True)
class Categories:
    """The labels in `values`, and missing if `missing`. `excluded` are the domain's others.

    Attributes
    ----------
    rest
        Which labels are in if they are not `excluded`: "all" that the source accepts, all that are
        "known" to the model, or only those "listed", where the user has narrowed the domain.
    """

    values: tuple[Hashable, ...]
    excluded: tuple[Hashable, ...]
    missing: bool
    rest: Literal["all", "known", "listed"]
    _feature: Feature | None = field(default=None, repr=False, compare=False)

    def __contains__(self, value: object) -> bool:
        if pd.isna(value) is not True:
            return value in self.values
        if self._feature is None:
            return self.missing
        # To a Pipeline's steps, None can be a label of its own, and pd.NA an error.
        with suppress(BadValue):
            if self._feature.encode(np.array([value], dtype=object))[0] == MISSING:
                return self.missing
        return value is None and None in self.values

    def matches(self, name: str, column: Column) -> Bools:
        """Whether each value of the column with this name is in."""
        positions, labels = factorize(name, column)
        matches = np.array([*(label in self for label in labels), np.nan in self]).take(positions)
        if column.dtype == object:  # where None and NaN can differ
            gaps = np.flatnonzero((positions < 0) | (not labels))
            kinds = list(map(type, column[gaps]))
            examples = dict(zip(kinds, column[gaps], strict=True))
            is_in = {kind: gap in self for kind, gap in examples.items()}
            matches[gaps] = list(map(is_in.__getitem__, kinds))
        return matches

    def to_dict(self) -> dict[str, Any]:
        """The condition as data."""
        values, excluded = list(self.values), list(self.excluded)
        return {"values": values, "excluded": excluded, "missing": self.missing, "rest": self.rest}


Condition = Interval | Categories


def condition(options: CellValues, chosen: Bools) -> Condition:
    """The `chosen` cells as values. For a numeric feature they skip none of the domain's."""
    missing = bool(chosen[MISSING])
    values = options.values
    if isinstance(values, Choices) and not options.is_interval:
        labels = dict(zip(map(plain, values.values), values.value_cells, strict=True))
        if options.cell != MISSING:
            labels.setdefault(options.shown_own, options.cell)
        inside = tuple(label for label, cell in labels.items() if chosen[cell])
        outside = tuple(label for label, cell in labels.items() if not chosen[cell])
        return Categories(inside, outside, missing, _rest(options, chosen), values.feature)
    least, greatest = options.ends
    has_amounts, whole = least <= greatest, options.is_whole
    cells = np.flatnonzero(chosen[1:] & has_amounts)
    codes = tuple(code for code, cell in options.code_cells.items() if chosen[cell])
    if len(cells) == 0:
        return Interval(math.inf, -math.inf, missing, math.inf, -math.inf, whole, options, codes)
    assert isinstance(values.feature, NumericFeature)
    low, high = float(least[cells[0]]), float(greatest[cells[-1]])
    # Rounding stops at the row's value, or without one, at the other end.
    own = float(options.own) if options.has_amount else None
    short_low = short_end(values.feature, low, high if own is None else own, options.is_single)
    short_high = short_end(
        values.feature, high, short_low if own is None else own, options.is_single
    )
    if low == high:
        return Interval(low, high, missing, low, high, whole, options, codes)
    if not has_amounts[: cells[0]].any() and all(code > low for code in options.code_cells):
        low = short_low = -math.inf
    if not has_amounts[cells[-1] + 1 :].any() and all(code < high for code in options.code_cells):
        high = short_high = math.inf
    return Interval(low, high, missing, short_low, short_high, whole, options, codes)


def only(number: float) -> Interval:
    """The condition that a column which is no feature has just this number."""
    return Interval(number, number, False, number, number, False, None)


def _rest(options: CellValues, chosen: Bools) -> Literal["all", "known", "listed"]:
    if not options.has_every_category:
        return "listed"
    return "all" if options.unknown_cell is None or chosen[options.unknown_cell] else "known"

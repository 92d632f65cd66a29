"""The conditions that a rule of thumb may use, each with the set of search rows that meet it.

A number offers bounds at its quantiles, each moved to the roundest number nearby, and one just
beyond the row's own value. A label offers sets that hold the row's own, and grow by the labels
whose rows most often get the row's prediction. Sets of rows are bitsets.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyproof.errors import BadValue
from whyproof.model.arrays import Bools, Floats, Longs, Words
from whyproof.model.domain import plain
from whyproof.model.features import MISSING, Feature, as_numbers
from whyproof.model.floats import FLOAT32_MAX
from whyproof.model.graphs import pack_cells
from whyproof.model.rows import WHOLE_FLOATS, Column, numpy_type
from whyproof.reasons.rules.conditions import Categories, Condition, Interval
from whyproof.reasons.rules.decimals import shortest

#: Bounds lie at so many quantiles of the rows, and at half as many of the distinct values, which
#: gives some to a long tail too.
QUANTILES = 32
#: A set of labels is short enough to read if it names at most so many, as members or as exceptions.
MOST_LABELS = 4
#: The bound beyond the row's own value goes at most this share of the way to the next one.
OWN_SLACK = 0.1
ANY = -math.inf, math.inf


class Bound(NamedTuple):
    """The numbers from `low` to `high`, and missing if `missing`. They cross if no number is in."""

    low: float
    high: float
    missing: bool


class LabelSet(NamedTuple):
    """Some labels, and missing if `missing`."""

    labels: tuple[Hashable, ...]
    missing: bool


class Offer(NamedTuple):
    """What one feature offers: `tests` that the row meets, and a line of `rows` for each."""

    tests: list[Any]
    rows: Words


class NumberColumn:
    """A column of numbers in the search rows.

    No bound reaches beyond the ends of the `amounts`, where a domain has its special codes. A row
    with such a value gets the condition that it is just that. "At least 4" prints as "> 3" only if
    the `other_rows`, which measure the rule, have no fractions either.
    """

    def __init__(
        self, name: str, column: Column, other_rows: Column, amounts: tuple[float, float]
    ) -> None:
        self._name, self._numbers, self._amounts = name, as_numbers(name, column), amounts
        self._is_single = numpy_type(column.dtype) == np.float32
        least, greatest = self._exact(*amounts)
        searched, measured = (
            numbers[np.isfinite(numbers) & (least <= numbers) & (numbers <= greatest)]
            for numbers in (self._numbers, as_numbers(name, other_rows))
        )
        finite = np.sort(searched)
        self._values = values = np.unique(finite)
        known = np.concatenate([values, measured])
        self._is_whole = bool((known == known.round()).all() and (abs(known) < WHOLE_FLOATS).all())
        self._gaps = pack_cells(np.isnan(self._numbers))
        marks = np.unique([*_marks(finite, QUANTILES), *_marks(values, QUANTILES // 2)])
        marks = values if len(values) <= QUANTILES else marks
        # Each bound parts two neighbouring values, and is the roundest number that does.
        below = np.unique(values.searchsorted(marks, "right")) - 1
        above = below if self._is_whole else np.unique(values.searchsorted(marks, "left")) - 1
        highs = [self._high_after(at) for at in below.tolist() if 0 <= at < len(values) - 1]
        lows = [self._low_after(at) for at in above.tolist() if 0 <= at < len(values) - 1]
        self._highs, self._lows, self._has_gaps = highs, lows, bool(self._gaps.any())
        self._bounds = [*(Bound(amounts[0], high, False) for high in highs)]
        self._bounds += [Bound(low, amounts[1], False) for low in lows]
        self._rows = self._meeting(self._bounds)

    def offer(self, own: Column, agrees: Bools) -> Offer:
        """The bounds that the only value of `own` meets."""
        value = as_numbers(self._name, own).item()
        if math.isnan(value):
            tests = [
                Bound(math.inf, -math.inf, True),
                *(b._replace(missing=True) for b in self._bounds),
            ]
            return Offer(tests, np.vstack([self._gaps, self._rows | self._gaps]))
        least, greatest = self._amounts
        if not least <= self._typed(value) <= greatest:
            code = [Bound(self._typed(value), self._typed(value), False)]
            return Offer(code, self._meeting(code))
        # The value meets the last of the upper bounds, and the first of the lower ones behind them.
        above, below = bisect_left(self._highs, value), bisect_right(self._lows, value)
        met = slice(above, len(self._highs) + below)
        tests, rows = self._bounds[met], self._rows[met]
        high = self._highs[above] if above < len(self._highs) else math.inf
        tight = self._around(value, self._lows[below - 1] if below else -math.inf, high)
        if self._amounts != ANY or self._has_gaps:
            tight.append(Bound(least, greatest, False))
        if tight:
            tests, rows = tests + tight, np.concatenate([rows, self._meeting(tight)])
        if self._has_gaps:
            tests += [Bound(low, high, True) for low, high, _ in tests]
            rows = np.concatenate([rows, rows | self._gaps])
        return Offer(tests, rows)

    def condition(self, tests: list[Bound], own: Column) -> Condition:
        """All the tests together."""
        low, high = max(each.low for each in tests), min(each.high for each in tests)
        value = float(as_numbers(self._name, own)[0])
        is_whole = self._is_whole and (not math.isfinite(value) or value.is_integer())
        missing = all(each.missing for each in tests)
        return Interval(*self._exact(low, high), missing, low, high, is_whole)

    def _around(self, value: float, low: float, high: float) -> list[Bound]:
        """A bound on each side of a value, closer to it than those that all rows share."""
        if not len(self._values) or not math.isfinite(value):
            return []
        high, low = min(high, self._values.item(-1)), max(low, self._values.item(0))
        (least, greatest), bounds = self._amounts, []
        if high > value:
            bounds.append(Bound(least, min(_roundest(value, high), greatest), False))
        if low < value:
            step = int(self._is_whole and value.is_integer())  # printed as "> low - 1"
            own = -(_roundest(step - value, step - low) - step)
            bounds.append(Bound(max(own, least), greatest, False))
        return bounds

    def _high_after(self, at: int) -> float:
        value, following = map(self._typed, self._values[at : at + 2])
        return shortest(
            value, following - 1 if self._is_whole else math.nextafter(following, value)
        )

    def _low_after(self, at: int) -> float:
        if self._is_whole:
            return self._high_after(at) + 1
        value, following = map(self._typed, self._values[at : at + 2])
        return shortest(math.nextafter(value, following), following)

    def _typed(self, value: float) -> float:
        return float(str(np.float32(value))) if self._is_single else float(value)

    def _exact(self, low: float, high: float) -> tuple[float, float]:
        """A float32 that prints as a bound meets it, on whichever side of it the float lies."""
        if not self._is_single or low > high:
            return low, high
        low32, high32 = (
            float(np.float32(b)) if 1e-37 < abs(b) < FLOAT32_MAX else b for b in (low, high)
        )
        return min(low, low32), max(high, high32)

    def _meeting(self, bounds: list[Bound]) -> Words:
        ends = np.array([self._exact(each.low, each.high) for each in bounds]).reshape(-1, 2)
        return pack_cells((ends[:, :1] <= self._numbers) & (self._numbers <= ends[:, 1:]))


class LabelColumn:
    """A column of labels in the search rows. Missing counts as one more label, the last.

    A set that is given by its exceptions also holds the labels that only the `other_rows` have,
    since its reader takes it to. None is missing, unless the model's `feature` tells the two apart.
    """

    def __init__(self, column: Column, other_rows: Column, feature: Feature | None) -> None:
        self._minds_none = feature if feature is not None and _is_none_a_label(feature) else None
        codes, self._labels = self._factorized(column)
        self._codes = np.where(codes < 0, len(self._labels), codes)
        self._counts = np.bincount(self._codes, minlength=len(self._labels) + 1)
        self._known = {*self._labels, *self._factorized(other_rows)[1]}

    def offer(self, own: Column, agrees: Bools) -> Offer:
        """The sets that hold the only label of `own`."""
        label, missing = plain(own[0]), len(self._labels)
        is_missing = pd.isna(label) is True and not (label is None and self._minds_none)
        if not is_missing and label not in self._labels:
            return Offer([], pack_cells(np.empty((0, len(self._codes)), dtype=np.bool_)))
        first = missing if is_missing else self._labels.index(label)
        # Two rows of the overall rate keep a rare label from leading by chance.
        hits = np.bincount(self._codes, agrees, len(self._counts))
        rates = (hits + 2 * agrees.mean()) / (self._counts + 2)
        order = [at for at in np.argsort(-rates, kind="stable").tolist() if self._counts[at]]
        order = [first, *(at for at in order if at != first)]
        sizes = [n for n in range(1, len(order)) if min(n, len(order) - n) <= MOST_LABELS]
        places = np.zeros(len(self._counts), dtype=np.int64)
        places[order] = np.arange(len(order))
        sets = (order[:size] for size in sizes)
        tests = [
            LabelSet(tuple(self._labels[at] for at in s if at != missing), missing in s)
            for s in sets
        ]
        return Offer(tests, pack_cells(places[self._codes] < np.array(sizes)[:, None]))

    def condition(self, tests: list[LabelSet], own: Column) -> Condition:
        """All the tests together: the smallest set, since each holds the smaller ones."""
        inside = min(tests, key=lambda each: len(each.labels) + each.missing)
        members = set(inside.labels)
        if len(members) > MOST_LABELS:
            members |= self._known.difference(self._labels)
        values, others = (tuple(sorted(each, key=str)) for each in (members, self._known - members))
        return Categories(values, others, inside.missing, "known", self._minds_none)

    def _factorized(self, column: Column) -> tuple[Longs, list[Hashable]]:
        """Each value's position among the distinct labels, or -1 if missing, and those labels."""
        codes, distinct = pd.factorize(column)
        labels = [plain(label) for label in distinct]
        if self._minds_none and column.dtype == object:
            is_none = np.array([value is None for value in column])
            return np.where(is_none, len(labels), codes), labels + [None] * bool(is_none.any())
        return codes, labels


def _is_none_a_label(feature: Feature) -> bool:
    try:
        return bool(feature.encode(np.array([None]))[0] != MISSING)
    except BadValue:
        return False


def _marks(ordered: Floats, count: int) -> list[float]:
    """The roundest number near each of `count` quantiles."""
    edges = ordered[np.linspace(0, len(ordered) - 1, count + 1).astype(int)] if len(ordered) else []
    return [shortest(float(low), float(high)) for low, high in pairwise(edges)]


def _roundest(value: float, toward: float) -> float:
    return shortest(float(value), float(value + OWN_SLACK * (toward - value)))

"""A column's values as the mixture sees them: a state, and for most numbers a normal score.

A state is one frequent value, "missing", or the rest. A number among the rest also has a score: the
standard normal quantile of its rank. So skew and outliers do not matter, and a spike, such as the
zeros in a column of amounts, stays a spike. A draw is always a value that some row holds.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from whyproof.model.arrays import Bools, Floats, Ints, Longs
from whyproof.model.blackbox import BlackBox
from whyproof.model.features import NumericFeature, as_numbers, factorize
from whyproof.model.model import Model
from whyproof.model.rows import Column, Rows

#: The state of a value that tells nothing, and the row of the state that has many values.
NO_STATE = NO_ROW = -1
#: A column of at most so many distinct numbers has a state for each.
FEW_NUMBERS = 10
#: In any other, a number needs this share of the rows for a state of its own, and to be no hump.
SPIKE_SHARE = 0.1
#: A hump lies midway between two numbers that each have at least this share of its rows.
HUMP_SIDES = 0.25
#: A label or a spike needs so many rows for a state of its own, and a column has so many at most.
FEWEST_OF_STATE, MOST_STATES = 5, 256
#: The rest is looked up in a table of so many places, for scores from `-SCORE_LIMIT` up to it.
PLACES, SCORE_LIMIT = 2048, 4.1

NumberReader = Callable[[Column], Floats]


class ColumnScale:
    """The states and scores of one column. Without `read_numbers`, its values are labels.

    Attributes
    ----------
    state_rows
        Per state: a row that holds its value, or `NO_ROW` for the rest.
    rest_rows
        Per place: a row of the rest. Places are evenly spaced scores, or else equally likely.
    """

    def __init__(self, name: str, column: Column, read_numbers: NumberReader | None) -> None:
        self._name, self._read_numbers = name, read_numbers
        values = column if read_numbers is None else read_numbers(column)
        positions, labels = factorize(name, values)
        present = np.flatnonzero(positions >= 0)
        _, first, counts = np.unique(positions[present], return_index=True, return_counts=True)
        own = self._with_own_state(values[present[first]], counts)
        self._state_of: dict[Hashable, int] = dict.fromkeys(labels, len(own))
        self._state_of |= {labels[at]: state for state, at in enumerate(own.tolist())}
        rest, gaps = present[~np.isin(positions[present], own)], np.flatnonzero(positions < 0)
        rows = [*present[first[own]], *[NO_ROW][: len(rest)], *gaps[:1]]
        self.state_rows = np.array(rows, dtype=np.int64)
        self._rest, self._missing = len(own), len(rows) - 1 if len(gaps) else NO_STATE
        self.has_scores = read_numbers is not None and len(rest) > 0
        shares = (np.arange(PLACES) + 0.5) / PLACES
        if self.has_scores:
            rest = rest[values[rest].argsort(kind="stable")]
            self._sorted, shares = values[rest], ndtr((2 * shares - 1) * SCORE_LIMIT)
            self._state_of = {labels[at]: state for state, at in enumerate(own.tolist())}
        places = (shares * len(rest)).astype(np.int64)
        self.rest_rows = rest[places] if len(rest) else places

    def _with_own_state(self, distinct: Any, counts: Longs) -> Longs:
        """Which of the distinct values get a state of their own."""
        least: float = FEWEST_OF_STATE
        if len(counts) <= FEW_NUMBERS:
            least = 1
        elif self._read_numbers is not None:
            least = max(least, SPIKE_SHARE * counts.sum())
            counts = np.where(_is_hump(distinct, counts), 0, counts)
        frequent = np.argsort(-counts, kind="stable")[:MOST_STATES]
        return frequent[counts[frequent] >= least]

    @property
    def is_constant(self) -> bool:
        """Whether all rows have one value, so that knowing it tells nothing."""
        return len(self.state_rows) == 1 and self.state_rows[0] != NO_ROW

    def encode(self, column: Column, within_ties: Floats | float = 0.5) -> tuple[Ints, Floats]:
        """Each value's state, and its score or NaN.

        `within_ties` is where a number stands among those that equal it, from 0 to 1. A number
        beyond all those of the fit scores like the last one.
        """
        scores = np.full(len(column), np.nan)
        if self.is_constant:
            return np.zeros(len(column), dtype=np.int32), scores
        values = column if self._read_numbers is None else self._read_numbers(column)
        positions, labels = factorize(self._name, values)
        states = np.array([*map(self._state, labels), self._missing], dtype=np.int32)[positions]
        if self.has_scores:
            below, upto = (
                self._sorted.searchsorted(values),
                self._sorted.searchsorted(values, "right"),
            )
            count = len(self._sorted)
            ranks = (below + within_ties * (upto - below)).clip(0.5, count - 0.5)
            scores = np.where(states == self._rest, ndtri(ranks / count), np.nan)
        return states, scores

    def _state(self, value: Hashable) -> int:
        """A new label tells nothing. Among few numbers, a new one counts as the nearest."""
        if (state := self._state_of.get(value)) is not None:
            return state
        if self.has_scores:
            return self._rest
        if self._read_numbers is None:
            return NO_STATE
        known = np.array(list(self._state_of), dtype=np.float64)
        nearest = known[np.abs(known / 2 - np.array(value) / 2).argmin()]
        return self._state_of[nearest]


def column_scales(model: Model | BlackBox, rows: Rows) -> list[ColumnScale]:
    """The scale of each feature. A column that a Pipeline never reads counts as all missing."""
    scales = []
    for at, name in enumerate(model.feature_names):
        column = rows.columns[at]
        reader: NumberReader | None = None
        if isinstance(model, BlackBox):
            reader = partial(as_numbers, name) if _holds_numbers(column) else None
        elif (feature := model.features[at]).is_ignored:
            column = np.full(len(rows), np.nan)
        elif isinstance(feature, NumericFeature):
            reader = feature.numbers
        scales.append(ColumnScale(name, column, reader))
    return scales


def _is_hump(numbers: Floats, counts: Longs) -> Bools:
    """Which distinct numbers are like the middle of a count, and so better known by their rank."""
    order, is_hump = numbers.argsort(), np.zeros(len(numbers), dtype=np.bool_)
    with np.errstate(over="ignore", invalid="ignore"):
        steps, heights = np.diff(numbers[order]), counts[order]
        is_midway = np.abs(steps[1:] - steps[:-1]) < 0.1 * steps[1:]
    has_sides = np.minimum(heights[:-2], heights[2:]) >= HUMP_SIDES * heights[1:-1]
    is_hump[order[1:-1]] = is_midway & has_sides
    return is_hump


def _holds_numbers(column: Column) -> bool:
    kinds = "integer", "floating", "mixed-integer-float", "decimal", "boolean"
    return pd.api.types.infer_dtype(column) in kinds

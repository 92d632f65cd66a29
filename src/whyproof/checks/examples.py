"""Counterexamples that a person can believe: rows of `data`, or else points near one."""

import threading
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyproof.checks.claims import POINTS_PER_SLICE, Claim
from whyproof.checks.conditions import contains
from whyproof.model.arrays import Bools, Cells, Longs
from whyproof.model.domain import Domain, Values
from whyproof.model.features import MISSING
from whyproof.model.rows import Column, Rows
from whyproof.reasons.rules.cell_values import CellValues
from whyproof.runtime.deadline import Deadline

#: Before any search, rows of `data` are examined for about so many evaluations.
FIRST_POINTS = 2048


class Example(NamedTuple):
    """A counterexample to a claim, as cells and as values for each point.

    `row` is the position in `data` of the row that it was made from. `changed` has the values in
    which the nearest of its points differs from that row, by the features' positions. It
    `is_from_data` if it was found by examining that row.
    """

    claim: Claim
    points: Cells
    values: list[list[Any]]
    row: int | None
    changed: dict[int, Any]
    is_from_data: bool = True


class DataRows:
    """The rows of `data` that lie in a claim's domain, examined in order and only as needed.

    `claim_for` gives the claim in a view that has a cell for each value of some rows.
    """

    def __init__(self, data: Rows, domain: Domain, claim_for: Callable[[Rows], Claim]) -> None:
        self.data, self._domain, self._claim_for = data, domain, claim_for
        self._examined, self._failed = 0, 0
        self._first: tuple[int, Cells] | None = None
        self._lock = threading.Lock()  # threads may share a result, which counts on first use

    @cached_property
    def positions(self) -> Longs:
        """Where those rows are in `data`."""
        return np.flatnonzero(reduce(np.logical_and, _inside(self._domain, self.data)))

    def glance(self, claim: Claim, deadline: Deadline) -> Example | None:
        """A counterexample among the first few rows of `data`, at a small fixed cost."""
        head = self.data.take(slice(FIRST_POINTS // claim.effort + 1))
        return DataRows(head, self._domain, self._claim_for).example(deadline)

    def example(self, deadline: Deadline) -> Example | None:
        """A counterexample that holds a row. Raises `TimeLimit`."""
        with self._lock:
            for _ in self._blocks(deadline) if self._first is None else ():
                if self._first is not None:
                    break
        if self._first is None:
            return None
        position, points = self._first
        return ordinary(self._claim, points, self.data, position)

    def count(self, deadline: Deadline) -> int:
        """The rows at which the claim fails. Raises `TimeLimit`."""
        with self._lock:
            for _ in self._blocks(deadline):
                pass
        return self._failed

    @cached_property
    def _claim(self) -> Claim:
        return self._claim_for(self.data.take(self.positions))

    def _blocks(self, deadline: Deadline) -> Iterator[None]:
        while self._examined < len(self.positions):
            claim, start = self._claim, self._examined
            size = min(max(start, FIRST_POINTS // claim.effort + 1), POINTS_PER_SLICE)
            positions = self.positions[start : start + size]
            found = claim.examine(claim.view.model.encode(self.data.take(positions)), deadline)
            if found and self._first is None:  # one without missing values, if there is any
                at = min(found, key=lambda at: (int((found[at] == MISSING).sum()), at))
                self._first = int(positions[at]), found[at]
            self._examined, self._failed = start + len(positions), self._failed + len(found)
            yield


def nearest_row(claim: Claim, points: Cells, data: Rows, domain: Domain) -> int:
    """The row of `data` that shares most cells with a counterexample, within the `domain`."""
    shared = np.zeros(len(data))
    for at in np.flatnonzero(claim.view.model.is_tested).tolist():
        column = data.columns[at]
        feature, (rows,) = claim.view.model.features[at], np.nonzero(contains(domain[at], column))
        apart = abs(feature.encode(column[rows]) - points[0, at])
        shared[rows] += (apart == 0) - apart / feature.cell_count
    return int((shared + sum(_inside(domain, data)) * len(domain)).argmax())


def ordinary(claim: Claim, points: Cells, data: Rows | None, row: int | None) -> Example:
    """The counterexample, with each feature in turn brought as near to a row as it can be."""
    view, points = claim.view, points.copy()
    options = [view.options(at) for at in range(len(view.domain))]
    is_own = np.zeros(len(options), np.bool_)
    if data is not None and row is not None:
        own = data.take(slice(row, row + 1))
        is_own = np.concatenate([*_inside(view.domain, own)])
        for at, value in enumerate(own.values(0)[: len(options)]):
            cell = _cell_of(view.domain[at], own.columns[at], bool(is_own[at]))
            options[at] = (view.options if is_own[at] else view.options_near)(at, value, cell)
    for at, each in enumerate(options):
        for sides in ([0], [1]) if at in claim.varied else (slice(None),):
            if (points[sides, at] != each.cell).any() or not is_own[at]:
                way = _way(each, view.domain[at].cells, bool(is_own[at]))
                trials = np.tile(points, (len(way), 1, 1))
                trials[:, sides, at] = way[:, None]
                if (refutes := claim.judge(trials)).any():
                    points = trials[refutes.argmax()]
    values = [[o.value_in(c) for o, c in zip(options, p.tolist(), strict=True)] for p in points]
    is_kept = is_own & (points == [each.cell for each in options])
    nearest = int(is_kept.sum(axis=1).argmax())
    changed = {at: values[nearest][at] for at in np.flatnonzero(~is_kept[nearest]).tolist()}
    return Example(claim, points, values, row, changed)


def _way(options: CellValues, allowed: Bools, is_own: bool) -> Longs:
    """The domain's cells, nearest first. Odd ones such as missing are last, unless a row's own."""
    way = options.nearest_first
    way = way[allowed[way]]
    is_odd = np.any(options.last_resorts, axis=0)
    is_odd[MISSING] |= not is_own
    return way[is_odd[way].argsort(kind="stable")]


def _cell_of(values: Values, column: Column, is_inside: bool) -> int:
    """The cell of a row's value. For one outside the domain, only whether it is missing counts."""
    return int(values.feature.encode(column)[0]) if is_inside else int(not pd.isna(column[0]))


def _inside(domain: Domain, rows: Rows) -> Iterator[Bools]:
    """For one feature at a time: whether each row's value is in the domain."""
    return (contains(values, rows.columns[at]) for at, values in enumerate(domain))

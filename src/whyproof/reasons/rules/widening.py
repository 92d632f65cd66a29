"""From a reason to a rule: each feature's cells are widened while no witness gets in.

The box of a reason holds no witness. With the other features as they are, each further cell of one
feature either lets a witness in or does not, whatever its other cells do. So a bound is the nearest
cell that does, which one search with costs finds. Features are widened in turn, each within the
widened box of those before it, and no condition can grow afterwards because the box only gets
larger.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Cells, Longs
from whyproof.prover.box import NONE, Box
from whyproof.prover.cell_costs import CellCosts
from whyproof.reasons.row_query import RowQuery
from whyproof.reasons.rules.cell_values import CellValues

#: With more ways than this, each of one cell, a witness is tried in all of them.
FEW_WAYS = 3


def widen(query: RowQuery, box: Box, values: Mapping[int, CellValues]) -> tuple[Box, bool]:
    """Grow the witness-free `box` in each feature of `values`, and say whether time sufficed."""
    last = query.row.copy()
    try:
        for feature, each in values.items():
            box = box.adding(feature, _safe_cells(query, box, feature, each, last))
    except TimeLimit:
        return box, False
    return box, True


def needing_provisos(query: RowQuery, box: Box, values: Mapping[int, CellValues]) -> list[int]:
    """The features whose implied cells (see `CellValues`) would let a witness into the box.

    It is proved that all other features of `values` may take theirs, all at once.
    """
    implied = {at: each.implied_cells(box.cells(at)) for at, each in values.items() if each.is_open}
    implied = {at: cells for at, cells in implied.items() if cells}

    def admits_witness(features: list[int]) -> bool:
        trial = box
        for feature in features:
            trial = trial.adding(feature, implied[feature])
        return query.witness_in(trial) is not None

    harmless: list[int] = []
    with suppress(TimeLimit):
        if not implied or not admits_witness(list(implied)):
            return []
        for feature in implied:
            if not admits_witness([*harmless, feature]):
                harmless.append(feature)
    return [feature for feature in implied if feature not in harmless]


def _safe_cells(query: RowQuery, box: Box, feature: int, values: CellValues, last: Cells) -> Longs:
    """Further cells of a feature that admit no witness. Numbers stay one unbroken run."""
    cells, own = np.flatnonzero(values.cells), values.cell
    others = cells[cells != own]
    numbers, singles = others[~values.apart[others]], others[values.apart[others]]
    if values.is_interval and not values.apart[own]:
        ways = [numbers[numbers < own][::-1], numbers[numbers > own], *singles[:, None]]
        return _before_witnesses(query, box, feature, ways, last)
    safe = _before_witnesses(query, box, feature, list(others[:, None]), last)
    if not values.is_interval:
        return safe
    is_single = values.apart[safe]
    return np.append(safe[is_single], _longest_run(numbers, safe[~is_single]))


def _before_witnesses(
    query: RowQuery, box: Box, feature: int, ways: list[Longs], last: Cells
) -> Longs:
    """The cells of each way up to the first that admits a witness.

    A cell costs its place in its way, and each witness forbids the rest of that way. So this is
    `minimise` for all ways in one search, which saves a proof for each but one. It starts from the
    `last` witness and updates that, since the next is seldom far away.
    """
    places, way_of = np.full((2, box.space.cell_counts[feature]), NONE)
    for number, way in enumerate(ways):
        places[way], way_of[way] = np.arange(len(way)), number
    is_safe, are_singles = places != NONE, len(ways) > FEW_WAYS and places.max() == 0
    if is_safe.any():
        query.deadline.check()
        costs = CellCosts(box.space, {feature: places})
        box = box.where(feature, is_safe)
        for point in query.query.witnesses(box, costs, query.deadline, last):
            rest = ways[way_of[point[feature]]][places[point[feature]] :]
            if are_singles:  # one witness often serves many categories
                left = np.flatnonzero(is_safe)
                rest = query.query.replay.witness_cells(point, feature, left, query.deadline)
            costs.forbid(feature, rest)
            is_safe[rest], last[:] = False, point
    return np.flatnonzero(is_safe)


def _longest_run(cells: Longs, safe: Longs) -> Longs:
    """The longest stretch of `safe` that skips none of `cells`."""
    breaks = np.flatnonzero(np.diff(cells.searchsorted(safe)) > 1) + 1
    return max(np.split(safe, breaks), key=len)

"""A rule's bounds for the numbers that the members of a combination weigh.

On either side of the row's number, each gets a ladder of round *rungs*, whose distances grow by
about a tenth at a time. The rungs are cuts of the row's intervals, so the prover widens the rule as
for any cells. The other features come first. Then the numbers share what room is left: all go as
far as keeps each one's effect on the sums below one level. Last, each goes on as far as it can.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import cast

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools, Floats
from whyproof.model.domain import Range
from whyproof.model.linear.intervals import WIDE, Intervals, OnIntervals, dividers
from whyproof.model.linear.slopes import Slopes
from whyproof.prover.between import BetweenProver
from whyproof.prover.box import Box
from whyproof.reasons.row_query import RowQuery
from whyproof.reasons.rules.cell_values import CellValues
from whyproof.reasons.rules.widening import widen
from whyproof.runtime.deadline import Budget

#: A ladder has so many rungs for each power of ten, and spans so many of those.
RUNGS, POWERS = 24, 4
#: It ends where a sum has moved by this many units: of a margin, or tolerances of a regressor.
FARTHEST = 50.0
#: The parts of the range of a number that is missing in the row.
PARTS = 64
#: Proofs get hard as a bound nears the boundary. This is the work, as a `Budget` counts it, for
#: trying one level, and for the last turn of all numbers together.
WORK_PER_LEVEL, LAST_WORK = 50_000, 500_000

_DISTANCES = 2.0 ** np.arange(-60, 61)


def rungs_of(
    slopes: Slopes, intervals: Intervals, fixed: Bools, tolerance: float | None
) -> dict[int, Floats]:
    """The cuts for each sloped feature that is `fixed`."""
    cuts, own = {}, cast(Floats, intervals.own)
    ranges = [intervals.domain[at] for at in intervals.sloped.tolist()]
    low, high = np.array([(r.low, r.high) if isinstance(r, Range) else (0, 0) for r in ranges]).T
    tried = (own[:, None] + np.append(-_DISTANCES, _DISTANCES)).clip(low[:, None], high[:, None])
    products = slopes.of_points(np.column_stack([own, tried])).values
    moves = abs(products[:, 1:] - products[:, :1]).max(axis=2).reshape(len(own), 2, -1).max(axis=1)
    is_far = (moves >= FARTHEST * (tolerance or 1.0)) | (moves == moves[:, -1:])
    for slope, at in enumerate(intervals.sloped.tolist()):
        if not (fixed[at] and isinstance(ranges[slope], Range)):
            continue
        if np.isnan(own[slope]):
            is_bounded = high[slope] / 2 - low[slope] / 2 < WIDE
            numbers = dividers(low[slope], high[slope], PARTS if is_bounded else 1)
        else:
            numbers = _ladder(own.item(slope), _DISTANCES[is_far[slope].argmax()])
        numbers = numbers[(low[slope] < numbers) & (numbers < high[slope])]
        cuts[at] = np.where(numbers < own[slope], np.nextafter(numbers, -np.inf), numbers)
    return cuts


def widen_on_rungs(
    query: RowQuery, fixed: Bools, values: Mapping[int, CellValues]
) -> tuple[Box, bool]:
    """As `widen`, from the box of a reason."""
    effects = _effects(cast(BetweenProver, query.scope.prover).on, values)
    others = {at: each for at, each in values.items() if at not in effects}
    first, is_widest = widen(query, query.box(~fixed), others)
    levels, deadline = np.unique(np.concatenate([[np.inf], *effects.values()])), query.deadline
    box, safe, unsafe = first, -1, len(levels) - 1
    try:
        while len(effects) > 1 and safe + 1 < unsafe:
            middle, trial, is_safe = (safe + unsafe) // 2, first, False
            for at, moves in effects.items():
                trial = trial.adding(at, moves <= levels[middle])
            query.deadline = Budget(deadline, WORK_PER_LEVEL)
            with suppress(TimeLimit):
                is_safe = query.witness_in(trial) is None
            box, safe, unsafe = (trial, middle, unsafe) if is_safe else (box, safe, middle)
        query.deadline = Budget(deadline, LAST_WORK)
        box, is_finished = widen(query, box, {at: values[at] for at in effects})
    finally:
        query.deadline = deadline
    return box, is_widest and is_finished


def _effects(on: OnIntervals, values: Mapping[int, CellValues]) -> dict[int, Floats]:
    """Per sloped feature and cell: the most that a sum moves on the way there from the row."""
    effects, ends = {}, np.array([on.low.values, on.high.values])
    for first, at in zip(on.intervals.firsts.tolist(), on.intervals.sloped.tolist(), strict=True):
        if (each := values.get(at)) is not None and each.has_amount and each.is_interval:
            own = ends[:, first : first + len(each.cells)]
            moves = abs(own - own[0, each.cell]).max(axis=(0, 2)) * each.cells
            below = np.maximum.accumulate(moves[: each.cell][::-1])[::-1]
            moves = np.append(below, np.maximum.accumulate(moves[each.cell :]))
            effects[at] = np.where(each.cells & ~each.apart, moves, np.inf)
    return effects


def _ladder(own: float, farthest: float) -> Floats:
    """Numbers on both sides, each rounded at the second digit of its distance."""
    distances = farthest * 10.0 ** -(np.arange(RUNGS * POWERS + 1) / RUNGS)
    digits = (1 - np.floor(np.log10(distances))).astype(int).tolist()
    pairs = zip(distances.tolist(), digits, strict=True)
    return np.unique([round(own + sign * far, places) for far, places in pairs for sign in (-1, 1)])

"""The loop of `Query.grow` for one objective, inside one kernel.

Each box differs from the last in one feature, so the climber goes on from where it stands, and the
leaf masks redo only that feature. While the best leaves alone refute the box, runs of features are
freed at once. A box that a few steps of the branch and bound do not settle goes back to the caller.
"""

from typing import NamedTuple

from whyproof.model.arrays import Bools, Cells, Ints, Longs
from whyproof.prover.box import TracedGraphs, first_cell, has, is_free
from whyproof.prover.branch_and_bound import FOUND, NEW, REFUTED, UNSETTLED, BranchAndBound, advance
from whyproof.prover.cell_costs import CostArrays
from whyproof.prover.hill_climbing import HillClimber, may_reach, move
from whyproof.prover.replay import ReplayArrays, is_witness
from whyproof.runtime.jit import entry_point, int64, subroutine

#: The entries of a `cursor`: the next position to decide, the length of the next run to try, or 0
#: once the best leaves no longer refute the box, and how many positions the climber knows as
#: blocked.
AT, STRIDE, KNOWN = range(3)


class Growth(NamedTuple):
    """The arguments and the outcome of `Query.grow`, which all its objectives share.

    A witness blocks its position at once only if the objective `is_alone`. Otherwise another may
    still block an earlier position, whose feature the witness relies on.
    """

    inner: Longs
    outer: Longs
    order: Ints
    blocked: Bools
    witnesses: Cells
    is_alone: bool


@entry_point
def grow(
    traced: TracedGraphs,
    search: BranchAndBound,
    costs: CostArrays,
    replay: ReplayArrays,
    growth: Growth,
    cursor: Longs,
    stop: int,
    visits: int,
) -> int:
    """Decide the positions before `stop`, with so many `visits` each.

    The result is `REFUTED` when that is done. Otherwise it is about the position at the cursor, and
    the climber is in that position's box.
    """
    climber, progress, count = search.climber, search.progress[0], len(growth.order)
    for at in range(cursor[KNOWN], min(cursor[AT] + 1, count)):
        if growth.blocked[at]:
            _set_cells(traced, climber, growth.order[at], growth.inner)
            cursor[KNOWN] = at + 1
            cursor[STRIDE] = max(cursor[STRIDE], int64(at < cursor[AT]))
    while cursor[AT] < stop:
        at = cursor[AT]
        end = min(at + max(cursor[STRIDE], 1), count)
        for each in range(at, end):
            if not growth.blocked[each]:
                _set_cells(traced, climber, growth.order[each], growth.outer)
        if cursor[STRIDE] > 0 and not may_reach(traced, climber, progress.threshold):
            cursor[AT], cursor[STRIDE] = end, 2 * cursor[STRIDE]
        elif end > at + 1:
            for each in range(at, end):
                _set_cells(traced, climber, growth.order[each], growth.inner)
            cursor[STRIDE] = (end - at) // 2
        elif growth.blocked[at]:
            cursor[AT] += 1
        else:
            progress.depth = NEW
            outcome = advance(traced, search, costs, growth.order[at], visits)
            if outcome == REFUTED:
                cursor[AT], cursor[STRIDE] = at + 1, 0
                continue
            if outcome != FOUND or not is_witness(traced.graphs, replay, climber.point):
                return UNSETTLED
            if not growth.is_alone:
                return FOUND
            for feature in range(len(climber.point)):
                growth.witnesses[at, feature] = climber.point[feature]
            _set_cells(traced, climber, growth.order[at], growth.inner)
            growth.blocked[at], cursor[AT], cursor[KNOWN] = True, at + 1, at + 1
    return REFUTED


@subroutine
def _set_cells(traced: TracedGraphs, climber: HillClimber, feature: int, box: Longs) -> None:
    """Give the climber a feature's cells in a box."""
    axis = traced.axes[feature]
    for word in range(axis.word, axis.word_end):
        climber.box[word] = box[word]
    climber.movable[feature] = is_free(axis, box)
    if not has(box, axis.word, climber.point[feature]):
        move(traced, climber, feature, first_cell(axis, box))

"""Where to divide a frame. The choice affects only speed.

The best division has the largest product of what the best leaves lose on its two sides, so that
both parts are much nearer to being ruled out. Only features with a conflict are considered.
"""

import math

from whyproof.model.arrays import Longs
from whyproof.reasons.oracle.boxes import NONE, Records
from whyproof.reasons.oracle.frames import Work, add_up
from whyproof.reasons.oracle.probing import enter_losses
from whyproof.reasons.oracle.table import Table
from whyproof.runtime.jit import subroutine


@subroutine
def choose_split(table: Table, work: Work, frame: Longs, nudge: int) -> tuple[int, int, int]:
    """After `probe`: a feature and the run of its cells to try first, or `NONE` without conflict.

    A best leaf that gives way to an equal one counts as a loss of `nudge`. Every column's choice
    is left at a live cell.
    """
    best, chosen = -1.0, (NONE + 0, 0, 0)
    for number in range(len(table.trees)):
        work.per_tree[number] = -nudge
    for feature in range(len(table.columns)):
        choice, column = work.choices[feature], table.columns[feature]
        if column.is_tested and frame[choice.cell] != choice.cell:
            choice.cell = frame[column.first]
        if choice.conflict == 0:
            continue
        first = frame[column.first + 1]
        if column.ordered and frame[first + 1] < column.end:
            _enter_sides(work, first, column.end + 0, choice.claim, nudge)
            merit, cut, is_left_better = _best_cut(work.cells, frame, first, column.end + 0, nudge)
            run = (first, cut) if is_left_better else (cut, column.end + 0)
            if frame[column.first] == column.first:  # settle missing before any cut
                is_missing_best = choice.cell == column.first
                run = (column.first + 0, first) if is_missing_best else (first, column.end + 0)
        else:
            enter_losses(work, choice.claim)
            merit = _merit_of_singles(work.cells, frame, column, nudge)
            run = (choice.cell + 0, choice.cell + 1)
        if merit > best:
            best, chosen = merit, (feature, run[0], run[1])
    return chosen


@subroutine
def _enter_sides(work: Work, first: int, end: int, number: int, nudge: int) -> None:
    """Enter, as differences, what the cells up to each one lose, and the cells from it on."""
    cells = work.cells
    for cell in range(first, end + 1):
        cells[cell].left = cells[cell].right = 0
    while number != NONE:
        # A side loses the least of its segments, and nothing once it holds one without a step.
        claim, loss, reached = work.claims[number], 0, first
        for at in range(claim.step, claim.end):
            step = work.steps[at]
            if step.start == reached:
                lower = step.loss + nudge if loss == 0 else min(loss, step.loss + nudge)
                cells[reached].left += lower - loss
                loss, reached = lower, step.end
        cells[reached].left -= loss
        loss, reached = 0, end
        for at in range(claim.end - 1, claim.step - 1, -1):
            step = work.steps[at]
            if step.end == reached and step.start >= first:
                lower = step.loss + nudge if loss == 0 else min(loss, step.loss + nudge)
                cells[reached].right += loss - lower
                loss, reached = lower, step.start
        cells[reached].right += loss
        number = claim.next


@subroutine
def _best_cut(
    cells: Records, frame: Longs, first: int, end: int, nudge: int
) -> tuple[float, int, bool]:
    """The merit of the best cut, the first cell to its right, and whether the left loses less."""
    best, left, right = (-1.0, 0, False), cells[first].left, cells[first].right
    cell = frame[first + 1]
    while cell < end:
        right += cells[cell].right
        merit = (left + 0.5 * nudge) * (right + 0.5 * nudge)
        if merit > best[0]:
            best = merit, cell, left < right
        left, cell = left + cells[cell].left, frame[cell + 1]
    return best


@subroutine
def _merit_of_singles(cells: Records, frame: Longs, column: Records, nudge: int) -> float:
    """The merit of trying a column's cells one by one, on the scale of a cut's."""
    least = cells[add_up(cells, frame, column)[0]].level
    total, count, cell = 0.0, 0, frame[column.first]
    while cell < column.end:
        total, count, cell = total + cells[cell].level, count + 1, frame[cell + 1]
    others = (total - least) / (count - 1)
    return (least + 0.5 * nudge) * (others + 0.5 * nudge) / math.log2(count)

"""Branch and bound through a table, for a point of a box that reaches a score.

The search is depth first, over a stack of frames. A frame is dropped when `probing` shows that
none of its points reaches the threshold; otherwise the cells of one feature are divided between
two frames. It ends with a point when the best leaves share one, or when `climbing` finds one. An
empty stack is the proof.

All state is in the stack, so the kernel stops after a slice of frames and can go on later.
"""

import numpy as np

from whyproof.model.arrays import Cells, Longs
from whyproof.reasons.oracle.boxes import NONE, Box, Records, enter_box
from whyproof.reasons.oracle.climbing import climb
from whyproof.reasons.oracle.frames import Work, best_total, make_work, narrow, open_box
from whyproof.reasons.oracle.goals import Goal
from whyproof.reasons.oracle.probing import probe
from whyproof.reasons.oracle.splitting import choose_split
from whyproof.reasons.oracle.table import Table
from whyproof.runtime.deadline import Deadline
from whyproof.runtime.jit import entry_point, subroutine

#: In place of the depth of the stack.
FOUND, EMPTY, _NEW = -1, 0, -2
#: The entries of a search's `numbers`.
_DEPTH, _VISITS, _THRESHOLD, _ENOUGH, _NUDGE, _SLICE = range(6)
#: Mask words to pass over between two looks at the clock: a few milliseconds.
_WORDS_PER_SLICE = 1_000_000
#: Frames between two climbs.
_CLIMB_EVERY = 16
#: In choosing a split, so many tied leaves that give way count as the whole range of a tree.
_NUDGES_PER_RANGE = 6


class Descent:
    """A search through one table, which can be run again on another box.

    Attributes
    ----------
    point
        After `FOUND`, a point that reaches the threshold. Otherwise the best of a first climb.
    """

    def __init__(self, table: Table, constant: int, goal: Goal, axes: Records, box: Box) -> None:
        self._table, self._axes, self._work = table, axes, make_work(table, box)
        scores = goal.threshold - constant, goal.enough - constant
        per_slice = _WORDS_PER_SLICE // (len(table.masks) + len(table.cells) + 1) + 1
        self._numbers = np.array([_NEW, 0, *scores, 0, per_slice], dtype=np.int64)

    def run(self, box: Box, start: Cells, frames: int, deadline: Deadline) -> int:
        """Search from near `start`. Return `FOUND`, `EMPTY`, or after so many `frames` a depth."""
        table, numbers = self._table, self._numbers
        self.point, numbers[_DEPTH] = start.copy(), _NEW
        while True:
            depth = _advance(table, self._work, self._axes, box, self.point, numbers, frames)
            if depth <= EMPTY or numbers[_VISITS] >= frames:
                return depth
            if depth + 1 == len(self._work.frames):
                self._work = self._work._replace(frames=np.tile(self._work.frames, (2, 1)))
            deadline.check()

    @property
    def visits(self) -> int:
        """The frames visited by the last run."""
        return int(self._numbers[_VISITS])


@entry_point
def _advance(
    table: Table, work: Work, axes: Records, box: Box, point: Cells, numbers: Longs, frames: int
) -> int:
    depth, threshold, root = numbers[_DEPTH], numbers[_THRESHOLD], work.frames[0]
    may_climb = depth == _NEW
    if depth == _NEW:
        numbers[_VISITS] = 0
        open_box(table, work, axes, box)
        if best_total(table, work, root) < threshold:
            return EMPTY
        if frames == 0:
            return 1
        enter_box(axes, box, point)
        depth, numbers[_NUDGE] = 1, _begin(table, work, point) // _NUDGES_PER_RANGE + 1
    end = min(numbers[_VISITS] + numbers[_SLICE], frames)
    while depth > 0:
        if may_climb:
            score = climb(table, work, root, numbers[_ENOUGH])
            if score >= threshold or numbers[_VISITS] == 0:
                _write_point(table, work.choices, point)
            if score >= threshold:
                return FOUND
        if numbers[_VISITS] >= end or depth + 1 == len(work.frames):
            break
        numbers[_VISITS] += 1
        frame, may_climb = work.frames[depth], False
        if not probe(table, work, frame, threshold):
            depth -= 1
            continue
        feature, low, high = choose_split(table, work, frame, numbers[_NUDGE])
        if feature == NONE:
            _write_point(table, work.choices, point)
            return FOUND
        _divide(table, frame, work.frames[depth + 1], feature, low, high)
        depth, may_climb = depth + 1, numbers[_VISITS] % _CLIMB_EVERY == 0
    numbers[_DEPTH] = depth
    return depth


@subroutine
def _begin(table: Table, work: Work, point: Cells) -> int:
    """Stack the whole box, and choose live cells near the point. Return a tree's mean range."""
    root, ranges = work.frames[0], 0
    for at in range(len(root)):
        work.frames[1, at] = root[at]
    for feature in range(len(table.columns)):
        column = table.columns[feature]
        if column.is_tested:
            cell = root[column.first]
            while table.cells[cell] < point[feature] and root[cell + 1] < column.end:
                cell = root[cell + 1]
            work.choices[feature].cell = cell
    for number in range(len(table.trees)):
        tree = table.trees[number]
        ranges += table.leaves[tree.leaf].score - table.leaves[tree.leaf + tree.leaves - 1].score
    return ranges // max(len(table.trees), 1)


@subroutine
def _divide(table: Table, frame: Longs, upper: Longs, feature: int, low: int, high: int) -> None:
    """Move the cells from `low` up to `high` into a new frame."""
    for at in range(len(frame)):
        upper[at] = frame[at]
    for cell in range(table.columns[feature].first, table.columns[feature].end):
        (frame if low <= cell < high else upper)[cell] = NONE
    narrow(table, frame, feature)
    narrow(table, upper, feature)


@subroutine
def _write_point(table: Table, choices: Records, point: Cells) -> None:
    for feature in range(len(point)):
        if table.columns[feature].is_tested:
            point[feature] = table.cells[choices[feature].cell]

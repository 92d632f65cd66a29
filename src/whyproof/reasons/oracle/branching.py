"""Branch and bound through a table: does a box hold a point that reaches a score?

The search is depth first, over a stack of frames. A frame is dropped when `probing` or
`shifting` shows that none of its points reaches the threshold; otherwise the cells of one feature
are divided between two frames. It ends with a point when the best leaves share one, or when
`climbing` finds one. An empty stack is the proof.

All state is in the stack, so the search can stop after any number of frames and go on later.
"""

import numpy as np

from whyproof.model.arrays import Cells, Longs
from whyproof.model.features import MISSING
from whyproof.reasons.oracle.boxes import NONE, Box, Records, enter_box, entry, has, inner
from whyproof.reasons.oracle.climbing import climb
from whyproof.reasons.oracle.frames import Work, best_leaf, make_work, narrow
from whyproof.reasons.oracle.goals import Goal
from whyproof.reasons.oracle.probing import choose_branch, probe
from whyproof.reasons.oracle.shifting import shift, shift_room, start_shifts
from whyproof.reasons.oracle.table import Table
from whyproof.runtime.deadline import Deadline

#: In place of the depth of the stack.
FOUND, EMPTY, NEW = -1, 0, -2
#: The entries of a search's `numbers`.
DEPTH, VISITS, THRESHOLD, ENOUGH, NUDGE, SHIFTS, ROOT_SLACK, P0, P1, P2, P3 = range(11)
TUNE = [3, 16, 10, 100]
#: Mask words to pass over between two looks at the clock: a few milliseconds.
SLICE = 2_000_000


class Descent:
    """A search through one table, which can be started again on another box.

    Attributes
    ----------
    point
        After `FOUND`, a point that reaches the threshold. Before, the best of a first climb.
    """

    def __init__(self, table: Table, constant: int, axes: Records, shifts: bool = False) -> None:
        self._table, self._constant, self._axes = table, constant, axes
        self._work = make_work(table, 16, shift_room(table) if shifts else 0)
        self._numbers = np.array([0, 0, 0, 0, 0, shifts, 0, *TUNE], dtype=np.int64)
        self._goal: Goal | None = None
        self.size = len(table.masks) + len(table.cells) + 1
        self._slice = SLICE // (self.size * (32 if shifts else 1)) + 1

    def rules_out(self, box: Box, point: Cells, goal: Goal) -> bool:
        """Whether even the best leaves that the box reaches fall short."""
        self._aim(box, point, goal)
        return self._advance(0) == EMPTY

    def start(self, box: Box, point: Cells, goal: Goal, total: int, deadline: Deadline) -> int:
        """Begin near `point`, and go on as `resume` does."""
        self._aim(box, point, goal)
        return self.resume(total, deadline)

    def resume(self, total: int, deadline: Deadline) -> int:
        """Go on up to `total` frames. Return `FOUND`, `EMPTY`, or the depth of the stack."""
        while (depth := self._advance(total)) > EMPTY:
            if depth + 1 == len(self._work.frames):
                self._work = self._work._replace(frames=np.tile(self._work.frames, (2, 1)))
            deadline.check()
            if self.visits >= total:
                break
        return depth

    @property
    def visits(self) -> int:
        """The frames visited so far."""
        return int(self._numbers[VISITS])

    @property
    def root_slack(self) -> int:
        """By how much the bound on the whole box exceeded the threshold."""
        return int(self._numbers[ROOT_SLACK])

    def _aim(self, box: Box, point: Cells, goal: Goal) -> None:
        self._box, self.point, self._numbers[DEPTH] = box, point.copy(), NEW
        if goal is not self._goal:
            self._goal, self._numbers[THRESHOLD] = goal, goal.threshold - self._constant
            self._numbers[ENOUGH] = goal.enough - self._constant

    def _advance(self, total: int) -> int:
        arrays = self._table, self._work, self._axes
        return _advance(*arrays, self._box, self.point, self._numbers, total, self._slice)


@entry
def _advance(
    table: Table, work: Work, axes: Records, box: Box, point: Cells, numbers: Longs, total: int, at_once: int
) -> int:
    depth, threshold = numbers[DEPTH], numbers[THRESHOLD]
    may_climb = depth == NEW and total > 0
    if depth == NEW:
        numbers[VISITS] = 0
        enter_box(axes, box, point)
        depth = _open(table, work, axes, box, point, numbers)
    end = min(numbers[VISITS] + at_once, total)
    while depth > 0:
        if may_climb:
            score = climb(table, work, work.frames[0], numbers[ENOUGH])
            if score >= threshold or numbers[VISITS] == 0:
                _write_point(table, work.choices, point)
            if score >= threshold:
                return FOUND
        if numbers[VISITS] >= end or depth + 1 == len(work.frames):
            break
        numbers[VISITS] += 1
        frame, doubt, may_climb = work.frames[depth], np.inf, False
        slack = 0
        if numbers[SHIFTS]:
            slack = shift(table, work, frame, threshold, float(numbers[P2]))
            doubt = 1 + slack * numbers[P3] / 1000
        plain = probe(table, work, frame, threshold, 1 if numbers[SHIFTS] else numbers[P0]) if slack >= 0 else NONE
        if numbers[VISITS] == 1:
            numbers[ROOT_SLACK] = slack if numbers[SHIFTS] else plain
        if plain < 0:
            depth -= 1
            continue
        _follow_favorites(table, work.choices, frame, numbers[SHIFTS] != 0)
        feature, low, high = choose_branch(table, work, frame, numbers[NUDGE], doubt)
        if feature == NONE:
            _write_point(table, work.choices, point)
            return FOUND
        _divide(table, frame, work.frames[depth + 1], feature, low, high)
        depth += 1
        may_climb = numbers[SHIFTS] != 0 or numbers[VISITS] % numbers[P1] == 0
    numbers[DEPTH] = depth
    return depth


@inner
def _open(table: Table, work: Work, axes: Records, box: Box, point: Cells, numbers: Longs) -> int:
    """Put the box in frames 0 and 1, and the point in the choices. Return the depth."""
    frame = work.frames[0]
    live = frame[len(table.cells) :]
    for number in range(len(table.trees)):
        tree = table.trees[number]
        end = table.trees[number + 1].leaf if number + 1 < len(table.trees) else len(table.leaves) - 1
        for word in range(tree.words):
            live[tree.word + word] = -1
        live[tree.word + tree.words - 1] = ~(-2 << ((end - tree.leaf - 1) & 63))
    for feature in range(len(table.columns)):
        column, choice = table.columns[feature], work.choices[feature]
        if not column.is_tested:
            continue
        frame[column.end], choice.cell, has_twin = column.end, NONE, False
        for cell in range(column.end - 1, column.first - 1, -1):
            own = table.cells[cell]
            frame[cell] = NONE
            if own != NONE and has(box, axes[feature].word, own) and not (own == MISSING and has_twin):
                frame[cell] = cell
                has_twin |= column.twin_low <= own <= column.twin_high
                if choice.cell == NONE or own >= point[feature]:
                    choice.cell = cell
        narrow(table, frame, feature)
    most = spread = 0
    for number in range(len(table.trees)):
        tree = table.trees[number]
        most += table.leaves[tree.leaf + best_leaf(tree, live)].score
        spread += table.leaves[tree.leaf].score - table.leaves[tree.leaf + 1].score
        spread += table.leaves[tree.leaf].score
        end = table.trees[number + 1].leaf if number + 1 < len(table.trees) else len(table.leaves) - 1
        spread -= table.leaves[end - 1].score
    if most < numbers[THRESHOLD]:
        return EMPTY
    numbers[NUDGE] = 1 + spread // (32 * len(table.trees) + 1)
    if numbers[SHIFTS]:
        start_shifts(table, work, frame)
    for at in range(len(frame)):
        work.frames[1, at] = frame[at]
    return 1


@inner
def _follow_favorites(table: Table, choices: Records, frame: Longs, is_shifted: bool) -> None:
    """Set each column's `cell` and `favorite` to its most promising live cell."""
    has_conflict = False
    for feature in range(len(table.columns)):
        has_conflict |= choices[feature].conflict > 0
    for feature in range(len(table.columns)):
        choice, column = choices[feature], table.columns[feature]
        if not column.is_tested:
            continue
        is_live = frame[choice.cell] == choice.cell
        if choice.claim != NONE and not (is_shifted and has_conflict and is_live):
            choice.cell = choice.favorite
        elif not is_live:
            choice.cell = frame[column.first]
        choice.favorite = choice.cell


@inner
def _divide(table: Table, frame: Longs, upper: Longs, feature: int, low: int, high: int) -> None:
    """Move the cells from `low` up to `high` into a new frame."""
    for at in range(len(frame)):
        upper[at] = frame[at]
    for cell in range(table.columns[feature].first, table.columns[feature].end):
        (frame if low <= cell < high else upper)[cell] = NONE
    narrow(table, frame, feature)
    narrow(table, upper, feature)


@inner
def _write_point(table: Table, choices: Records, point: Cells) -> None:
    for feature in range(len(point)):
        if table.columns[feature].is_tested:
            point[feature] = table.cells[choices[feature].cell]

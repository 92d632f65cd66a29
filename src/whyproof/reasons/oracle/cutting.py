"""Trees cut down to a box, and the cells that are worth trying in it.

A cut tree keeps only the *forks*: tests that points of the box can pass and fail. A leaf *needs*
the turn at a fork only if the other side holds a leaf that scores less. A point that takes all
the turns that a leaf needs scores at least as much as that leaf, so a tree's score is the best
leaf whose needs are met. Many needs vanish this way, and the worst leaf has none.

A cell that meets only needs which another cell meets too is never the better choice, and can be
left out when the only question is whether the box reaches a score.
"""

import math

import numpy as np

from whyproof.model.arrays import Bools, Cells, Ints
from whyproof.model.features import MISSING
from whyproof.model.graphs import LEAF, Graphs, goes_left
from whyproof.reasons.oracle.boxes import (
    NONE,
    Box,
    Boxes,
    Records,
    Space,
    enter_box,
    has,
    record,
    shared_cell,
)
from whyproof.reasons.oracle.goals import Scoring
from whyproof.runtime.deadline import Deadline
from whyproof.runtime.jit import entry_point, subroutine

#: A node of a cut tree, in preorder, with the `least` and `most` that its leaves score. `right`
#: is `NONE` at a leaf. `worst` is a leaf below that scores `least`, and a leaf `is_covered` if
#: another has the same score and needs. `border` is left for the table.
FORK = record("node parent right depth worst border", "least most", "is_covered")
#: A feature of a table. Its cells run from `first`, which is missing, to an end mark at `end`.
#: The model's cells `twin_low` to `twin_high` meet every need that missing meets. Its slots are
#: listed from `slot` to `slot_end`.
COLUMN = record("first end slot slot_end twin_low twin_high", flags="ordered is_tested")

#: Marks on a cell: some need ends just before it, or starts at it.
_ENDS, _STARTS = 1, 2
#: Forks to cut between two looks at the clock.
_SLICE = 200_000


class Cut:
    """The trees of a scoring, cut down to a box. Tree `t` starts at `forks[starts[t]]`.

    Attributes
    ----------
    most
        The sum of each tree's best leaf.
    mask_words
        A bound on the size of a table of these trees.
    """

    def __init__(
        self, graphs: Graphs, boxes: Boxes, scoring: Scoring, box: Box, deadline: Deadline
    ) -> None:
        space, is_fixed = boxes.space, boxes.fixed(box)
        point = np.zeros(len(space.axes), dtype=np.int32)
        enter_box(space.axes, box, point)
        forks, done = np.empty(min(len(graphs.feature), _SLICE), dtype=FORK), 0
        self.starts = starts = np.zeros(len(scoring.trees) + 1, dtype=np.int32)
        while True:
            done = _cut_trees(graphs, space, scoring, box, point, is_fixed, forks, starts, done)
            if done == len(scoring.trees):
                break
            deadline.check()
            if len(forks) < len(graphs.feature):  # most cuts are small, and fresh memory is slow
                first, forks = forks[: starts[done]], np.empty(len(graphs.feature), dtype=FORK)
                forks.view(np.uint8)[: first.nbytes] = first.view(np.uint8)
        self.box, self.forks = box, forks[: self.starts[-1]]
        sizes = _summarize(graphs.feature, space.axes, self.forks, self.starts)
        self.most, self.needs, self.borders, self.mask_words = sizes

    def choose_cells(self, graphs: Graphs, space: Space, keep_all: bool) -> tuple[Records, Cells]:
        """The columns of a table, and for each of its cells the model's cell, or `NONE`."""
        columns = np.zeros(len(space.axes), dtype=COLUMN)
        marks = np.zeros(64 * len(self.box), dtype=np.int32)
        cells = np.empty(len(marks) + 2 * len(columns), dtype=np.int32)
        spare = np.empty(2 * len(marks), dtype=np.int32)
        _mark_needs(graphs, space.axes, self.forks, columns, marks, spare)
        count = _choose_cells(space.axes, self.box, keep_all, columns, marks, spare, cells)
        return columns, cells[:count]


@subroutine
def _score(graphs: Graphs, scoring: Scoring, output: int, leaf: int) -> int:
    total, bonus = 0.0, 0
    for at in range(graphs.value.shape[1]):
        weight = scoring.weights[output + at]
        if weight != 0:
            value = graphs.value[leaf, at]
            total += weight * value
            if math.floor(value / scoring.step) * scoring.step != value:
                bonus = scoring.bonus
    return math.ceil(total / scoring.unit) + bonus


@entry_point
def _cut_trees(
    graphs: Graphs,
    space: Space,
    scoring: Scoring,
    box: Box,
    point: Cells,
    is_fixed: Bools,
    forks: Records,
    starts: Ints,
    done: int,
) -> int:
    """Cut the trees after the first `done`, as far as room and a slice allow. Return how far."""
    count = starts[done] + 0
    for at in range(done, len(scoring.trees)):
        tree = scoring.trees[at]
        size = graphs.starts[tree + 1] - graphs.starts[tree]
        if count + size > len(forks) or count > starts[done] + _SLICE:
            return at
        # Forks whose right side is still to come are chained through `right`.
        node, parent, waiting = graphs.starts[tree], NONE, NONE
        while True:
            feature = graphs.feature[node]
            if feature != LEAF:
                if is_fixed[feature]:
                    left = goes_left(graphs, node, point[feature])
                    right = not left
                else:
                    left = shared_cell(space, 2 * node, box, space.axes[feature].word) != NONE
                    right = shared_cell(space, 2 * node + 1, box, space.axes[feature].word) != NONE
                if left != right:
                    node = graphs.left[node] if left else graphs.right[node]
                    continue
            fork = forks[count]
            fork.node, fork.parent, fork.is_covered = node, parent, False
            fork.depth = 0 if parent == NONE else forks[parent].depth + 1
            count += 1
            if feature != LEAF:
                fork.right, node = waiting, graphs.left[node]
                parent = waiting = count - 1
                continue
            fork.right, fork.worst = NONE, count - 1
            fork.least = fork.most = _score(graphs, scoring, graphs.output[tree], node)
            if waiting == NONE:
                break
            parent, waiting = waiting, forks[waiting].right
            forks[parent].right, node = count, graphs.right[forks[parent].node]
        starts[at + 1] = count
    return len(scoring.trees)


@entry_point
def _summarize(
    features: Ints, axes: Records, forks: Records, starts: Ints
) -> tuple[int, int, int, int]:
    """Pass the extremes up. Return the best total, and bounds on needs, borders and masks."""
    most = needs = borders = mask_words = all_cells = 0
    for feature in range(len(axes)):
        all_cells += axes[feature].cells + 2
    for tree in range(len(starts) - 1):
        leaves = own_borders = tests = 0
        for at in range(starts[tree + 1] - 1, starts[tree] - 1, -1):
            fork = forks[at]
            if fork.right == NONE:
                leaves += 1
                needs += min(fork.depth, len(axes))
                continue
            left, right = forks[at + 1], forks[fork.right]
            fork.least, fork.most = min(left.least, right.least), max(left.most, right.most)
            fork.worst = left.worst if left.least <= right.least else right.worst
            if left.least == right.least:
                forks[right.worst].is_covered = True
                leaves -= 1
            if fork.least < fork.most:
                axis = axes[features[fork.node]]
                own_borders += axis.cells if axis.has_sets else 1
                tests += 1
        own_borders = min(own_borders + 3 * min(tests, len(axes)), all_cells)
        most += forks[starts[tree]].most
        borders += own_borders
        mask_words += own_borders * ((leaves + 63) >> 6)
    return most, needs, borders, mask_words


@entry_point
def _mark_needs(
    graphs: Graphs, axes: Records, forks: Records, columns: Records, marks: Ints, spare: Ints
) -> None:
    """Mark where needs start and end. With set tests, number the groups of like cells instead."""
    for feature in range(len(axes)):
        columns[feature].twin_high = 0 if axes[feature].has_sets else axes[feature].cells
    for at in range(len(forks)):
        fork = forks[at]
        if fork.least == fork.most:
            continue
        node, left, right = fork.node, forks[at + 1], forks[fork.right]
        axis, column = axes[graphs.feature[node]], columns[graphs.feature[node]]
        column.is_tested, start, cut = True, 64 * axis.word, graphs.cut[node]
        if axis.has_sets:
            groups = 0
            for key in range(2 * axis.cells):
                spare[key] = NONE
            for cell in range(axis.cells):
                key = 2 * marks[start + cell] + goes_left(graphs, node, cell)
                if spare[key] == NONE:
                    spare[key] = groups
                    groups += 1
                marks[start + cell] = spare[key]
            continue
        needed = _ENDS * (left.most > right.least) + _STARTS * (right.most > left.least)
        if cut + 1 < axis.cells:
            marks[start + cut + 1] |= needed
        if graphs.missing_left[node] and needed & _ENDS:
            column.twin_high = min(column.twin_high, cut)
        if not graphs.missing_left[node] and needed & _STARTS:
            column.twin_low = max(column.twin_low, cut + 1)


@entry_point
def _choose_cells(
    axes: Records, box: Box, keep_all: bool, columns: Records, marks: Ints, seen: Ints, cells: Cells
) -> int:
    count = 0
    for feature in range(len(axes)):
        axis, column = axes[feature], columns[feature]
        start = 64 * axis.word
        column.first, column.ordered = count, axis.ordered
        cells[count] = MISSING if has(box, axis.word, MISSING) else NONE
        count += 1
        if column.is_tested and (keep_all or axis.has_sets):
            for group in range(axis.cells):
                seen[group] = cells[column.first] == MISSING and group == marks[start]
            for cell in range(1, axis.cells):
                if has(box, axis.word, cell) and (keep_all or not seen[marks[start + cell]]):
                    seen[marks[start + cell]], cells[count] = True, cell
                    count += 1
        elif column.is_tested:
            # Keep the peaks: the last cell before a need ends, if one has started since the last.
            is_rising, last, passed = True, NONE, 0
            for cell in range(1, axis.cells):
                passed |= marks[start + cell]
                if has(box, axis.word, cell):
                    if passed & _ENDS and is_rising and last != NONE:
                        cells[count], is_rising = last, False
                        count += 1
                    is_rising |= passed & _STARTS != 0
                    last, passed = cell, 0
            if is_rising and last != NONE:
                cells[count] = last
                count += 1
        column.end, cells[count] = count, NONE
        count += 1
    return count

"""What can be learnt by walking the model's own graphs, without a table."""

from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats, Ints
from whyproof.model.features import MISSING
from whyproof.model.graphs import LEAF, Graphs, goes_left
from whyproof.reasons.oracle.boxes import NONE, Box, Space, has, shared_cell, takes
from whyproof.reasons.oracle.goals import Scoring
from whyproof.reasons.oracle.replay import leaf_of
from whyproof.runtime.jit import entry_point, subroutine


class Moves(NamedTuple):
    """A point's `total`, and per feature the best gain and its cell.

    `wishes` is what a feature would gain if each tree could pick its own cell.
    """

    total: float
    gains: Floats
    cells: Cells
    wishes: Floats


def best_moves(
    graphs: Graphs, space: Space, scoring: Scoring, box: Box, point: Cells, is_fixed: Bools
) -> Moves:
    """What moving each feature of `point` alone, within the box, does to the weighted sum."""
    gains, wishes, cells = np.zeros(len(point)), np.zeros(len(point)), point.copy()
    changes = np.zeros(64 * len(box) + len(point))
    stack = np.empty(len(graphs.feature), dtype=np.int32)
    total = _enter_moves(graphs, space, scoring, point, is_fixed, stack, changes, wishes)
    _pick_moves(space, box, is_fixed, changes, gains, cells)
    return Moves(total, gains, cells, wishes)


@subroutine
def _weigh(graphs: Graphs, weights: Floats, tree: int, leaf: int) -> float:
    total = 0.0
    for at in range(graphs.value.shape[1]):
        total += weights[graphs.output[tree] + at] * graphs.value[leaf, at]
    return total


@entry_point
def _enter_moves(
    graphs: Graphs,
    space: Space,
    scoring: Scoring,
    point: Cells,
    is_fixed: Bools,
    stack: Ints,
    changes: Floats,
    wishes: Floats,
) -> float:
    """Enter the gain of every cell as differences, from each turn off the point's paths."""
    total = 0.0
    for at in range(len(scoring.trees)):
        tree = scoring.trees[at] + 0
        own = _weigh(graphs, scoring.weights, tree, leaf_of(graphs, tree, point) + 0)
        node, total = graphs.starts[tree], total + own
        while graphs.feature[node] != LEAF:
            feature = graphs.feature[node]
            is_left = goes_left(graphs, node, point[feature])
            stack[0], size, wish = 2 * node + is_left, 0 if is_fixed[feature] else 1, 0.0
            node = graphs.left[node] if is_left else graphs.right[node]
            while size > 0:
                size -= 1
                edge = stack[size]
                below = graphs.right[edge >> 1] if edge & 1 else graphs.left[edge >> 1]
                while graphs.feature[below] != LEAF and graphs.feature[below] != feature:
                    is_left = goes_left(graphs, below, point[graphs.feature[below]])
                    below = graphs.left[below] if is_left else graphs.right[below]
                if graphs.feature[below] == feature:
                    stack[size], stack[size + 1] = 2 * below, 2 * below + 1
                    size += 2
                    continue
                gain = _weigh(graphs, scoring.weights, tree, below + 0) - own
                wish = max(wish, gain)
                if gain != 0:
                    _enter_gain(
                        space, edge, changes[64 * space.axes[feature].word + feature :], gain
                    )
            wishes[feature] += wish
    return total


@subroutine
def _enter_gain(space: Space, edge_number: int, changes: Floats, gain: float) -> None:
    edge = space.edges[edge_number]
    if edge.missing:
        changes[MISSING] += gain
        changes[MISSING + 1] -= gain
    if edge.bits != NONE:
        for cell in range(edge.low, edge.high + 1):
            if has(space.sets, edge.bits, cell):
                changes[cell] += gain
                changes[cell + 1] -= gain
    elif edge.low <= edge.high:
        changes[edge.low] += gain
        changes[edge.high + 1] -= gain


@entry_point
def _pick_moves(
    space: Space, box: Box, is_fixed: Bools, changes: Floats, gains: Floats, cells: Cells
) -> None:
    for feature in range(len(gains)):
        axis = space.axes[feature]
        if is_fixed[feature]:
            continue
        gain = 0.0
        for cell in range(axis.cells):
            gain += changes[64 * axis.word + feature + cell]
            if gain > gains[feature] and has(box, axis.word, cell):
                gains[feature], cells[feature] = gain, cell


def helpful_features(graphs: Graphs, space: Space, box: Box, row: Cells, merits: Floats) -> Bools:
    """The features that might raise a graph's merit by leaving the row's cell.

    `merits` has a column for each thing to raise, and a row per node. Take a point, and the same
    point with one feature back at the row's cell. Their paths part at a test of that feature. If
    at every such test the best leaf on the point's side is no better than the worst on the row's
    side, going back loses nothing in any graph, whatever the other features are.
    """
    helps = np.zeros(len(row), dtype=np.bool_)
    is_open = np.zeros(2 * len(graphs.feature), dtype=np.bool_)
    is_reached = np.zeros(len(graphs.feature), dtype=np.bool_)
    is_reached[graphs.starts[:-1]] = True
    _open_edges(graphs, space, box, is_reached, is_open)
    for column in merits.T:
        _compare_sides(graphs, space, row, is_open, column.copy(), column.copy(), helps)
    return helps


@entry_point
def _open_edges(graphs: Graphs, space: Space, box: Box, is_reached: Bools, is_open: Bools) -> None:
    for node in range(len(graphs.feature)):
        if is_reached[node] and graphs.feature[node] != LEAF:
            start = space.axes[graphs.feature[node]].word
            for edge in range(2 * node, 2 * node + 2):
                if shared_cell(space, edge, box, start) != NONE:
                    is_open[edge] = True
                    is_reached[graphs.right[node] if edge & 1 else graphs.left[node]] = True


@entry_point
def _compare_sides(
    graphs: Graphs,
    space: Space,
    row: Cells,
    is_open: Bools,
    least: Floats,
    most: Floats,
    helps: Bools,
) -> None:
    for node in range(len(graphs.feature) - 1, -1, -1):
        if not (is_open[2 * node] or is_open[2 * node + 1]):
            continue
        left = graphs.left[node] if is_open[2 * node] else graphs.right[node]
        right = graphs.right[node] if is_open[2 * node + 1] else left
        least[node], most[node] = min(least[left], least[right]), max(most[left], most[right])
        feature = graphs.feature[node]
        if left != right:
            helps[feature] |= most[right] > least[left] and takes(space, 2 * node, row[feature])
            helps[feature] |= most[left] > least[right] and takes(space, 2 * node + 1, row[feature])

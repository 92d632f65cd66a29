"""The leaves that the comparison rows reach when some features are fixed at one row's values.

Rows travel down a graph together, as a bitset. Each distinct test has the bitset of the rows that
go left, so a test of a free feature splits the set with two ANDs, and a test of a fixed feature
sends all of it the way of the explained row.

Fixing or freeing a feature *moves* only the rows that reach a test of it and there disagree with
the explained row. All others keep their leaves. So a change skips the branches that do not test the
feature, and costs a few word operations for each node and one step for each row that moves.
"""

from typing import NamedTuple, Self

import numpy as np

from whyproof.measures.comparison_rows import MOST_ROWS
from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.model.graphs import LEAF, Graphs, add, goes_left, pack_cells
from whyproof.runtime.jit import entry_point, int64, lowest_bit

#: The words of a set of comparison rows. As a constant it lets the loops over them be unrolled.
WORDS = -(-MOST_ROWS // 64)


class Routes(NamedTuple):
    """Which way the comparison rows go at each node. All questions about one model share it.

    Attributes
    ----------
    everyone
        The set of all rows.
    test, left_rows
        Per node, the number of its test. Per test, the rows that go left.
    tested_below
        Per node: bit `f % 64` is set if the node, or one below it, tests feature `f`.
    leaves
        Shape (graphs, rows): the leaves that the rows reach as they are.
    """

    everyone: Longs
    test: Ints
    left_rows: Longs
    tested_below: Longs
    leaves: Ints

    @classmethod
    def of(cls, graphs: Graphs, cells: Cells) -> Self:
        """The routes of rows with these cells."""
        tests = np.column_stack([graphs.feature, graphs.cut, graphs.missing_left, graphs.members])
        as_bytes = tests.view(np.dtype((np.void, tests.itemsize * tests.shape[1]))).ravel()
        _, examples, test = np.unique(as_bytes, return_index=True, return_inverse=True)
        routes = cls(
            everyone=pack_cells(np.arange(64 * WORDS) < len(cells)).view(np.int64),
            test=test.astype(np.int32),
            left_rows=np.zeros((len(examples), WORDS), dtype=np.int64),
            tested_below=np.zeros(len(test), dtype=np.int64),
            leaves=np.empty((len(graphs.output), len(cells)), dtype=np.int32),
        )
        _fill(graphs, routes, np.ascontiguousarray(cells.T), examples)
        return routes


@entry_point
def _fill(graphs: Graphs, routes: Routes, columns: Cells, examples: Longs) -> None:
    for test in range(len(examples)):
        node = examples[test]
        for row in range(columns.shape[1] if graphs.feature[node] != LEAF else 0):
            is_left = goes_left(graphs, node, columns[graphs.feature[node], row])
            routes.left_rows[test, row >> 6] |= int64(is_left) << (row & 63)
    below = routes.tested_below
    for node in range(len(below) - 1, -1, -1):
        if graphs.feature[node] != LEAF:
            own = int64(1) << int64(graphs.feature[node] & 63)
            below[node] = own | below[graphs.left[node]] | below[graphs.right[node]]
    for graph in range(len(graphs.output)):
        for row in range(columns.shape[1]):
            node = graphs.starts[graph]
            while graphs.feature[node] != LEAF:
                is_left = routes.left_rows[routes.test[node], row >> 6] >> (row & 63) & 1
                node = graphs.left[node] if is_left else graphs.right[node]
            routes.leaves[graph, row] = node


class Workspace(NamedTuple):
    """A stack of `nodes`, each with the `rows` that wait there, and the rows that have `moved`."""

    nodes: Ints
    rows: Longs
    moved: Longs

    @classmethod
    def empty(cls) -> Self:
        """The waiting sets are disjoint and not empty, so there is room for one for each row."""
        rows = np.empty((MOST_ROWS + 1, WORDS), dtype=np.int64)
        return cls(np.empty(len(rows), dtype=np.int32), rows, np.empty(WORDS, dtype=np.int64))


@entry_point
def move_rows(
    graphs: Graphs,
    routes: Routes,
    row: Cells,
    was_fixed: Bools,
    fixed: Bools,
    leaves: Ints,
    keeps_leaves: bool,
    sums: Floats,
    room: Workspace,
) -> None:
    """Add to `sums` what changes when the features `fixed` take the place of `was_fixed`.

    `leaves` are those under `was_fixed`. Unless it `keeps_leaves`, they become those under `fixed`.
    """
    changed = 0
    for feature in range(len(fixed)):
        changed |= int64(fixed[feature] != was_fixed[feature]) << (feature & 63)
    nodes, rows, moved = room
    for graph in range(len(graphs.output)):
        node, top = int64(graphs.starts[graph]), 0
        if routes.tested_below[node] & changed == 0:
            continue
        for word in range(WORDS):
            rows[0, word], moved[word] = routes.everyone[word], 0
        while top >= 0:
            left_over = 0
            needs_no_more = routes.tested_below[node] & changed == 0
            for word in range(WORDS):
                rows[top, word] &= moved[word] | (int64(needs_no_more) - 1)
                left_over |= rows[top, word]
            feature = graphs.feature[node]
            if left_over and feature != LEAF:
                test, own_left = routes.test[node], goes_left(graphs, node, row[feature])
                if fixed[feature] != was_fixed[feature]:
                    for word in range(WORDS):
                        disagreeing = routes.left_rows[test, word] ^ -int64(own_left)
                        moved[word] |= rows[top, word] & disagreeing
                if fixed[feature]:
                    node = int64(graphs.left[node] if own_left else graphs.right[node])
                    continue
                going_right = 0
                for word in range(WORDS):
                    going_right |= rows[top, word] & ~routes.left_rows[test, word]
                if going_right:
                    for word in range(WORDS):
                        rows[top + 1, word] = rows[top, word] & routes.left_rows[test, word]
                        rows[top, word] &= ~routes.left_rows[test, word]
                    nodes[top], top = graphs.right[node], top + 1
                node = int64(graphs.left[node])
                continue
            for offset in range(graphs.value.shape[1] if left_over else 0):
                output, value = graphs.output[graph] + offset, graphs.value[node, offset]
                is_last = offset == graphs.value.shape[1] - 1
                for word in range(WORDS):
                    arrived = rows[top, word]
                    while arrived:
                        at = 64 * word + lowest_bit(arrived)
                        arrived &= arrived - 1
                        sums[output, at] += value - graphs.value[leaves[graph, at], offset]
                        if is_last and not keeps_leaves:
                            leaves[graph, at] = node
            top -= 1
            node = int64(nodes[max(top, 0)])


@entry_point
def add_reached(graphs: Graphs, single: bool, leaves: Ints, sums: Floats) -> None:
    """Add the leaves to `sums`, of shape (sums, rows), in the source's order and precision."""
    for graph in range(len(leaves)):
        for offset in range(graphs.value.shape[1]):
            output = graphs.output[graph] + offset
            for at in range(leaves.shape[1]):
                leaf = graphs.value[leaves[graph, at], offset]
                sums[output, at] = add(sums[output, at], leaf, single)

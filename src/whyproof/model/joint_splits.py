"""Symmetric trees as their source has them, where one split can read several features together.

A split compares a *statistic* with a border, and a statistic is a table over the cells of some
features. Predictions and `TreePath` take the trees in this form. Proofs, and the other references'
kernels, need tests of one feature each. Unfolding the trees into those is slow and can pass a
limit, so it waits until a call needs it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.model.graphs import Graphs, add_leaves
from whyproof.runtime.deadline import CLOCK
from whyproof.runtime.jit import entry_point

#: Rows whose statistics are computed together, so that they stay in the cache.
BLOCK = 256

Singles = NDArray[np.float32]
#: Shape (trees, rows): the number of each row's leaf within each tree.
LeafNumbers = NDArray[np.uint16]


class StatisticTable(NamedTuple):
    """Statistics of the same `features`.

    `places[i][cell]` is the position of a cell of feature `i` on axis `i` of `lines`. That array
    gives each combination's column of `values`, whose shape is (statistics, lines).
    """

    features: tuple[int, ...]
    places: tuple[Ints, ...]
    lines: Ints
    values: Singles


class _FlatTables(NamedTuple):
    """The tables end to end. `ends` says where each one's axes, statistics and lines end."""

    ends: Longs
    axis_feature: Longs
    axis_start: Longs  # in `steps`, which has each cell's place times the stride of its axis
    steps: Ints
    lines: Ints
    value_start: Longs  # per statistic
    values: Singles


@dataclass(frozen=True, eq=False)
class JointTrees:
    """Trees of so many splits each. Where a tree's split `i` holds, its leaf's number has bit `i`.

    Attributes
    ----------
    statistic, border
        For the splits of all trees, end to end. One holds where its statistic, counted through the
        `tables`, is above its border.
    value, weight
        For the leaves of all trees, end to end: as `Graphs.value`, and the training weight.
    unfold
        Makes plain trees with the same sums, or raises `UnsupportedModel`.
    """

    tables: tuple[StatisticTable, ...]
    depths: Longs
    statistic: Longs
    border: Singles
    value: Floats
    weight: Floats
    unfold: Callable[[], Graphs] = field(compare=False)

    @cached_property
    def reads(self) -> list[list[tuple[int, ...]]]:
        """Per tree and split: the features from which the source computes it."""
        own = [table.features for table in self.tables for _ in range(len(table.values))]
        splits = [own[at] for at in self.statistic.tolist()]
        return [splits[a:b] for a, b in pairwise([0, *self.depths.cumsum().tolist()])]

    @property
    def features(self) -> Longs:
        """Those that some split reads."""
        return np.unique([feature for table in self.tables for feature in table.features])

    @cached_property
    def first_leaves(self) -> Longs:
        """Where each tree starts in `value` and `weight`."""
        sizes = 1 << self.depths
        return sizes.cumsum() - sizes

    @cached_property
    def unfolded(self) -> Graphs | str:
        """The plain trees, or why there are none. Like compiling, this counts for no time limit."""
        try:
            with CLOCK.stopped():
                graphs = self.unfold()
        except UnsupportedModel as refusal:
            return str(refusal)
        assert self._agrees_with(graphs), "unfolding has changed the trees"
        return graphs

    def leaves(self, cells: Cells) -> LeafNumbers:
        """Where each row ends in each tree."""
        flat, size = self._flat, min(len(cells), BLOCK)
        leaves = np.zeros((len(self.depths), len(cells)), dtype=np.uint16)
        columns = np.array(cells.T, dtype=np.int32, order="C")
        found, spare = np.empty((len(flat.value_start), size), np.float32), np.empty(size, np.int32)
        for start in range(0, len(cells), BLOCK):
            end = min(start + BLOCK, len(cells))
            _look_up(flat, columns, start, spare[: end - start], found)
            _compare(self.depths, self.statistic, self.border, found, start, end, leaves)
        return leaves

    def add_leaves(self, cells: Cells, sums: Floats) -> None:
        """Add to `sums` the leaves that each row reaches, in the source's order."""
        trees, totals = np.arange(len(self.depths), dtype=np.int32), sums.T[:, None].copy()
        leaves, nobody = self.leaves(cells), np.zeros_like(trees)
        add_by_leaf(self._by_sum, self.first_leaves, trees, nobody, leaves, totals)
        sums[:] = totals[:, 0].T

    def restated(
        self, origins: Longs, maps: Mapping[int, Cells], unfold: Callable[[], Graphs]
    ) -> Self:
        """The same trees, where `maps[f]` gives our feature's cell for each one of `origins[f]`."""
        tables = tuple(
            table._replace(
                features=tuple(origins[list(table.features)].tolist()),
                places=tuple(table.places[at][maps[f]] for at, f in enumerate(table.features)),
            )
            for table in self.tables
        )
        return replace(self, tables=tables, unfold=unfold)

    def _agrees_with(self, graphs: Graphs) -> bool:
        """Whether random points get the same sums. The source has been compared only with ours."""
        counts = np.ones(self.features[-1] + 1, dtype=np.int32)
        for table in self.tables:
            counts[list(table.features)] = list(map(len, table.places))
        cells = np.random.default_rng(0).integers(counts, size=(BLOCK, len(counts)), dtype=np.int32)
        ours, theirs = np.zeros((2, BLOCK, self.value.shape[1]))
        self.add_leaves(cells, ours)
        add_leaves(graphs, False, cells, theirs)
        return np.array_equal(ours, theirs)

    @cached_property
    def _by_sum(self) -> Floats:
        return self.value.T.copy()

    @cached_property
    def _flat(self) -> _FlatTables:
        tables = self.tables
        steps = [
            places * np.prod(table.lines.shape[axis + 1 :], dtype=np.int32)
            for table in tables
            for axis, places in enumerate(table.places)
        ]
        values = [own for table in tables for own in table.values]
        counts = [(len(table.features), len(table.values), table.lines.size) for table in tables]
        return _FlatTables(
            np.cumsum(counts, axis=0),
            np.array([feature for table in tables for feature in table.features]),
            np.cumsum([0, *map(len, steps[:-1])]),
            np.concatenate(steps, dtype=np.int32),
            np.concatenate([table.lines.ravel() for table in tables], dtype=np.int32),
            np.cumsum([0, *map(len, values[:-1])]),
            np.concatenate(values, dtype=np.float32),
        )


@entry_point
def _look_up(flat: _FlatTables, columns: Cells, start: int, line: Ints, found: Singles) -> None:
    """Fill `found`, (statistics, rows), for as many rows from `start` on as `line` has room for."""
    first_axis = first_statistic = first_line = 0
    for table in range(len(flat.ends)):
        for row in range(len(line)):
            line[row] = first_line
        for axis in range(first_axis, flat.ends[table, 0]):
            cells = columns[flat.axis_feature[axis], start:]
            steps = flat.steps[flat.axis_start[axis] :]
            for row in range(len(line)):
                line[row] += steps[cells[row]]
        for row in range(len(line)):
            line[row] = flat.lines[line[row]]
        for statistic in range(first_statistic, flat.ends[table, 1]):
            values, own = flat.values[flat.value_start[statistic] :], found[statistic]
            for row in range(len(line)):
                own[row] = values[line[row]]
        first_axis, first_statistic = flat.ends[table, 0], flat.ends[table, 1]
        first_line = flat.ends[table, 2]


@entry_point
def _compare(
    depths: Longs,
    statistic: Longs,
    border: Singles,
    found: Singles,
    start: int,
    end: int,
    leaves: LeafNumbers,
) -> None:
    """Set the bits of the splits that hold, for the rows whose statistics have been `found`."""
    split = 0
    for tree in range(len(depths)):
        numbers = leaves[tree, start:end]
        for level in range(depths[tree]):
            own, limit, bit = found[statistic[split]], border[split], np.uint16(1 << level)
            for row in range(len(numbers)):
                numbers[row] |= bit if own[row] > limit else np.uint16(0)
            split += 1


@entry_point
def add_by_leaf(
    table: Floats, firsts: Longs, tree_of: Ints, total_of: Ints, leaves: LeafNumbers, totals: Any
) -> None:
    """Add terms to the rows' `totals`, (k, totals, rows), each by the row's leaf in one tree.

    Term `t` has its numbers in `table`, (k, entries), from `firsts[t]` on.
    """
    for output in range(len(table)):
        for term in range(len(tree_of)):
            line, reached = table[output, firsts[term] :], leaves[tree_of[term]]
            total = totals[output, total_of[term]]
            for row in range(len(total)):
                total[row] += line[reached[row]]


def right_children(is_inner: Bools, sizes: Longs) -> Longs:
    """For trees in preorder, end to end: each inner node's right child, and -1 at a leaf.

    Count the subtrees that are still to come. An inner node adds one and its left subtree takes one
    away, so its right child is the next node with the same count.
    """
    change = np.where(is_inner, 1, -1).astype(np.int16)
    change[sizes.cumsum() - 1] = 0
    order = (change.cumsum(dtype=np.int16) - change).argsort(kind="stable")
    following = np.empty(len(order), dtype=np.int64)
    following[order[:-1]] = order[1:]
    following[~is_inner] = -1
    return following

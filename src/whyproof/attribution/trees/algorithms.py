"""The two algorithms behind `TreeSolver`: for independent stand-ins, and for a background."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np

from whyproof.attribution.orderings.quadrature import Quadrature
from whyproof.attribution.problem import Problem
from whyproof.attribution.stand_ins import Covers, Marginals, WeightedRows
from whyproof.attribution.trees.batches import (
    PointTable,
    TreeBatch,
    nodes_of,
    split_into_batches,
    to_columns,
)
from whyproof.attribution.trees.branch_shares import with_shares
from whyproof.attribution.trees.expected_scores import expect_by_shares, expect_by_summary
from whyproof.attribution.trees.lanes import LANES, aligned, block_count
from whyproof.attribution.trees.leaf_pairs import NO_BACKGROUND
from whyproof.attribution.trees.one_row import PackedTrees, pack_trees, pair_rows, traverse_rows
from whyproof.attribution.trees.pairing import pair_batch
from whyproof.attribution.trees.pieces import (
    BackgroundSummary,
    cut_into_pieces,
    new_cursor,
    summarise,
)
from whyproof.attribution.trees.symmetry import PlayerKinds, sort_into_kinds
from whyproof.attribution.trees.traversal import traverse_batch
from whyproof.attribution.trees.tree_arrays import TreeArrays
from whyproof.model.arrays import Cells, Floats, Ints, Longs
from whyproof.model.graphs import LEAF
from whyproof.runtime.jit import Shortcuts

#: The nodes of a batch.
BATCH_NODES = 2**14
#: A batch is smaller where its nodes times the background's rows, or patterns, would pass these.
BATCH_ROWS, BATCH_PATTERNS = 2**27, 2**24
#: Summaries of the background are kept up to this many bytes; the rest are made when needed.
SUMMARY_BYTES = 2**28


class TreeAlgorithm(Protocol):
    """The work on one batch, which is given by its place in `batches`."""

    batches: list[TreeBatch]

    def table(self, quadrature: Quadrature) -> Any:
        """A quadrature in the form that `add_values` and `add_few` take."""
        return PointTable(*(np.array(each.T, dtype=np.float64, order="C") for each in quadrature))

    def add_values(self, at: int, table: Any, columns: Cells, rows: int, results: Floats) -> None:
        """Add the values of the rows to `results`."""

    def add_few(self, at: int, table: Any, cells: Cells, values: Floats) -> None:
        """Add straight to the values of a few rows."""

    def add_scores(self, at: int, row: Cells, known: Longs, scores: Floats) -> None:
        """Add a row's expected scores, given a mask of coalitions per block and player."""

    def reach(self, at: int) -> tuple[Ints, Floats]:
        """The leaves, and the probability of each when nothing is known."""

    def seconds(self, at: int, rows: int, points: int) -> float:
        """A rough estimate of the time of `add_values`, by which work is cut into tasks."""

    @property
    def piece_batches(self) -> list[TreeBatch]:
        """The trees as batches of pieces, on which interactions are found."""

    def summary(self, at: int) -> BackgroundSummary:
        """The background as one of `piece_batches` sees it."""
        return NO_BACKGROUND

    def pair_seconds(self, at: int, rows: int) -> float:
        """A rough estimate of the time for the interactions of one of `piece_batches`."""


def tree_algorithm(problem: Problem, trees: TreeArrays, roots: Ints) -> TreeAlgorithm:
    """The algorithm for the problem's stand-ins, on the trees with these roots."""
    if isinstance(problem.stand_in, WeightedRows):
        return _Pairing(problem, problem.stand_in, trees, roots)
    return _Traversal(problem, problem.stand_in, trees, roots)


class _Traversal(TreeAlgorithm):
    """See `traversal`."""

    def __init__(
        self, problem: Problem, stand_in: Covers | Marginals, trees: TreeArrays, roots: Ints
    ) -> None:
        self._trees = trees = with_shares(trees, problem.model.graphs.cover, stand_in)
        self.batches = split_into_batches(trees, roots, problem.player_of, BATCH_NODES)
        self._roots, self._player_of = roots, problem.player_of
        self._packed: dict[int, PackedTrees] = {}
        self._direct = Shortcuts().of

    def add_values(self, at: int, table: Any, columns: Cells, rows: int, results: Floats) -> None:
        traverse_batch(self.batches[at], table, columns, results)

    def add_few(self, at: int, table: Any, cells: Cells, values: Floats) -> None:
        if at not in self._packed:
            self._packed[at] = pack_trees(self.batches[at])
        self._direct(traverse_rows)(self._packed[at], table, cells, values)

    def add_scores(self, at: int, row: Cells, known: Longs, scores: Floats) -> None:
        batch = self.batches[at]
        reach = aligned(batch.depth + 1, 2, LANES)
        expect_by_shares(self._trees, batch.roots, row, known, reach, scores)

    def reach(self, at: int) -> tuple[Ints, Floats]:
        nodes = nodes_of(self.batches[at])
        leaves = nodes[self._trees.player[nodes] == LEAF]
        return leaves, self._trees.reach[leaves]

    def seconds(self, at: int, rows: int, points: int) -> float:
        steps = self.batches[at].nodes / 2 * self._trees.value.shape[1]
        return 7e-9 * block_count(rows) * steps * (points + 2)

    @cached_property
    def piece_batches(self) -> list[TreeBatch]:
        pieces = cut_into_pieces(self._trees, self._roots)
        return split_into_batches(self._trees, pieces, self._player_of, BATCH_NODES)

    def pair_seconds(self, at: int, rows: int) -> float:
        batch = self.piece_batches[at]
        return batch.degree * _pairing_seconds(batch, rows, 1, batch.degree // 2)


class _Pairing(TreeAlgorithm):
    """See `pairing`."""

    def __init__(
        self, problem: Problem, stand_in: WeightedRows, trees: TreeArrays, roots: Ints
    ) -> None:
        self._trees, self._background, self._rows = trees, stand_in, stand_in.count
        patterns = min(self._rows, 2 ** int(trees.most_degree.max(initial=0)))
        most_nodes = max(1, min(BATCH_NODES, BATCH_ROWS // self._rows, BATCH_PATTERNS // patterns))
        pieces = cut_into_pieces(trees, roots)
        self.batches = split_into_batches(trees, pieces, problem.player_of, most_nodes)
        self._summaries: dict[int, BackgroundSummary] = {}
        self._summary_bytes, self._direct = 0, Shortcuts().of

    def table(self, quadrature: Quadrature) -> tuple[PlayerKinds, PointTable]:
        return sort_into_kinds(quadrature), super().table(quadrature)

    def add_values(self, at: int, table: Any, columns: Cells, rows: int, results: Floats) -> None:
        batch, (kinds, _) = self.batches[at], table
        cursor = new_cursor(batch, columns, batch.feature_place, rows)
        pair_batch(batch, self.summary(at), kinds, cursor, results)

    def add_few(self, at: int, table: Any, cells: Cells, values: Floats) -> None:
        _, points = table
        self._direct(pair_rows)(self.batches[at], self.summary(at), points, cells, values)

    def add_scores(self, at: int, row: Cells, known: Longs, scores: Floats) -> None:
        degree = self.batches[at].degree
        buffers = np.empty(degree, dtype=np.int32), np.empty(block_count(degree), dtype=np.int64)
        expect_by_summary(self._trees, self.summary(at), row, known, *buffers, scores)

    def reach(self, at: int) -> tuple[Ints, Floats]:
        summary = self.summary(at)
        return summary.leaves, summary.reach

    def seconds(self, at: int, rows: int, points: int) -> float:
        return _pairing_seconds(self.batches[at], rows, self._rows, points)

    @property
    def piece_batches(self) -> list[TreeBatch]:
        return self.batches

    def pair_seconds(self, at: int, rows: int) -> float:
        degree = self.batches[at].degree
        return degree * self.seconds(at, rows, degree // 2)

    @cached_property
    def _columns(self) -> tuple[Ints, Cells]:
        """The place of each tested feature in the transposed background, and that background."""
        tested = np.zeros(self._background.cells.shape[1], dtype=np.bool_)
        for batch in self.batches:
            tested[batch.features] = True
        features = np.flatnonzero(tested).astype(np.int32)
        return tested.cumsum(dtype=np.int32) - 1, to_columns(self._background.cells, features)

    def summary(self, at: int) -> BackgroundSummary:
        summary = self._summaries.get(at)
        if summary is None:
            summary = summarise(self.batches[at], *self._columns, self._background.counts)
            size = sum(each.nbytes for each in summary)
            if self._summary_bytes + size <= SUMMARY_BYTES:
                self._summaries[at] = summary
                self._summary_bytes += size
        return summary


def _pairing_seconds(batch: TreeBatch, rows: int, background_rows: int, points: int) -> float:
    # Real rows show far fewer patterns than are possible.
    patterns = int(min(2.0 ** min(batch.degree, 64), 40 * 1.3 ** min(batch.degree, 64)))
    blocks, entries = block_count(min(rows, patterns)), min(background_rows, patterns)
    pairing = batch.nodes / 2 * blocks * (entries + batch.degree * points) * 1e-8
    return pairing + len(batch.roots) * rows * (batch.degree + 4) * 5e-10

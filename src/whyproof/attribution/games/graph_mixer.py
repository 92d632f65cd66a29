"""The outputs of a sum of decision graphs on many mixes of a row and a stand-in.

**Idea.** A set of mixes is a vector of 64 words, in which a mix is a bit and a word's mixes share
their stand-in. The set goes down a graph as one. At a test, a mix leaves the row's branch only if
its stand-in takes the other one and the player is unknown, so a few vector operations split 4,096
mixes. A leaf is added to the words that reach it, 64 sums at a time.

Whole rows go down a graph likewise, a word at a time. Each mix or row gets its leaves in the
source's order and precision, so its sums are the source's.

**Cost.** Per graph and vector, the nodes that some mix reaches. Per word, the leaves that it does.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.mixers import EncodedRow, Mixer, Mixes, first_bits, word_at
from whyproof.attribution.trees.batches import to_columns
from whyproof.attribution.trees.lanes import (
    ALL,
    LANES,
    aligned,
    between,
    load,
    spread,
    store,
    where,
)
from whyproof.attribution.trees.tree_arrays import cell_goes_left, lanes_going_left
from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs, Words
from whyproof.model.graphs import LEAF
from whyproof.model.model import BLOCK, Model
from whyproof.model.rows import Rows
from whyproof.runtime.jit import entry_point, int64, lowest_bit, subroutine

_TESTS = "feature", "left", "right", "cut", "missing_left", "members", "sets"


class MixedGraphs(NamedTuple):
    """The graphs that add in one precision, which `start` and `value` have. See `Graphs`."""

    roots: Ints  # sum by sum, which keeps one sum's numbers in the cache
    output: Ints  # per root
    feature: Ints
    left: Ints
    right: Ints
    cut: Ints
    missing_left: Bools
    members: Ints
    sets: Words
    value: NDArray[Any]
    cell_count: Ints  # per feature
    place: Ints  # per feature: its place among the tested ones
    start: NDArray[Any]  # per sum
    own_sums: Longs  # those that have this precision


class MixBuffers(NamedTuple):
    """The mixes in words, and what the walk of one vector of them needs."""

    first: Longs  # per word, and one more: its first mix
    columns: Cells  # the words' stand-ins, from `to_columns`
    unknown: Longs  # per player: a vector of mixes
    waiting: Longs  # a stack: a node, and the mask of the words in which some mix has reached it
    reached: Longs  # those mixes, then the ones at the current node, and last the whole vector
    sums: NDArray[Any]  # per sum, word and mix


class GraphMixer(Mixer):
    """Adds the leaves of many mixes at once, in the source's order and precision."""

    is_thread_safe = True

    def __init__(self, model: Model, of_sums: Callable[[Floats], Floats], is_label: bool) -> None:
        self._model, self._of_sums, self.is_decimal = model, of_sums, is_label
        self.used, self.batch = model.is_tested, max(2**13, 2**17 // len(model.decision.start))
        self.cell_counts = [feature.cell_count for feature in model.features]
        self._tested = np.flatnonzero(self.used).astype(np.int32)

    @cached_property
    def _by_precision(self) -> list[MixedGraphs]:
        graphs, decision = self._model.graphs, self._model.decision
        order, groups = graphs.output.argsort(kind="stable"), []
        for single in np.unique(decision.single_sums).tolist():
            is_own, precision = decision.single_sums == single, np.float32 if single else np.float64
            chosen = order[is_own[graphs.output[order]]]
            groups.append(
                MixedGraphs(
                    roots=graphs.starts[chosen],
                    output=graphs.output[chosen],
                    value=graphs.value.astype(precision, copy=False),
                    cell_count=np.array(self.cell_counts, dtype=np.int32),
                    place=self.used.cumsum(dtype=np.int32) - 1,
                    start=decision.start.astype(precision),
                    own_sums=np.flatnonzero(is_own),
                    **{field: getattr(graphs, field) for field in _TESTS},
                )
            )
        return groups

    def encode(self, rows: Rows) -> Cells:
        """The model's cells."""
        return self._model.encode(rows)

    def outputs(self, cells: Cells) -> Floats:
        """The outputs of whole rows."""
        sums = np.empty((len(cells), len(self._model.decision.start)))
        waiting, reached = np.empty(LANES, dtype=np.int32), np.empty(LANES, dtype=np.int64)
        for first in range(0, len(cells), BLOCK):
            part = np.require(cells[first : first + BLOCK], np.int32, ["C", "W"])
            columns = to_columns(part, self._tested)
            for graphs in self._by_precision:
                totals = aligned(sums.shape[1], columns.shape[1] * LANES, dtype=graphs.start.dtype)
                totals[:] = graphs.start[:, None]
                _add_to_rows(graphs, columns, len(part), waiting, reached, totals)
                own = graphs.own_sums
                sums[first : first + BLOCK, own] = totals[own, : len(part)].T
        return self._of_sums(sums)

    def whole(self, row: EncodedRow, cells: Cells) -> Floats:
        """Cells are all that the model needs to know of the row."""
        return self.outputs(cells)

    def mix(self, row: EncodedRow, mixes: Mixes) -> Floats:
        """The outputs of the mixes."""
        words = -(-np.diff(mixes.first) // LANES)
        skipped = (mixes.first[:-1] - LANES * (words.cumsum() - words)).repeat(words)
        first = np.append(skipped + LANES * np.arange(len(skipped)), mixes.size)
        columns = to_columns(mixes.stand_ins.repeat(words, axis=0), self._tested)
        sums = np.empty((mixes.size, len(self._model.decision.start)))
        for graphs in self._by_precision:
            buffers = MixBuffers(
                first,
                columns,
                aligned(len(mixes.unknown), LANES, dtype=np.int64),
                np.empty((LANES**2, 2), dtype=np.int64),  # the sets on the stack share no mix
                aligned(LANES**2 + 2, LANES, dtype=np.int64),
                aligned(sums.shape[1], LANES, LANES, dtype=graphs.start.dtype),
            )
            _sum_mixes(graphs, row.cells, mixes.unknown, mixes.player_of, buffers, sums)
        return self._of_sums(sums)


@entry_point
def _sum_mixes(
    graphs: MixedGraphs,
    row: Cells,
    unknown: Words,
    player_of: Ints,
    buffers: MixBuffers,
    sums: Floats,
) -> None:
    """Fill in the graphs' own sums, (mixes, sums)."""
    everyone = buffers.reached[len(buffers.reached) - 1]
    for block in range((len(buffers.first) + LANES - 2) // LANES):
        first = buffers.first[block * LANES : (block + 1) * LANES + 1]
        store(everyone, 0, spread(0))
        for word in range(len(first) - 1):
            everyone[word] = int64(first_bits(first[word + 1] - first[word]))
            for player in range(len(unknown)):
                buffers.unknown[player, word] = int64(word_at(unknown[player], first[word]))
            for own in graphs.own_sums:
                store(buffers.sums[own], word, spread(graphs.start[own]))
        _add_graphs(graphs, row, player_of, block, buffers)
        for word in range(len(first) - 1):
            lines = sums[first[word] : first[word + 1]]
            for own in graphs.own_sums:
                for lane in range(len(lines)):
                    lines[lane, own] = buffers.sums[own, word, lane]


@subroutine
def _add_graphs(graphs: Any, row: Cells, player_of: Ints, block: int, buffers: MixBuffers) -> None:
    """Take one vector of mixes through every graph, depth first and the row's branch first.

    The `MixedGraphs` have all the fields that the tests of `TreeArrays` read.
    """
    waiting, reached, everyone = buffers.waiting, buffers.reached, len(buffers.reached) - 1
    all_words = ~between(load(reached, everyone), 0, 0)
    for graph in range(len(graphs.roots)):
        top, node, words = 0, int64(graphs.roots[graph]), all_words
        store(reached, 0, load(reached, everyone))
        while True:
            while words and graphs.feature[node] != LEAF:
                feature, left, right = graphs.feature[node], graphs.left[node], graphs.right[node]
                is_left = cell_goes_left(graphs, node, row[feature])
                column = buffers.columns[graphs.place[feature]]
                differing = lanes_going_left(graphs, node, column, block) ^ (ALL * is_left)
                other, node = (right, left) if is_left else (left, right)
                if differing & words:
                    here, unknown = load(reached, top), load(buffers.unknown, player_of[feature])
                    leaving = where(differing, here & unknown, 0)
                    leaving_words = ~between(leaving, 0, 0)
                    if leaving_words:
                        store(reached, top, leaving)
                        store(reached, top + 1, here - leaving)
                        waiting[top, 0], waiting[top, 1] = other, leaving_words
                        top, words = top + 1, ~between(here - leaving, 0, 0)
            for offset in range(graphs.value.shape[1]):
                leaf, sums = graphs.value[node, offset], buffers.sums[graphs.output[graph] + offset]
                rest = np.uint64(int64(words if leaf else 0))
                while rest:
                    word = lowest_bit(rest)
                    store(sums, word, load(sums, word) + where(reached[top, word], leaf, 0))
                    rest &= rest - np.uint64(1)
            if top == 0:
                break
            top -= 1
            node, words = waiting[top, 0], waiting[top, 1]


@entry_point
def _add_to_rows(
    graphs: Any, columns: Cells, rows: int, waiting: Ints, reached: Longs, totals: NDArray[Any]
) -> None:
    """Add the `MixedGraphs` to `totals`, (sums, rows). `waiting` and `reached` are the stack."""
    for graph in range(len(graphs.roots)):
        for block in range((rows + LANES - 1) // LANES):
            top, node, here = 0, graphs.roots[graph], int64(first_bits(rows - block * LANES))
            while True:
                while graphs.feature[node] != LEAF:
                    column = columns[graphs.place[graphs.feature[node]]]
                    left = here & lanes_going_left(graphs, node, column, block)
                    waiting[top], reached[top] = graphs.right[node], here ^ left
                    top += (left != 0) & (left != here)
                    node, here = (graphs.left[node], left) if left else (graphs.right[node], here)
                for offset in range(graphs.value.shape[1]):
                    sums = totals[graphs.output[graph] + offset]
                    leaf = where(here, graphs.value[node, offset], 0)
                    store(sums, block, load(sums, block) + leaf)
                if top == 0:
                    break
                top -= 1
                node, here = waiting[top], reached[top]

"""Boxes of cells as bitsets, and the cells that can take each branch of a graph.

A box is one array of words. Feature `f` owns the words from `word_starts[f]` on, and bit `c` of
them says whether cell `c` is in the box. No feature of a box is empty.

An edge records the cells that pass its own test and every earlier test of the same feature on
its path. A point of a box therefore reaches a node exactly when the box meets each edge on the
way, which needs no state while walking, and a branch that no point takes is never entered. A
shared node has many paths, but none of them tests a feature that is tested below it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from whyproof.model.arrays import Bools, Cells, Ints, Longs
from whyproof.model.features import MISSING, NumericFeature
from whyproof.model.graphs import LEAF, NO_SET, Graphs
from whyproof.model.model import Model
from whyproof.runtime.jit import entry_point, subroutine

#: An array of records, or one of them. Kernels read the fields as attributes.
Records = Any
Box = Longs

NONE = -1

# Kernels write `x + 0` to widen a 32-bit field, so that what they call compiles for one type only.


def record(ints: str = "", longs: str = "", flags: str = "") -> np.dtype[Any]:
    """A record type with the named 32-bit, 64-bit and boolean fields."""
    kinds = ((longs, np.int64), (ints, np.int32), (flags, np.bool_))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


#: The cells from `low` to `high` that are in the set at `bits`, if any, and perhaps missing.
EDGE = record("low high bits", flags="missing")
#: A feature's first word in a box, its cells, and whether they have an order and meet set tests.
AXIS = record("word cells", flags="ordered has_sets")


class Space(NamedTuple):
    """The features and edges of a model. A node's edges are `2 * node` (left) and the next."""

    axes: Records
    edges: Records
    sets: Longs


class Boxes:
    """Makes the boxes of one model."""

    def __init__(self, model: Model) -> None:
        graphs = model.graphs
        counts = np.array([feature.cell_count for feature in model.features], dtype=np.int64)
        words = (counts + 63) // 64
        set_features = graphs.feature[(graphs.members != NO_SET) & (graphs.feature != LEAF)]
        axes = np.zeros(len(counts), dtype=AXIS)
        axes["word"], axes["cells"] = words.cumsum() - words, counts
        axes["ordered"] = [isinstance(feature, NumericFeature) for feature in model.features]
        axes["has_sets"][set_features] = True
        edges = np.zeros(2 * len(graphs.feature), dtype=EDGE)
        self.space = Space(axes, edges, np.empty(2 * words[set_features].sum(), dtype=np.int64))
        _trace_edges(graphs, self.space, np.full(len(graphs.feature), NONE, dtype=np.int32))
        self._first_words = axes["word"].astype(np.int64)
        self._owners = np.repeat(np.arange(len(counts)), words)
        shifts = 64 * self._first_words - (counts.cumsum() - counts)
        self._bits = np.arange(counts.sum()) + np.repeat(shifts, counts)
        self.everything = self.pack([np.ones(count, dtype=np.bool_) for count in counts])

    def pack(self, masks: Sequence[Bools]) -> Box:
        """One mask of cells per feature, as a box."""
        bits = np.zeros(64 * len(self._owners), dtype=np.bool_)
        if len(masks):
            bits[self._bits] = np.concatenate(masks)
        return np.packbits(bits, bitorder="little").view(np.int64)

    def is_empty(self, box: Box) -> bool:
        """Whether some feature has no cell."""
        return not np.bitwise_or.reduceat(box, self._first_words).all()

    def fixed(self, box: Box) -> Bools:
        """The features that have a single cell."""
        return (
            np.add.reduceat(np.bitwise_count(box.view(np.uint64)), self._first_words, dtype=int)
            == 1
        )

    def around(self, point: Cells) -> Box:
        """The box that holds only `point`."""
        box = np.zeros(len(self._owners), dtype=np.int64)
        box[self._first_words + (point >> 6)] = np.int64(1) << (point & 63)
        return box

    def mix(self, chosen: Bools, box: Box, other: Box) -> Box:
        """The `chosen` features from `box`, and the rest from `other`."""
        return np.where(chosen[self._owners], box, other)

    def split(self, box: Box, graphs: Graphs, node: int) -> tuple[Box, Box]:
        """The parts of the box that go left and right at `node`."""
        axis = self.space.axes[graphs.feature[node]]
        size = (int(axis["cells"]) + 63) // 64
        if graphs.members[node] == NO_SET:
            mask = np.arange(64 * size) <= graphs.cut[node]
            mask[MISSING] = graphs.missing_left[node]
            test = np.packbits(mask, bitorder="little").view(np.int64)
        else:
            test = graphs.sets[graphs.members[node] :][:size].view(np.int64)
        left, right = box.copy(), box.copy()
        left[axis["word"] :][:size] &= test
        right[axis["word"] :][:size] &= ~test
        return left, right


@entry_point
def _trace_edges(graphs: Graphs, space: Space, above: Ints) -> None:
    used = 0
    for node in range(len(graphs.feature)):
        feature = graphs.feature[node]
        if feature == LEAF:
            continue
        above[graphs.left[node]], above[graphs.right[node]] = 2 * node, 2 * node + 1
        earlier = above[node]
        while earlier != NONE and graphs.feature[earlier >> 1] != feature:
            earlier = above[earlier >> 1]
        cells, members = space.axes[feature].cells, graphs.members[node]
        for side in range(2):
            edge = space.edges[2 * node + side]
            edge.low, edge.high, edge.bits, edge.missing = 1, cells - 1, NONE, True
            if earlier != NONE:
                space.edges[2 * node + side] = space.edges[earlier]
            if members != NO_SET:
                for word in range((cells + 63) >> 6):
                    before = -1 if edge.bits == NONE else space.sets[edge.bits + word]
                    space.sets[used + word] = before & (
                        np.int64(graphs.sets[members + word]) ^ -side
                    )
                edge.bits = used
                edge.missing &= space.sets[used] & 1 != 0
                used += (cells + 63) >> 6
                continue
            edge.missing &= graphs.missing_left[node] == (side == 0)
            if side == 0:
                edge.high = min(edge.high, graphs.cut[node])
            else:
                edge.low = max(edge.low, graphs.cut[node] + 1)


@subroutine
def has(words: Longs, start: int, bit: int) -> bool:
    """Whether a bit is set in the bitset that begins at word `start`."""
    return (words[start + (bit >> 6)] >> (bit & 63)) & 1 != 0


@subroutine
def takes(space: Space, edge_number: int, cell: int) -> bool:
    """Whether a cell is among those of an edge."""
    edge = space.edges[edge_number]
    if cell == MISSING:
        return edge.missing
    return edge.low <= cell <= edge.high and (edge.bits == NONE or has(space.sets, edge.bits, cell))


@subroutine
def shared_cell(space: Space, edge_number: int, box: Box, start: int) -> int:
    """A cell of both an edge and the box's feature at word `start`, or `NONE`. Missing is last."""
    edge = space.edges[edge_number]
    wanted = -1 << (edge.low & 63)
    for word in range(edge.low >> 6, (edge.high >> 6) + 1):
        common = box[start + word] & wanted
        if edge.bits != NONE:
            common &= space.sets[edge.bits + word]
        if common != 0:
            cell = 64 * word + trailing_zeros(common)
            if cell <= edge.high:
                return cell
        wanted = -1
    return MISSING if edge.missing and box[start] & 1 != 0 else NONE


@entry_point
def enter_box(axes: Records, box: Box, point: Cells) -> None:
    """Move `point` into the box, where it is outside."""
    for feature in range(len(axes)):
        start, word = axes[feature].word, 0
        if not has(box, start, point[feature]):
            while box[start + word] == 0:
                word += 1
            point[feature] = 64 * word + trailing_zeros(box[start + word])

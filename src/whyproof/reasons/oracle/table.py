"""Cut trees as bitsets of leaves: the form in which they are searched.

The leaves of a tree are numbered from best to worst, so the best of a set is its lowest bit. The
worst needs nothing and is in every set.

A *slot* is one feature in one tree. The tree's tests divide that feature's cells into *segments*,
the first of which is missing, and each segment has a mask of the leaves whose needs it meets.
Numbers, categories and missing are all alike from here on, and a tree pays only for its own tests.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from whyproof.model.arrays import Cells, Ints, Longs
from whyproof.model.features import MISSING
from whyproof.model.graphs import Graphs, goes_left
from whyproof.reasons.oracle.boxes import NONE, Records, Space, record
from whyproof.reasons.oracle.cutting import Cut
from whyproof.runtime.jit import entry_point, subroutine

#: A tree's first leaf, its words in a set of all leaves, and its slots.
TREE = record("leaf leaves word words slot slot_end")
#: Segment `s` runs from cell `borders[border + s]` up to the next border, and word `w` of its mask
#: is `masks[mask + w * (segments + 1) + s]`. The extra mask holds the leaves with a need here.
#: `word` counts the words of all earlier slots.
SLOT = record("tree feature border segments word", "mask")
#: A leaf's score, and where its slots start in `Table.needs`. They end where the next leaf's start.
LEAF_RECORD = record("need", "score")
#: Per feature, while a tree is built: its slot, and the segments that the current `leaf` accepts.
_SPAN = record("slot leaf low high")
#: Per cell: its feature, and while a tree is built the segment that starts there.
_PLACE = record("feature segment")


class Table(NamedTuple):
    """Trees that are not constant in a box. `listed` holds the slots, column by column."""

    columns: Records
    cells: Cells
    trees: Records
    leaves: Records
    needs: Ints
    slots: Records
    listed: Ints
    borders: Ints
    masks: Longs


def build_table(graphs: Graphs, space: Space, cut: Cut, keep_all: bool) -> tuple[Table, int]:
    """The table, and the score of the constant trees. With `keep_all` it serves smaller boxes."""
    columns, cells = cut.choose_cells(graphs, space, keep_all)
    room = Table(
        columns,
        cells,
        trees=np.empty(len(cut.starts), dtype=TREE),
        leaves=np.empty(len(cut.forks) + 1, dtype=LEAF_RECORD),
        needs=np.empty(cut.needs, dtype=np.int32),
        slots=np.empty(len(cut.forks) // 2, dtype=SLOT),
        listed=np.empty(len(cut.forks) // 2, dtype=np.int32),
        borders=np.empty(cut.borders, dtype=np.int32),
        masks=np.empty(cut.mask_words, dtype=np.int64),
    )
    spans, places = np.empty(len(columns), dtype=_SPAN), np.empty(len(cells), dtype=_PLACE)
    marks, keys = np.zeros(len(cells) // 64 + 1, np.int64), np.empty((len(cut.forks), 2), np.int64)
    constant, *sizes = _fill(
        graphs, space.axes, cut.forks, cut.starts, room, spans, places, marks, keys
    )
    arrays: tuple[Records, ...] = room[2:]
    filled = (array[:size] for array, size in zip(arrays, sizes, strict=True))
    return Table(columns, cells, *filled), constant


@entry_point
def _fill(
    graphs: Graphs,
    axes: Records,
    forks: Records,
    starts: Ints,
    table: Table,
    spans: Records,
    places: Records,
    marks: Longs,
    keys: Longs,
) -> tuple[int, ...]:
    for feature in range(len(axes)):
        spans[feature].leaf = NONE
        for cell in range(table.columns[feature].first, table.columns[feature].end + 1):
            places[cell].feature = feature
    constant = trees = leaves = words = slots = borders = masks = 0
    table.leaves[0].need = 0
    for at in range(len(starts) - 1):
        first, end = starts[at], starts[at + 1]
        if forks[first].least == forks[first].most:
            constant += forks[first].most
            continue
        count = _sort_leaves(forks, first, end, keys)
        tree = table.trees[trees]
        tree.leaf, tree.word, tree.words, tree.slot = leaves, words, (count + 63) >> 6, slots
        _mark_borders(graphs, axes, forks[first:end], table.columns, table.cells, marks)
        slots, borders = _make_slots(table, marks, places, spans, slots, borders)
        tree.leaves, tree.slot_end = count, slots
        for number in range(tree.slot, slots):
            table.slots[number].tree, table.slots[number].mask = trees, masks
            for _ in range(tree.words * (table.slots[number].segments + 1)):
                table.masks[masks] = 0
                masks += 1
        for rank in range(count):
            _add_leaf(graphs, axes, forks, keys[rank, 1], table, leaves, rank, spans, places)
        trees, leaves, words = trees + 1, leaves + count, words + tree.words
    _finish_slots(axes, table, slots)
    return constant, trees, leaves + 1, table.leaves[leaves].need, slots, slots, borders, masks


@subroutine
def _sort_leaves(forks: Records, first: int, end: int, keys: Longs) -> int:
    """Shell sort into rows (key, fork): best first, and of equals the shallowest."""
    count = 0
    for at in range(first, end):
        if forks[at].right == NONE and not forks[at].is_covered:
            keys[count, 0], keys[count, 1] = min(forks[at].depth, 63) - 64 * forks[at].most, at
            count += 1
    gap = count
    while gap > 1:
        gap = 1 if gap < 16 else (gap // 3) | 1
        for at in range(gap, count):
            key, fork, hole = keys[at, 0], keys[at, 1], at
            while hole >= gap and keys[hole - gap, 0] > key:
                keys[hole, 0], keys[hole, 1] = keys[hole - gap, 0], keys[hole - gap, 1]
                hole -= gap
            keys[hole, 0], keys[hole, 1] = key, fork
    return count


@subroutine
def _mark_borders(
    graphs: Graphs, axes: Records, forks: Records, columns: Records, cells: Cells, marks: Longs
) -> None:
    """Set a bit for each cell that starts a segment of one tree, and for the end marks."""
    for at in range(len(forks)):
        fork = forks[at]
        if fork.least == fork.most:
            continue
        node, column = fork.node, columns[graphs.feature[fork.node]]
        low, high = column.first + 1, column.end + 0
        for cell in (low - 1, low, high):
            marks[cell >> 6] |= 1 << (cell & 63)
        if axes[graphs.feature[node]].has_sets:
            was_left = False
            for cell in range(low, high):
                is_left = goes_left(graphs, node, cells[cell])
                marks[cell >> 6] |= (is_left != was_left) << (cell & 63)
                was_left = is_left
            continue
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if cells[middle] <= graphs.cut[node] else (low, middle)
        fork.border = low
        marks[low >> 6] |= 1 << (low & 63)


@subroutine
def _make_slots(
    table: Table, marks: Longs, places: Records, spans: Records, slots: int, borders: int
) -> tuple[int, int]:
    """Turn the marks into slots and borders, and clear them. Return the new counts."""
    for word in range(len(marks)):
        while marks[word] != 0:
            cell = 64 * word + trailing_zeros(marks[word])
            marks[word] &= marks[word] - 1
            feature = places[cell].feature
            if cell == table.columns[feature].first:
                table.slots[slots].feature, table.slots[slots].border = feature, borders
                spans[feature].slot = slots
                slots += 1
            slot = table.slots[slots - 1]
            places[cell].segment = slot.segments = borders - slot.border
            table.borders[borders] = cell
            borders += 1
    return slots, borders


@subroutine
def _add_leaf(
    graphs: Graphs,
    axes: Records,
    forks: Records,
    at: int,
    table: Table,
    first_leaf: int,
    rank: int,
    spans: Records,
    places: Records,
) -> None:
    """Enter the segments that fail a leaf: for sets and missing each one, else the changes."""
    leaf, score, word, bit = first_leaf + rank, forks[at].most, rank >> 6, 1 << (rank & 63)
    needs = table.leaves[leaf].need + 0
    while forks[at].parent != NONE:
        is_left, at = at == forks[at].parent + 1, forks[at].parent
        fork = forks[at]
        if forks[fork.right if is_left else at + 1].least >= score:
            continue
        span = spans[graphs.feature[fork.node]]
        slot = table.slots[span.slot]
        mask = slot.mask + word * (slot.segments + 1)
        if span.leaf != leaf:
            span.leaf, span.low, span.high = leaf, 1, slot.segments
            table.needs[needs] = span.slot
            table.masks[mask + slot.segments] |= bit
            needs += 1
        has_sets = axes[slot.feature].has_sets
        for segment in range(slot.segments if has_sets else 1):
            cell = table.cells[table.borders[slot.border + segment]] if segment else MISSING
            if goes_left(graphs, fork.node, cell) != is_left:
                table.masks[mask + segment] |= bit
        if not has_sets and is_left:
            span.high = min(span.high, places[fork.border].segment)
        elif not has_sets:
            span.low = max(span.low, places[fork.border].segment)
    table.leaves[leaf].score, table.leaves[leaf + 1].need = score, needs
    for need in range(table.leaves[leaf].need, needs):
        slot = table.slots[table.needs[need]]
        span, mask = spans[slot.feature], slot.mask + word * (slot.segments + 1)
        for segment in (1, span.low + 0, max(span.low, span.high) + 0):
            if segment < slot.segments:
                table.masks[mask + segment] ^= bit


@subroutine
def _finish_slots(axes: Records, table: Table, slots: int) -> None:
    """Turn failures into masks, count the words, and list the slots by column."""
    words = 0
    for number in range(slots):
        slot = table.slots[number]
        slot.word, words = words, words + table.trees[slot.tree].words
        table.columns[slot.feature].slot_end += 1
        for word in range(table.trees[slot.tree].words):
            mask, failing = slot.mask + word * (slot.segments + 1), 0
            for segment in range(slot.segments):
                is_outright = segment <= 1 or axes[slot.feature].has_sets
                failing = table.masks[mask + segment] ^ (0 if is_outright else failing)
                table.masks[mask + segment] = ~failing
    listed = 0
    for feature in range(len(axes)):
        column = table.columns[feature]
        column.slot, column.slot_end, listed = listed, listed, listed + column.slot_end
    for number in range(slots):
        column = table.columns[table.slots[number].feature]
        table.listed[column.slot_end] = number
        column.slot_end += 1

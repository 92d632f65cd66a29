"""Pruned trees as bitsets of leaves: the form in which the branch and bound searches them.

The idea is that of "QuickScorer: A Fast Algorithm to Rank Documents with Additive Ensembles of
Regression Trees": each value of a feature gives a mask of the leaves that it leaves possible, and a
point's leaf is the lowest bit of the AND of its masks. Here the leaves of a tree are numbered from
best to worst, so the lowest bit of any set is its best leaf. The worst leaf requires nothing (see
`pruning`), and is in every set.

A *pair* is one feature in one tree. The tree's tests divide that feature's cells into *segments*,
the first of which is missing, and each segment has the mask of the leaves whose requirements it
meets. For `x <= 3 ? (y <= 1 ? 5 : 2) : 4`, with the leaves in the order 5, 4, 2:

    x <= 3: {5, 2}    x > 3: {4, 2}    y <= 1: {5, 4, 2}    y > 1: {4, 2}

Numbers, categories and missing are all alike from here on, and a tree pays only for its own tests.
"""

from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells, Ints, Longs
from whyproof.model.features import MISSING
from whyproof.model.graphs import Graphs
from whyproof.prover.box import NONE, bit, turns_left
from whyproof.prover.pruning import COLUMN, PrunedTrees
from whyproof.runtime.jit import Records, entry_point, int64, lowest_bit, record, subroutine

#: A tree's first leaf, its words in a set of all leaves, and its pairs.
TREE = record("leaf leaves word words pair pair_end")
#: Segment `s` runs from cell `borders[border + s]` up to the next border, and word `w` of its mask
#: is `bits[mask + w * (segments + 1) + s]`. The extra mask holds the leaves with a requirement on
#: this feature. `word` counts the words of all earlier pairs.
PAIR = record("tree feature border segments word", "mask")
#: A leaf's score, and where its pairs start in `LeafMasks.required`. The next leaf's ends them.
SCORED_LEAF = record("required", "score")
#: Per feature, while a tree is built: its pair, and the segments that the current `leaf` accepts.
_SPAN = record("pair leaf low high")
#: Per cell: its feature, and while a tree is built the segment that starts there.
_PLACE = record("feature segment")


class LeafMasks(NamedTuple):
    """The trees that are not constant in a box; the others add up to `constant`.

    `cells` holds the model's cell for each of the columns', and `listed` the pairs by column.
    The members of a combination count through `tables`, of `member_bounds`.
    """

    constant: int
    columns: Records
    cells: Cells
    trees: Records
    leaves: Records
    required: Ints
    pairs: Records
    listed: Ints
    borders: Ints
    bits: Longs
    tables: Any = None


def make_room(columns: Records, cells: Cells, *sizes: int) -> LeafMasks:
    """Masks that have yet to be filled."""
    trees, leaves, pairs, required, borders, words = sizes
    return LeafMasks(
        0,
        columns,
        cells,
        trees=np.empty(trees, dtype=TREE),
        leaves=np.empty(leaves + 1, dtype=SCORED_LEAF),
        required=np.empty(required, dtype=np.int32),
        pairs=np.empty(pairs, dtype=PAIR),
        listed=np.empty(pairs, dtype=np.int32),
        borders=np.empty(borders, dtype=np.int32),
        bits=np.empty(words, dtype=np.int64),
    )


#: For a search that only climbs.
NO_MASKS = make_room(np.empty(0, dtype=COLUMN), np.empty(0, dtype=np.int32), 0, 0, 0, 0, 0, 0)


def build_masks(pruned: PrunedTrees, whole: Bools) -> LeafMasks:
    """The masks of pruned trees. With every feature `whole`, they serve any smaller box too."""
    traced, count = pruned.box.space.traced, len(pruned.nodes)
    columns, cells = pruned.choose_cells(whole)
    bounds = pruned.required, pruned.borders, pruned.mask_words
    room = make_room(columns, cells, len(pruned.starts), count, count // 2, *bounds)
    spans, places = np.empty(len(columns), dtype=_SPAN), np.empty(len(cells), dtype=_PLACE)
    marks, keys = np.zeros(len(cells) // 64 + 1, np.int64), np.empty((count, 2), np.int64)
    constant, *sizes = _fill(
        traced.graphs, traced.axes, pruned.nodes, pruned.starts, room, spans, places, marks, keys
    )
    arrays: tuple[Records, ...] = room[3:-1]
    filled = (array[:size] for array, size in zip(arrays, sizes, strict=True))
    return LeafMasks(constant, columns, cells, *filled)


@entry_point
def _fill(
    graphs: Graphs,
    axes: Records,
    nodes: Records,
    starts: Ints,
    masks: LeafMasks,
    spans: Records,
    places: Records,
    marks: Longs,
    keys: Longs,
) -> tuple[int, ...]:
    for feature in range(len(axes)):
        spans[feature].leaf = NONE
        for cell in range(masks.columns[feature].first, masks.columns[feature].end + 1):
            places[cell].feature = feature
    constant = trees = leaves = words = pairs = borders = used = 0
    masks.leaves[0].required = 0
    for at in range(len(starts) - 1):
        first, end = starts[at], starts[at + 1]
        if nodes[first].least == nodes[first].most:
            constant += nodes[first].most
            continue
        count = _sort_leaves(nodes, first, end, keys)
        tree = masks.trees[trees]
        tree.leaf, tree.word, tree.words, tree.pair = leaves, words, (count + 63) >> 6, pairs
        _mark_borders(graphs, axes, nodes[first:end], masks.columns, masks.cells, marks)
        pairs, borders = _make_pairs(masks, marks, places, spans, pairs, borders)
        tree.leaves, tree.pair_end = count, pairs
        for number in range(tree.pair, pairs):
            masks.pairs[number].tree, masks.pairs[number].mask = trees, used
            for _ in range(tree.words * (masks.pairs[number].segments + 1)):
                masks.bits[used] = 0
                used += 1
        for rank in range(count):
            _add_leaf(graphs, axes, nodes, keys[rank, 1], masks, leaves, rank, spans, places)
        trees, leaves, words = trees + 1, leaves + count, words + tree.words
    _finish_pairs(axes, masks, pairs)
    return constant, trees, leaves + 1, masks.leaves[leaves].required, pairs, pairs, borders, used


@subroutine
def _sort_leaves(nodes: Records, first: int, end: int, keys: Longs) -> int:
    """Shell sort into rows (key, leaf): best first, and of equals the shallowest."""
    count = 0
    for at in range(first, end):
        if nodes[at].right == NONE and not nodes[at].is_covered:
            keys[count, 0], keys[count, 1] = min(nodes[at].depth, 63) - 64 * nodes[at].most, at
            count += 1
    gap = count
    while gap > 1:
        gap = 1 if gap < 16 else (gap // 3) | 1
        for at in range(gap, count):
            key, leaf, hole = keys[at, 0], keys[at, 1], at
            while hole >= gap and keys[hole - gap, 0] > key:
                keys[hole, 0], keys[hole, 1] = keys[hole - gap, 0], keys[hole - gap, 1]
                hole -= gap
            keys[hole, 0], keys[hole, 1] = key, leaf
    return count


@subroutine
def _mark_borders(
    graphs: Graphs, axes: Records, nodes: Records, columns: Records, cells: Cells, marks: Longs
) -> None:
    """Set a bit for each cell that starts a segment of one tree, and for the end marks."""
    for at in range(len(nodes)):
        node = nodes[at]
        if node.least == node.most:
            continue
        source, column = node.source, columns[graphs.feature[node.source]]
        low, high = column.first + 1, int64(column.end)
        for cell in (low - 1, low, high):
            marks[cell >> 6] |= bit(cell)
        if axes[graphs.feature[source]].has_sets:
            was_left = False
            for cell in range(low, high):
                is_left = turns_left(graphs, source, cells[cell])
                marks[cell >> 6] |= bit(cell) if is_left != was_left else 0
                was_left = is_left
            continue
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if cells[middle] <= graphs.cut[source] else (low, middle)
        node.border = low
        marks[low >> 6] |= bit(low)


@subroutine
def _make_pairs(
    masks: LeafMasks, marks: Longs, places: Records, spans: Records, pairs: int, borders: int
) -> tuple[int, int]:
    """Turn the marks into pairs and borders, and clear them. Return the new counts."""
    for word in range(len(marks)):
        while marks[word] != 0:
            cell = 64 * word + lowest_bit(marks[word])
            marks[word] ^= bit(cell)
            feature = places[cell].feature
            if cell == masks.columns[feature].first:
                masks.pairs[pairs].feature, masks.pairs[pairs].border = feature, borders
                spans[feature].pair = pairs
                pairs += 1
            pair = masks.pairs[pairs - 1]
            places[cell].segment = pair.segments = borders - pair.border
            masks.borders[borders] = cell
            borders += 1
    return pairs, borders


@subroutine
def _add_leaf(
    graphs: Graphs,
    axes: Records,
    nodes: Records,
    at: int,
    masks: LeafMasks,
    first_leaf: int,
    rank: int,
    spans: Records,
    places: Records,
) -> None:
    """Enter the segments that fail a leaf: for sets and missing each one, else the changes."""
    leaf, score, word, own = first_leaf + rank, nodes[at].most, rank >> 6, bit(rank)
    listed = masks.leaves[leaf].required
    while nodes[at].parent != NONE:
        is_left, at = at == nodes[at].parent + 1, nodes[at].parent
        node = nodes[at]
        if nodes[node.right if is_left else at + 1].least >= score:
            continue
        span = spans[graphs.feature[node.source]]
        pair = masks.pairs[span.pair]
        mask = pair.mask + word * (pair.segments + 1)
        if span.leaf != leaf:
            span.leaf, span.low, span.high = leaf, 1, pair.segments
            masks.required[listed] = span.pair
            masks.bits[mask + pair.segments] |= own
            listed += 1
        has_sets = axes[pair.feature].has_sets
        for segment in range(pair.segments if has_sets else 1):
            cell = masks.cells[masks.borders[pair.border + segment]] if segment else MISSING
            if turns_left(graphs, node.source, cell) != is_left:
                masks.bits[mask + segment] |= own
        if not has_sets and is_left:
            span.high = min(span.high, places[node.border].segment)
        elif not has_sets:
            span.low = max(span.low, places[node.border].segment)
    masks.leaves[leaf].score, masks.leaves[leaf + 1].required = score, listed
    for entry in range(masks.leaves[leaf].required, listed):
        pair = masks.pairs[masks.required[entry]]
        span, mask = spans[pair.feature], pair.mask + word * (pair.segments + 1)
        for segment in (1, int64(span.low), int64(max(span.low, span.high))):
            if segment < pair.segments:
                masks.bits[mask + segment] ^= own


@subroutine
def _finish_pairs(axes: Records, masks: LeafMasks, pairs: int) -> None:
    """Turn failures into masks."""
    for number in range(pairs):
        pair = masks.pairs[number]
        for word in range(masks.trees[pair.tree].words):
            mask, failing = pair.mask + word * (pair.segments + 1), 0
            for segment in range(pair.segments):
                is_outright = segment <= 1 or axes[pair.feature].has_sets
                failing = masks.bits[mask + segment] ^ (0 if is_outright else failing)
                masks.bits[mask + segment] = ~failing
    list_pairs(masks, pairs)


@subroutine
def list_pairs(masks: LeafMasks, pairs: int) -> None:
    """Count the words of so many pairs, and list the pairs by column."""
    words = listed = 0
    for feature in range(len(masks.columns)):
        masks.columns[feature].pair_end = 0
    for number in range(pairs):
        pair = masks.pairs[number]
        pair.word, words = words, words + masks.trees[pair.tree].words
        masks.columns[pair.feature].pair_end += 1
    for feature in range(len(masks.columns)):
        column = masks.columns[feature]
        column.pair, column.pair_end, listed = listed, listed, listed + column.pair_end
    for number in range(pairs):
        column = masks.columns[masks.pairs[number].feature]
        masks.listed[column.pair_end] = number
        column.pair_end += 1

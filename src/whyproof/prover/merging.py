"""Leaf masks in which trees on the same few features have become one table.

**Problem.** In a box with a dozen free features, most of a thousand shallow trees test only two or
three. Many test the same ones and largely cancel, but the bound takes the best leaf of each.

**Idea.** Add such trees up, for every combination of their segments. That *table* counts as one
tree with a leaf for each combination, so the bound takes the best of the sum. Trees with the most
features come first, and each joins the table that it enlarges least.

**Soundness.** Scores are whole numbers, so every point keeps its score exactly. How the trees are
grouped affects only speed.

**Cost.** A step for each entry of a tree's table, and a sort of each table.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Ints, Longs
from whyproof.prover.box import NONE, bit
from whyproof.prover.leaf_masks import LeafMasks, list_pairs, make_room
from whyproof.runtime.jit import Records, entry_point, int64, lowest_bit, subroutine

#: No table grows beyond so many entries by taking another tree.
TABLE_ENTRIES = 1024
#: Merging must leave at most one table for so many trees, and so many entries for each leaf.
TREES_PER_TABLE, ENTRIES_PER_LEAF = 2, 16
#: The most tables times trees, and tables times cells.
MOST_WORK = 2**22
#: An entry's number takes this many bits, below its score.
_ENTRY_BITS = 14


class _Tables(NamedTuple):
    """Per table: the cells that start its segments, how many each feature has, and their product.

    A missing cell that the box lacks starts none. `of_tree` has the table of each tree.
    """

    starts: Bools
    segments: Ints
    sizes: Longs
    of_tree: Longs


def merged(masks: LeafMasks) -> LeafMasks | None:
    """Masks of the same cells and scores with far fewer trees, if there are such."""
    trees = masks.trees
    most = min(len(trees) // TREES_PER_TABLE, MOST_WORK // max(len(trees), len(masks.cells)))
    tables = _Tables(
        np.zeros((most, len(masks.cells)), dtype=np.bool_),
        np.zeros((most, len(masks.columns)), dtype=np.int32),
        np.ones(most, dtype=np.int64),
        np.empty(len(trees), dtype=np.int64),
    )
    order = np.argsort(trees["pair"] - trees["pair_end"], kind="stable")
    count = _group(masks, order, tables, np.zeros(most, dtype=np.int64))
    sizes, segments = tables.sizes[:count], tables.segments[:count]
    if count == 0 or sizes.sum() > ENTRIES_PER_LEAF * len(masks.leaves):
        return None

    firsts = np.append(0, sizes.cumsum())
    keys, scratch = np.zeros(firsts[-1], np.int64), np.empty((2, sizes.max()), np.int64)
    _add_trees(masks, tables, firsts, keys, scratch)
    for first, end in pairwise(firsts.tolist()):
        keys[first:end].sort()
    axes = np.count_nonzero(segments, axis=1)
    borders = segments.sum(axis=1) + 2 * axes
    lengths = sizes @ axes, borders.sum(), borders @ ((sizes + 63) >> 6)
    room = make_room(masks.columns.copy(), masks.cells, count, len(keys), axes.sum(), *lengths)
    room.bits[:] = 0
    _write_tables(tables, keys, room)
    return room._replace(constant=masks.constant)


@entry_point
def _group(masks: LeafMasks, order: Longs, tables: _Tables, features: Longs) -> int:
    """The number of tables, or 0 if they are too many or too large.

    `features` gets a bit for each feature of a table, modulo 64.
    """
    count = 0
    for number in order:
        tree, own = masks.trees[number], 0
        for at in range(tree.pair, tree.pair_end):
            own |= bit(masks.pairs[at].feature)
        chosen, least = count, np.inf
        for table in range(count):
            if own & ~features[table] == 0:
                size = _size_with(masks, tree, tables, table, False)
                growth = size / tables.sizes[table] - size / 2**32  # of equals, the largest
                if size <= max(TABLE_ENTRIES, tables.sizes[table]) and growth < least:
                    chosen, least = table, growth
        if chosen == len(features):
            return 0
        tables.sizes[chosen] = _size_with(masks, tree, tables, chosen, True)
        if tables.sizes[chosen] >> _ENTRY_BITS:
            return 0
        features[chosen] |= own
        tables.of_tree[number], count = chosen, max(count, chosen + 1)
    return count


@subroutine
def _size_with(masks: LeafMasks, tree: Records, tables: _Tables, table: int, joins: bool) -> int:
    """A table's entries with a tree's segments too, or some number that is too large for one."""
    size = tables.sizes[table]
    for at in range(tree.pair, tree.pair_end):
        pair = masks.pairs[at]
        before = after = int64(tables.segments[table, pair.feature])
        for border in range(pair.border, pair.border + pair.segments):
            cell = masks.borders[border]
            if masks.cells[cell] != NONE and not tables.starts[table, cell]:
                tables.starts[table, cell] = joins
                after += 1
        if after > before:
            size = size // max(before, 1) * after
            if size >> _ENTRY_BITS:
                break
            if joins:
                tables.segments[table, pair.feature] = after
    return size


@entry_point
def _add_trees(
    masks: LeafMasks, tables: _Tables, firsts: Longs, keys: Longs, scratch: Longs
) -> None:
    """Give each entry a key that sorts the best first: its number, less its shifted score.

    The first feature's segment changes fastest with that number.
    """
    for table in range(len(firsts) - 1):
        for entry in range(tables.sizes[table]):
            keys[firsts[table] + entry] = entry
    met, scores = scratch[0], scratch[1]
    for number in range(len(masks.trees)):
        tree, table = masks.trees[number], tables.of_tree[number]
        for word in range(tree.words - 1, -1, -1):  # the last has the worst leaf, which all meet
            _meet(masks, tree, word, tables, table, met)
            for entry in range(tables.sizes[table]):
                if met[entry] != 0:
                    rank = 64 * word + lowest_bit(met[entry])
                    scores[entry] = masks.leaves[tree.leaf + rank].score
        own = keys[firsts[table] : firsts[table + 1]]
        for entry in range(len(own)):
            own[entry] -= scores[entry] << _ENTRY_BITS


@subroutine
def _meet(
    masks: LeafMasks, tree: Records, word: int, tables: _Tables, table: int, met: Longs
) -> None:
    """For each entry of a table: one word of the tree's leaves whose requirements it meets."""
    met[0], size, at = -1, 1, int64(tree.pair)
    for feature in range(len(masks.columns)):
        place = int64(tables.segments[table, feature])
        if place == 0:
            continue
        pair, column = masks.pairs[min(at, tree.pair_end - 1)], masks.columns[feature]
        segment, is_own = pair.segments - 1, pair.feature == feature
        for cell in range(column.end - 1, column.first - 1, -1):  # the first place is read last
            if tables.starts[table, cell]:
                mask, place = int64(-1), place - 1
                if is_own:
                    while masks.borders[pair.border + segment] > cell:
                        segment -= 1
                    mask = masks.bits[pair.mask + word * (pair.segments + 1) + segment]
                for entry in range(size):
                    met[place * size + entry] = met[entry] & mask
        size, at = size * tables.segments[table, feature], at + is_own


@entry_point
def _write_tables(tables: _Tables, keys: Longs, masks: LeafMasks) -> None:
    """Each entry becomes a leaf that requires all its segments, but the worst requires none."""
    leaves = words = pairs = borders = used = listed = 0
    for table in range(len(masks.trees)):
        tree, size = masks.trees[table], tables.sizes[table]
        tree.leaf, tree.leaves, tree.word, tree.words = leaves, size, words, (size + 63) >> 6
        tree.pair, stride = pairs, 1
        for feature in range(len(masks.columns)):
            column, count = masks.columns[feature], int64(tables.segments[table, feature])
            if count == 0:
                continue
            pair = masks.pairs[pairs]
            pair.tree, pair.feature, pair.border, pair.mask = table, feature, borders, used
            for cell in range(column.first, column.end + 1):
                if tables.starts[table, cell] or cell == column.first or cell == column.end:
                    masks.borders[borders] = cell
                    borders += 1
            pair.segments = borders - pair.border - 1
            for rank in range(size):
                mask = used + (rank >> 6) * (pair.segments + 1)
                if rank < size - 1:
                    entry = np.uint32(keys[leaves + rank] & ((1 << _ENTRY_BITS) - 1))
                    place = int64(entry // np.uint32(stride) % np.uint32(count))
                    masks.bits[mask + pair.segments - count + place] |= bit(rank)
                    masks.bits[mask + pair.segments] |= bit(rank)
                else:
                    for segment in range(pair.segments):
                        masks.bits[mask + segment] |= bit(rank)
            pairs, stride = pairs + 1, stride * count
            used += tree.words * (pair.segments + 1)
        tree.pair_end = pairs
        for rank in range(size):
            leaf = masks.leaves[leaves + rank]
            leaf.required, leaf.score = listed, -(keys[leaves + rank] >> _ENTRY_BITS)
            for at in range(tree.pair, pairs if rank < size - 1 else 0):
                masks.required[listed] = at
                listed += 1
        leaves, words = leaves + size, words + tree.words
    masks.leaves[leaves].required = listed
    list_pairs(masks, pairs)

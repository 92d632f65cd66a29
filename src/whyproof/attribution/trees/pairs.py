"""The gradient of a tree's expected value under a background, from pairs of failure patterns.

Mix a row that fails a leaf's path at the players B with a background row that fails it at A. The
mixture reaches the leaf if all of A are known and none of B: never if they overlap, and otherwise
with probability `prod(p over A) * prod(1 - p over B)`. The derivative is a gain for each player of
A and a loss for each player of B.

Both sides come grouped by pattern (see `pieces`), and the rows' patterns are the lanes. Players
with equal columns in the quadrature are of one *kind*: there is one kind for the Shapley value,
and one per tier. Background patterns with equally many players of each kind form a *family*, which
shares the sums over the points, so a pair itself costs one addition per player of A.

A factor can be zero just where its derivative is wanted. So products leave out the zeros and count
them: a derivative is such a product over the factor, if no other factor is zero.

The cost is O((rows + background) * pieces * players of a piece), plus per leaf the product of the
two numbers of distinct patterns, each at most 2 ** (players on the path).
"""

from typing import NamedTuple

import numpy as np

from whyproof.attribution.problem import Quadrature
from whyproof.attribution.trees.batches import Batch, result_line
from whyproof.attribution.trees.forest import Forest
from whyproof.attribution.trees.lanes import (
    ALL,
    LANES,
    aligned,
    block_count,
    flat,
    load,
    lowest_bit,
    spread,
    store,
    where,
)
from whyproof.attribution.trees.patterns import (
    EXACT_BITS,
    Grouping,
    add_by_group,
    merge_equal_patterns,
    new_grouping,
)
from whyproof.attribution.trees.pieces import (
    PIECE_BITS,
    Cursor,
    Summary,
    enter_leaf,
    enter_piece,
    new_cursor,
)
from whyproof.attribution.trees.shares import NEGLIGIBLE
from whyproof.model.arrays import Cells, Floats, Ints, Longs
from whyproof.model.graphs import LEAF
from whyproof.runtime.jit import kernel

_END = -1


class Factors(NamedTuple):
    """The values of `p`, or of `1 - p`, in shape (kinds, points).

    Attributes
    ----------
    value, is_zero
        The value, with one in place of zero; and 1 where it was zero, else 0.
    weight
        The point's weight over `value`.
    """

    value: Floats
    is_zero: Longs
    weight: Floats


class Kinds(NamedTuple):
    """A quadrature by kind. `kind_of` gives the kind of each of the batch's players."""

    kind_of: Ints
    known: Factors
    unknown: Factors


def sort_into_kinds(quadrature: Quadrature) -> Kinds:
    """The quadrature, with each distinct column once."""
    columns = np.ascontiguousarray(np.concatenate(quadrature).T)
    as_bytes = columns.view(f"V{columns.shape[1] * columns.itemsize}")[:, 0]
    _, first, kind_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    known, unknown, weights = np.split(columns[first], 3, axis=1)

    def factors(values: Floats) -> Factors:
        is_zero = values < NEGLIGIBLE
        nonzero = np.where(is_zero, 1.0, values)
        return Factors(nonzero, is_zero.astype(np.int64), weights / nonzero)

    return Kinds(kind_of.astype(np.int32), factors(known), factors(unknown))


class Leaf(NamedTuple):
    """What is found once per leaf.

    Attributes
    ----------
    kinds, place_of
        The distinct kinds on the path, and each slot's place among them.
    digit
        Per slot: what it adds to the key of a family.
    families
        The background's patterns, grouped by that key.
    first, following
        Per family and per pattern: the families as linked lists.
    product, zeros
        Per family and point: the product of the factors that are not zero, and how many are.
    """

    kinds: Ints
    place_of: Ints
    digit: Longs
    families: Grouping
    first: Ints
    following: Ints
    product: Floats
    zeros: Longs


class Block(NamedTuple):
    """What is found once per block of the rows' patterns at a leaf.

    Attributes
    ----------
    product, one_zero, any_zero
        Per point: the product over B without its zeros, and masks by the number of those.
    mass
        Per point: the weighted products over A, summed over the patterns that do not overlap B.
    change, is_ready
        Per kind on the path: the gain or the loss of one player, and whether it is up to date.
    """

    product: Floats
    one_zero: Longs
    any_zero: Longs
    mass: Floats
    change: Floats
    is_ready: Ints


class Totals(NamedTuple):
    """Results on their way from the groups of a leaf to those of its piece, and on to the rows.

    Attributes
    ----------
    leaf
        Per slot and group of the leaf, for a leaf value of one.
    players, piece, is_used
        The piece's players; per player, score column and group of the piece; and which of those
        lines hold anything.
    """

    leaf: Floats
    players: Ints
    piece: Floats
    is_used: Ints


def pair_batch(
    forest: Forest,
    batch: Batch,
    summary: Summary,
    kinds: Kinds,
    columns: Cells,
    rows: int,
    results: Floats,
) -> None:
    """Add the values of a batch of pieces to `results`."""
    slots, points = batch.degree, kinds.known.value.shape[1]
    patterns = int(np.diff(summary.starts).max())
    families = min(patterns, (slots + 1) ** min(len(kinds.known.value), 32))
    families = families if slots <= EXACT_BITS else patterns
    leaf = Leaf(
        *np.empty((2, slots), dtype=np.int32),
        np.empty(slots, dtype=np.int64),
        new_grouping(slots, patterns),
        *np.empty((2, patterns), dtype=np.int32),
        np.empty((families, points)),
        np.empty((families, points), dtype=np.int64),
    )
    block = Block(
        aligned(points, LANES),
        *np.empty((2, points), dtype=np.int64),
        aligned(points, LANES),
        aligned(slots, LANES),
        np.empty(slots, dtype=np.int32),
    )
    players, width, blocks = slots + PIECE_BITS, forest.value.shape[1], block_count(rows) | 1
    totals = Totals(
        aligned(slots, blocks, LANES),
        np.empty(players, dtype=np.int32),
        aligned(players, width, blocks, LANES),
        np.zeros((players, width), dtype=np.int32),
    )
    cursor = new_cursor(batch, rows)
    _pair_pieces(forest, batch, summary, kinds, columns, rows, cursor, leaf, block, totals, results)


@kernel(_nrt=False)
def _pair_pieces(
    forest: Forest,
    batch: Batch,
    summary: Summary,
    kinds: Kinds,
    columns: Cells,
    rows: int,
    cursor: Cursor,
    leaf: Leaf,
    block: Block,
    totals: Totals,
    results: Floats,
) -> None:
    number = 0
    for root in batch.roots:
        _, piece_groups = enter_piece(forest, batch.feature_place, columns, rows, root, cursor)
        players = 0
        for node in range(root, forest.end[root]):
            if forest.player[node] != LEAF:
                continue
            entries = slice(summary.starts[number], summary.starts[number + 1])
            failures, weights = summary.failures[entries], summary.weights[entries]
            number += 1
            if not _has_value(forest, node):
                continue
            groups = enter_leaf(forest, root, node, piece_groups, cursor)
            slots = cursor.players[: forest.degree[node]]
            kind_count = _list_kinds(batch, kinds, slots, leaf)
            families = _find_families(kinds.known, len(slots), kind_count, failures, leaf)
            for at in range((groups + LANES - 1) // LANES):
                lanes = ALL if groups - at * LANES >= LANES else (1 << groups - at * LANES) - 1
                failed = cursor.leaf.bitsets[: len(slots), at]
                _multiply_unknown(kinds.unknown, leaf, failed, block)
                for slot in range(len(slots)):
                    store(totals.leaf[slot, at], spread(0.0))
                for family in range(families):
                    _add_gains(
                        kinds.known,
                        leaf,
                        family,
                        failures,
                        weights,
                        failed,
                        lanes,
                        block,
                        totals,
                        at,
                    )
                _add_losses(kinds.unknown, leaf, kind_count, failed, block, totals, at)
            group_of = cursor.leaf.group_of[:piece_groups]
            players = _add_to_piece(forest.value[node], slots, group_of, players, totals)
        for at in range(players):
            line = result_line(forest, batch, totals.players[at], root)
            for offset in range(forest.value.shape[1]):
                if totals.is_used[at, offset]:
                    totals.is_used[at, offset] = False
                    target, source = flat(results[line + offset]), flat(totals.piece[at, offset])
                    add_by_group(target, 1.0, source, cursor.piece.group_of[:rows])


@kernel(_nrt=False)
def _has_value(forest: Forest, leaf: int) -> bool:
    count = 0
    for value in forest.value[leaf]:
        count += value != 0
    return count > 0


@kernel(_nrt=False)
def _list_kinds(batch: Batch, kinds: Kinds, players: Ints, leaf: Leaf) -> int:
    count = 0
    for slot, player in enumerate(players):
        leaf.kinds[count] = kinds.kind_of[batch.player_place[player]]
        place = 0
        while leaf.kinds[place] != leaf.kinds[count]:
            place += 1
        leaf.place_of[slot] = place
        count += place == count
    return count


@kernel(_nrt=False)
def _find_families(known: Factors, slots: int, kinds: int, failures: Longs, leaf: Leaf) -> int:
    """Sort a leaf's background patterns into families, multiply their factors, and count them."""
    for word in range((slots + 63) >> 6):
        # Each kind's count is one digit of the key, which so needs no more bits than the pattern.
        digit = 1
        for place in range(kinds):
            base = 1
            for slot in range(word * 64, min(slots, word * 64 + 64)):
                if leaf.place_of[slot] == place:
                    leaf.digit[slot] = digit
                    base += 1
            digit *= base
        for entry in range(len(failures)):
            key, bits = 0, failures[entry, word]
            while bits:
                key += leaf.digit[word * 64 + lowest_bit(bits)]
                bits &= bits - 1
            leaf.families.patterns[word, entry] = key
    count = merge_equal_patterns(slots, len(failures), leaf.families)
    for family in range(count):
        leaf.first[family] = _END
    for entry in range(len(failures)):
        family = leaf.families.group_of[entry]
        leaf.following[entry], leaf.first[family] = leaf.first[family], entry
    for family in range(count):
        product, zeros = leaf.product[family], leaf.zeros[family]
        for point in range(len(product)):
            product[point], zeros[point] = 1.0, 0
        for word in range(failures.shape[1]):
            bits = failures[leaf.first[family], word]
            while bits:
                kind = leaf.kinds[leaf.place_of[word * 64 + lowest_bit(bits)]]
                bits &= bits - 1
                for point in range(len(product)):
                    product[point] *= known.value[kind, point]
                    zeros[point] += known.is_zero[kind, point]
    return count


@kernel(_nrt=False, forceinline=True)
def _multiply_unknown(unknown: Factors, leaf: Leaf, failed: Longs, block: Block) -> None:
    for point in range(len(block.product)):
        product, any_zero, two_zeros = spread(1.0), 0, 0
        for slot in range(len(failed)):
            kind = np.uint32(leaf.kinds[np.uint32(leaf.place_of[slot])])
            if unknown.is_zero[kind, point]:
                two_zeros |= any_zero & failed[slot]
                any_zero |= failed[slot]
            elif unknown.value[kind, point] != 1:
                product = where(failed[slot], product * unknown.value[kind, point], product)
        store(block.product[point], product)
        store(block.mass[point], spread(0.0))
        block.any_zero[point], block.one_zero[point] = any_zero, any_zero & ~two_zeros


@kernel(_nrt=False, forceinline=True)
def _add_gains(
    known: Factors,
    leaf: Leaf,
    family: int,
    failures: Longs,
    weights: Floats,
    failed: Longs,
    lanes: int,
    block: Block,
    totals: Totals,
    at: int,
) -> None:
    """Pair the block with a family of background patterns."""
    for place in range(len(failed)):
        block.is_ready[place] = False
    entry, paired, mass = leaf.first[family], False, spread(0.0)
    while entry != _END:
        disjoint = lanes
        for word in range(failures.shape[1]):
            bits = failures[entry, word]
            while bits:
                disjoint &= ~failed[word * 64 + lowest_bit(bits)]
                bits &= bits - 1
        if disjoint:
            paired, weight = True, where(disjoint, weights[entry], 0.0)
            mass = mass + weight
            for word in range(failures.shape[1]):
                bits = failures[entry, word]
                while bits:
                    slot = word * 64 + lowest_bit(bits)
                    bits &= bits - 1
                    place = np.uint32(leaf.place_of[slot])
                    if not block.is_ready[place]:
                        _find_gain(known, leaf, family, place, block)
                    line = totals.leaf[slot, at]
                    store(line, load(line) + weight * load(block.change[place]))
        entry = leaf.following[entry]
    for point in range(len(block.mass) if paired else 0):
        if leaf.zeros[family, point] == 0:
            store(block.mass[point], load(block.mass[point]) + leaf.product[family, point] * mass)


@kernel(_nrt=False, forceinline=True)
def _find_gain(known: Factors, leaf: Leaf, family: int, place: int, block: Block) -> None:
    kind, gain = leaf.kinds[place], spread(0.0)
    for point in range(len(block.product)):
        if leaf.zeros[family, point] == known.is_zero[kind, point] and known.weight[kind, point]:
            factor = known.weight[kind, point] * leaf.product[family, point]
            gain = where(~block.any_zero[point], gain + factor * load(block.product[point]), gain)
    store(block.change[place], gain)
    block.is_ready[place] = True


@kernel(_nrt=False, forceinline=True)
def _add_losses(
    unknown: Factors, leaf: Leaf, kinds: int, failed: Longs, block: Block, totals: Totals, at: int
) -> None:
    for place in range(kinds):
        kind, loss = leaf.kinds[place], spread(0.0)
        for point in range(len(block.product)):
            if unknown.weight[kind, point]:
                is_zero = unknown.is_zero[kind, point]
                lanes = block.one_zero[point] if is_zero else ~block.any_zero[point]
                term = load(block.product[point]) * load(block.mass[point])
                loss = where(lanes, loss + unknown.weight[kind, point] * term, loss)
        store(block.change[place], loss)
    for slot in range(len(failed)):
        line, loss = totals.leaf[slot, at], load(block.change[leaf.place_of[slot]])
        store(line, where(failed[slot], 0.0 - loss, load(line)))


@kernel(_nrt=False)
def _add_to_piece(value: Floats, slots: Ints, group_of: Ints, players: int, totals: Totals) -> int:
    """Add a leaf's results to those of its piece, and count the piece's players so far."""
    for slot, player in enumerate(slots):
        totals.players[players] = player
        at = 0
        while totals.players[at] != player:
            at += 1
        players += at == players
        for offset in range(len(value)):
            if value[offset] == 0:
                continue
            target = totals.piece[at, offset]
            if not totals.is_used[at, offset]:
                totals.is_used[at, offset] = True
                for block in range((len(group_of) + LANES - 1) // LANES):
                    store(target[block], spread(0.0))
            add_by_group(flat(target), value[offset], flat(totals.leaf[slot]), group_of)
    return players

"""The gradient of a tree's V under a background, from pairs of failure patterns.

Mix a row that fails a leaf's path at the players B with a background row that fails it at A. The
mix reaches the leaf if all of A are known and none of B: never if they overlap, and otherwise with
probability `prod(p over A) * prod(1 - p over B)`. The derivative is a gain for each player of A and
a loss for each player of B.

For example, a leaf of value 6 needs a, b and c. The row fails at c alone, and a background row at a
and b. The probability is `p_a p_b (1 - p_c)`. At p = t, a and b each gain 6 times the integral of
t (1 - t), which is 1, and c loses 6 times that of t^2, which is 2.

So only the patterns matter, and both sides are grouped by them (see `pieces`). Woodelf does this
too (Nadel and Wettenstein, "From Decision Trees to Boolean Logic: A Fast and Unified SHAP
Algorithm"). Here only patterns that occur are paired, with those of the rows as the lanes. The sums
over the points are shared (see `symmetry`), so a pair itself costs one addition per player of A.

The cost is O((rows + background) * pieces * players of a piece), plus per leaf the product of the
two numbers of distinct patterns, each at most 2 ** (players on the path).
"""

from typing import NamedTuple

import numpy as np

from whyproof.attribution.trees.batches import TreeBatch, result_line
from whyproof.attribution.trees.lanes import (
    ALL,
    LANES,
    SLICE,
    SLICES,
    aligned,
    inlined,
    load_slice,
    spread,
    spread_slice,
    store,
    where,
)
from whyproof.attribution.trees.patterns import Indices, add_by_group, find_or_add
from whyproof.attribution.trees.pieces import (
    PIECE_BITS,
    BackgroundSummary,
    PieceCursor,
    enter_leaf,
    enter_piece,
)
from whyproof.attribution.trees.symmetry import (
    END,
    KindFactors,
    LeafBuffers,
    PlayerKinds,
    find_families,
    list_kinds,
    new_leaf,
    take_entries,
)
from whyproof.model.arrays import Floats, Ints, Longs
from whyproof.model.graphs import LEAF
from whyproof.runtime.jit import entry_point, lowest_bit, subroutine


class BlockBuffers(NamedTuple):
    """What is found once per slice of the rows' patterns at a leaf."""

    product: Floats  # per point: the product over B without its zeros
    one_zero: Longs  # per point: the lanes in which just one of its factors is zero
    any_zero: Longs  # per point: the lanes in which at least one is
    mass: Floats  # per point: the weighted products over A, summed over those that miss B
    change: Floats  # per kind on the path: the gain or the loss of one player
    family_of: Ints  # per kind on the path: the family that this gain is for
    failed: Longs  # per slot: the lanes that fail there
    values: Floats  # per slot: the gains so far


class GroupResults(NamedTuple):
    """Results on their way from the groups of a leaf to those of its piece, and on to the rows."""

    leaf: Floats  # per slot and group of the leaf, for a leaf value of one
    players: Ints  # those of the piece
    piece: Floats  # per player, score column and group of the piece
    is_used: Ints  # per player and score column: whether that line holds anything


def pair_batch(
    batch: TreeBatch,
    summary: BackgroundSummary,
    kinds: PlayerKinds,
    cursor: PieceCursor,
    results: Floats,
) -> None:
    """Add the values of a batch of pieces, for the cursor's rows, to `results`."""
    slots, points = batch.degree, kinds.known.value.shape[1]
    leaf = new_leaf(slots, int(np.diff(summary.starts).max()), kinds)
    block = BlockBuffers(
        aligned(points, SLICE),
        np.empty(points, dtype=np.int64),
        np.empty(points, dtype=np.int64),
        aligned(points, SLICE),
        aligned(slots, SLICE),
        np.empty(slots, dtype=np.int32),
        np.empty(slots, dtype=np.int64),
        aligned(slots, SLICE),
    )
    players, width, groups = slots + PIECE_BITS, batch.trees.value.shape[1], results.shape[1]
    totals = GroupResults(
        aligned(slots, groups),
        np.empty(players, dtype=np.int32),
        aligned(players, width, groups),
        np.zeros((players, width), dtype=np.int32),
    )
    _pair_pieces(batch, summary, kinds, cursor, leaf, block, totals, results)


@entry_point
def _pair_pieces(
    batch: TreeBatch,
    summary: BackgroundSummary,
    kinds: PlayerKinds,
    cursor: PieceCursor,
    leaf: LeafBuffers,
    block: BlockBuffers,
    totals: GroupResults,
    results: Floats,
) -> None:
    trees, places = batch.trees, batch.player_place
    number = -1  # of the leaf, in the summary
    for root in batch.roots:
        piece_groups = enter_piece(trees, root, cursor)
        players = 0
        for node in range(root, trees.end[root]):
            if trees.player[node] != LEAF:
                continue
            number += 1
            if not trees.value[node].any():
                continue
            groups = enter_leaf(trees, root, node, piece_groups, cursor)
            entries = take_entries(summary, number, cursor.leaf.patterns[0][:groups], leaf)
            if entries == 0:
                continue
            slots, bitsets = cursor.players[: trees.degree[node]], cursor.leaf.bitsets
            _pair_leaf(places, kinds, slots, groups, bitsets, entries, leaf, block, totals)
            group_of = cursor.leaf.group_of[:piece_groups]
            players = _add_to_piece(trees.value[node], slots, group_of, players, totals)
        for at in range(players):
            line = result_line(batch, totals.players[at], root)
            for offset in range(trees.value.shape[1]):
                if totals.is_used[at, offset]:
                    totals.is_used[at, offset] = False
                    target, source = results[line + offset], totals.piece[at, offset]
                    add_by_group(target, 1.0, source, cursor.piece.group_of[: cursor.rows])


@inlined
def _pair_leaf(
    places: Ints,
    kinds: PlayerKinds,
    slots: Ints,
    groups: int,
    bitsets: Longs,
    entries: int,
    leaf: LeafBuffers,
    block: BlockBuffers,
    totals: GroupResults,
) -> None:
    """Pair the rows' groups, which fail as `bitsets` say, with the leaf's `entries`."""
    kind_count = list_kinds(places, kinds, slots, leaf)
    families = find_families(kinds.known, len(slots), kind_count, leaf.failures[:entries], leaf)
    for at in range((groups + SLICE - 1) // SLICE):
        count = min(groups - at * SLICE, SLICE)
        lanes = ALL if count == LANES else ~(ALL << count)
        failed = block.failed[: len(slots)]
        for slot in range(len(slots)):
            failed[slot] = bitsets[slot, at // SLICES] >> at % SLICES * SLICE
            block.family_of[slot] = END
            store(block.values, slot, spread_slice(0.0))
        _multiply_unknown(kinds.unknown, leaf, failed, block)
        for family in range(families):
            _add_gains(kinds.known, leaf, family, lanes, block)
        _find_losses(kinds.unknown, leaf, kind_count, block)
        for slot in range(len(slots)):
            loss = load_slice(block.change, leaf.place_of[slot])
            gain = load_slice(block.values, slot)
            store(totals.leaf[slot], at, where(failed[slot], 0.0 - loss, gain))


@inlined
def _multiply_unknown(
    unknown: KindFactors, leaf: LeafBuffers, failed: Longs, block: BlockBuffers
) -> None:
    for point in range(len(block.product)):
        product, any_zero, two_zeros = spread_slice(1.0), 0, 0
        for slot in range(len(failed)):
            kind = leaf.kinds[leaf.place_of[slot]]
            if unknown.is_zero[kind, point]:
                two_zeros |= any_zero & failed[slot]
                any_zero |= failed[slot]
            elif unknown.value[kind, point] != 1:
                product = where(failed[slot], product * unknown.value[kind, point], product)
        store(block.product, point, product)
        store(block.mass, point, spread_slice(0.0))
        block.any_zero[point], block.one_zero[point] = any_zero, any_zero & ~two_zeros


@inlined
def _add_gains(
    known: KindFactors, leaf: LeafBuffers, family: int, lanes: int, block: BlockBuffers
) -> None:
    """Pair the block with a family of background patterns."""
    failures, weights = leaf.failures, leaf.weights
    entry, paired, mass = leaf.first[family], False, spread_slice(0.0)
    while entry != END:
        disjoint = lanes
        for word in range(failures.shape[1]):
            bits = failures[entry, word]
            while bits:
                disjoint &= ~block.failed[word * 64 + lowest_bit(bits)]
                bits &= bits - 1
        if disjoint:
            paired, weight = True, where(disjoint, spread_slice(weights[entry]), 0.0)
            mass = mass + weight
            for word in range(failures.shape[1]):
                bits = failures[entry, word]
                while bits:
                    slot = word * 64 + lowest_bit(bits)
                    bits &= bits - 1
                    place = leaf.place_of[slot]
                    if block.family_of[place] != family:
                        _find_gain(known, leaf, family, place, block)
                    gain = weight * load_slice(block.change, place)
                    store(block.values, slot, load_slice(block.values, slot) + gain)
        entry = leaf.following[entry]
    for point in range(len(block.mass) if paired else 0):
        if leaf.zeros[family, point] == 0:
            before = load_slice(block.mass, point)
            store(block.mass, point, before + leaf.product[family, point] * mass)


@inlined
def _find_gain(
    known: KindFactors, leaf: LeafBuffers, family: int, place: int, block: BlockBuffers
) -> None:
    kind, gain = leaf.kinds[place], spread_slice(0.0)
    for point in range(len(block.product)):
        if leaf.zeros[family, point] == known.is_zero[kind, point] and known.weight[kind, point]:
            factor = known.weight[kind, point] * leaf.product[family, point]
            term = factor * load_slice(block.product, point)
            gain = where(~block.any_zero[point], gain + term, gain)
    store(block.change, place, gain)
    block.family_of[place] = family


@inlined
def _find_losses(unknown: KindFactors, leaf: LeafBuffers, kinds: int, block: BlockBuffers) -> None:
    for place in range(kinds):
        kind, loss = leaf.kinds[place], spread_slice(0.0)
        for point in range(len(block.product)):
            if unknown.weight[kind, point]:
                is_zero = unknown.is_zero[kind, point]
                lanes = block.one_zero[point] if is_zero else ~block.any_zero[point]
                term = load_slice(block.product, point) * load_slice(block.mass, point)
                loss = where(lanes, loss + unknown.weight[kind, point] * term, loss)
        store(block.change, place, loss)


@subroutine
def _add_to_piece(
    value: Floats, slots: Ints, group_of: Indices, players: int, totals: GroupResults
) -> int:
    """Add a leaf's results to those of its piece, and count the piece's players so far."""
    for slot, player in enumerate(slots):
        at = find_or_add(player, totals.players, players)
        players += at == players
        for offset in range(len(value)):
            if value[offset] == 0:
                continue
            target = totals.piece[at, offset]
            if not totals.is_used[at, offset]:
                totals.is_used[at, offset] = True
                for block in range((len(group_of) + LANES - 1) // LANES):
                    store(target, block, spread(0.0))
            add_by_group(target, value[offset], totals.leaf[slot], group_of)
    return players

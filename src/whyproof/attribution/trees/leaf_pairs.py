"""The mixed derivatives of a tree's V, which give each pair's interaction index.

Only players on one path interact, and all that matters about a row at a leaf is the set B of those
at which it fails. So rows are grouped as in `pairing`, and the groups are the lanes.

With independent stand-ins, a leaf is reached with probability `prod(f)` over the players of its
path. Here `f = p + (1 - p) z` outside B and `f = (1 - p) z` in it, where z is the chance that a
stand-in passes the player's tests. The mixed derivative is that product times the two players'
slopes `f' / f`, which are `(1 - z) / f` and `-1 / (1 - p)`. No Gauss point makes a divisor zero.

With a background row that fails at A, the probability at p = t is `t**|A| (1 - t)**|B|`. The slope
is `1 / t` in A and `-1 / (1 - t)` in B. So each size of A has just three integrals: for a pair in
A, for a pair in B, and for a pair with one player in each.

For example, a leaf of value 6 needs a, b and c. The row fails at c alone, and a background row at a
and b. Then a and b get 6 times the integral of 1 - t, which is 3, and each of them gets -3 with c.

The cost is that of `pairing`, with the pairs of a path's players in place of its players.
"""

from typing import NamedTuple

import numpy as np

from whyproof.attribution.interactions import pair_count, pair_rule
from whyproof.attribution.trees.batches import TreeBatch
from whyproof.attribution.trees.lanes import (
    ALL,
    LANES,
    aligned,
    inlined,
    load,
    spread,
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
from whyproof.attribution.trees.tree_arrays import NONE, TreeArrays
from whyproof.model.arrays import Floats, Ints, Longs
from whyproof.model.graphs import LEAF
from whyproof.runtime.jit import entry_point, lowest_bit, subroutine

#: The summary that stands for independent stand-ins, whose shares are in the trees.
NO_BACKGROUND = BackgroundSummary(
    np.empty(0, np.int32),
    np.empty(0),
    np.empty(0, np.int64),
    np.empty((0, 1), np.int64),
    np.empty(0),
)


class LeafPairs(NamedTuple):
    """A Gauss rule, and buffers for the work on one block of a leaf's groups."""

    nodes: Floats
    masses: Floats
    passing: Floats  # per slot: z
    members: Ints  # the slots of A
    terms: Floats  # per point: its mass times the probability of the leaf
    slopes: Floats  # per slot and point
    integrals: Floats  # per size of A: for a pair in A, across A and B, and in B
    across: Floats  # per slot: the index of its pair with any slot of B
    indices: Floats  # per pair of slots and group: the result, for a leaf value of one


class PiecePairs(NamedTuple):
    """The results of a piece's leaves, on their way to the rows."""

    players: Ints  # those of the piece
    place_of: Ints  # per slot of the leaf: its place among those
    indices: Floats  # per pair of places, score column and group of the piece
    is_used: Ints  # per pair of places and score column: whether that line holds anything


def piece_players(batch: TreeBatch) -> int:
    """The most players that one of the batch's pieces has."""
    return min(batch.degree + PIECE_BITS, len(batch.players))


def add_pair_indices(
    batch: TreeBatch, summary: BackgroundSummary, cursor: PieceCursor, results: Floats
) -> None:
    """Add a batch of pieces, for the cursor's rows, to `results`: (pairs, score columns, rows)."""
    slots, groups = batch.degree, cursor.columns.shape[1] * LANES
    nodes, masses = pair_rule(slots)
    leaf = LeafPairs(
        nodes,
        masses,
        np.empty(slots),
        np.empty(slots, dtype=np.int32),
        aligned(len(nodes), LANES),
        aligned(slots, len(nodes), LANES),
        aligned(slots + 1, 3, LANES),
        aligned(slots, LANES),
        aligned(pair_count(slots), groups),
    )
    lines = pair_count(piece_players(batch)), batch.trees.value.shape[1]
    piece = PiecePairs(
        np.empty(piece_players(batch) + 1, dtype=np.int32),
        np.empty(slots, dtype=np.int32),
        aligned(*lines, groups),
        np.zeros(lines, dtype=np.int32),
    )
    _pairs_of_pieces(batch.trees, batch.roots, summary, cursor, leaf, piece, results)


@entry_point
def _pairs_of_pieces(
    trees: TreeArrays,
    roots: Ints,
    summary: BackgroundSummary,
    cursor: PieceCursor,
    leaf: LeafPairs,
    piece: PiecePairs,
    results: Floats,
) -> None:
    number = -1  # of the leaf, in the summary
    for root in roots:
        piece_groups, players = enter_piece(trees, root, cursor), 0
        for node in range(root, trees.end[root]):
            if trees.player[node] != LEAF:
                continue
            number, slots = number + 1, trees.degree[node]
            if slots < 2 or not trees.value[node].any():
                continue
            groups = enter_leaf(trees, root, node, piece_groups, cursor)
            blocks, failed = (groups + LANES - 1) // LANES, cursor.leaf.bitsets[:slots]
            if len(summary.leaves):
                _pair_with_background(summary, number, failed, blocks, leaf)
            else:
                _find_passing(trees, node, leaf.passing)
                _pair_with_shares(failed, blocks, leaf)
            players = _place_players(cursor.players[:slots], players, piece)
            group_of = cursor.leaf.group_of[:piece_groups]
            _add_to_piece(trees.value[node], slots, leaf.indices, group_of, piece)
        group_of = cursor.piece.group_of[: cursor.rows]
        _add_to_rows(piece, players, trees.output[root], group_of, results)


@inlined
def _pair(one: int, other: int) -> int:
    """The position of a pair; see `pair_count`."""
    later = max(one, other)
    return later * (later - 1) // 2 + min(one, other)


@inlined
def _find_passing(trees: TreeArrays, branch: int, passing: Floats) -> None:
    for slot in range(trees.degree[branch]):
        passing[slot] = 1.0
    while trees.parent[branch] != NONE:
        passing[trees.slot[trees.parent[branch]]] *= trees.share[branch]
        branch = trees.parent[branch]


@subroutine
def _pair_with_shares(failed: Longs, blocks: int, leaf: LeafPairs) -> None:
    """Fill `leaf.indices` for independent stand-ins. `failed` has a mask per slot and block."""
    points = len(leaf.nodes)
    for block in range(blocks):
        for point in range(points):
            t, term = leaf.nodes[point], spread(leaf.masses[point])
            for slot in range(len(failed)):
                lanes, z = failed[slot, block], leaf.passing[slot]
                unknown = (1 - t) * z
                term = term * where(lanes, unknown, t + unknown)
                store(leaf.slopes[slot], point, where(lanes, 1 / (t - 1), (1 - z) / (t + unknown)))
            store(leaf.terms, point, term)
        for one in range(len(failed)):
            for other in range(one):
                index = spread(0.0)
                for point in range(points):
                    slopes = load(leaf.slopes[one], point) * load(leaf.slopes[other], point)
                    index = index + load(leaf.terms, point) * slopes
                store(leaf.indices[_pair(one, other)], block, index)


@subroutine
def _pair_with_background(
    summary: BackgroundSummary, number: int, failed: Longs, blocks: int, leaf: LeafPairs
) -> None:
    """The same for a background, at the leaf that has this number in its summary."""
    for block in range(blocks):
        _integrate_by_size(failed, block, leaf)
        for one in range(len(failed)):
            store(leaf.across, one, spread(0.0))
            for other in range(one):
                store(leaf.indices[_pair(one, other)], block, spread(0.0))
        in_b = spread(0.0)
        for entry in range(summary.starts[number], summary.starts[number + 1]):
            size, disjoint = _list_slots(summary.failures[entry], leaf.members), ALL
            for at in range(size):
                disjoint &= ~failed[leaf.members[at], block]
            if disjoint:
                weight = where(disjoint, summary.weights[entry], 0.0)
                in_b = in_b + weight * load(leaf.integrals[size], 2)
                in_a = weight * load(leaf.integrals[size], 0)
                across = weight * load(leaf.integrals[size], 1)
                for at in range(size):
                    one = leaf.members[at]
                    store(leaf.across, one, load(leaf.across, one) + across)
                    for before in range(at):
                        line = leaf.indices[_pair(one, leaf.members[before])]
                        store(line, block, load(line, block) + in_a)
        for one in range(len(failed)):
            for other in range(one):
                line, other_fails = leaf.indices[_pair(one, other)], failed[other, block]
                if_fails = where(other_fails, in_b, load(leaf.across, other))
                if_passes = where(other_fails, load(leaf.across, one), load(line, block))
                store(line, block, where(failed[one, block], if_fails, if_passes))


@inlined
def _integrate_by_size(failed: Longs, block: int, leaf: LeafPairs) -> None:
    for point in range(len(leaf.nodes)):
        term = spread(leaf.masses[point])
        for slot in range(len(failed)):
            term = where(failed[slot, block], term * (1 - leaf.nodes[point]), term)
        store(leaf.terms, point, term)
    for size in range(len(failed) + 1):
        in_a = across = in_b = spread(0.0)
        for point in range(len(leaf.nodes)):
            t, term = leaf.nodes[point], load(leaf.terms, point)
            slope_in_a, slope_in_b = 1 / t, 1 / (t - 1)
            in_a = in_a + slope_in_a * slope_in_a * term
            across = across + slope_in_a * slope_in_b * term
            in_b = in_b + slope_in_b * slope_in_b * term
            store(leaf.terms, point, term * t)
        store(leaf.integrals[size], 0, in_a)
        store(leaf.integrals[size], 1, across)
        store(leaf.integrals[size], 2, in_b)


@inlined
def _list_slots(words: Longs, members: Ints) -> int:
    count = 0
    for word in range(len(words)):
        bits = words[word]
        while bits:
            members[count] = word * 64 + lowest_bit(bits)
            count += 1
            bits &= bits - 1
    return count


@inlined
def _place_players(slots: Ints, players: int, piece: PiecePairs) -> int:
    """Find a leaf's players among those of its piece, and count these so far."""
    for slot, player in enumerate(slots):
        piece.place_of[slot] = place = find_or_add(player, piece.players, players)
        players += place == players
    return players


@subroutine
def _add_to_piece(
    value: Floats, slots: int, indices: Floats, group_of: Indices, piece: PiecePairs
) -> None:
    for offset in range(len(value)):
        for one in range(slots if value[offset] else 0):
            for other in range(one):
                line = _pair(piece.place_of[one], piece.place_of[other])
                target = piece.indices[line, offset]
                if not piece.is_used[line, offset]:
                    piece.is_used[line, offset] = True
                    for block in range((len(group_of) + LANES - 1) // LANES):
                        store(target, block, spread(0.0))
                add_by_group(target, value[offset], indices[_pair(one, other)], group_of)


@subroutine
def _add_to_rows(
    piece: PiecePairs, players: int, first_output: int, group_of: Indices, results: Floats
) -> None:
    for one in range(players):
        for other in range(one):
            line, lines = (
                _pair(one, other),
                results[_pair(piece.players[one], piece.players[other])],
            )
            for offset in range(piece.is_used.shape[1]):
                if piece.is_used[line, offset]:
                    piece.is_used[line, offset] = False
                    source = piece.indices[line, offset]
                    add_by_group(lines[first_output + offset], 1.0, source, group_of)

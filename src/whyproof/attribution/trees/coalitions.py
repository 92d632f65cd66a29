"""One row's expected score when given sets of players are known.

The coalitions are the lanes. With independent stand-ins, one pass down each tree multiplies the
chances of the branches: O(coalitions * nodes). With a background, a leaf is reached from the
background patterns whose failures are all known, provided that the row's own are all unknown:
O(coalitions * entries of the summary), whatever the number of background rows.
"""

from whyproof.attribution.trees.forest import NONE, Forest
from whyproof.attribution.trees.lanes import ALL, inlined, load, lowest_bit, spread, store, where
from whyproof.attribution.trees.pieces import Summary
from whyproof.attribution.trees.shares import Shares
from whyproof.model.arrays import Cells, Floats, Ints, Longs
from whyproof.model.graphs import LEAF, Graphs, goes_left
from whyproof.runtime.jit import entry_point, subroutine


@entry_point
def expect_by_shares(
    graphs: Graphs,
    forest: Forest,
    shares: Shares,
    roots: Ints,
    row: Cells,
    known: Longs,
    reach: Floats,
    scores: Floats,
) -> None:
    """Add the trees to `scores`: shape (blocks, score columns, lanes).

    `known` holds a mask per block and player, and `reach` is room per level, side and lane.
    """
    for block in range(len(known)):
        for root in roots:
            store(reach, 0, spread(1.0))
            for node in range(root, forest.end[root]):
                place = 2 * forest.level[node]
                here = load(reach, place + (node != root and node != forest.parent[node] + 1))
                if forest.player[node] == LEAF:
                    _add_leaf(forest, node, here, scores[block])
                    continue
                is_known = known[block, forest.player[node]]
                left = 1.0 if goes_left(graphs, node, row[forest.feature[node]]) else 0.0
                right_share = shares.branch[forest.right[node]]
                store(reach, place + 2, here * where(is_known, left, shares.branch[node + 1]))
                store(reach, place + 3, here * where(is_known, 1 - left, right_share))


@entry_point
def expect_by_summary(
    graphs: Graphs,
    forest: Forest,
    summary: Summary,
    row: Cells,
    known: Longs,
    players: Ints,
    failed: Longs,
    scores: Floats,
) -> None:
    """Add a batch's leaves to `scores`. `players` and `failed` are room for one leaf's slots."""
    for number, leaf in enumerate(summary.leaves):
        find_failures(graphs, forest, leaf, row, players, failed)
        for block in range(len(known)):
            possible = _all_of(ALL, failed, players, known[block])
            if not possible:
                continue
            reach = spread(0.0)
            for entry in range(summary.starts[number], summary.starts[number + 1]):
                overlap = 0
                for word in range(len(failed)):
                    overlap |= failed[word] & summary.failures[entry, word]
                if not overlap:
                    lanes = possible & _all_of(0, summary.failures[entry], players, known[block])
                    reach = where(lanes, reach + summary.weights[entry], reach)
            _add_leaf(forest, leaf, reach, scores[block])


@subroutine
def find_failures(
    graphs: Graphs, forest: Forest, branch: int, row: Cells, players: Ints, failed: Longs
) -> None:
    """Fill in the player of each slot above a node, and the set of those at which the row fails."""
    for word in range(len(failed)):
        failed[word] = 0
    node = forest.parent[branch]
    while node != NONE:
        slot = forest.slot[node]
        players[slot] = forest.player[node]
        if goes_left(graphs, node, row[forest.feature[node]]) != (branch == node + 1):
            failed[slot >> 6] |= 1 << (slot & 63)
        branch, node = node, forest.parent[node]


@inlined
def _all_of(flip: int, slots: Longs, players: Ints, known: Longs) -> int:
    """The lanes in which a set of slots is all known, or with `flip` set, all unknown."""
    lanes = ALL
    for word in range(len(slots)):
        bits = slots[word]
        while bits:
            lanes &= known[players[word * 64 + lowest_bit(bits)]] ^ flip
            bits &= bits - 1
    return lanes


@inlined
def _add_leaf(forest: Forest, leaf: int, reach: Floats, scores: Floats) -> None:
    for offset in range(forest.value.shape[1]):
        column = forest.output[leaf] + offset
        store(scores, column, load(scores, column) + forest.value[leaf, offset] * reach)

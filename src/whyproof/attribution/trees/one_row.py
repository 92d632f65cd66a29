"""The algorithms of `traversal` and `pairing` for a few rows, which are taken one at a time.

Vectors of rows would be nearly empty, and sharing work between rows would cost more than the work.
So here the lanes of a narrow vector are four points of the quadrature. Each kernel finds the
gradient at those points, as a vector per score column and player, and then applies their weights.

In the pairing, the derivative of a product by one factor is the product of the factors before it
times that of those after it. Nothing is divided, so factors of zero need no care.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.trees.batches import PointTable, TreeBatch, nodes_of
from whyproof.attribution.trees.expected_scores import find_failures
from whyproof.attribution.trees.lanes import NARROW, inlined, load_narrow, spread_narrow, store
from whyproof.attribution.trees.patterns import Indices
from whyproof.attribution.trees.pieces import BackgroundSummary
from whyproof.attribution.trees.tree_arrays import NONE, cell_goes_left
from whyproof.model.arrays import Cells, Floats, Ints, Longs, Words
from whyproof.model.graphs import LEAF, NO_SET
from whyproof.runtime.jit import int64, kernel, lowest_bit, subroutine

#: About the most nodes of a grove of several trees, whose buffers fit the first-level cache.
GROVE_NODES = 192
#: An inner node. Nodes are named by their place in their grove.
TEST = np.dtype(
    [
        ("left", np.uint32),
        ("right", np.uint32),
        ("prior", np.uint32),  # the branch taken at the player's last test, or else a root
        ("player", np.uint32),  # by its place in the batch
        ("feature", np.uint32),
        ("low", np.int32),  # the cells from `low` to `high` go left, unless a set says which
        ("high", np.int32),
        ("members", np.int32),
        ("left_share", np.float64),
        ("right_share", np.float64),
        ("before", np.float64),
    ]
)


class PackedTrees(NamedTuple):
    """A batch of whole trees in few arrays, since each takes time to pass to a kernel.

    Small trees of one output form a *grove*, and are traversed together, level by level, so that
    the processor seldom waits for the result of the test before. A grove's tests have its first
    places, from the roots on, and its leaves have the rest.
    """

    tests: NDArray[Any]
    groves: Longs  # per grove: its first test and leaf, its tests and trees, and its batch's output
    sets: Words
    leaves: Floats  # per score column of a leaf, and leaf
    players: Ints
    first_output: int
    outputs: int
    largest: int  # the nodes of the largest grove


def pack_trees(batch: TreeBatch) -> PackedTrees:
    """What `traverse_rows` takes."""
    trees, nodes = batch.trees, nodes_of(batch)
    sizes, output = trees.end[batch.roots] - batch.roots, trees.output[batch.roots]
    firsts = sizes.cumsum(dtype=np.int64) - sizes
    is_first = np.append(True, np.diff(firsts // GROVE_NODES) | np.diff(output)) != 0
    grove_of = is_first.cumsum() - 1
    grove, roots = grove_of.repeat(sizes), np.bincount(grove_of)
    nodes = nodes[np.lexsort((trees.level[nodes], trees.player[nodes] == LEAF, grove))]
    place = np.empty(len(trees.player) + 1, dtype=np.uint32)
    place[nodes], place[NONE] = np.arange(len(nodes)) - firsts[is_first][grove], 0
    is_leaf = trees.player[nodes] == LEAF
    inner = nodes[~is_leaf]
    tests, right = np.empty(len(inner), dtype=TEST), trees.right[inner]
    tests["left"], tests["right"] = place[inner + 1], place[right]
    tests["prior"] = place[trees.prior[inner]]
    tests["player"] = batch.player_place[trees.player[inner]]
    tests["feature"], tests["members"] = trees.feature[inner], trees.members[inner]
    tests["low"], tests["high"] = ~trees.missing_left[inner], trees.cut[inner]
    tests["left_share"], tests["right_share"] = trees.share[inner + 1], trees.share[right]
    tests["before"] = trees.before[inner]
    counts = np.bincount(grove[~is_leaf])
    first_test = counts.cumsum() - counts
    first_leaf, own_output = firsts[is_first] - first_test, output[is_first] - batch.first_output
    groves = np.column_stack([first_test, first_leaf, counts, roots, own_output])
    leaves = np.array(trees.value[nodes[is_leaf]].T, order="C")
    widths = batch.first_output, batch.outputs, int((2 * counts + roots).max())
    return PackedTrees(tests, groves, trees.sets, leaves, batch.players, *widths)


@kernel
def traverse_rows(batch: PackedTrees, points: PointTable, cells: Cells, values: Floats) -> None:
    """Add a batch to `values`, (rows, players, score columns), in O(rows * nodes * points)."""
    chosen = np.empty((2, len(batch.players), NARROW))
    gradient = np.empty((batch.outputs, len(batch.players), NARROW))
    passing, buffers = np.empty(batch.largest), np.empty((4, batch.largest, NARROW))
    for first in range(0, points.known.shape[1], NARROW):
        _choose_points(points, first, chosen)
        for row in range(len(cells)):
            gradient[:] = 0.0
            _traverse_trees(batch, chosen, cells[row], passing, buffers, gradient)
            own_values = values[row, :, batch.first_output :]
            _apply_weights(gradient, points, first, batch.players, own_values)


@subroutine
def _traverse_trees(
    batch: PackedTrees,
    chosen: Floats,
    row: Cells,
    passing: Floats,
    buffers: Floats,
    gradient: Floats,
) -> None:
    """Two passes over each grove: down for the reach, and up for the mean and the gradient."""
    reach, chances, slopes, mean = buffers[0], buffers[1], buffers[2], buffers[3]
    passing[0] = 1.0
    for grove in batch.groves:
        count, roots = grove[2], grove[3]
        tests = batch.tests[grove[0] : grove[0] + count]
        for root in range(roots):
            store(reach, root, spread_narrow(1.0))
        for here in range(count):
            test = tests[here]
            left, right = test["left"], test["right"]
            left_share, right_share = test["left_share"], test["right_share"]
            alive = passing[test["prior"]]
            passes_left = alive * _goes_left(test, batch.sets, row)
            tilt = passes_left * right_share - (alive - passes_left) * left_share
            posterior, slope = _factors(chosen, test["player"], test["before"])
            above, chance = load_narrow(reach, here), left_share + posterior * tilt
            passing[left], passing[right] = passes_left, alive - passes_left
            store(chances, here, chance)
            store(slopes, here, slope * tilt * above)
            store(reach, left, above * chance)
            store(reach, right, above * (right_share - posterior * tilt))
        for offset in range(len(batch.leaves)):
            leaves, totals = batch.leaves[offset, grove[1] :], gradient[grove[4] + offset]
            for at in range(count + roots):
                store(mean, count + at, spread_narrow(leaves[at]))
            for here in range(count - 1, -1, -1):
                test = tests[here]
                far = load_narrow(mean, test["right"])
                gap = load_narrow(mean, test["left"]) - far
                store(mean, here, far + load_narrow(chances, here) * gap)
                _add_to(totals, test["player"], load_narrow(slopes, here) * gap)


@inlined
def _goes_left(test: Any, sets: Words, row: Cells) -> bool:
    cell = row[test["feature"]]
    if test["members"] == NO_SET:
        return (test["low"] <= cell) & (cell <= test["high"])
    return (sets[test["members"] + (cell >> 6)] >> np.uint64(cell & 63)) & np.uint64(1) != 0


@inlined
def _factors(chosen: Floats, player: int, before: float) -> tuple[Floats, Floats]:
    """`a` and `da/dp`, where z is `before` (see `traversal`)."""
    if before == 0:  # no unknown value comes this far, so the player is known
        return spread_narrow(1.0), spread_narrow(0.0)
    known = load_narrow(chosen[0], player)
    inverse = 1.0 / (known + load_narrow(chosen[1], player) * before)
    return known * inverse, before * inverse * inverse


class PathBuffers(NamedTuple):
    """What the pairing finds on the way to a leaf, and at it."""

    chosen: Floats  # see `_choose_points`
    players: Ints  # per slot: its player's place in the batch
    changes: Floats  # per slot: the derivative for a leaf value of one
    failed: Longs  # per node of the piece: the slots at which the row fails on the way there
    paired: Indices  # the leaf's entries in the summary that fail at none of those
    slots: Indices  # per factor of the last product: its slot
    prefixes: Floats  # per factor of the last product: the product of the factors before it


@kernel
def pair_rows(
    batch: TreeBatch, summary: BackgroundSummary, points: PointTable, cells: Cells, values: Floats
) -> None:
    """Add a batch to `values`, (rows, players, score columns), in O(rows * entries * points)."""
    gradient = np.empty((batch.outputs, len(batch.players), NARROW))
    buffers = PathBuffers(
        np.empty((2, len(batch.players), NARROW)),
        np.empty(batch.degree, dtype=np.int32),
        np.empty((batch.degree, NARROW)),
        np.empty((batch.largest, summary.failures.shape[1]), dtype=np.int64),
        np.empty(len(summary.weights), dtype=np.uint32),
        np.empty(batch.degree, dtype=np.uint32),
        np.empty((batch.degree, NARROW)),
    )
    for first in range(0, points.known.shape[1], NARROW):
        _choose_points(points, first, buffers.chosen)
        for row in range(len(cells)):
            gradient[:] = 0.0
            _pair_leaves(batch, summary, cells[row], buffers, gradient)
            own_values = values[row, :, batch.first_output :]
            _apply_weights(gradient, points, first, batch.players, own_values)


@subroutine
def _pair_leaves(
    batch: TreeBatch, summary: BackgroundSummary, row: Cells, buffers: PathBuffers, gradient: Floats
) -> None:
    trees = batch.trees
    number = 0  # of the leaf, in the summary
    for root in batch.roots:
        find_failures(trees, root, row, buffers.players, buffers.failed[0])
        for slot in range(trees.degree[root]):
            buffers.players[slot] = batch.player_place[buffers.players[slot]]
        for node in range(root, trees.end[root]):
            failed = buffers.failed[node - root]
            if trees.player[node] == LEAF:
                count = _list_paired(summary, number, failed, buffers)
                if count:
                    _pair_leaf(summary, failed, count, trees.degree[node], buffers)
                    _add_leaf(batch, node, buffers, gradient)
                number += 1
                continue
            slot, left, right = trees.slot[node], node + 1, trees.right[node]
            buffers.players[slot] = batch.player_place[trees.player[node]]
            for word in range(len(failed)):
                buffers.failed[left - root, word] = failed[word]
                buffers.failed[right - root, word] = failed[word]
            is_left = cell_goes_left(trees, node, row[trees.feature[node]])
            missed = left + is_left * (right - left) - root
            buffers.failed[missed, slot >> 6] |= int64(1) << (slot & 63)


@inlined
def _pair_leaf(
    summary: BackgroundSummary, failed: Longs, count: int, slots: int, buffers: PathBuffers
) -> None:
    """Fill `changes` from the first `count` of `paired`."""
    known, unknown = buffers.chosen[0], buffers.chosen[1]
    for slot in range(slots):
        store(buffers.changes, slot, spread_narrow(0.0))
    of_row, mass = _multiply(unknown, failed, buffers)[0], spread_narrow(0.0)
    for entry in buffers.paired[:count]:
        product, factors = _multiply(known, summary.failures[entry], buffers)
        mass = mass + product * summary.weights[entry]
        _add_derivatives(known, factors, of_row * summary.weights[entry], buffers)
    _add_derivatives(unknown, _multiply(unknown, failed, buffers)[1], 0.0 - mass, buffers)


@inlined
def _add_leaf(batch: TreeBatch, leaf: int, buffers: PathBuffers, gradient: Floats) -> None:
    trees = batch.trees
    for offset in range(trees.value.shape[1]):
        totals = gradient[trees.output[leaf] - batch.first_output + offset]
        value = trees.value[leaf, offset]
        for slot in range(trees.degree[leaf]):
            _add_to(totals, buffers.players[slot], load_narrow(buffers.changes, slot) * value)


@inlined
def _list_paired(
    summary: BackgroundSummary, number: int, failed: Longs, buffers: PathBuffers
) -> int:
    """Fill `paired` for the leaf with this number, and count its entries."""
    count, first = np.uint64(0), failed[0]  # unsigned places need no test for negative ones
    for entry in range(np.uint64(summary.starts[number]), np.uint64(summary.starts[number + 1])):
        buffers.paired[count] = entry
        count += np.uint64(first & summary.failures[entry, 0] == 0)
    for word in range(1, len(failed)):
        listed, count = count, np.uint64(0)
        for entry in buffers.paired[:listed]:
            buffers.paired[count] = entry
            count += np.uint64(failed[word] & summary.failures[entry, word] == 0)
    return int64(count)


@inlined
def _multiply(by_player: Floats, failures: Longs, buffers: PathBuffers) -> tuple[Floats, int]:
    """The product over a set of slots, and the number of its factors."""
    product, factors = spread_narrow(1.0), 0
    for word in range(len(failures)):
        bits = failures[word]
        while bits:
            buffers.slots[factors] = slot = word * 64 + lowest_bit(bits)
            store(buffers.prefixes, factors, product)
            product = product * load_narrow(by_player, buffers.players[slot])
            bits, factors = bits & (bits - 1), factors + 1
    return product, factors


@inlined
def _add_derivatives(by_player: Floats, factors: int, scale: Floats, buffers: PathBuffers) -> None:
    """Add to `changes` a multiple of the derivatives of the last product."""
    for at in range(factors - 1, -1, -1):
        slot = buffers.slots[at]
        _add_to(buffers.changes, slot, load_narrow(buffers.prefixes, at) * scale)
        scale = scale * load_narrow(by_player, buffers.players[slot])


@inlined
def _add_to(totals: Floats, number: int, vector: Floats) -> None:
    """Add to the narrow vector with this number."""
    store(totals, number, load_narrow(totals, number) + vector)


@subroutine
def _choose_points(points: PointTable, first: int, chosen: Floats) -> None:
    """Fill in `p` and `1 - p` per player, from point `first` on. The last point fills up."""
    for player in range(len(points.known)):
        for lane in range(NARROW):
            point = min(first + lane, points.known.shape[1] - 1)
            chosen[0, player, lane] = points.known[player, point]
            chosen[1, player, lane] = points.unknown[player, point]


@subroutine
def _apply_weights(
    gradient: Floats, points: PointTable, first: int, players: Ints, values: Floats
) -> None:
    """Add the gradient at the points from `first` on, times their weights, to a row's values."""
    for output in range(len(gradient)):
        for place, player in enumerate(players):
            for lane in range(min(NARROW, points.weight.shape[1] - first)):
                term = points.weight[place, first + lane] * gradient[output, place, lane]
                values[player, output] += term

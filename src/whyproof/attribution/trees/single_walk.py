"""The computation of `walk` for one row at a time (see `narrow`)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.trees.batches import Batch, nodes_of
from whyproof.attribution.trees.forest import NONE, Forest
from whyproof.attribution.trees.lanes import (
    NARROW,
    inlined,
    load_narrow,
    spread_narrow,
    store,
    unsigned,
)
from whyproof.attribution.trees.narrow import add_to, choose_points, weigh
from whyproof.attribution.trees.shares import Shares
from whyproof.attribution.trees.steps import Points
from whyproof.model.arrays import Cells, Floats, Ints, Longs, Words
from whyproof.model.graphs import LEAF, NO_SET
from whyproof.runtime.jit import kernel, subroutine

#: An inner node. Nodes are named by their place in their tree, so the left child is `here + 1`.
TEST = np.dtype(
    [
        ("here", np.uint32),
        ("right", np.uint32),
        ("prior", np.uint32),  # the branch taken at the player's last test, or else the root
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


class Packed(NamedTuple):
    """A batch of whole trees in few arrays, since each takes time to pass to a kernel.

    Attributes
    ----------
    trees
        Per tree: its root, its first test, its number of tests, and its first score column less
        the batch's `first_output`.
    """

    tests: NDArray[Any]
    trees: Longs
    sets: Words
    value: Floats
    players: Ints
    first_output: int
    outputs: int
    largest: int


def pack(forest: Forest, shares: Shares, batch: Batch) -> Packed:
    """What `walk_rows` takes."""
    nodes = nodes_of(forest, batch)
    inner = nodes[forest.player[nodes] != LEAF]
    counts = (forest.end[batch.roots] - batch.roots) // 2
    tree = np.repeat(np.arange(len(counts)), counts)
    # Level by level, so that the processor seldom waits for the result of the test before.
    inner = inner[np.lexsort((forest.level[inner], tree))]
    root, right, prior = batch.roots[tree], forest.right[inner], forest.prior[inner]
    tests = np.empty(len(inner), dtype=TEST)
    tests["here"], tests["right"] = inner - root, right - root
    tests["prior"] = np.where(prior == NONE, 0, prior - root)
    tests["player"] = batch.player_place[forest.player[inner]]
    tests["feature"], tests["members"] = forest.feature[inner], forest.members[inner]
    tests["low"], tests["high"] = ~forest.missing_left[inner], forest.cut[inner]
    tests["left_share"], tests["right_share"] = shares.branch[inner + 1], shares.branch[right]
    tests["before"] = shares.before[inner]
    output = forest.output[batch.roots] - batch.first_output
    trees = np.column_stack([batch.roots, counts.cumsum(dtype=np.int64) - counts, counts, output])
    sizes = batch.first_output, batch.outputs, batch.largest
    return Packed(tests, trees, forest.sets, forest.value, batch.players, *sizes)


@kernel
def walk_rows(batch: Packed, points: Points, cells: Cells, values: Floats) -> None:
    """Add a batch to `values`, (rows, players, score columns), in O(rows * nodes * points)."""
    chosen = np.empty((2, len(batch.players), NARROW))
    gradient = np.empty((batch.outputs, len(batch.players), NARROW))
    passing, room = np.empty(batch.largest), np.empty((4, batch.largest, NARROW))
    for first in range(0, points.known.shape[1], NARROW):
        choose_points(points, first, chosen)
        for row in range(len(cells)):
            gradient[:] = 0.0
            _walk_trees(batch, chosen, cells[row], passing, room, gradient)
            weigh(gradient, points, first, batch.players, batch.first_output, values[row])


@subroutine
def _walk_trees(
    batch: Packed, chosen: Floats, row: Cells, passing: Floats, room: Floats, gradient: Floats
) -> None:
    """Two passes over each tree: down for the reach, and up for the mean and the gradient."""
    reach, chances, slopes, mean = room[0], room[1], room[2], room[3]
    passing[0] = 1.0
    store(reach, 0, spread_narrow(1.0))
    for tree in batch.trees:
        root, tests = tree[0], batch.tests[tree[1] : tree[1] + tree[2]]
        for number in range(len(tests)):
            test = tests[number]
            here, right = test["here"], test["right"]
            alive = passing[test["prior"]]
            passing[here + 1] = passes_left = alive * _goes_left(test, batch.sets, row)
            passing[right] = passes_right = alive - passes_left
            tilt = passes_left * test["right_share"] - passes_right * test["left_share"]
            posterior, slope = _factors(chosen, test["player"], test["before"])
            above, chance = load_narrow(reach, here), test["left_share"] + posterior * tilt
            store(chances, number, chance)
            store(slopes, number, slope * tilt * above)
            store(reach, here + 1, above * chance)
            store(reach, right, above * (test["right_share"] - posterior * tilt))
        for offset in range(batch.value.shape[1]):
            leaves, totals = batch.value[root:, offset], gradient[tree[3] + offset]
            for at in range(2 * len(tests) + 1):
                store(mean, at, spread_narrow(leaves[unsigned(at)]))
            for number in range(len(tests) - 1, -1, -1):
                test = tests[unsigned(number)]
                far = load_narrow(mean, test["right"])
                gap = load_narrow(mean, test["here"] + 1) - far
                store(mean, test["here"], far + load_narrow(chances, number) * gap)
                add_to(totals, test["player"], load_narrow(slopes, number) * gap)


@inlined
def _goes_left(test: Any, sets: Words, row: Cells) -> bool:
    cell = row[test["feature"]]
    if test["members"] == NO_SET:
        return (test["low"] <= cell) & (cell <= test["high"])
    return (sets[test["members"] + (cell >> 6)] >> np.uint64(cell & 63)) & np.uint64(1) != 0


@inlined
def _factors(chosen: Floats, player: int, before: float) -> tuple[Floats, Floats]:
    """`a` and `da/dp`, where z is `before` (see `walk`)."""
    if before == 0:  # no unknown value comes this far, so the player is known
        return spread_narrow(1.0), spread_narrow(0.0)
    known = load_narrow(chosen[0], player)
    inverse = 1.0 / (known + load_narrow(chosen[1], player) * before)
    return known * inverse, before * inverse * inverse

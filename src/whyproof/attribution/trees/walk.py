"""The gradient of a tree's expected value where unknown players are independent, by one walk.

Let each player be known with probability p. Given the path to a node, its player is known with
probability `a = p / f`, where `f = p + (1 - p) z` and z is the chance of passing the player's
earlier tests. If the row itself failed one of those, the player cannot be known. So the left branch
has probability `share + a * tilt`, where only the tilt depends on the row: it is the right share
if the row goes left, minus the left share if it goes right, and zero if it failed earlier.

On the way down the walk multiplies these into each node's `reach`; on the way up it averages the
leaves into each node's `mean`. As `da/dp = z / f**2`, a node adds to its player's derivative

    tilt * z / f**2 * reach * (mean of the left child - mean of the right child).

All but the last factor are products of probabilities, so rounding errors do not grow with depth,
and a test that makes no difference to a row gives it exactly zero.

The cost is O(rows * nodes * points), at about ten vector operations per node, point and block of
rows. A tree with few distinct tests, such as an oblivious one, is walked once per pattern of their
outcomes instead of once per row.
"""

from typing import NamedTuple

import numpy as np

from whyproof.attribution.trees.batches import Batch, result_line
from whyproof.attribution.trees.forest import NONE, Forest, lanes_going_left, number_tests
from whyproof.attribution.trees.lanes import ALL, LANES, aligned, flat, load, spread, store, where
from whyproof.attribution.trees.patterns import Grouping, add_by_group, group_rows, new_grouping
from whyproof.attribution.trees.shares import Shares
from whyproof.model.arrays import Cells, Floats, Ints, Longs
from whyproof.model.graphs import LEAF
from whyproof.runtime.jit import kernel

#: Trees with more distinct tests than this are walked row by row.
MOST_TESTS = 16
#: Points per walk: enough to spread the work per node, few enough for the first-level cache.
MOST_POINTS = 6
#: Fewer points are taken per walk where the stack would pass this many bytes.
STACK_BYTES = 2**25


class Points(NamedTuple):
    """A quadrature in shape (the batch's players, points)."""

    known: Floats
    unknown: Floats
    weight: Floats


class Stack(NamedTuple):
    """The state of a walk.

    Attributes
    ----------
    tilt
        Per level and lane.
    reach, mean
        Per level, side (left or right), score column (`mean` only), point and lane.
    posterior, slope
        Per level and point: `a`, and the point's weight times `da/dp`.
    passing
        Per node of the tree: the lanes that pass every test of its parent's player down to it.
    line
        Per node of the tree: the line of the results that it adds to.
    active
        The points that have weight on a player of the tree.
    """

    tilt: Floats
    reach: Floats
    mean: Floats
    posterior: Floats
    slope: Floats
    passing: Longs
    line: Ints
    active: Ints


class Shortcut(NamedTuple):
    """Room to walk a tree once per pattern.

    Attributes
    ----------
    tests, test_of
        As `number_tests` fills them.
    outcomes
        Per test: the bitset of the rows that go left.
    results
        Per test and score column: the results of the groups.
    """

    tests: Ints
    test_of: Ints
    outcomes: Longs
    grouping: Grouping
    results: Floats


def walk_batch(
    forest: Forest, shares: Shares, batch: Batch, points: Points, columns: Cells, results: Floats
) -> None:
    """Add the values of a batch of whole trees to `results`."""
    levels, width, blocks = batch.depth + 1, forest.value.shape[1], columns.shape[1]
    bytes_per_point = levels * 2 * (1 + width) * LANES * 8
    at_once = max(1, min(MOST_POINTS, points.known.shape[1], STACK_BYTES // bytes_per_point))
    stack = Stack(
        aligned(levels, LANES),
        aligned(levels, 2, at_once, LANES),
        aligned(levels, 2, width, at_once, LANES),
        np.empty((levels, at_once)),
        np.empty((levels, at_once)),
        np.empty(batch.largest, dtype=np.int64),
        np.empty(batch.largest, dtype=np.int32),
        np.empty(points.known.shape[1], dtype=np.int32),
    )
    most_tests = min(MOST_TESTS, (blocks * LANES // 2).bit_length() - 1)
    shortcut = Shortcut(
        np.empty(most_tests, dtype=np.int32),
        np.empty(batch.largest, dtype=np.int32),
        np.empty((most_tests, blocks), dtype=np.int64),
        new_grouping(most_tests, blocks * LANES),
        aligned(most_tests * width, blocks, LANES),
    )
    _walk_trees(forest, shares, batch, points, columns, stack, shortcut, results)


@kernel(_nrt=False)
def _walk_trees(
    forest: Forest,
    shares: Shares,
    batch: Batch,
    points: Points,
    columns: Cells,
    stack: Stack,
    shortcut: Shortcut,
    results: Floats,
) -> None:
    width, most_tests = forest.value.shape[1], len(shortcut.tests)
    for root in batch.roots:
        active = _active_points(forest, batch, root, points, stack.active)
        tests = number_tests(forest, root, most_tests, shortcut.tests, shortcut.test_of)
        by_pattern = tests <= most_tests and forest.end[root] - root > 2 * tests + 1
        blocks, target = columns.shape[1], results
        if by_pattern:
            blocks = _group_by_outcomes(forest, batch, columns, tests, shortcut)
            target = shortcut.results
        for node in range(root, forest.end[root]):
            if forest.player[node] != LEAF:
                line = result_line(forest, batch, forest.player[node], node)
                stack.line[node - root] = (
                    shortcut.test_of[node - root] * width if by_pattern else line
                )
        for block in range(blocks):
            for node in range(root, forest.end[root]):
                if forest.player[node] == LEAF:
                    continue
                if by_pattern:
                    left = shortcut.grouping.bitsets[shortcut.test_of[node - root], block]
                else:
                    cells = columns[batch.feature_place[forest.feature[node]], block]
                    left = lanes_going_left(forest, node, cells)
                prior = forest.prior[node]
                alive = ALL if prior == NONE else stack.passing[prior - root]
                stack.passing[node + 1 - root] = alive & left
                stack.passing[forest.right[node] - root] = alive & ~left
            for first in range(0, active, stack.slope.shape[1]):
                chosen = stack.active[first : min(active, first + stack.slope.shape[1])]
                _walk(forest, shares, batch, points, root, chosen, stack, target, block)
        if by_pattern:
            _hand_out(forest, batch, tests, shortcut, results)


@kernel(_nrt=False)
def _active_points(forest: Forest, batch: Batch, root: int, points: Points, active: Ints) -> int:
    count = 0
    for point in range(len(active)):
        for node in range(root, forest.end[root]):
            player = forest.player[node]
            if player != LEAF and points.weight[batch.player_place[player], point] != 0:
                active[count] = point
                count += 1
                break
    return count


@kernel(_nrt=False)
def _group_by_outcomes(
    forest: Forest, batch: Batch, columns: Cells, tests: int, shortcut: Shortcut
) -> int:
    """Group the rows, clear the groups' results, and count the blocks that the groups fill."""
    for test in range(tests):
        node = shortcut.tests[test]
        column = columns[batch.feature_place[forest.feature[node]]]
        for block in range(len(column)):
            shortcut.outcomes[test, block] = lanes_going_left(forest, node, column[block])
    groups = group_rows(shortcut.outcomes, tests, columns.shape[1] * LANES, shortcut.grouping)
    blocks = (groups + LANES - 1) // LANES
    for line in range(tests * forest.value.shape[1]):
        for block in range(blocks):
            store(shortcut.results[line, block], spread(0.0))
    return blocks


@kernel(_nrt=False)
def _hand_out(
    forest: Forest, batch: Batch, tests: int, shortcut: Shortcut, results: Floats
) -> None:
    width = forest.value.shape[1]
    for test in range(tests):
        node = shortcut.tests[test]
        line = result_line(forest, batch, forest.player[node], node)
        for offset in range(width):
            source = flat(shortcut.results[test * width + offset])
            add_by_group(flat(results[line + offset]), 1.0, source, shortcut.grouping.group_of)


@kernel(_nrt=False)
def _walk(
    forest: Forest,
    shares: Shares,
    batch: Batch,
    points: Points,
    root: int,
    chosen: Ints,
    stack: Stack,
    results: Floats,
    block: int,
) -> None:
    """One walk, for one block of rows and the `chosen` points."""
    for point in range(len(chosen)):
        store(stack.reach[0, 0, point], spread(1.0))
    for node in range(root, forest.end[root]):
        level = np.uint32(forest.level[node])
        side = np.uint32(node != root and node != forest.parent[node] + 1)
        if forest.player[node] != LEAF:
            place = batch.player_place[forest.player[node]]
            _weigh_points(points, place, shares.before[node], chosen, level, stack)
            _descend(forest, shares, root, node, level, side, len(chosen), stack)
            continue
        for offset in range(forest.value.shape[1]):
            store(stack.mean[level, side, offset, 0], spread(forest.value[node, offset]))
        done = node
        while side:
            done = forest.parent[done]
            level = np.uint32(level - 1)
            side = np.uint32(done != root and done != forest.parent[done] + 1)
            for offset in range(forest.value.shape[1]):
                line = results[np.uint32(stack.line[done - root] + offset), block]
                _ascend(forest, shares, done, level, side, offset, len(chosen), stack, line)


@kernel(_nrt=False, forceinline=True)
def _weigh_points(
    points: Points, place: int, before: float, chosen: Ints, level: int, stack: Stack
) -> None:
    for at in range(len(chosen)):
        entry = np.uint32(place), np.uint32(chosen[at])
        inverse = 1 / (points.known[entry] + points.unknown[entry] * before)
        # Where no unknown value comes this far, the player is known whatever p is.
        stack.posterior[level, at] = points.known[entry] * inverse if before else 1.0
        stack.slope[level, at] = (
            points.weight[entry] * before * inverse * inverse if before else 0.0
        )


@kernel(_nrt=False, forceinline=True)
def _descend(
    forest: Forest,
    shares: Shares,
    root: int,
    node: int,
    level: int,
    side: int,
    count: int,
    stack: Stack,
) -> None:
    """Find a node's tilt, and the reach of its children that are no leaves."""
    left, right = node + 1, forest.right[node]
    left_share, right_share = shares.branch[left], shares.branch[right]
    tilt = where(stack.passing[right - root], -left_share, 0.0)
    tilt = where(stack.passing[left - root], spread(right_share), tilt)
    store(stack.tilt[level], tilt)
    if forest.player[left] != LEAF:
        for point in range(count):
            chance = left_share + stack.posterior[level, point] * tilt
            store(stack.reach[level + 1, 0, point], chance * load(stack.reach[level, side, point]))
    if forest.player[right] != LEAF:
        for point in range(count):
            chance = right_share - stack.posterior[level, point] * tilt
            store(stack.reach[level + 1, 1, point], chance * load(stack.reach[level, side, point]))


@kernel(_nrt=False, forceinline=True)
def _ascend(
    forest: Forest,
    shares: Shares,
    node: int,
    level: int,
    side: int,
    offset: int,
    count: int,
    stack: Stack,
    line: Floats,
) -> None:
    """Find a node's mean, and add its part of the gradient to `line`."""
    # A leaf's mean is the same at all points, and is stored for the first only.
    left_step = np.uint32(forest.player[node + 1] != LEAF)
    right_step = np.uint32(forest.player[forest.right[node]] != LEAF)
    left_share, tilt, total = shares.branch[node + 1], load(stack.tilt[level]), spread(0.0)
    for point in range(count):
        right = load(stack.mean[level + 1, 1, offset, point * right_step])
        gap = load(stack.mean[level + 1, 0, offset, point * left_step]) - right
        chance = left_share + stack.posterior[level, point] * tilt
        store(stack.mean[level, side, offset, point], right + chance * gap)
        total = total + stack.slope[level, point] * gap * load(stack.reach[level, side, point])
    store(line, load(line) + tilt * total)

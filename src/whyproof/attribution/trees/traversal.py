"""The gradient of a tree's V where unknown players are independent, by one traversal.

With `Covers` this is the game of TreeSHAP (Lundberg, Erion and Lee, "Consistent Individualized
Feature Attribution for Tree Ensembles"). As in "Linear TreeShap" (Yu, Xu, Bifet and Read), one pass
down and up the tree serves all leaves, with polynomials held as their values at a few points.

Let each player be known with probability p. Given the path to a node, its player is known with
probability `a = p / f` by Bayes' rule, where `f = p + (1 - p) z` and z is the chance that a
stand-in passes the player's earlier tests. If the row itself failed one of those, the player cannot
be known. So the left branch has probability `share + a * tilt`, where only the tilt depends on the
row: it is the right share if the row goes left, minus the left share if it goes right, and zero if
it failed earlier.

On the way down these are multiplied into each node's `reach`, and on the way up the leaves are
averaged into each node's `mean`. As `da/dp = z / f**2`, a node adds to its player's derivative

    tilt * z / f**2 * reach * (mean of the left child - mean of the right child).

For example, a stump has the leaves 10 and 2 with shares 1/4 and 3/4, and the row goes left. Then
z = f = reach = 1, and the derivative is 3/4 * (10 - 2) = 6: the way from the mean, 4, to 10.

All but the last factor are products of probabilities, so rounding errors do not grow with depth,
and a test that makes no difference to a row gives it exactly zero.

The cost is O(rows * nodes * points), at about seven vector operations per node, point and block of
rows. A tree with few distinct tests, such as an oblivious one, is traversed once per pattern of
their outcomes instead of once per row.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.trees.batches import PointTable, TreeBatch, result_line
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
from whyproof.attribution.trees.patterns import Grouping, add_by_group, group_rows, new_grouping
from whyproof.attribution.trees.tree_arrays import NONE, TreeArrays, lanes_going_left, number_tests
from whyproof.model.arrays import Cells, Floats, Ints, Longs
from whyproof.model.graphs import LEAF
from whyproof.runtime.jit import entry_point, subroutine

#: Trees with more distinct tests than this are traversed row by row.
MOST_TESTS = 14
#: Points per traversal: enough to spread the work per node, few enough for the first-level cache.
MOST_POINTS = 6
#: The slices of one place on the stack: the tilt, then per point the reach or, later, the mean.
_FRAME = 1 + MOST_POINTS

#: An inner node. Its `near` child is an inner node if either is, and `far` is the other. Nodes are
#: named by their place on the traversal's stack: twice the level, plus one for a right child.
STEP = np.dtype(
    [
        ("node", np.uint32),
        ("source", np.uint32),  # the line that its test reads
        ("target", np.uint32),  # the line of the results that it adds to
        ("here", np.uint32),
        ("near", np.uint32),
        ("far", np.uint32),
        ("prior", np.uint32),  # the branch taken at the player's last test, or else the root
        ("inner_children", np.uint32),
        ("flip", np.int64),  # turns the mask of the lanes that go left into those that go near
        ("near_share", np.float64),
        ("far_share", np.float64),
        ("near_value", np.float64),  # where the child is a leaf
        ("far_value", np.float64),
    ]
)


class StepBuffers(NamedTuple):
    """A tree as the steps that are repeated for each block of rows, and the stack that they use.

    Whatever does not depend on the rows is worked out once, for one score column and a few points.
    A subtree whose leaves are all equal in that column counts as one leaf, which removes most of a
    classifying tree's nodes for each single class.
    """

    steps: NDArray[Any]
    order: Ints  # step `i` on the way down, and `~i` on the way up unless it has two leaves
    factors: Floats  # per step and point: `a`, and the point's weight times `da/dp`
    constant: Floats  # per node: the value of all leaves below it, or NaN if they differ
    open_steps: Ints  # per level: the step of the node on the current path
    active: Ints  # the points that have weight on a player of the tree
    frames: Floats  # per place on the stack
    passing: Longs  # per place: the lanes that pass every test of the parent's player so far


class PatternBuffers(NamedTuple):
    """Buffers to traverse a tree once per pattern."""

    tests: Ints  # this and `test_of` are filled by `number_tests`
    test_of: Ints
    outcomes: Longs  # per test: the bitset of the rows that go left
    grouping: Grouping
    results: Floats  # per test and group


def traverse_batch(batch: TreeBatch, points: PointTable, columns: Cells, results: Floats) -> None:
    """Add the values of a batch of whole trees to `results`."""
    places, blocks = 2 * batch.depth + 2, columns.shape[1]
    buffers = StepBuffers(
        np.empty(batch.largest // 2, dtype=STEP),
        np.empty(batch.largest, dtype=np.int32),
        np.empty((batch.largest // 2, MOST_POINTS, 2)),
        np.empty(batch.largest),
        np.empty(batch.depth + 1, dtype=np.int32),
        np.empty(points.known.shape[1], dtype=np.int32),
        aligned(places * _FRAME, LANES),
        np.full(places, ALL, dtype=np.int64),
    )
    most_tests = min(MOST_TESTS, (blocks * LANES // 2).bit_length() - 1)
    patterns = PatternBuffers(
        np.empty(most_tests, dtype=np.int32),
        np.empty(batch.largest, dtype=np.int32),
        np.empty((most_tests, blocks), dtype=np.int64),
        new_grouping(most_tests, blocks * LANES),
        aligned(most_tests, blocks * LANES),
    )
    _traverse_trees(batch, points, columns, buffers, patterns, results)


@entry_point
def _traverse_trees(
    batch: TreeBatch,
    points: PointTable,
    columns: Cells,
    buffers: StepBuffers,
    patterns: PatternBuffers,
    results: Floats,
) -> None:
    trees, active = batch.trees, buffers.active
    for root in batch.roots:
        count = _find_active_points(batch, root, points, active)
        rounds = (count + MOST_POINTS - 1) // MOST_POINTS
        tests = number_tests(trees, root, len(patterns.tests), patterns.tests, patterns.test_of)
        by_pattern = tests <= len(patterns.tests) and trees.end[root] - root > 3
        blocks, target = columns.shape[1], results
        if by_pattern:
            blocks = _group_by_outcomes(batch, columns, tests, patterns)
            target = patterns.results
        outcomes = patterns.grouping.bitsets[: tests if by_pattern else 0]
        for offset in range(trees.value.shape[1]):
            steps, length = _list_steps(batch, root, offset, buffers)
            if by_pattern:
                _redirect(root, buffers.steps[:steps], tests, blocks, patterns)
            for turn in range(rounds):
                chosen = active[count * turn // rounds : count * (turn + 1) // rounds]
                _find_factors(batch, points, chosen, steps, buffers)
                _traverse(trees, buffers, length, len(chosen), columns, outcomes, blocks, target)
            for test in range(len(outcomes)):
                node = patterns.tests[test]
                line = results[result_line(batch, trees.player[node], node) + offset]
                add_by_group(line, 1.0, target[test], patterns.grouping.group_of)


@subroutine
def _list_steps(batch: TreeBatch, root: int, offset: int, buffers: StepBuffers) -> tuple[int, int]:
    """Fill `steps` and `order` for column `offset` of the leaves, and count the entries of each."""
    trees, constant = batch.trees, buffers.constant
    for node in range(trees.end[root] - 1, root - 1, -1):
        if trees.player[node] == LEAF:
            constant[node - root] = trees.value[node, offset]
        else:
            left, right = constant[node + 1 - root], constant[trees.right[node] - root]
            constant[node - root] = left if left == right else np.nan
    node, steps, length = root, 0, 0
    while node < trees.end[root]:
        if np.isnan(constant[node - root]):
            step = buffers.steps[steps]
            _describe(trees, root, node, constant, step)
            step["source"] = batch.feature_place[trees.feature[node]]
            step["target"] = result_line(batch, trees.player[node], node) + offset
            buffers.order[length] = buffers.open_steps[trees.level[node]] = steps
            steps, length = steps + 1, length + 1
            if step["inner_children"]:
                node += 1
                continue
        following = trees.end[node]
        while node != root and trees.right[trees.parent[node]] == node:
            node = trees.parent[node]
            buffers.order[length] = ~buffers.open_steps[trees.level[node]]
            length += 1
        node = following
    return steps, length


@inlined
def _describe(trees: TreeArrays, root: int, node: int, constant: Floats, step: Any) -> None:
    left, right = node + 1, trees.right[node]
    is_swapped = not np.isnan(constant[left - root])
    near, far = (right, left) if is_swapped else (left, right)
    prior, children = trees.prior[node], 2 * trees.level[node] + 2
    step["node"], step["flip"] = node, ALL if is_swapped else 0
    step["here"] = 0 if node == root else _place(trees, node)
    step["prior"] = 0 if prior == NONE else _place(trees, prior)
    step["near"], step["far"] = children + is_swapped, children + 1 - is_swapped
    step["near_share"], step["far_share"] = trees.share[near], trees.share[far]
    step["near_value"], step["far_value"] = constant[near - root], constant[far - root]
    step["inner_children"] = int(np.isnan(step["near_value"])) + int(np.isnan(step["far_value"]))


@inlined
def _place(trees: TreeArrays, node: int) -> int:
    return 2 * trees.level[node] + (node != trees.parent[node] + 1)


@subroutine
def _find_factors(
    batch: TreeBatch, points: PointTable, chosen: Ints, steps: int, buffers: StepBuffers
) -> None:
    """Fill `factors` for the `chosen` points. The z of the formulas above is `before`."""
    for number in range(steps):
        node, factors = buffers.steps[number]["node"], buffers.factors[number]
        place, before = batch.player_place[batch.trees.player[node]], batch.trees.before[node]
        for at, point in enumerate(chosen):
            if before == 0:  # no unknown value comes this far, so the player is known
                factors[at, 0], factors[at, 1] = 1.0, 0.0
                continue
            inverse = 1 / (points.known[place, point] + points.unknown[place, point] * before)
            factors[at, 0] = points.known[place, point] * inverse
            factors[at, 1] = points.weight[place, point] * before * inverse * inverse


@subroutine
def _find_active_points(batch: TreeBatch, root: int, points: PointTable, active: Ints) -> int:
    """List and count the points that have weight on a player of the tree."""
    count = 0
    for point in range(len(active)):
        for node in range(root, batch.trees.end[root]):
            player = batch.trees.player[node]
            if player != LEAF and points.weight[batch.player_place[player], point] != 0:
                active[count] = point
                count += 1
                break
    return count


@subroutine
def _group_by_outcomes(
    batch: TreeBatch, columns: Cells, tests: int, patterns: PatternBuffers
) -> int:
    """Group the rows, and count the blocks that the groups fill."""
    for test in range(tests):
        node = patterns.tests[test]
        column = columns[batch.feature_place[batch.trees.feature[node]]]
        for block in range(len(column)):
            patterns.outcomes[test, block] = lanes_going_left(batch.trees, node, column, block)
    groups = group_rows(patterns.outcomes, tests, columns.shape[1] * LANES, patterns.grouping)
    return (groups + LANES - 1) // LANES


@subroutine
def _redirect(root: int, steps: Any, tests: int, blocks: int, patterns: PatternBuffers) -> None:
    """Let the steps read the groups' outcomes and add to the groups' results, from zero."""
    for number in range(len(steps)):
        step = steps[number]
        step["source"] = step["target"] = patterns.test_of[step["node"] - root]
    for test in range(tests):
        for block in range(blocks):
            store(patterns.results[test], block, spread(0.0))


@subroutine
def _traverse(
    trees: TreeArrays,
    buffers: StepBuffers,
    length: int,
    points: int,
    columns: Cells,
    outcomes: Longs,
    blocks: int,
    results: Floats,
) -> None:
    """Take the steps for each block. Tests read `outcomes` if there are any, else `columns`."""
    frames, passing = buffers.frames, buffers.passing
    for block in range(blocks):
        for part in range(SLICES):
            for point in range(points):
                store(frames, _frame(0, part) + 1 + point, spread_slice(1.0))
        for at in range(length):
            number = max(buffers.order[at], ~buffers.order[at])
            step, factors = buffers.steps[number], buffers.factors[number]
            line, first = results[step["target"]], block * SLICES
            if buffers.order[at] < 0:
                for part in range(SLICES):
                    change = _ascend(step, factors, points, frames, part)
                    store(line, first + part, load_slice(line, first + part) + change)
                continue
            if len(outcomes):
                left = outcomes[step["source"], block]
            else:
                left = lanes_going_left(trees, step["node"], columns[step["source"]], block)
            alive, goes_near = passing[step["prior"]], left ^ step["flip"]
            passing[step["near"]], passing[step["far"]] = alive & goes_near, alive & ~goes_near
            if_near, if_far = spread_slice(step["far_share"]), -step["near_share"]
            for part in range(SLICES):
                tilt = where(goes_near >> part * SLICE, if_near, if_far)
                if alive != ALL:
                    tilt = where(alive >> part * SLICE, tilt, 0.0)
                if step["inner_children"]:
                    _descend(step, factors, points, tilt, frames, part)
                else:
                    change = _visit_twig(step, factors, points, tilt, frames, part)
                    store(line, first + part, load_slice(line, first + part) + change)


@inlined
def _frame(place: int, part: int) -> int:
    """The first slice of a place on the stack, for one part of the lanes."""
    return (place * SLICES + part) * _FRAME


@inlined
def _descend(step: Any, factors: Floats, points: int, tilt: Any, frames: Floats, part: int) -> None:
    """Keep a node's tilt, and find the reach of its inner children."""
    here = _frame(step["here"], part)
    near, far = _frame(step["near"], part), _frame(step["far"], part)
    near_share, far_share = step["near_share"], step["far_share"]
    store(frames, here, tilt)
    for point in range(points):
        chance = near_share + factors[point, 0] * tilt
        store(frames, near + 1 + point, chance * load_slice(frames, here + 1 + point))
    if step["inner_children"] == 2:
        for point in range(points):
            chance = far_share - factors[point, 0] * tilt
            store(frames, far + 1 + point, chance * load_slice(frames, here + 1 + point))


@inlined
def _visit_twig(
    step: Any, factors: Floats, points: int, tilt: Any, frames: Floats, part: int
) -> Any:
    """At a node with two leaves: replace its reach by its mean, and return its contribution."""
    here, gap = _frame(step["here"], part) + 1, step["near_value"] - step["far_value"]
    plain_mean, total = step["far_value"] + step["near_share"] * gap, spread_slice(0.0)
    for point in range(points):
        total = total + factors[point, 1] * gap * load_slice(frames, here + point)
        store(frames, here + point, plain_mean + factors[point, 0] * gap * tilt)
    return tilt * total


@inlined
def _ascend(step: Any, factors: Floats, points: int, frames: Floats, part: int) -> Any:
    """The same at any other node, once its inner children have their means."""
    here = _frame(step["here"], part)
    near, far = _frame(step["near"], part), _frame(step["far"], part)
    near_share, far_value = step["near_share"], step["far_value"]
    is_fork = step["inner_children"] > 1
    tilt, total = load_slice(frames, here), spread_slice(0.0)
    for point in range(points):
        far_mean = load_slice(frames, far + 1 + point) if is_fork else spread_slice(far_value)
        gap = load_slice(frames, near + 1 + point) - far_mean
        total = total + factors[point, 1] * gap * load_slice(frames, here + 1 + point)
        store(frames, here + 1 + point, far_mean + (near_share + factors[point, 0] * tilt) * gap)
    return tilt * total

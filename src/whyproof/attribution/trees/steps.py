"""A tree as the list of steps that `walk` repeats for each block of rows.

Whatever does not depend on the rows is worked out here, once. A list is for one score column and a
few points. A subtree whose leaves are all equal in that column counts as one leaf, which removes
most of a classifying forest's nodes for each single class.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.trees.batches import Batch, result_line
from whyproof.attribution.trees.forest import NONE, Forest
from whyproof.attribution.trees.lanes import ALL, inlined, unsigned, widened
from whyproof.attribution.trees.shares import Shares
from whyproof.model.arrays import Floats, Ints
from whyproof.model.graphs import LEAF
from whyproof.runtime.jit import subroutine

#: An inner node. Its `near` child is an inner node if either is, and `far` is the other. Nodes are
#: named by their place on the walk's stack: twice the level, plus one for a right child.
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


class Points(NamedTuple):
    """A quadrature in shape (the batch's players, points)."""

    known: Floats
    unknown: Floats
    weight: Floats


class Program(NamedTuple):
    """Room for the steps of one tree.

    Attributes
    ----------
    order
        Step `i` on the way down, and `~i` on the way up. A node with two leaves has only the first.
    factors
        Per step and point: `a`, and the point's weight times `da/dp` (see `walk`).
    constant
        Per node of the tree: the value of all leaves below it, or NaN if they differ.
    open_steps
        Per level: the step of the node on the current path.
    """

    steps: NDArray[Any]
    order: Ints
    factors: Floats
    constant: Floats
    open_steps: Ints


def new_program(batch: Batch, points: int) -> Program:
    """Room for any tree of the batch, at so many points."""
    return Program(
        np.empty(batch.largest // 2, dtype=STEP),
        np.empty(batch.largest, dtype=np.int32),
        np.empty((batch.largest // 2, points, 2)),
        np.empty(batch.largest),
        np.empty(batch.depth + 1, dtype=np.int32),
    )


@subroutine
def list_steps(
    forest: Forest, shares: Shares, batch: Batch, root: int, offset: int, program: Program
) -> tuple[int, int]:
    """Fill `steps` and `order` for column `offset` of the leaves, and count the entries of each."""
    constant = program.constant
    for node in range(forest.end[root] - 1, root - 1, -1):
        if forest.player[node] == LEAF:
            constant[node - root] = forest.value[node, offset]
        else:
            left, right = constant[node + 1 - root], constant[forest.right[node] - root]
            constant[node - root] = left if left == right else np.nan
    node, steps, length = widened(root), 0, 0
    while node < forest.end[root]:
        if np.isnan(constant[node - root]):
            step = program.steps[steps]
            _describe(forest, shares, root, node, constant, step)
            step["source"] = batch.feature_place[forest.feature[node]]
            step["target"] = result_line(forest, batch, forest.player[node], node) + offset
            program.order[length] = program.open_steps[forest.level[node]] = steps
            steps, length = steps + 1, length + 1
            if step["inner_children"]:
                node += 1
                continue
        following = forest.end[node]
        while node != root and forest.right[forest.parent[node]] == node:
            node = forest.parent[node]
            program.order[length] = ~program.open_steps[forest.level[node]]
            length += 1
        node = following
    return steps, length


@inlined
def _describe(
    forest: Forest, shares: Shares, root: int, node: int, constant: Floats, step: Any
) -> None:
    left, right = node + 1, widened(forest.right[node])
    is_swapped = not np.isnan(constant[left - root])
    near, far = (right, left) if is_swapped else (left, right)
    prior, children = widened(forest.prior[node]), 2 * forest.level[node] + 2
    step["node"], step["flip"] = node, ALL if is_swapped else 0
    step["here"] = 0 if node == root else _place(forest, node)
    step["prior"] = 0 if prior == NONE else _place(forest, prior)
    step["near"], step["far"] = children + is_swapped, children + 1 - is_swapped
    step["near_share"], step["far_share"] = shares.branch[near], shares.branch[far]
    step["near_value"], step["far_value"] = constant[near - root], constant[far - root]
    step["inner_children"] = int(np.isnan(step["near_value"])) + int(np.isnan(step["far_value"]))


@inlined
def _place(forest: Forest, node: int) -> int:
    return 2 * forest.level[node] + (node != forest.parent[node] + 1)


@subroutine
def find_factors(
    forest: Forest,
    shares: Shares,
    batch: Batch,
    points: Points,
    chosen: Ints,
    steps: int,
    program: Program,
) -> None:
    """Fill `factors` for the `chosen` points."""
    for number in range(steps):
        node, factors = program.steps[number]["node"], program.factors[number]
        place, before = unsigned(batch.player_place[forest.player[node]]), shares.before[node]
        for at in range(len(chosen)):
            factors[at, 0], factors[at, 1] = factors_at(points, place, unsigned(chosen[at]), before)


@inlined
def factors_at(points: Points, place: int, point: int, before: float) -> tuple[float, float]:
    """`a`, and the point's weight times `da/dp`, where z is `before` (see `walk`)."""
    if before == 0:  # no unknown value comes this far, so the player is known
        return 1.0, 0.0
    inverse = 1 / (points.known[place, point] + points.unknown[place, point] * before)
    slope = points.weight[place, point] * before * inverse * inverse
    return points.known[place, point] * inverse, slope


@subroutine
def find_active_points(
    forest: Forest, batch: Batch, root: int, points: Points, active: Ints
) -> int:
    """List and count the points that have weight on a player of the tree."""
    count = 0
    for point in range(len(active)):
        for node in range(root, forest.end[root]):
            player = forest.player[node]
            if player != LEAF and points.weight[batch.player_place[player], point] != 0:
                active[count] = point
                count += 1
                break
    return count

"""The probability of each branch while its feature is unknown, given the path above it.

For `Covers` it is the branch's part of the training weight. For `Marginals` it is the part of the
weight of the cells that earlier tests of the feature have left: two prefix sums where those tests
are cuts, and a pass over the cells where one tests a set.
"""

from typing import NamedTuple

import numpy as np

from whyproof.attribution.problem import Covers, Marginals
from whyproof.attribution.trees.forest import NONE, Forest
from whyproof.attribution.trees.lanes import widened
from whyproof.model.arrays import Floats, Longs
from whyproof.model.features import MISSING
from whyproof.model.graphs import LEAF, NO_SET, Graphs, goes_left
from whyproof.runtime.jit import entry_point, subroutine

#: A probability below this counts as zero, so that its reciprocal times a leaf stays finite.
NEGLIGIBLE = 1e-150


class Shares(NamedTuple):
    """Probabilities per node, when nothing is known.

    Attributes
    ----------
    branch
        Of the node, given its parent.
    reach
        Of the node.
    before
        Of passing the tests above the node that concern the node's own player.
    """

    branch: Floats
    reach: Floats
    before: Floats


def build_shares(graphs: Graphs, forest: Forest, stand_in: Covers | Marginals) -> Shares:
    """The shares under a stand-in. Two branches without any weight get a half each."""
    weights = graphs.cover
    if isinstance(stand_in, Marginals):
        totals = np.concatenate([[0], *stand_in.counts]).astype(np.float64).cumsum()
        offsets = np.cumsum([0, *map(len, stand_in.counts)], dtype=np.int64)
        weights = np.zeros(len(weights))
        _weigh_cells(graphs, forest, totals, offsets, weights)
    shares = Shares(*np.ones((3, len(weights))))
    _normalise(forest, weights, shares)
    return shares


@entry_point
def _normalise(forest: Forest, weights: Floats, shares: Shares) -> None:
    for node in range(len(weights)):
        if forest.player[node] == LEAF:
            continue
        total = weights[node + 1] + weights[forest.right[node]]
        for child in (node + 1, widened(forest.right[node])):
            shares.branch[child] = weights[child] / total if total > 0 else 0.5
            shares.reach[child] = shares.reach[node] * shares.branch[child]
        prior = forest.prior[node]
        if prior != NONE:
            before = shares.before[forest.parent[prior]] * shares.branch[prior]
            shares.before[node] = before if before > NEGLIGIBLE else 0.0


@entry_point
def _weigh_cells(
    graphs: Graphs, forest: Forest, totals: Floats, offsets: Longs, weights: Floats
) -> None:
    """Give each branch the weight of the cells of the tested feature that can take it."""
    for branch in range(len(weights)):
        node = forest.parent[branch]
        if node == NONE:
            continue
        feature = forest.feature[node]
        below = totals[offsets[feature] :]  # below[c] is the weight of the cells before c
        low, high, has_set = _cut_range(forest, branch)
        if _admits(graphs, forest, branch, MISSING):
            weights[branch] = below[MISSING + 1] - below[MISSING]
        if has_set:
            for cell in range(low, high + 1):
                weight = below[cell + 1] - below[cell]
                if weight > 0 and _admits(graphs, forest, branch, cell):
                    weights[branch] += weight
        elif low <= high:
            weights[branch] += below[high + 1] - below[low]


@subroutine
def _cut_range(forest: Forest, branch: int) -> tuple[int, int, bool]:
    """The cells that the cuts down to a branch leave of its feature, and whether a set is met."""
    feature = forest.feature[forest.parent[branch]]
    low, high, has_set = 1, forest.cell_count[feature] - 1, False
    while branch != NONE:
        node = forest.parent[branch]
        if forest.feature[node] == feature:
            if forest.members[node] != NO_SET:
                has_set = True
            elif branch == node + 1:
                high = min(high, forest.cut[node])
            else:
                low = max(low, forest.cut[node] + 1)
        branch = forest.prior[node]
    return low, high, has_set


@subroutine
def _admits(graphs: Graphs, forest: Forest, branch: int, cell: int) -> bool:
    """Whether a cell of the branch's feature passes all of its tests down to the branch."""
    feature = forest.feature[forest.parent[branch]]
    while branch != NONE:
        node = forest.parent[branch]
        is_left = branch == node + 1
        if forest.feature[node] == feature and goes_left(graphs, node, cell) != is_left:
            return False
        branch = forest.prior[node]
    return True

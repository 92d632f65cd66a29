"""The computation of `walk` for a few rows, one at a time.

Vectors of rows would be nearly empty, and listing the steps would cost more than taking them. So
this makes two plain passes over each tree's nodes: forwards for the tilt and the reach, backwards
for the mean and the gradient. The cost is O(rows * nodes * points), with no set-up.
"""

import numpy as np

from whyproof.attribution.trees.batches import Batch
from whyproof.attribution.trees.forest import Forest
from whyproof.attribution.trees.lanes import subroutine, unsigned
from whyproof.attribution.trees.patterns import Indices
from whyproof.attribution.trees.shares import Shares
from whyproof.attribution.trees.steps import Points, factors_at
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.graphs import LEAF, Graphs, goes_left
from whyproof.runtime.jit import kernel


@kernel
def walk_rows(
    graphs: Graphs,
    forest: Forest,
    shares: Shares,
    batch: Batch,
    points: Points,
    cells: Cells,
    values: Floats,
) -> None:
    """Add a batch of whole trees to `values`: shape (rows, players, score columns)."""
    size = batch.largest
    inner, passing = np.empty(size, dtype=np.uint32), np.empty(size, dtype=np.bool_)
    room = np.empty((5, size))
    for row in range(len(cells)):
        for root in batch.roots:
            count = _find_tilts(graphs, forest, shares, root, cells[row], inner, passing, room[0])
            _pass_twice(forest, shares, batch, points, inner[:count], room, values[row])


@subroutine
def _find_tilts(
    graphs: Graphs,
    forest: Forest,
    shares: Shares,
    root: int,
    row: Cells,
    inner: Indices,
    passing: Bools,
    tilt: Floats,
) -> int:
    """List and count a tree's inner nodes, and find their tilts, by place in the tree."""
    count = 0
    for node in range(unsigned(root), unsigned(forest.end[root])):
        inner[count] = node
        count += forest.player[node] != LEAF
    passing[0] = True
    for node in inner[:count]:
        at, right = unsigned(node - root), unsigned(forest.right[node])
        alive = passing[unsigned(max(forest.prior[node] - root, 0))]
        is_left = goes_left(graphs, node, row[unsigned(forest.feature[node])])
        passing[at + 1] = passes_left = alive & is_left
        passing[unsigned(right - root)] = passes_right = alive & (not is_left)
        tilt[at] = passes_left * shares.branch[right] - passes_right * shares.branch[node + 1]
    return count


@subroutine
def _pass_twice(
    forest: Forest,
    shares: Shares,
    batch: Batch,
    points: Points,
    inner: Indices,
    room: Floats,
    values: Floats,
) -> None:
    tilt, reach, chance, slope, mean = room[0], room[1], room[2], room[3], room[4]
    root = inner[0]  # the arrays above are by place in the tree
    reach[0] = 1.0
    for point in range(points.known.shape[1]):
        for node in inner:
            at, right = unsigned(node - root), unsigned(forest.right[node])
            place = unsigned(batch.player_place[unsigned(forest.player[node])])
            posterior, weight = factors_at(points, place, point, shares.before[node])
            chance[at] = shares.branch[node + 1] + posterior * tilt[at]
            slope[at] = weight * tilt[at] * reach[at]
            reach[at + 1] = reach[at] * chance[at]
            reach[unsigned(right - root)] = reach[at] * (
                shares.branch[right] - posterior * tilt[at]
            )
        for offset in range(forest.value.shape[1]):
            if point == 0 or forest.value.shape[1] > 1:  # else the leaves are in place already
                for at in range(forest.end[root] - root):
                    mean[at] = forest.value[root + at, offset]
            output = unsigned(forest.output[root] + offset)
            for number in range(len(inner)):
                node = inner[unsigned(len(inner) - 1 - number)]
                at, far_mean = unsigned(node - root), mean[unsigned(forest.right[node] - root)]
                gap = mean[at + 1] - far_mean
                mean[at] = far_mean + chance[at] * gap
                values[unsigned(forest.player[node]), output] += slope[at] * gap

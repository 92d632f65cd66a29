"""Parts of a forest that one kernel call takes together, and the arrays that go in and out.

A batch holds subtrees that need about equally many points, so that they share one quadrature and
set-up in Python is paid per batch, never per tree. Kernels see only the batch's own features and
players, transposed, so that the rows of one feature or player are contiguous.
"""

from typing import NamedTuple

import numpy as np

from whyproof.attribution.trees.lanes import LANES, aligned, block_count, inlined
from whyproof.attribution.trees.tree_arrays import NONE, TreeArrays
from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.model.graphs import LEAF
from whyproof.runtime.jit import entry_point

#: A batch ends once it has this many players, or a quadrature with a point per player grows huge.
MOST_PLAYERS = 1024
#: The part by which nodes times points may grow, for the sake of fewer batches.
SPARE_WORK = 0.05
#: The rows that are transposed together, so that they stay in the first-level cache.
_TILE = 16


class TreeBatch(NamedTuple):
    """Subtrees, each with the path above it."""

    trees: TreeArrays  # the whole forest
    roots: Ints
    features: Ints  # those that are tested, in increasing order
    players: Ints  # likewise
    feature_place: Ints  # where each feature is in `features`
    player_place: Ints  # where each player is in `players`
    first_output: int  # the first of the score columns that the leaves add to
    outputs: int  # the number of those; results have a line for each of them and each player
    degree: int  # the most players on a path
    depth: int  # the most tests on a path
    nodes: int  # of all the subtrees
    largest: int  # the nodes of the largest subtree


class PointTable(NamedTuple):
    """A quadrature in shape (the batch's players, points): p, 1 - p, and the weights."""

    known: Floats
    unknown: Floats
    weight: Floats


def split_into_batches(
    trees: TreeArrays, roots: Ints, player_of: Ints, most_nodes: int
) -> list[TreeBatch]:
    """Batches of about `most_nodes` nodes, or of one subtree where that is larger."""
    gauss_points = _evened((trees.most_degree[roots] + 1) // 2, trees.end[roots] - roots)
    order = np.lexsort((trees.output[roots], gauss_points))
    batches = []
    for alike in np.split(roots[order], np.flatnonzero(np.diff(gauss_points[order])) + 1):
        while len(alike):
            tested = np.zeros(len(player_of), dtype=np.bool_)
            count, depth = _take_subtrees(trees, alike, most_nodes, tested)
            batches.append(_batch(trees, alike[:count], player_of, tested, depth))
            alike = alike[count:]
    return batches


def _evened(points: Ints, sizes: Ints) -> Ints:
    """Raise the lowest numbers of points while that adds little work, to save small batches."""
    nodes = np.bincount(points, sizes, minlength=1)
    added = nodes.cumsum().cumsum()  # by raising them to 1, 2, ...
    return np.maximum(points, (added <= SPARE_WORK * (nodes @ np.arange(len(nodes)))).sum())


def _batch(trees: TreeArrays, roots: Ints, player_of: Ints, tested: Bools, depth: int) -> TreeBatch:
    features = np.flatnonzero(tested).astype(np.int32)
    players = np.unique(player_of[features]).astype(np.int32)
    outputs, sizes = trees.output[roots], trees.end[roots] - roots
    return TreeBatch(
        trees,
        roots,
        features,
        players,
        _inverse(features),
        _inverse(players),
        first_output=int(outputs[0]),
        outputs=int(outputs[-1] - outputs[0]) + trees.value.shape[1],
        degree=int(trees.most_degree[roots].max()),
        depth=depth,
        nodes=int(sizes.sum()),
        largest=int(sizes.max()),
    )


def _inverse(items: Ints) -> Ints:
    places = np.zeros(items[-1] + 1, dtype=np.int32)
    places[items] = np.arange(len(items))
    return places


@entry_point
def _take_subtrees(
    trees: TreeArrays, roots: Ints, most_nodes: int, tested: Bools
) -> tuple[int, int]:
    """How many of the subtrees make the next batch, and their depth. Marks their features."""
    count = depth = nodes = features = 0
    while count < len(roots) and nodes < most_nodes and features < MOST_PLAYERS:
        root = roots[count]
        node = trees.end[root] - 1
        while node != NONE:  # back through the subtree, then up its path
            feature = trees.feature[node]
            if feature != LEAF and not tested[feature]:
                tested[feature] = True
                features += 1
            depth = max(depth, trees.level[node])
            node = node - 1 if node > root else trees.parent[node]
        nodes += trees.end[root] - root
        count += 1
    return count, depth


def nodes_of(batch: TreeBatch) -> Ints:
    """The nodes of a batch's subtrees, in order."""
    sizes = batch.trees.end[batch.roots] - batch.roots
    return np.arange(batch.nodes) + np.repeat(batch.roots - sizes.cumsum() + sizes, sizes)


def to_columns(cells: Cells, features: Ints) -> Cells:
    """Some features of the rows, in shape (features, blocks, `LANES`), padded with zeros."""
    # An odd stride keeps the columns from competing for the same sets of the cache.
    columns = aligned(len(features), block_count(len(cells)) | 1, LANES, dtype=np.int32)
    _transpose(cells, features, columns)
    return columns


@entry_point
def _transpose(cells: Cells, features: Ints, columns: Cells) -> None:
    for block in range(columns.shape[1]):
        rows = cells[block * LANES : (block + 1) * LANES]
        for place, feature in enumerate(features):
            line = columns[place, block]
            for lane in range(len(rows)):
                line[lane] = rows[lane, feature]
            for lane in range(len(rows), LANES):
                line[lane] = 0


@inlined
def result_line(batch: TreeBatch, player: int, node: int) -> int:
    """The line of the results for a player and the first score column of the node's tree."""
    output = batch.trees.output[node] - batch.first_output
    return batch.player_place[player] * batch.outputs + output


def add_results(batch: TreeBatch, results: Floats, values: Floats) -> None:
    """Add a batch's results, (players * outputs, rows), to values, (rows, players, columns)."""
    firsts = batch.players.astype(np.int64) * values.shape[2] + batch.first_output
    targets = (firsts[:, None] + np.arange(batch.outputs)).ravel()
    _add_transposed(results, targets, values.reshape(len(values), -1))


@entry_point
def _add_transposed(results: Floats, targets: Longs, values: Floats) -> None:
    for start in range(0, len(values), _TILE):
        rows = values[start : start + _TILE]
        for line, target in enumerate(targets):
            for row in range(len(rows)):
                rows[row, target] += results[line, start + row]

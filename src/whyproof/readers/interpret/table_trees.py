"""Tables of scores as trees.

A table's tree finds the position on its first axis by halving, then that on the second, and so on.
Neighbours with equal scores share a leaf. The longest axis comes last, where most of them do.

A node's cover is the product of each axis's own share of the training weight. So `TreePath` takes
the features of a term as independent, and its values do not depend on which axis comes first.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Floats, Longs
from whyproof.model.features import CategoricalFeature, Feature
from whyproof.model.graphs import LEAF, NO_SET, Graphs
from whyproof.model.linear.trees import balanced_tree, initial_runs


class Table(NamedTuple):
    """Scores with an axis for each of the `features`, and one for the sums.

    `positions` gives each cell of each feature its place on the axis, and `weights` the training
    weight of each entry, or NaN if that is not known.
    """

    features: Sequence[int]
    positions: Sequence[Longs]
    scores: Floats
    weights: Floats


class _Axis(NamedTuple):
    """A feature's runs of cells with one position: the last cell and the weight's share of each."""

    feature: int
    last_cells: Longs
    shares: Floats


class _Nodes(NamedTuple):
    """Nodes in preorder. `reach` counts from a node to its right child."""

    feature: Longs
    cut: Longs
    reach: Longs
    cover: Floats
    value: Floats


def table_trees(features: Sequence[Feature], tables: Sequence[Table], sums: int) -> Graphs:
    """A tree for each table, or else a single leaf of zero."""
    trees = [*map(_tree, tables)] or [_subtree([], np.zeros(sums), 1.0)]
    feature, cut, reach, cover, value = map(np.concatenate, zip(*trees, strict=True))
    is_leaf, nodes = feature == LEAF, np.arange(len(feature))
    members, sets, used = np.full(len(feature), NO_SET), [np.empty(0, dtype=np.uint64)], 0
    for at, each in enumerate(features):
        if isinstance(each, CategoricalFeature) and len(here := nodes[feature == at]):
            cuts, which = np.unique(cut[here], return_inverse=True)  # equal tests share their set
            words = (each.cell_count + 63) // 64
            sets.append(initial_runs(cuts + 1, np.full(len(cuts), words)))
            members[here], cut[here], used = used + which * words, 0, used + len(sets[-1])
    return Graphs(
        starts=np.cumsum([0, *(len(tree.feature) for tree in trees)], dtype=np.int32),
        output=np.zeros(len(trees), dtype=np.int32),
        feature=feature.astype(np.int32),
        left=np.where(is_leaf, LEAF, nodes + 1).astype(np.int32),
        right=np.where(is_leaf, LEAF, nodes + reach).astype(np.int32),
        cut=cut.astype(np.int32),
        missing_left=~is_leaf,
        members=members.astype(np.int32),
        sets=np.concatenate(sets),
        value=value,
        cover=cover,
    )


def _tree(table: Table) -> _Nodes:
    total, scores, axes = float(table.weights.sum()), table.scores, []
    for axis, (feature, positions) in enumerate(zip(table.features, table.positions, strict=True)):
        last_cells = np.flatnonzero(np.diff(positions, append=-1))
        places = positions[last_cells]
        weights = np.moveaxis(table.weights, axis, 0).reshape(scores.shape[axis], -1).sum(axis=1)
        shares = weights[places] / np.bincount(places)[places] / (total or 1.0)
        axes.append(_Axis(feature, last_cells, shares))
        scores = scores.take(places, axis=axis)
    order = np.argsort(scores.shape[:-1], kind="stable").tolist()
    return _subtree([axes[axis] for axis in order], scores.transpose(*order, -1), total)


def _subtree(axes: Sequence[_Axis], scores: Floats, cover: float) -> _Nodes:
    if not axes:
        zero = np.zeros(1, dtype=np.int64)
        return _Nodes(np.array([LEAF]), zero, zero, np.array([cover]), scores[None])
    axis = axes[0]
    differs = (scores[1:] != scores[:-1]).reshape(len(scores) - 1, scores[0].size).any(axis=1)
    ends = np.flatnonzero(np.append(differs, True))
    covers = cover * np.add.reduceat(axis.shares, np.append(0, ends[:-1] + 1))
    right, last_left = balanced_tree(len(ends))
    is_leaf = right == LEAF
    value = np.zeros((len(right), scores.shape[-1]))
    nodes = _Nodes(
        feature=np.where(is_leaf, LEAF, axis.feature),
        cut=np.where(is_leaf, 0, axis.last_cells[ends[last_left]]),
        reach=np.where(is_leaf, 0, right - np.arange(len(right))),
        cover=np.array([*_covers(covers.tolist())]),
        value=value,
    )
    if len(axes) == 1:
        value[is_leaf] = scores[ends]
        return nodes
    below = [_subtree(axes[1:], scores[end], each) for end, each in zip(ends, covers, strict=True)]
    return _grafted(nodes, below)


def _covers(leaves: list[float]) -> Iterator[float]:
    """The covers of a `balanced_tree` in preorder."""
    yield sum(leaves)
    if half := len(leaves) // 2:
        yield from _covers(leaves[:half])
        yield from _covers(leaves[half:])


def _grafted(nodes: _Nodes, below: Sequence[_Nodes]) -> _Nodes:
    """The tree with each leaf replaced by a subtree."""
    is_leaf = nodes.feature == LEAF
    sizes = np.ones(len(is_leaf), dtype=np.int64)
    sizes[is_leaf] = [len(subtree.feature) for subtree in below]
    places = sizes.cumsum() - sizes
    nodes = nodes._replace(reach=places[np.arange(len(places)) + nodes.reach] - places)
    grown = _Nodes._make(field.repeat(sizes, axis=0) for field in nodes)
    for field, parts in zip(grown, zip(*below, strict=True), strict=True):
        field[is_leaf.repeat(sizes)] = np.concatenate(parts)
    return grown

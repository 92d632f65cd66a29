"""CatBoost's trees as arrays, in the shapes that they come in."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Floats, Longs
from whyproof.readers.library import Document
from whyproof.readers.node_arrays import require

#: CatBoost's own limit on the depth of a symmetric tree.
MOST_DEPTH = 16


class SplitNodes(NamedTuple):
    """A node holds `splits[split]`, or -1 at a leaf. Its children are `false` and `false + 1`."""

    splits: list[Document]
    sizes: Longs
    split: Longs
    false: Longs
    value: Floats
    cover: Floats


class SymmetricTrees(NamedTuple):
    """Trees with one split a level. Their splits and their leaves are end to end."""

    splits: list[Document]
    depths: Longs
    value: Floats
    weight: Floats

    def nodes(self) -> SplitNodes:
        """With each tree's last split at its root, which keeps the leaves in order."""
        parts, first_split, first_leaf = [], 0, 0
        for depth in self.depths.tolist():
            split, false, first, last = _full_tree(depth)
            leaves = slice(first_leaf, first_leaf + 2**depth)
            value = np.zeros((len(split), self.value.shape[1]))
            value[2**depth - 1 :] = self.value[leaves]
            # A difference of running totals would lose a light branch beside a heavy one.
            weights = np.append(self.weight[leaves], 0)
            cover = np.add.reduceat(weights, np.column_stack([first, last]).flat)[::2]
            parts.append((np.where(split < 0, -1, split + first_split), false, value, cover))
            first_split, first_leaf = first_split + depth, leaves.stop
        split, false, value, cover = map(np.concatenate, zip(*parts, strict=True))
        return SplitNodes(self.splits, (2 << self.depths) - 1, split, false, value, cover)


def symmetric_trees(trees: Sequence[Document], width: int) -> SymmetricTrees:
    """The default shape."""
    levels, values, weights = [], list[Any](), list[Any]()
    for tree in trees:
        levels.append(tree.get("splits") or [])
        require(len(levels[-1]) <= MOST_DEPTH, f"a tree is deeper than {MOST_DEPTH}")
        leaves = 2 ** len(levels[-1])
        require(len(tree["leaf_values"]) == leaves * width, "its leaves do not match its splits")
        values += tree["leaf_values"]
        weights += (own := tree.get("leaf_weights") or [0] * leaves)
        require(len(own) == leaves, "its leaf weights do not match its leaves")
    depths, value = np.array(list(map(len, levels))), _floats(values).reshape(-1, width)
    return SymmetricTrees(list(chain.from_iterable(levels)), depths, value, _floats(weights))


@cache
def _full_tree(depth: int) -> tuple[Longs, Longs, Longs, Longs]:
    """Per node, level by level: its split, its first child, and the range of leaves below it."""
    nodes = np.arange(2 ** (depth + 1) - 1)
    level = np.repeat(np.arange(depth + 1), 2 ** np.arange(depth + 1))
    first = (nodes + 1 - 2**level) << (depth - level)
    children = np.where(level < depth, 2 * nodes + 1, -1)
    return depth - 1 - level, children, first, first + 2 ** (depth - level)


def nested_nodes(trees: Sequence[Document], width: int) -> SplitNodes:
    """Trees of the Depthwise and Lossguide policies, in which each node holds its children."""
    splits: list[Document] = []
    sizes, split, false, values, covers = [], [], [], [], []
    for tree in trees:
        nodes, children = [tree], []
        for node in nodes:
            is_inner = "split" in node
            split.append(len(splits) if is_inner else -1)
            children.append(len(nodes) if is_inner else -1)
            if is_inner:
                splits.append(node["split"])
                nodes += [node["left"], node["right"]]
            else:
                leaf = node["value"] if isinstance(node["value"], list) else [node["value"]]
                require(len(leaf) == width, "its leaves do not match its classes")
                values += leaf
        cover = [float(node.get("weight", 0)) for node in nodes]
        for at, child in reversed(list(enumerate(children))):
            if child >= 0:
                cover[at] = cover[child] + cover[child + 1]
        sizes.append(len(nodes))
        false += children
        covers += cover
    first = np.array(false)
    value = np.zeros((len(first), width))
    value[first < 0] = _floats(values).reshape(-1, width)
    return SplitNodes(splits, np.array(sizes), np.array(split), first, value, np.array(covers))


def _floats(numbers: list[Any]) -> Floats:
    return np.fromiter(numbers, dtype=np.float64, count=len(numbers))

"""CatBoost's trees as node arrays, in the three shapes that they come in."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Floats, Ints, Longs
from whyproof.model.joint_splits import JointTrees, right_children
from whyproof.readers.catboost.splits import SINGLE_COLUMNS, Splits
from whyproof.readers.catboost.unfolding import CellSet, Condition, TooManyLeaves, Unfolder
from whyproof.readers.library import Document
from whyproof.readers.node_arrays import require

#: CatBoost's own limit on the depth of a symmetric tree.
MOST_DEPTH = 16
#: The leaves that unfolded trees may have in all, and the cases that may be tried on the way.
MOST_LEAVES, MOST_STEPS = 2**22, 2**20

#: A column, and its cells that go left.
Test = tuple[int, CellSet]


class Nodes(NamedTuple):
    """A node has `tests[test]`, or -1 at a leaf. The other fields are those of `NodeArrays`."""

    tests: list[Test]
    sizes: Longs
    test: Longs
    left: Longs
    right: Longs
    value: Floats
    cover: Floats


class SplitNodes(NamedTuple):
    """A node holds `splits[split]`, or -1 at a leaf. Its children are `false` and `false + 1`."""

    splits: list[Document]
    sizes: Longs
    split: Longs
    false: Longs
    value: Floats
    cover: Floats


def plain_nodes(nodes: SplitNodes, splits: Splits, conditions: list[Condition]) -> Nodes:
    """Trees whose splits read one column each, which keep their shape and their weights."""
    tests, is_set = [], []
    for number, condition in enumerate(conditions):
        (column,) = splits.reads(number)
        is_set.append(column not in splits.borders)
        # The labels for which a split holds go left, and the numbers for which it fails.
        cases = condition.cases(column) if condition.groups else [(-1, condition)]
        tests.append((column, sum(cells for cells, rest in cases if rest.holds == is_set[-1])))
    test = np.array([*splits.numbers, -1])[nodes.split]
    swapped = np.array([*is_set, False])[test]
    left, right = nodes.false + swapped, nodes.false + ~swapped
    return Nodes(tests, nodes.sizes, test, left, right, nodes.value, nodes.cover)


def unfolded_nodes(
    nodes: SplitNodes, splits: Splits, conditions: list[Condition]
) -> tuple[Nodes, JointTrees]:
    """Symmetric trees with splits of several columns as plain ones, and what they were before."""
    ends = np.log2((nodes.sizes + 1) // 2).round().astype(np.int64).cumsum()
    levels = [each.tolist() for each in np.split(np.array(splits.numbers), ends[:-1])]
    unfolder = Unfolder(splits.borders, MOST_LEAVES, MOST_STEPS)
    try:
        written = unfolder.unfold([[conditions[number] for number in tree] for tree in levels])
    except TooManyLeaves:
        raise UnsupportedModel(
            "this CatBoost model's statistics join columns in so many ways that its trees do not "
            f"unfold within the limit of {MOST_LEAVES:,} leaves; {SINGLE_COLUMNS}"
        ) from None
    trees: list[Ints] = [np.array(tree, dtype=np.int32) for tree in written]
    sizes, entries = np.array([len(tree) for tree in trees]), np.concatenate(trees)
    is_inner, first_node = entries >= 0, np.repeat(sizes.cumsum() - sizes, sizes)
    reads = tuple(tuple(map(splits.reads, tree)) for tree in levels)
    is_leaf = nodes.split < 0
    joint = JointTrees(reads, nodes.value[is_leaf], nodes.cover[is_leaf], (~entries).clip(0))
    left = np.where(is_inner, np.arange(1, len(entries) + 1) - first_node, -1)
    right = right_children(is_inner, sizes) - first_node
    value = joint.value[np.repeat(joint.first_leaves, sizes) + joint.leaf_number]
    test, cover = entries.clip(-1).astype(np.int64), np.zeros(len(entries))
    return Nodes(list(unfolder.tests), sizes, test, left, right, value, cover), joint


def symmetric_nodes(trees: Sequence[Document], width: int) -> SplitNodes:
    """Trees with one split a level, the last at the root, which keeps the leaves in order."""
    splits: list[Document] = []
    parts = []
    for tree in trees:
        levels = tree.get("splits") or []
        require(len(levels) <= MOST_DEPTH, f"a tree is deeper than {MOST_DEPTH}")
        leaves = 2 ** len(levels)
        require(len(tree["leaf_values"]) == leaves * width, "its leaves do not match its splits")
        split, false, first, last = _full_tree(len(levels))
        value = np.zeros((len(split), width))
        value[leaves - 1 :] = _floats(tree["leaf_values"]).reshape(leaves, width)
        weights = _floats(tree.get("leaf_weights") or [0] * leaves)
        require(len(weights) == leaves, "its leaf weights do not match its leaves")
        # A difference of running totals would lose a light branch beside a heavy one.
        cover = np.add.reduceat(np.append(weights, 0), np.column_stack([first, last]).flat)[::2]
        parts.append((np.where(split < 0, -1, split + len(splits)), false, value, cover))
        splits += levels
    split, false, value, cover = map(np.concatenate, zip(*parts, strict=True))
    sizes = np.array([len(part[0]) for part in parts])
    return SplitNodes(splits, sizes, split, false, value, cover)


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

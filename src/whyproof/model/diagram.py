"""A discrete classifier's decision graph, with one branch per value."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyproof.model.arrays import Floats, Ints
from whyproof.model.graphs import LEAF, NO_SET, Graphs, pack_cells


@dataclass(frozen=True, eq=False)
class Diagram:
    """A tree or DAG. Node 0 is the root; every node is reachable and comes before its children.

    Where inner nodes are shared, no path tests a feature twice.

    Attributes
    ----------
    feature
        Per node: the feature tested, or `LEAF`.
    first, child
        Value number `v` of the node's feature, which is cell `v + 1`, leads to
        `child[first[node] + v]`. `first` has one more entry than there are nodes.
    label
        Per leaf: its class, by position. -1 at inner nodes.
    """

    feature: Ints
    first: Ints
    child: Ints
    label: Ints

    def children(self, node: int) -> Ints:
        """Where each value of the node's feature leads."""
        return self.child[self.first[node] : self.first[node + 1]]

    def edges(self, node: int) -> Iterator[tuple[int, list[int]]]:
        """Each distinct child, with the numbers of the values that lead to it."""
        values_to: dict[int, list[int]] = {}
        for value, child in enumerate(self.children(node).tolist()):
            values_to.setdefault(child, []).append(value)
        return iter(values_to.items())

    @cached_property
    def is_tree(self) -> bool:
        """Whether no inner node has two parents."""
        parents = np.repeat(np.arange(len(self.feature), dtype=np.int64), np.diff(self.first))
        children = np.unique(parents << 32 | self.child) & 0xFFFFFFFF
        inner = children[self.feature[children] != LEAF]
        return len(np.unique(inner)) == len(inner)

    def to_graphs(self, class_values: Floats) -> Graphs:
        """The same function with binary tests. `class_values[label]` is what a leaf adds.

        A node with several edges becomes a chain that splits off one edge at a time. Leaves are
        copied, and inner nodes stay shared.
        """
        nodes = self._binary_nodes()
        order = _topological_preorder(nodes)
        number = {key: at for at, key in enumerate(order)}
        count = len(order)
        feature, left, right = (np.full(count, LEAF, dtype=np.int32) for _ in range(3))
        members = np.full(count, NO_SET, dtype=np.int32)
        value = np.zeros((count, class_values.shape[1]))
        sets: list[int] = []
        known_sets: dict[tuple[int, ...], int] = {}
        for at, key in enumerate(order):
            node, values, left_key, right_key = nodes[key]
            if self.feature[node] == LEAF:
                value[at] = class_values[self.label[node]]
                continue
            feature[at], left[at], right[at] = (
                self.feature[node],
                number[left_key],
                number[right_key],
            )
            size = len(self.children(node))
            if (size, *values) not in known_sets:
                known_sets[size, *values] = len(sets)
                sets += pack_cells(np.isin(np.arange(-1, size + 1), values)).tolist()
            members[at] = known_sets[size, *values]
        return Graphs(
            starts=np.array([0, count], dtype=np.int32),
            output=np.zeros(1, dtype=np.int32),
            feature=feature,
            left=left,
            right=right,
            cut=np.zeros(count, dtype=np.int32),
            missing_left=np.zeros(count, dtype=np.bool_),
            members=members,
            sets=np.array(sets, dtype=np.uint64),
            value=value,
            cover=np.zeros(count),
        )

    def _binary_nodes(self) -> list[tuple[int, list[int], int, int]]:
        """Records (node, values that go left, left record, right record); the root comes last."""
        records: list[tuple[int, list[int], int, int]] = []
        record_of: dict[int, int] = {}

        def reference(node: int) -> int:
            if self.feature[node] != LEAF:
                return record_of[node]
            records.append((node, [], -1, -1))
            return len(records) - 1

        for node in reversed(np.flatnonzero(self.feature != LEAF).tolist()):
            *split_off, (last, _) = self.edges(node)
            rest = reference(last)
            for child, values in reversed(split_off):
                records.append((node, values, reference(child), rest))
                rest = len(records) - 1
            record_of[node] = rest
        reference(0)
        return records


def _topological_preorder(records: list[tuple[int, list[int], int, int]]) -> list[int]:
    """Depth first and left first, entering a record once all its parents are out."""
    waiting = np.bincount([c for record in records for c in record[2:] if c >= 0], minlength=1)
    order, stack = [], [len(records) - 1]
    while stack:
        order.append(stack.pop())
        for child in reversed(records[order[-1]][2:]):
            if child >= 0:
                waiting[child] -= 1
                if waiting[child] == 0:
                    stack.append(child)
    return order

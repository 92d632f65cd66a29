"""Symmetric trees as their source has them, where one split can read several features together.

A model's graphs hold such trees unfolded into tests of one feature each. Those nodes have no
training weights, so `TreePath` is defined on the source's own trees, which are kept here.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from whyproof.model.arrays import Bools, Floats, Ints, Longs


@dataclass(frozen=True, eq=False)
class JointTrees:
    """One tree for each of a model's graphs. Where split `i` holds, a leaf's number has bit `i`.

    Attributes
    ----------
    reads
        Per tree and split: the features from which the source computes it.
    value, weight
        For the leaves of all trees, end to end: as `Graphs.value`, and the training weight.
    leaf_number
        Per node of the graphs: at a leaf, the number of the leaf that it stands for in its tree.
    """

    reads: tuple[tuple[tuple[int, ...], ...], ...]
    value: Floats
    weight: Floats
    leaf_number: Ints

    @property
    def features(self) -> Longs:
        """Those that some split reads."""
        return np.array(sorted({f for tree in self.reads for split in tree for f in split}))

    @property
    def first_leaves(self) -> Ints:
        """Where each tree starts in `value` and `weight`."""
        return np.cumsum([0, *(2 ** len(tree) for tree in self.reads[:-1])], dtype=np.int32)

    def derived_from(self, origins: Longs) -> Self:
        """The same trees in a model whose feature `origins[f]` determines our feature `f`."""
        own = origins.tolist()
        reads = tuple(tuple(tuple(own[f] for f in split) for split in tree) for tree in self.reads)
        return replace(self, reads=reads)


def right_children(is_inner: Bools, sizes: Longs) -> Longs:
    """For trees in preorder, end to end: each inner node's right child, and -1 at a leaf.

    Count the subtrees that are still to come. An inner node adds one and its left subtree takes one
    away, so its right child is the next node with the same count.
    """
    change = np.where(is_inner, 1, -1).astype(np.int16)
    change[sizes.cumsum() - 1] = 0
    order = (change.cumsum(dtype=np.int16) - change).argsort(kind="stable")
    following = np.empty(len(order), dtype=np.int64)
    following[order[:-1]] = order[1:]
    following[~is_inner] = -1
    return following

"""A sum of one term per feature as graphs: a balanced tree over each feature's cells."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from whyproof.model.arrays import Floats, Ints, Longs, Words
from whyproof.model.features import CategoricalFeature, Feature
from whyproof.model.graphs import LEAF, NO_SET, Graphs

_ONE = np.uint64(1)


def term_trees(features: Sequence[Feature], tested: Longs, terms: Floats) -> Graphs:
    """A tree for each of the `tested` features, or else a single leaf of zero.

    `terms` has shape (cells, k), with the cells of those features end to end.
    """
    chosen = [features[at] for at in tested.tolist()]
    if not chosen:
        tested, terms = np.zeros(1, dtype=np.int64), np.zeros((1, terms.shape[1]))
    counts = np.array([feature.cell_count for feature in chosen] or [1])
    right, cut = np.concatenate([*map(balanced_tree, counts.tolist())], axis=1)
    sizes = 2 * counts - 1
    starts, is_leaf = np.append(0, sizes.cumsum()).astype(np.int32), right == LEAF
    value = np.zeros((len(right), terms.shape[1]))
    value[is_leaf] = terms
    is_set = np.array([isinstance(each, CategoricalFeature) for each in chosen] or [False])
    nodes = np.flatnonzero(is_set.repeat(sizes) & ~is_leaf)
    lengths = ((counts[is_set] + 63) // 64).repeat(counts[is_set] - 1)
    members = np.full(len(right), NO_SET, dtype=np.int32)
    members[nodes] = lengths.cumsum() - lengths
    sets = initial_runs(cut[nodes] + 1, lengths)
    cut[nodes] = 0
    return Graphs(
        starts=starts,
        output=np.zeros(len(sizes), dtype=np.int32),
        feature=np.where(is_leaf, LEAF, tested.repeat(sizes)).astype(np.int32),
        left=np.where(is_leaf, LEAF, np.arange(1, len(right) + 1)).astype(np.int32),
        right=np.where(is_leaf, LEAF, right + starts[:-1].repeat(sizes)).astype(np.int32),
        cut=cut.copy(),
        missing_left=~is_leaf,
        members=members,
        sets=sets,
        value=value,
        cover=np.zeros(len(right)),
    )


@lru_cache(maxsize=256)
def balanced_tree(cells: int) -> Ints:
    """Per node in preorder: its right child, and the last cell that goes left. Missing is first."""
    if cells == 1:
        return np.array([[LEAF], [0]], dtype=np.int32)
    half = cells // 2
    left, right = balanced_tree(half), balanced_tree(cells - half)
    parts = [np.array([[2 * half], [half - 1]])]
    for part, first_node, first_cell in (left, 1, 0), (right, 2 * half, half):
        parts.append(part + np.outer([first_node, first_cell], part[0] != LEAF))
    return np.concatenate(parts, axis=1).astype(np.int32)


def initial_runs(counts: Ints, lengths: Longs) -> Words:
    """Bitsets of so many words, end to end, each of which holds its first `counts` cells."""
    bits = (counts + 64 * (lengths.cumsum() - lengths)).repeat(lengths)
    bits = (bits - 64 * np.arange(len(bits))).clip(0, 64).astype(np.uint64)
    return (_ONE << bits) - _ONE  # NumPy shifts out to 0

"""From a library's node arrays to validated graphs, and to the cuts of their features."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Floats, Ints, Longs
from whyproof.model.features import Feature, NumericFeature
from whyproof.model.floats import FLOAT32_MAX, FLOAT64_MAX, floor32, last_rounding_to
from whyproof.model.graphs import LEAF, NO_SET, Graphs
from whyproof.readers.sets import with_sets
from whyproof.readers.trees import MOST_NODES, Trees, require
from whyproof.runtime.jit import kernel


def build(trees: Trees, blanks: Sequence[Feature], sums: int) -> tuple[tuple[Feature, ...], Graphs]:
    """The features and graphs of the trees. `blanks` are the features, without cuts yet."""
    source, graphs = _in_preorder(trees, len(blanks), sums)
    inner = np.flatnonzero(graphs.feature != LEAF)
    is_numeric = np.array([isinstance(blank, NumericFeature) for blank in blanks])
    on_number = is_numeric[graphs.feature[inner]]
    numeric, categorical = inner[on_number], inner[~on_number]
    if trees.listed is not None:
        require(
            not trees.listed.tests[source[numeric]].any(), "a numeric column has a category test"
        )
    features, band_cell = _cut(trees, source, graphs, numeric, blanks)
    if len(categorical) or trees.band is not None:
        graphs = with_sets(trees, source, graphs, categorical, features, band_cell)
    return features, graphs


def _in_preorder(trees: Trees, features: int, sums: int) -> tuple[Ints, Graphs]:
    """The reachable nodes' old positions, and their graphs, whose tests are still blank."""
    sizes, output = np.array(trees.sizes, dtype=np.int64), np.array(trees.output, dtype=np.int64)
    count = int(sizes.sum())
    if count > MOST_NODES:
        raise UnsupportedModel(
            f"the model has more than {MOST_NODES:,} nodes; train a smaller one."
        )
    fields = (trees.left, trees.right, trees.feature, trees.threshold, trees.missing_left)
    require(len(sizes) and sizes.min() > 0, "it has no trees, or a tree has no nodes")
    require(
        all(each.shape == (count,) for each in (*fields, trees.cover))
        and len(trees.value) == count,
        "its node lists differ in length",
    )
    value = trees.value.reshape(count, -1)
    require(value.shape[1] in (1, sums), "its leaves do not match its classes")
    require(
        output.shape == sizes.shape and 0 <= output.min() <= output.max() <= sums - value.shape[1],
        "a tree belongs to no class",
    )
    starts = np.zeros(len(sizes) + 1, dtype=np.int32)
    placed = np.empty((4, count), dtype=np.int32)
    left, right, feature = (np.require(each, np.int64, ["C", "W"]) for each in fields[:3])
    broken = _walk(sizes, left, right, feature, features, starts, placed)
    require(broken < 0, f"tree {broken} has a cycle, or names a node or column that does not exist")
    source, feature, left, right = placed[:, : starts[-1]]
    value = value.take(source, axis=0).astype(np.float64, copy=False)
    value[feature != LEAF] = 0.0
    cover = trees.cover.take(source).astype(np.float64, copy=False)
    limit = (FLOAT32_MAX if trees.value.dtype == np.float32 else FLOAT64_MAX) / len(sizes)
    require(-limit <= value.min() <= value.max() <= limit, "a leaf is NaN, infinite or too large")
    require(np.isfinite(cover).all(), "a node's training weight is NaN or infinite")
    return source, Graphs(
        starts=starts,
        output=output.astype(np.int32),
        feature=feature,
        left=left,
        right=right,
        cut=np.zeros(len(source), dtype=np.int32),
        missing_left=trees.missing_left.take(source) & (feature != LEAF),
        members=np.full(len(source), NO_SET, dtype=np.int32),
        sets=np.zeros(0, dtype=np.uint64),
        value=value,
        cover=np.maximum(cover, 0.0, out=cover),
    )


@kernel
def _walk(
    sizes: Longs, left: Longs, right: Longs, feature: Longs, width: int, starts: Ints, placed: Ints
) -> int:
    """Fill `placed` with old position, feature, left and right. Returns a broken tree, or -1."""
    seen = np.zeros(len(left), dtype=np.bool_)
    waiting = np.empty(len(left), dtype=np.int32)  # placed nodes whose right child is still to come
    first = at = 0
    for tree in range(len(sizes)):
        child = depth = 0
        while True:
            node = first + child
            if not 0 <= child < sizes[tree] or seen[node]:
                return tree
            seen[node] = True
            placed[0, at] = node
            if left[node] != -1:
                if not 0 <= feature[node] < width:
                    return tree
                placed[1, at], placed[2, at] = feature[node], at + 1
                waiting[depth] = at
                at, depth, child = at + 1, depth + 1, left[node]
                continue
            placed[1, at] = placed[2, at] = placed[3, at] = LEAF
            at += 1
            if depth == 0:
                break
            depth -= 1
            placed[3, waiting[depth]] = at
            child = right[placed[0, waiting[depth]]]
        first += sizes[tree]
        starts[tree + 1] = at
    return -1


def _cut(
    trees: Trees, source: Ints, graphs: Graphs, nodes: Longs, blanks: Sequence[Feature]
) -> tuple[tuple[Feature, ...], Ints]:
    """Fill in `graphs.cut`. Returns the features, and the band's cell in each (0 for none)."""
    feature = graphs.feature[nodes]
    threshold = trees.threshold[source[nodes]].astype(np.float64, copy=False)
    require(not np.isnan(threshold).any(), "a threshold is NaN")
    banded = np.empty(0, dtype=np.int32)
    if trees.band is not None:
        banded = np.unique(feature[trees.band.nodes[source[nodes]]])
        feature = np.concatenate([feature, banded, banded])
        threshold = np.append(threshold, np.repeat(trees.band[:2], len(banded)))
    if trees.single:
        threshold = floor32(threshold)
    counts, cut = np.zeros(len(blanks), dtype=np.int32), np.empty(len(feature), dtype=np.int32)
    _rank(threshold.argsort(), feature, threshold, counts, cut)
    graphs.cut[nodes] = cut[: len(nodes)]
    band_cell = np.zeros(len(blanks), dtype=np.int32)
    band_cell[banded] = cut[len(cut) - len(banded) :]

    ends = counts.cumsum()
    cuts = np.empty(ends[-1])
    cuts[(ends - counts - 1)[feature] + cut] = threshold
    if trees.single:
        cuts = last_rounding_to(cuts)
    features: list[Any] = list(blanks)
    for at, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
        if start < end:
            features[at] = NumericFeature(**{**vars(features[at]), "cuts": cuts[start:end]})
    return tuple(features), band_cell


@kernel
def _rank(order: Longs, feature: Ints, threshold: Floats, counts: Ints, cut: Ints) -> None:
    """Number each feature's distinct thresholds from 1, given their increasing order."""
    last = np.empty(len(counts))
    for node in order:
        at = feature[node]
        if counts[at] == 0 or threshold[node] != last[at]:
            counts[at] += 1
            last[at] = threshold[node]
        cut[node] = counts[at]

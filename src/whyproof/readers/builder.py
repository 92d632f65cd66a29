"""From a library's node arrays to a validated `Model`. Every reader of trees ends here.

1. The reachable nodes are put in preorder. Kernels check no bounds, so a cycle, or a child or a
   column that does not exist, is refused here.
2. Each numeric feature's distinct thresholds become its cuts, and each test the number of its cut.
3. A test that no cut describes gets a bitset of the cells that go left. Those are the tests of
   categories, and the tests that treat some number as missing.

The cost is that of sorting the thresholds.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Floats, Ints, Longs, Words
from whyproof.model.codes import CodeFeature, LabelFeature
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.features import MISSING, CategoricalFeature, Feature, NumericFeature
from whyproof.model.floats import FLOAT32_MAX, FLOAT64_MAX, floor32, last_rounding_to
from whyproof.model.graphs import LEAF, NO_SET, Graphs
from whyproof.model.model import Model
from whyproof.model.rows import Layout
from whyproof.readers.node_arrays import CategoryTests, MissingBand, NodeArrays, require
from whyproof.runtime.jit import kernel

#: Nodes, and 64-bit words in all category sets together.
MOST_NODES = 2**31 - 1
MOST_WORDS = 2**26
_ONE = np.uint64(1)


def build_model(
    trees: NodeArrays,
    uncut: Sequence[Feature],
    layout: Layout,
    decision: DecisionRule,
    kind: str,
    classes: tuple[Hashable, ...] | None = None,
    notes: tuple[str, ...] = (),
) -> Model:
    """The model of the trees, whose features are `uncut` so far. Classes default to 0, 1, ..."""
    sums = len(decision.start)
    origin, graphs = _in_preorder(trees, len(uncut), sums)
    inner = np.flatnonzero(graphs.feature != LEAF)
    is_numeric = np.array([isinstance(each, NumericFeature) for each in uncut])
    on_number = is_numeric[graphs.feature[inner]]
    numeric, categorical = inner[on_number], inner[~on_number]
    if trees.category_tests is not None:
        is_misplaced = trees.category_tests.tests[origin[numeric]].any()
        require(not is_misplaced, "a numeric column has a category test")
    features, band_cell = _cut_features(trees, origin, graphs, numeric, uncut)
    if trees.cell_sets is not None:
        _count_words(np.array([each.cell_count for each in features])[graphs.feature[categorical]])
        graphs.members[categorical] = trees.cell_sets.members[origin[categorical]]
        graphs = graphs._replace(sets=trees.cell_sets.sets)
    elif len(categorical) or trees.band is not None:
        graphs = _with_sets(trees, origin, graphs, categorical, features, band_cell)
    if classes is None and decision.criterion is not Criterion.REGRESSION:
        classes = tuple(range(max(sums, 2)))
    return Model(features, with_codes(layout, features), graphs, decision, classes, kind, notes)


def with_codes(layout: Layout, features: tuple[Feature, ...]) -> Layout:
    """The layout, set to read arrays of numbers as category codes."""
    coded = [(at, f.labels) for at, f in enumerate(features) if isinstance(f, LabelFeature)]
    return replace(layout, coded=tuple(coded))


def _in_preorder(trees: NodeArrays, features: int, sums: int) -> tuple[Ints, Graphs]:
    """The reachable nodes' old positions, and their graphs, whose tests are not filled in yet."""
    sizes, output = np.array(trees.sizes, dtype=np.int64), np.array(trees.output, dtype=np.int64)
    count = int(sizes.sum())
    if count > MOST_NODES:
        raise UnsupportedModel(
            f"the model has more than {MOST_NODES:,} nodes; train a smaller one."
        )
    fields = (trees.left, trees.right, trees.feature, trees.threshold, trees.missing_left)
    require(len(sizes) and sizes.min() > 0, "it has no trees, or a tree has no nodes")
    are_per_node = all(each.shape == (count,) for each in (*fields, trees.cover))
    require(are_per_node and len(trees.value) == count, "its node lists differ in length")
    value = trees.value.reshape(count, -1)
    require(value.shape[1] in (1, sums), "its leaves do not match its classes")
    require(
        output.shape == sizes.shape and 0 <= output.min() <= output.max() <= sums - value.shape[1],
        "a tree belongs to no class",
    )
    starts = np.zeros(len(sizes) + 1, dtype=np.int32)
    placed = np.empty((4, count), dtype=np.int32)
    left, right, feature = (np.require(each, np.int64, ["C", "W"]) for each in fields[:3])
    broken = _place_in_preorder(sizes, left, right, feature, features, starts, placed)
    require(broken < 0, f"tree {broken} has a cycle, or names a node or column that does not exist")
    origin, feature, left, right = placed[:, : starts[-1]]
    value = value.take(origin, axis=0).astype(np.float64, copy=False)
    value[feature != LEAF] = 0.0
    cover = trees.cover.take(origin).astype(np.float64, copy=False)
    limit = (FLOAT32_MAX if trees.value.dtype == np.float32 else FLOAT64_MAX) / len(sizes)
    require(-limit <= value.min() <= value.max() <= limit, "a leaf is NaN, infinite or too large")
    require(np.isfinite(cover).all(), "a node's training weight is NaN or infinite")
    return origin, Graphs(
        starts=starts,
        output=output.astype(np.int32),
        feature=feature,
        left=left,
        right=right,
        cut=np.zeros(len(origin), dtype=np.int32),
        missing_left=trees.missing_left.take(origin) & (feature != LEAF),
        members=np.full(len(origin), NO_SET, dtype=np.int32),
        sets=np.zeros(0, dtype=np.uint64),
        value=value,
        cover=np.maximum(cover, 0.0, out=cover),
    )


@kernel
def _place_in_preorder(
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


def _cut_features(
    trees: NodeArrays, origin: Ints, graphs: Graphs, nodes: Longs, uncut: Sequence[Feature]
) -> tuple[tuple[Feature, ...], Ints]:
    """Fill in `graphs.cut`. Returns the features, and the band's cell in each (0 for none)."""
    feature = graphs.feature[nodes]
    threshold = trees.threshold[origin[nodes]].astype(np.float64, copy=False)
    require(not np.isnan(threshold).any(), "a threshold is NaN")
    banded = np.empty(0, dtype=np.int32)
    if trees.band is not None:
        banded = np.unique(feature[trees.band.nodes[origin[nodes]]])
        feature = np.concatenate([feature, banded, banded])
        threshold = np.append(threshold, np.repeat(trees.band[:2], len(banded)))
    if trees.single:
        threshold = floor32(threshold)
    counts, cut = np.zeros(len(uncut), dtype=np.int32), np.empty(len(feature), dtype=np.int32)
    _rank_thresholds(threshold.argsort(), feature, threshold, counts, cut)
    graphs.cut[nodes] = cut[: len(nodes)]
    band_cell = np.zeros(len(uncut), dtype=np.int32)
    band_cell[banded] = cut[len(cut) - len(banded) :]

    ends = counts.cumsum()
    cuts = np.empty(ends[-1])
    cuts[(ends - counts - 1)[feature] + cut] = threshold
    if trees.single:
        cuts = last_rounding_to(cuts)
    features: list[Any] = list(uncut)
    for at, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
        if start < end:
            features[at] = NumericFeature(**{**vars(features[at]), "cuts": cuts[start:end]})
    return tuple(features), band_cell


@kernel
def _rank_thresholds(
    order: Longs, feature: Ints, threshold: Floats, counts: Ints, cut: Ints
) -> None:
    """Number each feature's distinct thresholds from 1, given their increasing order."""
    last = np.empty(len(counts))
    for node in order:
        at = feature[node]
        if counts[at] == 0 or threshold[node] != last[at]:
            counts[at] += 1
            last[at] = threshold[node]
        cut[node] = counts[at]


def _with_sets(
    trees: NodeArrays,
    origin: Ints,
    graphs: Graphs,
    categorical: Longs,
    features: Sequence[Feature],
    band_cell: Ints,
) -> Graphs:
    """The graphs with their sets. `origin` holds each node's position in `trees`."""
    cells = np.array([feature.cell_count for feature in features])
    lists = np.zeros(len(origin), dtype=bool)
    if trees.category_tests is not None:
        lists[categorical] = trees.category_tests.tests[origin[categorical]]
    ordered = categorical[~lists[categorical]]
    threshold = trees.threshold[origin[ordered]]
    require(not np.isnan(threshold).any(), "a threshold is NaN")
    graphs.cut[ordered] = (np.floor(threshold) + 1).clip(0, cells[graphs.feature[ordered]] - 2)

    banded = np.empty(0, dtype=np.int64)
    if trees.band is not None:
        band_cell = band_cell + _band_categories(trees.band, features)
        banded = _changed_by_band(graphs, trees.band.nodes[origin], band_cell, categorical)
    nodes = np.union1d(categorical, banded)
    graphs = _allocate(graphs, nodes, cells[graphs.feature[nodes]])

    if trees.category_tests is not None:
        position = np.full(len(trees.left), -1)
        position[origin[lists]] = np.flatnonzero(lists)
        _add_listed(graphs, trees.category_tests, position, features)
    unknown = categorical if trees.other_is_missing else ordered
    _route_as_missing(graphs, nodes, np.full(len(nodes), MISSING))
    _route_as_missing(graphs, unknown, cells[graphs.feature[unknown]] - 1)
    _route_as_missing(graphs, banded, band_cell[graphs.feature[banded]])
    graphs.cut[nodes] = 0
    return graphs


def _band_categories(band: MissingBand, features: Sequence[Feature]) -> Ints:
    """Per feature: the cell of the label whose code lies in the band, or 0."""
    code = np.floor(band.high)
    cells = np.zeros(len(features), dtype=np.int32)
    for at, feature in enumerate(features):
        labelled = isinstance(feature, CategoricalFeature) and not isinstance(feature, CodeFeature)
        if labelled and band.low < code and 0 <= code < feature.cell_count - 2:
            cells[at] = code + 1
    return cells


def _changed_by_band(graphs: Graphs, applies: Bools, band_cell: Ints, categorical: Longs) -> Longs:
    """The nodes that may send the band's cell another way than its neighbours."""
    cell = band_cell[graphs.feature]
    differs = (cell <= graphs.cut) != graphs.missing_left
    differs[categorical] = True
    return np.flatnonzero(applies & differs & (cell != MISSING) & (graphs.feature != LEAF))


def _count_words(cells: Longs) -> Longs:
    """The words of sets of so many cells. Shared sets count for each node, as in the prover."""
    lengths = (cells + 63) // 64
    if lengths.sum() > MOST_WORDS:
        raise UnsupportedModel(
            f"the model's category tests need more than {MOST_WORDS >> 17} MB; "
            "train it with fewer categories or trees."
        )
    return lengths


def _allocate(graphs: Graphs, nodes: Longs, cells: Longs) -> Graphs:
    """Give each node a set that holds cells 1 to its cut."""
    lengths = _count_words(cells)
    starts = lengths.cumsum() - lengths
    graphs.members[nodes] = starts
    bits = np.repeat(graphs.cut[nodes] + 1 + 64 * starts, lengths) - 64 * np.arange(lengths.sum())
    sets: Words = (_ONE << bits.clip(0, 64).astype(np.uint64)) - _ONE  # NumPy shifts out to 0
    return graphs._replace(sets=sets)


def _add_listed(
    graphs: Graphs, listed: CategoryTests, position: Longs, features: Sequence[Feature]
) -> None:
    nodes = position[listed.nodes]
    nodes, codes = nodes[nodes >= 0], listed.codes[nodes >= 0]
    tested = graphs.feature[nodes]
    cells = codes + 1
    for at, feature in enumerate(features):
        if isinstance(feature, CodeFeature):
            here = tested == at
            cells[here] = feature.encode(codes[here])
    counts = np.array([feature.cell_count for feature in features])
    require((cells < counts[tested] - 1).all(), "a test names a category that its column lacks")
    np.bitwise_or.at(graphs.sets, graphs.members[nodes] + (cells >> 6), _bit(cells))


def _route_as_missing(graphs: Graphs, nodes: Longs, cells: Longs | Ints) -> None:
    words, bit = graphs.members[nodes] + (cells >> 6), _bit(cells)
    cleared = graphs.sets[words] & ~bit
    graphs.sets[words] = np.where(graphs.missing_left[nodes], cleared | bit, cleared)


def _bit(cells: Longs | Ints) -> Words:
    return _ONE << (cells & 63).astype(np.uint64)

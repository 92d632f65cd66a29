"""The bitsets of nodes that no cut describes: category tests, and numbers read as missing."""

from collections.abc import Sequence

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Ints, Longs, Words
from whyproof.model.codes import CodeFeature
from whyproof.model.features import MISSING, CategoricalFeature, Feature
from whyproof.model.graphs import LEAF, Graphs
from whyproof.readers.trees import MOST_WORDS, Band, Listed, Trees, require

_ONE = np.uint64(1)


def with_sets(
    trees: Trees,
    source: Ints,
    graphs: Graphs,
    categorical: Longs,
    features: Sequence[Feature],
    band_cell: Ints,
) -> Graphs:
    """The graphs with their sets. `source` holds each node's position in `trees`."""
    cells = np.array([feature.cell_count for feature in features])
    lists = np.zeros(len(source), dtype=bool)
    if trees.listed is not None:
        lists[categorical] = trees.listed.tests[source[categorical]]
    ordered = categorical[~lists[categorical]]
    threshold = trees.threshold[source[ordered]]
    require(not np.isnan(threshold).any(), "a threshold is NaN")
    graphs.cut[ordered] = (np.floor(threshold) + 1).clip(0, cells[graphs.feature[ordered]] - 2)

    banded = np.empty(0, dtype=np.int64)
    if trees.band is not None:
        band_cell = band_cell + _band_categories(trees.band, features)
        banded = _changed_by_band(graphs, trees.band.nodes[source], band_cell, categorical)
    nodes = np.union1d(categorical, banded)
    graphs = _allocate(graphs, nodes, cells[graphs.feature[nodes]])

    if trees.listed is not None:
        position = np.full(len(trees.left), -1)
        position[source[lists]] = np.flatnonzero(lists)
        _add_listed(graphs, trees.listed, position, features)
    unknown = categorical if trees.other_is_missing else ordered
    _route_as_missing(graphs, nodes, np.full(len(nodes), MISSING))
    _route_as_missing(graphs, unknown, cells[graphs.feature[unknown]] - 1)
    _route_as_missing(graphs, banded, band_cell[graphs.feature[banded]])
    graphs.cut[nodes] = 0
    return graphs


def _band_categories(band: Band, features: Sequence[Feature]) -> Ints:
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


def _allocate(graphs: Graphs, nodes: Longs, cells: Longs) -> Graphs:
    """Give each node a set that holds cells 1 to its cut."""
    lengths = (cells + 63) // 64
    if lengths.sum() > MOST_WORDS:
        raise UnsupportedModel(
            f"the model's category tests need more than {MOST_WORDS >> 17} MB; "
            "train it with fewer categories or trees."
        )
    starts = lengths.cumsum() - lengths
    graphs.members[nodes] = starts
    bits = np.repeat(graphs.cut[nodes] + 1 + 64 * starts, lengths) - 64 * np.arange(lengths.sum())
    sets: Words = (_ONE << bits.clip(0, 64).astype(np.uint64)) - _ONE  # NumPy shifts out to 0
    return graphs._replace(sets=sets)


def _add_listed(
    graphs: Graphs, listed: Listed, position: Longs, features: Sequence[Feature]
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

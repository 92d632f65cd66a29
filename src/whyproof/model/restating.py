"""A model's tests, restated on other cells, such as those of a Pipeline's original columns.

Each tested column comes with a map from the raw cells to its own. Where that map never falls, a
cut stays a cut, which is found by counting. Any other test is evaluated on every raw cell, and
becomes the set of those that go left.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Cells, Longs
from whyproof.model.features import MISSING, Feature, NumericFeature
from whyproof.model.graphs import LEAF, NO_SET, Graphs, pack_cells
from whyproof.model.model import Model

#: The most 64-bit words that the sets of all tests may take: 1 GiB.
MOST_WORDS = 2**27
#: Tests times cells that are worked on at once.
_CHUNK = 2**24


def restate(
    inner: Model, features: Sequence[Feature], origins: Longs, maps: Mapping[int, Cells]
) -> Graphs:
    """The graphs with the same shape, values and covers, testing `features`.

    The estimator's feature `f` derives from `features[origins[f]]`, and `maps[f]` gives its cell
    for each cell of that one.
    """
    old = inner.graphs
    feature = np.where(old.feature == LEAF, LEAF, origins[old.feature]).astype(np.int32)
    new = old._replace(
        feature=feature,
        cut=np.zeros_like(old.cut),
        missing_left=np.zeros_like(old.missing_left),
        members=np.full_like(old.members, NO_SET),
    )
    nodes = np.flatnonzero(old.feature != LEAF)
    keys = old.feature[nodes].astype(np.min_scalar_type(len(origins)))  # narrow keys sort faster
    nodes = nodes[keys.argsort(kind="stable")]
    starts = np.append(0, np.bincount(keys, minlength=len(origins)).cumsum())
    sets = bytearray()
    for at, cells in maps.items():
        here, raw = nodes[starts[at] : starts[at + 1]], features[origins[at]]
        if isinstance(raw, NumericFeature) and _rises(cells):
            is_cut = old.members[here] == NO_SET
            _move_cuts(old, new, here[is_cut], cells, inner.features[at].cell_count)
            here = here[~is_cut]
        if len(here):
            _move_sets(old, new, here, cells, raw, sets)
    return new._replace(sets=np.frombuffer(sets, dtype=np.uint64).copy())


def _rises(cells: Cells) -> bool:
    """Whether larger numbers never give a lower cell, nor a missing value."""
    return cells[1] != MISSING and bool((cells[2:] >= cells[1:-1]).all())


def _move_cuts(old: Graphs, new: Graphs, nodes: Longs, cells: Cells, cell_count: int) -> None:
    cut = old.cut[nodes]
    new.cut[nodes] = np.bincount(cells[1:], minlength=cell_count).cumsum()[cut]
    filled = cells[MISSING]
    new.missing_left[nodes] = old.missing_left[nodes] if filled == MISSING else filled <= cut


def _move_sets(
    old: Graphs, new: Graphs, nodes: Longs, cells: Cells, raw: Feature, sets: bytearray
) -> None:
    """Work out each distinct test cell by cell, and append its set unless a cut describes it."""
    members = old.members[nodes].astype(np.int64)
    keys = np.where(members == NO_SET, 2 * old.cut[nodes] + old.missing_left[nodes], ~members)
    _, firsts, test_of = np.unique(keys, return_index=True, return_inverse=True)
    cut, starts = np.zeros(len(firsts), dtype=np.int32), np.full(len(firsts), NO_SET)
    missing_left = np.zeros(len(firsts), dtype=bool)
    step = max(_CHUNK // len(cells), 1)
    for first in range(0, len(firsts), step):
        chunk = slice(first, first + step)
        left = _going_left(old, nodes[firsts[chunk]], cells)
        is_set = (left[:, 2:] > left[:, 1:-1]).any(axis=1) | (not isinstance(raw, NumericFeature))
        cut[chunk], missing_left[chunk] = left[:, 1:].sum(axis=1) * ~is_set, left[:, MISSING]
        words = pack_cells(left[is_set])
        starts[chunk][is_set] = len(sets) // 8 + np.arange(len(words)) * words.shape[1]
        sets += words.tobytes()
        if len(sets) > 8 * MOST_WORDS:
            raise UnsupportedModel(
                f"the tests on column {raw.name!r} fold into sets of intervals that take more than "
                "1 GiB; mark its missing values with NaN, or fit smaller trees."
            )
    new.cut[nodes], new.members[nodes] = cut[test_of], starts[test_of]
    new.missing_left[nodes] = missing_left[test_of]


def _going_left(graphs: Graphs, nodes: Longs, cells: Cells) -> Bools:
    """Shape (nodes, cells): whether each node sends each of the cells left."""
    left = cells <= graphs.cut[nodes, None]
    left[:, cells == MISSING] = graphs.missing_left[nodes, None]
    is_set = graphs.members[nodes] != NO_SET
    words = graphs.sets[graphs.members[nodes[is_set], None] + (cells >> 6)]
    left[is_set] = (words >> (cells & 63).astype(np.uint64)) & np.uint64(1)
    return left

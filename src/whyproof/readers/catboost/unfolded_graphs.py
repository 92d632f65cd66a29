"""Joint trees as graphs: their splits become conditions, and what `unfolding` writes, arrays."""

from collections.abc import Iterator, Mapping

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Floats, Ints, Longs
from whyproof.model.graphs import LEAF, NO_SET, Graphs
from whyproof.model.joint_splits import right_children
from whyproof.readers.builder import MOST_WORDS
from whyproof.readers.catboost.splits import SINGLE_COLUMNS, Comparisons
from whyproof.readers.catboost.unfolding import CellSet, Condition, TooManyLeaves, Unfolder
from whyproof.runtime.garbage import collection_paused

#: The leaves that unfolded trees may have in all, and the cases that may be tried on the way.
MOST_LEAVES, MOST_STEPS = 2**22, 2**20


@collection_paused()
def unfolded_graphs(
    splits: Comparisons,
    numbers: Longs,
    depths: Longs,
    value: Floats,
    nan_is_low: Mapping[int, bool],
) -> Graphs:
    """Plain trees for those whose splits, end to end, have these `numbers` among the `splits`."""
    conditions = list(_conditions(splits, nan_is_low))
    levels = [[conditions[at] for at in own] for own in np.split(numbers, depths.cumsum()[:-1])]
    unfolder = Unfolder(nan_is_low, MOST_LEAVES, MOST_STEPS)
    try:
        trees: list[Ints] = [np.array(tree, dtype=np.int32) for tree in unfolder.unfold(levels)]
    except TooManyLeaves:
        raise _too_large(f"{MOST_LEAVES:,} leaves") from None
    words = {
        feature: -(-len(places) // 64)
        for table in splits.tables
        for feature, places in zip(table.features, table.places, strict=True)
    }
    tests, sets = [], bytearray()
    for column, cells in unfolder.tests:
        if column in nan_is_low:
            tests.append((column, cells.bit_length() - 1, nan_is_low[column], NO_SET, 0))
        else:
            tests.append((column, 0, False, len(sets) // 8, words[column]))
            sets += cells.to_bytes(8 * words[column], "little")
    sizes, entries = np.array([len(tree) for tree in trees]), np.concatenate(trees)
    fields = np.array([*tests, (LEAF, 0, False, NO_SET, 0)], dtype=np.int32).T
    feature, cut, missing_left, members, lengths = fields.take(entries.clip(-1), axis=1)
    if lengths.sum() > MOST_WORDS:  # a shared set counts for each node, as in the prover
        raise _too_large(f"{MOST_WORDS >> 17} MB for sets of labels")
    is_inner, leaves = entries >= 0, 1 << depths
    values = value[np.repeat(leaves.cumsum() - leaves, sizes) + (~entries).clip(0)]
    values[is_inner] = 0.0
    return Graphs(
        starts=np.append(0, sizes.cumsum()).astype(np.int32),
        output=np.zeros(len(depths), dtype=np.int32),
        feature=feature,
        left=np.where(is_inner, np.arange(1, len(entries) + 1, dtype=np.int32), -1),
        right=right_children(is_inner, sizes).astype(np.int32),
        cut=cut,
        missing_left=missing_left.astype(np.bool_),
        members=members,
        sets=np.frombuffer(sets, dtype="<u8").astype(np.uint64),
        value=values,
        cover=np.full(len(entries), np.nan),
    )


def _conditions(splits: Comparisons, numeric: Mapping[int, bool]) -> Iterator[Condition]:
    """A missing number is in no group, since it goes with the lowest or the highest numbers."""
    groups: dict[int, dict[int, list[CellSet]]] = {}
    for table in splits.tables:
        groups[id(table)] = {}
        for feature, places in zip(table.features, table.places, strict=True):
            own = groups[id(table)][feature] = [0] * (int(places.max()) + 1)
            for cell, place in list(enumerate(places.tolist()))[feature in numeric :]:
                own[place] |= 1 << cell
    return (Condition.of(groups[id(table)], holds[table.lines]) for table, holds in splits.each())


def _too_large(limit: str) -> UnsupportedModel:
    return UnsupportedModel(
        "this call needs plain trees, and this CatBoost model's statistics join columns in so many "
        f"ways that its trees do not unfold within the limit of {limit}; use attribute, or "
        + SINGLE_COLUMNS
    )

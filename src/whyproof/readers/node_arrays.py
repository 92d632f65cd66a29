"""Trees as the readers hand them to the builder, and the limits on them."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Longs, Words

_MOST = {"columns": 2**21, "classes": 2**16}


class Damaged(WhyproofError):
    """A model whose parts do not fit together. The message is a clause that says which."""


def require(holds: Any, otherwise: str) -> None:
    """Refuse a damaged model."""
    if not holds:
        raise Damaged(otherwise)


def checked_count(count: Any, what: Literal["columns", "classes"]) -> int:
    """A count from a file, before anything of that size is made."""
    most = _MOST[what]
    require(1 <= int(count) <= most, f"it claims {int(count)} {what}, and the limit is {most:,}")
    return int(count)


class CategoryTests(NamedTuple):
    """Tests of categories: at `nodes[i]`, `codes[i]` goes left. `tests` marks all such nodes."""

    tests: Bools
    nodes: Longs
    codes: Longs


class CellSets(NamedTuple):
    """Tests of categories as `Graphs.members` and `Graphs.sets`, so that nodes can share a set."""

    members: Longs
    sets: Words


class MissingBand(NamedTuple):
    """The numbers `low < x <= high`, which the marked `nodes` route as missing."""

    low: float
    high: float
    nodes: Bools


@dataclass(frozen=True)
class NodeArrays:
    """The nodes of all trees, end to end, each tree's root first. Nothing is checked yet.

    Attributes
    ----------
    sizes, output
        Per tree: its number of nodes, and the first sum that it adds to.
    left, right
        Children, counted within the tree. `left` is -1 at a leaf.
    threshold
        A number, or a category's code, goes left if it is at most this.
    single
        Whether numbers are rounded to float32 before they are compared, also with the band.
    value
        Shape (nodes,) or (nodes, sums).
    category_tests, band
        The nodes that list categories, and the numbers that count as missing, if there are any.
    cell_sets
        In place of those two, where the reader knows the cells of every categorical feature.
    other_is_missing
        Whether unknown categories follow missing values. If not, they go right where the test
        lists categories.
    """

    sizes: Any
    output: Any
    left: NDArray[Any]
    right: NDArray[Any]
    feature: NDArray[Any]
    threshold: NDArray[Any]
    missing_left: Bools
    value: NDArray[Any]
    cover: NDArray[Any]
    single: bool
    category_tests: CategoryTests | None = None
    band: MissingBand | None = None
    cell_sets: CellSets | None = None
    other_is_missing: bool = False

    def tested_codes(self, features: int) -> dict[int, set[int]]:
        """For each feature whose categories are tested: the codes that some test lists."""
        if self.category_tests is None:
            return {}
        tests, nodes, codes = self.category_tests
        tested: dict[int, set[int]] = {at: set() for at in np.unique(self.feature[tests]).tolist()}
        require(all(0 <= at < features for at in tested), "a test names a column that it lacks")
        pairs = (self.feature[nodes].astype(np.int64) << 32 | codes)[tests[nodes]]
        for pair in np.unique(pairs).tolist():
            tested[pair >> 32].add(pair & 0xFFFFFFFF)
        return tested


def set_bits(words: NDArray[np.uint32]) -> tuple[Longs, Longs]:
    """The row and the position of each set bit, in bitsets that are rows of 32-bit words."""
    as_bytes = np.ascontiguousarray(words, dtype="<u4").view(np.uint8)
    rows, positions = np.nonzero(np.unpackbits(as_bytes, axis=1, bitorder="little"))
    return rows, positions

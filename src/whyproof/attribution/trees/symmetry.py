"""Players that an ordering treats alike, and the work that this saves under a background.

Players with equal columns in the quadrature are of one *kind*: there is one kind for the Shapley
value, and one per tier. A leaf's background patterns that fail at equally many players of each kind
form a *family*. They have the same product of `p`, so sums over the points are taken once for all.

A factor can be zero just where its derivative is wanted. So products leave out the zeros and count
them: a derivative is such a product over the factor, if no other factor is zero.
"""

from typing import NamedTuple

import numpy as np

from whyproof.attribution.orderings.lattice import distinct_lines
from whyproof.attribution.orderings.quadrature import Quadrature
from whyproof.attribution.trees.branch_shares import NEGLIGIBLE
from whyproof.attribution.trees.lanes import block_count
from whyproof.attribution.trees.patterns import (
    Grouping,
    find_or_add,
    merge_equal_patterns,
    new_grouping,
)
from whyproof.attribution.trees.pieces import BackgroundSummary
from whyproof.model.arrays import Floats, Ints, Longs
from whyproof.runtime.jit import lowest_bit, subroutine

#: What follows the last pattern of a family.
END = -1


class KindFactors(NamedTuple):
    """The values of `p`, or of `1 - p`, in shape (kinds, points)."""

    value: Floats  # with one in place of zero
    is_zero: Longs  # 1 where it was zero, else 0
    weight: Floats  # the point's weight over `value`


class PlayerKinds(NamedTuple):
    """A quadrature by kind. `kind_of` gives the kind of each of the batch's players."""

    kind_of: Ints
    known: KindFactors
    unknown: KindFactors


def sort_into_kinds(quadrature: Quadrature) -> PlayerKinds:
    """The quadrature, with each distinct column once."""
    columns = np.ascontiguousarray(np.concatenate(quadrature).T)
    first, kind_of = distinct_lines(columns)
    known, unknown, weights = np.split(columns[first], 3, axis=1)

    def factors(values: Floats) -> KindFactors:
        is_zero = values < NEGLIGIBLE
        nonzero = np.where(is_zero, 1.0, values)
        return KindFactors(nonzero, is_zero.astype(np.int64), weights / nonzero)

    return PlayerKinds(kind_of.astype(np.int32), factors(known), factors(unknown))


class LeafBuffers(NamedTuple):
    """What is found once per leaf."""

    failures: Longs  # with `weights`: the leaf's entries, less some that pair with no row
    weights: Floats
    kinds: Ints  # the distinct kinds on the path
    place_of: Ints  # per slot: its place among those
    digit: Longs  # per slot: what it adds to the key of a family
    families: Grouping  # the entries, grouped by that key
    first: Ints  # per family: its first entry
    following: Ints  # per entry: the next one of its family
    product: Floats  # per family and point: the product of the factors that are not zero
    zeros: Longs  # per family and point: how many factors are zero


def new_leaf(slots: int, patterns: int, kinds: PlayerKinds) -> LeafBuffers:
    """Buffers for a leaf with so many players on its path, and so many background patterns."""
    shape = patterns, kinds.known.value.shape[1]  # only the first few lines are ever touched
    return LeafBuffers(
        np.empty((patterns, block_count(slots)), dtype=np.int64),
        np.empty(patterns),
        np.empty(slots, dtype=np.int32),
        np.empty(slots, dtype=np.int32),
        np.empty(slots, dtype=np.int64),
        new_grouping(slots, patterns),
        np.empty(patterns, dtype=np.int32),
        np.empty(patterns, dtype=np.int32),
        np.empty(shape),
        np.empty(shape, dtype=np.int64),
    )


@subroutine
def take_entries(
    summary: BackgroundSummary, number: int, row_patterns: Longs, leaf: LeafBuffers
) -> int:
    """Copy and count the entries of a leaf, but for those that fail where every row fails.

    That leaves few of them when the rows are few. `row_patterns` holds the first word of each.
    """
    always_failed = row_patterns[0]
    for pattern in row_patterns:
        always_failed &= pattern
    count = 0
    for entry in range(summary.starts[number], summary.starts[number + 1]):
        leaf.failures[count, 0] = summary.failures[entry, 0]
        for word in range(1, leaf.failures.shape[1]):
            leaf.failures[count, word] = summary.failures[entry, word]
        leaf.weights[count] = summary.weights[entry]
        count += (summary.failures[entry, 0] & always_failed) == 0
    return count


@subroutine
def list_kinds(places: Ints, kinds: PlayerKinds, players: Ints, leaf: LeafBuffers) -> int:
    """List and count the distinct kinds of a path's players, given their `places` in the batch."""
    count = 0
    for slot, player in enumerate(players):
        leaf.place_of[slot] = place = find_or_add(kinds.kind_of[places[player]], leaf.kinds, count)
        count += place == count
    return count


@subroutine
def find_families(
    known: KindFactors, slots: int, kinds: int, failures: Longs, leaf: LeafBuffers
) -> int:
    """Sort a leaf's background patterns into families, multiply their factors, and count them."""
    _find_keys(slots, kinds, failures, leaf)
    count = merge_equal_patterns(slots, len(failures), leaf.families)
    for family in range(count):
        leaf.first[family] = END
    for entry in range(len(failures)):
        family = leaf.families.group_of[entry]
        leaf.following[entry], leaf.first[family] = leaf.first[family], entry
    _multiply_known(known, failures, count, leaf)
    return count


@subroutine
def _find_keys(slots: int, kinds: int, failures: Longs, leaf: LeafBuffers) -> None:
    for word in range((slots + 63) >> 6):
        # Each kind's count is one digit of the key, which so needs no more bits than the pattern.
        digit = 1
        for place in range(kinds):
            base = 1
            for slot in range(word * 64, min(slots, word * 64 + 64)):
                if leaf.place_of[slot] == place:
                    leaf.digit[slot] = digit
                    base += 1
            digit *= base
        for entry in range(len(failures)):
            key, bits = 0, failures[entry, word]
            while bits:
                key += leaf.digit[word * 64 + lowest_bit(bits)]
                bits &= bits - 1
            leaf.families.patterns[word, entry] = key


@subroutine
def _multiply_known(known: KindFactors, failures: Longs, count: int, leaf: LeafBuffers) -> None:
    for family in range(count):
        product, zeros = leaf.product[family], leaf.zeros[family]
        for point in range(len(product)):
            product[point], zeros[point] = 1.0, 0
        for word in range(failures.shape[1]):
            bits = failures[leaf.first[family], word]
            while bits:
                kind = leaf.kinds[leaf.place_of[word * 64 + lowest_bit(bits)]]
                bits &= bits - 1
                for point in range(len(product)):
                    product[point] *= known.value[kind, point]
                    zeros[point] += known.is_zero[kind, point]

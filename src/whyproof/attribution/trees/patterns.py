"""Rows that pass and fail the same tests get the same result, so it is computed once for all.

Sets of rows are bitsets, one word per block of `LANES` rows. Several bitsets give each row a
*pattern*, with one bit from each. `group_rows` finds the distinct patterns in a few cycles per
row, a kernel treats them as if they were rows, and `add_by_group` hands out the results.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.trees.lanes import (
    LANES,
    aligned,
    bit_at,
    block_count,
    inlined,
    load,
    spread,
    store,
    where,
)
from whyproof.model.arrays import Floats, Ints, Longs
from whyproof.runtime.jit import int64, subroutine

#: The numbers of rows or of groups.
Indices = NDArray[np.uint32]

#: Patterns of up to this many bits are their own hash, so equal ones always share a group.
EXACT_BITS = 15
_GOLDEN_RATIO = 0x1E3779B97F4A7C15  # an odd multiplier that scatters keys over the table


class Grouping(NamedTuple):
    """Buffers for one grouping of rows, which afterwards hold its result."""

    group_of: Indices  # per row
    patterns: Longs  # shape (words, rows): at first each row's pattern, and then each group's
    bitsets: Longs  # shape (bits, blocks): the groups' patterns as bitsets over the groups
    recent: Indices  # a hash table: the last group whose pattern had each hash


def new_grouping(bits: int, rows: int) -> Grouping:
    """Buffers for so many rows with patterns of so many bits."""
    blocks = block_count(rows)
    return Grouping(
        np.empty(blocks * LANES, dtype=np.uint32),
        aligned(block_count(bits), blocks * LANES, dtype=np.int64),
        np.empty((bits, blocks), dtype=np.int64),
        np.zeros(2 ** min(bits, EXACT_BITS), dtype=np.uint32),
    )


@subroutine
def group_rows(bitsets: Longs, bits: int, rows: int, grouping: Grouping) -> int:
    """Group the rows by the first `bits` bitsets, and count the groups. Some may be empty."""
    patterns = grouping.patterns
    for word in range((bits + 63) >> 6):
        for block in range((rows + LANES - 1) // LANES):
            pattern = spread(0)
            for bit in range(word * 64, min(bits, word * 64 + 64)):
                pattern = where(bitsets[bit, block], pattern + (int64(1) << (bit & 63)), pattern)
            store(patterns[word], block, pattern)
    if bits <= EXACT_BITS and 1 << bits <= min(4 * rows, max(LANES, rows // 8)):
        groups = 1 << bits  # so few are possible that finding the real ones would not pay
        for row in range(rows):
            grouping.group_of[row] = patterns[0, row]
        for group in range(groups):
            patterns[0, group] = group
    else:
        groups = merge_equal_patterns(bits, rows, grouping)
    for block in range((groups + LANES - 1) // LANES):
        for bit in range(bits):
            words = load(patterns[bit >> 6], block)
            grouping.bitsets[bit, block] = bit_at(words, bit)
    return groups


@subroutine
def merge_equal_patterns(bits: int, rows: int, grouping: Grouping) -> int:
    """Turn the rows' patterns into groups, and count these.

    A collision in the hash table only splits a group in two, which costs time but changes no
    result. So the table needs neither probing nor clearing.
    """
    patterns, recent = grouping.patterns, grouping.recent
    first, words = patterns[0], (bits + 63) >> 6
    multiplier, shift = (1, 0) if bits <= EXACT_BITS else (_GOLDEN_RATIO, 64 - EXACT_BITS)
    groups = 0
    for row in range(rows):
        key = first[row]
        for word in range(1, words):
            key = key * _GOLDEN_RATIO + patterns[word, row]
        place = np.uint64(key * multiplier) >> np.uint64(shift)
        group = recent[place]
        is_known = group < groups and first[group] == first[row]
        for word in range(1, words):
            is_known = is_known and patterns[word, group] == patterns[word, row]
        if not is_known:
            for word in range(words):
                patterns[word, groups] = patterns[word, row]
            recent[place] = group = groups
            groups += 1
        grouping.group_of[row] = group
    return groups


@inlined
def find_or_add(item: int, items: Ints, count: int) -> int:
    """The item's place among the first `count` items. A new one is put after them, at `count`."""
    items[count], place = item, 0
    while items[place] != item:
        place += 1
    return place


@subroutine
def add_by_group(target: Floats, factor: float, results: Floats, group_of: Indices) -> None:
    """Add to each row's entry of `target` a multiple of its group's result."""
    for row in range(len(group_of)):
        target[row] += factor * results[group_of[row]]

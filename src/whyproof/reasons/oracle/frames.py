"""The state of a search through a table, and how it is narrowed.

A *frame* is one part of the box, as a row of whole numbers. For each cell of the table it holds
the next live cell of that column, or the end mark: a cell is live if that is itself. Then come
the live leaves: those whose needs some live cell meets, in every column.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from whyproof.model.arrays import Longs
from whyproof.model.features import MISSING
from whyproof.reasons.oracle.boxes import NONE, Box, Records, has, record
from whyproof.reasons.oracle.table import Table
from whyproof.runtime.jit import subroutine

#: What a tree loses in the live cells from `start` up to `end`.
STEP = record("start end", "loss")
#: One tree's steps in one column, from `step` up to `end`. `next` chains a column's claims.
CLAIM = record("tree step end next")
#: `change` is zero between uses: losses are entered as differences, and added up into `level`.
CELL = record(longs="change level left right")
#: A column's first claim, its most promising cell, and the least that it costs the best leaves.
CHOICE = record("claim cell", "conflict")
#: The leaves that a point fails in no slot, and in exactly one.
WORD = record(longs="met almost")
#: Per word of each slot: the leaves that the last box admits, and their word in a frame.
ADMITTED = record("word", "leaves")


class Work(NamedTuple):
    """A stack of frames, and room for passing results. Frame 0 keeps all of the last `box`."""

    frames: Longs
    box: Box
    admitted: Records
    steps: Records
    claims: Records
    cells: Records
    choices: Records
    words: Records
    per_tree: Longs
    per_slot: Longs


def make_work(table: Table, box: Box) -> Work:
    """Room to search a table, in boxes of this size."""
    words = int(table.trees["words"].sum())
    return Work(
        frames=np.empty((24, len(table.cells) + words), dtype=np.int64),
        box=np.zeros(len(box), dtype=np.int64),
        admitted=np.empty(table.trees["words"][table.slots["tree"]].sum(), dtype=ADMITTED),
        steps=np.empty(len(table.borders), dtype=STEP),
        claims=np.empty(len(table.slots), dtype=CLAIM),
        cells=np.zeros(len(table.cells), dtype=CELL),
        choices=np.empty(len(table.columns), dtype=CHOICE),
        words=np.empty(words, dtype=WORD),
        per_tree=np.empty(len(table.trees), dtype=np.int64),
        per_slot=np.empty(len(table.slots), dtype=np.int64),
    )


@subroutine
def open_box(table: Table, work: Work, axes: Records, box: Box) -> None:
    """Make frame 0 the box. Only the features that differ from the last box take any work."""
    frame, live = work.frames[0], work.frames[0, len(table.cells) :]
    for feature in range(len(axes)):
        axis, column, is_new = axes[feature], table.columns[feature], False
        for word in range(axis.word, axis.word + ((axis.cells + 63) >> 6)):
            is_new |= box[word] != work.box[word]
            work.box[word] = box[word]
        if not (is_new and column.is_tested):
            continue
        frame[column.end], has_twin = column.end, False
        for cell in range(column.end - 1, column.first - 1, -1):
            own = table.cells[cell] + 0
            is_live = own != NONE and has(box, axis.word, own) and not (own == MISSING and has_twin)
            frame[cell] = cell if is_live else frame[cell + 1]
            has_twin |= is_live and column.twin_low <= own <= column.twin_high
        for at in range(column.slot, column.slot_end):
            slot = table.slots[table.listed[at]]
            for word in range(table.trees[slot.tree].words):
                admitted = work.admitted[slot.word + word]
                admitted.word = table.trees[slot.tree].word + word
                admitted.leaves = _admitted(table, frame, slot, word)
    for number in range(len(table.trees)):
        tree = table.trees[number]
        for word in range(tree.words):
            live[tree.word + word] = -1
        live[tree.word + tree.words - 1] = ~(-2 << ((tree.leaves - 1) & 63))
    for at in range(len(work.admitted)):
        live[work.admitted[at].word] &= work.admitted[at].leaves


@subroutine
def narrow(table: Table, frame: Longs, feature: int) -> None:
    """After cells of a column were set to `NONE`: chain the rest, and drop the leaves that fail."""
    column, live = table.columns[feature], frame[len(table.cells) :]
    for cell in range(column.end - 1, column.first - 1, -1):
        if frame[cell] != cell:
            frame[cell] = frame[cell + 1]
    for at in range(column.slot, column.slot_end):
        slot = table.slots[table.listed[at]]
        tree = table.trees[slot.tree]
        for word in range(tree.words):
            needy = table.masks[slot.mask + word * (slot.segments + 1) + slot.segments]
            if live[tree.word + word] & needy != 0:
                live[tree.word + word] &= _admitted(table, frame, slot, word)


@subroutine
def _admitted(table: Table, frame: Longs, slot: Records, word: int) -> int:
    """One word of the leaves that some live segment of a slot meets."""
    met, mask = 0, slot.mask + word * (slot.segments + 1) - slot.border
    for border in range(slot.border, slot.border + slot.segments):
        is_live = frame[table.borders[border]] < table.borders[border + 1]
        met |= table.masks[mask + border] & -np.int64(is_live)
    return met


@subroutine
def best_total(table: Table, work: Work, frame: Longs) -> int:
    """The sum of the best live leaves, whose ranks are left in `per_tree`."""
    live, total = frame[len(table.cells) :], 0
    for number in range(len(table.trees)):
        tree, word = table.trees[number], 0
        while live[tree.word + word] == 0:
            word += 1
        work.per_tree[number] = rank = 64 * word + trailing_zeros(live[tree.word + word])
        total += table.leaves[tree.leaf + rank].score
    return total


@subroutine
def add_up(cells: Records, frame: Longs, column: Records) -> tuple[int, int]:
    """Turn a column's changes into levels. Return the first lowest cell and the highest level."""
    cell = lowest = frame[column.first]
    level, least, highest = 0, cells[cell].change, cells[cell].change
    while cell < column.end:
        level += cells[cell].change
        cells[cell].change, cells[cell].level = 0, level
        if level < least:
            lowest, least = cell, level
        highest = max(highest, level)
        cell = frame[cell + 1]
    cells[cell].change = 0
    return lowest, highest

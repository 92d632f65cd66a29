"""The state of a search through a table, and how it is narrowed.

A *frame* is one part of the box, as a row of whole numbers. For each cell of the table it holds
the next live cell of that column, or the end mark: a cell is live if that is itself. Then come
the live leaves: those whose needs some live cell meets, in every column. Cost shifting keeps its
own numbers after those.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from whyproof.model.arrays import Longs
from whyproof.reasons.oracle.boxes import NONE, Records, inner, record
from whyproof.reasons.oracle.table import Table

#: The live cells from `start` up to `end`, which are one `segment`, and an amount of score.
STEP = record("start end segment", "amount")
#: The steps of one slot, from `step` up to `end`. The claims on a column are chained by `next`.
CLAIM = record("tree slot step end next")
#: `change` is zero between uses: amounts are entered as differences, and added up into `level`.
CELL = record(longs="change level left right regret")
#: A column's first claim, its most promising cell, and the least that it costs the best leaves.
CHOICE = record("claim favorite cell", "conflict")
#: The leaves that a point fails in no slot, and in exactly one.
WORD = record(longs="met almost")


class Work(NamedTuple):
    """A stack of frames, with the whole box kept in frame 0, and room for passing results."""

    frames: Longs
    steps: Records
    claims: Records
    cells: Records
    choices: Records
    words: Records
    per_tree: Longs
    per_slot: Longs


def make_work(table: Table, depth: int, extra: int = 0) -> Work:
    """Room to search a table, with `extra` numbers in each frame."""
    words = int(table.trees[-1]["word"] + table.trees[-1]["words"]) if len(table.trees) else 0
    return Work(
        frames=np.empty((depth, len(table.cells) + words + extra), dtype=np.int64),
        steps=np.empty(len(table.borders), dtype=STEP),
        claims=np.empty(len(table.slots), dtype=CLAIM),
        cells=np.zeros(len(table.cells), dtype=CELL),
        choices=np.zeros(len(table.columns), dtype=CHOICE),
        words=np.empty(words, dtype=WORD),
        per_tree=np.empty(len(table.trees), dtype=np.int64),
        per_slot=np.empty(len(table.slots), dtype=np.int64),
    )


@inner
def narrow(table: Table, frame: Longs, feature: int) -> None:
    """After cells of a column were set to `NONE`: chain the rest, and drop the leaves that fail."""
    column, live = table.columns[feature], frame[len(table.cells) :]
    for cell in range(column.end - 1, column.first - 1, -1):
        if frame[cell] != cell:
            frame[cell] = frame[cell + 1]
    for at in range(column.slot, column.slot_end):
        slot = table.slots[table.listed[at]]
        tree, borders, segments = table.trees[slot.tree], table.borders[slot.border :], slot.segments
        for word in range(tree.words):
            masks = table.masks[slot.mask + word * (segments + 1) :]
            if live[tree.word + word] & masks[segments] != 0:
                met = 0
                for segment in range(segments):
                    met |= masks[segment] if frame[borders[segment]] < borders[segment + 1] else 0
                live[tree.word + word] &= met


@inner
def best_leaf(tree: Records, live: Longs) -> int:
    """The rank of a tree's best live leaf."""
    word = 0
    while live[tree.word + word] == 0:
        word += 1
    return 64 * word + trailing_zeros(live[tree.word + word])


@inner
def add_up(cells: Records, frame: Longs, column: Records) -> tuple[int, int]:
    """Turn a column's changes into levels. Return the first lowest cell and the highest level."""
    cell = lowest = frame[column.first]
    level, highest = 0, cells[cell].change
    while cell < column.end:
        level += cells[cell].change
        cells[cell].change, cells[cell].level = 0, level
        if level < cells[lowest].level:
            lowest = cell
        highest = max(highest, level)
        cell = frame[cell + 1]
    cells[cell].change = 0
    return lowest, highest


@inner
def drop_above(table: Table, cells: Records, frame: Longs, feature: int, limit: int) -> None:
    """Remove the cells of a column whose level is above `limit`. One at least must stay."""
    column = table.columns[feature]
    cell = frame[column.first]
    while cell < column.end:
        if cells[cell].level > limit:
            frame[cell] = NONE
        cell = frame[cell + 1]
    narrow(table, frame, feature)

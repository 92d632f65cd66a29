"""A quick search for a high score in a table: move one feature at a time to its best cell.

It proves nothing, and only proposes points.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from whyproof.model.arrays import Longs
from whyproof.reasons.oracle.boxes import Records
from whyproof.reasons.oracle.frames import Work, add_up
from whyproof.reasons.oracle.table import Table
from whyproof.runtime.jit import subroutine

_MOST_SWEEPS = 8


@subroutine
def climb(table: Table, work: Work, frame: Longs, enough: int) -> int:
    """Improve the choices' cells within a frame, up to `enough`. Return their score."""
    score, live = 0, frame[len(table.cells) :]
    for number in range(len(table.slots)):
        slot = table.slots[number]
        work.per_slot[number] = _segment_of(table, slot, work.choices[slot.feature].cell)
    for tree in range(len(table.trees)):
        work.per_tree[tree] = _place(table, work, live, tree)
        score += work.per_tree[tree]
    count, unmoved = len(table.columns), 0
    for turn in range(_MOST_SWEEPS * count):
        if score >= enough or unmoved == count:
            break
        unmoved += 1
        column, choice = table.columns[turn % count], work.choices[turn % count]
        if not column.is_tested or frame[frame[column.first] + 1] == column.end:
            continue
        for at in range(column.slot, column.slot_end):
            _enter_moves(table, work, frame, table.listed[at])
        lowest, _ = add_up(work.cells, frame, column)
        if work.cells[lowest].level < 0:
            choice.cell, unmoved = lowest, 1
            score -= work.cells[lowest].level
            for at in range(column.slot, column.slot_end):
                number = table.listed[at]
                segment = _segment_of(table, table.slots[number], choice.cell)
                if segment != work.per_slot[number]:
                    work.per_slot[number], tree = segment, table.slots[number].tree + 0
                    work.per_tree[tree] = _place(table, work, live, tree)
    return score


@subroutine
def _segment_of(table: Table, slot: Records, cell: int) -> int:
    segment = 0
    for at in range(1, slot.segments):
        segment += table.borders[slot.border + at] <= cell
    return segment


@subroutine
def _place(table: Table, work: Work, live: Longs, number: int) -> int:
    """Note the leaves of a tree that the point meets or misses by one slot. Return its score."""
    tree, rank = table.trees[number], 0
    for word in range(tree.words - 1, -1, -1):
        met, almost = live[tree.word + word], 0
        for at in range(tree.slot, tree.slot_end):
            slot = table.slots[at]
            mask = table.masks[slot.mask + word * (slot.segments + 1) + work.per_slot[at]]
            met, almost = met & mask, (almost & mask) | (met & ~mask)
        work.words[tree.word + word].met, work.words[tree.word + word].almost = met, almost
        if met != 0:
            rank = 64 * word + trailing_zeros(met)
    return table.leaves[tree.leaf + rank].score


@subroutine
def _enter_moves(table: Table, work: Work, frame: Longs, number: int) -> None:
    """Enter what one tree loses in each segment of a slot, with the other features as they are."""
    slot = table.slots[number]
    tree, borders = table.trees[slot.tree], table.borders[slot.border :]
    before = 0
    for segment in range(slot.segments):
        word, met = -1, 0
        while met == 0:
            word += 1
            mask, sets = slot.mask + word * (slot.segments + 1), work.words[tree.word + word]
            others_met = sets.met | (sets.almost & ~table.masks[mask + work.per_slot[number]])
            met = others_met & table.masks[mask + segment]
        leaf = table.leaves[tree.leaf + 64 * word + trailing_zeros(met)]
        loss = work.per_tree[slot.tree] - leaf.score
        work.cells[frame[borders[segment]]].change += loss - before
        before = loss

"""Bounds from each tree's best live leaf.

The best leaves add up to a bound, and its excess over the threshold is the *slack*. For each
feature that a best leaf needs, the tree's *loss* in each segment is how far its best leaf there
falls short. A cell whose losses add up to more than the slack holds no witness, and is dropped.

The least total loss over a feature's cells is its *conflict*, which every point pays. Conflicts of
several features cannot simply be added, since a tree loses only the largest of its losses. So each
feature in turn takes from each tree just the part of its loss that upholds the conflict, and
leaves the rest to later ones: `min(a, cap) + max(b - cap, 0) <= max(a, b)`. These do add up,
like the disjoint cores of a MaxSAT bound.

Every loss is entered one unit too high, so that no conflict at all means that the best leaves
share a point. The slack is raised by one unit per tree to make up for it.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from whyproof.model.arrays import Longs
from whyproof.reasons.oracle.boxes import NONE
from whyproof.reasons.oracle.frames import Work, add_up, best_total, narrow
from whyproof.reasons.oracle.table import Table
from whyproof.runtime.jit import subroutine

#: A round without shares, one that takes them, and one that tries each cell on what is left.
_ALONE, _SHARING, _ROUNDS = 0, 1, 3


@subroutine
def probe(table: Table, work: Work, frame: Longs, threshold: int) -> bool:
    """Drop hopeless cells for as long as there are any. False if the whole frame is hopeless."""
    has_dropped = True
    while has_dropped:
        slack = best_total(table, work, frame) - threshold
        if slack < 0:
            return False
        _gather_losses(table, work, frame)
        slack, conflicts, has_dropped = slack + len(table.trees), 0, False
        for turn in range(_ROUNDS):
            for feature in range(len(table.columns)):
                choice = work.choices[feature]
                if choice.claim == NONE or (turn == _SHARING and choice.conflict == 0):
                    continue
                enter_losses(work, choice.claim)
                lowest, highest = add_up(work.cells, frame, table.columns[feature])
                conflict = work.cells[lowest].level
                if conflict > slack:
                    return False
                if turn == _ALONE:
                    choice.conflict, choice.cell, conflicts = conflict, lowest, conflicts + conflict
                if highest > slack:
                    _drop_above(table, work, frame, feature, slack)
                    has_dropped, choice.claim = True, NONE
                elif turn == _SHARING and conflict > 0:
                    _take_shares(work, frame, choice.claim, conflict)
                    slack -= conflict
            if has_dropped or 2 * conflicts < slack:  # sharing could not come near the slack
                break
    return True


@subroutine
def _drop_above(table: Table, work: Work, frame: Longs, feature: int, limit: int) -> None:
    """Remove the cells of a column whose level is above `limit`."""
    cell = frame[table.columns[feature].first]
    while cell < table.columns[feature].end:
        if work.cells[cell].level > limit:
            frame[cell] = NONE
        cell = frame[cell + 1]
    narrow(table, frame, feature)


@subroutine
def _gather_losses(table: Table, work: Work, frame: Longs) -> None:
    """List the losses of the best leaves, whose ranks are in `per_tree`, as claims."""
    live, steps, claims = frame[len(table.cells) :], 0, 0
    for feature in range(len(table.columns)):
        work.choices[feature].claim, work.choices[feature].conflict = NONE, 0
    for number in range(len(table.trees)):
        tree, rank = table.trees[number], work.per_tree[number]
        work.per_tree[number] = 0  # from here on: the part of its losses that is taken
        best = table.leaves[tree.leaf + rank]
        for need in range(best.need, table.leaves[tree.leaf + rank + 1].need):
            slot, first_step = table.slots[table.needs[need]], steps
            borders, stride = table.borders[slot.border :], slot.segments + 1
            end = frame[borders[0]]
            for segment in range(slot.segments):
                start, end, word = end, frame[borders[segment + 1]], rank >> 6
                met = table.masks[slot.mask + word * stride + segment]
                if start == end or (met >> (rank & 63)) & 1:
                    continue
                met &= live[tree.word + word]
                while met == 0:
                    word += 1
                    met = table.masks[slot.mask + word * stride + segment] & live[tree.word + word]
                other = table.leaves[tree.leaf + 64 * word + trailing_zeros(met)]
                step = work.steps[steps]
                step.start, step.end, step.loss = start, end, best.score - other.score + 1
                steps += 1
            if steps > first_step:
                claim, choice = work.claims[claims], work.choices[slot.feature]
                claim.tree, claim.step, claim.end = number, first_step, steps
                claim.next, choice.claim = choice.claim, claims
                claims += 1


@subroutine
def enter_losses(work: Work, number: int) -> None:
    """Enter a chain of claims into the cells' changes, less what is taken from each tree."""
    while number != NONE:
        claim = work.claims[number]
        for at in range(claim.step, claim.end):
            step = work.steps[at]
            loss = max(step.loss - work.per_tree[claim.tree], 0)
            work.cells[step.start].change += loss
            work.cells[step.end].change -= loss
        number = claim.next


@subroutine
def _take_shares(work: Work, frame: Longs, number: int, conflict: int) -> None:
    """Cap each tree's losses as low as keeps every level at `conflict`, and take that much."""
    while number != NONE:
        claim, cap = work.claims[number], 0
        taken = work.per_tree[claim.tree]
        for at in range(claim.step, claim.end):
            step = work.steps[at]
            cell = step.start + 0
            while cell < step.end and step.loss - taken > cap:
                cap = max(cap, step.loss - taken - (work.cells[cell].level - conflict))
                cell = frame[cell + 1]
        for at in range(claim.step, claim.end):
            step = work.steps[at]
            cell, released = step.start + 0, step.loss - taken - cap
            while cell < step.end and released > 0:
                work.cells[cell].level -= released
                cell = frame[cell + 1]
        work.per_tree[claim.tree] += cap
        number = claim.next

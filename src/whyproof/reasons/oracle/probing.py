"""Bounds from each tree's best live leaf, and the choice of where to branch.

The best leaves add up to a bound, and its excess over the threshold is the *slack*. For each
feature that a best leaf needs, the tree's *loss* in each segment is how far its best leaf there
falls short. A cell whose losses add up to more than the slack holds no witness, and is dropped.

The least total loss over a feature's cells is its *conflict*, which every point pays. Conflicts of
several features cannot simply be added, since a tree loses only the largest of its losses. So each
feature in turn takes from each tree just the part of its loss that upholds the conflict, and
leaves the rest to later ones: `min(a, cap) + max(b - cap, 0) <= max(a, b)`. These do add up.

Every loss is entered one unit too high, so that no conflict at all means that the best leaves
share a point. The slack is raised by one unit per tree to make up for it.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros

from whyproof.model.arrays import Longs
from whyproof.reasons.oracle.boxes import NONE, Records, inner
from whyproof.reasons.oracle.frames import Work, add_up, best_leaf, drop_above
from whyproof.reasons.oracle.table import Table


@inner
def probe(table: Table, work: Work, frame: Longs, threshold: int, rounds: int) -> int:
    """Drop hopeless cells until none is left. Return the slack, or `NONE` if all is hopeless."""
    while True:
        slack = _gather_losses(table, work, frame, threshold)
        if slack < 0:
            return NONE
        left, conflicts, has_dropped = slack + len(table.trees), 0, False
        for sharing in range(rounds):
            for feature in range(len(table.columns)):
                choice, column = work.choices[feature], table.columns[feature]
                if choice.claim == NONE or (sharing == 1 and choice.conflict == 0):
                    continue
                _enter_losses(work, choice.claim)
                lowest, highest = add_up(work.cells, frame, column)
                conflict = work.cells[lowest].level
                if sharing == 0:
                    choice.conflict, choice.favorite = conflict, lowest
                    conflicts += conflict
                if conflict > left:
                    return NONE
                if highest > left:
                    drop_above(table, work.cells, frame, feature, left)
                    has_dropped, choice.claim = True, NONE
                elif sharing == 1 and conflict > 0:
                    _take_shares(work, frame, choice.claim, conflict)
                    left -= conflict
            if has_dropped or 2 * conflicts < slack:
                break
        if not has_dropped:
            return slack


@inner
def _gather_losses(table: Table, work: Work, frame: Longs, threshold: int) -> int:
    """List the losses of the best leaves as claims. Return the slack."""
    live, slack, steps, claims = frame[len(table.cells) :], -threshold, 0, 0
    for number in range(len(table.trees)):
        work.per_tree[number] = best_leaf(table.trees[number], live)
        slack += table.leaves[table.trees[number].leaf + work.per_tree[number]].score
    if slack < 0:
        return slack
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
                step.start, step.end, step.amount = start, end, best.score - other.score + 1
                steps += 1
            if steps > first_step:
                claim, choice = work.claims[claims], work.choices[slot.feature]
                claim.tree, claim.step, claim.end = number, first_step, steps
                claim.next, choice.claim = choice.claim, claims
                claims += 1
    return slack


@inner
def _enter_losses(work: Work, number: int) -> None:
    while number != NONE:
        claim = work.claims[number]
        for at in range(claim.step, claim.end):
            step = work.steps[at]
            loss = max(step.amount - work.per_tree[claim.tree], 0)
            work.cells[step.start].change += loss
            work.cells[step.end].change -= loss
        number = claim.next


@inner
def _take_shares(work: Work, frame: Longs, number: int, conflict: int) -> None:
    """Cap each tree's losses as low as keeps every level at `conflict`, and take that much."""
    while number != NONE:
        claim, cap = work.claims[number], 0
        taken = work.per_tree[claim.tree]
        for at in range(claim.step, claim.end):
            step = work.steps[at]
            cell = step.start + 0
            while cell < step.end and step.amount - taken > cap:
                cap = max(cap, step.amount - taken - (work.cells[cell].level - conflict))
                cell = frame[cell + 1]
        for at in range(claim.step, claim.end):
            step = work.steps[at]
            cell, released = step.start + 0, step.amount - taken - cap
            while cell < step.end and released > 0:
                work.cells[cell].level -= released
                cell = frame[cell + 1]
        work.per_tree[claim.tree] += cap
        number = claim.next


@inner
def choose_branch(
    table: Table, work: Work, frame: Longs, nudge: int, doubt: float
) -> tuple[int, int, int]:
    """After `probe`: a feature and the run of its cells to try first, or `NONE` without conflict.

    The best split has the largest product of what its two sides lose. A best leaf that gives way
    to an equal one counts as `nudge`. Under cost shifting, a split counts for less when one side
    trails by much more than `doubt`.
    """
    best, chosen = -1.0, (NONE + 0, 0, 0)
    for feature in range(len(table.columns)):
        choice, column = work.choices[feature], table.columns[feature]
        if choice.conflict == 0:
            continue
        first = frame[column.first + 1]
        if column.ordered and frame[first + 1] < column.end:
            merit, cut, is_left_better = _best_cut(work, frame, column, choice.claim, nudge, doubt)
            run = (first, cut) if is_left_better else (cut, column.end + 0)
            if frame[column.first] == column.first and merit > best:  # settle missing first
                is_favorite = choice.favorite == column.first
                run = (column.first + 0, first) if is_favorite else (first, column.end + 0)
        else:
            merit = _merit_of_singles(work, frame, column, choice, nudge, doubt)
            run = (choice.favorite + 0, choice.favorite + 1)
        if merit > best:
            best, chosen = merit, (feature, run[0], run[1])
    return chosen


@inner
def _best_cut(
    work: Work, frame: Longs, column: Records, number: int, nudge: int, doubt: float
) -> tuple[float, int, bool]:
    """The merit of a column's best cut, the first cell to its right, and which side loses less."""
    cells, first = work.cells, frame[column.first + 1]
    for cell in range(first, column.end + 1):
        cells[cell].left = cells[cell].right = 0
    while number != NONE:
        # A side loses the least of its segments, and nothing once it holds one without a step.
        claim, loss, reached = work.claims[number], 0, first
        for at in range(claim.step, claim.end):
            step = work.steps[at]
            if step.start == reached:
                lower = step.amount + nudge if loss == 0 else min(loss, step.amount + nudge)
                cells[reached].left += lower - loss
                loss, reached = lower, step.end
        cells[reached].left -= loss
        loss, reached = 0, column.end
        for at in range(claim.end - 1, claim.step - 1, -1):
            step = work.steps[at]
            if step.end == reached and step.start >= first:
                lower = step.amount + nudge if loss == 0 else min(loss, step.amount + nudge)
                cells[reached].right += loss - lower
                loss, reached = lower, step.start
        cells[reached].right += loss
        number = claim.next
    regret = cells[first].regret + (1 << 60)
    for cell in range(column.end - 1, first - 1, -1):
        regret = cells[cell].level = min(regret, cells[cell].regret) if frame[cell] == cell else regret
    best, left, right, regret = (-1.0, 0, False), cells[first].left, cells[first].right, cells[first].regret
    cell = frame[first + 1]
    while cell < column.end:
        right += cells[cell].right
        lead = cells[cell].level - regret
        merit = (left + 0.5 * nudge) * (right + 0.5 * nudge) / (1 + abs(lead) / doubt) ** 2
        if merit > best[0]:
            best = merit, cell, lead > 0 if lead != 0 else left < right
        left, regret = left + cells[cell].left, min(regret, cells[cell].regret)
        cell = frame[cell + 1]
    return best


@inner
def _merit_of_singles(
    work: Work, frame: Longs, column: Records, choice: Records, nudge: int, doubt: float
) -> float:
    """The merit of trying a column's cells one by one, on the scale of a cut's."""
    number, total, count, lead = choice.claim, 0.0, 0, 1 << 60
    while number != NONE:
        claim = work.claims[number]
        for at in range(claim.step, claim.end):
            work.cells[work.steps[at].start].change += work.steps[at].amount + nudge
            work.cells[work.steps[at].end].change -= work.steps[at].amount + nudge
        number = claim.next
    lowest, _ = add_up(work.cells, frame, column)
    cell = frame[column.first]
    while cell < column.end:
        total, count = total + work.cells[cell].level, count + 1
        if cell != choice.favorite:
            lead = min(lead, work.cells[cell].regret)
        cell = frame[cell + 1]
    least = work.cells[lowest].level
    others = (total - least) / (count - 1)
    return (least + 0.5 * nudge) * (others + 0.5 * nudge) / math.log2(count) / (1 + lead / doubt) ** 2

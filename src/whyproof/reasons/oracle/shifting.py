"""Cost shifting: a much tighter bound for many small trees.

For one feature, take each tree's best leaf in every cell, and add these up over the trees. Then
move score between the trees so that each has an equal share of that total, cell by cell. What is
moved adds up to nothing in every cell, so no point's total falls, but trees that disagreed about
the feature now agree, and the sum of their best leaves drops. A leaf takes the most that any of
its cells is given, and shares are rounded up, so the sum stays a bound. Going round the features
is coordinate descent on the dual of a linear relaxation, as in "Fixing Max-Product: Convergent
Message Passing Algorithms for MAP LP-Relaxations".

A frame keeps the shifted score of each leaf, what each need has added to it, a bound on each
tree's best leaf, and for each feature the part of its shifts that is common to whole trees. All
stay valid as the frame narrows, so a branch starts from its parent's shifts.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from whyproof.model.arrays import Longs
from whyproof.reasons.oracle.boxes import NONE, Records, inner
from whyproof.reasons.oracle.frames import Work, add_up, drop_above
from whyproof.reasons.oracle.table import Table

#: Below every score.
_NOTHING = -(1 << 61)
#: A feature that has shifted this much is left alone, so that nothing can overflow.
_MOST_SHIFTED = 1 << 48


def shift_room(table: Table) -> int:
    """The numbers that shifting adds to a frame."""
    return len(table.leaves) + len(table.needs) + len(table.trees) + len(table.columns)


@inner
def _parts(table: Table, work: Work, frame: Longs) -> tuple[Longs, Longs, Longs, Longs]:
    """A frame's scores of leaves, shifts of needs, tops of trees, and common shifts."""
    scores = len(table.cells) + len(work.words)
    shifts = scores + len(table.leaves)
    tops = shifts + len(table.needs)
    return frame[scores:], frame[shifts:], frame[tops:], frame[tops + len(table.trees) :]


@inner
def start_shifts(table: Table, work: Work, frame: Longs) -> None:
    """Begin with nothing shifted."""
    scores, _, tops, _ = _parts(table, work, frame)
    for at in range(len(scores)):
        scores[at] = table.leaves[at].score if at < len(table.leaves) - 1 else 0
    for tree in range(len(table.trees)):
        tops[tree] = scores[table.trees[tree].leaf]


@inner
def shift(table: Table, work: Work, frame: Longs, threshold: int, patience: float) -> int:
    """Shift while it pays, and drop hopeless cells. Return the slack: negative if all is."""
    _, _, tops, _ = _parts(table, work, frame)
    slack = -threshold
    for at in range(len(tops)):  # with the common shifts, which follow them
        slack += tops[at]
    for sweep in range(40):
        before = slack
        for feature in range(len(table.columns)):
            if table.columns[feature].is_tested:
                slack = _shift_feature(table, work, frame, feature, slack)
                if slack < 0:
                    return NONE
        if sweep > 0 and (before - slack) * patience <= slack:
            break
    return slack


@inner
def _shift_feature(table: Table, work: Work, frame: Longs, feature: int, slack: int) -> int:
    column, cells = table.columns[feature], work.cells
    _, _, tops, common = _parts(table, work, frame)
    first = frame[column.first]
    is_fixed = frame[first + 1] == column.end
    if (is_fixed and common[feature] == 0) or abs(common[feature]) > _MOST_SHIFTED:
        cells[first].regret = 0
        return slack
    slack -= common[feature]
    common[feature] = steps = claims = 0
    for at in range(column.slot, column.slot_end):
        slot = table.slots[table.listed[at]]
        end, top, has_say = _withdraw(table, work, frame, slot, steps)
        slack += top - tops[slot.tree]
        tops[slot.tree] = top
        if has_say:
            claim = work.claims[claims]
            claim.slot, claim.step, claim.end = table.listed[at], steps, end
            for number in range(steps, end):
                step = work.steps[number]
                cells[step.start].change += top - step.amount
                cells[step.end].change -= top - step.amount
            steps, claims = end, claims + 1
    lowest, highest = add_up(cells, frame, column)
    conflict = cells[lowest].level
    if conflict > slack:
        return NONE
    work.choices[feature].cell = lowest
    _tabulate_regrets(cells, frame, column, conflict)
    for number in range(claims):
        common[feature] += _deposit(table, work, frame, work.claims[number], claims, tops)
    common[feature] -= conflict
    if highest > slack:
        drop_above(table, cells, frame, feature, slack)
    return slack - conflict


@inner
def _withdraw(
    table: Table, work: Work, frame: Longs, slot: Records, steps: int
) -> tuple[int, int, bool]:
    """Undo a slot's shifts, and list the best leaf of each live segment as steps.

    Returns the end of the steps, the best of all, and whether the feature matters to the tree.
    """
    scores, shifts, _, _ = _parts(table, work, frame)
    tree, live, borders = table.trees[slot.tree], frame[len(table.cells) :], table.borders[slot.border :]
    last, end = steps, frame[borders[0]]
    for segment in range(slot.segments):
        step = work.steps[last]
        step.start, step.segment, step.amount = end, segment, _NOTHING
        step.end = end = frame[borders[segment + 1]]
        last += step.start < end
    need, anywhere, has_say = slot.need + 0, _NOTHING, False
    for word in range(tree.words):
        masks, own = table.masks[slot.mask + word * (slot.segments + 1) :], scores[tree.leaf + 64 * word :]
        needy, alive = masks[slot.segments], live[tree.word + word]
        rest = alive & ~needy
        while rest != 0:
            anywhere = max(anywhere, own[trailing_zeros(rest)])
            rest &= rest - 1
        while needy != 0:
            rank = trailing_zeros(needy)
            needy &= needy - 1
            if (alive >> rank) & 1:
                score = own[rank] = own[rank] - shifts[need]
                shifts[need] = 0
                for at in range(steps, last):
                    step = work.steps[at]
                    is_met = (masks[step.segment] >> rank) & 1 != 0
                    step.amount = max(step.amount, score if is_met else _NOTHING)
                    has_say |= not is_met
            need += 1
    top = anywhere
    for at in range(steps, last):
        work.steps[at].amount = max(work.steps[at].amount, anywhere)
        top = max(top, work.steps[at].amount)
    return last, top, has_say


@inner
def _tabulate_regrets(cells: Records, frame: Longs, column: Records, conflict: int) -> None:
    """How far each live cell trails the best, and the least of that before it and from it on."""
    least = -_NOTHING
    for cell in range(column.first, column.end + 1):
        cells[cell].left = least
        if frame[cell] == cell and cell < column.end:
            cells[cell].regret = cells[cell].level - conflict
            least = min(least, cells[cell].regret)
    least = -_NOTHING
    for cell in range(column.end - 1, column.first - 1, -1):
        if frame[cell] == cell:
            least = cells[cell].right = min(least, cells[cell].regret)


@inner
def _deposit(table: Table, work: Work, frame: Longs, claim: Records, sharers: int, tops: Longs) -> int:
    """Give one slot its share. Return the part that all of its tree's leaves get alike."""
    scores, shifts, _, _ = _parts(table, work, frame)
    slot, cells, alike = table.slots[claim.slot], work.cells, _NOTHING
    tree, live = table.trees[slot.tree], frame[len(table.cells) :]
    for at in range(claim.step, claim.end):
        step = work.steps[at]
        regret = cells[step.end].left if at == claim.step else cells[step.start].right
        if claim.step < at < claim.end - 1:
            cell, regret = step.start + 0, -_NOTHING
            while cell < step.end:
                regret, cell = min(regret, cells[cell].regret), frame[cell + 1]
        step.amount = tops[slot.tree] - step.amount - regret // sharers
        alike = max(alike, step.amount)
    need = slot.need + 0
    for word in range(tree.words):
        masks = table.masks[slot.mask + word * (slot.segments + 1) :]
        needy = masks[slot.segments]
        while needy != 0:
            rank = trailing_zeros(needy)
            needy &= needy - 1
            if (live[tree.word + word] >> rank) & 1:
                given = _NOTHING
                for at in range(claim.step, claim.end):
                    step = work.steps[at]
                    given = max(given, step.amount if (masks[step.segment] >> rank) & 1 else _NOTHING)
                shifts[need] = given - alike
                scores[tree.leaf + 64 * word + rank] += given - alike
            need += 1
    tops[slot.tree] -= alike
    return alike

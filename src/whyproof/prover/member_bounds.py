"""The bound of the branch and bound for a combination, whose members count through curves.

**Problem.** A point reaches the objective if the members' *worths* add up to more than a floor. A
member's worth is a table of its own score, which never falls. No one weighted sum of all leaves
bounds that well: three folds at 0.84 outvote two at 0, however low the margins of those two are.

**Idea.** `bounding` is run for each member's trees apart, and the members meet in the tables.

1. No member beats its best live leaves. If their worths fall short, the part is hopeless.
2. A cell is dropped if the worths fall short after each member's loss in that cell.
3. Each member's least losses lower its own bound, and step 2 runs on what is left.

That treats the members as if each could choose its own point. But once their bounds are near the
floor, none can lose much, and over so short a stretch the tables are nearly straight. That gives a
threshold for the total score of this part, with which `bounding` runs on all trees together.

A *ceiling* is a score for each member, such that no witness stays at or below all of them. The
prover adds one where a point passes the tables and fails its replay, as at a tie.

**Cost.** A part takes two to three times as long as for a plain sum of the same trees.
"""

from typing import NamedTuple

from whyproof.model.arrays import Floats, Longs
from whyproof.prover.bounding import enter_losses, gather_losses, take_shares, tighten
from whyproof.prover.box import NONE
from whyproof.prover.hill_climbing import HillClimber
from whyproof.prover.leaf_masks import LeafMasks
from whyproof.prover.workspace import Workspace, add_up, narrow, upper_bound
from whyproof.runtime.jit import Records, int64, record, subroutine

#: A member's entries in the tables, and where its trees end among the climber's and in the masks.
#: Its other trees add up to `constant` in the box. `bound` is scratch: the most that it can score.
MEMBER = record("knot knot_end scored_end tree tree_end", "constant bound")
#: The rounds, as in `bounding`.
_ALONE, _SHARING, _LEFT_OVER = range(3)
#: A threshold is lowered by this share of its distance from the bounds, for its own rounding.
_ROUNDING = 1e-6


class MemberArrays(NamedTuple):
    """The members as kernels take them.

    Attributes
    ----------
    knots, worths
        A score is worth at most the entry of the first of its member's knots that it does not pass.
    ceilings
        Shape (ceilings, members).
    chains, totals
        Scratch: the first curve of each feature and member, and a total worth for each cell.
    """

    members: Records
    knots: Longs
    worths: Floats
    floor: float
    ceilings: Longs
    chains: Longs
    totals: Floats


@subroutine
def climber_reaches(tables: MemberArrays, climber: HillClimber) -> bool:
    """Whether the climber's point reaches the objective."""
    tree = 0
    for number in range(len(tables.members)):
        member = tables.members[number]
        member.bound = 0
        while tree < member.scored_end:
            member.bound += climber.scores.best[climber.leaves[tree]]
            tree += 1
    return _bounds_reach(tables)


@subroutine
def tighten_members(
    masks: LeafMasks, work: Workspace, part: Longs, threshold: int, tables: MemberArrays
) -> bool:
    """As `tighten`, which also ends it."""
    has_dropped = True
    while has_dropped:
        upper_bound(masks, work, part)
        if not _best_leaves_reach(masks, work, tables):
            return False
        gather_losses(masks, work, part)
        _part_chains(masks, work, tables)
        has_dropped = False
        for turn in range(_LEFT_OVER + 1):
            for feature in range(len(masks.columns)):
                if work.choices[feature].curve == NONE:
                    continue
                kept, dropped = _weigh_cells(masks, work, part, tables, feature, turn == _SHARING)
                if kept == 0:
                    return False
                if dropped > 0:
                    narrow(masks, part, feature)
                    has_dropped, work.choices[feature].curve = True, NONE
            if not _bounds_reach(tables):
                return False
    if not tighten(masks, work, part, max(threshold, _least_total(tables, threshold))):
        return False
    return _best_leaves_reach(masks, work, tables)


@subroutine
def _entry(tables: MemberArrays, member: Records, score: int) -> int:
    low, high = int64(member.knot), int64(member.knot_end - 1)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if tables.knots[middle] < score else (low, middle)
    return low


@subroutine
def _total_worth(tables: MemberArrays) -> float:
    total = 0.0
    for number in range(len(tables.members)):
        member = tables.members[number]
        total += tables.worths[_entry(tables, member, member.bound)]
    return total


@subroutine
def _bounds_reach(tables: MemberArrays) -> bool:
    for ceiling in range(len(tables.ceilings)):
        is_below = True
        for number in range(len(tables.members)):
            is_below &= tables.members[number].bound <= tables.ceilings[ceiling, number]
        if is_below:
            return False
    return _total_worth(tables) > tables.floor


@subroutine
def _best_leaves_reach(masks: LeafMasks, work: Workspace, tables: MemberArrays) -> bool:
    """Make each bound the best leaves, whose ranks `upper_bound` has noted, and test them."""
    for number in range(len(tables.members)):
        member = tables.members[number]
        member.bound = member.constant
        for tree in range(member.tree, member.tree_end):
            member.bound += masks.leaves[masks.trees[tree].leaf + work.best_rank[tree]].score
    return _bounds_reach(tables)


@subroutine
def _part_chains(masks: LeafMasks, work: Workspace, tables: MemberArrays) -> None:
    """Cut each feature's chain of curves, which runs from the last tree on, into one per member."""
    for number in range(len(tables.members)):
        member = tables.members[number]
        member.bound += member.tree_end - member.tree  # every loss is entered one unit too high
    for feature in range(len(masks.columns)):
        at = int64(work.choices[feature].curve)
        for number in range(len(tables.members) - 1, -1, -1):
            tables.chains[feature, number], last = NONE, int64(NONE)
            while at != NONE and work.curves[at].tree >= tables.members[number].tree:
                if last == NONE:
                    tables.chains[feature, number] = at
                last, at = at, int64(work.curves[at].next)
            if last != NONE:
                work.curves[last].next = NONE


@subroutine
def _weigh_cells(
    masks: LeafMasks, work: Workspace, part: Longs, tables: MemberArrays, feature: int, shares: bool
) -> tuple[int, int]:
    """Mark a feature's cells in which the worths fall short. Count the others, and those.

    With `shares`, each member's least loss is taken from its bound.
    """
    column, total = masks.columns[feature], _total_worth(tables)
    for cell in range(column.first, column.end):
        tables.totals[cell] = total
    for number in range(len(tables.members)):
        member, chain = tables.members[number], tables.chains[feature, number]
        if chain == NONE:
            continue
        enter_losses(work, chain)
        least_loss = work.cells[add_up(work.cells, part, column)[0]].loss
        best = tables.worths[_entry(tables, member, member.bound)]
        cell, loss, change = part[column.first], 0, 0.0
        while cell < column.end:
            if work.cells[cell].loss != loss:
                loss = work.cells[cell].loss
                change = tables.worths[_entry(tables, member, member.bound - loss)] - best
            tables.totals[cell] += change
            cell = part[cell + 1]
        if shares and least_loss > 0:
            take_shares(work, part, chain, least_loss)
            member.bound -= least_loss
    kept, dropped, cell = 0, 0, part[column.first]
    while cell < column.end:
        if tables.totals[cell] > tables.floor:
            kept += 1
        else:
            part[cell], dropped = NONE, dropped + 1
        cell = part[cell + 1]
    return kept, dropped


@subroutine
def _least_total(tables: MemberArrays, otherwise: int) -> int:
    """A total score that every point within the bounds needs to reach the floor.

    Together the members may lose less than the `spare` worth. For any rate r, a member that falls
    by d loses at least r d - e, where its excess e is found by a pass over its table. So all of
    them fall by at most (spare + the excesses) / r.
    """
    spare, total, farthest, all_falls = _total_worth(tables) - tables.floor, 0, 1, 0
    for number in range(len(tables.members)):
        member = tables.members[number]
        at = _entry(tables, member, member.bound)
        least = tables.worths[at] - spare
        if tables.worths[member.knot] >= least:
            return otherwise
        while tables.worths[at] >= least:
            at -= 1
        fall = member.bound - tables.knots[at]
        total, farthest, all_falls = total + member.bound, max(farthest, fall), all_falls + fall
    rate, allowed = spare / farthest, spare
    for number in range(len(tables.members)):
        member = tables.members[number]
        at = _entry(tables, member, member.bound)
        best, excess = tables.worths[at], 0.0
        while tables.worths[at] >= best - spare:
            fall = member.bound - tables.knots[at - 1]
            excess, at = max(excess, rate * fall - (best - tables.worths[at])), at - 1
        allowed += excess
    return total - int64(min(allowed / rate, all_falls) * (1 + _ROUNDING)) - 1

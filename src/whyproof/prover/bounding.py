"""The bound of the branch and bound: whether any point of a part can reach the threshold.

A point's score is a sum of one leaf per tree. A *part* is a smaller box, and a cell or a leaf is
*live* while it is still possible there. The bound has three steps, each stronger than the one
before.

1. **Best leaves.** No point beats the sum of each tree's best live leaf. What that sum exceeds the
   threshold by is the *slack*. If it is negative, the part is hopeless.

2. **One feature at a time.** The best leaves often disagree: one requires `x <= 3`, another `x >
   3`. Put `x` in some cell. A tree's *loss* there is how far its best leaf that allows the cell
   falls short of its best leaf. Every point with that cell scores at most the sum of step 1 less
   all the trees' losses. So a cell whose losses add up to more than the slack is dropped, which may
   kill leaves and start step 1 again.

3. **Features together.** Whichever cell a feature takes, it costs at least its *least loss*. Least
   losses of two features cannot simply be added, because a tree that loses a for one and b for the
   other loses only max(a, b) for certain. So each feature in turn uses up only as much of each
   tree's loss, its cap, as it needs to keep its least loss, and later features see the rest. Since
   min(a, cap) + max(b - cap, 0) <= max(a, b), these least losses do add up, like the disjoint cores
   of a MaxSAT bound. If a tree loses 5 for x and 4 for y, and x needs only 3 of it, y still sees 1.
   The slack shrinks by each least loss, and step 2 then runs again on what is left.

For example, take four trees and the threshold 9:

    x <= 3 ? 4 : 0      x <= 3 ? 0 : 3      y <= 1 ? 2 : 0      y <= 1 ? 0 : 2

The best leaves add up to 11, so the slack is 2. The cells of x lose 3 and 4, both more than the
slack, and step 2 refutes the part. For the threshold 7 the slack is 4 and no cell is dropped, but
the least losses of x and y, 3 and 2, come from different trees. They add up to 5, and step 3
refutes it. The true maximum is 6.

Where a cell rules out a tree's best leaf, the loss is entered one unit too high, so that even a tie
counts. No least loss in any feature then means that the best leaves share a point, which reaches
the bound. The slack is raised by one unit per tree to make up for it. The example leaves this out,
because real scores are about 2^44 units.

In the code, a feature's cells are a *column*, and the cells that one tree cannot tell apart are a
*segment* (see `leaf_masks`). A tree's losses in one feature are a *curve* (see `workspace`). A pass
costs a step for each segment of each feature on the way to a best leaf. Step 1 is the bound of
"Versatile Verification of Tree Ensembles".
"""

from whyproof.model.arrays import Longs
from whyproof.prover.box import NONE
from whyproof.prover.leaf_masks import LeafMasks
from whyproof.prover.workspace import Workspace, add_up, narrow, upper_bound
from whyproof.runtime.jit import lowest_bit, subroutine

#: The rounds: step 2 for each feature alone, then step 3, then step 2 on what step 3 has left.
_ALONE, _SHARING, _LEFT_OVER = range(3)
#: Step 3 is skipped unless this many times the least losses reach the slack. It affects only speed.
_WORTH_SHARING = 4


@subroutine
def tighten(masks: LeafMasks, work: Workspace, part: Longs, threshold: int) -> bool:
    """Drop hopeless cells for as long as there are any. False if the whole part is hopeless."""
    has_dropped = True
    while has_dropped:
        slack = upper_bound(masks, work, part) - threshold
        if slack < 0:
            return False
        gather_losses(masks, work, part)
        slack, least_losses, has_dropped = slack + len(masks.trees), 0, False
        for turn in range(_LEFT_OVER + 1):
            for feature in range(len(masks.columns)):
                choice = work.choices[feature]
                if choice.curve == NONE or (turn == _SHARING and choice.least_loss == 0):
                    continue
                enter_losses(work, choice.curve)
                lowest, highest = add_up(work.cells, part, masks.columns[feature])
                least_loss = work.cells[lowest].loss
                if least_loss > slack:
                    return False
                if turn == _ALONE:
                    choice.least_loss, choice.cell = least_loss, lowest
                    least_losses += least_loss
                if highest > slack:
                    _drop_above(masks, work, part, feature, slack)
                    has_dropped, choice.curve = True, NONE
                elif turn == _SHARING and least_loss > 0:
                    take_shares(work, part, choice.curve, least_loss)
                    slack -= least_loss
            if _WORTH_SHARING * least_losses < slack:
                break
    return True


@subroutine
def _drop_above(masks: LeafMasks, work: Workspace, part: Longs, feature: int, limit: int) -> None:
    """Remove the cells of a column whose loss is above `limit`."""
    cell = part[masks.columns[feature].first]
    while cell < masks.columns[feature].end:
        if work.cells[cell].loss > limit:
            part[cell] = NONE
        cell = part[cell + 1]  # the next live cell
    narrow(masks, part, feature)


@subroutine
def gather_losses(masks: LeafMasks, work: Workspace, part: Longs) -> None:
    """List the losses of the best leaves, whose ranks `upper_bound` has noted, as curves."""
    live, steps, curves = part[len(masks.cells) :], 0, 0
    is_settled = part[len(part) - len(masks.trees) :]
    for feature in range(len(masks.columns)):
        work.choices[feature].curve, work.choices[feature].least_loss = NONE, 0
    for number in range(len(masks.trees)):
        tree, rank = masks.trees[number], work.best_rank[number]
        work.used_loss[number] = 0
        if is_settled[number]:
            continue
        best, first_curve = masks.leaves[tree.leaf + rank], curves
        for entry in range(best.required, masks.leaves[tree.leaf + rank + 1].required):
            pair, first_step = masks.pairs[masks.required[entry]], steps
            borders, stride = masks.borders[pair.border :], pair.segments + 1
            end = part[borders[0]]
            for segment in range(pair.segments):
                start, end, word = end, part[borders[segment + 1]], rank >> 6
                met = masks.bits[pair.mask + word * stride + segment]
                if start == end or (met >> (rank & 63)) & 1:
                    continue
                met &= live[tree.word + word]
                while met == 0:  # it ends, because the worst leaf is in every mask
                    word += 1
                    met = masks.bits[pair.mask + word * stride + segment] & live[tree.word + word]
                other = masks.leaves[tree.leaf + 64 * word + lowest_bit(met)]
                step = work.steps[steps]
                step.start, step.end, step.loss = start, end, best.score - other.score + 1
                steps += 1
            if steps > first_step:
                curve, choice = work.curves[curves], work.choices[pair.feature]
                curve.tree, curve.step, curve.end = number, first_step, steps
                curve.next, choice.curve = choice.curve, curves
                curves += 1
        is_settled[number] = curves == first_curve


@subroutine
def enter_losses(work: Workspace, number: int) -> None:
    """Enter a chain of curves into the cells' changes, less what is used up of each tree."""
    while number != NONE:
        curve = work.curves[number]
        for at in range(curve.step, curve.end):
            step = work.steps[at]
            loss = max(step.loss - work.used_loss[curve.tree], 0)
            work.cells[step.start].change += loss
            work.cells[step.end].change -= loss
        number = curve.next


@subroutine
def take_shares(work: Workspace, part: Longs, number: int, least_loss: int) -> None:
    """Charge a feature's least loss to its trees, each as little as possible.

    A tree's `cap` is the lowest height at which its curve can be cut off without any cell's total
    falling below `least_loss`. That much of the tree's loss is used up, and the rest stays for
    later features.
    """
    while number != NONE:
        curve, cap = work.curves[number], 0
        taken = work.used_loss[curve.tree]
        for at in range(curve.step, curve.end):
            step = work.steps[at]
            cell = step.start
            while cell < step.end and step.loss - taken > cap:
                cap = max(cap, step.loss - taken - (work.cells[cell].loss - least_loss))
                cell = part[cell + 1]
        for at in range(curve.step, curve.end):
            step = work.steps[at]
            cell, released = step.start, step.loss - taken - cap
            while cell < step.end and released > 0:
                work.cells[cell].loss -= released
                cell = part[cell + 1]
        work.used_loss[curve.tree] += cap
        number = curve.next

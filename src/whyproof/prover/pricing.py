"""A bound for searches in which many features have costs: on the score less a price for the cost.

**Problem.** `bounding` lets every feature take its best affordable cell, although the limit pays
for only a few such moves. With dozens of features that refutes little.

**Idea.** A point with a score of at least T and a cost of at most C has

    score - m * cost >= T - m * C

for any *multiplier* m >= 0. The number of changes has a multiplier too, and together they give each
cell a *price*. The highest score less prices is bounded by dual decomposition. Each tree hands each
of its features a *share* for each segment (see `leaf_masks`), which its leaves pay for:

    tree's top     = the most of: a leaf's score, less the least shares that the leaf allows
    feature's top  = the most of: the shares of a cell, less its price

One feature at a time takes back its shares, finds what each cell is *worth* to all its trees, and
hands out to each tree an equal part of what the cells fall short of the best. That is the star
update of "Fixing Max-Product: Convergent Message Passing Algorithms for MAP LP-Relaxations". A cell
that falls short by more than the bound has to spare is dropped. For a sum of one term per feature,
the bound is that of a knapsack's linear relaxation.

**Why it is sound.** At any point the shares cancel, so the tops add up to at least its score less
prices. That holds for any shares and multipliers, and so how they are found affects only speed. The
tops are whole numbers that are computed from the shares as they stand. A price is rounded by less
than two units, which the bound allows for.

**Cost.** A pass takes a step for each live leaf of each segment, about ten times what `bounding`
does. Shares and multipliers carry over from part to part.
"""

from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Longs
from whyproof.prover.box import NONE
from whyproof.prover.leaf_masks import LeafMasks
from whyproof.prover.workspace import Workspace, add_up, narrow
from whyproof.runtime.jit import Records, int64, lowest_bit, record, subroutine

#: The two things that are limited.
COST, CHANGES = range(2)
#: No share is larger, and no multiplier times its limit. Scores stay below 2^44.
LARGEST_SHARE, LARGEST_PRICE = 1 << 46, float(1 << 48)
#: Less than any worth.
LOWEST = -(1 << 62)

#: A cell's cost, and what the trees would score with it beyond the other features' shares.
PRICED_CELL = record(longs="cost worth")
#: What a point may use of one thing, and the multiplier of that.
BUDGET = np.dtype((np.record, np.dtype([("most", np.int64), ("multiplier", np.float64)])))


class Pricing(NamedTuple):
    """The state of this bound. `shares` are laid out like the borders of the masks.

    Attributes
    ----------
    values
        Per leaf: its score less its shares.
    best_point
        Scratch for a climb.
    """

    budgets: Records
    cells: Records
    shares: Longs
    values: Longs
    tree_tops: Longs
    feature_tops: Longs
    best_point: Longs


def make_pricing(masks: LeafMasks, features: int) -> Pricing:
    """Without any shares or multipliers yet."""
    sizes = masks.borders, masks.leaves, masks.trees
    arrays = (np.zeros(size, dtype=np.int64) for size in (*map(len, sizes), features, features))
    return Pricing(np.zeros(2, BUDGET), np.zeros(len(masks.cells), PRICED_CELL), *arrays)


@subroutine
def price_of(pricing: Pricing, cell: int) -> int:
    """What the multipliers ask for a cell of the masks."""
    cost, budgets = pricing.cells[cell].cost, pricing.budgets
    return int64(budgets[COST].multiplier * cost + budgets[CHANGES].multiplier * (cost > 0))


@subroutine
def enter_part(masks: LeafMasks, work: Workspace, part: Longs, pricing: Pricing) -> bool:
    """After `tighten`: work out the trees' tops. True if some tree still has several features."""
    is_coupled = False
    for number in range(len(masks.trees)):
        tree = masks.trees[number]
        if _is_settled(masks, part, number):
            top = masks.leaves[tree.leaf + work.best_rank[number]].score
        elif tree.pair_end == tree.pair + 1:
            top = _hand_over(masks, part, pricing, masks.pairs[tree.pair])
        else:
            for leaf in range(tree.leaf, tree.leaf + tree.leaves):
                pricing.values[leaf] = masks.leaves[leaf].score
            for at in range(tree.pair, tree.pair_end):
                _lower_shares(masks, part, pricing, masks.pairs[at])
                _charge_leaves(masks, part, pricing, masks.pairs[at], -1)
            top, is_coupled = _tree_top(masks, part, pricing, number), True
        pricing.tree_tops[number] = top
    return is_coupled


@subroutine
def spare_score(
    masks: LeafMasks, work: Workspace, part: Longs, pricing: Pricing, threshold: int
) -> int:
    """By how much the bound exceeds what it must reach, under the present multipliers."""
    spare = masks.constant - threshold + 2 * len(masks.columns) + 4
    for budget in range(len(pricing.budgets)):
        spare += int64(pricing.budgets[budget].multiplier * pricing.budgets[budget].most)
    for number in range(len(masks.trees)):
        spare += pricing.tree_tops[number]
    for feature in range(len(masks.columns)):
        pricing.feature_tops[feature] = _feature_top(masks, work, part, pricing, feature)
        spare += pricing.feature_tops[feature]
    return spare


@subroutine
def share_anew(masks: LeafMasks, work: Workspace, part: Longs, pricing: Pricing, spare: int) -> int:
    """One pass over the features. It returns the new spare score, or stops if that is negative."""
    for feature in range(len(masks.columns)):
        column = masks.columns[feature]
        if not column.is_tested or part[part[column.first] + 1] == column.end:
            continue
        sharers = 0
        for at in range(column.pair, column.pair_end):
            pair = masks.pairs[masks.listed[at]]
            if _is_sharing(masks, part, pair):
                _take_back(masks, part, pricing, pair)
                spare, sharers = spare - pricing.tree_tops[pair.tree], sharers + 1
        best = _feature_top(masks, work, part, pricing, feature)
        spare += best - pricing.feature_tops[feature]
        if spare < 0:
            break
        cell, has_dropped = part[column.first], False
        while cell < column.end:
            pricing.cells[cell].worth = work.cells[cell].loss
            work.cells[cell].loss = best - work.cells[cell].loss + price_of(pricing, cell)
            if work.cells[cell].loss > spare:
                part[cell], has_dropped = NONE, True
            cell = part[cell + 1]
        if has_dropped:
            narrow(masks, part, feature)
        for at in range(column.pair, column.pair_end):
            pair = masks.pairs[masks.listed[at]]
            if _is_sharing(masks, part, pair):
                spare += _hand_out(masks, work, part, pricing, pair, sharers)
        pricing.feature_tops[feature] = _feature_top(masks, work, part, pricing, feature)
        spare += pricing.feature_tops[feature] - best
    return spare


@subroutine
def _is_settled(masks: LeafMasks, part: Longs, tree: int) -> bool:
    return part[len(part) - len(masks.trees) + tree] != 0


@subroutine
def _is_sharing(masks: LeafMasks, part: Longs, pair: Records) -> bool:
    tree = masks.trees[pair.tree]
    return tree.pair_end > tree.pair + 1 and not _is_settled(masks, part, pair.tree)


@subroutine
def _is_live(masks: LeafMasks, part: Longs, border: int) -> bool:
    return part[masks.borders[border]] < masks.borders[border + 1]


@subroutine
def _leaves_of(masks: LeafMasks, pair: Records, border: int, word: int) -> int:
    return masks.bits[pair.mask + word * (pair.segments + 1) + border - pair.border]


@subroutine
def _best_value(pricing: Pricing, first_leaf: int, leaves: int) -> int:
    best = LOWEST
    while leaves != 0:
        best = max(best, pricing.values[first_leaf + lowest_bit(leaves)])
        leaves &= ~(int64(1) << int64(lowest_bit(leaves)))
    return best


@subroutine
def _tree_top(masks: LeafMasks, part: Longs, pricing: Pricing, number: int) -> int:
    tree, live, top = masks.trees[number], part[len(masks.cells) :], LOWEST
    for word in range(tree.words):
        top = max(top, _best_value(pricing, tree.leaf + 64 * word, live[tree.word + word]))
    return top


@subroutine
def _feature_top(
    masks: LeafMasks, work: Workspace, part: Longs, pricing: Pricing, feature: int
) -> int:
    """It leaves the shares of each cell in the workspace, as its `loss`."""
    column, top = masks.columns[feature], LOWEST
    if not column.is_tested:
        return 0
    for at in range(column.pair, column.pair_end):
        pair = masks.pairs[masks.listed[at]]
        if not _is_settled(masks, part, pair.tree):
            for border in range(pair.border, pair.border + pair.segments):
                work.cells[part[masks.borders[border]]].change += pricing.shares[border]
                work.cells[part[masks.borders[border + 1]]].change -= pricing.shares[border]
    add_up(work.cells, part, column)
    cell = part[column.first]
    while cell < column.end:
        top, cell = max(top, work.cells[cell].loss - price_of(pricing, cell)), part[cell + 1]
    return top


@subroutine
def _hand_over(masks: LeafMasks, part: Longs, pricing: Pricing, pair: Records) -> int:
    """A tree of one feature hands over each segment's whole score, and keeps a top of zero."""
    tree, live = masks.trees[pair.tree], part[len(masks.cells) :]
    for border in range(pair.border, pair.border + pair.segments):
        for word in range(tree.words if _is_live(masks, part, border) else 0):
            leaves = _leaves_of(masks, pair, border, word) & live[tree.word + word]
            if leaves != 0:
                rank = 64 * word + lowest_bit(leaves)
                pricing.shares[border] = masks.leaves[tree.leaf + rank].score
                break
    return 0


@subroutine
def _take_back(masks: LeafMasks, part: Longs, pricing: Pricing, pair: Records) -> None:
    """Make each share the most that the tree scores in that segment, less its other shares."""
    tree, live = masks.trees[pair.tree], part[len(masks.cells) :]
    _charge_leaves(masks, part, pricing, pair, 1)
    for border in range(pair.border, pair.border + pair.segments):
        if _is_live(masks, part, border):
            best = LOWEST
            for word in range(tree.words):
                leaves = _leaves_of(masks, pair, border, word) & live[tree.word + word]
                best = max(best, _best_value(pricing, tree.leaf + 64 * word, leaves))
            pricing.shares[border] = best


@subroutine
def _hand_out(
    masks: LeafMasks, work: Workspace, part: Longs, pricing: Pricing, pair: Records, sharers: int
) -> int:
    """After `_take_back`: leave the tree its part of each segment's shortfall. Return its top."""
    for border in range(pair.border, pair.border + pair.segments):
        cell, shortfall = part[masks.borders[border]], LARGEST_SHARE
        while cell < masks.borders[border + 1]:
            shortfall, cell = min(shortfall, work.cells[cell].loss), part[cell + 1]
        pricing.shares[border] += shortfall // sharers if shortfall < LARGEST_SHARE else 0
    _lower_shares(masks, part, pricing, pair)
    _charge_leaves(masks, part, pricing, pair, -1)
    pricing.tree_tops[pair.tree] = _tree_top(masks, part, pricing, pair.tree)
    return pricing.tree_tops[pair.tree]


@subroutine
def _lower_shares(masks: LeafMasks, part: Longs, pricing: Pricing, pair: Records) -> None:
    """Make the least live share zero, which the leaves that ignore the feature then pay."""
    least = -LOWEST
    for border in range(pair.border, pair.border + pair.segments):
        if _is_live(masks, part, border):
            least = min(least, pricing.shares[border])
    for border in range(pair.border, pair.border + pair.segments):
        if _is_live(masks, part, border):
            pricing.shares[border] = min(pricing.shares[border] - least, LARGEST_SHARE)


@subroutine
def _charge_leaves(
    masks: LeafMasks, part: Longs, pricing: Pricing, pair: Records, sign: int
) -> None:
    """Add to each live leaf's value, with a sign, the least share among the segments it allows."""
    tree, live = masks.trees[pair.tree], part[len(masks.cells) :]
    for word in range(tree.words):
        left = live[tree.word + word] & _leaves_of(masks, pair, pair.border + pair.segments, word)
        while left != 0:
            share, leaves = -LOWEST, left
            for border in range(pair.border, pair.border + pair.segments):
                allowed = _leaves_of(masks, pair, border, word) & left
                if (
                    allowed != 0
                    and pricing.shares[border] < share
                    and _is_live(masks, part, border)
                ):
                    share, leaves = pricing.shares[border], allowed
            left &= ~leaves
            while leaves != 0 and share != 0:
                pricing.values[tree.leaf + 64 * word + lowest_bit(leaves)] += sign * share
                leaves &= ~(int64(1) << int64(lowest_bit(leaves)))

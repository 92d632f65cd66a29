"""How a branch and bound uses `pricing`: its multipliers, its passes, its splits and its climbs.

Every choice here affects only speed.

- A multiplier is right when the cells that are worth most, less their prices, just use up its
  limit. Between passes it moves there by cutting planes, as if the features were independent.
- A part is split at a feature that has two cells of nearly equal merit and very different prices,
  since the bound is then living on a mixture of the two.
- A climb makes the move that gains most for its cost, until the score is reached.
"""

from whyproof.model.arrays import Longs
from whyproof.prover.box import NONE, TracedGraphs, has
from whyproof.prover.cell_costs import UNAFFORDABLE, CostArrays, cheapen
from whyproof.prover.hill_climbing import HillClimber, move, tally_gains
from whyproof.prover.leaf_masks import LeafMasks
from whyproof.prover.pricing import (
    CHANGES,
    COST,
    LARGEST_PRICE,
    LOWEST,
    Pricing,
    enter_part,
    price_of,
    share_anew,
    spare_score,
)
from whyproof.prover.workspace import Workspace, upper_bound
from whyproof.runtime.jit import Records, int64, subroutine

#: The most passes for a search's first part, and for any other.
FIRST_PASSES, PASSES = 20, 12
#: Passes end when this many more like the last would not refute the part.
HOPED_PASSES = 12
#: Where each tree has one feature, one pass is exact, and the others let two multipliers settle.
EXACT_PASSES = 3
#: A multiplier moves by at most these shares of itself, and of the slack per unit of its limit.
OWN_STEP, SLACK_STEP = 0.2, 0.02
#: The cutting planes for one move of a multiplier, at most.
PLANES = 12
#: In shares of the spare score: what each tree of a feature adds to the merit of splitting it, and
#: the shortfall below which two cells count as nearly equal.
MERIT_PER_TREE, NEARLY_EQUAL = 0.02, 0.1


@subroutine
def tighten_prices(
    masks: LeafMasks,
    work: Workspace,
    axes: Records,
    part: Longs,
    costs: CostArrays,
    pricing: Pricing,
    progress: Records,
) -> int:
    """After `tighten`: drop hopeless cells. Return the spare score, negative if all are."""
    budgets, is_first = pricing.budgets, progress.visits == 1
    for feature in range(len(axes) if is_first else 0):
        for cell in range(masks.columns[feature].first, masks.columns[feature].end):
            if costs.costed[feature] and masks.cells[cell] != NONE:
                pricing.cells[cell].cost = costs.cells[64 * axes[feature].word + masks.cells[cell]]
    budgets[COST].most, budgets[CHANGES].most = costs.limit - 1, costs.most_changes
    slack = upper_bound(masks, work, part) - progress.threshold
    is_coupled, spare = enter_part(masks, work, part, pricing), 0
    for turn in range((FIRST_PASSES if is_first else PASSES) if is_coupled else EXACT_PASSES):
        before = spare_score(masks, work, part, pricing, progress.threshold)
        spare = share_anew(masks, work, part, pricing, before) if before >= 0 else before
        if spare < 0:
            return spare
        if is_coupled and not is_first and turn > 0 and (before - spare) * HOPED_PASSES < spare:
            break
        for budget in range(len(budgets)):
            most, now = budgets[budget].most + 1.0, budgets[budget].multiplier
            step = OWN_STEP * now + SLACK_STEP * slack / most if is_coupled else LARGEST_PRICE
            low, high = max(now - step, 0.0), min(now + step, LARGEST_PRICE / most)
            budgets[budget].multiplier = _balanced(masks, part, pricing, budget, low, high)
    return spare if upper_bound(masks, work, part) >= progress.threshold else -1


@subroutine
def _balanced(
    masks: LeafMasks, part: Longs, pricing: Pricing, budget: int, low: float, high: float
) -> float:
    """The multiplier from `low` to `high` at which the best cells stop using too much."""
    most = pricing.budgets[budget].most
    lavish_worth, lavish_use = _best_cells(masks, part, pricing, budget, low)
    if lavish_use <= most:
        return low
    frugal_worth, frugal_use = _best_cells(masks, part, pricing, budget, high)
    middle = high
    for _ in range(PLANES if frugal_use <= most else 0):
        middle = min(max((lavish_worth - frugal_worth) / (lavish_use - frugal_use), low), high)
        worth, use = _best_cells(masks, part, pricing, budget, middle)
        if use >= lavish_use or use <= frugal_use:
            break
        if use > most:
            lavish_worth, lavish_use = worth, use
        else:
            frugal_worth, frugal_use = worth, use
    return middle


@subroutine
def _best_cells(
    masks: LeafMasks, part: Longs, pricing: Pricing, budget: int, multiplier: float
) -> tuple[float, float]:
    """What the best cells under a multiplier are worth before it, and what they use in all."""
    pricing.budgets[budget].multiplier = 0.0
    total_worth = total_use = 0.0
    for feature in range(len(masks.columns)):
        column = masks.columns[feature]
        cell = part[column.first] if column.is_tested else column.end
        best, best_worth, best_use = float(LOWEST), 0.0, 0.0
        while cell < column.end:
            cost, worth = (
                pricing.cells[cell].cost,
                pricing.cells[cell].worth - price_of(pricing, cell),
            )
            use = float(cost if budget == COST else min(cost, 1))
            if worth - multiplier * use > best:
                best, best_worth, best_use = worth - multiplier * use, float(worth), use
            cell = part[cell + 1]
        total_worth, total_use = total_worth + best_worth, total_use + best_use
    return total_worth, total_use


@subroutine
def choose_priced_split(
    masks: LeafMasks, work: Workspace, part: Longs, pricing: Pricing, spare: int
) -> tuple[int, int, int]:
    """As `choose_split`. It is `NONE` only for a part of one point."""
    best_merit, chosen = -1.0, (int64(NONE), 0, 0)
    for feature in range(len(masks.columns)):
        column = masks.columns[feature]
        cell = best = part[column.first] if column.is_tested else column.end
        while cell < column.end:
            if _net_worth(pricing, cell) > _net_worth(pricing, best):
                best = cell
            cell = part[cell + 1]
        if best == column.end:
            continue
        work.choices[feature].cell, cell = best, part[column.first]
        while cell < column.end:
            shortfall = (_net_worth(pricing, best) - _net_worth(pricing, cell)) / (spare + 1.0)
            apart = abs(price_of(pricing, cell) - price_of(pricing, best)) / (spare + 1.0)
            apart += MERIT_PER_TREE * (column.pair_end - column.pair)
            merit = apart * apart / (shortfall + NEARLY_EQUAL)
            if cell != best and merit > best_merit:
                cut = (cell + best + 1) >> 1
                low, high = (cut, int64(column.end)) if best > cell else (int64(column.first), cut)
                best_merit = merit
                chosen = (feature, low, high) if column.ordered else (feature, best, best + 1)
            cell = part[cell + 1]
    return chosen


@subroutine
def _net_worth(pricing: Pricing, cell: int) -> int:
    return pricing.cells[cell].worth - price_of(pricing, cell)


@subroutine
def climb_cheaply(
    traced: TracedGraphs, climber: HillClimber, costs: CostArrays, pricing: Pricing, goal: int
) -> bool:
    """Whether the climber gets to a point that scores the `goal`, and costs less than the limit.

    From such a point it goes on to see whether any one of its moves is better made by others.
    """
    best, least = pricing.best_point, UNAFFORDABLE
    for undone in range(NONE, len(best)):
        if undone != NONE:
            axis = traced.axes[undone]
            prices, cheapest = costs.cells[64 * axis.word :], best[undone]
            for cell in range(axis.cells):
                if prices[cell] < prices[cheapest] and has(climber.box, axis.word, cell):
                    cheapest = cell
            if cheapest == best[undone]:  # as for any feature that is not movable
                continue
            move(traced, climber, undone, cheapest)
            climber.movable[undone] = False
        _climb_by_rate(traced, climber, costs, goal)
        cost = cheapen(traced, climber, costs, goal) if climber.total[0] >= goal else UNAFFORDABLE
        if undone != NONE:
            climber.movable[undone] = True
        elif cost >= costs.limit:
            return False
        for feature in range(len(best)):
            best[feature] = climber.point[feature] if cost < least else best[feature]
            move(traced, climber, feature, best[feature])
        least = min(least, cost)
    return True


@subroutine
def _climb_by_rate(
    traced: TracedGraphs, climber: HillClimber, costs: CostArrays, goal: int
) -> None:
    """Make the move that gains most for what it adds to the cost, until the score is the `goal`."""
    for _ in range(2 * len(climber.point)):
        changes = 0
        for feature in range(len(climber.point)):
            first = 64 * traced.axes[feature].word
            changes += costs.costed[feature] and costs.cells[first + climber.point[feature]] > 0
        needed, best_rate, best_feature, best_cell = goal - climber.total[0], 0.0, NONE, NONE
        for feature in range(len(climber.point) if needed > 0 else 0):
            if not climber.movable[feature]:
                continue
            axis, gain = traced.axes[feature], 0
            prices = costs.cells[64 * axis.word :]
            paid, changes_left = prices[climber.point[feature]], costs.most_changes - changes
            least_gain = needed // max(changes_left + (paid > 0), 1)
            tally_gains(traced, climber, feature)
            for cell in range(axis.cells if paid > 0 or changes_left > 0 else 0):
                gain += climber.changes[cell]
                rate = min(gain, needed) / max(prices[cell] - paid, 1)
                if costs.most_changes < len(climber.point) and gain < least_gain:
                    rate = gain * 1e-40  # it would use up a change, and leave too much to the rest
                if rate > best_rate and has(climber.box, axis.word, cell):
                    best_rate, best_feature, best_cell = rate, feature, cell
            for cell in range(axis.cells):
                climber.changes[cell] = 0
        if best_feature == NONE:
            break
        move(traced, climber, best_feature, best_cell)

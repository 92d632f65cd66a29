"""A cost for each cell of some features, and what a limit on their sum does to a search.

A point costs the sum over its cells. Every point of a box costs at least the sum of each feature's
cheapest cell, so a cell is out of reach if its excess over that cheapest one is more than the limit
leaves. The branch and bound drops such cells from each part before it bounds the score.

A cell with a cost above zero is a *change*, and the number of those can be limited in the same way.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells, Longs
from whyproof.prover.box import NONE, Box, Space, TracedGraphs, bit, has
from whyproof.prover.hill_climbing import HillClimber, move, tally_gains
from whyproof.prover.leaf_masks import LeafMasks
from whyproof.prover.workspace import Workspace, narrow
from whyproof.runtime.jit import Records, entry_point, subroutine

#: More than any point may cost.
UNAFFORDABLE = 1 << 52


class CostArrays(NamedTuple):
    """`CellCosts` as kernels take them. `cells` is laid out like the bits of a box."""

    costed: Bools
    cells: Longs
    limit: int
    most_changes: int


class CellCosts:
    """The costs of one search. Its caller may lower `limit`, or `forbid` cells, at any time.

    A search may skip the points that have more than `most_changes` changes. It need not,
    so the caller still has to count them.
    """

    def __init__(self, space: Space, costs: Mapping[int, Longs]) -> None:
        self.limit, self.most_changes = UNAFFORDABLE, len(space.cell_counts)
        self._costed = np.zeros(len(space.cell_counts), dtype=np.bool_)
        self._cells = np.zeros(64 * len(space.owners) if costs else 0, dtype=np.int64)
        self._by_feature = {}
        for feature, own in costs.items():
            view = self._cells[64 * space.first_words[feature] :][: space.cell_counts[feature]]
            view[:], self._by_feature[feature], self._costed[feature] = own, view, True

    @property
    def arrays(self) -> CostArrays:
        """The costs and the present limit."""
        return CostArrays(self._costed, self._cells, int(self.limit), int(self.most_changes))

    @property
    def is_shared(self) -> bool:
        """Whether several features share the limit."""
        return len(self._by_feature) > 1

    def of(self, point: Cells) -> int:
        """What a point costs."""
        return sum(int(own[point[feature]]) for feature, own in self._by_feature.items())

    def on_finer(self, space: Space, places: Mapping[int, Cells]) -> "CellCosts":
        """A copy for a space in which some features have other cells, at these `places` in ours."""
        own = self._by_feature.items()
        costs = CellCosts(space, {at: each[places.get(at, slice(None))] for at, each in own})
        costs.limit, costs.most_changes = self.limit, self.most_changes
        return costs

    def forbid(self, feature: int, cells: Longs) -> None:
        """Rule out some cells of a feature that has costs."""
        self._by_feature[feature][cells] = UNAFFORDABLE

    def affordable(self, box: Box) -> Box | None:
        """The box without the cells that are out of reach, or `None` if all of it is."""
        space, words = box.space, box.words.copy()
        is_affordable = space.direct(_keep_affordable)(space.traced.axes, self.arrays, words)
        return Box(space, words) if is_affordable else None


@entry_point
def _keep_affordable(axes: Records, costs: CostArrays, box: Longs) -> bool:
    spare = costs.limit - 1
    for turn in range(2):  # the first finds what is to spare, and the second drops cells
        for feature in range(len(axes)):
            axis, least = axes[feature], UNAFFORDABLE
            prices, cells = costs.cells[64 * axis.word :], axis.cells * costs.costed[feature]
            for cell in range(cells):
                least = min(least, prices[cell]) if has(box, axis.word, cell) else least
            spare -= least if cells > 0 and turn == 0 else 0
            if spare < 0:
                return False
            for cell in range(cells * turn):
                if prices[cell] > least + spare:
                    box[axis.word + (cell >> 6)] &= ~bit(cell)
    return True


@subroutine
def cheapen(traced: TracedGraphs, climber: HillClimber, costs: CostArrays, enough: int) -> int:
    """Move each costed feature to its cheapest cell that still scores `enough`. Return the cost."""
    total = changes = 0
    for feature in range(len(costs.costed) if len(costs.cells) else 0):
        if costs.costed[feature]:
            axis, best, score = traced.axes[feature], climber.point[feature], climber.total[0]
            prices = costs.cells[64 * axis.word :]
            tally_gains(traced, climber, feature)
            for cell in range(axis.cells):
                score, climber.changes[cell] = score + climber.changes[cell], 0
                is_cheaper = prices[cell] < prices[best] and has(climber.box, axis.word, cell)
                best = cell if is_cheaper and score >= enough else best
            move(traced, climber, feature, best)
            total, changes = total + prices[best], changes + min(prices[best], 1)
    return total if changes <= costs.most_changes else UNAFFORDABLE


@subroutine
def drop_dear_cells(masks: LeafMasks, axes: Records, part: Longs, costs: CostArrays) -> bool:
    """Drop the cells of a part that are out of reach. False if all of it is."""
    spare, changes_left = costs.limit - 1, costs.most_changes
    for feature in range(len(axes)):
        if costs.costed[feature]:
            prices = costs.cells[64 * axes[feature].word :]
            least = _least_cost(masks.columns[feature], masks.cells, part, prices)
            spare, changes_left = spare - least, changes_left - min(least, 1)
        if spare < 0 or changes_left < 0:
            return False
    for feature in range(len(axes)):
        if costs.costed[feature]:
            prices = costs.cells[64 * axes[feature].word :]
            least = _least_cost(masks.columns[feature], masks.cells, part, prices)
            most = least + spare if least > 0 or changes_left > 0 else 0
            _keep_costs(masks, axes, part, costs, feature, 0, most)
    return True


@subroutine
def cost_of_choices(masks: LeafMasks, work: Workspace, axes: Records, costs: CostArrays) -> int:
    """What the point of the workspace's choices costs."""
    total = changes = 0
    for feature in range(len(axes)):
        if costs.costed[feature]:
            cost = costs.cells[64 * axes[feature].word + masks.cells[work.choices[feature].cell]]
            total, changes = total + cost, changes + min(cost, 1)
    return total if changes <= costs.most_changes else UNAFFORDABLE


@subroutine
def divide_by_cost(
    masks: LeafMasks, work: Workspace, axes: Records, depth: int, costs: CostArrays
) -> bool:
    """For a part whose best point is too dear: stack the cheaper cells of its dearest feature.

    False if that point is the cheapest of the part, so that there is nothing to divide.
    """
    part, upper = work.parts[depth], work.parts[depth + 1]
    dearest, excess, price = NONE, 0, 0
    for feature in range(len(axes)):
        if costs.costed[feature]:
            prices = costs.cells[64 * axes[feature].word :]
            own = prices[masks.cells[work.choices[feature].cell]]
            least = _least_cost(masks.columns[feature], masks.cells, part, prices)
            if own - least > excess:
                dearest, excess, price = feature, own - least, own
    if dearest != NONE:
        for at in range(len(part)):
            upper[at] = part[at]
        _keep_costs(masks, axes, upper, costs, dearest, 0, price - 1)
        _keep_costs(masks, axes, part, costs, dearest, price, UNAFFORDABLE)
    return dearest != NONE


@subroutine
def _least_cost(column: Records, cells: Cells, part: Longs, prices: Longs) -> int:
    least, cell = UNAFFORDABLE, part[column.first]
    while cell < column.end:
        least, cell = min(least, prices[cells[cell]]), part[cell + 1]
    return least


@subroutine
def _keep_costs(
    masks: LeafMasks, axes: Records, part: Longs, costs: CostArrays, at: int, low: int, high: int
) -> None:
    cell, has_dropped = part[masks.columns[at].first], False
    while cell < masks.columns[at].end:
        if not low <= costs.cells[64 * axes[at].word + masks.cells[cell]] <= high:
            part[cell], has_dropped = NONE, True
        cell = part[cell + 1]
    if has_dropped:
        narrow(masks, part, at)

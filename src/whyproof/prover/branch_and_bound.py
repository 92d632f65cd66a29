"""Branch and bound for a point of a box whose score reaches a threshold.

The problem is NP-hard ("Evasion and Hardening of Tree Ensemble Classifiers"), but trained models
rarely make it so. The search is depth first, over a stack of parts of the box:

- A hill climb comes first, and again at growing intervals. It finds most points.
- A part is dropped when `bounding` shows that none of its points reaches the threshold.
- If the best leaves of a part share a point, that point reaches it.
- Otherwise `branching` divides the cells of one feature between two parts.

Every point of the box is always in some part on the stack, or in one that was refuted, so an empty
stack is the proof. With costs, a point counts only below a limit (`cell_costs`). Where several
features share that limit, `pricing` adds a bound, and `priced_search` does the climbing and the
dividing. All state is in arrays, so the kernel can stop at any part and go on later, also with a
lower limit.
"""

from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Cells, Longs
from whyproof.prover.bounding import tighten
from whyproof.prover.box import NONE, Space, TracedGraphs
from whyproof.prover.branching import choose_split
from whyproof.prover.cell_costs import (
    CostArrays,
    cheapen,
    cost_of_choices,
    divide_by_cost,
    drop_dear_cells,
)
from whyproof.prover.hill_climbing import HillClimber, climb, place
from whyproof.prover.leaf_masks import LeafMasks
from whyproof.prover.member_bounds import MemberArrays, climber_reaches, tighten_members
from whyproof.prover.priced_search import choose_priced_split, climb_cheaply, tighten_prices
from whyproof.prover.pricing import Pricing, make_pricing
from whyproof.prover.workspace import Workspace, make_workspace, narrow, open_box
from whyproof.runtime.jit import Records, int64, record, shared_kernel, subroutine

#: How a search ends: with the climber at a point, with the proof, or with neither so far.
FOUND, REFUTED, UNSETTLED = range(3)
#: In place of the depth of the stack, before the box is on it.
NEW = -1
#: In place of the feature at which to split a part.
_HOPELESS = -2
#: Parts examined before the second climb. The interval doubles after each.
FIRST_INTERVAL = 16
#: In choosing a split, so many tied leaves that give way count as the whole range of a tree.
TIES_PER_RANGE = 6

#: A search's scores, its stack's `depth`, its `visits` to parts, and the visit of its next climb.
PROGRESS = record(longs="threshold enough depth visits next_climb tie_weight")


class BranchAndBound(NamedTuple):
    """All that one search works on. `pricing` is a `Pricing`, or `None`."""

    climber: HillClimber
    masks: LeafMasks
    work: Workspace
    progress: Records
    pricing: Any = None

    @classmethod
    def of(cls, space: Space, climber: HillClimber, masks: LeafMasks) -> "BranchAndBound":
        """A search through these masks."""
        return cls(climber, masks, make_workspace(masks, len(space.owners)), np.zeros(1, PROGRESS))

    def restart(self, threshold: int, enough: int) -> None:
        """Begin anew, in the box where the climber has been placed."""
        self.progress[0] = threshold, enough, NEW, 0, 0, 0

    def priced(self) -> "BranchAndBound":
        """The same search with the bound of `pricing`. Kernels are compiled apart for it."""
        return self._replace(pricing=make_pricing(self.masks, len(self.climber.point)))

    def with_room(self) -> "BranchAndBound":
        """The same search, with a larger stack if this one is full."""
        parts = self.work.parts
        if self.progress["depth"][0] + 1 < len(parts):
            return self
        return self._replace(work=self.work._replace(parts=np.tile(parts, (2, 1))))


@shared_kernel
def advance(
    traced: TracedGraphs, search: BranchAndBound, costs: CostArrays, first: int, visits: int
) -> int:
    """Go on until so many parts have been visited in all, or the stack is full.

    Unless it is `NONE`, a climb from the feature `first` comes before that.
    """
    climber, masks, work, progress = search.climber, search.masks, search.work, search.progress[0]
    if first != NONE and _climbs_to_goal(
        traced, search, costs, first, masks.tables, search.pricing
    ):
        return FOUND
    if progress.depth == NEW and visits > 0:
        open_box(masks, work, traced.axes, climber.box, costs.costed)
        _begin(masks, work, progress, climber.point)
    while progress.depth > 0 and progress.visits < visits and progress.depth + 1 < len(work.parts):
        progress.visits += 1
        part = work.parts[progress.depth]
        is_affordable = not len(costs.cells) or drop_dear_cells(masks, traced.axes, part, costs)
        if not (is_affordable and _tighten(search, part, masks.tables)):
            progress.depth -= 1
            continue
        feature, low, high = _split(traced, search, part, costs, search.pricing)
        if feature == _HOPELESS:
            progress.depth -= 1
            continue
        if feature != NONE:
            _divide(masks, part, work.parts[progress.depth + 1], feature, low, high)
            progress.depth += 1
            if progress.visits < progress.next_climb:
                continue
            progress.next_climb *= 2
        elif cost_of_choices(masks, work, traced.axes, costs) >= costs.limit:
            is_divided = divide_by_cost(masks, work, traced.axes, progress.depth, costs)
            progress.depth += 1 if is_divided else -1
            continue
        _take_choices(masks, work.choices, climber.point)
        place(traced, climber, climber.box, climber.point)
        if feature == NONE and _has_tables(masks.tables):  # a climb could lose what they give
            return FOUND
        if (
            _climbs_to_goal(traced, search, costs, 0, masks.tables, search.pricing)
            or feature == NONE
        ):
            return FOUND
    return REFUTED if progress.depth == 0 else UNSETTLED


@subroutine
def _has_tables(tables: MemberArrays | None) -> bool:
    """Numba decides this as it compiles, but only for an argument, and drops the other branch."""
    return tables is not None


@subroutine
def _tighten(search: BranchAndBound, part: Longs, tables: MemberArrays | None) -> bool:
    if tables is None:
        return tighten(search.masks, search.work, part, search.progress[0].threshold)
    return tighten_members(search.masks, search.work, part, search.progress[0].threshold, tables)


@subroutine
def _split(
    traced: TracedGraphs,
    search: BranchAndBound,
    part: Longs,
    costs: CostArrays,
    pricing: Pricing | None,
) -> tuple[int, int, int]:
    masks, work, progress = search.masks, search.work, search.progress[0]
    if pricing is None:
        return choose_split(masks, work, part, progress.tie_weight)
    spare = tighten_prices(masks, work, traced.axes, part, costs, pricing, progress)
    if spare < 0:
        return _HOPELESS, 0, 0
    return choose_priced_split(masks, work, part, pricing, spare)


@subroutine
def _climbs_to_goal(
    traced: TracedGraphs,
    search: BranchAndBound,
    costs: CostArrays,
    first: int,
    tables: MemberArrays | None,
    pricing: Pricing | None,
) -> bool:
    climber, progress = search.climber, search.progress[0]
    if tables is not None:  # the total score only steers: up to a likely one, and then to the top
        for wanted in (int64(progress.enough), int64(1 << 60)):
            climb(traced, climber, first, wanted)
            cost = cheapen(traced, climber, costs, min(wanted, climber.total[0]))
            if cost < costs.limit and climber_reaches(tables, climber):
                return True
        return False
    if pricing is not None:
        return climb_cheaply(traced, climber, costs, pricing, progress.threshold)
    # With costs, a point that reaches the threshold must not climb on into dearer cells.
    enough = progress.threshold if len(costs.cells) else progress.enough
    climb(traced, climber, first, enough)
    if climber.total[0] < progress.threshold:
        return False
    return cheapen(traced, climber, costs, enough) < costs.limit


@subroutine
def _begin(masks: LeafMasks, work: Workspace, progress: Records, point: Cells) -> None:
    """Stack the opened box, and choose live cells near a point."""
    root, ranges = work.parts[0], 0
    for at in range(len(root)):
        work.parts[1, at] = root[at]
    for feature in range(len(masks.columns)):
        column = masks.columns[feature]
        if column.is_tested:
            cell = root[column.first]
            while masks.cells[cell] < point[feature] and root[cell + 1] < column.end:
                cell = root[cell + 1]
            work.choices[feature].cell = cell
    for number in range(len(masks.trees)):
        tree = masks.trees[number]
        ranges += masks.leaves[tree.leaf].score - masks.leaves[tree.leaf + tree.leaves - 1].score
    progress.tie_weight = ranges // max(len(masks.trees), 1) // TIES_PER_RANGE + 1
    progress.depth, progress.visits, progress.next_climb = 1, 0, FIRST_INTERVAL


@subroutine
def _divide(masks: LeafMasks, part: Longs, upper: Longs, feature: int, low: int, high: int) -> None:
    """Move the cells from `low` up to `high` into a new part."""
    for at in range(len(part)):
        upper[at] = part[at]
    for cell in range(masks.columns[feature].first, masks.columns[feature].end):
        (part if low <= cell < high else upper)[cell] = NONE
    narrow(masks, part, feature)
    narrow(masks, upper, feature)


@subroutine
def _take_choices(masks: LeafMasks, choices: Records, point: Cells) -> None:
    for feature in range(len(point)):
        if masks.columns[feature].is_tested:
            point[feature] = masks.cells[choices[feature].cell]

"""The strategy for a combination of members, each with its own sums, precision and link.

    goal -> demands on the members -> an objective -> points -> replay -> witnesses
        (model.decision.demands)  (rounding, member_tables)

It is the way of `ensemble`, and as there, each arrow but the last only relaxes. A demand that is a
linear inequality is a region like any other. A total of terms is an objective with tables, which
the same branch and bound searches under the bound of `member_bounds`.

Points are replayed in NumPy, because the source's calibrators and averages are NumPy's. One that
fails has passed the tables only by their coarseness, or by a tie. If the decision rule shows that
no point with member scores up to its own can do better, those become a ceiling, and the search
begins again. Otherwise the box is split.
"""

from typing import Self, cast

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.decision.demands import TotalOfTerms, demands
from whyproof.model.decision.regions import Region, Regions
from whyproof.model.decision.rule import Goal
from whyproof.model.model import Model
from whyproof.prover.box import Space
from whyproof.prover.ensemble import KEPT_GOALS, Ensemble, EnsembleQuery, Relaxation
from whyproof.prover.member_tables import MemberTables
from whyproof.prover.query import Query
from whyproof.prover.replay import CELLS_PER_SLICE, Replay
from whyproof.prover.rounding import Objective
from whyproof.prover.scored_trees import (
    ScoredTrees,
)
from whyproof.runtime.deadline import Deadline

#: The tables of so many goals are kept. A regressor has a goal for each row.
KEPT_TABLES = 8


class CombinedReplay(Replay):
    """Tells the points that may reach a goal, or that `surely` do. To kernels, none does."""

    def __init__(self, space: Space, model: Model, goal: Goal, surely: bool) -> None:
        super().__init__(space, model.decision.arrays, Goal(0.0, 0.0, inside=True))
        self.goal, self._surely = goal, surely
        self._model, self._rule = model, cast(CombinedRule, model.decision)

    def measured_from(self, own: Cells) -> Self:
        """Allow for the error of the prediction at `own`, from which a tolerance is measured."""
        if self._model.classes is None and self._rule.has_margin:
            sums = self.sums(own)[None]
            low, high = self._rule.value.bounds(sums, sums)
            growth = float(high[0] - low[0]) * (1 if self.goal.inside != self._surely else -1)
            self.goal = Goal(self.goal.low - growth, self.goal.high + growth, self.goal.inside)
        return self

    def decision_value(self, point: Cells) -> float:
        """The point's decision value."""
        return float(self._rule.decision_values(self.sums(point)[None])[0])

    def sums(self, point: Cells) -> Floats:
        """The point's sums of leaves."""
        return self._model.sums(np.array([point], np.int32))[0]

    def is_witness(self, point: Cells) -> bool:
        """Whether the point has a wanted prediction."""
        return bool(self._are_witnesses(np.array([point], np.int32))[0])

    def witness_cells(self, point: Cells, feature: int, cells: Longs, deadline: Deadline) -> Longs:
        """Those of a feature's `cells` with which the point is a witness."""
        cells, found = np.array(cells, np.int64), np.zeros(len(cells), dtype=np.bool_)
        for start in range(0, len(cells), CELLS_PER_SLICE):
            deadline.check()
            some = slice(start, start + CELLS_PER_SLICE)
            points = np.tile(np.array(point, np.int32), (len(cells[some]), 1))
            points[:, feature] = cells[some]
            found[some] = self._are_witnesses(points)
        return cells[found]

    def pull_back(self, point: Cells, origin: Cells, order: Ints) -> Cells:
        """Return features to their cell in `origin`, in `order`, while that leaves a witness."""
        point, order = np.array(point, np.int32), np.asarray(order, np.int64)
        left = order[point[order] != origin[order]]
        while len(left):  # all that are left are tried at once, and the first that can goes back
            points = np.tile(point, (len(left), 1))
            points[np.arange(len(left)), left] = origin[left]
            if not len(able := np.flatnonzero(self._are_witnesses(points))):
                break
            point, left = points[able[0]].copy(), left[able[0] + 1 :]
        return point

    def _are_witnesses(self, points: Cells) -> Bools:
        sums = self._model.sums(points)
        return self._rule.reaches(self.goal, sums, sums, self._surely)


class _CombinedRegions(Regions):
    """Rounding can make a calibrator fall, so any change of a sum might count."""

    is_monotone = is_linear = False

    def may_reach(self, goal: Goal, region: Region, lows: Floats, highs: Floats) -> bool:
        """False if no sums from `lows` to `highs` reach the goal."""
        return bool(cast(CombinedRule, self._rule).reaches(goal, lows[None], highs[None])[0])


class Combination(Ensemble):
    """What all queries about a combination share."""

    def __init__(self, model: Model, space: Space) -> None:
        super().__init__(model, space)
        self.rule = cast(CombinedRule, model.decision)
        self.regions = _CombinedRegions(self.rule, self.rounding.magnitudes.max())
        self._relaxed: dict[Goal, list[Relaxation]] = {}

    def query(self, replay: Replay, near: Cells) -> EnsembleQuery:
        """Queries for the goal of `replay`."""
        if (relaxations := self._relaxed.get(replay.goal)) is None:
            wanted = demands(self.rule, replay.goal, self.rounding.magnitudes)
            relaxations = [self._relaxation(each) for each in wanted]
            has_tables = any(isinstance(each, TotalOfTerms) for each in wanted)
            if len(self._relaxed) >= (KEPT_TABLES if has_tables else KEPT_GOALS):
                self._relaxed = {}
            self._relaxed[replay.goal] = relaxations
        return CombinationQuery(self, replay, near, relaxations)

    def _relaxation(self, demand: Region | TotalOfTerms) -> Relaxation:
        if isinstance(demand, Region):
            return self.relax(demand, np.ones(1), is_lasting=True)
        tables = MemberTables.of(demand, self.rounding)
        weights = np.sum([each.weights for each in tables.scales], axis=0)
        scale = tables.scales[0]._replace(weights=weights)
        margin = max(int(self.rounding.highest_score(scale) * 1e-3), 1)
        objective = Objective(scale, tables.least, tables.likely, margin, tables)
        trees = ScoredTrees(self.space, tables.scores, is_lasting=False)
        return Relaxation(Region(weights[None], np.array([-np.inf])), np.ones(1), objective, trees)


class CombinationQuery(EnsembleQuery):
    """A box holds no witness when none of the goal's demands can be met in it."""

    grow = Query.grow  # the kernel that grows a box would have to replay

    def _reweighted(self, relaxation: Relaxation, point: Cells) -> Relaxation | None:
        """With a ceiling that rules out the point, if the decision rule confirms one."""
        tables, combination = relaxation.objective.tables, cast(Combination, self._ensemble)
        if tables is None:
            return None
        search = relaxation.trees.borrow(
            relaxation.objective, combination.space.around(point), point
        )
        ends = tables.arrays.members["scored_end"]
        firsts = np.append(0, ends[:-1])
        own = np.add.reduceat(tables.scores.best[search.climber.leaves], firsts)
        relaxation.trees.give_back(search)
        # The higher the better. The bound tells scores apart only beyond a unit for each tree.
        for ceiling in tables.arrays.knots[tables.entries(own)], own + ends - firsts:
            lows, highs = tables.sums_below(ceiling, combination.rounding)
            if not combination.regions.may_reach(self.replay.goal, relaxation.region, lows, highs):
                objective = relaxation.objective._replace(tables=tables.with_ceiling(ceiling))
                return relaxation._replace(objective=objective)
        return None

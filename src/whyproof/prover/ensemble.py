"""The strategy for a sum of trees.

    goal -> regions of sums -> an objective in whole numbers -> points -> replay -> witnesses
         (model.decision.regions)     (rounding)        (scored_trees)

Each arrow but the last only relaxes, so a box without a point for any region's objective is proved
to hold no witness. A point is replayed, and nearly always it is a witness. If it clearly fails one
of its region's inequalities, that one counts more in the next objective, a few times over.
Otherwise `near_misses` splits the box.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Cells, Floats, Ints, Longs
from whyproof.model.decision.regions import Region, Regions
from whyproof.model.decision.rule import Goal
from whyproof.model.model import Model
from whyproof.prover.box import Box, Space
from whyproof.prover.branch_and_bound import FOUND, REFUTED, BranchAndBound
from whyproof.prover.cell_costs import CellCosts
from whyproof.prover.growing import AT, STRIDE, Growth, grow
from whyproof.prover.hill_climbing import rate_features
from whyproof.prover.near_misses import BoxSplitter
from whyproof.prover.query import Grown, Query, blank_outcome, first_stride
from whyproof.prover.replay import Replay
from whyproof.prover.rounding import LeafScores, Objective, RoundingAllowance
from whyproof.prover.scored_trees import ScoredTrees, TooLarge
from whyproof.runtime.deadline import Deadline

#: What is kept for later queries, at most: words of scored trees, and goals.
KEPT_WORDS, KEPT_GOALS = 16_000_000, 512
#: Objectives tried on one box before it is split.
TURNS = 4
#: A shortfall of this share of the largest sum is no rounding error. It affects only speed.
CLEAR_SHORTFALL = 1e-6
#: Trees times features to free between two looks at the clock: a few milliseconds.
TREES_PER_SLICE = 10_000


class Relaxation(NamedTuple):
    """A region, the `multipliers` of its inequalities, and the objective that they add up to."""

    region: Region
    multipliers: Floats
    objective: Objective
    trees: ScoredTrees


class Ensemble:
    """What all queries about a sum of trees share."""

    def __init__(self, model: Model, space: Space) -> None:
        self.model, self.space, self.rounding = model, space, RoundingAllowance(model)
        self.regions = Regions(model.decision, self.rounding.magnitudes.max())
        self._trees: dict[bytes, ScoredTrees] = {}
        self._kept_words = 0
        self._goals: dict[Goal, tuple[list[Region], dict[tuple[int, int], Relaxation]]] = {}

    def query(self, replay: Replay, near: Cells) -> "EnsembleQuery":
        """The nearest region comes first, and each starts from its hardest inequality."""
        if (known := self._goals.get(replay.goal)) is None:
            if len(self._goals) >= KEPT_GOALS:
                self._goals = {}
            known = self._goals[replay.goal] = self.regions.covering(replay.goal), {}
        regions, relaxed = known
        keys = [(0, 0)] * len(regions)
        if len(regions) > 1 or any(len(region.floors) > 1 for region in regions):
            sums = replay.sums(near)
            shortfalls = [region.shortfalls(sums).tolist() for region in regions]
            ranked = sorted(enumerate(shortfalls), key=lambda each: max(each[1]))
            keys = [(at, own.index(max(own))) for at, own in ranked]
        for at, hardest in keys:
            if (at, hardest) not in relaxed:
                multipliers = np.eye(1, len(regions[at].floors), hardest)[0]
                relaxed[at, hardest] = self.relax(regions[at], multipliers, is_lasting=True)
        return EnsembleQuery(self, replay, near, [relaxed[key] for key in keys])

    def relax(self, region: Region, multipliers: Floats, is_lasting: bool) -> Relaxation:
        """The relaxation for these multipliers. Two threads may both score the same trees."""
        objective = self.rounding.objective(region, multipliers)
        key = objective.scale.weights.tobytes()
        if not is_lasting or (trees := self._trees.get(key)) is None:
            trees = ScoredTrees(self.space, self.rounding.leaf_scores(objective.scale), is_lasting)
            if is_lasting:
                self._keep(key, trees)
        return Relaxation(region, multipliers, objective, trees)

    @cached_property
    def splitter(self) -> BoxSplitter:
        """For the rare box that no objective settles."""
        return BoxSplitter(self.model, self.rounding, self.regions)

    def _keep(self, key: bytes, trees: ScoredTrees) -> None:
        self._kept_words += trees.size
        if self._kept_words > KEPT_WORDS:
            self._trees, self._goals, self._kept_words = {}, {}, trees.size
        self._trees[key] = trees


class EnsembleQuery(Query):
    """A box holds no witness when none of the goal's regions has one in it."""

    def __init__(
        self, ensemble: Ensemble, replay: Replay, near: Cells, relaxations: list[Relaxation]
    ) -> None:
        super().__init__(replay, near)
        self._ensemble, self._relaxations = ensemble, relaxations

    def witnesses(
        self, box: Box, costs: CellCosts | None, deadline: Deadline, start: Cells
    ) -> Iterator[Cells]:
        """Those of each region in turn."""
        start = np.ascontiguousarray(start, np.int32)
        for relaxation in self._relaxations:
            yield from self._witnesses_of(relaxation, box, start, costs, deadline)

    def grow(self, inner: Box, outer: Box, order: Ints, deadline: Deadline) -> Grown:
        """Each region goes ahead until it meets a witness, and the earliest one blocks."""
        order = np.array(order, np.int32)
        blocked, witnesses = blank_outcome(order, self.near)
        is_alone = len(self._relaxations) == 1
        growth = Growth(inner.words, outer.words, order, blocked, witnesses, is_alone)
        runs = [
            (each, each.trees.borrow(each.objective, inner, self.near), _cursor(order))
            for each in self._relaxations
        ]
        with suppress(TimeLimit):
            while True:
                stop, blocker = len(order), None
                for turn, (relaxation, search, cursor) in enumerate(runs):
                    if cursor[AT] < stop:
                        point = self._advance(relaxation, search, growth, cursor, stop, deadline)
                        if point is not None:
                            stop, blocker, witnesses[cursor[AT]] = cursor[AT], turn, point
                if blocker is None:
                    break
                blocked[stop] = True
                runs.insert(0, runs.pop(blocker))  # the likeliest to block the next feature too
        for relaxation, search, _ in runs:
            relaxation.trees.give_back(search)
        decided = min([int(cursor[AT]) for _, _, cursor in runs], default=len(order))
        return Grown(decided, blocked, witnesses)

    def sensitivities(self, box: Box) -> Longs:
        """What the nearest region's trees would gain, if each test could pick its own cell."""
        ratings = np.zeros(len(self.near), dtype=np.int64)
        for _, _, objective, trees in self._relaxations[:1]:
            search = trees.borrow(objective, box, self.near)
            box.space.direct(rate_features)(box.space.traced, search.climber, ratings)
            trees.give_back(search)
        return ratings

    def objectives(self) -> list[tuple[Objective, LeafScores]]:
        """One for each region."""
        return [(each.objective, each.trees.scores) for each in self._relaxations]

    @property
    def is_linear(self) -> bool:
        """As the decision rule's regions are."""
        return self._ensemble.regions.is_linear

    def merits(self) -> Floats:
        """The leaves of each sum, with each sign that some region gives it."""
        graphs, sums = self._ensemble.model.graphs, len(self._ensemble.model.decision.start)
        weights = np.vstack([np.zeros(sums), *(each.region.weights for each in self._relaxations)])
        outputs = graphs.output[:, None] + np.arange(graphs.value.shape[1])
        merits = []
        for sign in (1.0, -1.0):
            counts = (sign * weights > 0).any(axis=0) | (not self._ensemble.regions.is_monotone)
            signs = np.repeat(sign * counts[outputs], np.diff(graphs.starts), axis=0)
            merits.append((signs * graphs.value)[:, counts[outputs].any(axis=0)])
        return np.hstack(merits)

    def _advance(
        self,
        relaxation: Relaxation,
        search: BranchAndBound,
        growth: Growth,
        cursor: Longs,
        stop: int,
        deadline: Deadline,
    ) -> Cells | None:
        """Move one region's cursor to `stop`, or to the first position that lets a witness in."""
        trees, climber = relaxation.trees, search.climber
        arrays = trees.space.traced, search, trees.no_costs, self.replay.arrays, growth, cursor
        per_slice = TREES_PER_SLICE // (len(climber.leaves) + 1) + 1
        while cursor[AT] < stop:
            deadline.check()
            until = min(stop, int(cursor[AT]) + per_slice)
            outcome = trees.space.direct(grow)(*arrays, until, trees.shared_visits)
            if outcome == FOUND:
                return climber.point
            if outcome != REFUTED:
                # The cells that the feature had before have been refuted already.
                old = growth.inner * (trees.space.owners == growth.order[cursor[AT]])
                box = Box(trees.space, climber.box & ~old)
                found = self._witnesses_of(relaxation, box, climber.point, None, deadline, True)
                if not box.is_empty and (point := next(found, None)) is not None:
                    return point
                cursor[AT], cursor[STRIDE] = cursor[AT] + 1, 0
        return None

    def _witnesses_of(
        self,
        first: Relaxation,
        box: Box,
        near: Cells,
        costs: CellCosts | None,
        deadline: Deadline,
        is_hard: bool = False,
    ) -> Iterator[Cells]:
        """The witnesses in one region. `is_hard` is as for `ScoredTrees.points`."""
        stack = [(box, first, 1)]
        while stack:
            box, relaxation, turn = stack.pop()
            if costs is not None:
                if (affordable := costs.affordable(box)) is None:
                    continue
                box = affordable
            _, _, objective, trees = relaxation
            points = trees.points(objective, box, near, costs, deadline, is_hard)
            near_miss, is_hard = None, False
            with suppress(TooLarge):
                for point in points:
                    if not self.replay.is_witness(point):
                        near_miss = point
                        break
                    yield point
                else:
                    continue
            if near_miss is not None and (narrower := self._divided(relaxation, near_miss)):
                stack += [(box, each, 1) for each in narrower]
                deadline.check()
                continue
            if near_miss is not None and (reweighted := self._reweighted(relaxation, near_miss)):
                near, near_miss, relaxation = near_miss, None, reweighted
                if turn < TURNS:
                    stack.append((box, relaxation, turn + 1))
                    continue
            split = self._ensemble.splitter.split
            parts = split(box, self.replay.goal, relaxation.region, near_miss, deadline)
            stack += [(part, relaxation, 1) for part in parts]
            deadline.check()

    def _divided(self, relaxation: Relaxation, point: Cells) -> list[Relaxation]:
        """Any relaxations that together hold the same witnesses, and none of them the point."""
        return []

    def _reweighted(self, relaxation: Relaxation, point: Cells) -> Relaxation | None:
        """With more weight on the inequality that the point misses most, if one clearly fails."""
        shortfalls = relaxation.region.shortfalls(self.replay.sums(point))
        clear = CLEAR_SHORTFALL * self._ensemble.rounding.magnitudes.max()
        if len(shortfalls) == 1 or shortfalls.max() <= clear:
            return None
        # Old weights fade, so that they stay small whole numbers.
        fading = 0.75 if relaxation.multipliers.sum() > 15 else 1
        multipliers = np.floor(fading * relaxation.multipliers)
        multipliers[shortfalls.argmax()] += 1 + multipliers.sum() // 4
        other = self._ensemble.relax(relaxation.region, multipliers, is_lasting=False)
        # The best point for these multipliers says most about how to change them.
        return other._replace(objective=other.objective._replace(enough=1 << 60))


def _cursor(order: Ints) -> Longs:
    return np.array([0, first_stride(order), 0], dtype=np.int64)

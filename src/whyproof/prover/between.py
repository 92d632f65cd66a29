"""The prover for a combination whose linear members weigh numbers.

**Problem.** A point has an interval for each such number, and is a *witness* if some numbers in its
intervals reach the goal. Members can disagree on a weight's sign, so the ends do not settle that.

**Idea.** Ask the prover of combinations about the optimistic model (`model.linear.intervals`). No
witness there is a proof. For one that is found, look for real numbers in its intervals
(`model.linear.narrowing`). If there are none, divide those intervals and ask again. The finer
intervals last for one search, so callers see only the first ones.

**Far numbers** would swamp the others in the prover's whole-number scores. So a product's change
from the row's is cut off. Against its sum's direction that is only more optimistic. In that
direction, it is cut where the member's output no longer moves, or reaches the goal on its own.

**Cost.** A prover of the combination for each row, and one more for each near miss.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.decision.demands import directions_of, is_flat_beyond
from whyproof.model.decision.rule import Goal
from whyproof.model.linear.intervals import Intervals, OnIntervals, conflicts
from whyproof.model.linear.narrowing import Aim, Narrowed, narrow
from whyproof.model.linear.slopes import SlopedModel
from whyproof.model.model import Model
from whyproof.prover.box import Box
from whyproof.prover.cell_costs import CellCosts
from whyproof.prover.combination import Combination, CombinedReplay
from whyproof.prover.prover import Prover
from whyproof.prover.query import Query, Strategy
from whyproof.prover.rounding import LeafScores, Objective
from whyproof.runtime.deadline import Deadline

#: The parts into which a near miss divides an interval, and how often that is done before a point
#: that is proved to be no witness is cut out of its box instead. Both affect only speed.
PARTS, MOST_DIVISIONS = 16, 12
#: About what a division costs, as a `Budget` counts work.
WORK_PER_DIVISION = 20_000
#: Optimistic sums stand for an interval of this relative width, so that curves allow for wobble.
WIDTH = 1e-9
#: The sums at which a member is tried for where its changes can be cut off.
LIMITS = np.ldexp(1.0, np.arange(4, 100))


class BetweenProver(Prover):
    """What the queries about a model on some intervals share. One thread uses it.

    Its `model` is right for the points whose intervals are single numbers, such as the row.

    Attributes
    ----------
    numbers
        For the witnesses that searches have found: their numbers.
    """

    def __init__(self, source: SlopedModel, intervals: Intervals, direct: Any = None) -> None:
        """`direct` is that of a space for the same source, whose kernels take the same types."""
        self.source, self.intervals, self.on = source, intervals, OnIntervals(source, intervals)
        self.rule = cast(CombinedRule, source.decision)
        self.numbers: dict[tuple[Goal, bool, bytes], Floats] = {}
        self._sides: dict[tuple[Goal, bool], _Side] = {}
        super().__init__(self.on.with_leaves(self.on.low.values))
        self.space.direct = direct or self.space.direct

    def query(self, goal: Goal, near: Cells | None = None, surely: bool = False) -> "BetweenQuery":
        """See `Prover.query`. If the intervals are a row's, `near` must be that row."""
        start = np.array([1] * len(self.model.features) if near is None else near, np.int32)
        if self.intervals.own is not None:
            goal = self._measured_from(start, goal, surely)
        sides = [self.side(each, surely) for each in _one_sided(self.rule, goal)]
        return BetweenQuery(self, _RealReplay(self, goal, surely, sides), start, sides)

    def side(self, goal: Goal, surely: bool) -> "_Side":
        """For a goal that has only one end."""
        if (goal, surely) not in self._sides:
            self._sides[goal, surely] = _Side(self, goal, surely)
        return self._sides[goal, surely]

    def is_decided(self, point: Cells, tolerance: float | None) -> bool:
        """For a point of single numbers."""
        goal = self.goal_against(self.decision_value(point), tolerance)
        goal = self._measured_from(point, goal, surely=False)
        return not self.rule.reaches(goal, *self._sums_around(point))[0]

    def _strategy_for(self, model: Model) -> Strategy:
        return cast(Strategy, None)  # each side has its own

    def _sums_around(self, point: Cells) -> tuple[Floats, Floats]:
        places = self.intervals.firsts + point[self.intervals.sloped]
        errors = self.on.low.errors[places].sum(axis=0)
        sums = self.model.sums(np.array([point], np.int32))
        return sums - errors, sums + errors

    def _measured_from(self, row: Cells, goal: Goal, surely: bool) -> Goal:
        """A tolerance allows for the error of the row's own prediction."""
        if self.rule.verdict is not None:
            return goal
        low, high = self.rule.value.bounds(*self._sums_around(row))
        growth = float(high[0] - low[0]) * (1 if goal.inside != surely else -1)
        return Goal(goal.low - growth, goal.high + growth, goal.inside)


class _Side:
    """The optimistic model for a goal with one end, and a real number for each interval."""

    def __init__(self, prover: BetweenProver, goal: Goal, surely: bool) -> None:
        self.prover, self.goal, self._rule, on = prover, goal, prover.rule, prover.on
        self._sign = 1.0 if goal.accepts(math.inf if self._rule.verdict is None else 1.0) else -1.0
        self.aim = Aim(self._reaches, directions_of(self._rule, self._sign), surely)
        low, high = on.low.towards(self.aim.errors), on.high.towards(self.aim.errors)
        is_high = (high - low) @ self.aim.directions > 0
        self.has_conflict = conflicts(low, high, self.aim.directions) > 0
        self._products = np.where(is_high[:, None], high, low)
        self._numbers = np.where(is_high, prover.intervals.greatest, prover.intervals.least)

    def are_witnesses(self, points: Cells) -> Bools:
        """Whether each point is known to be one: from a search, or at the ends that help most."""
        intervals, keys = self.prover.intervals, [*map(self.key, points)]
        is_known = np.array([key in self.prover.numbers for key in keys], np.bool_)
        if is_known.all():
            return is_known
        products = self._products[intervals.firsts + points[:, intervals.sloped]].sum(axis=1)
        return is_known | self._reaches(self.prover.on.stepped.sums(points) + products)

    def numbers_of(self, point: Cells) -> Floats:
        """Those with which a point is known to be a witness."""
        intervals = self.prover.intervals
        ends = self._numbers[intervals.firsts + point[intervals.sloped]]
        return self.prover.numbers.get(self.key(point), ends)

    def narrowed(self, point: Cells, deadline: Deadline) -> Narrowed:
        """Numbers with which a point is a witness, which are sought unless they are known."""
        if self.are_witnesses(point[None])[0]:
            return Narrowed(self.numbers_of(point), True)
        prover, intervals = self.prover, self.prover.intervals
        steps, ends = prover.on.stepped.sums(point[None]), intervals.ends_at(point)
        return narrow(prover.source.slopes, steps, ends, intervals.is_whole, self.aim, deadline)

    def key(self, point: Cells) -> tuple[Goal, bool, bytes]:
        """A point's place in `BetweenProver.numbers`."""
        return self.goal, self.aim.surely, np.asarray(point, np.int32).tobytes()

    def optimistic(self, near: Cells) -> Query:
        """A query of the optimistic model."""
        combination = self._combination
        return combination.query(_OptimisticReplay(combination, self), near)

    @cached_property
    def _combination(self) -> Combination:
        on, intervals = self.prover.on, self.prover.intervals
        leaves, own = on.best(self.aim.directions, self.aim.surely), np.zeros((1, 1))
        if intervals.own is not None:
            own = leaves[intervals.firsts + intervals.cells_at(intervals.own)]
            leaves = self._cut_off(leaves, own)
            own = own.repeat(intervals.counts, axis=0)
        is_used = intervals.is_held[:, None] & (self.aim.directions != 0)
        return Combination(on.with_leaves(np.where(is_used, leaves, own)), self.prover.space)

    def _cut_off(self, leaves: Floats, own: Floats) -> Floats:
        """The leaves, with their changes from the row's `own` cut off (see "Far numbers")."""
        directions, intervals = self.aim.directions, self.prover.intervals
        stepped = self.prover.on.stepped
        graphs, sizes = stepped.graphs, abs(stepped.decision.start) + abs(own).sum(axis=0)
        largest = np.maximum.reduceat(abs(graphs.value), graphs.starts[:-1])
        np.add.at(sizes, graphs.output[:, None] + np.arange(largest.shape[1]), largest)
        sizes, own = 1.01 * sizes, own.repeat(intervals.counts, axis=0)
        gains = (leaves - own) * directions * intervals.is_held[:, None]
        loss = 4 * sizes + LIMITS[2]
        worst = sizes + len(intervals.sloped) * loss * (gains != 0).any(axis=0)
        most = np.full(len(sizes), np.inf)
        for at in np.flatnonzero(gains.max(axis=0) > worst).tolist():
            sums = np.tile(-directions * worst, (len(LIMITS), 1))
            sums[:, at] = directions[at] * LIMITS
            with np.errstate(over="ignore", invalid="ignore"):
                is_enough = self._rule.reaches(self.goal, sums, sums, self.aim.surely)
            is_enough |= is_flat_beyond(self._rule, self._sign, at, LIMITS)
            most[at] = 2 * LIMITS[is_enough].min(initial=np.inf) + worst[at]
        cut = gains.clip(-loss, most)
        return np.where(cut == gains, leaves, own + directions * cut)

    def _reaches(self, sums: Floats) -> Bools:
        if self.aim.surely:
            return self._rule.reaches(self.goal, sums, sums, surely=True)
        back = sums - self.aim.directions * WIDTH * (1 + abs(sums)) * self._is_sloped
        return self._rule.reaches(self.goal, np.minimum(sums, back), np.maximum(sums, back))

    @cached_property
    def _is_sloped(self) -> Bools:
        firsts = [each.first for each in self.prover.source.slopes.members]
        return np.isin(np.arange(len(self._rule.start)), firsts)


class _OptimisticReplay(CombinedReplay):
    def __init__(self, combination: Combination, side: _Side) -> None:
        super().__init__(combination.space, combination.model, side.goal, side.aim.surely)
        self._side = side

    def is_witness(self, point: Cells) -> bool:
        """Most are real ones. To note that here saves evaluating the curves again."""
        side = self._side
        if not side.are_witnesses(np.array([point], np.int32))[0]:
            return super().is_witness(point)
        side.prover.numbers[side.key(point)] = side.numbers_of(point)
        return True

    def _are_witnesses(self, points: Cells) -> Bools:
        return self._side.aim.is_reached(self._model.sums(points))


class _RealReplay(CombinedReplay):
    """It tells the points that are known to be witnesses, which include all that were returned."""

    def __init__(self, prover: BetweenProver, goal: Goal, surely: bool, sides: list[_Side]) -> None:
        super().__init__(prover.space, prover.model, goal, surely)
        self._sides = sides

    def _are_witnesses(self, points: Cells) -> Bools:
        found = [side.are_witnesses(points) for side in self._sides]
        return np.any([np.zeros(len(points), np.bool_), *found], axis=0)


class BetweenQuery(Query):
    """A box holds no witness when none of the goal's sides has one in it."""

    def __init__(
        self, prover: BetweenProver, replay: _RealReplay, near: Cells, sides: list[_Side]
    ) -> None:
        super().__init__(replay, near)
        self._prover, self._sides = prover, sides

    def numbers_of(self, witness: Cells) -> tuple[Aim, Floats]:
        """What a witness reaches, and the sloped features' numbers with which it does."""
        points = np.array([witness], np.int32)
        side = next(each for each in self._sides if each.are_witnesses(points)[0])
        return side.aim, side.numbers_of(witness)

    def witnesses(
        self, box: Box, costs: CellCosts | None, deadline: Deadline, start: Cells
    ) -> Iterator[Cells]:
        """Those of each side in turn."""
        for side, query in zip(self._sides, self._optimistic, strict=True):
            yield from self._witnesses_of(side, query, box, costs, deadline, start)

    def sensitivities(self, box: Box) -> Longs:
        """Those of the optimistic model."""
        ratings = [query.sensitivities(box) for query in self._optimistic[:1]]
        return ratings[0] if ratings else np.zeros(len(self.near), np.int64)

    def objectives(self) -> list[tuple[Objective, LeafScores]]:
        """Those of the optimistic models, which every witness is a witness of."""
        return [each for query in self._optimistic for each in query.objectives()]

    def merits(self) -> Floats:
        """Any change of a leaf might count."""
        values = self._prover.model.graphs.value
        return np.hstack([values, -values])

    def improvable(self, box: Box) -> Bools:
        """A leaf says nothing about the other numbers of its interval."""
        helps = super().improvable(box)
        helps[self._prover.intervals.sloped] = True
        return helps

    @cached_property
    def _optimistic(self) -> list[Query]:
        return [side.optimistic(self.near) for side in self._sides]

    def _witnesses_of(
        self,
        first: _Side,
        query: Query,
        box: Box,
        costs: CellCosts | None,
        deadline: Deadline,
        start: Cells,
    ) -> Iterator[Cells]:
        coarse, stack = first.prover, [(first, query, box, start, 0)]
        while stack:
            side, query, box, start, divisions = entry = stack.pop()
            prover, intervals, own_costs = side.prover, side.prover.intervals, costs
            if costs is not None and side is not first:
                own_costs = costs.on_finer(prover.space, intervals.places_in(coarse.model.features))
            for point in query.witnesses(box, own_costs, deadline, start):
                numbers, is_proved = side.narrowed(point, deadline)
                if numbers is None:
                    stack += _after_miss(side, query, box, point, divisions, is_proved, deadline)
                    break
                witness = point.copy()
                witness[intervals.sloped] = coarse.intervals.cells_at(numbers)
                coarse.numbers.setdefault(first.key(witness), numbers)
                yield witness
                if side is not first:  # its costs are a copy, which the caller has not changed
                    stack.append(entry)
                    break


def _after_miss(
    side: _Side,
    query: Query,
    box: Box,
    point: Cells,
    divisions: int,
    is_proved: bool,
    deadline: Deadline,
) -> list[tuple[_Side, Query, Box, Cells, int]]:
    """The searches that take the place of one whose `point` gave no numbers."""
    prover, intervals = side.prover, side.prover.intervals
    chosen = side.has_conflict[intervals.firsts + point[intervals.sloped]]
    if is_proved and (divisions >= MOST_DIVISIONS or not chosen.any()):
        return [(side, query, part, point, divisions) for part in _without(box, point)]
    deadline.spend(WORK_PER_DIVISION)
    finer = BetweenProver(
        prover.source, intervals.divided_at(point, chosen, PARTS), prover.space.direct
    )
    places = finer.intervals.places_in(intervals.features)
    masks = [box.cells(at)[places.get(at, slice(None))] for at in range(len(point))]
    held = np.split(finer.intervals.is_held, finer.intervals.firsts[1:])
    start = point.copy()
    for at, is_held in zip(intervals.sloped.tolist(), held, strict=True):
        masks[at] &= is_held
        start[at] = ((places[at] == point[at]) & is_held).argmax()
    other = finer.side(side.goal, side.aim.surely)
    return [(other, other.optimistic(start), finer.space.box(masks), start, divisions + 1)]


def _without(box: Box, point: Cells) -> Iterator[Box]:
    """Boxes that together hold all other points of the box."""
    for at, cell in enumerate(point.tolist()):
        others = np.flatnonzero(box.cells(at))
        if len(others) > 1:
            yield box.where(at, others[others != cell])
            box = box.where(at, cell)


def _one_sided(rule: CombinedRule, goal: Goal) -> list[Goal]:
    """Goals with one end each, whose witnesses together are those of a goal."""
    if rule.verdict is not None or goal.inside:
        return [goal]
    # A goal leaves out its lower end, so only one that is not `inside` holds a prediction of -inf.
    sides = [Goal(goal.high, math.inf, inside=True)] * (goal.high < math.inf)
    return [*sides, Goal(goal.low, math.inf, inside=False)]

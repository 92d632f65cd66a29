"""Whether some point makes two models on the same cells refute a claim.

**Problem.** The prover answers for one goal of one model. A counterexample meets three at once: a
class in the first model, another in the second, and a difference between their sums.

**Idea.** Each of the three is a query of its own prover, in its own model's arithmetic, so every
kind of model and rounding is covered. A box in which one query has no witness is closed. If each
has one but none is common to all, the points on the way between them are tried, and then the box is
split between two of them. A mean of several probabilities has no query for its difference, so a few
hill climbs on that come first.

**Why it is sound.** Every counterexample meets all queries of one of the relation's cases, and lies
in one box on the stack. A box is dropped only on a proof, or once all its points have been
judged. A point is returned only after the relation has judged it.

**Cost.** The difference usually closes the first box, or the first few hold a counterexample. The
hard claims are those where the sums can differ by a little, and just never at the boundary. That is
a subset-sum problem, and time can run out.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import cast

import numpy as np

from whyproof.checks.differences import Differences
from whyproof.checks.relations import Case, Differs, Relation
from whyproof.errors import Undecided
from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.model import Model
from whyproof.prover.box import Box
from whyproof.prover.prover import Prover
from whyproof.prover.query import Query
from whyproof.runtime.deadline import Deadline

#: The most cells of one feature that are tried beside a point, and the most points of a box that
#: is tried in full. Both affect only speed.
NEIGHBOURS, FEW_POINTS = 16, 1024
#: The climbs before a search, and the most moves of each. They too affect only speed.
CLIMBS, MOST_MOVES = 8, 32
#: About what a box costs beside its queries, as a `Budget` counts work.
WORK_PER_BOX = 1000

BORDERLINE = (
    "the only candidates for a counterexample are within rounding error, where the result depends "
    "on the order in which the model's library adds; narrow the domain, or move the threshold."
)


class PairSearch:
    """Counterexamples among the points with a cell of each mask. One thread uses it.

    Both models have the same features. `same_rule` and `unchanged` are as for `Differences`.
    """

    def __init__(
        self,
        models: tuple[Model, Model],
        masks: list[Bools],
        relation: Relation,
        same_rule: bool,
        unchanged: Bools,
    ) -> None:
        self._models, self._masks, self._relation = models, masks, relation
        self._differences = Differences(*models, masks, same_rule, unchanged)
        self._cases: list[Case] | None = None
        self._queries: dict[int, list[tuple[Prover, Query]]] = {}

    def open_cases(self, deadline: Deadline) -> list[Case]:
        """The relation's cases, without those that the leaves alone refute."""
        if self._cases is None:
            cases, refutes = self._relation.cases(), self._differences.refutes
            self._cases = [case for case in cases if not refutes(case.demand, deadline)]
        return self._cases

    def is_out_of_reach(self, deadline: Deadline) -> bool:
        """Whether the difference between the sums alone rules out every counterexample."""
        for case in self.open_cases(deadline):
            if (found := self._differences.relaxation(case.demand, deadline)) is None:
                return False
            prover = Prover(found[0])
            if prover.query(found[1]).prove(prover.space.box(self._masks), deadline) is not None:
                return False
        return True

    def witness(self, near: Cells, deadline: Deadline, fixed: Bools | None = None) -> Cells | None:
        """A counterexample with `near`'s cells where `fixed`, or `None` as the proof of none.

        Raises `TimeLimit`, or `Undecided` if only a rounding margin is left open.
        """
        box, is_borderline = self._provers[0].space.box(self._masks), False
        if fixed is not None:
            box = box.taking(fixed, box.space.around(near))
        for start in self._starts(box, near, deadline):
            if (found := self._climb(box, start, deadline)) is not None:
                return found
        for number in range(len(self.open_cases(deadline))):
            queries, stack = self._queries_of(number, deadline), [(box, near)]
            while stack:
                deadline.check()
                part, start = stack.pop()
                if (points := _witnesses(queries, part, part.point_near(start), deadline)) is None:
                    continue
                point, moves = points[0], np.zeros((0, len(near)), np.int32)
                if (tried := self._all_points(part, point)) is None:
                    moves = self._moves(part, *points)
                    tried = np.vstack([*points, *_way(*points), moves])
                deadline.spend(WORK_PER_BOX)
                first, second = (model.sums(tried) for model in self._models)
                if (refutes := self._relation.judge(first, second)).any():
                    return np.array(tried[refutes.argmax()])
                if len(moves):
                    move = moves[_most_telling(first, second, len(moves))]
                    stack += [(each, point) for each in _halves(part, point, move)]
                else:
                    is_borderline |= bool(self._relation.judge(first, second, surely=False).any())
        if is_borderline:
            raise Undecided(BORDERLINE)
        return None

    def _starts(self, box: Box, near: Cells, deadline: Deadline) -> Iterator[Cells]:
        """Where climbs begin. They are needed only where no query leads towards the gap."""
        demands = (case.demand for case in self.open_cases(deadline))
        is_blind = any(each.floor == -np.inf or each.is_absolute for each in demands)
        if is_blind and isinstance(self._relation, Differs) and self._relation.gap:
            random, point = np.random.default_rng(0), box.point_near(near)
            for _ in range(CLIMBS):
                yield point.copy()
                for at in self._tested.tolist():
                    point[at] = random.choice(np.flatnonzero(box.cells(at)))

    def _climb(self, box: Box, point: Cells, deadline: Deadline) -> Cells | None:
        """A counterexample on the way of the single moves that widen the gap most."""
        relation, widest = cast(Differs, self._relation), 0.0
        for _ in range(MOST_MOVES):
            deadline.check()
            deadline.spend(WORK_PER_BOX)
            tried = np.vstack([point, self._moves(box, point, point)])
            first, second = (model.sums(tried) for model in self._models)
            if (refutes := relation.judge(first, second)).any():
                return np.array(tried[refutes.argmax()])
            if not (gaps := relation.gaps(first, second)).max() > widest:
                break
            point, widest = tried[gaps.argmax()], gaps.max()
        return None

    @cached_property
    def _provers(self) -> list[Prover]:
        return [Prover(model) for model in self._models]

    def _queries_of(self, number: int, deadline: Deadline) -> list[tuple[Prover, Query]]:
        if number not in self._queries:
            case = self.open_cases(deadline)[number]
            goals = list(zip(self._provers, case.goals or (), strict=False))
            if (found := self._differences.relaxation(case.demand, deadline)) is not None:
                goals.insert(0, (Prover(found[0]), found[1]))
            self._queries[number] = [(prover, prover.query(goal)) for prover, goal in goals]
        return self._queries[number]

    @cached_property
    def _tested(self) -> Longs:
        return np.flatnonzero(self._models[0].is_tested | self._models[1].is_tested)

    def _all_points(self, box: Box, point: Cells) -> Cells | None:
        """Those that differ from a point in tested features, and itself, unless they are many."""
        points = point[None]
        for at in self._tested.tolist():
            if len(points) * len(cells := np.flatnonzero(box.cells(at))) > FEW_POINTS:
                return None
            points = points.repeat(len(cells), axis=0)
            points[:, at] = np.tile(cells, len(points) // len(cells))
        return points

    def _moves(self, box: Box, point: Cells, other: Cells) -> Cells:
        """The point with one feature changed: towards `other` if that differs, or else anyhow."""
        changes = [(at, other[at]) for at in self._tested.tolist() if point[at] != other[at]]
        for at in [] if changes else self._tested.tolist():
            cells = np.flatnonzero(box.cells(at))
            cells = cells[cells != point[at]]
            changes += [(at, cell) for cell in cells[:: len(cells) // NEIGHBOURS + 1].tolist()]
        moves = np.tile(point, (len(changes), 1))
        for move, (at, cell) in zip(moves, changes, strict=True):
            move[at] = cell
        return moves


def _witnesses(
    queries: list[tuple[Prover, Query]], box: Box, point: Cells, deadline: Deadline
) -> tuple[Cells, Cells] | None:
    """`None` if some query has no witness. Else those of two that conflict, or one of all twice."""
    found = []
    for prover, query in queries:
        if not query.replay.is_witness(point):
            own = Box(prover.space, box.words)
            if (witness := next(query.witnesses(own, None, deadline, point), None)) is None:
                return None
            point = np.array(witness, np.int32)
        found.append(point)
    pairs = zip(found, queries, strict=True)
    return next((own for own, (_, q) in pairs if not q.replay.is_witness(point)), point), point


def _way(start: Cells, end: Cells) -> list[Cells]:
    """The points between two, which take the other's cells one by one, from either side."""
    is_changed = np.arange(len(start)) <= np.flatnonzero(start != end)[:, None]
    return [np.where(is_changed, end, start), np.where(is_changed, start, end)]


def _most_telling(first: Floats, second: Floats, count: int) -> int:
    """Which of the last rows of sums is farthest from row 0: in their difference, if any is."""
    before, after = first[-count:] - first[0], second[-count:] - second[0]
    sizes = abs(before).sum(axis=1) + abs(after).sum(axis=1)
    if before.shape == after.shape:
        apart = abs(after - before).sum(axis=1)
        if apart.max() > 1e-4 * sizes.max():  # and so no rounding error
            return int(apart.argmax())
    return int(sizes.argmax())


def _halves(box: Box, point: Cells, move: Cells) -> list[Box]:
    """The box, parted between a point and its move. The point's half is last."""
    [at] = np.flatnonzero(point != move).tolist()
    cells, middle = np.flatnonzero(box.cells(at)), (point[at] + move[at]) // 2
    is_own = (cells <= middle) == (point[at] <= middle)
    return [box.where(at, cells[~is_own]), box.where(at, cells[is_own])]

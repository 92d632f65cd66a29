"""Attribution for sums of trees under any ordering.

The trees are split into batches (`batches`), and a method (`methods`) finds the gradient that a
plan's quadrature asks for: `walk` for independent stand-ins, `pairs` for a background. This module
cuts that work into short tasks, each of one batch, a range of its points and a range of rows.

The tasks depend only on the input, and add to the values in a fixed order, so results are the same
to the last bit for any number of threads. A task needs a few tens of megabytes at most.
"""

from collections.abc import Iterator
from functools import cached_property
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from whyproof.attribution.problem import Plan, Problem, Quadrature, Sample
from whyproof.attribution.trees.batches import add_results, blank_results, to_columns
from whyproof.attribution.trees.forest import build_forest
from whyproof.attribution.trees.lanes import LANES, aligned, block_count
from whyproof.attribution.trees.methods import Method, Pairing, Walking
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.graphs import LEAF, pack_cells
from whyproof.runtime.deadline import stop_if_cancelled
from whyproof.runtime.threads import run_tasks

#: A task has at most so many rows, points, estimated seconds and numbers in its results.
TASK_ROWS = 2**13
TASK_POINTS = 128
TASK_SECONDS = 0.2
TASK_NUMBERS = 2**21
#: Work that is estimated to take fewer seconds than this is not worth starting threads.
THREAD_SECONDS = 0.003
#: The plans whose tables are kept.
KEPT_PLANS = 4


class Part(NamedTuple):
    """A batch, by its place, with some of its points as the method's table."""

    batch: int
    table: Any
    points: int


class Task(NamedTuple):
    """A part on some rows. It adds to the values after the task `before` it, and sets `done`."""

    part: Part
    rows: slice
    before: Event | None
    done: Event


class TreeSolver:
    """The `Solver` for a problem whose graphs are trees."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._forest = forest = build_forest(problem)
        roots = problem.model.graphs.starts[:-1]
        roots = roots[forest.output[roots] >= 0]
        is_leaf = forest.player[roots] == LEAF
        head = problem.model.head
        start = head.raw(head.start)[head.score_sums]
        self._constant = self._plus_leaves(start, roots[is_leaf], np.ones(is_leaf.sum()))
        self._method: Method
        if isinstance(problem.stand_in, Sample):
            self._method = Pairing(problem, problem.stand_in, forest, roots[~is_leaf])
        else:
            self._method = Walking(problem, problem.stand_in, forest, roots[~is_leaf])
        self._parts: dict[Plan, list[Part]] = {}

    @cached_property
    def base(self) -> Floats:
        """The expected score when nothing is known: shape (k,)."""
        total = self._constant
        for at in range(len(self._method.batches)):
            total = self._plus_leaves(total, *self._method.reach(at))
        return total

    def attribute(self, cells: Cells, plan: Plan, n_jobs: int | None) -> Floats:
        """The values of the rows: shape (rows, players, k)."""
        values = np.zeros((len(cells), self._problem.player_count, len(self._constant)))

        def work(task: Task) -> None:
            try:
                rows = np.require(cells[task.rows], np.int32, ["C", "W"])
                batch = self._method.batches[task.part.batch]
                columns = to_columns(rows, batch.features)
                results = blank_results(batch, columns)
                self._method.add_values(*task.part[:2], columns, len(rows), results)
                if task.before is not None:
                    task.before.wait()
                add_results(batch, results, values[task.rows])
            finally:
                task.done.set()

        is_brief = self.seconds(len(cells), plan) < THREAD_SECONDS
        run_tasks(
            work, list(self._tasks(len(cells), plan)), 1 if is_brief else n_jobs, "Attributing"
        )
        return values

    def coalition_values(self, row: Cells, known: Bools) -> Floats:
        """One row's expected score for each line of `known`, (coalitions, players): (.., k)."""
        row = np.array(row, dtype=np.int32)
        masks = np.array(pack_cells(known.T).T, order="C").view(np.int64)
        scores = aligned(len(masks), len(self._constant), LANES)
        scores[:] = self._constant[:, None]
        step = block_count(TASK_ROWS)
        for at in range(len(self._method.batches)):
            for first in range(0, len(masks), step):
                stop_if_cancelled()
                blocks = slice(first, first + step)
                self._method.add_scores(at, row, masks[blocks], scores[blocks])
        return scores.transpose(0, 2, 1).reshape(-1, len(self._constant))[: len(known)]

    def seconds(self, rows: int, plan: Plan) -> float:
        """About how long `attribute` takes on one core, to within a small factor."""
        whole, rest = divmod(rows, TASK_ROWS)
        estimate = self._method.seconds
        return sum(
            whole * estimate(at, TASK_ROWS, points) + estimate(at, rest, points)
            for at, _, points in self._parts_of(plan)
        )

    def _plus_leaves(self, scores: Floats, leaves: Any, reach: Floats) -> Floats:
        value = self._forest.value
        columns = self._forest.output[leaves, None] + np.arange(value.shape[1])
        terms = value[leaves] * reach[:, None]
        return scores + np.bincount(columns.ravel(), terms.ravel(), len(scores))

    def _parts_of(self, plan: Plan) -> list[Part]:
        parts = self._parts.get(plan)
        if parts is None:
            parts = []
            for at, batch in enumerate(self._method.batches):
                quadrature = plan.quadrature(batch.players, batch.degree)
                for first in range(0, len(quadrature.points), TASK_POINTS):
                    some = Quadrature(*(each[first : first + TASK_POINTS] for each in quadrature))
                    parts.append(Part(at, self._method.table(some), len(some.points)))
            self._parts = dict([*self._parts.items(), (plan, parts)][-KEPT_PLANS:])
        return parts

    def _tasks(self, rows: int, plan: Plan) -> Iterator[Task]:
        parts = self._parts_of(plan)
        if not parts or not rows:
            return
        size = min(self._most_rows(part, rows) for part in parts)
        ranges = -(-rows // size)
        size = block_count(-(-rows // ranges)) * LANES
        last: dict[int, Event] = {}
        for part in parts:
            for first in range(0, rows, size):
                before, last[first] = last.get(first), Event()
                yield Task(part, slice(first, first + size), before, last[first])

    def _most_rows(self, part: Part, rows: int) -> int:
        batch, size = self._method.batches[part.batch], TASK_ROWS
        while size > LANES and (
            min(size, rows) * len(batch.players) * batch.outputs > TASK_NUMBERS
            or self._method.seconds(part.batch, min(size, rows), part.points) > TASK_SECONDS
        ):
            size //= 2
        return size

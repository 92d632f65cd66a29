"""Attribution for sums of trees under any ordering.

The trees are split into `batches`, and one of two `algorithms` finds the gradient that the plan's
quadrature asks for. This module cuts that work into short tasks, each of one batch, a range of its
points and a range of rows.

The tasks depend only on the input, and add to the values in a fixed order, so results are the same
to the last bit for any number of threads. A row's values do depend, by rounding, on how many rows
come with it. Tasks and caches are bounded in size, so memory does not grow with the rows.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from threading import Condition
from typing import Any, NamedTuple

import numpy as np

from whyproof.attribution.interactions import PAIRS_REMEDY, pair_count
from whyproof.attribution.orderings.plans import Plan
from whyproof.attribution.orderings.quadrature import Quadrature
from whyproof.attribution.problem import Problem
from whyproof.attribution.time_trial import TimeTrial
from whyproof.attribution.trees.algorithms import tree_algorithm
from whyproof.attribution.trees.batches import add_results, to_columns
from whyproof.attribution.trees.lanes import LANES, aligned, block_count
from whyproof.attribution.trees.leaf_pairs import add_pair_indices, piece_players
from whyproof.attribution.trees.pieces import new_cursor
from whyproof.attribution.trees.tree_arrays import build_tree_arrays
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.graphs import LEAF, pack_cells
from whyproof.runtime.deadline import stop_if_cancelled
from whyproof.runtime.threads import core_count, run_tasks

#: A task has at most so many rows, points, estimated seconds and numbers in its results.
TASK_ROWS = 2**13
TASK_POINTS = 128
TASK_SECONDS = 0.2
TASK_NUMBERS = 2**21
#: The most numbers in the results, or in a buffer, of a task for interactions.
PAIR_NUMBERS = 2**23
#: Work that is estimated to take fewer seconds than this is not worth starting threads.
THREAD_SECONDS = 0.003
#: With at most so many rows, and points per batch, rows are taken one at a time.
FEW_ROWS, FEW_POINTS = 4, 32
#: The plans whose tables are kept.
KEPT_PLANS = 4
#: About the most bytes of one plan's tables that exist at a time.
TABLE_BYTES = 2**26


class BatchPart(NamedTuple):
    """A batch, by its place, with some of its points as the algorithm's table."""

    batch: int
    table: Any
    points: int


class TreeSolver:
    """The `Solver` for a problem whose graphs are trees."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._trees = trees = build_tree_arrays(problem)
        roots = problem.model.graphs.starts[:-1]
        roots = roots[trees.output[roots] >= 0]
        is_leaf = trees.player[roots] == LEAF
        decision = problem.model.decision
        start = decision.raw(decision.start)[decision.score_sums]
        self._constant = self._plus_leaves(start, roots[is_leaf], np.ones(is_leaf.sum()))
        self._algorithm = tree_algorithm(problem, trees, roots[~is_leaf])
        self._parts: dict[Plan, list[BatchPart]] = {}

    @cached_property
    def base(self) -> Floats:
        """The expected score when nothing is known: shape (k,)."""
        total = self._constant
        for at in range(len(self._algorithm.batches)):
            total = self._plus_leaves(total, *self._algorithm.reach(at))
        return total

    def attribute(self, cells: Cells, plan: Plan, n_jobs: int | None, trial: TimeTrial) -> Floats:
        """The values of the rows: shape (rows, players, k)."""
        values = np.zeros((len(cells), self._problem.player_count, len(self._constant)))
        if not (cells.flags.carray and cells.dtype == np.int32):
            cells = np.array(cells, np.int32, order="C")
        for parts in self._waves(plan) if len(cells) else ():
            if self._is_few(len(cells), parts) and self._is_small:
                for at, table, _ in parts:
                    self._algorithm.add_few(at, table, cells, values)
            elif parts:
                self._run_tasks(parts, cells, values, n_jobs, trial)
        return values

    def pair_indices(self, cells: Cells, n_jobs: int | None) -> Floats:
        """The rows' interaction indices: shape (rows, pairs, k).

        A task takes a range of rows through every batch. No row's result depends on the others.
        """
        algorithm, trial = self._algorithm, TimeTrial(PAIRS_REMEDY)
        lines = pair_count(self._problem.player_count), len(self._constant)
        indices, cells = np.zeros((len(cells), *lines)), np.require(cells, np.int32, ["C", "W"])
        batches = {at: each for at, each in enumerate(algorithm.piece_batches) if each.degree > 1}
        if not (batches and len(cells)):
            return indices
        most = min(self._most_rows_of_pairs(at, math.prod(lines)) for at in batches)
        threads = min(n_jobs or core_count(), block_count(len(cells)))
        size = math.ceil(len(cells) / (threads * math.ceil(len(cells) / (threads * most))))
        seconds = {at: algorithm.pair_seconds(at, size) for at in batches}
        total = sum(seconds.values()) * len(cells) / size

        def run(first: int) -> None:
            rows = cells[first : first + size]
            results = np.zeros((*lines, len(rows)))
            for at, batch in batches.items():
                stop_if_cancelled()
                with trial.timing(seconds[at] / total, threads):
                    columns = to_columns(rows, batch.features)
                    cursor = new_cursor(batch, columns, batch.feature_place, len(rows))
                    add_pair_indices(batch, algorithm.summary(at), cursor, results)
            indices[first : first + size] = results.transpose(2, 0, 1)

        run_tasks(run, range(0, len(cells), size), threads, "Finding interactions")
        return indices

    def coalition_values(self, row: Cells, known: Bools) -> Floats:
        """One row's expected score for each line of `known`, (coalitions, players): (.., k)."""
        row = np.array(row, dtype=np.int32)
        masks = np.array(pack_cells(known.T).T, order="C").view(np.int64)
        scores = aligned(len(masks), len(self._constant), LANES)
        scores[:] = self._constant[:, None]
        step = block_count(TASK_ROWS)
        for at in range(len(self._algorithm.batches)):
            for first in range(0, len(masks), step):
                stop_if_cancelled()
                blocks = slice(first, first + step)
                self._algorithm.add_scores(at, row, masks[blocks], scores[blocks])
        return scores.transpose(0, 2, 1).reshape(-1, len(self._constant))[: len(known)]

    @cached_property
    def _is_small(self) -> bool:
        """Whether a few rows are too little work to need tasks."""
        batches = range(len(self._algorithm.batches))
        return sum(self._algorithm.seconds(at, FEW_ROWS, 1) for at in batches) < TASK_SECONDS

    def _is_few(self, rows: int, parts: list[BatchPart]) -> bool:
        """Whether vectors of rows would not pay."""
        points = sum([part.points for part in parts])
        return rows <= FEW_ROWS and points <= FEW_POINTS * len(self._algorithm.batches)

    def _plus_leaves(self, scores: Floats, leaves: Any, reach: Floats) -> Floats:
        value = self._trees.value
        columns = self._trees.output[leaves, None] + np.arange(value.shape[1])
        terms = value[leaves] * reach[:, None]
        return scores + np.bincount(columns.ravel(), terms.ravel(), len(scores))

    def _waves(self, plan: Plan) -> Iterator[list[BatchPart]]:
        """All the parts, in lists whose tables fit in memory together. A single list is kept."""
        if (kept := self._parts.get(plan)) is not None:
            yield kept
            return
        parts: list[BatchPart] = []
        tables: dict[tuple[bytes, int], list[tuple[Any, int]]] = {}
        size, is_whole = 0, True
        for at, batch in enumerate(self._algorithm.batches):
            key = batch.players.tobytes(), batch.degree
            if key not in tables:
                if size > TABLE_BYTES:
                    yield parts
                    parts, tables, size, is_whole = [], {}, 0, False
                quadrature = plan.quadrature(batch.players, batch.degree)
                tables[key] = self._tables(quadrature)
                size += sum(each.nbytes for each in quadrature)
            parts += [BatchPart(at, *table) for table in tables[key]]
        if is_whole:
            self._parts = dict([*self._parts.items(), (plan, parts)][-KEPT_PLANS:])
        yield parts

    def _tables(self, quadrature: Quadrature) -> list[tuple[Any, int]]:
        """The algorithm's table for each range of points, with the number of these."""
        ranges = [
            Quadrature(*(each[first : first + TASK_POINTS] for each in quadrature))
            for first in range(0, len(quadrature.points), TASK_POINTS)
        ]
        return [(self._algorithm.table(each), len(each.points)) for each in ranges]

    def _run_tasks(
        self,
        parts: list[BatchPart],
        cells: Cells,
        values: Floats,
        n_jobs: int | None,
        trial: TimeTrial,
    ) -> None:
        """Add each part to each range of rows. On one range, the parts take turns in order."""
        rows, is_few = len(cells), self._is_few(len(cells), parts)
        most = min(self._most_rows(part, rows) for part in parts)
        size = block_count(math.ceil(rows / math.ceil(rows / most))) * LANES
        ranges = math.ceil(rows / size)
        seconds = [self._algorithm.seconds(at, min(size, rows), points) for at, _, points in parts]
        total, tasks = sum(seconds) * ranges, range(len(parts) * ranges)
        is_short = total < THREAD_SECONDS or len(tasks) == 1
        threads = 1 if is_short else min(n_jobs or core_count(), len(tasks))
        waves = len(self._algorithm.batches) / (parts[-1].batch - parts[0].batch + 1)
        turns, turn_taken = [0] * ranges, Condition()

        def run(task: int) -> None:
            number, at = divmod(task, ranges)
            chosen = slice(at * size, (at + 1) * size)
            with trial.timing(seconds[number] / (total * waves), threads):
                add_to = self._compute(parts[number], cells[chosen], is_few)
            with turn_taken:
                # Tasks start in order, so the one before is under way, unless it has failed.
                while not turn_taken.wait_for(lambda: turns[at] == number, timeout=0.05):
                    stop_if_cancelled()
            add_to(values[chosen])
            with turn_taken:
                turns[at] += 1
                turn_taken.notify_all()

        run_tasks(run, tasks, threads, "Attributing")

    def _most_rows(self, part: BatchPart, rows: int) -> int:
        batch, size = self._algorithm.batches[part.batch], TASK_ROWS
        while size > LANES and (
            min(size, rows) * len(batch.players) * batch.outputs > TASK_NUMBERS
            or self._algorithm.seconds(part.batch, min(size, rows), part.points) > TASK_SECONDS
        ):
            size //= 2
        return size

    def _most_rows_of_pairs(self, at: int, lines: int) -> int:
        players = piece_players(self._algorithm.piece_batches[at])
        lines, size = max(lines, pair_count(players) * self._trees.value.shape[1]), TASK_ROWS
        while size > LANES and (
            size * lines > PAIR_NUMBERS or self._algorithm.pair_seconds(at, size) > TASK_SECONDS
        ):
            size //= 2
        return size

    def _compute(self, part: BatchPart, cells: Cells, is_few: bool) -> Callable[[Floats], Any]:
        """Compute a part for some rows. Returns the function that adds it to their values."""
        if is_few:
            results = np.zeros((len(cells), self._problem.player_count, len(self._constant)))
            self._algorithm.add_few(part.batch, part.table, cells, results)
            return lambda values: np.add(values, results, out=values)
        batch = self._algorithm.batches[part.batch]
        columns = to_columns(cells, batch.features)
        results = aligned(len(batch.players) * batch.outputs, columns.shape[1] * LANES)
        results.fill(0)
        self._algorithm.add_values(part.batch, part.table, columns, len(cells), results)
        return partial(add_results, batch, results)

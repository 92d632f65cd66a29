"""The two ways to a model's values: from its structure, or by evaluating it on mixes of rows."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.coalitions import Coalitions, fractions_of
from whyproof.attribution.effort import refuse_expected, refuse_hours
from whyproof.attribution.integrals import filled
from whyproof.attribution.mixers import Mixer, Point, tested_features
from whyproof.attribution.plans import ListPlan, OrderPlan
from whyproof.attribution.problem import Plan, Problem, Sample, Solver
from whyproof.attribution.stand_ins import Listed, Product
from whyproof.attribution.steps import Steps
from whyproof.attribution.walks import Walks, walk_count
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Cells, Ints
from whyproof.model.rows import Rows
from whyproof.runtime.threads import core_count, run_tasks

Part = TypeVar("Part")

#: Orders drawn by default for a Precedence without a quadrature, and the batches that they form.
USUAL_ORDERS = 128
BATCHES = 32
#: Coalitions are all evaluated if they are this few, whatever the background,
FEW_COALITIONS = 2**10
#: or if one row takes at most this many mixes: by default, with `samples`, and with `exact`.
AFFORDABLE, CHEAP, MOST_EXACT = 2**21, 2**17, 2**23
MOST_COALITIONS = 2**18
#: Work below this many node visits is not worth timing.
WORTH_TIMING = 1e12


class Values(NamedTuple):
    """`values` is (rows, players, k) and `base` is (k,). `orders` counts those drawn for a row."""

    values: NDArray[Any]
    base: NDArray[Any]
    errors: NDArray[Any] | None = None
    orders: int | None = None


class Solved:
    """An output that is a sum of leaves."""

    def __init__(self, problem: Problem, exact: bool) -> None:
        self._problem, self._exact = problem, exact
        self._solver = _solver(problem, exact)

    @cached_property
    def active(self) -> Ints:
        """The players that the output may depend on."""
        return np.unique(self._problem.player_of[tested_features(self._problem.model)])

    def attribute(
        self, rows: Rows, plan: OrderPlan, samples: int | None, seed: int, n_jobs: int | None
    ) -> Values:
        """The values of the rows. Only a plan with no quadrature is sampled."""
        cells, solver = self._problem.model.encode(rows), self._solver
        if len(cells) == 0:
            shape = (0, plan.player_count, len(solver.base))
            return Values(filled(shape, 0, self._exact), solver.base)
        if self._exact or plan.has_quadrature or plan.among(self.active)[0].has_quadrature:
            self._refuse_hours(cells, plan, 1, n_jobs)
            return Values(solver.attribute(cells, plan, n_jobs), solver.base)
        size = 2 * math.ceil((samples or USUAL_ORDERS) / (2 * BATCHES))
        orders = plan.draw_pairs(np.random.default_rng(seed), BATCHES * size // 2)
        plans = [ListPlan.of(batch, [1] * size) for batch in orders.reshape(BATCHES, size, -1)]
        self._refuse_hours(cells, plans[0], BATCHES, n_jobs)
        mean, squares = np.zeros((2, len(cells), plan.player_count, len(solver.base)))

        def add_batch(number: int) -> None:  # Welford's update
            gap = solver.attribute(cells, plans[number], n_jobs) - mean
            mean[...] += gap / (number + 1)
            squares[...] += gap**2 * (number / (number + 1))

        run_tasks(add_batch, range(BATCHES), 1, "Sampling orders")
        errors = np.sqrt(squares / (BATCHES * (BATCHES - 1)))
        return Values(mean, solver.base, errors, BATCHES * size)

    def row_values(self, row: Rows, plan: Plan) -> NDArray[Any]:
        """One row's values, (players, k), under any plan that has a quadrature."""
        cells = self._problem.model.encode(row)
        self._refuse_hours(cells, plan, 1, 1)
        return self._solver.attribute(cells, plan, 1)[0]

    def coalition_values(self, row: Rows, known: Bools, n_jobs: int | None) -> NDArray[Any]:
        """One row's expected output for each line of `known`: shape (coalitions, k)."""
        cells = self._problem.model.encode(row)[0]

        def solve(part: Bools) -> NDArray[Any]:
            return self._solver.coalition_values(cells, np.ascontiguousarray(part))

        size = 1024
        if len(known) > size:
            remedy = "use groups, or a smaller background."
            refuse_hours(lambda count: solve(known[:count]), size, len(known), remedy)
        parts = np.array_split(known, range(size, len(known), size))
        return np.concatenate(run_tasks(solve, parts, n_jobs, "Evaluating coalitions"))

    def _refuse_hours(self, cells: Cells, plan: Plan, runs: int, n_jobs: int | None) -> None:
        problem, solver = self._problem, self._solver
        remedy = "explain fewer rows at a time, or use a simpler ordering or a smaller background"
        remedy += ", or drop exact=True." if self._exact else "."
        if hasattr(solver, "seconds"):
            refuse_expected(runs * solver.seconds(len(cells), plan), remedy)
        elif len(cells) >= 16:
            points = len(plan.quadrature(self.active[:16], 16).points)
            visits = len(cells) * len(problem.model.graphs.feature) * points * runs
            if isinstance(problem.stand_in, Sample):
                visits *= min(len(problem.stand_in.cells), 32)
            if visits > WORTH_TIMING:
                refuse_hours(
                    lambda blocks: solver.attribute(cells[: 16 * blocks], plan, 1),
                    len(cells) // 16,
                    len(cells) / 16 * runs / (n_jobs or core_count()),
                    remedy,
                )


def _solver(problem: Problem, exact: bool) -> Solver:
    diagram = problem.model.diagram
    if exact or (diagram is not None and not diagram.is_tree):
        from whyproof.attribution.graphwise.solver import GraphSolver

        return GraphSolver(problem, exact)
    from whyproof.attribution.trees.solver import TreeSolver

    return TreeSolver(problem)


class Evaluated:
    """Any output: all coalitions where that is affordable, and otherwise sampled orders.

    The choice, like the values, never depends on the rows or on the number of threads.
    """

    def __init__(
        self, mixer: Mixer, stand_ins: Listed | Product, player_of: Ints, exact: bool
    ) -> None:
        self._mixer, self._stand_ins = mixer, stand_ins
        self._player_of, self._exact = player_of, exact
        self.active: Ints = np.unique(player_of[mixer.used]) if mixer.used.any() else player_of[:1]

    def attribute(
        self, rows: Rows, plan: OrderPlan, samples: int | None, seed: int, n_jobs: int | None
    ) -> Values:
        """The values of the rows."""
        everyone = plan.player_count
        plan, kept = plan.among(self.active)
        player_of = kept.searchsorted(self._player_of).clip(max=len(kept) - 1).astype(np.int32)
        steps = self._affordable_steps(plan, samples)
        if steps is None:
            walks = Walks(self._mixer, self._stand_ins, plan, player_of, samples, seed)
            result = self._sample(rows, walks, len(kept), n_jobs)
        else:
            result = self._compute(rows, steps, player_of, n_jobs)

        def widened(part: NDArray[Any]) -> NDArray[Any]:
            if len(kept) == everyone:
                return np.ascontiguousarray(part)
            whole = filled((len(rows), everyone, len(result.base)), 0, self._exact)
            whole[:, kept] = part
            return whole

        errors = None if result.errors is None else widened(result.errors)
        return result._replace(values=widened(result.values), errors=errors)

    def coalition_values(self, row: Rows, known: Bools, n_jobs: int | None) -> NDArray[Any]:
        """One row's expected output for each line of `known`: shape (coalitions, k)."""
        if isinstance(self._stand_ins, Product) and self._stand_ins.count > AFFORDABLE:
            raise WhyproofError(
                "a game is never sampled, and independent features have too many combinations to "
                "average this output over; use reference=wp.Background()."
            )
        work = Coalitions(self._mixer, self._stand_ins.listed, known, self._player_of, self._exact)
        point = self._mixer.point(row, self._mixer.encode(row), 0)
        threads = self._threads(n_jobs)
        self._refuse_hours(work, point, 1 / threads)
        count = min(len(work.parts), 64, max(2, 4 * AFFORDABLE // len(known)))  # tables to hold
        shares = [work.parts[start::count] for start in range(count)]

        def table(parts: list[slice]) -> Any:
            return sum(work.table(point, part) for part in parts)

        return np.sum(run_tasks(table, shares, threads, "Evaluating coalitions"), axis=0)

    def _affordable_steps(self, plan: OrderPlan, samples: int | None) -> Steps | None:
        stand_ins = self._stand_ins
        sampled = walk_count(stand_ins, samples) * plan.player_count
        budget = MOST_EXACT if self._exact else AFFORDABLE if samples is None else CHEAP
        most = max(budget, sampled) // stand_ins.count
        if isinstance(stand_ins, Listed) and (samples is None or self._exact):
            most = max(most, FEW_COALITIONS)
        steps = plan.steps(min(most, MOST_COALITIONS), self._exact)
        if steps is None and self._exact:
            raise WhyproofError(
                f"exact values of this output need every coalition of {plan.player_count} features "
                "with every reference row, which is too many; drop exact=True to sample, or use "
                "groups or a Background of fewer rows."
            )
        return steps

    def _compute(self, rows: Rows, steps: Steps, player_of: Ints, n_jobs: int | None) -> Values:
        listed = self._stand_ins.listed
        work = Coalitions(self._mixer, listed, steps.lattice.known, player_of, self._exact)
        starts = self._mixer.outputs(listed.cells)
        starts = fractions_of(self._mixer, starts) if self._exact else starts
        base = (listed.shares(self._exact)[:, None] * starts).sum(axis=0)
        values = filled((len(rows), steps.lattice.known.shape[1], len(base)), 0, self._exact)
        self._run(rows, work, lambda *task: steps.values(work.table(*task)), sum, values, n_jobs)
        return Values(values, base)

    def _sample(self, rows: Rows, walks: Walks, players: int, n_jobs: int | None) -> Values:
        estimates = np.zeros((len(rows), 2, players, len(walks.base)))
        self._run(rows, walks, walks.tally, walks.estimate, estimates, n_jobs)
        return Values(estimates[:, 0], walks.base, estimates[:, 1], walks.count)

    def _run(
        self,
        rows: Rows,
        work: Coalitions | Walks,
        do: Callable[[Point, slice], Part],
        combine: Callable[[list[Part]], Any],
        results: NDArray[Any],
        n_jobs: int | None,
    ) -> None:
        """Do each part of the work for each row, and combine a row's parts in their order."""
        mixer, count, threads = self._mixer, len(work.parts), self._threads(n_jobs)
        cells = mixer.encode(rows)
        if len(rows):
            self._refuse_hours(work, mixer.point(rows, cells, 0), len(rows) / threads)
        unfinished: dict[int, dict[int, Part]] = {}

        def run(task: int) -> None:
            row, part = divmod(task, count)
            done = unfinished.setdefault(row, {})
            done[part] = do(mixer.point(rows, cells, row), work.parts[part])
            if len(done) == count and unfinished.pop(row, None):
                results[row] = combine([done[at] for at in range(count)])

        run_tasks(run, range(len(rows) * count), threads, "Attributing")

    def _threads(self, n_jobs: int | None) -> int:
        return n_jobs or (core_count() if self._mixer.is_thread_safe else 1)

    def _refuse_hours(self, work: Coalitions | Walks, point: Point, repeats: float) -> None:
        mixes = work.mixes(point, work.parts[(len(work.parts) - 1) // 2])
        count = mixes.known.shape[1]
        refuse_hours(
            lambda some: self._mixer.mix(point, mixes.head(some)),
            count,
            count * len(work.parts) * repeats,
            "explain fewer rows at a time, or give a Background of fewer rows (a hundred often "
            "do), groups, or fewer samples.",
        )

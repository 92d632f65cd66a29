"""The games of an output that is a sum of leaves, solved from the model's structure."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.games.row_games import GameSetup, RowGames
from whyproof.attribution.orderings.plans import HiddenPlan, OrderPlan, Plan
from whyproof.attribution.orderings.quadrature import filled
from whyproof.attribution.problem import AttributionArrays, Problem, Solver
from whyproof.attribution.sampling.order_batches import sample_in_batches
from whyproof.attribution.stand_ins import Covers, StandIns
from whyproof.attribution.time_trial import SOLVING_REMEDY, TimeTrial
from whyproof.errors import BadValue
from whyproof.model.arrays import Bools, Cells, Floats, Ints
from whyproof.model.graphs import LEAF
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.runtime.threads import core_count, run_tasks

#: Rows that one thread encodes at a time.
ENCODED_ROWS = 2**14


class StructuralGames(RowGames):
    """Hands the games of `model`, whose score is the output, to the solver that suits them."""

    def __init__(self, setup: GameSetup, model: Model, stand_ins: StandIns) -> None:
        super().__init__(setup)
        self._model, self._n_jobs = model, setup.output.settings.n_jobs
        problem = Problem(model, stand_ins, setup.players.unit_of, len(setup.players.names))
        self._joint = model.joint_trees if isinstance(stand_ins, Covers) else None
        self._solver: Solver
        if self._joint is None:
            self._solver = self._solver_for(problem)
        else:
            from whyproof.attribution.trees.joint_solver import JointSolver

            self._solver = JointSolver(problem, self._joint, self._solver_for, setup.exact)

    def _solver_for(self, problem: Problem) -> Solver:
        if self.setup.exact or self.setup.output.shares_nodes:
            from whyproof.attribution.exact.circuit_solver import CircuitSolver

            return CircuitSolver(problem, self.setup.exact)
        from whyproof.attribution.trees.tree_solver import TreeSolver

        return TreeSolver(problem)

    @property
    def base(self) -> NDArray[Any]:
        """The expected score when nothing is known."""
        return self._solver.base

    @cached_property
    def active(self) -> Ints:
        """The players that the model tests."""
        return np.unique(self.setup.players.unit_of[self._model.is_tested])

    def attribute(
        self, rows: Rows, plan: OrderPlan, samples: int | None, seed: int
    ) -> AttributionArrays:
        """The values of the rows. Only a plan with no quadrature is sampled."""
        cells, exact = _encode(self._model, rows, self._n_jobs), self.setup.exact
        if len(cells) == 0:
            shape = 0, plan.player_count, len(self.base)
            return AttributionArrays(filled(shape, 0, exact), self.base)
        if exact or plan.has_quadrature or plan.among(self.active)[0].has_quadrature:
            return AttributionArrays(self._solve(cells, plan), self.base)
        solve, jump = partial(self._solve, cells), self._widest_graph
        values, errors, orders = sample_in_batches(solve, plan, self.active, samples, seed, jump)
        return AttributionArrays(values, self.base, errors, orders)

    def pair_indices(self, rows: Rows) -> Floats:
        """The rows' interaction indices: shape (rows, pairs, k)."""
        return self._solver.pair_indices(_encode(self._model, rows, self._n_jobs), self._n_jobs)

    def from_structure(self, row: Rows, plan: OrderPlan, numbers: Ints) -> NDArray[Any] | None:
        """One row's values, if the plan has a quadrature."""
        if not (self.setup.exact or plan.has_quadrature):
            return None
        solved = HiddenPlan(plan, tuple(numbers.tolist())) if (numbers < 0).any() else plan
        return self._solve(self._model.encode(row), solved)[0]

    def coalition_values(self, row: Rows, known: Bools) -> NDArray[Any]:
        """One row's expected score for each line of `known`."""
        cells = self._model.encode(row)[0]

        def solve(part: Bools) -> NDArray[Any]:
            return self._solver.coalition_values(cells, np.ascontiguousarray(part))

        size = 1024 if self.setup.exact else 16384
        if len(known) > size:
            trial = TimeTrial("use groups, or a smaller background.")
            trial.probe(lambda count: solve(known[:count]), size, len(known))
        parts = np.array_split(known, range(size, len(known), size))
        return np.concatenate(run_tasks(solve, parts, self._n_jobs, "Evaluating coalitions"))

    def _solve(self, cells: Cells, plan: Plan, trial: TimeTrial | None = None) -> NDArray[Any]:
        ending = ", or drop exact=True." if self.setup.exact else "."
        trial = trial or TimeTrial(SOLVING_REMEDY + ending)
        return self._solver.attribute(cells, plan, self._n_jobs, trial)

    @cached_property
    def _widest_graph(self) -> float:
        """The most that one of the graphs can change the score."""
        decision = self._model.decision
        if self._joint is None:
            graphs = self._model.graphs
            leaves = np.where((graphs.feature == LEAF)[:, None], graphs.value, np.nan)
            starts: NDArray[Any] = graphs.starts[:-1]
        else:  # TreePath also averages leaves that no row reaches
            leaves, starts = self._joint.value, self._joint.first_leaves
        low, high = (end.reduceat(leaves, starts) for end in (np.fmin, np.fmax))
        return float((high - low).max() * decision.scale / decision.divisor)


def _encode(model: Model, rows: Rows, n_jobs: int | None) -> Cells:
    """`model.encode`, with many rows shared between the threads."""
    if len(rows) < 2 * ENCODED_ROWS or (n_jobs or core_count()) == 1:
        return model.encode(rows)
    cells = np.empty((len(rows), len(model.features)), dtype=np.int32)

    def encode(start: int) -> None:
        part = slice(start, start + ENCODED_ROWS)
        try:
            cells[part] = model.encode(rows.take(part))
        except BadValue as error:
            raise BadValue(error.column, start + error.row, error.problem) from None

    run_tasks(encode, range(0, len(rows), ENCODED_ROWS), n_jobs, "Reading rows")
    return cells

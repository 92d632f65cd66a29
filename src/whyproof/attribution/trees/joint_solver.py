"""`TreePath` for a model whose source has splits that read several features.

The usual solvers do the work, on the plain trees of `gated_trees`. What a tree gives a row depends
only on the row's leaf. So each tree is solved once per leaf, with players of its own, and the rows
look their values up. That leaves a cost of O(rows * trees * (depth + players of a tree)). For
fractions, coalitions, interactions and very deep trees, the rows themselves are solved.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.orderings.plans import Plan
from whyproof.attribution.orderings.quadrature import Quadrature
from whyproof.attribution.problem import Problem, Solver
from whyproof.attribution.time_trial import TimeTrial
from whyproof.attribution.trees.gated_trees import gated_model
from whyproof.model.arrays import Bools, Cells, Floats, Ints
from whyproof.model.joint_splits import JointTrees, add_by_leaf
from whyproof.runtime.threads import run_tasks

#: The rows of one task.
TASK_ROWS = 1024
#: The most numbers in the values of all leaves. Beyond that, the rows are solved themselves.
TABLE_NUMBERS = 2**25
#: About the most cells of the gated model that are held for interactions.
GATED_CELLS = 2**24


@dataclass(frozen=True, eq=False)
class _PlanPerTree:
    """A plan for players that stand for its own, no two of one tree for the same."""

    plan: Plan
    stands_for: Ints

    def quadrature(self, players: Ints, degree: int, exact: bool = False) -> Quadrature:
        own, places = np.unique(self.stands_for[players], return_inverse=True)
        return Quadrature(*(each[:, places] for each in self.plan.quadrature(own, degree, exact)))


class JointSolver:
    """The `Solver` for `Covers` on joint trees. `solver_for` gives the one for plain trees."""

    def __init__(
        self,
        problem: Problem,
        joint: JointTrees,
        solver_for: Callable[[Problem], Solver],
        exact: bool,
    ) -> None:
        self._problem, self._joint, self._solver_for = problem, joint, solver_for
        self._gated = gated = gated_model(problem.model, joint, problem.player_of)
        numbers = gated.leaves * len(gated.tree_of) * joint.value.shape[1]
        self._can_tabulate = not exact and numbers <= TABLE_NUMBERS
        self._last_table: tuple[Plan, Floats] | None = None

    @cached_property
    def base(self) -> NDArray[Any]:
        """The expected score when nothing is known: shape (k,)."""
        return (self._per_tree if self._can_tabulate else self._direct).base

    def attribute(
        self, cells: Cells, plan: Plan, n_jobs: int | None, trial: TimeTrial
    ) -> NDArray[Any]:
        """The values of the rows: shape (rows, players, k)."""
        parts = [slice(at, at + TASK_ROWS) for at in range(0, len(cells), TASK_ROWS)]
        if not self._can_tabulate:
            solve = self._direct.attribute
            return np.concatenate(
                [solve(self._cells(cells[p]), plan, n_jobs, trial) for p in parts]
            )
        table = self._table(plan, n_jobs, trial)
        values = np.zeros((len(cells), self._problem.player_count, len(table)))

        gated = self._gated
        firsts = np.arange(len(gated.tree_of)) * gated.leaves

        def look_up(part: slice) -> None:
            leaves, totals = self._joint.leaves(cells[part]), np.zeros(values[part].shape[::-1])
            add_by_leaf(table, firsts, gated.tree_of, gated.player_of, leaves, totals)
            values[part] = totals.T

        run_tasks(look_up, parts, n_jobs, "Attributing")
        return values

    def pair_indices(self, cells: Cells, n_jobs: int | None) -> Floats:
        """The rows' interaction indices: shape (rows, pairs, k)."""
        size = max(TASK_ROWS, GATED_CELLS // len(self._gated.tree_of))
        parts = np.array_split(cells, range(size, len(cells), size))
        return np.concatenate([self._direct.pair_indices(self._cells(p), n_jobs) for p in parts])

    def coalition_values(self, row: Cells, known: Bools) -> NDArray[Any]:
        """One row's expected score for each line of `known`, (coalitions, players): (.., k)."""
        return self._direct.coalition_values(self._cells(row[None])[0], known)

    @cached_property
    def _direct(self) -> Solver:
        problem, gated = self._problem, self._gated
        return self._solver_for(
            Problem(gated.model, problem.stand_in, gated.player_of, problem.player_count)
        )

    @cached_property
    def _per_tree(self) -> Solver:
        own = np.arange(len(self._gated.tree_of), dtype=np.int32)
        return self._solver_for(Problem(self._gated.model, self._problem.stand_in, own, len(own)))

    def _table(self, plan: Plan, n_jobs: int | None, trial: TimeTrial) -> Floats:
        """The values for each number of a leaf: shape (k, gated features * leaves)."""
        if (last := self._last_table) is None or last[0] != plan:
            numbers = np.arange(1, self._gated.leaves + 1, dtype=np.int32)
            cells = numbers[:, None].repeat(len(self._gated.tree_of), axis=1)
            per_tree = cast(Plan, _PlanPerTree(plan, self._gated.player_of))
            values = self._per_tree.attribute(cells, per_tree, n_jobs, trial)
            last = self._last_table = plan, values.T.reshape(values.shape[2], -1).copy()
        return last[1]

    def _cells(self, cells: Cells) -> Cells:
        """Rows as the gated model takes them."""
        return np.array(self._joint.leaves(cells)[self._gated.tree_of].T, np.int32, order="C") + 1

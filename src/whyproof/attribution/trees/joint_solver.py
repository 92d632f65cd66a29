"""`TreePath` for a model whose source has splits that read several features.

The usual solvers do the work, on the plain trees of `gated_trees`. What a tree gives a row depends
only on the row's leaf. So where the rows outnumber a tree's leaves, each tree is solved once per
leaf, with players of its own, and the rows look their values up. That leaves a cost of
O(rows * trees * (depth + players of a tree)).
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
from whyproof.model.graphs import LEAF, Graphs, step
from whyproof.model.joint_splits import JointTrees
from whyproof.runtime.jit import entry_point
from whyproof.runtime.threads import run_tasks

#: The rows of one task.
TASK_ROWS = 1024
#: The most numbers in the values of all leaves. Beyond that, the rows are solved themselves.
TABLE_NUMBERS = 2**25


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
        values = np.zeros((len(cells), self._problem.player_count, table.shape[2]))

        def look_up(part: slice) -> None:
            leaves, totals = self._leaves(cells[part]), np.zeros(values[part].shape[::-1])
            _add_by_leaf(table.T.copy(), self._gated.tree_of, self._gated.player_of, leaves, totals)
            values[part] = totals.T

        run_tasks(look_up, parts, n_jobs, "Attributing")
        return values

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
        """The values for each number of a leaf: shape (leaves, gated features, k)."""
        if (last := self._last_table) is None or last[0] != plan:
            numbers = np.arange(1, self._gated.leaves + 1, dtype=np.int32)
            cells = numbers[:, None].repeat(len(self._gated.tree_of), axis=1)
            per_tree = cast(Plan, _PlanPerTree(plan, self._gated.player_of))
            last = self._last_table = plan, self._per_tree.attribute(cells, per_tree, n_jobs, trial)
        return last[1]

    def _leaves(self, cells: Cells) -> Ints:
        """The number of each row's leaf in each of the source's trees: shape (trees, rows)."""
        graphs = self._problem.model.graphs
        leaves = np.empty((len(graphs.output), len(cells)), dtype=np.int32)
        _find_leaves(
            graphs, np.require(cells, np.int32, ["C", "W"]), self._joint.leaf_number, leaves
        )
        return leaves

    def _cells(self, cells: Cells) -> Cells:
        """Rows as the gated model takes them."""
        return np.ascontiguousarray(self._leaves(cells)[self._gated.tree_of].T + 1)


@entry_point
def _find_leaves(graphs: Graphs, cells: Cells, leaf_number: Ints, leaves: Ints) -> None:
    """All rows descend a level at a time, so that the processor overlaps their waits."""
    for graph in range(len(leaves)):
        nodes = leaves[graph]
        for first in range(0, len(cells), 16):
            end, is_open = min(first + 16, len(cells)), True
            for row in range(first, end):
                nodes[row] = graphs.starts[graph]
            while is_open:
                tests = LEAF
                for row in range(first, end):
                    nodes[row] = step(graphs, nodes[row], cells, row)
                    tests &= graphs.feature[nodes[row]]
                is_open = tests != LEAF
            for row in range(first, end):
                nodes[row] = leaf_number[nodes[row]]


@entry_point
def _add_by_leaf(
    table: Floats, tree_of: Ints, player_of: Ints, leaves: Ints, totals: Floats
) -> None:
    """Add `table`, (k, gated features, leaves), to the rows' `totals`, (k, players, rows)."""
    for output in range(len(table)):
        for feature in range(len(tree_of)):
            line, reached = table[output, feature], leaves[tree_of[feature]]
            total = totals[output, player_of[feature]]
            for row in range(len(total)):
                total[row] += line[np.uint32(reached[row])]

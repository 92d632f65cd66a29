"""`TreePath` for a model whose source has splits that read several features.

The usual solvers do the work, on the plain trees of `gated_trees`. What a tree gives a row depends
only on the row's leaf. So each tree is solved once per leaf, with players of its own, and the rows
look their values up. That leaves a cost of O(rows * trees * (depth + players of a tree)). For
fractions, coalitions, interactions and very deep trees, the rows themselves are solved.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.orderings.plans import Plan
from whyproof.attribution.orderings.quadrature import Quadrature
from whyproof.attribution.problem import Problem, Solver
from whyproof.attribution.time_trial import TimeTrial
from whyproof.attribution.trees.batches import to_columns
from whyproof.attribution.trees.gated_trees import gated_model
from whyproof.attribution.trees.lanes import ALL, LANES, block_count
from whyproof.attribution.trees.tree_arrays import lanes_going_left
from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs, Words
from whyproof.model.graphs import LEAF
from whyproof.model.joint_splits import JointTrees
from whyproof.runtime.jit import entry_point, int64, lowest_bit
from whyproof.runtime.threads import run_tasks

#: The rows of one task.
TASK_ROWS = 1024
#: The most numbers in the values of all leaves. Beyond that, the rows are solved themselves.
TABLE_NUMBERS = 2**25
#: About the most cells of the gated model that are held for interactions.
GATED_CELLS = 2**24


class _Tests(NamedTuple):
    """The fields of `TreeArrays` that it takes to send rows down the trees."""

    feature: Ints
    right: Ints
    cut: Ints
    missing_left: Bools
    members: Ints
    sets: Words
    cell_count: Ints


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
        counts = np.array([each.cell_count for each in problem.model.features], dtype=np.int32)
        graphs = problem.model.graphs
        self._tests = _Tests._make([*(getattr(graphs, f) for f in _Tests._fields[:-1]), counts])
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

        def look_up(part: slice) -> None:
            leaves, totals = self._leaves(cells[part]), np.zeros(values[part].shape[::-1])
            _add_by_leaf(table, self._gated.tree_of, self._gated.player_of, leaves, totals)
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
        """The values for each number of a leaf: shape (k, gated features, leaves)."""
        if (last := self._last_table) is None or last[0] != plan:
            numbers = np.arange(1, self._gated.leaves + 1, dtype=np.int32)
            cells = numbers[:, None].repeat(len(self._gated.tree_of), axis=1)
            per_tree = cast(Plan, _PlanPerTree(plan, self._gated.player_of))
            values = self._per_tree.attribute(cells, per_tree, n_jobs, trial)
            last = self._last_table = plan, values.T.copy()
        return last[1]

    def _leaves(self, cells: Cells) -> Ints:
        """The number of each row's leaf in each of the source's trees, in whole blocks of rows."""
        graphs, tests = self._problem.model.graphs, self._tests
        features = np.arange(len(tests.cell_count), dtype=np.int32)
        columns = to_columns(np.require(cells, np.int32, ["C", "W"]), features)
        leaves = np.empty((len(graphs.output), block_count(len(cells)) * LANES), dtype=np.int32)
        waiting = np.empty((LANES + 1, 2), dtype=np.int64)
        _find_leaves(tests, graphs.starts, self._joint.leaf_number, columns, waiting, leaves)
        return leaves

    def _cells(self, cells: Cells) -> Cells:
        """Rows as the gated model takes them."""
        return np.ascontiguousarray(self._leaves(cells)[self._gated.tree_of, : len(cells)].T + 1)


@entry_point
def _find_leaves(
    tests: Any, starts: Ints, leaf_number: Ints, columns: Cells, waiting: Longs, leaves: Ints
) -> None:
    """A block of rows goes down together, and `waiting` stacks the nodes and lanes that part."""
    for tree in range(len(leaves)):
        for block in range(leaves.shape[1] // LANES):
            waiting[0, 0], waiting[0, 1], size = starts[tree], ALL, 1
            while size:
                size -= 1
                node, lanes = waiting[size, 0], waiting[size, 1]
                while tests.feature[node] != LEAF:
                    column = columns[tests.feature[node]]
                    left = lanes & lanes_going_left(tests, node, column, block)
                    waiting[size, 0], waiting[size, 1] = tests.right[node], lanes ^ left
                    size += (left != 0) & (left != lanes)
                    node, lanes = (node + 1, left) if left else (int64(tests.right[node]), lanes)
                while lanes:
                    leaves[tree, np.uint32(block * LANES + lowest_bit(lanes))] = leaf_number[node]
                    lanes &= lanes - 1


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

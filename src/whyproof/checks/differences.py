"""The difference between two models on the same cells, as one more sum of trees.

**Problem.** Two copies of a model mostly reach the same leaves. A bound on each copy alone cannot
see that, and so cannot show that their sums are near each other.

**Idea.** Walk tree t of both together, and make one tree whose leaves are the pairs of leaves that
some point of the box reaches. Such a leaf holds the difference of its pair. A tree in which they
never differ drops out. Trees of unlike shapes are not paired, and count each on its own.

**Rounding.** A `Demand` speaks of the sums as the sources compute them, and the tree of exact ones.
So its floor is lowered by both sources' rounding errors. That alone could never prove "no rise at
all". But floating-point addition is monotone: where two *twins* add in the same order and
precision, a computed sum can rise only if some tree's leaf does. So the floor stays above zero, and
each leaf that rises gets a bonus which pays for all rounding. If there is no such leaf, as under a
library's monotone constraints, the demand is refuted without a search.

**Cost.** A step for each pair of leaves that share a point.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Floats, Ints, Longs
from whyproof.model.decision.rule import Criterion, DecisionRule, Goal
from whyproof.model.graphs import LEAF, NO_SET, Graphs, pack_cells
from whyproof.model.model import Model
from whyproof.prover.box import NONE
from whyproof.prover.rounding import RoundingAllowance
from whyproof.runtime.deadline import Deadline
from whyproof.runtime.jit import Shortcuts, entry_point, int64, subroutine

#: The most nodes and levels of one paired tree, and the most nodes of all. Beyond them the search
#: goes without this bound, and may then run out of time.
TREE_NODES, MOST_LEVELS, MOST_NODES = 2**20, 1024, 2**21
#: This share of the largest difference is far above the prover's own allowance for rounding.
CLEARANCE = 1e-8

#: The columns of a paired tree: a node of each model, or `NONE`, and the right child.
_FIRST, _SECOND, _RIGHT = range(3)
#: The columns of a path: the feature tested, the paired node, and the side taken.
_FEATURE, _NODE, _SIDE = range(3)
_DIRECT = Shortcuts()


class Demand(NamedTuple):
    """All wanted points have `second @ its sums - first @ its sums > floor`, for computed sums.

    Attributes
    ----------
    is_ordered
        For twins: whether some sum must then move the way of its weight, and not just any way.
    is_absolute
        For twins: whether each sum counts by the size of its change.
    """

    first: Floats
    second: Floats
    floor: float
    is_ordered: bool = False
    is_absolute: bool = False


class Differences:
    """The paired trees of two models, within a mask of cells for each feature.

    `same_rule` says that both have one decision rule. Trees that are `unchanged` are known to reach
    the same leaf in both.
    """

    def __init__(
        self, first: Model, second: Model, masks: list[Bools], same_rule: bool, unchanged: Bools
    ) -> None:
        self._models, self._graphs = (first, second), (first.graphs, second.graphs)
        words = [pack_cells(mask).view(np.int64) for mask in masks]
        self._box, self._starts = np.concatenate(words), np.cumsum([0, *map(len, words)])
        is_alike = _alike(*self._graphs)
        counts = [len(graphs.output) for graphs in self._graphs]
        self._are_twins = same_rule and counts == [int(is_alike.sum())] * 2
        is_open = is_alike.copy()
        is_open[: len(unchanged)] &= ~unchanged
        alone = [np.setdiff1d(np.arange(count), np.flatnonzero(is_alike)) for count in counts]
        self._trees = [(at, at) for at in np.flatnonzero(is_open).tolist()]
        self._trees += [(at, NONE) for at in alone[0].tolist()]
        self._trees += [(NONE, at) for at in alone[1].tolist()]
        self._paired: list[Ints] | None = None

    def refutes(self, demand: Demand, deadline: Deadline) -> bool:
        """Whether the leaves alone show that no point meets the demand."""
        return self._are_twins and not any(
            nodes is None or self._moves(demand, *self._leaves(nodes)).any()
            for nodes in self._walks(deadline)
        )

    def relaxation(self, demand: Demand, deadline: Deadline) -> tuple[Model, Goal] | None:
        """A model and a goal that every point with the demand reaches, if there is one."""
        if not self._are_twins and (demand.is_absolute or demand.floor == -math.inf):
            return None
        if not (trees := self._all_paired(deadline)):
            return None
        nodes, sizes = np.concatenate(trees), np.array([*map(len, trees)])
        before, after = self._leaves(nodes)
        if demand.floor == -math.inf:
            values, floor = np.zeros(len(nodes)), 0.0
        else:
            values = after @ demand.second - before @ demand.first
            values = abs(after - before) @ demand.second if demand.is_absolute else values
            floor = demand.floor - self._allowance(demand)
        starts = np.append(0, sizes.cumsum()).astype(np.int32)
        if self._are_twins and floor <= 0:
            largest = np.maximum.reduceat(abs(values), starts[:-1]).sum() - floor * len(trees)
            clearance = CLEARANCE * largest or 1.0
            values = values + (2 * clearance - floor) * self._moves(demand, before, after)
            floor = clearance
        rule = DecisionRule(Criterion.REGRESSION, np.zeros(1))
        graphs = self._as_graphs(nodes, starts, values)
        model = replace(self._models[0], stored=graphs, decision=rule, classes=None)
        return model, Goal(floor, math.inf, inside=True)

    def _allowance(self, demand: Demand) -> float:
        """By how much the computed sums can pass the total of the paired leaves."""
        total = 0.0
        for sign, weights, model, rounding in zip(
            (-1, 1), demand[:2], self._models, self._roundings, strict=True
        ):
            ours = (len(self._trees) + len(self._starts) + 16) * 2.0**-52 * rounding.magnitudes
            total += abs(weights) @ (rounding.errors + ours) + sign * weights @ model.decision.start
        return float(total)

    @cached_property
    def _roundings(self) -> list[RoundingAllowance]:
        return [RoundingAllowance(model) for model in self._models]

    def _moves(self, demand: Demand, before: Floats, after: Floats) -> Bools:
        """Per node of twins: whether its leaves differ in a way that can serve the demand."""
        if demand.is_ordered:
            return np.asarray((np.sign(after - before) * demand.second > 0).any(axis=1))
        return np.asarray((after != before).any(axis=1))

    def _leaves(self, nodes: Ints) -> list[Floats]:
        """For each model: what the paired nodes add to its sums, which is zero at inner ones."""
        added, (leaves,) = [], np.nonzero(nodes[:, _RIGHT] == NONE)
        for side, (model, graphs) in enumerate(zip(self._models, self._graphs, strict=True)):
            at = leaves[nodes[leaves, side] != NONE]
            own, values = nodes[at, side], np.zeros((len(nodes), len(model.decision.start)))
            outputs = graphs.output[graphs.starts.searchsorted(own, "right") - 1]
            columns = outputs[:, None] + np.arange(graphs.value.shape[1])
            values[at[:, None], columns] = graphs.value[own]
            added.append(values)
        return added

    def _all_paired(self, deadline: Deadline) -> list[Ints]:
        """All paired trees, or none if they are too large."""
        if self._paired is None:
            trees, size = list[Ints](), 0
            for nodes in self._walks(deadline):
                if nodes is None or (size := size + len(nodes)) > MOST_NODES:
                    trees = []
                    break
                trees.append(nodes.copy())
            self._paired = trees
        return self._paired

    def _walks(self, deadline: Deadline) -> Iterator[Ints | None]:
        """Each paired tree, in memory that the next one uses again. `None` if it is too large."""
        nodes, path = np.empty((TREE_NODES, 3), np.int32), np.empty((MOST_LEVELS, 3), np.int32)
        cells = np.empty((MOST_LEVELS, 2, np.diff(self._starts).max()), np.int64)
        for trees in self._trees:
            deadline.check()
            for side, (tree, graphs) in enumerate(zip(trees, self._graphs, strict=True)):
                nodes[0, side] = NONE if tree == NONE else graphs.starts[tree]
            count = _DIRECT.of(_pair)(*self._graphs, self._box, self._starts, path, cells, nodes)
            yield None if count == NONE else nodes[:count]

    def _as_graphs(self, nodes: Ints, starts: Ints, values: Floats) -> Graphs:
        first, second = self._graphs
        is_leaf, own = nodes[:, _RIGHT] == NONE, nodes[:, _FIRST]
        in_first = (own != NONE) & (first.feature[own] != LEAF)

        def tests(field: str) -> Ints:
            return np.where(
                in_first, getattr(first, field)[own], getattr(second, field)[nodes[:, _SECOND]]
            )

        members, right = tests("members"), nodes[:, _RIGHT] + starts[:-1].repeat(np.diff(starts))
        members[~in_first & (members != NO_SET)] += len(first.sets)
        members[is_leaf] = NO_SET
        return Graphs(
            starts=starts,
            output=np.zeros(len(starts) - 1, np.int32),
            feature=np.where(is_leaf, LEAF, tests("feature")).astype(np.int32),
            left=np.where(is_leaf, LEAF, np.arange(1, len(nodes) + 1)).astype(np.int32),
            right=np.where(is_leaf, LEAF, right).astype(np.int32),
            cut=tests("cut"),
            missing_left=tests("missing_left").astype(np.bool_),
            members=members,
            sets=np.concatenate([first.sets, second.sets]),
            value=values[:, None].copy(),
            cover=np.zeros(len(nodes)),
        )


def _alike(first: Graphs, second: Graphs) -> Bools:
    """For the leading trees that start at the same nodes: whether their shapes are the same."""
    count = min(len(first.starts), len(second.starts))
    count = int(np.append(first.starts[:count] == second.starts[:count], False).argmin()) - 1
    if not count or first.value.shape[1] != second.value.shape[1]:
        return np.zeros(0, np.bool_)
    end = first.starts[count]
    agree = np.logical_and.reduceat(first.right[:end] == second.right[:end], first.starts[:count])
    return np.asarray(agree & (first.output[:count] == second.output[:count]))


@entry_point
def _pair(
    first: Graphs, second: Graphs, box: Longs, starts: Longs, path: Ints, cells: Longs, nodes: Ints
) -> int:
    """From the roots in `nodes[0]`, list the paired tree in preorder. Its size, or `NONE`."""
    a, b, depth, count = int64(nodes[0, _FIRST]), int64(nodes[0, _SECOND]), int64(0), int64(0)
    while count < len(nodes) and depth < len(path):
        nodes[count, _FIRST], nodes[count, _SECOND], nodes[count, _RIGHT] = a, b, NONE
        if a != NONE and first.feature[a] != LEAF:
            has_left, has_right = _divide(first, a, box, starts, path, cells, depth)
        elif b != NONE and second.feature[b] != LEAF:
            has_left, has_right = _divide(second, b, box, starts, path, cells, depth)
        else:
            count += 1
            while depth > 0 and path[depth - 1, _SIDE] == 1:
                depth -= 1
            if depth == 0:
                return count
            parent = path[depth - 1, _NODE]
            path[depth - 1, _SIDE], nodes[parent, _RIGHT] = 1, count
            a, b = int64(nodes[parent, _FIRST]), int64(nodes[parent, _SECOND])
            has_left, has_right = False, True
        if has_left and has_right:
            path[depth, _NODE], path[depth, _SIDE] = count, 0
            depth, count = depth + 1, count + 1
        if a != NONE and first.feature[a] != LEAF:
            a = int64(first.left[a] if has_left else first.right[a])
        else:
            b = int64(second.left[b] if has_left else second.right[b])
    return NONE


@subroutine
def _divide(
    graphs: Graphs, node: int, box: Longs, starts: Longs, path: Ints, cells: Longs, depth: int
) -> tuple[bool, bool]:
    """Note the cells that go to each side of a test at this depth, and whether there are any."""
    feature, members, earlier = graphs.feature[node], graphs.members[node], depth
    while earlier > 0 and path[earlier - 1, _FEATURE] != feature:
        earlier -= 1
    path[depth, _FEATURE], has_left, has_right = feature, False, False
    for word in range(starts[feature + 1] - starts[feature]):
        arriving = box[starts[feature] + word]
        if earlier > 0:
            arriving = cells[earlier - 1, path[earlier - 1, _SIDE], word]
        if members != NO_SET:
            left = graphs.sets.view(np.int64)[members + word]
        else:
            run = int64(max(graphs.cut[node] + 1 - 64 * word, 0))
            left = int64(-1) if run >= 64 else ~(int64(-1) << run)
            if word == 0 and not graphs.missing_left[node]:
                left &= ~int64(1)
        cells[depth, 0, word], cells[depth, 1, word] = arriving & left, arriving & ~left
        has_left |= arriving & left != 0
        has_right |= arriving & ~left != 0
    return has_left, has_right

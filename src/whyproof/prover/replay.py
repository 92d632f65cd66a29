"""Whether a point is a witness, by the source library's own arithmetic.

Leaves are added in the source's order and precision, and the sums go through the decision rule. No
search returns a point that has not passed here.
"""

from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Cells, Floats, Ints, Longs
from whyproof.model.decision.rule import Goal, RuleArrays, decision_value
from whyproof.model.graphs import LEAF, Graphs, add
from whyproof.prover.box import NONE, Space, bit, leaf_below, turns_left
from whyproof.runtime.deadline import Deadline
from whyproof.runtime.jit import Records, entry_point, int64, record, shared_kernel, subroutine

#: Cells to replay between two looks at the clock.
CELLS_PER_SLICE = 256
#: A point's `leaf` in a graph, and a bit for each feature `tested` on the way there, modulo 64.
#: All bits are set while the leaf is unknown.
_PATH = record(longs="leaf tested")


class ReplayArrays(NamedTuple):
    """A `Replay` as kernels take it. `scratch` has a row for the sums, and one for raw values."""

    rule: RuleArrays
    goal: Goal
    scratch: Floats


class Replay:
    """Tells the witnesses of one goal. One thread uses it."""

    def __init__(self, space: Space, rule: RuleArrays, goal: Goal) -> None:
        self.goal, self._graphs, self._direct = goal, space.traced.graphs, space.direct
        self.arrays = ReplayArrays(rule, goal, np.empty((2, len(rule.start))))

    def decision_value(self, point: Cells) -> float:
        """The point's decision value."""
        return self._direct(_replay)(self._graphs, self.arrays, _cells(point))

    def sums(self, point: Cells) -> Floats:
        """The point's sums of leaves."""
        self.decision_value(point)
        return self.arrays.scratch[0].copy()

    def is_witness(self, point: Cells) -> bool:
        """Whether the point has a wanted prediction."""
        return self.goal.accepts(self.decision_value(point))

    def witness_cells(self, point: Cells, feature: int, cells: Longs, deadline: Deadline) -> Longs:
        """Those of a feature's `cells` with which the point is a witness."""
        point, found = np.array(point, np.int32), np.array(cells, np.int64)
        for start in range(0, len(found), CELLS_PER_SLICE):
            deadline.check()
            some = found[start : start + CELLS_PER_SLICE]
            _keep_witnesses(self._graphs, self.arrays, point, feature, some)
        return found[found != NONE]

    def pull_back(self, point: Cells, origin: Cells, order: Ints) -> Cells:
        """Return features to their cell in `origin`, in `order`, while that leaves a witness."""
        point, origin, order = np.array(point, np.int32), _cells(origin), _cells(order)
        paths = np.empty(len(self._graphs.output), dtype=_PATH)
        self._direct(_pull_back)(self._graphs, self.arrays, point, origin, order, paths)
        return point


def _cells(values: Ints) -> Ints:
    return np.ascontiguousarray(values, np.int32)


@shared_kernel
def _replay(graphs: Graphs, replay: ReplayArrays, point: Cells) -> float:
    rule, sums = replay.rule, replay.scratch[0]
    for at in range(len(sums)):
        sums[at] = rule.start[at]
    for graph in range(len(graphs.output)):
        leaf, output = leaf_below(graphs, graphs.starts[graph], point), graphs.output[graph]
        for at in range(graphs.value.shape[1]):
            sums[output + at] = add(sums[output + at], graphs.value[leaf, at], rule.single)
    return decision_value(rule, sums, replay.scratch[1])


@subroutine
def is_witness(graphs: Graphs, replay: ReplayArrays, point: Cells) -> bool:
    """`Replay.is_witness` for kernels."""
    goal = replay.goal
    return (goal.low < _replay(graphs, replay, point) <= goal.high) == goal.inside


@entry_point
def _keep_witnesses(
    graphs: Graphs, replay: ReplayArrays, point: Cells, feature: int, cells: Longs
) -> None:
    for at in range(len(cells)):
        point[feature] = cells[at]
        if not is_witness(graphs, replay, point):
            cells[at] = NONE


@entry_point
def _pull_back(
    graphs: Graphs, replay: ReplayArrays, point: Cells, origin: Cells, order: Ints, paths: Records
) -> None:
    """Only the graphs whose path tests a feature are walked again when it moves."""
    for graph in range(len(paths)):
        paths[graph].tested = -1
    for feature in order:
        cell = point[feature]
        if cell != origin[feature]:
            point[feature] = origin[feature]
            if not _is_witness_after(graphs, replay, point, feature, paths):
                point[feature] = cell
                for graph in range(len(paths)):
                    if paths[graph].tested & bit(feature):
                        paths[graph].tested = -1


@subroutine
def _is_witness_after(
    graphs: Graphs, replay: ReplayArrays, point: Cells, moved: int, paths: Records
) -> bool:
    rule, goal, sums = replay.rule, replay.goal, replay.scratch[0]
    for at in range(len(sums)):
        sums[at] = rule.start[at]
    for graph in range(len(paths)):
        path, output = paths[graph], graphs.output[graph]
        if path.tested & bit(moved):
            node, tested = int64(graphs.starts[graph]), 0
            while graphs.feature[node] != LEAF:
                tested |= bit(graphs.feature[node])
                is_left = turns_left(graphs, node, point[graphs.feature[node]])
                node = int64(graphs.left[node] if is_left else graphs.right[node])
            path.leaf, path.tested = node, tested
        for at in range(graphs.value.shape[1]):
            sums[output + at] = add(sums[output + at], graphs.value[path.leaf, at], rule.single)
    return (goal.low < decision_value(rule, sums, replay.scratch[1]) <= goal.high) == goal.inside

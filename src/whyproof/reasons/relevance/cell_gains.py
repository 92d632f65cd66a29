"""Bounds on what one cell of a feature gains over another, anywhere in a part of the domain.

Take two points that differ only in that feature: one is in the cell, the other in the *reference*.
In each tree they take the same path until a test of the feature separates them, if one does. The
gain is then at most the best leaf that the first can reach less the worst that the second can. The
bound is the sum over the trees of the most that any path gains. A tree in which the two are
separated adds the objective's `margin`, so that a cell which gains nothing here is no better in the
source's arithmetic either.

Only trees with a test between the two cells take any work. For neighbouring cells those are few, so
that bound is both the cheapest and the tightest.
"""

from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Cells, Longs
from whyproof.model.features import MISSING
from whyproof.model.graphs import LEAF, NO_SET, Graphs
from whyproof.prover.box import NONE, TracedGraphs, bit, has, shared_cell, turns_left
from whyproof.prover.rounding import LeafScores, Objective
from whyproof.runtime.jit import Records, entry_point, int64, record, subroutine

#: Whose path a step is on. A leaf's score counts with this sign.
_BOTH, _CELL, _REFERENCE = 0, 1, -1
#: A node where a walk forks or ends. Its two `next` steps are the sides of a test of another
#: feature, or else the paths of the two points. `gain` is the bound below it. It may be on
#: the way to the tree's bound, and on the way that keeps to the row's sides where it can.
_STEP = record("node whose next", "gain", "is_best is_usual")
#: Per feature: by how much its tests can lower a bound, and the one that lowers it most.
_DROP = record(longs="total most node")


class Tests(NamedTuple):
    """The tests of each feature in the trees of one objective. All rows share them.

    Attributes
    ----------
    starts, nodes, roots
        Where each feature's nodes begin, those nodes in order, and the root above each.
    below
        Per node: a bit for each feature that it or a node below tests, modulo 64.
    harmless
        A tree whose gain is at most this needs no margin.
    """

    starts: Longs
    nodes: Longs
    roots: Longs
    below: Longs
    harmless: int


def index_tests(traced: TracedGraphs, scores: LeafScores, objective: Objective) -> Tests:
    """The tests in the trees that `scores` counts."""
    graphs = traced.graphs
    trees = np.repeat(np.arange(len(graphs.output)), np.diff(graphs.starts))
    roots = graphs.starts[trees].astype(np.int64)
    counts, is_leaf = np.isin(roots, scores.roots), graphs.feature == LEAF
    nodes = np.flatnonzero(counts & ~is_leaf)
    nodes = nodes[graphs.feature[nodes].argsort(kind="stable")]
    starts = graphs.feature[nodes].searchsorted(np.arange(len(traced.axes) + 1))
    below = np.zeros(len(roots), dtype=np.int64)
    _mark_tests(graphs, below)
    # If a leaf that scores no less than another of its tree is no worse in any sum, rounding cannot
    # turn a loss into a gain.
    leaves = np.flatnonzero(counts & is_leaf)
    leaves = leaves[np.lexsort((scores.best[leaves], trees[leaves]))]
    outputs = graphs.output[trees[leaves], None] + np.arange(graphs.value.shape[1])
    steps = np.diff(graphs.value[leaves] * objective.scale.weights[outputs], axis=0)
    in_one_tree, is_tied = np.diff(trees[leaves]) == 0, np.diff(scores.best[leaves]) == 0
    keeps_order = (steps[in_one_tree] >= 0).all() and not steps[in_one_tree & is_tied].any()
    return Tests(starts, nodes, roots[nodes], below, 0 if keeps_order else -(1 << 62))


@entry_point
def _mark_tests(graphs: Graphs, below: Longs) -> None:
    for node in range(len(below) - 1, -1, -1):
        if graphs.feature[node] != LEAF:
            below[node] = below[graphs.left[node]] | below[graphs.right[node]]
            below[node] |= bit(graphs.feature[node])


class GainBounds(NamedTuple):
    """What the bounds on one objective work with.

    Attributes
    ----------
    gains
        The result of a comparison, per cell.
    steps_left
        Every walk counts down from this.
    """

    tests: Tests
    scores: Longs
    margin: int
    gains: Longs
    steps: Records
    drops: Records
    steps_left: Longs

    @classmethod
    def of(
        cls, traced: TracedGraphs, tests: Tests, scores: LeafScores, margin: int
    ) -> "GainBounds":
        """With room for any tree and feature."""
        return cls(
            tests,
            scores.best,
            margin,
            gains=np.empty(traced.axes["cells"].max() + 1, dtype=np.int64),
            steps=np.empty((scores.ends - scores.roots).max(initial=1), dtype=_STEP),
            drops=np.empty(len(traced.axes), dtype=_DROP),
            steps_left=np.zeros(1, dtype=np.int64),
        )


@subroutine
def compare_with(
    traced: TracedGraphs, bounds: GainBounds, part: Longs, feature: int, reference: int
) -> None:
    """Put into `gains` what each of a feature's cells in a part gains over one reference."""
    graphs, axis, tests, gains = traced.graphs, traced.axes[feature], bounds.tests, bounds.gains
    for cell in range(axis.cells):
        gains[cell] = 0
    first = tests.starts[feature]
    while first < tests.starts[feature + 1]:
        stop, cell, before = _end_of_tree(tests, feature, first), 0, 0
        while cell < axis.cells:
            if not has(part, axis.word, cell):
                cell += 1
                continue
            # The tree treats all cells up to `end` alike.
            end, gain, is_separated = 1 if cell == MISSING else int64(axis.cells), 0, False
            for at in range(first, stop):
                node = tests.nodes[at]
                is_left = turns_left(graphs, node, cell)
                is_separated |= is_left != turns_left(graphs, node, reference)
                if graphs.members[node] != NO_SET:
                    end = cell + 1
                elif is_left and cell != MISSING:
                    end = min(end, graphs.cut[node] + 1)
            if is_separated:
                _walk(traced, bounds, part, tests.roots[first], feature, cell, reference)
                gain = bounds.steps[0].gain
            gains[cell] += gain - before
            cell, before = end, gain
        bounds.steps_left[0] -= stop - first + (axis.cells >> 3)
        first = stop
    for cell in range(1, axis.cells):
        gains[cell] += gains[cell - 1]


@subroutine
def _end_of_tree(tests: Tests, feature: int, first: int) -> int:
    stop = first + 1
    while stop < tests.starts[feature + 1] and tests.roots[stop] == tests.roots[first]:
        stop += 1
    return stop


@subroutine
def compare_with_neighbours(
    traced: TracedGraphs, bounds: GainBounds, domain: Longs, part: Longs, feature: int, summit: int
) -> None:
    """Put into `gains` what each cell of a part gains over its `neighbour` towards a summit.

    The feature is only tested by cuts, and the summit is a number of the `domain`.
    """
    graphs, axis, tests = traced.graphs, traced.axes[feature], bounds.tests
    for cell in range(axis.cells):
        bounds.gains[cell] = 0
    first = tests.starts[feature]
    for at in range(first, tests.starts[feature + 1]):
        first = first if tests.roots[first] == tests.roots[at] else at
        cell = _beyond(axis, domain, graphs.cut[tests.nodes[at]], summit)
        if cell == NONE or not has(part, axis.word, cell):
            continue
        is_new = True
        for earlier in range(first, at):
            is_new &= _beyond(axis, domain, graphs.cut[tests.nodes[earlier]], summit) != cell
        if is_new:
            reference = neighbour(axis, domain, cell, summit)
            _walk(traced, bounds, part, tests.roots[at], feature, cell, reference)
            bounds.gains[cell] += bounds.steps[0].gain
    bounds.steps_left[0] -= tests.starts[feature + 1] - tests.starts[feature]


@subroutine
def neighbour(axis: Records, domain: Longs, cell: int, towards: int) -> int:
    """The next number of the domain on the way from a cell to another one, or else `NONE`."""
    step = 1 if towards > cell else -1
    cell += step
    while MISSING < cell < axis.cells:
        if has(domain, axis.word, cell):
            return cell
        cell += step
    return NONE


@subroutine
def _beyond(axis: Records, domain: Longs, cut: int, summit: int) -> int:
    """The first number of the domain behind a cut, as seen from the summit."""
    if cut >= summit:
        return neighbour(axis, domain, cut, cut + 1)
    return neighbour(axis, domain, cut + 1, cut)


@subroutine
def _walk(
    traced: TracedGraphs,
    bounds: GainBounds,
    part: Longs,
    root: int,
    feature: int,
    cell: int,
    reference: int,
) -> int:
    """Bound one tree's gain, in the first of the `steps`. Return their number."""
    graphs, steps, at, count = traced.graphs, bounds.steps, 0, 1
    steps[0].node, steps[0].whose = root, _BOTH
    while at < count:
        step = steps[at]
        node, whose, step.next = int64(step.node), int64(step.whose), NONE
        while graphs.feature[node] != LEAF:
            first, second = int64(graphs.left[node]), int64(graphs.right[node])
            first_whose, second_whose, word = whose, whose, traced.axes[graphs.feature[node]].word
            if graphs.feature[node] == feature:
                is_left = turns_left(graphs, node, reference if whose == _REFERENCE else cell)
                first, second = (first, second) if is_left else (second, first)
                if whose != _BOTH or is_left == turns_left(graphs, node, reference):
                    node = first
                    continue
                first_whose, second_whose = _CELL, _REFERENCE
            elif whose == _BOTH and not bounds.tests.below[node] & bit(feature):
                break
            elif shared_cell(traced, 2 * node, part, word) == NONE:
                node = second
                continue
            elif shared_cell(traced, 2 * node + 1, part, word) == NONE:
                node = first
                continue
            steps[count].node, steps[count].whose = first, first_whose
            steps[count + 1].node, steps[count + 1].whose = second, second_whose
            step.next, count = count, count + 2
            break
        step.node, step.gain, at = node, whose * bounds.scores[node], at + 1
    for at in range(count - 1, -1, -1):
        step = steps[at]
        if step.next == NONE:
            continue
        first, second = steps[step.next].gain, steps[step.next + 1].gain
        if steps[step.next].whose == step.whose:
            step.gain = max(first, second)
        else:
            step.gain = first + second
            step.gain += bounds.margin if step.gain > bounds.tests.harmless else 0
    bounds.steps_left[0] -= count + 2
    return count


@subroutine
def best_split(
    traced: TracedGraphs,
    bounds: GainBounds,
    part: Longs,
    row: Cells,
    feature: int,
    cell: int,
    reference: int,
) -> tuple[int, float]:
    """A test on the way to the bound on a gain, or `NONE`, and the usual gain over that bound.

    The test is of the feature whose other sides lower the bound most. The usual gain is that on the
    row's sides, wherever the part has them.
    """
    graphs, tests, steps, drops = traced.graphs, bounds.tests, bounds.steps, bounds.drops
    for other in range(len(drops)):
        drops[other].total, drops[other].most, drops[other].node = 0, 0, NONE
    bound, usual, best, done = 0, 0, 0, NONE
    for at in range(tests.starts[feature], tests.starts[feature + 1]):
        node, root = tests.nodes[at], tests.roots[at]
        if root == done or turns_left(graphs, node, cell) == turns_left(graphs, node, reference):
            continue
        count, done = _walk(traced, bounds, part, root, feature, cell, reference), root
        bound, steps[0].is_best, steps[0].is_usual = bound + steps[0].gain, True, True
        for number in range(count):
            step = steps[number]
            if step.next == NONE:
                usual += step.gain * step.is_usual
                continue
            left, right = steps[step.next], steps[step.next + 1]
            left.is_best = right.is_best = step.is_best
            left.is_usual = right.is_usual = step.is_usual
            if left.whose != step.whose:
                continue
            other, drop = graphs.feature[step.node], abs(left.gain - right.gain) * step.is_best
            (right if turns_left(graphs, step.node, row[other]) else left).is_usual = False
            (right if left.gain > right.gain else left).is_best = False
            drops[other].total += drop
            if drop > drops[other].most:
                drops[other].most, drops[other].node = drop, step.node
            best = other if drops[other].total > drops[best].total else best
    return drops[best].node, usual / max(bound, 1)

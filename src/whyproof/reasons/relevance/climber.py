"""A point in a sum of trees that moves one feature at a time to its best cell.

Climbing proves nothing. It is a quick estimate of the most that some free features can gain.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.model.features import MISSING
from whyproof.model.graphs import LEAF, NO_SET, Graphs, goes_left
from whyproof.runtime.jit import entry_point, int64, subroutine

#: Passes over the free features in one climb.
SWEEPS = 3


class Climber(NamedTuple):
    """The trees that count towards one goal, and a point in them.

    Attributes
    ----------
    score
        Per node: what a leaf adds towards the goal.
    features, starts, allowed
        Per candidate: its feature, and where its cells begin in the mask of the domain.
    reached, on_path
        Per tree: the score of the point's leaf, and a bit for each feature tested on the way.
    changes
        Scratch, zero between uses: the gain of each cell over the one before.
    """

    graphs: Graphs
    roots: Ints
    score: Floats
    features: Ints
    starts: Longs
    allowed: Bools
    point: Cells
    reached: Floats
    on_path: Longs
    changes: Floats

    def twin(self) -> "Climber":
        """One at the same point that moves on its own."""
        state = {name: getattr(self, name).copy() for name in ("point", "reached", "on_path")}
        return self._replace(**state)


def make_climber(
    graphs: Graphs, weights: Floats, allowed: Sequence[Bools], row: Cells, features: Ints
) -> Climber:
    """A climber at the row, for the score `weights @ sums`, that may move `features`."""
    by_tree = weights[graphs.output[:, None] + np.arange(graphs.value.shape[1])]
    score = np.einsum("ij,ij->i", graphs.value, by_tree.repeat(np.diff(graphs.starts), axis=0))
    roots = graphs.starts[:-1][by_tree.any(axis=1)]
    masks = [allowed[feature] for feature in features.tolist()]
    starts, cells = np.cumsum([0, *map(len, masks)], dtype=np.int64), np.concatenate(masks)
    cells[starts[:-1] + row[features]] = True
    trees = np.zeros(len(roots)), np.full(len(roots), -1, dtype=np.int64)
    climber = Climber(
        graphs, roots, score, features, starts, cells, row.copy(), *trees, np.zeros(len(cells))
    )
    move(climber, 0, int(row[0]))
    return climber


@subroutine
def turns_left(graphs: Graphs, node: int, cell: int) -> bool:
    """`goes_left`, inlined by LLVM and not by Numba, which takes a second for each use."""
    return goes_left(graphs, node, cell)


@entry_point
def move(climber: Climber, feature: int, cell: int) -> float:
    """Put a feature in a cell, and return the gain."""
    graphs, point, gain = climber.graphs, climber.point, 0.0
    point[feature] = cell
    for tree in range(len(climber.roots)):
        if climber.on_path[tree] >> (feature & 63) & 1:
            node, tested = climber.roots[tree], 0
            while graphs.feature[node] != LEAF:
                tested |= 1 << (graphs.feature[node] & 63)
                is_left = turns_left(graphs, node + 0, point[graphs.feature[node]] + 0)
                node = graphs.left[node] if is_left else graphs.right[node]
            gain += climber.score[node] - climber.reached[tree]
            climber.reached[tree], climber.on_path[tree] = climber.score[node], tested
    return gain


@subroutine
def best_cell(climber: Climber, candidate: int) -> tuple[int, float]:
    """The cell in which a candidate gains most, with the others as they are, and that gain."""
    graphs, point, changes = climber.graphs, climber.point, climber.changes
    feature, start = climber.features[candidate], climber.starts[candidate]
    count = climber.starts[candidate + 1] - start
    for tree in range(len(climber.roots)):
        if not climber.on_path[tree] >> (feature & 63) & 1:
            continue
        fork = climber.roots[tree]
        while graphs.feature[fork] != LEAF and graphs.feature[fork] != feature:
            is_left = turns_left(graphs, fork + 0, point[graphs.feature[fork]] + 0)
            fork = graphs.left[fork] if is_left else graphs.right[fork]
        cell, before = 0 if climber.allowed[start + MISSING] else 1, climber.reached[tree]
        while cell < count:  # one walk for each run of cells that ends in one leaf
            node, end = fork, 1 if cell == MISSING else count
            while graphs.feature[node] != LEAF:
                is_own = graphs.feature[node] == feature
                is_left = turns_left(
                    graphs, node + 0, cell if is_own else point[graphs.feature[node]] + 0
                )
                if is_own and graphs.members[node] != NO_SET:
                    end = cell + 1
                elif is_own and is_left and cell != MISSING:
                    end = min(end, graphs.cut[node] + 1)
                node = graphs.left[node] if is_left else graphs.right[node]
            changes[cell] += climber.score[node] - before
            cell, before = end, climber.score[node]
    best, most, gain = int64(point[feature]), 0.0, 0.0
    for cell in range(count):
        gain, changes[cell] = gain + changes[cell], 0.0
        if gain > most + 1e-12 and climber.allowed[start + cell]:
            best, most = cell, gain
    return best, most


@subroutine
def climb(climber: Climber, free: Bools, first: int, enough: float) -> float:
    """Improve the free candidates until none can, or the gain, which is returned, is `enough`."""
    total, unmoved = 0.0, 0
    for turn in range(SWEEPS * len(free)):
        candidate, unmoved = (first + turn) % len(free), unmoved + 1
        if total >= enough or unmoved > len(free):
            break
        if free[candidate]:
            cell, gain = best_cell(climber, candidate)
            if gain > 0:
                total, unmoved = total + move(climber, climber.features[candidate] + 0, cell), 1
    return total

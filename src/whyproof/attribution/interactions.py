"""The Shapley interaction index of each pair of players, and its form as a matrix.

**Problem.** The index of i and j is what knowing j adds to the contribution of i, averaged over the
coalitions of the others with the Shapley value's weights (Grabisch and Roubens, "An Axiomatic
Approach to the Concept of Interaction among Players in Cooperative Games").

**Idea.** With V as in `attribution.problem`, it is the integral over t of the mixed derivative
d2V / dp_i dp_j at p = (t, ..., t). For example, that module's V = (1 + p_a)(1 + p_b) / 4 gives 1/4.

V is linear in p_i, so the mixed derivative is also dV/dp_j at p_i = 1, minus the same at p_i = 0.
That is a quadrature, which any solver can take. It costs two attributions for each player, so trees
have a shorter way (`trees/leaf_pairs.py`).
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from whyproof.attribution.orderings.plans import Plan
from whyproof.attribution.orderings.quadrature import Quadrature, unit_rule
from whyproof.attribution.problem import Solver
from whyproof.attribution.time_trial import TimeTrial
from whyproof.model.arrays import Cells, Floats, Ints

#: What helps where interactions take too long.
PAIRS_REMEDY = "explain fewer rows at a time, or use groups or a smaller background."


def pair_count(players: int) -> int:
    """The number of pairs. That of i and j < i is at position `pair_count(i) + j` among them."""
    return players * (players - 1) // 2


def pair_rule(degree: int) -> tuple[Floats, Floats]:
    """The nodes and weights for the mixed derivative of a product over so many players."""
    return unit_rule(max(degree - 2, 0), exact=False)


@dataclass(frozen=True)
class _PairsOf:
    """A plan under which each player before this one gets the index of their pair."""

    player: int

    def quadrature(self, players: Ints, degree: int, exact: bool = False) -> Quadrature:
        nodes, masses = pair_rule(min(degree, len(players)))
        is_own = players == self.player
        points = np.concatenate([np.where(is_own, p, nodes[:, None]) for p in (1.0, 0.0)])
        weights = np.append(masses, -masses)[:, None] * (players < self.player) * is_own.any()
        return Quadrature(points, 1 - points, weights)


def indices_from_gradients(solver: Solver, cells: Cells, count: int, n_jobs: int | None) -> Floats:
    """`Solver.pair_indices` for `count` players, by way of `Solver.attribute`."""
    indices = np.empty((len(cells), pair_count(count), len(solver.base)))
    trial = TimeTrial(PAIRS_REMEDY, repeats=count - 1)
    for player in range(1, count):
        values = solver.attribute(cells, cast(Plan, _PairsOf(player)), n_jobs, trial)
        indices[:, pair_count(player) : pair_count(player + 1)] = values[:, :player]
    return indices


def as_matrices(indices: Floats, values: Floats) -> Floats:
    """Half of each index in both of its cells, and a diagonal that makes each line sum to a value.

    `indices` is (rows, pairs, k), `values` is (rows, players, k), and the result is (rows, players,
    players, k). This is the convention of XGBoost and shap.
    """
    rows, count, outputs = values.shape
    if count == 1:
        return values[:, :, None].copy()
    players = np.arange(count)
    later, earlier = np.maximum.outer(players, players), np.minimum.outer(players, players)
    positions = np.where(later > earlier, later * (later - 1) // 2 + earlier, 0)
    matrices = indices.take(positions.ravel(), axis=1).reshape(rows, count, count, outputs)
    matrices *= 0.5
    matrices[:, players, players] = 0
    matrices[:, players, players] = values - np.einsum("rijk->rik", matrices)
    return matrices

"""What a solver is asked: the values of a sum of leaves, computed from the model's structure.

Let V(p) be the expected output when each player j is known independently with probability p_j.
This is the game's multilinear extension (Owen, "Multilinear Extensions of Games"). Give each player
a uniform time in [0, 1], which orders the players uniformly. If player i comes at time t, each
other one is known with probability t, so i adds dV/dp_i at p = (t, ..., t) on average. Its Shapley
value is the integral of that over t.

A path through d players makes this a polynomial of degree below d, which d / 2 Gauss points
integrate exactly. Other orderings give other points and weights (see `Quadrature`). So a solver
only computes gradients of V, and serves every ordering.

For example, let the output be 1 where a and b both hold, let the row meet both, and let a stand-in
meet each with probability 1/2. Then V = (1 + p_a)(1 + p_b) / 4 and dV/dp_a = (1 + t) / 4. The one
Gauss point t = 1/2 gives a the value 3/8: half of the way from the base value, 1/4, to 1.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from whyproof.attribution.orderings.plans import Plan
from whyproof.attribution.stand_ins import StandIns
from whyproof.attribution.time_trial import TimeTrial
from whyproof.model.arrays import Bools, Cells, Floats, Ints
from whyproof.model.model import Model


@dataclass(frozen=True, eq=False)
class Problem:
    """The game on a model's score, for any row. `player_of` gives each feature's player."""

    model: Model
    stand_in: StandIns
    player_of: Ints
    player_count: int


class AttributionArrays(NamedTuple):
    """`values` is (rows, players, k) and `base` is (k,). `orders` counts those drawn for a row."""

    values: NDArray[Any]
    base: NDArray[Any]
    errors: NDArray[Any] | None = None
    orders: int | None = None


class Solver(Protocol):
    """Computes a problem from the model's structure. It may be used from several threads.

    Results are in the units of `Model.score`, with a last axis of its k outputs even for k = 1.
    """

    @property
    def base(self) -> NDArray[Any]:
        """The expected score when nothing is known: shape (k,)."""

    def attribute(
        self, cells: Cells, plan: Plan, n_jobs: int | None, trial: TimeTrial
    ) -> NDArray[Any]:
        """The values of the rows: shape (rows, players, k)."""

    def pair_indices(self, cells: Cells, n_jobs: int | None) -> Floats:
        """The rows' interaction indices (see `interactions`): shape (rows, pairs, k)."""

    def coalition_values(self, row: Cells, known: Bools) -> NDArray[Any]:
        """One row's expected score for each line of `known`, (coalitions, players): (.., k)."""

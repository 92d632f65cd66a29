"""What the kernels for a few rows share (`single_walk`, `single_pairs`).

Vectors of rows would be nearly empty, and sharing work between rows would cost more than the work.
So these kernels take one row at a time, and their lanes are `NARROW` points of the quadrature. Each
finds the gradient at those points, as a vector per score column and player, and then weighs it.
"""

from whyproof.attribution.trees.lanes import NARROW, inlined, load_narrow, store
from whyproof.attribution.trees.steps import Points
from whyproof.model.arrays import Floats, Ints
from whyproof.runtime.jit import subroutine


@inlined
def add_to(totals: Floats, number: int, vector: Floats) -> None:
    """Add to the narrow vector with this number."""
    store(totals, number, load_narrow(totals, number) + vector)


@subroutine
def choose_points(points: Points, first: int, chosen: Floats) -> None:
    """Fill in `p` and `1 - p` per player, from point `first` on. The last point fills up."""
    for player in range(len(points.known)):
        for lane in range(NARROW):
            point = min(first + lane, points.known.shape[1] - 1)
            chosen[0, player, lane] = points.known[player, point]
            chosen[1, player, lane] = points.unknown[player, point]


@subroutine
def weigh(
    gradient: Floats, points: Points, first: int, players: Ints, first_output: int, values: Floats
) -> None:
    """Add the gradient at the points from `first` on, times their weights, to a row's values."""
    for output in range(len(gradient)):
        for place, player in enumerate(players):
            for lane in range(min(NARROW, points.weight.shape[1] - first)):
                term = points.weight[place, first + lane] * gradient[output, place, lane]
                values[player, first_output + output] += term

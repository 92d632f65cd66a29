"""What the prover can be asked about one goal, whatever the kind of model.

A *witness* is a point with a wanted prediction. Every witness that is returned has been replayed in
the source's arithmetic, and `None` is a proof that there is none. A call that runs out of time is
undecided: it raises `TimeLimit`, or returns what it has proved so far and says so. An answer
depends only on the call's arguments, never on earlier calls or on the clock.

A strategy implements `witnesses`, from which the rest follows. A new kind of query is a method
here, or a function of its own that calls these.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.prover.box import Box
from whyproof.prover.cell_costs import CellCosts
from whyproof.prover.improvable import improvable_features
from whyproof.prover.replay import Replay
from whyproof.prover.rounding import LeafScores, Objective
from whyproof.runtime.deadline import Deadline


class Minimum(NamedTuple):
    """The cheapest witness found, if any, and whether it is proved that none is cheaper."""

    point: Cells | None
    is_proved: bool


class Grown(NamedTuple):
    """The outcome of `Query.grow`, for each position of its order.

    Attributes
    ----------
    decided
        The leading positions that were decided in time.
    blocked, witnesses
        Whether the feature could not be freed, and if so the witness that it would have let in.
    """

    decided: int
    blocked: Bools
    witnesses: Cells


class Query(ABC):
    """Queries for the goal of `replay`. One thread uses it.

    Attributes
    ----------
    near
        Where searches begin. It decides which witness is found, but never whether one is.
    """

    def __init__(self, replay: Replay, near: Cells) -> None:
        self.replay, self.near = replay, near

    @abstractmethod
    def witnesses(
        self, box: Box, costs: CellCosts | None, deadline: Deadline, start: Cells
    ) -> Iterator[Cells]:
        """Witnesses in a box that cost less than `costs.limit`. The end is a proof of no more.

        After each one the caller must stop, or rule it out by changing `costs`. The search then
        goes on from where it stands. It begins near the point `start`. The box must not be empty.
        """

    @abstractmethod
    def sensitivities(self, box: Box) -> Longs:
        """Per feature, roughly how far changing it alone takes `near` towards the goal."""

    @abstractmethod
    def merits(self) -> Floats:
        """Per node, values such that raising them in every graph keeps a witness a witness."""

    def objectives(self) -> list[tuple[Objective, LeafScores]]:
        """For a sum of trees: scores of which every witness reaches at least one threshold."""
        return []

    @property
    def is_linear(self) -> bool:
        """Whether a witness stays one when it gains an objective's `margin`."""
        return False

    def leaf_witnesses(self, box: Box) -> Cells | None:
        """For a single tree: per wanted leaf, a point that leaves `near` only where it must."""
        return None

    def prove(self, box: Box, deadline: Deadline) -> Cells | None:
        """A witness in a box, or `None`."""
        if box.is_empty:
            return None
        deadline.check()
        return next(self.witnesses(box, None, deadline, self.near), None)

    def minimise(
        self, box: Box, costs: Mapping[int, Longs], deadline: Deadline, known: Cells | None = None
    ) -> Minimum:
        """The cheapest witness in a box, in one search that lowers its limit as it goes.

        `costs` gives some features a whole number of at least 0 for each cell, and a point costs
        their sum. A witness that is `known` already is returned unless another is cheaper.
        """
        prices, best = CellCosts(box.space, costs), known
        if known is not None:
            prices.limit = prices.of(known)
        try:
            for point in self.cheaper_witnesses(box, prices, deadline):
                best = point
        except TimeLimit:
            return Minimum(best, False)
        return Minimum(best, True)

    def cheaper_witnesses(self, box: Box, costs: CellCosts, deadline: Deadline) -> Iterator[Cells]:
        """The steps of `minimise`: each witness is cheaper than the last. Raises `TimeLimit`."""
        if not box.is_empty:
            deadline.check()
            for point in self.witnesses(box, costs, deadline, self.near):
                costs.limit = costs.of(point)
                yield point

    def grow(self, inner: Box, outer: Box, order: Ints, deadline: Deadline) -> Grown:
        """Free features in turn, from `inner` to their cells in `outer`, unless a witness arises.

        `inner` holds no witness, and lies inside `outer`. Runs of features are tried at once, twice
        as long after a success and half as long after a failure.
        """
        return self.grow_groups(inner, outer, order, deadline, np.arange(len(self.near)))

    def grow_groups(
        self, inner: Box, outer: Box, order: Ints, deadline: Deadline, group_of: Ints | Longs
    ) -> Grown:
        """As `grow`, for an `order` of groups. `group_of` gives each feature's."""
        blocked, witnesses = blank_outcome(order, self.near)
        at, stride = 0, first_stride(order)
        try:
            while at < len(order):
                chosen = np.zeros(len(self.near), dtype=np.bool_)
                chosen[order[at : at + stride]] = True
                trial = inner.taking(chosen[group_of], outer)
                if (point := self.prove(trial, deadline)) is None:
                    inner, at, stride = trial, min(at + stride, len(order)), 2 * stride
                elif stride > 1:
                    stride = max(min(stride, len(order) - at) // 2, 1)
                else:
                    blocked[at], witnesses[at], at = True, point, at + 1
        except TimeLimit:
            pass
        return Grown(at, blocked, witnesses)

    def improvable(self, box: Box) -> Bools:
        """False for a feature if any witness in the box stays one when it returns to `near`."""
        return improvable_features(box, self.near, self.merits())


class Strategy(Protocol):
    """How one kind of model is searched. It holds what all its queries share."""

    def query(self, replay: Replay, near: Cells) -> Query:
        """Queries for the goal of `replay`."""


def blank_outcome(order: Ints, near: Cells) -> tuple[Bools, Cells]:
    """The arrays of a `Grown` in which nothing is blocked yet."""
    return np.zeros(len(order), dtype=np.bool_), np.empty((len(order), len(near)), dtype=np.int32)


def first_stride(order: Ints) -> int:
    """The features that `grow` tries to free at once to begin with."""
    return max(len(order) // 4, 2)

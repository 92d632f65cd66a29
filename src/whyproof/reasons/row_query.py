"""The prover in terms of one row: some units are free, and the others keep the row's cells.

A *unit* is a group of features, or a feature in none. Boxes and points have an entry per feature.
Every other set or order, here and in the searches, is one of units. Without groups the two are the
same, so the searches speak of features throughout.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.errors import Undecided
from whyproof.model.arrays import Bools, Cells, Ints, Longs
from whyproof.model.domain import Domain
from whyproof.model.grouping import Grouping
from whyproof.model.model import Model
from whyproof.prover.box import Box
from whyproof.prover.prover import Prover
from whyproof.prover.query import Grown, Minimum
from whyproof.runtime.deadline import Deadline

#: Trees to replay between two looks at the clock: about a millisecond.
TREES_PER_SLICE = 50_000

TOO_NEAR = (
    "the row is within rounding error of the decision boundary, where the model's own class "
    "depends on the order in which its library adds; decide this row by other means."
)
TOO_SMALL = (
    "the tolerance is within the rounding error of the row's prediction, whose last bits depend on "
    "the order in which the model's library adds; raise the tolerance."
)


class Groups(NamedTuple):
    """Per feature of the prover: its position in the model, and its unit in the searches."""

    features: Longs
    unit_of: Ints


@dataclass(frozen=True, eq=False)
class Scope:
    """What the searches about all rows share.

    A feature that no node tests is in no reason and no contrast. So the prover and all searches see
    only the others, which are numbered anew, and their cost does not grow with unused columns.

    Attributes
    ----------
    tested, count
        The positions of the searches' units among all `count` units.
    domain
        The cells that a free feature ranges over, besides the row's own.
    tolerance
        How far a regressor's prediction may move and still be the same.
    indexes
        What the searches for relevance have worked out about the trees, for any row.
    """

    prover: Prover
    tested: Longs
    count: int
    domain: Box
    tolerance: float | None
    groups: Groups | None = None
    indexes: dict[bytes, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, domain: Domain, tolerance: float | None) -> "Scope":
        """The scope of a model within a domain."""
        reduced, tested = model.only_tested()
        prover = Prover(reduced)
        box = prover.space.box([domain[at].cells for at in tested.tolist()])
        return cls(prover, tested, len(model.features), box, tolerance)

    def grouped(self, grouping: Grouping) -> "Scope":
        """For a scope of single features: the same with the units of a grouping."""
        tested, unit_of = np.unique(grouping.unit_of[self.tested], return_inverse=True)
        groups = Groups(self.tested, unit_of.astype(np.int32))
        return replace(
            self, tested=tested.astype(np.int64), count=len(grouping.names), groups=groups
        )

    @property
    def features(self) -> Longs:
        """The positions of the prover's features among the model's."""
        return self.tested if self.groups is None else self.groups.features

    def per_feature(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values for the searches' units as values for the prover's features."""
        return values if self.groups is None else values[self.groups.unit_of]

    def per_unit(self, values: NDArray[Any]) -> NDArray[Any]:
        """The sum over each unit's members, along the last axis. For booleans that is "any"."""
        if self.groups is None:
            return values
        sums = np.zeros((*values.shape[:-1], len(self.tested)), dtype=values.dtype)
        np.add.at(sums.T, self.groups.unit_of, values.T)
        return sums

    def members(self, order: Ints) -> Ints:
        """The prover's features that make up some units, in their order."""
        if self.groups is None:
            return order
        return (order[:, None] == self.groups.unit_of).nonzero()[1].astype(np.int32)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values for the searches' units as values for all, with zero for the others."""
        spread = np.zeros(self.count, dtype=values.dtype)
        spread[self.tested] = values
        return spread


class Freed:
    """Features that hold no witness when they are `free`, and whether time sufficed to try all."""

    def __init__(self, free: Bools, order: Ints, grown: Grown) -> None:
        self._order, self._grown = order[: grown.decided], grown
        self.free, self.finished = free.copy(), grown.decided == len(order)
        self.free[self._order] = ~grown.blocked[: grown.decided]

    @property
    def witnesses(self) -> dict[int, Cells]:
        """For each feature that had to stay fixed, the witness that shows why."""
        positions = self._grown.blocked[: len(self._order)].nonzero()[0]
        features = self._order[positions].tolist()
        return dict(zip(features, self._grown.witnesses[positions], strict=True))


class RowQuery:
    """Witnesses for one row: points with another prediction, or with the class at `target`.

    One thread uses it. Calls that search raise `TimeLimit` by `deadline`, which the caller may
    restart or replace. `None` in place of a witness is a proof that there is none. Where the
    decision rule has a margin, a witness may get such a prediction, or `surely` does, and a row
    inside the margin raises `Undecided`.

    Attributes
    ----------
    decision_value
        The row's own.
    domain
        The scope's, with the row's cells added.
    """

    def __init__(
        self,
        scope: Scope,
        row: Cells,
        deadline: Deadline,
        target: int | None = None,
        surely: bool = False,
    ) -> None:
        prover = scope.prover
        if not prover.is_decided(row, scope.tolerance):
            raise Undecided(TOO_SMALL if prover.model.classes is None else TOO_NEAR)
        self.scope, self.row, self.deadline, self.target = scope, row, deadline, target
        self.decision_value = prover.decision_value(row)
        if target is None:
            goal = prover.goal_against(self.decision_value, scope.tolerance)
        else:
            goal = prover.model.decision.class_goal(target, inside=True)
        self.query, self._own = prover.query(goal, row, surely), prover.space.around(row)
        self.domain = scope.domain | self._own

    def box(self, free: Bools) -> Box:
        """The row's cells, and for the `free` features their whole domain."""
        return self._own.taking(self.scope.per_feature(free), self.domain)

    def changed(self, points: Cells) -> Bools:
        """The units in which a point, or each of several, differs from the row."""
        return self.scope.per_unit(points != self.row)

    def witness(self, free: Bools) -> Cells | None:
        """A witness that keeps the row's cells outside `free`."""
        return self.query.prove(self.box(free), self.deadline)

    def witness_in(self, box: Box) -> Cells | None:
        """A witness in a box, which need not hold the row."""
        return self.query.prove(box, self.deadline)

    def first_witness(
        self, box: Box, feature: int, cells: Longs, known: Cells | None = None
    ) -> Minimum:
        """The witness whose `feature` is in the earliest of `cells`, the others being in `box`."""
        ranks = np.zeros(box.space.cell_counts[feature], dtype=np.int64)
        ranks[cells] = np.arange(len(cells))
        narrowed = box.where(feature, cells)
        return self.query.minimise(narrowed, {feature: ranks}, self.deadline, known)

    def is_witness(self, point: Cells) -> bool:
        """Whether the point is a witness, by the source's own arithmetic."""
        return self.query.replay.is_witness(point)

    def free_in_order(self, free: Bools, order: Ints | Sequence[int]) -> Freed:
        """From a witness-free `free`, free each feature of `order` in turn unless a witness arises.

        When time is up, the result is what has been proved so far, and is not `finished`.
        """
        order = np.asarray(order, dtype=np.int32)
        inner = self.box(free) if np.count_nonzero(free) else self._own
        arguments = inner, self.domain, order, self.deadline
        if (groups := self.scope.groups) is None:
            return Freed(free, order, self.query.grow(*arguments))
        return Freed(free, order, self.query.grow_groups(*arguments, groups.unit_of))

    def pull_back(self, point: Cells, order: Ints | Sequence[int]) -> Cells:
        """Return features of a witness to the row's cell, in `order`, while it stays a witness.

        It stops when time is up, unless all of it takes no time to speak of.
        """
        features, replay = self.scope.members(np.asarray(order)), self.query.replay
        size = TREES_PER_SLICE // (len(self.scope.prover.model.graphs.output) + 1) + 1
        if len(features) <= size:
            return replay.pull_back(point, self.row, features)
        features = features[(point != self.row)[features]]
        for start in range(0, len(features), size):
            if self.deadline.remaining <= 0:
                break
            point = replay.pull_back(point, self.row, features[start : start + size])
        return point

    @cached_property
    def support_order(self) -> Ints:
        """All features, those that support the prediction least first."""
        support = self.scope.per_unit(self.query.sensitivities(self.domain))
        return support.argsort(kind="stable").astype(np.int32)

    @cached_property
    def may_matter(self) -> Bools:
        """False for a feature if any witness stays one when that feature returns to the row's.

        A group whose members can all return does so one member at a time.
        """
        return self.scope.per_unit(self.query.improvable(self.domain))

    def leaf_contrasts(self) -> Cells | None:
        """For a single tree: points among whose sets of changes is every contrast. Else `None`."""
        return self.query.leaf_witnesses(self.domain)

"""The four kinds of claim, on the cells of a view.

A counterexample is one point or two, as an array of shape (points, features). A claim can judge
such arrays, look for one at given points, such as the rows of `data`, and search its whole domain.
"""

import math
import pickle
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import cached_property
from itertools import product
from typing import TypeVar, cast

import numpy as np

from whyproof.checks.between import OffGrid, differing, reaching
from whyproof.checks.pairs import BORDERLINE, PairSearch
from whyproof.checks.relations import Differs, Falls, Relation, reaches
from whyproof.checks.views import Source, View
from whyproof.errors import TimeLimit, Undecided
from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.decision.combined import is_general
from whyproof.model.decision.rule import DecisionRule, Goal
from whyproof.model.domain import Choices, Domain
from whyproof.model.features import MISSING, NumericFeature
from whyproof.model.graphs import LEAF
from whyproof.model.linear.slopes import SlopedModel
from whyproof.model.model import Model
from whyproof.model.restating import restate
from whyproof.prover.box import Box
from whyproof.prover.prover import Prover
from whyproof.runtime.deadline import Budget, Deadline
from whyproof.runtime.fingerprint import fingerprint

AnyModel = TypeVar("AnyModel", bound=Model)

#: Points that are evaluated between two looks at the clock.
POINTS_PER_SLICE = 4096
#: Up to so many combinations of the changed features' cells are tried one by one for a row.
MOST_VARIANTS = 256

BETWEEN_STEPS = (
    "no counterexample lies on a grid of round numbers, and the numbers between them could not be "
    "ruled out; list their values in the domain."
)
#: The work, as a `Budget` counts it, for an example in round numbers before any other is sought.
GRID_WORK = 100_000
#: Rounding takes a scaled number less than this share of its size, or of that at 0, off its line.
OFF_LINE = 2.0**-20


class Claim(ABC):
    """A statement about all points of a view.

    Attributes
    ----------
    varied
        The features in which the two points of a counterexample differ.
    effort
        About how many points are evaluated to examine one row.
    """

    def __init__(self, view: View, varied: Longs | None = None) -> None:
        self.view, self.effort = view, 1
        self.varied = np.zeros(0, np.int64) if varied is None else varied

    @abstractmethod
    def judge(self, examples: Cells) -> Bools:
        """Whether each of some arrays of points surely refutes the claim."""

    @abstractmethod
    def search(self, deadline: Deadline) -> Cells | OffGrid | None:
        """A counterexample, or `None` as the proof. Raises `TimeLimit` and `Undecided`."""

    def is_plainly_true(self, deadline: Deadline) -> bool:
        """Whether the leaves alone prove it."""
        return False

    def examine(self, rows: Cells, deadline: Deadline) -> dict[int, Cells]:
        """A counterexample that holds the row, by the position of each row that has one."""
        deadline.check()
        return {at: rows[at][None] for at in np.flatnonzero(self.judge(rows[:, None])).tolist()}


class Always(Claim):
    """No point reaches a goal."""

    def __init__(self, view: View, goal: Goal) -> None:
        super().__init__(view)
        self._goal = goal

    def judge(self, examples: Cells) -> Bools:
        """See `Claim`."""
        model = self.view.model
        sums = model.sums(np.ascontiguousarray(examples[:, 0]))
        return reaches(model.decision, self._goal, sums, surely=True)

    def search(self, deadline: Deadline) -> Cells | OffGrid | None:
        """One query of the prover. The extremes of a plain rule's goal are on any grid."""
        prover = Prover(self.view.model)
        box = prover.space.box(self.view.tried)
        if self.view.partial_source is not None and is_general(prover.model.decision):
            with suppress(TimeLimit):
                query = prover.query(self._goal, self.view.some_point, surely=True)
                if (point := query.prove(box, Budget(deadline, GRID_WORK))) is not None:
                    return point[None]
            values = reaching(self.view, self._goal, deadline)
            return None if values is None else OffGrid([values])
        for surely in False, True:
            point = prover.query(self._goal, self.view.some_point, surely).prove(box, deadline)
            if point is None and not surely:
                return None
            if point is not None and self.judge(point[None, None])[0]:
                return point[None]
        raise Undecided(BORDERLINE)


class _OfPairs(Claim):
    """A claim that compares two models, or two copies of one, on the points of a `PairSearch`."""

    _relation: Relation

    @property
    @abstractmethod
    def _pairs(self) -> PairSearch: ...

    @abstractmethod
    def _example(self, point: Cells) -> Cells:
        """The counterexample that a point of the search stands for."""

    def is_plainly_true(self, deadline: Deadline) -> bool:
        return not self._pairs.open_cases(deadline)

    def search(self, deadline: Deadline) -> Cells | OffGrid | None:
        if (source := self.view.partial_source) is None:
            return self._on_grid(deadline)
        if self._is_out_of_reach(source, deadline):
            return None
        with suppress(TimeLimit, Undecided):
            if (example := self._on_grid(Budget(deadline, GRID_WORK))) is not None:
                return example
        return self._off_grid(source, deadline)

    def _on_grid(self, deadline: Deadline) -> Cells | None:
        point = self._pairs.witness(self._joint(self.view.some_point), deadline)
        return None if point is None else self._example(point)

    @abstractmethod
    def _is_out_of_reach(self, source: Source, deadline: Deadline) -> bool:
        """Whether a bound on the grid shows that no number comes near to a counterexample."""

    def _off_grid(self, source: Source, deadline: Deadline) -> Cells | OffGrid | None:
        """A counterexample with any numbers, or the proof of none. By default only the grid is."""
        if (example := self._on_grid(deadline)) is None:
            raise Undecided(BETWEEN_STEPS)
        return example

    def _differing(
        self, models: tuple[SlopedModel, SlopedModel], domain: Domain, deadline: Deadline
    ) -> Cells | OffGrid | None:
        """`_off_grid`, for two models whose predictions must not differ."""
        relation = cast(Differs, self._relation)
        if (values := differing(models, domain, relation, deadline)) is None:
            return None
        if not relation.is_steady:
            return _OfPairs._off_grid(self, cast(Source, self.view.source), deadline)
        places = self._example(np.arange(len(values), dtype=np.int32)).tolist()
        return OffGrid([[values[at] for at in each] for each in places])

    def _joint(self, point: Cells) -> Cells:
        """The point of the search that stands for one of the view."""
        return point


class Agrees(_OfPairs):
    """Another model on the view's features predicts the same. `crossed` is as in `Differs`."""

    def __init__(self, view: View, other: View, gap: float, crossed: bool) -> None:
        super().__init__(view)
        self.other, self._theirs = other.model, cast(Source, other.source)
        self._relation: Differs = Differs(view.model, other.model, gap, False, crossed=crossed)

    def compared(self, own: Floats, theirs: Floats) -> tuple[int, float]:
        """At a point's sums: the other's class by its position here, and the gap."""
        position = self._relation.across(self.other.decision.decide(theirs)[0])
        return int(position), float(self._relation.gaps(own, theirs)[0])

    def is_plainly_true(self, deadline: Deadline) -> bool:
        """Equal leaves on a grid are equal terms if the curves are straight, or the same."""
        if (source := self.view.partial_source) is not None and not self._are_straight(source):
            curves = (fingerprint(each.model.slopes) for each in (source, self._theirs))
            if len(set(curves)) > 1:
                return False
        return super().is_plainly_true(deadline)

    def _are_straight(self, source: Source) -> bool:
        slopes = source.model.slopes.beside(self._theirs.model.slopes)
        return all(map(slopes.is_straight, slopes.sloped.tolist()))

    def _is_out_of_reach(self, source: Source, deadline: Deadline) -> bool:
        """A difference of straight lines has its extremes at the ends."""
        if not self._are_straight(source):
            return False
        first, second = map(_with_room_off_line, (source, self._theirs))
        relation = replace(self._relation, first=first, second=second)
        search = PairSearch(
            (first, second), self.view.tried, relation, False, np.zeros(0, np.bool_)
        )
        return search.is_out_of_reach(deadline)

    def _off_grid(self, source: Source, deadline: Deadline) -> Cells | OffGrid | None:
        return self._differing((source.model, self._theirs.model), source.domain, deadline)

    def judge(self, examples: Cells) -> Bools:
        """See `Claim`."""
        points = np.ascontiguousarray(examples[:, 0])
        return self._relation.judge(self.view.model.sums(points), self.other.sums(points))

    @cached_property
    def _pairs(self) -> PairSearch:
        models = self.view.model, self.other
        rules = self.view.model.decision, self.other.decision
        same_rule = not self._relation.crossed and _are_same(*rules)
        return PairSearch(models, self.view.tried, self._relation, same_rule, np.zeros(0, np.bool_))

    def _example(self, point: Cells) -> Cells:
        return point[None]


class _OfCopies(_OfPairs):
    """A claim about two points that differ only in the `varied` features."""

    def judge(self, examples: Cells) -> Bools:
        first, second = (self.view.model.sums(examples[:, side].copy()) for side in (0, 1))
        return self._relation.judge(first, second)

    def _is_first(self, rows: Cells, variants: Cells) -> Bools:
        """Whether each row comes before its variant in a counterexample."""
        return np.ones(len(rows), np.bool_)

    def _against(self, rows: Cells, variants: Cells, deadline: Deadline) -> dict[int, Cells]:
        """`examine`, by trying these cells of the varied features on each row until one counts."""
        model, found = self.view.model, dict[int, Cells]()
        sums, left = model.sums(rows), np.arange(len(rows))
        while len(variants) and len(left):
            deadline.check()
            some, variants = np.split(variants, [POINTS_PER_SLICE // len(left) + 1])
            owners = np.tile(left, len(some))
            own, others = rows[owners], rows[owners]
            others[:, self.varied] = some.repeat(len(left), axis=0)
            is_first, both = self._is_first(own, others), (sums[owners], model.sums(others))
            first, second = (np.where(is_first[:, None], *each) for each in (both, both[::-1]))
            (hits,) = np.nonzero(self._relation.judge(first, second))
            failed, firsts = np.unique(owners[hits], return_index=True)
            pairs = np.stack([own[hits[firsts]], others[hits[firsts]]], axis=1)
            pairs = np.where(is_first[hits[firsts], None, None], pairs, pairs[:, ::-1])
            found.update(zip(failed.tolist(), pairs, strict=True))
            left = np.setdiff1d(left, failed, assume_unique=True)
        return found

    def _unchanged(self) -> Bools:
        """Per tree: whether it tests none of the varied features."""
        graphs = self.view.model.graphs
        is_tested = np.isin(graphs.feature, self.varied)
        return ~np.logical_or.reduceat(is_tested, graphs.starts[:-1])


class Ignores(_OfCopies):
    """Changing only some features never changes the prediction by more than a gap.

    The second copy reads those features from columns of its own, behind the view's.
    """

    def __init__(self, view: View, varied: Longs, gap: float) -> None:
        super().__init__(view, varied[view.model.is_tested[varied]])
        self._gap, self._relation = gap, Differs(view.model, view.model, gap, symmetric=True)
        self._count = math.prod(int(view.tried[at].sum()) for at in self.varied.tolist())
        self.effort = min(self._count, POINTS_PER_SLICE)
        self._origins = np.arange(len(view.tried))
        self._origins[self.varied] = len(view.tried) + np.arange(len(self.varied))

    def examine(self, rows: Cells, deadline: Deadline) -> dict[int, Cells]:
        """With many combinations of cells, each row gets a search of its own."""
        if self._count <= MOST_VARIANTS:
            cells = (np.flatnonzero(self.view.tried[at]).tolist() for at in self.varied.tolist())
            variants = sorted(product(*cells), key=lambda each: each.count(MISSING))
            return self._against(rows, np.array(variants, np.int32), deadline)
        found = ((at, self._example_at(row, deadline)) for at, row in enumerate(rows))
        return {at: example for at, example in found if example is not None}

    def _example_at(self, row: Cells, deadline: Deadline) -> Cells | None:
        """The prover alone finds any change of the prediction, but not one that clears a gap."""
        prover, is_varied = self._prover, self._origins >= len(row)
        if prover.model.classes is not None:
            goal = prover.goal_against(prover.decision_value(row), None)
            box = prover.space.around(row).taking(is_varied, self._tried)
            if (other := prover.query(goal, row).prove(box, deadline)) is None:
                return None
            if self.judge(example := np.array([[row, other]], np.int32))[0]:
                return np.array(example[0])
        fixed = np.arange(len(row) + len(self.varied)) < len(row)
        try:
            point = self._from_any_row.witness(self._joint(row), deadline, fixed)
        except Undecided:  # only sure counterexamples are counted
            return None
        return None if point is None else self._example(point)

    @cached_property
    def _prover(self) -> Prover:
        return Prover(self.view.model)

    @cached_property
    def _tried(self) -> Box:
        return self._prover.space.box(self.view.tried)

    @cached_property
    def _pairs(self) -> PairSearch:
        return self._copies(self.view.tried, self._relation)

    @cached_property
    def _from_any_row(self) -> PairSearch:
        """The search whose first copy is fixed at a row, so that both orders are needed."""
        relation = Differs(self.view.model, self.view.model, self._gap, symmetric=False)
        return self._copies([values.cells for values in self.view.domain], relation)

    def _copies(self, masks: list[Bools], relation: Relation) -> PairSearch:
        masks = [*masks, *(self.view.tried[at] for at in self.varied.tolist())]
        return PairSearch(self._twice(self.view.model), masks, relation, True, self._unchanged())

    def _twice(self, model: AnyModel) -> tuple[AnyModel, AnyModel]:
        further = (model.features[at] for at in self.varied.tolist())
        first, tested = replace(model, features=(*model.features, *further)), model.graphs.feature
        moved = np.where(tested == LEAF, LEAF, self._origins[tested]).astype(np.int32)
        return first, replace(first, stored=model.graphs._replace(feature=moved))

    def _is_out_of_reach(self, source: Source, deadline: Deadline) -> bool:
        """The other features cancel, and a single product has its extremes at the ends."""
        counts = map(source.model.slopes.product_count, self.varied.tolist())
        return max(counts, default=0) <= 1 and self._pairs.is_out_of_reach(deadline)

    def _off_grid(self, source: Source, deadline: Deadline) -> Cells | OffGrid | None:
        first, second = self._twice(source.model)
        second = replace(second, slopes=second.slopes.moved(self._origins))
        domain = (*source.domain, *(source.domain[at] for at in self.varied.tolist()))
        return self._differing((first, second), domain, deadline)

    def _joint(self, point: Cells) -> Cells:
        return np.append(point, point[self.varied])

    def _example(self, point: Cells) -> Cells:
        return np.array([point[: len(self._origins)], point[self._origins]])


class Monotone(_OfCopies):
    """The score never falls from one number of a feature to a higher one.

    If it falls anywhere, it does so between two neighbouring cells. So the second copy needs no
    column of its own: it reads each cell as the next one.
    """

    def __init__(self, view: View, feature: int, column: int, sign: float) -> None:
        super().__init__(view, np.array([feature]))
        self._relation = self.falls = Falls(view.model, column, sign)
        self._feature, values = feature, view.domain[feature]
        self._ranks = np.arange(values.feature.cell_count, dtype=np.float64)
        has_labels = not (isinstance(values.feature, NumericFeature) or values.feature.is_ignored)
        if isinstance(values, Choices) and has_labels:
            self._ranks[values.value_cells] = values.numbers()
        cells = np.flatnonzero(view.tried[feature])
        self._cells = cells[self._ranks[cells].argsort()].astype(np.int32)
        self._next = np.arange(len(self._ranks), dtype=np.int32)
        self._next[self._cells[:-1]] = self._cells[1:]
        self.effort = len(cells)

    def judge(self, examples: Cells) -> Bools:
        """The lower number comes first."""
        return super().judge(examples) & self._is_first(examples[:, 0], examples[:, 1])

    def examine(self, rows: Cells, deadline: Deadline) -> dict[int, Cells]:
        """A row counts if a higher number scores less, or a lower one more."""
        return self._against(rows, self._cells[:, None], deadline)

    def _is_first(self, rows: Cells, variants: Cells) -> Bools:
        own, other = (self._ranks[each[:, self._feature]] for each in (rows, variants))
        return np.asarray(own < other)

    @cached_property
    def _pairs(self) -> PairSearch:
        model = self.view.model
        maps = {self._feature: self._next}
        second = restated(model, model, np.arange(len(model.features)), maps)
        return PairSearch((model, second), self.view.tried, self._relation, True, self._unchanged())

    def _is_out_of_reach(self, source: Source, deadline: Deadline) -> bool:
        """The other features cancel. One product, or a total of straight ones, goes one way."""
        slopes, at = source.model.slopes, self._feature
        is_steady = slopes.product_count(at) <= 1 or slopes.is_straight(at)
        return is_steady and self._pairs.is_out_of_reach(deadline)

    def _example(self, point: Cells) -> Cells:
        example = np.array([point, point])
        example[1, self._feature] = self._next[point[self._feature]]
        return example


def restated(model: Model, onto: Model, origins: Longs, maps: Mapping[int, Cells]) -> Model:
    """The model on the features of `onto`, as `restate` has it. Without a map, cells stay."""
    tested = np.flatnonzero(model.is_tested).tolist()
    own = (np.arange(model.features[at].cell_count, dtype=np.int32) for at in tested)
    maps = {at: maps.get(at, cells) for at, cells in zip(tested, own, strict=True)}
    graphs = restate(model, onto.features, origins, maps)
    return Model(onto.features, onto.layout, graphs, model.decision, model.classes, "")


def _with_room_off_line(source: Source) -> Model:
    """The model on its grid, with a margin that covers the rounding of straight curves."""
    on, slopes = source.on_grid, source.model.slopes
    at_zero = np.zeros((len(on.intervals.sloped), slopes.width))
    is_own = np.isin(on.intervals.sloped, slopes.sloped)
    at_zero[is_own] = slopes.of_points(np.zeros((len(slopes.sloped), 1))).values[:, 0]
    sizes = abs(on.low.values) + abs(at_zero).repeat(on.intervals.counts, axis=0)
    return on.at_least_ends(OFF_LINE * sizes)


def _are_same(one: DecisionRule, other: DecisionRule) -> bool:
    """Whether two rules are known to compute alike. Equal pickles would load as equal functions."""

    def is_equal(a: object, b: object) -> bool:
        if isinstance(a, np.ndarray | float | int) and isinstance(b, np.ndarray | float | int):
            return bool(np.array_equal(a, b))
        try:
            return a is b or pickle.dumps(a) == pickle.dumps(b)
        except (pickle.PicklingError, AttributeError, TypeError):
            return False

    names = (each.name for each in fields(one))
    return type(one) is type(other) and all(
        is_equal(getattr(one, name), getattr(other, name)) for name in names
    )

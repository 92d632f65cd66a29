"""Weights on numbers beside a sum of graphs: a combination with linear members.

A linear member's sum is its steps, which are graphs like any other, plus a *product* for each
sloped feature: a weight times a curve of the number (see `terms`). Each member has its own curves
and weights, so one number can raise one sum and lower another. Within a cell of its feature, each
product never falls or never rises.

The source's sum is within `Sum.error` of ours, plus a share of each product's size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.features import Feature, NumericFeature
from whyproof.model.linear.terms import Curves, cells_of
from whyproof.model.linear.trees import term_trees
from whyproof.model.model import Model
from whyproof.model.rows import Rows

#: The numbers that go through the curves at once.
_BLOCK = 2**16


class Weights(NamedTuple):
    """One linear member's `weights`, (products, k), which add to k sums from the `first` on.

    `columns` gives each product's feature. The rest is as in `Terms`.
    """

    columns: Longs
    first: int
    weights: Floats
    curves: Curves | None
    error_share: float


class Products(NamedTuple):
    """What some numbers add to each sum, and how far that can take the source's from ours."""

    values: Floats
    errors: Floats

    def towards(self, directions: Floats) -> Floats:
        """The values with their errors, each in the direction of its sum."""
        return self.values + directions * self.errors


@dataclass(frozen=True, eq=False)
class Slopes:
    """The products of all `members` of a model with `width` sums."""

    members: tuple[Weights, ...]
    width: int

    @cached_property
    def sloped(self) -> Longs:
        """The positions of the features that some member weighs, in order."""
        columns = [each.columns for each in self.members]
        return np.unique(np.concatenate([np.zeros(0, np.int64), *columns]))

    def is_straight(self, feature: int) -> bool:
        """Whether each of a feature's curves is a straight line, apart from rounding."""
        return all(
            each.curves is None or each.curves.is_straight(product)
            for each in self.members
            for product in np.flatnonzero(each.columns == feature).tolist()
        )

    def product_count(self, feature: int) -> int:
        """How many products a feature has."""
        return sum(int((each.columns == feature).sum()) for each in self.members)

    def moved(self, places: Longs) -> "Slopes":
        """The same where feature `f` has the position `places[f]`."""
        members = (each._replace(columns=places[each.columns]) for each in self.members)
        return Slopes(tuple(members), self.width)

    def beside(self, other: "Slopes") -> "Slopes":
        """Those of two models on the same features, with the other's sums behind these."""
        behind = (each._replace(first=self.width + each.first) for each in other.members)
        return Slopes((*self.members, *behind), self.width + other.width)

    def of_runs(self, numbers: Floats, counts: Longs) -> Products:
        """For so many numbers of each sloped feature, end to end: shape (numbers, sums).

        A missing value that the source refuses adds nothing.
        """
        values, errors = np.zeros((2, len(numbers), self.width))
        firsts = counts.cumsum() - counts
        for member in self.members:
            own = self.sloped.searchsorted(member.columns)
            products = np.arange(len(own)).repeat(counts[own])
            skipped = firsts[own] - (counts[own].cumsum() - counts[own])
            at = np.arange(len(products)) + skipped[products]
            curve = numbers[at] if member.curves is None else member.curves(numbers[at], products)
            curve = np.where(np.isnan(curve), 0.0, curve)
            for column, weights in enumerate(member.weights.T, member.first):
                added = curve * weights[products]  # a bag can draw one column twice
                values[:, column] += np.bincount(at, added, len(numbers))
                errors[:, column] += np.bincount(at, abs(added), len(numbers)) * member.error_share
        return Products(values, errors)

    def of_points(self, numbers: Floats) -> Products:
        """For numbers of shape (sloped, points): shape (sloped, points, sums)."""
        found = self.of_runs(numbers.ravel(), np.full(len(numbers), numbers.shape[1]))
        return Products(*(each.reshape(*numbers.shape, self.width) for each in found))

    def totals(self, numbers: Floats) -> Products:
        """The same, added over the features in their order: shape (points, sums)."""
        size = _BLOCK // max(len(numbers), 1) + 1
        blocks = np.split(numbers, range(size, numbers.shape[1], size), axis=1)
        totals = [[sum(each) for each in self.of_points(block)] for block in blocks]
        return Products(*map(np.concatenate, zip(*totals, strict=True)))

    def numbers(self, features: Sequence[Feature], rows: Rows) -> Floats:
        """The rows' numbers in the sloped features, as (sloped, rows)."""
        own = ((cast(NumericFeature, features[at]), rows.columns[at]) for at in self.sloped)
        numbers = [feature.numbers(column) for feature, column in own]
        return np.reshape(numbers, (len(self.sloped), len(rows))) + 0.0


@dataclass(frozen=True, eq=False, repr=False)
class SlopedModel(Model):
    """A model whose sums are those of its graphs plus `slopes`."""

    slopes: Slopes = field(kw_only=True)
    dropped: Bools = field(kw_only=True)

    @cached_property
    def is_dropped(self) -> Bools:
        """Per feature: whether every member's Pipeline drops it."""
        return self.dropped

    @property
    def has_slopes(self) -> bool:
        """Whether its sums vary within a cell."""
        return bool(self.slopes.members)

    @cached_property
    def stepped(self) -> Model:
        """The model without the products."""
        return Model(self.features, self.layout, self.graphs, self.decision, self.classes, "")

    @cached_property
    def products(self) -> "SlopedModel":
        """For what reads only `term_columns`: the model whose sums start at zero."""
        return replace(
            self, decision=DecisionRule(Criterion.REGRESSION, np.zeros(self.slopes.width))
        )

    def sums_of(self, X: Any) -> Floats:
        """The sums of the rows."""
        rows = self.layout.rows(X)
        return self.stepped.sums_of(rows) + self.products_of(rows).values

    def products_of(self, rows: Rows) -> Products:
        """What the products add to the sums of the rows."""
        return self.slopes.totals(self.slopes.numbers(self.features, rows))

    def term_columns(self, rows: Rows) -> Iterator[Floats]:
        """Each feature's products for the rows, as (rows, sums)."""
        products = self.slopes.of_points(self.slopes.numbers(self.features, rows)).values
        by_feature = dict(zip(self.slopes.sloped.tolist(), products, strict=True))
        nothing = np.zeros(products.shape[1:])
        return (by_feature.get(at, nothing) for at in range(len(self.features)))

    def row_keys(self, rows: Rows) -> NDArray[Any]:
        """The cells, and in a sloped feature the bits of the number."""
        keys, numbers = self.encode(rows).astype(np.int64), self.slopes.numbers(self.features, rows)
        keys[:, self.slopes.sloped] = np.where(np.isnan(numbers), np.nan, numbers).view(np.int64).T
        return keys

    def at_keys(self, keys: Longs) -> tuple[Cells, Floats]:
        """The cells, and the sloped features' numbers, of the row that has these `row_keys`."""
        cells, sloped = keys.copy(), self.slopes.sloped
        numbers = keys[sloped].view(np.float64)
        cells[sloped] = [
            cells_of(self.features[at], x) for at, x in zip(sloped, numbers, strict=True)
        ]
        return cells.astype(np.int32), numbers

    @cached_property
    def of_score(self) -> "SlopedModel | None":
        """As for any model. Its products are in the units of the score itself."""
        if (stepped := self.stepped.of_score) is None:
            return None
        line = cast(CombinedRule, self.decision).score.affine(np.ones(self.slopes.width))
        assert line is not None
        members = tuple(
            each._replace(first=0, weights=each.weights * line.weights[each.first])
            for each in self.slopes.members
        )
        graphs, rule, slopes = stepped.graphs, stepped.decision, Slopes(members, 1)
        return replace(self, stored=graphs, decision=rule, classes=None, slopes=slopes)


def as_sloped(model: Model) -> SlopedModel:
    """Any model as graphs and products, of which it may have none."""
    if isinstance(model, SlopedModel):
        return model
    graphs, members = model.graphs, []
    if model.has_slopes and (terms := model.terms) is not None:
        is_tested = model.is_tested.repeat(np.diff(terms.first_cells))
        graphs = term_trees(model.features, np.flatnonzero(model.is_tested), terms.steps[is_tested])
        members = [Weights(terms.sloped, 0, terms.weights, terms.curves, terms.error_share)]
    slopes = Slopes(tuple(members), len(model.decision.start))
    parts = model.features, model.layout, graphs, model.decision, model.classes, model.kind
    return SlopedModel(*parts, slopes=slopes, dropped=model.is_dropped)


def sloped_numbers(model: Model, rows: Rows) -> Iterator[Floats]:
    """The rows' numbers in each of the `sloped_features`."""
    features = ((at, cast(NumericFeature, model.features[at])) for at in sloped_features(model))
    return (feature.numbers(rows.columns[at]) for at, feature in features)


def sloped_features(model: Model) -> list[int]:
    """The positions of the features whose numbers a model weighs."""
    if isinstance(model, SlopedModel):
        return list(model.slopes.sloped.tolist())
    return [] if model.terms is None else list(model.terms.sloped.tolist())

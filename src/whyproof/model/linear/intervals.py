"""Finitely many cells for weighted numbers, on which a model's sums are bounded from one side.

**Problem.** Where several sums weigh one number, the worst point of an interval need not be one of
its ends: one sum wants the number low, and another wants it high.

**Idea.** Cut each sloped feature into *intervals*, and let each sum pick its own end of an
interval. That gives a model of graphs which is *optimistic* about one goal. Its leaves also hold
the rounding error of their products. It is exact in an interval where all sums want the same end,
and in one that holds a single number. Elsewhere it overshoots by less as the interval shrinks.

**Why it is sound.** Each product is monotone within an interval, so no number in there gives its
sum more than the better end does. A goal that is reached stays so as each sum moves its way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.decision.combined import with_sum_errors
from whyproof.model.domain import Choices, Domain, Range, Values
from whyproof.model.features import MISSING, NumericFeature
from whyproof.model.floats import FLOAT64_MAX
from whyproof.model.graphs import end_to_end
from whyproof.model.linear.slopes import Products, SlopedModel, Slopes
from whyproof.model.linear.terms import cells_of
from whyproof.model.linear.trees import term_trees
from whyproof.model.model import Model
from whyproof.model.restating import restate

#: An interval that is wider than this is divided by orders of magnitude.
WIDE = 1e12


class Intervals:
    """The cells of a domain, with further `cuts` for some of the `sloped` features.

    Each of a row's `own` numbers gets a cell to itself, as does each number that a domain lists.

    Attributes
    ----------
    features, domain
        With those cells.
    least, greatest, is_held
        For the cells of all sloped features end to end, from `firsts` on: their ends, which are NaN
        for missing, and whether they hold any value of the domain or the row.
    """

    def __init__(
        self,
        domain: Domain,
        sloped: Longs,
        cuts: Mapping[int, Any] | None = None,
        own: Floats | None = None,
    ) -> None:
        self._given, self.sloped, self.own = domain, sloped, own
        self._cuts, values, ends = dict(cuts or {}), list(domain), []
        for slope, at in enumerate(sloped.tolist()):
            number = np.nan if own is None else own.item(slope)
            values[at] = _with_cuts(domain[at], self._cuts.get(at, ()), number)
            ends.append(_ends_of(values[at], number))
        self.domain: Domain = tuple(values)
        self.features = tuple(each.feature for each in values)
        self.counts: Longs = np.array([each.shape[1] for each in ends])
        self.firsts: Longs = self.counts.cumsum() - self.counts
        least, greatest = np.hstack(ends)
        self.is_held: Bools = least <= greatest
        self.least, self.greatest = np.where(self.is_held, [least, greatest], np.nan)
        self.is_held[self.firsts] = [domain[at].missing for at in sloped.tolist()]
        if own is not None:
            self.is_held[self.firsts] |= np.isnan(own)

    @cached_property
    def is_whole(self) -> Bools:
        """Per sloped feature: whether it takes only whole numbers."""
        return np.array([getattr(self.domain[at], "whole", False) for at in self.sloped.tolist()])

    def cells_at(self, numbers: Floats) -> list[int]:
        """The cell of a number in each sloped feature."""
        pairs = zip(self.sloped.tolist(), numbers, strict=True)
        return [int(cells_of(self.features[at], number)) for at, number in pairs]

    def ends_at(self, point: Cells) -> Floats:
        """The least and the greatest numbers of a point's intervals: shape (2, sloped)."""
        at = self.firsts + point[self.sloped]
        return np.array([self.least[at], self.greatest[at]])

    def with_cuts(self, cuts: Mapping[int, Any]) -> "Intervals":
        """These intervals, divided further."""
        more = {at: np.append(self._cuts.get(at, ()), each) for at, each in cuts.items()}
        return Intervals(self._given, self.sloped, self._cuts | more, self.own)

    def divided_at(self, point: Cells, chosen: Bools, parts: int) -> "Intervals":
        """With so many parts for a point's interval in each of the `chosen` sloped features."""
        low, high = self.ends_at(point)[:, chosen]
        cuts = dividers(low, high, parts)
        return self.with_cuts(dict(zip(self.sloped[chosen].tolist(), cuts, strict=True)))

    def places_in(self, coarse: Sequence[Any]) -> dict[int, Cells]:
        """Per sloped feature: for each of its cells, the one of a coarser feature that holds it."""
        places = {}
        for at in self.sloped.tolist():
            inner = coarse[at].cuts.searchsorted(cast(NumericFeature, self.features[at]).cuts)
            places[at] = np.array([MISSING, *1 + inner, len(coarse[at].cuts) + 1], dtype=np.int32)
        return places


class OnIntervals:
    """A model on some intervals, which include those of its own sloped features.

    Attributes
    ----------
    stepped
        The model without its products.
    low, high
        The products at the two ends of every interval, as `Intervals.least` lists those.
    """

    def __init__(self, model: SlopedModel, intervals: Intervals) -> None:
        self.intervals, self._slopes, features = intervals, model.slopes, intervals.features
        places, maps = intervals.places_in(model.features), {}
        for at in np.flatnonzero(model.is_tested).tolist():
            maps[at] = places.get(at, np.arange(features[at].cell_count, dtype=np.int32))
        graphs = restate(model, features, np.arange(len(features)), maps)
        self.stepped = replace(model.stepped, features=features, stored=graphs)
        is_own = np.isin(intervals.sloped, model.slopes.sloped)
        is_listed, counts = is_own.repeat(intervals.counts), intervals.counts[is_own]
        self.low, self.high = (
            Products(*np.zeros((2, len(is_listed), model.slopes.width))) for _ in "lh"
        )
        for products, ends in (self.low, intervals.least), (self.high, intervals.greatest):
            found = model.slopes.of_runs(ends[is_listed], counts)
            products.values[is_listed], products.errors[is_listed] = found

    def best(self, directions: Floats, surely: bool = False) -> Floats:
        """Per interval and sum: its better end, with the error, or less that if `surely`."""
        errors = -directions if surely else directions
        return better_ends(self.low.towards(errors), self.high.towards(errors), directions)

    def with_leaves(self, leaves: Floats) -> Model:
        """The model of graphs in which each interval adds so much to each sum."""
        intervals, graphs = self.intervals, self.stepped.graphs
        parts = [graphs]
        for first, count, own in self._blocks:
            chosen = leaves[own.repeat(intervals.counts), first : first + count]
            trees = term_trees(intervals.features, intervals.sloped[own], chosen)
            parts.append(trees._replace(output=trees.output + first))
        return replace(self.stepped, stored=end_to_end(parts))

    def at_least_ends(self, errors: Floats | float = 0.0) -> Model:
        """The real model where each interval is one number.

        Its rule has a margin for all of them, and for any further `errors` of their products.
        """
        errors = (self.low.errors + errors) * self.intervals.is_held[:, None]
        errors = np.maximum.reduceat(errors, self.intervals.firsts).sum(axis=0)
        model = self.with_leaves(self.low.values * self.intervals.is_held[:, None])
        return replace(model, decision=with_sum_errors(model.decision, errors))

    @cached_property
    def _blocks(self) -> list[tuple[int, int, Bools]]:
        """Per member: its first sum, the number of its sums, and the features that it weighs."""
        return [
            (each.first, each.weights.shape[1], np.isin(self.intervals.sloped, each.columns))
            for each in self._slopes.members
        ]


def better_ends(low: Floats, high: Floats, directions: Floats) -> Floats:
    """For products at the two ends of intervals: each sum's that goes farther in its direction."""
    return np.where(directions > 0, np.maximum(low, high), np.minimum(low, high))


def conflicts(low: Floats, high: Floats, directions: Floats) -> Floats:
    """For products at the two ends of intervals: by how much the sums want different ends."""
    gains = (high - low) * directions
    return np.asarray(np.minimum(gains.clip(min=0).sum(axis=-1), -gains.clip(max=0).sum(axis=-1)))


@np.errstate(over="ignore", invalid="ignore")
def dividers(low: Floats, high: Floats, parts: int) -> Floats:
    """For each interval: cuts from `low` on and below `high`, which divide it into parts."""
    shares, low, high = np.arange(1, parts) / parts, low[..., None], high[..., None]
    cuts = (1 - shares) * low + shares * high
    if (is_wide := high / 2 - low / 2 > WIDE * (1 + np.minimum(abs(low), abs(high)))).any():
        far = np.sinh((1 - shares) * np.arcsinh(low) + shares * np.arcsinh(high))
        cuts = np.where(is_wide, far, cuts)
    return np.asarray(np.maximum(np.minimum(cuts, np.nextafter(high, -np.inf)), low))


def range_dividers(values: Range, parts: int) -> Floats:
    """The cuts that divide each of a range's pieces into parts."""
    low, high = np.array(values.ranges, np.float64).T
    return dividers(low, high, parts).ravel()


def all_slopes(models: Sequence[SlopedModel]) -> Slopes:
    """The slopes of some models on the same features, with their sums end to end."""
    slopes = Slopes((), 0)
    for model in models:
        slopes = slopes.beside(model.slopes)
    return slopes


def _with_cuts(values: Values, cuts: Any, own: float) -> Values:
    """No cell then has two runs of the domain's numbers, or the row's number and another."""
    feature = cast(NumericFeature, values.feature)
    if isinstance(values, Choices):
        parts: list[Any] = [values.numbers()]
    else:
        parts = [np.asarray(cuts, np.float64), [high for _, high in values.pieces]]
        parts += [[-np.inf]] * (feature.lowest == -np.inf)
        parts += [[FLOAT64_MAX]] * (feature.highest == np.inf)
    with np.errstate(over="ignore"):
        parts += [[np.nextafter(own, -np.inf), own]] * (not np.isnan(own))
    merged = np.unique(np.concatenate([feature.cuts, *parts]))
    return replace(values, feature=replace(feature, cuts=merged[merged < np.inf]))


def _ends_of(values: Values, own: float) -> Floats:
    """Per cell: its least and its greatest number, which cross where it has none.

    An infinity that the source takes is outside the domain, but a rule must say if it breaks it.
    """
    feature = cast(NumericFeature, values.feature)
    ends = np.tile([[np.inf], [-np.inf]], feature.cell_count)
    if isinstance(values, Range):
        ends[:, 1:] = values.ends
        if (feature.lowest, values.low) == (-np.inf, -FLOAT64_MAX):
            ends[:, 1] = -np.inf
        if (feature.highest, values.high) == (np.inf, FLOAT64_MAX):
            ends[:, -1] = np.inf
    else:
        ends[:, cells_of(feature, values.numbers())] = values.numbers()
    if not np.isnan(own):
        ends[:, cells_of(feature, own)] = own
    return ends

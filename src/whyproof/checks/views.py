"""A model and a domain with finitely many cells, which is how a claim sees them.

A model of graphs is that already. A linear model's weights on numbers are seen on a grid, which has
the ends of every run of numbers over which a term is monotone, and round numbers between them. A
counterexample on the grid is a real one. The extremes of a term are on the grid too, so some bounds
hold for all numbers. Everything else is proved on intervals (see `between`).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from whyproof.checks.conditions import nearest_value
from whyproof.errors import WhyproofError, listing
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.domain import Choices, Domain, Range, is_limit
from whyproof.model.features import MISSING
from whyproof.model.linear.intervals import Intervals, OnIntervals, all_slopes
from whyproof.model.linear.slopes import SlopedModel
from whyproof.model.linear.terms import cells_of
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.reasons.rules.cell_values import CellValues
from whyproof.reasons.rules.decimals import round_steps

#: A grid divides each range into so many parts, or up to 2.5 times as many.
PARTS = 64


class Source(NamedTuple):
    """What a grid was made from, and whether it has every point of that domain."""

    model: SlopedModel
    domain: Domain
    on_grid: OnIntervals
    is_complete: bool


@dataclass(frozen=True, eq=False)
class View:
    """A model of graphs, and the values of its features.

    Attributes
    ----------
    tried
        Per feature: the cells that a search tries. The others hold only values of `data`.
    source
        Of a grid.
    """

    model: Model
    domain: Domain
    tried: list[Bools]
    source: Source | None = None

    @property
    def partial_source(self) -> Source | None:
        """The source of a grid that leaves out some points of its domain."""
        return None if self.source is None or self.source.is_complete else self.source

    @cached_property
    def some_point(self) -> Cells:
        """A point in the middle of the domain, which is missing only where it must be."""
        cells = (np.flatnonzero(mask) for mask in self.tried)
        return np.array([each[len(each) // 2] for each in cells], np.int32)

    def options(self, at: int, own: Any = math.nan, cell: int = MISSING) -> CellValues:
        """A feature's values, as seen from one of them."""
        return CellValues(self.domain[at], own, cell)

    def options_near(self, at: int, own: Any, cell: int) -> CellValues:
        """The same from the value that is nearest to any other."""
        return self.options(at, *nearest_value(self.domain[at], own, cell))


def plain_view(model: Model, domain: Domain) -> View:
    """The view of a model without weights on numbers. It keeps only what the prover reads."""
    bare = Model(model.features, model.layout, model.graphs, model.decision, model.classes, "")
    return View(bare, domain, [values.cells for values in domain])


def grid_views(
    sources: Sequence[SlopedModel], domain: Domain, rows: Rows | None = None
) -> list[View]:
    """The views of some models on the same features, of which one at least weighs numbers.

    They also have the numbers of any `rows`, which lie in the domain.
    """
    sloped = all_slopes(sources).sloped
    ranges = {at: each for at in sloped.tolist() if isinstance(each := domain[at], Range)}
    if endless := [
        r.feature.name for r in ranges.values() if not (is_limit(r.low) and is_limit(r.high))
    ]:
        raise WhyproofError(
            "a check needs bounds for each number that a linear model weighs, and "
            f"{listing(endless)} have none; set the domain to 'data', or give limits."
        )
    listed, tried = list(domain), {}
    for at, values in ranges.items():
        numbers = np.concatenate([*values.spans()[:2], _steps(values)])
        numbers = tried[at] = np.unique(values.feature.unambiguous(numbers))
        if rows is not None:
            own = values.feature.numbers(rows.columns[at])
            numbers = np.union1d(numbers, own[~np.isnan(own)])
        chosen = tuple(map(int, numbers) if values.whole else numbers.tolist())
        listed[at] = Choices(values.feature, chosen, values.missing, values.codes)
    intervals = Intervals(tuple(listed), sloped)
    masks = [values.cells for values in intervals.domain]
    for at, numbers in tried.items():
        masks[at] = np.arange(len(masks[at])) == (MISSING if ranges[at].missing else -1)
        masks[at][cells_of(intervals.features[at], numbers)] = True
    is_complete = all(each.is_within(PARTS) for each in ranges.values())
    return [
        View(on.at_least_ends(), intervals.domain, masks, Source(each, domain, on, is_complete))
        for each, on in ((each, OnIntervals(each, intervals)) for each in sources)
    ]


def _steps(values: Range) -> Floats:
    """Round numbers throughout a range, or all its numbers if they are few."""
    if values.is_within(PARTS):
        return values.numbers()
    whole = values.whole or values.looks_whole
    steps = [round_steps(low, high, PARTS, whole) for low, high in values.ranges if low < high]
    numbers = np.concatenate([np.empty(0), *steps])
    return np.asarray(numbers[values.holds(numbers)])

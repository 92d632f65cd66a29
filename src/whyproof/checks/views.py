"""A model and a domain with finitely many cells, which is how a claim sees them.

A model of graphs is that already. A linear model's weights on numbers are seen on a grid, which has
the ends of every run of numbers over which a term is monotone, and round numbers between them. A
counterexample on the grid is a real one. The extremes of a sum, and of a difference of sums, are
on the grid too, so bounds on those hold for all numbers. Nothing else is proved on a grid.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from whyproof.checks.conditions import nearest_value
from whyproof.errors import WhyproofError, listing
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.domain import Choices, Domain, Range, Values, is_limit
from whyproof.model.features import MISSING, NumericFeature
from whyproof.model.linear.grid import Grid, Grids
from whyproof.model.linear.terms import Terms
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.reasons.rules.cell_values import CellValues

#: A grid divides each range into about so many parts.
PARTS = 64


@dataclass(frozen=True, eq=False)
class View:
    """A model of graphs, and the values of its features.

    Attributes
    ----------
    tried
        Per feature: the cells that a search tries. The others hold only values of `data`.
    is_complete
        Whether every point of the domain is one of the view's.
    """

    model: Model
    domain: Domain
    tried: list[Bools]
    is_complete: bool = True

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


def grid_view(model: Model, domain: Domain, rows: Rows | None = None) -> View:
    """The view of a linear model. It has the numbers of any `rows`, which lie in the domain."""
    sloped = cast(Terms, model.terms).sloped.tolist()
    ranges = [each for at in sloped if isinstance(each := domain[at], Range)]
    if endless := [r.feature.name for r in ranges if not (is_limit(r.low) and is_limit(r.high))]:
        raise WhyproofError(
            "a check needs bounds for each number that a linear model weighs, and "
            f"{listing(endless)} have none; set the domain to 'data', or give limits."
        )
    grids, base = Grids(model, domain, None, parts=1), plain_view(model, domain)
    tried = [[*own, *_steps(domain[at])] for at, own in zip(sloped, grids.points, strict=True)]
    further = dict(enumerate(tried))
    for slope, at in enumerate(sloped if rows is not None else ()):
        numbers = cast(NumericFeature, model.features[at]).numbers(cast(Rows, rows).columns[at])
        further[slope] = [*tried[slope], *np.unique(numbers[~np.isnan(numbers)]).tolist()]
    values = [base.options(at).value_in(cell) for at, cell in enumerate(base.some_point.tolist())]
    grid = Grid(grids, model.layout.rows(model.frame([[each] for each in values])), further)
    narrowed, masks = list(grid.domain), list(base.tried)
    for slope, at in enumerate(sloped):
        points, own = grid.points[slope], grid.domain[at]
        if isinstance(own, Range):
            numbers = points[np.isin(points, further[slope])].tolist()
            listed = tuple(map(int, numbers) if own.whole else numbers)
            narrowed[at] = Choices(own.feature, listed, own.missing, own.codes)
        masks[at] = np.append(own.missing, np.isin(points[1:], tried[slope]))
    is_complete = all(each.is_within(PARTS) for each in ranges)
    return View(replace(grid.model, kind=""), tuple(narrowed), masks, is_complete)


def _steps(values: Values) -> Floats:
    """Round numbers throughout a range, or all its numbers if they are few."""
    if not isinstance(values, Range) or values.is_within(PARTS):
        return values.numbers()
    digits = 2 - math.floor(math.log10(values.high - values.low))
    digits = min(digits, 0) if values.whole or values.looks_whole else digits
    steps = [np.linspace(low, high, PARTS).round(digits) for low, high in values.ranges]
    numbers = np.concatenate(steps)
    return np.asarray(numbers[values.holds(numbers)])

"""A model of graphs that stands for a linear model in all questions about one row.

**Problem.** A weight on a number tells all numbers apart, and the prover needs finitely many cells.

**Idea.** Give each sloped feature a *grid* of a few points: the row's own number, and the least and
the greatest number that the domain has in each of the feature's cells. Each point is a cell of the
grid's model, whose leaf is the term at that point. The prover and every search then run as for any
sum of trees.

**Why it is sound.** Another prediction is a sum past a limit, or one class's sum past that of the
row's class. Between two neighbouring points a term is monotone, so no number there helps more than
both points do. A box of points without a witness therefore has none among the numbers between them.

Far points would swamp the others and the rounding margin. So a leaf is the row's own term plus a
change that is cut off far beyond what alters the prediction. In a box that holds the row, a change
that was cut off either alters the prediction on its own, as it really does, or is worse than no
change. And where no change alters it, the best ones add up to less than the row's `gap` to the
boundary, so the margin need only cover the row's own terms and that gap. With several classes, two
sums can grow together and keep their difference. There a leaf holds the change against the row's
class, plus the rounding error that both changes can bring.

**A target among several classes** must beat them all at once, which it may do only between two
points. Its grids divide each range into equal `parts`, and cut nothing off. One of them `favours`
the target: against each rival, a point counts as the best of itself and its neighbours. No witness
there is a proof, while a witness on the plain grid is a real one.

**Cost.** One call of the curves, and a model of about four leaves per sloped feature, for each row.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from whyproof.errors import WhyproofError, listing
from whyproof.model.arrays import Cells, Floats, Longs
from whyproof.model.decision.combined import CombinedRule, is_general
from whyproof.model.decision.rule import Criterion
from whyproof.model.domain import Choices, Domain, Range, Values
from whyproof.model.features import MISSING, NumericFeature
from whyproof.model.floats import FLOAT64_MAX
from whyproof.model.linear.slopes import SlopedModel, sloped_features
from whyproof.model.linear.terms import Terms, cells_of
from whyproof.model.linear.trees import term_trees
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.runtime.jit import Shortcuts

#: A change is cut off at this many times the row's gap and the size of its sums.
FAR = 4.0
#: The most numbers of one sloped feature in a domain that is listed.
MOST_LISTED = 100_000
#: A term that can get this large in both directions counts as unbounded.
UNBOUNDED = 1e9


@dataclass(frozen=True, eq=False)
class PointRange(Range):
    """A range of which the searches see only the `points`, one for each cell from 1 on."""

    points: Floats = field(kw_only=True)

    def _ends_in(self, low: float, high: float) -> tuple[Floats, Floats]:
        """Each cell's point, if it is in the range."""
        points = self.points
        inside = (low <= points) & (points <= high)
        if self.whole:
            inside &= points == np.floor(points)
        return np.where(inside, points, np.inf), np.where(inside, points, -np.inf)


class Grids:
    """What the grids of all rows share. They also hold the ends of so many `parts` of each range.

    Attributes
    ----------
    listed
        Whether they hold every number of the domain.
    cuts_off
        Whether leaves are changes that are cut off, and not the terms themselves.
    shortcuts
        The calls of kernels. Their arguments have the same types for every grid, and working those
        out anew would take most of a reason's time.
    """

    def __init__(
        self, model: Model, domain: Domain, tolerance: float | None, parts: int = 0
    ) -> None:
        if is_general(model.decision):
            raise WhyproofError(
                "the threshold is so near an end of this model's calibrated probabilities that "
                "rounding decides whether it is ever passed; move it towards their middle."
            )
        self.model, self.domain, self.tolerance = model, domain, tolerance
        self.terms = cast(Terms, model.terms)
        self.sloped: list[int] = self.terms.sloped.tolist()
        self.tested, self.shortcuts = np.flatnonzero(model.is_tested), Shortcuts()
        ranges = [each for at in self.sloped if isinstance(each := domain[at], Range)]
        self.listed = all(parts and each.is_within(parts) for each in ranges)
        self.cuts_off = not (parts or self.listed)
        self.points = [
            {*_ends(each).tolist(), *_divided(each, parts).tolist(), *_infinities(each)}
            for each in map(domain.__getitem__, self.sloped)
        ]

    def curve(self, slope: int, numbers: Floats) -> Floats:
        """The curve of one sloped feature."""
        return self.terms.curve_values(numbers, np.full(len(numbers), slope))

    def terms_at(self, slope: int, numbers: Floats, curve: Floats) -> Floats:
        """Its terms, (numbers, k), given the curve's values. NaN is missing."""
        cells = cells_of(self.model.features[self.sloped[slope]], numbers)
        return self.terms.sloped_terms(curve, np.full(len(numbers), slope), cells)


class Grid:
    """The grid of one row, with any `further` points for some sloped features.

    It `favours` the class at that position, if one is given.

    Attributes
    ----------
    model, domain, cells
        The model of graphs, its domain, and the row in it.
    points
        Per sloped feature: the number of each cell, with NaN for missing.
    own_terms, own_curves
        The row's terms as (features, k), and the value of each curve at the row.
    """

    def __init__(
        self,
        grids: Grids,
        row: Rows,
        further: Mapping[int, Iterable[float]] | None = None,
        favours: int | None = None,
    ) -> None:
        self.grids, self.row, linear, terms = grids, row, grids.model, grids.terms
        features, domain = list(linear.features), list(grids.domain)
        self.cells: Cells = linear.encode(row)[0]
        self.own_terms = terms.steps[terms.first_cells[:-1] + self.cells]
        self.points: list[Floats] = []
        linear_cells = []
        for slope, column in enumerate(terms.numbers(features, row)):
            at, own = grids.sloped[slope], column.item() + 0.0
            numbers = grids.points[slope].union(further.get(slope, ()) if further else ())
            ordered = sorted(numbers if math.isnan(own) else numbers | {own}) or [0.0]
            self.points.append(points := np.array([math.nan, *ordered]))
            old = cast(NumericFeature, features[at])
            linear_cells.append(old.cuts.searchsorted(points))
            features[at] = new = replace(old, cuts=points[1:-1])
            domain[at] = _on_points(domain[at], new, points[1:])
            self.cells[at] = MISSING if math.isnan(own) else 1 + ordered.index(own)
        self.domain: Domain = tuple(domain)

        counts = np.array([*map(len, self.points)])
        slopes, firsts = np.arange(len(counts)).repeat(counts), counts.cumsum() - counts
        cells, owns = 1 + np.concatenate(linear_cells), firsts + self.cells[terms.sloped]
        cells[firsts] = MISSING
        curves = terms.curve_values(np.concatenate(self.points), slopes)
        curves = np.where(np.isnan(curves), curves[owns][slopes], curves)  # missing is refused
        values = terms.sloped_terms(curves, slopes, cells)
        self.own_curves, self.own_terms[terms.sloped] = curves[owns], values[owns]
        self.sums = np.add.accumulate(np.vstack([linear.decision.start, self.own_terms]))[-1]

        largest = (
            abs(self.own_curves) if grids.cuts_off else np.maximum.reduceat(abs(curves), firsts)
        )
        size = float((largest @ abs(terms.weights)).max()) + self._gap()
        self._far = FAR * (size + terms.fixed_size + float(terms.error(size))) or 1.0
        leaves = np.split(self.leaves(values, curves, slopes), firsts[1:])
        if favours is not None:
            leaves = [self._favouring(favours, slope, each) for slope, each in enumerate(leaves)]
        blocks = [
            terms.steps_of(at) if slope < 0 else leaves[slope]
            for at, slope in zip(
                grids.tested.tolist(), terms.slope_of[grids.tested].tolist(), strict=True
            )
        ]
        graphs = term_trees(features, grids.tested, np.concatenate(blocks))
        decision = replace(linear.decision, sum_error=float(terms.error(size)))
        self.model = Model(
            tuple(features), linear.layout, graphs, decision, linear.classes, linear.kind
        )

    def leaves(self, values: Floats, curves: Floats, slopes: Longs) -> Floats:
        """The leaves for points with these terms and values of their curves."""
        if not self.grids.cuts_off:
            return values
        terms = self.grids.terms
        own = self.own_terms[terms.sloped[slopes]]
        changes = values - own
        if len(self.sums) > 1:
            best, weights = int(self.sums.argmax()), abs(terms.weights[slopes])
            moves = abs(curves - self.own_curves[slopes])[:, None]
            changes += terms.error_share * moves * (weights + weights[:, [best]])
            changes -= (values - own)[:, [best]]
            changes[:, best] = 0.0
        return own + changes.clip(-self._far, self._far)

    def _favouring(self, target: int, slope: int, leaves: Floats) -> Floats:
        """The row's own leaf stays, since its neighbours stand for the numbers beside it."""
        at, points = self.grids.sloped[slope], self.points[slope]
        if not isinstance(values := self.domain[at], Range):
            return leaves
        following = np.floor(points) + 1 if values.whole else np.nextafter(points, np.inf)
        is_inside = (values.low <= points) & (points <= values.high)
        has_gap = is_inside[:-1] & is_inside[1:] & (following[:-1] < points[1:])
        has_gap &= values.holds(following[:-1])
        leads = leaves - leaves[:, [target]]
        steps, falls = np.diff(leads, axis=0) * has_gap[:, None], np.zeros_like(leaves)
        falls[:-1] = np.minimum(steps, 0)
        falls[1:] = np.minimum(falls[1:], -steps)
        falls[self.cells[at]] = 0
        return leaves + falls

    def _gap(self) -> float:
        """How far the sums must move at most for each other prediction that there is."""
        rule, own = self.grids.model.decision, float(self.sums[0])
        if len(self.sums) > 1:
            return float(np.ptp(self.sums))
        is_regression = rule.criterion is Criterion.REGRESSION
        limits = (
            rule.tolerance_goal(own, self.grids.tolerance or 0.0)[:2]
            if is_regression
            else [rule.boundary]
        )
        return max((abs(limit - own) for limit in limits if math.isfinite(limit)), default=0.0)


def unbounded_features(model: Model, domain: Domain) -> tuple[str, ...]:
    """The features of a linear model that can outweigh all others, in either direction."""
    if isinstance(model, SlopedModel):
        sloped = model.slopes.sloped.tolist()
        return tuple(
            model.feature_names[at] for at in _deciding(model, [domain[at] for at in sloped])
        )
    extremes = _extremes(model, domain) if model.has_slopes else ()
    return tuple(name for name, ends in extremes if min(ends) > UNBOUNDED)


def require_bounded(model: Model, domain: Domain, purpose: str) -> None:
    """Refuse a `purpose` that divides each range, if a term can get too large for that."""
    if names := [name for name, ends in _extremes(model, domain) if max(ends) > UNBOUNDED]:
        raise WhyproofError(
            f"{purpose} needs bounds for each number that a linear model weighs, and "
            f"{listing(names)} have none; set the domain to 'data', or give limits."
        )


def require_finite(model: Model, domain: Domain, purpose: str) -> None:
    """Refuse a `purpose` that needs the domain listed, if a sloped feature has too many numbers."""
    sloped = (domain[at] for at in sloped_features(model))
    if endless := [each.feature.name for each in sloped if not each.is_within(MOST_LISTED)]:
        raise WhyproofError(
            f"{purpose} needs at most {MOST_LISTED:,} values for each number that a linear model "
            f"weighs, and {listing(endless)} can take more; list their values in domain=."
        )


def _deciding(model: SlopedModel, ranges: list[Values]) -> list[int]:
    """The features at whose two ends a combination's predictions differ, whatever else does."""
    ends = [(each.low, each.high) if isinstance(each, Range) else (0, 0) for each in ranges]
    sums = model.slopes.of_points(np.array(ends, np.float64)).values.reshape(-1, model.slopes.width)
    rule = cast(CombinedRule, model.decision)
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = (
            e.reshape(-1, 2) for e in rule.outcome.bounds(sums - UNBOUNDED, sums + UNBOUNDED)
        )
    return list(model.slopes.sloped[low.max(axis=1) > high.min(axis=1)].tolist())


def _extremes(model: Model, domain: Domain) -> Iterator[tuple[str, tuple[float, float]]]:
    """Each sloped feature with numbers, and how far its largest product can fall and rise."""
    terms = cast(Terms, model.terms)
    for slope, at in enumerate(terms.sloped.tolist()):
        if len(numbers := _ends(domain[at])):
            curve = terms.curve_values(numbers, np.full(len(numbers), slope))
            products = curve * abs(terms.weights[slope]).max()
            yield model.feature_names[at], (-products.min(), products.max())


def _ends(values: Values) -> Floats:
    """The ends of the domain's runs within each cell, or all its numbers if it lists them."""
    if isinstance(values, Choices):
        return values.numbers()
    return np.concatenate(values.spans()[:2])


def _divided(values: Values, parts: int) -> Floats:
    if isinstance(values, Choices) or not parts:
        return np.empty(0)
    if values.is_within(parts):
        return values.numbers()
    numbers = np.concatenate([np.linspace(*each, parts + 1)[1:-1] for each in values.ranges])
    return np.rint(numbers) if values.whole else numbers


def _infinities(values: Values) -> list[float]:
    """Where the source takes them: outside the domain, but a rule must say if they break it."""
    feature, points = cast(NumericFeature, values.feature), []
    if isinstance(values, Range):
        points += [-math.inf] * ((feature.lowest, values.low) == (-math.inf, -FLOAT64_MAX))
        points += [math.inf] * ((feature.highest, values.high) == (math.inf, FLOAT64_MAX))
    return points


def _on_points(values: Values, feature: NumericFeature, points: Floats) -> Values:
    if isinstance(values, Choices):
        return replace(values, feature=feature)
    kinds = values.whole, values.missing, values.looks_whole, values.single
    pieces = values.pieces, values.codes
    return PointRange(feature, values.low, values.high, *kinds, *pieces, points=points)

"""The last step for a linear model: from the points of a row's grid to the numbers between them.

On a grid, a rule's bound stops at the last safe point, and an example's number goes all the way to
an end of the domain. Both are moved here, by a search over the floats.

Nothing here is taken on trust. The bounds are only proposals, which become points of a finer grid
on which the prover widens the rule again. An example's numbers are kept only if they alter the
linear model's own prediction by more than the rounding margin of that very example.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.decision.margin import has_one_class, margin_of, with_margin
from whyproof.model.decision.regions import Regions
from whyproof.model.decision.rule import Criterion, Goal
from whyproof.model.domain import Range, Values
from whyproof.model.features import MISSING
from whyproof.model.floats import last_float_where
from whyproof.model.linear.grid import Grid
from whyproof.prover.between import BetweenProver, BetweenQuery
from whyproof.reasons.rules.decimals import short_value
from whyproof.runtime.deadline import Deadline

#: The share of the largest sum that proposed bounds leave unused, so that the prover's rounding of
#: the leaves does not have to be settled box by box.
UNUSED = 2.0**-38


def wider_bounds(
    grid: Grid, goal: Goal, chosen: Mapping[int, Bools], deadline: Deadline
) -> dict[int, list[float]]:
    """Per sloped feature: how far it can go beyond its `chosen` cells, which hold no witness.

    `chosen` has the cells of every tested feature. The features share the room that is left
    equally. A second round hands on what those with whole numbers could not use. Raises
    `TimeLimit`.
    """
    grids, graphs = grid.grids, grid.model.graphs
    largest = float(abs(graphs.value).max()) * len(graphs.output) + abs(grid.sums).max()
    rule, goal = with_margin(grid.model.decision, goal, surely=False)
    regions = Regions(rule, largest).covering(goal)
    sloped = deadline.over(enumerate(grids.sloped))
    ways = {slope: _open_ways(grid, slope, chosen[at]) for slope, at in sloped}
    ways = {slope: each for slope, each in ways.items() if each}
    if not regions:
        return {}
    directions = np.vstack([region.weights for region in regions]).T
    leaves = np.split(graphs.value[graphs.left < 0] @ directions, _tree_ends(grid)[:-1])
    best = {at: each[chosen[at]].max(axis=0) for at, each in zip(chosen, leaves, strict=True)}
    floors = np.concatenate([region.floors for region in regions])
    room = floors - rule.start @ directions - sum(best.values()) - UNUSED * largest

    def gains(slope: int, numbers: Floats) -> Floats:
        curve = grids.curve(slope, numbers)
        terms = grids.terms_at(slope, numbers, curve)
        return grid.leaves(terms, curve, np.full(len(numbers), slope)) @ directions

    turns = [(slope, len(ways) - turn) for turn, slope in enumerate(ways)]
    if any(_range_of(grid, slope).whole for slope in ways):
        turns += [(slope, 1) for slope in ways]
    for slope, sharers in deadline.over(turns):
        at = grids.sloped[slope]
        most = best[at] + np.maximum(room, 0) / sharers

        def is_safe(numbers: Floats, slope: int = slope, most: Floats = most) -> Bools:
            return np.asarray((gains(slope, numbers) <= most).all(axis=1))

        for way in ways[slope]:
            bound = _last_on_way(is_safe, *way)
            if _range_of(grid, slope).whole:
                bound = _whole_toward(bound, way[0])
            way[0], reached = bound, np.maximum(best[at], gains(slope, np.array([bound]))[0])
            room, best[at] = room - (reached - best[at]), reached
    return {slope: [way[0] for way in each] for slope, each in ways.items()}


def number_like_missing(grid: Grid, slope: int) -> float:
    """The domain's number whose term is most like that of the row's missing value."""
    grids, values = grid.grids, _range_of(grid, slope)
    weights, own = grids.terms.weights[slope], grid.own_terms[grids.sloped[slope]]

    def excess(numbers: Floats) -> Floats:
        return (grids.terms_at(slope, numbers, grids.curve(slope, numbers)) - own) @ weights

    first, last = excess(np.array([values.low, values.high], dtype=np.float64))
    number = values.low if abs(first) <= abs(last) else values.high
    if (first > 0) != (last > 0):
        number = _last_on_way(
            lambda each: (excess(each) > 0) == (first > 0), values.low, values.high
        )
    is_whole = values.whole or values.looks_whole
    return float(np.clip(np.rint(number) if is_whole else number, values.low, values.high))


class _Nearer(ABC):
    """Brings the sloped numbers of a witness as near to the row's as will do.

    Attributes
    ----------
    numbers
        For each sloped feature that the witness changes: its number.
    """

    def __init__(self, values: Sequence[Values]) -> None:
        self._values, self.numbers = values, dict[int, float]()

    @property
    def is_sure(self) -> bool:
        """Whether it has another prediction, and the same one, in any order of summation."""
        return bool(self._reaches({})[0])

    def approach(self, is_single: Mapping[int, bool], deadline: Deadline) -> None:
        """First all numbers go back by the same share of their way, and then each on its own.

        At least one does so. After a `TimeLimit`, the numbers so far still hold.
        """
        origins = {
            slope: self._origin(slope)
            for slope, number in self.numbers.items()
            if self._can_move(slope) and not math.isnan(number)
        }

        def part_way(shares: Floats) -> dict[int, Floats]:
            return {s: (1 - shares) * at + shares * self.numbers[s] for s, at in origins.items()}

        if len(origins) > 1:
            share = _last_on_way(lambda shares: ~self._reaches(part_way(shares)), 0.0, 1.0)
            ends = part_way(np.array([min(math.nextafter(share, 2), 1.0)]))
            self._settle({s: end.item() for s, end in ends.items()}, origins, is_single)
        for slope, origin in origins.items():
            end, far = origin, self.numbers[slope]

            def falls_short(numbers: Floats, slope: int = slope) -> Bools:
                return ~self._reaches({slope: numbers})

            if falls_short(np.array([origin]))[0]:
                end = math.nextafter(_last_on_way(falls_short, origin, far), far)
            self._settle({slope: end}, origins, is_single)
            deadline.check()

    def _settle(
        self, ends: Mapping[int, float], origins: Mapping[int, float], is_single: Mapping[int, bool]
    ) -> None:
        """Move to short numbers just beyond these ends, if those will do as they are stored."""
        trial = {}
        for slope, end in ends.items():
            values, far = cast(Range, self._values[slope]), self.numbers[slope]
            if values.whole or values.looks_whole:
                whole = _whole_toward(end, far)
                end = whole if min(end, far) <= whole <= max(end, far) else end
            moved = replace(values.feature, cuts=np.sort([origins[slope], end]))
            short = short_value(moved, end, far, is_single[slope])
            trial[slope] = _as_stored(short, is_single[slope])
        if self._reaches(trial).all():
            for slope, numbers in trial.items():
                self._move(slope, float(numbers[0]))

    def _can_move(self, slope: int) -> bool:
        return isinstance(self._values[slope], Range)

    def _move(self, slope: int, number: float) -> None:
        self.numbers[slope] = number

    @abstractmethod
    def _origin(self, slope: int) -> float:
        """The number that it would come back to at best."""

    @abstractmethod
    def _reaches(self, trials: Mapping[int, Floats]) -> Bools:
        """`is_sure` for each trial of other numbers in some of the features."""


class NearerInIntervals(_Nearer):
    """For a sure witness of a `query`, whose numbers stay in its intervals."""

    def __init__(self, prover: BetweenProver, query: BetweenQuery, witness: Cells) -> None:
        intervals = prover.intervals
        super().__init__([intervals.domain[at] for at in intervals.sloped.tolist()])
        self._aim, self._all = query.numbers_of(witness)
        self._slopes, self._steps = prover.source.slopes, prover.on.stepped.sums(witness[None])
        own, ends = cast(Floats, intervals.own), intervals.ends_at(witness)
        self._origins, self._settled = np.where(np.isnan(own), 0.0, own).clip(*ends), set[int]()
        for slope in np.flatnonzero((witness != query.near)[intervals.sloped]).tolist():
            self._move(slope, self._all.item(slope))

    def prefer(self, numbers: Mapping[int, Any], is_single: Mapping[int, bool]) -> None:
        """Take each of these numbers of the witness's intervals for good, if it will do."""
        for slope, number in numbers.items():
            if (
                self._can_move(slope)
                and self._reaches({slope: _as_stored(number, is_single[slope])}).all()
            ):
                self._move(slope, float(number))
                self._settled.add(slope)

    def is_sure_as_stored(self, is_single: Mapping[int, bool]) -> bool:
        """`is_sure`, also once the columns that are float32 have rounded their numbers."""
        trials = {at: _as_stored(number, is_single[at]) for at, number in self.numbers.items()}
        return bool(self._reaches(trials).all())

    def _can_move(self, slope: int) -> bool:
        return slope not in self._settled and super()._can_move(slope)

    def _origin(self, slope: int) -> float:
        return self._origins.item(slope)  # type: ignore[no-any-return]

    def _reaches(self, trials: Mapping[int, Floats]) -> Bools:
        numbers = np.tile(self._all[:, None], max(map(len, trials.values()), default=1))
        for slope, own in (self.numbers | dict(trials)).items():
            numbers[slope] = own
        products = self._slopes.totals(numbers).towards(self._aim.errors)
        return self._aim.is_reached(self._steps + products)


class NearerExample(_Nearer):
    """For a witness on the grid of a linear model."""

    def __init__(self, grid: Grid, goal: Goal, witness: Cells) -> None:
        super().__init__([grid.grids.domain[at] for at in grid.grids.sloped])
        self._grid, self._goal, terms = grid, goal, grid.grids.terms
        cells = np.where(terms.slope_of < 0, witness, MISSING)
        steps = terms.steps[terms.first_cells[:-1] + cells][terms.slope_of < 0]
        self._fixed = grid.model.decision.start + steps.sum(axis=0)
        self._terms, self._curves = grid.own_terms[terms.sloped], grid.own_curves.copy()
        for slope in np.flatnonzero((witness != grid.cells)[terms.sloped]).tolist():
            self._move(slope, float(grid.points[slope][witness[terms.sloped[slope]]]))

    def _origin(self, slope: int) -> float:
        grid, values = self._grid, _range_of(self._grid, slope)
        own = grid.points[slope][grid.cells[grid.grids.sloped[slope]]]
        start = number_like_missing(grid, slope) if math.isnan(own) else own
        return float(np.clip(start, *values.piece_of(self.numbers[slope])))

    def _move(self, slope: int, number: float) -> None:
        grids, numbers = self._grid.grids, np.array([number])
        curve = grids.curve(slope, numbers)
        self._terms[slope], self._curves[slope] = grids.terms_at(slope, numbers, curve)[0], curve[0]
        self.numbers[slope] = number

    def _reaches(self, trials: Mapping[int, Floats]) -> Bools:
        grid, grids, weights = self._grid, self._grid.grids, abs(self._grid.grids.terms.weights)
        rule, stays = grids.model.decision, np.ones(len(weights), dtype=np.bool_)
        stays[list(trials)] = False
        sums = (self._fixed + self._terms[stays].sum(axis=0))[None]
        sizes = (abs(self._curves[stays]) @ weights[stays])[None]
        for slope, numbers in trials.items():
            curve = grids.curve(slope, numbers)
            sums = sums + grids.terms_at(slope, numbers, curve)
            sizes = sizes + abs(curve)[:, None] * weights[slope]
        errors = np.maximum(grids.terms.error(sizes.max(axis=1)), grid.model.decision.sum_error)
        if rule.criterion is not Criterion.REGRESSION:
            is_other = self._goal.accepts(rule.decision_values(sums))
            return is_other & has_one_class(rule, sums, errors)
        margin = margin_of(rule, errors)
        return (sums[:, 0] > self._goal.high + margin) | (sums[:, 0] <= self._goal.low - margin)


@np.errstate(over="ignore")
def _as_stored(number: float, is_single: bool) -> Floats:
    """A number, and what its column makes of it."""
    return np.array([number, np.float32(number) if is_single else number], np.float64)


def _range_of(grid: Grid, slope: int) -> Range:
    return cast(Range, grid.grids.domain[grid.grids.sloped[slope]])


def _tree_ends(grid: Grid) -> list[int]:
    return np.cumsum([grid.model.features[at].cell_count for at in grid.grids.tested]).tolist()


def _open_ways(grid: Grid, slope: int, chosen: Bools) -> list[list[float]]:
    """On each side of a range's chosen points: the last of them, and the domain's next point."""
    values, points = grid.domain[grid.grids.sloped[slope]], grid.points[slope]
    inside = 1 + np.flatnonzero(chosen[1:] & ~np.isin(points[1:], values.codes))
    if not isinstance(values, Range) or not len(inside):
        return []
    others = 1 + np.flatnonzero(values.cells[1:])
    below, above = others[others < inside[0]][-1:], others[others > inside[-1]][:1]
    pairs = [(inside[0], cell) for cell in below] + [(inside[-1], cell) for cell in above]
    ways = [[float(points[last]), float(points[following])] for last, following in pairs]
    pieces = [values.piece_of(following) for _, following in ways]
    return [way for way, (low, high) in zip(ways, pieces, strict=True) if low <= way[0] <= high]


def _last_on_way(holds: Callable[[Floats], Bools], start: float, stop: float) -> float:
    """The last number from `start` on, and before `stop`, up to which `holds`, or else `start`."""
    sign = 1.0 if stop > start else -1.0
    low, high = sign * start, sign * stop

    def holds_on_way(values: Floats) -> Bools:
        return (values <= low) | ((values < high) & holds(sign * values.clip(low, high)))

    return sign * last_float_where(holds_on_way, np.float64, near=low) + 0.0


def _whole_toward(number: float, other: float) -> float:
    """The first whole number from one number on in the direction of another."""
    return float(math.ceil(number) if other > number else math.floor(number))

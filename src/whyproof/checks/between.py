"""Counterexamples anywhere between the points of a grid, or the proof that there is none.

**Problem.** A claim about two predictions can fail in a sliver: where one model's boundary has been
crossed, and the other's not yet. No grid is sure to have a point there.

**Idea.** Take each way in which the predictions can differ, such as the first being the lower. Give
each model the intervals on which it is optimistic about its part in that
(`model.linear.intervals`), and let the search for pairs run on those. If it finds a point, look for
real numbers in its intervals. If there are none, divide the intervals and search again.

**Why it is sound.** A pair that differs in one way still does so when each model's sums move
further that way. A gap between two probabilities stays too, unless the lower class can be the
likelier one, or there are more than two classes. There the gap is left out, which lets in more.

**Cost.** A search for each division. Claims that hold or fail by a hair need many.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from whyproof.checks.pairs import BORDERLINE, PairSearch
from whyproof.checks.relations import Differs
from whyproof.checks.views import View, plain_view
from whyproof.errors import Undecided
from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.decision.combined import CombinedRule, is_general
from whyproof.model.decision.demands import directions_of
from whyproof.model.decision.rule import Goal
from whyproof.model.domain import Domain, Range
from whyproof.model.features import MISSING
from whyproof.model.linear.intervals import (
    Intervals,
    OnIntervals,
    all_slopes,
    conflicts,
    range_dividers,
)
from whyproof.model.linear.narrowing import Aim, narrow
from whyproof.model.linear.slopes import SlopedModel
from whyproof.prover.between import BetweenProver
from whyproof.reasons.rules.cell_values import CellValues
from whyproof.runtime.deadline import Deadline

#: The parts of all ranges in turn, and after that those of a near miss's own intervals.
PARTS, NEAR_PARTS = (16, 128, 1024), 16


class OffGrid(NamedTuple):
    """A counterexample that no view has cells for: the values of each of its points."""

    values: list[list[Any]]


def reaching(view: View, goal: Goal, deadline: Deadline) -> list[Any] | None:
    """The values of a point at which a combination surely reaches a goal, or `None` if none may."""
    assert view.source is not None
    model, domain = view.source.model, view.source.domain
    intervals = _divided(domain, model.slopes.sloped, PARTS[0])
    prover = BetweenProver(replace(model, decision=view.model.decision), intervals)
    box = prover.space.box([each.cells for each in intervals.domain])
    if prover.query(goal).prove(box, deadline) is None:
        return None
    query = prover.query(goal, surely=True)
    if (point := query.prove(box, deadline)) is None:
        raise Undecided(BORDERLINE)
    return _values(intervals, point, query.numbers_of(point)[1])


def differing(
    models: tuple[SlopedModel, SlopedModel], domain: Domain, relation: Differs, deadline: Deadline
) -> list[Any] | None:
    """The values of a point at which two models surely differ, or `None` as the proof of none.

    The `relation` is that of their views. Unless it `is_steady`, the point may not clear its gap.
    """
    relaxed, doubt = relation if relation.is_steady else replace(relation, gap=0.0), None
    searches = deque(
        _rounds(models, domain, replace(relaxed, only=way), deadline) for way in relation.ways
    )
    while searches:  # in turns, since one way may never be settled
        search = searches.popleft()
        try:
            if values := next(search):
                return values
            searches.append(search)
        except StopIteration:
            pass
        except Undecided as error:
            doubt = error
    if doubt is not None:
        raise doubt
    return None


def _rounds(
    models: tuple[SlopedModel, SlopedModel], domain: Domain, relation: Differs, deadline: Deadline
) -> Iterator[list[Any] | None]:
    """For each division: the values of any point that it gave. The end is the proof of none."""
    slopes, width = all_slopes(models), models[0].slopes.width
    own_way, other_way = cast(tuple[int, int], relation.only)
    directions = [_towards(models[0], own_way), _towards(models[1], relation.across(other_way))]
    rules = relation.first.decision, relation.second.decision

    def is_reached(sums: Floats) -> Bools:
        return relation.judge(sums[:, :width], sums[:, width:])

    aim, finer = Aim(is_reached, np.concatenate(directions), surely=True), iter(PARTS)
    intervals = _divided(domain, slopes.sloped, next(finer))
    while True:
        both = [OnIntervals(model, intervals) for model in models]
        first, second = (
            replace(on.with_leaves(on.best(own) * intervals.is_held[:, None]), decision=rule)
            for on, own, rule in zip(both, directions, rules, strict=True)
        )
        view = plain_view(first, intervals.domain)
        optimistic = replace(relation, first=first, second=second)
        search = PairSearch((first, second), view.tried, optimistic, False, np.zeros(0, np.bool_))
        if (point := search.witness(view.some_point, deadline)) is None:
            return
        steps = np.hstack([on.stepped.sums(point[None]) for on in both])
        ends = intervals.ends_at(point)
        numbers = narrow(slopes, steps, ends, intervals.is_whole, aim, deadline).numbers
        yield None if numbers is None else _values(intervals, point, numbers)
        low, high = slopes.of_points(ends.T).values.swapaxes(0, 1)
        if not (chosen := conflicts(low, high, aim.directions) > 0).any():
            raise Undecided(BORDERLINE)
        parts = next(finer, 0)
        if parts:
            intervals = _divided(domain, slopes.sloped, parts)
        else:
            intervals = intervals.divided_at(point, chosen, NEAR_PARTS)


def _towards(model: SlopedModel, way: int) -> Floats:
    """The direction of each sum that favours the class at a position, or a low or high number."""
    rule, sign = model.decision, 2.0 * way - 1
    if model.has_slopes and is_general(rule):
        return directions_of(cast(CombinedRule, rule), sign)
    width = len(rule.start)
    return np.array([sign]) if width == 1 else np.where(np.arange(width) == way, 1.0, -1.0)


def _divided(domain: Domain, sloped: Longs, parts: int) -> Intervals:
    ranges = {at: each for at in sloped.tolist() if isinstance(each := domain[at], Range)}
    cuts = {at: range_dividers(each, parts) for at, each in ranges.items()}
    return Intervals(domain, sloped, cuts)


def _values(intervals: Intervals, point: Cells, numbers: Floats) -> list[Any]:
    values = [
        CellValues(each, math.nan, MISSING).value_in(cell)
        for each, cell in zip(intervals.domain, point.tolist(), strict=True)
    ]
    for at, number in zip(intervals.sloped.tolist(), numbers.tolist(), strict=True):
        if isinstance(own := intervals.domain[at], Range) and not math.isnan(number):
            values[at] = int(number) if own.whole else number
    return values

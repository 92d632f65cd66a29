"""Bounds on a combined rule: what a goal demands of the members.

A goal is first restated as a few *demands*, such as "the mean probability exceeds 0.5 - 1e-15".
Each is carried inwards through the curves around it, to the last input that surely falls short.
What is left is a sum, or a total of members.

- If that is a straight line of the sums, as for an average of forests or of regressors, the demand
  is a linear inequality, less what rounding can add.
- Otherwise it is a *total of terms*. Each term rises with its own member's sums, and the prover
  bounds it by a table.

Every step only relaxes, so all sums that can reach the goal meet one of the demands.
"""

import math
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.decision.quantities import Exceeds, Majority, Mapped, Quantity, Sum, Total
from whyproof.model.decision.regions import Region
from whyproof.model.decision.rule import Goal
from whyproof.model.floats import last_float_where

#: No linear model's sum is larger.
_BEYOND = 1e250


class Term(NamedTuple):
    """`weight` times a quantity of one member. It rises with `direction @ sums`."""

    quantity: Quantity
    weight: float
    direction: Floats

    def most(self, totals: Floats, sizes: Floats) -> Floats:
        """The most that it can be where `direction @ sums` is at most each of the totals."""
        sign = math.copysign(1.0, self.weight)
        return abs(self.weight) * self.quantity.most(sign, self.direction, totals, sizes)


class TotalOfTerms(NamedTuple):
    """The sums for which the terms add up to more than `floor`."""

    terms: list[Term]
    floor: float


@np.errstate(over="ignore", invalid="ignore")
def demands(rule: CombinedRule, goal: Goal, sizes: Floats) -> list[Region | TotalOfTerms]:
    """What all sums that may reach the goal meet one of, if they are no larger than `sizes`."""
    if rule.verdict is not None:
        sides = [(sign, (sign - 1) / 2) for sign in (1.0, -1.0) if goal.accepts((sign + 1) / 2)]
    elif goal.inside:  # one of its two ends is relaxation enough
        sides = [(1.0, goal.low) if goal.low > -math.inf else (-1.0, _before(-goal.high))]
    else:
        sides = [(1.0, goal.high), (-1.0, _before(-goal.low))]
    return [_demand(rule.outcome, sign, floor, sizes) for sign, floor in sides if floor < math.inf]


def directions_of(rule: CombinedRule, sign: float) -> Floats:
    """Per sum: 1 or -1 for the way that moves the class or the prediction by `sign`, or 0."""
    demand = _any_demand(rule, sign)
    if isinstance(demand, Region):
        return np.sign(demand.weights[0])
    return np.sign(sum((term.direction for term in demand.terms), np.zeros(len(rule.start))))


def is_flat_beyond(rule: CombinedRule, sign: float, position: int, totals: Floats) -> Bools:
    """Whether one sum gains nothing more for that way once it has gone as far as each total."""
    demand, sizes = _any_demand(rule, sign), np.full(len(rule.start), _BEYOND)
    for term in [] if isinstance(demand, Region) else demand.terms:
        if term.direction[position]:
            with np.errstate(over="ignore", invalid="ignore"):
                worths = term.most(np.append(totals, _BEYOND), sizes)
            return np.asarray(worths[:-1] >= worths[-1])
    return np.zeros(len(totals), np.bool_)


@np.errstate(over="ignore", invalid="ignore")
def _any_demand(rule: CombinedRule, sign: float) -> Region | TotalOfTerms:
    """One whose floor means nothing."""
    quantity = rule.outcome
    if (direction := quantity.direction(len(rule.start))) is not None:
        return TotalOfTerms([Term(quantity, sign, sign * direction)], 0.0)
    while isinstance(quantity, Exceeds | Mapped):
        sign *= -1 if isinstance(quantity, Mapped) and not quantity.curve.rises else 1
        quantity = quantity.value if isinstance(quantity, Exceeds) else quantity.inner
    return _demand(quantity, sign, 0.0, np.ones(len(rule.start)))


def can_be_bounded(quantity: Quantity, width: int) -> bool:
    """False where a curve of several members is itself part of a total."""
    while isinstance(quantity, Exceeds | Mapped):
        quantity = quantity.value if isinstance(quantity, Exceeds) else quantity.inner
    sizes = np.ones(width)
    return quantity.affine(sizes) is not None or _terms_of(quantity, 1.0, sizes) is not None


def _terms_of(quantity: Quantity, weight: float, sizes: Floats) -> tuple[list[Term], float] | None:
    """Terms, and the most by which `weight` times the quantity exceeds their total."""
    if not isinstance(quantity, Total):
        if (direction := quantity.direction(len(sizes))) is None:
            return None
        term = Term(quantity, weight, math.copysign(1.0, weight) * direction)
        return [term] if weight else [], 0.0
    terms: list[Term] = []
    excess = weight * quantity.intercept + abs(weight) * quantity.rounding(sizes)
    for part, own in zip(quantity.parts, quantity.weights, strict=True):
        if (found := _terms_of(part, weight * own / quantity.divisor, sizes)) is None:
            return None
        terms, excess = terms + found[0], excess + found[1]
    return terms, excess


def _demand(quantity: Quantity, sign: float, floor: float, sizes: Floats) -> Region | TotalOfTerms:
    """A relaxation of `sign * quantity > floor`."""
    if isinstance(quantity, Exceeds):
        floor = sign * quantity.level - quantity.slack
        return _demand(quantity.value, sign, floor if sign > 0 else _before(floor), sizes)
    if isinstance(quantity, Mapped):
        inner_sign = sign if quantity.curve.rises else -sign
        return _demand(
            quantity.inner, inner_sign, _inner_floor(quantity, sign, floor, sizes), sizes
        )
    if isinstance(quantity, Majority):
        return TotalOfTerms([Term(quantity, sign, sign * quantity.direction(len(sizes)))], floor)
    if (line := quantity.affine(sizes)) is not None:
        largest = float(abs(line.weights).max()) or 1.0
        floor = (floor - sign * line.offset - line.error) / largest
        if line.error or not isinstance(quantity, Sum):  # for the roundings of the line above
            floor = _before(floor * (1 - math.copysign(2.0**-50, floor)))
        return Region(sign * line.weights[None] / largest, np.array([floor]))
    found = _terms_of(quantity, sign, sizes)
    assert found is not None, "the reader refuses such a combination"
    return TotalOfTerms(found[0], floor - found[1])


def _inner_floor(quantity: Mapped, sign: float, floor: float, sizes: Floats) -> float:
    """The last input of a curve, counted in the direction that helps, that surely falls short."""
    curve, inner_sign = quantity.curve, sign if quantity.curve.rises else -sign
    least, most = quantity.inner.span(sizes)

    def falls_short(inputs: Floats) -> Bools:
        ends = (inner_sign * inputs).clip(least, most).astype(least.dtype)
        far = np.full_like(ends, least if inner_sign > 0 else most)
        bounds = curve.bounds(far, ends) if inner_sign > 0 else curve.bounds(ends, far)
        return np.asarray(sign * bounds[sign > 0].astype(np.float64) <= floor)

    return last_float_where(falls_short, least.dtype.type, 0.0)


def _before(number: float) -> float:
    return math.nextafter(number, -math.inf)

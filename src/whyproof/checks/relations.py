"""What makes two sets of sums a counterexample, and what that demands of them.

A relation *judges* sums in each source's own arithmetic, and that alone decides whether a pair
counts. It also lists `Case`s, of which every such pair meets one. Those only steer and prune the
search, so each of them may let in too much, but never too little.

Where a source's last bits are not fixed, a pair *may* count or *surely* does, as in
`model.decision.margin`. Proofs take the first reading, and examples the second.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import NamedTuple, cast

import numpy as np

from whyproof.checks.differences import Demand
from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.class_calibration import ClassRule
from whyproof.model.decision.class_folds import CalibratedFolds
from whyproof.model.decision.combined import CombinedRule, is_general
from whyproof.model.decision.curves import NEGATION
from whyproof.model.decision.links import Link
from whyproof.model.decision.margin import margin_of, with_margin
from whyproof.model.decision.quantities import Affine, Exceeds, Mapped, Quantity, Sum, Total
from whyproof.model.decision.rule import Criterion, DecisionRule, Goal
from whyproof.model.floats import roundoff
from whyproof.model.model import Model
from whyproof.prover.rounding import RoundingAllowance

#: No link errs, or goes against its direction, by this share of 1 plus its value.
WOBBLE = 1e-5
#: The points at which a link is tabulated, and their scale near the boundary. Both affect speed.
CURVE_POINTS, CURVE_SCALE = 8193, 0.05


class Case(NamedTuple):
    """A demand on both models' sums, and any goal that each of them must reach."""

    demand: Demand
    goals: tuple[Goal, Goal] | None = None


class Relation(ABC):
    """What refutes a claim about two predictions."""

    @abstractmethod
    def judge(self, first: Floats, second: Floats, surely: bool = True) -> Bools:
        """For each row of the two models' sums: whether it refutes the claim."""

    @abstractmethod
    def cases(self) -> list[Case]:
        """Every pair that may refute the claim meets one of these."""


def reaches(rule: DecisionRule, goal: Goal, sums: Floats, surely: bool) -> Bools:
    """For each row of sums: whether it may reach a goal, or `surely` does."""
    if is_general(rule):
        return cast(CombinedRule, rule).reaches(goal, sums, sums, surely)
    rule, goal = with_margin(rule, goal, surely)
    return np.asarray(goal.accepts(rule.decision_values(sums)))


def probabilities(rule: DecisionRule, sums: Floats) -> Floats:
    """Per row: the probability of the second of two classes, or that of each of more."""
    return np.asarray(rule.linked(sums)[:, rule.score_sums], np.float64)


@dataclass(frozen=True)
class Falls(Relation):
    """`sign` times a column of the score is lower for the second sums than for the first."""

    model: Model
    column: int
    sign: float

    def scores(self, sums: Floats) -> Floats:
        """The column of the score."""
        return self.model.score_sums(sums).reshape(len(sums), -1)[:, self.column]

    def judge(self, first: Floats, second: Floats, surely: bool = True) -> Bools:
        """A sure fall is larger than any order of summation can make up."""
        before, after = self.sign * self.scores(first), self.sign * self.scores(second)
        rule = self.model.decision
        score = rule.score if isinstance(rule, CombinedRule) and is_general(rule) else None
        if surely and score is not None and not score.is_exact:
            lower, higher = (second, first)[:: int(self.sign)]
            return np.asarray(score.bounds(lower, lower)[1] < score.bounds(higher, higher)[0])
        return before - after > 2 * rule.sum_error * rule.scale / rule.divisor * surely

    def cases(self) -> list[Case]:
        """Every step from a sum to the score keeps its order, unless a combination says not."""
        rule, width = self.model.decision, len(self.model.decision.start)
        if isinstance(rule, CalibratedFolds):  # a mean can fall only if some fold's sum does
            weights = -self.sign * np.sign(rule.score_line[0][self.column])
            return [Case(Demand(weights, weights, -math.inf, is_ordered=True))]
        if not isinstance(rule, CombinedRule):
            weights = -self.sign * np.eye(width)[rule.score_sums][self.column]
            return [Case(Demand(weights, weights, -2 * rule.sum_error, is_ordered=True))]
        signs, line = _signs(rule.score, width), rule.score.affine(_sizes(self.model))
        if line is not None:
            weights = -self.sign * line.weights
            is_ordered = signs is not None and bool((np.sign(line.weights) == signs).all())
            return [Case(Demand(weights, weights, -2 * line.error, is_ordered))]
        weights = np.zeros(width) if signs is None else -self.sign * signs
        return [Case(Demand(weights, weights, -math.inf, signs is not None))]


@dataclass(frozen=True)
class Differs(Relation):
    """The classes differ, and the probabilities by more than any `gap`.

    For regressors, the predictions differ by more than `gap`. If the search is `symmetric`, each
    pair comes in both orders, and only one need be found. It may be narrowed to `only` one of its
    `ways`.
    """

    first: Model
    second: Model
    gap: float
    symmetric: bool
    only: tuple[int, int] | None = None

    @property
    def ways(self) -> list[tuple[int, int]]:
        """The classes that the two models can have. Of two regressors, 0 is the lower one."""
        every = combinations if self.symmetric else permutations
        return list(every(range(len(self.first.classes or (0, 1))), 2))

    @property
    def is_steady(self) -> bool:
        """Whether a pair still counts when both models' sums move further in the way it differs."""
        if not self.gap or self.first.classes is None:
            return True
        one, other = (_probability_at_boundary(each.decision) for each in self._both)
        return len(self.first.classes) == 2 and bool(abs(one - other) + 4 * WOBBLE < self.gap)

    def judge(self, first: Floats, second: Floats, surely: bool = True) -> Bools:
        """See the class."""
        one, other = self.first.decision, self.second.decision
        if self.first.classes is None:
            (low, high), (least, most) = _value_bounds(one, first), _value_bounds(other, second)
            rises = (least - high, low - most) if surely else (most - low, high - least)
            return np.asarray(
                (np.maximum(*rises) if self.only is None else rises[self.only[0]]) > self.gap
            )
        if not (one.has_margin or other.has_margin) and self.only is None:
            differs = one.decide(first) != other.decide(second)
        else:
            differs = np.zeros(len(first), np.bool_)
            positions = range(len(self.first.classes)) if self.only is None else self.only[:1]
            for own, rival in map(self._goals, positions):
                differs |= reaches(one, own, first, surely) & reaches(other, rival, second, surely)
        if self.gap:
            differs &= self.gaps(first, second) > self.gap
        return differs

    def gaps(self, first: Floats, second: Floats) -> Floats:
        """How far the probabilities, or a regressor's predictions, are apart."""
        one, other = self.first.decision, self.second.decision
        return np.asarray(abs(probabilities(other, second) - probabilities(one, first)).max(axis=1))

    def cases(self) -> list[Case]:
        """One for each class of the first model or, for regressors, for each direction."""
        count = len(self.first.classes or (0, 1)) - self.symmetric
        positions = range(count) if self.only is None else self.only[:1]
        if self.first.classes is None:
            return [Case(each) for at in positions for each in self._of(1 - 2 * at)]
        if all(each.decision.criterion is Criterion.THRESHOLD for each in self._both):
            return [Case(d, self._goals(at)) for at in positions for d in self._of(1 - 2 * at)]
        return [Case(each, self._goals(at)) for each in self._of_gap() for at in positions]

    @property
    def _both(self) -> tuple[Model, Model]:
        return self.first, self.second

    def _goals(self, position: int) -> tuple[Goal, Goal]:
        one, other = self.first.decision, self.second.decision
        rival = (position, False) if self.only is None else (self.only[1], True)
        return one.class_goal(position, inside=True), other.class_goal(*rival)

    def _of(self, sign: int) -> list[Demand]:
        """For a second prediction that is higher than the first, or with a negative sign lower."""
        low, high = self._both[::sign]
        is_ordered = not any(is_general(m.decision) or m.decision.has_margin for m in self._both)
        if low.classes is None and (lines := _lines(low, high, 0)) is not None:
            return [_between(*lines, self.gap, sign, is_ordered)]
        if not (_has_one_curve(low.decision) and _has_one_curve(high.decision)):
            return [self._any_change()]
        first, second = (sign * _unit(each.decision) for each in self._both)
        floor = _least_rise(low, high, self.gap, by_class=low.classes is not None)
        demands = [Demand(first, second, floor, is_ordered)]
        if self.gap and low.classes is not None and _may_be_likelier(low, high, self.gap):
            floor = _least_rise(high, low, self.gap, by_class=False)
            demands.append(Demand(-first, -second, floor))
        return demands

    def _of_gap(self) -> list[Demand]:
        """What a change of some probability by `gap` demands, where no one sum settles a class."""
        rule = self.first.decision
        if not self.gap:
            return [self._any_change()]
        columns = range(probabilities(rule, rule.start[None]).shape[1])
        ways = (1, self.first, self.second), (-1, self.second, self.first)
        found = [(sign, _lines(low, high, at)) for at in columns for sign, low, high in ways]
        if all(lines is not None for _, lines in found):
            return [_between(*lines, self.gap, sign, False) for sign, lines in found if lines]
        is_plain = not (isinstance(rule, CombinedRule | ClassRule) or rule.calibrators)
        if not is_plain or rule.link not in (Link.SOFTMAX, Link.SIGMOID):
            return [self._any_change()]
        # No derivative of either link is larger than a quarter.
        weights = np.full(len(rule.start), rule.slope * rule.scale / rule.divisor / 4)
        return [Demand(weights, weights, self.gap - 4 * WOBBLE, is_absolute=True)]

    def _any_change(self) -> Demand:
        first, second = (np.zeros(len(each.decision.start)) for each in self._both)
        return Demand(first, second, -math.inf)


def _probability_at_boundary(rule: DecisionRule) -> float:
    """The second of two probabilities where the class changes, or NaN if that is not one number."""
    if rule.criterion is Criterion.THRESHOLD and math.isfinite(rule.boundary):
        return float(probabilities(rule, np.full((1, len(rule.start)), rule.boundary))[0, 0])
    if rule.criterion is Criterion.MAXIMUM and rule.is_linear:  # a forest's two shares of votes
        return 0.5
    if not (isinstance(rule, CombinedRule) and isinstance(verdict := rule.verdict, Exceeds)):
        return math.nan
    if isinstance(rule.value, Mapped) and rule.value.inner is verdict.value:  # a stack's link
        return float(rule.value.curve.function(np.array([verdict.level]))[0])
    if isinstance(own := verdict.value, Mapped) and own.curve is NEGATION:
        return 1 + verdict.level if own.inner is rule.first else math.nan  # see `first_class`
    return verdict.level if verdict.value is rule.value else math.nan


def _sizes(model: Model) -> Floats:
    return np.asarray(RoundingAllowance(model).magnitudes)


def _margin(rule: DecisionRule) -> float:
    """How far the source's last sum, or a regressor's value, can be from ours."""
    return float(margin_of(rule, rule.sum_error)) if rule.has_margin else 0.0


def _unit(rule: DecisionRule) -> Floats:
    """The weights that give the last raw value, but for its bias."""
    return np.eye(len(rule.start))[-1] * rule.scale / rule.divisor


def _value_bounds(rule: DecisionRule, sums: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest prediction that a regressor's source can give."""
    if isinstance(rule, CombinedRule):
        with np.errstate(over="ignore", invalid="ignore"):
            low, high = rule.value.bounds(sums, sums)
    else:
        low, high = (rule.linked(sums + sign * _margin(rule) / 2)[:, 0] for sign in (-1, 1))
    return low.astype(np.float64), high.astype(np.float64)


def _signs(quantity: Quantity, width: int) -> Floats | None:
    """The way in which it moves with each sum, if not even rounding takes it the other way."""
    if isinstance(quantity, Sum):
        return quantity.direction(width)
    if isinstance(quantity, Mapped) and quantity.curve.is_monotone:
        inner = _signs(quantity.inner, width)
        return inner if inner is None or quantity.curve.rises else -inner
    if not isinstance(quantity, Total):
        return None
    total = np.zeros(width)
    for part, weight in zip(quantity.parts, quantity.weights, strict=True):
        if (own := _signs(part, width)) is None or (total * own * weight < 0).any():
            return None
        total = np.sign(total + np.sign(weight) * own)
    return total


def _lines(low: Model, high: Model, column: int) -> tuple[Affine, Affine] | None:
    """A column of both models' linked values as straight lines of their sums, if they are."""
    one, other = _line(low, column), _line(high, column)
    return None if one is None or other is None else (one, other)


def _line(model: Model, column: int) -> Affine | None:
    rule, sizes = model.decision, _sizes(model)
    if isinstance(rule, CombinedRule):
        return rule.value.affine(sizes)
    if not rule.is_linear:
        return None
    chosen = np.eye(len(sizes))[rule.score_sums][column]
    weights, bias = chosen * rule.scale / rule.divisor, float(chosen @ rule.arrays.bias)
    error = 8 * roundoff(rule.single) * (weights @ sizes + abs(bias))
    return Affine(weights, bias, float(error + _margin(rule) * weights.sum()))


def _between(low: Affine, high: Affine, gap: float, sign: float, is_ordered: bool) -> Demand:
    """That `high` is more than `gap` above `low`, which is the first model's if `sign` is 1."""
    floor = gap * (1 - 2.0**-50) - (high.offset - low.offset) - low.error - high.error
    first, second = (low, high)[:: int(sign)]
    return Demand(sign * first.weights, sign * second.weights, floor, is_ordered)


def _has_one_curve(rule: DecisionRule) -> bool:
    """Whether the linked value rises with the last sum, and depends on nothing else."""
    if not isinstance(rule, CombinedRule):
        return True
    direction = rule.value.direction(len(rule.start))
    return direction is not None and bool((direction == _unit(rule)).all())


def _curve(rule: DecisionRule, points: Floats) -> tuple[Floats, Floats]:
    """For rising last raw values: the least linked value from each on, and the most up to each."""
    sums = np.tile(points[:, None] / _unit(rule)[-1], len(rule.start))
    if isinstance(rule, CombinedRule):
        least = rule.value.bounds(sums, np.full_like(sums, sums.max()))[0].astype(np.float64)
        most = rule.value.bounds(np.full_like(sums, sums.min()), sums)[1].astype(np.float64)
    else:
        least = most = rule.linked(sums)[:, -1].astype(np.float64)
    return least - WOBBLE * (1 + abs(least)), np.maximum.accumulate(most + WOBBLE * (1 + abs(most)))


@np.errstate(over="ignore", invalid="ignore")
def _may_be_likelier(low: Model, high: Model, gap: float) -> bool:
    """Whether, under two thresholds, the lower class can come with a probability `gap` higher."""
    ends = []
    for side, model in enumerate((low, high)):
        rule, size = model.decision, _sizes(model)[-1]
        end = min(max(rule.boundary + (1 - 2 * side) * (_margin(rule) + 1e-15 * size), -size), size)
        ends.append(_curve(rule, np.array([-size, end, size]) * _unit(rule)[-1])[1 - side][1])
    return not ends[0] - ends[1] <= gap


@np.errstate(over="ignore", invalid="ignore")
def _least_rise(low: Model, high: Model, gap: float, by_class: bool) -> float:
    """By more than this, `high`'s last raw value is above `low`'s where their predictions differ.

    `by_class`, each is on its side of its boundary. With a gap, both links are tabulated. While
    the lower value is between two points, its link is at least that at the earlier one, and the
    higher value must be past the last point whose link is not `gap` above that.
    """
    one, other = low.decision, high.decision
    units = _unit(one)[-1], _unit(other)[-1]
    margins = _margin(one) * units[0], _margin(other) * units[1]
    largest = max(_sizes(low)[-1] * units[0], _sizes(high)[-1] * units[1])
    reach = (1.01 * largest or 1.0) + sum(margins)  # strictly beyond every value
    most, least, middle, floor = math.inf, -math.inf, 0.0, -math.inf
    if by_class:
        most = min(max(one.boundary * units[0] + margins[0], -reach), reach)
        least = min(max(other.boundary * units[1] - margins[1], -reach), reach)
        middle, floor = most, least - most
    if not gap:
        return floor
    end = math.asinh(2 * reach / CURVE_SCALE)
    points = middle + CURVE_SCALE * np.sinh(np.linspace(-end, end, CURVE_POINTS))
    points = np.unique(points.clip(-reach, reach))
    lower, higher = _curve(one, points)[0], _curve(other, points)[1]
    if len(points) < 2 or not np.isfinite([lower, higher]).all():
        return floor
    short = higher.searchsorted(lower + gap) - 1
    rises = np.maximum(points[short.clip(0)], least)[:-1] - points[1:]
    return max(floor, float(rises[points[:-1] <= most].min()) - sum(margins))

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
from typing import Any, NamedTuple, cast

import numpy as np

from whyproof.checks.differences import Demand
from whyproof.checks.links import (
    WOBBLE,
    Response,
    between,
    last_margin,
    least_rise,
    lines_of,
    may_be_likelier,
    sizes_of,
)
from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.class_calibration import ClassRule
from whyproof.model.decision.class_folds import CalibratedFolds
from whyproof.model.decision.combined import CombinedRule, is_general
from whyproof.model.decision.curves import NEGATION
from whyproof.model.decision.links import Link
from whyproof.model.decision.margin import with_margin
from whyproof.model.decision.quantities import Exceeds, Mapped, Quantity, Sum, Total
from whyproof.model.decision.rule import Criterion, DecisionRule, Goal
from whyproof.model.model import Model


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
        signs, line = _signs(rule.score, width), rule.score.affine(sizes_of(self.model))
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
    `ways`. If the models are `crossed`, each has its two classes in the other's reverse order, and
    positions count as in the first.
    """

    first: Model
    second: Model
    gap: float
    symmetric: bool
    only: tuple[int, int] | None = None
    crossed: bool = False

    def across(self, value: Any) -> Any:
        """A class's position in the other model, or the probability of the other's second class."""
        return 1 - value if self.crossed else value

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
        apart = abs(one - self.across(other))
        return len(self.first.classes) == 2 and bool(apart + 4 * WOBBLE < self.gap)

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
            differs = one.decide(first) != self.across(other.decide(second))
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
        theirs = self.across(probabilities(other, second))
        return np.asarray(abs(theirs - probabilities(one, first)).max(axis=1))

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
        rival, inside = (position, False) if self.only is None else (self.only[1], True)
        return one.class_goal(position, inside=True), other.class_goal(self.across(rival), inside)

    @property
    def _responses(self) -> tuple[Response, Response]:
        return Response(self.first), Response(self.second, is_mirrored=self.crossed)

    def _of(self, sign: int) -> list[Demand]:
        """For a second prediction that is higher than the first, or with a negative sign lower."""
        (low, high), by_class = self._responses[::sign], self.first.classes is not None
        is_ordered = not any(is_general(m.decision) or m.decision.has_margin for m in self._both)
        if not by_class and (lines := lines_of(low, high, 0)) is not None:
            return [between(*lines, self.gap, sign, is_ordered)]
        if not (low.has_one_curve and high.has_one_curve):
            return [self._any_change()]
        first, second = (sign * each.weights for each in self._responses)
        demands = [Demand(first, second, least_rise(low, high, self.gap, by_class), is_ordered)]
        if self.gap and by_class and may_be_likelier(low, high, self.gap):
            floor = least_rise(high, low, self.gap, by_class=False)
            demands.append(Demand(-first, -second, floor))
        return demands

    def _of_gap(self) -> list[Demand]:
        """What a change of some probability by `gap` demands, where no one sum settles a class."""
        rule = self.first.decision
        if not self.gap:
            return [self._any_change()]
        columns = range(probabilities(rule, rule.start[None]).shape[1])
        ways = (1, *self._responses), (-1, *self._responses[::-1])
        found = [(sign, lines_of(low, high, at)) for at in columns for sign, low, high in ways]
        if all(lines is not None for _, lines in found):
            return [between(*lines, self.gap, sign, False) for sign, lines in found if lines]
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


def _value_bounds(rule: DecisionRule, sums: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest prediction that a regressor's source can give."""
    if isinstance(rule, CombinedRule):
        with np.errstate(over="ignore", invalid="ignore"):
            low, high = rule.value.bounds(sums, sums)
    else:
        low, high = (rule.linked(sums + sign * last_margin(rule) / 2)[:, 0] for sign in (-1, 1))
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

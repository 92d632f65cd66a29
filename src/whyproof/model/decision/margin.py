"""The rounding margin, for a source whose last bits are not fixed.

**Problem.** A matrix product adds in an order that depends on BLAS, on the batch and on the layout
of the rows in memory. No replay can be exact then, and a point near a boundary has no one class.

**Idea.** The reader bounds how far any order can move a sum from ours: `DecisionRule.sum_error`. A
goal then has two readings. A point *may* reach it if some sums within that error do, and it
*surely* does if all do. Proofs that no witness exists take the first reading, and examples the
second. A row that may get another prediction than ours is undecided.

**Why it is sound.** A goal on one decision value is an interval, whose ends move by the margin. For
a maximum, the named class gets a handicap of twice the error, since its rival can err too.
"""

import math
from dataclasses import replace

import numpy as np

from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule, Goal


def margin_of(rule: DecisionRule, sum_error: float | Floats) -> float | Floats:
    """How far the quantity that is compared must be from a boundary to be on one side of it."""
    if rule.criterion is Criterion.THRESHOLD:
        # A sigmoid grows by at least 1 / (2 + 2 e^|x|) per unit, so a far threshold is less sharp.
        is_sigmoid = rule.link == Link.SIGMOID and math.isfinite(rule.boundary)
        flatness = 1 + math.exp(min(rule.slope * abs(rule.boundary), 700)) if is_sigmoid else 1.0
        return sum_error + rule.link_error * flatness
    if rule.criterion is Criterion.REGRESSION:  # the row's own prediction can err too
        return 2 * (sum_error + rule.link_error)
    return 2 * sum_error * rule.scale / rule.divisor + rule.link_error


def with_margin(rule: DecisionRule, goal: Goal, surely: bool) -> tuple[DecisionRule, Goal]:
    """A rule and a goal whose witnesses are the points that may, or `surely` do, reach `goal`."""
    if not rule.has_margin:
        return rule, goal
    margin = float(margin_of(rule, rule.sum_error))
    growth = margin if goal.inside != surely else -margin
    if rule.criterion < Criterion.MAXIMUM:
        return rule, Goal(goal.low - growth, goal.high + growth, goal.inside)
    is_named = np.arange(len(rule.start)) == goal.high
    return replace(rule, bias=rule.bias + growth * is_named), goal


def has_one_class(rule: DecisionRule, sums: Floats, sum_errors: float | Floats) -> Bools:
    """Per row: whether all sums within its error of these give the same class."""
    if not rule.has_margin and not np.any(sum_errors):
        return np.ones(len(sums), dtype=np.bool_)
    margin = margin_of(rule, sum_errors)
    if rule.criterion < Criterion.MAXIMUM:
        values = rule.decision_values(sums)
        return (values > rule.boundary + margin) | (values <= rule.boundary - margin)
    second, first = np.sort(rule.raw(sums), axis=1)[:, -2:].T
    return first - second > margin

"""A threshold on the probability of the first of two classes, as the source computes that column.

The threshold cannot be moved to the second class: `1 - t` is rounded, the tie goes the other way,
and some sources never subtract. Each way of computing the column is therefore repeated here.

| Source | Its first column |
|---|---|
| One sum | one minus the second column, in the source's precision |
| AdaBoost | a softmax of the score and its negative |
| A softmax of two sums | a function of their gap |
| A scikit-learn tree or forest | the mean of the first class's own votes |
| A combination | its own rule has that column |
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.combined import CombinedRule, above
from whyproof.model.decision.curves import NEGATION
from whyproof.model.decision.links import Link
from whyproof.model.decision.quantities import Exceeds, Mapped, Quantity
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.model import Model

#: Whether each of the first class's probabilities is enough for that class.
_IsFirst = Callable[[Floats], Bools]


@dataclass(frozen=True, eq=False)
class _FirstClassRule(DecisionRule):
    """The decision rule of a forest whose only sum is the first class's votes, negated."""

    def with_threshold(self, threshold: float, inclusive: bool = False) -> Self:
        raise WhyproofError(
            "this forest has a threshold on its first class already; leave threshold out, or "
            "pass the forest without its wrapper."
        )


def with_first_threshold(model: Model, threshold: Any, inclusive: bool = False) -> Model:
    """The model with its first class where `predict_proba(X)[:, 0] > threshold`, or `>=`."""
    decision, compare = model.decision, np.greater_equal if inclusive else np.greater

    def is_first(probabilities: Floats) -> Bools:
        return np.asarray(compare(probabilities, threshold))

    if not decision.has_probability:
        raise WhyproofError("threshold needs a model that gives probabilities; leave it out.")
    if isinstance(decision, CombinedRule):
        verdict = verdict_of(
            cast(Quantity, decision.first), threshold, inclusive, len(decision.start)
        )
        return replace(model, decision=decision.deciding_by(verdict))
    is_plain, has_one_sum = type(decision) is DecisionRule, len(decision.start) == 1
    if isinstance(decision, _FirstClassRule):
        return replace(model, decision=_with_share(decision, is_first))
    if is_plain and has_one_sum:
        return replace(model, decision=_on_one_sum(decision, is_first))
    if is_plain and decision.is_linear:
        return _on_first_votes(model, is_first)
    is_softmax = decision.criterion in (Criterion.LINKED_MAXIMUM, Criterion.GAP)
    if is_plain and is_softmax and decision.link == Link.SOFTMAX:
        return replace(model, decision=_on_gap(decision, is_first))
    raise WhyproofError(
        f"a threshold on the first class of this {model.kind} cannot be represented exactly; put "
        "it on the second class."
    )


def verdict_of(first: Quantity, threshold: Any, inclusive: bool, width: int) -> Exceeds:
    """The class of a combination, which is its first where `first > threshold`, or `>=`."""
    return above(Mapped(first, NEGATION), -threshold, not inclusive, width)


def _on_first_votes(model: Model, is_first: _IsFirst) -> Model:
    """A forest's two shares of votes are rounded apart, so the rule must read the first one.

    The score, one minus that share, is the second class's up to rounding.
    """
    divisor = model.decision.divisor
    decision = _FirstClassRule(Criterion.THRESHOLD, np.zeros(1), divisor=divisor, bias=1.0)
    graphs = model.graphs._replace(value=np.ascontiguousarray(-model.graphs.value[:, :1]))
    return replace(model, stored=graphs, decision=_with_share(decision, is_first))


def _with_share(rule: _FirstClassRule, is_first: _IsFirst) -> _FirstClassRule:
    boundary = rule.last_sum_where(lambda sums: is_first(-sums[:, 0] / rule.divisor))
    return replace(rule, boundary=boundary)


def _on_one_sum(rule: DecisionRule, is_first: _IsFirst) -> DecisionRule:
    is_softmax = rule.by_numpy and rule.link == Link.SIGMOID and not rule.calibrators

    def holds(sums: Floats) -> Bools:
        return is_first((rule.linked(-sums) if is_softmax else 1 - rule.linked(sums))[:, 0])

    return replace(rule, criterion=Criterion.THRESHOLD, boundary=rule.crossing(holds))


def _on_gap(rule: DecisionRule, is_first: _IsFirst) -> DecisionRule:
    of_gaps = replace(rule, divisor=1.0, scale=1.0, bias=0.0)
    gap = of_gaps.crossing(lambda sums: is_first(of_gaps.linked(sums * [0, 1])[:, 0]))
    return replace(rule, criterion=Criterion.GAP, boundary=gap)

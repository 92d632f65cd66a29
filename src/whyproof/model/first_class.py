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

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.model import Model


@dataclass(frozen=True, eq=False)
class _FirstClassRule(DecisionRule):
    """The decision rule of a forest whose only sum is the first class's votes, negated."""

    def with_threshold(self, threshold: float, inclusive: bool = False) -> Self:
        raise WhyproofError(
            "this forest has a threshold on its first class already; leave threshold out, or "
            "pass the forest without its wrapper."
        )


def with_first_threshold(model: Model, threshold: Any) -> Model:
    """The model that predicts its first class where `predict_proba(X)[:, 0] > threshold`."""
    decision = model.decision
    if not decision.has_probability:
        raise WhyproofError("threshold needs a model that gives probabilities; leave it out.")
    if isinstance(decision, CombinedRule):
        return replace(model, decision=decision.with_first_threshold(threshold))
    is_plain, has_one_sum = type(decision) is DecisionRule, len(decision.start) == 1
    if isinstance(decision, _FirstClassRule):
        return replace(model, decision=_with_share(decision, threshold, inclusive=False))
    if is_plain and has_one_sum:
        return replace(model, decision=_on_one_sum(decision, threshold))
    if is_plain and decision.is_linear:
        return on_first_votes(model, threshold, inclusive=False)
    is_softmax = decision.criterion in (Criterion.LINKED_MAXIMUM, Criterion.GAP)
    if is_plain and is_softmax and decision.link == Link.SOFTMAX:
        return replace(model, decision=_on_gap(decision, threshold))
    raise WhyproofError(
        f"a threshold on the first class of this {model.kind} cannot be represented exactly; put "
        "it on the second class."
    )


def on_first_votes(model: Model, threshold: Any, inclusive: bool) -> Model:
    """A forest's two shares of votes are rounded apart, so the rule must read the first one.

    The score, one minus that share, is the second class's up to rounding.
    """
    divisor = model.decision.divisor
    decision = _FirstClassRule(Criterion.THRESHOLD, np.zeros(1), divisor=divisor, bias=1.0)
    graphs = model.graphs._replace(value=np.ascontiguousarray(-model.graphs.value[:, :1]))
    return replace(model, stored=graphs, decision=_with_share(decision, threshold, inclusive))


def _with_share(rule: _FirstClassRule, threshold: Any, inclusive: bool) -> _FirstClassRule:
    above = np.greater_equal if inclusive else np.greater
    boundary = rule.last_sum_where(lambda sums: above(-sums[:, 0] / rule.divisor, threshold))
    return replace(rule, boundary=boundary)


def _on_one_sum(rule: DecisionRule, threshold: Any) -> DecisionRule:
    is_softmax = rule.by_numpy and rule.link == Link.SIGMOID and not rule.calibrators

    def is_first(sums: Floats) -> Bools:
        return (rule.linked(-sums) if is_softmax else 1 - rule.linked(sums))[:, 0] > threshold

    return replace(rule, criterion=Criterion.THRESHOLD, boundary=rule.crossing(is_first))


def _on_gap(rule: DecisionRule, threshold: Any) -> DecisionRule:
    of_gaps = replace(rule, divisor=1.0, scale=1.0, bias=0.0)
    gap = of_gaps.crossing(lambda sums: of_gaps.linked(sums * [0, 1])[:, 0] > threshold)
    return replace(rule, criterion=Criterion.GAP, boundary=gap)

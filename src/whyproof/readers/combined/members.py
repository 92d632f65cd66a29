"""The members of a combination, and each one's outputs as quantities of the combined sums."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Floats, Longs
from whyproof.model.decision.curves import COMPLEMENT, Curve, Values
from whyproof.model.decision.links import Link
from whyproof.model.decision.margin import margin_of
from whyproof.model.decision.quantities import Exceeds, Majority, Mapped, Quantity, Sum, Vote
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.floats import roundoff
from whyproof.model.graphs import LEAF
from whyproof.model.model import Model
from whyproof.readers.registry import library_of
from whyproof.readers.sklearn.wrappers import unwrap

#: The sums that each member gets. A forest of two classes needs both.
SUMS_PER_MEMBER = 2
#: Two results of NumPy's `exp`, and of a few roundings after it, are at most this many unit
#: roundoffs in the wrong order.
EXP_WOBBLE = 16

Steps = Sequence[tuple[str, Any]]


class Probabilities(NamedTuple):
    """Those of two classes. Their sum is within `slack` of 1."""

    first: Quantity
    second: Quantity
    slack: float


@dataclass(frozen=True)
class Outputs:
    """What an estimator's methods give. A regressor has no `classes`.

    Attributes
    ----------
    prediction
        A regressor's prediction, or the position of the class.
    score, score_kind
        What attribution explains by default, and whether that is a "margin", a "probability" or a
        "prediction".
    margin
        What `decision_function` gives, if there is one.
    """

    kind: str
    classes: tuple[Hashable, ...] | None
    prediction: Quantity
    score: Quantity
    score_kind: str
    probabilities: Probabilities | None = None
    margin: Quantity | None = None


class Member(NamedTuple):
    """A model with its `score`. `columns` says which its features are, unless it takes them all."""

    model: Model
    columns: Longs | None
    score: Quantity


@dataclass
class Members:
    """The members that have been read so far, in the order of their sums.

    `read` gives the checked model of an estimator, and of whether it takes the user's own rows.
    """

    read: Callable[[Any, bool], Model]
    found: list[Member] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        """The sums so far."""
        return SUMS_PER_MEMBER * len(self.found)

    @property
    def may_be_single(self) -> bool:
        """Whether a linear one has float32 weights, and so computes in the type of the rows."""
        return any(each.model.terms and each.model.terms.single for each in self.found)

    def dtype(self, *quantities: Quantity) -> Any:
        """The precision of an array that holds these."""
        return np.result_type(*(each(np.zeros((1, self.width))) for each in quantities)).type

    def add(self, source: Any, steps: Steps, columns: Longs | None = None) -> Outputs:
        """Read an estimator that combines no others, behind the `steps` of Pipelines around it."""
        model, first = self.read(behind(steps, source), columns is None), self.width
        outputs = _outputs(model, source, first)
        self.found.append(Member(model, columns, outputs.score))
        return outputs


def behind(steps: Steps, member: Any) -> Any:
    """A member with the steps before its combination, which hands their output on unchanged."""
    from sklearn.pipeline import Pipeline

    return Pipeline([*steps, ("member", member)]) if steps else member


def link_of(rule: DecisionRule) -> Curve:
    """From one of a rule's sums to its linked value."""
    u, line = roundoff(rule.single), _line(rule) if rule.is_linear else None
    curve = Curve(partial(_linked, _of_one_sum(rule)), error=rule.link_error, line=line)
    curve = replace(curve, relative_wobble=EXP_WOBBLE * u) if rule.by_numpy else curve
    return replace(curve, least=0, most=1) if rule.link == Link.SIGMOID else curve


def with_complement(second: Quantity, single: bool) -> Probabilities:
    """The probabilities of a source that takes the first from the second."""
    return Probabilities(Mapped(second, COMPLEMENT), second, 2 * roundoff(single))


def _outputs(model: Model, source: Any, first: int) -> Outputs:
    estimator = unwrap(source).final
    rule, kind = model.decision, type(estimator).__name__
    is_forest = len(rule.start) == 2 and rule.is_linear and rule.has_probability
    if type(rule) is not DecisionRule or not (len(rule.start) == 1 or is_forest):
        raise UnsupportedModel(
            f"a {kind} with a multiclass objective, or with a threshold on its first class, is not "
            "read as a member of another estimator; train it with a binary objective, and put any "
            "threshold around the whole."
        )
    total = Sum(first + is_forest, rule.sum_error)
    linked = Mapped(total, link_of(rule))
    raw = Mapped(total, Curve(partial(_raw, _of_one_sum(rule)), line=_line(rule)))
    score = linked if rule.is_linear else raw
    if model.classes is None:
        return Outputs(kind, None, linked, score, model.score_name)

    vote: Vote = Majority(first, rule.divisor)
    if rule.criterion is Criterion.THRESHOLD:
        error = float(margin_of(rule, rule.sum_error))
        vote = Exceeds(replace(total, error=error), float(rule.boundary))
    margin = probabilities = None
    if hasattr(source, "decision_function"):
        one, ends = _of_one_sum(rule), np.array([0.0, 1.0])
        is_raw = (library_of(estimator).raw_scores_from_sums(one, ends) == one.raw(ends)).all()
        margin = raw if is_raw else total  # LightGBM does not divide a forest's by its trees
    if is_forest:
        leaves = model.graphs.value[model.graphs.feature == LEAF]
        slack = abs(leaves.sum(axis=1) - 1).max() + 4 * (rule.divisor + 2) * roundoff(False)
        probabilities = Probabilities(Mapped(Sum(first), linked.curve), linked, float(slack))
    elif rule.by_numpy:  # AdaBoost's softmax, which treats its two classes alike
        mirrored = partial(_linked, replace(_of_one_sum(rule), scale=-rule.scale))
        other = Mapped(total, replace(linked.curve, function=mirrored, rises=False))
        probabilities = Probabilities(other, linked, EXP_WOBBLE * roundoff(False))
    elif rule.has_probability:
        probabilities = with_complement(linked, rule.single or rule.link_error > 0)
    return Outputs(kind, model.classes, vote, score, model.score_name, probabilities, margin)


def _of_one_sum(rule: DecisionRule) -> DecisionRule:
    return replace(rule, start=np.zeros(1), bias=_line(rule)[1])


def _line(rule: DecisionRule) -> tuple[float, float]:
    return rule.scale / rule.divisor, float(np.ravel(rule.bias)[-1])


def _linked(rule: DecisionRule, sums: Floats) -> Values:
    return rule.linked(sums[:, None].astype(np.float64))[:, 0]


def _raw(rule: DecisionRule, sums: Floats) -> Values:
    return rule.raw(sums)

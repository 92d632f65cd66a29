"""How each of scikit-learn's combining estimators gets its outputs from those of its members.

The score is the weighted mean of the members' scores wherever probabilities are averaged and those
scores are of one kind. It is then a sum of leaves, which attribution is fast for. Otherwise it is
the combination's own output.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.model.decision.combined import above
from whyproof.model.decision.curves import COMPLEMENT, NEGATION, Curve
from whyproof.model.decision.quantities import Exceeds, Mapped, Quantity, Total
from whyproof.model.first_class import verdict_of
from whyproof.model.floats import roundoff
from whyproof.readers.combined.calibration import calibrated, calibrates_probabilities
from whyproof.readers.combined.members import (
    Members,
    Outputs,
    Probabilities,
    Steps,
    link_of,
    with_complement,
)
from whyproof.readers.combined.targets import inverse_of
from whyproof.readers.node_arrays import require
from whyproof.readers.registry import read_estimator
from whyproof.readers.sklearn.ensembles import ADDS_IN_GROUPS
from whyproof.readers.sklearn.thresholds import decision_of
from whyproof.readers.sklearn.wrappers import (
    combination_name,
    require_fitted,
    sklearn_name,
    unwrap,
)

#: From this many numbers on, NumPy adds those of one row in another order than those of many.
PAIRWISE = 8


def read_outputs(members: Members, source: Any, steps: Steps = ()) -> Outputs:
    """The outputs of any estimator, behind the `steps` of Pipelines around it."""
    parts = unwrap(source)
    if (name := combination_name(parts.final)) is None:
        return members.add(source, steps)
    kind = type(parts.final).__name__
    require_fitted(parts.final, f"this {kind}")
    classes = _classes(parts.final)
    outputs = _READERS[name](members, parts.final, [*steps, *parts.steps])
    outputs = replace(outputs, kind=f"{kind} of {outputs.kind}", classes=classes)
    return outputs if parts.threshold is None else _thresholded(members, outputs, parts.threshold)


def _classes(source: Any) -> tuple[Any, ...] | None:
    if not hasattr(source, "classes_"):
        return None
    is_multilabel = isinstance(getattr(source, "_label_encoder", None), list)
    if is_multilabel or len(source.classes_) != 2:
        limit, other = "is read for one target of two classes", "one member"
        if hasattr(source, "calibrated_classifiers_"):
            limit = "as folds under a temperature or around other models it is read for only two"
            other = "it with ensemble=False on trees or binned columns"
        raise UnsupportedModel(
            f"this {type(source).__name__} has {len(source.classes_)} "
            f"{'targets' if is_multilabel else 'classes'}, and {limit}; fit it on one class "
            f"against the rest, or fit {other}."
        )
    return tuple(source.classes_.tolist())


def _calibration(members: Members, source: Any, steps: Steps) -> Outputs:
    folds = [
        calibrated(members, pair, _classifier(read_outputs(members, pair.estimator, steps)))
        for pair in source.calibrated_classifiers_
    ]
    if len(folds) == 1:
        return folds[0]
    return _averaged(members, folds, None, None if calibrates_probabilities() else np.float64)


def _voting(members: Members, source: Any, steps: Steps) -> Outputs:
    voters = [read_outputs(members, each, steps) for each in source.estimators_]
    weights = source._weights_not_none
    if weights is not None:
        weights = np.asarray(weights)
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
            raise UnsupportedModel(
                f"this {type(source).__name__} has negative weights, or none above 0; correct them."
            )
    if not hasattr(source, "classes_"):
        mean = _mean(members, [each.prediction for each in voters], weights)
        return _regressor(voters, replace(mean, in_any_order=len(voters) >= PAIRWISE))
    if source.voting == "soft":
        return _averaged(members, voters, weights)
    votes = tuple(_vote(each) for each in voters)
    counts = (1.0,) * len(votes) if weights is None else tuple(map(float, weights))
    ayes, total = Total(votes, counts), math.fsum(counts)
    verdict = Exceeds(ayes, total / 2)
    if not ayes.counts_votes:
        noes = Total(tuple(Mapped(each, COMPLEMENT) for each in votes), counts)
        verdict = Exceeds(ayes, total / 2, noes, 4 * len(votes) * roundoff(False) * total)
    return Outputs(_kinds(voters), None, verdict, replace(ayes, divisor=total), "share of votes")


def _bagging(members: Members, source: Any, steps: Steps) -> Outputs:
    """Its members take an array of some of the columns."""
    bag = []
    for member, columns in zip(source.estimators_, source.estimators_features_, strict=True):
        parts, takes_all = unwrap(member), list(columns) == list(range(source.n_features_in_))
        if parts.steps or combination_name(parts.final):
            raise UnsupportedModel(
                f"{type(source).__name__} over a Pipeline, or over an estimator that combines "
                "others, is not read; put the steps before it, and bag a plain estimator."
            )
        if steps and not takes_all:
            raise UnsupportedModel(
                f"behind a Pipeline's steps, {type(source).__name__} over {type(member).__name__} "
                "is read only if each member takes all columns; leave max_features and "
                "bootstrap_features at their defaults, or bag decision trees."
            )
        bag.append(members.add(member, steps, None if steps else np.asarray(columns, np.int64)))
    if source.n_jobs not in (None, 1):
        members.notes.append(ADDS_IN_GROUPS)
    if not hasattr(source, "classes_"):
        return _regressor(bag, _mean(members, [each.prediction for each in bag], None))
    margins = [each.margin for each in bag if each.margin is not None]
    margin = _mean(members, margins, None) if margins else None
    if hasattr(source.estimators_[0], "predict_proba"):
        return replace(_averaged(members, bag, None, np.float64), margin=margin)
    votes = [replace(each, probabilities=with_complement(_vote(each), False)) for each in bag]
    count = Total(tuple(each.prediction for each in bag), (1.0,) * len(bag))
    verdict = Exceeds(count, len(bag) / 2)
    return replace(_averaged(members, votes, None, np.float64), prediction=verdict, margin=margin)


def _stacking(members: Members, source: Any, steps: Steps) -> Outputs:
    kind, parts = type(source).__name__, unwrap(source.final_estimator_)
    is_plain = not (parts.steps or parts.threshold or source.passthrough)
    final = read_estimator(parts.final) if is_plain and hasattr(parts.final, "coef_") else None
    if final is None or final.terms is None:
        raise UnsupportedModel(
            f"{kind} is read only without passthrough, and with a linear final_estimator; fit it "
            "with the default ones."
        )
    stacked = [read_outputs(members, each, steps) for each in source.estimators_]
    methods = [method for method in source.stack_method_ if method is not None]
    inputs = [_method(*pair) for pair in zip(stacked, methods, strict=True)]
    require(len(inputs) == len(final.features), "its final estimator does not match its members")
    terms, rule = final.terms, final.decision
    weights = np.zeros(len(inputs))
    weights[terms.sloped] = terms.weights[:, 0]
    dtype, intercept = np.float32 if terms.single else np.float64, float(rule.start[0])
    total = Total(tuple(inputs), tuple(weights.tolist()), dtype, 1.0, intercept, in_any_order=True)
    linked = total if rule.is_linear else Mapped(total, link_of(rule))
    if final.classes is None:
        return Outputs(_kinds(stacked), None, linked, total, final.score_name)
    both = with_complement(linked, terms.single) if rule.has_probability else None
    return Outputs(_kinds(stacked), None, Exceeds(total, 0.0), total, "margin", both, total)


def _transformed_target(members: Members, source: Any, steps: Steps) -> Outputs:
    inner = read_outputs(members, source.regressor_, steps)
    curve = inverse_of(source.transformer_, members.dtype(inner.prediction) == np.float32)
    return replace(inner, prediction=Mapped(inner.prediction, curve), score_kind="margin")


_READERS: dict[str, Callable[[Members, Any, Steps], Outputs]] = {
    "CalibratedClassifierCV": _calibration,
    "VotingClassifier": _voting,
    "VotingRegressor": _voting,
    "BaggingClassifier": _bagging,
    "BaggingRegressor": _bagging,
    "StackingClassifier": _stacking,
    "StackingRegressor": _stacking,
    "TransformedTargetRegressor": _transformed_target,
}


def _thresholded(members: Members, outputs: Outputs, wrapper: Any) -> Outputs:
    """Under a wrapper's rule: the positive class where its response is at least the threshold."""
    method, threshold, positive = decision_of(wrapper)
    if outputs.classes is None or positive not in (None, *outputs.classes):
        raise WhyproofError(
            f"{sklearn_name(wrapper)} needs a classifier that has its pos_label; correct that."
        )
    response = _method(outputs, method)
    if positive is None or positive != outputs.classes[0]:
        return replace(outputs, prediction=above(response, threshold, True, members.width))
    is_margin = method == "decision_function"
    first = Mapped(response, NEGATION) if is_margin else _probabilities(outputs).first
    return replace(outputs, prediction=verdict_of(first, threshold, True, members.width))


def _averaged(
    members: Members, voters: Sequence[Outputs], weights: Any, dtype: Any = None
) -> Outputs:
    """The first maximum of the mean probabilities."""
    firsts, seconds, slacks = zip(*(_probabilities(_classifier(v)) for v in voters), strict=True)
    first, second = (_mean(members, each, weights, dtype) for each in (firsts, seconds))
    is_single = second.dtype == np.float32 or members.may_be_single
    slack = max(slacks) + 4 * (len(voters) + 4) * roundoff(is_single)
    scores, kinds = tuple(each.score for each in voters), {each.score_kind for each in voters}
    score, score_kind = second, "probability"
    if len(kinds) == 1 and scores != seconds:
        score, [score_kind] = replace(second, parts=scores, dtype=np.float64), kinds
    verdict, both = Exceeds(second, 0.5, first, slack), Probabilities(first, second, slack)
    return Outputs(_kinds(voters), None, verdict, score, score_kind, both)


def _mean(members: Members, parts: Sequence[Quantity], weights: Any, dtype: Any = None) -> Total:
    """As `np.average` computes it, which is also as a loop does that adds and then divides."""
    if dtype is None and members.may_be_single:  # the source may then add in float32
        blur = Curve(np.positive, error=(len(parts) + 4) * roundoff(True), line=(1.0, 0.0))
        parts = [Mapped(each, blur) for each in parts]
    dtype = dtype or members.dtype(*parts)
    if weights is None:
        return Total(tuple(parts), (1.0,) * len(parts), dtype, float(len(parts)))
    dtype = np.result_type(dtype, weights.dtype).type
    return Total(tuple(parts), tuple(map(float, weights)), dtype, float(weights.sum(dtype=dtype)))


def _regressor(voters: Sequence[Outputs], mean: Total) -> Outputs:
    return Outputs(_kinds(voters), None, mean, mean, "prediction")


def _method(outputs: Outputs, name: str) -> Quantity:
    """What a method gives, and of two probabilities the second."""
    if name == "predict_proba":
        return _probabilities(outputs).second
    if name == "predict":
        return outputs.prediction if outputs.classes is None else _vote(outputs)
    if outputs.margin is None:
        raise UnsupportedModel(f"{name} of a {outputs.kind} is not read; use predict_proba.")
    return outputs.margin


def _probabilities(outputs: Outputs) -> Probabilities:
    if outputs.probabilities is None:
        raise UnsupportedModel(
            f"this {outputs.kind} gives no probabilities; train it with a logistic loss."
        )
    return outputs.probabilities


def _classifier(outputs: Outputs) -> Outputs:
    if len(outputs.classes or ()) != 2:
        raise UnsupportedModel(
            f"a member, {outputs.kind}, is no classifier of two classes; fit it on rows of both."
        )
    return outputs


def _vote(outputs: Outputs) -> Quantity:
    if outputs.classes != (0, 1):
        raise UnsupportedModel(
            f"a member, {outputs.kind}, votes with other labels than 0 and 1; fit it on those."
        )
    return outputs.prediction


def _kinds(voters: Sequence[Outputs]) -> str:
    *others, last = dict.fromkeys(each.kind for each in voters)
    if others:
        return f"{', '.join(others)} and {last}"
    return f"{len(voters)} x {last}" if len(voters) > 1 else last

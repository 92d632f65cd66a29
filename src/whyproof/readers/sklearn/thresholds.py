"""The decision rule of `FixedThresholdClassifier` and `TunedThresholdClassifierCV`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.model.arrays import Floats
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion
from whyproof.model.first_class import on_first_votes
from whyproof.model.model import Model
from whyproof.readers.library import Library
from whyproof.readers.sklearn.wrappers import sklearn_name


def with_wrappers_threshold(model: Model, wrapper: Any, library: Library) -> Model:
    """The model under the rule of a wrapper: the positive class where its response >= threshold."""
    name = type(wrapper).__name__
    if model.classes is None or len(model.classes) != 2:
        raise WhyproofError(f"{name} needs a classifier with two classes; pass its estimator.")
    method, threshold, positive = decision_of(wrapper)
    if positive is not None and positive not in model.classes:
        raise WhyproofError(f"pos_label of {name} is {positive!r}; use one of {model.classes}.")
    is_first = positive is not None and positive == model.classes[0]
    decision = model.decision
    if len(decision.start) == 1:
        response = _response(model, library, method, is_first)
    elif decision.link != Link.IDENTITY and (is_first or method != "predict_proba"):
        raise UnsupportedModel(
            f"{name} under a multiclass objective is read only for the probability of the second "
            "class; train with a binary objective."
        )
    elif is_first:
        return on_first_votes(model, threshold, inclusive=True)
    else:
        return replace(model, decision=decision.with_threshold(threshold, inclusive=True))
    boundary = decision.last_sum_where(lambda sums: (response(sums) >= threshold) == is_first)
    decision = replace(decision, criterion=Criterion.THRESHOLD, boundary=boundary)
    return replace(model, decision=decision)


def decision_of(wrapper: Any) -> tuple[str, Any, Any]:
    """A wrapper's response method, its threshold in the type that it compares, and `pos_label`."""
    method = wrapper.response_method
    if method == "auto":
        estimator = getattr(wrapper, "estimator_", wrapper.estimator)
        method = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    if sklearn_name(wrapper) == "TunedThresholdClassifierCV":
        return method, wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    usual = 0.5 if method == "predict_proba" else 0.0
    return method, usual if wrapper.threshold == "auto" else wrapper.threshold, wrapper.pos_label


def _response(
    model: Model, library: Library, method: str, is_first: bool
) -> Callable[[Floats], Any]:
    """The positive class's response as a function of the only sum, in the source's arithmetic."""
    decision, kind = model.decision, model.kind
    if method == "decision_function":
        sign = -1 if is_first else 1
        return lambda sums: sign * library.raw_scores_from_sums(decision, sums)[:, 0]
    if not decision.has_probability:
        raise UnsupportedModel(
            f"this {kind} gives no probabilities to threshold; drop the wrapper."
        )
    if kind == "AdaBoostClassifier":
        from sklearn.ensemble import AdaBoostClassifier

        softmax = AdaBoostClassifier._compute_proba_from_decision
        return lambda sums: softmax(decision.raw(sums)[:, 0], 2)[:, 0 if is_first else 1]
    return lambda sums: 1 - decision.linked(sums)[:, 0] if is_first else decision.linked(sums)[:, 0]

"""The decision rule of `FixedThresholdClassifier` and `TunedThresholdClassifierCV`."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.rule import Criterion
from whyproof.model.first_class import with_first_threshold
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
    if method == "predict_proba":
        if not decision.has_probability:
            raise UnsupportedModel(
                f"this {model.kind} gives no probabilities to threshold; drop the wrapper."
            )
        if is_first:
            return with_first_threshold(model, threshold, inclusive=True)
        return replace(model, decision=decision.with_threshold(threshold, inclusive=True))
    if len(decision.start) > 1:
        raise UnsupportedModel(
            f"{name} under a multiclass objective is read only for probabilities; train with a "
            "binary objective."
        )

    def is_below(sums: Floats) -> Bools:
        margins = library.raw_scores_from_sums(decision, sums)[:, 0]
        return np.asarray(-margins >= threshold if is_first else margins < threshold)

    boundary = decision.last_sum_where(is_below)
    return replace(
        model, decision=replace(decision, criterion=Criterion.THRESHOLD, boundary=boundary)
    )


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

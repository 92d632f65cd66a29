"""Recognising scikit-learn's transformers and wrappers, and taking them apart."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.readers.library import copy_with, overrides, package_of
from whyproof.readers.linear.scorecards import binning_step, is_scorecard

_THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")
#: The estimators that `readers.combined` reads.
_COMBINATIONS = [
    "BaggingClassifier",
    "BaggingRegressor",
    "CalibratedClassifierCV",
    "StackingClassifier",
    "StackingRegressor",
    "TransformedTargetRegressor",
    "VotingClassifier",
    "VotingRegressor",
]
_TREES = (
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
)

#: A subclass that overrides one of these may compute something else than its base.
_COMPUTING = ("transform", "_transform", "predict", "predict_proba", "decision_function")


class Unwrapped(NamedTuple):
    """An estimator without its wrappers.

    Attributes
    ----------
    steps
        The transformers in the order in which they apply, with their names.
    threshold
        The outermost threshold wrapper, which alone decides the class, or `None`.
    """

    steps: list[tuple[str, Any]]
    final: Any
    threshold: Any


def unwrap(source: Any) -> Unwrapped:
    """Unwrap searches, threshold wrappers, frozen estimators, scorecards and Pipelines."""
    steps, threshold = [], None
    while True:
        kind = sklearn_name(source)
        if kind == "Pipeline":
            steps += transformers_of(source, with_last=False)
            source = source.steps[-1][1]
            if is_skipped(source):
                raise UnsupportedModel("the Pipeline ends in no estimator; add one, and fit it.")
        elif is_scorecard(source):
            steps.append(("binning_process", binning_step(source)))
            source = source.estimator_
        elif attribute := wrapped_attribute(source):
            if threshold is None and kind in _THRESHOLDS:
                threshold = source
            source = getattr(source, attribute)
        else:
            return Unwrapped(steps, source, threshold)


def wrapped_attribute(source: Any) -> str | None:
    """Where a search, a threshold wrapper or a frozen estimator keeps what predicts for it."""
    kind, name = sklearn_name(source), f"this {type(source).__name__}"
    if kind == "FrozenEstimator":
        return "estimator"
    if kind == "FixedThresholdClassifier":  # it may wrap a fitted estimator without a fit
        return "estimator_" if hasattr(source, "estimator_") else "estimator"
    if kind == "TunedThresholdClassifierCV":
        require_fitted(source, name)
        return "estimator_"
    if kind != "search":
        return None
    require_fitted(source, name)
    if not hasattr(source, "best_estimator_"):
        raise WhyproofError(f"{name} has kept no model; fit it with refit=True.")
    return "best_estimator_"


def combination_name(source: Any) -> str | None:
    """Which estimator that combines others this is. A bag of plain trees is a forest instead."""
    if (kind := sklearn_name(source)) not in _COMBINATIONS:
        return None
    return None if kind.startswith("Bagging") and is_bag_of_trees(source) else kind


def is_bag_of_trees(source: Any) -> bool:
    """Whether all members of a bagging estimator are decision trees without categories."""
    return all(
        sklearn_name(each) in _TREES and getattr(each, "is_categorical_", None) is None
        for each in getattr(source, "estimators_", ())
    )


def with_members(source: Any, change: Callable[[Any], Any]) -> Any:
    """A shallow copy of a combination that prints nothing, with `change` applied to its members."""
    if hasattr(source, "regressor_"):
        return copy_with(source, regressor_=change(source.regressor_))
    if hasattr(source, "estimators_"):
        return copy_with(source, estimators_=[*map(change, source.estimators_)], verbose=0)
    pairs = [
        copy_with(pair, estimator=change(pair.estimator)) for pair in source.calibrated_classifiers_
    ]
    return copy_with(source, calibrated_classifiers_=pairs)


def sklearn_name(source: Any) -> str | None:
    """The scikit-learn class that `source` computes as: "search" and "selector" name families."""
    for base in type(source).__mro__:
        library = package_of(base)
        if library == "sklearn" or (library, base.__name__) == ("imblearn", "Pipeline"):
            family = _family(base)
            plain = family or base  # RFE, for one, only adds methods to its family's
            if any(hasattr(plain, m) and overrides(source, plain, m) for m in _COMPUTING):
                return None
            if family is None:
                return base.__name__
            return "search" if family.__name__ == "BaseSearchCV" else "selector"
    return None


def transformers_of(pipeline: Any, with_last: bool) -> list[tuple[str, Any]]:
    """The named steps that act on rows to predict. imbalanced-learn's samplers act only in fit."""
    steps = pipeline.steps if with_last else pipeline.steps[:-1]
    samples = "imblearn" in map(package_of, type(pipeline).__mro__)
    return [
        (name, step)
        for name, step in steps
        if not is_skipped(step) and not (samples and hasattr(step, "fit_resample"))
    ]


def is_skipped(step: Any) -> bool:
    """Whether a step is one of the placeholders that pass their input on."""
    return step is None or (isinstance(step, str) and step == "passthrough")


def require_fitted(estimator: Any, description: str) -> None:
    """Refuse an estimator that scikit-learn holds to be unfitted."""
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise WhyproofError(f"{description} is not fitted; call fit first.") from None


def _family(kind: type) -> type | None:
    families = ("BaseSearchCV", "SelectorMixin")
    return next((base for base in kind.__mro__ if base.__name__ in families), None)


def encoder_categories(source: Any) -> list[set[Hashable]]:
    """The categories of each column of each scikit-learn encoder within an estimator."""
    found: list[set[Hashable]] = []
    waiting, seen = [source], set()
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, list | tuple):
            waiting += part
        elif hasattr(part, "get_params"):
            attributes = getattr(part, "__dict__", {})
            waiting += attributes.values()
            if package_of(type(part)) == "sklearn":
                found += map(set, attributes.get("categories_", ()))
    return found

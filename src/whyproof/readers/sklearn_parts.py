"""Recognising scikit-learn's transformers and wrappers, and taking them apart."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.readers.classes import overrides, package_of

_THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")

#: A subclass that overrides one of these may compute something else than its base.
_COMPUTING = ("transform", "_transform", "predict", "predict_proba", "decision_function")


#: Python's warning filters are shared by all threads.
_FILTERS = threading.RLock()


class Parts(NamedTuple):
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


def take_apart(source: Any) -> Parts:
    """Unwrap searches, threshold wrappers, frozen estimators and Pipelines, in any nesting."""
    steps, threshold = [], None
    while True:
        kind = sklearn_name(source)
        if kind == "Pipeline":
            steps += transformers_of(source, with_last=False)
            source = source.steps[-1][1]
            if is_skipped(source):
                raise UnsupportedModel("the Pipeline ends in no estimator; add one, and fit it.")
        elif attribute := wrapped_attribute(source):
            if threshold is None and kind in _THRESHOLDS:
                threshold = source
            source = getattr(source, attribute)
        else:
            return Parts(steps, source, threshold)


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


@contextmanager
def without_warnings() -> Iterator[None]:
    """Keep from the user what a library says about rows that whyproof made up."""
    with _FILTERS, warnings.catch_warnings(action="ignore"):
        yield


def _family(kind: type) -> type | None:
    families = ("BaseSearchCV", "SelectorMixin")
    return next((base for base in kind.__mro__ if base.__name__ in families), None)

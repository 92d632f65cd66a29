"""scikit-learn's linear estimators, from their `coef_` and `intercept_`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Floats
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.features import NumericFeature
from whyproof.model.floats import FLOAT32_MAX, roundoff
from whyproof.model.linear.terms import Terms
from whyproof.model.model import Model
from whyproof.model.rows import Layout, unnamed
from whyproof.readers.library import copy_with
from whyproof.readers.linear.assembly import linear_parts
from whyproof.readers.node_arrays import checked_count, require

#: The largest weight, and the largest number that is weighted. No sum of their products overflows.
LARGEST = 1e100
#: A link and the comparison after it err by at most this many unit roundoffs.
LINK_ROUNDINGS = 8

_REGRESSION_LINKS = {"IdentityLink": Link.IDENTITY, "LogLink": Link.EXP}


def read_linear(source: Any) -> Model:
    """The model of a linear classifier or regressor, in which each weighted column is sloped."""
    kind = type(source).__name__
    given = source.coef_.toarray() if hasattr(source.coef_, "toarray") else np.asarray(source.coef_)
    single = given.dtype.kind == "f" and given.dtype.itemsize < 8
    weights = np.atleast_2d(given).astype(np.float64).T
    width, sums = checked_count(len(weights), "columns"), checked_count(weights.shape[1], "classes")
    classes = _classes(source, sums)
    start = np.ravel(source.intercept_).astype(np.float64)
    require(len(start) in (1, sums), "its intercepts do not match its weights")
    start = start + np.zeros(sums)
    require((abs(np.append(weights, start)) < LARGEST).all(), "a weight is NaN or too large")

    labels = getattr(source, "feature_names_in_", None)
    names = unnamed(width) if labels is None else tuple(map(str, labels))
    require(len(names) == width, "its weights do not match its columns")
    limit = _single_limit(weights) if single else LARGEST
    features = tuple(
        NumericFeature(name, np.empty(0), False, lowest=-limit, highest=limit) for name in names
    )
    sloped = np.flatnonzero(weights.any(axis=1))
    steps, first_cells = np.zeros((2 * width, sums)), 2 * np.arange(width + 1)
    size = float(abs(start).max())
    terms = Terms(steps, first_cells, sloped, weights[sloped], None, size, len(sloped), single)
    decision = _regression(source, start) if classes is None else _classification(source, start)
    if single or decision.link == Link.EXP:  # otherwise the link is ours to the last bit
        decision = replace(decision, link_error=LINK_ROUNDINGS * roundoff(single))
    layout, parts = Layout(names, named=labels is not None), linear_parts(features, terms, decision)
    return Model(features, layout, classes=classes, kind=kind, **parts)


def _classes(source: Any, sums: int) -> tuple[Any, ...] | None:
    binarizer = getattr(source, "_label_binarizer", None)
    is_multilabel = binarizer is not None and binarizer.y_type_.startswith("multilabel")
    is_classifier = hasattr(source, "decision_function")
    if is_multilabel or (not is_classifier and sums > 1):
        raise UnsupportedModel(
            f"{type(source).__name__} has {sums} outputs; fit one model per output."
        )
    if not is_classifier:
        return None
    classes = tuple(np.asarray(source.classes_).tolist())
    require(len(classes) == max(sums, 2) and sums != 2, "its weights do not match its classes")
    return classes


def _single_limit(weights: Floats) -> float:
    """A power of ten up to which numbers cannot make a sum in float32 overflow."""
    total = max(float(abs(weights).sum(axis=0).max()), 1.0)
    return float(f"1e{math.floor(math.log10(FLOAT32_MAX / (2 * total)))}")


def _regression(source: Any, start: Floats) -> DecisionRule:
    name = (
        type(source._base_loss.link).__name__ if hasattr(source, "_base_loss") else "IdentityLink"
    )
    if name not in _REGRESSION_LINKS:
        raise UnsupportedModel(f"the link {name} of this model is not read; use a built-in one.")
    link = _REGRESSION_LINKS[name]
    return DecisionRule(Criterion.REGRESSION, start, link=link, by_numpy=link == Link.EXP)


def _classification(source: Any, start: Floats) -> DecisionRule:
    """The class is that of the scores. The way to probabilities is the one that the source takes.

    Which that is depends on the class, its loss, its solver and the library's version, so each is
    compared with the source's on scores that are made up for it.
    """
    rule = DecisionRule(Criterion.THRESHOLD if len(start) == 1 else Criterion.MAXIMUM, start)
    if not hasattr(source, "predict_proba"):
        return replace(rule, has_probability=False)
    shares = () if len(start) == 1 else (_as_shares,)
    candidates = [
        replace(rule, link=Link.SIGMOID, calibrators=shares),
        replace(rule, link=Link.SOFTMAX) if shares else replace(rule, link=Link.SIGMOID, slope=2.0),
        replace(rule, calibrators=(_huber_probability, *shares)),
    ]
    scores = np.random.default_rng(0).normal(size=(16, len(start)))
    flat = scores[:, 0] if len(start) == 1 else scores
    twin = copy_with(source, decision_function=lambda X: flat.copy())
    theirs = twin.predict_proba(np.zeros((len(scores), 1)))[:, -len(start) :]
    for candidate in candidates:
        if np.allclose(candidate.linked(scores), theirs, rtol=1e-12, atol=0):
            return candidate
    raise UnsupportedModel(
        f"this {type(source).__name__} turns its scores into probabilities in an unknown way; "
        "update whyproof, or fit the model with an earlier version of scikit-learn."
    )


def _huber_probability(scores: Floats) -> Floats:
    return (scores.clip(-1, 1) + 1) / 2


def _as_shares(values: Floats) -> Floats:
    """One class against the rest: each row's values over their sum, or equal if that is zero."""
    values = np.where(values.any(axis=1, keepdims=True), values, 1.0)
    return values / values.sum(axis=1, keepdims=True)

"""Two models that have their two classes in reverse order, against their own predictors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp
import zoo
from brute_checks import Table
from whyproof.checks import pairs

KINDS = {
    "xgboost": lambda: zoo.estimator("xgboost", True, 8, 2),
    "lightgbm": lambda: zoo.estimator("lightgbm", True, 8, 2),
    "forest": lambda: RandomForestClassifier(4, max_depth=3, random_state=0),
    "logistic": LogisticRegression,
    "calibrated": lambda: CalibratedClassifierCV(KINDS["xgboost"](), ensemble=False, cv=2),
    "folds": lambda: CalibratedClassifierCV(KINDS["forest"](), cv=2),
}
GOOD_SECOND, BAD_SECOND = {0: "bad", 1: "good"}, {0: "good", 1: "bad"}


def applicants(seed, sizes):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({name: random.integers(0, size, 150) for name, size in sizes.items()})
    signal = (X / X.max()) @ random.normal(size=len(sizes)) + random.normal(0, 0.3, len(X))
    return X, (signal > signal.median()) * 1


def assert_matches_the_sources(kinds, seed, sizes, thresholds):
    X, y = applicants(seed, sizes)
    sources = KINDS[kinds[0]]().fit(X, y), KINDS[kinds[1]]().fit(X, 1 - y)
    values = {name: list(range(size)) for name, size in sizes.items()}
    own, other = (Table(s, values, X, t) for s, t in zip(sources, thresholds, strict=True))
    apart = abs(own.probabilities - (1 - other.probabilities))[..., 0]
    widest = np.where(own.predictions == other.predictions, apart, -1)
    domain = {name: (0, size - 1) for name, size in sizes.items()}
    first, second = (
        wp.Explainer(source, X[:3], domain=domain, threshold=threshold, class_names=names)
        for source, threshold, names in zip(
            sources, thresholds, (GOOD_SECOND, BAD_SECOND), strict=True
        )
    )
    for gap in {0.0, max(0.97 * widest.max(), 0), max(1.03 * widest.max(), 0)}:
        check = first.check_agrees(second, gap=gap)
        assert check.holds is bool(widest.max() < gap), check
        assert check.in_data == own.at_rows(widest >= gap, X[:3]).sum()
        assert check or own.at_rows(widest >= gap, check.example).all()


@pytest.mark.parametrize("second", KINDS)
@pytest.mark.parametrize("first", ["xgboost", "forest", "logistic"])
@pytest.mark.parametrize(("seed", "thresholds"), [(0, (None, None)), (1, (0.7, 0.6))])
def test_on_a_small_grid(first, second, seed, thresholds, monkeypatch):
    monkeypatch.setattr(pairs, "FEW_POINTS", 4)
    assert_matches_the_sources((first, second), seed, dict.fromkeys("abc", 5), thresholds)


@pytest.mark.parametrize("first", ["xgboost", "logistic"])
def test_between_the_steps_of_a_weighted_number(first):
    assert_matches_the_sources((first, "logistic"), 2, {"a": 400, "b": 3}, (None, None))


def test_a_model_of_the_opposite_target_agrees_and_says_how():
    X, y = applicants(0, {"a": 5, "b": 5})
    tree, labels = DecisionTreeClassifier(max_depth=2, random_state=0), y.map(GOOD_SECOND)
    other = wp.Explainer(clone(tree).fit(X, 1 - y), class_names=BAD_SECOND)
    check = wp.Explainer(clone(tree).fit(X, labels)).check_agrees(other)
    assert check
    assert check.notes == ("The other model has the two classes in reverse order.",)
    check = wp.Explainer(tree.fit(X, labels.where(X.a > 0, "bad")), X).check_agrees(other)
    assert check.predictions == ("bad", 0)
    assert check.details()[0].startswith("This model gives the example bad, and the other good.")


def test_both_models_on_their_boundaries_disagree():
    X = pd.DataFrame({"a": [0.0, 0, 1, 1]})
    flat = zoo.estimator("xgboost", True, 1, 1).fit(X, [0, 1, 0, 1])
    own, other = (wp.Explainer(flat, class_names=names) for names in (GOOD_SECOND, BAD_SECOND))
    assert flat.predict_proba(X)[0, 1] == 0.5
    assert own.check_agrees(other).holds is False

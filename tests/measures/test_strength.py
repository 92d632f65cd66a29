"""Strength, against a direct count with the source's own `predict`."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import brute
import pipeline_zoo
import whyproof as wp
import zoo


def assert_counts(explainer, predict, rows, X, sets, tolerance=None):
    for at in range(len(X)):
        row = X.iloc[[at]]
        for names in sets:
            expected = brute.strength(predict, rows, row, names, tolerance)
            assert explainer.strength(row, names) == expected, (at, names)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("kind", zoo.KINDS)
def test_strength_is_the_share_of_mixed_rows_with_the_same_prediction(kind, classes):
    case = zoo.case(kind, 3, classes, categorical=kind in ("xgboost", "lightgbm", "hist_boosting"))
    tolerance = None if classes else 0.4
    explainer = wp.Explainer(case.source, case.X, tolerance=tolerance)
    sets = [[], ["a"], ["b", "c"], ["a", "c", "d"], list("abcd")]
    assert_counts(explainer, case.source.predict, case.X, case.X[:3], sets, tolerance)


@pytest.mark.kernels
def test_the_audits_strengths_are_counts_too():
    case = zoo.case("forest", 1, trees=4)  # an even number of trees, so that votes tie
    rows = case.X[:70]
    found = wp.Explainer(case.source, rows).audit(case.X[70:73], top=2).findings
    for label, line in found.iterrows():
        row = case.X.loc[[label]]
        assert line.strength == brute.strength(case.source.predict, rows, row, line.cited)
        assert line.best_strength == brute.strength(case.source.predict, rows, row, line.stronger)


def test_deep_trees_on_many_features_with_a_draw_of_the_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 70))).add_prefix("f")
    y = X["f1"] + X["f65"] * X["f3"] + rng.normal(size=len(X)) > 0
    forest = RandomForestClassifier(6, random_state=0).fit(X, y)
    explainer = wp.Explainer(forest, X)
    drawn = explainer._measurer.comparison.rows.to_frame()
    assert len(drawn.drop_duplicates().merge(X)) == 1000
    sets = [["f1"], ["f65"], ["f1", "f65", "f3"], X.columns[::2].tolist()]
    assert_counts(explainer, forest.predict, drawn, X[:2], sets)
    strength = explainer.strength(X.iloc[0], "f1")
    assert strength == wp.Explainer(forest, X).strength(X.iloc[0], ["f1"])
    assert "a fixed random draw of 1,000 of the 1,500 rows" in repr(strength)
    assert str(strength) == str(float(strength))
    assert repr(pickle.loads(pickle.dumps(strength))) == repr(strength)


def test_a_pipeline_is_mixed_in_the_original_columns():
    X, y = pipeline_zoo.loans(gaps=True)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = pipeline_zoo.by_type(numbers, OneHotEncoder()), pipeline_zoo.final("xgboost")
    pipeline = pipeline_zoo.fitted(X, y, *steps)
    sets = list(map(list, combinations(X.columns, 2)))
    assert_counts(wp.Explainer(pipeline, X), pipeline.predict, X, X[:2], sets)


def test_a_shared_diagram():
    values = {name: [0, 1] for name in "abcdefgh"}

    def majority(bits):
        return int(sum(bits) > 4)

    rows = brute.grid(values)
    explainer = wp.Explainer(wp.from_function(majority, values), rows)
    sets = [["a"], list("abc"), list("bdfgh")]
    assert_counts(explainer, lambda X: X.sum(axis=1) > 4, rows, rows[77::90], sets)


def test_black_boxes():
    case = zoo.case("forest", 2, missing=False)
    y, sets = case.source.predict(case.X), [[], ["a"], ["b", "d"]]
    neighbours = KNeighborsClassifier().fit(case.X, np.array(["no", "yes"])[y])
    unseen = case.X[:3] + 0.25
    assert_counts(wp.Explainer(neighbours, case.X), neighbours.predict, case.X, unseen, sets)
    regressor = KNeighborsRegressor().fit(case.X, y)
    explainer = wp.Explainer(regressor, case.X, tolerance=0.3)
    assert_counts(explainer, regressor.predict, case.X, unseen, sets, 0.3)
    explainer = wp.Explainer(regressor.predict, case.X, threshold=0.3)
    assert_counts(explainer, lambda X: regressor.predict(X) > 0.3, case.X, unseen, sets)


def test_a_reason_has_strength_one_and_a_group_that_of_its_members():
    case = zoo.case("xgboost", 4)
    explainer, groups = wp.Explainer(case.source, case.X), {"both": ["a", "c"]}
    for _, row in case.X[:10].iterrows():
        assert explainer.strength(row, explainer.why(row).features) == 1
        assert explainer.strength(row, ["both"], groups=groups) == explainer.strength(
            row, ["a", "c"]
        )


@pytest.mark.parametrize("kind", ["xgboost", "forest"])
def test_the_search_comes_close_to_the_strongest_set(kind):
    case = zoo.case(kind, 5, features=9, trees=20)
    explainer = wp.Explainer(case.source, case.X)
    found = explainer.audit(case.X[:20], codes=[["a"]] * 20, top=3).findings
    sets = [names for size in range(4) for names in combinations(case.X.columns, size)]
    best = [max(explainer.strength(case.X.iloc[at], names) for names in sets) for at in range(20)]
    assert (found["best_strength"] <= best).all()
    assert (best - found["best_strength"]).mean() < 0.01
    lesser = found[["strength", "form_strength", "random_strength"]].max(axis=1)
    assert (found["best_strength"] >= lesser).all()
    assert found["stronger"].map(len).max() <= 3


def test_bad_input_is_refused_with_the_cause():
    case, regression = zoo.case("xgboost", 4), zoo.case("xgboost", 4, classes=0)
    row, explainer = case.X.iloc[0], wp.Explainer(case.source, case.X)
    wrong = {
        "training rows as data": lambda: wp.Explainer(case.source).strength(row, ["a"]),
        "tolerance": lambda: wp.Explainer(regression.source, case.X).strength(row, ["a"]),
        "unknown feature 'z'": lambda: explainer.strength(row, ["z"]),
        "list of feature names": lambda: explainer.strength(row, 3),
        "name the group": lambda: explainer.strength(row, ["a"], groups={"g": ["a", "b"]}),
    }
    for message, call in wrong.items():
        with pytest.raises(wp.WhyproofError, match=message):
            call()

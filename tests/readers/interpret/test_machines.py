"""Explainable boosting machines, judged by their own predictor and by brute force."""

import json
from functools import cache

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from interpret.privacy import DPExplainableBoostingClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import brute
import whyproof as wp
from pipeline_zoo import assert_same, by_type, conforming, ebm, fitted, loans, source_scores

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PAIRS = [(0, 1), (2, 4), (1, 3), (0, 2)]
VALUES = {
    "income": [21000.0, 30000.0, 41000.0, np.nan],
    "purpose": ["car", "home", "moon", np.nan],
    "age": [20, 45, 66],
    "grade": [0, 1, 2],
    "debt": [-2.0, 0.0, np.nan],
}


@cache
def machine(classes):
    X, y = loans(gaps=True)
    target = {0: y + X.age / 40, 2: y, 3: y + (X.age > 50)}[classes]
    types = ["continuous", "nominal", "continuous", ["0", "1", "2", "3"], "continuous"]
    source = ebm("Classifier" if classes else "Regressor", interactions=PAIRS, feature_types=types)
    return source.fit(X, target), X


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_reasons_contrasts_and_relevance_by_brute_force(classes):
    source, X = machine(classes)
    space, tolerance = brute.Space(source.predict, VALUES, X), None if classes else 0.5
    explainer = wp.Explainer(source, X, domain=VALUES, tolerance=tolerance)
    for point in range(0, len(space.points), 37):
        row, truth = space.points.iloc[point], space.at(point, tolerance)
        assert {r.features for r in explainer.reasons(row)} == set(map(space.named, truth.reasons))
        found = {contrast.features for contrast in explainer.contrasts(row)}
        assert found == set(map(space.named, truth.contrasts))
        assert explainer.relevance(row).relevant == space.named(truth.relevant)


@pytest.mark.parametrize("output", ["score", "probability"])
@pytest.mark.parametrize("classes", [2, 3])
def test_attribution_against_a_background(classes, output):
    source, X = machine(classes)

    def predict(rows):
        if output == "score":
            return source.decision_function(rows)
        return source.predict_proba(rows)[:, 1 if classes == 2 else slice(None)]

    explainer, background = wp.Explainer(source, X), X[100:108]
    game = brute.background_game(predict, X.iloc[0], background)
    for ordering, orders in [
        ({}, brute.uniform_orders(5)),
        ({"ordering": wp.Tiers(["age", "debt"], ["income", "purpose", "grade"])}, None),
    ]:
        orders = orders or brute.tier_orders([[2, 4], [0, 1, 3]])
        options = {"reference": wp.Background(background), "output": output, **ordering}
        values = explainer.attribute(X[:1], **options).values[0]
        np.testing.assert_allclose(values, brute.shapley(game, orders), atol=1e-12)


def test_tree_path_takes_the_features_as_independent():
    X, y = loans(gaps=True, count=60)
    X = X[["purpose", "age", "debt"]]
    source = ebm(interactions=[(0, 1), (2, 1)]).fit(X, y)
    rows = X[:2].assign(purpose=["moon", "car"], age=[np.nan, 30])
    values = wp.Explainer(source).attribute(rows).values
    for at in range(2):
        game = brute.independent_game(
            source.decision_function, rows.iloc[at], X.astype({"age": float})
        )
        expected = brute.shapley(game, brute.uniform_orders(3))
        np.testing.assert_allclose(values[at], expected, atol=1e-12)


def test_without_pairs_the_values_are_the_librarys_own_terms():
    X, y = loans(gaps=True)
    source = ebm(interactions=0).fit(X, y)
    attribution = wp.Explainer(source).attribute(X)
    np.testing.assert_allclose(attribution.values, source.eval_terms(X), atol=1e-12)


def test_labels_are_known_by_their_text():
    X, y = loans()
    X = X.assign(flag=X.debt == 0, half=X.grade / 2, digits=X.grade.astype(str))
    X = X[["grade", "flag", "half", "digits"]]
    source = ebm(feature_types=["nominal"] * 4).fit(X, y)
    model = conforming(source, X)
    spelled = [repr(feature.categories[:2]) for feature in model.features]
    assert spelled == ["(0, 1)", "(False, True)", "(0, 0.5)", "('0', '1')"]
    labels = [1, 1.0, True, "1", "1.0", -0.0, np.float32(0.5), "0.5", "True", b"1", None, 1e16]
    for name in X:
        assert_same(model, source, X[:12].assign(**{name: pd.Series(labels, dtype=object)}))
    assert_same(model, source, X[:3].assign(flag=pd.Categorical([True, "x", 0.0])))
    assert_same(conforming(source, X, hint=False), source, X.to_numpy(dtype=float))


def test_arrays_private_models_and_edited_terms():
    X, y = loans()
    X = X.drop(columns="purpose")
    source = ebm().fit(X.to_numpy(), y)
    assert wp.load(source).feature_names == ("x0", "x1", "x2", "x3")
    assert conforming(source, X).feature_names == tuple(X)
    conforming(source.monotonize(1).scale(0, -2.0).remove_terms([2]), X)
    assert not conforming(source.remove_terms(range(len(source.term_names_))), X).is_tested.any()
    conforming(DPExplainableBoostingClassifier(max_rounds=9, n_jobs=1).fit(X, y), X)


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder()])
def test_behind_a_scaler_that_computes_its_categories(encoder):
    X, y = loans()
    X["debt"] = (X.debt == 0).astype(int)
    steps = by_type(StandardScaler(), encoder, sparse_threshold=0)
    types = ["continuous"] * 2 + ["nominal"] * (steps.fit_transform(X).shape[1] - 2)
    source = fitted(X, y, steps, ebm(feature_types=types))
    model = conforming(source, X)
    assert_same(model, source, X.assign(debt=X.debt + 1e-9))


def test_thresholds():
    source, X = machine(2)
    probabilities = source.predict_proba(X)[:, 1]
    model = wp.Explainer(source, threshold=0.3).model
    np.testing.assert_array_equal(model.predict(X), probabilities > 0.3)
    wrapper = FixedThresholdClassifier(source, threshold=0.7)
    np.testing.assert_array_equal(wp.load(wrapper).predict(X), wrapper.predict(X))


def test_files(tmp_path):
    source, X = machine(3)
    joblib.dump(source, tmp_path / "ebm.joblib")
    skops.io.dump(source, tmp_path / "ebm.skops")
    source.to_json(tmp_path / "ebm.json", detail="interpretable")
    expected = wp.Explainer(source).attribute(X).values
    for path in tmp_path.iterdir():
        model = wp.load(path, trust_pickle=path.suffix == ".joblib")
        np.testing.assert_array_equal(model.score(X), source_scores(source, X))
        np.testing.assert_array_equal(wp.Explainer(model).attribute(X).values, expected)


def test_a_minimal_file_has_no_weights_for_tree_path(tmp_path):
    source, X = machine(2)
    source.to_json(tmp_path / "ebm.json", detail="minimal")
    explainer = wp.Explainer(tmp_path / "ebm.json", X[:50])
    assert "no training weights" in explainer.model.notes[0]
    expected = wp.Explainer(source).attribute(X, reference=wp.Background(X[:50]))
    np.testing.assert_array_equal(explainer.attribute(X).values, expected.values)
    with pytest.raises(wp.WhyproofError, match="Background"):
        explainer.attribute(X, reference=wp.TreePath())


def test_what_is_refused(tmp_path):
    source, X = machine(2)
    with pytest.raises(wp.WhyproofError, match="not fitted"):
        wp.load(ebm())
    with pytest.raises(wp.UnsupportedModel, match="one class only"):
        wp.load(ebm().fit(X, np.zeros(len(X), dtype=int)))
    with pytest.raises(wp.WhyproofError, match=r"'age'.*not a number"):
        wp.load(source).predict(X.assign(age="old"))
    (tmp_path / "ebm.json").write_text(json.dumps(source.to_jsonable() | {"version": "2.0"}))
    with pytest.raises(wp.UnsupportedModel, match="JSON is not known"):
        wp.load(tmp_path / "ebm.json")

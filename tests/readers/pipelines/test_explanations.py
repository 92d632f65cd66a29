"""Reasons, examples and attributions of Pipelines, judged by the Pipeline's own predictor."""

import numpy as np
import pandas as pd
import pytest
from category_encoders import CatBoostEncoder
from feature_engine.imputation import MeanMedianImputer
from feature_engine.outliers import Winsorizer
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier

import brute
import whyproof as wp
from pipeline_zoo import LABELS, NUMBERS, by_type, edge_values, final, fitted, loans, source_scores


def sparse_xgboost():
    return by_type("passthrough", OneHotEncoder(), sparse_threshold=1), final("xgboost")


def usual_forest():
    numeric = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    labels = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="first"))
    return by_type(numeric, labels), final("forest")


def binned_lightgbm():
    numeric = make_pipeline(SimpleImputer(), KBinsDiscretizer(4))
    return by_type(numeric, TargetEncoder()), final("lightgbm")


def thresholded_forest():
    wrapper = FixedThresholdClassifier(final("forest"), threshold=0.4, pos_label=0)
    return by_type(StandardScaler(), OrdinalEncoder()), wrapper


def narrow_xgboost():
    return by_type(StandardScaler(), OneHotEncoder()), final("xgboost")


def curved_forest():
    numeric = make_union(PowerTransformer(), FunctionTransformer(np.arcsinh))
    return by_type(numeric, CatBoostEncoder(cols=list(LABELS))), final("forest")


def capped_ebm():
    numeric = make_pipeline(MeanMedianImputer(), Winsorizer(tail="both", fold=1))
    steps = by_type(numeric, "passthrough").set_output(transform="pandas")
    return steps, final("ebm")


@pytest.fixture(
    scope="module",
    params=[
        *(sparse_xgboost, usual_forest, binned_lightgbm, thresholded_forest, narrow_xgboost),
        *(curved_forest, capped_ebm),
    ],
)
def case(request):
    X, y = loans(gaps=True)
    if request.param is narrow_xgboost:
        X = X.astype({"income": "float32", "debt": "float32", "age": "int8"})
    return fitted(X, y, *request.param()), X


def test_reasons_and_contrasts_are_those_of_the_pipeline(case):
    source, X = case
    values = {
        "income": [21000.0, 30000.0, 41000.0, np.nan],
        "purpose": ["car", "home", "zoo", np.nan],
        "age": [20, 45, 66],
        "grade": [0, 1, 2, 3],
        "debt": [-2.0, 0.0, 1.5, np.nan],
    }
    space = brute.Space(source.predict, values, X)
    explainer = wp.Explainer(source, X, domain=values)
    for point in range(0, len(space.points), 97):
        row, truth = space.points.iloc[point], space.at(point)
        assert {r.features for r in explainer.reasons(row)} == set(map(space.named, truth.reasons))
        found = {contrast.features for contrast in explainer.contrasts(row)}
        assert found == set(map(space.named, truth.contrasts))


def test_rules_and_examples_hold_for_the_pipeline(case):
    source, X = case
    explainer, random = wp.Explainer(source, X), np.random.default_rng(0)
    model = explainer.model
    pools = {f.name: [*edge_values(f), *X[f.name]] for f in model.features}
    pools["age"] = list(range(-5, 100))
    pools["grade"] = [0, 1, 2, 3]
    pools["purpose"] = X.purpose.tolist()
    pools = {
        name: model.frame(
            [pool if name == other else [X[other].dropna().iloc[0]] * len(pool) for other in X]
        )[name].tolist()
        for name, pool in pools.items()
    }
    for at in range(8):
        row, own = X.iloc[at], source.predict(X[at : at + 1])[0]
        rule = explainer.why(row).rule
        inside = [[v for v in pools[name] if name not in rule or v in rule[name]] for name in X]
        rows = model.frame(
            [[each[i] for i in random.integers(len(each), size=300)] for each in inside]
        )
        assert (source.predict(rows) == own).all()
        contrast = explainer.why_not(row)
        assert source.predict(contrast.example)[0] == contrast.prediction != own
        kept = [name for name in X if name not in contrast.features]
        pd.testing.assert_series_equal(
            contrast.example[kept].astype(object).iloc[0], row[kept], check_names=False
        )


def test_a_column_is_one_player(case):
    source, X = case
    background = X[100:112]
    values = wp.Explainer(source, X).attribute(X[:2], reference=wp.Background(background)).values
    for at in range(2):
        game = brute.background_game(
            lambda rows: source_scores(source, rows), X.iloc[at], background
        )
        expected = brute.shapley(game, brute.uniform_orders(5))
        np.testing.assert_allclose(values[at], expected, atol=1e-5)


def test_tree_path_keeps_the_covers():
    X, y = loans()
    source = fitted(X, y, by_type(StandardScaler(), OneHotEncoder()), final("forest"))
    table = source[0].transform(X[:9])
    groups = {
        "purpose": [f"x{at}" for at in range(3, 8)],
        "grade": [f"x{at}" for at in range(8, 12)],
    }
    grouped = wp.Explainer(source[1]).attribute(table, groups=groups).to_frame()
    expected = grouped.rename(columns=dict(zip(["x0", "x1", "x2"], NUMBERS, strict=True)))
    values = wp.Explainer(source).attribute(X[:9]).values
    np.testing.assert_allclose(values, expected[list(X)], atol=1e-12)


def test_zero_is_missing_to_xgboost_behind_a_sparse_transform():
    X, y = loans()
    source = fitted(X, y, *sparse_xgboost())
    densified = source[1].predict(source[0].transform(X).toarray())
    assert (densified != source.predict(X)).mean() > 0.1
    np.testing.assert_array_equal(wp.load(source).predict(X), source.predict(X))


def test_reasons_read_in_the_original_columns():
    X, _ = loans()
    steps = by_type(StandardScaler(), OneHotEncoder())
    y = X.purpose.isin(["car", "education"]) & (X.age > 40)
    source = fitted(X, y, steps, DecisionTreeClassifier(random_state=0))
    text = str(wp.Explainer(source, X).why(X[y].iloc[0]))
    assert "purpose in {car, education}" in text
    assert "age > 40" in text or "age >= 41" in text


@pytest.mark.parametrize("hint", [True, False])
def test_dropped_columns_stay_features_and_come_back_unchanged(hint):
    X, y = loans()
    X.insert(0, "id", 2**60 + np.arange(len(X)))
    X["note"] = pd.Series([None, "call back", ["a", "list"]] * 80, dtype=object)
    X["day"] = pd.date_range("2021-03-01", periods=len(X), tz="UTC")
    source = fitted(X, y, *usual_forest())
    explainer = wp.Explainer(source, X if hint else None)
    dropped = ["id", "note", "day"]
    assert explainer.feature_names == tuple(X)
    assert not explainer.attribute(X[:3]).to_frame()[dropped].to_numpy().any()
    for at in range(3):
        example = explainer.why_not(X.iloc[at]).example
        assert example[dropped].iloc[0].tolist() == X[dropped].iloc[at].tolist()
        assert source.predict(example) != source.predict(X[at : at + 1])
        assert set(dropped) <= set(explainer.relevance(X.iloc[at]).irrelevant)


def test_the_order_of_a_frames_columns_does_not_matter(case):
    source, X = case
    explainer = wp.Explainer(source, X)
    reversed_values = explainer.attribute(X[:5].iloc[:, ::-1]).values
    np.testing.assert_array_equal(reversed_values, explainer.attribute(X[:5]).values)


def test_a_pipeline_with_pca_is_a_black_box():
    X, y = loans()
    steps = make_column_transformer((PCA(2), NUMBERS), (OneHotEncoder(), ["purpose"]))
    source = fitted(X, y, steps, final("forest"))
    explainer = wp.Explainer(source, X[:10])
    game = brute.background_game(lambda rows: source_scores(source, rows), X.iloc[20], X[:10])
    expected = brute.shapley(game, brute.uniform_orders(5))
    np.testing.assert_allclose(explainer.attribute(X[20:21]).values[0], expected, atol=1e-12)
    with pytest.raises(wp.UnsupportedModel, match=r"pca' \(PCA\)"):
        explainer.why(X.iloc[0])

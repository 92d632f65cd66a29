"""A black box gets the columns and values that its source would get."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyproof as wp

X = pd.DataFrame(np.random.default_rng(0).random((99, 2)), columns=["net income", "age"])
Y = X["net income"] - 2 * X["age"]


def assert_explains(source, data, expected):
    explainer = wp.Explainer(source, data)
    attribution = explainer.attribute(data)
    assert not isinstance(explainer.model, wp.Model)
    totals = attribution.base_values + attribution.values.sum(axis=1)
    np.testing.assert_allclose(totals, expected, atol=1e-6)
    return attribution


@pytest.mark.parametrize("form", ["pandas", "polars", "array"])
def test_none_does_not_become_nan(form):
    labels = ["a", "b", None]
    data = {
        "pandas": pd.DataFrame({"c": labels}, dtype=object),
        "polars": pl.DataFrame({"c": labels}),
        "array": np.array(labels)[:, None],
    }[form]
    source = make_pipeline(OneHotEncoder(handle_unknown="ignore"), KNeighborsRegressor(1))
    assert_explains(source.fit(data, [1, 2, 9]), data, [1, 2, 9])


@pytest.mark.filterwarnings("ignore:.*gblinear")
@pytest.mark.parametrize("kind", ["estimator", "lightgbm booster", "xgboost booster"])
def test_columns_match_by_name(kind):
    if kind == "xgboost booster":
        fitted = xgb.XGBRegressor(booster="gblinear", n_estimators=3).fit(X, Y)
        source = fitted.get_booster()
    else:
        fitted = lgb.LGBMRegressor(n_estimators=3, linear_tree=True, verbose=-1, n_jobs=1).fit(X, Y)
        source = fitted if kind == "estimator" else fitted.booster_
    data = X.assign(target=Y).iloc[:9, ::-1]
    attribution = assert_explains(source, data, fitted.predict(X[:9]))
    assert attribution.feature_names == ("net income", "age")


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
def test_a_classifier_that_gives_margins_has_a_score_but_no_probability():
    def squared(y, margin):
        return margin - 9 * y, np.ones(len(y))

    source = lgb.LGBMClassifier(n_estimators=5, objective=squared, verbose=-1, n_jobs=1)
    assert_explains(source.fit(X, Y > 0), X, source.predict(X, raw_score=True))
    with pytest.raises(wp.WhyproofError, match="no probabilities"):
        wp.Explainer(source, X).attribute(X, output="probability")

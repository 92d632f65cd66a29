"""What cannot be represented exactly is refused by name."""

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import dummy, ensemble, linear_model, svm, tree

import whyproof as wp

X = np.random.default_rng(0).normal(size=(80, 2))
Y = (X[:, 0] > 0).astype(int)
QUIET = {"iterations": 2, "verbose": 0, "allow_writing_files": False}


class Contrary(tree.DecisionTreeClassifier):
    def predict(self, X):
        return 1 - super().predict(X)


class Calibrated(xgb.XGBClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X) ** 2


class Renamed(ensemble.RandomForestClassifier):
    pass


def squared(y, margin):
    return margin - y, np.ones(len(y))


@pytest.mark.parametrize(
    ("source", "y", "message"),
    [
        (svm.SVC(), Y, "SVC is not a model"),
        (ensemble.AdaBoostRegressor(n_estimators=2), Y, "weighted median"),
        (ensemble.AdaBoostClassifier(linear_model.LogisticRegression()), Y, "over Logistic"),
        (ensemble.GradientBoostingRegressor(init=linear_model.Ridge()), Y, "init=Ridge"),
        (
            ensemble.GradientBoostingClassifier(init=dummy.DummyClassifier(strategy="stratified")),
            Y,
            "not a constant",
        ),
        (tree.DecisionTreeRegressor(), X, "2 outputs"),
        (Contrary(), Y, "Contrary overrides predict of"),
        (Calibrated(n_estimators=1), Y, "Calibrated overrides predict_proba"),
        (xgb.XGBRegressor(booster="gblinear"), Y, "gblinear"),
        (xgb.XGBRegressor(n_estimators=1), X, "several outputs"),
        (
            xgb.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]),
            Y,
            "several outputs",
        ),
        (lgb.LGBMRegressor(linear_tree=True, verbose=-1, n_jobs=1), Y, "linear_tree"),
        (lgb.LGBMClassifier(pred_early_stop=True, verbose=-1, n_jobs=1), Y, "pred_early_stop"),
        (lgb.LGBMClassifier(objective=squared, verbose=-1, n_jobs=1), Y, "objective 'custom'"),
        (cb.CatBoostRegressor(loss_function="MultiRMSE", **QUIET), X, "several outputs"),
        (cb.CatBoostRegressor(loss_function="RMSEWithUncertainty", **QUIET), Y, "several outputs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported(source, y, message):
    with pytest.raises(wp.UnsupportedModel, match=message):
        wp.load(source.fit(X, y))


def test_a_subclass_that_predicts_like_its_base_is_read_until_it_is_patched():
    source = Renamed(2).fit(X, Y)
    np.testing.assert_array_equal(wp.load(source).predict(X), source.predict(X))
    source.predict = lambda rows: np.zeros(len(rows))
    with pytest.raises(wp.UnsupportedModel, match="overrides predict"):
        wp.load(source)


@pytest.mark.parametrize("source", [len, None, 3, tree.DecisionTreeClassifier])
def test_things_that_are_no_models(source):
    with pytest.raises(wp.UnsupportedModel):
        wp.load(source)


@pytest.mark.parametrize(
    "kind",
    [tree.DecisionTreeClassifier, xgb.XGBRegressor, lgb.LGBMRanker, cb.CatBoost, xgb.Booster],
)
def test_unfitted(kind):
    with pytest.raises(wp.WhyproofError, match="not fitted"):
        wp.load(kind())


def test_bad_arguments(tmp_path):
    with pytest.raises(wp.WhyproofError, match="missing is for XGBoost"):
        wp.load(tree.DecisionTreeClassifier().fit(X, Y), missing=0)
    with pytest.raises(wp.WhyproofError, match="missing is 'NA'"):
        wp.load("model.json", missing="NA")
    for path in (tmp_path, tmp_path / "absent.json"):
        with pytest.raises(wp.WhyproofError, match="cannot be opened"):
            wp.load(path)


def test_another_category_order_under_xgboosts_missing():
    rows = pd.DataFrame({"c": pd.Categorical([*"pqrs"] * 20)})
    model = wp.load(xgb.XGBClassifier(missing=0, enable_categorical=True).fit(rows, Y))
    with pytest.raises(wp.WhyproofError, match="use the training dtype"):
        model.predict(rows.assign(c=rows["c"].cat.reorder_categories([*"srqp"])))

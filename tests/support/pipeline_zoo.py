"""Data, fitted Pipelines and a conformance check that the tests of Pipelines share."""

import warnings

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import whyproof as wp
from whyproof.model.features import CategoricalFeature

NUMBERS, LABELS = ["income", "age", "debt"], ["purpose", "grade"]
FINALS = ["forest", "xgboost", "lightgbm", "histogram", "boosting", "catboost"]


def loans(seed=0, count=240, gaps=False):
    """Rows with floats, integers, many zeros, text and integer codes, and a label from them all."""
    random = np.random.default_rng(seed)
    purposes = ["car", "education", "home", "boat", "zoo"]
    X = pd.DataFrame(
        {
            "income": random.normal(30000, 9000, count).round(1),
            "purpose": random.choice(purposes, count, p=[0.35, 0.3, 0.25, 0.07, 0.03]),
            "age": random.integers(18, 70, count),
            "grade": random.integers(0, 4, count),
            "debt": random.normal(0, 2, count).round(1) * (random.random(count) < 0.6),
        }
    )
    pull = (X.income - 30000) / 9000 + (X.age - 44) / 20 + (X.debt == 0) - 0.4 * X.debt
    pull += 1.5 * X.purpose.isin(["car", "education"]) - 1.2 * (X.grade % 2) - 0.7
    for name in ["income", "purpose", "debt"] if gaps else []:
        gap = random.random(count) < 0.12
        X[name], pull = X[name].mask(gap), pull + gap * random.choice([-1.5, 1.5])
    return X, (pull + random.normal(0, 0.4, count) > 0).astype(int)


def final(kind, **options):
    size = {"n_estimators": 6, "max_depth": 4, "random_state": 0}
    if kind == "forest":
        return RandomForestClassifier(**size | {"max_depth": 7} | options)
    if kind == "xgboost":
        return XGBClassifier(**size, n_jobs=1, min_child_weight=0.3, **options)
    if kind == "lightgbm":
        small = {"min_child_samples": 3, "min_data_per_group": 3, "learning_rate": 0.4}
        return LGBMClassifier(**size | small | {"n_jobs": 1, "verbose": -1} | options)
    if kind == "histogram":
        return HistGradientBoostingClassifier(
            max_iter=6, max_depth=4, min_samples_leaf=3, learning_rate=0.4, **options
        )
    if kind == "ebm":
        return ebm(**options)
    if kind == "boosting":
        return GradientBoostingClassifier(**size, learning_rate=0.4, **options)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return CatBoostClassifier(**size | quiet | options)


def ebm(task="Classifier", **options):
    """A small explainable boosting machine with pair terms, which have coarser bins."""
    from interpret import glassbox

    small = {"max_bins": 16, "max_interaction_bins": 6, "interactions": 3, "outer_bags": 2}
    quick = {"max_rounds": 25, "smoothing_rounds": 5, "interaction_smoothing_rounds": 5}
    others = {"learning_rate": 0.2, "min_cat_samples": 2, "n_jobs": 1, "random_state": 0}
    return getattr(glassbox, f"ExplainableBoosting{task}")(**small | quick | others | options)


def by_type(numeric, categorical, **options):
    return make_column_transformer((numeric, NUMBERS), (categorical, LABELS), **options)


def fitted(X, y, *steps):
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(*steps).fit(X, y)


def edge_values(feature):
    """Both ends of every cell and their float32 neighbours, or every label; and missing."""
    if isinstance(feature, CategoricalFeature):
        values = list(feature.categories)
        is_text = any(isinstance(label, str) for label in values)
        values += ["unseen" if is_text else 99] * feature.accepts_other
    else:
        cuts = feature.cuts[np.abs(feature.cuts) < 1e30]
        single = cuts.astype(np.float32)
        near = [cuts, np.nextafter(cuts, np.inf), *(np.nextafter(single, s) for s in (-1e38, 1e38))]
        values = np.concatenate([*near, single, [0.0, -1.0, 5e3, -5e3]])
        values = values[(feature.lowest <= values) & (values <= feature.highest)].tolist()
    return values + [np.nan] * (1 + len(values) // 10) * feature.accepts_missing


def edge_rows(model, seed=0, fewest=400):
    random = np.random.default_rng(seed)
    columns = [edge_values(feature) for feature in model.features]
    count = max(fewest, 2 * max(map(len, columns)))
    orders = [random.permutation(count) % len(values) for values in columns]
    return model.frame([[c[at] for at in order] for c, order in zip(columns, orders, strict=True)])


def assert_same(model, source, X):
    with warnings.catch_warnings(action="ignore"):
        expected = np.ravel(source.predict(X.copy() if hasattr(X, "copy") else X))
        scores = source_scores(source, X.copy() if hasattr(X, "copy") else X)
    if is_classifier(source):
        np.testing.assert_array_equal(model.predict(X), expected)
    np.testing.assert_allclose(model.score(X), scores, rtol=0, atol=1e-12)


def source_scores(source, X):
    last = source
    while hasattr(last, "steps"):
        last = last[-1]
    if (scores := _combined_scores(source, last, X)) is not None:
        return scores
    if isinstance(last, XGBClassifier):
        return source.predict(X, output_margin=True)
    if isinstance(last, LGBMClassifier):
        return source.predict(X, raw_score=True)
    if isinstance(last, CatBoostClassifier):
        return source.predict(X, prediction_type="RawFormulaVal")
    if hasattr(source, "decision_function"):
        return source.decision_function(X)
    if not is_classifier(source):
        return source.predict(X)
    shares = source.predict_proba(X)
    return shares[:, 1] if shares.shape[1] == 2 else shares


def _combined_scores(source, last, X):
    """The scores that the manual defines for combinations, where they are not a method's."""
    if isinstance(last, FrozenEstimator):
        return source_scores(last.estimator, X)
    if isinstance(last, CalibratedClassifierCV):
        X = X if source is last else source[:-1].transform(X)
        scores = [source_scores(each.estimator, X) for each in last.calibrated_classifiers_]
        return np.mean(scores, axis=0, dtype=float)
    if isinstance(last, TransformedTargetRegressor):
        return last.regressor_.predict(X)
    if isinstance(last, IsolationForest):
        usual = 2 * (np.log(last.max_samples_ - 1) + np.euler_gamma - 1 + 1 / last.max_samples_)
        return -np.log2(-source.score_samples(X)) * usual
    return None


def conforming(source, X, hint=True):
    """The model, after comparing it with the source on `X` and at the edges of all its cells."""
    with warnings.catch_warnings(action="error"):
        model = wp.load(source, data=X if hint else None)
    assert_same(model, source, X)
    assert_same(model, source, edge_rows(model))
    return model

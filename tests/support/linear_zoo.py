"""Linear models on a small table, and the values over which a brute force tries them."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)
from sklearn.svm import LinearSVC

NUMBERS = ["income", "age", "debt"]
#: What stands for "no file" among the ages.
NO_FILE = -9


@cache
def table(gaps=False, codes=False):
    """Floats, integers, many zeros, text and truth values, and a signal from them all."""
    random, count = np.random.default_rng(3), 300
    X = pd.DataFrame(
        {
            "income": random.normal(30000, 6000, count).round(1),
            "purpose": pd.Series(random.choice(["car", "home", "zoo"], count), dtype=object),
            "age": random.integers(18, 70, count),
            "owner": random.random(count) < 0.4,
            "debt": random.normal(0, 2, count).round(1) * (random.random(count) < 0.6),
        }
    )
    signal = (X.income - 30000) / 6000 + (X.age - 44) / 20 - 0.3 * X.debt + 0.8 * X.owner
    signal += 1.5 * (X.purpose == "car") + random.normal(0, 0.7, count)
    if gaps:
        X.loc[2::7, "income"], X.loc[3::9, "debt"] = np.nan, np.nan
        signal -= 1.2 * X.income.isna()
    if codes:
        X.loc[1::6, "age"] = NO_FILE
    return X, signal.to_numpy()


def target(signal, task):
    rank = signal.argsort().argsort() / len(signal)
    return {
        "real": signal,
        "positive": np.exp(signal / 3),
        "two": (rank > 0.6).astype(int),
        "two names": np.array(["yes", "no"])[(rank > 0.6).astype(int)],
        "three": np.array(["pear", "fig", "plum"])[(rank * 3).astype(int)],
    }[task]


def steps(numeric, **options):
    labels = OneHotEncoder(handle_unknown="ignore")
    columns = (numeric, NUMBERS), (labels, ["purpose"])
    return make_column_transformer(*columns, remainder="passthrough", **options)


def scorecard(X, estimator, **options):
    process = BinningProcess(list(X), max_n_prebins=4, special_codes=[NO_FILE], **options)
    return Scorecard(process, estimator)


def _specs():
    """By name: the estimator, its task, and the options of its table."""
    logistic, gaps = lm.LogisticRegression(max_iter=500), {"gaps": True}

    def scaled(estimator, *before, **options):
        scaler = StandardScaler(with_mean=not options)
        return make_pipeline(steps(make_pipeline(*before, scaler), **options), estimator)

    yield "bare", (lm.RidgeClassifier(), "two names", {})
    yield "bare three", (lm.RidgeClassifier(), "three", {})
    yield "bare float32", (lm.RidgeClassifier(), "two", {})
    yield "bare regressor", (lm.LinearRegression(), "real", {})
    yield "scaled", (scaled(logistic), "two names", {})
    yield "scaled three", (scaled(logistic), "three", {})
    yield "sparse", (scaled(LinearSVC(), sparse_threshold=1), "two", {})
    yield "lasso", (scaled(lm.Lasso(0.3)), "real", {})
    yield "poisson", (scaled(lm.PoissonRegressor(alpha=0.01)), "positive", {})
    yield "imputed", (scaled(logistic, SimpleImputer(add_indicator=True)), "two", gaps)
    yield "imputed three", (scaled(logistic, SimpleImputer(add_indicator=True)), "three", gaps)
    yield "imputed regressor", (scaled(lm.Ridge(), SimpleImputer()), "real", gaps)
    coded = scaled(logistic, SimpleImputer(missing_values=NO_FILE, strategy="median"))
    yield "special code", (coded, "two", {"codes": True})
    yield "clipped", (make_pipeline(steps(MinMaxScaler(clip=True)), logistic), "two", {})
    curves = make_column_transformer(
        (make_pipeline(FunctionTransformer(np.log), StandardScaler()), ["income"]),
        (PowerTransformer(), ["age"]),
        (FunctionTransformer(np.square), ["debt"]),
        (OneHotEncoder(handle_unknown="ignore"), ["purpose"]),
    )
    yield "curves", (make_pipeline(curves, logistic), "two", {})
    yield "calibrated", (scaled(CalibratedClassifierCV(LinearSVC(), ensemble=False)), "two", {})
    logged = TransformedTargetRegressor(scaled(lm.Ridge()), func=np.log, inverse_func=np.exp)
    yield "logged target", (logged, "positive", {})
    tuned = FixedThresholdClassifier(scaled(logistic), threshold=0.2, pos_label=0)
    yield "threshold", (tuned, "two", {})
    bins = KBinsDiscretizer(3, strategy="uniform")
    all_binned = make_column_transformer((bins, NUMBERS), (OneHotEncoder(), ["purpose", "owner"]))
    yield "binned", (make_pipeline(all_binned, logistic), "two", {})
    yield "binned three", (make_pipeline(all_binned, logistic), "three", {})
    both = make_column_transformer(
        (bins, ["age"]), (StandardScaler(), NUMBERS), (OneHotEncoder(drop="first"), ["purpose"])
    )
    yield "binned and scaled", (make_pipeline(both, logistic), "two", {})
    marked = gaps | {"codes": True}
    yield "scorecard", (scorecard(table()[0], logistic), "two", marked)
    yield "scorecard regressor", (scorecard(table()[0], lm.Ridge()), "real", marked)


SPECS = dict(_specs())


@cache
def case(name):
    """The fitted source, its rows, and a regressor's tolerance."""
    source, task, options = SPECS[name]
    X, signal = table(**options)
    if name.startswith("bare"):
        X = X.assign(purpose=X.purpose == "car", income=X.income / 1000)
        X = X.astype(np.float32) if name.endswith("32") else X
    if name.startswith("scorecard"):
        X = X.astype({"owner": int})
    empirical = {"metric_special": "empirical"} if name.startswith("scorecard") else {}
    with warnings.catch_warnings(action="ignore"):
        source = clone(source).fit(X, target(signal, task), **empirical)
    return source, X, {"real": 2.5, "positive": 0.9}.get(task)


def tried_values(X, row, inner=3):
    """Per column: the row's own first, then the ends, some between, special codes and missing."""
    values = {}
    for name, column in X.items():
        known = column.dropna().drop_duplicates().sort_values()
        if len(known) > 3:
            places = np.linspace(0, len(known) - 1, inner + 2).astype(int)
            known = known.iloc[[*places, 1]]
        own = row[name].iloc[0]
        others = [*known.drop_duplicates(), *[np.nan] * bool(column.isna().any())]
        values[name] = [own, *(each for each in others if str(each) != str(own))]
    return values

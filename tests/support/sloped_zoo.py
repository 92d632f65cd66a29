"""Combinations whose linear members weigh numbers, on whole numbers that can be tried in full.

After fitting, the linear members get random weights and intercepts. So they disagree on signs, and
a class can hold a narrow stretch in the middle of a range.
"""

import warnings
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

import brute
import zoo
from combined_zoo import METHODS

VALUES = {"a": range(90), "b": range(-20, 50), "c": range(3)}
DOMAIN = {name: (values[0], values[-1]) for name, values in VALUES.items()}
TOLERANCE = 0.6


def scaled(final=None):
    return make_pipeline(preprocessing.StandardScaler(), final or LogisticRegression())


def curved(final=None):
    """A logarithm, a clipped number, and labels."""
    steps = make_column_transformer(
        (preprocessing.FunctionTransformer(np.log1p), ["a"]),
        (preprocessing.MinMaxScaler(clip=True), ["b"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["c"]),
    )
    return make_pipeline(steps, final or LogisticRegression())


def trees(kind, classify=True):
    return zoo.estimator(kind, classify, trees=4, depth=2).set_params(random_state=0)


def named(*members):
    return [(f"m{at}", each) for at, each in enumerate(members)]


def soft(*members, **options):
    return ensemble.VotingClassifier(named(*members), voting="soft", **options)


CLASSIFIERS = {
    "default folds": lambda: CalibratedClassifierCV(LogisticRegression()),
    "isotonic folds": lambda: CalibratedClassifierCV(scaled(), method="isotonic", cv=3),
    "folds of curves": lambda: CalibratedClassifierCV(curved(), method=METHODS[-1], cv=2),
    "folds of margins": lambda: scaled(CalibratedClassifierCV(LinearSVC(), cv=3)),
    "soft vote with trees": lambda: soft(scaled(), trees("xgboost")),
    "soft vote of all": lambda: soft(
        LogisticRegression(), curved(), trees("forest"), weights=[2, 2, 1]
    ),
    "hard vote": lambda: ensemble.VotingClassifier(named(scaled(), curved(), trees("lightgbm"))),
    "bag": lambda: ensemble.BaggingClassifier(
        LogisticRegression(), 4, bootstrap_features=True, random_state=0
    ),
    "stack": lambda: ensemble.StackingClassifier(
        named(curved(), scaled(LinearSVC()), trees("xgboost")), cv=2
    ),
    "first class": lambda: FixedThresholdClassifier(
        soft(scaled(), curved()), threshold=0.6, pos_label=0
    ),
}
REGRESSORS = {
    "mean": lambda: ensemble.VotingRegressor(
        named(scaled(Ridge()), curved(Ridge()), trees("lightgbm", False))
    ),
    "stacked regressors": lambda: ensemble.StackingRegressor(named(Ridge(), curved(Ridge())), cv=2),
    "power": lambda: TransformedTargetRegressor(
        Ridge(), transformer=preprocessing.PowerTransformer()
    ),
}
NAMES = [*CLASSIFIERS, *REGRESSORS]


@cache
def training_rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: random.choice(values, 150) for name, values in VALUES.items()})
    X.iloc[:2] = np.array([*DOMAIN.values()]).T
    return X, np.sin(X.a / 20) + X.b / 40 - X.c / 2 + random.normal(size=len(X)) / 3


@cache
def points():
    return brute.grid({name: list(each) for name, each in VALUES.items()}, training_rows()[0])


@cache
def source(name, seed=0):
    X, signal = training_rows()
    y = np.exp(signal / 2) if name in REGRESSORS else (signal > signal.median()) * 1
    with warnings.catch_warnings(action="ignore"):
        fitted = (CLASSIFIERS | REGRESSORS)[name]().fit(X, y)
    random = np.random.default_rng(seed)
    for linear, inputs in _linear_members(fitted, X):
        size = 0.5 if name in REGRESSORS else random.choice([2.0, 12.0])
        weights = size * random.normal(size=inputs.shape[1]) / inputs.std(axis=0)
        middle = inputs[random.integers(len(inputs))] @ weights
        linear.coef_ = weights.reshape(linear.coef_.shape)
        linear.intercept_ = np.reshape(0.01 - middle, np.shape(linear.intercept_))
    return fitted


def _linear_members(fitted, X):
    """Each one, with the numbers that it is given."""
    if isinstance(fitted, Pipeline):
        yield from _linear_members(fitted[-1], fitted[:-1].transform(X))
    elif hasattr(fitted, "coef_"):
        yield fitted, np.asarray(X, float)
    elif hasattr(fitted, "estimators_features_"):
        for member, columns in zip(fitted.estimators_, fitted.estimators_features_, strict=True):
            yield member, np.asarray(X, float)[:, columns]
    else:
        folds = [each.estimator for each in getattr(fitted, "calibrated_classifiers_", ())]
        wrapped = [getattr(fitted, name, None) for name in ("estimator_", "regressor_")]
        for member in [*folds, *getattr(fitted, "estimators_", ()), *wrapped]:
            yield from () if member is None else _linear_members(member, X)


def tolerance(name):
    return TOLERANCE if name in REGRESSORS else None


def table(fitted):
    """The prediction at every point, with an axis for each feature."""
    with warnings.catch_warnings(action="ignore"):
        return fitted.predict(points()).reshape([len(each) for each in VALUES.values()])


def minimal_sets(is_other, place):
    """The reasons and the contrasts of the point at a place in a table, as sets of names."""
    sets = [frozenset(each) for size in range(4) for each in combinations(VALUES, size)]

    def flips(free):
        pairs = zip(VALUES, place, strict=True)
        return is_other[tuple(slice(None) if name in free else at for name, at in pairs)].any()

    families = [s for s in sets if not flips(set(VALUES) - s)], [s for s in sets if flips(s)]
    return [{s for s in each if not any(t < s for t in each)} for each in families]

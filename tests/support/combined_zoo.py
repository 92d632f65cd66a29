"""Calibrated models, votes, bags and stacks, fitted on a space that can be tried in full."""

import warnings
from functools import cache

import numpy as np
from sklearn import calibration, ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import pipeline_zoo
import zoo

METHODS = ["sigmoid", "isotonic"] + ["temperature"] * hasattr(calibration, "_TemperatureScaling")


def member(kind, classify=True):
    if kind == "scorecard":
        final = LogisticRegression() if classify else Ridge()
        return make_pipeline(preprocessing.OneHotEncoder(handle_unknown="ignore"), final)
    if kind == "adaboost":
        return ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=5)
    if kind in ("boosting", "catboost"):
        return pipeline_zoo.final(kind)
    if kind == "votes":  # its leaves are pure, so that it ties
        return ensemble.RandomForestClassifier(4, random_state=0)
    return zoo.estimator(kind, classify, trees=5, depth=3).set_params(random_state=0)


def members(*kinds, classify=True):
    return [(f"m{at}", member(kind, classify)) for at, kind in enumerate(kinds)]


def calibrated(kind, method="sigmoid", **options):
    inner = member(kind) if isinstance(kind, str) else kind
    return CalibratedClassifierCV(inner, method=method, cv=3, **options)


def _classifiers():
    for method in METHODS:
        for kind in ("xgboost", "lightgbm", "votes"):
            yield f"{method} folds of {kind}", lambda k=kind, m=method: calibrated(k, m)
            yield (
                f"{method} single {kind}",
                lambda k=kind, m=method: calibrated(k, m, ensemble=False),
            )
    for kind in ("hist_boosting", "adaboost", "catboost", "tree", "scorecard"):
        yield f"isotonic folds of {kind}", lambda k=kind: calibrated(k, "isotonic")
    for kind in ("tree", "scorecard"):
        yield f"sigmoid single {kind}", lambda k=kind: calibrated(k, ensemble=False)

    def vote(*kinds, **options):
        return lambda: ensemble.VotingClassifier(members(*kinds), **options)

    mixed = "xgboost", "forest", "lightgbm"
    yield "soft vote", vote(*mixed, voting="soft")
    yield "soft vote weighted", vote(*mixed, "scorecard", voting="soft", weights=[2, 0.3, 0, 1])
    yield "soft vote in float32", vote("xgboost", "xgboost", voting="soft")
    yield "soft vote of forests", vote("votes", "tree", voting="soft")
    yield "hard vote", vote("xgboost", "votes", "scorecard")
    yield "hard vote tied", vote("votes", "lightgbm")
    yield "hard vote weighted", vote("votes", *mixed, weights=[0.1, 0.2, 0.3, 0.2])
    soft = vote("xgboost", "lightgbm", voting="soft")
    yield "calibrated vote", lambda: calibrated(soft(), "isotonic", ensemble=False)
    yield (
        "vote of calibrated",
        lambda: ensemble.VotingClassifier(
            [("folds", calibrated("xgboost")), ("none", "drop"), *members("forest")], voting="soft"
        ),
    )
    drawn = {"n_estimators": 4, "max_features": 3, "bootstrap_features": True, "random_state": 0}
    yield "bagged trees", lambda: ensemble.BaggingClassifier(**drawn)
    yield "bagged boosters", lambda: ensemble.BaggingClassifier(member("xgboost"), **drawn)
    yield "stack", lambda: ensemble.StackingClassifier(members(*mixed), cv=2)
    for method, kinds in ("predict", mixed), ("decision_function", ("boosting", "hist_boosting")):
        stack = ensemble.StackingClassifier(members(*kinds), cv=2, stack_method=method)
        yield f"stack of {method}", lambda stack=stack: stack
    yield (
        "threshold on folds",
        lambda: FixedThresholdClassifier(calibrated("xgboost"), threshold=0.3),
    )
    yield (
        "threshold on the first class",
        lambda: FixedThresholdClassifier(
            calibrated("lightgbm", "isotonic", ensemble=False), threshold=0.5, pos_label=0
        ),
    )
    yield (
        "isolation",
        lambda: ensemble.IsolationForest(n_estimators=6, max_features=3, random_state=0),
    )


def _regressors():
    def target(kind, **options):
        return lambda: TransformedTargetRegressor(member(kind, classify=False), **options)

    mixed = members("xgboost", "forest", "scorecard", classify=False)
    logarithm = {"func": np.log1p, "inverse_func": np.expm1}
    yield "mean", lambda: ensemble.VotingRegressor(mixed, weights=[1, 2, 0.5])
    yield (
        "mean of a logarithm",
        lambda: ensemble.VotingRegressor([("log", target("lightgbm", **logarithm)()), mixed[1]]),
    )
    yield (
        "bagged regression trees",
        lambda: ensemble.BaggingRegressor(max_features=3, random_state=0),
    )
    yield "bagged regressors", lambda: ensemble.BaggingRegressor(mixed[0][1], 3, random_state=0)
    yield "stacked regressors", lambda: ensemble.StackingRegressor(mixed, cv=2)
    yield "logarithm", target("xgboost", **logarithm)
    yield "scaled target", target("forest", transformer=preprocessing.StandardScaler())
    yield "power", target("lightgbm", transformer=preprocessing.PowerTransformer())
    yield (
        "quantiles",
        target("xgboost", transformer=preprocessing.QuantileTransformer(n_quantiles=20)),
    )


CLASSIFIERS, REGRESSORS = dict(_classifiers()), dict(_regressors())
NAMES = [*CLASSIFIERS, "frozen", "falling", *REGRESSORS]


@cache
def training_rows(seed):
    random = np.random.default_rng(seed)
    X = zoo.case("tree", seed, missing=False).X
    effects = random.normal(size=(4, 4))
    signal = effects[np.arange(4), X.to_numpy(int)].sum(axis=1) + random.normal(size=len(X)) / 2
    return X, signal


@cache
def case(name, seed=0):
    """As `zoo.case`, on four columns of four values each."""
    X, signal = training_rows(seed)
    y = np.exp(signal / 3) if name in REGRESSORS else (signal > np.median(signal)) * 1
    if name in ("frozen", "falling"):
        inner = FrozenEstimator(member("xgboost").fit(X, y if name == "frozen" else 1 - y))
        source = CalibratedClassifierCV(inner)
    else:
        source = (CLASSIFIERS | REGRESSORS)[name]()
    with warnings.catch_warnings(action="ignore"):
        source.fit(X, y)
    return zoo.Case(name, source, X, {column: [0.0, 1.0, 2.0, 3.0] for column in X})


def sets_of(space, answers):
    """The features of reasons or contrasts, as `brute` gives them."""
    return {frozenset(map(space.names.index, each.features)) for each in answers}

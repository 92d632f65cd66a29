"""Every kind of model of the two zoos, fitted on columns of awkward types."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from category_encoders import BinaryEncoder, WOEEncoder
from feature_engine.encoding import RareLabelEncoder
from feature_engine.imputation import MeanMedianImputer
from feature_engine.outliers import Winsorizer
from optbinning import BinningProcess, Scorecard
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    IsolationForest,
    StackingClassifier,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

import pipeline_zoo
import zoo
from production import Production

TOWNS = ["Köln", "東京", "Łódź", "Nice", "Bern", "Gent", "Cork", "Graz", "Oslo", "Riga"]
#: Every identity number starts with this, which no output may hold.
SECRET = "secret-"
#: Rows that are explained.
EXPLAINED = 14

BARE = [f"{kind}-{classes}" for kind in zoo.KINDS for classes in (0, 2, 3)] + [
    "catboost-2",
    "catboost-3",
    "ebm-2",
]
PIPELINES = [f"{steps}-{kind}" for steps in ("imputed", "nulls") for kind in pipeline_zoo.FINALS]
LINEAR = ["linear-0", "scorecard-2"]
NAMES = BARE + PIPELINES + LINEAR + ["nulls-logistic", "libraries-lightgbm"]
COMBINED = ["calibrated-2", "folds-2", "vote-2", "stack-2", "bag-3", "target-0", "isolation-2"]
COMBINED += ["slopes-2", "mixed-0"]  # with members that weigh numbers
COMBINED += ["calibrated-3", "folds-3"]
NAMES += [*COMBINED, "offset-xgboost"]


@dataclass(eq=False)
class Case:
    """A fitted `source`, its training rows `X`, and the `unseen` labels that it accepts."""

    source: object
    X: pd.DataFrame
    unseen: dict
    tolerance: float | None = None
    offset: str | None = None

    @property
    def estimator(self):
        """What whyproof is given. With an `offset`, the source is its use in production."""
        return self.source.estimator if self.offset else self.source

    @property
    def rows(self):
        """The rows to explain."""
        return self.X[:EXPLAINED]

    def as_in_a_file(self, rows):
        """A file has one kind of null, which is `None` if the model was trained on that."""
        rows = rows.copy()
        if "job" in rows and any(label is None for label in self.X["job"]):
            rows["job"] = pd.Series([None if pd.isna(v) else v for v in rows["job"]], dtype=object)
        return rows


def table(seed, count=300):
    """Float32, integers beyond 2^24 and 2^53, nullable integers, gaps, and a signal from all."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "grade": random.integers(1, 5, count),
            "Städte": pd.Series(random.choice(TOWNS, count), dtype=object),
            "ratio": (random.integers(0, 8, count) / 5).astype(np.float32),
            "cents": 2**24 + random.integers(0, 40, count),
            "nanos": 2**60 + random.integers(0, 9, count) * (2**38 + 1),
            "loans": pd.array(random.integers(0, 6, count), dtype="Int64"),
            "gap": random.normal(size=count).round(2),
        }
    )
    signal = 1.5 * (X.grade == 2) - 2.5 * X["Städte"].isin(TOWNS[:2]) + 1.5 * X.ratio + X.gap / 2
    signal += (X.cents - 2**24) / 25 + (X.nanos - 2**60) / 2**40 - X.loans.astype(float) / 3
    X.loc[2::9, "loans"], X.loc[1::7, "gap"] = pd.NA, np.nan
    signal += 1.5 * X.gap.isna() + random.normal(size=count) / 3
    return X, signal.to_numpy()


@cache
def case(name):
    first, second = name.split("-")
    if first == "libraries":
        return _other_libraries(second)
    if first == "offset":
        inner = case(f"imputed-{second}")
        X = inner.X.assign(margin=np.random.default_rng(0).normal(size=len(inner.X)) / 2)
        source = Production(clone(inner.source), "margin").fit(X, inner.source.predict(inner.X))
        return Case(source, X, inner.unseen, offset="margin")
    if name in COMBINED:
        return _combined(first, int(second))
    if name in LINEAR:
        return _linear(first, int(second))
    return _bare(first, int(second)) if name in BARE else _pipeline(first, second)


def _labels(signal, classes, kind):
    position = signal.argsort().argsort() * classes // len(signal)
    names = [0, 1, 2] if kind == "xgboost" else [7, 3, 5] if classes > 2 else ["nein", "sí"]
    return np.array(names)[position]


def _bare(kind, classes):
    X, signal = table(seed=classes)
    y, unseen = _labels(signal, classes, kind) if classes else signal, {}
    if kind in ("lightgbm", "hist_boosting", "catboost", "ebm"):
        X.loc[3::11, "gap"], X.loc[5::31, "gap"] = np.inf, -np.inf
        unseen = {"Städte": ["Wien"], "grade": [9]}
    if kind == "ebm":
        X = X.astype({"grade": "category"}).assign(even=X["cents"] % 2 == 0)
        X.loc[4::13, "Städte"] = np.nan
        return Case(pipeline_zoo.fitted(X, y, pipeline_zoo.ebm())[0], X, unseen)
    if kind == "catboost":
        X["loans"] = X["loans"].astype(float)
        # Two classes get one-hot splits, and three get target statistics of several columns.
        labels = {"one_hot_max_size": 20 if classes == 2 else 2, "max_ctr_complexity": 4}
        source = pipeline_zoo.final(kind, cat_features=list(unseen), model_size_reg=0, **labels)
        return Case(source.fit(X, y), X, unseen)
    if kind in ("xgboost", "lightgbm", "hist_boosting"):
        X = X.astype({"grade": "category", "Städte": "category"})
        X.loc[4::13, "Städte"] = np.nan
    else:
        X["Städte"] = X["Städte"].isin(TOWNS[:2])
    source = zoo.estimator(kind, bool(classes), trees=6, depth=4).set_params(random_state=0)
    return Case(source.fit(X, y), X, unseen, None if classes else 0.5)


def _combined(kind, classes):
    """Estimators of the other cases as members: with categories, and in or behind a Pipeline."""
    if kind == "calibrated":
        inner = case("lightgbm-2" if classes == 2 else "xgboost-3")
        source = CalibratedClassifierCV(FrozenEstimator(inner.source), method="isotonic")
    elif kind == "folds":
        inner = case("nulls-xgboost" if classes == 2 else "lightgbm-3")
        source = CalibratedClassifierCV(clone(inner.source), cv=2)
    elif kind == "slopes":
        inner = case("nulls-logistic")
        source = CalibratedClassifierCV(clone(inner.source), cv=2)
    elif kind == "mixed":
        inner = case("linear-0")
        source = VotingRegressor([("ridge", Ridge()), ("trees", clone(case("forest-0").source))])
    elif kind == "vote":
        inner = case("imputed-forest")
        voters = [(name, pipeline_zoo.final(name)) for name in ("xgboost", "forest")]
        source = make_pipeline(clone(inner.source[0]), VotingClassifier(voters, voting="soft"))
    elif kind == "stack":
        inner = case("lightgbm-2")
        stacked = [
            (name, clone(case(f"{name}-2").source)) for name in ("lightgbm", "hist_boosting")
        ]
        source = StackingClassifier(stacked, cv=2)
    elif kind == "target":
        inner = case("xgboost-0")
        source = TransformedTargetRegressor(
            clone(inner.source), func=np.arcsinh, inverse_func=np.sinh, check_inverse=False
        )
    else:
        inner = case(f"forest-{classes}")
        drawn = {"n_estimators": 6, "max_features": 5, "random_state": 0}
        source = (BaggingClassifier if kind == "bag" else IsolationForest)(**drawn)
    X = inner.X.astype({"loans": float}) if kind in ("bag", "isolation") else inner.X
    if kind == "stack":  # its members' cuts are one float64 apart, and a change can end there
        X = X.astype({"ratio": float})
    y = inner.source.predict(inner.X)
    y[::7] = y[::-7][: len(y[::7])]  # noise, for a calibrator to have something to fit
    source.fit(X, y)
    return Case(source, X, inner.unseen, inner.tolerance)


def _linear(kind, classes):
    X, signal = table(seed=classes)
    y = _labels(signal, classes, "xgboost") if classes else signal
    if kind == "scorecard":
        X = X.drop(columns="nanos").astype({"loans": float})
        card = Scorecard(BinningProcess(list(X), max_n_prebins=5), LogisticRegression())
        return Case(card.fit(X, y), X, {"Städte": ["Wien"]})
    X = X.assign(Städte=X["Städte"].isin(TOWNS[:2])).drop(columns="nanos").fillna(0)
    return Case(Ridge().fit(X, y), X, {}, 0.5)


def _other_libraries(kind):
    """Functions, and the steps of category_encoders and feature-engine."""
    X, signal = table(seed=5)
    X["passport"] = [f"{SECRET}{n}" for n in X.index]
    columns = make_column_transformer(
        (PowerTransformer(), ["ratio"]),
        (FunctionTransformer(np.log1p), ["cents", "nanos"]),
        (QuantileTransformer(n_quantiles=20, output_distribution="normal"), ["loans"]),
        (make_pipeline(MeanMedianImputer(), Winsorizer(tail="both", fold=1)), ["gap"]),
        (WOEEncoder(cols=["grade"]), ["grade"]),
        (make_pipeline(RareLabelEncoder(0.09, 2), BinaryEncoder()), ["Städte"]),
    )
    source = pipeline_zoo.fitted(
        X, _labels(signal, 2, "xgboost"), columns, pipeline_zoo.final(kind)
    )
    return Case(source, X, {"Städte": ["Wien"], "grade": [9]})


def _pipeline(steps, kind):
    """Float32 is scaled on its own, and the identity numbers are dropped."""
    X, signal = table(seed=len(kind))
    job = np.random.default_rng(0).choice(["cook", "pilot", "gap"], len(X)).astype(object)
    signal = signal + (job == "cook") - 2.0 * (job == "gap")
    job[job == "gap"] = np.nan
    if steps == "nulls":
        job[::5], signal[::5] = None, signal[::5] + 2
        labels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    else:
        labels = make_pipeline(
            SimpleImputer(strategy="constant", fill_value="?"),
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        )
    X = X.assign(job=pd.Series(job, dtype=object), passport=[f"{SECRET}{n}" for n in X.index])
    columns = make_column_transformer(
        (StandardScaler(), ["ratio"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["cents", "nanos", "loans", "gap"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["grade"]),
        (labels, ["Städte", "job"]),
    )
    final = LogisticRegression() if kind == "logistic" else pipeline_zoo.final(kind)
    source = pipeline_zoo.fitted(X, _labels(signal, 2, kind), columns, final)
    return Case(source, X, {"Städte": ["Wien"], "job": ["poet"], "grade": [9]})

"""Time one reason for each further kind of model, against tuned XGBoost on the same data.

    python benchmarks/model_kinds.py [--rows N] [--data NAME] [NAME ...]

Every model has its library's default size. Each explains the same unseen rows with a prepared
explainer, and its answers are first checked against the source's own predictor. The ratio is its
median time for one reason over that of tuned XGBoost.
"""

import argparse
import statistics
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import harness  # isort: skip
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, Pool
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from xgboost import XGBClassifier

import whyproof as wp
from workloads import MODELS, TUNED, data_set

DATA_SETS = ("german_credit", "adult")
#: Rows whose reasons are checked, and rows whose attribution is timed.
CHECKED_ROWS, ATTRIBUTED_ROWS = 3, 200
#: Rows whose attribution is compared with CatBoost's own.
MANY_ROWS = 10_000


@dataclass(frozen=True)
class Kind:
    """A line of the table: `make` gives the unfitted model for the training rows.

    Text columns reach it as pandas categories, or as "text" or as "codes". The ratio should stay
    under `target`. `domain` is the explainer's.
    """

    make: Callable[[pd.DataFrame], Any]
    target: float | None = None
    labels: str = "category"
    domain: str | None = None


def xgboost(**settings: Any) -> XGBClassifier:
    """On one thread, with native categories."""
    return XGBClassifier(enable_categorical=True, n_jobs=1, random_state=0, **settings)


def lightgbm() -> LGBMClassifier:
    """On one thread."""
    return LGBMClassifier(n_jobs=1, verbose=-1, random_state=0)


def catboost(X: pd.DataFrame) -> CatBoostClassifier:
    """On one thread, with the target statistics that it gives labels by default."""
    labels = list(X.select_dtypes(exclude="number"))
    quiet = {"verbose": 0, "allow_writing_files": False}
    return CatBoostClassifier(cat_features=labels, thread_count=1, random_state=0, **quiet)


def calibrated(model: Any, method: str, folds: bool, target: float) -> Kind:
    """One calibrated model, or the default mean of five."""
    return Kind(lambda X: CalibratedClassifierCV(model, method=method, ensemble=folds), target)


def scorecard(X: pd.DataFrame) -> Any:
    """Logistic regression on the weights of evidence of optbinning's default bins."""
    from optbinning import BinningProcess, Scorecard

    return Scorecard(BinningProcess(list(X)), LogisticRegression(max_iter=1000))


def logistic(X: pd.DataFrame) -> Any:
    """On scaled numbers and one-hot labels."""
    numbers = list(X.select_dtypes("number"))
    labels = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((StandardScaler(), numbers), remainder=labels)
    return make_pipeline(columns, LogisticRegression(max_iter=1000))


def logistic_folds(X: pd.DataFrame) -> Any:
    """Its default calibration, in which each of five folds has its own scaler and weights."""
    return CalibratedClassifierCV(logistic(X))


def boosting_machine(X: pd.DataFrame) -> Any:
    """With 4 outer bags for 14. They are averaged into the same terms, of the same size."""
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(outer_bags=4, n_jobs=1, random_state=0)


def behind_steps(X: pd.DataFrame) -> Any:
    """Tuned XGBoost on power-transformed numbers and category_encoders' target encoding."""
    from category_encoders import TargetEncoder

    numbers = list(X.select_dtypes("number"))
    columns = make_column_transformer((PowerTransformer(), numbers), remainder=TargetEncoder())
    return make_pipeline(columns, xgboost(**TUNED))


def three_members() -> list[tuple[str, Any]]:
    """Boosters of three libraries."""
    histogram = ensemble.HistGradientBoostingClassifier(random_state=0)
    return [("xgboost", xgboost()), ("lightgbm", lightgbm()), ("histogram", histogram)]


ANCHOR = "tuned-xgboost"

KINDS = {
    ANCHOR: Kind(lambda X: xgboost(**TUNED)),
    "default-xgboost": Kind(lambda X: xgboost()),
    "default-lightgbm": Kind(lambda X: lightgbm()),
    "default-catboost": Kind(catboost, 30),
    "calibrated-sigmoid-lightgbm": calibrated(lightgbm(), "sigmoid", False, 3),
    "calibrated-isotonic-xgboost": calibrated(xgboost(), "isotonic", False, 3),
    "calibrated-temperature-lightgbm": calibrated(lightgbm(), "temperature", False, 3),
    "folds-sigmoid-lightgbm": calibrated(lightgbm(), "sigmoid", True, 30),
    "folds-isotonic-lightgbm": calibrated(lightgbm(), "isotonic", True, 30),
    "folds-sigmoid-xgboost": calibrated(xgboost(), "sigmoid", True, 30),
    "folds-isotonic-xgboost": calibrated(xgboost(), "isotonic", True, 30),
    "scorecard": Kind(scorecard, 3, "text"),
    "logistic": Kind(logistic, 3, "text", domain="data"),
    "logistic-unbounded": Kind(logistic, 3, "text"),
    "folds-logistic": Kind(logistic_folds, 30, "text", domain="data"),
    "folds-logistic-unbounded": Kind(logistic_folds, 30, "text"),
    "ebm": Kind(boosting_machine, 3),
    "power-and-encoder-xgboost": Kind(behind_steps, labels="text"),
    "soft-voting": Kind(lambda X: ensemble.VotingClassifier(three_members(), voting="soft")),
    "hard-voting": Kind(lambda X: ensemble.VotingClassifier(three_members())),
    "stacking": Kind(lambda X: ensemble.StackingClassifier(three_members())),
    "bagging": Kind(lambda X: ensemble.BaggingClassifier(random_state=0), labels="codes"),
    "isolation-forest": Kind(lambda X: ensemble.IsolationForest(random_state=0), labels="codes"),
}


@cache
def split(data: str, labels: str) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Training rows, unseen rows, and the training target as 0 and 1."""
    table = pd.read_csv(harness.DATA / f"{data}.csv")
    X, y = table.iloc[:, :-1].copy(), table.iloc[:, -1].astype("category").cat.codes.astype(int)
    X.columns = data_set(data)[0].columns
    for name in X.select_dtypes(exclude="number"):
        text = X[name].fillna("unknown").astype(object)
        forms = {"text": text, "category": text.astype("category")}
        X[name] = forms["category"].cat.codes if labels == "codes" else forms[labels]
    train, test, train_y, _ = train_test_split(X, y, test_size=0.2, random_state=0)
    return train, test, train_y


@MODELS.cache(ignore=["model"])
def _fit(model: Any, data: str, labels: str, _description: object) -> Any:
    train, _, y = split(data, labels)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(train, y)


def fitted(data: str, name: str) -> Any:
    """A kind's model, which is kept on disk for each version of scikit-learn."""
    kind = KINDS[name]
    model = kind.make(split(data, kind.labels)[0])
    return _fit(model, data, kind.labels, (name, repr(model), __import__("sklearn").__version__))


def check(source: Any, explainer: wp.Explainer, rows: pd.DataFrame, others: pd.DataFrame) -> None:
    """Predictions are the source's, a reason forces them, and no feature of it can be left out."""
    assert (explainer.model.predict(others) == np.ravel(source.predict(others))).all()
    for at in range(min(len(rows), CHECKED_ROWS)):
        row, mixed = rows.iloc[[at]], others.copy()
        reason = explainer.why(row)
        for name in reason.features:
            mixed[name] = row[name].array.repeat(len(mixed))
        assert (np.ravel(source.predict(mixed)) == reason.prediction).all()
        if reason.minimal and reason.features:
            example = explainer.counterexample(row, reason.features[1:])
            assert np.ravel(source.predict(example))[0] != reason.prediction


@cache
def measure(data: str, name: str, count: int) -> tuple[float, list[str]]:
    """The median seconds for one reason, and the other cells of the kind's line."""
    source, (train, test, _) = fitted(data, name), split(data, KINDS[name].labels)
    loading, explainer = harness.timed(
        lambda: wp.Explainer(source, train, domain=KINDS[name].domain, n_jobs=1)
    )
    rows, some = test[:count], test[:ATTRIBUTED_ROWS]
    check(source, explainer, rows, some)
    runs = [harness.timed(partial(explainer.why, rows.iloc[[at]])) for at in range(len(rows))]
    seconds, minimal = [each for each, _ in runs], sum(reason.minimal for _, reason in runs)
    # A score that is no sum of leaves is sampled, and takes as long for one row as others for all.
    is_sampled = explainer.attribute(some[:1]).standard_errors is not None
    some = some[:1] if is_sampled or explainer.model.of_score is None else some
    attributing, _ = harness.timed(lambda: explainer.attribute(some))
    times = max(seconds), loading, attributing / len(some)
    return statistics.median(seconds), [f"{minimal} of {len(rows)}", *map(harness.duration, times)]


def against_catboost(data: str) -> None:
    """Print the time for the values of `MANY_ROWS`, against CatBoost's own.

    Its values differ from ours where a split joins columns, so the check is that both have the same
    base value and add up to the same score.
    """
    source, (train, test, _) = fitted(data, "default-catboost"), split(data, "category")
    rows = pd.concat([test, train]).iloc[np.arange(MANY_ROWS) % (len(test) + len(train))]

    def own() -> Any:
        pool = Pool(rows, cat_features=source.get_cat_feature_indices(), thread_count=1)
        return source.get_feature_importance(pool, type="ShapValues", thread_count=1)

    theirs, values = harness.median_time(own)
    loading, first = [], []
    for _ in range(3):
        seconds, explainer = harness.timed(lambda: wp.Explainer(source, train, n_jobs=1))
        loading.append(seconds)
        seconds, ours = harness.timed(partial(explainer.attribute, rows))
        first.append(seconds)
    assert np.allclose(ours.base_values, values[:, -1], rtol=0, atol=1e-9)
    assert np.allclose(ours.values.sum(axis=1), values[:, :-1].sum(axis=1), rtol=0, atol=1e-9)
    harness.print_header(f"{data}, {MANY_ROWS:,} rows", "Time", "CatBoost's", "Ratio", "Target")
    for name, times in (
        ("A new explainer's first call", first),
        ("With loading", np.add(first, loading)),
    ):
        ratio = theirs / float(statistics.median(times))
        cells = map(harness.duration, (statistics.median(times), theirs))
        harness.print_row(name, *cells, f"{ratio:.2g}x", "3x" + ", missed" * (ratio < 3))


def main() -> None:
    """Print a table for each data set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30, help="unseen rows to explain")
    parser.add_argument("--data", choices=DATA_SETS, help="default: both")
    harness.add_selection(parser, KINDS)
    options = parser.parse_args()
    harness.print_machine(["whyproof", "sklearn", "xgboost", "lightgbm", "catboost"])
    for data in [options.data] if options.data else DATA_SETS:
        further = "Minimal", "Slowest", "Loading", "Attribution of a row"
        harness.print_header(data, "One reason", "Ratio", "Target", *further)
        for name in dict.fromkeys([ANCHOR, *harness.selected(options.names, KINDS)]):
            median, cells = measure(data, name, options.rows)
            ratio, target = median / measure(data, ANCHOR, options.rows)[0], KINDS[name].target
            verdict = "" if target is None else f"{target:g}x" + ", missed" * (ratio >= target)
            harness.print_row(name, harness.duration(median), f"{ratio:.3g}x", verdict, *cells)
        if "default-catboost" in harness.selected(options.names, KINDS):
            against_catboost(data)


if __name__ == "__main__":
    main()

"""The data sets and fitted models that the benchmarks share."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from harness import CHECKOUT, DATA

# isort: split
import joblib
import pandas as pd
from sklearn import datasets, ensemble
from sklearn.model_selection import train_test_split

MODELS = joblib.Memory(CHECKOUT / ".benchmark-models", verbose=0)

REGRESSION = {"california"}
#: The settings of XGBoost that are called tuned.
TUNED = {
    "n_estimators": 300,
    "max_depth": 4,
    "learning_rate": 0.05,
    "subsample": 0.8,
    "colsample_bytree": 0.8,
}
PACKAGES = {
    "xgboost": "xgboost",
    "lightgbm": "lightgbm",
    "catboost": "catboost",
    "forest": "sklearn",
}


@dataclass(frozen=True, eq=False)
class Workload:
    """A model, the rows that it was trained on, and rows that it has not seen."""

    model: Any
    train: pd.DataFrame
    test: pd.DataFrame


@cache
def data_set(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Features and target, all as numbers without gaps, so that every peer takes them.

    Text becomes its rank among the column's labels, and an empty cell becomes -1. The names are
    breast_cancer, digits, wide (1,000 made-up features), and the CSV files in `DATA`.
    """
    if name in ("breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    elif name == "wide":
        values, labels = datasets.make_classification(5000, 1000, n_informative=50, random_state=0)
        X, y = pd.DataFrame(values).add_prefix("f"), pd.Series(labels)
    else:
        table = pd.read_csv(DATA / f"{name}.csv")
        for column in table.select_dtypes(exclude="number"):
            table[column] = table[column].astype("category").cat.codes
        X, y = table.iloc[:, :-1], table.iloc[:, -1]
    names = X.columns.str.replace(r"\W", lambda match: f"_{ord(match[0])}_", regex=True)
    return X.astype(float).set_axis(names, axis=1), y


def workload(data: str, library: str, **settings: Any) -> Workload:
    """A model of one of `PACKAGES` with default settings but for `settings`, on one thread."""
    X, y = data_set(data)
    train, test, train_y, _ = train_test_split(X, y, test_size=0.2, random_state=0)
    release = __import__(PACKAGES[library]).__version__, version("scikit-learn")
    model = _fit(library, data in REGRESSION, settings, train, train_y, release)
    return Workload(model, train, test)


def with_categories(data: str, shuffled: bool = False, **settings: Any) -> Workload:
    """XGBoost on a CSV file's own categories. Unless `shuffled`, its first 100 rows are unseen."""
    import xgboost

    X, y = data_set(data)
    texts = pd.read_csv(DATA / f"{data}.csv").iloc[:, :-1].set_axis(X.columns, axis=1)
    X = X.assign(**texts.select_dtypes(exclude="number").astype("category"))
    model = xgboost.XGBClassifier(enable_categorical=True, n_jobs=1, random_state=0, **settings)
    if shuffled:
        train, test, train_y, _ = train_test_split(X, y, test_size=0.2, random_state=0)
        return Workload(model.fit(train, train_y), train, test)
    return Workload(model.fit(X[100:], y[100:]), X[100:], X[:100])


@MODELS.cache
def _fit(
    library: str, regress: bool, settings: dict[str, Any], X: Any, y: Any, _release: object
) -> Any:
    task = "Regressor" if regress else "Classifier"
    module = ensemble if library == "forest" else __import__(library)
    family, quiet = {
        "xgboost": ("XGB", {"n_jobs": 1}),
        "lightgbm": ("LGBM", {"n_jobs": 1, "verbose": -1}),
        "catboost": ("CatBoost", {"thread_count": 1, "verbose": 0, "allow_writing_files": False}),
        "forest": ("RandomForest", {}),
    }[library]
    return getattr(module, family + task)(random_state=0, **quiet, **settings).fit(X, y)

"""Recourse against a brute force over the source's own predictor."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

import brute
import tried_in_full
import whyproof as wp
import zoo
from brute_recourse import Changes, check_options, random_arguments

TOLERANCE = 0.8
#: Random requests for each model.
REQUESTS = 20
VALUES = {
    "late": list(range(6)),
    "open": list(range(8)),
    "total": list(range(10)),
    "job": ["cook", "nurse", "pilot"],
    "years": [0.0, 1.0, 2.0, 3.0, np.nan],
}


@cache
def accounts():
    """Whole numbers with late <= open <= total, a category and a column with gaps."""
    random, count = np.random.default_rng(0), 240
    late, opened, total = np.sort(random.integers(0, 10, (3, count)), axis=0)
    X = pd.DataFrame({"late": late.clip(0, 5), "open": opened.clip(0, 7), "total": total})
    X["job"] = pd.Categorical(random.choice(VALUES["job"], count))
    X["years"] = random.choice(VALUES["years"], count)
    signal = 0.9 * X.late - 0.7 * X.open + 0.5 * X.total + (X.job == "cook") - X.years.fillna(1) / 2
    return X, (signal + np.sin(X.open * X.total) + random.normal(size=count) / 2).to_numpy()


@cache
def fitted(kind, classes):
    X, signal = accounts()
    y = signal.argsort().argsort() * classes // len(X) if classes else signal
    if kind in ("xgboost", "lightgbm"):
        source = zoo.estimator(kind, bool(classes), trees=12, depth=4).set_params(random_state=0)
    else:
        X = X if kind in zoo.KINDS else X.fillna({"years": 1.0})
        numbers = {
            "linear": StandardScaler(),
            "binned": KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform"),
        }.get(kind, "passthrough")
        final = LogisticRegression() if classes else Ridge()
        if kind in zoo.KINDS:
            final = zoo.estimator(kind, bool(classes), trees=6, depth=4).set_params(random_state=0)
        labels = OneHotEncoder(sparse_output=False), ["job"]
        source = make_pipeline(make_column_transformer(labels, remainder=numbers), final)
    values = VALUES | ({} if X.years.hasnans else {"years": VALUES["years"][:-1]})
    return source.fit(X, y), X, brute.Space(source.predict, values, like=X)


def check_requests(explainer, space, data, predict, requests, tolerance=None):
    random, outcomes = np.random.default_rng(1), set()
    numbers = Changes(space.points, data.iloc[0], data).numbers
    classes = np.unique(space.predictions) if tolerance is None else ()
    for _ in range(requests):
        # Rows of the data keep its orders, and other points need not.
        rows = data if random.random() < 0.7 else space.points
        row = rows.iloc[[random.integers(len(rows))]]
        arguments, own = random_arguments(random, list(data), numbers), predict(row)[0]
        if tolerance is None:
            others = [each for each in classes.tolist() if each != own]
            target = random.choice([None, *others])
            is_wanted = space.predictions != own if target is None else space.predictions == target
        else:
            target, moves = random.choice([None, "higher", "lower"]), space.predictions - own
            is_wanted = {None: abs(moves), "higher": moves, "lower": -moves}[target] > tolerance
        options = explainer.recourse(row, target=target, **arguments)
        check_options(options, Changes(space.points, row.iloc[0], data), is_wanted, **arguments)
        for option in options:
            assert option.prediction == pytest.approx(predict(option.example)[0])
        outcomes.add(min(len(options), 2))
    return outcomes


@pytest.mark.parametrize(
    ("kind", "classes"),
    [
        *[("xgboost", 2), ("xgboost", 3), ("lightgbm", 0), ("tree", 2), ("tree", 3)],
        *[("forest", 2), ("extra_trees", 3), ("hist_boosting", 2), ("binned", 2)],
        *[("linear", 2), ("linear", 3), ("linear", 0)],
    ],
)
def test_options_are_the_nearest_under_every_kind_of_constraint(kind, classes):
    source, X, space = fitted(kind, classes)
    tolerance = None if classes else TOLERANCE
    explainer = wp.Explainer(source, X, tolerance=tolerance, time_limit=None)
    assert check_requests(explainer, space, X, source.predict, REQUESTS, tolerance) == {0, 1, 2}


@pytest.mark.parametrize("name", ["diagram 0", "free 2", "forest, tied votes"])
def test_diagrams_and_listed_domains(name):
    setting = tried_in_full.build(name)
    points = setting.space.points
    data = points.sample(60, replace=True, random_state=0)
    data = data if "forest" in name else data.astype(object)
    explainer = wp.Explainer(setting.explainer.model, data, domain=setting.values)
    assert 2 in check_requests(explainer, setting.space, data, setting.predict, REQUESTS)

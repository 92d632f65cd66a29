"""Small CatBoost models whose target statistics join columns, and `TreePath` by its definition."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost as cb
import numpy as np
import pandas as pd

import brute

#: Every value of each column. Two labels make `d` one-hot, and `b` = "p" never meets `c` = 50.
VALUES = {
    "a": [0.0, 1.0, 2.0, np.nan],
    "b": [*"pqrs"],
    "c": [10, 20, 30, 40, 50],
    "d": ["no", "yes"],
}
UNSEEN = {"b": "unseen", "c": 60, "d": "perhaps"}
LABELS = list(UNSEEN)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


@cache
def table(count=600):
    """Rows, and a signal made of the effects of pairs and triples of columns."""
    rng = np.random.default_rng(0)
    a, b, c, d = (rng.integers(0, len(values), count) for values in VALUES.values())
    c[(b == 0) & (c == 4)] = 0
    X = pd.DataFrame(
        {name: np.array(VALUES[name])[at] for name, at in zip(VALUES, (a, b, c, d), strict=True)}
    )
    signal = rng.normal(size=(4, 5))[b, c] + rng.normal(size=(4, 4))[a, b] + a / 2 + c / 3
    signal += rng.normal(size=(5, 2))[c, d] + rng.normal(size=(4, 4, 5))[a, b, c] / 2 + d
    return X, signal + rng.normal(size=count) / 3


def target(classes):
    signal = table()[1]
    return signal.argsort().argsort() * classes // len(signal) if classes else signal


def estimator(classes=2, **options):
    """CatBoost joins columns by default only from 200 trees on, so this asks for it."""
    kind = cb.CatBoostClassifier if classes else cb.CatBoostRegressor
    size = {"iterations": 12, "depth": 5, "learning_rate": 0.5, "max_ctr_complexity": 4}
    return kind(**QUIET | size | {"cat_features": LABELS, "model_size_reg": 0} | options)


@cache
def fitted(classes=2, **options):
    return estimator(classes, **options).fit(table()[0], target(classes))


def score(source, rows):
    return source.predict(rows, prediction_type="RawFormulaVal")


def document(source):
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        source.save_model(str(path), format="json")
        return json.loads(path.read_bytes())


def every_row():
    """All combinations, also of unseen labels, with numbers on both sides of each border."""
    borders = np.float32([0.5, 1.5, -3.4028235e38, 3.4028235e38])
    numbers = [*borders, *np.nextafter(borders[:3], np.float32(np.inf)), np.nan, np.inf, -np.inf]
    labels = {name: [*VALUES[name], label] for name, label in UNSEEN.items()}
    return brute.grid({"a": np.array(numbers, dtype=float), **labels})


def split_columns(source):
    """Per tree and split: the columns that it is computed from."""
    stored = document(source)
    info = stored["features_info"]
    numeric, labelled = info.get("float_features", []), info["categorical_features"]

    def column(each):
        if "float_feature_index" in each:
            return numeric[each["float_feature_index"]]["flat_feature_index"]
        return labelled[each["cat_feature_index"]]["flat_feature_index"]

    listed = [{each["flat_feature_index"]} for each in numeric for _ in each["borders"] or ()]
    listed += [{each["flat_feature_index"]} for each in labelled for _ in each.get("values", ())]
    listed += [set(map(column, ctr["elements"])) for ctr in info["ctrs"] for _ in ctr["borders"]]
    trees = stored["oblivious_trees"]
    return [[listed[split["split_index"]] for split in tree["splits"] or ()] for tree in trees]


def tree_path_game(source, row):
    """A split is followed if all its columns are known, and else averaged by training weight."""
    stored, reads = document(source), split_columns(source)
    scale, bias = stored["scale_and_bias"]
    leaves = source.calc_leaf_indexes(row)[0]

    def expect(values, weights, splits, leaf, known):
        if not splits:
            return values[0]
        half, (*others, last) = len(values) // 2, splits
        low = expect(values[:half], weights[:half], others, leaf % half, known)
        high = expect(values[half:], weights[half:], others, leaf % half, known)
        if last <= known:
            return high if leaf >= half else low
        share = sum(weights[:half]) / sum(weights) if sum(weights) else 0.5
        return share * low + (1 - share) * high

    def game(known):
        total = 0
        for tree, splits, leaf in zip(stored["oblivious_trees"], reads, leaves, strict=True):
            values = np.reshape(tree["leaf_values"], (-1, len(bias)))
            total = total + expect(values, tree["leaf_weights"], splits, leaf, known)
        return (scale * total + bias).squeeze()

    return game

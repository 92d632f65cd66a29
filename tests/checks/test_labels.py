"""Claims about columns that a model takes as labels, some of which it does not know."""

import math

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp

X = pd.DataFrame({"k": [0, 1, 2, 6] * 50, "x": np.arange(200) % 3})
Y = (X.k >= 3).astype(int)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


def one_hot(unknown="ignore"):
    encoder = OneHotEncoder(handle_unknown=unknown)
    steps = make_column_transformer((encoder, ["k"]), remainder="passthrough")
    return make_pipeline(steps, DecisionTreeClassifier(random_state=0))


KINDS = {
    "numbers": DecisionTreeClassifier,
    "one-hot": one_hot,
    "catboost": lambda: CatBoostClassifier(20, learning_rate=0.5, cat_features=["k"], **QUIET),
    "histograms": lambda: HistGradientBoostingClassifier(max_iter=20, categorical_features=["k"]),
}


@pytest.mark.parametrize(
    ("unknown", "limit", "expected"),
    [
        ("ignore", (0.5, 8), "one of 1, 2, 3, 4, 5, 6, 7, 8"),
        ("ignore", (2, math.inf), "one of 2, 3, 5, 6, 7"),
        ("ignore", (6, 10**9), "one of 6, 7, 1000000000"),
        ("error", (1, 10), "one of 1, 2, 6"),
    ],
)
def test_a_range_holds_the_unknown_labels_that_the_model_takes(unknown, limit, expected):
    assert wp.Explainer(one_hot(unknown).fit(X, Y), X, domain={"k": limit}).domain["k"] == expected


@pytest.mark.parametrize("scale", [1, 1.0, 0.25])
@pytest.mark.parametrize("high", [10, math.inf])
def test_a_rule_that_fails_only_at_an_unknown_label_is_refuted(scale, high):
    rows = X.assign(k=X.k * scale)
    source = one_hot().fit(rows, Y)
    explainer = wp.Explainer(source, rows, domain={"k": (0, high)})
    check = explainer.check_rule({"k": (3 * scale, high)}, 1)
    assert check.holds is False
    assert source.predict(check.example).tolist() == [0]


def test_unknown_labels_have_no_place_in_an_order():
    explainer = wp.Explainer(one_hot().fit(X, Y), X, domain={"k": (0, 7)})
    with pytest.raises(wp.WhyproofError, match="takes 3, 4, 5, 7 in 'k' for one category"):
        explainer.check_monotone("k")


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("second", KINDS)
def test_numbers_and_labels_agree_as_their_predictors_do(first, second):
    for y, other_y in (Y, Y), (X.x % 2, Y), (X.x % 2, X.x % 2):
        one, other = KINDS[first]().fit(X, y), KINDS[second]().fit(X, other_y)
        for values, limit in ([0, 1, 2, 6],) * 2, (range(9), (0, 8)), (range(9), [*range(9)]):
            grid = pd.DataFrame([(k, x) for k in values for x in range(3)], columns=X.columns)
            check = wp.Explainer(one, X, domain={"k": limit, "x": (0, 2)}).check_agrees(other)
            assert check.holds is bool((one.predict(grid) == other.predict(grid)).all())
            assert check.in_data == (one.predict(X) != other.predict(X)).sum()
            assert check or one.predict(check.example) != other.predict(check.example)


def test_numbers_between_labels_are_named_or_refused():
    tree, strict = DecisionTreeClassifier().fit(X, Y), one_hot("error").fit(X, Y)
    check = wp.Explainer(strict, X).check_agrees(tree)
    assert check
    assert "also takes values in 'k'" in check.notes[0]
    with pytest.raises(wp.WhyproofError, match="refuses 3 in column 'k'"):
        wp.Explainer(tree, X, domain="data").check_agrees(strict)
    with pytest.raises(wp.WhyproofError, match="list its values in the domain"):
        wp.Explainer(tree, X).check_agrees(strict)


@pytest.mark.parametrize("kind", ["catboost", "one-hot"])
def test_the_other_models_labels_are_among_those_that_a_file_does_not_know(kind, tmp_path):
    rows = X.assign(k=X.k.map({0: "clerk", 1: "nurse", 2: "cook", 6: "pilot"}))
    blind = CatBoostClassifier(20, cat_features=["k"], ignored_features=["k"], **QUIET)
    blind.fit(rows, X.x % 2).save_model(tmp_path / "blind.cbm")
    other = KINDS[kind]().fit(rows, X.x % 2 | Y)
    check = wp.Explainer(tmp_path / "blind.cbm", domain={"x": [0, 1, 2]}).check_agrees(other)
    assert check.holds is False
    assert blind.predict(check.example) != other.predict(check.example)

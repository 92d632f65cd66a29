"""Recourse says when a change goes against the trend of the data, and how to rule that out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyproof as wp


@pytest.mark.parametrize("kind", ["two classes", "three classes", "regression"])
@pytest.mark.parametrize(
    ("sign", "words"), [(1, ("rises", "lower", "down")), (-1, ("falls", "higher", "up"))]
)
def test_a_move_onto_a_wiggle_is_flagged_with_its_remedy(kind, sign, words):
    amounts = np.arange(100).repeat(6)
    X = pd.DataFrame({"amount": sign * amounts})
    y = ((amounts >= 50) & (amounts != 80)) + 2 * (amounts > 95) * (kind == "three classes")
    is_number = kind == "regression"
    model = (DecisionTreeRegressor if is_number else DecisionTreeClassifier)().fit(X, y)
    explainer, row = wp.Explainer(model, X, tolerance=0.5 if is_number else None), [sign * 78]
    options = explainer.recourse(row)
    assert options[0].changes == {"amount": (sign * 78, sign * 80)}
    assert options[0].against_trend == ("amount",)
    assert options[0].to_dict()["against_trend"] == ["amount"]
    move, trend, remedy = words
    outcomes = {"two classes": "0", "three classes": "0 than in those that get 1"}
    assert repr(pickle.loads(pickle.dumps(options))).splitlines()[1:] == options.cautions
    assert options.cautions == [
        f"Against the trend of data: amount {move}, though it tends to be {trend} in rows that get "
        f"{outcomes.get(kind, 'a lower prediction')}. Name it in {remedy} to rule that out.",
        "Any feature was free to change. Name in keep those that cannot, and in up or down those "
        "that can go only one way.",
    ]
    mended = explainer.recourse(row, **{remedy: ["amount"]})
    assert mended[0].changes == {"amount": (sign * 78, sign * 49)}
    assert mended.cautions == []
    (caution,) = explainer.recourse(row, **{"up" if sign > 0 else "down": ["amount"]}).cautions
    assert caution.endswith(". Move it to keep to rule that out.")


def test_a_number_without_a_trend_is_never_flagged():
    X = pd.DataFrame({"age": np.arange(100).repeat(6)})
    explainer = wp.Explainer(DecisionTreeClassifier().fit(X, X.age.between(30, 69)), X)
    assert [explainer.recourse([age])[0].against_trend for age in (10, 35, 65, 90)] == [()] * 4

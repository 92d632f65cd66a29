"""Measurements on data with rows that the model refuses, rare labels, and codes that are barred."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyproof as wp


def applicants(cities):
    debt = np.random.default_rng(0).normal(size=len(cities)).round(2)
    return pd.DataFrame({"debt": debt, "city": cities})


def fitted(X, y):
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["city"]), remainder="passthrough"
    )
    trees = GradientBoostingClassifier(n_estimators=10, learning_rate=0.5, random_state=0)
    return make_pipeline(columns, trees).fit(X, y)


@pytest.mark.parametrize(
    ("column", "values"),
    [("city", ["new", "newer", "new"]), ("debt", [np.nan, np.inf, np.nan]), ("debt", ["?"] * 3)],
)
def test_rows_of_data_that_the_model_refuses_are_counted_and_left_out(column, values, tmp_path):
    X = applicants(["p", "q"] * 30)
    model = fitted(X, X.debt + (X.city == "p") > 0.5)
    data = pd.concat([X[:30], X[:3].assign(**{column: values}), X[30:]], ignore_index=True)
    explainer, row = wp.Explainer(model, data), X[:1]

    audit = explainer.audit(row, top=1)
    [code] = audit.findings["cited"][0]
    mixed = X.assign(**{code: row[code][0]})
    assert audit.findings["strength"][0] == (model.predict(mixed) == model.predict(row)).mean()
    assert audit.setting.comparison == "all 63 rows of data, less 3 that the model cannot predict"
    audit.to_html(tmp_path / "report.html")
    assert repr(explainer.rule_of_thumb(row)) == repr(wp.Explainer(model, X).rule_of_thumb(row))
    reason = explainer.why(row)
    assert reason.rule.matches(X).sum() <= reason.rows <= reason.rule.matches(X).sum() + 3

    with pytest.raises(wp.WhyproofError, match=f"no row of data, as in column '{column}'"):
        wp.Explainer(model, data[30:33]).audit(row)


def test_a_rule_of_thumb_with_exceptions_covers_the_labels_that_its_search_did_not_see():
    X = applicants([*"abcdefgh"] * 30 + ["x"] * 60 + [f"rare {n}" for n in range(12)])
    thumb = wp.Explainer(fitted(X, X.city == "x"), X).rule_of_thumb(X[:1])
    assert repr(thumb.rule) == "USUALLY, IF city is a known label other than {x} THEN False"
    assert (thumb.rule.matches(X) == (X.city != "x")).all()


def test_the_advice_names_a_barred_code_that_makes_letters_weak():
    X = applicants(["p", "q"] * 30)
    explainer = wp.Explainer(fitted(X, X.debt + 2 * (X.city == "p") > 1), X)
    codes = explainer.reason_codes(X[:6], top=2, never=["city"])
    summary = " ".join(explainer.audit(X[:6], codes=codes, top=2).summary().split())
    assert "codes that were never sent, most often city (" in summary

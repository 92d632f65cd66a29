"""Claims that a careless reading of the domain, the data or the classes would get wrong."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp

X = pd.DataFrame({"a": np.arange(60) % 6, "b": np.arange(60) % 5})
TREE = DecisionTreeClassifier().fit(X, X.a > 2)


@pytest.mark.parametrize("condition", [(0, 3), [(0, 1), (2, 3)]])
def test_a_range_covers_listed_values_of_another_type(condition):
    explainer = wp.Explainer(TREE, X, domain={"a": [1, 2, 2.75, 4]})
    check = explainer.check_rule({"a": condition}, False)
    assert (check.holds, check.example["a"].tolist()) == (False, [2.75])
    assert TREE.predict(check.example).tolist() == [True]


def test_the_same_labels_with_crossed_names_do_not_agree():
    own, crossed, half_crossed, reworded = (
        wp.Explainer(TREE, class_names=dict(zip([False, True], names, strict=True)))
        for names in (["ok", "bad"], ["bad", "ok"], ["bad", "fine"], ["approve", "decline"])
    )
    check = own.check_agrees(reworded)
    assert check
    assert "'approve', 'decline' count as 'ok', 'bad'" in check.notes[0]
    with pytest.raises(wp.WhyproofError, match="in different places"):
        own.check_agrees(half_crossed)
    assert own.check_agrees(crossed).holds is False


def test_another_explainers_domain_is_named_and_not_used():
    other = wp.Explainer(DecisionTreeClassifier().fit(X, X.a > 3), domain={"a": (0, 1)})
    check = wp.Explainer(TREE, X).check_agrees(other)
    assert check.holds is False
    assert "another domain" in check.notes[0]


def test_rows_that_a_model_refuses_are_outside_the_domain():
    def fitted(rows, y):
        steps = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
        return make_pipeline(steps, DecisionTreeClassifier()).fit(rows, y)

    rows = X.assign(g=list("zxyy") * 15)
    known = rows[rows.g != "z"]
    other = fitted(known, known.a > 3)
    explainer = wp.Explainer(fitted(rows, rows.a > 2), rows, domain={"g": ["x", "y"]})
    check = explainer.check_agrees(other)
    assert (check.rows, check.in_data) == (45, (known.a == 3).sum())
    assert wp.Explainer(other, rows).check_ignores("a").in_data == 45


def test_an_audit_refuses_a_check_over_the_ranges_of_other_data():
    narrow, wide = (wp.Explainer(TREE, rows, domain="data") for rows in (X[X.a < 2], X))
    check = narrow.check_ignores("a")
    assert check
    assert narrow.audit(X[:2]).with_checks([check]).setting.checks
    with pytest.raises(wp.WhyproofError, match="another model, threshold or domain"):
        wide.audit(X[:2]).with_checks([check])


def test_a_monotone_score_is_not_passed_off_as_a_monotone_probability():
    def notes(model, y, **options):
        return wp.Explainer(model.fit(X, y), X).check_monotone("a", **options).notes

    booster = GradientBoostingClassifier(n_estimators=2)
    assert not notes(booster, X.a > 2)
    assert not notes(CalibratedClassifierCV(booster, cv=2, ensemble=False), X.a > 2)
    assert "each member's" in notes(CalibratedClassifierCV(booster, cv=2), X.a > 2)[0]
    assert "other classes'" in notes(booster, X.a // 2, target=1)[0]


@pytest.mark.parametrize("is_scaled_first", [False, True])
def test_no_dropped_value_leaves_through_an_example(is_scaled_first, tmp_path):
    rows = X.assign(identity=np.arange(60) + 987654000.0)
    steps = [StandardScaler().set_output(transform="pandas")] * is_scaled_first
    steps += [make_column_transformer(("passthrough", ["a", "b"])), DecisionTreeClassifier()]
    model = CalibratedClassifierCV(make_pipeline(*steps), cv=2).fit(rows, X.a > 2)
    explainer = wp.Explainer(model, rows, domain="data")
    checks = [explainer.check_ignores("a"), explainer.check_rule({}, True)]
    checks += [explainer.check_monotone("identity"), explainer.check_ignores("identity")]
    assert [each.holds for each in checks] == [False, False, True, True]
    audit = explainer.audit(rows[:2]).with_checks(checks)
    audit.to_html(page := tmp_path / "report.html")
    stored = json.dumps([audit.to_plain(), *(each.to_dict() for each in checks)])
    assert "987654" not in stored + page.read_text(encoding="utf-8")


def test_the_other_model_keeps_a_threshold_of_its_own():
    booster = GradientBoostingClassifier(n_estimators=5, random_state=0).fit(X, X.a + X.b > 4)
    wrapped = FixedThresholdClassifier(booster, threshold=0.7)
    assert (wrapped.predict(X) != (booster.predict_proba(X)[:, 1] > 0.4)).any()
    explainer = wp.Explainer(booster, X, threshold=0.4)
    assert explainer.check_agrees(booster).holds is True
    for other in wrapped, wp.Explainer(booster, threshold=0.7).model:
        example = explainer.check_agrees(other).example
        assert 0.4 < booster.predict_proba(example)[0, 1] <= 0.7


def test_unknown_labels_are_told_apart_although_they_share_a_cell():
    steps = make_column_transformer(
        (OneHotEncoder(categories=[["z"]], handle_unknown="ignore"), ["g"]), remainder="passthrough"
    )
    rows = X.assign(g=list("wxyz") * 15)
    source = make_pipeline(steps, DecisionTreeClassifier()).fit(rows, rows.a > 2)
    explainer = wp.Explainer(source, rows, domain={"g": ["x", "y", "z"]})
    check = explainer.check_rule({"g": "y"}, False)
    assert (check.claim, check.example["g"].tolist()) == ("IF g = y THEN False", ["y"])
    assert (check.rows, check.in_data) == (15, ((rows.g == "y") & (rows.a > 2)).sum())
    assert explainer.check_ignores(["g"]).details() == ["It covers 45 of the 60 rows of data."]
    with pytest.raises(wp.WhyproofError, match="lists 'w'"):
        explainer.check_rule({"g": ["y", "w"]}, False)


def test_a_score_before_a_link_is_not_called_the_prediction():
    source = PoissonRegressor(alpha=0).fit(X, 100 * 2.0**X.a)
    check = wp.Explainer(source, X, domain="data").check_monotone("a", increasing=False)
    assert check.claim == "As a rises, the score never rises."
    assert check.details()[0].startswith("With a 0 -> 1, the score goes from 4.6 to 5.3, and the")
    assert check.predictions == pytest.approx(source.predict(check.example))

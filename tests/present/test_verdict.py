"""The figures and the advice of an audit's summary, which the report shares."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import brute
import printed
import whyproof as wp
from whyproof.present.verdict import percent, wilson

DOMAINS = {name: [0, 1] for name in "abc"}
POINTS = brute.grid(DOMAINS)
ROWS = pd.concat([POINTS] * 5, ignore_index=True)


@pytest.fixture(scope="module")
def explainer():
    """Only `a` matters."""
    return wp.Explainer(wp.from_function(lambda point: point[0], DOMAINS), POINTS)


def words(audit):
    return " ".join(audit.summary().split())


def with_columns(audit, **columns):
    tests = {name: pd.array(values, dtype="boolean") for name, values in columns.items()}
    return replace(audit, findings=audit.findings.assign(**tests))


@pytest.mark.parametrize(
    ("held", "rows"), [(0, 1), (1, 1), (0, 40), (7, 40), (40, 40), (999, 1000)]
)
def test_the_interval_is_wilsons(held, rows):
    expected = binomtest(held, rows).proportion_ci(method="wilson")
    assert wilson(held, rows) == pytest.approx(tuple(expected), abs=1e-12)


def test_a_share_is_never_rounded_to_none_or_all():
    assert list(map(percent, [0, 1e-9, 0.5, 1 - 1e-9, 1])) == [
        "0%",
        "0.1%",
        "50.0%",
        "99.9%",
        "100%",
    ]


def test_sections_come_in_the_order_of_the_report(explainer):
    headings = re.findall(r"\n\n(.*)", explainer.audit(ROWS).summary())
    assert headings == [
        "What was checked",
        "Do the codes hold up?",
        "How strong are they?",
        "What to do next",
        "The publications' tests",
    ]


def test_sound_codes_call_for_nothing(explainer):
    text = words(explainer.audit(ROWS, only=1))
    assert "hold up for 20 of 20 rows (100%)" in text
    assert "1. Nothing here calls for other codes" in text
    assert "reason_codes" not in text


def test_the_call_that_is_advised_mends_bad_codes(explainer):
    groups = {"b or c": ["b", "c"]}
    bad = explainer.audit(ROWS, codes=[["b or c"]] * 40, top=1, groups=groups, only=1)
    for expected in [
        "hold up for 0 of 20 rows (0%)",
        "Most often cited though irrelevant: b or c (20)",
        "These codes 50.0% The best found 100%",
        "These codes do no better than",
        "Review what was sent for the 20 rows",
        "Tests of scores are not applicable",
    ]:
        assert expected in words(bad)
    assert "outranks" not in words(bad)
    call = re.search(r"explainer\.reason_codes.*", bad.summary())[0]
    codes = eval(call, {"explainer": explainer, "X": ROWS, "groups": groups})
    mended = explainer.audit(ROWS, codes=codes, top=1, groups=groups, only=1)
    assert "hold up for 20 of 20 rows" in words(mended)


def test_undecided_rows_do_not_hold_up_and_widen_the_interval(explainer):
    audit = with_columns(
        explainer.audit(ROWS),
        irrelevant_cited=[True, None, None, False] + [False] * 36,
        weak_cited=[None, True, False, None] + [False] * 36,
    )
    low, high = (binomtest(held, 40).proportion_ci(method="wilson") for held in (36, 38))
    assert "hold up for at least 36 of 40 rows (90.0%)" in words(audit)
    assert f"expect {low.low:.1%} to {high.high:.1%}" in words(audit)
    assert "with 2 undecided." in words(audit)


def test_an_undecided_test_of_the_publications_leaves_the_verdict_alone(explainer):
    text = words(with_columns(explainer.audit(ROWS), outranks=[None] * 40))
    assert "hold up for 40 of 40 rows" in text
    assert "thorough=True" not in text
    assert "outranks a relevant 0 0% 40" in text


def test_codes_that_never_force_the_prediction_show_as_all_rows_not_as_zero(explainer):
    audit = explainer.audit(ROWS, codes=[[]] * 40)
    assert audit.rate("top_sufficient") == 0
    assert "the codes do not force the prediction 40 100% 0" in words(audit)
    assert "the 40 rows with no code" in words(audit)


def test_a_feature_that_outranks_but_is_not_cited_is_not_named(explainer):
    audit = explainer.audit(ROWS, np.tile([3, -5, 3], (40, 1)), top=1, only=1)
    assert audit.faults.loc["b"].tolist() == [0, 20]
    assert not re.search(r"\bb\b", audit.summary())


def test_without_data_no_code_is_said_to_hold_up(explainer):
    bare = wp.Explainer(explainer.model).audit(ROWS)
    assert words(bare).startswith("Partly checked")
    assert "data=train" in words(bare)
    assert "Nothing here calls" not in words(bare)


def test_rows_that_were_audited_without_data_count_as_undecided(explainer):
    bare = wp.Explainer(explainer.model).audit(ROWS[:10])
    text = words(wp.Audit.concat([bare, explainer.audit(ROWS[10:])]))
    assert "at least 30 of 40 rows" in text
    assert "leave out 10 rows audited without data" in text
    assert "too close" not in text


def test_the_summary_keeps_names_from_steering_the_terminal():
    name = "\x1b[2J[bold]"
    model = wp.from_function(lambda point: point[0], {"a": [0, 1], name: [0, 1]})
    summary = wp.Explainer(model).audit([[1, 1]], codes=[[name]]).summary()
    assert "\x1b" not in summary
    assert r"irrelevant: \x1b[2J[bold] (1)" in summary


def test_labels_of_several_words_are_quoted_in_a_change():
    model = wp.from_function(lambda point: point[0] == "all paid", {"debts": ["all paid", "due"]})
    assert str(wp.Explainer(model).why_not(["due"])).startswith("debts due -> 'all paid' changes")


def test_labels_with_signs_are_quoted_in_rules_and_changes():
    X = pd.DataFrame({"status": ["<0", "0<=X<200"] * 4, "age>30": ["rent and bills"] * 7 + ["no"]})
    y = np.where((X["status"] == "<0") | (X["age>30"] == "no"), "<=50K", ">50K")
    encoder = make_column_transformer((OneHotEncoder(), list(X)))
    source = make_pipeline(encoder, DecisionTreeClassifier(random_state=0)).fit(X, y)
    explainer, reader = wp.Explainer(source), printed.Reader(source, X, {})
    assert (
        str(explainer.why_not(X[:1]))
        == "status '<0' -> '0<=X<200' changes it to '>50K' (probability of '>50K': 0 -> 1)"
    )
    rule = "IF status = '0<=X<200' AND 'age>30' = 'rent and bills' THEN '>50K'"
    assert str(explainer.why(X[1:2])) == rule
    assert str(explainer.why_not(X[1:2], keep=["status"])).startswith(
        "'age>30' 'rent and bills' -> no"
    )
    for at in 0, 1, 7:
        reader.check_rule(str(explainer.why(X[at : at + 1])), X[at : at + 1])
        reader.check_change(str(explainer.why_not(X[at : at + 1])), X[at : at + 1])

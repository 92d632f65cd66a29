"""Files of options, claims, codes and scores that are damaged, or easy to misread."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp
from loans import fitted, loans, risk
from whyproof.batch import Batch

FILES = "model.json data.csv --train train.csv"


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("--groups", '{" ": ["age"]}', "blank name"),
        ("--groups", '{"A": {"age": false}}', "is a dict"),
        ("--groups", '{"\\ud800": ["age"]}', "half of a character"),
        ("--groups", '{"A": ' + "[" * 20 + "]" * 20 + "}", "nested over 16 deep"),
        ("--groups", '{"A": ["' + "x" * 5000 + '"]}', "x [...] x"),
        ("--domain", '{"age": {"low": 1' + "0" * 400 + "}}", "too large for a float"),
        ("--domain", '{"age": {"low": true}}', "an end that is no number"),
        ("--causes", '{"tiers": [["age"], "..."], "confounded": [0]}', "its only key"),
        ("--causes", '{"tiers": [{"age": 1}, "..."]}', "an object as a tier"),
    ],
    ids=lambda each: each[:20],
)
def test_json_options(run, option, text, message):
    Path("option.json").write_text(text)
    assert message in run(f"codes {FILES} --row 0 {option} option.json", status=2).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gap = 1" + "0" * 5000, "too large for a float"),
        ("name." + "a." * 1500 + "a = 1", "nested over 16 deep"),
        ("a." * 100_000 + "a = 1", "line 3, has over 10,000 characters"),
        ("#\n" * 500_001, "over 1,000,000 characters"),
    ],
    ids=lambda each: each[:20],
)
def test_claims_beyond_the_limits(run, text, message):
    Path("checks.toml").write_text(f"[[check]]\nignores = ['age']\n{text}")
    assert message in run("check model.json --checks checks.toml", status=2).err


def test_a_file_of_options_is_an_input(run):
    Path("limits.json").write_text('{"age": {"low": 18}}')
    words = "check model.json --ignores age --domain limits.json --out limits.json"
    assert "also an input" in run(words, status=2).err
    run(f"audit {FILES} --limit 1 --domain limits.json --report report.html")
    assert "limits.json" in Path("report.html").read_text(encoding="utf-8")


def test_a_misspelt_column_of_codes_is_not_passed_over(run):
    Path("sent.csv").write_text("code_1,cod_2,code_3\n" + "age,income,region\n" * 12)
    assert "none for code 2" in run(f"audit {FILES} --codes sent.csv", status=2).err


def test_encoded_scores_whose_names_hold_another_separator(folder):
    X = pd.DataFrame({"job": ["a; b", "c"] * 5, "age": range(10)})
    encode = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    pipeline = make_pipeline(encode, DecisionTreeClassifier()).fit(X, X["job"] == "c")
    scores = pd.DataFrame(np.outer([-1, 1] * 5, [1, 1, 0]), columns=encode.get_feature_names_out())
    scores.to_csv("scores.csv", index=False)
    audit = Batch(wp.Explainer(pipeline), X).audit(attribution="scores.csv").audit
    assert set(audit.findings["cited"]) == {("job",)}


@pytest.mark.parametrize("fold", [0, 1])
def test_the_scores_of_one_fold_are_called_that(fold):
    X, y = loans()[["age", "income"]], risk(loans()) > 1.2
    booster = GradientBoostingClassifier(n_estimators=5, random_state=0)
    source = CalibratedClassifierCV(booster, cv=2).fit(X, y)
    scores = wp.Explainer(source.calibrated_classifiers_[fold].estimator).attribute(X[:20]).values
    audit = wp.Explainer(source).audit(X[:20], scores)
    assert audit.setting.match.endswith("only one of its members or folds.")


@pytest.mark.parametrize(
    ("part", "field", "value"),
    [
        ("setting", "top", None),
        ("setting", "notes", "abc"),
        ("setting", "checks", [["proved", "a claim"]]),
        ("findings", "prediction", [None]),
        ("findings", "relevant", [[]]),
        ("findings", "strength", [1.5]),
        ("findings", "reason_minimal", ["no"]),
    ],
)
def test_a_damaged_audit_is_refused_when_it_is_opened(part, field, value):
    explainer = wp.Explainer(fitted(), loans())
    plain = json.loads(json.dumps(explainer.audit(loans()[:1]).to_plain()))
    plain[part][field] = value
    with pytest.raises(wp.WhyproofError, match="no whole stored audit"):
        wp.Audit.from_plain(plain, explainer)


def test_arguments_of_a_batch_are_refused_before_any_work(run):
    explainer = wp.Explainer(fitted(), loans())
    batch, other = Batch(explainer, "data.csv"), wp.Explainer(fitted(), threshold=0.3)
    with pytest.raises(wp.WhyproofError, match="another model"):
        batch.audit("findings.csv", checks=other.check_ignores(["age"]))
    assert not list(Path().glob("findings*"))
    with pytest.raises(wp.WhyproofError, match="must name a column"):
        batch.flips(features=["age"], by=loans()["age"])
    with pytest.raises(wp.WhyproofError, match="unknown feature None"):
        batch.reason_codes(never=None)
    with pytest.raises(wp.WhyproofError, match="from_plain first"):
        wp.Audit.concat([{"format": "whyproof-audit"}])
    assert "give at most" in run(f"recourse {FILES} --row 0 --count {10**30}", status=2).err

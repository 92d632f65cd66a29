"""`domain="data"`: the ranges and categories that the data holds."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp
from whyproof.cli.main import run

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": RANDOM.integers(18, 70, 300),
        "ratio": RANDOM.integers(1, 9, 300) / 4,
        "town": pd.Categorical(RANDOM.choice(["a", "b", "c"], 300)),
        "owner": RANDOM.random(300) < 0.5,
    }
)
Y = (X.age > 60) | (X.town == "c") | (X.ratio > 1.6)
X.loc[::9, "ratio"] = np.nan
SOURCE = LGBMClassifier(n_estimators=20, min_child_samples=3, verbose=-1).fit(X, Y)
YOUNG = X[(X.age < 50) & (X.town != "c") & X.owner]


def test_it_is_what_the_data_holds():
    assert dict(wp.Explainer(SOURCE, YOUNG, domain="data").domain) == {
        "age": f"any whole number from {YOUNG.age.min()} up to {YOUNG.age.max()}",
        "ratio": "any number from 0.25 up to 2 or missing",
        "town": "one of 'a', 'b'",
        "owner": "one of True",
    }


def test_reasons_are_relative_to_it():
    row = YOUNG[YOUNG.ratio < 1].iloc[[0]]
    assert wp.Explainer(SOURCE, YOUNG).why(row).features == ("age", "ratio", "town")
    assert wp.Explainer(SOURCE, YOUNG, domain="data").why(row).features == ("ratio",)
    mixed = wp.Explainer(SOURCE, YOUNG, domain={"town": "data", "age": (18, 100)})
    assert mixed.why(row).features == ("age", "ratio")
    assert "the categories in data in 1 feature" in mixed.audit(row).setting.domain


@pytest.mark.filterwarnings("ignore::Warning")
def test_labels_that_a_step_lumps_together_stay_in_it():
    encoding = pytest.importorskip("feature_engine.encoding")
    rows = pd.DataFrame({"town": ["a"] * 40 + ["b"] * 40 + ["c", "d", "e"]})
    steps = encoding.RareLabelEncoder(n_categories=2), encoding.OneHotEncoder()
    source = make_pipeline(*steps, DecisionTreeClassifier()).fit(rows, rows.town > "b")
    explainer = wp.Explainer(source, rows, domain="data")
    assert explainer.why(rows[:1]).features == ("town",)
    assert source.predict(explainer.why_not(rows[:1]).example)[0]


def test_a_column_without_numbers_can_only_be_missing():
    assert wp.Explainer(SOURCE, X.assign(ratio=np.nan), domain="data").domain["ratio"] == "missing"


@pytest.mark.parametrize(
    ("data", "domain", "message"),
    [
        (None, "data", "needs rows"),
        (X, "train", "or 'data'"),
        (X, {"age": "all"}, "or 'data'"),
        (X.assign(age="old"), "data", "column 'age', row 0"),
    ],
)
def test_bad_arguments_are_named(data, domain, message):
    with pytest.raises(wp.WhyproofError, match=message):
        wp.Explainer(SOURCE, data, domain=domain)


def test_on_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    joblib.dump(SOURCE, "model.joblib")
    YOUNG.to_parquet("rows.parquet")
    words = "why model.joblib rows.parquet --train rows.parquet --trust-pickle --row 0 --json"
    with pytest.raises(SystemExit, match=r"^0$"):
        run([*words.split(), "--domain", "data", "--domain", "age=0..99"])
    domain = json.loads(capsys.readouterr().out)["reason"]["domain"]
    assert domain["age"] == "any whole number from 0 up to 99"
    assert domain["town"] == "one of 'a', 'b'"

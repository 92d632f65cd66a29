"""Results and what goes to a cluster hold no training rows, and no column that is not read."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import awkward
import whyproof as wp
from whyproof.batch import Batch

#: Planted in a column that the model reads, in a training row that is not explained.
PLANTED = 123.456789


@pytest.fixture(scope="module")
def case():
    return awkward.case("imputed-xgboost")


@pytest.fixture(scope="module")
def training(case):
    X = case.X.assign(remark=awkward.SECRET).set_axis([f"label-{n}" for n in case.X.index])
    X.iloc[200, X.columns.get_loc("gap")] = PLANTED
    return X


def leaks(content):
    marks = awkward.SECRET.encode(), np.float64(PLANTED).tobytes(), b"123.456789", b"label-200"
    return [mark for mark in marks if mark in content]


@pytest.mark.parametrize("index", ["flat", "levels", "categories"])
def test_results_hold_nothing_of_other_rows(case, training, index):
    X = {
        "flat": training,
        "levels": training.set_index("loans", append=True, drop=False),
        "categories": training.set_axis(pd.CategoricalIndex(training.index)),
    }[index]
    explainer = wp.Explainer(case.source, X)
    audit = explainer.audit(X[:5], explainer.attribute(X[:5], reference=wp.Background(X)))
    for result in audit, explainer.why(X.iloc[0]), explainer.domain:
        assert leaks(pickle.dumps(result)) == []
    assert leaks(json.dumps(audit.to_plain()).encode()) == []


def test_codes_and_their_audit_hold_no_other_row_and_no_folder(case, training, tmp_path):
    explainer, groups = wp.Explainer(case.source, training), {"who": ["job", "passport"]}
    batch, row = Batch(explainer, training[:9]), training.iloc[0]
    summary = batch.reason_codes(tmp_path / "codes.csv", groups=groups).summary
    audit = batch.audit(
        codes=tmp_path / "codes.csv", groups=groups, report=tmp_path / "r.html"
    ).audit
    frame = explainer.reason_codes(training[:9], groups=groups)
    assert frame.filter(like="code_").eq("who").any(axis=None)
    results = frame, explainer.strength(row, ["who"], groups=groups), audit, summary
    content = pickle.dumps(results) + b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert leaks(content) == []
    assert tmp_path.name.encode() not in content


def test_the_report_says_that_a_column_is_not_read(case, tmp_path):
    wp.Explainer(case.source).audit(case.X[:2].astype({"ratio": float})).to_html(
        tmp_path / "r.html"
    )
    assert "passport <i>(not read by the model)</i>" in (tmp_path / "r.html").read_text("utf-8")


def with_numbers(*steps, kind=int):
    """A Pipeline that keeps only the first column, and rows with identity numbers in the second."""
    X = pd.DataFrame({"age": np.arange(20, 60), "number": 7700000000 + np.arange(40) * 7 % 40})
    X = X.astype({"number": kind})
    first = make_column_transformer(("passthrough", [0]))
    return make_pipeline(*steps, first, DecisionTreeClassifier()).fit(X, X["age"] > 40), X


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (StandardScaler(), int),
        (SelectKBest(k=1), int),
        (OrdinalEncoder(), int),
        (SimpleImputer(strategy="most_frequent"), str),
    ],
)
def test_an_audit_shows_no_column_that_is_dropped_after_a_step(step, kind, tmp_path):
    source, X = with_numbers(step, kind=kind)
    explainer = wp.Explainer(source, X)
    audit = explainer.audit(X[:5])
    stored = json.dumps(audit.to_plain())
    for each in audit, wp.Audit.from_plain(json.loads(stored), explainer):
        each.to_html(tmp_path / "r.html")
        page = (tmp_path / "r.html").read_text("utf-8")
        assert "number <i>(not read by the model)</i>" in page
        assert "77000000" not in page + stored


@pytest.mark.parametrize("steps", [(), (SelectKBest(k=1),)])
def test_an_example_as_data_has_only_the_columns_that_the_pipeline_needs(steps):
    source, X = with_numbers(*steps)
    found = wp.Explainer(source, X).why_not(X[:1]).to_dict()
    assert found["example"]["number"] == (7700000000 if steps else None)
    assert source.predict(pd.DataFrame([found["example"]])).tolist() == [found["prediction"]]


def test_a_cluster_gets_only_what_the_job_needs(case, training, client, monkeypatch):
    sent = []
    for name in "submit", "register_plugin":

        def record(*arguments, send=getattr(client, name), **options):  # noqa: B008
            sent.append(pickle.dumps(arguments))
            return send(*arguments, **options)

        monkeypatch.setattr(client, name, record)
    explainer, rows = wp.Explainer(case.source, training), training[:6]
    here, there = Batch(explainer, rows), Batch(explainer, rows, client=client)
    own = explainer.attribute(rows, reference=wp.Background(training))
    there.attribute()
    without_data = Batch(wp.Explainer(case.source), rows.astype({"ratio": float}), client=client)
    without_data.why()
    without_data.audit()
    assert leaks(b"".join(sent)) == []

    # Rules and strength are measured on the training rows, so the columns that are read go along.
    there.why()
    for scores in None, own, own.to_shap(), own.to_frame().assign(remark=awkward.SECRET):
        there.audit(attribution=scores)
    codes = there.reason_codes(attribution=own, groups={"place": ["Städte", "passport"]}).frame
    there.audit(codes=codes.assign(remark=awkward.SECRET), groups={"place": ["Städte", "passport"]})
    assert leaks(b"".join(sent)) == [np.float64(PLANTED).tobytes()]
    sent.clear()

    for reference in wp.Background(), wp.Background(training), wp.Independent(training):
        frames = (each.attribute(reference=reference).frame for each in (here, there))
        pd.testing.assert_frame_equal(*frames)
    assert leaks(b"".join(sent)) == [np.float64(PLANTED).tobytes()]


def test_no_answer_names_a_training_rows_text_that_was_only_imputed():
    X = pd.DataFrame({"age": np.arange(60), "name": [f"Person{at}x" for at in range(60)]})
    filled = make_column_transformer(
        (SimpleImputer(strategy="constant"), ["name"]), remainder="passthrough"
    )
    dropped = make_column_transformer(("passthrough", [1]))
    source = make_pipeline(filled, dropped, DecisionTreeClassifier()).fit(X, X.age > 40)
    explainer = wp.Explainer(source, X)
    contrast = explainer.why_not(X.iloc[5])
    assert source.predict(contrast.example).all()
    texts = json.dumps(contrast.to_dict()), str(pickle.dumps(explainer.audit(X[5:6])))
    assert {name for name in X.name if any(name in text for text in texts)} == {"Person5x"}

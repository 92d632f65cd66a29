"""Scores that the user brings to an audit, in memory and in files."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp
from whyproof.batch import Batch
from whyproof.runtime.fingerprint import fingerprint

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "loan": rng.choice(["car", "home", "type"], 60),
        "loan_age": rng.integers(0, 9, 60),
        "dropped": rng.normal(size=60),
    }
)
y = np.where((X["loan"] == "car") ^ (X["loan_age"] > 4), "bad", "good")


def fitted(X, number, y=y):
    encode = make_column_transformer((OneHotEncoder(), ["loan"]), (StandardScaler(), [number]))
    return make_pipeline(encode, DecisionTreeClassifier(random_state=0)).fit(X, y)


def test_scores_of_dummies_are_added_up(tmp_path):
    pipeline = fitted(X, "loan_age")
    explainer, names = wp.Explainer(pipeline, X), pipeline[0].get_feature_names_out()
    scores = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 4)), columns=names)
    by_hand = np.column_stack([scores.iloc[:, :3].sum(axis=1), scores.iloc[:, 3], np.zeros(60)])
    expected = explainer.audit(X, by_hand).findings
    scores.to_csv(tmp_path / "scores.csv", index_label="id")
    from_file = Batch(explainer, X, chunk_rows=25).audit(attribution=tmp_path / "scores.csv").audit
    pd.testing.assert_frame_equal(from_file.findings, expected)
    assert "added up" in from_file.setting.attribution
    pd.testing.assert_frame_equal(explainer.audit(X, scores.iloc[:, ::-1]).findings, expected)
    for doubtful in scores.to_numpy(), scores.assign(mystery=1.0), scores.iloc[:, :3]:
        with pytest.raises(wp.WhyproofError, match=r"lacks|shape"):
            explainer.audit(X, doubtful)


def test_a_dummy_with_two_possible_origins_is_refused(tmp_path):
    rows = X.rename(columns={"loan_age": "loan_type"})
    pipeline = fitted(rows, "loan_type")
    scores = pd.DataFrame(np.ones((60, 4)), columns=pipeline[0].get_feature_names_out())
    scores.to_csv(tmp_path / "scores.csv", index=False)
    for given in scores, tmp_path / "scores.csv":
        with pytest.raises(wp.WhyproofError, match="add them up"):
            Batch(wp.Explainer(pipeline, rows), rows).audit(attribution=given)


@pytest.mark.parametrize("limit", [None, 10])
@pytest.mark.parametrize(("name", "classes"), [("loan_age", 2), ("class", 3)])
def test_a_file_with_a_line_per_class_stays_in_step(tmp_path, name, classes, limit):
    rows, path = X.rename(columns={"loan_age": name}), tmp_path / "scores.csv"
    explainer = wp.Explainer(fitted(rows, name, rows[name] % classes), rows)
    values = np.random.default_rng(2).normal(size=(60, 3, classes))
    lines = pd.DataFrame(values.transpose(0, 2, 1).reshape(-1, 3), columns=rows.columns)
    lines.insert(0, "class_" if name == "class" else "class", list(range(classes)) * 60)
    lines.to_csv(path, index=False)
    found = Batch(explainer, rows, limit=limit).audit(attribution=path).audit.findings
    pd.testing.assert_frame_equal(found, explainer.audit(rows[:limit], values[:limit]).findings)


def test_a_fingerprint_sees_every_score_and_name():
    shap = pytest.importorskip("shap")
    values = np.zeros((2000, 2))
    changed = values.copy()
    changed[1000] = 1
    assert fingerprint(shap.Explanation(values)) != fingerprint(shap.Explanation(changed))
    assert fingerprint(pl.DataFrame(values, ["a", "b"])) != fingerprint(
        pl.DataFrame(values, ["b", "a"])
    )


def audit_in_chunks(explainer, rows, scores):
    return Batch(explainer, rows, chunk_rows=25).audit(attribution=scores).audit


@pytest.mark.parametrize("audit", [wp.Explainer.audit, audit_in_chunks])
@pytest.mark.parametrize("first_label", [0, 100])
@pytest.mark.parametrize(("name", "classes"), [("loan_age", 2), ("loan_age", 3), ("class", 3)])
def test_a_frame_of_scores_must_keep_the_order_of_the_rows(audit, first_label, name, classes):
    rows = X.rename(columns={"loan_age": name}).set_axis(X.index + first_label)
    explainer = wp.Explainer(fitted(rows, name, rows[name] % classes), rows)
    values = explainer.attribute(rows)
    expected = explainer.audit(rows, values.values).table().to_dict("list")["cited"]
    in_order, backwards = [values.to_frame()], [explainer.attribute(rows[::-1]).to_frame()]
    if classes > 2 and name != "class":
        in_order += [in_order[0].reset_index("class"), in_order[0].reset_index()]
        in_order += [pl.from_pandas(in_order[-1])]
        backwards += [backwards[0].reset_index("class")]
    for scores in in_order:
        assert audit(explainer, rows, scores).table()["cited"].tolist() == expected
    for scores in backwards:
        with pytest.raises(wp.WhyproofError, match="different row labels"):
            audit(explainer, rows, scores)


@pytest.mark.parametrize("audit", [wp.Explainer.audit, audit_in_chunks])
def test_scores_or_rows_without_labels_match_by_position(audit):
    explainer, shuffled = wp.Explainer(fitted(X, "loan_age"), X), X.sample(frac=1, random_state=0)
    scores = explainer.attribute(shuffled).to_frame()
    expected = explainer.audit(shuffled, scores).table()["cited"].tolist()
    found = audit(explainer, shuffled, scores.reset_index(drop=True))
    assert found.table()["cited"].tolist() == expected
    found = audit(explainer, shuffled[:40].reset_index(drop=True), scores[:40])
    assert found.table()["cited"].tolist() == expected[:40]

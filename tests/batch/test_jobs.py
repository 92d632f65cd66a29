import errno
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp
from loans import NAMES, fitted, loans, read_numbers, read_text, with_ids
from whyproof.batch import Batch, output
from whyproof.batch.manifest import explainer_fingerprints
from whyproof.batch.parts import open_parts
from whyproof.batch.reasons import WhyJob

X = loans(20, seed=1)


@pytest.fixture(scope="module")
def explainer():
    return wp.Explainer(fitted(), loans(), n_jobs=1)


@pytest.fixture
def data(tmp_path):
    with_ids(X).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reference": wp.Background(), "ordering": wp.Tiers(["age"], ...)},
        {"output": "probability", "groups": {"money": ["income", "open loans"]}},
    ],
)
def test_attributions_are_those_of_the_explainer(explainer, data, tmp_path, options):
    outcome = Batch(explainer, data, chunk_rows=7).attribute(tmp_path / "out.csv", **options)
    expected = explainer.attribute(X, **options)
    frame = read_numbers(tmp_path / "out.csv")
    assert (outcome.rows, list(frame)) == (20, [*expected.feature_names, "base_value"])
    np.testing.assert_allclose(frame.iloc[:, :-1], expected.values, atol=1e-12)
    np.testing.assert_allclose(frame["base_value"], expected.base_values, atol=1e-12)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "out.csv"]


def test_sampled_values_come_with_errors_and_ignore_chunk_borders():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 40))).add_prefix("f")
    box = wp.Explainer(lambda frame: np.tanh(frame.to_numpy().sum(axis=1)), rows[:2], n_jobs=1)
    outcome = Batch(box, rows, chunk_rows=2).attribute(samples=8, seed=3)
    expected = box.attribute(rows, samples=8, seed=3)
    np.testing.assert_allclose(outcome.frame.iloc[:, :40], expected.values, atol=1e-12)
    np.testing.assert_allclose(outcome.frame.iloc[:, 41:], expected.standard_errors, atol=1e-12)
    assert "Sampled" in outcome.summary


def test_three_classes_get_a_line_each_which_an_audit_reads_back(data, tmp_path):
    explainer = wp.Explainer(fitted("three"), n_jobs=1)
    batch = Batch(explainer, data, id_column="ID", chunk_rows=7)
    batch.attribute(tmp_path / "out.csv")
    frame = read_numbers(tmp_path / "out.csv")
    assert list(frame) == ["row", "id", "class", *NAMES, "base_value"]
    assert frame.iloc[4, :3].tolist() == [1, 1, 1]
    values = explainer.attribute(X)
    np.testing.assert_allclose(frame[NAMES], values.to_frame(), atol=1e-12)
    expected = explainer.audit(X, values.values).findings
    for given in tmp_path / "out.csv", values.to_frame():
        findings = batch.audit(attribution=given).audit.findings
        pd.testing.assert_frame_equal(findings.reset_index(drop=True), expected)


def test_reasons_are_those_of_the_explainer(explainer, data, tmp_path):
    options = {"smallest": True, "keep": ["region"]}
    Batch(explainer, data, chunk_rows=7).why(tmp_path / "out.jsonl", **options)
    lines = list(map(json.loads, (tmp_path / "out.jsonl").read_bytes().splitlines()))
    assert [line["id"] for line in lines] == with_ids(X)["id"].tolist()
    assert [line["prediction"] for line in lines] == fitted().predict(X).tolist()
    assert {line["contrast_status"] for line in lines} == {"found", "none"}
    for at, line in enumerate(lines):
        reason, contrast = (
            explainer.why(X[at : at + 1], True),
            explainer.why_not(X[at : at + 1], **options),
        )
        assert (line["row"], tuple(line["reason"]), line["rule"]) == (
            at,
            reason.features,
            str(reason),
        )
        assert line["change"] == (contrast and str(contrast))


def test_rows_at_the_target_and_time_outs_are_marked(explainer, monkeypatch):
    def out_of_time(*_, **options):
        raise wp.TimeLimit("late")

    monkeypatch.setattr(wp.Explainer, "why_not", out_of_time)
    outcome = Batch(explainer, X).why(target=1)
    expected = np.where(fitted().predict(X) == 1, "at_target", "undecided")
    assert outcome.frame["contrast_status"].tolist() == expected.tolist()
    assert "time ran out" in outcome.summary


def test_a_chunked_audit_equals_a_whole_one(explainer, tmp_path):
    values = explainer.attribute(X, reference=wp.Background())
    for given in None, values, values.values, values.to_frame():
        outcome = Batch(explainer, X, chunk_rows=7).audit(attribution=given, top=2)
        expected = explainer.audit(X, given, top=2)
        pd.testing.assert_frame_equal(outcome.audit.findings, expected.findings)
        assert outcome.summary == expected.summary()
    computed = Batch(explainer, X, chunk_rows=7).audit(reference=wp.Background(), top=2)
    assert computed.summary == explainer.audit(X, values, top=2).summary()


def test_attributions_must_line_up_with_the_rows(explainer, data, tmp_path):
    batch, path = Batch(explainer, data, id_column="id"), tmp_path / "values.csv"
    batch.attribute(path)
    assert Batch(explainer, data, limit=3).audit(attribution=path).rows == 3
    values = read_text(path)
    for wrong, message in [
        (values[::-1], "row 0: the id is '0019', but '0000'"),
        (values[1:], "19 lines for 20 rows"),
        (pd.concat([values] * 2), "40 lines for 20 rows"),
        (values.assign(age=""), "column 'age', row 0 .*finite score"),
        (values.drop(columns="age"), "lacks the column.s. 'age'"),
        (values.assign(age_standard_error=1), "were sampled"),
    ]:
        wrong.to_csv(path, index=False)
        with pytest.raises(wp.WhyproofError, match=rf"values\.csv.*{message}"):
            batch.audit(attribution=path)
    labelled = X.set_axis(X.index + 5)
    with pytest.raises(wp.WhyproofError, match="different row labels"):
        Batch(explainer, labelled).audit(attribution=explainer.attribute(labelled).to_frame()[::-1])


def test_rows_in_memory_carry_their_ids(explainer):
    keyed = X.assign(key=range(100, 120))
    for rows in keyed, keyed.set_index("key"), pl.from_pandas(keyed):
        frame = Batch(explainer, rows, id_column="key", limit=9, chunk_rows=4).attribute().frame
        assert frame["key"].tolist() == list(range(100, 109))


@pytest.mark.parametrize("job", ["attribute", "why", "audit"])
def test_no_rows_in_memory_give_a_header(explainer, tmp_path, job):
    outcome = getattr(Batch(explainer, X[:0]), job)(tmp_path / "out.csv")
    assert (outcome.rows, len(read_text(tmp_path / "out.csv"))) == (0, 0)


@pytest.fixture
def stopped(explainer, data, tmp_path, monkeypatch):
    """The output of a run that was interrupted after 14 rows."""
    run = WhyJob.run

    def stop_late(job, explainer, chunk):
        if chunk.start == 14:
            raise KeyboardInterrupt
        return run(job, explainer, chunk)

    with monkeypatch.context() as patch:
        patch.setattr(WhyJob, "run", stop_late)
        with pytest.raises(KeyboardInterrupt):
            Batch(explainer, data, chunk_rows=7).why(tmp_path / "out.parquet")
    assert not (tmp_path / "out.parquet").exists()
    return tmp_path / "out.parquet"


def test_resume_refuses_each_change_and_then_still_works(explainer, data, stopped, tmp_path):
    def resume(explainer=explainer, chunk_rows=7, **options):
        return Batch(explainer, data, chunk_rows=chunk_rows, resume=True).why(stopped, **options)

    original, model = data.read_bytes(), fitted()
    for changes, name in [
        ({"explainer": wp.Explainer(fitted("three"), loans())}, "the model"),
        ({"explainer": wp.Explainer(model, loans(seed=2))}, "the training data"),
        ({"explainer": wp.Explainer(model, loans(), domain={"age": (0, 99)})}, "the domain"),
        ({"explainer": wp.Explainer(model, loans(), threshold=0.4)}, "threshold"),
        ({"explainer": wp.Explainer(model, loans(), time_limit=9)}, "time_limit"),
        ({"costs": {"age": 2}}, "costs"),
        ({"chunk_rows": 8}, "chunk_rows"),
    ]:
        with pytest.raises(wp.WhyproofError, match=f"cannot resume .*{name}.* changed"):
            resume(**changes)
    data.write_bytes(original.replace(b"0001", b"0002"))
    with pytest.raises(wp.WhyproofError, match="the data changed"):
        resume()
    data.write_bytes(original)
    assert resume(wp.Explainer(model, loans(), n_jobs=2)).resumed_rows == 14
    Batch(explainer, data).why(tmp_path / "whole.parquet")
    assert stopped.read_bytes() == (tmp_path / "whole.parquet").read_bytes()


def test_without_resume_old_parts_are_not_used(explainer, data, stopped):
    assert Batch(explainer, data, chunk_rows=7).why(stopped, keep=NAMES).resumed_rows == 0
    assert set(pd.read_parquet(stopped)["contrast_status"]) == {"none"}


def test_a_damaged_part_is_named(explainer, data, stopped, tmp_path):
    part = min(tmp_path.glob("*parts/*.arrow"))
    part.write_bytes(part.read_bytes()[:-20])
    with pytest.raises(wp.WhyproofError, match=f"{part.name} is damaged"):
        Batch(explainer, data, chunk_rows=7, resume=True).why(stopped)


def test_a_failed_write_keeps_the_old_file_and_the_work(explainer, data, tmp_path, monkeypatch):
    def fill_the_disk(file, *_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    out = tmp_path / "out.csv"
    out.write_text("precious")
    with monkeypatch.context() as patch:
        patch.setattr(output, "_write_csv", fill_the_disk)
        with pytest.raises(wp.WhyproofError, match=r"cannot write .*No space left"):
            Batch(explainer, data).audit(out)
    assert out.read_text() == "precious"
    assert Batch(explainer, data, resume=True).audit(out).resumed_rows == 20
    assert len(read_text(out)) == 20
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "out.csv"]


def test_two_runs_cannot_share_an_output(explainer, data, tmp_path):
    out = tmp_path / "out.csv"
    with open_parts(out, {}, resume=False), pytest.raises(wp.WhyproofError, match="another run"):
        Batch(explainer, data).attribute(out)


def test_the_data_file_is_never_replaced(explainer, data):
    with pytest.raises(wp.WhyproofError, match="is also an input"):
        Batch(explainer, data).attribute(data)


def test_a_pipeline_is_recognised_whenever_it_is_loaded():
    def fingerprints(depth):
        steps = make_column_transformer((OneHotEncoder(), ["region"]), (StandardScaler(), ["age"]))
        pipeline = make_pipeline(steps, DecisionTreeClassifier(max_depth=depth, random_state=0))
        explainer = wp.Explainer(pipeline.fit(X, X["income"] > 2000), X)
        return explainer, explainer_fingerprints(explainer)

    (used, before), (_, again), (_, other) = fingerprints(3), fingerprints(3), fingerprints(1)
    used.why(X[:1])
    assert before == again == explainer_fingerprints(used) != other


def test_an_empty_cell_is_the_none_that_a_pipeline_was_trained_on(tmp_path):
    rows = pd.DataFrame({"job": pd.Series(["None", None, "cook"] * 2, dtype=object), "age": 1})
    encode = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    pipeline = make_pipeline(encode, DecisionTreeClassifier()).fit(rows, [0, 1, 2] * 2)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    found = Batch(wp.Explainer(pipeline), tmp_path / "rows.csv").why().frame
    assert found["prediction"].tolist() == pipeline.predict(rows).tolist()


def test_a_file_with_another_column_in_a_features_place_is_refused(tmp_path):
    X = loans()[["age", "income"]].assign(debt=1.0)
    nameless = wp.Explainer(DecisionTreeClassifier().fit(X.to_numpy(), X.age > 40), X)
    X.rename(columns={"debt": "label"}).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(wp.WhyproofError, match=r"rows\.csv: it lacks the column\(s\) 'debt'"):
        Batch(nameless, tmp_path / "rows.csv")

"""`whyproof codes`, and audits of codes from files."""

import hashlib
import json
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp
from loans import fitted, loans, read_text, with_ids
from stopping import stop_after_one_chunk
from whyproof.batch import Batch
from whyproof.batch.audits import AuditJob

GROUPS = {"=Place, or none": ["region"], "NA": ["income", "age"]}
NAMED = "model.json data.csv --train train.csv --class-names 0=approve,1=decline"
GROUPED = f"{NAMED} --groups groups.json"
X = loans(12, seed=1)
DECLINED = [at for at, label in enumerate(fitted().predict(X)) if label == 1]
APPROVED = [at for at in range(len(X)) if at not in DECLINED]


@pytest.fixture(scope="module")
def explainer():
    return wp.Explainer(fitted(), loans(), class_names={0: "approve", 1: "decline"}, n_jobs=1)


@pytest.fixture
def sent(run):
    """The codes of the declined rows, as the command writes them."""
    Path("groups.json").write_text(json.dumps(GROUPS, indent=2))
    run(f"codes {GROUPED} --only decline --top 2 --out codes.csv")
    return read_text("codes.csv")


def findings(run, codes, options=""):
    if not isinstance(codes, str):
        codes.to_csv("sent.csv", index=False)
        codes = "sent.csv"
    run(f"audit {GROUPED} --codes {codes} --out findings.csv {options}")
    return Path("findings.csv").read_text()


def test_the_command_writes_the_codes_of_the_python_call(run, sent, explainer):
    expected = explainer.reason_codes(X, top=2, groups=GROUPS, only=1)
    assert list(sent) == ["row", "id", *expected]
    assert sent["row"].astype(int).tolist() == expected.index.tolist() == DECLINED
    assert sent["id"].tolist() == [f"{at:04}" for at in DECLINED]
    assert sent["strength"].astype(float).tolist() == expected["strength"].tolist()
    assert "'=Place, or none" in {*sent["code_1"], *sent["code_2"]}
    for name in "code_1", "code_2", "detail_1":
        assert sent[name].str.removeprefix("'").tolist() == expected[name].fillna("").tolist()


def test_the_summary_counts_short_letters_and_withheld_codes(run, explainer):
    expected = explainer.reason_codes(X, top=2, never=["region"], only=1)
    short, withheld = expected["code_2"].isna().sum(), expected["withheld"].map(len).sum()
    assert min(short, withheld) > 1
    out = run(f"codes {NAMED} --only 1 --top 2 --never region --chunk-rows 5 --out c.jsonl").out
    words = " ".join(out.split())
    assert f"Reason codes for {len(DECLINED)} rows with the prediction decline." in words
    assert f"Fewer than 2 codes qualify in {short} rows" in words
    assert f"withheld in {withheld} rows" in words
    assert f" region 0 {withheld} " in words
    assert "measured on all 120 rows of data" in words
    assert f"Wrote {len(DECLINED)} rows" in words


def test_the_lenders_words_reach_the_file_and_a_resumed_run(run, explainer):
    details = {"region": {"...": "=living in {}", "null": "no address"}}
    Path("details.json").write_text(json.dumps(details))
    words = f"codes {NAMED} --groups Place=region --details details.json --top 2 --out c.csv"
    out = run(words, "--details", "age=aged {}").out
    written = read_text("c.csv")
    expected = {
        "Place": "'=living in " + X["region"].astype(str),
        "age": "aged " + X["age"].astype(str),
    }
    expected["Place"][X["region"].isna()] = "no address"
    for place, (code, texts) in enumerate(expected.items(), start=1):
        is_cited = written[f"code_{place}"] == code
        assert is_cited.any()
        assert written[f"detail_{place}"][is_cited].tolist() == texts[is_cited].tolist()
    assert "so cited by a column's name: 'age'" in out
    batch = Batch(explainer, X, chunk_rows=5, resume=True)
    stop_after_one_chunk(lambda: batch.reason_codes("r.csv", details={"age": {...: "aged {}"}}))
    with pytest.raises(wp.WhyproofError, match="details changed"):
        batch.reason_codes("r.csv", details={"age": {...: "{} years"}})


def test_one_letter(run, sent, explainer):
    row = DECLINED[1]
    letter = json.loads(run(f"codes {GROUPED} --top 2 --row {row} --json").out)
    assert (letter["row"], letter["prediction"]) == (row, 1)
    assert letter["codes"][0]["detail"] == sent["detail_1"][1]
    assert letter["strength"] == float(sent["strength"][1])
    text = run(f"codes {GROUPED} --top 2 --row {row}").out
    assert f"Prediction  decline\nCode 1      {letter['codes'][0]['code']}\n" in text
    err = run(f"codes {GROUPED} --only decline --row {APPROVED[0]}", status=2).err
    assert "has the prediction approve, which --only leaves out" in err


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_given_scores_have_a_column_per_feature_or_per_group(run, sent, explainer, groups):
    columns = "--groups groups.json" if groups else ""
    run(f"attribute {NAMED} {columns} --reference background --out scores.csv")
    scores = explainer.attribute(X, reference=wp.Background(), groups=groups).to_frame()
    given = f"{GROUPED} --attributions scores.csv"
    run(f"audit {given} --only approve --chunk-rows 5 --out findings.csv")
    audit = explainer.audit(X, scores, groups=GROUPS, only=0)
    cited = read_text("findings.csv")["cited"].str.removeprefix("'")
    assert cited.tolist() == audit.table()["cited"].tolist()
    run(f"codes {given} --chunk-rows 5 --out codes.csv")
    expected = explainer.reason_codes(X, scores, groups=GROUPS)["detail_1"].fillna("").tolist()
    assert read_text("codes.csv")["detail_1"].tolist() == expected
    assert expected[7] in run(f"codes {given} --row 7").out


def test_scores_are_computed_for_the_groups_and_the_rows_that_get_codes(run, sent, explainer):
    run(f"codes {GROUPED} --only approve --reference independent --chunk-rows 2 --out codes.csv")
    scores = explainer.attribute(X, reference=wp.Independent(), groups=GROUPS)
    expected = explainer.reason_codes(X, scores, only=0)["detail_1"].fillna("").tolist()
    assert read_text("codes.csv")["detail_1"].tolist() == expected


def test_results_do_not_depend_on_chunks_or_threads(run, sent):
    first = findings(run, "codes.csv")
    for options in "--chunk-rows 1", "--chunk-rows 5 --n-jobs 2":
        run(f"codes {GROUPED} --only decline --top 2 --out again.csv {options}")
        assert Path("again.csv").read_bytes() == Path("codes.csv").read_bytes()
        assert findings(run, "codes.csv", options) == first


@pytest.mark.parametrize("reference", [None, wp.Background()])
def test_tied_scores_give_the_same_letters_in_any_chunks(reference):
    points = pd.DataFrame(product(range(3), repeat=5), columns=list("abcde"))
    tree = DecisionTreeClassifier(random_state=0).fit(points, points.sum(axis=1) > 5)
    explainer = wp.Explainer(tree, points, n_jobs=1)
    batches = (Batch(explainer, points[::5], chunk_rows=size) for size in (1, 256))
    frames = (batch.reason_codes(top=2, reference=reference).frame for batch in batches)
    pd.testing.assert_frame_equal(*frames)


def test_codes_go_straight_back_in_however_they_are_matched(run, sent, explainer):
    first = findings(run, "codes.csv")
    expected = explainer.reason_codes(X, top=2, groups=GROUPS, only=1)
    audit = explainer.audit(X, codes=expected, top=2, groups=GROUPS, only=1)
    table = read_text("findings.csv")
    assert table["row"].astype(int).tolist() == DECLINED
    assert table["strength"].tolist() == sent["strength"].tolist()
    assert table["best_strength"].astype(float).tolist() == audit.findings["best_strength"].tolist()
    assert findings(run, sent[::-1].assign(row="0")) == first
    assert findings(run, sent[::-1].drop(columns="id")) == first
    assert findings(run, sent.assign(id=sent["id"].astype(float), row="0")) == first
    typed = sent[["code_2", "code_1"]].set_axis(["Reason 2", "Reason 1"], axis=1)
    assert findings(run, typed, "--only decline") == first
    for options in "--out all.parquet", "--out all.csv":
        run(f"codes {GROUPED} --top 2 {options}")
        assert findings(run, options.split()[1], "--only decline") == first
    limited = findings(run, "codes.csv", f"--limit {DECLINED[2]}")
    assert limited.splitlines() == first.splitlines()[:3]


def test_codes_as_people_keep_them(run):
    Path("groups.json").write_text(json.dumps({"Âge": "age", "12": "income", "NA": "region"}))
    lines = ["A\u0302GE;12.0", "NA;n/a", " open  loans ;"] * 4
    Path("sent.csv").write_text("\r\n".join(["Letters;", "Code 1;Code 2", *lines]), "utf-8-sig")
    assert "paired with the rows by position" in run(f"audit {GROUPED} --codes sent.csv").err
    findings(run, "sent.csv")
    assert read_text("findings.csv")["cited"].tolist() == ["Âge; 12", "NA", "open loans"] * 4


def test_ids_that_repeat_are_checked_and_row_numbers_decide(run, sent):
    expected = [line.split(",", 2)[2] for line in findings(run, sent).splitlines()]
    read_text("data.csv").assign(id=["a", "b"] * 6).to_csv("data.csv", index=False)
    sent = sent.assign(id=["ab"[row % 2] for row in DECLINED])
    assert [line.split(",", 2)[2] for line in findings(run, sent[::-1]).splitlines()] == expected
    changed(sent, "id", "c").to_csv("sent.csv", index=False)
    assert "line 3: the id is 'c', but" in run(f"audit {GROUPED} --codes sent.csv", status=2).err


def test_codes_in_memory(explainer):
    rows = with_ids(X).set_axis(range(100, 112))
    batch, frame = Batch(explainer, rows, chunk_rows=5), explainer.reason_codes(rows, only=1)
    expected = explainer.audit(rows, codes=frame, only=1).findings["strength"].tolist()
    lists = [line.dropna().tolist() for _, line in frame.filter(like="code_").iterrows()]
    for codes in frame, lists, batch.reason_codes(only="decline").frame[::-1]:
        outcome = batch.audit(codes=codes, only="decline")
        assert outcome.audit.findings["strength"].tolist() == expected
        assert (outcome.rows, outcome.left_out) == (12, len(APPROVED))
    with pytest.raises(wp.WhyproofError, match="different row labels"):
        batch.audit(codes=frame[::-1], only=1)


def test_a_chunk_grows_where_only_leaves_most_rows_out(monkeypatch):
    rows, sizes, run = pd.concat([X.iloc[APPROVED[:3] + DECLINED[:1]]] * 300), [], AuditJob.run

    def record(job, explainer, chunk):
        sizes.append(len(chunk.rows))
        return run(job, explainer, chunk)

    monkeypatch.setattr(AuditJob, "run", record)
    monkeypatch.setattr(AuditJob, "chunk_rows", lambda *_: 200)
    outcome = Batch(wp.Explainer(fitted()), rows).audit(only=1)
    assert (sizes, len(outcome.audit.findings)) == ([800, 400], 300)


def test_no_row_has_the_prediction(run):
    options = f"{NAMED} --threshold decline=1 --only decline"
    assert (
        "There are no rows with the prediction decline" in run(f"codes {options} --out c.csv").out
    )
    run(f"audit {options} --codes c.csv --out findings.csv --report r.html")
    assert len(read_text("c.csv")) == len(read_text("findings.csv")) == 0


def changed(table, column, value):
    return table.assign(**{column: [table[column][0], value, *table[column][2:]]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: changed(t, "code_1", "open loan"), "line 3: .* unknown code .* 'open loans'"),
        (lambda t: changed(t, "code_1", "age"), "line 3: .* 'age', which is in the group"),
        (lambda t: changed(t, "id", "77"), "line 3: the id '77' is not among those of the data"),
        (lambda t: changed(t, "id", t["id"][0]), "line 3: the id .* is in line 2 too"),
        (lambda t: changed(t, "row", "12").drop(columns="id"), "line 3: .* go from 0 to 11"),
        (lambda t: changed(t, "prediction", "approve"), "line 3: .* for the prediction 'approve'"),
        (lambda t: t[1:], f"no line for 1 of the rows to audit, such as row {DECLINED[0]} "),
        (lambda t: t[["code_1"]], f"codes for {len(DECLINED)} rows, but 12 rows to audit"),
        (lambda t: t[["row", "id"]], "no column such as code_1"),
    ],
)
def test_a_bad_code_file_is_refused_before_any_row_is_audited(
    run, sent, change, message, monkeypatch
):
    monkeypatch.setattr(AuditJob, "run", None)
    change(sent).to_csv("sent.csv", index=False)
    err = run(f"audit {GROUPED} --codes sent.csv", status=2).err
    assert pd.Series(err).str.contains(f"error: sent.csv: .*{message}").all(), err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("codes model.json data.csv --out c.csv", "--train"),
        (f"codes {NAMED} --out c.csv --never height", "never names the unknown feature 'height'"),
        (f"codes {NAMED} --out c.csv --only refuse", "choose from 'approve', 'decline', 0, 1"),
        (
            f"audit {NAMED} --groups bad.json",
            "bad.json, line 3: 'age' is in the groups 'a' and 'b'",
        ),
        (f"audit {NAMED} --codes two.csv --top 1", "line 2: row 0 has 2 codes, but top is 1"),
        (f"audit {GROUPED} --codes codes.csv --out codes.csv", "is also an input"),
        (f"audit {NAMED} --codes codes.csv --attributions data.csv", "not both"),
        (f"audit {NAMED} --codes codes.csv --reference uniform", "do not apply"),
        ("audit none.json data.csv --fail-on weak_cited --fail-above 0", "--train"),
        ("audit none.json data.csv --codes c.csv --fail-on tied --fail-above 0", "not applicable"),
        ("why model.json data.csv --row 0 --threshold Bad=0.3", "is 'Bad'; choose from 0, 1"),
        ("why model.json data.csv --row 0 --class-names approve", "like 0=approve,1=decline"),
    ],
)
def test_bad_options(run, sent, words, message):
    Path("bad.json").write_text('{"a": ["age", "income"],\n "c": "region",\n "b": ["age"]}')
    Path("two.csv").write_text("code_1,code_2\n" + "age,income\n" * len(X))
    assert message in run(words, status=2).err


def test_weak_codes_fail_the_audit(run):
    Path("form.csv").write_text("code_1\n" + "open loans\n" * len(DECLINED))
    words = f"audit {NAMED} --only decline --fail-on weak_cited --fail-above 0.5 --codes"
    assert "failed: weak_cited is true" in run(f"{words} form.csv", status=1).err
    run(f"codes {NAMED} --only decline --top 1 --out codes.csv")
    run(f"{words} codes.csv")


def test_the_audit_records_its_files_and_its_effort(run, sent, monkeypatch):
    audits = []
    monkeypatch.setattr(wp.Audit, "to_html", lambda audit, path: audits.append(audit))
    run(f"audit {GROUPED} --thorough --report r.html --codes", str(Path("codes.csv").resolve()))
    names = {"model": "model.json", "training rows": "train.csv", "groups": "groups.json"}
    names |= {"data": "data.csv", "codes": "codes.csv"}
    assert audits[0].setting.files == tuple(
        (use, name, hashlib.sha256(Path(name).read_bytes()).hexdigest())
        for use, name in names.items()
    )
    assert audits[0].setting.effort.startswith("thorough")


def test_why_takes_groups_and_named_classes(run, sent, explainer):
    row, group = DECLINED[0], "NA"
    out = run(f"why {GROUPED} --row {row} --target approve").out
    assert "Prediction  decline" in out
    assert str(explainer.why(X[row : row + 1], groups=GROUPS)) in out
    run(f"why {GROUPED} --target approve --out why.jsonl --keep", group)
    lines = [json.loads(line) for line in Path("why.jsonl").read_text().splitlines()]
    assert {lines[at]["contrast_status"] for at in APPROVED} == {"at_target"}
    assert {name for line in lines for name in line["reason"]} <= {*GROUPS, "open loans"}
    found = [line for line in lines if line["contrast"]]
    assert found
    assert all(group not in e["contrast"] and "it to approve (" in e["change"] for e in found)


def test_a_named_threshold(run):
    expected = (fitted().predict_proba(X)[:, 0] <= 0.75).astype(int).tolist()
    assert expected != fitted().predict(X).tolist()
    for threshold in "approve=0.75", "0=0.75":
        run(f"codes {NAMED} --threshold {threshold} --out codes.csv")
        assert pd.read_csv("codes.csv")["prediction"].tolist() == expected


def test_notes_on_the_training_and_background_rows_are_printed(run):
    lines = Path("train.csv").read_text().splitlines(keepends=True)
    for name in "train.csv", "some.csv":
        Path(name).write_text("".join([*lines[:3], "\n", *lines[3:]]))
    err = run(f"attribute {NAMED} --background some.csv --out values.csv").err
    assert err.splitlines() == [
        f"note: {name}: line 4 is empty and was skipped." for name in ("train.csv", "some.csv")
    ]


def test_an_audit_takes_never(run, sent, explainer):
    place = "=Place, or none"
    assert f"'{place}" in {*sent["code_1"]}
    run(f"audit {GROUPED} --top 1 --out findings.csv --report report.html --never", place)
    expected = explainer.audit(X, top=1, groups=GROUPS, never=[place]).findings
    written = read_text("findings.csv")
    assert not any(place in each for each in {*written["cited"], *written["stronger"]})
    assert written["best_strength"].astype(float).tolist() == expected["best_strength"].tolist()
    assert "Never cited" in Path("report.html").read_text(encoding="utf-8")

import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import whyproof as wp
from loans import ACCENTED, NAMES, fitted, loans, read_numbers, read_text, risk
from whyproof.calls.reasoning import Reasoner

X, TRAIN = loans(12, seed=1), loans().astype({"open loans": "Int64"})
NUMBERS = ["age", "income"]


def test_version_and_help(run):
    assert run("--version").out == f"whyproof {wp.__version__}\n"
    listed = run("--help").out
    for command in "demo", "audit", "attribute", "why", "reproduce":
        assert command in listed
        assert "Usage" in run(f"{command} --help").out


def test_demo_ends_by_naming_its_report(run):
    last = run("demo").out.splitlines()[-1]
    assert "<html" in Path(last.removeprefix("The report is in ")).read_text(encoding="utf-8")


def test_reproduce_prints_what_the_examples_compute(run, monkeypatch):
    monkeypatch.setattr("whyproof.examples.reproduce.reproduce", lambda *paths: f"[bold]{paths}")
    assert run("reproduce --diagrams d --figures f").out == f"[bold]{(Path('d'), Path('f'))}\n"


@pytest.mark.parametrize(
    ("options", "settings", "question"),
    [
        ("", {}, {}),
        ("--train train.csv --threshold 0.7", {"data": TRAIN, "threshold": 0.7}, {}),
        ("--smallest --time-limit none --n-jobs 1", {}, {"smallest": True}),
        ("--costs region=9,age=0.5", {}, {"costs": {"region": 9, "age": 0.5}}),
        ("--keep region,age --within 1", {}, {"keep": ["region", "age"], "within": 1}),
        (
            "--domain age=40..50 --domain region=NA,01",
            {"domain": {"age": (40, 50), "region": ["NA", "01"]}},
            {},
        ),
    ],
)
def test_why_gives_the_answers_of_the_python_calls(run, options, settings, question):
    answer = json.loads(run(f"why model.json data.csv --row 2 --json {options}").out)
    explainer, row = wp.Explainer(fitted(), **settings), X[2:3]
    reason = explainer.why(row, question.get("smallest", False), question.get("costs"))
    contrast = explainer.why_not(row, **question)
    assert answer["prediction"] == reason.prediction
    assert answer["reason"] == reason.to_dict()
    assert answer["contrast"] == (contrast and contrast.to_dict())


def test_why_with_a_target_and_a_tolerance(run):
    target = (int(fitted("three").predict(X[:1])[0]) + 1) % 3
    answer = json.loads(run(f"why three.ubj data.csv --row 0 --json --target {target}").out)
    assert answer["contrast"]["prediction"] == target
    assert "within 0.25 of" in run("why regression.json data.csv --row 0 --tolerance 0.25").out


def test_why_prints_text_as_it_is(run):
    printed = run("why model.json data.csv --row 0").out
    assert str(wp.Explainer(fitted()).why(X[:1])) in printed
    assert all(text in printed for text in ["[bold]", "<script>", "=1+1", "$x$", ACCENTED])


def test_why_for_every_row(run):
    assert "Wrote 12 rows to codes.csv" in run("why model.json data.csv --out codes.csv").out
    codes = read_text("codes.csv")
    assert codes["id"].tolist() == read_text("data.csv")["id"].tolist()
    assert codes["prediction"].astype(int).tolist() == fitted().predict(X).tolist()
    run("why model.json data.csv --out codes.parquet --id defaulted --limit 2")
    assert pd.read_parquet("codes.parquet")["defaulted"].tolist() == ["no", "no"]


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--reference tree-path", {}),
        ("--reference independent", {"reference": wp.Independent()}),
        ("--background data.csv", {"reference": wp.Background(X)}),
        (
            "--output label --ordering rates=age=5",
            {"output": "label", "ordering": wp.Rates({"age": 5})},
        ),
        ("--groups who=age,region", {"groups": {"who": ["age", "region"]}}),
    ],
)
def test_attribute_gives_the_values_of_the_python_call(run, options, arguments):
    run(f"attribute model.json data.csv --train train.csv --out values.csv {options}")
    expected = wp.Explainer(fitted(), TRAIN).attribute(X, **arguments)
    expected = expected.to_frame().assign(base_value=expected.base_values)
    pd.testing.assert_frame_equal(
        read_numbers("values.csv"), expected, check_dtype=False, atol=1e-12
    )


def test_a_discrete_classifier_is_attributed_and_audited_in_fractions(run):
    model = wp.from_function(
        lambda x: x[0] + x[1] * x[2], dict.fromkeys(["=a", "b", "c"], (0, 1, 2))
    )
    model.save("table.json")
    Path("points.csv").write_text("=a,b,c\n0,1,2\n2,0,0\n")
    run("attribute table.json points.csv --reference uniform --exact --out values.csv")
    values, points = read_text("values.csv"), [[0, 1, 2], [2, 0, 0]]
    assert list(values) == ["'=a", "b", "c", "base_value"]
    expected = wp.Explainer(model).attribute(points, exact=True)
    assert values.map(Fraction).iloc[:, :3].to_numpy().tolist() == expected.values.tolist()
    run("audit table.json points.csv --attributions values.csv --out given.csv")
    run("audit table.json points.csv --out own.csv")
    assert Path("given.csv").read_text() == Path("own.csv").read_text()


def test_audit_prints_its_summary_and_writes_its_files(run):
    printed = run("audit model.json data.csv --limit 9 --top 2 --out f.csv --report r.html").out
    expected = wp.Explainer("model.json").audit(X[:9], top=2)
    assert printed.startswith(expected.summary())
    findings = read_numbers("f.csv")
    assert list(findings) == ["row", "id", *expected.findings]
    assert findings["outranks"].tolist() == expected.findings["outranks"].tolist()
    assert "0008" in Path("r.html").read_text(encoding="utf-8")


def test_the_gate_sets_the_status(run):
    rate = wp.Explainer(fitted()).audit(X).rate("irrelevant_scored")
    audit = "audit model.json data.csv --fail-on irrelevant_scored --out f.csv --fail-above"
    assert "irrelevant_scored is true in" in run(audit, str(rate - 0.01), status=1).err
    assert len(read_text("f.csv")) == 12
    run(audit, str(rate))


def test_undecided_rows_do_not_pass_the_gate(run):
    audit = "audit model.json data.csv --time-limit 1e-9 --fail-above 0.5"
    assert "undecided" in run(audit, status=1).err


def test_missing_and_the_notes_of_the_model(run):
    rows, labels = X[NUMBERS].assign(age=X["age"].where(X["age"] > 40, -1)), X["age"] > 60
    model = XGBClassifier(missing=-1, early_stopping_rounds=1, min_child_weight=0, n_jobs=1)
    model.fit(rows, labels, eval_set=[(rows, ~labels)], verbose=False).save_model("early.json")
    rows.to_csv("coded.csv", index=False)
    assert (
        "note: The file was saved after early"
        in run("attribute early.json coded.csv --missing -1 --out v.csv").err
    )
    margins = model.predict(rows, output_margin=True)
    np.testing.assert_allclose(read_numbers("v.csv").sum(axis=1), margins, atol=1e-5)


def test_lightgbm_gets_its_names_back_and_unknown_labels_are_noted(run):
    model = LGBMClassifier(n_estimators=3, min_child_samples=5, verbose=-1, n_jobs=1)
    model.fit(loans(), risk(loans()) > 1.2).booster_.save_model("model.txt")
    rows = X.assign(region="elsewhere")
    rows.to_excel("data.xlsx", index=False)
    assert "'elsewhere'" in run("attribute model.txt data.xlsx --out v.csv").err
    values = read_numbers("v.csv")
    assert list(values) == [*NAMES, "base_value"]
    margins = model.predict(rows.astype({"region": "category"}), raw_score=True)
    np.testing.assert_allclose(values.sum(axis=1), margins)


def test_a_model_without_names_takes_those_of_the_training_file(run):
    tree = DecisionTreeClassifier(random_state=0).fit(X[NUMBERS].to_numpy(), X["age"] > 40)
    skops.io.dump(tree, "tree.skops")
    X[NUMBERS].assign(y=1).to_csv("train.csv", index=False)
    X[NUMBERS[::-1]].to_csv("data.csv", index=False)
    answer = json.loads(
        run("why tree.skops data.csv --train train.csv --ignore y --row 0 --json").out
    )
    assert (answer["reason"]["features"], answer["prediction"]) == (["age"], X["age"][0] > 40)


def test_a_pickled_black_box_needs_trust_and_gets_attribution_only(run):
    box = make_pipeline(PCA(2), DecisionTreeClassifier(max_depth=2, random_state=0))
    joblib.dump(box.fit(TRAIN[NUMBERS], risk(TRAIN) > 1.2), "box.joblib")
    attribute = "attribute box.joblib data.csv --out v.csv"
    assert "--trust-pickle" in run(attribute, status=2).err
    assert "--train" in run(f"{attribute} --trust-pickle", status=2).err
    run(f"{attribute} --trust-pickle --train train.csv")
    np.testing.assert_allclose(
        read_numbers("v.csv").sum(axis=1), box.predict_proba(X[NUMBERS])[:, 1], atol=1e-12
    )
    why = "why box.joblib data.csv --row 0 --trust-pickle --train train.csv"
    assert "PCA" in run(why, status=2).err


def test_options_for_reading_reach_every_file(run):
    tree = DecisionTreeClassifier(random_state=0)
    skops.io.dump(tree.fit(pd.DataFrame({"ж": [1, 2000]}), [0, 1]), "tree.skops")
    Path("amounts.csv").write_text("ж;id\n1.234;7\n", encoding="cp1251")
    why = "why tree.skops amounts.csv --train amounts.csv --row 0 --json --encoding cp1251"
    assert "--decimal" in run(why, status=2).err
    for mark, prediction in ("comma", 1), ("point", 0):
        assert json.loads(run(why, "--decimal", mark).out)["prediction"] == prediction
    with pd.ExcelWriter("book.xlsx") as book:
        TRAIN.to_excel(book, sheet_name="old")
        X.to_excel(book, sheet_name="new")
        for cell in (cell for sheet in book.book for row in sheet for cell in row):
            cell.data_type = cell.data_type.replace("f", "s")  # the label =1+1 is no formula
    sheets = run("why model.json book.xlsx --sheet new --train book.xlsx --train-sheet old --row 1")
    assert sheets.out == run("why model.json data.csv --train train.csv --row 1").out


def test_a_pipeline_is_explained_in_its_own_columns(run):
    encoder = make_column_transformer((OneHotEncoder(), ["region"]), ("passthrough", NUMBERS))
    pipeline = make_pipeline(encoder, DecisionTreeClassifier(max_depth=4, random_state=0))
    labels = np.where(risk(TRAIN) > 1.2, "=reject", "accept")
    skops.io.dump(pipeline.fit(TRAIN.astype({"region": object}), labels), "pipeline.skops")
    run("why pipeline.skops data.csv --train train.csv --out codes.csv")
    predictions = pipeline.predict(X.astype({"region": object}))
    assert read_text("codes.csv")["prediction"].tolist() == [
        label.replace("=", "'=") for label in predictions
    ]


def test_training_rows_supply_labels_that_a_model_file_garbles(run):
    rows = loans()
    rows["region"] = rows["region"].astype(object).replace("01", "Café").astype("category")
    model = XGBClassifier(n_estimators=3, enable_categorical=True, n_jobs=1)
    model.fit(rows, risk(loans()) > 1.2).save_model("accents.ubj")
    rows.to_csv("accents.csv", index=False, encoding="cp1252")
    run("attribute accents.ubj accents.csv --train accents.csv --out v.csv")
    margins = model.predict(rows, output_margin=True)
    np.testing.assert_allclose(read_numbers("v.csv").sum(axis=1), margins, atol=1e-5)


def test_an_answer_that_is_not_proved_smallest_says_so_once(run, monkeypatch):
    def unproved(call):
        return lambda *given, **named: replace(call(*given, **named), optimal=False)

    monkeypatch.setattr(Reasoner, "why", unproved(Reasoner.why))
    monkeypatch.setattr(Reasoner, "why_not", unproved(Reasoner.why_not))
    lines = run("why model.json data.csv --row 0 --smallest").out.splitlines()
    assert sum(line.count("time ran out") for line in lines) == 2  # the reason and the contrast
    run("audit model.json data.csv --limit 1 --report report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert page.count("time ran out before it was proved") == 1

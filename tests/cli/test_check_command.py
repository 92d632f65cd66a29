"""`whyproof check` and `whyproof flips`, and checks in an audit."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import whyproof as wp
from loans import fitted, loans
from whyproof.batch import Batch

CLAIMS = """
[[check]]
name = "<b>Fair</b>"
ignores = ["age"]

[[check]]
monotone = "age"
increasing = false

[[check]]
rule = { age = { high = 30 }, region = ["NA", "01"] }
prediction = 1

[[check]]
agrees = "../model.json"
"""


@pytest.fixture
def claims(folder):
    (folder / "policy").mkdir()
    (folder / "policy" / "checks.toml").write_text(CLAIMS, encoding="utf-8-sig")
    return "--checks=policy/checks.toml"


def test_a_file_of_claims_gates_a_release(run, claims):
    printed = run("check model.json --train train.csv --out checks.json", claims, status=1).out
    assert "REFUTED    <b>Fair</b>: Changing only {age} never changes the prediction." in printed
    assert "PROVED     IF age <= 30 AND region in {NA, 01} THEN 1" in printed
    assert "3 proved, 1 refuted" in printed
    written = json.loads(Path("checks.json").read_text())
    assert [written["holds"], *(c["holds"] for c in written["checks"])] == [False] * 2 + [True] * 3
    digest = hashlib.sha256(Path("model.json").read_bytes()).hexdigest()
    assert written["files"]["model"] == {"name": "model.json", "sha256": digest}
    assert f"The other model is model.json, with the SHA-256 {digest}." in printed
    example = pd.DataFrame(written["checks"][0]["example"]).astype(loans().dtypes)
    assert fitted().predict(example).tolist() == written["checks"][0]["predictions"]


def test_claims_as_options_need_no_rows(run):
    words = "check model.json --decreasing age --agrees model.json --class-names 0=ok,1=bad --json"
    found = json.loads(run(words, "--rule", "age=..30; region=NA,01 => bad").out)
    assert [(c["status"], c["in_data"]) for c in found["checks"]] == [("proved", None)] * 3
    named = run("check model.json --agrees model.json --class-names 0=ok,1=bad --threshold 0.3")
    assert "threshold 0.3 for class bad" in named.out
    assert "UNDECIDED" in run("check model.json --ignores age --time-limit 1e-9", status=1).out
    run("check model.json --ignores age,income --gap 0.99")
    run("check regression.json --tolerance 99 --rule age=1..=>2.5")
    run("check three.ubj --increasing age --target 2", status=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no list of checks"),
        ("[[check]\n", "not valid TOML"),
        ("[[checks]]\nignores = ['age']", "'checks' outside any check"),
        ("[[check]]\nignores = []", "check 1: features is empty"),
        ("[[check]]\nignores = { age = false }", "a table as ignores"),
        ("[[check]]\nignores = ['age']\ngapp = 0.1", "check 1 has 'gapp'"),
        ("[[check]]\nignores = ['age']\nmonotone = 'age'", "with one of"),
        ("[[check]]\nmonotone = 'age'\nincreasing = 'no'", "True or False"),
        ("[[check]]\nrule = { age = [1, 9] }\nprediction = 1", "a range or two values"),
        ("[[check]]\nrule = { age = { low = 3 } }", "needs conditions and a prediction"),
        ("[[check]]\nagrees = 'gone.json'", "gone.json"),
    ],
)
def test_an_ill_formed_file_is_an_error(run, text, message):
    Path("checks.toml").write_text(text)
    assert message in run("check model.json --checks checks.toml", status=2).err


def test_bad_options_are_errors(run):
    assert "nothing to check" in run("check model.json", status=2).err
    assert "--gap goes with" in run("check model.json --increasing age --gap 0.1", status=2).err
    assert "also an input" in run("check model.json --ignores age --out model.json", status=2).err


def test_a_repeated_option_drops_no_claim(run, claims):
    Path("more.toml").write_text('[[check]]\nmonotone = "age"\nincreasing = false')
    printed = run("check model.json --train train.csv", claims, "--checks=more.toml", status=1).out
    assert "4 proved, 1 refuted" in printed
    two_gaps = "check model.json --ignores age --gap 0 --agrees model.json --gap 0.99"
    assert "--gap is given more than once" in run(two_gaps, status=2).err
    two_targets = "check model.json --increasing age --target 0 --decreasing age --target 1"
    assert "--target is given more than once" in run(two_targets, status=2).err


def test_conditions_are_typed_as_their_file_or_column_has_them(run):
    assert "IF age = True THEN" in run("check model.json --rule age=true=>0", status=1).out
    Path("pair.toml").write_text("[[check]]\nrule = { age = [20, 30] }\nprediction = 1")
    assert "{low = 1, high = 9}" in run("check model.json --checks pair.toml", status=2).err


def test_the_report_shows_the_checks(run, claims):
    printed = run("audit model.json data.csv --train train.csv --report r.html", claims).out
    page = Path("r.html").read_text(encoding="utf-8")
    assert "3 proved, 1 refuted" in printed
    assert "&lt;b&gt;Fair&lt;/b&gt;: Changing only {age}" in page
    assert (page.count(">proved</span>"), page.count(">refuted</span>")) == (3, 1)
    assert "checks.toml" in page
    assert "3 of 4 are proved" in page
    assert "Of 4 checks of the whole model: 1 refuted." in page[: page.index("</header>")]
    assert printed.splitlines()[2] == "Of 4 checks of the whole model: 1 refuted."


def test_a_stored_audit_keeps_its_own_checks_only():
    X = loans()
    explainer = wp.Explainer(fitted(), X)
    audit = explainer.audit(X[:3]).with_checks([explainer.check_ignores(["age"])])
    opened = wp.Audit.from_plain(json.loads(json.dumps(audit.to_plain())), explainer)
    assert opened.setting.checks == audit.setting.checks
    assert opened.summary().endswith("1 refuted.")
    for options in {"threshold": 0.3}, {"domain": {"age": (60, 70)}}:
        with pytest.raises(wp.WhyproofError, match="another model, threshold or domain"):
            audit.with_checks([wp.Explainer(fitted(), X, **options).check_ignores(["age"])])


def test_flips_of_a_file(run):
    words = "flips model.json train.csv --train train.csv --features age --by region --out f.csv"
    printed, X = run(words, "--chunk-rows=50").out, loans()
    ages = [fitted().predict(X.assign(age=age)) for age in range(10, 90)]
    expected = (pd.DataFrame(ages).nunique() > 1).tolist()
    assert pd.read_csv("f.csv")["flips"].tolist() == expected
    assert f"prediction of {sum(expected)} of 120 rows" in printed
    assert "by region" in printed


def test_flips_by_a_column_that_the_model_does_not_read(run):
    X = loans().assign(sex=["f", "m", None] * 40)
    X.to_csv("people.csv", index=False)
    printed = run("flips model.json people.csv --features age --by sex --out f.csv").out
    written = pd.read_csv("f.csv")
    assert list(written) == ["row", "prediction", "flips"]
    counts = written["flips"].groupby(X["sex"].fillna("missing")).sum()
    lines = [line.split()[:3] for line in printed.splitlines()]
    assert all([value, "40", str(count)] in lines for value, count in counts.items())
    assert Batch(wp.Explainer(fitted()), X).flips(features="age", by="sex").summary in printed
    assert "'sx'" in run("flips model.json people.csv --features age --by sx", status=2).err


def test_a_single_value_is_a_condition_and_a_far_example_is_spelled_out(run):
    Path("checks.toml").write_text("[[check]]\nrule = { age = 17, region = 'NA' }\nprediction = 0")
    printed = run("check model.json --train train.csv --checks checks.toml", status=1).out
    check = wp.Explainer(fitted(), loans()).check_rule({"age": 17, "region": "NA"}, 0)
    assert check.claim == "IF age = 17 AND region = NA THEN 0"
    assert "with 1 feature changed. It has age = 17." in repr(check)
    assert repr(check) in printed


def test_threads_that_share_a_check_count_each_row_once():
    explainer = wp.Explainer(fitted(), pd.concat([loans()] * 100))
    expected, shared = (explainer.check_ignores(["age"]) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: shared.in_data, range(4))) == {expected.in_data}

"""`whyproof recourse` and `Batch.recourse` give what `Explainer.recourse` gives."""

import json

import pandas as pd
import pytest

import whyproof as wp
from loans import fitted, loans, read_text
from stopping import stop_after_one_chunk
from whyproof.batch import Batch

COMMAND = "recourse model.json data.csv --train train.csv"
ARGUMENTS = {"keep": ["region"], "down": ["income"], "limits": {"age": 40}}


def options_of_each_row(**arguments):
    explainer, rows = wp.Explainer(fitted(), loans()), loans(12, seed=1)
    return [explainer.recourse(rows.iloc[[at]], **arguments) for at in range(len(rows))]


@pytest.mark.parametrize(
    ("words", "arguments", "lengths"),
    [
        ("--keep region --down income --limits age=40", ARGUMENTS, {0, 1}),
        (
            "--up age --costs region=2 --distance range --within 1",
            {"up": "age", "costs": {"region": 2}, "distance": "range", "within": 1},
            {1, 2},
        ),
    ],
)
def test_every_row_gets_a_line_for_each_option(run, words, arguments, lengths):
    summary = run(f"{COMMAND} {words} --count 2 --out options.jsonl").out
    table = pd.read_json("options.jsonl", lines=True, dtype={"id": str}, precise_float=True)
    expected = options_of_each_row(**arguments, count=2)
    assert {len(each) for each in expected} == lengths
    for (row, lines), options in zip(table.groupby("row"), expected, strict=True):
        assert set(lines["id"]) == {f"{row:04}"}
        assert list(lines["status"]) == (["found"] * len(options) or ["none"])
        for line, option in zip(lines.itertuples(), options, strict=False):
            assert (line.change, line.distance) == (option.text, option.distance)
            assert (line.before, line.after) == (option.before, option.after)
            assert json.loads(line.new_values) == {n: new for n, (_, new) in option.changes.items()}
    total, none = sum(map(len, expected)), expected.count([])
    assert f"{total} of {total} options are proved nearest." in summary
    assert (f"For {none} of 12 rows, it is proved that no allowed" in summary) == bool(none)


def test_one_row_as_text_and_as_json(run):
    [option] = options_of_each_row(order=[("income", "age")])[0]
    words = f"{COMMAND} --row 0 --order income<=age --linked none"
    text = run(words).out
    assert f"Option 1    {option}\n            at a distance of {option.distance:.3g}" in text
    assert "Respecting  income <= age" in text
    answer = json.loads(run(f"{words} --json").out)
    assert (answer["status"], answer["order"]) == ("found", [["income", "age"]])
    assert answer["options"][0]["changes"] == option.to_dict()["changes"]
    assert "no allowed change will do" in run(f"{COMMAND} --row 0 --within 0").out


def test_rows_at_the_target_are_marked(run):
    run(f"{COMMAND} --class-names 0=approve,1=decline --target approve --out options.csv")
    table = read_text("options.csv")
    assert set(zip(table["prediction"], table["status"], strict=True)) == {
        ("0", "at_target"),
        ("1", "found"),
    }
    assert all(" to approve (probability of decline: " in c for c in table["change"] if c)


def test_a_regressor_is_moved_to_one_side(run):
    words = "--train train.csv --tolerance 0.3 --target lower --out options.parquet"
    run(f"recourse regression.json data.csv {words}")
    found = pd.read_parquet("options.parquet").query("status == 'found'")
    assert len(found)
    assert (found["after"] < found["before"] - 0.3).all()


def test_a_stopped_run_goes_on_under_the_same_settings_only(folder):
    batch = Batch(wp.Explainer(fitted(), loans()), "data.csv", chunk_rows=5, resume=True)
    stop_after_one_chunk(lambda: batch.recourse("resumed.csv", **ARGUMENTS))
    with pytest.raises(wp.WhyproofError, match="limits"):
        batch.recourse("resumed.csv", **ARGUMENTS | {"limits": {"income": 5}})
    assert batch.recourse("resumed.csv", **ARGUMENTS).resumed_rows == 5
    batch.recourse("whole.csv", **ARGUMENTS)
    assert (folder / "resumed.csv").read_bytes() == (folder / "whole.csv").read_bytes()
    assert Batch(wp.Explainer(fitted(), loans()), loans()[:0]).recourse().frame.empty


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--keep age --up age", "both keep and up name 'age'"),
        ("--limits age=-1", "the limit of 'age'"),
        ("--limits age", "--limits has 'age'"),
        ("--order age<=region", "order names 'region', which has categories"),
        ("--order age<income", "--order has 'age<income'; write it like 'a<=b'"),
        ("--order none --order age<=income", "or give only none"),
        ('--linked {"order":[]}', "--linked has"),
        ("--linked age,regoin", "did you mean 'region'"),
        ("--count 0", "count is 0"),
    ],
)
def test_bad_settings_are_named_before_any_work(run, folder, words, message):
    assert message in run(f"{COMMAND} {words} --out options.csv", status=2).err
    assert not list(folder.glob("options*"))


def test_it_needs_training_rows(run):
    assert "--train" in run("recourse model.json data.csv --row 0", status=2).err

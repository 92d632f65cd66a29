"""The references that are fitted, on the command line."""

import json
from pathlib import Path

import pandas as pd
import pytest

import whyproof as wp
from loans import fitted, loans

FILES = "model.json data.csv --train train.csv"
FIRST = loans().columns[0]


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ("--reference conditional", wp.Conditional()),
        ("--reference conditional --background train.csv", wp.Conditional()),
        (f"--causes {FIRST};... --confounded 1", wp.Causal(FIRST, ..., confounded=[1])),
        ("--reference causal --causes tiers.json", wp.Causal(..., FIRST)),
    ],
)
def test_the_command_gives_the_values_of_the_call(run, options, reference):
    Path("tiers.json").write_text(json.dumps({"tiers": ["...", [FIRST]]}))
    printed = run(f"attribute {FILES} --out values.csv {options}").out
    assert "not the error of that fit" in " ".join(printed.split())
    expected = wp.Explainer(fitted(), loans()).attribute(loans(12, seed=1), reference=reference)
    found = pd.read_csv("values.csv")[list(expected.feature_names)].astype(float)
    pd.testing.assert_frame_equal(found, expected.to_frame(), atol=1e-9)


@pytest.mark.parametrize("command", ["audit", "codes --out codes.csv"])
def test_summaries_say_that_ignored_features_get_credit(run, command):
    printed = run(f"{command} {FILES} --reference conditional").out
    assert "credits features that the model ignores" in " ".join(printed.split())


@pytest.mark.parametrize(
    "options", ["--reference causal", "--confounded 0", "--reference conditional --causes ..."]
)
def test_causes_go_with_causal_alone(run, options):
    assert "needs --causes" in run(f"attribute {FILES} --out values.csv {options}", status=2).err

"""`whyproof interactions` writes what the Python call gives."""

import pandas as pd
from numpy.testing import assert_allclose

import whyproof as wp
from loans import fitted, loans


def test_options_reach_the_call(run):
    result = run(
        "interactions three.ubj data.csv --train train.csv --reference independent "
        "--groups both=age,income --chunk-rows 5 --out pairs.csv"
    )
    expected = wp.Explainer(fitted("three"), loans()).interactions(
        loans(12, seed=1), reference=wp.Independent(), groups={"both": ["age", "income"]}
    )
    table, names = pd.read_csv("pairs.csv"), list(expected.feature_names)
    assert list(table) == ["row", "id", "class", "feature", *names, "base_value"]
    assert_allclose(table[names], expected.to_frame(), atol=1e-12)
    assert "Strongest interactions in the margin of the top class, with Independent()" in result.out


def test_a_reference_without_rows_is_refused(run, folder):
    result = run("interactions model.json data.csv --reference background --out o.csv", status=2)
    assert "give --train or --background" in result.err
    assert not list(folder.glob("o.csv*"))

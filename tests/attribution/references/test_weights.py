"""Weighted references give the definition's values on every engine."""

import json
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import brute
import diagrams
import whyproof as wp
import zoo
from whyproof.batch import Batch
from whyproof.runtime.fingerprint import fingerprint

WEIGHTS = [0.3, 2.5, 0.0, 1e-7, 1 / 3]
REFERENCES = [wp.Background, wp.Independent]
RATES = wp.Rates({"a": 5, "c": 0.1}), brute.rate_orders([5, 1, 0.1, 1])


def weighted_game(kind, output, row, rows, weights):
    """The definition, in the arithmetic of `weights`."""
    weights = np.array(weights)
    if kind is wp.Independent:
        rows = brute.grid({name: rows[name].tolist() for name in rows}, rows)
        weights = brute.grid(dict.fromkeys(rows, weights)).to_numpy().prod(axis=1)

    def game(known):
        mixed = rows.copy()
        for feature in known:
            mixed.iloc[:, feature] = row.iloc[feature]
        return weights @ np.asarray(output(mixed)) / weights.sum()

    return game


@pytest.mark.parametrize("kind", REFERENCES)
@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("engine", ["score", "probability", "black box"])
def test_trees_and_black_boxes_follow_the_definition(kind, exact, engine):
    case = zoo.case("lightgbm", 2)
    rows, X = case.X.iloc[[0, 1, 2, 3, 0]], case.X.iloc[10:30]
    output = case.probability if engine == "probability" else case.score
    explainer = wp.Explainer(case.score if engine == "black box" else case.source, rows)
    name, reference = engine.replace("black box", "score"), kind(weights=WEIGHTS)
    game = weighted_game(kind, output, X.iloc[0], rows, WEIGHTS)
    for ordering, orders in [(None, brute.uniform_orders(4)), RATES]:
        expected = brute.shapley(game, orders)
        for count in (1, 2 if exact else 20):  # one row has kernels of its own
            result = explainer.attribute(
                X[:count], reference=reference, ordering=ordering, output=name, exact=exact
            )
            np.testing.assert_allclose(result.values[0].astype(float), expected, atol=1e-12)
            assert float(result.base_values[0]) == pytest.approx(game(()), abs=1e-12)
    own = explainer.game(X.iloc[0], reference, name)
    assert float(own(["a", "c"], exact)) == pytest.approx(game({0, 2}), abs=1e-12)


@pytest.mark.parametrize("kind", REFERENCES)
@pytest.mark.parametrize("shape", diagrams.SHAPES)
def test_diagrams_give_the_exact_fractions(kind, shape, tmp_path):
    document = diagrams.random_document(3, shape)
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    space = diagrams.space(document)
    rows, X = space.points.sample(5, random_state=0), space.points.iloc[[7]]

    def output(frame):
        return np.array([diagrams.classify(document, each) for each in frame.to_numpy()], object)

    game = weighted_game(kind, output, X.iloc[0], rows, [Fraction(str(w)) for w in WEIGHTS])
    expected = brute.shapley(game, brute.uniform_orders(4))
    assert expected.any()
    explainer, reference = wp.Explainer(path), kind(rows, weights=WEIGHTS)
    assert (explainer.attribute(X, reference=reference, exact=True).values[0] == expected).all()
    found = explainer.attribute(X, reference=reference).values[0]
    np.testing.assert_allclose(found, expected.astype(float), atol=1e-12)


@pytest.mark.parametrize("kind", REFERENCES)
def test_sampling_takes_a_weight_for_so_many_copies(kind):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 30)))
    explainer = wp.Explainer(lambda frame: np.tanh(frame.sum(axis=1)), X)
    weighted = explainer.attribute(X[3:], reference=kind(X[:3], weights=[9, 1, 2]))
    copied = explainer.attribute(X[3:], reference=kind(X.iloc[[0] * 9 + [1, 2, 2]]))
    np.testing.assert_allclose(weighted.values, copied.values, atol=1e-12)
    np.testing.assert_allclose(weighted.standard_errors, copied.standard_errors, atol=1e-12)


def test_other_weights_get_another_engine_and_another_fingerprint():
    case = zoo.case("lightgbm", 2)
    rows = case.X[:2]
    explainer = wp.Explainer(case.source, rows)
    choices = {None: [0.5, 0.5], (1, 3): [0.25, 0.75], (Decimal(3), Fraction(1)): [0.75, 0.25]}
    for given in (None, rows):
        references = [wp.Background(given, weights=weights) for weights in choices]
        assert len(set(references)) == len({*map(fingerprint, references)}) == 3
        for reference, shares in zip(references, choices.values(), strict=True):
            frame = Batch(explainer, case.X[:3]).attribute(reference=reference).frame
            np.testing.assert_allclose(frame["base_value"], case.score(rows) @ shares)


def test_a_row_without_weight_is_never_evaluated():
    X = pd.DataFrame({"a": [1.0, 0.0, 2.0]})
    reference = wp.Background(weights=[1e308, 0, 1e308])
    result = wp.Explainer(lambda frame: 1 / frame["a"], X).attribute(X[:1], reference=reference)
    assert result.base_values == [0.75]


@pytest.mark.parametrize("form", ["frame", "shuffled frame", "array"])
def test_shaps_summary_brings_its_weights(form):
    import shap

    case = zoo.case("lightgbm", 2, missing=False)
    data = {"frame": case.X, "shuffled frame": case.X.iloc[:, ::-1], "array": case.X.to_numpy()}
    summary = shap.kmeans(data[form], 3)
    assert np.ptp(summary.weights) > 0
    centres = pd.DataFrame(summary.data, columns=getattr(data[form], "columns", case.X.columns))
    row = case.X.iloc[0]
    game = weighted_game(wp.Background, case.score, row, centres[row.index], summary.weights)
    result = wp.Explainer(case.source).attribute(case.X[:1], reference=wp.Background(summary))
    expected = brute.shapley(game, brute.uniform_orders(4))
    np.testing.assert_allclose(result.values[0], expected, atol=1e-12)
    assert "Background(3 rows, weighted)" in repr(result)
    with pytest.raises(wp.WhyproofError, match="weights of its own"):
        wp.Background(summary, weights=[1, 1, 1])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "2 weights for 3 rows"),
        ([1, -2, 1], "row 1 is -2"),
        (np.array([1, 1, np.nan]), "row 2 is nan"),
        ([np.inf, 1, 1], "row 0 is inf"),
        ([1, None, 1], "row 1 is None"),
        (["1", "2", "3"], "row 0 is '1'"),
        ([1, 10**400, 1], "too large"),
        ([0, 0, 0], "positive weight"),
        ("size", "flat list"),
        (np.ones((3, 1)), "flat list"),
        (pd.Series([2, 2, 2, 0, 0, 1]).value_counts(), "in another order"),
    ],
)
def test_bad_weights_are_named(weights, message):
    case = zoo.case("lightgbm", 2)
    explainer = wp.Explainer(case.source, case.X[:3])
    with pytest.raises(wp.WhyproofError, match=message):
        explainer.attribute(case.X[:1], reference=wp.Background(case.X[:3], weights=weights))

"""Sampled values: their errors are honest, and they depend on nothing but the seed."""

import itertools
import time
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor

import whyproof as wp
import zoo
from whyproof.attribution import mixers
from whyproof.attribution.games import mixing

NAMES = list("abcdefghijkl")
ORDERINGS = [
    wp.Symmetric(),
    wp.Tiers(["c"], ..., ["a"]),
    wp.Precedence([("a", "c"), ("d", "c"), ("e", "f")]),
    wp.Rates({"a": 5.0, "c": 0.1}),
    wp.Orders([np.random.default_rng(seed).permutation(NAMES) for seed in range(400)]),
]


def wide_case(classes=2):
    return zoo.case("lightgbm", 1, classes, features=12, trees=30)


def coverage(results, truth):
    """The shares of values within one and within two standard errors of the truth."""
    values = np.array([result.values for result in results])
    errors = np.array([result.standard_errors for result in results])
    assert (np.abs(values - truth)[errors == 0] < 1e-12).all()
    # A feature with no effect in any order is always covered, which would flatter the rate.
    counted = (errors > 1e-12) & (np.ptp(values, axis=0) + np.abs(truth) > 1e-12)
    distances = np.abs(values - truth)[counted] / errors[counted]
    return (distances <= 1).mean(), (distances <= 2).mean()


@pytest.fixture
def always_sample(monkeypatch):
    """WeightedRows whenever `samples` is given, on models small enough to know the truth."""
    usual = mixing.MixingGames._most_coalitions

    def most(engine, plan, samples):
        return 0 if samples else usual(engine, plan, samples)

    monkeypatch.setattr(mixing.MixingGames, "_most_coalitions", most)


@pytest.mark.usefixtures("always_sample")
@pytest.mark.parametrize("ordering", ORDERINGS)
@pytest.mark.parametrize("reference", ["background", "baseline", "independent"])
def test_probabilities_fall_within_their_errors_at_the_stated_rate(reference, ordering):
    case = wide_case()
    given, samples = {
        "background": (wp.Background(case.X.iloc[[0] * 9 + [*range(20)]]), 16),
        "baseline": (wp.Background(case.X.iloc[30]), 1),
        "independent": (wp.Independent(case.X.iloc[:2].assign(a=1.0, b=2.0, c=0.0)), 64),
    }[reference]
    explainer, X = wp.Explainer(case.source), case.X.iloc[40:43]
    options = {"reference": given, "ordering": ordering, "output": "probability"}
    truth = explainer.attribute(X, **options)
    assert truth.standard_errors is None
    results = [explainer.attribute(X, **options, samples=samples, seed=seed) for seed in range(40)]
    within_one, within_two = coverage(results, truth.values)
    assert 0.61 < within_one < 0.76
    assert 0.91 < within_two < 0.98
    total = results[0].base_values + results[0].values.sum(axis=1)
    np.testing.assert_allclose(total, case.probability(X), atol=1e-12)


@pytest.mark.usefixtures("always_sample")
@pytest.mark.parametrize(("classes", "output"), [(2, "label"), (3, "label"), (3, "probability")])
def test_rare_changes_and_several_classes_are_covered(classes, output):
    case = wide_case(classes)
    explainer, X = wp.Explainer(case.source, case.X.iloc[:8]), case.X.iloc[40:46]
    truth = explainer.attribute(X, output=output).values
    results = [explainer.attribute(X, output=output, samples=20, seed=seed) for seed in range(25)]
    assert coverage(results, truth)[1] > 0.92


@cache
def wide_function():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(40, 30))).add_prefix("f")
    slopes = rng.normal(size=30) / 4
    return X, lambda frame: np.tanh((frame.to_numpy() * slopes).sum(axis=1))


@pytest.mark.usefixtures("always_sample")
@pytest.mark.parametrize("reference", [wp.Background(), wp.Independent()])
@pytest.mark.parametrize("kind", ["trees", "function"])
def test_values_ignore_other_rows_and_threads(kind, reference, monkeypatch):
    monkeypatch.setattr(mixers, "MOST_ENTRIES", 2**15)  # several parts for each row
    X, source = wide_function() if kind == "function" else (wide_case().X, wide_case().source)
    output = "score" if kind == "function" else "probability"
    options = {"reference": reference, "output": output, "samples": 60, "seed": 3}
    whole = wp.Explainer(source, X[5:], n_jobs=1).attribute(X[:8], **options)
    part = wp.Explainer(source, X[5:], n_jobs=2).attribute(X.iloc[[6, 2]], **options)
    np.testing.assert_array_equal(part.values, whole.values[[6, 2]])
    np.testing.assert_array_equal(part.standard_errors, whole.standard_errors[[6, 2]])
    other = wp.Explainer(source, X[5:]).attribute(X[:1], **options | {"seed": 4})
    assert (other.values != whole.values[:1]).any()


def test_every_background_row_is_used_and_errors_shrink():
    X, function = wide_function()
    explainer = wp.Explainer(function, X)
    few, many = (explainer.attribute(X[:1], samples=samples) for samples in (8, 128))
    assert (few.samples, many.samples) == (8 * 40, 128 * 40)
    assert few.base_values == pytest.approx(function(X).mean(), abs=1e-12)
    assert 3 < few.standard_errors.mean() / many.standard_errors.mean() < 5


def test_a_precedence_with_too_many_down_sets_is_sampled():
    """One feature precedes all others but a last, free one, so the truth has a closed form."""
    X, function = wide_function()
    X = X.iloc[:, :18]
    forest = ExtraTreesRegressor(6, max_depth=4, random_state=0).fit(X, X.prod(axis=1) + X["f0"])
    explainer, (root, *middle, free) = wp.Explainer(forest), X.columns
    # The free feature is first in 1 of 18 orders, and otherwise among the others after the root.
    first, later = (
        explainer.attribute(X[:3], ordering=tiers).values
        for tiers in (wp.Tiers([free], [root], ...), wp.Tiers([root], ...))
    )
    star = wp.Precedence(itertools.product([root], middle))
    results = [explainer.attribute(X[:3], ordering=star, seed=seed) for seed in range(8)]
    assert 0.9 < coverage(results, (first + 17 * later) / 18)[1] < 0.99
    alone = explainer.attribute(X[2:3], ordering=star)
    np.testing.assert_allclose(alone.values, results[0].values[2:], atol=1e-12)
    with pytest.raises(wp.WhyproofError, match="drop exact=True"):
        explainer.attribute(X[:1], ordering=star, exact=True)
    with pytest.raises(wp.WhyproofError, match="drop exact=True"):
        wp.Explainer(function, wide_function()[0]).attribute(wide_function()[0], exact=True)


def test_very_many_listed_orders_are_sampled():
    X, _ = wide_function()
    rng = np.random.default_rng(0)
    orders = X.columns.to_numpy()[(rng.random((20_000, 30)) + np.arange(30) / 20).argsort(axis=1)]
    forest = ExtraTreesRegressor(2, max_depth=2, random_state=0).fit(X, X["f0"] * X["f9"])
    explainer, ordering = wp.Explainer(forest), wp.Orders(orders)
    # So few of the features are tested that their prefixes can still be listed.
    assert not ordering.bind(X.columns).has_quadrature
    assert explainer.attribute(X[:1], ordering=ordering).standard_errors is None
    wide = wp.Explainer(forest.set_params(max_depth=None, n_estimators=9).fit(X, X.sum(axis=1)))
    assert wide.attribute(X[:1], ordering=ordering).samples == 256


def test_hours_of_work_are_refused_after_a_few_calls():
    X, function = wide_function()
    asked = []

    def slow(frame):
        asked.append(len(frame))
        time.sleep(0.005 * len(frame))
        return function(frame)

    with pytest.raises(wp.WhyproofError, match=r"about \d+ hours; explain fewer rows"):
        wp.Explainer(slow, X[:10]).attribute(X)
    assert sum(asked) < 300

"""Attribution of linear models, against the definition on the source's own outputs."""

from fractions import Fraction

import numpy as np
import pytest

import brute
import linear_zoo
import whyproof as wp

ORDERS = [(4, 3, 2, 1, 0), (0, 2, 1, 4, 3)]


def output_of(source, name):
    if name == "label":
        return source.predict
    if name == "score":
        return getattr(source, "decision_function", source.predict)
    return lambda frame: source.predict_proba(frame)[:, 1 if len(source.classes_) == 2 else ...]


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("bare regressor", "score"),
        ("imputed", "score"),
        ("scaled three", "score"),
        ("scorecard", "score"),
        ("imputed", "label"),
        ("binned", "probability"),
        pytest.param("imputed three", "probability", marks=pytest.mark.kernels),
    ],
)
def test_every_reference_and_ordering(name, output):
    source, X, _ = linear_zoo.case(name)
    explainer, predict, rows = wp.Explainer(source, X), output_of(source, output), X[1:3]
    names = [tuple(X.columns[list(order)]) for order in ORDERS]
    for reference, game in [
        (wp.Background(X[:6]), brute.background_game(predict, X.iloc[9], X[:6])),
        (wp.Independent(rows), brute.independent_game(predict, X.iloc[9], rows)),
    ]:
        game = {known: game(known) for known in map(frozenset, brute.subsets(5))}.__getitem__
        for ordering, orders in [
            (None, brute.uniform_orders(5)),
            (wp.Orders(names), dict.fromkeys(ORDERS, Fraction(1, 2))),
        ]:
            options = {"reference": reference, "ordering": ordering, "output": output}
            for exact in False, True:
                found = explainer.attribute(X[9:10], exact=exact, **options)
                values, base = (
                    each[0].astype(float) for each in (found.values, found.base_values[:, None])
                )
                np.testing.assert_allclose(values, brute.shapley(game, orders), atol=1e-11)
                np.testing.assert_allclose(base[0], game(frozenset()), atol=1e-11)


@pytest.mark.parametrize("output", ["score", "probability"])
def test_uniform_lists_the_domain(output):
    source, X, _ = linear_zoo.case("imputed")
    domain = {"income": [2e4, 4e4, None], "age": (30, 32), "debt": [0, 1.5]}
    values = {**domain, "age": [30, 31, 32], "purpose": ["car", "home", "zoo"], "owner": [0, 1]}
    points = brute.grid({name: values[name] for name in X}, X)
    game = brute.background_game(output_of(source, output), X.iloc[0], points)
    found = wp.Explainer(source, X, domain=domain).attribute(
        X[:1], reference=wp.Uniform(), output=output
    )
    game = {known: game(known) for known in map(frozenset, brute.subsets(5))}.__getitem__
    np.testing.assert_allclose(found.values[0], brute.shapley(game, brute.uniform_orders(5)))


def test_groups_games_weights_and_fractions():
    source, X, _ = linear_zoo.case("scaled")
    explainer = wp.Explainer(source, X)
    single = explainer.attribute(X[:3])
    assert (repr(single.reference), single.standard_errors) == ("Background()", None)
    grouped = explainer.attribute(X[:3], groups={"money": ["income", "debt"]}).to_frame()
    np.testing.assert_allclose(grouped.money, single.values[:, [0, 4]].sum(axis=1))
    expected = source.decision_function(X.assign(age=X.age[0], debt=X.debt[0])).mean()
    assert explainer.game(X.iloc[0])(["age", "debt"]) == pytest.approx(expected)
    weighted = explainer.attribute(
        X[:3], reference=wp.Background(X[:2], weights=[1, 3]), exact=True
    )
    repeated = explainer.attribute(X[:3], reference=wp.Background(X.iloc[[0, 1, 1, 1]]), exact=True)
    assert isinstance(weighted.values[0, 0], Fraction)
    assert (weighted.values == repeated.values).all()


def test_backgrounds_with_the_same_order_of_numbers_are_kept_apart():
    source, X, _ = linear_zoo.case("scaled")
    explainer = wp.Explainer(source, X)
    for rows in X[:2], X[:2].assign(income=X.income[:2] + 5000):
        base = explainer.attribute(X[:1], reference=wp.Background(rows)).base_values[0]
        assert base == pytest.approx(source.decision_function(rows).mean())


def test_a_feature_that_equals_the_background_scores_exactly_zero():
    source, X, _ = linear_zoo.case("scaled")
    rows = X.assign(income=31234.5)
    assert not wp.Explainer(source, rows).attribute(rows).values[:, 0].any()


def test_refusals():
    source, X, _ = linear_zoo.case("scaled")
    with pytest.raises(wp.WhyproofError, match="a linear model has none"):
        wp.Explainer(source, X).attribute(X, reference=wp.TreePath())
    with pytest.raises(wp.WhyproofError, match="pass data="):
        wp.Explainer(source).attribute(X)
    other = wp.Explainer(source, X).attribute(X[:2].assign(income=1.0))
    with pytest.raises(wp.WhyproofError, match="explains other rows"):
        wp.Explainer(source, X).audit(X[:2], other)

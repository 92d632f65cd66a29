"""A standard error allows for what no draw met, and is 0 only where the value is exact."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import brute
import whyproof as wp
from whyproof.attribution.games import mixing
from whyproof.attribution.orderings import plans, precedence

NAMES = list("abcd")
ROW = pd.DataFrame([[1.0] * 4], columns=NAMES)
ROWS = pd.DataFrame([[0.0] * 4, [0.0, 2.0, 0.0, 0.5]], columns=NAMES)
LISTED = {(0, 1, 2, 3): 0.6, (0, 3, 1, 2): 0.3999, (2, 1, 0, 3): 0.0001}
ORDERINGS = {
    "symmetric": (wp.Symmetric(), brute.uniform_orders(4)),
    "tiers": (wp.Tiers(["a"], ...), brute.tier_orders([[0], [1, 2, 3]])),
    "precedence": (
        wp.Precedence([("a", "b"), ("b", "d")]),
        brute.precedence_orders(4, [(0, 1), (1, 3)]),
    ),
    "rates": (wp.Rates({"a": 100, "c": 0.01}), brute.rate_orders([100, 1, 0.01, 1])),
    "orders": (
        wp.Orders({tuple(NAMES[at] for at in order): w for order, w in LISTED.items()}),
        LISTED,
    ),
}
FUNCTIONS = {
    "product": lambda f: 1000 * f["a"] * f["c"],
    "hidden": lambda f: 1000 * (1 - f["a"]) * f["c"],
    "noisy": lambda f: 1000 * f["a"] * f["c"] + np.sin(f["a"] + f["b"] * f["c"] + f["d"]) / 100,
    "smooth": lambda f: np.tanh(f["a"] - 2 * f["b"] * f["c"] + f["d"] * (f["a"] + f["b"])),
}


@pytest.fixture(autouse=True)
def always_sample(monkeypatch):
    monkeypatch.setattr(mixing.MixingGames, "_most_coalitions", lambda *arguments: 0)
    for plan in (plans.ListPlan, precedence.DagPlan):
        monkeypatch.setattr(plan, "has_quadrature", False)


def assert_honest(explainer, truth, **options):
    results = [explainer.attribute(ROW, samples=16, seed=seed, **options) for seed in range(100)]
    misses = np.abs(np.array([each.values[0] for each in results]) - truth)
    errors = np.array([each.standard_errors[0] for each in results])
    assert (misses[errors < 1e-12] < 1e-9).all()
    assert (misses <= 2 * errors + 1e-9).mean() >= 0.9
    return errors


@pytest.mark.parametrize("ordering", ORDERINGS)
@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("reference", [wp.Background, wp.Independent])
def test_a_black_box_is_within_its_errors(reference, function, ordering):
    define = brute.background_game if reference is wp.Background else brute.independent_game
    game = define(FUNCTIONS[function], ROW.iloc[0], ROWS)
    given, orders = ORDERINGS[ordering]
    explainer = wp.Explainer(FUNCTIONS[function], ROWS)
    assert_honest(explainer, brute.shapley(game, orders), reference=reference(), ordering=given)


@pytest.mark.parametrize("ordering", ["precedence", "orders"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_sampled_orders_on_a_tree_are_within_their_errors(function, ordering):
    X = brute.grid({name: [0.0, 0.5, 1.0, 2.0] for name in NAMES})
    source = DecisionTreeRegressor(random_state=0).fit(X, FUNCTIONS[function](X))
    given, orders = ORDERINGS[ordering]
    truth = brute.shapley(brute.background_game(source.predict, ROW.iloc[0], ROWS), orders)
    assert_honest(wp.Explainer(source, ROWS), truth, reference=wp.Background(), ordering=given)


def test_a_stand_in_that_is_never_drawn_leaves_an_error():
    rows = pd.concat([ROW, ROW.assign(b=0.0)])
    reference = wp.Independent(rows, weights=[9999, 1])
    explainer = wp.Explainer(lambda frame: frame["a"] * frame["b"], rows)
    errors = assert_honest(explainer, [0, 1e-4, 0, 0], reference=reference)
    assert ((errors > 0) == [False, True, False, False]).all()


def test_a_value_that_is_known_to_be_exact_has_no_error():
    explainer = wp.Explainer(FUNCTIONS["smooth"], ROWS.assign(d=1.0))
    errors = explainer.attribute(ROW, ordering=wp.Tiers(["a"], ...)).standard_errors
    assert (errors[0] > 0).tolist() == [False, True, True, False]


def test_a_model_that_tests_no_feature_has_no_errors():
    source = DecisionTreeRegressor().fit(ROWS, [1, 1])
    result = wp.Explainer(source).attribute(ROW, ordering=ORDERINGS["orders"][0])
    assert not result.values.any()
    assert not result.standard_errors.any()


@pytest.mark.parametrize("ordering", ORDERINGS)
def test_a_plan_knows_which_players_may_precede_which(ordering):
    given, orders = ORDERINGS[ordering]
    players = np.array([0, 2, 3], dtype=np.int32)
    pairs = itertools.product(players, repeat=2)
    expected = [any(order.index(a) <= order.index(b) for order in orders) for a, b in pairs]
    assert given.bind(NAMES).may_precede(players).ravel().tolist() == expected

"""Checks on each kind of model, at full size and to the last bit, and claims that are refused."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier, XGBRegressor

import linear_zoo
import loans
import whyproof as wp
import zoo

LIBRARIES = {
    "xgboost": (
        lambda signs: XGBClassifier(
            n_estimators=500, max_depth=3, monotone_constraints=tuple(signs), n_jobs=1
        ),
        lambda model, X: model.predict(X, output_margin=True),
    ),
    "lightgbm": (
        lambda signs: LGBMClassifier(
            n_estimators=500, num_leaves=8, monotone_constraints=signs, n_jobs=1, verbose=-1
        ),
        lambda model, X: model.predict(X, raw_score=True),
    ),
    "histogram": (
        lambda signs: HistGradientBoostingClassifier(
            max_iter=500, max_leaf_nodes=6, monotonic_cst=signs
        ),
        lambda model, X: model.decision_function(X),
    ),
    "forest": (
        lambda signs: RandomForestClassifier(500, monotonic_cst=signs, random_state=0),
        lambda model, X: model.predict_proba(X)[:, 1],
    ),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_constraints_are_proved_at_500_trees_and_their_absence_is_refuted(library):
    random, (make, score) = np.random.default_rng(0), LIBRARIES[library]
    X = pd.DataFrame(random.normal(size=(300, 4)), columns=list("abcd"))
    y = X.a - X.b + X.c * X.d + random.normal(size=300) > 0
    explainer = wp.Explainer(make([1, -1, 0, 0]).fit(X, y))
    assert explainer.check_monotone("a")
    assert explainer.check_monotone("b", increasing=False)
    assert explainer.check_monotone("b", target=False)
    assert explainer.check_monotone("b").holds is False
    twin = make([0, 0, 0, 0]).fit(X, y)
    example = wp.Explainer(twin).check_monotone("a").example
    assert np.sign(example.diff().iloc[1]).tolist() == [1, 0, 0, 0]
    assert np.diff(score(twin, example))[0] < 0


def stumps(*leaves):
    """XGBoost's own model, with a stump on x0 <= 0 for each pair of leaves."""
    X, options = np.array([[0.0], [1.0]]), {"min_child_weight": 0, "base_score": 0}
    model = XGBRegressor(n_estimators=len(leaves), max_depth=1, **options).fit(X, [0, 100])
    document = json.loads(model.get_booster().save_raw("json"))
    trees = document["learner"]["gradient_booster"]["model"]["trees"]
    for tree, pair in zip(trees, leaves, strict=True):
        tree["split_conditions"][1:] = map(float, pair)
    model.load_model(bytearray(json.dumps(document).encode()))
    return model, model.predict(X)


@pytest.mark.parametrize(
    ("leaves", "holds"),
    [
        ([(1, 1), (7e-8, 0), (0, 5e-8), (0, 5e-8)], False),  # the exact sum rises
        ([(1, 1), (5e-8, 0), (5e-8, 0), (0, 2e-8)], True),  # the exact sum falls
        ([(0, 1), (1, 0)], True),
    ],
)
def test_monotonicity_is_that_of_the_float32_sum(leaves, holds):
    model, (low, high) = stumps(*leaves)
    assert bool(low <= high) is holds
    assert wp.Explainer(model).check_monotone("x0").holds is holds
    assert wp.Explainer(model, tolerance=0).check_ignores("x0").holds is bool(low == high)


def test_a_file_agrees_with_its_object_at_full_size(tmp_path):
    X = loans.loans(300)
    model = XGBClassifier(n_estimators=200, enable_categorical=True, n_jobs=1)
    model.fit(X, np.random.default_rng(0).random(300) < loans.risk(X) / 3)
    model.save_model(tmp_path / "model.json")
    explainer = wp.Explainer(model, X, threshold=0.3)
    assert explainer.check_agrees(tmp_path / "model.json")
    moved = explainer.check_agrees(wp.Explainer(model, X, threshold=0.301))
    assert 0.3 < model.predict_proba(moved.example)[0, 1] <= 0.301
    assert explainer.check_agrees(wp.Explainer(model, X, threshold=0.301), gap=0.0005)


@pytest.mark.parametrize("name", ["scaled", "imputed three", "poisson", "scorecard", "curves"])
def test_linear_models_are_checked_against_their_own_predictions(name):
    source, X, tolerance = linear_zoo.case(name)
    X = X[:40]
    explainer = wp.Explainer(source, X, domain="data", tolerance=tolerance)
    check = explainer.check_ignores(["income"])
    first, second = source.predict(check.example)
    assert abs(first - second) > tolerance if tolerance else first != second
    assert check.in_data == explainer.flips(X, ["income"]).sum() > 0
    reason = explainer.why(X.iloc[0])
    assert explainer.check_rule(reason.rule, reason.prediction)
    broken = explainer.check_rule({"age": (30, 40)}, reason.prediction)
    assert 30 <= broken.example["age"][0] <= 40
    assert source.predict(broken.example)[0] != reason.prediction
    target = (explainer.model.classes or [None])[-1]
    ways = [explainer.check_monotone("age", way, target=target) for way in (True, False)]
    assert False in [each.holds for each in ways]
    assert None not in [each.holds for each in ways]


def test_a_linear_model_is_checked_between_the_points_of_its_grid():
    model = LogisticRegression().fit(pd.DataFrame({"x": [0.0, 1], "z": [0.0, 1]}), [0, 1])
    model.coef_, model.intercept_ = np.array([[1.0, 1e-6]]), np.array([-0.123456])
    explainer = wp.Explainer(model, domain={"x": (0, 1), "z": (0, 1)})
    assert explainer.check_monotone("z")
    assert explainer.check_ignores(["z"], gap=0.001)
    narrow = explainer.check_ignores(["z"])  # false at x = 0.1234555, between the steps
    assert len(set(model.predict(narrow.example))) == 2
    with pytest.raises(wp.WhyproofError, match="needs bounds"):
        wp.Explainer(model).check_monotone("x")
    assert explainer.check_agrees(model)


def test_a_constant_model_disagrees_with_itself_under_another_threshold():
    X = pd.DataFrame({"x": np.zeros(4)})
    model = HistGradientBoostingClassifier(max_iter=2).fit(X, [0, 1, 0, 1])
    low, high = (wp.Explainer(model, threshold=each) for each in (0.4, 0.6))
    assert low.check_agrees(high).predictions == (1, 0)
    assert low.check_agrees(high, gap=0.01)


def test_discrete_classifiers_are_checked():
    space = {"a": [2, 0, 1], "b": [0, 1], "c": ["x", "y"]}
    model = wp.from_function(lambda p: max(p[0] - p[1], 0), space)
    explainer = wp.Explainer(model)
    assert explainer.check_ignores("c")
    assert explainer.check_monotone("a")
    assert explainer.check_monotone("b", increasing=False)
    assert explainer.check_monotone("b").example["b"].tolist() == [0, 1]
    assert explainer.check_rule({"a": [0]}, 0)
    other = wp.from_function(lambda p: max(p[0] - p[1], 0) * (p != (2, 1, "y")), space)
    assert explainer.check_agrees(other).example.iloc[0].tolist() == [2, 1, "y"]


def test_special_codes_are_no_low_numbers():
    X = pd.DataFrame({"months": np.tile([-9, 0, 5, 10], 20)})
    model = XGBClassifier(n_estimators=5).fit(X, X.months.isin([-9, 10]))
    assert wp.Explainer(model, X, domain={"months": (-9, 10)}).check_monotone("months").in_data
    coded = wp.Explainer(model, X, domain={"months": [-9, (0, 10)]})
    assert (check := coded.check_monotone("months")).holds
    assert (check.rows, check.in_data) == (60, 0)
    assert coded.check_rule({"months": [-9, (10, 10)]}, 1).rows == 40


def test_a_check_that_runs_out_of_time_is_not_truthy():
    case = zoo.case("forest", 0)
    check = wp.Explainer(case.source, case.X, time_limit=1e-9).check_ignores(["a"])
    assert (check.holds, bool(check), check.example, check.in_data) == (None, False, None, None)
    assert pickle.loads(pickle.dumps(check)).to_dict() == check.to_dict()


def renamed():
    X = loans.loans().rename(columns={"age": "years"})
    return XGBClassifier(n_estimators=2, enable_categorical=True).fit(X, X.years > 40)


def with_fewer_labels():
    X = loans.loans().assign(region=pd.Categorical(["NA", "01"] * 60))
    return wp.Explainer(XGBClassifier(n_estimators=2, enable_categorical=True).fit(X, X.age > 40))


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (lambda e: e.check_ignores([]), "says nothing"),
        (lambda e: e.check_ignores(["agee"]), "did you mean 'age'"),
        (lambda e: e.check_ignores(["open loans"]), "only one value"),
        (lambda e: e.check_ignores(["age"], gap=1), "below 1"),
        (lambda e: e.check_monotone("region"), "no order"),
        (lambda e: e.check_monotone("age", "false"), "True or False"),
        (lambda e: e.check_rule({"age": (101, 200)}, 1), "no point of the domain"),
        (lambda e: e.check_rule({"age": (30.2, 30.8)}, 1), "holds no value"),
        (lambda e: e.check_rule({"age": [20, 200]}, 1), "lists 200"),
        (lambda e: e.check_rule({"region": ["NA", "Mars"]}, 1), "Mars"),
        (lambda e: e.check_rule({"age": (20, 30)}, "yes"), "choose from 0, 1"),
        (lambda e: e.check_rule("age > 3", 1), "must be a Rule"),
        (lambda e: e.check_agrees(loans.fitted("three")), "the other 0, 1, 2"),
        (lambda e: e.check_agrees(wp.Explainer(renamed())), "only the other has 'years'"),
        (lambda e: e.check_agrees(renamed()), "the other model: .*'years'"),
        (lambda e: e.check_agrees(with_fewer_labels()), "refuses 'None' in column 'region'"),
    ],
)
def test_an_empty_or_ill_formed_claim_is_an_error(claim, message):
    domain = {"age": (18, 100), "open loans": [1]}
    with pytest.raises(wp.WhyproofError, match=message):
        claim(wp.Explainer(loans.fitted(), loans.loans(), domain=domain))

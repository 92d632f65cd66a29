"""Attribution where a split reads several columns, against the definitions."""

from fractions import Fraction
from functools import cache

import catboost as cb
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import brute
import whyproof as wp
from target_statistics import (
    LABELS,
    UNSEEN,
    VALUES,
    estimator,
    fitted,
    score,
    table,
    target,
    tree_path_game,
)
from whyproof.attribution.trees import gated_trees, joint_solver

X = table()[0]
#: The last has an unseen combination of known labels, and an unseen label.
ROWS = X[:3].assign(b=["q", "s", "p"], c=[10, 30, 50], d=["no", "yes", UNSEEN["d"]])
ORDERINGS = [
    (wp.Symmetric(), brute.uniform_orders(4)),
    (wp.Tiers(["c"], ..., ["a"]), brute.tier_orders([[2], [1, 3], [0]])),
    (wp.Precedence([("a", "c"), ("d", "c")]), brute.precedence_orders(4, [(0, 2), (3, 2)])),
    (wp.Rates({"a": 5.0, "c": 0.1}), brute.rate_orders([5, 1, 0.1, 1])),
    (wp.Orders({tuple("dbac"): 1}), {(3, 1, 0, 2): Fraction(1)}),
]
CLOSE = {"atol": 1e-9, "rtol": 0}


def assert_values(explainer, games, **options):
    games = list(map(cache, games))
    for ordering, orders in ORDERINGS:
        result = explainer.attribute(ROWS, ordering=ordering, **options)
        assert_allclose(result.values, [brute.shapley(game, orders) for game in games], **CLOSE)
        assert_allclose(result.base_values, [game(frozenset()) for game in games], **CLOSE)
    return result


def path_games(source):
    return [tree_path_game(source, ROWS.iloc[[at]]) for at in range(len(ROWS))]


@pytest.mark.parametrize("is_tabulated", [True, False])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_tree_path_is_the_default_and_follows_a_split_if_all_is_known(
    classes, is_tabulated, monkeypatch
):
    monkeypatch.setattr(joint_solver, "TABLE_NUMBERS", 10**6 * is_tabulated)
    monkeypatch.setattr(joint_solver, "TASK_ROWS", 2)
    source = fitted(classes)
    assert assert_values(wp.Explainer(source, X), path_games(source)).reference == wp.TreePath()


@pytest.mark.kernels
def test_trees_of_unlike_depth_with_a_scale():
    parts = [fitted(0, iterations=3, depth=3), fitted(0, iterations=1, depth=1)]
    source = cb.sum_models([*parts, fitted(0, iterations=1, depth=0)])
    source.set_scale_and_bias(0.5, [2])
    explainer, rows = wp.Explainer(source, X), ROWS.iloc[[0, 1, 2] * 6]
    assert explainer.model.joint_trees is not None
    expected = [brute.shapley(game, ORDERINGS[0][1]) for game in path_games(source)]
    with np.errstate(over="ignore"):  # masks wrap around on purpose
        assert_allclose(explainer.attribute(rows).values, expected * 6, **CLOSE)


def test_groups_exact_values_and_the_game():
    source, row = fitted(iterations=5), ROWS.iloc[[2]]
    explainer, game = wp.Explainer(source, X), tree_path_game(source, row)
    expected = brute.shapley(brute.grouped(game, [[0, 2], [1], [3]]), brute.uniform_orders(3))
    for exact in (False, True):
        values = explainer.attribute(row, groups={"both": ["c", "a"]}, exact=exact).values[0]
        assert isinstance(values[0], Fraction) == exact
        assert_allclose(values.astype(float), expected, **CLOSE)
    ours = explainer.game(row)
    for known in brute.subsets(4):
        assert_allclose(ours(X.columns[sorted(known)]), game(known), **CLOSE)


@pytest.mark.parametrize("complexity", [1, 4])
def test_catboosts_own_values_have_our_base_and_without_combinations_are_ours(complexity):
    source = fitted(max_ctr_complexity=complexity)
    theirs = source.get_feature_importance(cb.Pool(X, cat_features=LABELS), type="ShapValues")
    ours = wp.Explainer(source, X).attribute(X)
    assert_allclose(ours.base_values, theirs[:, -1], **CLOSE)
    assert np.allclose(ours.values, theirs[:, :-1], **CLOSE) == (complexity == 1)


def test_tree_path_in_a_pipeline_is_on_the_original_columns():
    columns = make_column_transformer(("passthrough", ["d", "c", "b"]), (MinMaxScaler(), ["a"]))
    source = make_pipeline(columns, estimator(cat_features=[0, 1, 2])).fit(X, target(2))
    inner = [tree_path_game(source[-1], row[None]) for row in columns.transform(ROWS)]
    games = [brute.grouped(game, [[3], [2], [1], [0]]) for game in inner]
    assert_values(wp.Explainer(source, X), games)


@pytest.mark.parametrize("output", ["score", "probability"])
@pytest.mark.parametrize("reference", ["background", "independent", "uniform"])
def test_the_other_references_depend_only_on_the_function(reference, output):
    source, rows = fitted(), X[3:6]
    given, stand_ins = {
        "background": (wp.Background(rows), rows),
        "independent": (wp.Independent(rows), brute.grid(rows.to_dict("list"), rows)),
        "uniform": (wp.Uniform(), brute.grid(VALUES, X)),
    }[reference]

    def function(frame):
        return score(source, frame) if output == "score" else source.predict_proba(frame)[:, 1]

    games = [brute.background_game(function, row, stand_ins) for _, row in ROWS.iterrows()]
    assert_values(wp.Explainer(source, X, domain=VALUES), games, reference=given, output=output)


def test_a_calibrator_keeps_tree_path_and_an_average_of_folds_takes_a_background():
    frozen = CalibratedClassifierCV(FrozenEstimator(fitted())).fit(X, target(2))
    assert_values(wp.Explainer(frozen, X), path_games(fitted()))
    member = estimator(cat_features=tuple(LABELS), iterations=5)
    folds = CalibratedClassifierCV(member, cv=2).fit(X, target(2))
    explainer, members = wp.Explainer(folds, X[:60]), folds.calibrated_classifiers_
    assert (explainer.model.predict(X) == folds.predict(X)).all()

    def mean_score(frame):
        return np.mean([score(each.estimator, frame) for each in members], axis=0)

    games = [brute.background_game(mean_score, row, X[:60]) for _, row in ROWS.iterrows()]
    assert assert_values(explainer, games).reference == wp.Background()
    with pytest.raises(wp.WhyproofError, match="TreePath is not defined"):
        explainer.attribute(ROWS, reference=wp.TreePath())


def test_too_many_gates_are_refused(monkeypatch):
    monkeypatch.setattr(gated_trees, "MOST_NODES", 100)
    with pytest.raises(wp.WhyproofError, match=r"more than 100 nodes.*wp.Background\(\)"):
        wp.Explainer(fitted(), X).attribute(ROWS)

"""The bounds of combinations: on spaces large enough to branch in, and where rounding decides."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeRegressor

import brute
import combined_zoo
import whyproof as wp
import zoo
from whyproof.model.decision import curves
from whyproof.model.decision.combined import is_general
from whyproof.prover.prover import Prover
from whyproof.runtime.deadline import Deadline

NAMES = list("abcdefg")
VALUES = {name: [0.0, 1.0, 2.0, 3.0] for name in NAMES}


def booster(kind="lightgbm", trees=20):
    return zoo.estimator(kind, True, trees, depth=4).set_params(random_state=0)


def voters():
    forest = ensemble.RandomForestClassifier(6, random_state=0)
    return [("a", booster()), ("b", booster("xgboost")), ("c", forest)]


SOURCES = {
    "sigmoid": lambda: CalibratedClassifierCV(booster(), cv=4),
    "isotonic": lambda: CalibratedClassifierCV(booster("xgboost"), method="isotonic", cv=4),
    "soft": lambda: ensemble.VotingClassifier(voters(), voting="soft", weights=[1, 2, 0.7]),
    "hard": lambda: ensemble.VotingClassifier(voters(), weights=[0.1, 0.2, 0.3]),
    "stack": lambda: ensemble.StackingClassifier(voters(), cv=2),
}


def fit(source, random, features):
    """Fit the source on so many features, and give all points of their space."""
    X = pd.DataFrame(random.integers(0, 4, (200, features)) * 1.0, columns=NAMES[:features])
    signal = random.normal(size=(features, 4))[np.arange(features), X.to_numpy(int)].sum(axis=1)
    source.fit(X, signal + random.normal(size=len(X)) > np.median(signal))
    return brute.grid({name: VALUES[name] for name in X})


def check_boxes(source, seed, boxes, features=7):
    """Each box is freed step by step from a point, so that many are near to holding a witness."""
    random = np.random.default_rng(seed)
    points = fit(source, random, features)
    model, classes = wp.load(source), source.predict(points)
    prover, cells = Prover(model), model.encode(points)
    for at in random.integers(len(points), size=boxes):
        query = prover.query(model.decision.class_goal(int(classes[at]), False), cells[at])
        masks = [
            np.arange(f.cell_count) == cell
            for f, cell in zip(model.features, cells[at], strict=True)
        ]
        costs = {k: random.integers(0, 9, len(masks[k])) for k in (0, 1)}
        for feature, other in zip(
            random.integers(features, size=24), random.integers(len(points), size=24), strict=True
        ):
            trial = [each.copy() for each in masks]
            trial[feature][cells[other, feature]] = True
            inside = np.all([mask[column] for mask, column in zip(trial, cells.T, strict=True)], 0)
            witnesses, box = cells[inside & (classes != classes[at])], prover.space.box(trial)
            if (found := query.prove(box, Deadline(None))) is None:
                assert not len(witnesses)
                masks = trial
                continue
            assert (witnesses == found).all(axis=1).any()
            best = query.minimise(box, costs, Deadline(None)).point
            prices = costs[0][witnesses[:, 0]] + costs[1][witnesses[:, 1]]
            assert costs[0][best[0]] + costs[1][best[1]] == prices.min()


@pytest.mark.parametrize("name", SOURCES)
def test_boxes_hold_a_witness_just_if_the_source_says_so(name):
    check_boxes(SOURCES[name](), seed=0, boxes=12)


def check_extremes(model, masks, probabilities):
    """With the threshold at a box's greatest or least probability, one point decides the box."""
    low, high = probabilities.min(), probabilities.max()
    for wanted, threshold, exists in (
        *((1, high, False), (1, np.nextafter(high, -1), True)),
        *((0, low, True), (0, np.nextafter(low, -1), False)),
    ):
        moved = model.with_threshold(threshold)
        prover = Prover(moved)
        query = prover.query(moved.decision.class_goal(wanted, inside=True))
        assert (query.prove(prover.space.box(masks), Deadline(None)) is not None) == exists


@pytest.mark.parametrize("name", ["sigmoid", "isotonic", "soft"])
def test_the_bound_never_cuts_off_the_one_best_point(name):
    source, random = SOURCES[name](), np.random.default_rng(2)
    points = fit(source, random, len(NAMES))
    model, probabilities = wp.load(source), source.predict_proba(points)[:, 1]
    cells = model.encode(points)
    for _ in range(2):
        chosen = cells[random.integers(len(cells), size=4)]
        masks = [
            np.isin(np.arange(f.cell_count), own)
            for f, own in zip(model.features, chosen.T, strict=True)
        ]
        inside = np.all([mask[column] for mask, column in zip(masks, cells.T, strict=True)], 0)
        check_extremes(model, masks, probabilities[inside])


@pytest.mark.kernels
def test_the_kernels_on_a_small_combination():
    check_boxes(CalibratedClassifierCV(booster(trees=3), cv=2), seed=1, boxes=2, features=4)


def neighbours(centres, count=40):
    """Runs of neighbouring floats, in order."""
    ranks = centres.view(f"i{centres.itemsize}")[:, None] + np.arange(-count, count)
    return ranks.astype(f"i{centres.itemsize}").view(centres.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_curves_bounds_hold_every_float_between_their_ends(dtype):
    random, single, falls = np.random.default_rng(0), dtype == np.float32, 0
    knots, levels = np.sort(random.random((2, 3000)).astype(dtype))
    knots, firsts = np.unique(knots, return_index=True)
    for curve in (
        curves.isotonic(knots, levels[firsts]),
        curves.isotonic(knots[::100], levels[firsts][::100].round(1)),
        curves.sigmoid(np.float64(-2.3), np.float64(0.4), True, single),
        curves.sigmoid(np.float64(1.7), np.float64(-3.0), True, single),
        curves.temperature(dtype(0.6), curves.centred_logarithms, 1, single),
        curves.temperature(dtype(4.0), curves.logarithms, 0, single),
    ):
        runs = neighbours(knots[knots < 0.999])
        values = curve.function(runs.ravel()).reshape(runs.shape)
        falls += ((np.diff(values) < 0) if curve.rises else (np.diff(values) > 0)).sum()
        for first, last in (0, 79), (38, 40), (39, 41), (20, 21):
            low, high = curve.bounds(runs[:, first], runs[:, last])
            between = values[:, first : last + 1]
            assert (low <= between.min(axis=1)).all()
            assert (between.max(axis=1) <= high).all()
    assert falls > 0


def test_a_flat_stretch_that_rounding_crosses_many_times():
    """With recent SciPy, an isotonic plateau in float32 is not flat, and the class flickers."""
    case = zoo.case("xgboost", 2, missing=False)
    source = CalibratedClassifierCV(FrozenEstimator(case.source), method="isotonic")
    source.fit(case.X, case.source.predict(case.X))
    calibrator = source.calibrated_classifiers_[0].calibrators[0]
    calibrator.fit(np.float32([0.02, 0.11, 0.83, 0.98]), np.float32([0, 0.3, 0.3, 1]))
    threshold = float(np.float32(0.3))
    flickers = (calibrator.predict(np.linspace(0.2, 0.8, 999)) > threshold).any()
    space = brute.Space(
        lambda X: 1 * (source.predict_proba(X)[:, 1] > threshold), case.values, case.X
    )
    explainer = wp.Explainer(source, domain=case.values, threshold=threshold, time_limit=None)
    assert is_general(explainer.model.decision) == flickers
    np.testing.assert_array_equal(explainer.model.predict(space.points), space.predictions)
    for at in range(0, len(space.points), 25):
        found = combined_zoo.sets_of(space, explainer.reasons(space.points.iloc[at]))
        assert found == space.at(at).reasons


def test_a_stack_is_undecided_within_the_rounding_of_its_matrix_product():
    case = combined_zoo.case("stack")
    row, source = case.X[:1], ensemble.StackingClassifier(case.source.estimators, cv=2)
    source.fit(case.X, case.source.predict(case.X))
    source.final_estimator_.intercept_ -= source.decision_function(row)
    with pytest.raises(wp.Undecided, match="within rounding error"):
        wp.Explainer(source).why(row)
    regressor = ensemble.StackingRegressor([("a", DecisionTreeRegressor())]).fit(
        case.X, case.X["a"]
    )
    with pytest.raises(wp.Undecided, match="raise the tolerance"):
        wp.Explainer(regressor, tolerance=0).why(row)

"""A calibrator for each of several classes, against a brute force on the source's predictor."""

import pickle
import warnings
from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import brute
import combined_zoo
import whyproof as wp
import zoo
from whyproof.model.decision import curves
from whyproof.model.decision.class_calibration import CalibratedClasses
from whyproof.model.decision.leads import Leads
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule

METHODS = "sigmoid", "isotonic"


@cache
def calibrated(kind, method, classes=3, seed=1, how="frozen"):
    """The calibrators see noisy labels, so that they change the class of many points."""
    case = zoo.case("xgboost", seed, classes=classes, missing=False)
    rng, y = np.random.default_rng(seed), case.source.predict(case.X)
    y[:classes] = range(classes)
    shares = rng.dirichlet(np.ones(classes))
    noisy = np.where(rng.random(len(y)) < 0.6, y, rng.choice(classes, len(y), p=shares))
    noisy[-3 * classes :] = [*range(classes)] * 3
    inner, names = combined_zoo.member(kind), np.array([*"ABCDEFGHIJ"])
    rows = np.arange(len(y))
    lacking = [(rows[noisy != 0], rows[::2]), (rows[1::2], rows[::2]), (rows[noisy != 2], rows)]
    source = CalibratedClassifierCV(
        FrozenEstimator(inner.fit(case.X, y)) if how == "frozen" else inner,
        method=method,
        cv=lacking if how == "lacking" else 2,
        ensemble=how in ("folds", "lacking"),
    )
    with warnings.catch_warnings(action="ignore"):
        source.fit(case.X, noisy if how == "frozen" or kind == "xgboost" else names[noisy])
    return source, case.X, brute.Space(source.predict, case.values, case.X), case.values


def assert_proofs(source, X, space, values, points):
    explainer = wp.Explainer(source, X, domain=values, time_limit=None)
    model, expected = explainer.model, source.predict_proba(space.points)
    has_margin, sums = model.decision.has_margin, model.sums_of(space.points)
    assert_allclose(model.decision.linked(sums), expected, atol=1e-9 * has_margin, rtol=0)
    possible = model.decision.winners(sums, sums)
    assert possible[np.arange(len(sums)), expected.argmax(axis=1)].all()
    is_sure = possible.sum(axis=1) == 1
    assert_array_equal(model.predict(space.points)[is_sure], space.predictions[is_sure])
    for at in np.flatnonzero(~is_sure)[:2]:
        with pytest.raises(wp.Undecided):
            explainer.why(space.points.iloc[[at]])
    for at in np.intersect1d(points, np.flatnonzero(is_sure)):
        row, truth = space.points.iloc[[at]], space.at(at)
        assert truth.is_sufficient([*map(space.names.index, explainer.why(row).features)])
        if not is_sure.all():  # a proof must also hold for the classes that a tie may get
            continue
        assert combined_zoo.sets_of(space, explainer.reasons(row)) == truth.reasons
        assert explainer.why(row).features in set(map(space.named, truth.reasons))
        assert explainer.relevance(row).relevant == space.named(truth.relevant)
        for target in set(source.classes_.tolist()) - {space.predictions[at]}:
            sizes = list(map(len, space.at(at, target=target).contrasts))
            contrast = explainer.why_not(row, target=target, smallest=True)
            assert (contrast and len(contrast.features)) == min(sizes, default=None)
            assert contrast is None or source.predict(contrast.example) == target


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("kind", "classes", "how"),
    [
        ("xgboost", 3, "frozen"),
        ("lightgbm", 4, "single"),
        ("catboost", 3, "frozen"),
        ("hist_boosting", 3, "frozen"),
        ("votes", 3, "frozen"),
        ("scorecard", 3, "frozen"),
        ("xgboost", 3, "folds"),
        ("votes", 3, "folds"),
        ("lightgbm", 4, "lacking"),
    ],
)
def test_proofs(kind, classes, how, method):
    assert_proofs(*calibrated(kind, method, classes, how=how), [171])


@pytest.mark.parametrize(
    ("kind", "how"), [("xgboost", "frozen"), ("votes", "frozen"), ("lightgbm", "folds")]
)
def test_tied_plateaus_and_rows_of_zeros(kind, how):
    source, X, _, values = deepcopy(calibrated(kind, "isotonic", how=how))
    for calibrator in (c for pair in source.calibrated_classifiers_ for c in pair.calibrators):
        knots = np.linspace(calibrator.X_min_, calibrator.X_max_, 8, dtype=calibrator.X_min_.dtype)
        calibrator.fit(knots, [0, 0, 0, 0, 0, 0, 0.5, 0.5])
    space = brute.Space(source.predict, values, X)
    is_uniform = (source.predict_proba(space.points) == 1 / 3).all(axis=1)
    assert 0 < is_uniform.mean() < 1
    assert len(set(space.predictions)) == 3
    assert_proofs(source, X, space, values, [is_uniform.argmax(), is_uniform.argmin()])


def test_calibration_changes_the_class_and_leaves_the_score():
    source, X, space, _ = calibrated("xgboost", "isotonic")
    inner = source.estimator.estimator
    explainer = pickle.loads(pickle.dumps(wp.Explainer(source, X)))
    assert (inner.predict(space.points) != space.predictions).sum() > 10
    assert_array_equal(
        explainer.attribute(X[:5]).values, wp.Explainer(inner).attribute(X[:5]).values
    )
    shares = explainer.attribute(X[:2], output="probability")
    assert_allclose(shares.values.sum(axis=1) + shares.base_values, source.predict_proba(X[:2]))
    for name in X:
        others = [space.points[each] for each in X if each != name]
        counts = space.points.assign(y=space.predictions).groupby(others).y.nunique()
        assert explainer.check_ignores([name]).holds == (counts == 1).all()
        scores = space.points.assign(y=explainer.model.score(space.points)[:, 1])
        rises = scores.sort_values(name).groupby(list(X.columns.drop(name))).y.diff()
        assert explainer.check_monotone(name, target=1).holds == (rises.min() >= 0)


def test_a_forests_values_are_those_of_the_forest():
    source, X, *_ = calibrated("votes", "sigmoid")
    expected = wp.Explainer(source.estimator.estimator).attribute(X[:5]).values
    assert_allclose(wp.Explainer(source).attribute(X[:5]).values, expected, atol=1e-12)


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_dividing_a_region_keeps_every_point_of_its_winner(method, single):
    rng, precision = np.random.default_rng(0), np.float32 if single else np.float64
    knots = np.linspace(0, 1, 9, dtype=precision)
    own = tuple(
        curves.isotonic(knots, np.sort(rng.integers(0, 5, 9)).astype(precision) / 4)
        if method == "isotonic"
        else curves.sigmoid(-rng.uniform(0.3, 2), rng.normal(), True, single)
        for _ in range(4)
    )
    around = {"scale": 0.5, "bias": rng.normal(size=4), "link": Link.SOFTMAX}
    rule = CalibratedClasses.of(DecisionRule(Criterion.MAXIMUM, np.zeros(4), single, **around), own)
    sums = (rng.normal(size=(20_000, 4)) * rng.choice([1, 3, 20], (20_000, 1))).astype(float)
    winners, divisions = rule.decide(sums), 0
    assert (winners != softmax(rule.raw(sums), axis=1).argmax(axis=1)).mean() > 0.05

    def holds(region):
        return (sums @ region.weights.T > region.floors).all(axis=1)

    for winner in range(4):
        leads = Leads(rule, winner, abs(sums).max())
        regions = [leads.region((winner + 1) % 4)]
        for _ in range(5):
            at = np.argmax([(holds(each) & (winners != winner)).sum() for each in regions])
            stray = rng.choice(np.flatnonzero(holds(regions[at]) & (winners != winner)))
            if parts := leads.divided(regions[at], sums[stray]):
                assert not any(holds(each)[stray] for each in parts)
                regions[at : at + 1], divisions = parts, divisions + 1
        assert np.any([holds(each) for each in regions], axis=0)[winners == winner].all()
    assert divisions > 10


def test_the_score_of_folds_is_the_mean_of_those_that_have_seen_the_class():
    source, X, space, _ = calibrated("lightgbm", "sigmoid", 4, how="lacking")
    explainer, scores = wp.Explainer(source, X), []
    for pair in source.calibrated_classifiers_:
        own = pair.estimator.predict(space.points, raw_score=True)
        scores.append(pd.DataFrame(own, columns=pair.estimator.classes_))
    expected = pd.concat(scores).groupby(level=0).mean()[source.classes_]
    assert_allclose(explainer.model.score(space.points), expected, atol=1e-12)
    found = explainer.attribute(space.points)
    assert_allclose(found.values.sum(axis=1) + found.base_values, expected, atol=1e-12)
    for name, label in zip(X, source.classes_, strict=True):
        ordered = space.points.assign(y=expected[label]).sort_values(name)
        rises = ordered.groupby(list(X.columns.drop(name))).y.diff()
        assert explainer.check_monotone(name, target=label).holds == (rises.min() >= 0)


def test_a_mean_of_folds_keeps_its_winner_within_bounds():
    source, _, space, _ = calibrated("lightgbm", "isotonic", 4, how="lacking")
    model, rng = wp.load(source), np.random.default_rng(0)
    sums = model.sums_of(space.points)
    widths = rng.exponential(size=(2, *sums.shape)) * rng.choice([0, 0.01, 0.2], (len(sums), 1))
    possible = model.decision.winners(sums - widths[0], sums + widths[1])
    assert possible[np.arange(len(sums)), source.predict_proba(space.points).argmax(axis=1)].all()
    assert possible.mean() < 0.75


def test_refusals_have_remedies_that_work():
    X = calibrated("xgboost", "sigmoid")[1]
    y, rows = np.arange(len(X)) % 3, np.arange(len(X))
    with pytest.raises(wp.UnsupportedModel, match=r"LogisticRegression.*numbers.*bin its"):
        wp.load(CalibratedClassifierCV(LogisticRegression(), cv=2).fit(X, y))
    binned = CalibratedClassifierCV(combined_zoo.member("scorecard"), cv=2).fit(X, y)
    assert_array_equal(wp.load(binned).predict(X), binned.predict(X))
    forest = combined_zoo.member("votes")
    lacking = CalibratedClassifierCV(forest, cv=[(rows[y != 2], rows), (rows, rows)]).fit(X, y)
    with pytest.raises(wp.UnsupportedModel, match=r"only two.*rows of each class"):
        wp.load(lacking)
    unseen = CalibratedClassifierCV(FrozenEstimator(forest.fit(X, y)), cv=2)
    with warnings.catch_warnings(action="ignore"):
        unseen.fit(X, rows % 4)
    with pytest.raises(wp.UnsupportedModel, match="every class"):
        wp.load(unseen)

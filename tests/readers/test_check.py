"""The comparison with the source: it catches misreadings, and disturbs nothing."""

import pickle
import warnings
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import whyproof as wp
from pipeline_zoo import FINALS, NUMBERS, by_type, final, fitted, loans
from whyproof.model.graphs import LEAF, NO_SET
from whyproof.readers.check import check_against_source, draw_probes

X, y = loans(gaps=True)


@pytest.fixture(scope="module", params=[*FINALS, "xgboost booster", "lightgbm booster", "pipeline"])
def source(request):
    kind, _, booster = request.param.partition(" ")
    if kind == "pipeline":
        return fitted(X, y, by_type(StandardScaler(), OneHotEncoder()), final("xgboost"))
    estimator = final(kind).fit(X[NUMBERS].fillna(0) if kind == "boosting" else X[NUMBERS], y)
    if booster:
        return estimator.get_booster() if kind == "xgboost" else estimator.booster_
    return estimator


def assert_refused(model, source, words="score differs"):
    with pytest.raises(wp.UnsupportedModel, match=words):
        check_against_source(model, source)


@pytest.mark.parametrize("direction", [-np.inf, np.inf])
def test_cuts_that_are_one_step_off(source, direction):
    model = wp.load(source)
    income = model.features[0]
    moved = replace(income, cuts=np.nextafter(income.cuts, direction))
    assert_refused(replace(model, features=(moved, *model.features[1:])), source)


def test_a_wrong_leaf_base_or_side_for_missing(source):
    model = wp.load(source)
    graphs = model.graphs
    value = graphs.value.copy()
    value[np.flatnonzero(graphs.feature == LEAF)[0]] += 1e-3
    assert_refused(replace(model, stored=graphs._replace(value=value)), source)
    assert_refused(
        replace(model, decision=replace(model.decision, start=model.decision.start + 1e-3)), source
    )
    if model.features[0].accepts_missing:
        flipped = graphs._replace(missing_left=~graphs.missing_left)
        assert_refused(replace(model, stored=flipped), source)


def test_wrong_classes_and_categories():
    source = final("histogram").fit(X.astype({"purpose": "category"}), y)
    model = wp.load(source)
    assert_refused(replace(model, classes=(1, 0)), source, "class differs")
    assert_refused(
        replace(model, decision=replace(model.decision, boundary=0.3)), source, "class differs"
    )
    features = list(model.features)
    features[1] = replace(features[1], categories=features[1].categories[::-1])
    assert_refused(replace(model, features=tuple(features)), source)


def test_a_library_that_has_changed(monkeypatch):
    source = fitted(X[NUMBERS], y, StandardScaler(), final("histogram"))
    monkeypatch.setattr(
        StandardScaler, "transform", lambda self, X: (np.array(X) - self.mean_) * (1 / self.scale_)
    )
    with pytest.raises(wp.UnsupportedModel, match="does not behave as whyproof read it"):
        wp.load(source)
    monkeypatch.setattr(StandardScaler, "transform", lambda self, X: 1 / 0)
    with pytest.raises(wp.UnsupportedModel, match="division by zero"):
        wp.load(source)


def test_probes_reach_both_sides_of_every_node_of_a_deep_tree():
    chain = np.tril(np.ones((100, 100)))
    model = wp.load(
        DecisionTreeRegressor().fit(chain, 1.5 ** np.arange(100) * (-1) ** np.arange(100))
    )
    assert (model.graphs.members == NO_SET).all()
    reached = np.unique(model.sums(draw_probes(model).cells))
    assert len(reached) == (model.graphs.feature == LEAF).sum() > 60


def test_probes_are_seeded(source):
    model = wp.load(source)
    np.testing.assert_array_equal(draw_probes(model).numbers, draw_probes(model).numbers)


def test_a_booster_with_a_number_for_missing():
    rows = X[NUMBERS].fillna(0)
    booster = xgboost.train({}, xgboost.DMatrix(rows, y, missing=0), 4)
    expected = booster.predict(xgboost.DMatrix(rows, missing=0))
    np.testing.assert_array_equal(wp.load(booster, missing=0).score(rows), expected)


def test_nothing_is_printed_warned_or_changed(capfd):
    rows, labels = loans()
    noisy = lightgbm.LGBMClassifier(n_estimators=3, min_data_in_leaf=5, verbose=1, n_jobs=1)
    forest = RandomForestClassifier(30, min_samples_leaf=7, n_jobs=2, verbose=3, random_state=0)
    encoder = OneHotEncoder(handle_unknown="warn")
    sources = [
        noisy.fit(rows[NUMBERS], labels),
        noisy.booster_,
        GridSearchCV(forest, {}, cv=2, verbose=2).fit(rows[NUMBERS], labels),
        fitted(rows, labels, by_type(KBinsDiscretizer(3), encoder, verbose=True), forest),
        final("xgboost", verbosity=3).fit(rows[NUMBERS], labels),
        final("catboost", verbose=1).fit(rows[NUMBERS], labels),
    ]
    for source in sources:
        before = pickle.dumps(source)
        capfd.readouterr()
        with warnings.catch_warnings(action="error"):
            wp.load(source)
        assert capfd.readouterr() == ("", "")
        assert len(pickle.dumps(source)) == len(before)
    assert (forest.verbose, forest.n_jobs, noisy.get_params()["verbose"]) == (3, 2, 1)


def test_categories_that_a_float_rounds_are_named_as_the_cause():
    keys = pd.DataFrame({"key": 2**60 + np.arange(4)})
    steps = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeRegressor())
    with pytest.raises(wp.UnsupportedModel, match=r"'key' has integer categories beyond 2\^53"):
        wp.load(steps.fit(keys, [0, 1, 2, 3]))
    texts = keys.astype(str)
    assert wp.load(steps.fit(texts, [0, 1, 2, 3])).predict(texts).tolist() == [0, 1, 2, 3]

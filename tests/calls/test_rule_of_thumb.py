"""Rules of thumb, read as they print and counted with the source's own `predict`."""

import json
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import loans
import whyproof as wp
import zoo


def by_each_value(rule, X):
    return np.array([all(row[name] in rule[name] for name in rule) for row in X.to_dict("records")])


def assert_measured(explainer, predict, X, row, tolerance=None, **options):
    thumb = explainer.rule_of_thumb(row, **options)
    searched, measured = (part.rows.to_frame() for part in explainer._thumb_rule_finder._parts)
    assert sorted([*searched.index, *measured.index]) == list(range(len(X)))
    unseen, own = X.iloc[measured.index], predict(row)[0]
    covered, predictions = by_each_value(thumb.rule, unseen), np.asarray(predict(unseen))
    agrees = predictions == own if tolerance is None else abs(predictions - float(own)) <= tolerance
    assert thumb.rule.matches(row).all()
    assert (thumb.rule.matches(unseen) == covered).all()
    assert (thumb.rows, thumb.agreeing) == (covered.sum(), agrees[covered].sum())
    assert thumb.coverage == covered.mean()
    assert thumb.prediction == own
    assert len(thumb.features) <= options.get("size", 4)
    is_majority = binom.sf(thumb.agreeing - 1, thumb.rows, 0.5) < 0.05
    assert repr(thumb).startswith("USUALLY" if is_majority else "UNCONFIRMED")
    assert f"({thumb.agreeing} of {thumb.rows} such rows)" in repr(thumb)
    return thumb


@pytest.mark.parametrize("task", ["binary", "three", "regression"])
def test_a_rule_is_measured_on_the_rows_that_the_search_did_not_see(task):
    X, model = loans.loans(600, seed=1).astype({"income": "float32"}), loans.fitted(task)
    tolerance = 0.3 if task == "regression" else None
    explainer, values = (
        wp.Explainer(model, X, tolerance=tolerance),
        wp.Explainer(model).attribute(X),
    )
    for at in range(8):
        thumb = assert_measured(explainer, model.predict, X, X.iloc[[at]], tolerance, size=2)
        scores = values.values[at]
        side = np.sign(scores.sum()) if tolerance else 2 * thumb.prediction - 1
        favour = scores[:, thumb.prediction] if task == "three" else side * scores
        assert (pd.Series(favour, X.columns)[list(thumb.features)] > 0).all()


def test_a_planted_rule_is_found_in_round_numbers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.uniform(0, 1, 4000), "noise": rng.normal(size=4000)})
    X = X.assign(income=rng.integers(10_000, 90_000, 4000), late=rng.random(4000) < 0.6)
    y = np.where((X.debt >= 0.6) & (X.income <= 40_000) & X.late, "decline", "approve")
    explainer = wp.Explainer(DecisionTreeClassifier(random_state=0).fit(X, y), X)
    thumb = explainer.rule_of_thumb(X[y == "decline"][:1], precision=1)
    expected = "USUALLY, IF debt >= 0.6 AND income <= 40000 AND late = True THEN decline"
    assert (repr(thumb.rule), thumb.precision, thumb.reached) == (expected, 1, True)
    assert binom.sf(thumb.agreeing - 1, thumb.rows, thumb.precision_low) == pytest.approx(0.05)


def test_fractions_that_only_the_measuring_rows_have_are_counted_as_the_rule_prints():
    X = pd.DataFrame({"loans": np.random.default_rng(1).integers(0, 9, 600) * 1.0})
    tree = DecisionTreeClassifier().fit(X, X.loans > 3)
    measured = wp.Explainer(tree, X)._thumb_rule_finder._parts[1].rows.to_frame().index
    X.loc[measured[:2], "loans"] = 3.25  # as after filling gaps with the mean
    thumb = assert_measured(wp.Explainer(tree, X), tree.predict, X, pd.DataFrame({"loans": [6.0]}))
    printed = repr(thumb.rule).partition("IF ")[2].partition(" THEN")[0]
    assert thumb.rows == len(X.loc[measured].query(printed))


@pytest.mark.kernels
def test_the_search_finds_the_broadest_rule_on_a_small_grid():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.integers(0, 5, (3000, 3)), columns=list("abc"))
    tree = DecisionTreeClassifier(random_state=0).fit(X, X @ [1.0, 0.8, 0.6] > 5.3)
    explainer = wp.Explainer(tree, X)
    seen = explainer._thumb_rule_finder._parts[0].rows.to_frame()
    agrees, row = tree.predict(seen), pd.DataFrame({"a": [4], "b": 4, "c": 4})
    rules = [(seen >= [*lows]).all(axis=1) for lows in product(range(5), repeat=3)]
    broadest = max(rule.sum() for rule in rules if agrees[rule].all())
    assert explainer.rule_of_thumb(row, precision=1).rule.matches(seen).sum() == broadest


def test_the_true_precision_is_rarely_below_the_lower_bound():
    def draw(seed, count):
        return pd.DataFrame(np.random.default_rng(seed).normal(size=(count, 5))).add_prefix("f")

    train, fresh = draw(0, 500), draw(1, 40_000)
    model = GradientBoostingClassifier(n_estimators=30, random_state=0)
    model.fit(train, train @ [1, -1, 0.7, 0.5, 0.3] > 0.5)
    truth, holds, precisions = model.predict(fresh), [], []
    for seed in range(2, 42):  # rules from one set of data share their luck, so take many sets
        explainer = wp.Explainer(model, draw(seed, 800))
        for at in range(3 * seed, 3 * seed + 3):
            thumb = explainer.rule_of_thumb(fresh.iloc[at])
            precisions.append((truth[thumb.rule.matches(fresh)] == truth[at]).mean())
            holds.append(precisions[-1] >= thumb.precision_low)
    assert np.mean(holds) >= 0.92
    assert np.median(precisions) > 0.93


def test_black_boxes():
    case = zoo.case("forest", 2, missing=False)
    X, y = case.X, case.source.predict(case.X)
    for labels in np.array(["no", "yes"])[y], (X["a"] + X["b"]).astype(int) // 3:
        model = KNeighborsClassifier().fit(X, labels)
        assert assert_measured(
            wp.Explainer(model, X), model.predict, X, X[:1], precision=0.8
        ).features
    model = KNeighborsRegressor().fit(X, y)
    assert_measured(wp.Explainer(model, X, tolerance=0.3), model.predict, X, X[:1], 0.3)
    people = loans.loans(400).astype({"region": object})

    def risk(frame):
        return loans.risk(frame) / 3.5

    explainer = wp.Explainer(risk, people, threshold=0.4)
    row = people[people["region"] == "01"][:1]
    thumb = assert_measured(explainer, lambda frame: (risk(frame) > 0.4) * 1, people, row)
    assert set(thumb.rule["region"].values) >= {"NA", "01", "=1+1"}


def test_a_rule_that_falls_short_says_so():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 6))).add_prefix("f")
    explainer = wp.Explainer(lambda frame: frame.sum(axis=1) / 100 + 0.5, X, threshold=0.5)
    thumb = explainer.rule_of_thumb(np.full(6, 0.1), size=1, precision=0.99)
    assert not thumb.reached
    assert repr(thumb).endswith("[below the aim of 99%]")
    assert json.loads(json.dumps(thumb.to_dict()))["text"] == repr(
        pickle.loads(pickle.dumps(thumb))
    )


def test_a_proved_rule_says_how_many_rows_it_covers():
    X, model = loans.loans(), loans.fitted()
    explainer = wp.Explainer(model, X)
    for at in range(10):
        reason = explainer.why(X.iloc[[at]])
        covered = by_each_value(reason.rule, X)
        assert (reason.rule.matches(X) == covered).all()
        assert (model.predict(X[covered]) == reason.prediction).all()
        assert (reason.rows, reason.coverage) == (covered.sum(), covered.mean())
        assert repr(reason) == f"{reason}\nIt covers {covered.sum()} of the 120 rows of data."
    assert wp.Explainer(model).why(X.iloc[[0]]).coverage is None


def test_bad_input_is_refused_with_the_cause():
    case, regression = zoo.case("xgboost", 4), zoo.case("xgboost", 4, classes=0)
    row, explainer = case.X.iloc[0], wp.Explainer(case.source, case.X)
    wrong = {
        "training rows as data": lambda: wp.Explainer(case.source).rule_of_thumb(row),
        "tolerance": lambda: wp.Explainer(regression.source, case.X).rule_of_thumb(row),
        "size is 0": lambda: explainer.rule_of_thumb(row, size=0),
        "precision is 95": lambda: explainer.rule_of_thumb(row, precision=95),
    }
    for message, call in wrong.items():
        with pytest.raises(wp.WhyproofError, match=message):
            call()

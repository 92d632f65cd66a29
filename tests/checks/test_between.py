"""Checks of models that weigh numbers, or have an offset, against the sources' own predictors."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, Pool
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import sloped_zoo
import whyproof as wp
from brute_checks import Table
from sloped_zoo import DOMAIN, VALUES, curved, scaled, training_rows, trees

UNIT = {"x": (0, 1), "z": (0, 1)}


def table_of(source):
    return Table(source, {name: list(each) for name, each in VALUES.items()}, training_rows()[0])


def fitted(model, classes=2, rows=slice(None)):
    X, signal = training_rows()
    y = pd.qcut(signal, classes, labels=False) if classes else signal
    return model.fit(X[rows], y[rows])


def logistic(weights, intercept):
    model = LogisticRegression().fit(pd.DataFrame({"x": [0.0, 1], "z": [0.0, 1]}), [0, 1])
    model.coef_, model.intercept_ = np.array([weights], float), np.array([intercept])
    return model


@pytest.mark.parametrize("seed", [0])
@pytest.mark.parametrize("name", ["default folds", "soft vote with trees", "hard vote", "mean"])
def test_combinations_that_weigh_numbers(name, seed):
    source, tolerance = sloped_zoo.source(name, seed), sloped_zoo.tolerance(name)
    explainer = wp.Explainer(source, training_rows()[0], domain=DOMAIN, tolerance=tolerance)
    table, random = sloped_zoo.table(source), np.random.default_rng(seed)
    scores = explainer.model.score(sloped_zoo.points()).reshape(table.shape)
    for axis, feature in enumerate(VALUES):
        check = explainer.check_ignores([feature])
        assert check.holds == (np.ptp(table, axis=axis).max() <= (tolerance or 0))
        assert check.holds or np.ptp(source.predict(check.example)) > (tolerance or 0)
        for sign in 1, -1:
            truth = (sign * np.diff(scores, axis=axis) >= 0).all()
            assert explainer.check_monotone(feature, sign > 0).holds in (truth, None)
    for _ in range(3):
        low, c = int(random.integers(20)), int(random.integers(3))
        b = int(random.integers(-20, 45))
        part = table[low : low + 70, b + 20 : b + 22, c]
        check = explainer.check_rule({"a": (low, low + 69), "b": (b, b + 1), "c": [c]}, part[0, 0])
        assert check.holds == (abs(part - part[0, 0]) <= (tolerance or 0)).all()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (scaled, lambda: fitted(LogisticRegression(), rows=slice(140))),
        (curved, lambda: fitted(curved(), rows=slice(140))),
        (scaled, lambda: fitted(trees("xgboost"))),
        (lambda: trees("lightgbm"), lambda: fitted(curved())),
        (lambda: RandomForestClassifier(3, max_depth=2, random_state=0), lambda: fitted(scaled())),
    ],
)
def test_agreement_is_decided_on_both_sides_of_the_widest_gap(one, other):
    one, other = fitted(one()), other()
    explainer = wp.Explainer(one, training_rows()[0][:2], domain=DOMAIN)
    widest = table_of(one).widest_disagreements(table_of(other)).max()
    assert explainer.check_agrees(other, gap=1.02 * widest)
    for gap in 0.0, 0.98 * widest:
        example = explainer.check_agrees(other, gap=gap).example
        assert one.predict(example) != other.predict(example)
        assert abs(one.predict_proba(example) - other.predict_proba(example)).max() > gap


def test_a_wide_gap_to_a_mean_of_folds_is_found_far_from_the_data():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(size=(400, 20))).add_prefix("x")
    y = X.sum(axis=1) + random.normal(size=len(X)) > 10
    folds = CalibratedClassifierCV(LogisticRegression(), cv=3).fit(X, y)
    other = LogisticRegression().fit(X[:200], y[:200])
    for one, two in (folds, other), (other, folds):
        check = wp.Explainer(one, X, domain="data").check_agrees(two, gap=0.55)
        assert (check.holds, check.in_data) == (False, 0)
        assert one.predict(check.example) != two.predict(check.example)
        assert abs(one.predict_proba(check.example) - two.predict_proba(check.example)).max() > 0.55


@pytest.mark.parametrize("make", [scaled, curved])
def test_regressors_agree_within_their_widest_difference(make):
    one, other = fitted(make(Ridge()), 0), fitted(make(Ridge(3.0)), 0)
    widest = abs(sloped_zoo.table(one) - sloped_zoo.table(other)).max()
    for share in 0.99, 1.01:
        explainer = wp.Explainer(
            one, training_rows()[0][:2], domain=DOMAIN, tolerance=share * widest
        )
        assert explainer.check_agrees(other).holds is (share > 1)


@pytest.mark.parametrize("make", [lambda: fitted(curved(), 3), lambda: sloped_zoo.source("stack")])
def test_a_model_agrees_with_its_saved_copy(make):
    source, X = make(), training_rows()[0].astype({"a": float})
    explainer = wp.Explainer(source, X, domain="data")
    assert explainer.check_agrees(pickle.loads(pickle.dumps(source)))


def test_a_gap_is_decided_under_a_threshold_on_the_first_class_of_a_combination():
    source = sloped_zoo.source("stack")
    first = source.predict_proba(sloped_zoo.points())[:, 0].reshape(sloped_zoo.table(source).shape)
    one, other = first[:, 20], first[:, 21]
    widest = (abs(one - other) * ((one > 0.3) != (other > 0.3))).max()
    domain = DOMAIN | {"b": [0, 1]}
    explainer = wp.Explainer(source, training_rows()[0][:2], domain=domain, threshold={0: 0.3})
    assert explainer.check_ignores(["b"], gap=1.02 * widest)
    assert explainer.check_ignores(["b"], gap=0.98 * widest).holds is False


def test_several_classes_differ_in_a_sliver():
    one, X = fitted(scaled(), 3), training_rows()[0].astype(float)
    other = copy.deepcopy(one)
    other[-1].intercept_[2] += 1e-7
    example = wp.Explainer(one, X, domain="data").check_agrees(other).example
    assert one.predict(example) != other.predict(example)


def test_a_tiny_weight_is_found_to_decide_or_proved_not_to():
    model = logistic([1.0, 1e-9], -0.123456)
    check = wp.Explainer(model, domain=UNIT).check_ignores(["z"])
    assert len(set(model.predict(check.example))) == 2
    assert wp.Explainer(model, domain=UNIT | {"x": (0.123457, 1)}).check_ignores(["z"])
    apart = {"x": [(0, 0.123455), (0.123457, 1)]}
    assert wp.Explainer(model, domain=UNIT | apart).check_ignores(["z"])
    within_rounding = wp.Explainer(logistic([1.0, 1e-17], -0.123456), domain=UNIT)
    narrow = within_rounding.check_ignores(["z"])
    assert (narrow.holds, bool(narrow)) == (None, False)
    assert "UNDECIDED" in repr(narrow)
    assert "within rounding error" in narrow.notes[0]


@pytest.mark.parametrize("gap", [np.float32(1), True, np.nan])
def test_a_gap_that_no_probabilities_can_exceed_is_refused(gap):
    with pytest.raises(wp.WhyproofError, match="below 1"):
        wp.Explainer(logistic([1.0, 1.0], -1), domain=UNIT).check_ignores(["z"], gap=gap)


def test_whole_numbers_can_skip_the_sliver():
    data, domain = pd.DataFrame({"x": [0, 999], "z": [0, 1]}), {"x": (0, 999), "z": (0, 1)}
    assert wp.Explainer(logistic([1.0, 0.3], -400.5), data, domain=domain).check_ignores(["z"])
    broken = wp.Explainer(logistic([1.0, 0.6], -400.5), data, domain=domain).check_ignores(["z"])
    assert broken.example["x"].tolist() == [400, 400]


def test_float32_columns_that_one_model_scales_and_another_cuts_in_float64():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(-1, 1, (300, 2)).astype(np.float32), columns=["x", "z"])
    y = X.x + 0.3 * X.z + random.normal(0, 0.3, 300) > 0
    members = [("line", scaled()), ("trees", LGBMClassifier(n_estimators=5, verbose=-1))]
    vote = VotingClassifier(members, voting="soft").fit(X, y)
    line, boosted = vote.estimators_
    check = wp.Explainer(line, X, domain="data").check_agrees(boosted)
    assert check.in_data == (line.predict(X) != boosted.predict(X)).sum() > 0
    explainer = wp.Explainer(vote, X, domain="data")
    assert len(set(vote.predict(explainer.check_ignores(["z"]).example))) == 2
    assert explainer.check_rule({"x": (0.6, 1)}, True)
    assert vote.predict(explainer.recourse(X.iloc[0])[0].example) != vote.predict(X[:1])


def test_an_example_in_a_cell_of_one_float32_is_that_number():
    X = pd.DataFrame({"x": np.arange(-3, 4, dtype=np.float32).repeat(9)})
    y = X.x > -0.5
    imputer = SimpleImputer(missing_values=-2, fill_value=3, strategy="constant")
    line = make_pipeline(imputer, LogisticRegression()).fit(X[X.x != -2], y[X.x != -2])
    boosted = LGBMClassifier(n_estimators=30, min_child_samples=2, verbose=-1).fit(X, y)
    explainer = wp.Explainer(boosted, X[:1], domain={"x": (-3, -1.5)})
    example = explainer.check_agrees(line).example
    assert example.x.tolist() == [-2]
    assert line.predict(example) != boosted.predict(example)


def with_offset(library):
    """A model that is monotone in a, rows with an offset o, and its predictor for such rows."""
    X, signal = training_rows()
    offset = np.linspace(-1, 1, len(X))
    y = (signal + offset > 0.5) * 1
    if library == "xgboost":
        model = XGBClassifier(n_estimators=5, max_depth=2, monotone_constraints=(1, 0, 0))
        model.fit(X, y, base_margin=offset)
        return model, X.assign(o=offset), lambda f: model.predict(f[list(X)], base_margin=f.o)
    if library == "catboost":
        quiet = {"verbose": 0, "allow_writing_files": False, "monotone_constraints": [1, 0, 0]}
        model = CatBoostClassifier(5, 0.5, 2, **quiet).fit(Pool(X, y, baseline=offset))
        return model, X.assign(o=offset), lambda f: model.predict(Pool(f[list(X)], baseline=f.o))
    model = LGBMRegressor(n_estimators=5, max_depth=2, monotone_constraints=[1, 0, 0], verbose=-1)
    model.fit(X, signal + offset, init_score=offset)
    return model, X.assign(o=offset), lambda f: model.predict(f[list(X)]) + f.o.to_numpy()


@pytest.mark.parametrize("library", ["xgboost", "catboost", "lightgbm"])
def test_a_claim_holds_for_every_offset_in_the_range_of_data(library):
    model, rows, predict = with_offset(library)
    tolerance = 0.1 if library == "lightgbm" else None
    explainer = wp.Explainer(model, rows, offset="o", domain="data", tolerance=tolerance)
    assert explainer.check_monotone("a")
    assert "from -1 up to 1" in explainer.check_monotone("a").notes[0]
    assert explainer.check_agrees(model)
    check = explainer.check_ignores(["b"])
    assert check.example["o"].nunique() == 1
    assert np.ptp(predict(check.example)) > (tolerance or 0)
    assert check.in_data == explainer.flips(rows, ["b"]).sum() > 0
    reason = explainer.why(rows.iloc[70])
    assert explainer.check_rule(reason.rule, reason.prediction)
    point = {name: [rows[name][70]] for name in VALUES}
    broken = explainer.check_rule(point | {"o": (-9, 9)}, reason.prediction)
    assert abs(predict(broken.example)[0] - reason.prediction) > (tolerance or 0)
    assert explainer.check_rule(point | {"o": rows.o[70]}, reason.prediction)
    without = wp.Explainer(model, rows[list(VALUES)], tolerance=tolerance)
    assert explainer.check_agrees(without).holds is False
    with pytest.raises(wp.WhyproofError, match="has the offset"):
        without.check_agrees(explainer)
    with pytest.raises(wp.WhyproofError, match="range of data"):
        wp.Explainer(model, offset="o", tolerance=tolerance).check_monotone("a")


def test_a_feature_decides_only_at_offsets_that_no_row_has():
    model, rows, predict = with_offset("xgboost")
    far = rows[:2].assign(o=[-30.0, 40.0])
    check = wp.Explainer(model, far, offset="o").check_ignores(["b"])
    assert (check.in_data, len(set(predict(check.example)))) == (0, 2)
    assert wp.Explainer(model, far.assign(o=[30.0, 40.0]), offset="o").check_ignores(["b"])

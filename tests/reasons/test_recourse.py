"""Recourse against a brute force over the source's own predictor."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import brute
import combined_zoo
import pipeline_zoo
import target_statistics
import tried_in_full
import whyproof as wp
import zoo
from brute_recourse import Changes, check_options, random_arguments
from whyproof.runtime.deadline import Deadline

TOLERANCE = 0.8
#: Random requests for each model.
REQUESTS = 14
VALUES = {
    "late": list(range(6)),
    "open": list(range(8)),
    "total": list(range(10)),
    "job": ["cook", "nurse", "pilot"],
    "years": [0.0, 1.0, 2.0, 3.0, np.nan],
}


@cache
def accounts():
    """Whole numbers with late <= open <= total, a category and a column with gaps."""
    random, count = np.random.default_rng(0), 240
    late, opened, total = np.sort(random.integers(0, 10, (3, count)), axis=0)
    X = pd.DataFrame({"late": late.clip(0, 5), "open": opened.clip(0, 7), "total": total})
    X["job"] = pd.Categorical(random.choice(VALUES["job"], count))
    X["years"] = random.choice(VALUES["years"], count)
    signal = 0.9 * X.late - 0.7 * X.open + 0.5 * X.total + (X.job == "cook") - X.years.fillna(1) / 2
    return X, (signal + np.sin(X.open * X.total) + random.normal(size=count) / 2).to_numpy()


@cache
def fitted(kind, classes):
    X, signal = accounts()
    y = signal.argsort().argsort() * classes // len(X) if classes else signal
    if kind == "ebm":
        source = pipeline_zoo.ebm("Classifier", interactions=[(0, 1), (2, 3)])
    elif kind in ("xgboost", "lightgbm"):
        source = zoo.estimator(kind, bool(classes), trees=12, depth=4).set_params(random_state=0)
    else:
        X = X if kind in zoo.KINDS else X.fillna({"years": 1.0})
        numbers = {
            "linear": StandardScaler(),
            "binned": KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform"),
        }.get(kind, "passthrough")
        final = LogisticRegression() if classes else Ridge()
        if kind in zoo.KINDS:
            final = zoo.estimator(kind, bool(classes), trees=6, depth=4).set_params(random_state=0)
        labels = OneHotEncoder(sparse_output=False), ["job"]
        source = make_pipeline(make_column_transformer(labels, remainder=numbers), final)
    values = VALUES | ({} if X.years.hasnans else {"years": VALUES["years"][:-1]})
    return source.fit(X, y), X, brute.Space(source.predict, values, like=X)


def check_requests(explainer, space, data, predict, requests, tolerance=None):
    random, outcomes = np.random.default_rng(1), set()
    numbers = Changes(space.points, data.iloc[0], data).numbers
    classes = np.unique(space.predictions) if tolerance is None else ()
    for _ in range(requests):
        # Rows of the data keep its orders, and other points need not.
        rows = data if random.random() < 0.7 else space.points
        row = rows.iloc[[random.integers(len(rows))]]
        arguments, own = random_arguments(random, list(data), numbers), predict(row)[0]
        if tolerance is None:
            others = [each for each in classes.tolist() if each != own]
            target = random.choice([None, *others])
            is_wanted = space.predictions != own if target is None else space.predictions == target
        else:
            target, moves = random.choice([None, "higher", "lower"]), space.predictions - own
            is_wanted = {None: abs(moves), "higher": moves, "lower": -moves}[target] > tolerance
        options = explainer.recourse(row, target=target, **arguments)
        check_options(options, Changes(space.points, row.iloc[0], data), is_wanted, **arguments)
        for option in options:
            assert option.prediction == pytest.approx(predict(option.example)[0])
        outcomes.add(min(len(options), 2))
    return outcomes


@pytest.mark.parametrize(
    ("kind", "classes"),
    [
        *[("xgboost", 2), ("xgboost", 3), ("lightgbm", 0), ("tree", 2), ("tree", 3)],
        *[("forest", 2), ("extra_trees", 3), ("hist_boosting", 2), ("binned", 2)],
        *[("linear", 2), ("linear", 3), ("linear", 0), ("ebm", 2)],
    ],
)
def test_options_are_the_nearest_under_every_kind_of_constraint(kind, classes):
    source, X, space = fitted(kind, classes)
    tolerance = None if classes else TOLERANCE
    explainer = wp.Explainer(source, X, tolerance=tolerance, time_limit=None)
    assert check_requests(explainer, space, X, source.predict, REQUESTS, tolerance) == {0, 1, 2}


@pytest.mark.parametrize("name", ["diagram 0", "free 2", "forest, tied votes"])
def test_diagrams_and_listed_domains(name):
    setting = tried_in_full.build(name)
    points = setting.space.points
    data = points.sample(60, replace=True, random_state=0)
    data = data if "forest" in name else data.astype(object)
    explainer = wp.Explainer(setting.explainer.model, data, domain=setting.values)
    assert 2 in check_requests(explainer, setting.space, data, setting.predict, REQUESTS)


@pytest.mark.parametrize(
    "name",
    ["isotonic folds of xgboost", "sigmoid single lightgbm", "soft vote", "hard vote", "mean"],
)
def test_calibrated_and_combined_models(name):
    case, tolerance = combined_zoo.case(name), 0.3 if name == "mean" else None
    explainer = wp.Explainer(case.source, case.X, tolerance=tolerance)
    assert 2 in check_requests(explainer, case.space, case.X, case.source.predict, 10, tolerance)


def test_catboost_with_statistics_of_categories():
    source, X = target_statistics.fitted(), target_statistics.table()[0]
    space = brute.Space(source.predict, target_statistics.VALUES, like=X)
    labels = {"c": object}  # numbers to pandas, and categories to CatBoost
    space.points = space.points.astype(labels)
    assert 2 in check_requests(wp.Explainer(source, X), space, X.astype(labels), source.predict, 10)


@pytest.mark.kernels
@pytest.mark.parametrize("within", [None, 2])
def test_the_priced_bound_keeps_the_nearest(within):
    case = zoo.case(**tried_in_full.SETTINGS["xgboost"])
    explainer, space = wp.Explainer(case.source, case.X, time_limit=None), case.space
    margins = case.score(space.points)
    for at in margins.argmin(), margins.argmax():  # these are the farthest from the boundary
        arguments = {"within": within, "order": (), "count": 2}
        row, is_wanted = space.points.iloc[at], space.predictions != space.predictions[at]
        changes = Changes(space.points, row, case.X)
        check_options(explainer.recourse(row, **arguments), changes, is_wanted, **arguments)


@cache
def fractions():
    """Two shares with a <= b, and a third number."""
    random = np.random.default_rng(3)
    X = pd.DataFrame(np.sort(random.uniform(1, 9, (200, 2))), columns=["a", "b"])
    X["c"] = random.normal(size=200)
    return X, (2 * X.a - X.b + X.c + random.normal(size=200) / 2 > 1.5).astype(int)


@pytest.mark.parametrize("kind", ["xgboost", "tree", "linear"])
def test_fractions_are_short_and_within_rounding_of_the_nearest(kind):
    X, y = fractions()
    final = LogisticRegression() if kind == "linear" else zoo.estimator(kind, True, 10, 3)
    source = final.set_params(random_state=0).fit(X, y)
    explainer, ranges = wp.Explainer(source, X), X.max() - X.min()
    # At most a thousandth of each of three numbers, or a 200th of each range.
    rounding, bound = 3 / 200 if kind == "linear" else (X.abs().max() / ranges).sum() / 1000, 0
    for at, order in zip(range(12), [None, [("b", "a")]] * 6, strict=True):
        row = X.iloc[at]
        values = {name: [row[name], *np.linspace(X[name].min(), X[name].max(), 40)] for name in X}
        values["a"] += [min(row["b"], X.a.max())]
        values["b"] += [a for a in values["a"] if a >= X.b.min()]
        points = pd.MultiIndex.from_product(values.values(), names=list(X)).to_frame(index=False)
        own, is_ordered = source.predict(X[at : at + 1])[0], np.sign(points.a - points.b)
        is_valid = (source.predict(points) != own) & (is_ordered >= 0 if order else is_ordered <= 0)
        [option] = explainer.recourse(row, distance="range", order=order)
        new = option.example.iloc[0]
        assert source.predict(option.example)[0] != own
        assert new.b <= new.a if order else new.a <= new.b
        assert ((X.min() <= new) & (new <= X.max())).all()
        assert option.distance == pytest.approx((abs(new - row) / ranges).sum())
        assert (
            option.distance <= (abs(points[is_valid] - row) / ranges).sum(axis=1).min() + rounding
        )
        assert order or all(float(f"{new:.5g}") == new for _, new in option.changes.values())
        bound += bool(option.order)
    assert bound


def test_a_column_that_the_model_ignores_moves_to_keep_the_order():
    X = pd.DataFrame({"paid": [0, 1, 2, 5, 7, 8], "due": [1, 3, 9, 6, 8, 9]})
    explainer = wp.Explainer(DecisionTreeClassifier(random_state=0).fit(X, X.paid > 4), X)
    options = explainer.recourse(X.iloc[1])
    assert [option.changes for option in options] == [{"paid": (1, 4), "due": (3, 4)}]
    assert options.order == options[0].order == (("paid", "due"),)
    assert str(options) == (
        "1. paid 1 -> 4 and due 3 -> 4 change it to True (probability of True: 0 -> 1)\n"
        "Other changes were ruled out because paid <= due.\n"
        "Any feature was free to change. Name in keep those that cannot, and in up or down those "
        "that can go only one way."
    )
    assert explainer.recourse(X.iloc[1], order=())[0].changes == {"paid": (1, 4)}
    none = explainer.recourse(X.iloc[1], keep="due")
    assert (none, none.complete, none.order) == ([], True, (("paid", "due"),))
    assert explainer.recourse({"paid": 3, "due": 2})[0].changes == {"paid": (3, 4)}


def test_columns_that_say_the_same_change_together():
    random = np.random.default_rng(0)
    years = random.choice([9, 12, 16], 400)
    degree = pd.Categorical(pd.Series(years).map({9: "none", 12: "school", 16: "college"}))
    X = pd.DataFrame({"years": years, "degree": degree, "town": random.choice([*"ab"], 400)})
    labels = make_column_transformer((OneHotEncoder(), ["degree", "town"]), remainder="passthrough")
    source = make_pipeline(labels, LogisticRegression()).fit(X, X.years > 10)
    explainer, row = wp.Explainer(source, X), X[X.years == 9][:1]
    [option] = explainer.recourse(row)
    assert option.changes == {"years": (9, 12), "degree": ("none", "school")}
    assert option.linked == (("years", "degree"),)
    assert explainer.recourse(row, linked=())[0].features == ("years",)
    assert explainer.recourse(row, order=())[0].features == ("years",)
    assert explainer.recourse(row, order=(), linked=option.linked) == [option]


@pytest.mark.parametrize(("distance", "least"), [("range", 0.45), ("percentile", 4.5 / 11)])
def test_a_short_number_is_not_bought_with_distance(distance, least):
    """A thousandth of a latitude is more than a town is wide."""
    X = pd.DataFrame({"latitude": np.arange(37750, 37761) / 1000})
    source = DecisionTreeClassifier().fit(X, X.latitude > 37.7545)
    [option] = wp.Explainer(source, X).recourse(X[:1], distance=distance)
    assert source.predict(option.example)[0]
    assert -1e-9 < option.distance - least < 1e-3 + 1e-9


@pytest.mark.parametrize("cut", [0.2, 0.7])
def test_a_column_of_float32_has_the_same_percentiles(cut):
    X, distances = pd.DataFrame({"share": np.arange(200) % 10 / 10}), []
    for data in X, X.astype(np.float32):
        source = zoo.estimator("xgboost", True, trees=5, depth=1).fit(data, X.share >= cut)
        [option] = wp.Explainer(source, data).recourse(data[:1])
        assert option.changes == {"share": (0, cut)}
        distances.append(option.distance)
    assert distances == pytest.approx([cut, cut])


def test_whole_numbers_in_a_column_of_objects_stay_whole():
    X = pd.DataFrame({"loans": range(9)})
    explainer = wp.Explainer(DecisionTreeClassifier().fit(X, X.loans > 4), X.astype(object))
    assert explainer.recourse([0])[0].changes == {"loans": (0, 5)}


def test_an_infinite_value_may_be_replaced():
    X = pd.DataFrame({"ratio": np.arange(200.0)})
    source = zoo.estimator("lightgbm", True, trees=5, depth=1).fit(X, X.ratio > 120)
    [option] = wp.Explainer(source, X).recourse([np.inf])
    assert option.distance == 1
    assert not source.predict(option.example)[0]


@pytest.mark.parametrize("kind", ["xgboost", "tree"])
def test_a_time_out_gives_valid_options_or_raises_and_never_an_empty_list(kind, monkeypatch):
    source, X, space = fitted(kind, 2)
    explainer, row, seen = wp.Explainer(source, X), X.iloc[[3]], set()
    allowed = Changes(space.points, row.iloc[0], X).orders_in_data()
    nearest = explainer.recourse(row, count=3)
    for checks in (*range(40), 10**6):
        left = iter(range(checks, -(10**6), -1))
        monkeypatch.setattr(Deadline, "remaining", property(lambda _, left=left: next(left)))
        try:
            options = explainer.recourse(row, count=3)
        except wp.TimeLimit:
            seen.add("raised")
            continue
        assert [o.distance for o in options if o.optimal] == [
            o.distance for o in nearest[: len(options) - (not options[-1].optimal)]
        ]
        assert options.complete == (len(options) == len(nearest))
        for option in options:
            assert source.predict(option.example)[0] != source.predict(row)[0]
            assert all((option.example[a] <= option.example[b]).all() for a, b in allowed)
        assert ("time ran out" in str(options[-1])) == (not options[-1].optimal)
        seen.add(options[-1].optimal)
    assert {"raised", False, True} == seen


def test_a_linear_model_does_not_claim_a_proof_between_its_steps():
    X, y = fractions()
    explainer, row = wp.Explainer(LogisticRegression().fit(X, y), X), X[y == 0].iloc[0]
    assert explainer.recourse(row, limits=dict.fromkeys(X, 1e-3)) == []
    with pytest.raises(wp.Undecided, match="between the steps"):
        explainer.recourse({"a": 1.5, "b": 1.6, "c": -2.0}, keep=["b", "c"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keep": ["late"], "up": ["late"]}, "both keep and up name 'late'"),
        ({"keep": "late", "down": "late"}, "both keep and down name 'late'"),
        ({"up": ["late", "open"], "down": ["open"]}, "both up and down name 'open'; use keep"),
        ({"down": ["job"]}, "down names 'job', which has categories"),
        ({"order": [("late", "job")]}, "order names 'job', which has categories"),
        ({"order": [("late", "late")]}, "order pairs 'late' with itself"),
        ({"order": ("late", "open")}, "order holds 'late'; give a list of pairs"),
        ({"order": [("late", "open", "total")]}, "give a list of pairs"),
        ({"order": {"late": "open"}}, "give a list of pairs"),
        ({"linked": [("late", "jobs")]}, "linked names the unknown feature 'jobs'; did you mean"),
        ({"up": ["lat"]}, "up names the unknown feature 'lat'"),
        ({"keep": 3}, "keep is 3"),
        ({"limits": {"late": -1}}, "the limit of 'late' in limits is -1"),
        ({"limits": {"late": np.nan}}, "the limit of 'late'"),
        ({"limits": {"late": (0, 2)}}, "the limit of 'late'"),
        ({"limits": {"job": 1}}, "limits names 'job', which has categories"),
        ({"limits": [1]}, "limits must be a dict"),
        ({"costs": {"late": -1}}, "the cost of 'late' is -1"),
        ({"costs": {"late": 1e300}}, "the cost of 'late'"),
        ({"distance": "l2"}, "distance is 'l2'; choose from 'percentile', 'range'"),
        ({"count": 0}, "count is 0"),
        ({"within": 1.5}, "within is 1.5"),
        ({"target": 7}, "target is 7; choose from 0, 1"),
    ],
)
def test_contradictory_or_unknown_settings_are_named(arguments, message):
    source, X, _ = fitted("xgboost", 2)
    with pytest.raises(wp.WhyproofError, match=message):
        wp.Explainer(source, X).recourse(X[:1], **arguments)


def test_what_recourse_needs_is_named():
    source, X, _ = fitted("xgboost", 2)
    with pytest.raises(wp.WhyproofError, match="training rows as data"):
        wp.Explainer(source).recourse(X[:1])
    with pytest.raises(wp.UnsupportedModel, match="recourse needs the model's structure"):
        wp.Explainer(source.predict, X).recourse(X[:1])
    with pytest.raises(wp.WhyproofError, match="the row's prediction already"):
        wp.Explainer(source, X).recourse(X[:1], target=source.predict(X[:1])[0])
    regressor = fitted("lightgbm", 0)[0]
    with pytest.raises(wp.WhyproofError, match="tolerance"):
        wp.Explainer(regressor, X).recourse(X[:1])
    with pytest.raises(wp.WhyproofError, match="choose from 'lower', 'higher'"):
        wp.Explainer(regressor, X, tolerance=1).recourse(X[:1], target=2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_move_stops_at_the_rows_that_lie_on_the_threshold(dtype):
    X = pd.DataFrame({"ratio": np.repeat([0.01, 0.123456, 0.9], [30, 50, 20])}, dtype=dtype)
    source = zoo.estimator("xgboost", True, 3, 1).fit(X, X["ratio"] > 0.1)
    (option,) = wp.Explainer(source, X).recourse(X[:1])
    assert source.predict(option.example.astype(dtype)).tolist() == [1]
    assert option.distance <= (30 / 2 + 50 / 2) / 100

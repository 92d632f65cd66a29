"""`Explainer.attribute` against the brute force, on the source library's own outputs."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import special

import brute
import whyproof as wp
import zoo

ORDERINGS = [
    (wp.Symmetric(), brute.uniform_orders(4)),
    (wp.Tiers(["c"], ..., ["a"]), brute.tier_orders([[2], [1, 3], [0]])),
    (wp.Precedence([("a", "c"), ("d", "c")]), brute.precedence_orders(4, [(0, 2), (3, 2)])),
    (wp.Rates({"a": 5.0, "c": 0.1}), brute.rate_orders([5, 1, 0.1, 1])),
    (
        wp.Orders({tuple("abcd"): 3, tuple("dbac"): 1}),
        {(0, 1, 2, 3): Fraction(3, 4), (3, 1, 0, 2): Fraction(1, 4)},
    ),
]


def output_function(case, output):
    if output == "label":
        return lambda frame: case.source.predict(frame).astype(float)
    return case.score if output == "score" else case.probability


def table_of(game):
    return {known: game(known) for known in brute.subsets(4)}.__getitem__


def stand_in_rows(case, reference, rows):
    if reference == "uniform":
        return case.space.points
    return rows if reference == "background" else brute.grid(rows.to_dict("list"), rows)


def background_table(output, row, background):
    """The game of `brute.background_game`, from one call of the source."""
    coalitions = brute.subsets(4)
    mixed = pd.concat([background] * len(coalitions), ignore_index=True)
    for at, name in enumerate(mixed):
        mixed.loc[np.repeat([at in c for c in coalitions], len(background)), name] = row[name]
    outputs = output(mixed)
    means = outputs.reshape(len(coalitions), len(background), *outputs.shape[1:]).mean(axis=1)
    return dict(zip(coalitions, means, strict=True)).__getitem__


def tolerance(case, output):
    """XGBoost's own margin is a float32 sum, and so differs from the sum of its leaves."""
    return 2e-6 if case.kind == "xgboost" and output == "score" else 1e-9


@pytest.mark.parametrize("reference", ["background", "independent", "uniform"])
@pytest.mark.parametrize(
    ("classes", "output"),
    [(0, "score"), *((c, o) for c in (2, 3) for o in ("score", "probability", "label"))],
)
@pytest.mark.parametrize("kind", zoo.KINDS)
def test_every_reference_ordering_model_and_output(kind, classes, output, reference):
    has_labels = kind in ("xgboost", "lightgbm", "hist_boosting") and classes == 3
    case = zoo.case(kind, classes, classes, categorical=has_labels)
    rows, X = case.X.iloc[[0, 1, 2, 2]], case.X.iloc[10:12]
    given = {
        "background": wp.Background(rows),
        "independent": wp.Independent(rows),
        "uniform": wp.Uniform(),
    }[reference]
    explainer = wp.Explainer(case.source, domain=case.values)
    function, stand_ins = output_function(case, output), stand_in_rows(case, reference, rows)
    games = [background_table(function, row, stand_ins) for _, row in X.iterrows()]
    close = {"atol": tolerance(case, output), "rtol": 0, "strict": True}
    for ordering, orders in ORDERINGS:
        result = explainer.attribute(X, reference=given, ordering=ordering, output=output)
        assert result.standard_errors is None
        expected = np.array([brute.shapley(game, orders) for game in games])
        np.testing.assert_allclose(result.values, expected, **close)
        np.testing.assert_allclose(result.base_values, [g(frozenset()) for g in games], **close)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("kind", ["tree", "forest", "xgboost"])
def test_tree_path_is_the_default_for_trees(kind, classes):
    case = zoo.case(kind, classes, classes)
    explainer, row = wp.Explainer(case.source, case.X), case.X.iloc[7]
    game = table_of(brute.tree_path_game(zoo.dump_trees(case), row.to_numpy()))
    for ordering, orders in ORDERINGS:
        result = explainer.attribute(case.X.iloc[[7]], ordering=ordering)
        assert result.reference == wp.TreePath()
        np.testing.assert_allclose(result.values[0], brute.shapley(game, orders), atol=1e-9, rtol=0)


@pytest.mark.parametrize("output", ["score", "probability", "label"])
@pytest.mark.parametrize("reference", ["background", "independent"])
@pytest.mark.parametrize("kind", ["lightgbm", "black box"])
def test_groups_and_exact_values(kind, reference, output):
    case = zoo.case("lightgbm", 3, 3, categorical=True)
    rows, X = case.X.iloc[:3], case.X.iloc[[10]]
    function = output_function(case, output)
    explainer = wp.Explainer(function if kind == "black box" else case.source, rows)
    game = background_table(function, X.iloc[0], stand_in_rows(case, reference, rows))
    expected = brute.shapley(
        brute.grouped(game, [[0, 2], [1], [3]]), brute.rate_orders([0.3, 1, 1])
    )
    for exact in (False, True):
        result = explainer.attribute(
            X,
            reference=wp.Background() if reference == "background" else wp.Independent(),
            ordering=wp.Rates({"both": 0.3}),
            output="score" if kind == "black box" else output,
            groups={"both": ["c", "a"]},
            exact=exact,
        )
        assert result.feature_names == ("both", "b", "d")
        assert all(isinstance(value, Fraction) == exact for value in result.values.flat)
        assert all(isinstance(value, Fraction) == exact for value in result.base_values.flat)
        np.testing.assert_allclose(result.values[0].astype(float), expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize(("ordering", "orders"), ORDERINGS)
def test_discrete_classifiers_are_exact(ordering, orders):
    domains = {"a": [0, 1], "b": [0, 1, 2], "c": [0, 1], "d": [0, 1, 2]}

    def classify(point):
        return (point[0] + point[1] * point[2] + point[3]) % 3 * 2

    def fractions(frame):
        return np.array([Fraction(classify(point)) for point in frame.to_numpy().tolist()])

    space = brute.grid(domains)
    expected = brute.shapley(background_table(fractions, space.iloc[17], space), orders).tolist()
    explainer = wp.Explainer(wp.from_function(classify, domains))
    for output in ("score", "label"):
        result = explainer.attribute(space.iloc[[17]], ordering=ordering, output=output, exact=True)
        assert (result.reference, result.values[0].tolist()) == (wp.Uniform(), expected)
    floats = explainer.attribute(space.iloc[[17]], ordering=ordering).values[0]
    np.testing.assert_allclose(floats, np.array(expected, dtype=float), atol=1e-9, rtol=0)
    assert list(explainer.game(space.iloc[17]).attribute(ordering, True).values()) == expected


@pytest.mark.parametrize("kind", ["tree", "forest", "xgboost"])
def test_the_label_follows_the_threshold(kind):
    case = zoo.case(kind, 2, 2)
    game = background_table(lambda f: 1.0 * (case.probability(f) > 0.3), case.X.iloc[0], case.X)
    for source in (case.source, case.source.predict_proba, case.probability):
        explainer = wp.Explainer(source, case.X, threshold=0.3)
        values = explainer.attribute(case.X.iloc[:1], output="label").values[0]
        np.testing.assert_allclose(values, brute.shapley(game, ORDERINGS[0][1]), atol=1e-9)


def test_the_label_of_a_discrete_classifier_with_text_classes():
    model = wp.from_function(lambda x: "yes" if sum(x) % 2 else "no", dict.fromkeys("abc", (0, 1)))
    explainer = wp.Explainer(model)
    result = explainer.attribute([[1, 0, 0]], output="label", exact=True)
    assert result.values.tolist() == [[Fraction(1, 6)] * 3]


def test_a_wide_model_has_a_game():
    from sklearn.tree import DecisionTreeRegressor

    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 40))).add_prefix("f")
    explainer = wp.Explainer(DecisionTreeRegressor(random_state=0).fit(X, X.sum(axis=1)))
    game, hidden = explainer.game(X.iloc[0]), list(X.columns[::3])
    expected = explainer.attribute(X[:1], ordering=wp.Tiers(..., hidden)).to_frame().iloc[0]
    expected[hidden] = 0
    assert game.attribute(unobserved=hidden) == pytest.approx(expected.to_dict(), abs=1e-12)
    assert {"varies"} <= set(game.signs().values()) <= {"varies", "undecided", "zero"}
    with pytest.raises(wp.WhyproofError, match="exact for at most 20; use fewer features or"):
        game.ranges()
    groups = {"first": X.columns[:20], "rest": X.columns[20:]}
    assert list(explainer.game(X.iloc[0], groups=groups).ranges()) == ["first", "rest"]


def test_threads_change_nothing_and_errors_keep_their_row():
    case = zoo.case("forest", 2, 2)
    X = pd.concat([case.X] * 500, ignore_index=True)
    one, two = (wp.Explainer(case.source, n_jobs=n_jobs) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.attribute(X).values, two.attribute(X).values)
    X.loc[39_000, "b"] = np.inf
    with pytest.raises(wp.BadValue, match="'b', row 39000"):
        two.attribute(X)


def test_one_explainer_serves_several_threads():
    case = zoo.case("lightgbm", 2, 2)
    outputs = ["score", "probability", "label"]
    tasks = list(itertools.product(outputs, range(1, 4), [each for each, _ in ORDERINGS]))

    def values(explainer, output, size, ordering):
        reference = wp.Background(case.X[:size])
        result = explainer.attribute(
            case.X[:5], output=output, reference=reference, ordering=ordering
        )
        return result.values.tolist()

    shared = wp.Explainer(case.source)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda task: values(shared, *task), tasks))
    assert found == [values(shared, *task) for task in tasks]


def test_a_tree_of_160_levels_under_every_ordering():
    """The tree is 1 once all features are known, so a value is the chance of coming last."""
    from sklearn.tree import DecisionTreeRegressor

    X = pd.DataFrame(np.vstack([np.eye(160), np.zeros(160)])).add_prefix("f")
    tree = DecisionTreeRegressor(random_state=0).fit(X, X.sum(axis=1) == 0)
    assert tree.get_depth() == 160
    explainer, baseline = wp.Explainer(tree), wp.Background([1.0] * 160)
    # Under Rates, f0 is last with the integral of r u^(r-1) (1-u)^159, which is r B(r, 160).
    cases = [
        (wp.Symmetric(), 1 / 160),
        (wp.Tiers(..., ["f0", "f1"]), 1 / 2),
        (wp.Precedence([("f1", "f0"), ("f2", "f0")]), 3 / 160),
        (wp.Rates({"f0": 0.123}), 0.123 * special.beta(0.123, 160)),
        (wp.Orders([X.columns, X.columns[::-1]]), 1 / 2),
    ]
    for ordering, last in cases:
        values = explainer.attribute(X[-1:], reference=baseline, ordering=ordering).values[0]
        assert (values[0], values.sum()) == pytest.approx((last, 1), abs=1e-9)
        result = explainer.attribute(X[-1:], ordering=ordering)
        assert result.base_values + result.values.sum() == pytest.approx(1, abs=1e-9)


def test_text_labels_are_indicators():
    from sklearn.ensemble import RandomForestClassifier

    case = zoo.case("forest", 3, 3)
    y = np.array(["mid", "low", "top"])[case.source.predict(case.X)]
    forest = RandomForestClassifier(4, max_depth=3, random_state=0).fit(case.X, y)
    result = wp.Explainer(forest, case.X).attribute(case.X.iloc[:9], output="label")
    assert result.output_names == ("low", "mid", "top")
    expected = forest.predict(case.X.iloc[:9])[:, None] == forest.classes_
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), expected, atol=1e-12)


def test_defaults_follow_the_output():
    booster, forest = (zoo.case(kind, 2, 2) for kind in ("xgboost", "forest"))

    def default(case, output):
        return wp.Explainer(case.source, case.X).attribute(case.X[:1], output=output).reference

    assert default(booster, "probability") == default(forest, "label") == wp.Background()
    assert default(forest, "probability") == wp.TreePath()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output": "probability"}, "pass data="),
        ({"output": "probability", "reference": wp.TreePath()}, "use wp.Background"),
        ({"output": "margin"}, "choose 'score'"),
        ({"reference": wp.Uniform()}, "finitely many values for 'a'.*Independent"),
        ({"reference": wp.Independent()}, "pass data="),
        ({"reference": wp.Background(np.zeros((0, 4)))}, "no rows"),
        ({"reference": wp.Background(np.zeros((2, 3)))}, "Background has 3 columns"),
        ({"reference": np.zeros((2, 4))}, r"wp.Background\(rows\)"),
        ({"ordering": ["a", "b"]}, "wp.Tiers"),
        ({"groups": {"g": ["a", "z"]}}, "unknown feature 'z'"),
        ({"groups": {"g": ["a"], "h": ["a"]}}, "keep it in one"),
        ({"groups": {"b": ["a"]}}, "name of another feature"),
        ({"groups": {"g": []}}, "empty"),
        ({"groups": {"g": ["a", "b"]}, "ordering": wp.Tiers(["a"], ...)}, "name the group"),
        ({"samples": 0}, "at least 1"),
        ({"seed": None}, "whole number"),
    ],
)
def test_refusals_name_the_remedy(arguments, message):
    case = zoo.case("xgboost", 2, 2)
    with pytest.raises(wp.WhyproofError, match=message):
        wp.Explainer(case.source).attribute(case.X, **arguments)


@pytest.mark.parametrize("output", ["probability", "label"])
def test_a_regressor_has_only_a_score(output):
    case = zoo.case("forest", 0, 0)
    with pytest.raises(wp.WhyproofError, match=r"use output='score'\."):
        wp.Explainer(case.source, case.X).attribute(case.X, output=output)


@pytest.mark.parametrize("output", ["score", "probability"])
def test_a_baseline_in_any_form_and_edited_in_place(output):
    case = zoo.case("lightgbm", 2, 2)
    explainer, baseline = wp.Explainer(case.source), case.X.iloc[[3]].copy()
    function = output_function(case, output)
    for rows in (baseline, baseline.iloc[0], baseline.iloc[0].to_dict(), baseline.iloc[0].tolist()):
        result = explainer.attribute(case.X[:1], reference=wp.Background(rows), output=output)
        assert result.base_values == pytest.approx(function(baseline))
    reference = wp.Background(baseline)
    explainer.attribute(case.X[:1], reference=reference, output=output)
    baseline.iloc[0] = case.X.iloc[4]
    result = explainer.attribute(case.X[:1], reference=reference, output=output)
    assert result.base_values == pytest.approx(function(case.X.iloc[[4]]))


@pytest.mark.parametrize("output", ["score", "probability"])
def test_no_rows_and_pickling(output):
    case = zoo.case("lightgbm", 3, 3, categorical=True)
    explainer = wp.Explainer(case.source, case.X)
    empty = explainer.attribute(case.X[:0], output=output)
    assert (empty.values.shape, empty.base_values.shape) == ((0, 4, 3), (0, 3))
    assert empty.to_frame().shape == (0, 4)
    assert "0 row(s)" in repr(empty)
    result = pickle.loads(pickle.dumps(explainer.attribute(case.X[:2], output=output)))
    copy = pickle.loads(pickle.dumps(explainer))
    np.testing.assert_array_equal(copy.attribute(case.X[:2], output=output).values, result.values)


@pytest.mark.parametrize("output", ["score", "probability", "label"])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_game_of_a_row(classes, output):
    case = zoo.case("hist_boosting", 1, classes)
    row, rows = case.X.iloc[5], case.X.iloc[:20]
    game = wp.Explainer(case.source, rows).game(row, wp.Background(), output)
    table = background_table(output_function(case, output), row, rows)
    predicted = case.source.predict(case.X.iloc[[5]])[0]

    def truth(known):
        return table(known)[predicted] if np.ndim(table(known)) else table(known)

    for known in brute.subsets(4):
        assert game(case.X.columns[sorted(known)]) == pytest.approx(truth(known), abs=1e-9)
    for ordering, orders in ORDERINGS:
        expected = brute.shapley(truth, orders)
        assert list(game.attribute(ordering).values()) == pytest.approx(expected, abs=1e-9)
        expected = brute.shapley(lambda known: truth(known - {2}), orders)
        values = game.attribute(ordering, unobserved=["c"])
        assert list(values.values()) == pytest.approx(expected, abs=1e-9)
    for at, ends in enumerate(game.ranges().values()):
        gains = [
            truth(known | {at}) - truth(known) for known in brute.subsets(4) if at not in known
        ]
        assert ends == pytest.approx((min(gains), max(gains)), abs=1e-9)


def test_the_game_of_another_class():
    case = zoo.case("forest", 3, 3)
    explainer, expected = wp.Explainer(case.source), case.probability(case.X[:1])[0]
    for target in range(3):
        assert explainer.game(case.X[:1], target=target)(case.X) == pytest.approx(expected[target])
    with pytest.raises(wp.WhyproofError, match="choose from 0, 1, 2"):
        explainer.game(case.X[:1], target="x")


def test_the_game_of_a_discrete_classifier_is_exact_and_can_be_pickled():
    model = wp.from_function(lambda x: 10**15 + x[0], {"a": [0, 1], "b": [0, 1]})
    game = pickle.loads(pickle.dumps(wp.Explainer(model).game([1, 0])))
    assert game.signs() == {"a": "positive", "b": "zero"}
    assert game.ranges() == {"a": (0.5, 0.5), "b": (0.0, 0.0)}


def test_a_game_refuses_huge_values_and_nested_names():
    with pytest.raises(wp.WhyproofError, match="too large for a float"):
        wp.Game({(): 0, ("a",): 10**400})
    with pytest.raises(wp.WhyproofError, match="flat list of names"):
        wp.Game(len, [["a"], "b"])


def test_a_result_refuses_arguments_of_the_wrong_type():
    model = wp.from_function(sum, {"a": [0, 1], "b": [0, 1]})
    result = wp.Explainer(model).attribute([[1, 0]])
    with pytest.raises(wp.WhyproofError, match="choose 'size'"):
        result.compare(result, by=["size"])
    with pytest.raises(wp.WhyproofError, match="irrelevant must hold names"):
        result.plot_waterfall(irrelevant=3)


def test_a_result_keeps_its_rows_when_the_input_changes():
    X = np.array([[1, 0]])
    result = wp.Explainer(wp.from_function(sum, {"a": [0, 1], "b": [0, 1]})).attribute(X)
    X[:] = 0
    assert result.data.to_numpy().tolist() == [[1, 0]]


def test_a_black_box_may_tell_none_from_nan():
    def source(frame):
        return [1.0 if value is None else 0.0 if value == "u" else 5.0 for value in frame["a"]]

    X = pd.DataFrame({"a": pd.Series([None, "u", np.nan], dtype=object)})
    for data, base in ((X[:2], 0.5), (X[1:], 2.5), (X, 2.0)):
        result = wp.Explainer(source, data=data).attribute(X)
        np.testing.assert_allclose(result.values[:, 0], np.array([1, 0, 5]) - base)

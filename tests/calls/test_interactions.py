"""`Explainer.interactions` on every kind of model, against its library and the definition."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import brute
import diagrams
import pipeline_zoo
import target_statistics
import whyproof as wp
import zoo
from random_trees import assert_close
from whyproof.batch import Batch
from whyproof.calls import interacting


def explained(classes=2, rows=9, **options):
    case = zoo.case("xgboost", 0, classes, features=5, trees=6, depth=4)
    return wp.Explainer(case.source, case.X, **options), case.X[:rows].set_axis(range(7, 7 + rows))


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("categorical", [False, True])
def test_tree_path_equals_xgboost(classes, categorical):
    case = zoo.case("xgboost", 0, classes, features=8, categorical=categorical, trees=10, depth=6)
    matrix = xgboost.DMatrix(case.X, enable_categorical=True)
    theirs = case.source.get_booster().predict(matrix, pred_interactions=True)
    theirs = np.moveaxis(theirs, 1, -1) if classes == 3 else theirs
    ours = wp.Explainer(case.source).interactions(case.X)
    assert_allclose(ours.values, theirs[:, :-1, :-1], atol=3e-6, rtol=0)
    assert_allclose(ours.base_values, theirs[:, -1, -1], atol=3e-6, rtol=0)


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("kind", ["tree", "forest", "hist_boosting", "lightgbm"])
def test_each_reference_meets_the_definition(kind, classes):
    case = zoo.case(kind, 1, classes, missing=False)
    row, rows, groups = case.X.iloc[0], case.X[1:4], {"ad": ["a", "d"]}
    explainer = wp.Explainer(case.source, domain=case.values)
    for reference, game in (
        (wp.Background(rows), brute.background_game(case.score, row, rows)),
        (wp.Independent(rows), brute.independent_game(case.score, row, rows)),
        (wp.Uniform(), brute.background_game(case.score, row, case.space.points)),
    ):
        found = explainer.interactions(case.X[:1], reference=reference)
        assert_close(found.values[0], brute.interactions(game, 4))
        assert_close(found.base_values[0], game(frozenset()))
    found = explainer.interactions(case.X[:1], reference=wp.Uniform(), groups=groups)
    assert found.feature_names == ("ad", "b", "c")
    assert_close(found.values[0], brute.interactions(brute.grouped(game, [[0, 3], [1], [2]]), 3))


@pytest.mark.parametrize("shape", diagrams.SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_discrete_classifiers(shape, seed):
    document = diagrams.random_document(seed, shape)
    model = wp.from_dict(document)
    points = wp.points(model)

    def label(frame):
        return [diagrams.classify(document, point) for point in frame.itertuples(False, None)]

    game, names = brute.background_game(label, points.iloc[-1], points), list(points)
    assert_close(wp.Explainer(model).interactions(points).values[-1], brute.interactions(game, 4))
    found = wp.Explainer(model).interactions(points[-1:], groups={"both": names[:2]})
    assert_close(found.values[0], brute.interactions(brute.grouped(game, [[0, 1], [2], [3]]), 3))


@pytest.mark.parametrize("classes", [2, 3])
def test_catboost_with_categories(classes):
    source, X = target_statistics.fitted(classes), target_statistics.table()[0]
    found = wp.Explainer(source, X).interactions(X[:3])
    game = target_statistics.tree_path_game(source, X.iloc[[2]])
    assert found.reference == wp.TreePath()
    assert_close(found.values[2], brute.interactions(game, 4))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_boosting_machine_has_only_the_pairs_of_its_terms():
    X, y = pipeline_zoo.loans()
    source = pipeline_zoo.ebm(interactions=[(0, 2), (1, 3)]).fit(X, y)
    found = wp.Explainer(source).interactions(X[:20], reference=wp.Background(X[20:30]))
    game = brute.background_game(source.decision_function, X.iloc[0], X[20:30])
    assert_close(found.values[0], brute.interactions(game, 5))
    pairs = found.strongest()[["first", "second"]].to_numpy().tolist()
    assert sorted(pairs) == sorted([[*X.columns[[0, 2]]], [*X.columns[[1, 3]]]])


def test_what_has_no_interactions_is_refused_by_name():
    X = zoo.case("tree", 1, 0, missing=False).X
    box = wp.Explainer(KNeighborsRegressor().fit(X, X["a"]), X)
    with pytest.raises(wp.UnsupportedModel, match=r"KNeighborsRegressor is a black box; use attr"):
        box.interactions(X)
    explainer, rows = explained()
    with pytest.raises(wp.WhyproofError, match=r"Conditional gives only estimates; use wp\.Tree"):
        explainer.interactions(rows, reference=wp.Conditional())


def test_too_many_numbers_are_refused_but_can_be_streamed(monkeypatch, tmp_path):
    explainer, rows = explained(3)
    expected = explainer.interactions(rows)
    monkeypatch.setattr(interacting, "MOST_NUMBERS", 4 * 75)
    for call in lambda: explainer.interactions(rows), Batch(explainer, rows).interactions:
        with pytest.raises(wp.WhyproofError, match=r"675 numbers.* at most 4 rows at a time"):
            call()
    outcome = Batch(explainer, rows, chunk_rows=4).interactions(tmp_path / "pairs.parquet")
    table = pd.read_parquet(tmp_path / "pairs.parquet")
    assert list(table) == ["row", "class", "feature", *"abcde", "base_value"]
    lines = [(row + 7, *rest) for row, *rest in table[["row", "class", "feature"]].to_numpy()]
    assert lines == expected.to_frame().index.tolist()
    assert_close(table[list("abcde")], expected.to_frame())
    first, second, size = expected.strongest().iloc[0]
    assert outcome.summary.splitlines()[4].split() == [first, second, f"{size:.6g}"]
    monkeypatch.setattr(interacting, "MOST_NUMBERS", 74)
    with pytest.raises(wp.WhyproofError, match=r"GiB\); join features with groups\.$"):
        Batch(explainer, rows).interactions(tmp_path / "pairs.parquet")


def test_the_frame_and_the_strongest_pairs():
    explainer, rows = explained()
    found = explainer.interactions(rows)
    assert_array_equal(found.to_frame().loc[9], found.values[2])
    assert_close(found.to_frame().sum(axis=1).unstack(), explainer.attribute(rows).values)
    sizes = np.abs(found.values + found.values.transpose(0, 2, 1)).mean(axis=0)
    pairs = [(a, b, sizes[i, j]) for j, b in enumerate("abcde") for i, a in enumerate("abcde"[:j])]
    expected = sorted(pairs, key=lambda pair: -pair[2])[:3]
    assert [*found.strongest(3).itertuples(False)] == [
        (a, b, pytest.approx(size)) for a, b, size in expected
    ]
    with pytest.raises(wp.WhyproofError, match="top is 0"):
        found.strongest(0)


@pytest.mark.parametrize("base", [0, 1e6])
def test_rounding_is_no_interaction_but_a_small_one_is(base):
    X = pd.DataFrame(np.ndindex(4, 4), columns=["a", "b"])
    for product, pairs in (0, 0), (1e-5, 1):
        tree = DecisionTreeRegressor().fit(X, 0.1 * X.a + 0.3 * X.b)
        tree.tree_.value[tree.apply(X), 0, 0] += base + product * X.a * X.b
        explainer = wp.Explainer(tree, X)
        assert len(explainer.interactions(X, reference=wp.Background()).strongest()) == pairs
        summary = Batch(explainer, X).interactions(reference=wp.Background()).summary
        assert ("No two features interact" in summary) == (pairs == 0)


def test_classes_by_name_and_each_rows_top_class():
    explainer, rows = explained(3, class_names={0: "low", 1: "<b>", 2: "high"})
    found = explainer.interactions(rows)
    assert_array_equal(found.for_class("high").values, found.values[..., 2])
    assert_array_equal(found.to_frame().loc[9].loc[1], found.values[2, ..., 1])
    assert found.strongest(target=2).equals(found.for_class("high").strongest())
    first, second, size = found.strongest().iloc[0]
    cells = found.values[range(9), "abcde".index(first), "abcde".index(second)]
    assert size == pytest.approx(2 * abs(cells[range(9), explainer.model.predict(rows)]).mean())
    assert "margin of &lt;b&gt;" in found.for_class(1)._repr_html_()
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)


@pytest.mark.parametrize("classes", [2, 3])
def test_no_rows_and_a_single_player(classes):
    explainer, rows = explained(classes)
    none = explainer.interactions(rows[:0])
    assert none.values.shape[:3] == (0, 5, 5)
    assert none.to_frame().empty
    assert Batch(explainer, rows[:0]).interactions().frame.empty
    one = explainer.interactions(rows, groups={"all": list(rows)})
    assert_array_equal(one.values[:, 0], one.attribution.values)
    assert all("No two features interact" in repr(each) for each in (none, one))


@pytest.mark.parametrize("classes", [2, 3])
def test_shap_gets_what_its_own_explainer_gives(classes):
    shap = pytest.importorskip("shap")
    explainer, rows = explained(classes)
    ours = explainer.interactions(rows).to_shap()
    theirs = shap.TreeExplainer(
        zoo.case("xgboost", 0, classes, features=5, trees=6, depth=4).source
    )
    theirs = theirs(rows, interactions=True)
    assert_allclose(ours.values, theirs.values, atol=3e-6)
    assert_allclose(ours[2].values, theirs[2].values, atol=3e-6)
    assert_array_equal(ours.data, theirs.data)
    assert ours.feature_names == theirs.feature_names

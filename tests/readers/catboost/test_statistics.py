"""Target statistics are read exactly: every combination of labels is tried against CatBoost."""

import json
import pickle
from dataclasses import replace

import catboost as cb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import brute
import pipeline_zoo
import whyproof as wp
from target_statistics import (
    UNSEEN,
    VALUES,
    document,
    estimator,
    every_row,
    fitted,
    score,
    split_columns,
    table,
    target,
)
from whyproof.cli.main import run
from whyproof.readers.catboost import splits, unfolded_graphs
from whyproof.readers.check import check_against_source

X = table()[0]


def assert_same(model, source):
    rows = every_row()
    assert_array_equal(model.score(rows), score(source, rows))
    assert_array_equal(model.predict(rows), source.predict(rows).ravel())
    assert_array_equal(replace(model, stored=model.graphs).score(rows), score(source, rows))


def both(*statistics):
    return {"simple_ctr": statistics, "combinations_ctr": statistics}


def test_the_models_have_every_kind_of_element():
    ctrs = document(fitted())["features_info"]["ctrs"]
    kinds = {element["combination_element"] for ctr in ctrs for element in ctr["elements"]}
    assert kinds == {"cat_feature_value", "float_feature", "cat_feature_exact_value"}
    assert {len(each) for tree in split_columns(fitted()) for each in tree} >= {1, 2, 3}


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (0, {}),
        (2, {}),
        (3, {}),
        (2, {"nan_mode": "Max"}),
        (2, {"max_ctr_complexity": 1}),
        (3, {"grow_policy": "Depthwise"}),
        (2, {"grow_policy": "Lossguide"}),
        (2, {"one_hot_max_size": 4}),
        (2, {"ctr_leaf_count_limit": 3}),
        (3, both("Buckets:Prior=0.3")),
        (0, both("Borders:TargetBorderCount=3:Prior=-1:Prior=2", "Counter:Prior=0.5")),
        (0, both("BinarizedTargetMeanValue:TargetBorderCount=4:CtrBorderCount=200")),
    ],
)
def test_every_combination_gets_catboosts_score(classes, options):
    source = fitted(classes, **options)
    model = wp.load(source, data=X)
    assert document(source)["ctr_data"]
    assert model.notes == ()
    assert_same(model, source)


@pytest.mark.parametrize("kind", ["json", "cbm"])
def test_files(kind, tmp_path):
    source, path = fitted(), tmp_path / f"model.{kind}"
    source.save_model(str(path), format=kind)
    assert_same(wp.load(path, data=X), source)


@pytest.mark.parametrize(
    ("trained", "on_gpu"),
    [("Counter", "FeatureFreq"), ("BinarizedTargetMeanValue", "FloatTargetMeanValue")],
)
def test_statistics_that_only_a_gpu_trains(trained, on_gpu, tmp_path):
    stored, path = document(fitted(0, **both(trained))), tmp_path / "model.json"
    info = stored.pop("model_info")
    assert trained in json.dumps(stored)
    renamed = json.loads(json.dumps(stored).replace(trained, on_gpu))
    path.write_text(json.dumps({**renamed, "model_info": info}))
    source, rows = cb.CatBoost().load_model(str(path), format="json"), every_row()
    # CatBoost's own JSON parser moves the last bits of the leaves.
    assert_allclose(wp.load(path, data=X).score(rows), score(source, rows), rtol=0, atol=1e-12)


def test_models_that_are_shortened_continued_or_summed(tmp_path):
    short = fitted().copy()
    short.shrink(3)
    continued = estimator(iterations=3).fit(X, target(2), init_model=fitted())
    for source in (short, continued):
        assert_same(wp.load(source, data=X), source)
    short.save_model(str(tmp_path / "short.cbm"))
    assert_same(wp.load(tmp_path / "short.cbm", data=X), short)
    total = cb.sum_models([fitted(0), estimator(0, depth=2).fit(X[:300], -target(0)[:300])])
    assert_same(wp.load(total, data=X), total)


def test_labels_that_data_lacks_are_stood_in_for():
    source = fitted()
    for data in (None, X[X.b != "q"]):
        explainer = wp.Explainer(source, data)
        assert_same(explainer.model, source)
        assert "'b'" in explainer.model.notes[0]
        assert "q" not in explainer.model.features[1].categories
        for contrast in explainer.contrasts(X.iloc[[0]]):
            assert source.predict(contrast.example) == contrast.prediction


def test_a_label_that_only_combinations_hold_must_be_in_data(tmp_path, capsys):
    source = fitted(per_feature_ctr=("1:Counter:CtrBorderCount=1:Prior=0",), iterations=2, depth=4)
    ctrs = document(source)["features_info"]["ctrs"]
    labelled = [
        {
            each["cat_feature_index"]
            for each in ctr["elements"]
            if each["combination_element"] == "cat_feature_value"
        }
        for ctr in ctrs
    ]
    assert {0, 1} in labelled
    assert {0} not in labelled
    for data in (None, X[X.b != "q"]):
        with pytest.raises(wp.WhyproofError, match=r"labels of 'b', 'c'.*training rows as data"):
            wp.load(source, data=data)
    assert_same(wp.load(source, data=X.drop_duplicates("b")), source)
    assert wp.Explainer(source, X).why(X.iloc[0]).minimal
    with pytest.raises(wp.WhyproofError, match="data lacks some"):  # and is no black box
        wp.Explainer(source, X[X.b != "q"])
    path, rows = str(tmp_path / "model.json"), str(tmp_path / "rows.csv")
    source.save_model(path, format="json")
    X.assign(target=target(2)).to_csv(rows, index=False)
    with pytest.raises(SystemExit, match=r"^0$"):
        run(["why", path, rows, "--row", "0", "--train", rows])
    assert str(wp.Explainer(source, X).why(X.iloc[0]).prediction) in capsys.readouterr().out
    with pytest.raises(SystemExit, match=r"^2$"):
        run(["why", path, rows, "--row", "0"])
    assert "--train" in capsys.readouterr().err


def test_too_many_combinations_are_refused_and_the_remedy_works(monkeypatch):
    monkeypatch.setattr(splits, "MOST_COMBINATIONS", 40)
    with pytest.raises(wp.UnsupportedModel, match=r"max_ctr_complexity=1"):
        wp.load(fitted(), data=X)
    remedied = fitted(max_ctr_complexity=1)
    assert_same(wp.load(remedied, data=X), remedied)


@pytest.mark.parametrize("limit", ["MOST_LEAVES", "MOST_STEPS", "MOST_WORDS"])
def test_trees_too_large_to_unfold_lose_only_the_calls_that_need_that(limit, monkeypatch):
    rows, small = X[:2], wp.Explainer(fitted(), X[:200])
    choices = [{}, {"reference": wp.Background(X[2:9])}, {"output": "probability"}]
    expected = [small.attribute(rows, **each).values for each in choices]
    monkeypatch.setattr(unfolded_graphs, limit, 10)
    explainer = wp.Explainer(fitted(), X[:200])
    assert_array_equal(explainer.model.predict(X), fitted().predict(X))
    for choice, values in zip(choices, expected, strict=True):
        assert_allclose(explainer.attribute(rows, **choice).values, values, rtol=0, atol=1e-9)
    assert_allclose(explainer.interactions(rows).values.sum(axis=2), expected[0], atol=1e-9)
    for call in (explainer.why, explainer.audit):
        with pytest.raises(wp.UnsupportedModel, match=r"max_ctr_complexity=1"):
            call(rows[:1])
    with pytest.raises(wp.UnsupportedModel, match=r"max_ctr_complexity=1"):
        explainer.interactions(rows, reference=wp.Background())
    assert wp.Explainer(fitted(max_ctr_complexity=1), X).why(rows[:1]).minimal


@pytest.mark.parametrize("wrap", ["alone", "pipeline", "calibrated"])
def test_only_a_proof_unfolds_the_trees(wrap):
    source = fitted()
    if wrap == "pipeline":
        columns = make_column_transformer(("passthrough", list(UNSEEN)), (StandardScaler(), ["a"]))
        source = make_pipeline(columns, estimator(cat_features=[0, 1, 2])).fit(X, target(2))
    if wrap == "calibrated":
        source = CalibratedClassifierCV(FrozenEstimator(source)).fit(X, target(2))
    explainer = wp.Explainer(source, X, threshold=0.4)
    explainer.attribute(X[:2])
    assert "unfolded" not in vars(explainer.model.joint_trees)
    assert (
        pickle.loads(pickle.dumps(explainer)).why(X[:1]).features == explainer.why(X[:1]).features
    )
    assert "unfolded" in vars(explainer.model.joint_trees)


@pytest.mark.parametrize("fault", ["cuts", "missing", "statistic"])
def test_the_check_finds_a_misreading_without_unfolding(fault):
    model = wp.load(fitted(), data=X)
    joint, [number, *others] = model.joint_trees, model.features
    if fault == "cuts":
        number = replace(number, cuts=np.nextafter(number.cuts, np.inf))
    elif fault == "missing":
        maps = {at: np.arange(each.cell_count) for at, each in enumerate(model.features)}
        maps[0][0] = number.cell_count - 1
        joint = joint.restated(np.arange(4), maps, joint.unfold)
    else:
        joint = replace(joint, border=joint.border + (np.arange(len(joint.border)) == 0) * 99)
    with pytest.raises(wp.UnsupportedModel, match="does not behave as whyproof read it"):
        check_against_source(replace(model, features=(number, *others), stored=joint), fitted())


def test_a_column_whose_splits_all_go_one_way(tmp_path):
    stored = document(fitted(iterations=3))
    for ctr in stored["features_info"]["ctrs"]:
        ctr["scale"] *= 1e-6
    (tmp_path / "model.json").write_text(json.dumps(stored))
    explainer = wp.Explainer(tmp_path / "model.json", X)
    model = explainer.model
    [name, *_] = [X.columns[at] for at in set(model.joint_trees.features) - {*model.graphs.feature}]
    assert explainer.check_ignores([name]).holds
    assert name not in explainer.relevance(X[:1]).relevant
    assert explainer.strength(X[:1], [name]) == explainer.strength(X[:1], [])
    assert len(explainer.audit(X[:3]).findings) == 3


def test_tables_that_the_export_loses_are_refused(tmp_path):
    parts = [fitted(0), estimator(0).fit(X[:300], -target(0)[:300])]
    kept = cb.sum_models(parts, ctr_merge_policy="KeepAllTables")
    two_tables = fitted(0, **both("Borders:TargetBorderCount=3", "Borders:Prior=0.3"))
    kept.save_model(str(tmp_path / "kept.json"), format="json")
    two_tables.save_model(str(tmp_path / "two.cbm"))
    for source in (kept, two_tables, tmp_path / "kept.json", tmp_path / "two.cbm"):
        with pytest.raises(wp.UnsupportedModel, match="loses some"):
            wp.load(source, data=X)


def test_a_split_that_names_another_statistic_is_damage(tmp_path):
    stored = document(fitted())
    every = (split for tree in stored["oblivious_trees"] for split in tree["splits"])
    next(split for split in every if split["split_type"] == "OnlineCtr")["split_index"] = 0
    (tmp_path / "model.json").write_text(json.dumps(stored))
    with pytest.raises(wp.WhyproofError, match="damaged: a split does not match its statistic"):
        wp.load(tmp_path / "model.json", data=X)


def test_many_labels_in_one_column():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"zip": rng.integers(10_000, 10_300, 2000), "kind": rng.choice([*"xyz"], 2000)}
    )
    y = (rows.zip % 3 == 0) ^ (rows.kind == "x")
    source = estimator(cat_features=[0, 1], iterations=6).fit(rows, y)
    grid = brute.grid({"zip": range(9_999, 10_301), "kind": [*"wxyz"]})
    assert_array_equal(wp.load(source, data=rows).score(grid), score(source, grid))


@pytest.mark.parametrize("labels", ["passthrough", "codes"])
def test_pipelines(labels):
    if labels == "codes":
        labels = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, dtype=int)
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer((labels, list(UNSEEN)), (numbers, ["a"]))
    final = estimator(cat_features=[0, 1, 2])
    source = pipeline_zoo.fitted(X, target(2), columns.set_output(transform="pandas"), final)
    assert max(len(each) for tree in split_columns(final) for each in tree) > 1
    model, rows = pipeline_zoo.conforming(source, X), every_row()
    pipeline_zoo.assert_same(model, source, rows[~(rows.a.abs() > 9)])


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_reasons_contrasts_and_relevance_match_the_brute_force(classes):
    source, tolerance = fitted(classes), None if classes else 1.5
    space = brute.Space(lambda rows: source.predict(rows).ravel(), VALUES, like=X)
    explainer = wp.Explainer(source, X, domain=VALUES, tolerance=tolerance, time_limit=None)
    for point in range(0, len(space.points), 11):
        row, truth = space.points.iloc[[point]], space.at(point, tolerance)
        reasons = set(map(space.named, truth.reasons))
        assert explainer.why(row).features in reasons
        assert {each.features for each in explainer.reasons(row)} == reasons
        contrasts = {each.features for each in explainer.contrasts(row)}
        assert contrasts == set(map(space.named, truth.contrasts))
        assert explainer.relevance(row).relevant == space.named(truth.relevant)

"""Models that other tools misread, checked against the source's own predictor."""

import json
import subprocess
import sys

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, pipeline, preprocessing, tree

import whyproof as wp


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noisy(rng, rows=400):
    X = rng.normal(size=(rows, 3))
    return X, (X[:, 0] + 2 * rng.normal(size=rows) > 1).astype(int)


def test_a_tree_160_levels_deep():
    X = sparse.csr_array(np.eye(161, 160))
    source = tree.DecisionTreeRegressor(random_state=0).fit(X, np.arange(161.0)[::-1] ** 2)
    assert source.get_depth() == 160
    assert_array_equal(wp.load(source).predict(X), source.predict(X))
    result = wp.Explainer(source).attribute(X[-3:])
    assert_allclose(result.base_values + result.values.sum(1), source.predict(X[-3:]), atol=1e-9)


def test_a_tree_with_100_000_nodes(rng):
    X = rng.random((50_001, 2))
    source = tree.ExtraTreeRegressor(random_state=0).fit(X, np.arange(len(X)))
    assert source.tree_.node_count >= 100_000
    assert_array_equal(wp.load(source).predict(X), source.predict(X))


def test_90_000_columns(rng):
    block = sparse.random_array((60, 20), density=0.4, random_state=rng)
    X = sparse.hstack([sparse.csr_array((60, 89_980)), block], format="csr")
    source = tree.DecisionTreeClassifier(random_state=0).fit(X, rng.integers(0, 2, 60))
    model = wp.load(source)
    assert model.feature_names[-1] == "x89999"
    assert_array_equal(model.predict(X), source.predict(X))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_40_native_categories(library, rng):
    labels = [f"c{number}" for number in range(40)]
    X = pd.DataFrame({"n": rng.normal(size=900), "c": pd.Categorical(rng.choice(labels, 900))})
    y = (X["c"].cat.codes % 3 == 0).astype(int)
    source = xgb.XGBClassifier(n_estimators=5, enable_categorical=True)
    if library == "lightgbm":
        source = lgb.LGBMClassifier(n_estimators=9, min_data_per_group=1, verbose=-1, n_jobs=1)
    explainer, row = wp.Explainer(source.fit(X, y), data=X), X[y == 1].iloc[[0]]
    assert_array_equal(explainer.model.predict(X), source.predict(X))
    example = explainer.why_not(row).example
    assert example["c"].iloc[0] in labels
    assert source.predict(example) != source.predict(row)
    assert row["c"].iloc[0] in explainer.why(row).rule["c"]

    option = "output_margin" if library == "xgboost" else "raw_score"
    background = X.iloc[:50]
    worth = {}
    for known in ("", "n", "c", "nc"):
        fixed = {name: row[name].array.repeat(50) for name in known}
        worth[known] = source.predict(background.assign(**fixed), **{option: True}).mean()
    expected = (worth["c"] - worth[""] + worth["nc"] - worth["n"]) / 2
    values = explainer.attribute(row, reference=wp.Background(background)).values
    assert values[0, 1] == pytest.approx(expected, abs=1e-5)


def test_histogram_boosting_with_a_late_categorical_column(rng):
    X = pd.DataFrame({"a": 1.0, "b": 2.0, "c": pd.Categorical(rng.choice([*"pqr"], 200))})
    source = ensemble.HistGradientBoostingClassifier(max_iter=5).fit(X, X["c"] == "q")
    values = wp.Explainer(source).attribute(X).values
    assert (values[:, :2] == 0).all()
    assert (values[:, 2] != 0).all()


def test_the_fitted_base_score_decides(rng):
    X, _ = noisy(rng)
    source = xgb.XGBClassifier(n_estimators=1, learning_rate=0.01).fit(X, X[:, 0] > 1)
    assert not source.predict(X).any()
    explainer = wp.Explainer(source)
    assert explainer.why([2, 0, 0]).features == ()
    assert explainer.why_not([2, 0, 0]) is None


def test_xgboost_early_stopping(rng, tmp_path):
    (X, y), held_out = noisy(rng), noisy(rng)
    source = xgb.XGBClassifier(early_stopping_rounds=3).fit(X, y, eval_set=[held_out], verbose=0)
    booster, stopped = source.get_booster(), source.predict(X, output_margin=True)
    whole = booster.predict(xgb.DMatrix(X), output_margin=True)
    assert (whole != stopped).any()
    assert_array_equal(wp.load(source).score(X), stopped)
    assert_array_equal(wp.load(booster).score(X), whole)
    booster.save_model(tmp_path / "model.json")
    saved = wp.load(tmp_path / "model.json")
    assert_array_equal(saved.score(X), stopped)
    assert f"best round, {source.best_iteration}" in saved.notes[0]


@pytest.mark.parametrize("keep", [False, True])
def test_lightgbm_early_stopping(keep, rng):
    X, y = noisy(rng)
    booster = lgb.train(
        {"objective": "binary", "verbose": -1, "early_stopping_round": 3},
        lgb.Dataset(X, y),
        valid_sets=[lgb.Dataset(*noisy(rng))],
        keep_training_booster=keep,
    )
    assert (booster.num_trees() > booster.best_iteration) == keep
    assert_array_equal(wp.load(booster).score(X), booster.predict(X, raw_score=True))
    assert_array_equal(wp.load(booster).predict(X), booster.predict(X) > 0.5)


def test_soft_votes_and_ties(rng):
    X, y = noisy(rng)
    soft = ensemble.RandomForestClassifier(3, min_samples_leaf=5, random_state=0).fit(X, y)
    majority = sum(member.predict(X) for member in soft.estimators_) >= 2
    assert (majority != soft.predict(X)).any()
    tied = ensemble.RandomForestClassifier(2, random_state=0).fit(X, y)
    assert (tied.predict_proba(X) == 0.5).any()
    for source in (soft, tied):
        assert_array_equal(wp.load(source).predict(X), source.predict(X))


@pytest.mark.parametrize(
    "source",
    [
        ensemble.GradientBoostingClassifier(n_estimators=1),
        ensemble.HistGradientBoostingClassifier(max_iter=1),
        ensemble.RandomForestClassifier(2, bootstrap=False),
        xgb.XGBClassifier(n_estimators=1),
        lgb.LGBMClassifier(verbose=-1, n_jobs=1),
    ],
)
def test_single_leaves_that_tie_exactly(source):
    X = np.zeros((4, 2))
    explainer = wp.Explainer(source.fit(X, [0, 1, 0, 1]))
    assert_array_equal(explainer.model.predict(X), source.predict(X))
    assert explainer.why(X[0]).features == ()
    assert explainer.why_not(X[0]) is None


def test_string_labels_first_seen_out_of_order(rng):
    X = np.arange(90.0)[:, None]
    source = ensemble.RandomForestClassifier(3, random_state=0).fit(X, np.repeat([*"zam"], 30))
    result = wp.Explainer(source).attribute(X)
    assert wp.load(source).classes == ("a", "m", "z")
    assert_allclose(result.base_values + result.values[:, 0], source.predict_proba(X), atol=1e-12)


def test_absent_sparse_entries_are_missing_only_to_xgboost(rng):
    X = sparse.random_array((300, 4), density=0.5, random_state=rng, format="csr")
    y = X.toarray()[:, 0] == 0
    X.data[::5] = 0
    for source in (
        xgb.XGBRegressor(n_estimators=3),
        lgb.LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1),
    ):
        model = wp.load(source.fit(X, y))
        for rows in (X, X.tocsc(), X.toarray()):
            assert_array_equal(model.predict(rows), source.predict(rows))


def test_lightgbm_rounds_integer_arrays_but_not_frames():
    X = pd.DataFrame({"id": np.repeat([2**24, 2**24 + 1], 50)})
    source = lgb.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1).fit(X, X["id"] % 2)
    assert (source.booster_.predict(X) != source.booster_.predict(X.to_numpy())).any()
    for rows in (X, X.to_numpy(), X.to_numpy().tolist(), X.to_numpy(dtype=float)):
        assert_array_equal(wp.load(source).predict(rows), source.booster_.predict(rows))


def test_lightgbm_names_with_spaces(rng):
    X = pd.DataFrame(rng.normal(size=(99, 3)), columns=["net income", "a_b", "âge du client"])
    source = lgb.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1).fit(X, X.sum(axis=1))
    assert wp.load(source, data=X.iloc[:, ::-1]).feature_names == tuple(X.columns)
    assert_array_equal(wp.load(source).predict(X.iloc[:, ::-1]), source.predict(X))


def test_lightgbm_ordered_categories(rng):
    grades = pd.Categorical(rng.choice(["low", "mid", "top"], 300), ["low", "mid", "top"], True)
    X = pd.DataFrame({"n": rng.integers(0, 9, 300), "grade": grades})
    X["kind"] = pd.Categorical(rng.choice([*"pq"], 300))
    y = grades.codes + (X["kind"] == "p") + X["n"] / 9
    source = lgb.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1).fit(X, y)
    rows = X.assign(grade=X["grade"].cat.set_categories(["new", "top", "low"]).fillna("new"))
    rows.loc[::5, "grade"] = np.nan
    assert_array_equal(wp.load(source).predict(rows), source.predict(rows))
    with pytest.raises(wp.WhyproofError, match="not a category's code"):
        wp.load(source).predict([[0, 1.5, 0]])

    X["n"] %= 3  # now either column could be the ordered one
    with pytest.raises(wp.UnsupportedModel, match="pass data="):
        wp.load(source.fit(X, y))
    assert_array_equal(wp.load(source, data=X).predict(X), source.predict(X))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_categories_known_only_by_code(library, rng):
    X = rng.integers(0, 9, (600, 2)).astype(float)
    y = X[:, 1] % 3 + X[:, 0] / 9
    if library == "xgboost":
        source = xgb.XGBRegressor(n_estimators=4, feature_types=["q", "c"], enable_categorical=True)
        source.fit(X, y)
    else:
        source = lgb.LGBMRegressor(n_estimators=4, min_data_per_group=1, verbose=-1, n_jobs=1)
        source.fit(X, y, categorical_feature=[1])
    X[::2, 1] = np.resize([-1, -0.5, 0.5, 2.9999999999, 9, 2**24, 1e12, np.nan, np.inf], 300)
    model = wp.load(source)
    assert_array_equal(model.predict(X), source.predict(X))
    known = [[0, code] for code in model.features[1].categories]
    assert source.predict(np.array([[0.0, 999]]))[0] in model.predict(known)
    with pytest.raises(wp.WhyproofError, match="only by code"):
        model.predict([[0, "red"]])


def xgboost_document(source):
    return json.loads(source.get_booster().save_raw("json"))


def test_json_numbers_are_rounded_once(tmp_path):
    source = xgb.XGBRegressor(n_estimators=1, max_depth=1).fit([[0], [1]], [0, 1])
    document, path = xgboost_document(source), tmp_path / "model.json"
    document["learner"]["gradient_booster"]["model"]["trees"][0]["split_conditions"][0] = "here"
    path.write_text(json.dumps(document).replace('"here"', "7.038531E-26"))
    X = np.array([[0x15AE43FC], [0x15AE43FD], [0x15AE43FE]], dtype=np.uint32).view(np.float32)
    assert np.float32(7.038531e-26) == X[2]
    assert_array_equal(wp.load(path).predict(X), source.predict([[0], [1], [1]]))


def test_the_layout_of_older_xgboost_files(rng, tmp_path):
    X = pd.DataFrame({"n": rng.normal(size=200), "c": pd.Categorical(rng.choice([*"pqr"], 200))})
    source = xgb.XGBClassifier(n_estimators=3, base_score=0.5, enable_categorical=True)
    document = xgboost_document(source.fit(X, X["c"].cat.codes))
    learner = document["learner"]
    learner["learner_model_param"]["base_score"] = "5E-1"
    booster = learner["gradient_booster"]
    del booster["model"]["cats"], booster["model"]["iteration_indptr"]
    learner["gradient_booster"] = {"name": "dart", "gbtree": booster, "weight_drop": [1.0] * 9}
    path = tmp_path / "old.json"
    path.write_text(json.dumps(document))
    assert_array_equal(wp.load(path, data=X).score(X), source.predict(X, output_margin=True))
    with pytest.raises(wp.WhyproofError, match="only by code"):
        wp.load(path).score(X)


def test_files_load_without_their_libraries(rng, tmp_path):
    X, y = noisy(rng)
    xgb.XGBClassifier(n_estimators=2).fit(X, y).save_model(tmp_path / "x.json")
    lgb.LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1).fit(X, y).booster_.save_model(
        tmp_path / "l.txt"
    )
    script = (
        "import sys; sys.modules.update(xgboost=None, lightgbm=None, catboost=None, sklearn=None);"
        "import whyproof as wp; print([len(wp.load(f).features) for f in ('x.json', 'l.txt')])"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert result.stdout.strip() == b"[3, 3]", result.stderr


@pytest.mark.parametrize("threshold", [0.2, 0.5, 0.7])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_threshold_on_two_softmax_classes(library, threshold, rng):
    X, y = noisy(rng)
    source = xgb.XGBClassifier(n_estimators=9, objective="multi:softprob", num_class=2)
    if library == "lightgbm":
        source = lgb.LGBMClassifier(
            n_estimators=30, objective="multiclass", num_class=2, verbose=-1
        )
    explainer = wp.Explainer(source.fit(X, y), threshold=threshold)
    expected = source.predict_proba(X)[:, 1] > threshold
    assert_array_equal(explainer.model.predict(X), expected)
    for row, before in zip(X[:5], expected, strict=False):
        example = explainer.why_not(row).example.to_numpy()
        assert (source.predict_proba(example)[0, 1] > threshold) != before


@pytest.mark.parametrize(
    "labels", [["Åre", "Oslo", "Bern"], ["北京", "上海", "東京"], ["x", "y", "zé"]]
)
def test_xgboost_labels_beyond_ascii(labels, rng):
    X = pd.DataFrame({"c": pd.Categorical(rng.choice(labels, 99), labels)})
    source = xgb.XGBRegressor(n_estimators=2, enable_categorical=True).fit(X, X["c"].cat.codes)
    model = wp.load(source, data=X)
    assert model.features[0].categories == tuple(labels)
    assert_array_equal(model.predict(X), source.predict(X))


def test_rankers_and_bare_models(rng):
    X, y = noisy(rng)
    quiet = {"iterations": 3, "verbose": 0, "allow_writing_files": False}
    for source in (
        xgb.XGBRanker(n_estimators=3).fit(X, y, group=[200, 200]),
        lgb.LGBMRanker(n_estimators=3, verbose=-1, n_jobs=1).fit(X, y, group=[200, 200]),
        cb.CatBoostRanker(**quiet).fit(X, y, group_id=np.repeat([0, 1], 200)),
        cb.CatBoost({**quiet, "loss_function": "Poisson"}).fit(X, y),
    ):
        assert_array_equal(wp.load(source).predict(X), source.predict(X))
    source = cb.CatBoost({**quiet, "loss_function": "Logloss"}).fit(X, y)
    assert_array_equal(wp.load(source).predict(X), source.predict(X, prediction_type="Class"))
    matrix = xgb.DMatrix(X.round(), y, missing=0)
    booster = xgb.train({"objective": "binary:logistic"}, matrix, 3)
    assert_array_equal(
        wp.load(booster, missing=0).predict(X.round()), booster.predict(matrix) > 0.5
    )


@pytest.mark.parametrize("threshold", [0.3, 0.8])
def test_contrasts_under_a_softmax_threshold_are_all_found(threshold, rng):
    X = rng.integers(0, 3, (300, 4)).astype(float)
    y = X @ [1, -1, 0.5, 0.7] + rng.normal(size=300) > 1
    source = xgb.XGBClassifier(n_estimators=6, max_depth=2, objective="multi:softprob", num_class=2)
    explainer = wp.Explainer(source.fit(X, y), data=X, threshold=threshold)
    grid = np.indices((3,) * 4).reshape(4, -1).T.astype(float)
    decided = source.predict_proba(grid)[:, 1] > threshold
    for row, own in zip(grid[::7], decided[::7], strict=True):
        changes = {frozenset(np.flatnonzero(point != row)) for point in grid[decided != own]}
        minimal = {c for c in changes if not any(other < c for other in changes)}
        expected = {tuple(f"x{at}" for at in sorted(change)) for change in minimal}
        assert {contrast.features for contrast in explainer.contrasts(row)} == expected
        assert set(explainer.relevance(row).relevant) == set().union(*expected)


def test_catboost_accepts_examples_after_a_frame_with_numbered_columns(rng):
    X, y = noisy(rng)
    frame = pd.DataFrame(np.asarray(X))
    source = cb.CatBoostClassifier(5, verbose=0, allow_writing_files=False).fit(frame, y)
    contrast = wp.Explainer(source).why_not(frame.iloc[0])
    assert source.predict(contrast.example) != source.predict(frame[:1])


def test_lightgbm_labels_of_many_columns_among_numbers(rng):
    columns = {
        f"c{at}": pd.Categorical(rng.choice([f"{at}a", f"{at}b"], 99)) if at % 3 else rng.random(99)
        for at in range(40)
    }
    frame = pd.DataFrame(columns)
    source = lgb.LGBMRegressor(n_estimators=1, verbose=-1, n_jobs=1).fit(frame, frame["c0"])
    found = [getattr(feature, "categories", ()) for feature in wp.load(source).features]
    assert found == [(f"{at}a", f"{at}b") if at % 3 else () for at in range(40)]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("kind", [object, pl.String, pl.Categorical])
def test_none_as_a_native_category(kind, wrapped):
    labels, y = ["a", "b", None] * 40, [0, 0, 1] * 40
    X = pd.DataFrame({"c": labels}, dtype=object)
    X = X if kind is object else pl.DataFrame({"c": labels}, schema={"c": kind})
    source = ensemble.HistGradientBoostingClassifier(max_iter=20, categorical_features=["c"])
    if wrapped:
        source = pipeline.make_pipeline(preprocessing.FunctionTransformer(), source)
    explainer = wp.Explainer(source.fit(X, y), X)
    others = pd.DataFrame({"c": ["a", None, np.nan, "z"]}, dtype=object)
    for rows in (X, others):
        assert_array_equal(explainer.model.score(rows), source.decision_function(rows))
    assert source.predict(explainer.why_not(X[:1]).example) == [1]

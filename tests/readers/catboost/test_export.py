import json

import catboost as cb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import whyproof as wp
from whyproof.readers.catboost.hashed_labels import hash_of, label_with_hash

QUIET = {"iterations": 9, "depth": 2, "verbose": 0, "allow_writing_files": False}
RNG = np.random.default_rng(0)
X = pd.DataFrame({"n": RNG.normal(size=200), "c": RNG.choice(["red", "green", "blue"], 200)})
Y = (X["c"] == "red").to_numpy()


def one_hot(rows=X, y=Y, **options):
    return cb.CatBoostClassifier(one_hot_max_size=3, **QUIET, **options).fit(rows, y, [1])


def test_hashes_of_every_length_are_catboosts(tmp_path):
    labels = ["".join(RNG.choice([*"abcxyz01 "], length)) for length in range(200)]
    labels += ["é", "日本語", "ÿÿÿÿÿ", label_with_hash(0), label_with_hash(2**32 - 1)]
    pool = cb.Pool(pd.DataFrame({"n": 0.0, "c": labels}), cat_features=[1])
    one_hot().save_model(str(tmp_path / "model.json"), format="json", pool=pool)
    table = json.loads((tmp_path / "model.json").read_bytes())["features_info"]["cat_features_hash"]
    assert {entry["value"]: entry["hash"] for entry in table} == {x: hash_of(x) for x in labels}
    assert [hash_of(label) for label in labels[-2:]] == [0, 2**32 - 1]


def test_labels_come_from_data_or_are_stood_in_for():
    source = one_hot()
    assert wp.load(source, data=X).features[1].categories == ("blue", "green", "red")
    assert wp.load(source, data=X).notes == ()
    explainer, row = wp.Explainer(source), X[~Y].iloc[[0]]
    assert "hashes" in explainer.model.notes[0]
    assert_array_equal(explainer.model.predict(X), source.predict(X))
    assert source.predict(explainer.why_not(row).example) != source.predict(row)


@pytest.mark.parametrize("values", [Y, Y * 5000 - 1], ids=["bool", "int"])
def test_labels_that_are_not_text(values):
    rows = X.assign(c=values)
    source = one_hot(rows)
    for model in (wp.load(source), wp.load(source, data=rows)):
        assert_array_equal(model.predict(rows), source.predict(rows))
        as_text = rows.assign(c=rows["c"].astype(str))
        assert_array_equal(model.predict(as_text), source.predict(as_text))
    with pytest.raises(wp.WhyproofError, match=r"0\.5 is not a category"):
        model.predict([[0, 0.5]])


@pytest.mark.parametrize("y", [Y, Y * 1.5, Y * 7 - 3, np.where(Y, "yes", "no")])
def test_labels_threshold_scale_and_bias(y):
    source = one_hot(y=y)
    source.set_probability_threshold(0.9)
    source.set_scale_and_bias(0.3, [0.7])
    model = wp.load(source, data=X)
    assert model.classes == tuple(source.classes_)
    assert_array_equal(model.score(X), source.predict(X, prediction_type="RawFormulaVal"))
    assert_array_equal(model.predict(X), source.predict(X))


def test_tree_path_values_are_catboosts_own():
    rows = RNG.normal(size=(300, 3))
    source = cb.CatBoostRegressor(**{**QUIET, "depth": 3}).fit(rows, rows.prod(axis=1) + rows[:, 0])
    expected = source.get_feature_importance(cb.Pool(rows), type="ShapValues")
    np.testing.assert_allclose(
        wp.Explainer(source).attribute(rows).values, expected[:, :-1], 0, 1e-9
    )


def assert_reads_classes(source, rows, present):
    explainer = wp.Explainer(source)
    model, raw = explainer.model, source.predict(rows, prediction_type="RawFormulaVal")
    assert model.classes == tuple(source.classes_[present])
    assert_array_equal(model.predict(rows), source.predict(rows, prediction_type="Class").ravel())
    assert_array_equal(model.decision.raw(model.sums(model.encode(rows))), raw[:, present])
    expected = source.predict(rows, prediction_type="Probability")[:, present]
    np.testing.assert_allclose(
        model.decision.linked(model.sums(model.encode(rows))), expected, 1e-12
    )
    contrast = explainer.why_not(rows[0])
    assert source.predict(contrast.example, prediction_type="Class") == contrast.prediction
    return model


@pytest.mark.parametrize("loss", ["MultiClass", "MultiClassOneVsAll"])
@pytest.mark.parametrize(
    ("options", "labels", "present"),
    [
        ({"class_names": [*"dcab"]}, [*"abc"], [1, 2, 3]),
        ({"classes_count": 5}, [0, 2, 4], [0, 2, 4]),
        ({"classes_count": 3}, [0, 2, 2], [0, 2]),
    ],
)
def test_classes_that_are_absent_in_training(loss, options, labels, present):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    source = cb.CatBoostClassifier(loss_function=loss, **QUIET, **options)
    source.fit(rows, np.array(labels)[(rows > 0).sum(axis=1)])
    assert "predicts no other" in assert_reads_classes(source, rows, present).notes[0]


@pytest.mark.parametrize("first", ["MultiClass", "MultiClassOneVsAll"])
@pytest.mark.parametrize("second", ["MultiClass", "MultiClassOneVsAll"])
def test_a_sum_of_multiclass_models(first, second):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    y = np.array([*"abc"])[(rows > 0).sum(axis=1)]
    parts = [cb.CatBoostClassifier(loss_function=e, **QUIET).fit(rows, y) for e in (first, second)]
    assert assert_reads_classes(cb.sum_models(parts, [0.3, 0.7]), rows, [0, 1, 2]).notes == ()


@pytest.mark.parametrize("width", [1, 3])
def test_multi_label_models_and_their_sums_are_refused(width):
    rows = np.random.default_rng(0).normal(size=(99, width))
    source = cb.CatBoostClassifier(loss_function="MultiLogloss", **QUIET).fit(rows, 1 * (rows > 0))
    for each in (source, cb.sum_models([source, source])):
        with pytest.raises(wp.UnsupportedModel, match=r"MultiLogloss.*several outputs"):
            wp.load(each)

"""Each column type that a library trains on serves as data, as rows and as one row."""

from decimal import Decimal

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
from numpy.testing import assert_array_equal
from sklearn import compose, ensemble, impute, preprocessing, tree
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import whyproof as wp

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]parse:UserWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.integers(0, 4, 120), "b": RNG.integers(-1, 3, 120) * 1.0})
Y = ((X["a"] > 1) ^ (X["b"] == 0)).to_numpy(dtype=int)

XGBOOST = xgb.XGBClassifier(n_estimators=4, n_jobs=1)
TREE = tree.DecisionTreeClassifier(random_state=0)
SCALE_A = compose.make_column_transformer(
    (preprocessing.MaxAbsScaler(), ["a"]), remainder="passthrough"
)
SOURCES = {
    "tree": TREE,
    "xgboost": XGBOOST,
    "lightgbm": lgb.LGBMClassifier(n_estimators=9, min_child_samples=2, n_jobs=1, verbose=-1),
    "catboost": cb.CatBoostClassifier(4, depth=3, verbose=0, allow_writing_files=False),
    "scaler": make_pipeline(preprocessing.StandardScaler(with_mean=False), XGBOOST),
    "one scaled": make_pipeline(SCALE_A, XGBOOST),
    "imputer": make_pipeline(impute.SimpleImputer(), XGBOOST),
    "one-hot": make_pipeline(preprocessing.OneHotEncoder(), TREE),
}


def assert_explains(source, rows):
    expected, explainer = source.predict(rows).ravel(), wp.Explainer(source, rows)
    assert isinstance(explainer.model, wp.Model)
    for model in (wp.load(source), explainer.model):
        assert_array_equal(model.predict(rows), expected)
    for at in range(4):
        forms = [rows[at : at + 1], *([rows.iloc[at]] if hasattr(rows, "iloc") else [])]
        for row in forms:
            contrast = explainer.why_not(row)
            assert explainer.why(row).prediction == expected[at]
            assert source.predict(contrast.example) == contrast.prediction != expected[at]
    result = explainer.attribute(rows[:4])
    total = result.base_values + result.values.sum(axis=1)
    np.testing.assert_allclose(total, explainer.model.score(rows[:4]), atol=1e-5)


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("kind", ["int64", "uint8", "float32"])
@pytest.mark.parametrize("other", [float, pd.SparseDtype(float, 0)], ids=["mixed", "all sparse"])
def test_sparse_columns(name, kind, other):
    rows = X.astype({"a": pd.SparseDtype(kind, 0), "b": other})
    assert_explains(clone(SOURCES[name]).fit(rows, Y), rows)


def test_sparse_integers_keep_their_type_in_the_domain():
    rows = X.astype({"a": pd.SparseDtype("uint8", 0)})
    domain = wp.Explainer(clone(TREE).fit(rows, Y), rows).domain
    assert domain["a"] == "any whole number from 0 up to 255"


def test_sparse_integers_whose_gaps_are_missing():
    gaps = X["a"].where(X["a"] < 3).astype(pd.SparseDtype(float))
    rows = X.assign(a=gaps.astype(pd.SparseDtype(int, np.nan)))
    assert_explains(clone(SOURCES["lightgbm"]).fit(rows, Y), rows)


@pytest.mark.parametrize("kind", ["int64", "uint8"])
@pytest.mark.parametrize("name", ["xgboost", "passed on", "scaler"])
def test_gaps_in_sparse_integers_are_refused_where_xgboost_sees_them(name, kind):
    dense = X.assign(a=X["a"].where(X["a"] < 3))
    rows = dense.astype({"a": pd.SparseDtype(float)}).astype({"a": pd.SparseDtype(kind, np.nan)})
    passed_on = make_pipeline(preprocessing.FunctionTransformer(), XGBOOST)
    source = clone(SOURCES.get(name, passed_on)).fit(dense, Y)
    explainer, is_gap = wp.Explainer(source), dense["a"].isna().to_numpy()
    assert_array_equal(explainer.model.predict(rows[~is_gap]), source.predict(rows[~is_gap]))
    if name == "scaler":  # it makes floats of them
        assert_array_equal(explainer.model.predict(rows), source.predict(rows))
        return
    message = rf"column 'a', row {is_gap.argmax()}: .*Sparse\[{kind}, nan\].*astype\('float64'\)"
    for call in (explainer.model.predict, explainer.attribute, lambda X: wp.Explainer(source, X)):
        with pytest.raises(wp.WhyproofError, match=message):
            call(rows)
    remedied = rows.assign(a=rows["a"].astype("float64"))
    assert_array_equal(explainer.model.predict(remedied), source.predict(dense))
    assert_array_equal(source.predict(remedied), source.predict(dense))


def test_dense_rows_for_a_pipeline_that_makes_zeros_missing():
    rows = X.astype(pd.SparseDtype(float, 0))
    source = clone(SOURCES["scaler"]).fit(rows, Y)
    explainer, differs = wp.Explainer(source, rows), source.predict(X) != source.predict(rows)
    assert_array_equal(explainer.model.predict(X), source.predict(X))
    with pytest.raises(wp.WhyproofError, match="another effect as float64 than as Sparse"):
        explainer.why(X[differs][:1])


OTHER_TYPES = {
    "nullable": lambda: X.astype({"a": "UInt64"}),
    "arrow": lambda: X.astype({"a": "int8[pyarrow]"}),
    "half": lambda: X.astype({"a": "float16"}),
    "big-endian": lambda: np.asarray(X, dtype=">i4"),
    "decimal": lambda: X.assign(a=X["a"].map(Decimal)),
    "polars 128 bits": lambda: pl.from_pandas(X).cast({"a": pl.Int128}),
    "polars decimal": lambda: pl.from_pandas(X).cast({"a": pl.Decimal(5, 1)}),
}


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("name", ["tree", "one-hot"])
@pytest.mark.parametrize("kind", OTHER_TYPES)
def test_other_types(name, kind):
    rows = OTHER_TYPES[kind]()
    if (name, kind) == ("one-hot", "polars 128 bits"):  # the encoder cannot train on it
        source = clone(SOURCES[name]).fit(X, Y)
        assert_array_equal(wp.load(source).predict(rows), source.predict(X))
    else:
        assert_explains(clone(SOURCES[name]).fit(rows, Y), rows)


def test_a_lightgbm_booster_rounds_objects_and_its_estimator_does_not(tmp_path):
    frame = pd.DataFrame({"id": np.repeat([2**24, 2**24 + 1], 50), "f": [1, 1 + 1e-9] * 50})
    y = frame["id"] % 2 + 2 * (frame["f"] > 1)
    source = lgb.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1).fit(frame.to_numpy(), y)
    booster, objects = source.booster_, frame.astype(object).to_numpy()
    assert len(set(source.predict(objects))) == 4 > len(set(booster.predict(objects)))
    booster.save_model(tmp_path / "model.txt")
    gaps = [[2**24 + 1, None], [None, 1 + 1e-9]]
    unusual = objects.astype(np.longdouble), objects.astype(np.dtype(float).newbyteorder())
    for rows in (objects, objects.tolist(), gaps, np.array(gaps), *unusual):
        assert_array_equal(wp.load(source).predict(rows), source.predict(rows))
        for bare in (booster, tmp_path / "model.txt"):
            assert_array_equal(wp.load(bare).predict(rows), booster.predict(rows))
    assert wp.Explainer(booster, tolerance=0).why(objects[-1]).prediction == booster.predict(
        objects[-1:]
    )


LOW, HIGH = 2**60, 2**60 + 2**37  # neighbours in float32
#: It rounds to HIGH in one step. As a float64 it lies midway, and then rounds to LOW.
TWICE = LOW + 2**36 + 1
LARGE = {
    "tree": tree.DecisionTreeRegressor(),
    "xgboost": xgb.XGBRegressor(n_estimators=1),
    "catboost": cb.CatBoostRegressor(1, verbose=0, allow_writing_files=False),
    "pipeline": make_pipeline(preprocessing.FunctionTransformer(), tree.DecisionTreeRegressor()),
    "lightgbm": lgb.LGBMRegressor(n_estimators=1, verbose=-1, n_jobs=1),
    "histogram": ensemble.HistGradientBoostingRegressor(max_iter=1),
}


def fitted_on_large(name, sign=1):
    column = sign * np.repeat([LOW, HIGH], 50)
    return clone(LARGE[name]).fit(pd.DataFrame({"n": column}), np.repeat([0.0, 1.0], 50))


@pytest.mark.parametrize(
    ("name", "kind", "sign"),
    [
        *((name, kind, 1) for name in LARGE for kind in ("int64", "uint64", "Int64")),
        *((name, "int64", -1) for name in ("tree", "xgboost")),
    ],
)
def test_integers_beyond_float64_are_right_or_refused(name, kind, sign):
    source = fitted_on_large(name, sign)
    model = wp.load(source)
    values = [LOW, TWICE - 2, TWICE - 1, TWICE + 500, HIGH, TWICE + 2**38, TWICE]
    rows = pd.DataFrame({"n": pd.array([sign * value for value in values], dtype=kind)})
    assert_array_equal(model.predict(rows[:-1]), source.predict(rows[:-1]))
    assert_array_equal(model.predict(rows.astype(float)), source.predict(rows.astype(float)))
    if name in ("lightgbm", "histogram"):
        assert_array_equal(model.predict(rows), source.predict(rows))
    else:
        assert source.predict(rows)[-1] != source.predict(rows.astype(float))[-1]
        with pytest.raises(wp.WhyproofError, match=f"'n', row 6: {sign * TWICE} .* to float64"):
            model.predict(rows)


@pytest.mark.parametrize(
    "rows",
    [
        np.array([[TWICE]]),
        [[TWICE], [0.5]],
        [{"n": TWICE}, {"n": np.nan}],
        pa.table({"n": [TWICE, None]}),
        pl.DataFrame({"n": [TWICE, None]}),
    ],
    ids=["array", "lists", "records", "arrow", "polars"],
)
def test_no_container_hides_such_an_integer(rows):
    with pytest.raises(wp.WhyproofError, match=f"'n', row 0: {TWICE} "):
        wp.load(fitted_on_large("xgboost")).predict(rows)


def test_lightgbm_rounds_an_array_of_such_integers_once():
    booster, rows = fitted_on_large("lightgbm").booster_, np.array([[TWICE], [TWICE - 2], [LOW]])
    assert_array_equal(wp.load(booster).predict(rows), booster.predict(rows))


IDS = pd.DataFrame({"id": LOW + 1 + 1000 * X["a"], "b": X["b"]})
ONE_HOT_ID = compose.make_column_transformer(
    (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["id"]),
    (preprocessing.StandardScaler(), ["b"]),
)


@pytest.mark.parametrize("name", ["pipeline", "catboost"])
def test_large_labels_that_a_row_of_floats_has_rounded(name):
    source = make_pipeline(clone(ONE_HOT_ID), clone(TREE))
    if name == "catboost":
        source = SOURCES[name].copy().set_params(cat_features=["id"], one_hot_max_size=4)
    explainer = wp.Explainer(source.fit(IDS, Y), IDS)
    for rows in (IDS, IDS.astype({"b": "float32"})):
        assert_array_equal(explainer.model.predict(rows), source.predict(rows))
    assert source.predict(explainer.why_not(IDS[:1]).example) != source.predict(IDS[:1])
    with pytest.raises(wp.WhyproofError, match=r"column 'id', row 0: .* (is no|is not a) category"):
        explainer.why(IDS.iloc[0])


def test_large_labels_that_scikit_learn_has_rounded():
    rows = IDS.astype({"id": "Int64"})  # which its encoders read as float64
    source = make_pipeline(clone(ONE_HOT_ID), clone(TREE)).fit(rows, Y)
    assert_array_equal(wp.load(source).predict(rows.astype(float)), source.predict(rows))
    with pytest.raises(wp.WhyproofError, match=r"'id', row 0: .* as a float64 it equals"):
        wp.load(source).predict(rows)

"""Every form of input gives the same cells, and bad input names its column and row."""

import pickle
from decimal import Decimal
from functools import cache

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import ensemble

import whyproof as wp
from whyproof.model.features import NumericFeature
from whyproof.model.floats import floor32, last_rounding_to

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "real": np.where(RNG.random(200) < 0.2, np.nan, RNG.normal(size=200)),
        "whole": np.where(RNG.random(200) < 0.2, np.nan, RNG.integers(0, 5, 200)),
        "flag": RNG.random(200) < 0.5,
        "label": pd.Categorical(RNG.choice(np.array(["NA", "01", "b", None]), 200)),
    }
)
Y = X["real"].fillna(2) + X["whole"].fillna(-3) + X["flag"] + X["label"].cat.codes
RECORDS = X.astype(object).where(X.notna(), None).to_dict("records")


@cache
def mixed():
    source = xgb.XGBRegressor(n_estimators=9, enable_categorical=True).fit(X, Y)
    return wp.load(source), source.predict(X)


FORMS = {
    "reversed": lambda: X.iloc[:, ::-1],
    "extra columns": lambda: X.assign(id=[[1]] * 200, when=pd.Timestamp(0)),
    "nullable": lambda: X.astype({"label": object}).convert_dtypes(),
    "arrow types": lambda: X.astype({"label": object}).convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda: X.astype(object),
    "category of numbers": lambda: X.astype({"whole": "category"}),
    "sparse columns": lambda: X.astype({"real": pd.SparseDtype(float)}),
    "decimals": lambda: X.assign(whole=X["whole"].map(Decimal)),
    "unused category": lambda: X.assign(label=X["label"].cat.add_categories("z")),
    "polars": lambda: pl.DataFrame(RECORDS).with_columns(pl.col("whole").cast(pl.Int8)),
    "polars categorical": lambda: pl.DataFrame(RECORDS).cast({"label": pl.Categorical}),
    "arrow table": lambda: pa.Table.from_pandas(X.iloc[:, ::-1]),
    "records": lambda: RECORDS,
    "series": lambda: [row for _, row in X.iloc[:, ::-1].iterrows()],
    "structured": lambda: X.iloc[:, ::-1].to_records(),
    "lists": lambda: [list(record.values()) for record in RECORDS],
    "array": X.to_numpy,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [0, 1, 9, 200])
def test_forms_of_rows(form, count):
    model, expected = mixed()
    assert_array_equal(model.predict(FORMS[form]()[:count]), expected[:count])


def test_forms_of_one_row():
    model, expected = mixed()
    for at, named in enumerate(X.head(20).itertuples()):
        values, record = list(named)[1:], RECORDS[at]
        forms = [X.iloc[at], X.iloc[[at]], X.iloc[at, ::-1], record, [record], named, values]
        for row in [*forms, [values], X.to_numpy()[at], pl.DataFrame([record])]:
            assert model.predict(model.layout.row(row)) == [expected[at]]


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, sparse.lil_array, np.array])
def test_sparse_matrices(kind):
    dense = RNG.integers(0, 3, (200, 4))
    source = ensemble.RandomForestRegressor(2).fit(dense, dense.sum(axis=1))
    assert_array_equal(wp.load(source).predict(kind(dense)), source.predict(dense))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X.drop(columns="flag"), r"lacks the column\(s\) 'flag'"),
        (pd.concat([X, X["real"]], axis=1), "'real' more than once"),
        (np.zeros((2, 3)), "has 3 columns but the model takes 4"),
        ([[0, 0, 0, "b"], [0]], "row 1 of X has 1 columns"),
        ([0, 0, 0, "b"], "for one row pass"),
        ("rows.csv", "must be a frame"),
        (None, "must be a frame"),
        ([[0, 0, 0, "b"], [0, "two", 0, "b"]], "column 'whole', row 1: 'two' is not a number"),
        ([[0, 0, 0, "b"], [0, 0, 0, "z"]], "column 'label', row 1: 'z' is not a category"),
        ([[0, 0, 0, "b"], [0, 0, 0, ["b"]]], "column 'label', row 1: .* is not a label"),
        ([[0, 0, 0, "b"], [10**400, 0, 0, "b"]], "column 'real', row 1: .* too large"),
        (X.assign(real=pd.Timestamp(0).as_unit("ns")), "column 'real', row 0: .* not a number"),
        (X.assign(real=pd.Timedelta(1))[:1], "column 'real', row 0: .* not a number"),
        (X.assign(real=1j), "column 'real', row 0: .* not a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows(rows, message):
    with pytest.raises(wp.WhyproofError, match=message):
        mixed()[0].predict(rows)


@pytest.mark.parametrize("count", [2, 200])
@pytest.mark.parametrize(("value", "problem"), [(np.nan, "missing"), (1e39, "outside")])
def test_values_that_the_source_refuses(count, value, problem):
    rows = RNG.random((count, 2))
    model = wp.load(ensemble.GradientBoostingRegressor(n_estimators=1).fit(rows, rows[:, 0]))
    rows[1, 1] = value
    with pytest.raises(wp.WhyproofError, match=f"column 'x1', row 1: .*{problem}"):
        model.predict(rows)


def test_a_model_without_names_takes_those_of_its_data():
    frame = pd.DataFrame(RNG.random((99, 3)), columns=[*"abc"])
    source = lgb.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1).fit(
        frame.to_numpy(), frame["a"]
    )
    model, expected = wp.load(source, data=frame), source.booster_.predict(frame)
    assert model.feature_names == ("a", "b", "c")
    for rows in (frame.iloc[:, ::-1], frame.set_axis([*"xyz"], axis=1), frame.to_numpy()):
        assert_array_equal(model.predict(rows), expected)
    with pytest.raises(wp.WhyproofError, match="lacks the column"):
        model.predict(frame.set_axis([*"bad"], axis=1))


@pytest.mark.parametrize(
    "labels", [np.array([3, min(np.iinfo(kind).max, 2**63 - 1)], kind) for kind in "bBhHiIlL"]
)
def test_frames_keep_the_type_of_xgboosts_labels(labels):
    if labels.dtype.char in "HIL" and xgb.__version__.startswith(("3.1.", "3.2.")):
        pytest.skip("this XGBoost cannot train on wide unsigned labels")
    frame = pd.DataFrame({"c": pd.Categorical(labels.repeat(9))})
    source = xgb.XGBRegressor(enable_categorical=True).fit(frame, frame["c"].cat.codes)
    rows = wp.load(source).frame([labels.tolist()])
    assert_array_equal(source.predict(rows), source.predict(frame[::9]))


def test_a_pickled_model_predicts_the_same():
    model, expected = mixed()
    codes = X.assign(label=X["label"].cat.codes.replace(-1, np.nan)).to_numpy(dtype=float)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(codes), expected)


@given(st.sets(st.floats(allow_nan=False)), st.lists(st.floats(allow_nan=False)))
def test_a_number_lies_in_its_cell(cuts, numbers):
    numbers = [*numbers, *cuts]
    cells = NumericFeature("x", np.array(sorted(cuts))).encode(np.array(numbers))
    assert cells.tolist() == [1 + sum(cut < number for cut in cuts) for number in numbers]


@given(st.floats(allow_nan=False, max_value=1e308))
def test_float32_boundaries(number):
    with np.errstate(over="ignore"):
        single = np.float32(floor32([number])[0])
        assert float(single) <= number < float(np.nextafter(single, np.float32(np.inf)))
        last = last_rounding_to(single)
        assert np.float32(last) == single < np.float32(np.nextafter(last, np.inf))


@pytest.mark.parametrize("form", [pd.DataFrame, np.array])
def test_later_edits_of_data_do_not_reach_the_explainer(form):
    data = form(RNG.random((20, 2)))
    source = ensemble.RandomForestRegressor(2).fit(data, RNG.random(20))
    expected, explainer = source.predict(data).mean(), wp.Explainer(source, data)
    getattr(data, "iloc", data)[:, 0] = 0.0
    attribution = explainer.attribute([[0, 0]], reference=wp.Background())
    assert attribution.base_values[0] == pytest.approx(expected)


@pytest.mark.parametrize("row", [0, "first", None])
def test_a_position_is_no_row(row):
    with pytest.raises(wp.WhyproofError, match="pass the row's values"):
        mixed()[0].layout.row(row)

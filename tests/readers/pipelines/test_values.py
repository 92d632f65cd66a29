"""Types, containers, missing values and refused values on their way into a Pipeline."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp
from pipeline_zoo import NUMBERS, assert_same, by_type, conforming, edge_rows, final, fitted, loans
from whyproof.model import restating

TYPES = [
    {"income": "float32", "debt": "float32", "age": "float32"},
    {"income": "float32", "debt": "float32", "age": "int8"},
    {"income": "float32", "debt": "float32", "age": "int64"},
    {"income": "float32", "debt": "float16", "age": "bool"},
    {"income": "float16", "debt": "float16", "age": "float16"},
    {"income": "Float32", "debt": "Float32", "age": "Int16"},
    {"income": "object", "debt": "float32", "age": "uint8"},
]


@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, RobustScaler])
def test_arithmetic_follows_the_column_types(scaler, types):
    X, y = loans()
    X = X.assign(income=X.income / 100)
    source = fitted(X.astype(types), y, by_type(scaler(), OneHotEncoder()), final("xgboost"))
    narrow, wide = conforming(source, X.astype(types)), conforming(source, X, hint=False)
    assert_same(narrow, source, edge_rows(wide))
    assert_same(wide, source, edge_rows(narrow))


@pytest.mark.parametrize("encoded", [np.float32, np.int8, np.float64])
def test_the_type_of_an_encoder_decides_later_arithmetic(encoded):
    X, y = loans()
    X = X.astype({"income": "float32", "debt": "float32", "age": "int16"})
    steps = by_type("passthrough", OrdinalEncoder(dtype=encoded)), StandardScaler()
    conforming(fitted(X, y, *steps, final("histogram")), X)


def test_rows_for_which_the_cells_are_wrong_are_not_explained():
    X, y = loans()
    X = X[NUMBERS].astype("float32")
    source = fitted(X, y, StandardScaler(), final("xgboost"))
    model, refused = wp.load(source), 0
    for at in range(60):
        for read, row in [(model.layout.rows, X[at : at + 1]), (model.layout.row, X.iloc[at])]:
            try:
                cells = model.encode(read(row))
            except wp.BadValue as error:
                refused += "as float32 than as float64" in str(error)
            else:
                margin = source.predict(X[at : at + 1], output_margin=True)
                assert model.sums(cells)[0] == margin
    assert 0 < refused < 60
    assert len(wp.load(source, data=X).encode(X)) == len(X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_container(dtype):
    X, y = loans()
    X = X[NUMBERS].astype(dtype)
    source = fitted(X, y, StandardScaler(), final("xgboost"))
    tables = [X, X.to_numpy(), X.to_numpy().tolist(), pl.DataFrame(X.to_dict("series"))]
    for hint in tables:
        model = wp.load(source, data=hint)
        assert_same(model, source, edge_rows(model))
        assert len(model.encode(hint)) == len(X)
        for table in tables:
            assert_same(model, source, table.clone() if isinstance(table, pl.DataFrame) else table)


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "forest"])
@pytest.mark.parametrize(
    "step", [MaxAbsScaler(), SimpleImputer(), FunctionTransformer(), Binarizer()]
)
@pytest.mark.filterwarnings("ignore:Converting data to scipy")
def test_sparse_rows(step, kind):
    X, y = loans()
    X = sparse.csr_array(X[[*NUMBERS, "grade"]].to_numpy())
    X.data[::7] = 0  # stored zeros
    source = fitted(X, y, step, final(kind))
    model = wp.load(source)
    for table in (X, X.astype(np.float32), X.toarray()):
        assert_same(model, source, table)
    if kind == "xgboost" and isinstance(step, SimpleImputer | Binarizer):
        with pytest.raises(wp.BadValue, match="in a sparse matrix"):
            model.encode(X)
    else:
        np.testing.assert_array_equal(model.predict_cells(model.encode(X)), source.predict(X))


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_tiny_numbers_in_a_sparse_transform_for_lightgbm(zero_as_missing):
    X, y = loans()
    steps = by_type("passthrough", OneHotEncoder(), sparse_threshold=1)
    source = fitted(X, y, steps, final("lightgbm", zero_as_missing=zero_as_missing))
    tiny = float(np.float32(1e-35))
    debts = np.resize([-tiny, tiny, -tiny / 2, -2 * tiny, 0.0], len(X))
    assert_same(conforming(source, X), source, X.assign(debt=debts))


def test_an_integer_array_reaches_lightgbm_as_float32():
    X = pd.DataFrame({"code": 2**24 + np.arange(60) % 20})
    steps = make_column_transformer(("passthrough", ["code"]))
    source = fitted(X.astype(float), X.code % 4 < 2, steps, final("lightgbm"))
    assert (source.predict(X) != source.predict(X.astype(float))).any()
    for hint in (True, False):
        conforming(source, X, hint)


def test_a_weight_does_not_wrap_an_integer_around():
    X, y = loans()
    X = X[["age"]].astype("int8")
    steps = ColumnTransformer([("p", "passthrough", ["age"])], transformer_weights={"p": 3})
    source = fitted(X.astype(float), y, steps, final("forest"))
    assert_same(wp.load(source), source, X[X.age < 42])
    with pytest.raises(wp.BadValue, match="age"):
        wp.load(source).predict(X)


def spelled(X, gap):
    values = [gap if pd.isna(value) else value for value in X.purpose]
    return X.assign(purpose=pd.Series(values, dtype=object))


@pytest.mark.parametrize("trained_with", [None, np.nan])
@pytest.mark.parametrize("marker", ["no imputer", np.nan, pd.NA, None])
def test_none_is_not_nan(marker, trained_with):
    X, y = loans(gaps=True)
    imputer = SimpleImputer(missing_values=marker, strategy="constant", fill_value="home")
    first = "passthrough" if isinstance(marker, str) else imputer
    steps = by_type("passthrough", make_pipeline(first, OneHotEncoder(handle_unknown="ignore")))
    trained_with = None if marker is None else trained_with
    source = fitted(spelled(X, trained_with), y, steps, final("forest"))
    model = conforming(source, spelled(X, trained_with))
    for gap in [None] if marker is None else [None, np.nan]:
        assert_same(model, source, spelled(X, gap))
        again = model.frame([column.tolist() for _, column in spelled(X, gap).items()])
        np.testing.assert_array_equal(
            source.predict_proba(again), source.predict_proba(spelled(X, gap))
        )


def test_none_that_the_imputer_does_not_fill_is_refused():
    X, y = loans(gaps=True)
    labels = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    model = wp.load(fitted(X, y, by_type("passthrough", labels), final("forest")))
    with pytest.raises(wp.BadValue, match=r"'purpose'.*None is not a missing value.*use NaN"):
        model.predict(spelled(X, None))


def test_polars_nulls():
    X, y = loans(gaps=True)
    table = pl.DataFrame({name: spelled(X, None)[name].tolist() for name in X})
    source = fitted(table, y, by_type(StandardScaler(), OneHotEncoder()), final("forest"))
    np.testing.assert_array_equal(wp.load(source).score(table), source.predict_proba(table)[:, 1])


def test_a_pipeline_fitted_on_an_array_of_objects():
    X, y = loans(gaps=True)
    steps = make_column_transformer((OneHotEncoder(), [1, 3]), remainder=StandardScaler())
    source = fitted(X.to_numpy(), y, steps, final("forest"))
    conforming(source, X.to_numpy())
    np.testing.assert_array_equal(wp.load(source, data=X).predict(X), source.predict(X.to_numpy()))


def test_nullable_columns():
    X, y = loans(gaps=True)
    X = X.astype({"income": "Float64", "age": "Int64", "grade": "Int64", "purpose": "category"})
    X.loc[::9, ["age", "grade"]] = pd.NA
    source = fitted(X, y, by_type(SimpleImputer(), OneHotEncoder()), final("forest"))
    conforming(source, X)


def test_text_and_numbers_as_markers_of_missing():
    X, y = loans(gaps=True)
    X = X.fillna({"purpose": "?", "income": -1, "debt": -1})
    labels = make_pipeline(
        SimpleImputer(missing_values="?", strategy="most_frequent"), OneHotEncoder()
    )
    source = fitted(X, y, by_type(SimpleImputer(missing_values=-1), labels), final("forest"))
    model = conforming(source, X)
    assert "?" in model.features[1].categories
    assert not any(feature.accepts_missing for feature in model.features)


def test_sets_past_the_limit_are_refused(monkeypatch):
    X, y = loans()
    source = fitted(X[NUMBERS], y, SimpleImputer(missing_values=0), final("forest"))
    monkeypatch.setattr(restating, "MOST_WORDS", 1)
    with pytest.raises(wp.UnsupportedModel, match="fold into sets"):
        wp.load(source)


def test_only_the_absence_of_text_is_read():
    X, y = loans(gaps=True)
    steps = make_column_transformer((MissingIndicator(), ["purpose", "age"]))
    model = conforming(fitted(X, y, steps, final("forest")), X)
    assert [f.accepts_missing for f in model.features[1:3]] == [True, False]


def test_the_range_ends_where_a_step_begins_to_refuse():
    X, y = loans()
    source = fitted(X[NUMBERS] / 1000, y, StandardScaler(), final("forest"))
    model = wp.load(source)
    feature = model.features[2]
    for end, outwards in [(feature.lowest, -np.inf), (feature.highest, np.inf)]:
        assert_same(model, source, X[NUMBERS][:1].assign(debt=end))
        beyond = X[NUMBERS][:1].assign(debt=np.nextafter(end, outwards))
        with pytest.raises(ValueError, match="too large"), np.errstate(over="ignore"):
            source.predict(beyond)
        with pytest.raises(wp.BadValue, match="debt"):
            model.predict(beyond)


def test_nan_is_refused_in_a_sparse_transform_for_a_forest():
    X, y = loans()
    source = fitted(
        X, y, by_type("passthrough", OneHotEncoder(), sparse_threshold=1), final("forest")
    )
    with pytest.raises(ValueError, match="NaN"):
        source.predict(X.assign(age=np.nan))
    assert not wp.load(source).features[2].accepts_missing


def test_a_model_outlives_its_source_and_can_be_pickled():
    X, y = loans()
    X = X.astype({"income": "float32", "debt": "float32", "age": "int8"})
    source = fitted(X, y, by_type(StandardScaler(), OneHotEncoder()), final("forest"))
    model, expected = wp.load(source), source.predict_proba(X)[:, 1]
    source.fit(X[:50], y[:50])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).score(X), expected)
    assert model.predict(X[:0]).shape == (0,)


def test_names_come_from_data_for_a_pipeline_without_them():
    X, y = loans()
    X = X[NUMBERS].astype("float32")
    source = fitted(X.to_numpy(), y, StandardScaler(), final("xgboost"))
    model = wp.load(source, data=X)
    assert model.feature_names == tuple(NUMBERS)
    np.testing.assert_array_equal(model.predict(X[NUMBERS[::-1]]), source.predict(X.to_numpy()))


def test_a_label_whose_one_hot_column_a_later_step_refuses():
    rows = pd.DataFrame({"c": [*"abab"]})
    encoder = OneHotEncoder(categories=[[*"abz"]], sparse_output=False)
    source = make_pipeline(encoder, OrdinalEncoder(), DecisionTreeClassifier())
    model = wp.load(source.fit(rows, [0, 1, 0, 1]))
    assert model.features[0].categories == ("a", "b")
    for each in (source, model):
        with pytest.raises(ValueError, match=r"unknown categories|'z' is refused"):
            each.predict(pd.DataFrame({"c": ["z"]}))


def test_one_float32_row_is_refused_or_explained_as_the_pipeline_predicts_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(5, 2, size=(800, 3)).round(1), columns=list("abc"))
    y = X.a + X.b - X.c + rng.normal(size=800) > 5
    pipeline = make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0))
    explainer, narrow = wp.Explainer(pipeline.fit(X[:400], y[:400])), X[400:].astype("float32")
    outcomes = set()
    for at, prediction in enumerate(pipeline.predict(narrow)):
        for row in (narrow.iloc[at], narrow.iloc[[at]], narrow.to_numpy()[at]):
            try:
                outcomes.add(explainer.why(row).prediction == prediction)
            except wp.WhyproofError as error:
                outcomes.add("refused" if "as float32" in str(error) else error)
    assert outcomes == {True, "refused"}

"""Functions, power and quantile transformers, against the Pipeline's own predictions."""

import pickle
import random
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp
from pipeline_zoo import NUMBERS, assert_same, by_type, conforming, final, fitted, loans
from whyproof.readers.pipelines.folding import fold
from whyproof.readers.pipelines.formulas.crossings import crossings
from whyproof.readers.pipelines.formulas.operations import UNARY, Operation
from whyproof.readers.sklearn.wrappers import unwrap

SHIFT = 10


def shifted_logarithm(X, base=None):
    logarithm = np.log(X + SHIFT)
    return logarithm if base is None else logarithm / float(np.log(base))


def function(func, **options):
    return FunctionTransformer(func, **options)


STEPS = {
    "log1p": function(np.log1p),
    "sqrt": function(np.sqrt),
    "arcsinh": make_pipeline(function(np.arcsinh), StandardScaler()),
    "named": function(shifted_logarithm, kw_args={"base": 3}),
    "turning": function(lambda X: abs(X - 40) ** 0.3 * -2),
    "square": function(lambda X: np.square(X.astype(float) / 3)),
    "reciprocal": function(lambda X: 1 / (X + 20.5)),
    "saturating": function(lambda X: np.tanh(X / 2e4) + 2**-3),
    "exponential": make_pipeline(StandardScaler(), function(lambda X: 2.5**X)),
    "stepped": function(lambda X: np.round(np.cbrt(X), 1)),
    "flag": function(lambda X: (X > 0.1).astype(int)),
    "clip": function(partial(np.clip, a_min=-1.1, a_max=35000.3)),
    "filled": function(lambda X: np.log2(np.maximum(np.nan_to_num(X, nan=7), 0.5))),
    "methods": function(lambda X: X.fillna(0.3).abs().clip(upper=4e4).round(1)),
    "signed": function(lambda X: np.sign(X) * np.log1p(np.abs(X))),
    "yeo-johnson": PowerTransformer(),
    "box-cox": make_pipeline(function(lambda X: X + 9.5), PowerTransformer("box-cox")),
    "uniform": QuantileTransformer(n_quantiles=40),
    "normal": QuantileTransformer(n_quantiles=40, output_distribution="normal"),
}


def numbers(dtype="float64"):
    X, y = loans(gaps=True)
    return X[NUMBERS].assign(debt=X.debt + 0.05).astype({"income": dtype, "debt": dtype}), y


@pytest.mark.parametrize(("kind", "dtype"), [("lightgbm", "float64"), ("xgboost", "float32")])
@pytest.mark.parametrize("name", STEPS)
def test_each_formula(name, kind, dtype):
    X, y = numbers(dtype)
    if dtype == "float32":
        X = X.astype(dtype)
    source = fitted(X, y, clone(STEPS[name]), final(kind))
    model = conforming(source, X)
    assert model.is_tested.any()
    assert_same(pickle.loads(pickle.dumps(model)), source, X)


@pytest.mark.parametrize("name", ["log1p", "yeo-johnson", "normal"])
def test_every_float_near_a_cut(name):
    X, y = numbers()
    source = fitted(X, y, clone(STEPS[name]), final("lightgbm"))
    model = wp.load(source)
    for feature in model.features:
        near = (feature.cuts[:, None].view(np.int64) + np.arange(-150, 150)).view(float).ravel()
        near = near[np.isfinite(near)]
        rows = X.sample(len(near), replace=True, random_state=0).assign(**{feature.name: near})
        assert_same(model, source, rows)


def wobbling_logarithm(values):
    """Off by up to two units in the last place, as the bits of the input decide."""
    results = np.log(values)
    wobble = (values.view(f"i{values.itemsize}") % 5 - 2).astype(values.dtype)
    return results + wobble * np.spacing(results)


@pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")])
@pytest.mark.parametrize("sign", [1, -1])
def test_floats_that_break_the_order_get_cells_of_their_own(dtype, sign):
    operation = UNARY[np.log]._replace(function=lambda x: sign * wobbling_logarithm(x))
    for center in np.array([2981.0, 1e-9, 1e30], dtype=dtype):
        bits = center.view(f"i{dtype.itemsize}") + np.arange(-5000, 5000)
        values = bits.astype(f"i{dtype.itemsize}").view(dtype)
        cut = float(sign * np.log(center))
        is_left = operation.function(values) <= cut
        changes = values[:-1][is_left[1:] != is_left[:-1]]
        with np.errstate(all="ignore"):
            found = crossings(operation, np.array([cut]), dtype, dtype)
        assert len(changes) > 1
        assert found[(center / 2 < found) & (found < center * 2)].tolist() == changes.tolist()


def test_each_piece_between_breaks_is_searched():
    dtype = np.dtype(float)
    with np.errstate(all="ignore"):
        found = crossings(Operation(np.square, (0,)), np.array([4.0]), dtype, dtype)
    assert found[(abs(found) > 1) & (abs(found) < 9)].tolist() == [np.nextafter(-2, -3), 2]


@pytest.mark.parametrize("hint", [True, False])
def test_a_column_ranges_over_one_side_of_a_pole(hint):
    X, y = loans()
    X = X[["income", "age"]].astype(float)
    source = fitted(X, y, function(np.log1p), final("forest"))
    model = conforming(source, X, hint)
    assert [feature.lowest for feature in model.features] == [np.nextafter(-1, 0)] * 2
    with pytest.raises(wp.WhyproofError, match=r"'age'.*outside the model's range"):
        model.predict(X.assign(age=-1.0))
    source = fitted(-X, y, function(lambda X: 1 / X), final("forest"))
    assert all(feature.highest < 0 for feature in conforming(source, -X, hint).features)
    with pytest.raises(wp.UnsupportedModel, match=r"column 'age'.*clip the column"):
        wp.load(source, data=X.assign(age=X.age - 40.5))


def test_integers_that_wrap_around_are_not_taken_for_floats():
    X, y = loans()
    X = X[["age"]].astype("int8")
    source = fitted(X // 8, y, function(lambda X: X**2), final("forest"))
    model = conforming(source, X // 8)
    with pytest.raises(wp.WhyproofError, match="refuses this value as int8"):
        model.predict(X)


def test_bytes_and_truth_values_are_computed_in_half_precision():
    X, y = loans()
    X = X[["age"]].astype("int8").assign(flag=X.debt == 0)
    source = fitted(X, y, function(np.log1p), final("xgboost"))
    assert set(source[0].transform(X).dtypes) == {np.dtype("float16")}
    explainer = wp.Explainer(conforming(source, X), X)
    assert [explainer.why(X[at : at + 1]).prediction for at in range(9)] == [*source.predict(X[:9])]


def test_nullable_columns_keep_their_gaps():
    X, y = numbers("Float64")
    conforming(fitted(X, y, function(np.arcsinh), StandardScaler(), final("xgboost")), X)
    source = fitted(X, y, function(np.arcsinh), function(lambda X: X > 0.5), final("histogram"))
    assert source[:2].transform(X).isna().any(axis=None)
    with pytest.raises(wp.UnsupportedModel, match=r"as Float64.*astype\('float64'\)"):
        wp.load(source, data=X)


@pytest.mark.parametrize(
    ("func", "dtype"),
    [
        (lambda X: X.round(-1), object),
        (lambda X: np.maximum(X, 0.5), object),
        (lambda X: X.clip(upper=20.5), "int64[pyarrow]"),
        (lambda X: X**0.5, "int64[pyarrow]"),
        (lambda X: X + 0.1, "float32[pyarrow]"),
    ],
)
def test_types_in_which_pandas_computes_otherwise_are_refused(func, dtype):
    X = pd.DataFrame({"count": [*range(3000), np.nan]})
    rows = X.astype(dtype)
    assert not func(rows).astype(float).equals(func(X.astype(numpy_floats(dtype))).astype(float))
    source = fitted(X, X["count"] % 40 > 20, function(func), final("histogram"))
    model = conforming(source, X)
    with pytest.raises(wp.UnsupportedModel, match=r"astype\('float64'\)"):
        model.predict(rows)


def numpy_floats(dtype):
    return "float32" if "float32" in str(dtype) else "float64"


def test_arrows_numbers_are_read_where_they_compute_alike():
    X, y = numbers("float64[pyarrow]")
    steps = function(lambda X: X.clip(0, 4e4) / 3), function(np.log1p)
    conforming(fitted(X, y, *steps, final("histogram")), X)


def test_a_comparison_in_polars_is_refused_and_the_remedy_works():
    X, y = numbers()
    rows = pl.DataFrame({name: X[name].to_numpy(float) for name in X})
    source = fitted(X, y, function(lambda X: X > 0.5), final("histogram"))
    assert (source[0].transform(rows).to_numpy() != source[0].transform(X).to_numpy()).any()
    with pytest.raises(wp.UnsupportedModel, match=r"Polars.*to_numpy"):
        conforming(source, X).predict(rows)
    source = fitted(X, y, function(lambda X: X.to_numpy() > 0.5), final("histogram"))
    assert (conforming(source, X).predict(rows) == source.predict(rows)).all()


def test_a_function_that_parses_text_leaves_a_black_box():
    X, y = loans()
    X = X[["age"]].astype(str)
    source = fitted(X, y, function(lambda X: X.astype(float)), final("forest"))
    explainer = wp.Explainer(source, X[:9])
    assert explainer.attribute(X[:2]).values.shape == (2, 1)
    with pytest.raises(wp.UnsupportedModel, match="'age', which holds text"):
        explainer.why(X.iloc[0])


def test_sparse_matrices():
    X, y = loans()
    X = X.assign(debt=X.debt.abs())
    sparse = by_type("passthrough", OneHotEncoder(), sparse_threshold=1)
    for step in function(np.log1p), STEPS["uniform"], function(lambda X: X.toarray()):
        conforming(fitted(X, y, clone(sparse), clone(step), final("xgboost")), X)
    with pytest.raises(wp.UnsupportedModel, match=r"'functiontransformer'.*sparse matrix"):
        wp.load(fitted(X, y, sparse, function(lambda X: X / 3), final("xgboost")))


def test_a_rule_is_in_the_columns_own_units():
    X = pd.DataFrame({"income": np.arange(1000, 90000, 500)})
    y = X.income > 30000
    source = fitted(X, y, function(np.log), DecisionTreeClassifier())
    assert "income > 30248" in str(wp.Explainer(source, X).why(X.iloc[-1]))
    assert source.predict(pd.DataFrame({"income": [30248, 30249]})).tolist() == [False, True]


def overwriting(X):
    X += 1
    return X


def forgiving(X):
    try:
        return X - X[:1].to_numpy()
    except Exception:  # noqa: BLE001
        return X


@pytest.mark.parametrize(
    ("func", "reason"),
    [
        (lambda X: X[["income"]] / X[["age"]].to_numpy(), "ratio of two columns"),
        (lambda X: X - X.mean(), "uses 'mean'"),
        (lambda X: X * np.log1p(abs(X)), "combines two results"),
        (lambda X: X + np.random.default_rng(0).random(), "uses 'random'"),
        (lambda X: X + random.random(), "uses 'random'"),
        (lambda X: X * 2 if isinstance(X, pd.DataFrame) else X, "uses 'isinstance'"),
        (lambda X: X * [1, 2, 3], "list where a number is needed"),
        (np.sin, "uses 'sin'"),
        (overwriting, "overwrites its input"),
        (forgiving, "'forgiving' is more than a formula"),
    ],
)
def test_other_functions_are_refused_and_the_remedy_works(func, reason):
    X, y = numbers()
    source = fitted(X.copy(), y, function(func), final("lightgbm"))
    with pytest.raises(wp.UnsupportedModel, match=f"'functiontransformer'.*{reason}.*before the"):
        wp.load(source)
    computed = source[0].transform(X.copy())
    assert wp.Explainer(source[1], computed).why(computed.iloc[0]).features


def test_a_threshold_on_a_plateau_is_refused():
    X = pd.DataFrame({"x": [-30.0, -20.0, 1.0] * 30})
    source = fitted(X, X.x < -25, function(np.expm1), final("lightgbm"))
    with pytest.raises(wp.UnsupportedModel, match=r"'functiontransformer'.*column 'x'.*so flat"):
        wp.load(source)


@pytest.mark.parametrize("name", ["arcsinh", "turning", "yeo-johnson", "box-cox", "normal"])
def test_a_linear_model_on_a_curve(name):
    X, y = loans()
    X = X[NUMBERS].astype(float)
    source = fitted(X, y, clone(STEPS[name]), StandardScaler(), LogisticRegression())
    limits = {"income": (24000, 36000), "age": (35, 50), "debt": (-1, 1)}
    explainer, draws = wp.Explainer(source, X, domain=limits), np.random.default_rng(0)
    np.testing.assert_allclose(explainer.model.score(X), source.decision_function(X), atol=1e-12)
    assert sum(len(feature.cuts) for feature in explainer.model.features) < 30
    freed = 0
    for at in range(12):
        reason = explainer.why(X.iloc[at])
        free = {n: draws.uniform(*limits[n], 500) for n in X if n not in reason.features}
        assert (source.predict(X.iloc[[at] * 500].assign(**free)) == reason.prediction).all()
        freed += len(free)
        if contrast := explainer.why_not(X.iloc[at]):
            assert source.predict(contrast.example)[0] != reason.prediction
    assert freed > 5


def test_a_linear_models_margin_covers_the_disorder_of_its_curves(monkeypatch):
    monkeypatch.setitem(UNARY, np.log, UNARY[np.log]._replace(function=wobbling_logarithm))
    X = pd.DataFrame({"x": np.linspace(1e6, 1e6 + 1, 50)})
    steps = function(np.log), StandardScaler(), LogisticRegression()
    source = fitted(X, X.index > 20, *steps)
    model = fold(unwrap(source), None, None)
    scores = model.score((np.array([1e6 + 0.4]).view(int) + np.arange(9000)).view(float)[:, None])
    disorder = (np.maximum.accumulate(scores) - scores).max()
    assert 1e-9 < disorder < model.terms.error(0.0) < 1e-5


def test_a_linear_model_on_two_curves_in_a_row_is_refused():
    X, y = loans()
    source = fitted(X[["age"]], y, function(np.log), PowerTransformer(), LogisticRegression())
    with pytest.raises(wp.UnsupportedModel, match=r"'age'.*keep one of the two"):
        wp.load(source)

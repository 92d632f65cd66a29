"""Every step that is folded, against the Pipeline's own predictions."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)

import whyproof as wp
from pipeline_zoo import (
    FINALS,
    LABELS,
    NUMBERS,
    assert_same,
    by_type,
    conforming,
    final,
    fitted,
    loans,
)

NUMERIC_STEPS = [
    StandardScaler(),
    StandardScaler(with_mean=False),
    make_pipeline(StandardScaler(with_std=False), MaxAbsScaler(copy=False)),
    MinMaxScaler((-3, 0.1), clip=True),
    MaxAbsScaler(),
    RobustScaler(unit_variance=True),
    RobustScaler(with_centering=False),
    SimpleImputer(strategy="median", add_indicator=True),
    SimpleImputer(strategy="constant", fill_value=0),
    make_pipeline(SimpleImputer(), SimpleImputer(missing_values=0, add_indicator=True)),
    make_pipeline(SimpleImputer(), StandardScaler(), Binarizer(threshold=0.1)),
    make_pipeline(SimpleImputer(), KBinsDiscretizer(4, encode="ordinal", dtype=np.float32)),
    make_pipeline(SimpleImputer(), KBinsDiscretizer(5, strategy="uniform")),
    make_pipeline(SimpleImputer(), KBinsDiscretizer(3, encode="onehot-dense")),
    make_pipeline(SimpleImputer(), Binarizer(), OneHotEncoder(handle_unknown="ignore")),
    make_union(StandardScaler(), MissingIndicator(), "passthrough"),
    make_pipeline(SimpleImputer(), SelectKBest(k=2), MinMaxScaler()),
    make_pipeline(SimpleImputer(), RFE(final("forest"), n_features_to_select=2)),
    SelectFromModel(final("forest")),
    VarianceThreshold(10),
    FunctionTransformer(),
]
ENCODERS = [
    OneHotEncoder(),
    OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.uint8),
    OneHotEncoder(drop="first", handle_unknown="ignore"),
    OneHotEncoder(drop=["home", 2]),
    OneHotEncoder(min_frequency=25, handle_unknown="infrequent_if_exist"),
    OneHotEncoder(max_categories=2, drop="if_binary", handle_unknown="warn"),
    OneHotEncoder(categories=[["home", "car", "moon"], [1, 3]], handle_unknown="ignore"),
    OrdinalEncoder(),
    OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan),
    OrdinalEncoder(
        handle_unknown="use_encoded_value",
        unknown_value=-1,
        encoded_missing_value=-2,
        min_frequency=25,
        dtype=np.int8,
    ),
    TargetEncoder(),
    make_pipeline(TargetEncoder(), StandardScaler()),
    make_pipeline(SimpleImputer(strategy="most_frequent", add_indicator=True), OneHotEncoder()),
    make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(), MaxAbsScaler()),
    make_pipeline(OrdinalEncoder(), SimpleImputer(), OneHotEncoder()),
    make_pipeline(OneHotEncoder(), SelectKBest(k=4)),
]


@pytest.mark.parametrize("kind", ["forest", "xgboost"])
@pytest.mark.parametrize("step", NUMERIC_STEPS)
def test_numeric_steps(step, kind):
    X, y = loans(gaps=True)
    threshold = float(kind == "xgboost")
    steps = by_type(sklearn.clone(step), OneHotEncoder(), sparse_threshold=threshold)
    conforming(fitted(X, y, steps, final(kind)), X)


@pytest.mark.parametrize("kind", ["histogram", "xgboost"])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_encoders(encoder, kind):
    X, y = loans(gaps=True)
    steps = by_type("passthrough", encoder, sparse_threshold=float(kind == "xgboost"))
    model = conforming(fitted(X, y, steps, final(kind)), X, hint=kind == "xgboost")
    assert model.feature_names == tuple(X.columns)
    assert {"car", "home"} <= set(model.features[1].categories)


@pytest.mark.parametrize("threshold", [0, 1])
@pytest.mark.parametrize("kind", FINALS)
def test_each_estimator_dense_and_sparse(kind, threshold):
    X, y = loans(gaps=True)
    numeric = make_pipeline(SimpleImputer(), MaxAbsScaler())
    sparse = threshold if kind != "histogram" else 0
    steps = by_type(numeric, OneHotEncoder(handle_unknown="ignore"), sparse_threshold=sparse)
    conforming(fitted(X, y, steps, final(kind)), X)


def test_regression_and_several_classes_with_a_target_encoder():
    X, y = loans()
    steps = by_type(StandardScaler(), TargetEncoder())
    conforming(fitted(X, y + X.age / 9, steps, RandomForestRegressor(3, random_state=0)), X)
    names = np.array(["low", "mid", "high"])[y + (X.grade > 1)]
    assert conforming(fitted(X, names, steps, final("forest")), X).classes == ("high", "low", "mid")


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_nesting_remainder_selectors_weights_and_output(output):
    X, y = loans()
    inner = make_column_transformer((MinMaxScaler(), [0]), remainder=RobustScaler())
    union = FeatureUnion(
        [("a", inner), ("b", "drop"), ("c", Binarizer())], transformer_weights={"a": -0.3}
    )
    first = ColumnTransformer(
        [
            ("text", OneHotEncoder(sparse_output=False), make_column_selector(pattern="purpose")),
            ("union", union, make_column_selector(dtype_include=float)),
            ("nothing", StandardScaler(), []),
            ("slice", "passthrough", slice(2, 3)),
        ],
        remainder="passthrough",
        transformer_weights={"text": 2, "slice": 3},
    )
    steps = Pipeline([("first", first), ("skip", "passthrough"), ("scale", StandardScaler())])
    steps.set_output(transform=output)
    X = X.astype({"purpose": object})
    conforming(fitted(X, y, steps, make_pipeline(MaxAbsScaler(), final("forest"))), X)


def test_global_pandas_output():
    X, y = loans()
    X = X.astype({"income": np.float32})
    second = make_column_transformer((StandardScaler(), [0]), remainder="passthrough")
    with sklearn.config_context(transform_output="pandas"):
        conforming(
            fitted(X, y, by_type("passthrough", OrdinalEncoder()), second, final("xgboost")), X
        )


@pytest.mark.parametrize("unknown", ["error", "ignore"])
def test_a_column_in_several_branches_is_one_feature(unknown):
    X, y = loans()
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown=unknown), ["grade", "purpose"]),
        (StandardScaler(), ["grade", "age"]),
        (KBinsDiscretizer(3), ["age"]),
        (TargetEncoder(), ["purpose"]),
    )
    source = fitted(X, y, steps, final("forest"))
    model = conforming(source, X)
    if unknown == "ignore":
        assert_same(model, source, X.assign(grade=X.grade + 0.75))


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("kind", ["histogram", "lightgbm", "xgboost", "catboost"])
def test_codes_that_the_estimator_takes_as_categories(kind, output):
    X, y = loans(gaps=kind != "catboost")
    code = {"dtype": int} if kind == "catboost" else {}
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, **code)
    steps = make_column_transformer((encoder, LABELS), (StandardScaler(), NUMBERS))
    options = {
        "histogram": {"categorical_features": [0, 1]},
        "lightgbm": {"categorical_column": [0, 1]},
        "xgboost": {"feature_types": list("ccqqq"), "enable_categorical": True},
        "catboost": {"cat_features": [0, 1], "one_hot_max_size": 9},
    }
    if kind == "catboost" and output == "default":
        steps = make_column_transformer((encoder, LABELS))
    source = fitted(X, y, steps.set_output(transform=output), final(kind, **options[kind]))
    for hint in (True, False):
        assert "boat" in conforming(source, X, hint).features[1].categories


@pytest.mark.parametrize("kind", ["histogram", "lightgbm", "xgboost", "catboost"])
def test_category_columns_that_pass_through(kind):
    X, y = loans(gaps=kind != "catboost")
    X = X.astype({"purpose": "category", "grade": "category"})
    steps = by_type(StandardScaler(), "passthrough").set_output(transform="pandas")
    options = {
        "xgboost": {"enable_categorical": True},
        "catboost": {"cat_features": [3, 4], "one_hot_max_size": 9},
    }
    model = conforming(fitted(X, y, steps, final(kind, **options.get(kind, {}))), X)
    assert "car" in model.features[1].categories


def test_imputed_text_for_catboost():
    X, y = loans(gaps=True)
    X["grade"] = X.grade.astype(str)
    steps = by_type("passthrough", SimpleImputer(strategy="constant", fill_value="none"))
    source = fitted(X, y, steps, final("catboost", cat_features=[3, 4], one_hot_max_size=9))
    assert_same(conforming(source, X), source, X.assign(grade=X.grade.astype(int).astype(object)))


def test_a_fraction_that_lightgbm_takes_for_a_code():
    X, y = loans()
    X = X.drop(columns="purpose")
    source = fitted(X, y, SimpleImputer(), final("lightgbm", categorical_column=[2]))
    assert_same(conforming(source, X), source, X.assign(grade=X.grade + 0.5))


def test_arrays_frozen_steps_and_an_empty_column():
    X, y = loans(gaps=True)
    X = X[NUMBERS].assign(empty=np.nan).to_numpy()
    scaler = FrozenEstimator(fitted(X, y, StandardScaler())[0])
    for keep in (True, False):
        source = fitted(X, y, scaler, SimpleImputer(keep_empty_features=keep), final("boosting"))
        assert conforming(source, X).feature_names == ("x0", "x1", "x2", "x3")


@pytest.mark.parametrize("unknown", ["error", "ignore"])
def test_an_encoded_column_that_is_always_missing(unknown):
    X, y = loans()
    X["grade"] = np.nan
    steps = by_type("passthrough", OneHotEncoder(handle_unknown=unknown))
    source = fitted(X, y, steps, final("forest"))
    conforming(source, X)
    contrast = wp.Explainer(source, X).why_not(X.iloc[0])
    assert source.predict(contrast.example) == contrast.prediction


def test_dates_and_truth_values_as_categories():
    X, y = loans()
    X["purpose"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(X.purpose.str.len(), "D")
    X["grade"] = X.grade % 2 == 1
    model = conforming(fitted(X, y, by_type("passthrough", OneHotEncoder()), final("forest")), X)
    assert model.features[3].categories == (False, True)


class Doubling(StandardScaler):
    def transform(self, X, copy=None):
        return 2 * super().transform(X)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (PCA(2), "'columntransformer__pca' \\(PCA\\)"),
        (KNNImputer(), "KNNImputer"),
        (SplineTransformer(), "SplineTransformer"),
        (FunctionTransformer(np.cos), "FunctionTransformer.*'cos'"),
        (Doubling(), "Doubling"),
    ],
)
def test_other_steps_are_refused_by_name(step, words):
    X, y = loans()
    with pytest.raises(wp.UnsupportedModel, match=words):
        wp.load(fitted(X, y, by_type(step, OneHotEncoder()), final("forest")))


def test_a_step_in_place_is_refused_only_where_another_branch_could_see_it():
    X, y = loans()
    in_place = StandardScaler(copy=False)
    conforming(fitted(X.copy(), y, by_type(in_place, OneHotEncoder()), final("forest")), X)
    source = fitted(X[NUMBERS].copy(), y, make_union("passthrough", in_place), final("forest"))
    with pytest.raises(wp.UnsupportedModel, match="'standardscaler' has copy=False"):
        wp.load(source)


def test_a_hole_in_a_numeric_column_is_refused():
    X, y = loans()
    X["age"] = np.where(X.age > 40, 90, X.age)
    bins = KBinsDiscretizer(5, encode="ordinal", strategy="uniform")
    source = fitted(X[["age"]], y, bins, OneHotEncoder(), final("forest"))
    with pytest.raises(wp.UnsupportedModel, match="midst of column 'age'"):
        wp.load(source)


def test_a_scaled_number_as_a_category_is_refused():
    X, y = loans()
    source = fitted(X[["age"]], y, MinMaxScaler((0, 9)), final("lightgbm", categorical_column=[0]))
    with pytest.raises(wp.UnsupportedModel, match="column 'age' as a number"):
        wp.load(source)


def random_steps(random):
    def pick(steps):
        return sklearn.clone(steps[random.integers(len(steps))])

    def some(names):
        return random.choice(names, random.integers(1, len(names) + 1), replace=False).tolist()

    branches = [(f"n{at}", pick(NUMERIC_STEPS), some(NUMBERS)) for at in range(2)]
    branches += [("e", pick(ENCODERS), LABELS), ("p", "passthrough", some([*NUMBERS, "grade"]))]
    weights = {"n0": random.choice([1.0, -2.0, 0.1, 0.0]).item()}
    first = ColumnTransformer(
        branches, sparse_threshold=float(random.integers(2)), transformer_weights=weights
    )
    later = [MaxAbsScaler(), StandardScaler(with_mean=False), VarianceThreshold()]
    later += [SimpleImputer(strategy="constant", fill_value=0, add_indicator=True)]
    return [first, *(pick(later) for _ in range(random.integers(3)))]


def random_pipeline(seed):
    """The first random Pipeline of this seed that scikit-learn can fit, with its rows."""
    random = np.random.default_rng(seed)
    while True:
        X, y = loans(seed, 150, gaps=random.random() < 0.7)
        if random.random() < 0.4:
            X = X.astype({"income": "float32", "debt": "float32", "age": "int8", "grade": "int8"})
        try:
            return fitted(X, y, *random_steps(random), final(random.choice(FINALS[:5]))), X
        except (ValueError, TypeError):
            continue


@pytest.mark.parametrize("seed", [*range(15), 41, 42, 56, 265])
def test_random_pipelines(seed):
    source, X = random_pipeline(seed)
    model = conforming(source, X, hint=seed % 3 > 0)
    for name, value in [(name, np.nan) for name in X] + [("purpose", "unseen"), ("debt", np.inf)]:
        row = X[:1].astype({"purpose": object}).assign(**{name: value})
        row = row.astype({"purpose": object})
        try:
            with warnings.catch_warnings(action="ignore"):
                source.predict(row.copy())
        except ValueError:
            with pytest.raises(wp.WhyproofError, match=name):
                model.predict(row)
        else:
            assert_same(model, source, row)

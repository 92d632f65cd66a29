"""The steps of feature-engine, against the Pipeline's own predictions."""

import numpy as np
import pytest
from feature_engine import (
    creation,
    discretisation,
    encoding,
    imputation,
    outliers,
    preprocessing,
    scaling,
    selection,
    transformation,
)
from feature_engine.pipeline import make_pipeline
from feature_engine.wrappers import SklearnTransformerWrapper
from sklearn import clone
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyproof as wp
from pipeline_zoo import LABELS, NUMBERS, assert_same, conforming, final, fitted, loans

BOTH = {"variables": LABELS, "ignore_format": True}
SMALL_TREE = {"regression": False, "scoring": "accuracy", "param_grid": {"max_depth": [3]}}
ON_LABELS = [
    [encoding.CountFrequencyEncoder(**BOTH, unseen="encode")],
    [encoding.DecisionTreeEncoder(**BOTH, **SMALL_TREE)],
    [encoding.MeanEncoder(**BOTH, unseen="raise")],
    [encoding.OneHotEncoder(**BOTH)],
    [encoding.OneHotEncoder(**BOTH, top_categories=2)],
    [encoding.OrdinalEncoder(**BOTH, missing_values="ignore")],
    [encoding.RareLabelEncoder(0.1, 2), encoding.WoEEncoder()],
    [SklearnTransformerWrapper(OneHotEncoder(sparse_output=False), LABELS)],
    [selection.DropFeatures(["purpose"]), preprocessing.MatchVariables(verbose=False)],
]
ON_NUMBERS = [
    [discretisation.EqualFrequencyDiscretiser(q=5)],
    [discretisation.EqualWidthDiscretiser(bins=6, return_object=True), encoding.MeanEncoder()],
    [discretisation.GeometricWidthDiscretiser(return_boundaries=True), encoding.OneHotEncoder()],
    [discretisation.ArbitraryDiscretiser({"age": [18, 30, 50.5, 80]}, errors="raise")],
    [discretisation.DecisionTreeDiscretiser(**SMALL_TREE)],
    [discretisation.DecisionTreeDiscretiser(bin_output="bin_number", precision=2, **SMALL_TREE)],
    [outliers.Winsorizer("quantiles", tail="both", fold=0.15, add_indicators=True)],
    [outliers.ArbitraryOutlierCapper({"age": 50}, {"debt": -0.7}), StandardScaler()],
    [transformation.LogTransformer(["income"]), transformation.LogCpTransformer(["debt"], "10")],
    [transformation.PowerTransformer(["income", "age"], exp=0.3)],
    [transformation.ReciprocalTransformer(["age"]), transformation.ArcsinTransformer(["age"])],
    [transformation.ArcSinhTransformer(loc=1, scale=3), scaling.MeanNormalizationScaler()],
    [transformation.BoxCoxTransformer(["income"]), transformation.YeoJohnsonTransformer()],
    [
        SklearnTransformerWrapper(StandardScaler(), ["debt"]),
        selection.DropConstantFeatures(tol=0.3),
    ],
]


def name_of(steps):
    return type(steps[0]).__name__


@pytest.mark.parametrize("steps", ON_LABELS, ids=name_of)
def test_steps_on_labels(steps):
    X, y = loans()
    conforming(fitted(X, y, *map(clone, steps), final("xgboost")), X)


@pytest.mark.parametrize("steps", ON_NUMBERS, ids=name_of)
def test_steps_on_numbers(steps):
    X, y = loans()
    conforming(fitted(X[NUMBERS], y, *map(clone, steps), final("histogram")), X[NUMBERS])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_imputers_and_cappers_in_its_own_pipeline(dtype):
    X, y = loans(gaps=True)
    X = X.astype({"income": dtype, "debt": dtype})
    source = make_pipeline(
        imputation.AddMissingIndicator(),
        imputation.EndTailImputer(variables=["income"]),
        imputation.ArbitraryNumberImputer(0.3, ["debt"]),
        imputation.MeanMedianImputer(variables=["age"]),
        imputation.CategoricalImputer(),
        outliers.Winsorizer("iqr", tail="both", fold=0.3, variables=["income", "debt"]),
        encoding.OrdinalEncoder(),
        final("xgboost"),
    ).fit(X, y)
    model = conforming(source, X)
    assert_same(model, source, X.assign(purpose=X.purpose.astype(object).where(X.age > 30, None)))


def test_categories_go_to_the_estimator():
    X, y = loans()
    model = conforming(fitted(X, y, preprocessing.MatchCategories(), final("lightgbm")), X)
    assert model.is_tested[1]


@pytest.mark.parametrize("hint", [True, False])
def test_labels_that_a_step_has_not_kept_stay_in_the_domain(hint):
    X, _ = loans()
    X = X[["purpose", "age"]].assign(sex=np.where(X.grade > 1, "f", "m"))
    X.loc[7, "purpose"] = "Ada's boat"
    encoders = encoding.RareLabelEncoder(0.1, 2), encoding.OneHotEncoder(drop_last_binary=True)
    source = fitted(X, X.sex == "f", *encoders, final("xgboost"))
    explainer = wp.Explainer(source, X if hint else None)
    purposes, _, sexes = (getattr(each, "categories", ()) for each in explainer.model.features)
    named = {"boat", "zoo"} if hint else set()
    assert set(purposes) == {"car", "education", "home", "any other label"} | named
    assert set(sexes) == {"f", "m", *(() if hint else ["any other label"])}
    for at in range(6):
        assert explainer.why(X.iloc[at]).features == ("sex",)
        assert source.predict(explainer.why_not(X.iloc[at]).example) != (X.sex[at] == "f")


def test_a_gap_that_fares_otherwise_in_a_nullable_column_is_refused():
    X, y = loans()
    X = X[["grade"]].astype("Int64").mask(X.age > 60)
    rare = encoding.RareLabelEncoder(0.01, 1, None, -1, missing_values="ignore", ignore_format=True)
    source = fitted(X, y, rare, final("xgboost"))
    assert source[0].transform(X).notna().all(axis=None)
    with pytest.raises(wp.WhyproofError, match=r"<NA> is not a missing value.*use NaN"):
        wp.load(source, data=X).predict(X)
    conforming(source, X.astype(float))


def test_narrow_integers_are_refused_where_pandas_may_widen_them():
    X, y = loans()
    X = X[["age"]].astype("int8")
    source = fitted(X, y, outliers.Winsorizer(fold=1), final("forest"))
    with pytest.raises(wp.UnsupportedModel, match=r"as int8.*astype\('float64'\)"):
        wp.load(source, data=X)
    conforming(source, X.astype("float64"))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (creation.RelativeFeatures(["income"], ["age"], ["div"]), "several columns"),
        (creation.CyclicalFeatures(), "not a step that whyproof can fold"),
        (imputation.RandomSampleImputer(), "at random"),
        (outliers.OutlierTrimmer(fold=9), "drops rows"),
    ],
)
def test_what_is_refused(step, reason):
    X, y = loans()
    with pytest.raises(wp.UnsupportedModel, match=f"{type(step).__name__}.*{reason}"):
        wp.load(fitted(X[NUMBERS], y, step, final("forest")))

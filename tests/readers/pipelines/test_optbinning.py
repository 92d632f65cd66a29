"""optbinning's `BinningProcess`, against the Pipeline's own predictions."""

import numpy as np
import pytest
from optbinning import BinningProcess, OptimalPWBinning
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import whyproof as wp
from pipeline_zoo import NUMBERS, assert_same, conforming, final, fitted, loans


def process(names, **options):
    return BinningProcess(list(names), max_n_prebins=6, **options)


def with_special_codes():
    X, y = loans(gaps=True)
    X.loc[::9, "age"], X.loc[1::13, "age"], y[::9] = -9, -8, 1
    return X, y


EMPIRICAL = {"metric_special": "empirical", "metric_missing": "empirical"}


@pytest.mark.parametrize(
    "options",
    [
        {"categorical_variables": ["grade"]},
        {"special_codes": [-9, -8], "binning_transform_params": {"age": EMPIRICAL}},
        {
            "special_codes": {"no file": -9, "other": [-8, 0]},
            "binning_transform_params": {"age": EMPIRICAL, "debt": {"metric": "indices"}},
            "binning_fit_params": {"purpose": {"cat_cutoff": 0.1, "cat_unknown": 0.7}},
        },
        {"selection_criteria": {"iv": {"strategy": "highest", "top": 3}}},
    ],
)
def test_bins_special_codes_and_selection(options):
    X, y = with_special_codes()
    source = fitted(X, y, process(X.columns, **options), final("xgboost"))
    model = conforming(source, X)
    assert model.feature_names == tuple(X)
    assert model.is_dropped.sum() == 2 * ("selection_criteria" in options)
    if not model.is_dropped[1]:
        assert set(model.features[1].categories) == {"car", "education", "home", "boat", "zoo"}
    near_codes = np.nextafter([-9.0, -9.0, -8.0, -8.0], [-10, 0, -10, 0])
    assert_same(model, source, X[:4].assign(age=near_codes))
    assert_same(model, source, X.astype({"income": "float32", "purpose": "category"}))


def test_variables_are_found_by_name_in_a_frame_and_by_position_in_an_array():
    X, y = loans(gaps=True)
    reordered = make_column_transformer((process(NUMBERS[::-1]), NUMBERS))
    conforming(fitted(X, y, reordered, final("forest")), X)
    X = X[NUMBERS]
    conforming(fitted(X, y, SimpleImputer(), process(NUMBERS[::-1]), final("forest")), X)
    as_frame = SimpleImputer().set_output(transform="pandas")
    conforming(fitted(X, y, as_frame, process(NUMBERS[::-1]), final("forest")), X)


def test_other_targets_and_bins_as_text():
    X, y = loans()
    target = y + X.age / 9
    conforming(fitted(X, target, process(X.columns), DecisionTreeRegressor(random_state=0)), X)
    X = X[NUMBERS]
    conforming(fitted(X, y + (X.age > 50), process(NUMBERS), final("forest")), X)
    as_text = process(NUMBERS, binning_transform_params={n: {"metric": "bins"} for n in NUMBERS})
    conforming(fitted(X, y, as_text, OneHotEncoder(handle_unknown="ignore"), final("forest")), X)


def test_what_is_refused():
    X, y = loans()
    X = X[NUMBERS]
    with pytest.raises(wp.WhyproofError, match="'binningprocess' is not fitted"):
        wp.load(make_pipeline(process(NUMBERS), final("forest").fit(X, y)))
    source = fitted(X, y, process(NUMBERS), final("forest"))
    source[0].update_binned_variable("age", OptimalPWBinning("age").fit(X.age, y))
    with pytest.raises(wp.UnsupportedModel, match="'age' by a OptimalPWBinning"):
        wp.load(source)

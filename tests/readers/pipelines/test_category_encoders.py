"""The encoders of category_encoders, against the Pipeline's own predictions."""

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
from category_encoders.wrapper import NestedCVWrapper, PolynomialWrapper
from sklearn import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyproof as wp
from pipeline_zoo import LABELS, NUMBERS, assert_same, by_type, conforming, final, fitted, loans

PURPOSES = {"car", "education", "home", "boat", "zoo"}
KINDS = (
    "BackwardDifference BaseN Binary CatBoost Count CountTarget GLMM Gray Helmert JamesStein "
    "LeaveOneOut MEstimate OneHot Ordinal Polynomial Quantile RankHot Sum Summary Target WOE"
)
ENCODERS = [
    *(getattr(ce, f"{kind}Encoder")(cols=LABELS) for kind in KINDS.split()),
    ce.OneHotEncoder(cols=LABELS, use_cat_names=True, handle_unknown="indicator"),
    ce.BinaryEncoder(cols=LABELS, drop_invariant=True, return_df=False),
    ce.TargetEncoder(handle_missing="return_nan", handle_unknown="return_nan"),
    ce.TargetEncoder(cols=LABELS, min_group_size=25),
    ce.CountEncoder(cols=LABELS, min_group_size=25, normalize=True),
    NestedCVWrapper(ce.TargetEncoder(cols=LABELS), cv=2, random_state=0),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("encoder", ENCODERS, ids=lambda each: type(each).__name__)
def test_each_encoder(encoder):
    X, y = loans(gaps=True)
    source = fitted(X, y, clone(encoder), final("xgboost"))
    model = conforming(source, X)
    assert set(model.features[1].categories) == PURPOSES
    labels = pd.Series(["car", None, pd.NA, np.nan, "moon", "zoo"] * 40, dtype=object)
    if isinstance(encoder, ce.CatBoostEncoder | ce.LeaveOneOutEncoder):  # see the next test
        labels = labels.fillna(np.nan)
    assert_same(model, source, X.assign(purpose=labels, grade=X.grade + 2))


def test_a_gap_whose_effect_depends_on_the_other_rows_is_refused():
    X, y = loans(gaps=True)
    X = X[["purpose"]].astype(object).where(X.purpose.notna(), None)
    source = fitted(X, y, ce.CatBoostEncoder(), final("xgboost"))
    at = int(X.purpose.isna().argmax())
    assert source[0].transform(X).purpose[at] != source[0].transform(X.iloc[[at]]).purpose[at]
    with pytest.raises(wp.WhyproofError, match=r"None is not a missing value.*use NaN"):
        wp.load(source).predict(X)
    conforming(source, X.fillna(np.nan))


def test_truth_values_are_not_taken_for_numbers():
    X, y = loans()
    X = (X[["debt"]] == 0).assign(age=X.age)
    source = fitted(X, y, ce.LeaveOneOutEncoder(cols=["debt"]), final("xgboost"))
    model = conforming(source, X)
    assert (source.predict(X.astype(int)) != source.predict(X)).any()
    with pytest.raises(wp.WhyproofError, match=r"'debt'.*use one of False, True"):
        model.predict(X.astype(int))


def test_a_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("whyproof.readers.pipelines.tabulation.MOST_ENTRIES", 50)
    X, y = loans()
    with pytest.raises(wp.UnsupportedModel, match="9 labels or bins by 9 outputs pass the limit"):
        wp.load(fitted(X, y, ce.OneHotEncoder(), final("forest")))


def test_category_columns_arrays_and_several_classes():
    X, y = loans(gaps=True)
    categories = X.astype({"purpose": "category", "grade": "category"})
    conforming(fitted(categories, y, ce.CatBoostEncoder(), final("xgboost")), categories)
    labels = make_pipeline(SimpleImputer(strategy="most_frequent"), ce.WOEEncoder())
    conforming(fitted(X, y, by_type("passthrough", labels), StandardScaler(), final("forest")), X)
    array = X[["grade", *NUMBERS]].to_numpy()
    source = fitted(array, y, ce.SumEncoder(cols=[0]), final("xgboost"))
    assert_same(wp.load(source), source, array)
    wrapper = PolynomialWrapper(ce.TargetEncoder(cols=LABELS))
    conforming(fitted(X, y + (X.age > 50), wrapper, final("forest")), X)


def test_what_an_encoder_refuses_is_outside_the_domain():
    X, y = loans()
    encoder = ce.OrdinalEncoder(cols=LABELS, handle_missing="error", handle_unknown="error")
    model = conforming(fitted(X, y, encoder, final("xgboost")), X)
    for value, problem in ("moon", "not a category"), (np.nan, "missing"):
        with pytest.raises(wp.WhyproofError, match=f"'purpose'.*{problem}"):
            model.predict(X.assign(purpose=value))


class Shifted(ce.TargetEncoder):
    def target_encode(self, X):
        return super().target_encode(X) + 1


@pytest.mark.parametrize(
    ("encoder", "reason"),
    [
        (ce.HashingEncoder(cols=LABELS, max_process=1), "share their outputs.*OneHotEncoder"),
        (ce.MultiHotEncoder(cols=["purpose"]), "unknown texts differ"),
        (ce.TargetEncoder(cols=LABELS, composite_cols=[tuple(LABELS)]), "several columns"),
        (ce.OrdinalEncoder(handle_unknown=lambda label, _: -len(label)), "calls a function"),
        (Shifted(), "not a step that whyproof can fold"),
    ],
)
def test_what_is_refused(encoder, reason):
    X, y = loans()
    with pytest.raises(wp.UnsupportedModel, match=f"{type(encoder).__name__}.*{reason}"):
        wp.load(fitted(X, y, clone(encoder), final("forest")))

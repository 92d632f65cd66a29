"""Searches, threshold wrappers and frozen estimators, in any nesting."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

import whyproof as wp
from pipeline_zoo import FINALS, NUMBERS, by_type, edge_rows, final, fitted, loans

X, y = loans()
N = X[NUMBERS]


def assert_predicts_alike(source, rows):
    model = wp.load(source)
    for each in (rows, edge_rows(model)):
        np.testing.assert_array_equal(model.predict(each), source.predict(each))


@pytest.mark.parametrize("kind", [*FINALS, "adaboost", "lightgbm forest"])
def test_thresholds_that_rows_hit_exactly(kind):
    if kind == "adaboost":
        estimator = AdaBoostClassifier(n_estimators=9, random_state=0)
    elif kind == "lightgbm forest":
        estimator = final("lightgbm", boosting_type="rf", subsample=0.7, subsample_freq=1)
    else:
        estimator = final(kind)
    estimator.fit(N, y)
    for method in ("predict_proba", "decision_function"):
        if not hasattr(estimator, method):
            continue
        responses = getattr(estimator, method)(N)
        for positive in (None, 0, 1):
            own = responses[:, int(positive != 0)] if responses.ndim == 2 else responses
            own = -own if responses.ndim == 1 and positive == 0 else own
            hit = np.unique(own)[[1, len(np.unique(own)) // 2]]
            for threshold in ["auto", *hit.tolist(), np.nextafter(np.float64(hit[1]), 9)]:
                options = {"threshold": threshold, "pos_label": positive, "response_method": method}
                wrapper = FixedThresholdClassifier(FrozenEstimator(estimator), **options).fit(N, y)
                np.testing.assert_array_equal(wp.load(wrapper).predict(N), wrapper.predict(N))


def test_two_classes_under_a_softmax():
    estimator = final("xgboost", objective="multi:softprob", num_class=2).fit(N, y)
    hit = float(np.median(estimator.predict_proba(N[:99])[:, 1]))
    assert_predicts_alike(FixedThresholdClassifier(estimator, threshold=hit), N)
    hit = float(np.median(estimator.predict_proba(N[:99])[:, 0]))
    assert_predicts_alike(FixedThresholdClassifier(estimator, threshold=hit, pos_label=0), N)


def test_a_forest_thresholded_on_its_first_class():
    labels = np.array(["accept", "reject"])[1 - y]
    forest = RandomForestClassifier(10, random_state=0)
    wrapper = FixedThresholdClassifier(forest, threshold=0.3, pos_label="accept").fit(N, labels)
    assert_predicts_alike(wrapper, N)
    np.testing.assert_allclose(
        wp.load(wrapper).score(N), wrapper.predict_proba(N)[:, 1], atol=1e-15
    )
    with pytest.raises(wp.WhyproofError, match="threshold on its first class already"):
        wp.Explainer(wrapper, threshold=0.7)


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_a_tuned_threshold(positive):
    pipeline = make_pipeline(by_type(StandardScaler(), OneHotEncoder()), final("histogram"))
    scoring = make_scorer(f1_score, pos_label=positive)
    labels = np.array(["no", "yes"])[y]
    assert_predicts_alike(
        TunedThresholdClassifierCV(pipeline, scoring=scoring, cv=2).fit(X, labels), X
    )


@pytest.mark.parametrize("search", [GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV])
@pytest.mark.filterwarnings("ignore:The total space")
def test_searches(search):
    assert_predicts_alike(search(final("forest"), {"max_depth": [2, 5]}, cv=2).fit(N, y), N)


def test_any_nesting_and_the_outermost_threshold_decides():
    inner = make_pipeline(MaxAbsScaler(), FixedThresholdClassifier(final("xgboost"), threshold=0.2))
    search = GridSearchCV(inner, {"maxabsscaler__copy": [True]}, cv=2)
    source = fitted(X, y, by_type(StandardScaler(), OneHotEncoder()), search)
    assert_predicts_alike(source, X)
    outer = FixedThresholdClassifier(FrozenEstimator(source), threshold=0.7).fit(X, y)
    assert (outer.predict(X) != source.predict(X)).any()
    assert_predicts_alike(outer, X)
    assert_predicts_alike(FixedThresholdClassifier(source, threshold=0.6), X)
    assert_predicts_alike(Pipeline([("only", FrozenEstimator(outer))]), X)


@pytest.mark.parametrize(
    "source",
    [
        make_pipeline(StandardScaler(), final("forest")),
        make_pipeline(by_type(StandardScaler(), OneHotEncoder()), final("xgboost")),
        make_pipeline(StandardScaler().fit(N), final("forest")),
        make_pipeline(final("forest")),
        GridSearchCV(final("forest"), {}),
        FixedThresholdClassifier(final("forest")),
        TunedThresholdClassifierCV(final("forest")),
    ],
)
def test_unfitted_objects(source):
    with pytest.raises(wp.WhyproofError, match="is not fitted; call fit") as caught:
        wp.load(source)
    assert not isinstance(caught.value, wp.UnsupportedModel)


class Flipping(Pipeline):
    def predict(self, X):
        return 1 - super().predict(X)


def test_refusals():
    search = GridSearchCV(final("forest"), {"max_depth": [2]}, cv=2, refit=False).fit(N, y)
    with pytest.raises(wp.WhyproofError, match="refit=True"):
        wp.load(search)
    with pytest.raises(wp.UnsupportedModel, match="GaussianNB"):
        wp.load(fitted(N, y, StandardScaler(), GaussianNB()))
    with pytest.raises(wp.UnsupportedModel, match="ends in no estimator"):
        wp.load(fitted(N, y, StandardScaler(), "passthrough"))
    with pytest.raises(wp.UnsupportedModel, match="Flipping"):
        wp.load(Flipping([("forest", final("forest"))]).fit(N, y))
    three = clone(final("forest")).fit(N, X.grade)
    with pytest.raises(wp.WhyproofError, match="two classes"):
        wp.load(FixedThresholdClassifier(three))

"""An estimator's output is chosen by what it offers, and the result names it."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from matplotlib.figure import Figure
from sklearn import (
    cluster,
    covariance,
    ensemble,
    linear_model,
    mixture,
    multiclass,
    multioutput,
    neighbors,
    preprocessing,
    svm,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import brute
import whyproof as wp
import zoo
from whyproof.batch import Batch

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("uvw"))
LABELS = (X.to_numpy() + X.to_numpy()[:, [1, 2, 0]] > 0).astype(int)
COLOURS = np.array(["blue", "green", "red"])[X.to_numpy().argmax(axis=1)]
LOGISTIC = linear_model.LogisticRegression


def explained(source, expected, method, **options):
    """The attribution of a row, checked against the definition on the function `expected`."""
    result = wp.Explainer(source, X[:6]).attribute(X[9:10], **options)
    game = brute.background_game(lambda frame: np.array(expected(frame), float), X.iloc[9], X[:6])
    values = brute.shapley(game, brute.uniform_orders(3))
    assert values.any()
    np.testing.assert_allclose(result.values[0], values, atol=1e-6, strict=True)
    np.testing.assert_allclose(result.base_values[0], game(()), atol=1e-6)
    assert result.method == method
    return result


def forest():
    return ensemble.RandomForestClassifier(5, random_state=0)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "source",
    [
        xgb.XGBClassifier(n_estimators=4, n_jobs=1),
        forest(),
        multiclass.OneVsRestClassifier(LOGISTIC()),
        multioutput.MultiOutputClassifier(LOGISTIC()),
        multioutput.ClassifierChain(LOGISTIC()),
    ],
    ids=lambda source: type(source).__name__,
)
def test_several_labels_get_an_output_each(source, count):
    def probabilities(frame):
        answer = source.predict_proba(frame)
        return np.array(answer)[..., 1].T if isinstance(answer, list) else answer

    result = explained(source.fit(X, LABELS[:, :count]), probabilities, "predict_proba")
    assert result.output_names == tuple(range(count))
    explained(source, source.predict, "predict", output="label")
    explainer = wp.Explainer(source, X[:6])
    np.testing.assert_array_equal(explainer.model.predict(X), source.predict(X))
    assert explainer.game(X.iloc[9], target=1)() == pytest.approx(result.base_values[0, 1])
    with pytest.raises(wp.WhyproofError, match="threshold needs"):
        wp.Explainer(source, X, threshold=0.3)


def test_several_targets_name_their_classes():
    source = forest().fit(X, np.column_stack([np.where(LABELS[:, 0], "yes", "no"), COLOURS]))
    result = explained(source, lambda f: np.hstack(source.predict_proba(f))[:, 1:], "predict_proba")
    assert result.output_names == ("0", "1=blue", "1=green", "1=red")
    frame = Batch(wp.Explainer(source, X[:6]), X[9:10]).attribute().frame.set_index("class")
    assert frame.loc["1=red", "u"] == result.for_class("1=red").values[0, 0]


def test_a_label_that_never_occurs_has_no_probability():
    source = forest().fit(X, LABELS * [1, 0, 1])
    assert wp.Explainer(source, X[:6]).attribute(X[:1]).base_values[0, 1] == 0


@pytest.mark.parametrize(
    ("source", "y", "method"),
    [
        (linear_model.RidgeClassifier(), LABELS, "decision_function"),
        (ensemble.RandomForestRegressor(3, random_state=0), X * 2, "predict"),
        (xgb.XGBRegressor(n_estimators=3, n_jobs=1), X * 2, "predict"),
        (covariance.EllipticEnvelope(random_state=0), None, "score_samples"),
        (make_pipeline(preprocessing.StandardScaler(), svm.OneClassSVM()), None, "score_samples"),
        (neighbors.KernelDensity(), None, "score_samples"),
        (mixture.GaussianMixture(3, random_state=0), None, "predict_proba"),
    ],
)
def test_the_best_method_is_explained_and_named(source, y, method):
    result = explained(source.fit(X, y), getattr(source, method), method)
    batch = Batch(wp.Explainer(source, X[:6]), X[:2]).attribute()
    plots = result.plot_waterfall, result.plot_bar, result.plot_beeswarm
    labels = [plot(ax=Figure().add_subplot()).get_xlabel() for plot in plots]
    assert all(f"score ({method})" in text for text in [repr(result), batch.summary, *labels])


def test_the_margins_of_pairs_are_not_named_after_classes():
    source = svm.SVC(decision_function_shape="ovo").fit(X, COLOURS)
    result = explained(source, source.decision_function, "decision_function")
    assert result.output_names == ("blue against green", "blue against red", "green against red")
    margins = source.decision_function(X[COLOURS == "red"]).mean(axis=0)
    assert (margins[1:] < -0.5).all()


def test_an_outlier_detector_gives_its_label_on_request():
    source = svm.OneClassSVM().fit(X)
    explained(source, source.predict, "predict", output="label")


class Scorecard:
    """Passes every call on, as optbinning's class does, and has no `classes_`."""

    def __init__(self, estimator, y, inside="estimator_"):
        self._inner = estimator.fit(X, y)
        setattr(self, inside, self._inner)

    def fit(self, frame, y):
        raise NotImplementedError

    def predict(self, frame):
        return self._inner.predict(frame)

    def predict_proba(self, frame):
        return self._inner.predict_proba(frame)

    def decision_function(self, frame):
        return self._inner.decision_function(frame)


@pytest.mark.parametrize("inside", ["estimator_", "model"])
@pytest.mark.parametrize("first_class", [0, 1])
def test_probabilities_need_no_classes(inside, first_class):
    source = Scorecard(LOGISTIC(), LABELS[:, 0] + first_class, inside)
    for output in ("score", "probability"):
        explained(source, lambda f: source.predict_proba(f)[:, 1], "predict_proba", output=output)
    np.testing.assert_array_equal(wp.Explainer(source, X).model.predict(X), source.predict(X))


def test_a_method_that_a_wrapper_cannot_serve_is_passed_over():
    source = Scorecard(linear_model.Ridge(), X["u"])
    explained(source, source.predict, "predict")


class Rule:
    classes_ = (0, 1)

    def predict(self, frame):
        return (frame["u"] > 0).astype(int)


@pytest.mark.parametrize("kind", ["rule", "voting", "clusters"])
def test_a_bare_label_is_never_called_a_score(kind):
    source = {
        "rule": Rule(),
        "voting": ensemble.VotingClassifier([("unread", GaussianNB())]).fit(X, LABELS[:, 0]),
        "clusters": make_pipeline(cluster.KMeans(3, random_state=0)).fit(X),
    }[kind]
    with pytest.raises(wp.WhyproofError, match="only labels.*output='label'"):  # noqa: RUF043
        wp.Explainer(source, X).attribute(X[:1])
    with pytest.raises(wp.WhyproofError, match="no probabilities"):
        wp.Explainer(source, X).attribute(X[:1], output="probability")
    values = np.eye(3) if kind == "clusters" else np.arange(2)
    result = explained(source, lambda f: values[source.predict(f)], "predict", output="label")
    assert "label (predict)" in repr(result)


@pytest.mark.parametrize(
    ("kind", "classes", "output", "method"),
    [
        ("lightgbm", 2, "score", "margin"),
        ("lightgbm", 2, "probability", "probability"),
        ("lightgbm", 2, "label", "label"),
        ("lightgbm", 0, "score", "prediction"),
        ("forest", 3, "score", "probability"),
    ],
)
def test_a_model_that_was_read_names_its_quantity(kind, classes, output, method):
    case = zoo.case(kind, 0, classes)
    result = wp.Explainer(case.source, case.X[:4]).attribute(case.X[:1], output=output)
    assert result.method == method
    assert f"Attribution of the {method}:" in repr(result)


@pytest.mark.parametrize(
    "source",
    [
        xgb.XGBRegressor(n_estimators=2, objective="count:poisson"),
        xgb.XGBClassifier(n_estimators=2, objective="binary:logitraw"),
        xgb.XGBClassifier(n_estimators=2, objective="binary:hinge"),
        ensemble.AdaBoostClassifier(n_estimators=2),
    ],
)
def test_a_margin_is_not_called_a_prediction_or_a_probability(source):
    assert wp.Explainer(source.fit(X, LABELS[:, 0])).attribute(X[:1]).method == "margin"


def test_a_comparison_says_when_the_outputs_differ():
    def attribution(source, y, **options):
        return wp.Explainer(source.fit(X, y), X[:6]).attribute(X[:3], **options)

    read = attribution(forest(), LABELS[:, 0])
    called = attribution(neighbors.KNeighborsClassifier(), LABELS[:, 0])
    assert read.compare(called).different_outputs is None
    assert "different" not in repr(read.compare(called))
    comparison = read.compare(attribution(svm.SVC(), LABELS[:, 0]))
    assert comparison.different_outputs == ("probability", "score (decision_function)")
    assert "different outputs: the probability, and the score (decision" in repr(comparison)
    assert "decision_function" in comparison.plot(ax=Figure().add_subplot()).get_xlabel()
    assert read.compare(attribution(forest(), LABELS[:, 0], output="label")).different_outputs
    renamed = attribution(forest(), np.where(LABELS[:, 0], "bad", "good"))
    assert read.compare(renamed).different_outputs == ("probability of 1", "probability of good")
    colours = attribution(forest(), COLOURS)
    comparison = colours.for_class("red").compare(colours.for_class("blue"))
    assert comparison.different_outputs == ("probability of red", "probability of blue")
    for other in (read, attribution(forest(), LABELS)):
        with pytest.raises(wp.WhyproofError, match=r"different outputs.*for_class"):
            colours.compare(other)


TEXTS = pd.Series(
    ["good fun", "bad plot", "good plot", "dull and bad"], [7, 5, 3, 1], name="review"
)


@pytest.mark.parametrize("final", [LOGISTIC(), forest()])
@pytest.mark.parametrize("form", [pd.Series.copy, list, np.array, pd.Series.to_frame])
def test_a_pipeline_of_text_is_a_black_box(final, form):
    source = make_pipeline(TfidfVectorizer(), final).fit(TEXTS, [1, 0, 1, 0])
    explainer, expected = wp.Explainer(source, form(TEXTS)), source.predict_proba(TEXTS)[:, 1]
    result = explainer.attribute(form(TEXTS))
    np.testing.assert_allclose(result.values[:, 0], expected - expected.mean(), atol=1e-12)
    assert explainer.attribute(TEXTS).index.equals(TEXTS.index)
    for row in (TEXTS.iloc[1], TEXTS.iloc[[1]], [TEXTS.iloc[1]], TEXTS.to_frame().iloc[1]):
        assert explainer.game(row)(explainer.feature_names) == pytest.approx(expected[1])
    for rows, count in [(form(TEXTS[:2]), 2), (TEXTS.iloc[0], 1)]:
        result = explainer.attribute(TEXTS.iloc[1], reference=wp.Background(rows))
        assert result.base_values == pytest.approx([expected[:count].mean()])
        assert f"Background({count} row" in repr(result)
    frame = Batch(explainer, form(TEXTS)).attribute().frame
    np.testing.assert_allclose(frame.iloc[:, 0] + frame["base_value"], expected)
    with pytest.raises(wp.WhyproofError, match="row holds 4 rows"):
        explainer.game(TEXTS)
    with pytest.raises(wp.WhyproofError, match="one column of text"):
        wp.Explainer(source, TEXTS.reset_index())


def test_one_row_of_a_table_is_not_taken_for_a_column():
    with pytest.raises(wp.WhyproofError, match="data must be a frame"):
        wp.Explainer(linear_model.Ridge().fit(X, X["u"]), X.iloc[0])

"""Combinations on awkward columns, in Pipelines and files; their scores; and what is refused."""

import copy
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMRegressor
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import brute
import combined_zoo
import pipeline_zoo
import whyproof as wp
import zoo
from combined_zoo import calibrated, member, members
from pipeline_zoo import final
from whyproof.readers.check import check_combination
from whyproof.runtime import fingerprint as fingerprints
from whyproof.runtime.fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def loans():
    """One purpose is so rare that some folds lack it."""
    X, y = pipeline_zoo.loans(gaps=False)
    X.loc[[0], "purpose"] = "yacht"
    return X, y


def encoded(**options):
    labels = preprocessing.OneHotEncoder(handle_unknown="ignore")
    return pipeline_zoo.by_type(preprocessing.StandardScaler(), labels, **options)


def soft_vote(*voters):
    return ensemble.VotingClassifier(
        [(f"m{at}", each) for at, each in enumerate(voters)], voting="soft"
    )


def binned_logistic():
    bins = preprocessing.KBinsDiscretizer(4, strategy="uniform")
    labels = preprocessing.OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(pipeline_zoo.by_type(bins, labels), LogisticRegression())


def catboost():
    return final("catboost", cat_features=("purpose",), one_hot_max_size=2)


ON_TEXT = {
    "Pipelines in folds": lambda: calibrated(
        make_pipeline(encoded(), final("xgboost")), "isotonic"
    ),
    "folds in a Pipeline": lambda: make_pipeline(encoded(), calibrated(final("lightgbm"))),
    # XGBoost takes the absent entries of a sparse matrix for missing, and a forest for zero.
    "sparse steps before a vote": lambda: make_pipeline(
        encoded(sparse_threshold=1), soft_vote(final("xgboost"), final("forest"))
    ),
    "steps before a bag": lambda: make_pipeline(
        encoded(sparse_threshold=0), ensemble.BaggingClassifier(final("xgboost"), 2, random_state=0)
    ),
    "steps before bagged trees": lambda: make_pipeline(
        encoded(), ensemble.BaggingClassifier(max_features=0.6, random_state=0)
    ),
    "a scorecard in a vote": lambda: soft_vote(
        binned_logistic(), make_pipeline(encoded(), final("forest"))
    ),
    "a calibrated logistic regression": lambda: calibrated(
        make_pipeline(encoded(), LogisticRegression()), "isotonic", ensemble=False
    ),
    "logistic folds": lambda: calibrated(make_pipeline(encoded(), LogisticRegression())),
    "weights on numbers and trees": lambda: soft_vote(
        make_pipeline(encoded(), LogisticRegression()), make_pipeline(encoded(), final("xgboost"))
    ),
    "a calibrated linear SVM": lambda: make_pipeline(
        encoded(), calibrated(LinearSVC(), ensemble=False)
    ),
    "target statistics in folds": lambda: calibrated(catboost()),
    "target statistics calibrated": lambda: calibrated(catboost(), ensemble=False),
    "an additive model in folds": lambda: calibrated(final("ebm", interactions=0)),
}
ON_CATEGORIES = {
    "folds of histogram boosting": lambda: calibrated(final("histogram")),
    "three libraries": lambda: soft_vote(
        final("xgboost", enable_categorical=True), final("lightgbm"), final("histogram")
    ),
    "categories and an encoder": lambda: soft_vote(
        final("lightgbm"), make_pipeline(encoded(), final("forest"))
    ),
}


@pytest.mark.parametrize("name", [*ON_TEXT, *ON_CATEGORIES])
def test_rows_at_every_cut_and_unseen_labels_get_the_sources_answers(name):
    X, y = loans()
    X = X if name in ON_TEXT else X.astype({"purpose": "category"})
    source = (ON_TEXT | ON_CATEGORIES)[name]().fit(X, y)
    explainer = wp.Explainer(source, X)
    model = explainer.model
    for rows in X, pipeline_zoo.edge_rows(model):
        np.testing.assert_array_equal(model.predict(rows), source.predict(rows))
        ours, slack = (
            model.decision.linked(model.sums_of(rows))[:, -1],
            1e-9 * model.decision.has_margin,
        )
        np.testing.assert_allclose(ours, source.predict_proba(rows)[:, 1], rtol=0, atol=slack)
    assert model.features[1].accepts_other == (name != "three libraries")
    for at in (0, 1):
        row, mixed = X.iloc[[at]], X.copy()
        reason, contrast = explainer.why(row), explainer.why_not(row)
        for feature in reason.features:
            mixed[feature] = row[feature].array.repeat(len(X))
        assert reason.minimal
        assert (source.predict(mixed) == reason.prediction).all()
        assert source.predict(contrast.example)[0] != reason.prediction
    values = explainer.attribute(X[:3])
    np.testing.assert_allclose(
        values.values.sum(axis=1) + values.base_values, model.score(X[:3]), atol=1e-5
    )


@pytest.mark.parametrize(
    "name",
    [
        "isotonic folds of xgboost",
        "frozen",
        "soft vote",
        "stack",
        "bagged trees",
        "logarithm",
        "isolation",
    ],
)
def test_files_read_like_their_estimators(name, tmp_path):
    case = combined_zoo.case(name)
    skops.io.dump(case.source, tmp_path / "model.skops")
    joblib.dump(case.source, tmp_path / "model.joblib")
    for path in tmp_path.iterdir():
        model = wp.load(path, trust_pickle=path.suffix == ".joblib")
        np.testing.assert_array_equal(model.predict(case.space.points), case.space.predictions)


def margin(estimator, X):
    return pipeline_zoo.source_scores(estimator, X).astype(float)


SCORES = {
    "frozen": ("margin", margin),
    "falling": ("margin", lambda source, X: -margin(source, X)),
    "sigmoid single votes": ("probability", margin),
    "isotonic folds of lightgbm": ("margin", margin),
    "soft vote in float32": (
        "margin",
        lambda s, X: np.mean([margin(m, X) for m in s.estimators_], 0),
    ),
    "soft vote of forests": ("probability", margin),
    "soft vote": ("probability", margin),
    "hard vote tied": ("share of votes", lambda source, X: source.transform(X).mean(axis=1)),
    "stack": ("margin", margin),
    "mean": ("prediction", margin),
    "logarithm": ("margin", margin),
    "isolation": ("margin", margin),
}


@pytest.mark.parametrize("name", SCORES)
def test_attribution_is_that_of_the_documented_score(name):
    case, (kind, score) = combined_zoo.case(name), SCORES[name]
    source, background, row = case.source, case.X[:5], case.X.iloc[9]
    explainer = wp.Explainer(source, background)
    outputs = {"score": lambda X: score(source, X)}
    if hasattr(source, "predict_proba"):
        outputs["probability"] = lambda X: source.predict_proba(X)[:, 1].astype(float)
    ordering, orders = wp.Tiers(["a", "b"], ["c", "d"]), brute.tier_orders([[0, 1], [2, 3]])
    for output, function in outputs.items():
        found = explainer.attribute(
            [row], reference=wp.Background(), ordering=ordering, output=output
        )
        expected = brute.shapley(brute.background_game(function, row, background), orders)
        np.testing.assert_allclose(found.values[0], expected, atol=1e-6)
    assert explainer.attribute([row]).method == kind


def test_tree_paths_of_folds_are_the_mean_of_each_folds():
    case = combined_zoo.case("sigmoid folds of lightgbm")
    folds = [each.estimator for each in case.source.calibrated_classifiers_]
    expected = np.mean([each.predict(case.X, pred_contrib=True) for each in folds], axis=0)
    found = wp.Explainer(case.source).attribute(case.X)
    assert isinstance(found.reference, wp.TreePath)
    np.testing.assert_allclose(
        np.column_stack([found.values, found.base_values]), expected, atol=1e-12
    )


def test_a_score_that_is_no_sum_of_leaves_has_no_tree_paths():
    case = combined_zoo.case("stack")
    with pytest.raises(wp.WhyproofError, match=r"additive score only.*wp.Background"):
        wp.Explainer(case.source).attribute(case.X[:1], reference=wp.TreePath())


@pytest.mark.parametrize(
    "name", ["frozen", "isotonic single votes", "isotonic folds of xgboost", "soft vote in float32"]
)
@pytest.mark.parametrize("label", [0, 1])
def test_a_threshold_at_a_probability_that_occurs(name, label):
    case = combined_zoo.case(name)
    points = case.space.points
    shares = case.source.predict_proba(points)[:, label]
    threshold = float(np.quantile(shares, 0.4, method="nearest"))
    space = brute.Space(
        lambda X: np.where(case.source.predict_proba(X)[:, label] > threshold, label, 1 - label),
        case.values,
        case.X,
    )
    explainer = wp.Explainer(case.source, domain=case.values, threshold={label: threshold})
    np.testing.assert_array_equal(explainer.model.predict(points), space.predictions)
    for at in (int(np.argmax(shares == threshold)), 0, 200):
        assert (
            combined_zoo.sets_of(space, explainer.reasons(points.iloc[at])) == space.at(at).reasons
        )


@pytest.mark.skipif("temperature" not in combined_zoo.METHODS, reason="scikit-learn 1.8 added it")
@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "forest"])
def test_a_temperature_for_several_classes(kind):
    case = zoo.case(kind, 1, classes=3)
    source = CalibratedClassifierCV(FrozenEstimator(case.source), method="temperature")
    source.fit(
        case.X,
        np.where(
            np.arange(len(case.X)) % 5, case.source.predict(case.X), np.arange(len(case.X)) % 3
        ),
    )
    space = brute.Space(source.predict, case.values, case.X)
    explainer = wp.Explainer(source, case.X, domain=case.values)
    np.testing.assert_array_equal(explainer.model.predict(space.points), space.predictions)
    assert explainer.model.score_name == ("probability" if kind == "forest" else "margin")
    with pytest.raises(wp.WhyproofError, match="not for this CalibratedClassifierCV"):
        wp.Explainer(source, case.X.assign(e=0.0, f=0.0, g=0.0), offset=["e", "f", "g"])
    values = explainer.attribute(case.X[:2], output="probability")
    np.testing.assert_allclose(
        values.values.sum(axis=1) + values.base_values, source.predict_proba(case.X[:2]), atol=1e-6
    )
    for at in range(0, len(space.points), 57):
        assert (
            combined_zoo.sets_of(space, explainer.reasons(space.points.iloc[at]))
            == space.at(at).reasons
        )


def test_a_linear_model_of_a_logarithm():
    X, signal = combined_zoo.training_rows(0)
    source = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp).fit(
        X, np.exp(signal)
    )
    values = {name: [0.0, 1.0, 2.0, 3.0] for name in X}
    space, explainer = (
        brute.Space(source.predict, values, X),
        wp.Explainer(source, domain=values, tolerance=0.3),
    )
    for at in (0, 100, 255):
        found = combined_zoo.sets_of(space, explainer.reasons(space.points.iloc[at]))
        assert found == space.at(at, 0.3).reasons


def test_rows_that_the_members_read_differently_are_refused():
    from scipy import sparse

    case = combined_zoo.case("soft vote")
    model = wp.load(case.source)
    np.testing.assert_array_equal(model.predict(case.X.to_numpy()), case.source.predict(case.X))
    with pytest.raises(wp.WhyproofError, match=r"for different values.*pass a frame"):
        model.predict(sparse.csr_matrix(case.X))


def test_a_calibrator_that_was_misread_is_refused(monkeypatch):
    source = combined_zoo.case("frozen").source
    monkeypatch.setattr(
        type(source.calibrated_classifiers_[0].calibrators[0]),
        "predict",
        lambda self, T: T * 0 + 0.4,
    )
    with pytest.raises(wp.UnsupportedModel, match="its probability differs"):
        wp.load(source)


@pytest.mark.parametrize("threshold", [0.99, {0: 0.01}, {0: 0.99}])
def test_no_number_takes_a_calibrator_past_a_threshold_that_it_never_reaches(threshold):
    X = pd.DataFrame({"x": np.repeat([-1.0, 1.0], 20)})
    y = np.tile([0] * 15 + [1] * 5, 2) ^ (X.x > 0)
    inner = FrozenEstimator(LogisticRegression().fit(X, y))
    source = CalibratedClassifierCV(inner, method="isotonic").fit(X, y)
    explainer = wp.Explainer(source, X, threshold=threshold)
    assert explainer.why(X[:1]).features == ()
    assert explainer.why_not(X[:1]) is None


@pytest.mark.skipif("temperature" not in combined_zoo.METHODS, reason="scikit-learn is too old")
def test_a_temperature_on_float32_weights_is_proved_for_rows_of_both_types():
    X = pd.DataFrame({"x": np.linspace(-2, 2, 200, dtype=np.float32)})
    y = X.x + np.random.default_rng(0).logistic(size=200) > 0
    inner = FrozenEstimator(LogisticRegression().fit(X, y))
    source = CalibratedClassifierCV(inner, method="temperature").fit(X, y)
    for position in (0, 1):
        explainer = wp.Explainer(source, X, threshold={bool(position): 0.999})
        rule = explainer.why(X[:1]).rule["x"]
        bound, way = (rule.high, -1) if position else (rule.low, 1)
        near = pd.DataFrame({"x": bound + way * np.geomspace(1e-6, 1e-2, 200)})
        for rows in near, near.astype(np.float32):
            assert (source.predict_proba(rows)[:, position] <= 0.999).all()
    with pytest.raises(wp.WhyproofError, match="rounding decides whether it is ever passed"):
        wp.Explainer(source, X, threshold=1 - 1e-9).why(X[:1])


def test_two_members_cuts_between_neighbours_in_float32_make_no_contrast():
    """The members cancel each other, except between their two cuts."""
    X, y = pd.DataFrame({"x": np.float32([0.1, 0.35] * 30)}), np.array([0.0, 1.0] * 30)
    scaled = make_pipeline(preprocessing.StandardScaler(), DecisionTreeRegressor())
    booster = LGBMRegressor(n_estimators=1, learning_rate=1, verbose=-1)
    source = ensemble.VotingRegressor([("a", scaled), ("b", booster)]).fit(X, y)
    source.estimators_[1].fit(X, 1 - y)
    explainer = wp.Explainer(source, X, tolerance=0.1)
    rows = pipeline_zoo.edge_rows(explainer.model)
    np.testing.assert_array_equal(explainer.model.predict(rows), source.predict(rows))
    assert np.ptp(source.predict(rows.dropna())) < 0.1
    assert explainer.why_not(X[:1]) is None
    [cut] = explainer.model.features[0].fine_cuts
    with pytest.raises(wp.WhyproofError, match="another effect as float32"):
        explainer.model.predict(pd.DataFrame({"x": [cut, np.nextafter(cut, 1)]}))


def test_a_calibrator_that_falls_turns_a_weighted_number_around():
    X, signal = combined_zoo.training_rows(0)
    inner = FrozenEstimator(LogisticRegression().fit(X, signal > signal.mean()))
    source = CalibratedClassifierCV(inner).fit(X, signal < signal.mean())
    example = wp.Explainer(source, X, domain="data").why_not(X.iloc[0]).example
    assert source.predict(example) != source.predict(X[:1])


def test_a_linear_model_takes_each_of_nested_targets_back():
    X, signal = combined_zoo.training_rows(0)
    inner = TransformedTargetRegressor(Ridge(), transformer=preprocessing.StandardScaler())
    source = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    source.fit(X, np.exp(signal + 3))
    model = wp.load(source)
    assert model.predict(X) == pytest.approx(source.predict(X))
    outer_only = replace(model.decision, calibrators=model.decision.calibrators[1:])
    with pytest.raises(wp.UnsupportedModel, match="its prediction differs"):
        check_combination(replace(model, decision=outer_only), source)


REFUSED = [
    (
        calibrated(soft_vote(member("forest"), member("tree"))),
        3,
        r"3 classes.*one class against the rest.*ensemble=False",
    ),
    (soft_vote(member("forest"), member("tree")), 3, "3 classes.*one member"),
    (
        soft_vote(
            LogisticRegression(), make_pipeline(preprocessing.OneHotEncoder(), member("tree"))
        ),
        2,
        "a number with a weight.*ignore unknown labels",
    ),
    (calibrated(KNeighborsClassifier()), 2, "KNeighborsClassifier is not a model"),
    (calibrated(soft_vote(member("xgboost"), member("tree"))), 2, "combined again.*ensemble=False"),
    (ensemble.StackingClassifier(members("tree"), passthrough=True), 2, "without passthrough"),
    (ensemble.StackingClassifier(members("tree"), member("forest")), 2, "linear final_estimator"),
    (
        ensemble.BaggingClassifier(member("scorecard"), 2),
        2,
        "over a Pipeline.*put the steps before",
    ),
    (
        TransformedTargetRegressor(member("tree", False), func=np.sqrt, inverse_func=np.square),
        9,
        "square .* is not known to be monotone.*regressor_",
    ),
]


@pytest.mark.parametrize(("source", "classes", "message"), REFUSED)
def test_a_refusal_names_the_cause_and_attribution_remains(source, classes, message):
    X, signal = combined_zoo.training_rows(0)
    source.fit(X, pd.qcut(signal, classes, labels=False))
    with pytest.raises(wp.UnsupportedModel, match=message):
        wp.load(source)
    assert wp.Explainer(source, X[:2]).attribute(X[2:3]).values.any()


@pytest.mark.parametrize(
    "source", [calibrated("tree"), ensemble.BaggingClassifier(), ensemble.IsolationForest()]
)
def test_an_unfitted_combination_is_named(source):
    with pytest.raises(wp.WhyproofError, match=f"this {type(source).__name__} is not fitted"):
        wp.load(source)


@pytest.mark.parametrize("name", ["isotonic folds of xgboost", "stack", "scaled target"])
def test_a_fingerprint_follows_what_was_fitted_and_no_address(name):
    """A resumed batch and a stored audit know their model by it."""
    source = combined_zoo.case(name).source
    changed, own = copy.deepcopy(source), fingerprint(wp.load(source))
    assert fingerprint(wp.load(changed)) == own
    assert b" at 0x" not in b"".join(fingerprints._pieces(wp.load(source)))
    if name == "scaled target":
        changed.transformer_.mean_ += 1e-9
    elif name == "stack":
        changed.final_estimator_.intercept_ += 1e-9
    else:
        changed.calibrated_classifiers_[1].calibrators[0].fit(*np.float32([[0.2, 0.9], [0, 1]]))
    assert fingerprint(wp.load(changed)) != own

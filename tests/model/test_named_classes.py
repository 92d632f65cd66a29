"""Names for classes, and a threshold on the class that it names."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import whyproof as wp
from loans import fitted, loans
from whyproof.errors import Undecided

NAMES = {0: "approve", 1: "decline"}
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.integers(0, 5, (300, 3)).astype(float), columns=list("abc"))
Y = (X.a + X.b - X.c + RANDOM.normal(0, 2, len(X)) > 2).astype(int)
GRID = pd.DataFrame(np.indices((5, 5, 5)).reshape(3, -1).T.astype(float), columns=X.columns)

SMALL = {"n_estimators": 7, "max_depth": 3, "random_state": 0}
QUIET = {"verbose": -1, "n_jobs": 1, **SMALL}
SOURCES = {
    "tree": lambda: DecisionTreeClassifier(max_depth=4),
    "forest": lambda: ensemble.RandomForestClassifier(**SMALL),
    "pipeline": lambda: make_pipeline(StandardScaler(), ensemble.ExtraTreesClassifier(**SMALL)),
    "wrapped": lambda: FixedThresholdClassifier(SOURCES["forest"](), threshold=0.2, pos_label=0),
    "adaboost": lambda: ensemble.AdaBoostClassifier(n_estimators=12, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(**SMALL),
    "exponential": lambda: ensemble.GradientBoostingClassifier(loss="exponential", **SMALL),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=7, max_depth=3),
    "xgboost": lambda: XGBClassifier(n_jobs=1, **SMALL),
    "softprob": lambda: XGBClassifier(objective="multi:softprob", num_class=2, n_jobs=1, **SMALL),
    "lightgbm": lambda: LGBMClassifier(**QUIET),
    "multiclass": lambda: LGBMClassifier(objective="multiclass", num_class=2, **QUIET),
    "catboost": lambda: CatBoostClassifier(
        verbose=0, thread_count=1, allow_writing_files=False, **SMALL
    ),
    "calibrated": lambda: CalibratedClassifierCV(SOURCES["xgboost"](), cv=2),
    "vote": lambda: ensemble.VotingClassifier(
        [(name, SOURCES[name]()) for name in ("forest", "boosting")], voting="soft"
    ),
    "neighbours": lambda: KNeighborsClassifier(n_neighbors=10),
}


@cache
def source_of(name):
    return SOURCES[name]().fit(X, Y)


def thresholds_at(first):
    """Probabilities that occur, and their neighbours, as Python's and as NumPy's numbers."""
    for value in np.unique(first)[[1, len(np.unique(first)) // 2, -2]]:
        yield from map(float, [value, np.nextafter(value, -value)])
        yield np.nextafter(np.float64(value), 0)  # not rounded to float32 by the comparison


@pytest.mark.parametrize("name", SOURCES)
def test_a_threshold_on_the_first_class_reads_the_first_column(name):
    source, accepted = source_of(name), 0
    first = source.predict_proba(GRID)[:, 0]
    model = source if name == "neighbours" else wp.load(source)
    for threshold in thresholds_at(first):
        try:
            explainer = wp.Explainer(model, X, threshold={0: threshold})
        except wp.WhyproofError as error:
            assert "crosses that threshold more than once" in str(error)  # noqa: PT017
            continue
        accepted += 1
        assert explainer.model.predict(GRID).tolist() == np.where(first > threshold, 0, 1).tolist()
    assert accepted >= 6


@pytest.mark.parametrize("name", ["forest", "pipeline", "xgboost", "softprob"])
def test_reasons_and_contrasts_hold_at_a_tie_of_the_first_class(name):
    source = source_of(name)
    first = source.predict_proba(GRID)[:, 0]
    threshold = float(np.sort(first)[60])
    explainer = wp.Explainer(source, X, threshold={0: threshold}, domain="data")
    is_first = first > threshold
    for at in np.argsort(first)[[0, 59, 60, 61, 62, 124]]:
        fixed = list(explainer.why(GRID.iloc[at]).features)
        assert set(is_first[(GRID[fixed] == GRID.iloc[at][fixed]).all(axis=1)]) == {is_first[at]}
        example = explainer.why_not(GRID.iloc[at]).example
        assert (source.predict_proba(example)[0, 0] > threshold) != is_first[at]
    assert len(explainer.audit(GRID[:5], wp.Explainer(source).attribute(GRID[:5])).findings) == 5


@pytest.mark.parametrize(
    "source",
    [
        LogisticRegression(),
        ExplainableBoostingClassifier(interactions=0, outer_bags=1, max_rounds=30, n_jobs=1),
    ],
)
def test_where_the_last_bits_are_not_fixed_a_tie_of_the_first_class_is_undecided(source):
    first, answers = source.fit(X, Y).predict_proba(GRID)[:, 0], []
    for at in np.argsort(first)[[0, 60, 124]]:
        explainer = wp.Explainer(source, X, threshold={0: float(first[at])}, domain="data")
        clear = first != first[at]
        assert (explainer.model.predict(GRID) == np.where(first > first[at], 0, 1))[clear].all()
        try:
            answers.append(explainer.why(GRID.iloc[at]).prediction)
        except Undecided:
            answers.append(None)
    assert answers[:2] == [None, None]
    assert answers[2] in (None, 1)  # near 1, many sums round to one probability


def test_a_linear_model_and_a_function_take_the_first_class_too():
    source = LogisticRegression().fit(X, Y)
    expected = np.where(source.predict_proba(GRID)[:, 0] > 0.3, 0, 1).tolist()
    for model in source, source.predict_proba, lambda rows: source.predict_proba(rows)[:, 1]:
        explainer = wp.Explainer(model, X, threshold={"approve": 0.3}, class_names=NAMES)
        assert (explainer.model.predict(GRID).tolist(), explainer.threshold) == (expected, {0: 0.3})


def test_every_statement_of_a_threshold_names_its_class():
    cases = [(0.3, "decline"), ({1: 0.3}, "decline"), ({"approve": 0.3}, "approve")]
    for threshold, name in cases:
        explainer = wp.Explainer(fitted(), threshold=threshold, class_names=NAMES)
        setting = explainer.audit(loans(2)).setting
        assert setting.model.endswith(f"decision threshold 0.3 for class {name}")
        assert setting.decision.startswith(f"{name} when its probability exceeds 0.3")


@pytest.mark.parametrize("names", [None, NAMES])
def test_an_audit_that_the_release_stored_with_a_threshold_joins_a_new_one(names, tmp_path):
    explainer = wp.Explainer(fitted(), threshold=0.3, class_names=names)
    new = explainer.audit(loans(3))
    plain = json.loads(json.dumps(new.to_plain()))
    plain["setting"]["model"] = (
        "XGBClassifier, 4 features, 4 trees, 2 classes, decision threshold 0.3"
    )
    old = wp.Audit.from_plain(plain, explainer)
    assert wp.Audit.concat([old, new]).setting.model == new.setting.model
    old.to_html(tmp_path / "report.html")
    assert "proved anew" not in (tmp_path / "report.html").read_text("utf-8")


def test_names_are_printed_and_fields_keep_the_labels():
    explainer = pickle.loads(pickle.dumps(wp.Explainer(fitted(), loans(), class_names=NAMES)))
    for at, label in enumerate(fitted().predict(loans(4)).tolist()):
        row = loans(4).iloc[[at]]
        reason, contrast = explainer.why(row), explainer.why_not(row, target=NAMES[1 - label])
        assert (reason.prediction, contrast.prediction) == (label, 1 - label)
        assert str(reason).endswith(f"THEN {NAMES[label]}")
        assert f"it to {NAMES[1 - label]} (probability of " in str(contrast)
    values = explainer.attribute(loans(4))
    assert repr(values).startswith("Attribution of the margin of decline:")
    assert "margin of decline" in values.plot_bar().get_xlabel()
    by_name, by_label = (explainer.reason_codes(loans(9), only=only) for only in ("decline", 1))
    pd.testing.assert_frame_equal(by_name, by_label)
    assert set(by_name["prediction"]) == {1}


def test_each_of_several_classes_goes_by_its_name():
    explainer = wp.Explainer(fitted("three"), class_names={0: "low", 2: "high"})
    values, row = explainer.attribute(loans(1)), loans(1)
    high = values.for_class("high")
    assert (high.target, high.subject) == (2, "margin of high")
    assert np.array_equal(high.values, values.values[..., 2])
    assert ["0, low" in repr(values), "0, 1" in repr(values)] == [True, True]
    assert values.to_frame().index.get_level_values("class").tolist() == [0, 1, 2]
    games = (explainer.game(row, target=target).to_frame() for target in ("high", 2))
    pd.testing.assert_frame_equal(*games)


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("binary", {"class_names": {0: "1", 1: "0"}}, "the label of another class"),
        ("binary", {"class_names": {0: "No", 1: "no"}}, "calls two classes 'no'"),
        ("binary", {"class_names": {2: "maybe"}}, "key of class_names is 2; choose from 0, 1"),
        ("binary", {"class_names": {0: 5}}, "give a name in words"),
        ("binary", {"class_names": ["a", "b"]}, "must be a dict"),
        ("regression", {"class_names": NAMES}, "needs a classifier"),
        ("binary", {"threshold": {"Bad": 0.3}}, "class in threshold is 'Bad'; choose from 0, 1"),
        ("binary", {"threshold": {0: 0.7, 1: 0.3}}, "give one class and its probability"),
        ("binary", {"threshold": {0: None}}, "give one class and its probability"),
        ("binary", {"threshold": {0: 30}}, "a probability from 0 to 1"),
        ("three", {"threshold": {0: 0.3}}, "needs a classifier with two classes"),
    ],
)
def test_bad_names_and_thresholds_are_refused(task, arguments, message):
    with pytest.raises(wp.WhyproofError, match=message):
        wp.Explainer(fitted(task), **arguments)


def test_a_first_class_that_no_rule_can_read_is_refused():
    source = LGBMClassifier(objective="multiclassova", num_class=2, **QUIET).fit(X, Y)
    with pytest.raises(wp.WhyproofError, match="put it on the second class"):
        wp.Explainer(source, threshold={0: 0.3})


def test_a_text_label_names_the_class_that_is_explained():
    X = np.arange(20.0)[:, None]
    source = LogisticRegression().fit(X, np.where(X[:, 0] > 9, "good", "bad"))
    values = wp.Explainer(source, X).attribute(X[:2], output="probability")
    assert repr(values).startswith("Attribution of the probability of good:")

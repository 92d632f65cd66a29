"""The audit against its definitions, on models that can be tried in full."""

import itertools
import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brute
import whyproof as wp
import zoo
from whyproof.audit import findings
from whyproof.audit.scores import Scores


def by_definition(favour, relevant, is_sufficient, top):
    """The findings for scores that are positive in favour of the prediction."""
    features = range(len(favour))
    wrong = [abs(favour[f]) for f in features if f not in relevant]
    right = [abs(favour[f]) for f in relevant]
    ranking = sorted(features, key=lambda f: (-favour[f], f))
    cited = {f for f in ranking[:top] if favour[f] > 0}
    both = bool(wrong and right)
    return {
        "outranks": both and max(wrong) > min(right),
        "tied": both and max(wrong) == min(right),
        "irrelevant_first": both and max(wrong) > max(right),
        "irrelevant_scored": any(wrong),
        "relevant_unscored": 0 in right,
        "irrelevant_cited": bool(cited - set(relevant)),
        "top_sufficient": is_sufficient(cited),
        "features_needed": next(k for k in range(len(favour) + 1) if is_sufficient(ranking[:k])),
    }


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("kind", ["tree", "forest", "xgboost", "lightgbm"])
@pytest.mark.parametrize("own", [True, False])
def test_findings_follow_the_definitions(kind, classes, own):
    case = zoo.case(kind, seed=classes + 1, classes=classes)
    tolerance = None if classes else 0.4
    explainer = wp.Explainer(case.source, domain=case.values, tolerance=tolerance)
    rng = np.random.default_rng(0)
    points = rng.choice(len(case.space.points), 20, replace=False)
    X = case.space.points.iloc[points]
    values = explainer.attribute(X).values
    values = values if own else rng.integers(-2, 3, values.shape)
    found = explainer.audit(X, None if own else values, top=2, thorough=True).findings
    tests = [*findings.TESTS, "features_needed"]
    assert explainer.audit(X, None if own else values, top=2).findings[tests].equals(found[tests])
    assert found.index.equals(X.index)
    for point, scores, line in zip(points, values, found.to_dict("records"), strict=True):
        truth, predicted = case.space.at(point, tolerance), case.space.predictions[point]
        side = {0: np.sign(scores.sum()), 2: 1 if predicted else -1, 3: 1}[classes]
        favour = side * (scores[:, predicted] if classes == 3 else scores)
        expected = by_definition(favour, truth.relevant, truth.is_sufficient, 2)
        if side == 0:  # Nothing is in favour, but the scores keep their sizes.
            sizes = by_definition(scores, truth.relevant, truth.is_sufficient, 2)
            expected |= {test: sizes[test] for test in findings.TESTS[:5]}
        assert {test: line[test] for test in expected} == expected
        assert line["prediction"] == predicted
        assert line["relevant"] == case.space.named(truth.relevant)
        assert line["irrelevant"] == case.space.named(truth.irrelevant)
        assert line["reason"] in set(map(case.space.named, truth.reasons))


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(-3, 3), st.sampled_from([0, 0, 1]), st.sampled_from("rriiu")),
        min_size=1,
        max_size=4,
    ),
    st.integers(1, 3),
    st.sets(st.integers(0, 3), max_size=2),
)
def test_a_decided_test_holds_however_the_doubts_resolve(features, top, needed):
    value, error, status = map(np.array, zip(*features, strict=True))
    needed = {f for f in needed if f < len(value)}
    scores = Scores(value.astype(float), error.astype(float))
    found = findings.against_relevance(scores, status == "r", status == "i", top)._asdict()
    found["top_sufficient"] = findings.top_sufficient(scores, top, lambda s: s[list(needed)].all())
    found["features_needed"] = findings.features_needed(scores, lambda s: s[list(needed)].all())
    if not error.any() and "u" not in status:
        assert None not in found.values()
    true_values = itertools.product(*({v - e, v, v + e} for v, e in zip(value, error, strict=True)))
    true_statuses = itertools.product(*("ri" if each == "u" else each for each in status))
    for favour, statuses in itertools.product(true_values, true_statuses):
        relevant = [f for f, each in enumerate(statuses) if each == "r"]
        expected = by_definition(favour, relevant, needed.issubset, top)
        assert {t: v for t, v in found.items() if v is not None and v != expected[t]} == {}


@pytest.fixture(scope="module")
def first_decides():
    """Only `a` is relevant at (1, 1)."""
    model = wp.from_function(lambda p: 3 if p[0] else 4 * p[1], {"a": [0, 1], "b": [0, 1]})
    return wp.Explainer(model)


@pytest.mark.parametrize(
    ("scores", "outranks", "tied", "scored"),
    [
        ([0.5, 0.5 + 1e-9], pd.NA, pd.NA, True),
        ([0.5, 0.5], False, True, True),
        ([0.5, 1e-17], False, False, pd.NA),
        ([0.5, 0.0], False, False, False),
        ([Fraction(1, 2), Fraction(1, 2) + Fraction(1, 10**30)], True, False, True),
    ],
)
def test_noise_is_never_a_finding(first_decides, scores, outranks, tied, scored):
    line = first_decides.audit([[1, 1]], [scores]).findings.iloc[0]
    found = line[["outranks", "tied", "irrelevant_scored"]].tolist()
    assert list(map(str, found)) == list(map(str, [outranks, tied, scored]))


def test_a_discrete_classifier_is_compared_exactly_even_from_floats(first_decides):
    line = first_decides.audit([[1, 1]], first_decides.attribute([[1, 1]])).findings.iloc[0]
    assert (line["max_irrelevant"], line["min_relevant"]) == (Fraction(1, 2), Fraction(0))
    assert line[["relevant_unscored", "irrelevant_first", "irrelevant_cited"]].all()


def test_sampling_error_leaves_a_close_comparison_undecided():
    scores = Scores.sampled(np.array([1.0, 1.1]), np.array([0.1, 0.1]), 0)
    tests = findings.against_relevance(scores, np.array([True, False]), np.array([False, True]), 2)
    assert (tests.outranks, tests.irrelevant_cited) == (None, True)


@pytest.mark.parametrize("classes", [2, 3])
def test_every_form_of_an_attribution_gives_the_same_findings(classes):
    case = zoo.case("xgboost", 5, classes)
    explainer, X = wp.Explainer(case.source, case.X), case.X.iloc[10:30]
    own = explainer.attribute(X)
    forms = [own, own.values, own.to_shap(), own.to_frame(), own.to_frame().iloc[:, ::-1]]
    expected = explainer.audit(X).findings
    for form in forms:
        pd.testing.assert_frame_equal(explainer.audit(X, form).findings, expected)


@pytest.mark.parametrize("kind", ["forest", "xgboost"])
def test_shap_own_values_are_audited_like_ours(kind):
    shap = pytest.importorskip("shap")
    case = zoo.case(kind, 3, missing=False)
    explainer, X = wp.Explainer(case.source), case.X[:30]
    theirs = explainer.audit(X, shap.TreeExplainer(case.source)(X)).findings[list(findings.TESTS)]
    assert theirs.notna().all(axis=None)
    pd.testing.assert_frame_equal(theirs, explainer.audit(X).findings[list(findings.TESTS)])


def test_a_wrong_attribution_is_refused_with_the_cause():
    case = zoo.case("xgboost", 5)
    explainer, X = wp.Explainer(case.source), case.X.iloc[5:8]
    frame = explainer.attribute(X).to_frame()
    wrong = {
        "other rows": explainer.attribute(case.X[:3]),
        r"shape \(2, 4\)": np.ones((2, 4)),
        "base value, drop it": np.ones((3, 5)),
        "lacks the column.*'c'": frame.rename(columns={"c": "z"}),
        "different row labels": frame[::-1],
        "row 0 for 'b'": frame.assign(b=np.nan),
        "only numbers": frame.assign(b="high"),
    }
    for message, attribution in wrong.items():
        with pytest.raises(wp.WhyproofError, match=message):
            explainer.audit(X, attribution)


def test_running_out_of_time_makes_no_false_claim():
    case = zoo.case("xgboost", 2, features=6, trees=20)
    known = wp.Explainer(case.source).audit(case.X[:20]).findings
    hurried = wp.Explainer(case.source, time_limit=1e-9).audit(case.X[:20])
    columns = [*findings.TESTS, "features_needed"]
    assert hurried.findings[columns].isna().any(axis=None)
    assert (hurried.findings[columns] == known[columns]).fillna(True).all(axis=None)
    assert "undecided test" in " ".join(hurried.summary().split())


def test_threads_chunks_and_pickles_change_nothing(tmp_path):
    case = zoo.case("forest", 4, classes=3)
    X = case.space.points[:300]
    whole = wp.Explainer(case.source, n_jobs=1).audit(X)
    explainer = pickle.loads(pickle.dumps(wp.Explainer(case.source, n_jobs=3)))
    plains = [json.dumps(explainer.audit(X[at : at + 230]).to_plain()) for at in (0, 230, 460)]
    joined = wp.Audit.concat(wp.Audit.from_plain(json.loads(each), explainer) for each in plains)
    pd.testing.assert_frame_equal(joined.findings, whole.findings)
    whole.to_html(tmp_path / "whole.html")
    pickle.loads(pickle.dumps(joined)).to_html(tmp_path / "joined.html")
    assert (tmp_path / "whole.html").read_bytes() == (tmp_path / "joined.html").read_bytes()


def test_no_rows_and_a_constant_model(tmp_path):
    explainer = wp.Explainer(wp.from_function(lambda point: 1, {"a": [0, 1], "b": [0, 1]}))
    points = brute.grid({"a": [0, 1], "b": [0, 1]})
    constant, empty = explainer.audit(points), explainer.audit(points[:0])
    assert constant.counts["true"].to_dict() == dict.fromkeys(findings.TESTS, 0) | {
        "top_sufficient": 4
    }
    assert constant.findings["features_needed"].tolist() == [0] * 4
    assert "no rows" in empty.summary()
    assert (len(empty.table()), empty.rate()) == (0, 0)
    for audit, text in [(constant, "No change within the domain"), (empty, "no rows")]:
        audit.to_html(tmp_path / "report.html")
        assert text in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_cited_features_come_in_the_order_of_the_ranking(first_decides):
    assert first_decides.audit([[1, 1]], [[1, 2]]).findings["cited"][0] == ("b", "a")
    assert first_decides.audit([[1, 1]], [[-2, -1]]).findings["cited"][0] == ("a", "b")


def test_equal_rows_keep_their_own_scores(first_decides):
    scores = [[1.0, 2.0], [2.0, 1.0], [1.0, 2.0]]
    found = first_decides.audit([[1, 1]] * 3, scores).findings
    assert found["outranks"].tolist() == [True, False, True]

"""Audits of the codes that were sent, of groups, and of strength."""

import itertools
import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import brute
import whyproof as wp
import zoo
from whyproof.audit.findings import SCORE_TESTS

GROUPS = {"Too little saved": ["a", "d"], "Short history": ["e"]}


@pytest.fixture(scope="module")
def case():
    return zoo.case("xgboost", 6, features=5, trees=8)


@pytest.fixture(scope="module")
def explainer(case):
    return wp.Explainer(case.source, case.X, domain=case.values)


def test_sent_codes_get_the_tests_that_need_no_scores(case, explainer):
    X, rng = case.space.points[::67], np.random.default_rng(0)
    codes = [rng.permutation(X.columns)[: rng.integers(4)].tolist() for _ in range(len(X))]
    audit = explainer.audit(X, codes=codes, top=3)
    for sent, (point, line) in zip(codes, audit.findings.iterrows(), strict=True):
        truth, row = case.space.at(point), X.loc[[point]]
        assert line.cited == tuple(sent)
        assert line.irrelevant_cited == bool(set(sent) & set(case.space.named(truth.irrelevant)))
        assert line.top_sufficient == truth.is_sufficient(X.columns.get_indexer(sent).tolist())
        assert line.strength == brute.strength(case.source.predict, case.X, row, sent)
        assert line.weak_cited == (round(80 * (line.best_strength - line.strength)) > 8)
    assert 0 < audit.rate("weak_cited") < 1
    assert audit.findings[list(SCORE_TESTS)].isna().all(axis=None)
    assert list(audit.counts.index) == ["irrelevant_cited", "top_sufficient", "weak_cited"]
    assert audit.counts["undecided"].sum() == 0
    with pytest.raises(wp.WhyproofError, match="outranks is not applicable"):
        audit.rate("outranks")


def test_every_form_of_codes_gives_the_same_findings(case, explainer):
    X = case.X[10:30]
    frame = explainer.reason_codes(X, groups=GROUPS, top=2)
    expected = explainer.audit(X, codes=frame, groups=GROUPS, top=2).findings
    assert not expected["irrelevant_cited"].any()
    assert expected["strength"].equals(frame["strength"])
    sent = frame[["code_1", "code_2"]]
    lists = [[code for code in line if pd.notna(code)] for line in sent.to_numpy()]
    typed = sent.fillna(" ").map(lambda code: f" {code.upper()}").iloc[:, ::-1]
    forms = [
        lists,
        pd.Series(lists, X.index),
        sent.to_numpy(),
        pl.from_pandas(sent),
        frame.reset_index(drop=True).astype({"prediction": str}),
        typed.set_axis(["Reason code 2", "CODE1"], axis=1),
    ]
    for codes in forms:
        found = explainer.audit(X, codes=codes, groups=GROUPS, top=2).findings
        pd.testing.assert_frame_equal(found, expected)
    declined = expected[expected["prediction"] == 1]
    for codes in frame, frame[frame["prediction"] == 1]:
        found = explainer.audit(X, codes=codes, groups=GROUPS, top=2, only=1).findings
        pd.testing.assert_frame_equal(found, declined)


def test_wrong_codes_are_refused_with_the_cause(case, explainer):
    X = case.X[10:13]
    frame = explainer.reason_codes(X)
    wrong = {
        "row 11 hold the unknown code 'ab'": [["a"], ["ab"], []],
        "hold 'a' twice": [["a", "A"], [], []],
        "row 10 has 5 codes, but top is 4": [list("abcde"), [], []],
        "codes for 2 rows, but 3 rows": frame[:2],
        "different row labels": frame[::-1],
        "row 10 are for the prediction": frame.assign(prediction=1 - frame["prediction"]),
        "no column such as code_1": X,
        "'code_1', 'Code 1'": frame.assign(**{"Code 1": "a"}),
        "list of names for each row": ["a", "b", "c"],
    }
    for message, codes in wrong.items():
        with pytest.raises(wp.WhyproofError, match=message):
            explainer.audit(X, codes=codes)
    with pytest.raises(wp.WhyproofError, match="'a', which is in the group"):
        explainer.audit(X, codes=[["a"]] * 3, groups=GROUPS)
    with pytest.raises(wp.WhyproofError, match="not both"):
        explainer.audit(X, explainer.attribute(X), codes=frame)


def test_every_form_of_grouped_scores_gives_the_same_findings(case, explainer):
    X = case.X[:25]
    grouped = explainer.attribute(X, groups=GROUPS)
    expected = explainer.audit(X, groups=GROUPS, top=2).findings
    assert set().union(*expected["relevant"]) == set(grouped.feature_names)
    pd.testing.assert_frame_equal(explainer.audit(X, grouped, top=2).findings, expected)
    for scores in grouped.to_frame().iloc[:, ::-1], grouped.values, grouped.to_shap():
        audit = explainer.audit(X, scores, groups=GROUPS, top=2)
        pd.testing.assert_frame_equal(audit.findings, expected)
        assert "add up to this model's margin" in audit.setting.match
    with pytest.raises(wp.WhyproofError, match="other groups"):
        explainer.audit(X, grouped, groups={"g": ["a", "b"]})


def test_scores_of_single_features_are_added_up_by_group(case, explainer):
    X = case.X[:25]
    single = explainer.attribute(X)
    frame = single.to_frame()
    sums = frame[["b", "c"]].assign(**{name: frame[m].sum(axis=1) for name, m in GROUPS.items()})
    expected = explainer.audit(X, sums, groups=GROUPS).findings
    for scores in single, frame, single.values:
        audit = explainer.audit(X, scores, groups=GROUPS)
        pd.testing.assert_frame_equal(audit.findings, expected)
        assert audit.setting.attribution.endswith("added up by group")


@pytest.mark.parametrize("sent", [False, True])
def test_parts_are_stored_and_joined_to_the_whole(case, explainer, sent):
    def audit(X):
        codes = explainer.reason_codes(X, groups=GROUPS) if sent else None
        return explainer.audit(X, codes=codes, groups=GROUPS)

    whole = audit(case.X[:30])
    stored = [json.dumps(audit(case.X[at : at + 15]).to_plain()) for at in (0, 15)]
    joined = wp.Audit.concat(wp.Audit.from_plain(json.loads(each), explainer) for each in stored)
    pd.testing.assert_frame_equal(joined.findings, whole.findings)
    assert joined.to_plain()["kept"] == whole.to_plain()["kept"]
    assert joined.setting._replace(date="") == whole.setting._replace(date="")


def test_hashes_tell_models_data_and_rows_apart(case, explainer):
    def hashes(explainer, X):
        setting = explainer.audit(X).setting
        return np.array([setting.model_hash, setting.data_hash, setting.rows_hash])

    own, other = hashes(explainer, case.X[:3]), zoo.case("xgboost", 6, features=5, trees=9).source
    assert (hashes(wp.Explainer(case.source, case.X), case.X[:3]) == own).all()
    assert (hashes(wp.Explainer(other, case.X), case.X[:3]) != own).tolist() == [1, 0, 0]
    assert (hashes(wp.Explainer(case.source, case.X[1:]), case.X[:3]) != own).tolist() == [0, 1, 0]
    assert (hashes(explainer, case.X[1:4]) != own).tolist() == [0, 0, 1]
    first, second = (wp.Explainer(case.source, case.X.to_numpy()) for _ in range(2))
    assert (hashes(first, case.X[:3]) == hashes(second, case.X[:3])).all()


def test_without_data_nothing_is_measured(case):
    audit = wp.Explainer(case.source).audit(case.X[:3])
    assert {"strength", "weak_cited", "stronger"}.isdisjoint(audit.findings)
    with pytest.raises(wp.WhyproofError, match="training rows as data"):
        audit.rate("weak_cited")


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_no_set_of_an_audit_holds_a_code_in_never(case, explainer, groups):
    X, members = case.X[:40], lambda codes: [f for c in codes for f in (groups or {}).get(c, [c])]
    whole = explainer.audit(X, top=5, groups=groups).findings
    free = explainer.audit(X, top=2, groups=groups)
    barred = free.setting.form_letters[0][1][0]
    audit = explainer.audit(X, top=2, groups=groups, never=[barred])
    for sets in free.findings["cited"], free.findings["stronger"]:
        assert any(barred in each for each in sets)
    assert not any(barred in letter for _, letter in audit.setting.form_letters)
    others = [name for name in explainer._settings.grouping(groups).names if name != barred]
    for at, line in audit.findings.iterrows():
        assert line.cited == tuple(name for name in whole["cited"][at] if name != barred)[:2]
        assert line.irrelevant_cited == bool(set(line.cited) & set(line.irrelevant))
        assert barred not in line.stronger
        strength = partial(brute.strength, case.source.predict, case.X, X.loc[[at]])
        assert line.strength == strength(members(line.cited))
        assert line.best_strength == strength(members(line.stronger))
        if at < 6:
            pairs = itertools.combinations(others, 2)
            assert line.random_strength in [strength(members(pair)) for pair in pairs]
    unchanged = [*SCORE_TESTS, "features_needed", "reason"]
    assert audit.findings[unchanged].equals(free.findings[unchanged])


def test_an_audit_records_never_and_refuses_codes_that_break_it(case, explainer, tmp_path):
    X = case.X[:20]
    barred = explainer.reason_codes(X, top=1)["code_1"].mode()[0]
    codes = explainer.reason_codes(X, top=1, never=[barred])
    audit = explainer.audit(X, codes=codes, top=1, never=barred)
    assert audit.rate("weak_cited") < explainer.audit(X, codes=codes, top=1).rate("weak_cited")
    stored = wp.Audit.from_plain(json.loads(json.dumps(audit.to_plain())), explainer)
    assert f"Never cited: {barred}\n" in stored.summary()
    stored.to_html(tmp_path / "report.html")
    assert "Never cited" in (tmp_path / "report.html").read_text(encoding="utf-8")
    advice = explainer.audit(X, codes=[[]] * 20, top=1, never=barred).summary()
    assert f"reason_codes(X, top=1, never=['{barred}'])" in advice
    assert f"--top 1 --never {barred}" in advice
    with pytest.raises(wp.WhyproofError, match="their never differs"):
        wp.Audit.concat([audit, explainer.audit(X, codes=codes, top=1)])
    with pytest.raises(wp.WhyproofError, match="row 1 was sent the code 'a', which is in never"):
        explainer.audit(X[:2], codes=[["b"], ["b", "a"]], never=["a"])
    with pytest.raises(wp.WhyproofError, match=r"never.*'z'"):
        explainer.audit(X, never=["z"])

"""The audit's fixed amount of work, beside the thorough search."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from xgboost import XGBClassifier

import whyproof as wp
import zoo
from whyproof.audit import findings
from whyproof.reasons import row_search

TESTS = list(findings.TESTS)


@pytest.fixture(scope="module")
def wide():
    """A model with more features than the tests need, its rows, and their thorough findings."""
    values, y = make_classification(400, 16, n_informative=5, flip_y=0.1, random_state=0)
    X = pd.DataFrame(values).add_prefix("x")
    source = XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1).fit(X, y)
    full = wp.Explainer(source, time_limit=None).audit(X[:20], thorough=True).findings
    assert not full["undecided"].map(len).any()
    return source, X[:20], full


def test_the_default_leaves_features_undecided_but_no_test(wide):
    source, X, full = wide
    audit = wp.Explainer(source).audit(X)
    found = audit.findings
    assert found["undecided"].map(len).any()
    pd.testing.assert_frame_equal(found[TESTS], full[TESTS])
    for column in ("relevant", "irrelevant", "outranking"):
        assert all(set(a) <= set(b) for a, b in zip(found[column], full[column], strict=True))
    drawn = found["outranks"].astype(bool)
    assert (found["min_relevant"] >= full["min_relevant"])[drawn].all()
    assert (found["max_irrelevant"] <= full["max_irrelevant"])[drawn].all()
    assert (found["max_irrelevant"] > found["min_relevant"]).equals(drawn)
    assert len(audit.plot().collections[-1].get_offsets()) == drawn.sum() > 0


@pytest.mark.parametrize("work", [0, 1_000, 4_000])
def test_a_spent_budget_says_nothing_false_and_the_same_in_any_company(wide, work, monkeypatch):
    monkeypatch.setattr(findings, "WORK_PER_ROW", work)
    monkeypatch.setattr(row_search, "WORK_PER_UNIT", work // 4)
    source, X, full = wide
    found = wp.Explainer(source, n_jobs=1).audit(X).findings
    assert found[TESTS].isna().any(axis=None) or work > 1_000
    assert (found[TESTS] == full[TESTS]).all(axis=None)
    backwards = wp.Explainer(source, n_jobs=2, time_limit=None).audit(X[:4:-1]).findings
    pd.testing.assert_frame_equal(backwards.sort_index(), found[5:], check_index_type=False)


def test_codes_that_their_own_searches_leave_open_get_the_rows_work(wide, monkeypatch):
    monkeypatch.setattr(row_search, "WORK_PER_UNIT", 0)
    source, X, full = wide
    codes = [list(X.columns[at % 12 : at % 12 + 4]) for at in range(len(X))]
    found = wp.Explainer(source).audit(X, codes=codes).findings
    pairs = zip(codes, full["irrelevant"], strict=True)
    assert found["irrelevant_cited"].tolist() == [bool({*own} & {*idle}) for own, idle in pairs]


@pytest.mark.parametrize(("kind", "is_full"), [("tree", True), ("xgboost", False)])
def test_a_single_tree_needs_no_budget(kind, is_full, monkeypatch):
    monkeypatch.setattr(findings, "WORK_PER_ROW", 0)
    monkeypatch.setattr(row_search, "WORK_PER_UNIT", 0)
    case = zoo.case(kind, seed=1)
    X = case.space.points.iloc[np.random.default_rng(0).choice(len(case.space.points), 20)]
    found = wp.Explainer(case.source, domain=case.values).audit(X).findings
    assert found["undecided"].map(len).any() != is_full

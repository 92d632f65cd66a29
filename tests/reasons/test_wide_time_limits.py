"""On a wide model, the steps around a search mind the time limit too.

The clock is made up: it moves only when certain steps are taken.
"""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import whyproof as wp
from whyproof.calls import answering, grid_answering
from whyproof.prover.replay import Replay
from whyproof.reasons import row_query
from whyproof.reasons.recourse import relations
from whyproof.reasons.recourse.columns import Lever
from whyproof.reasons.rules import between_points, widening
from whyproof.runtime.deadline import CLOCK

COLUMNS = 300


class MadeUpClock:
    def __init__(self, monkeypatch):
        self.seconds, self._monkeypatch = 0, monkeypatch
        monkeypatch.setattr(CLOCK, "now", lambda: self.seconds)

    def charge(self, owner, name, seconds=1):
        """Let each call of a function take so long."""
        function = getattr(owner, name)

        def charged(*arguments, **options):
            self.seconds += seconds
            return function(*arguments, **options)

        self._monkeypatch.setattr(owner, name, charged)


@pytest.fixture
def clock(monkeypatch):
    return MadeUpClock(monkeypatch)


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(rng.random((400, COLUMNS)) * (rng.random((400, COLUMNS)) < 0.1))
    score = X @ rng.normal(size=COLUMNS)
    return LogisticRegression().fit(X, score > np.median(score)), X


def explainer_of(wide, time_limit):
    return wp.Explainer(*wide, domain="data", time_limit=time_limit)


def assert_forces_the_prediction(rule, wide):
    """The two corners with the least and the greatest score get the row's prediction."""
    source, X = wide
    low, high = X.min(axis=0).toarray()[0], X.max(axis=0).toarray()[0]
    for name, condition in rule.items():
        at = int(name[1:])
        low[at], high[at] = max(low[at], condition.low), min(high[at], condition.high)
    rises = source.coef_[0] > 0
    corners = np.array([np.where(rises, low, high), np.where(rises, high, low)])
    assert (source.predict(corners) == source.predict(X[:1])).all()
    assert rule.matches(X[:1]).all()


def test_the_conditions_of_a_rule_are_ready_when_time_is_up(wide, clock):
    reason = explainer_of(wide, COLUMNS).why(wide[1][:1])
    assert len(reason.features) > answering.FEW_CONDITIONS
    clock.charge(answering, "condition")
    clock.charge(widening, "_safe_cells", 20)
    assert not reason.rule.widest
    assert COLUMNS <= clock.seconds <= COLUMNS + 40
    assert_forces_the_prediction(reason.rule, wide)


@pytest.mark.parametrize("limit", [1.5, 2.5, 3.5])
def test_all_stages_of_a_linear_rule_share_one_limit(wide, clock, limit):
    """Each takes about as many steps as the reason has features."""
    size = len(explainer_of(wide, None).why(wide[1][:1]).features)
    reason = explainer_of(wide, limit * size).why(wide[1][:1])
    clock.charge(widening, "_safe_cells")
    clock.charge(between_points, "_last_on_way")
    assert reason.rule.widest == (limit > 3)
    assert clock.seconds <= limit * size + 2
    assert_forces_the_prediction(reason.rule, wide)


def test_preparing_for_a_row_counts(wide, clock):
    clock.charge(grid_answering.Grid, "__init__", 11)
    reason = explainer_of(wide, 10).why(wide[1][:1])
    assert (reason.minimal, len(reason.features)) == (False, COLUMNS)


def test_witnesses_are_not_pulled_back_when_time_is_up(wide, clock, monkeypatch):
    monkeypatch.setattr(row_query, "TREES_PER_SLICE", 10 * COLUMNS)
    clock.charge(Replay, "pull_back")
    reason = next(explainer_of(wide, 20).reasons(wide[1][:1]))
    assert clock.seconds == 20
    assert reason.features == explainer_of(wide, None).why(wide[1][:1]).features


@pytest.mark.parametrize("step", [(relations, "_is_ordered"), (Lever, "moves")])
def test_recourse_stops_reading_columns(wide, clock, step):
    clock.charge(*step)
    with pytest.raises(wp.TimeLimit):
        explainer_of(wide, 20).recourse(wide[1][:1])
    assert clock.seconds <= 22

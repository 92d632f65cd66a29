"""Time limits, threads and large models."""

import itertools
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier

import diagrams
import whyproof as wp
import zoo
from whyproof.calls import answering, reasoning
from whyproof.discrete.json_reading import read_discrete
from whyproof.reasons import cheapest
from whyproof.runtime import deadline
from whyproof.runtime.deadline import Deadline
from whyproof.runtime.garbage import collection_paused


def run_out_after(monkeypatch, checks, more_each_time=0):
    """Make every deadline pass at a given look at the clock, and stay passed until restarted."""

    allowances = itertools.count(checks, more_each_time)

    class Counted(Deadline):
        def restart(self):
            super().restart()
            self.left = next(allowances)

        @property
        def remaining(self):
            self.left -= 1
            return 60.0 if self.left >= 0 else -1.0

    for module in answering, reasoning:
        monkeypatch.setattr(module, "Deadline", Counted)


@pytest.mark.parametrize("kind", ["xgboost", "tree"])
@pytest.mark.parametrize("checks", [0, 1, 2, 3, 5, 8, 13, 21, 34])
def test_a_time_out_never_makes_a_false_claim(monkeypatch, kind, checks):
    case = zoo.case(kind, 1, features=6, trees=12, missing=False)
    explainer = wp.Explainer(case.source, domain=case.values)
    run_out_after(monkeypatch, checks)

    def numbered(names):
        return frozenset(map(case.space.names.index, names))

    for at in (5, 1234, 3000):
        row, truth, own = case.space.points.iloc[at], case.space.at(at), case.space.predictions[at]
        least = min(map(len, truth.reasons))
        for smallest in (False, True):
            reason = explainer.why(row, smallest=smallest)
            assert truth.is_sufficient(numbered(reason.features))
            assert not reason.minimal or numbered(reason.features) in truth.reasons
            assert not reason.optimal or len(reason.features) == least
            inside = np.ones(len(case.space.points), dtype=bool)
            for name, condition in reason.rule.items():
                inside &= case.space.points[name].isin([v for v in range(4) if v in condition])
            assert (case.space.predictions[inside] == own).all()
            with suppress(wp.TimeLimit):
                contrast = explainer.why_not(row, smallest=smallest)
                assert case.source.predict(contrast.example)[0] != own
                assert not contrast.minimal or numbered(contrast.features) in truth.contrasts
                assert not contrast.optimal or len(contrast.features) == min(
                    map(len, truth.contrasts)
                )
            found = explainer.relevance(row, smallest=smallest)
            reasons = [each for each in truth.reasons if len(each) == least or not smallest]
            relevant = frozenset().union(*reasons)
            assert numbered(found.relevant) == relevant - numbered(found.undecided)
            assert not numbered(found.irrelevant) & relevant
            necessary = frozenset.intersection(*reasons) - numbered(found.undecided)
            assert numbered(found.necessary) == necessary
        with suppress(wp.TimeLimit):
            assert {numbered(each.features) for each in explainer.reasons(row)} == truth.reasons


def test_without_time_a_call_with_no_partial_answer_raises(monkeypatch):
    case = zoo.case("xgboost", 1, features=6, trees=12, missing=False)
    explainer, row = wp.Explainer(case.source), case.X.iloc[0]
    run_out_after(monkeypatch, 0)
    for call in (
        lambda: explainer.why_not(row),
        lambda: explainer.counterexample(row, []),
        lambda: explainer.importance(row, "frequency"),
        lambda: next(explainer.contrasts(row)),
    ):
        with pytest.raises(wp.TimeLimit, match="time limit"):
            call()
    reason = explainer.why(row)
    assert not reason.minimal
    assert "time ran out" in str(reason)
    assert explainer.relevance(row).undecided


def test_an_iterator_goes_on_after_a_time_out(monkeypatch):
    case = zoo.case("xgboost", 1, features=6, trees=12, missing=False)
    explainer = wp.Explainer(case.source, domain=case.values)
    run_out_after(monkeypatch, 0, more_each_time=1)
    contrasts, found, time_outs = explainer.contrasts(case.space.points.iloc[5]), [], 0
    while time_outs < 1000:
        try:
            found.append(next(contrasts).features)
        except wp.TimeLimit:
            time_outs += 1
        except StopIteration:
            break
    assert time_outs > 0
    assert sorted(found) == sorted(map(case.space.named, case.space.at(5).contrasts))


def test_threads_that_share_an_explainer_get_the_serial_results():
    case = zoo.case("xgboost", 1, features=6, trees=12, missing=False)
    explainer = wp.Explainer(case.source, case.X, time_limit=None)

    def answers(at, explainer=explainer):
        row = case.X.iloc[at]
        calls = explainer.why, explainer.why_not, explainer.relevance
        return [str(call(row, smallest=each)) for call in calls for each in (False, True)]

    with ThreadPoolExecutor(4) as pool:
        parallel = list(pool.map(answers, range(12)))
    copy = pickle.loads(pickle.dumps(explainer))
    assert parallel == [answers(at, copy) for at in range(12)]


def counting(label):
    return wp.Explainer(read_discrete(diagrams.counter(60, label)))


def test_a_majority_of_sixty_needs_no_enumeration():
    explainer, row = counting(lambda ones: int(ones > 30)), [1, 1, 0] * 20
    ones = tuple(itertools.compress(explainer.feature_names, row))
    assert len(explainer.why(row).features) == 31
    cheapest = explainer.why(row, costs={name: at for at, name in enumerate(ones)})
    assert (cheapest.features, cheapest.optimal) == (ones[:31], True)
    contrast = explainer.why_not(row, smallest=True)
    assert (len(contrast.features), contrast.optimal) == (10, True)
    assert explainer.why_not(row, within=9) is None
    for smallest in (False, True):
        found = explainer.relevance(row, smallest=smallest)
        assert (found.relevant, found.necessary, found.undecided) == (ones, (), ())
    for measure, score in {
        "frequency": 31 / 40,
        "responsibility": 1 / 31,
        "sufficiency": 1 / 40,
    }.items():
        assert list(explainer.importance(row, measure).values()) == [score * bit for bit in row]
    assert len({each.features for each in itertools.islice(explainer.reasons(row), 5)}) == 5


def test_every_feature_of_a_parity_of_sixty_is_necessary():
    explainer, row = counting(lambda ones: ones % 2), [1, 1, 0] * 20
    assert explainer.why(row, smallest=True).features == explainer.feature_names
    assert explainer.relevance(row).necessary == explainer.feature_names


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_an_endless_enumeration():
    explainer = counting(lambda ones: int(ones > 30))
    reasons = explainer.reasons([1, 1, 0] * 20)
    next(reasons)
    timer = threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    # Python drops an interrupt that arrives in a callback of the collector, as Hypothesis has one.
    with collection_paused():
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            list(itertools.islice(reasons, 20_000))


def test_sets_of_more_than_64_features():
    """In a sum of stumps on bits, the best features to change are those that hurt most alone."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (600, 80)).astype(float)
    source = GradientBoostingRegressor(
        n_estimators=400, max_depth=1, max_features=2, random_state=0
    )
    source.fit(X, X @ rng.uniform(1, 2, 80))
    row = np.ones(80)
    losses = source.predict([row]) - source.predict(row - np.eye(80))
    assert (losses > 0).sum() > 64
    tolerance = np.sort(losses)[-3:].sum() - 1e-3
    explainer = wp.Explainer(
        source, domain={f"x{k}": [0, 1] for k in range(80)}, tolerance=tolerance
    )
    assert explainer.why_not(row, within=2) is None
    costs = rng.uniform(1, 1.2, 80)
    triples = np.array(list(itertools.combinations(range(80), 3)))
    triples = triples[losses[triples].sum(axis=1) > tolerance]
    best = explainer.why_not(row, costs=dict(zip(explainer.feature_names, costs, strict=True)))
    assert best.optimal
    assert best.features == tuple(f"x{k}" for k in triples[costs[triples].sum(axis=1).argmin()])
    relevant = explainer.relevance(row).relevant
    assert relevant == tuple(f"x{k}" for k in np.flatnonzero(losses > 0))


def test_ninety_thousand_columns():
    X = np.zeros((16, 90_000), dtype=np.float32)
    X[:, [7, 70_000, 89_998, 89_999]] = list(itertools.product([0, 1], repeat=4))
    y = X[:, 70_000] * X[:, 89_999]
    source = RandomForestClassifier(2, max_features=None, bootstrap=False).fit(X, y)
    explainer = wp.Explainer(source, time_limit=None)
    assert explainer.why(X[-1], smallest=True).features == ("x70000", "x89999")
    assert explainer.relevance(X[0]).relevant == ("x70000", "x89999")
    assert explainer.why_not(X[0], smallest=True).features == ("x70000", "x89999")


def test_local_search_shrinks_a_smallest_reason_that_runs_out_of_time(monkeypatch):
    X, y = load_breast_cancer(return_X_y=True)
    explainer = wp.Explainer(RandomForestClassifier(40, max_depth=6, random_state=0).fit(X, y), X)
    run_out_after(monkeypatch, 6000)
    with_swaps = [explainer.why(row, smallest=True) for row in X[:5]]
    monkeypatch.setattr(cheapest, "PATIENCE", np.inf)
    without = [explainer.why(row, smallest=True) for row in X[:5]]
    sizes = [sum(len(each.features) for each in found) for found in (with_swaps, without)]
    assert sizes[0] < sizes[1]
    monkeypatch.undo()
    for row, reason in zip(X, with_swaps, strict=False):
        assert explainer.counterexample(row, reason.features) is None


def test_compiling_does_not_count_against_a_time_limit(monkeypatch):
    seconds = [0.0]
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: seconds[0]))
    monkeypatch.setattr(deadline, "CLOCK", deadline.Clock())
    limit = Deadline(10)
    with deadline.CLOCK.stopped():
        seconds[0] += 30
        with deadline.CLOCK.stopped():
            seconds[0] += 30
        limit.check()
    seconds[0] += 4
    assert limit.remaining == 6


@pytest.mark.kernels
def test_a_rule_on_thousands_of_categories_takes_few_searches(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": pd.Categorical(np.arange(30_000) % 2000), "x": rng.random(30_000)})
    y = (X.shop.cat.codes % 3 > 0) & (X.x > 0.1)
    source = xgboost.XGBClassifier(n_estimators=5, max_depth=3, enable_categorical=True).fit(X, y)
    row = X[source.predict(X) == 1].iloc[:1]
    run_out_after(monkeypatch, 300)
    rule = wp.Explainer(source, X).why(row).rule
    assert rule.widest
    others = row.iloc[[0] * 2000].assign(shop=X.shop[:2000].array)
    inside = np.array([shop in rule["shop"] for shop in others.shop])
    assert inside.sum() > 1
    assert (source.predict(others[inside]) == 1).all()

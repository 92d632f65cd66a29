"""The four checks against a brute force on the source's own predictor."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import combined_zoo
import whyproof as wp
import zoo
from brute_checks import Table
from whyproof.checks import claims, pairs

TOLERANCE, SEED, ROUNDS = 0.4, 0, 3
CASES = [
    pytest.param("xgboost", 2, None, marks=pytest.mark.kernels),
    *((kind, 2, None) for kind in zoo.KINDS if kind != "xgboost"),
    *((kind, classes, None) for kind in ("forest", "xgboost", "lightgbm") for classes in (0, 3)),
    ("forest", 2, 0.4),
    ("lightgbm", 2, 0.3),
]


@pytest.fixture(autouse=True)
def _search_even_small_boxes(monkeypatch):
    monkeypatch.setattr(pairs, "FEW_POINTS", 4)


def narrowed(random, values):
    """A random part of the space, so that about half of all claims hold."""

    def some(each):
        return [each[at] for at in np.sort(random.permutation(len(each))[: random.integers(2, 4)])]

    return {name: some(each) for name, each in values.items()}


def gaps_around(widest, is_regressor):
    """No gap, and those just on either side of the widest counterexample."""
    return [0.0] if is_regressor or widest <= 0 else [0.0, 0.98 * widest, min(1.02 * widest, 0.999)]


def failing(widest, gap, table):
    if not hasattr(table.source, "classes_"):
        return widest > TOLERANCE
    return widest > gap if gap else widest >= 0


def assert_decided(check, fails, table, explainer, X):
    assert check.holds is (not fails.any()), check
    assert bool(check) is check.holds
    if explainer.data is not None:
        assert check.in_data == table.at_rows(fails, X).sum(), check
        assert (" changed." not in repr(check)) == (check.holds or check.in_data > 0)
    if not check:
        assert table.at_rows(fails, check.example).tolist() == [True] * len(check.example)


def try_ignores(explainer, table, case, random):
    features = list(random.choice(list(table.values), random.integers(1, 3), replace=False))
    widest, is_regressor = table.widest_flips(features), explainer.model.classes is None
    for gap in gaps_around(widest.max(), is_regressor or not hasattr(case.source, "predict_proba")):
        check = explainer.check_ignores(features, gap=gap)
        assert_decided(check, failing(widest, gap, table), table, explainer, case.X)
        if not check:
            first, second = table.predict(check.example)
            assert first != second
            assert check.predictions == pytest.approx((first, second))
            assert np.ptp(table.probability(check.example), axis=0).max() >= gap
            assert len(check.example.drop(columns=features).drop_duplicates()) == 1
        yield "ignores", check.holds
    flips = explainer.flips(table.points, features)
    assert flips.tolist() == failing(widest, 0, table).ravel().tolist()


def try_monotone(explainer, table, case, random, score):
    name, increasing = random.choice(["a", "c", "d"]), bool(random.integers(2))
    if np.isfinite(table.values[name]).sum() < 2:
        return
    target = int(random.integers(3)) if len(explainer.model.classes or ()) > 2 else None

    def signed(frame):
        scores = score(frame) if target is None else score(frame)[:, target]
        return scores if increasing else -scores

    check = explainer.check_monotone(name, increasing, target=target)
    assert_decided(check, table.falls(signed(table.points), name), table, explainer, case.X)
    if not check:
        assert check.example[name].diff().iloc[1] > 0 > np.diff(signed(check.example))[0]
        assert len(check.example.drop(columns=name).drop_duplicates()) == 1
    yield "monotone", check.holds


def try_rule(explainer, table, case, random):
    names = random.choice(list(table.values), 2, replace=False)
    conditions = {name: table.values[name][: random.integers(1, 3)] for name in names}
    meets = np.all([table.points[name].isin(v) for name, v in conditions.items()], axis=0)
    own = table.predictions.ravel()
    wanted = own[meets][0].item()
    differs = (
        own != wanted if explainer.model.classes else abs(own - np.float64(wanted)) > TOLERANCE
    )
    check = explainer.check_rule(conditions, wanted)
    assert_decided(check, differs & meets, table, explainer, case.X)
    if explainer.data is not None:
        assert check.rows == table.at_rows(meets, case.X).sum()
    yield "rule", check.holds


def try_agrees(explainer, table, case, other):
    threshold = table.threshold and table.threshold + 0.2 * (explainer.data is None)
    theirs, rival = Table(other.source, table.values, case.X, threshold), other.source
    if threshold != table.threshold:
        rival = wp.Explainer(rival, case.X, threshold=threshold)
    widest = table.widest_disagreements(theirs)
    has_shares = all(hasattr(each.source, "predict_proba") for each in (case, other))
    for gap in gaps_around(widest.max(), not has_shares):
        check = explainer.check_agrees(rival, gap=gap)
        assert_decided(check, failing(widest, gap, table), table, explainer, case.X)
        yield "agrees", check.holds


def outcomes(case, others, threshold, score):
    random, model = np.random.default_rng(SEED), wp.load(case.source, data=case.X)
    for turn in range(ROUNDS):
        values = narrowed(random, case.values) if turn else case.values
        tolerance = TOLERANCE if model.classes is None else None
        data = case.X if turn % 2 == 0 else None
        explainer = wp.Explainer(
            model, data, domain=values, threshold=threshold, tolerance=tolerance, n_jobs=1
        )
        table = Table(case.source, values, case.X, threshold)
        yield from try_ignores(explainer, table, case, random)
        yield from try_monotone(explainer, table, case, random, score)
        yield from try_rule(explainer, table, case, random)
        yield from try_agrees(explainer, table, case, others[turn % len(others)])


@pytest.mark.parametrize(("kind", "classes", "threshold"), CASES)
def test_checks_match_a_brute_force(kind, classes, threshold):
    has_labels = kind in ("xgboost", "lightgbm")
    options = {"classes": classes, "categorical": has_labels}
    case = zoo.case(kind, SEED, **options)
    stranger = {"xgboost": "lightgbm", "lightgbm": "xgboost"}.get(kind, "xgboost")
    others = [zoo.case(stranger, SEED, **options), zoo.case(kind, SEED, trees=4, **options), case]
    found = Counter(outcomes(case, others, threshold, case.score))
    assert 0.15 < sum(n for (_, holds), n in found.items() if holds) / found.total() < 0.85


@pytest.mark.parametrize("name", ["frozen", "falling", "logarithm", "mean"])
def test_checks_of_combined_models_match_a_brute_force(name):
    case = combined_zoo.case(name, SEED)
    other = combined_zoo.case("logarithm" if name in combined_zoo.REGRESSORS else "frozen", SEED)
    found = set(outcomes(case, [case, other], None, wp.load(case.source).score))
    assert {holds for _, holds in found} == {True, False}


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_rows_are_counted_alike_by_a_search_of_their_own(classes, monkeypatch):
    monkeypatch.setattr(claims, "MOST_VARIANTS", 0)
    case = zoo.case("xgboost", 1, classes=classes)
    table, X = Table(case.source, case.values, case.X), case.X[:20]
    tolerance, gap = (None, 0.4) if classes else (TOLERANCE, 0.0)
    explainer = wp.Explainer(case.source, X, domain=case.values, tolerance=tolerance)
    fails = failing(table.widest_flips(["a", "d"]), gap, table)
    assert explainer.check_ignores(["a", "d"], gap=gap).in_data == table.at_rows(fails, X).sum()


def test_flip_rates_count_flips_by_a_column():
    case = zoo.case("lightgbm", 0)
    explainer, X = wp.Explainer(case.source, case.X), case.X.assign(team=["x", "y"] * 40)
    flips = explainer.flips(X, ["b"])
    for by in "team", "a", X["team"].tolist():
        rates = explainer.flip_rates(X, ["b"], by)
        expected = flips.groupby(X[by] if isinstance(by, str) else pd.Series(by), dropna=False)
        assert rates["rate"].tolist() == expected.mean().tolist()
        assert (rates["rows"].sum(), rates["undecided"].sum()) == (80, 0)
    assert 0 < flips.sum() < 80

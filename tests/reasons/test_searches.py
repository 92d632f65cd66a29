"""Every reasons call against the brute force, on small fitted models and discrete diagrams."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import brute
from tried_in_full import CASES, build
from whyproof.reasons import cheapest
from whyproof.reasons.relevance import deciding


@pytest.fixture(params=CASES)
def setting(request):
    return build(request.param)


def random_costs(setting, seed):
    costs = np.random.default_rng(seed).choice([0, 0.1, 0.2, 0.3, 1, 7], len(setting.values))
    exact = [Fraction(str(cost)) for cost in costs]
    return dict(zip(setting.values, costs, strict=True)), lambda s: sum(exact[f] for f in s)


@pytest.mark.parametrize("patience", [cheapest.PATIENCE, 0])
def test_why_finds_reasons_also_the_smallest_and_cheapest(setting, patience, monkeypatch):
    monkeypatch.setattr(cheapest, "PATIENCE", patience)
    monkeypatch.setattr(cheapest, "SETBACKS_PER_SWAP", 1)
    for at, row, truth in setting.rows():
        reason = setting.explainer.why(row)
        assert setting.numbered(reason.features) in truth.reasons
        assert reason.minimal
        assert reason.prediction == setting.space.predictions[at]
        costs, price = random_costs(setting, at)
        for options, measure in (({"smallest": True}, len), ({"costs": costs}, price)):
            best = setting.explainer.why(row, **options)
            assert setting.numbered(best.features) in truth.reasons
            assert measure(setting.numbered(best.features)) == min(map(measure, truth.reasons))
            assert best.minimal
            assert best.optimal


def test_why_not_finds_contrasts_under_every_restriction(setting):
    names, classes = setting.space.names, setting.explainer.model.classes or ()
    for at, row, _ in setting.rows(4):
        rng = np.random.default_rng(at)
        costs, price = random_costs(setting, at)
        aims = (({}, None), ({"smallest": True}, len), ({"costs": costs}, price))
        targets = [None, *(c for c in classes if c != setting.space.predictions[at])]
        for (options, measure), within in itertools.product(aims, (None, 1, 2)):
            target = targets[rng.integers(len(targets))]
            keep = [name for name in names if rng.random() < 0.2]
            found = setting.explainer.why_not(
                row, keep=keep, target=target, within=within, **options
            )
            possible = {
                each
                for each in setting.space.at(at, setting.tolerance, target).contrasts
                if not each & setting.numbered(keep) and len(each) <= (within or len(names))
            }
            assert (found is None) == (not possible)
            if found is not None:
                features = setting.check_contrast(at, found, target)
                assert features in possible
                assert found.minimal
                assert measure is None or measure(features) == min(map(measure, possible))
                assert measure is None or found.optimal


def test_counterexamples_refute_exactly_the_insufficient_sets(setting):
    for at, row, truth in setting.rows(2):
        for fixed in brute.subsets(len(row))[::4]:
            example = setting.explainer.counterexample(row, setting.space.named(fixed))
            assert (example is None) == truth.is_sufficient(fixed)
            assert example is None or not setting.check_example(at, example) & fixed


def test_enumerations_are_complete_and_each_others_hitting_sets(setting):
    for at, row, truth in setting.rows(4):
        reasons = [setting.numbered(each.features) for each in setting.explainer.reasons(row)]
        contrasts = [setting.check_contrast(at, each) for each in setting.explainer.contrasts(row)]
        assert (len(reasons), set(reasons)) == (len(truth.reasons), truth.reasons)
        assert (len(contrasts), set(contrasts)) == (len(truth.contrasts), truth.contrasts)
        assert brute.hitting_sets(reasons, len(row)) == set(contrasts)
        assert brute.hitting_sets(contrasts, len(row)) == set(reasons)


@pytest.mark.parametrize("smallest", [False, True])
def test_relevance_and_necessity(setting, smallest, monkeypatch):
    monkeypatch.setattr(deciding, "LISTING", 1)  # or it would leave the other methods no work
    for number, (at, row, truth) in enumerate(setting.rows(20)):
        least = min(map(len, truth.reasons))
        reasons = {each for each in truth.reasons if len(each) == least or not smallest}
        found = setting.explainer.relevance(row, smallest=smallest)
        relevant = frozenset().union(*reasons)
        assert setting.numbered(found.relevant) == relevant
        assert setting.numbered(found.irrelevant) == frozenset(range(len(row))) - relevant
        assert setting.numbered(found.necessary) == frozenset.intersection(*reasons)
        assert found.undecided == ()
        for name in found.relevant if number < 3 else ():
            witness = found.witness(name)
            assert name in witness.features
            if smallest:
                assert setting.numbered(witness.features) in reasons
            else:
                assert setting.check_contrast(at, witness) in truth.contrasts


def test_importance_follows_the_definitions(setting):
    for _, row, truth in setting.rows(4):
        holding = [[each for each in truth.reasons if f in each] for f in range(len(row))]
        expected = {
            "frequency": [len(each) / len(truth.reasons) for each in holding],
            "responsibility": [1 / min(map(len, each), default=np.inf) for each in holding],
            "sufficiency": brute.shapley(
                lambda s, truth=truth: float(truth.is_sufficient(s)), brute.uniform_orders(len(row))
            ),
        }
        for measure, values in expected.items():
            scores = setting.explainer.importance(row, measure)
            assert list(scores) == setting.space.names
            np.testing.assert_allclose(list(scores.values()), values, atol=1e-12)
            assert [score != 0 for score in scores.values()] == [bool(each) for each in holding]


def test_rules_hold_the_row_force_the_prediction_and_cannot_grow(setting):
    points = setting.space.points
    for at, row, _ in setting.rows():
        rule, own = setting.explainer.why(row).rule, setting.space.predictions[at]
        flips = np.abs(setting.space.predictions.astype(float) - own) > (setting.tolerance or 0)
        inside = pd.DataFrame({n: [v in rule[n] for v in points[n]] for n in rule}, points.index)
        assert rule.widest
        assert inside.iloc[at].all()
        assert not flips[inside.all(axis=1)].any()
        for name, condition in rule.items():
            for value in next_values(condition, setting.values[name]):
                grown = inside.drop(columns=name).all(axis=1) & points[name].isin([value])
                assert flips[grown].any()


def next_values(condition, values):
    """The values outside a condition that it could take in and still be a condition."""
    outside = [value for value in values if value not in condition]
    numbers = sorted(v for v in values if hasattr(condition, "low") and not pd.isna(v))
    inside = [at for at, value in enumerate(numbers) if value in condition]
    far = [
        v for at, v in enumerate(numbers) if inside and not inside[0] - 1 <= at <= inside[-1] + 1
    ]
    return [value for value in outside if value not in far]

"""Proofs about groups of features, against the brute force."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import brute
import whyproof as wp
from tried_in_full import CASES, SETTINGS, build
from whyproof.reasons.diagram_search import start_search
from whyproof.reasons.evidence import Evidence
from whyproof.reasons.relevance import deciding
from whyproof.reasons.relevance.rivals import Rivals
from whyproof.runtime.deadline import Deadline


@pytest.fixture(params=CASES)
def setting(request):
    return build(request.param)


class Grouped:
    """A random grouping, and the truth about one point in its units."""

    def __init__(self, setting, at, target=None):
        columns = setting.space.names
        labels = np.random.default_rng(at).integers(len(columns), size=len(columns)).tolist()
        self.unit = [list(dict.fromkeys(labels)).index(label) for label in labels]
        members = [list(np.compress(np.equal(self.unit, u), columns)) for u in set(self.unit)]
        self.names = ["+".join(each) for each in members]
        self.groups = {"+".join(each): each for each in members if len(each) > 1}
        self.of_features = setting.space.at(at, setting.tolerance, target)
        self.truth = brute.Truth(len(members), set(map(self.units, self.of_features.changes)))
        self._setting, self._at, self._target = setting, at, target

    def units(self, features):
        return frozenset(self.unit[feature] for feature in features)

    def numbered(self, names):
        assert list(names) == [name for name in self.names if name in names]
        return frozenset(map(self.names.index, names))

    def check_contrast(self, contrast):
        changed = self._setting.check_example(self._at, contrast.example, self._target)
        assert changed in self.of_features.contrasts
        assert self._setting.numbered(contrast.changes) == changed
        assert self.numbered(contrast.features) == self.units(changed)
        assert self.units(changed) in self.truth.contrasts
        return self.units(changed)


def search_about(explainer, row, groups):
    scope = explainer._reasoner.scope_for(explainer._settings.grouping(groups))
    return start_search(scope, explainer.model.encode([row.tolist()])[0], Deadline(None))


def test_reasons_and_their_rules(setting):
    for at, row, _ in setting.rows(4):
        case = Grouped(setting, at)
        costs = dict(zip(case.names, itertools.cycle([3, 1, 0, 2])))
        for options, price in (
            ({}, lambda _: 0),
            ({"smallest": True}, len),
            ({"costs": costs}, lambda s: sum((3, 1, 0, 2)[u % 4] for u in s)),
        ):
            reason = setting.explainer.why(row, groups=case.groups, **options)
            units = case.numbered(reason.features)
            assert units in case.truth.reasons
            assert price(units) == min(map(price, case.truth.reasons))
        rule, points = reason.rule, setting.space.points
        assert case.units(setting.numbered(rule)) == units
        inside = pd.DataFrame({n: [v in rule[n] for v in points[n]] for n in rule}, points.index)
        covered = setting.space.predictions[inside.all(axis=1)].astype(float)
        assert inside.iloc[at].all()
        assert np.abs(covered - setting.space.predictions[at]).max() <= (setting.tolerance or 0)


def test_contrasts_count_units(setting):
    classes = setting.explainer.model.classes or ()
    for at, row, _ in setting.rows(4):
        rng = np.random.default_rng(at)
        target = rng.choice([None, *(c for c in classes if c != setting.space.predictions[at])])
        case = Grouped(setting, at, target)
        weights = rng.integers(4, size=len(case.names)).tolist()
        costs = dict(zip(case.names, weights, strict=True))
        aims = (
            ({}, lambda _: 0),
            ({"smallest": True}, len),
            ({"costs": costs}, lambda s, weights=weights: sum(weights[u] for u in s)),
        )
        for (options, price), within in itertools.product(aims, (9, 1)):
            keep = [name for name in case.names if rng.random() < 0.2]
            found = setting.explainer.why_not(
                row, keep=keep, target=target, within=within, groups=case.groups, **options
            )
            allowed = [c for c in case.truth.contrasts if not c & case.numbered(keep)]
            allowed = [c for c in allowed if len(c) <= within]
            assert (found is None) == (not allowed)
            if found is not None:
                assert case.check_contrast(found) in allowed
                assert price(case.numbered(found.features)) == min(map(price, allowed))


@pytest.mark.parametrize("smallest", [False, True])
def test_relevance(setting, smallest, monkeypatch):
    monkeypatch.setattr(deciding, "LISTING", 1)  # or it would leave the other methods no work
    for number, (at, row, _) in enumerate(setting.rows(12)):
        case = Grouped(setting, at)
        least = min(map(len, case.truth.reasons))
        reasons = {each for each in case.truth.reasons if len(each) == least or not smallest}
        found = setting.explainer.relevance(row, smallest=smallest, groups=case.groups)
        relevant = frozenset().union(*reasons)
        assert case.numbered(found.relevant) == relevant
        assert case.numbered(found.irrelevant) == frozenset(range(len(case.names))) - relevant
        assert case.numbered(found.necessary) == frozenset.intersection(*reasons)
        for name in found.relevant if number < 2 else ():
            witness = found.witness(name)
            assert name in witness.features
            assert (
                case.numbered(witness.features) in reasons
                if smallest
                else case.check_contrast(witness)
            )


@pytest.mark.parametrize("has_groups", [False, True])
def test_one_unit_at_a_time(setting, has_groups):
    for at, row, truth in setting.rows(12):
        case = Grouped(setting, at)
        truth = case.truth if has_groups else truth
        search = search_about(setting.explainer, row, case.groups if has_groups else None)
        for unit in np.random.default_rng(at).permutation(search.query.scope.count).tolist():
            assert search.is_relevant(unit) is (unit in truth.relevant)


def test_relevant_members_do_not_make_their_group_relevant():
    values = {name: [0, 1] for name in "abcd"}
    explainer = wp.Explainer(wp.from_function(lambda p: int(p[0] or all(p[1:])), values))
    assert explainer.relevance([0] * 4).relevant == ("a", "b", "c", "d")
    found = explainer.relevance([0] * 4, groups={"ab": ["a", "b"], "cd": ["c", "d"]})
    assert (found.relevant, found.irrelevant) == (("ab",), ("cd",))
    with pytest.raises(wp.WhyproofError, match="'a', which is in the group 'ab'"):
        explainer.why_not([0] * 4, keep=["a"], groups={"ab": ["a", "b"]})


def count_refuted(setting, has_groups, knows_contrasts, rows):
    """How often dominance refutes a unit that may matter, once each is seen to be irrelevant."""
    refuted = 0
    for at, row, truth in setting.rows(rows):
        case = Grouped(setting, at)
        truth = case.truth if has_groups else truth
        query = search_about(setting.explainer, row, case.groups if has_groups else None).query
        tested = query.scope.tested
        evidence = Evidence(query, np.ones(len(tested), dtype=bool))
        rivals = Rivals(evidence)
        for contrast in truth.contrasts if knows_contrasts else ():
            evidence.flip(evidence.mask(np.isin(tested, list(contrast))))
        for (k, unit), work in itertools.product(enumerate(evidence.features), (1, 10**4)):
            if rivals.refute(k, evidence.everything, query.deadline.spent + work, lambda _: False):
                assert tested[unit] in truth.irrelevant
                refuted += query.may_matter[unit]
    return refuted


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("knows_contrasts", [False, True])
def test_dominance_refutes_irrelevant_units_only(has_groups, knows_contrasts):
    ensembles = [build(name) for name in SETTINGS if not name.startswith("tree")]
    assert sum(count_refuted(each, has_groups, knows_contrasts, 12) for each in ensembles) > 20


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize(
    "name", ["forest, regression", "xgboost", "xgboost, categories", "forest, 3 classes"]
)
def test_listing_the_parts_that_survive_decides_every_unit(name, has_groups, monkeypatch):
    monkeypatch.setattr(deciding, "LISTING", 0)
    monkeypatch.setattr(deciding, "GUESSES", 0)
    setting = build(name)
    for at, row, truth in setting.rows(20):
        # Other models have no refutations, and the search would never end.
        assert search_about(setting.explainer, row, None).query.query.is_linear
        case = Grouped(setting, at)
        found = setting.explainer.relevance(row, groups=case.groups if has_groups else None)
        numbered, truth = (case.numbered, case.truth) if has_groups else (setting.numbered, truth)
        assert numbered(found.relevant) == truth.relevant
        assert numbered(found.irrelevant) == truth.irrelevant


@pytest.mark.kernels
def test_dominance_on_numbers_categories_and_missing_values():
    setting = build("xgboost, categories")
    assert sum(count_refuted(setting, each, each, 6) for each in (False, True)) > 0


def test_answers_about_groups_print_and_are_stored():
    values = {name: [0, 1] for name in "abc"}
    explainer = wp.Explainer(wp.from_function(lambda p: int(p[0] and p[1]), values))
    row, groups = [0, 0, 0], {"all": ["a", "b", "c"]}
    calls = explainer.why, explainer.why_not, explainer.relevance
    reason, contrast, relevance = (pickle.loads(pickle.dumps(f(row, groups=groups))) for f in calls)
    assert reason.to_dict()["features"] == contrast.to_dict()["features"] == ["all"]
    assert len(reason.rule) == 1
    assert list(contrast.to_dict()["changes"]) == ["a", "b"]
    assert "all" in repr(relevance)
    assert relevance.witness("all").changes == {"a": (0, 1), "b": (0, 1)}
    with pytest.raises(wp.WhyproofError, match="all"):
        relevance.witness("a")

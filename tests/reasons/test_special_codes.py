"""Domains that mix special codes with ranges, against a brute force over the source."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import brute
import whyproof as wp
import zoo
from brute_recourse import Changes, check_options, random_arguments

DOMAIN = {
    "months": [-8, -7, (0, 6)],
    "ratio": [(0, 2), 4, (6, 8), 99],
    "loans": [(0, 2), (2, 4)],
}
CODES = {"months": [-8, -7], "ratio": [4, 99]}
VALUES = {"months": [-8, -7, *range(7)], "ratio": [0, 1, 2, 4, 6, 7, 8, 99], "loans": [*range(5)]}
KINDS = ["tree", "xgboost", "lightgbm", "forest", "linear"]


@cache
def case(kind):
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: random.choice(values, 300) for name, values in VALUES.items()})
    signal = X.months.replace({-8: 5, -7: 1}) / 2 + X.ratio.replace({99: 1, 4: 9}) / 3 - X.loans
    if kind == "linear":
        source, signal = LogisticRegression(), X.months / 3 + X.ratio / 25 - X.loans
    else:
        source = zoo.estimator(kind, True, trees=12, depth=4).set_params(random_state=0)
    source.fit(X, (signal + random.normal(size=300) / 2 > signal.median()).astype(int))
    return source, X, brute.Space(source.predict, VALUES, like=X)


def as_read(text, points):
    """The points that meet a printed rule, which Python can read once `=` is doubled."""
    conditions = re.fullmatch("IF (.*) THEN .*", text)[1].replace(" = ", " == ")
    code = compile(conditions.replace("AND", "and"), "rule", "eval")
    return np.array([eval(code, point) for point in points.to_dict("records")])


@pytest.mark.parametrize("kind", KINDS)
def test_reasons_rules_and_examples_respect_the_codes(kind):
    source, X, space = case(kind)
    explainer, printed_apart = wp.Explainer(source, X, domain=DOMAIN), 0
    for at in np.random.default_rng(1).choice(len(space.points), 25):
        row, truth = space.points.iloc[[at]], space.at(at, None)
        numbered = {frozenset(map(list(X).index, r.features)) for r in explainer.reasons(row)}
        assert numbered == set(truth.reasons)
        rule, is_own = explainer.why(row).rule, space.predictions == space.predictions[at]
        inside = np.all([[v in rule[n] for v in space.points[n]] for n in rule], axis=0)
        assert inside[at]
        assert (np.asarray(rule.matches(space.points)) == inside).all()
        assert is_own[inside].all()
        assert (as_read(str(rule), space.points) == inside).all(), rule
        for name, codes in CODES.items():  # no further code would do
            for code in set(codes) - set(rule[name].codes) if name in rule else ():
                moved = space.points[inside].assign(**{name: code})
                is_between = code == 4  # it joins only as part of an interval
                assert is_between or (source.predict(moved) != space.predictions[at]).any(), rule
        printed_apart += " or " in str(rule)
        for contrast in explainer.contrasts(row):
            assert source.predict(contrast.example)[0] != space.predictions[at]
            assert all(new in VALUES[name] for name, (_, new) in contrast.changes.items())
            others = [name for name in X if name not in contrast.features]
            could = (space.points[others] == row[others].iloc[0]).all(axis=1) & ~is_own
            is_code = space.points.isin(CODES) & (space.points != row.iloc[0])
            if (could & ~is_code.any(axis=1)).any() and len(contrast.features) == 1:
                assert not contrast.example.isin(CODES)[list(contrast.features)].any(axis=None)
    assert printed_apart


@pytest.mark.parametrize("kind", KINDS)
def test_recourse_neither_leaves_nor_enters_a_code(kind):
    source, X, space = case(kind)
    explainer, random = wp.Explainer(source, X, domain=DOMAIN), np.random.default_rng(2)
    for at in random.choice(len(space.points), 15):
        row, arguments = space.points.iloc[at], random_arguments(random, list(X), list(X))
        arguments["linked"] = ()
        is_wanted = space.predictions != space.predictions[at]
        changes = Changes(space.points, row, X, CODES)
        check_options(explainer.recourse(row, **arguments), changes, is_wanted, **arguments)


@pytest.mark.parametrize("kind", ["xgboost", "linear"])
def test_uniform_values_count_each_code_once(kind):
    source, X, _ = case(kind)
    mixed, listed = (wp.Explainer(source, X, domain=each) for each in (DOMAIN, VALUES))
    values = (each.attribute(X[:4], reference=wp.Uniform()).values for each in (mixed, listed))
    assert np.allclose(*values, atol=1e-12)


def test_codes_print_apart_from_a_range_of_fractions():
    X = pd.DataFrame({"months": [-8, -7, 0.5, 12.0, 13.0, 83.0, np.nan]})
    source = DecisionTreeClassifier().fit(X, [0, 1, 0, 0, 1, 1, 0])
    explainer = wp.Explainer(source, X, domain={"months": [-8, -7, (0, 83), None]})
    words = "any number from 0 up to 83 or the special codes -8, -7 or missing"
    assert explainer.domain["months"] == words
    rules = [str(explainer.why([months])) for months in (3.0, -7.0, 50.0)]
    assert rules[0] == "IF (0 <= months <= 12.5 or months = -8 or missing) THEN 0"
    assert rules[1:] == ["IF (months >= 12.51 or months = -7) THEN 1"] * 2
    assert explainer.why([3.0]).to_dict()["rule"]["months"]["codes"] == [-8]
    assert explainer.why_not([0.0]).changes == {"months": (0.0, 12.51)}
    assert explainer.why_not([-7.0]).changes == {"months": (-7.0, 0.0)}


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ([3, (0, 6)], r"'months' has 3 beside the range \(0, 6\)"),
        (["none", (0, 6)], "'months'.*'none' is not a number"),
        ([-0.5, (0, 6)], "special code -0.5, but the column takes any whole number"),
        ([-8, (6, 0)], r"'months', \(6, 0\), holds no value"),
        ([-8, (0, 3, 6)], "a tuple is a range of two numbers"),
        ([-8, [0, 6]], "a range as a tuple"),
    ],
)
def test_a_bad_mixed_domain_is_refused(limit, message):
    source, X, _ = case("tree")
    with pytest.raises(wp.WhyproofError, match=message):
        wp.Explainer(source, X, domain={"months": limit})


def test_a_rule_of_thumb_takes_no_code_for_an_amount():
    X = pd.DataFrame({"months": np.random.default_rng(0).choice([-8, -7, *range(12)], 400)})
    source = DecisionTreeClassifier().fit(X, X.months.isin([-7, 0, 1, 2, 3, 4]))
    explainer = wp.Explainer(source, X, domain={"months": [-8, -7, (0, 11)]})
    conditions = [explainer.rule_of_thumb([months]).rule["months"] for months in (2, -7)]
    assert [(each.low, each.high) for each in conditions] == [(0, 4), (-7, -7)]


def test_a_rule_of_thumb_spans_no_code_between_two_ranges():
    X = pd.DataFrame({"ratio": np.random.default_rng(0).choice([*range(12)], 600)})
    source = DecisionTreeClassifier().fit(X, X.ratio < 9)
    explainer = wp.Explainer(source, X, domain={"ratio": [(0, 3), 4, (5, 11)]})
    conditions = [explainer.rule_of_thumb([ratio]).rule["ratio"] for ratio in (2, 4, 6)]
    assert [(each.low, each.high) for each in conditions] == [(-np.inf, 3), (4, 4), (5, 8)]

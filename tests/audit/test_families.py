import itertools
import random
from fractions import Fraction

import pytest

import brute
import diagrams
import whyproof as wp
from whyproof import examples

SPACES = [
    ({"a": [0, 1], "b": [0, 1]}, (1, 1), "a"),
    ({"a": ["x", "y", "z"], "b": [5, 7], "c": [0, 1, 2, 3]}, ("y", 5, 3), "c"),
    ({"a": [0, 1, 2], "b": [0, 1], "c": [0, 1], "d": [0, 1, 2]}, (0, 1, 0, 2), "b"),
]


def by_definition(domains, row, label):
    everywhere = dict.fromkeys(itertools.product(*domains.values()), 1)
    game = diagrams.exact_game(label, row, everywhere)
    return game, brute.shapley(game, brute.uniform_orders(len(row))).tolist()


def coefficients(form, denominator):
    names = ["alpha", *(f"sigma{number}" for number in range(1, len(form) + ("alpha" not in form)))]
    return [form.get(name, 0) * denominator for name in names]


def test_the_formulas_of_the_three_published_families():
    expected = {
        (examples.family_a, 8): [[4, -1, -3], [0, -1, 1]],
        (examples.family_b, 24): [[12, -1, -2, -2, -7], [0, -1, -2, 1, 2], [0, -1, 1, -2, 2]],
        (examples.family_c, 108): [
            [54, -2, -2, -5, -2, -2, -5, -5, -5, -26],
            [0, -2, -2, -5, -2, -2, -5, 4, 4, 10],
            [0, -2, -2, 4, -2, -2, 4, -5, -5, 10],
        ],
    }
    for (family, denominator), lines in expected.items():
        assert [coefficients(form, denominator) for form in family().shapley.values()] == lines
    assert str(examples.family_a().shapley["x1"]) == "(4 alpha - sigma1 - 3 sigma2)/8"


@pytest.mark.parametrize("parameter", [None, lambda point: f"p{len(set(point))}"])
@pytest.mark.parametrize(("domains", "row"), [space[:2] for space in SPACES])
def test_forms_give_the_values_of_any_member(domains, row, parameter):
    family, rng = wp.Family(domains, row, parameter=parameter), random.Random(0)
    values = {name: rng.randint(-999, 999) for name in family.parameter_of.values()}
    game, expected = by_definition(domains, row, lambda p: values[family.parameter_of[p]])
    assert [form.at(values) for form in family.shapley.values()] == expected
    for known in brute.subsets(len(row)):
        assert family.average([list(domains)[at] for at in known]).at(values) == game(known)


@pytest.mark.parametrize(("domains", "row", "relevant"), SPACES)
def test_generated_members_mislead(domains, row, relevant):
    family = wp.Family(domains, row, relevant)
    members = list(itertools.islice(family.counterexamples(seed=3), 12))
    assert len({tuple(values.values()) for values in members}) == 12
    assert next(family.counterexamples(seed=3)) == members[0]
    every, at = list(itertools.product(*domains.values())), list(domains).index(relevant)
    for values in members:
        assert {type(value) for value in values.values()} == {int}
        space = brute.Space(family.model(values).predict, domains)
        assert space.at(every.index(row)).reasons == {frozenset([at])}
        label = dict(zip(every, space.predictions.tolist(), strict=True))
        scores = by_definition(domains, row, label.get)[1]
        assert [score == 0 for score in scores] == [name == relevant for name in domains]


def test_forms_are_added_scaled_and_printed():
    a, b = wp.LinearForm([("a", 1)]), wp.LinearForm([("b", 1)])
    assert dict(a / 2 - 3 * b + b) == {"a": Fraction(1, 2), "b": -2}
    assert [str(form) for form in (a - a, b - a, a / 2 - b)] == ["0", "-a + b", "(a - 2 b)/2"]
    assert (a + b).at({"a": 0.1, "b": 0.2}) == Fraction(3, 10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wp.Family({"a": [0, 1]}, [2]), "2 is not a category"),
        (lambda: wp.Family({"a": [0, 1]}, [1], "b"), "unknown feature 'b'"),
        (lambda: wp.Family({"a": [0, 1]}, [1], "a", parameter=str), "pass one of them"),
        (lambda: wp.Family({"a": [0, 1]}, [1]).counterexamples(), "pass relevant="),
        (lambda: wp.Family({"a": [0, 1], "b": [0]}, [1, 0], "a").counterexamples(), "widen"),
        (lambda: wp.Family(dict.fromkeys(range(17), (0, 1)), [0] * 17), "at most 65,536"),
        (lambda: examples.family_a().model({"alpha": 1}), "no number for 'sigma1', 'sigma2'"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(wp.WhyproofError, match=message):
        call()


def test_forms_do_arithmetic_as_numbers_do():
    family = wp.Family({"a": [0, 1], "b": [0, 1, 2]}, (1, 1))
    form = family.shapley["a"]
    assert sum(family.shapley.values()) == family.average(["a", "b"]) - family.average()
    assert form * 0.1 == form / 10 == -form / -10.0
    with pytest.raises(TypeError):
        form + 1
    with pytest.raises(wp.WhyproofError, match="in a dict"):
        form.at([1, 2])
    with pytest.raises(wp.WhyproofError, match="must be a function"):
        wp.Family(family.domains, family.row, parameter="a")

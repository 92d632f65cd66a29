import json
import math

import numpy as np
import pytest

import whyproof as wp
from whyproof.cli import specs
from whyproof.model.features import CategoricalFeature, NumericFeature

FEATURES = [
    NumericFeature("age", np.empty(0)),
    CategoricalFeature("=1+1", ("01", "1..2", "a=b")),
    CategoricalFeature("grade", (1, 2, 3)),
]


@pytest.mark.parametrize(
    ("short", "document", "expected"),
    [
        ("symmetric", {"symmetric": None}, wp.Symmetric()),
        ("tiers=a, b;...;ä", {"tiers": [["a", "b"], "...", "ä"]}, wp.Tiers(["a", "b"], ..., ["ä"])),
        (
            "precedence:a>b->c,d>c",
            {"precedence": [["a", "b"], ["b", "c"], ["d", "c"]]},
            wp.Precedence([("a", "b"), ("b", "c"), ("d", "c")]),
        ),
        ("rates=a=5,b=0.1", {"rates": {"a": 5, "b": 0.1}}, wp.Rates({"a": 5, "b": 0.1})),
        (
            "orders=a,b=3;b,a",
            {"orders": [{"order": ["a", "b"], "weight": 2}, ["b", "a"], ["a", "b"]]},
            wp.Orders({("a", "b"): 3, ("b", "a"): 1}),
        ),
    ],
)
def test_each_ordering_in_each_form(tmp_path, short, document, expected):
    text, path = json.dumps(document, ensure_ascii=False), tmp_path / "order.JSON"
    assert specs.ordering(short) == specs.ordering(text) == expected
    for encoding in "utf-8", "utf-8-sig", "utf-16", "cp1252":
        path.write_text(text, encoding=encoding)
        assert specs.ordering(str(path)) == expected


@pytest.mark.parametrize(
    "spec",
    [
        "tiers",
        "random",
        "precedence=a",
        "rates=a",
        "rates=a=1,a=2",
        "orders=a,b=-1",
        "{",
        "{}",
        '{"tiers": 3}',
        '{"tiers": [[["a"]]]}',
        '{"orders": [3]}',
        '{"rates": {"a": 1, "a": 2}}',
        '{"rates": {"a": 1' + "0" * 5000 + "}}",
        '{"tiers": ' + "[" * 100_000,
    ],
    ids=lambda spec: spec[:30],
)
def test_bad_orderings_are_refused(spec):
    with pytest.raises(wp.WhyproofError):
        specs.ordering(spec)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("age=-1.5..2", {"age": (-1.5, 2)}),
        ("age=18..", {"age": (18, math.inf)}),
        ("age=1,2", {"age": [1, 2]}),
        ("age=-8,-7,0..83", {"age": [-8, -7, (0, 83)]}),
        ('{"age": [-8, {"low": 0}, null]}', {"age": [-8, (0, math.inf), None]}),
        ("=1+1=01,a=b", {"=1+1": ["01", "a=b"]}),
        ("=1+1=1..2", {"=1+1": ["1..2"]}),
        ("grade=1,3", {"grade": [1, 3]}),
        ("grade=1..2", {"grade": (1, 2)}),
        ('{"age": {"high": 9}, "grade": [1, 2]}', {"age": (-math.inf, 9), "grade": [1, 2]}),
        ('{"age": {"values": [1, null]}}', {"age": [1, None]}),
    ],
)
def test_domains(spec, expected):
    assert specs.domain([spec], FEATURES) == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ('{"age": [18, 100]}', "a range or two values"),
        ('{"age": {"min": 1}}', "neither a range nor a list"),
        ("age=18-100", "where a number"),
        ("ages=1..2", "did you mean 'age'"),
        ("age", "write it like"),
    ],
)
def test_bad_domains(spec, message):
    with pytest.raises(wp.WhyproofError, match=message):
        specs.domain([spec], FEATURES)


def test_groups_costs_names_and_targets():
    groups = specs.groups(["g=a,b;h=c", '{"i": ["d,e"]}'], ("a", "b", "c", "d,e"))
    assert groups == {"g": ["a", "b"], "h": ["c"], "i": ["d,e"]}
    assert specs.costs(["a=2,=1+1=0.5", "b=3"]) == {"a": 2, "=1+1": 0.5, "b": 3}
    assert specs.names(["a,b", "c,d"], ["c,d"]) == ("a", "b", "c,d")
    assert specs.target("true", (False, True)) is True
    assert specs.target("01", ("01", "1")) == "01"

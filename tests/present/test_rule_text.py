"""Conditions as text."""

from whyproof.present.rules import rule_text


def test_a_range_of_whole_numbers_from_zero_does_not_name_minus_one():
    months = {"low": 0, "high": 12, "whole": True, "missing": False, "codes": [-8, -1]}
    assert rule_text({"m": months}, "no") == "IF (0 <= m <= 12 or m in {-8, -1}) THEN no"

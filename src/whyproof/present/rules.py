"""Rules and changes as text that is true as printed."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from whyproof.present.text import printable

#: A longer set of categories is written by what it leaves out, if that is shorter.
MOST_CATEGORIES = 6

_LEAST = math.ulp(0.0)
#: Text that could be taken for a part of the sentence around it, such as the label `0<=X<200`.
_NEEDS_QUOTES = re.compile(
    r"""^\s|\s$|^$|^(missing|None)$|[,{}'"<>=≤≥≠]|\b(AND|THEN)\b| (and|or) """
)


def exact(value: Any) -> str:
    """A value in full, but no longer than it takes. Text that could be misread is quoted."""
    if value is None:  # to scikit-learn's encoders, a label of its own
        return "None"
    if pd.isna(value) is True:
        return "missing"
    if isinstance(value, float):
        return repr(float(value) + 0.0).removesuffix(".0")
    is_unclear = isinstance(value, str) and _NEEDS_QUOTES.search(value)
    return printable(repr(value) if is_unclear else value)


def feature_set(names: Iterable[str]) -> str:
    """Names in braces."""
    return "{" + ", ".join(map(exact, names)) + "}"


def rule_text(
    conditions: Mapping[str, Mapping[str, Any]],
    outcome: str,
    provisos: Mapping[str, str] | None = None,
) -> str:
    """`IF income <= 31250 AND defaults > 1 THEN reject`, from each condition's plain data.

    `provisos` say what some features must not be.
    """
    parts = rule_parts(conditions, provisos or {})
    return f"IF {' AND '.join(parts)} THEN {outcome}" if parts else f"ALWAYS {outcome}"


def rule_parts(
    conditions: Mapping[str, Mapping[str, Any]], provisos: Mapping[str, str]
) -> list[str]:
    """What a rule joins with AND."""
    parts = [_condition(exact(name), each) for name, each in conditions.items()]
    return parts + [f"{exact(name)} is not {what}" for name, what in provisos.items()]


def change_text(changes: Mapping[str, tuple[Any, Any]], outcome: str) -> str:
    """`income 28000 -> 31251 changes it to accept`, from each feature's old and new value."""
    parts = change_parts(changes)
    return f"{' and '.join(parts)} change{'s' * (len(parts) == 1)} it to {outcome}"


def change_parts(changes: Mapping[str, tuple[Any, Any]]) -> list[str]:
    """`income 28000 -> 31251` for each feature."""
    return [f"{exact(name)} {_word(old)} -> {_word(new)}" for name, (old, new) in changes.items()]


def _word(value: Any) -> str:
    """A value with no sign before it to show where it starts, so that a space needs quotes too."""
    return printable(repr(str(value))) if isinstance(value, str) and " " in value else exact(value)


def _condition(name: str, condition: Mapping[str, Any]) -> str:
    parts = []
    if "values" not in condition:
        parts = [_interval(name, condition["low"], condition["high"], condition["whole"])]
    elif condition["values"]:
        parts = [_categories(name, condition["values"], condition["excluded"], condition["rest"])]
    if None in parts:
        return f"{name} is anything" if condition["missing"] else f"{name} is not missing"
    if codes := condition.get("codes"):
        parts.append(_categories(name, codes, [], "listed"))
    if condition["missing"] or not parts:
        parts.append("missing" if parts else f"{name} is missing")
    text = " or ".join(map(str, parts))
    return f"({text})" if len(parts) > 1 else text


def _interval(name: str, low: float | None, high: float | None, whole: bool) -> str | None:
    upper = "< 0" if high == -_LEAST else f"<= {exact(high)}"
    if low is None:
        return None if high is None else f"{name} {upper}"
    if low == high:
        return f"{name} = {exact(low)}"
    # Beyond 2^53 the whole number before `low` is no float, and could be read as `low` itself.
    # A range from zero does not name -1, which is no amount and often a special code.
    is_strict = whole and isinstance(low, int) and 0 < abs(low) < 2**53
    bound, equal = exact(low - 1 if is_strict else low), "" if is_strict else "="
    if low == _LEAST:
        bound, equal = "0", ""
    if high is None:
        return f"{name} >{equal} {bound}"
    return f"{bound} <{equal} {name} {upper}"


def _categories(name: str, values: list[Any], excluded: list[Any], rest: str) -> str | None:
    if len(values) == 1:
        return f"{name} = {exact(values[0])}"
    if rest == "listed" or len(values) <= max(MOST_CATEGORIES, len(excluded)):
        return f"{name} in {feature_set(values)}"
    if rest == "known":  # "not in" would let in the labels that the model has never seen
        return f"{name} is a known label" + f" other than {feature_set(excluded)}" * bool(excluded)
    return f"{name} not in {feature_set(excluded)}" if excluded else None

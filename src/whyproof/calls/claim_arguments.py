"""The arguments of the checks, read or refused. A claim that says nothing is never let through."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from whyproof.checks.conditions import amounts, common, contains, has_several
from whyproof.errors import WhyproofError, check_number, listing
from whyproof.model.arrays import Floats, Longs
from whyproof.model.decision.combined import is_general
from whyproof.model.decision.rule import Goal
from whyproof.model.domain import Choices, Range, Values, is_limit, plain
from whyproof.model.domain_limits import build_domain
from whyproof.model.features import NumericFeature
from whyproof.model.floats import FLOAT64_MAX
from whyproof.model.model import Model
from whyproof.present.rules import exact, feature_set
from whyproof.reasons.rules.conditions import Condition, Interval
from whyproof.results.answers import Rule, rule_outcome
from whyproof.settings import Settings


def varied_features(settings: Settings, features: Any) -> Longs:
    """The positions of the features that are changed. There must be something to change."""
    chosen = settings.grouping(None).chosen(features, settings.model.layout, "features")
    values = [settings.domain[at] for at in np.flatnonzero(chosen).tolist()]
    if not values:
        raise WhyproofError("features is empty, so the claim says nothing; name at least one.")
    if not any(each.feature.is_ignored or has_several(each) for each in values):
        raise _single_value([each.feature.name for each in values])
    return np.flatnonzero(chosen)


def rising_values(values: Values) -> Values:
    """The numbers over which a feature rises: its domain without missing and special codes."""
    name = values.feature.name
    if values.feature.is_ignored:
        return values
    if isinstance(values, Choices) and not isinstance(values.feature, NumericFeature):
        are_numbers = all(isinstance(each, Real) for each in values.values)
        if not are_numbers:
            raise WhyproofError(
                f"{name!r} has categories, which have no order; check_monotone needs a feature of "
                "numbers."
            )
        if alike := next((each for each in values.by_cell.values() if len(each) > 1), None):
            raise WhyproofError(
                f"the model takes {listing(alike)} in {name!r} for one category, which has no "
                "place in the order; list the labels that it knows in the domain."
            )
    if not has_several(numbers := amounts(values)):
        raise _single_value([name])
    return numbers


def gap_of(settings: Settings, gap: Any, *models: Model) -> float:
    """How far two probabilities, or else two predictions of a regressor, may be apart."""
    check_number("gap", gap, 0, math.nextafter(1, 0), "a probability of at least 0, and below 1")
    if gap and not all(m.classes is not None and m.decision.has_probability for m in models):
        raise WhyproofError(
            "gap compares probabilities, and this model gives none; leave it out. A regressor has "
            "its tolerance instead."
        )
    tolerance = settings.tolerance_for("this check")
    if tolerance == math.inf:
        raise WhyproofError("under an infinite tolerance the claim says nothing; give a number.")
    return float(gap if tolerance is None else tolerance)


def score_column(settings: Settings, model: Model, target: Any) -> tuple[int, float, str]:
    """The column of the score that stands for a class, its sign, and what it is called."""
    classes, rule = model.classes, model.decision
    if target is None and (classes is None or len(rule.levels)):
        is_own = classes is not None or model.score_name == "prediction"
        return 0, 1.0, "the prediction" if is_own else "the score"
    has_columns = model.score_sums(rule.start[None]).ndim > 1
    if target is None and has_columns:
        raise WhyproofError("this model has a score for each class; name one as target.")
    position = len(classes or ()) - 1
    if target is not None:
        position = settings.class_position(target, "target")
    if len(rule.levels):
        raise WhyproofError("this model's class is its own score; leave target out.")
    name = f"the score of {exact(settings.class_name((classes or ())[position]))}"
    return (position, 1.0, name) if has_columns else (0, 1.0 if position else -1.0, name)


def goal_against(settings: Settings, model: Model, prediction: Any) -> tuple[Goal, str]:
    """Every prediction but this one, and this one in words."""
    rule, tolerance = model.decision, gap_of(settings, 0.0)
    if model.classes is not None:
        position = settings.class_position(prediction, "prediction")
        name = exact(settings.class_name(model.classes[position]))
        return rule.class_goal(position, inside=False), name
    check_number("prediction", prediction, -FLOAT64_MAX, FLOAT64_MAX, "a number for a regressor")
    value = float(prediction)
    words = rule_outcome(value, tolerance, exact)  # as the user typed them
    if is_general(rule):
        return rule.tolerance_goal(value, tolerance), words

    def change(sums: Floats) -> Floats:
        return np.asarray(rule.linked(sums)[:, 0], np.float64) - value

    low = rule.last_sum_where(lambda sums: change(sums) < -tolerance)
    high = rule.last_sum_where(lambda sums: ~(change(sums) > tolerance))
    return Goal(low, high, inside=False), words


def read_conditions(settings: Settings, model: Model, conditions: Any) -> dict[int, Values]:
    """For each feature with a condition: the values of the domain that meet it."""
    if not isinstance(conditions, Mapping):
        raise WhyproofError(
            "conditions must be a Rule, or a dict such as {'defaults': (3, 99), 'sex': ['f']}."
        )
    is_rule = isinstance(conditions, _RuleConditions)
    given = {name: _as_limit(c) if is_rule else _as_list(c) for name, c in conditions.items()}
    positions = [model.layout.position_of(name, "conditions") for name in given]
    try:
        limits = build_domain(model, settings.data, given)
    except WhyproofError as error:
        raise WhyproofError(str(error).replace("domain of", "the condition on", 1)) from None
    narrowed = {}
    for at, own in zip(positions, given.values(), strict=True):
        values, limit, name = settings.domain[at], limits[at], model.feature_names[at]
        if values.feature.is_ignored:
            raise WhyproofError(f"the Pipeline drops the column {name!r}; leave its condition out.")
        if not is_rule and (outside := _outside(values, own)):
            raise WhyproofError(
                f"the condition on {name!r} lists {listing(outside)}, but its domain is {values}; "
                "correct the condition, or widen the domain."
            )
        narrowed[at] = _meeting(values, limit, own)
        if not narrowed[at].cells.any():
            raise WhyproofError(
                f"no point of the domain meets the condition on {name!r}, which ranges over "
                f"{values}, so the claim says nothing; widen the condition or the domain."
            )
    return narrowed


def offset_conditions(
    features: Sequence[NumericFeature], conditions: Any
) -> tuple[Any, dict[str, Values]]:
    """The conditions without those on an offset, and the values that each of those gives it."""
    found: dict[str, Values] = {}
    if not isinstance(conditions, Mapping):
        return conditions, found
    for feature in (each for each in features if each.name in conditions):
        given = conditions[feature.name]
        given = (given.low, given.high) if isinstance(given, Interval) else _as_list(given)
        entries = [] if isinstance(given, Mapping) else [*given]
        are_finite = all(isinstance(x, Real) and is_limit(float(x)) for x in entries)
        is_range = isinstance(given, tuple)
        if not (entries and are_finite) or (is_range and (len(given) != 2 or given[0] > given[1])):
            raise WhyproofError(
                f"the condition on the offset {feature.name!r} is {given!r}; give a number, "
                "(low, high) or a list, all finite."
            )
        numbers = tuple(map(float, entries))
        span = Range(feature, min(numbers), max(numbers), whole=False, missing=False)
        found[feature.name] = span if is_range else Choices(feature, numbers, missing=False)
    rest = {name: each for name, each in conditions.items() if name not in found}
    return (_RuleConditions(rest) if isinstance(conditions, Rule) else rest), found


class _RuleConditions(dict[Any, Condition]):
    """Some of the conditions of a `Rule`."""


def _meeting(values: Values, limit: Values, given: Any) -> Values:
    """The values that meet a condition, as it was `given` and as it was read into a `limit`.

    A limit has only what the column's type and categories allow. A domain can list more, such as
    2.5 in a column of integers, and a range speaks of those too.
    """
    met = common(values, limit)
    if not (isinstance(values, Choices) and isinstance(met, Choices)):
        return met
    entries = [given] if isinstance(given, tuple) else given
    ranges, known = [each for each in entries if isinstance(each, tuple)], set(met.values)
    kept = tuple(
        value
        for value in values.values
        if value in known or (isinstance(value, Real) and any(a <= value <= b for a, b in ranges))
    )
    return Choices(values.feature, kept, met.missing, tuple(c for c in values.codes if c in kept))


def condition_text(values: Values) -> str:
    """What a condition lets in, in full."""
    name = exact(values.feature.name)
    if isinstance(values, Range):
        parts = [_range_text(name, *piece) for piece in values.pieces or values.ranges]
    elif len(values.values) == 1:
        parts = [f"{name} = {exact(plain(values.values[0]))}"]
    else:
        parts = [f"{name} in {feature_set(map(plain, values.values))}"] * bool(values.values)
    parts += [f"{name} is missing"] * values.missing
    return parts[0] if len(parts) == 1 else f"({' or '.join(parts)})"


def _range_text(name: str, low: float, high: float) -> str:
    """An end that is only that of the column's type is left out."""
    has_low, has_high = is_limit(low), is_limit(high)
    if low == high:
        return f"{name} = {exact(float(low))}"
    if has_low and not has_high:
        return f"{name} >= {exact(float(low))}"
    if not has_high:
        return f"{name} is a number"
    return f"{exact(float(low))} <= " * has_low + f"{name} <= {exact(float(high))}"


def _as_list(condition: Any) -> Any:
    """A single value stands for a list of one, also the label "data"."""
    return condition if is_list_like(condition) else [condition]


def _as_limit(condition: Condition) -> list[Any]:
    missing = [math.nan] * condition.missing
    if not isinstance(condition, Interval):
        return [*condition.values, *missing]
    low, high = condition.low, condition.high
    codes = [code for code in condition.codes if not low <= code <= high]
    return [*[(low, high)] * (low <= high), *codes, *missing]


def _outside(values: Values, limit: Any) -> list[Any]:
    """The single values that a condition lists, and that are not in the domain."""
    entries = [] if isinstance(limit, tuple) else limit
    singles = [each for each in entries if not isinstance(each, tuple)]
    is_in = contains(values, np.fromiter(singles, object, len(singles))).tolist()
    return [value for value, own in zip(singles, is_in, strict=True) if not own]


def _single_value(names: list[str]) -> WhyproofError:
    return WhyproofError(
        f"the domain has only one value for {listing(names)}, so the claim says nothing; widen it."
    )

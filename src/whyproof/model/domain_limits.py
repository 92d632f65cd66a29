"""From what the model accepts, the types in `data` and the user's limits to a domain."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import compress, pairwise, product
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from whyproof.errors import BadValue, WhyproofError
from whyproof.model.domain import LARGEST_WHOLE, MOST_LISTED, Choices, Domain, Range, Values, plain
from whyproof.model.features import MISSING, CategoricalFeature, Feature, NumericFeature
from whyproof.model.floats import FLOAT64_MAX
from whyproof.model.model import Model
from whyproof.model.rows import WHOLE_FLOATS, Column, Rows, numpy_type

#: In place of a feature's limit, or of all limits: what `data` holds.
OBSERVED = "data"
#: What pandas calls a column of objects that holds only numbers and gaps.
_NUMBERS_AS_OBJECTS = ("integer", "integer-na", "floating", "mixed-integer-float", "decimal")


def is_observed(limit: Any) -> bool:
    """Whether a limit asks for what `data` holds."""
    return isinstance(limit, str) and limit == OBSERVED


def limits_by_position(model: Model, limits: Any) -> dict[int, Any]:
    """A `domain` argument as a limit for some features."""
    if is_observed(limits):
        return dict.fromkeys(range(len(model.features)), OBSERVED)
    if limits is not None and not isinstance(limits, Mapping):
        raise WhyproofError(
            "domain must be a dict, such as {'age': (18, 100), 'sex': ['f', 'm']}, or 'data'."
        )
    return {model.layout.position_of(name, "domain"): each for name, each in (limits or {}).items()}


def build_domain(model: Model, data: Rows | None, limits: Mapping[str, Any] | str | None) -> Domain:
    """Everything that the model accepts, narrowed by the types in `data` and then by `limits`."""
    limit_at = limits_by_position(model, limits)
    domain = []
    for at, feature in enumerate(model.features):
        values = _accepted(feature)
        if data is not None:
            values = _like(values, data.columns[at])
        if is_observed(limit_at.get(at)):
            if data is None:
                raise WhyproofError(
                    "domain='data' needs rows to take the ranges from; pass data= to the "
                    "Explainer, or --train on the command line."
                )
            if not model.is_dropped[at]:  # its ends would give identity numbers away
                values = _observed(values, data.columns[at])
        elif at in limit_at:
            values = _limited(values, limit_at[at])
        domain.append(values)
    return tuple(domain)


def _accepted(feature: Feature) -> Values:
    if isinstance(feature, CategoricalFeature):
        return Choices(feature, feature.categories, feature.accepts_missing)
    low, high = max(feature.lowest, -FLOAT64_MAX), min(feature.highest, FLOAT64_MAX)
    return Range(feature, low, high, whole=False, missing=feature.accepts_missing)


def _like(values: Values, column: Column) -> Values:
    is_null = np.asarray(pd.isna(column))
    has_nulls = bool(is_null.any())
    values = replace(values, missing=values.missing and has_nulls)
    if isinstance(values, Choices):
        if not has_nulls or values.feature.is_ignored:
            return replace(values, values=tuple(v for v in values.values if v is not None))
        return _with_none(values, column[is_null]) if column.dtype == object else values
    dtype = numpy_type(column.dtype)
    if dtype.kind == "b" or pd.api.types.infer_dtype(column) == "boolean":
        return Choices(values.feature, (False, True), values.missing)
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, LARGEST_WHOLE)
        return replace(values, low=max(values.low, low), high=min(values.high, high), whole=True)
    if dtype.kind == "f" or pd.api.types.infer_dtype(column) in _NUMBERS_AS_OBJECTS:
        values = replace(values, single=dtype == np.float32)
        with suppress(BadValue):  # a number too large for a float
            numbers = values.feature.numbers(column)
            if not any((part > np.floor(part)).any() for part in (numbers[:64], numbers)):
                return replace(values, looks_whole=True)
    return values


def _observed(values: Values, column: Column) -> Values:
    """The range of the column's numbers, or those of the values that it holds, and its missing."""
    try:
        cells = values.feature.encode(column)
    except BadValue as error:
        raise WhyproofError(f"domain='data' cannot be taken from data: {error}") from None
    if isinstance(values, Choices):
        if isinstance(values.feature, NumericFeature):  # truth values, which may share a cell
            is_held = np.isin(values.values, values.feature.numbers(column))
        elif values.feature.other in cells:  # for which a category may stand, as for rare labels
            return values
        else:
            is_held = np.isin(values.value_cells, cells)
        narrowed: Values = replace(values, values=tuple(compress(values.values, is_held)))
    else:
        numbers = values.feature.numbers(column)[cells != MISSING].clip(values.low, values.high)
        if not len(numbers):
            return Choices(values.feature, (), values.missing)
        narrowed = replace(values, low=float(numbers.min()), high=float(numbers.max()))
    return narrowed if narrowed.cells.any() else values


def _mixed(values: Values, codes: Choices, limits: list[tuple[Any, ...]]) -> Values:
    """Some ranges of the values, and single values beside them, which are special codes."""
    name, parts = values.feature.name, [_limited(values, limit) for limit in limits]
    for code, (low, high) in product(codes.values, limits):
        if not isinstance(code, Real) or low <= code <= high:
            raise WhyproofError(
                f"domain of {name!r} has {code!r} beside the range {(low, high)}, which makes it a "
                "special code; give a number outside the range, or split the range there."
            )
    if isinstance(values, Choices):
        listed = [value for part in parts for value in cast(Choices, part).values]
        return replace(codes, values=(*codes.values, *dict.fromkeys(listed)), codes=codes.values)
    numbers = sorted(codes.numbers().tolist())
    if odd := [code for code in numbers if not values.holds(code)]:
        raise WhyproofError(
            f"domain of {name!r} has the special code {odd[0]!r}, but the column takes "
            f"{replace(values, missing=False)}; correct the code, or the column's type."
        )
    ranges: list[tuple[float, float]] = []
    for low, high in sorted((part.low, part.high) for part in cast(list[Range], parts)):
        overlaps = ranges and low <= ranges[-1][1]
        ranges.append((ranges[-1][0], max(high, ranges.pop()[1])) if overlaps else (low, high))
    pieces = tuple(sorted([*ranges, *zip(numbers, numbers, strict=True)]))
    hull = replace(values, low=pieces[0][0], high=pieces[-1][1], missing=codes.missing)
    return replace(hull, pieces=pieces, codes=tuple(numbers))


def _with_none(values: Choices, given: Iterable[Any]) -> Choices:
    """Add `None` if it is among the `given`, and a Pipeline's steps tell it from NaN."""
    if None not in values.values and any(each is None for each in given):
        with suppress(BadValue):
            if values.feature.encode(np.array([None]))[0] != MISSING:
                return replace(values, values=(*values.values, None))
    return values


def _limited(values: Values, limit: Any) -> Values:
    name = values.feature.name
    if values.feature.is_ignored and isinstance(limit, tuple):
        return values
    if isinstance(limit, tuple):
        narrowed = _within(values, limit)
    elif pd.api.types.is_list_like(limit) and not isinstance(limit, Mapping):
        limit = sorted(limit, key=repr) if isinstance(limit, set | frozenset) else list(limit)
        ranges = [each for each in limit if isinstance(each, tuple)]
        limit = [each for each in limit if not isinstance(each, tuple)]
        if not all(map(pd.api.types.is_scalar, limit)):
            raise WhyproofError(
                f"domain of {name!r} holds a list; give single values, and a range as a tuple "
                "(low, high)."
            )
        given = [value for value in limit if not pd.isna(value)]
        missing = len(given) < len(limit) and values.feature.accepts_missing
        listed = _with_none(Choices(values.feature, tuple(dict.fromkeys(given)), missing), limit)
        try:
            values.feature.encode(np.fromiter(limit, dtype=object, count=len(limit)))
        except BadValue as error:
            raise WhyproofError(f"domain of {name!r}: {error.problem}") from None
        if ranges and values.feature.is_ignored:
            return values
        narrowed = _mixed(values, listed, ranges) if ranges else listed
    else:
        raise WhyproofError(
            f"domain of {name!r} is {limit!r}; give a tuple (low, high), a list of values "
            "or 'data'."
        )
    if not narrowed.cells.any():
        raise WhyproofError(f"domain of {name!r}, {limit!r}, holds no value of it; widen it.")
    return narrowed


def _within(values: Values, limit: tuple[Any, ...]) -> Values:
    name = values.feature.name
    if len(limit) != 2 or not all(isinstance(end, Real) and not math.isnan(end) for end in limit):
        raise WhyproofError(
            f"domain of {name!r} is the tuple {limit!r}; a tuple is a range of two numbers "
            "(low, high), with math.inf for an open end, and a list gives values."
        )
    low, high = limit
    if isinstance(values, Range):
        low, high = max(values.low, float(low)), min(values.high, float(high))
        return replace(values, low=low, high=high, missing=False)
    if not all(isinstance(value, Real | np.bool_) for value in values.values):
        raise WhyproofError(f"domain of {name!r} is a range, but it has categories; give a list.")
    numbers = [*values.values, *_unknown_labels(values, low, high)]
    inside = [number for number in numbers if low <= number <= high]
    is_widened = len(numbers) > len(values.values)
    return Choices(values.feature, tuple(sorted(inside) if is_widened else inside), False)


def _unknown_labels(values: Choices, low: float, high: float) -> list[Any]:
    """The numbers of a range that a column of numeric labels takes without knowing them.

    Where they are too many to list, the range's ends and the labels' neighbours stand for them.
    """
    feature, known = values.feature, sorted(values.values)
    are_truths = all(isinstance(label, bool | np.bool_) for label in known)
    if not isinstance(feature, CategoricalFeature) or are_truths or not low <= high:
        return []
    ends = [end for end in (low, high) if abs(end) < WHOLE_FLOATS]
    if not all(float(label).is_integer() for label in known):
        numbers = [*map(float, ends), *((a + b) / 2 for a, b in pairwise(known))]
    else:
        whole = [rounded(end) for end in ends for rounded in (math.floor, math.ceil)]
        if len(ends) == 2 and high - low <= MOST_LISTED:
            whole = [*range(min(whole), max(whole) + 1)]
        whole += [int(label) + step for label in known for step in (-1, 1)]
        numbers = [*map(float if isinstance(plain(known[0]), float) else int, whole)]
    unknown = (number for number in set(numbers) - set(known) if low <= number <= high)
    return [number for number in unknown if _is_accepted(feature, number)]


def _is_accepted(feature: Feature, value: Any) -> bool:
    try:
        feature.encode(np.array([value], dtype=object))
    except BadValue:
        return False
    return True

"""A feature's values in a domain, narrowed to those that a claim speaks of."""

import math
from dataclasses import replace
from itertools import compress, product
from typing import cast

import numpy as np

from whyproof.errors import BadValue
from whyproof.model.accepted_rows import refused_values
from whyproof.model.arrays import Bools, Floats
from whyproof.model.domain import Choices, Range, Values
from whyproof.model.features import MISSING, NumericFeature
from whyproof.model.rows import Column


def contains(values: Values, column: Column) -> Bools:
    """Per entry of a column: whether it is one of the values. One that the model refuses is not."""
    try:
        return _contains(values, column)
    except BadValue:
        is_in = ~refused_values(values.feature, column)
        is_in[is_in] = _contains(values, column[np.flatnonzero(is_in)])
        return is_in


def _contains(values: Values, column: Column) -> Bools:
    """For a number, or a label that the model does not know, sharing a cell is not enough."""
    feature = values.feature
    if not isinstance(feature, NumericFeature):
        cells = feature.encode(column)
        is_in = values.cells[cells] | feature.is_ignored
        if not feature.is_ignored and values.cells[feature.other]:
            (unknown,) = np.nonzero(cells == feature.other)
            listed = set(cast(Choices, values).values)
            is_in[unknown] = [label in listed for label in column[unknown]]
        return is_in
    numbers = feature.numbers(column)
    is_range = isinstance(values, Range)
    inside = cast(Range, values).holds(numbers) if is_range else np.isin(numbers, values.numbers())
    return np.asarray(inside | (np.isnan(numbers) & values.missing))


def common(values: Values, limit: Values) -> Values:
    """The values that are within a limit on the same feature. There may be none."""
    missing = values.missing and limit.missing
    for listed, other in (values, limit), (limit, values):
        if isinstance(listed, Choices):
            column = np.fromiter(listed.values, object, len(listed.values))
            kept = tuple(compress(listed.values, contains(other, column)))
            codes = tuple(code for code in values.codes if code in kept)
            return Choices(values.feature, kept, missing, codes)
    assert isinstance(values, Range)
    assert isinstance(limit, Range)
    pairs = product(*(each.pieces or [(each.low, each.high)] for each in (values, limit)))
    overlaps = ((max(one[0], other[0]), min(one[1], other[1])) for one, other in pairs)
    return _of_pieces(values, sorted(each for each in overlaps if each[0] <= each[1]), missing)


def amounts(values: Values) -> Values:
    """The values without missing and the special codes."""
    if isinstance(values, Range):
        return _of_pieces(values, values.ranges, missing=False)
    kept = (value for value in values.values if value not in values.codes)
    return Choices(values.feature, tuple(kept), missing=False)


def has_several(values: Values) -> bool:
    """Whether there is more than one value to choose from."""
    if values.cells.sum() > 1 or isinstance(values, Choices):
        return bool(values.cells.sum() > 1 or not values.is_within(1))
    least, greatest = spans(values)
    return bool(len(least) and least.min() < greatest.max())


def spans(values: Values) -> tuple[Floats, Floats]:
    """Of a numeric feature: the least and the greatest number of each unbroken run."""
    if isinstance(values, Range):
        return values.spans()[:2]
    return values.numbers(), values.numbers()


def nearest_value(values: Values, own: object, cell: int) -> tuple[object, int]:
    """In place of a value in `cell` that is not one of these: the nearest, or else missing."""
    if cell == MISSING or isinstance(own, str) or not isinstance(values.feature, NumericFeature):
        return math.nan, MISSING
    number, (least, greatest) = float(own), spans(values)  # type: ignore[arg-type]
    if not len(least) or not math.isfinite(number):
        return math.nan, MISSING
    at = int(np.maximum(least - number, number - greatest).argmin())
    nearest = min(max(number, least.item(at)), greatest.item(at))
    value = values.values[at] if isinstance(values, Choices) else nearest
    return value, int(values.feature.encode(np.array([nearest]))[0])


def _of_pieces(values: Range, pieces: list[tuple[float, float]], missing: bool) -> Values:
    codes = tuple(code for code in values.codes if (code, code) in pieces)
    if len(codes) == len(pieces):
        listed = tuple(int(code) if values.whole else code for code in codes)
        return Choices(values.feature, listed, missing, listed)
    hull = replace(values, low=pieces[0][0], high=pieces[-1][1], missing=missing)
    return replace(hull, pieces=tuple(pieces) if len(pieces) > 1 else (), codes=codes)

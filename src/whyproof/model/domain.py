"""What a freed feature ranges over. Every proof is relative to this."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, product
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from whyproof.errors import BadValue, WhyproofError, listing
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.features import MISSING, CategoricalFeature, Feature, NumericFeature, as_numbers
from whyproof.model.floats import FLOAT32_MAX, FLOAT64_MAX
from whyproof.model.model import Model
from whyproof.model.rows import Column, Rows, numpy_type

#: The largest int64 is no float64, and would round up and out of its type.
_LARGEST_WHOLE = 2**63 - 1024
#: In place of a feature's limit, or of all limits: what `data` holds.
OBSERVED = "data"
#: Limits that nobody thinks of as limits, and that a statement leaves out.
_TYPE_ENDS = {-(2**63), _LARGEST_WHOLE}


@dataclass(frozen=True, eq=False)
class Range:
    """The numbers from `low` to `high`, only the whole ones if `whole`, and perhaps missing.

    `looks_whole` says that the data has only whole numbers, whatever its type. That narrows no
    proof, but examples prefer such numbers. Nor does `single`, which says that the data is float32.

    If there are `pieces`, it has only the numbers in those closed intervals, which are in
    increasing order and apart. Each of the `codes` is a piece: a number that is no amount, but
    stands for something such as "no record".
    """

    feature: NumericFeature
    low: float
    high: float
    whole: bool
    missing: bool
    looks_whole: bool = False
    single: bool = False
    pieces: tuple[tuple[float, float], ...] = ()
    codes: tuple[float, ...] = ()

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:
        """Per cell from 1 on: its least and greatest value here. They cross where it has none."""
        return self._ends_of(self.pieces) if self.pieces else self._ends_in(self.low, self.high)

    @cached_property
    def amount_ends(self) -> tuple[Floats, Floats]:
        """As `ends`, without the codes."""
        return self._ends_of(self.ranges) if self.codes else self.ends

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """The closed intervals that hold its numbers, apart from the codes."""
        pieces = self.pieces or [(self.low, self.high)]
        return [piece for piece in pieces if piece[0] not in self.codes]

    def spans(self, with_codes: bool = True) -> tuple[Floats, Floats, Longs]:
        """Its unbroken runs of numbers within one cell: their least, their greatest, their cell."""
        pieces = (self.pieces if with_codes else ()) or self.ranges
        least, greatest = np.hstack([self._ends_in(*piece) for piece in pieces])
        (held,) = np.nonzero(least <= greatest)
        return least[held], greatest[held], 1 + held % (self.feature.cell_count - 1)

    def holds(self, numbers: Any) -> Any:
        """Whether it has a number, or each of an array."""
        lows, highs = np.array(self.pieces or [(self.low, self.high)], dtype=np.float64).T
        is_inside = np.append(lows, np.nan)[highs.searchsorted(numbers)] <= numbers
        return is_inside & ((numbers == np.floor(numbers)) | (not self.whole))

    def piece_of(self, number: float) -> tuple[float, float]:
        """The ends of the piece that holds a number."""
        pieces = (piece for piece in self.pieces if piece[0] <= number <= piece[1])
        return next(pieces, (self.low, self.high))

    def _ends_in(self, low: float, high: float) -> tuple[Floats, Floats]:
        cuts = self.feature.cuts
        with np.errstate(over="ignore"):
            least = np.maximum(np.append(-np.inf, np.nextafter(cuts, np.inf)), low)
        greatest = np.minimum(np.append(cuts, np.inf), high)
        return (np.ceil(least), np.floor(greatest)) if self.whole else (least, greatest)

    def _ends_of(self, pieces: Iterable[tuple[float, float]]) -> tuple[Floats, Floats]:
        least, greatest = np.stack([self._ends_in(*piece) for piece in pieces], axis=1)
        is_held = least <= greatest
        return (
            least.min(axis=0, where=is_held, initial=np.inf),
            greatest.max(axis=0, where=is_held, initial=-np.inf),
        )

    @cached_property
    def cells(self) -> Bools:
        """Per cell: whether it holds one of these values."""
        least, greatest = self.ends
        return np.append(self.missing, least <= greatest)

    def counts(self) -> list[int] | None:
        """Per cell: how many values it holds. `None` unless the range is whole and has limits."""
        if not self.whole or max(-self.low, self.high) >= 2**31 - 1:
            return None
        least, greatest, cells = self.spans()
        counts = np.bincount(cells, greatest - least + 1, minlength=self.feature.cell_count)
        return [int(self.missing), *map(int, counts[1:])]

    def is_within(self, most: int) -> bool:
        """Whether it has at most so many numbers."""
        widths = [high - low for low, high in self.pieces or [(self.low, self.high)]]
        return sum(widths) + len(widths) - 1 < most if self.whole else not any(widths)

    def numbers(self) -> Floats:
        """All its numbers, which must be few."""
        pieces = self.pieces or [(self.low, self.high)]
        if not self.whole:
            return np.array([low for low, _ in pieces])
        return np.concatenate([np.arange(np.ceil(low), np.floor(high) + 1) for low, high in pieces])

    def __str__(self) -> str:
        text = "any whole number" if self.whole else "any number"
        text += " or".join(_bounds_text(*each) for each in self.ranges)
        return text + _codes_text(self.codes) + " or missing" * self.missing


@dataclass(frozen=True, eq=False)
class Choices:
    """The given values, and perhaps missing. Some of them may be `codes`, as in a `Range`."""

    feature: Feature
    values: tuple[Any, ...]
    missing: bool
    codes: tuple[Any, ...] = ()

    @cached_property
    def value_cells(self) -> list[int]:
        """The cell of each value."""
        column = np.fromiter(self.values, dtype=object, count=len(self.values))
        return self.feature.encode(column).tolist()

    @cached_property
    def by_cell(self) -> dict[int, list[Any]]:
        """The values in each cell that holds any."""
        values: dict[int, list[Any]] = {}
        for cell, value in zip(self.value_cells, self.values, strict=True):
            values.setdefault(cell, []).append(plain(value))
        return values

    @cached_property
    def cells(self) -> Bools:
        """Per cell: whether it holds one of these values."""
        return np.array(self.counts()) > 0

    def counts(self) -> list[int]:
        """Per cell: how many values it holds."""
        cells = self.value_cells + [MISSING] * self.missing
        return np.bincount(np.array(cells, dtype=int), minlength=self.feature.cell_count).tolist()

    def is_within(self, most: int) -> bool:
        """Whether it has at most so many values."""
        return len(self.values) <= most

    def numbers(self) -> Floats:
        """The values of a numeric feature."""
        return as_numbers(self.feature.name, np.fromiter(self.values, object, len(self.values)))

    def __str__(self) -> str:
        if self.feature.is_ignored:
            return "any value"
        if not self.values:
            return "missing"
        return f"one of {listing(map(plain, self.values), most=50)}" + " or missing" * self.missing


Values = Range | Choices

#: The values of each feature, in column order. A question adds its row's own values.
Domain = tuple[Values, ...]


class DomainStatement(Mapping[str, str]):
    """A domain in words: it maps each feature to what it ranges over, and prints as a summary."""

    #: Kinds of range that the summary spells out.
    MOST_LINES = 12

    #: The features of a linear model that can outweigh all others in this domain.
    unbounded: tuple[str, ...] = ()

    def __init__(self, domain: Domain, unbounded: tuple[str, ...] = ()) -> None:
        self.unbounded = unbounded
        self._words = {values.feature.name: str(values) for values in domain}
        #: The columns that a Pipeline drops unread.
        self.unread = frozenset(each.feature.name for each in domain if each.feature.is_ignored)

    def __getitem__(self, name: str) -> str:
        return self._words[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    def __len__(self) -> int:
        return len(self._words)

    def __repr__(self) -> str:
        names: dict[str, list[str]] = {}
        for name, words in self._words.items():
            names.setdefault(words, []).append(name)
        if len(names) == 1:
            return f"every feature: {next(iter(names))}"
        lines = [f"{listing(each, most=4)}: {words}" for words, each in names.items()]
        if left_out := sum(map(len, list(names.values())[self.MOST_LINES :])):
            lines[self.MOST_LINES :] = [f"and {left_out} more: look them up as domain[name]"]
        return "\n".join(lines)


def _bounds_text(low: float, high: float) -> str:
    ends = ("from", low), ("up to", high)
    limits = [(word, end) for word, end in ends if abs(end) < FLOAT32_MAX and end not in _TYPE_ENDS]
    return "".join(f" {word} {_number_text(end)}" for word, end in limits)


def _codes_text(codes: tuple[float, ...]) -> str:
    words = " or the special code" + "s" * (len(codes) > 1)
    return f"{words} {', '.join(map(_number_text, codes))}" if codes else ""


def _number_text(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def unbounded_note(names: Sequence[str]) -> str:
    """What users should know about the features in `DomainStatement.unbounded`."""
    return (
        f"The domain has no bounds for {listing(names, most=4)}, and a large enough number "
        "outweighs all else, so no reason can leave such a feature out; set the domain to 'data', "
        "or give limits."
    )


def plain(value: Any) -> Any:
    """A NumPy number, truth value or text as Python's own."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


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
        low, high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, _LARGEST_WHOLE)
        return replace(values, low=max(values.low, low), high=min(values.high, high), whole=True)
    if dtype.kind == "f":
        values = replace(values, single=dtype == np.float32)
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
            "(low, high), and a list gives values."
        )
    low, high = limit
    if isinstance(values, Range):
        low, high = max(values.low, float(low)), min(values.high, float(high))
        return replace(values, low=low, high=high, missing=False)
    if not all(isinstance(value, Real | np.bool_) for value in values.values):
        raise WhyproofError(f"domain of {name!r} is a range, but it has categories; give a list.")
    return Choices(values.feature, tuple(v for v in values.values if low <= v <= high), False)

"""What a freed feature ranges over. Every proof is relative to this."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from whyproof.errors import listing
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.features import MISSING, Feature, NumericFeature, as_numbers
from whyproof.model.floats import FLOAT32_MAX

#: The largest int64 is no float64, and would round up and out of its type.
LARGEST_WHOLE = 2**63 - 1024
#: The widest range of whole numbers that is listed one by one, where a model takes them as labels.
MOST_LISTED = 1000
#: Limits that nobody thinks of as limits, and that a statement leaves out.
_TYPE_ENDS = {-(2**63), LARGEST_WHOLE}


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
            lines[self.MOST_LINES :] = [f"and {left_out} more, which domain[name] and --json give"]
        return "\n".join(lines)


def is_limit(end: float) -> bool:
    """Whether the end of a range is more than that of the column's type."""
    return abs(end) < FLOAT32_MAX and end not in _TYPE_ENDS


def _bounds_text(low: float, high: float) -> str:
    ends = ("from", low), ("up to", high)
    limits = [(word, end) for word, end in ends if is_limit(end)]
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

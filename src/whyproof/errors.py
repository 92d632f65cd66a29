"""The exceptions that whyproof raises, and the checks and wording that many calls share."""

from collections import Counter
from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class WhyproofError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class UnsupportedModel(WhyproofError):
    """A model that cannot be represented exactly."""


class TimeLimit(WhyproofError, TimeoutError):
    """Time ran out before there was a valid answer."""


class Undecided(WhyproofError):
    """An answer that depends on the order in which the source adds, which is not fixed."""


class BadValue(WhyproofError):
    """One entry of the rows that the model cannot take. `row` counts from 0."""

    def __init__(self, column: str, row: int, problem: str) -> None:
        super().__init__(column, row, problem)
        self.column, self.row, self.problem = column, row, problem

    def __str__(self) -> str:
        return f"column {self.column!r}, row {self.row}: {self.problem}"


def listing(items: Iterable[object], most: int = 8) -> str:
    """The items for a message, quoted, with a count in place of a long tail."""
    items = list(items)
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def counted(count: int, noun: str = "row") -> str:
    """`1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def suggestion(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """The remedy for a name that is not `known`: a close one, or else a choice among them."""
    known = list(known)
    if close := get_close_matches(name, known, n=1):
        return f"did you mean {close[0]!r}?"
    return otherwise or f"choose from {listing(known)}."


def unknown_name(where: str, name: object, known: Iterable[str]) -> WhyproofError:
    """The error for a feature name in argument `where` that is not among `known`."""
    known = list(known)
    # A number that is spelled like a name is no typing error: column 1 need not be x1.
    is_number = str(name).lstrip("-").isdigit()
    remedy = f"choose from {listing(known)}." if is_number else suggestion(str(name), known)
    if is_number and known[:1] == ["x0"]:
        remedy += " These names count the columns from 0, whatever their labels."
    return WhyproofError(f"{where} names the unknown feature {name!r}; {remedy}")


def check_count(name: str, value: Any, least: int, most: int | None = None) -> None:
    """Refuse anything but a whole number from `least` up to any `most`."""
    if not isinstance(value, int | Integral) or isinstance(value, bool) or value < least:
        raise WhyproofError(f"{name} is {value!r}; give a whole number of at least {least}.")
    if most is not None and int(value) > most:
        raise WhyproofError(f"{name} is {value!r}; give at most {most:,}.")


def check_number(name: str, value: Any, low: float, high: float, wanted: str) -> None:
    """Refuse anything but a number from `low` to `high`, which `wanted` describes."""
    number: Any = value
    if isinstance(value, Real) and hasattr(value, "item"):  # a float32 would round the limits
        number = value.item()
    if not (isinstance(value, Real) and low <= number <= high):
        raise WhyproofError(f"{name} is {value!r}; give {wanted}.")


def repeated(items: Iterable[Hashable]) -> list[Hashable]:
    """The items that are there more than once."""
    items = list(items)
    counts = Counter(items) if len(set(items)) < len(items) else {}
    return [item for item, count in counts.items() if count > 1]

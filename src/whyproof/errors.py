"""The exceptions that whyproof raises, and wording that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class WhyproofError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class UnsupportedModel(WhyproofError):
    """A model that cannot be represented exactly."""


class TimeLimit(WhyproofError, TimeoutError):
    """Time ran out before there was a valid answer."""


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


def unknown_name(where: str, name: object, known: Iterable[str]) -> WhyproofError:
    """The error for a feature name in argument `where` that is not among `known`."""
    known = list(known)
    close = get_close_matches(str(name), known, n=1)
    remedy = f"did you mean {close[0]!r}?" if close else f"choose from {listing(known)}."
    return WhyproofError(f"{where} names the unknown feature {name!r}; {remedy}")

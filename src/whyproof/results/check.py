"""The result of a check of the whole model."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from whyproof.errors import WhyproofError
from whyproof.model.domain import Choices, Domain, DomainStatement, plain
from whyproof.present.notebook import Basis, Section, Table, domain_section, notebook_html
from whyproof.present.rules import exact
from whyproof.present.text import printable
from whyproof.results.answers import Deferred, plain_data

STATUSES: dict[bool | None, Basis] = {True: "proved", False: "refuted", None: "undecided"}


class Refutation(NamedTuple):
    """A counterexample: as a frame, as `records` without dropped columns, and in words.

    `origin` says in a sentence how near it is to `data`.
    """

    example: pd.DataFrame
    records: list[dict[str, Any]]
    predictions: tuple[Any, ...]
    text: str
    origin: str


class DataCount(NamedTuple):
    """Of the `total` rows of `data`: those that a claim covers, and those at which it fails."""

    rows: int | None
    failing: int | None
    total: int


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """A claim about every point of the `domain`, and what became of it.

    It is truthy only if the claim is proved.

    Attributes
    ----------
    claim
        In words.
    holds
        `True` if it is proved, `False` if an example refutes it, and `None` if it is undecided.
    notes
        Why it is undecided, and what else a reader should know, as sentences.
    name
        What a file of checks calls it, if anything.
    """

    claim: str
    holds: bool | None
    domain: DomainStatement
    notes: tuple[str, ...]
    _refutation: Deferred[Refutation | None]
    _count: Deferred[DataCount]
    #: The model's hash, and the domain's text and hash, by which an audit knows its own checks.
    _subject: Deferred[tuple[str, str, str]]
    name: str = field(default="", kw_only=True)

    def __bool__(self) -> bool:
        return self.holds is True

    @property
    def status(self) -> str:
        """One of "proved", "refuted" and "undecided"."""
        return STATUSES[self.holds]

    @property
    def example(self) -> pd.DataFrame | None:
        """The one or two rows that refute the claim, as a frame that the source accepts."""
        return None if (found := self._refutation()) is None else found.example.copy()

    @property
    def predictions(self) -> tuple[Any, ...]:
        """Those of the example's rows or, where two models are compared, of each model."""
        return () if (found := self._refutation()) is None else found.predictions

    @property
    def rows(self) -> int | None:
        """How many rows of `data` lie in the domain and meet any conditions. `None` without it."""
        return self._count().rows

    @property
    def in_data(self) -> int | None:
        """At how many of those `rows` the claim fails. Counted on first use, in its own time limit.

        `None` without `data`, or if that time ran out.
        """
        return self._count().failing

    def details(self) -> list[str]:
        """What follows the claim: the counterexample, the count on `data`, and the notes."""
        lines = [] if (found := self._refutation()) is None else [found.text, found.origin]
        return [*filter(None, [*lines, self._count_text()]), *self.notes]

    def _count_text(self) -> str:
        rows, failing, total = self._count()
        if rows is None:
            return ""
        covered = f"the {rows:,} row{'s' * (rows != 1)} of data that it covers"
        if failing is None:
            return f"Time ran out before its failures were counted among {covered}."
        if not rows:
            return "It covers no row of data."
        if self:  # a proof says nothing of the other rows
            return f"It covers {rows:,} of the {total:,} rows of data." * (rows < total)
        return f"It fails at {failing:,} of {covered}."

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data."""
        found, names = self._refutation(), ("name", "claim", "holds", "status", "in_data", "rows")
        data: Mapping[str, Any] = {
            **{name: getattr(self, name) for name in names},
            "example": found and found.records,
            "predictions": self.predictions,
            "details": self.details(),
            "domain": self.domain,
        }
        return plain_data(data)

    @property
    def _title(self) -> str:
        return f"{self.name}: {self.claim}" if self.name else self.claim

    def __repr__(self) -> str:
        lines = [f"{self.status.upper():<11}{self._title}"]
        lines += [" " * 11 + each for each in self.details()]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        found, counted = self._refutation(), self._count_text()
        example = found and _example_table(found.records)
        notes = [found.text, found.origin] if found else []
        return notebook_html(
            Section(STATUSES[self.holds], self._title, example, [*notes, *self.notes]),
            Section("measured", counted) if counted else None,
            domain_section(self.domain),
        )


def _example_table(records: list[dict[str, Any]]) -> Table:
    """A column for each row. Features in which two rows differ come first, and only they repeat."""
    lines = [[name, *(exact(record[name]) for record in records)] for name in records[0]]
    if len(records) == 1:
        return Table(["Feature", "Example"], lines)
    same = [[name, first, ""] for name, first, second in lines if first == second]
    different = [line for line in lines if line[1] != line[2]]
    return Table(["Feature", "First row", "Second row, where it differs"], different + same)


def tally(statuses: Iterable[str]) -> str:
    """How many checks have each status, as a sentence."""
    counts = Counter(statuses)
    parts = (f"{counts[status]} {status}" for status in STATUSES.values() if counts[status])
    return f"Checks of the whole model: {', '.join(parts)}."


def domain_hash(domain: Domain) -> str:
    """A digest of all its values, since a domain's text leaves out the ranges that `data` gave."""
    parts = [
        (sorted(repr(plain(value)) for value in each.values), each.missing)
        if isinstance(each, Choices)
        else str(each)
        for each in domain
    ]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def recorded(
    checks: Iterable[Check], subject: tuple[str, str, str]
) -> tuple[tuple[str, str, tuple[str, ...], str], ...]:
    """The checks as the `Setting` of an audit of that model and domain keeps them."""
    lines = []
    for check in [checks] if isinstance(checks, Check) else checks:
        if not isinstance(check, Check):
            raise WhyproofError("checks must be results of check_ignores and the like, in a list.")
        if check._subject() != subject:
            raise WhyproofError(
                f"the check {check.claim!r} is of another model, threshold or domain than the "
                "audit; make both with the same Explainer."
            )
        found = check._refutation()
        values = {} if found is None else found.records[0]
        example = ", ".join(f"{exact(name)} = {exact(value)}" for name, value in values.items())
        lines.append((check.status, check._title, tuple(check.details()), example))
    return tuple(lines)

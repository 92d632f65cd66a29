"""Reasons, contrasts and relevance: immutable results that say what was proved, and over what."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from whyproof.errors import BadValue, WhyproofError, unknown_name
from whyproof.model.accepted_rows import accepted_rows
from whyproof.model.arrays import Bools
from whyproof.model.blackbox import BlackBox
from whyproof.model.domain import DomainStatement, unbounded_note
from whyproof.model.features import Feature, NumericFeature
from whyproof.model.model import Model
from whyproof.model.rows import Column, Layout, Rows
from whyproof.present.notebook import Section, Table, domain_section, notebook_html
from whyproof.present.rules import change_text, exact, feature_set, rule_parts, rule_text
from whyproof.reasons.rules.conditions import Condition, Interval

Value = TypeVar("Value")


class Deferred(Generic[Value]):
    """A value that is computed on first use, or else when it is pickled."""

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute: Callable[[], Value] | None = compute
        self._values: list[Value] = []

    def __call__(self) -> Value:
        """The value. If threads race for it, all get the one that was finished first."""
        if (compute := self._compute) is not None:
            self._values.append(compute())
            self._compute = None
        return self._values[0]

    def __getstate__(self) -> dict[str, Any]:
        return {"_compute": None, "_values": [self()]}


class Rule(Mapping[str, Condition]):
    """Conditions, one per feature, and the prediction that follows.

    A reason's rule forces it over the domain, and a rule of thumb, which has a `hedge`, does not.
    `value in rule[name]` tests a condition exactly. In print, bounds are rounded inwards.
    """

    def __init__(
        self,
        conditions: Mapping[str, Condition],
        outcome: str,
        layout: Layout,
        widest: bool = False,
        provisos: Sequence[Feature] = (),
        hedge: str | None = None,
    ) -> None:
        self._conditions, self._outcome, self._widest = dict(conditions), outcome, widest
        self._layout, self._provisos, self._hedge = layout, tuple(provisos), hedge

    def matches(self, X: Any) -> Bools:
        """For each row: whether it meets every condition and proviso."""
        return self._matches(self._layout.rows(X), checks_labels=True)

    def _matches(self, rows: Rows, checks_labels: bool) -> Bools:
        """Labels are slow to read. Unless it checks them, it reads only those of the rows left."""
        matches = np.ones(len(rows), dtype=np.bool_)
        features = set(self._layout.names)

        def column(name: str) -> Column:
            if name in features:
                return rows.columns[self._layout.position_of(name, "the rule")]
            if name not in rows.names:
                raise WhyproofError(f"X lacks the offset {name!r}, which the rule names; add it.")
            return rows.columns[rows.names.index(name)]

        for name, condition in self.items():
            if checks_labels or isinstance(condition, Interval):
                matches &= condition.matches(name, column(name))
        for name, condition in self.items():
            if not (checks_labels or isinstance(condition, Interval)):
                left = np.flatnonzero(matches)
                matches[left] = condition.matches(name, column(name)[left])
        for feature in self._provisos:
            if isinstance(feature, NumericFeature):
                matches &= ~np.isinf(feature.numbers(column(feature.name)))
            else:
                matches &= feature.encode(column(feature.name)) != feature.other
        return matches

    @property
    def provisos(self) -> dict[str, str]:
        """What some features must not be for the rule to hold: "an unknown label" or "infinite".

        The source accepts such values, but they are outside the domain.
        """
        return {
            feature.name: "infinite" if isinstance(feature, NumericFeature) else "an unknown label"
            for feature in self._provisos
        }

    @property
    def widest(self) -> bool:
        """Whether it is proved that no condition can grow."""
        return self._widest

    def __getitem__(self, name: str) -> Condition:
        return self._conditions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._conditions)

    def __len__(self) -> int:
        return len(self._conditions)

    def _plain_conditions(self) -> dict[str, dict[str, Any]]:
        return {name: each.to_dict() for name, each in self.items()}

    def __repr__(self) -> str:
        text = rule_text(self._plain_conditions(), self._outcome, self.provisos)
        if self._hedge is None:
            return text
        return f"{self._hedge}, {text}" if self else f"{self._hedge} {self._outcome}"

    def _section(self, *notes: str) -> Section:
        parts = rule_parts(self._plain_conditions(), self.provisos)
        lines = [("AND" if at else "IF", part) for at, part in enumerate(parts)]
        last = " ".join(filter(None, ["THEN" * bool(parts), self._hedge])) or "ALWAYS"
        table = Table((), [*lines, (last, self._outcome)])
        if self._hedge is None:
            return Section("proved", "A rule that holds over the whole domain", table, notes)
        return Section("measured", "A rule of thumb, which is no proof", table, notes)

    def _repr_html_(self) -> str:
        return notebook_html(self._section())


class CountedRule:
    """A rule, the `total` of rows in an explainer's data, and on demand the `matching` ones."""

    def __init__(self, rule: Rule, model: Model | BlackBox, data: Rows | None) -> None:
        def count(data: Rows) -> int:
            try:
                return int(rule._matches(data, checks_labels=False).sum())
            except BadValue:  # such as text in a column of numbers
                return int(rule.matches(accepted_rows(model, data)).sum())

        self.rule, self.total = rule, None if data is None else len(data)
        self.matching = Deferred(lambda: 0 if data is None else count(data))


@dataclass(frozen=True, repr=False)
class _Answer:
    domain: DomainStatement = field(compare=False)


@dataclass(frozen=True, repr=False)
class _FeatureSet(_Answer):
    features: tuple[str, ...]
    prediction: Any
    minimal: bool
    optimal: bool
    _sought_optimal: bool = field(compare=False)

    def _data(self, **details: Any) -> dict[str, Any]:
        common = {n: getattr(self, n) for n in ("features", "prediction", "minimal", "optimal")}
        return plain_data({**common, **details, "domain": self.domain})

    def _caveat(self, widest: bool = True) -> str:
        optimal = self.optimal or not self._sought_optimal
        proved = {"minimal": self.minimal, "optimal": optimal, "widest": widest}
        unproved = " or ".join(quality for quality, holds in proved.items() if not holds)
        return f"  [valid, but time ran out before it was proved {unproved}]" if unproved else ""

    def _caveat_section(self, widest: bool = True) -> Section | None:
        caveat = self._caveat(widest).strip(" []")
        return Section("undecided", f"It is {caveat}.") if caveat else None


@dataclass(frozen=True, repr=False)
class Reason(_FeatureSet):
    """Features whose values in the row force its prediction, over the whole `domain`.

    Attributes
    ----------
    features
        Their names, in column order. A group stands for its members.
    minimal
        Whether it is proved that no subset will do. False only after a time-out.
    optimal
        Whether it is proved that no sufficient set is smaller, or with `costs` cheaper.
    """

    _counted_rule: Deferred[CountedRule] = field(compare=False)

    @property
    def rule(self) -> Rule:
        """The reason as widened conditions. Computed on first use, with its own time limit."""
        return self._counted_rule().rule

    @property
    def rows(self) -> int | None:
        """How many rows of the explainer's `data` meet the rule, or `None` without data."""
        counted = self._counted_rule()
        return None if counted.total is None else counted.matching()

    @property
    def coverage(self) -> float | None:
        """The same as a share of `data`."""
        counted = self._counted_rule()
        return None if counted.total is None else counted.matching() / counted.total

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data."""
        rule, conditions = self.rule, self.rule._plain_conditions()
        details = {"provisos": rule.provisos, "widest": rule.widest, "text": repr(rule)}
        return self._data(rule=conditions, **details, rows=self.rows, coverage=self.coverage)

    @property
    def coverage_text(self) -> str:
        """How many rows of `data` meet the rule, as a sentence, or nothing without data."""
        total = self._counted_rule().total
        return "" if total is None else f"It covers {self.rows:,} of the {total:,} rows of data."

    def __repr__(self) -> str:
        return "\n".join(filter(None, [str(self), self.coverage_text]))

    def __str__(self) -> str:
        text = repr(self.rule) + self._caveat(self.rule.widest)
        return "\n".join([text, *self._notes()])

    def _notes(self) -> list[str]:
        unbounded = [name for name in self.domain.unbounded if name in self.rule]
        return [unbounded_note(unbounded)] if unbounded else []

    def _repr_html_(self) -> str:
        is_plain = self.features == tuple(self.rule)  # not so with groups
        features = "" if is_plain else f"The reason is {_abridged(self.features)}."
        return notebook_html(
            self.rule._section(features, *self._notes()),
            self._caveat_section(self.rule.widest),
            Section("measured", self.coverage_text) if self.coverage_text else None,
            domain_section(self.domain),
        )


class Movement(NamedTuple):
    """The probability or value that a change moves, and the words for that, if any are needed."""

    before: float
    after: float
    text: str | None


@dataclass(frozen=True, repr=False, kw_only=True)
class ChangedRow(_Answer):
    """What all answers have that give the row other values, and so another prediction."""

    _changes: Mapping[str, tuple[Any, Any]] = field(compare=False)
    _outcome: str = field(compare=False)
    _example: Deferred[pd.DataFrame] = field(compare=False)
    _movement: Deferred[Movement] = field(compare=False)

    @property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """Each changed feature's value in the row, and in the example. Groups give members."""
        return dict(self._changes)

    @property
    def example(self) -> pd.DataFrame:
        """The changed row, as a frame that the source model accepts."""
        return self._example().copy()

    @property
    def before(self) -> float:
        """The row's probability, or else its score or a regressor's prediction.

        Of two classes it is that of the second, or of the one that a threshold names. Of more it
        is that of the example's class.
        """
        return self._movement().before

    @property
    def after(self) -> float:
        """The same of the example."""
        return self._movement().after

    @property
    def text(self) -> str:
        """The change in one line."""
        text, moved = change_text(self.changes, self._outcome), self._movement().text
        return text if moved is None else f"{text} ({moved})"

    def _change_data(self) -> dict[str, Any]:
        example = self._example()
        names = [*self.domain, *example.columns[len(self.domain) :]]  # an offset may follow
        columns = zip(names, example.items(), strict=True)
        return {
            "changes": {
                name: {"from": old, "to": new} for name, (old, new) in self.changes.items()
            },
            "example": {
                name: None if name in self.domain.unread else column.iloc[0]
                for name, (_, column) in columns
            },
            **{name: getattr(self, name) for name in ("before", "after", "text")},
        }


@dataclass(frozen=True, repr=False)
class Contrast(_FeatureSet, ChangedRow):
    """Features whose change can alter the prediction, with an example inside the `domain`.

    Attributes
    ----------
    features
        Their names, in column order. A group stands for its members.
    prediction
        The example's prediction.
    minimal
        Whether it is proved that no subset will do. False only after a time-out.
    optimal
        Whether it is proved that no such set is smaller, or with `costs` cheaper.
    """

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data."""
        return self._data(**self._change_data())

    def __repr__(self) -> str:
        return self.text + self._caveat()

    def _repr_html_(self) -> str:
        lines = [(name, exact(old), exact(new)) for name, (old, new) in self.changes.items()]
        table, moved = Table(["Feature", "From", "To"], lines), self._movement().text
        return notebook_html(
            Section("proved", f"This changes the prediction to {self._outcome}", table),
            self._caveat_section(),
            Section("computed", moved) if moved else None,
            domain_section(self.domain),
        )


@dataclass(frozen=True, repr=False)
class Relevance(_Answer):
    """Which features are in some reason for a prediction, over the `domain`.

    Attributes
    ----------
    relevant, irrelevant, undecided
        Every feature is in one of these: proved to be in some reason, proved to be in none, or
        not settled in time.
    necessary
        The relevant features that are in every reason.
    smallest
        Whether only the smallest reasons count, in all of the above.
    """

    relevant: tuple[str, ...]
    irrelevant: tuple[str, ...]
    undecided: tuple[str, ...]
    necessary: tuple[str, ...]
    prediction: Any
    smallest: bool
    _witnesses: Mapping[str, Deferred[Reason | Contrast]] = field(compare=False)

    def witness(self, name: str) -> Reason | Contrast:
        """A contrast that holds a relevant feature; with `smallest`, a smallest reason."""
        names = self.relevant + self.irrelevant + self.undecided
        if not isinstance(name, Hashable) or name not in names:
            raise unknown_name("witness", name, names)
        if name not in self._witnesses:
            state = "undecided" if name in self.undecided else "irrelevant"
            raise WhyproofError(f"{name!r} is {state}, so it has no witness; pick from .relevant.")
        return self._witnesses[name]()

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data, without the witnesses."""
        names = ("relevant", "irrelevant", "undecided", "necessary", "prediction", "smallest")
        return plain_data({name: getattr(self, name) for name in (*names, "domain")})

    def __repr__(self) -> str:
        names = ("relevant", "necessary", "irrelevant", "undecided")[: 3 + bool(self.undecided)]
        lines = [f"{name + ':':<12}{_abridged(getattr(self, name))}" for name in names]
        return "\n".join(["counting smallest reasons only"] * self.smallest + lines)

    def _repr_html_(self) -> str:
        reason, necessary = "smallest reason" if self.smallest else "reason", set(self.necessary)
        kinds = {
            f"necessary: in every {reason}": self.necessary,
            f"relevant: in some {reason}": [n for n in self.relevant if n not in necessary],
            f"irrelevant: in no {reason}": self.irrelevant,
        }
        proved = [(kind, len(names), _listed(names)) for kind, names in kinds.items()]
        undecided = Table((), [(len(self.undecided), _listed(self.undecided))])
        return notebook_html(
            Section("proved", "Relevance", Table(["Kind", "Count", "Features"], proved)),
            Section("undecided", "Not settled in time", undecided) if self.undecided else None,
            domain_section(self.domain),
        )


def outcome_text(prediction: Any) -> str:
    """A class or a regressor's prediction, in the fewest digits that tell it from any other."""
    if isinstance(prediction, float) and abs(prediction) < 1e38:
        single = np.float32(prediction)
        return exact(float(str(single)) if float(single) == prediction else prediction)
    return exact(prediction)


def rule_outcome(
    prediction: Any, tolerance: float | None, word: Callable[[Any], str] = outcome_text
) -> str:
    """What follows THEN: a class, or with a `tolerance` the numbers around a prediction."""
    text = word(prediction)
    return text if tolerance is None else f"within {word(tolerance)} of {text}"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(exact, names))


def _abridged(names: tuple[str, ...], most: int = 100) -> str:
    return feature_set(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def plain_data(value: Any) -> Any:
    """Missing becomes `None`, and what JSON has no type for becomes text."""
    if isinstance(value, Mapping):
        return {name: plain_data(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(each) for each in value]
    if pd.isna(value):
        return None
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number else str(value)

"""The result of `Explainer.rule_of_thumb`."""

import math
from dataclasses import dataclass
from html import escape
from typing import Any

from whyproof.results.answers import Rule, plain_data
from whyproof.settings import Settings

#: The chance that the true precision is at least `precision_low`.
CONFIDENCE = 0.95


def has_rules_of_thumb(settings: Settings) -> bool:
    """Whether there is a row of data to search and another to measure on."""
    return settings.data is not None and len(settings.data) >= 2


def hedge_for(agreeing: int, rows: int) -> str:
    """The word that opens a rule: "USUALLY" only if the count shows that it holds for most rows."""
    return "USUALLY" if _lower_bound(agreeing, rows) > 0.5 else "UNCONFIRMED"


def _lower_bound(agreeing: int, rows: int) -> float:
    from scipy.special import betaincinv

    return float(betaincinv(agreeing, rows - agreeing + 1, 1 - CONFIDENCE)) if agreeing else 0.0


@dataclass(frozen=True, repr=False)
class RuleOfThumb:
    """A short rule that the row meets, and how often it holds. It is measured, and proves nothing.

    Attributes
    ----------
    rows, agreeing
        The measured rows that meet the rule, and those of them that get the row's prediction.
    measured_rows
        The rows of `data` that the search did not see.
    wanted_precision
        The `precision` that was asked for.
    """

    rule: Rule
    prediction: Any
    rows: int
    agreeing: int
    measured_rows: int
    wanted_precision: float

    @property
    def features(self) -> tuple[str, ...]:
        """The features of its conditions, in column order."""
        return tuple(self.rule)

    @property
    def precision(self) -> float:
        """The share of the covered rows that get the prediction, or NaN if it covers none."""
        return self.agreeing / self.rows if self.rows else math.nan

    @property
    def coverage(self) -> float:
        """The share of the measured rows that meet the rule."""
        return self.rows / self.measured_rows

    @property
    def precision_low(self) -> float:
        """A 95% lower bound on the precision among rows like those of `data` (Clopper-Pearson)."""
        return _lower_bound(self.agreeing, self.rows)

    @property
    def reached(self) -> bool:
        """Whether `precision` is at least what was asked for."""
        return self.precision >= self.wanted_precision

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data."""
        names = "features prediction precision precision_low reached coverage rows measured_rows"
        conditions = {name: each.to_dict() for name, each in self.rule.items()}
        fields = {name: getattr(self, name) for name in names.split()}
        return plain_data({**fields, "rule": conditions, "text": repr(self)})

    def __repr__(self) -> str:
        text = f"{self.rule!r} ({self.agreeing:,} of {self.rows:,} such rows)"
        if self.reached or hedge_for(self.agreeing, self.rows) != "USUALLY":
            return text
        return f"{text}  [below the aim of {100 * self.wanted_precision:g}%]"

    def _repr_html_(self) -> str:
        measured = f"Measured on {self.measured_rows:,} rows that the search did not see. No proof."
        return f'<pre style="white-space: pre-wrap">{escape(repr(self))}</pre><p>{measured}</p>'

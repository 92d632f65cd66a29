"""The result of `Explainer.rule_of_thumb`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyproof.present.notebook import Section, Table, notebook_html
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
        fields = {name: getattr(self, name) for name in names.split()}
        return plain_data({**fields, "rule": self.rule._plain_conditions(), "text": repr(self)})

    def _shortfall(self) -> str:
        if hedge_for(self.agreeing, self.rows) != "USUALLY":
            return "too few to show that it usually holds"
        return "" if self.reached else f"below the aim of {100 * self.wanted_precision:g}%"

    def __repr__(self) -> str:
        text = f"{self.rule!r} ({self.agreeing:,} of {self.rows:,} such rows)"
        return f"{text}  [{shortfall}]" if (shortfall := self._shortfall()) else text

    def _repr_html_(self) -> str:
        lines = [
            ("Coverage", self.coverage, f"{self.rows:,} of {self.measured_rows:,}", ""),
            ("Precision", self.precision, f"{self.agreeing:,} of {self.rows:,}", self._shortfall()),
            (f"Its {CONFIDENCE:.0%} lower bound", self.precision_low, "", ""),
        ]
        # Shares are rounded down, so that one miss among thousands is not shown as 100%.
        shown = [(name, np.floor(1000 * share) / 1000, *rest) for name, share, *rest in lines]
        table = Table(["", "Share", "Rows", ""], shown)
        title = "On the rows of data that the search did not see"
        return notebook_html(self.rule._section(), Section("measured", title, table))

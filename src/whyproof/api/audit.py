"""The result of `Explainer.audit`."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from html import escape
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from whyproof.api.answers import outcome_text, plain_data
from whyproof.api.reasoning import ReasonCalls
from whyproof.audit import table
from whyproof.audit.findings import TESTS
from whyproof.errors import TimeLimit, WhyproofError, listing
from whyproof.present import audit_plot
from whyproof.present.report import FeatureLine, RowDetail, render_report
from whyproof.present.verdict import Setting, Verdict
from whyproof.runtime.files import atomic_write
from whyproof.runtime.threads import run_tasks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The report details this many rows, and in each this many features beside those at issue.
DETAILED_ROWS, DETAILED_FEATURES = 200, 20


class KeptRow(NamedTuple):
    """What the report needs of a row. `side` is the sign of the scores in favour."""

    values: list[Any]
    scores: list[float]
    side: int


def worth_keeping(findings: pd.DataFrame) -> list[int]:
    """The positions of the rows that a report details, worst first."""
    return table.worst_first(findings)[:DETAILED_ROWS].tolist()


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Where an attribution contradicts the proofs.

    Attributes
    ----------
    findings
        One line per row. Its boolean columns are missing where a test is undecided.
    setting
        The model, the scores and the domain in words, and `top`.
    """

    findings: pd.DataFrame
    setting: Setting
    _explainer: ReasonCalls
    _kept: Mapping[int, KeptRow]

    @property
    def counts(self) -> pd.DataFrame:
        """For each test, the rows in which it is "true", "false" and "undecided"."""
        return table.count_tests(self.findings)

    @property
    def faults(self) -> pd.DataFrame:
        """For each feature, the rows in which it is irrelevant, yet "cited" or "outranking"."""
        return table.count_faults(self.findings)

    def summary(self) -> str:
        """The verdict in plain words, with the count of each finding."""
        return self._verdict.text()

    def rate(self, test: str = "irrelevant_cited", undecided: bool = False) -> float:
        """The share of rows in which `test` is true; with `undecided`, true or undecided."""
        if test not in TESTS:
            raise WhyproofError(f"there is no finding {test!r}; choose from {listing(TESTS)}.")
        return int(self.findings[test].fillna(undecided).sum()) / max(len(self.findings), 1)

    def table(self) -> pd.DataFrame:
        """The findings for a file: sets of features as text, and fractions as floats."""
        texts = {
            name: self.findings[name].map("; ".join).astype(str) for name in table.FEATURE_SETS
        }
        return self.findings.assign(**texts).astype(dict.fromkeys(table.SIZES, float))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The largest irrelevant and smallest relevant score of each row that has `outranks`."""
        pairs = self.findings.loc[self.findings["outranks"].fillna(False), list(table.SIZES)]
        high, low = pairs.dropna().to_numpy(dtype=float).T
        return audit_plot.outranking(high, low, len(self.findings), ax)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the report: one file that needs no network.

        It proves a rule and a smallest change for each row that it details, and shows those
        rows' values.
        """
        with atomic_write(path) as draft:
            rows = run_tasks(self._detail, list(self._kept), self._explainer.n_jobs, "Reporting")
            domain = list(self._explainer.domain.items())
            page = render_report(self._verdict, rows, domain, self.plot)
            draft.write_text(page, encoding="utf-8")

    @classmethod
    def concat(cls, audits: Iterable[Self]) -> Self:
        """One audit from audits of consecutive rows, by the same explainer."""
        audits = list(audits)
        if not audits or any(each.setting != audits[0].setting for each in audits):
            raise WhyproofError("concat needs one or more audits with the same setting.")
        findings = pd.concat(
            [each.findings for each in audits if len(each.findings)] or [audits[0].findings]
        )
        starts = np.cumsum([0, *(len(each.findings) for each in audits[:-1])]).tolist()
        kept = {
            start + at: row
            for start, each in zip(starts, audits, strict=True)
            for at, row in each._kept.items()
        }
        worst = {at: kept[at] for at in worth_keeping(findings)}
        return cls(findings, audits[0].setting, audits[0]._explainer, worst)

    def to_plain(self) -> dict[str, Any]:
        """The audit as JSON data, without its explainer."""
        return plain_data(
            {
                "index": self.findings.index.tolist(),
                "findings": {name: column.tolist() for name, column in self.findings.items()},
                "exact": self.findings[table.SIZES[0]].dtype == object,
                "setting": self.setting,
                "kept": list(self._kept.items()),
            }
        )

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any], explainer: ReasonCalls) -> Self:
        """The audit that `to_plain` described, with the explainer that made it."""
        columns = dict(plain["findings"])
        for name in table.FEATURE_SETS:
            columns[name] = [tuple(map(sys.intern, names)) for names in columns[name]]
        for name in table.SIZES if plain["exact"] else ():
            columns[name] = [None if size is None else Fraction(size) for size in columns[name]]
        findings = table.findings_frame(columns, pd.Index(plain["index"]), plain["exact"])
        setting = Setting(*plain["setting"])
        kept = {at: KeptRow(*row) for at, row in plain["kept"]}
        return cls(findings, setting._replace(notes=tuple(setting.notes)), explainer, kept)

    @cached_property
    def _verdict(self) -> Verdict:
        findings = self.findings
        known = findings[findings["features_needed"].notna() & findings["reason_minimal"]]
        return Verdict(
            setting=self.setting,
            rows=len(findings),
            undecided=int(findings[list(TESTS)].isna().any(axis=1).sum()),
            counts=self.counts,
            faults=self.faults,
            features_needed=known["features_needed"].median() if len(known) else None,
            reason_size=known["reason"].map(len).median() if len(known) else None,
        )

    def _detail(self, at: int) -> RowDetail:
        line, row = self.findings.iloc[at], self._kept[at]
        cited_in_vain = tuple(name for name in line["cited"] if name in line["irrelevant"])
        reason = self._explainer.why(row.values)
        lines = self._feature_lines(line, row)
        return RowDetail(
            label=str(self.findings.index[at]),
            prediction=outcome_text(reason.prediction),
            tests={test: None if pd.isna(line[test]) else bool(line[test]) for test in TESTS},
            at_fault=cited_in_vain or line["outranking"],
            features_needed=None if pd.isna(line["features_needed"]) else line["features_needed"],
            reason_size=len(reason.features),
            lines=lines,
            omitted=len(row.values) - len(lines),
            side=row.side,
            rule=str(reason),
            change=self._smallest_change(row),
        )

    def _feature_lines(self, line: pd.Series, row: KeptRow) -> list[FeatureLine]:
        names, scores = self._explainer.feature_names, np.array(row.scores)
        status = {n: kind for kind in ("relevant", "irrelevant", "undecided") for n in line[kind]}
        by_size = np.argsort(-np.abs(scores), kind="stable").tolist()
        weakest = [at for at in by_size if status[names[at]] == "relevant"][-1:]
        shown = {*by_size[:DETAILED_FEATURES], *weakest, *map(names.index, line["cited"])}
        return [
            FeatureLine(
                names[at], row.values[at], scores[at], status[names[at]], names[at] in line["cited"]
            )
            for at in sorted(shown, key=lambda at: (-row.side * scores[at], at))
        ]

    def _smallest_change(self, row: KeptRow) -> str:
        try:
            contrast = self._explainer.why_not(row.values, smallest=True)
        except TimeLimit:
            return "None was found within the time limit."
        if contrast is None:
            return "No change within the domain alters this prediction."
        return str(contrast)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.summary())}</pre>"

"""The result of `Explainer.audit`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from whyproof.audit import table
from whyproof.audit.setting import Setting, joined_setting
from whyproof.audit.table import KeptRow
from whyproof.errors import WhyproofError
from whyproof.model.model import Model
from whyproof.present.report import plot_outranking, render_notebook
from whyproof.present.summary import summary_text
from whyproof.present.verdict import Verdict
from whyproof.results.audit_format import read_audit, write_audit
from whyproof.results.audit_report import AuditReport, RowMeasurer, RowReasoner, verdict_of
from whyproof.results.check import Check, domain_hash, recorded, tally
from whyproof.runtime.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Where an attribution or its reason codes contradict the proofs, and how strong they are.

    Attributes
    ----------
    findings
        One line per row. A boolean column is missing where its test is undecided or does not apply.
    setting
        What was checked, in words: the model, the scores, the domain and the effort, with hashes.
    """

    findings: pd.DataFrame
    setting: Setting
    _reasoner: RowReasoner
    _kept: Mapping[int, KeptRow]
    _measurer: RowMeasurer | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no training rows."""
        return vars(self) | {"_measurer": None}

    @property
    def counts(self) -> pd.DataFrame:
        """For each test that applies, the rows in which it is "true", "false" and "undecided"."""
        return table.count_tests(self.findings, self.setting.has_scores)

    @property
    def faults(self) -> pd.DataFrame:
        """For each feature, the rows in which it is irrelevant, yet "cited" or "outranking"."""
        return table.count_faults(self.findings)

    def summary(self) -> str:
        """The verdict in plain words: what was checked, what was found, and what to do next."""
        text, checks = summary_text(self._verdict), self.setting.checks
        return f"{text}\n\n{tally(status for status, *_ in checks)}" if checks else text

    def with_checks(self, checks: Iterable[Check]) -> Self:
        """The audit with these checks of its model, which its report shows and `to_plain` keeps."""
        domain = domain_hash(self._reasoner.settings.domain)
        lines = recorded(checks, (self.setting.model_hash, self.setting.domain, domain))
        return replace(self, setting=self.setting._replace(checks=lines))

    def rate(self, test: str = "irrelevant_cited", undecided: bool = False) -> float:
        """The share of rows in which `test` is true; with `undecided`, true or undecided."""
        table.check_applies(test, "weak_cited" in self.findings, self.setting.has_scores)
        return int(self.findings[test].fillna(undecided).sum()) / max(len(self.findings), 1)

    def table(self) -> pd.DataFrame:
        """The findings for a file: sets of features as text, and fractions as floats."""
        sets = self.findings.filter(table.FEATURE_SETS)
        texts = {name: column.map("; ".join).astype(str) for name, column in sets.items()}
        return self.findings.assign(**texts).astype(dict.fromkeys(table.SIZES, float))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The largest irrelevant and smallest relevant score of each row that has `outranks`."""
        pairs = self.findings.loc[self.findings["outranks"].fillna(False), list(table.SIZES)]
        high, low = pairs.to_numpy(dtype=float, na_value=np.nan).T
        return plot_outranking(high, low, len(self.findings), ax)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the report: one file that needs no network.

        It finds rules and a change for each row that it details, and shows those rows'
        values, except in columns that a Pipeline drops.
        """
        with atomic_write(path) as draft:
            report = AuditReport(
                self.findings, self.setting, self._reasoner, self._kept, self._measurer
            )
            draft.write_text(report.page(self.plot), encoding="utf-8")

    @classmethod
    def concat(cls, audits: Iterable[Self]) -> Self:
        """One audit from audits of consecutive rows, by the same explainer."""
        audits = list(audits) if isinstance(audits, Iterable) else []
        if not audits or not all(isinstance(each, Audit) for each in audits):
            raise WhyproofError(
                "concat needs one or more audits with the same setting, in a list; open stored "
                "ones with from_plain first."
            )
        counts = [len(each.findings) for each in audits]
        setting = joined_setting([each._current_setting() for each in audits], counts)
        findings = table.joined_findings([each.findings for each in audits])
        starts = np.cumsum([0, *counts[:-1]]).tolist()
        kept = {
            start + at: row
            for start, each in zip(starts, audits, strict=True)
            for at, row in each._kept.items()
        }
        worst = {at: kept[at] for at in table.worth_keeping(findings)}
        return cls(findings, setting, audits[0]._reasoner, worst, audits[0]._measurer)

    def to_plain(self) -> dict[str, Any]:
        """The audit as JSON data, without its explainer. Every later release opens it."""
        return write_audit(self.findings, self.setting, self._kept, self._model)

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any], explainer: Any) -> Self:
        """The audit that `to_plain` described, with the explainer that made it."""
        findings, setting, kept = read_audit(plain, explainer._settings)
        return cls(findings, setting, explainer._reasoner, kept, explainer)

    @property
    def _model(self) -> Model:
        return self._reasoner.settings.structure("an audit")

    def _current_setting(self) -> Setting:
        """The setting, with the name of the output that release 0.1.0 called the score."""
        named = f"values of the {self._model.score_name},"
        attribution = self.setting.attribution.replace("values of the score,", named)
        return self.setting._replace(attribution=attribution)

    @cached_property
    def _verdict(self) -> Verdict:
        return verdict_of(self.findings, self.setting, self._reasoner.settings)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return render_notebook(self._verdict)

"""What the report of an audit shows: the verdict, and rows whose rules are proved for it."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from whyproof.audit import table
from whyproof.audit.findings import TESTS
from whyproof.audit.setting import Setting
from whyproof.audit.table import KeptRow
from whyproof.errors import BadValue, TimeLimit, Undecided, WhyproofError
from whyproof.model.domain import plain
from whyproof.model.features import MISSING, Feature
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.present.report import FeatureLine, RowDetail, render_report
from whyproof.present.verdict import Verdict
from whyproof.results.answers import Contrast, Reason, outcome_text
from whyproof.runtime.threads import run_tasks
from whyproof.settings import Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A detailed row shows this many features, beside those at issue.
DETAILED_FEATURES = 20


class RowReasoner(Protocol):
    """What proves a report's rules and changes."""

    settings: Settings

    def why(self, row: Any) -> Reason:
        """See `Explainer.why`."""

    def why_not(self, row: Any, smallest: bool) -> Contrast | None:
        """See `Explainer.why_not`."""


@dataclass(frozen=True, eq=False)
class AuditReport:
    """The contents of an `Audit`, on their way to a page."""

    findings: pd.DataFrame
    setting: Setting
    _reasoner: RowReasoner
    _kept: Mapping[int, KeptRow]

    def page(self, draw: Callable[["Axes"], object]) -> str:
        """The HTML. `draw` plots the rows in which an irrelevant feature outranks."""
        settings = self._reasoner.settings
        rows = run_tasks(self._detail, list(self._kept), settings.n_jobs, "Reporting")
        dropped = compress(self._model.feature_names, self._model.is_dropped)
        domain = {**settings.statement, **dict.fromkeys(dropped, "dropped")}
        return render_report(self._verdict_of_report(), rows, list(domain.items()), draw)

    @property
    def _model(self) -> Model:
        return self._reasoner.settings.structure("an audit")

    def _checked_row(self, at: int) -> Rows:
        """A kept row, unless the explainer's model is not the one that was audited on it."""
        model, kept = self._model, self._kept[at]
        row, audited = table.one_row(model, kept.values), self._predictions[at]
        with suppress(BadValue):
            sums = model.sums_of(row)
            own, output = model.predict_sums(sums)[0], model.decision.raw(sums)[0, -1]
            is_same = own == audited or (model.classes is None and math.isclose(own, audited))
            if is_same and (kept.output is None or math.isclose(output, kept.output)):
                return row
        raise WhyproofError(
            f"this explainer does not predict row {self.findings.index[at]!r} as the audited one "
            "did; give from_plain an explainer of the same model, data and threshold."
        )

    @cached_property
    def _predictions(self) -> list[Any]:
        return self.findings["prediction"].tolist()

    def _verdict_of_report(self) -> Verdict:
        """The verdict, with a note if rules are now proved under other settings than it was."""
        setting, settings = self.setting, self._reasoner.settings
        now = settings.model_text(), settings.domain_text()
        if now == (setting.model, setting.domain):
            return Verdict(setting, self.findings)
        note = f"The rules and changes of single rows were proved anew, for: {'; '.join(now)}."
        return Verdict(setting._replace(notes=(*setting.notes, note)), self.findings)

    def _detail(self, at: int) -> RowDetail:
        line, kept, row = self.findings.iloc[at], self._kept[at], self._checked_row(at)
        cited_in_vain = tuple(name for name in line["cited"] if name in line["irrelevant"])
        try:
            reason = self._reasoner.why(row)
            size, rule = len(reason.features), str(reason).splitlines()[0]  # notes are on the page
        except Undecided as error:
            size, rule = 0, f"Undecided: {error}"
        lines = self._feature_lines(line, kept)
        return RowDetail(
            label=str(self.findings.index[at]),
            prediction=outcome_text(self._predictions[at]),
            tests={test: None if pd.isna(line[test]) else bool(line[test]) for test in TESTS},
            at_fault=cited_in_vain or line["outranking"],
            features_needed=None if pd.isna(line["features_needed"]) else line["features_needed"],
            reason_size=size,
            lines=lines,
            omitted=len(kept.values) - len(lines),
            side=kept.side,
            rule=rule,
            change=self._smallest_change(row),
        )

    def _feature_lines(self, line: pd.Series, row: KeptRow) -> list[FeatureLine]:
        names, scores = self._model.feature_names, np.array(row.scores)
        status = {n: kind for kind in ("relevant", "irrelevant", "undecided") for n in line[kind]}
        by_size = np.argsort(-np.abs(scores), kind="stable").tolist()
        weakest = [at for at in by_size if status[names[at]] == "relevant"][-1:]
        features, is_dropped = self._model.features, self._model.is_dropped
        shown = {*by_size[:DETAILED_FEATURES], *weakest, *map(names.index, line["cited"])}
        return [
            FeatureLine(
                name=names[at],
                value=None if is_dropped[at] else _as_shown(row.values[at], features[at]),
                score=scores[at],
                status=status[names[at]],
                cited=names[at] in line["cited"],
                is_read=not is_dropped[at],
            )
            for at in sorted(shown, key=lambda at: (-row.side * scores[at], at))
        ]

    def _smallest_change(self, row: Rows) -> str:
        try:
            contrast = self._reasoner.why_not(row, smallest=True)
        except TimeLimit:
            return "None was found within the time limit."
        except Undecided as error:
            return f"Undecided: {error}"
        if contrast is None:
            return "No change within the domain alters this prediction."
        return str(contrast)


def _as_shown(value: Any, feature: Feature) -> Any:
    """The value as a rule would name it: `None` is missing, unless the model tells it from NaN."""
    if value is None and feature.encode(np.array([None]))[0] == MISSING:
        return math.nan
    return plain(value)

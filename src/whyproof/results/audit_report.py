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
from whyproof.audit.setting import Setting
from whyproof.audit.table import KeptRow
from whyproof.errors import BadValue, TimeLimit, Undecided, WhyproofError
from whyproof.model.domain import plain
from whyproof.model.features import MISSING, Feature
from whyproof.model.grouping import Grouping
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.present.report import FeatureValue, RowDetail, RowLine, UnitLine, render_report
from whyproof.present.verdict import Verdict, code_roles, shortcomings_of
from whyproof.results.answers import Contrast, Reason, outcome_text
from whyproof.results.recourse import Options
from whyproof.results.rule_of_thumb import RuleOfThumb, has_rules_of_thumb
from whyproof.runtime.threads import run_tasks
from whyproof.settings import Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A detailed row shows this many features beside the cited ones, and the rest on request.
DETAILED_FEATURES = 20
#: The most rows in the page's table.
LISTED_ROWS = 2000


class RowReasoner(Protocol):
    """What proves a report's rules and changes."""

    settings: Settings

    def why(self, row: Any, *, groups: Any) -> Reason:
        """See `Explainer.why`."""

    def why_not(self, row: Any, *, smallest: bool, groups: Any) -> Contrast | None:
        """See `Explainer.why_not`."""


class RowMeasurer(Protocol):
    """What finds a report's rules of thumb and nearest changes. It holds training rows."""

    _settings: Settings

    def rule_of_thumb(self, row: Any) -> RuleOfThumb:
        """See `Explainer.rule_of_thumb`."""

    def recourse(self, row: Any) -> Options:
        """See `Explainer.recourse`."""


def verdict_of(findings: pd.DataFrame, setting: Setting, settings: Settings) -> Verdict:
    """The verdict, with the classes named as these settings name them."""
    classes = settings.model.classes or ()
    names = {label: outcome_text(settings.class_name(label)) for label in classes}
    return Verdict(setting, findings, names)


@dataclass(frozen=True, eq=False)
class AuditReport:
    """The contents of an `Audit`, on their way to a page."""

    findings: pd.DataFrame
    setting: Setting
    _reasoner: RowReasoner
    _kept: Mapping[int, KeptRow]
    _measurer: RowMeasurer | None

    def page(self, draw: Callable[["Axes"], object]) -> str:
        """The HTML. `draw` plots the rows in which an irrelevant feature outranks."""
        settings, verdict = self._reasoner.settings, self._verdict_of_report()
        dropped = compress(self._model.feature_names, self._model.is_dropped)
        domain = {**settings.statement, **dict.fromkeys(dropped, "dropped")}
        return render_report(verdict, self._row_lines(verdict), list(domain.items()), draw)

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
            return verdict_of(self.findings, setting, settings)
        note = f"The rules and changes of single rows were proved anew, for: {'; '.join(now)}."
        return verdict_of(self.findings, setting._replace(notes=(*setting.notes, note)), settings)

    def _row_lines(self, verdict: Verdict) -> list[RowLine]:
        """The rows of the page's table, worst first. Those that were kept get their proofs."""
        positions = table.worst_first(self.findings)[:LISTED_ROWS]
        listed = self.findings.assign(holds=verdict.holds.array).iloc[positions]
        lines = dict(zip(positions, listed.to_dict("records"), strict=True))
        kept, n_jobs = list(self._kept), self._reasoner.settings.n_jobs
        proved = run_tasks(lambda at: self._detail(at, lines[at]), kept, n_jobs, "Reporting")
        details = dict(zip(kept, proved, strict=True))
        return [
            RowLine(
                label=str(label),
                prediction=verdict.class_names.get(line["prediction"])
                or outcome_text(line["prediction"]),
                holds=_known(line["holds"]),
                found=shortcomings_of({t: _known(line.get(t)) for t in table.ALL_TESTS}),
                codes=codes,
                strength=_known(line.get("strength")),
                best_strength=_known(line.get("best_strength")),
                detail=details.get(at),
            )
            for (at, line), label, codes in zip(
                lines.items(), listed.index, code_roles(listed), strict=True
            )
        ]

    def _detail(self, at: int, line: Mapping[str, Any]) -> RowDetail:
        kept, row = self._kept[at], self._checked_row(at)
        try:
            reason = self._reasoner.why(row, groups=self._groups)
            size, rule = len(reason.features), str(reason).splitlines()[0]  # notes are on the page
            coverage = reason.coverage_text
        except Undecided as error:
            size, rule, coverage = None, f"Undecided: {error}", ""
        thumb, nearest = self._measured(row)
        units = self._unit_lines(line, kept)
        by_size = sorted(units, key=lambda name: -abs(units[name].score or 0))
        shown = {*by_size[:DETAILED_FEATURES], *line["cited"]}
        has_stronger = line.get("best_strength", 0) > line.get("strength", 0)
        return RowDetail(
            cited=[units[name] for name in line["cited"]],
            stronger=[units[n] for n in units if n in line["stronger"]] if has_stronger else None,
            lines=[unit for name, unit in units.items() if name in shown],
            folded=[unit for name, unit in units.items() if name not in shown],
            side=kept.side,
            features_needed=_known(line["features_needed"]),
            reason_size=size,
            rule_of_thumb=thumb,
            rule=rule,
            coverage=coverage,
            change=nearest or self._smallest_change(row),
            is_nearest=bool(nearest),
        )

    def _unit_lines(self, line: Mapping[str, Any], row: KeptRow) -> dict[str, UnitLine]:
        """Each feature or group by its name, from most in favour to most against."""
        model, grouping = self._model, self._grouping
        values: dict[int, list[FeatureValue]] = {unit: [] for unit in range(len(grouping.names))}
        own = row.values[: len(model.features)]  # an offset may follow
        columns = model.features, own, grouping.unit_of.tolist(), model.is_dropped.tolist()
        for feature, value, unit, is_dropped in zip(*columns, strict=True):
            shown = None if is_dropped else _as_shown(value, feature)
            values[unit].append(FeatureValue(feature.name, shown, not is_dropped))
        status = {n: kind for kind in ("relevant", "irrelevant", "undecided") for n in line[kind]}
        scores, outranking = dict(enumerate(row.scores)), set(line["outranking"])
        ranked = sorted(enumerate(grouping.names), key=lambda u: -row.side * scores.get(u[0], 0))
        return {
            name: UnitLine(name, values[unit], scores.get(unit), status[name], name in outranking)
            for unit, name in ranked
        }

    @cached_property
    def _grouping(self) -> Grouping:
        return Grouping(self._model.feature_names, self.setting.groups)

    @property
    def _groups(self) -> dict[str, tuple[str, ...]] | None:
        return dict(self.setting.groups) or None

    def _measured(self, row: Rows) -> tuple[str, str]:
        """The row's rule of thumb and its nearest change. Either is empty if it cannot be had."""
        if self._measurer is None or not has_rules_of_thumb(self._measurer._settings):
            return "", ""
        nearest = ""
        with suppress(WhyproofError):  # out of time, or with data that gives no distances
            nearest = "".join(map(str, self._measurer.recourse(row)))
        return repr(self._measurer.rule_of_thumb(row)), nearest

    def _smallest_change(self, row: Rows) -> str:
        try:
            contrast = self._reasoner.why_not(row, smallest=True, groups=self._groups)
        except TimeLimit:
            return "No change was found within the time limit."
        except Undecided as error:
            return f"Undecided: {error}"
        if contrast is None:
            return "No change within the domain alters this prediction."
        return str(contrast)


def _known(value: Any) -> Any:
    return None if pd.isna(value) else plain(value)


def _as_shown(value: Any, feature: Feature) -> Any:
    """The value as a rule would name it: `None` is missing, unless the model tells it from NaN."""
    if value is None and feature.encode(np.array([None]))[0] == MISSING:
        return math.nan
    if isinstance(value, np.float32) and not value.is_integer():
        return float(str(value))  # without the digits that widening adds
    return plain(value)

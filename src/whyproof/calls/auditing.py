"""The Explainer's audit of an attribution, or of codes that were sent."""

from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from whyproof.audit.borderline import borderline_findings
from whyproof.audit.findings import examine, examine_codes
from whyproof.audit.setting import Setting, rows_hash
from whyproof.audit.table import KeptRow, columns_of, findings_frame, without_dropped, worth_keeping
from whyproof.calls.cases import CaseReader, Cases
from whyproof.calls.measuring import Measurer
from whyproof.calls.reasoning import Reasoner
from whyproof.errors import WhyproofError, check_count
from whyproof.model.arrays import Bools
from whyproof.model.model import Model
from whyproof.model.privacy import detached
from whyproof.results.audit import Audit
from whyproof.runtime.fingerprint import fingerprint


class Auditor:
    """Where reason codes contradict the proofs, and how strong they are."""

    def __init__(self, reader: CaseReader, reasoner: Reasoner, measurer: Measurer) -> None:
        self.settings, self.reader = reader.settings, reader
        self._reasoner, self._measurer = reasoner, measurer

    def audit(
        self,
        X: Any,
        attribution: Any,
        top: int,
        codes: Any,
        groups: Any,
        never: Any,
        only: Any,
        thorough: bool,
    ) -> Audit:
        """See `Explainer.audit`."""
        model, has_data = self._model, self.settings.data is not None
        check_count("top", top, 1)
        if codes is not None and attribution is not None:
            raise WhyproofError("audit takes an attribution or codes, not both; leave one out.")
        # A regressor without a tolerance is refused here, before any other work.
        grouping = self.reader.grouping(attribution, groups)
        self._reasoner.prepare(grouping)
        barred = grouping.chosen(never, model.layout, "never")
        if codes is None:
            cases = self.reader.with_scores(X, attribution, groups, only)
        else:
            cases = self.reader.with_codes(X, codes, groups, only, top)
            _refuse_barred(cases, barred)
        letters = self._measurer.form_letters(grouping, top, ~barred) if has_data else None

        def examine_row(at: int) -> dict[str, Any]:
            search = self._reasoner.search_at(cases.rows, cases.cells, at, grouping)
            if cases.codes is None:
                values, scores = cases.scores_of(at)
                scores = replace(scores, barred=barred) if barred.any() else scores
                line = search and examine(search, values, scores, grouping.names, top, thorough)
                cited = [scores.cited(top)[0], scores.likeliest_cited(top)]
                line = line or borderline_findings(grouping.names, scores.ranked(cited[0]))
            else:
                line = search and examine_codes(search, cases.codes[at], grouping.names, thorough)
                cited = [np.isin(np.arange(len(grouping.names)), cases.codes[at])]
                line = line or borderline_findings(grouping.names, cases.codes[at])
            if letters is None:
                return line
            letter = letters[cases.predicted[at]]
            keys = cases.keys[at]
            return self._measurer.findings(keys, grouping, top, ~barred, letter, *cited) | line

        lines = cases.each(examine_row, self.settings.n_jobs, "Auditing")
        columns = {name: [line[name] for line in lines] for name in columns_of(has_data)[1:]}
        columns["prediction"] = model.predict(cases.rows).tolist()
        is_exact = cases.scores is not None and cases.scores.exact
        findings = findings_frame(columns, detached(cases.rows.index), is_exact)
        setting = self._setting(cases, int(top), barred, only, thorough, letters)
        return Audit(findings, setting, self._reasoner, self._kept(cases, worth_keeping(findings)))

    @property
    def _model(self) -> Model:
        return self.settings.structure("an audit")

    def _kept(self, cases: Cases, positions: list[int]) -> dict[int, KeptRow]:
        rows, kept = cases.rows.take(np.array(positions, dtype=np.intp)), {}
        for place, at in enumerate(positions):
            values, scores, side = without_dropped(self._model, rows.values(place)), [], 1
            if cases.scores is not None:
                given, turned = cases.scores_of(at)
                scores, side = given.astype(float).tolist(), turned.side or 1
            kept[at] = KeptRow(values, scores, side, float(cases.outputs[at]))
        return kept

    def _setting(
        self,
        cases: Cases,
        top: int,
        barred: Bools,
        only: Any,
        thorough: bool,
        letters: Bools | None,
    ) -> Setting:
        settings, model = self.settings, self._model
        classes = [str(settings.class_name(each)) for each in model.classes or ["any prediction"]]
        wanted = None if only is None else settings.class_position(only, "only")
        form_letters = [
            (classes[at], tuple(compress(cases.grouping.names, letter)))
            for at, letter in enumerate([] if letters is None else letters.tolist())
            if any(letter) and wanted in (None, at)
        ]
        return Setting(
            model=settings.model_text(),
            attribution=cases.scores.description if cases.scores else "reason codes as sent",
            domain=settings.domain_text(),
            top=top,
            notes=settings.proof_notes + (cases.scores.notes if cases.scores else ()),
            match=cases.remark,
            has_scores=cases.scores is not None,
            groups=cases.grouping.groups,
            never=tuple(compress(cases.grouping.names, barred.tolist())),
            only="" if wanted is None else classes[wanted],
            decision=settings.decision_text(),
            effort=_effort_text(thorough, settings.time_limit),
            comparison="" if letters is None else self._measurer.comparison.description,
            form_letters=tuple(form_letters),
            date=date.today().isoformat(),
            model_hash=self._hashes[0],
            data_hash=self._hashes[1],
            rows_hash=rows_hash(model, cases.rows),
        )

    @cached_property
    def _hashes(self) -> tuple[str, str]:
        """Of the model and of the data."""
        model, data = self._model, self.settings.data
        tested = model.is_tested.nonzero()[0].tolist()
        return fingerprint(model), fingerprint(data.columns[at] for at in tested) if data else ""


def _refuse_barred(cases: Cases, barred: Bools) -> None:
    for label, units in zip(cases.rows.index.tolist(), cases.codes or (), strict=True):
        for unit in filter(barred.__getitem__, units):
            raise WhyproofError(
                f"row {label!r} was sent the code {cases.grouping.names[unit]!r}, which is in "
                "never; review that letter, and to audit it as sent, take the code out of never."
            )


def _effort_text(thorough: bool, time_limit: float | None) -> str:
    limit = "no time limit" if time_limit is None else f"at most {time_limit:g} s for each question"
    if thorough:
        return f"thorough: every feature was examined, with {limit}"
    return f"standard: a fixed amount of search for what the tests need, with {limit}"

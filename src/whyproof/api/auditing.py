"""The Explainer's audit of an attribution against the proofs."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from whyproof.api.attributing import AttributionCalls
from whyproof.api.attribution import Attribution
from whyproof.api.audit import Audit, KeptRow, worth_keeping
from whyproof.api.audited import Audited, from_foreign, from_own
from whyproof.api.reasoning import ReasonCalls
from whyproof.audit.examination import examine
from whyproof.audit.scores import Scores
from whyproof.audit.table import COLUMNS, findings_frame
from whyproof.errors import WhyproofError, check_count
from whyproof.model.arrays import Cells
from whyproof.model.domain import Range, Values
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.present.verdict import Setting
from whyproof.reasons.search import Search
from whyproof.runtime.deadline import Deadline
from whyproof.runtime.threads import run_tasks


class AuditCalls(AttributionCalls, ReasonCalls):
    """Where an attribution contradicts the reasons."""

    def audit(self, X: Any, attribution: Any = None, *, top: int = 4) -> Audit:
        """Check the scores of each row against what is proved about its prediction.

        Parameters
        ----------
        X
            The rows to check.
        attribution
            An `Attribution`, a `shap.Explanation`, a frame or an array, for the same rows in the
            same order. By default `attribute(X)`. With an output per class, the predicted
            class's is checked.
        top
            How many features a ranking cites, as reason codes do.

        Returns
        -------
        Audit
            A test is undecided where time ran out, or where rounding or sampling error could
            reverse it.
        """
        model = self._structure("an audit")
        check_count("top", top, 1)
        rows = model.layout.rows(X)
        cells = model.encode(rows)
        scope = self._scope  # A regressor without a tolerance is refused before any other work.
        audited = self._audited(model, rows, cells, attribution)
        sums = model.sums(cells)
        predicted = np.zeros(len(rows), int) if model.classes is None else model.head.decide(sums)
        outputs = model.head.raw(sums)[:, -1]

        def scores_of(at: int) -> tuple[Any, Scores]:
            return audited.row(at, int(predicted[at]), float(outputs[at]))

        def examine_row(at: int) -> dict[str, Any]:
            search = Search(scope, cells[at], Deadline(self.time_limit))
            return examine(search, *scores_of(at), model.feature_names, top)

        def keep(at: int) -> KeptRow:
            values, scores = scores_of(at)
            return KeptRow(rows.values(at), values.astype(float).tolist(), scores.side or 1)

        # Rows that the model cannot tell apart, and that have the same scores, are examined once.
        first: dict[Hashable, int] = {}
        twins = [
            first.setdefault((cells[at].tobytes(), audited.key(at)), at) for at in range(len(rows))
        ]
        distinct = list(first.values())
        examined = run_tasks(examine_row, distinct, self.n_jobs, "Auditing")
        lines = dict(zip(distinct, examined, strict=True))
        columns = {name: [lines[at][name] for at in twins] for name in COLUMNS[1:]}
        columns["prediction"] = model.predict_cells(cells).tolist()
        findings = findings_frame(columns, rows.index, audited.exact)
        setting = Setting(
            self._describe_model(model),
            audited.description,
            self._describe_domain(),
            int(top),
            model.notes,
        )
        return Audit(findings, setting, self, {at: keep(at) for at in worth_keeping(findings)})

    def _audited(self, model: Model, rows: Rows, cells: Cells, attribution: Any) -> Audited:
        is_discrete = model.diagram is not None
        if attribution is None:
            return from_own(model, self.attribute(rows, exact=is_discrete))
        if not isinstance(attribution, Attribution):
            return from_foreign(model, rows, attribution)
        if attribution.groups:
            raise WhyproofError(
                "a grouped attribution cannot be audited, because proofs are about single "
                "features; attribute without groups."
            )
        if attribution.feature_names != model.feature_names or attribution.classes != model.classes:
            raise WhyproofError(
                "attribution has other features or classes than the model; attribute with this "
                "explainer, or pass attribution.to_frame() to match features by name."
            )
        if len(attribution) != len(rows) or (model.encode(attribution.rows) != cells).any():
            raise WhyproofError(
                f"attribution explains other rows than X ({len(attribution)} against {len(rows)}); "
                "pass the same rows in the same order."
            )
        audited = from_own(model, self._exactly(attribution) if is_discrete else attribution)
        if audited.values.ndim == 2 and len(model.classes or ()) > 2 and not audited.is_number:
            raise WhyproofError("attribution holds one class only; pass it with all classes.")
        return audited

    def _exactly(self, given: Attribution) -> Attribution:
        """The same attribution in fractions, if this explainer can give it."""
        if given.values.dtype == object or given.standard_errors is not None:
            return given
        try:
            exact = self.attribute(
                given.rows,
                reference=given.reference,
                ordering=given.ordering,
                output=given.output,
                exact=True,
            )
        except WhyproofError:  # The floats are then compared within their rounding error.
            return given
        is_same = exact.values.shape == given.values.shape and np.allclose(
            exact.values.astype(float), given.values, rtol=1e-9, atol=1e-12
        )
        return exact if is_same else given

    def _describe_model(self, model: Model) -> str:
        parts = [model.kind, f"{len(model.features):,} features"]
        if (trees := len(model.graphs.output)) > 1:
            parts.append(f"{trees:,} trees")
        if model.classes is None:
            parts.append(f"tolerance {self.tolerance}")
        else:
            parts.append(f"{len(model.classes):,} classes")
        if self.threshold is not None:
            parts.append(f"decision threshold {self.threshold}")
        return ", ".join(parts)

    def _describe_domain(self) -> str:
        """The user's own limits in full, and the other features counted by kind."""
        others = [each for each in self._domain if each.feature.name not in self._limited]
        parts = [f"{name}: {self.domain[name]}" for name in self._limited]
        kinds = Counter(map(_kind_of_values, others))
        kinds["missing too"] = sum(each.missing for each in others)
        parts += [f"{kind} in {n:,} feature{'s' * (n > 1)}" for kind, n in kinds.items() if n]
        return "; ".join(parts)


def _kind_of_values(values: Values) -> str:
    if isinstance(values, Range):
        return "any whole number" if values.whole else "any number"
    return "any known category"

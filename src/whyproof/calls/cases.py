"""The rows that an audit or a list of reason codes is about, with their scores or sent codes."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.audit.matching import match_scores
from whyproof.audit.scores import Scores
from whyproof.audit.sent_codes import SentCodes, other_count, other_prediction
from whyproof.calls.attributing import Attributor
from whyproof.calls.given_scores import OWN_ROUNDING, Audited, from_given, from_own, score_lines
from whyproof.discrete.classifier import DiscreteModel
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Cells, Floats, Longs
from whyproof.model.grouping import Grouping
from whyproof.model.model import Model
from whyproof.model.offsets import awaits_offset
from whyproof.model.rows import Rows
from whyproof.results.attribution import Attribution
from whyproof.runtime.threads import run_tasks
from whyproof.settings import Settings

Result = TypeVar("Result")

#: How far a regressor's prediction that comes with codes may be off, as when a file rounds it.
PREDICTION_SLACK = 1e-3


@dataclass(frozen=True, eq=False)
class Cases:
    """Rows with their predictions, and with either `scores` or `codes` for each.

    Attributes
    ----------
    cells, keys
        The rows as the model's `encode` and its `row_keys` give them.
    predicted
        The position of each row's class, or 0 for a regressor.
    outputs
        The model's last additive output.
    codes
        The units that were cited.
    remark
        What there is to say about how given scores or codes were matched to the rows.
    """

    rows: Rows
    cells: Cells
    keys: NDArray[Any]
    predicted: Longs
    outputs: Floats
    grouping: Grouping
    scores: Audited | None = None
    codes: list[tuple[int, ...]] | None = None
    remark: str = ""

    def __len__(self) -> int:
        return len(self.rows)

    def scores_of(self, at: int) -> tuple[NDArray[Any], Scores]:
        """One row's scores as given, and turned in favour of its prediction."""
        assert self.scores is not None
        values, scores = self.scores.row(at, int(self.predicted[at]), float(self.outputs[at]))
        # The last digits of our own scores depend on how many rows were attributed together.
        is_own = self.scores.rounding == OWN_ROUNDING and self.scores.standard_errors is None
        return values, scores.with_ties_restored() if is_own else scores

    def take(self, positions: Longs) -> Self:
        """Some of the cases."""
        if len(positions) == len(self):
            return self
        return replace(
            self,
            rows=self.rows.take(positions),
            cells=self.cells[positions],
            keys=self.keys[positions],
            predicted=self.predicted[positions],
            outputs=self.outputs[positions],
            scores=self.scores and self.scores.take(positions),
            codes=self.codes and [self.codes[at] for at in positions.tolist()],
        )

    def each(self, work: Callable[[int], Result], n_jobs: int | None, title: str) -> list[Result]:
        """`work` for each position, done once for cases that the model cannot tell apart."""
        first: dict[Hashable, int] = {}
        twins = [first.setdefault(self._key(at), at) for at in range(len(self))]
        distinct = list(first.values())
        results = dict(zip(distinct, run_tasks(work, distinct, n_jobs, title), strict=True))
        return [results[at] for at in twins]

    def _key(self, at: int) -> Hashable:
        scores = self.scores and self.scores.key(at)
        return self.keys[at].tobytes(), scores, self.codes[at] if self.codes else None


class CaseReader:
    """Reads the arguments that `audit` and `reason_codes` share."""

    def __init__(self, attributor: Attributor) -> None:
        self.settings, self._attributor = attributor.settings, attributor

    def with_scores(self, X: Any, attribution: Any, groups: Any, only: Any) -> Cases:
        """The rows with the prediction `only`. Given scores are for all rows of `X`."""
        model = self._model
        cases, kept = self._read(X, self.grouping(attribution, groups), only)
        if attribution is None:
            cases, groups = cases.take(kept), dict(cases.grouping.groups) or None
            exact = isinstance(model, DiscreteModel)
            own = self._attributor.attribute(cases.rows, groups=groups, exact=exact)
            return replace(cases, scores=from_own(model, own))
        if isinstance(attribution, Audited):  # a batch has matched the scores of all its rows
            return replace(cases, scores=attribution, remark=attribution.match).take(kept)
        rows, doubt = cases.rows, None
        if hasattr(attribution, "columns"):
            is_labelled = isinstance(X, pd.DataFrame)
            attribution, doubt = score_lines(model, attribution, len(rows), rows.index, is_labelled)
        scores, totals = from_given(model, rows, attribution, cases.grouping, doubt=doubt)
        scores = self.matched(attribution, scores, match_scores(model, totals, scores.is_number))
        return replace(cases, scores=scores, remark=scores.match).take(kept)

    def with_codes(self, X: Any, codes: Any, groups: Any, only: Any, top: int) -> Cases:
        """The rows with the prediction `only`. The codes are for those, or for all rows of `X`."""
        cases, kept = self._read(X, self.settings.grouping(groups), only)
        sent = SentCodes(codes)
        if len(sent.lines) not in (len(cases), len(kept)):
            raise other_count(len(sent.lines), [len(cases), len(kept)])
        if len(sent.lines) == len(kept):
            cases, kept = cases.take(kept), np.arange(len(kept))
        remark = sent.check_labels(cases.rows.index) if isinstance(X, pd.DataFrame) else ""
        labels, layout = cases.rows.index.tolist(), self._model.layout
        if sent.predictions is not None:
            predictions = self._model.predict(cases.rows).tolist()
            for label, given, own in zip(labels, sent.predictions, predictions, strict=True):
                if not self.is_prediction(given, own):
                    raise other_prediction(label, given, own)
        units = [sent.units(at, labels[at], cases.grouping, layout, top) for at in kept.tolist()]
        return replace(cases.take(kept), codes=units, remark=remark)

    def grouping(self, attribution: Any, groups: Any) -> Grouping:
        """The `groups` argument or, without one, the groups of our own attribution."""
        is_own = groups is None and isinstance(attribution, Attribution)
        return self.settings.grouping(attribution.groups if is_own else groups)

    def matched(self, attribution: Any, audited: Audited, match: str) -> Audited:
        """The given scores with their `match`, and in fractions if they can be had so."""
        is_own = isinstance(attribution, Attribution) and isinstance(self._model, DiscreteModel)
        if is_own and attribution.values.shape == audited.values.shape:
            audited = from_own(self._model, self._exactly(attribution))
        return replace(audited, match=match)

    @property
    def _model(self) -> Model:
        return self.settings.structure("an audit")

    def _read(self, X: Any, grouping: Grouping, only: Any) -> tuple[Cases, Longs]:
        """All rows, and the positions of those with the prediction `only`."""
        model = self._model
        wanted = None if only is None else self.settings.class_position(only, "only")
        rows = model.layout.rows(X)
        cells = model.encode(rows)
        if model.terms is None and not (model.has_slopes or awaits_offset(model)):
            keys, sums = cells, model.sums(cells)
        else:
            keys, sums = model.row_keys(rows), model.sums_of(rows)
        predicted = class_positions(model, sums)
        kept = np.arange(len(rows)) if wanted is None else np.flatnonzero(predicted == wanted)
        outputs = model.decision.raw(sums)[:, -1]
        return Cases(rows, cells, keys, predicted, outputs, grouping), kept

    def is_prediction(self, given: Any, own: Any) -> bool:
        """Whether a value that came with codes, perhaps as text in a file, is the prediction."""
        if pd.isna(given) is True or given == own:
            return True
        if str(given).strip().casefold() in _spellings(self.settings, own):
            return True
        try:
            number = float(given.replace(",", ".") if isinstance(given, str) else given)
            slack = PREDICTION_SLACK if self._model.classes is None else 0
            return math.isclose(number, float(own), rel_tol=slack, abs_tol=slack)
        except (TypeError, ValueError):
            return False

    def _exactly(self, given: Attribution) -> Attribution:
        """The same attribution in fractions, if this explainer can give it."""
        if given.values.dtype == object or given.standard_errors is not None:
            return given
        try:
            exact = self._attributor.attribute(
                given.rows,
                reference=given.reference,
                ordering=given.ordering,
                output=given.output,
                groups=given.groups,
                exact=True,
            )
        except WhyproofError:  # The floats are then compared within their rounding error.
            return given
        is_same = exact.values.shape == given.values.shape and np.allclose(
            exact.values.astype(float), given.values, rtol=1e-9, atol=1e-12
        )
        return exact if is_same else given


def class_positions(model: Model, sums: Floats) -> Longs:
    """Each row's class by its position among the model's, or 0 for a regressor."""
    return model.decision.decide(sums) if model.classes else np.zeros(len(sums), dtype=np.int64)


def _spellings(settings: Settings, label: Any) -> set[str]:
    return {str(each).strip().casefold() for each in (label, settings.class_name(label))}

"""The Explainer's rules of thumb: sought on one part of the data, and measured on the other."""

from contextlib import suppress
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.attribution.references.standard import Background
from whyproof.calls.attributing import Attributor
from whyproof.calls.given_scores import OWN_ROUNDING
from whyproof.errors import BadValue, WhyproofError, check_count
from whyproof.measures.comparison_rows import shuffled
from whyproof.measures.strength import is_same
from whyproof.measures.thumb.beam_search import best_tests
from whyproof.measures.thumb.candidates import ANY, LabelColumn, NumberColumn
from whyproof.model.accepted_rows import accepted_rows
from whyproof.model.arrays import Bools
from whyproof.model.blackbox import BlackBox
from whyproof.model.decision.rule import Criterion
from whyproof.model.domain import Range, plain
from whyproof.model.features import CategoricalFeature
from whyproof.model.rows import Rows
from whyproof.reasons.rules.conditions import Condition
from whyproof.results.answers import Rule, rule_outcome
from whyproof.results.rule_of_thumb import RuleOfThumb, has_rules_of_thumb, hedge_for

#: The search sees half of the data, but no more rows than this. All others measure its result.
MOST_SEARCH_ROWS = 8192
#: The search rows that stand in for unknown features when a black box's features are scored.
BLACK_BOX_BACKGROUND = 32


class _Part(NamedTuple):
    """Rows of the data, and their predictions as `_outcomes` gives them."""

    rows: Rows
    outcomes: NDArray[Any]


class ThumbRuleFinder:
    """Rules of thumb for one model, on the explainer's data."""

    def __init__(self, attributor: Attributor) -> None:
        self.settings, self._attributor = attributor.settings, attributor
        self._columns: dict[tuple[int, tuple[float, float]], NumberColumn | LabelColumn] = {}

    def rule_of_thumb(self, row: Any, size: int, precision: float) -> RuleOfThumb:
        """See `Explainer.rule_of_thumb`."""
        check_count("size", size, 1)
        if not isinstance(precision, Real) or not 0 < float(precision) <= 1:
            raise WhyproofError(f"precision is {precision!r}; give a share above 0 and at most 1.")
        settings, (searched, measured) = self.settings, self._parts
        tolerance, rows = settings.tolerance_for("a rule of thumb"), settings.model.layout.row(row)
        own = self._outcomes(rows)
        prediction, favouring = self._prediction(rows, own), self._favouring(rows, own)

        def agreeing(part: _Part) -> Bools:
            return np.asarray(is_same(part.outcomes, own, tolerance).all(axis=1))

        conditions = self._conditions(
            rows, favouring, agreeing(searched), int(size), float(precision)
        )
        outcome = rule_outcome(settings.class_name(prediction), tolerance)
        rule = partial(Rule, conditions, outcome, settings.model.layout)
        is_covered = rule().matches(measured.rows)
        covered = int(np.count_nonzero(is_covered))
        hits = int(np.count_nonzero(is_covered & agreeing(measured)))
        hedged = rule(hedge=hedge_for(hits, covered))
        return RuleOfThumb(hedged, prediction, covered, hits, len(measured.rows), float(precision))

    def _conditions(
        self, row: Rows, favouring: Bools, agrees: Bools, size: int, precision: float
    ) -> dict[str, Condition]:
        """The conditions of the best rule, in column order."""
        columns = {at: self._column(at, row) for at in favouring.nonzero()[0].tolist()}
        offers = {at: column.offer(row.columns[at], agrees) for at, column in columns.items()}
        chosen = best_tests(offers, agrees, size, precision)
        return {
            row.names[at]: columns[at].condition(tests, row.columns[at])
            for at, tests in chosen.items()
        }

    def _prediction(self, row: Rows, outcome: NDArray[Any]) -> Any:
        model = self.settings.model
        if not isinstance(model, BlackBox):
            return plain(model.labels[outcome.item()]) if model.classes else outcome.item()
        found = plain(model.predict(row)[0])
        return tuple(found.tolist()) if isinstance(found, np.ndarray) else found

    def _favouring(self, row: Rows, outcome: NDArray[Any]) -> Bools:
        """The features that score in favour of the row's outcome, by more than rounding."""
        model, classes = self.settings.model, self.settings.model.classes or ()
        if isinstance(model, BlackBox):
            background = Background(self._parts[0].rows.take(slice(BLACK_BOX_BACKGROUND)))
            output = "label" if model.has_only_labels else "score"
            attribution = self._attributor.attribute(row, background, output=output)
        else:
            attribution = self._attributor.attribute(row)
            if model.decision.criterion is Criterion.NUMERIC_CLASS:  # its score is a number
                classes = ()
        values = attribution.values[0].reshape(len(attribution.feature_names), -1)
        if classes and attribution.output_labels == classes:
            favour = values[:, outcome.item(0)]
        elif len(classes) == 2:
            favour = values[:, 0] * (2 * outcome.item(0) - 1)
        else:  # any other output is favoured by what moves it the way that it went from its average
            favour = values @ np.sign(values.sum(axis=0))
        return np.asarray(favour > OWN_ROUNDING * np.abs(favour).sum())

    def _column(self, at: int, row: Rows) -> NumberColumn | LabelColumn:
        key = at, self._amounts(at, row)
        if key not in self._columns:
            self._columns[key] = self._read_column(*key)
        return self._columns[key]

    def _read_column(self, at: int, amounts: tuple[float, float]) -> NumberColumn | LabelColumn:
        model = self.settings.model
        column, other_rows = (part.rows.columns[at] for part in self._parts)
        if isinstance(model, BlackBox):
            feature, has_labels = None, isinstance(column.dtype, pd.CategoricalDtype)
        else:
            feature = model.features[at]
            has_labels = isinstance(feature, CategoricalFeature)
        if not has_labels and column.dtype.kind != "b":
            with suppress(BadValue):  # a black box's column of text
                return NumberColumn(model.feature_names[at], column, other_rows, amounts)
        return LabelColumn(column, other_rows, feature)

    def _amounts(self, at: int, row: Rows) -> tuple[float, float]:
        """Where the amounts around the row's value end, on each side that has a special code."""
        values = self.settings.domain[at] if self.settings.domain else None
        if not isinstance(values, Range) or not values.codes:
            return ANY
        own, ranges = float(values.feature.numbers(row.columns[at])[0]), values.ranges
        start, _ = min(ranges, key=lambda ends: max(ends[0] - own, own - ends[1]))
        below = max((code for code in values.codes if code < start), default=ANY[0])
        above = min((code for code in values.codes if code > start), default=ANY[1])
        ends = [end for each in ranges if below < each[0] < above for end in each]
        return ends[0] if below > ANY[0] else below, ends[-1] if above < ANY[1] else above

    @cached_property
    def _parts(self) -> tuple[_Part, _Part]:
        """The rows for the search, in random order, and those for the measurement."""
        data = self.settings.data
        if data is None or not has_rules_of_thumb(self.settings):
            raise WhyproofError(
                "a rule of thumb is found on some rows and measured on others; give the Explainer "
                "at least two training rows as data (on the command line, --train)."
            )
        data = accepted_rows(self.settings.model, data)
        order, outcomes = shuffled(len(data)), self._outcomes(data)
        searched, measured = np.split(order, [min(len(data) // 2, MOST_SEARCH_ROWS)])
        first, second = (_Part(data.take(part), outcomes[part]) for part in (searched, measured))
        return first, second

    def _outcomes(self, rows: Rows) -> NDArray[Any]:
        """Shape (rows, targets): classes by their positions, or predicted numbers."""
        model = self.settings.model
        if isinstance(model, BlackBox):
            return model.decide(rows) if model.scoring.targets else model.scores(rows)
        sums = model.sums_of(rows)
        return (
            model.decision.decide(sums)[:, None] if model.classes else model.decision.linked(sums)
        )

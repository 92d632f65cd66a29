"""The Explainer's reason codes: what a lender can put in a letter.

A unit *qualifies* if it scores in favour of the prediction and is proved relevant. The search for
the strongest set starts from the best-scoring units that qualify, so it never ends below them.
"""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyproof.audit.scores import Scores
from whyproof.calls.cases import CaseReader, Cases
from whyproof.calls.given_scores import OWN_ROUNDING
from whyproof.calls.measuring import Measurer
from whyproof.calls.reasoning import Reasoner
from whyproof.errors import check_count
from whyproof.measures.strength import Mixed, RowStrength
from whyproof.measures.strongest import strongest
from whyproof.model.arrays import Bools
from whyproof.model.privacy import detached
from whyproof.present.details import Details
from whyproof.reasons.rules.cell_values import CellValues

#: The largest `top`. Each place has two columns, also where no row fills it.
MOST_CODES = 1000


class _Letter(NamedTuple):
    """One row's codes, and those that were withheld, as units in the attribution's order."""

    codes: list[int]
    withheld: list[int]
    strength: float


class CodeChooser:
    """Reason codes that are proved relevant, and as strong as a search finds."""

    def __init__(self, reader: CaseReader, reasoner: Reasoner, measurer: Measurer) -> None:
        self.settings, self._reader = reader.settings, reader
        self._reasoner, self._measurer = reasoner, measurer

    def reason_codes(
        self,
        X: Any,
        attribution: Any,
        top: int,
        groups: Any,
        never: Iterable[str],
        only: Any,
        details: Any,
    ) -> pd.DataFrame:
        """See `Explainer.reason_codes`."""
        model = self.settings.structure("a reason code")
        check_count("top", top, 1, MOST_CODES)
        grouping, comparison = self._reader.grouping(attribution, groups), self._measurer.comparison
        self._reasoner.prepare(grouping)
        is_barred = grouping.chosen(never, model.layout, "never")
        wording = Details(details, model.layout, self.settings.domain)
        blocks = model.row_blocks(model.layout.rows(X)) if attribution is None else [X]
        frames = []
        for block in blocks:
            cases = self._reader.with_scores(block, attribution, groups, only)
            frames.append(self._frame(cases, self._letters(cases, top, is_barred), top, wording))
        frame = pd.concat([each for each in frames if len(each)] or frames[:1])
        frame.attrs["comparison"] = comparison.description
        frame.attrs["notes"] = list(cases.scores.notes if cases.scores else ())
        return frame

    def _letters(self, cases: Cases, top: int, is_barred: Bools) -> list[_Letter]:
        grouping = cases.grouping

        def letter_of(at: int) -> _Letter:
            search = self._reasoner.search_at(cases.rows, cases.cells, at, grouping)
            qualifies = cache(lambda unit: search is not None and search.is_relevant(unit) is True)
            strength, scores = (
                self._measurer.of_row(cases.keys[at], grouping),
                cases.scores_of(at)[1],
            )
            ranking = _ranking(scores)
            best = _strongest_codes(strength, ranking, qualifies, top)
            withheld = [unit for unit in ranking if best.fixed[unit] and is_barred[unit]]
            if withheld:
                allowed = [unit for unit in ranking if not is_barred[unit]]
                best = _strongest_codes(strength, allowed, qualifies, top)
            codes = [unit for unit in ranking if best.fixed[unit]]
            return _Letter(codes, withheld, best.agreeing / strength.count)

        return cases.each(letter_of, self.settings.n_jobs, "Choosing")

    def _frame(
        self, cases: Cases, letters: list[_Letter], top: int, wording: Details
    ) -> pd.DataFrame:
        names = cases.grouping.names
        predictions = self.settings.structure("a reason code").predict(cases.rows)
        codes, details = {}, {}
        for place in range(top):
            units = [each.codes[place] if place < len(each.codes) else None for each in letters]
            texts = [
                None if u is None else self._detail(cases, at, u, wording)
                for at, u in enumerate(units)
            ]
            codes[f"code_{place + 1}"] = [None if unit is None else names[unit] for unit in units]
            details[f"detail_{place + 1}"] = texts
        withheld = [tuple(names[unit] for unit in each.withheld) for each in letters]
        columns = {
            "prediction": pd.Series(predictions.tolist()),
            **{name: pd.Series(texts, dtype="string") for name, texts in (codes | details).items()},
            "strength": pd.Series([each.strength for each in letters], dtype=float),
            "withheld": pd.Series(withheld, dtype=object),
        }
        return pd.DataFrame(columns).set_axis(detached(cases.rows.index))

    def _detail(self, cases: Cases, at: int, unit: int, wording: Details) -> str:
        """The row's values of a code, without the features that the model never tests."""
        model, parts = self.settings.structure("a reason code"), []
        for feature in cases.grouping.members(unit):
            if model.is_tested[feature]:
                own, cell = cases.rows.columns[feature][at], int(cases.cells[at, feature])
                value = CellValues(self.settings.domain[feature], own, cell).typed_own
                parts.append(wording.of(feature, value))
        return ", ".join(filter(None, parts))


def _ranking(scores: Scores) -> list[int]:
    """The units that surely score in favour, the most first, and in column order where they tie.

    The last digits of a score depend on how many rows were attributed together. A letter must not,
    so scores that differ only there count as tied.
    """
    ranked = np.array(scores.ranked(scores.cited(len(scores.value))[0]), dtype=np.int64)
    sizes = np.abs(scores.value[ranked])
    is_lower = -np.diff(sizes, prepend=sizes[:1]) > OWN_ROUNDING * np.abs(scores.value).sum()
    return ranked[np.lexsort((ranked, is_lower.cumsum()))].tolist()


def _strongest_codes(
    strength: RowStrength, ranking: list[int], qualifies: Callable[[int], bool], top: int
) -> Mixed:
    """As many of the ranked units as qualify, up to `top`."""
    first, units = list(islice(filter(qualifies, ranking), top)), np.arange(len(strength.tested))
    start = strength.mixed(np.isin(units, first))
    if len(first) < top:
        return start
    # The units that were passed over on the way do not qualify.
    candidates = np.isin(units, ranking[ranking.index(first[-1]) :])
    return strongest(strength, start, candidates, range(top, top + 1), qualifies)

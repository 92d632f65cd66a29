"""The Explainer's measurements on its data: strength, and the codes that it is compared with."""

import zlib
from collections.abc import Iterable
from functools import cached_property
from itertools import compress
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from whyproof.audit.table import WEAKER_BY
from whyproof.calls.attributing import Attributor
from whyproof.calls.cases import class_positions
from whyproof.calls.given_scores import from_own
from whyproof.errors import WhyproofError
from whyproof.measures.comparison_rows import ComparisonRows, shuffled
from whyproof.measures.routes import Routes
from whyproof.measures.strength import RowStrength, agreeing_on_black_box
from whyproof.measures.strongest import strongest
from whyproof.measures.term_strength import SlopeStrength, TermStrength
from whyproof.model.arrays import Bools, Floats
from whyproof.model.blackbox import BlackBox
from whyproof.model.grouping import Grouping
from whyproof.model.linear.slopes import SlopedModel
from whyproof.model.offsets import awaits_offset
from whyproof.results.strength import Strength

#: For each prediction, the comparison rows whose attribution chooses its form letter.
FORM_LETTER_ROWS = 100


class Measurer:
    """Strengths for one model, on the explainer's data."""

    def __init__(self, attributor: Attributor) -> None:
        self.settings, self._attributor = attributor.settings, attributor

    def strength(self, row: Any, features: Iterable[str], groups: Any) -> Strength:
        """See `Explainer.strength`."""
        model, grouping = self.settings.model, self.settings.grouping(groups)
        rows, fixed = model.layout.row(row), grouping.chosen(features, model.layout, "features")
        comparison = self.comparison
        if isinstance(model, BlackBox):
            tolerance = self.settings.tolerance_for("strength")
            features = fixed[grouping.unit_of]
            agreeing = agreeing_on_black_box(model, comparison.rows, rows, features, tolerance)
        else:
            agreeing = self.of_row(model.row_keys(rows)[0], grouping).mixed(fixed).agreeing
        return Strength(agreeing, len(comparison.rows), comparison.description)

    @cached_property
    def comparison(self) -> ComparisonRows:
        """The rows that strength is measured on."""
        if self.settings.data is None:
            raise WhyproofError(
                "strength, by which reason codes are chosen too, is measured on other rows; give "
                "the Explainer training rows as data (on the command line, --train)."
            )
        return ComparisonRows.of(self.settings.model, self.settings.data)

    def of_row(self, keys: NDArray[Any], grouping: Grouping) -> RowStrength:
        """The strengths for one row of a model that was read, by its `row_keys`."""
        model = self.settings.structure("a search for strong codes")
        tolerance = self.settings.tolerance_for("strength")
        if model.terms is not None:
            own = model.terms.of_keys(model.features, keys)
            return TermStrength(model, self._terms, own, grouping.unit_of, tolerance)
        if isinstance(model, SlopedModel):
            others = self._products
            return SlopeStrength(model, self._routes, others, keys, grouping.unit_of, tolerance)
        if awaits_offset(model):
            model, keys = model.at_keys(keys)
        return RowStrength(model, self._routes, keys, grouping.unit_of, tolerance)

    def findings(
        self,
        keys: NDArray[Any],
        grouping: Grouping,
        top: int,
        allowed: Bools,
        form_letter: Bools,
        *cited: Bools,
    ) -> dict[str, Any]:
        """The measured columns of one row of an audit, whose sets hold only `allowed` units.

        The first set in `cited` is surely cited. Any other may be, where scores are too close.
        """
        strength = self.of_row(keys, grouping)
        own = strength.mixed(cited[0])
        others = [strength.mixed(each, own) for each in cited[1:] if (each != cited[0]).any()]
        form = strength.mixed(form_letter, near=own)
        citable = strength.tested & allowed
        random = strength.mixed(_at_random(citable, top, seed=zlib.crc32(keys.tobytes())))
        start = max([own, *others, form, random], key=lambda mixed: mixed.agreeing)
        best = strongest(strength, start, citable, range(top + 1))
        margin = WEAKER_BY * strength.count
        verdicts = {best.agreeing - each.agreeing > margin for each in (own, *others)}
        return {
            "weak_cited": verdicts.pop() if len(verdicts) == 1 else None,
            "strength": own.agreeing / strength.count,
            "stronger": tuple(compress(grouping.names, best.fixed.tolist())),
            "best_strength": best.agreeing / strength.count,
            "form_strength": form.agreeing / strength.count,
            "random_strength": random.agreeing / strength.count,
        }

    def form_letters(self, grouping: Grouping, top: int, allowed: Bools) -> Bools:
        """Shape (classes or 1, units): the `top` allowed ones that favour each most on average."""
        favour = np.array([np.bincount(grouping.unit_of, each) for each in self._mean_favour])
        favour[:, ~allowed] = 0
        places = np.argsort(np.argsort(-favour, axis=1, kind="stable"), axis=1)
        return (places < top) & (favour > 0)

    @cached_property
    def _mean_favour(self) -> Floats:
        """Per class: each feature's mean Shapley value for it, over comparison rows that get it."""
        model, rows = self.settings.structure("an audit"), self.comparison.rows
        classes = len(model.classes or [None])
        predicted = class_positions(model, model.sums_of(rows))
        favour = np.zeros((classes, len(model.features)))
        for own in np.unique(predicted).tolist():
            chosen = rows.take(np.flatnonzero(predicted == own)[:FORM_LETTER_ROWS])
            audited = from_own(model, self._attributor.attribute(chosen))
            lines = (audited.row(at, own, 0.0) for at in range(len(chosen)))
            favour[own] = np.mean([values * (each.side or 0) for values, each in lines], axis=0)
        return favour

    @cached_property
    def _terms(self) -> Floats:
        columns = self.settings.structure("strength").term_columns(self.comparison.rows)
        return np.stack([terms.T for terms in columns])

    @cached_property
    def _products(self) -> Floats:
        model = cast(SlopedModel, self.settings.model)
        numbers = model.slopes.numbers(model.features, self.comparison.rows)
        return np.ascontiguousarray(model.slopes.of_points(numbers).values.swapaxes(1, 2))

    @cached_property
    def _routes(self) -> Routes:
        model = self.settings.structure("strength")
        if awaits_offset(model):  # the graphs have one shape at every offset
            model = model.at(np.zeros(len(model.layout.offset)))
        return Routes.of(model.graphs, model.encode(self.comparison.rows))


def _at_random(among: Bools, count: int, seed: int) -> Bools:
    order, chosen = shuffled(len(among), seed), np.zeros_like(among)
    chosen[order[among[order]][:count]] = True
    return chosen

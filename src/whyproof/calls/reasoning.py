"""The Explainer's calls for proved answers: why a prediction, and what would change it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from whyproof.calls.answering import Subject
from whyproof.calls.grid_answering import GridSubject
from whyproof.calls.interval_answering import IntervalSubject, SharedIntervals
from whyproof.errors import Undecided, WhyproofError, check_count, listing
from whyproof.model.arrays import Bools, Cells, Longs
from whyproof.model.grouping import Grouping
from whyproof.model.linear.grid import MOST_LISTED, Grid, Grids, require_finite
from whyproof.model.linear.slopes import SlopedModel
from whyproof.model.model import Model
from whyproof.model.offsets import OffsetModel, awaits_offset
from whyproof.model.rows import Rows
from whyproof.reasons.contrasts import Wanted
from whyproof.reasons.diagram_search import start_search
from whyproof.reasons.prices import exact_cost, prices_of
from whyproof.reasons.row_query import Scope
from whyproof.reasons.row_search import MEASURES, RowSearch
from whyproof.results.answers import Contrast, Reason, Relevance
from whyproof.results.importance import Importance
from whyproof.runtime.deadline import Deadline
from whyproof.settings import Settings

Item = TypeVar("Item")

#: Scopes of groupings that are kept for later calls, at most.
KEPT_GROUPINGS = 64
#: Offsets whose provers are kept, at most.
KEPT_OFFSETS = 8


class Reasoner:
    """Reasons, contrasts and relevance for one model. Its pickle holds no training rows."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self._with_data = replace(settings, data=None), settings
        self._grouped: dict[Grouping, Scope] = {}
        self._by_offset: dict[bytes, Reasoner] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves out what has been prepared."""
        return type(self), (self.settings,)

    def why(
        self,
        row: Any,
        smallest: bool = False,
        costs: Mapping[str, float] | None = None,
        groups: Any = None,
    ) -> Reason:
        """See `Explainer.why`."""
        subject = self.subject(row, groups)
        prices = self._prices(subject, smallest, costs)
        search = subject.start_search()
        found = search.reason() if prices is None else search.cheapest_reason(prices)
        return subject.reason(found, prices is not None)

    def why_not(
        self,
        row: Any,
        smallest: bool = False,
        costs: Mapping[str, float] | None = None,
        keep: Iterable[str] = (),
        target: Any = None,
        within: int | None = None,
        groups: Any = None,
    ) -> Contrast | None:
        """See `Explainer.why_not`."""
        subject = self.subject(row, groups)
        prices = self._prices(subject, smallest, costs)
        kept = subject.grouping.chosen(keep, self.settings.model.layout, "keep")
        kept = kept[subject.scope.tested]
        if within is not None:
            check_count("within", within, 0)
        wanted = Wanted(kept, prices, None if within is None else int(within))
        target, has_rivals = (
            self._target(target, subject.prediction),
            len(self.model.classes or ()) > 2,
        )
        if target is not None and has_rivals and isinstance(subject, GridSubject):
            return subject.contrast_to(target, wanted)
        search = subject.start_search(target)
        found = search.contrast(wanted)
        return None if found is None else subject.contrast(search.query, found, prices is not None)

    def counterexample(self, row: Any, features: Iterable[str]) -> pd.DataFrame | None:
        """See `Explainer.counterexample`."""
        subject, fixed = self.subject(row), self.chosen(features, "features")
        search = subject.start_search()
        point = search.counterexample(fixed)
        return None if point is None else subject.example(search.query, point)

    def reasons(self, row: Any) -> Iterator[Reason]:
        """See `Explainer.reasons`."""
        subject = self.subject(row)
        search = subject.start_search()
        return map(subject.reason, _each_in_time(search.reasons(), search.query.deadline))

    def contrasts(self, row: Any) -> Iterator[Contrast]:
        """See `Explainer.contrasts`."""
        subject = self.subject(row)
        search = subject.start_search()
        found = _each_in_time(search.contrasts(), search.query.deadline)
        return map(partial(subject.contrast, search.query), found)

    def relevance(self, row: Any, smallest: bool, groups: Any = None) -> Relevance:
        """See `Explainer.relevance`."""
        subject = self.subject(row, groups)
        search = subject.start_search()
        verdicts = search.smallest_relevance() if smallest else search.relevance()
        return subject.relevance(verdicts, bool(smallest))

    def importance(self, row: Any, measure: str) -> Importance:
        """See `Explainer.importance`."""
        if not isinstance(measure, str) or measure not in MEASURES:
            raise WhyproofError(f"measure is {measure!r}; choose from {listing(MEASURES)}.")
        subject = self.subject(row)
        scores = subject.scope.spread(subject.start_search().importance(measure))
        names = self.settings.model.feature_names
        return Importance(zip(names, scores.tolist(), strict=True), measure)

    @cached_property
    def scope(self) -> Scope:
        """What the searches about all rows share, unless the model has slopes or an offset."""
        return Scope.of(self.model, self.settings.domain, self.settings.tolerance)

    @cached_property
    def model(self) -> Model:
        """The model, unless nothing can be proved about it with these settings."""
        model = self.settings.structure("a reason")
        if model.classes is None and self.settings.tolerance is None:
            raise WhyproofError(
                "reasons for a regressor need a tolerance: how far its prediction may move and "
                "still count as the same. Give tolerance, in the units of the prediction."
            )
        return model

    def scope_for(self, grouping: Grouping) -> Scope:
        """The scope whose searches free or fix each group as one."""
        if not grouping.groups:
            return self.scope
        if (scope := self._grouped.get(grouping)) is None:
            if len(self._grouped) >= KEPT_GROUPINGS:
                self._grouped = {}
            scope = self._grouped[grouping] = self.scope.grouped(grouping)
        return scope

    def of_row(self, rows: Rows, at: int = 0) -> "Reasoner":
        """The reasoner for one of the rows: itself, or one whose model holds the row's offset."""
        if not awaits_offset(model := self.model):
            return self
        [offset] = model.given_offsets(rows.take(slice(at, at + 1)))
        if (reasoner := self._by_offset.get(offset.tobytes())) is None:
            if len(self._by_offset) >= KEPT_OFFSETS:
                self._by_offset = {}
            reasoner = Reasoner(replace(self.settings, model=model.at(offset)))
            self._by_offset[offset.tobytes()] = reasoner
        return reasoner

    def subject(self, row: Any, groups: Any = None, listed_for: str | None = None) -> Subject:
        """One row, read and ready for questions.

        `listed_for` names a question that needs every value of the domain, and not only its ends.
        The time limit runs from here.
        """
        deadline = Deadline(self.settings.time_limit)
        subject = self._prepared(row, groups, listed_for)
        subject.deadline = deadline
        return subject

    def _prepared(self, row: Any, groups: Any, listed_for: str | None) -> Subject:
        model, grouping = self.model, self.settings.grouping(groups)
        # Rules and examples are made later, and the user may edit the row before that.
        rows = model.layout.row(row).copy()
        if not model.has_slopes:
            cells, own = model.encode(rows)[0], self.of_row(rows)
            return Subject(
                self._with_data, own.model, own.scope_for(grouping), grouping, rows, cells
            )
        if listed_for is None:
            return _sloped_subject(self._with_data, self.between, grouping, rows)
        require_finite(model, self.settings.domain, listed_for)
        return _sloped_subject(self._with_data, self._between(listed=True), grouping, rows)

    def search_at(self, rows: Rows, cells: Cells, at: int, grouping: Grouping) -> RowSearch | None:
        """A search about one of the rows, or `None` if that is inside the rounding margin."""
        try:
            if self.model.has_slopes:
                row = rows.take(slice(at, at + 1))
                return _sloped_subject(self.settings, self.between, grouping, row).start_search()
            scope = self.of_row(rows, at).scope_for(grouping)
            return start_search(scope, cells[at], Deadline(self.settings.time_limit))
        except Undecided:
            return None

    def prepare(self, grouping: Grouping) -> None:
        """Make what the searches about all rows share, so that any refusal comes before them."""
        _ = self.between if self.model.has_slopes else self._of_any_row.scope_for(grouping)

    @property
    def _of_any_row(self) -> "Reasoner":
        """One whose scope has the features that every row's has."""
        return self._without_offset if awaits_offset(self.model) else self

    @cached_property
    def _without_offset(self) -> "Reasoner":
        return Reasoner(replace(self.settings, model=cast(OffsetModel, self.model).without_offset))

    @cached_property
    def between(self) -> Grids | SharedIntervals:
        """What the rows of a model with weights on numbers share."""
        return self._between(listed=False)

    def _between(self, listed: bool) -> Grids | SharedIntervals:
        model, domain = self.model, self.settings.domain
        if isinstance(model, SlopedModel):
            return SharedIntervals(model, domain, listed)
        return Grids(model, domain, self.settings.tolerance, MOST_LISTED * listed)

    def chosen(self, names: Any, argument: str) -> Bools:
        """The features of the scope that an `argument` names."""
        chosen = self.settings.grouping(None).chosen(names, self.settings.model.layout, argument)
        return chosen[
            self.model.is_tested if self.model.has_slopes else self._of_any_row.scope.tested
        ]

    def _target(self, target: Any, prediction: Any) -> int | None:
        if target is None:
            return None
        position = self.settings.class_position(target, "target")
        if self.settings.class_names.label(target) == prediction:
            raise WhyproofError(
                f"target {target!r} is the row's prediction already; name another class."
            )
        return position

    def _prices(self, subject: Subject, smallest: bool, costs: Any) -> Longs | None:
        """Each unit's cost as an integer, so that sums are exact; `None` if any set will do."""
        scope, layout = subject.scope, self.settings.model.layout
        if costs is None:
            return np.ones_like(scope.tested) if smallest else None
        if not isinstance(costs, Mapping | pd.Series):
            raise WhyproofError("costs must be a dict from feature to cost, such as {'age': 5}.")
        given = {
            subject.grouping.position_of(name, layout, "costs"): exact_cost(name, cost)
            for name, cost in costs.items()
        }
        return prices_of(given, scope.count)[scope.tested]


def _sloped_subject(
    settings: Settings, shared: Grids | SharedIntervals, grouping: Grouping, row: Rows
) -> Subject:
    if isinstance(shared, Grids):
        return GridSubject(settings, Grid(shared, row), grouping)
    return IntervalSubject(settings, shared, grouping, row)


def _each_in_time(items: Iterator[Item], deadline: Deadline) -> Iterator[Item]:
    """The items, each with the full time. Unlike a generator, it survives a `TimeLimit`."""

    def step() -> Item:
        deadline.restart()
        return next(items)

    return iter(step, None)

"""Turns what the searches find about one row into results in the user's names and values."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyproof.calls.movement import movement
from whyproof.errors import TimeLimit, Undecided
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.domain import plain
from whyproof.model.grouping import Grouping
from whyproof.model.model import Model
from whyproof.model.offsets import held_offset
from whyproof.model.rows import Rows
from whyproof.prover.box import Box
from whyproof.reasons.contrasts import Wanted
from whyproof.reasons.diagram_search import start_search
from whyproof.reasons.row_query import RowQuery, Scope
from whyproof.reasons.row_search import Flip, Relevances, RowSearch, Sufficient
from whyproof.reasons.rules.cell_values import CellValues
from whyproof.reasons.rules.conditions import Condition, condition, only
from whyproof.reasons.rules.nearest_example import nearest_witness
from whyproof.reasons.rules.widening import needing_provisos, widen
from whyproof.results.answers import (
    Contrast,
    CountedRule,
    Deferred,
    Movement,
    Reason,
    Relevance,
    Rule,
    outcome_text,
    rule_outcome,
)
from whyproof.runtime.deadline import Deadline
from whyproof.settings import Settings

#: Seconds that an example may still take to come nearer to the row when time is up.
GRACE = 0.1
#: Putting so many conditions into numbers takes a few milliseconds.
FEW_CONDITIONS = 100

NO_SURE_EXAMPLE = (
    "the change that was found leads to within rounding error of the decision boundary, where the "
    "model's own prediction depends on the order in which its library adds; ask for other "
    "contrasts, or move the threshold or the tolerance a little."
)


class Example(NamedTuple):
    """A changed row: its new values by the position of their feature, and its witness."""

    values: dict[int, Any]
    prediction: Any
    point: Cells


class Subject:
    """One row under explanation. What it takes from searches is in the terms of their `Scope`.

    Attributes
    ----------
    scope, grouping
        The scope of the searches, and the names of its units.
    rows, cells
        The row as the user gave it, and as the model sees it, with all its features.
    """

    def __init__(
        self,
        settings: Settings,
        model: Model,
        scope: Scope,
        grouping: Grouping,
        rows: Rows,
        cells: Cells,
    ) -> None:
        self._settings, self._model, self.scope, self.grouping = settings, model, scope, grouping
        self.rows, self.cells, self._domain = rows, cells, settings.domain
        self._own = self.cells[scope.features]
        self._decision_value: float | None = None  # the row's, once a search has computed it
        self._known_conditions: dict[tuple[int, bytes], Condition] = {}

    @cached_property
    def deadline(self) -> Deadline:
        """That of the call, which may set an earlier one. Rules and witnesses get their own."""
        return self._new_deadline()

    def start_search(self, target: int | None = None) -> RowSearch:
        """A search about the row, which ends by the `deadline`."""
        search = start_search(self.scope, self.cells, self.deadline, target)
        self._decision_value = search.query.decision_value
        return search

    @cached_property
    def prediction(self) -> Any:
        """The row's own."""
        return self._predict(self._own, self._decision_value)

    def reason(self, found: Sufficient, sought_optimal: bool = False) -> Reason:
        """The result for a sufficient set."""
        names = self._names(found.features)
        model, data = self._settings.model, self._settings.data
        rule = Deferred(lambda: CountedRule(self._rule(found.features), model, data))
        flags = found.minimal, found.optimal, sought_optimal
        return Reason(self._settings.statement, names, self.prediction, *flags, rule)

    def contrast(self, query: RowQuery, found: Flip, sought_optimal: bool = False) -> Contrast:
        """The result for a witness, brought as near to the row as will do."""
        example = self._nearest_example(query, found.point)
        names = self._names(query.changed(example.point))
        flags, fields = (found.minimal, found.optimal, sought_optimal), self.change_fields(example)
        return Contrast(self._settings.statement, names, example.prediction, *flags, **fields)

    def change_fields(self, example: Example) -> dict[str, Any]:
        """The fields of a `ChangedRow`."""
        names, values = self._model.feature_names, example.values.items()
        return {
            "_changes": {names[at]: (self.cell_values(at).typed_own, new) for at, new in values},
            "_outcome": outcome_text(self._settings.class_name(example.prediction)),
            "_example": Deferred(partial(self._frame, example.values)),
            "_movement": Deferred(partial(self._movement, example)),
        }

    def example_at(self, point: Cells, values: dict[int, Any]) -> Example:
        """The example with these new values, which lie in the cells of a point."""
        return Example(values, self._predict(point), point)

    def is_decided(self, point: Cells) -> bool:
        """Whether no third class is within the margin of a point's own."""
        return self._model.classes is None or self.scope.prover.is_decided(point, None)

    def example(self, query: RowQuery, point: Cells) -> pd.DataFrame:
        """A witness as a frame, brought as near to the row as will do."""
        return self._frame(self._nearest_example(query, point).values)

    def relevance(self, found: Relevances, smallest: bool) -> Relevance:
        """The result for the decisions on all units."""
        names = self.grouping.names
        witnesses = {
            names[self.scope.tested[unit]]: Deferred(partial(self._witness, proof))
            for unit, proof in found.proofs.items()
        }
        is_irrelevant = ~self.scope.spread(found.relevant | found.undecided)
        return Relevance(
            self._settings.statement,
            relevant=self._names(found.relevant),
            irrelevant=tuple(compress(names, is_irrelevant.tolist())),
            undecided=self._names(found.undecided),
            necessary=self._names(found.necessary),
            prediction=self.prediction,
            smallest=smallest,
            _witnesses=witnesses,
        )

    def cell_values(self, position: int) -> CellValues:
        """The values of a feature, by its position among all."""
        own = self.rows.columns[position][0]
        return CellValues(self._domain[position], own, int(self.cells[position]))

    def _witness(self, proof: Cells | Sufficient) -> Reason | Contrast:
        if isinstance(proof, Sufficient):
            return self.reason(proof)
        search = start_search(self.scope, self.cells, self._new_deadline())
        return self.contrast(search.query, search.contrast_among(proof))

    def _new_deadline(self) -> Deadline:
        return Deadline(self._settings.time_limit)

    def _rule(self, fixed: Bools) -> Rule:
        deadline = self._new_deadline()
        if self.scope.groups is not None:  # a member that need not be fixed gets no condition
            query = self._search_of_features(deadline).query
            fixed, order = self.scope.per_feature(fixed), query.support_order
            fixed = ~query.free_in_order(~fixed, order[fixed[order]]).free
        return self._rule_of_features(fixed, deadline)

    def _rule_of_features(self, fixed: Bools, deadline: Deadline) -> Rule:
        query, box, widest = self._widened(fixed, deadline)
        return self._stated(query, box, fixed, widest)

    def _widened(self, fixed: Bools, deadline: Deadline) -> tuple[RowQuery, Box, bool]:
        """The query that widened a reason, the box that it reached, and whether time sufficed."""
        query, tested = self._search_of_features(deadline).query, self._tested_values
        box, values = query.box(~fixed), {at: tested[at] for at in fixed.nonzero()[0].tolist()}
        if len(values) > FEW_CONDITIONS:  # so that little is left to do when time is up
            self._conditions(box, fixed)
        return query, *widen(query, box, values)

    @cached_property
    def _tested_values(self) -> dict[int, CellValues]:
        return self._values_of(np.ones(len(self._own), dtype=np.bool_))

    def _conditions(self, box: Box, fixed: Bools) -> dict[str, Condition]:
        names, known, conditions = self.scope.prover.model.feature_names, self._known_conditions, {}
        for at in fixed.nonzero()[0].tolist():
            cells = box.cells(at)
            if (key := (at, cells.tobytes())) not in known:
                known[key] = condition(self._tested_values[at], cells)
            conditions[names[at]] = known[key]
        return conditions

    def _stated(self, query: RowQuery, box: Box, fixed: Bools, widest: bool) -> Rule:
        model = self.scope.prover.model
        tested = self._tested_values if model.is_tested.any() else {}
        provisos = [
            tested[at].values.feature
            for at in needing_provisos(query, box, tested)
            if tested[at].is_numeric or not fixed[at]  # a condition on labels has its own wording
        ]
        tolerance = self.scope.tolerance if model.classes is None else None
        outcome = rule_outcome(self._settings.class_name(self.prediction), tolerance)
        conditions = self._conditions(box, fixed)
        conditions |= {name: only(value) for name, value in held_offset(self._model).items()}
        return Rule(conditions, outcome, self._settings.model.layout, widest, provisos)

    def _nearest_example(self, query: RowQuery, point: Cells) -> Example:
        deadline = query.deadline
        if deadline.remaining < GRACE:
            query.deadline = Deadline(GRACE)
        try:
            return self._example(self._nearest(query, point), query.deadline)
        finally:
            query.deadline = deadline

    def _nearest(self, query: RowQuery, point: Cells) -> Cells:
        if self._model.decision.has_margin:
            return self._nearest_beyond_margin(query, point)
        if self.scope.groups is not None:
            return self._nearest_of_members(query, point)
        return nearest_witness(query, self._values_of(point != self._own), point)

    def _nearest_beyond_margin(self, query: RowQuery, point: Cells) -> Cells:
        """As `_nearest`, among the points that have one prediction in any order of summation."""
        sure = RowQuery(self.scope, self._own, query.deadline, query.target, surely=True)
        found = point if sure.is_witness(point) else sure.witness(query.changed(point))
        if found is not None and self.scope.groups is not None:
            found = self._nearest_of_members(sure, found)
        elif found is not None:
            found = nearest_witness(sure, self._values_of(found != self._own), found)
        if found is None or not self.is_decided(found):
            raise Undecided(NO_SURE_EXAMPLE)
        return found

    def _nearest_of_members(self, query: RowQuery, point: Cells) -> Cells:
        """As `_nearest`, once the members that need not change have gone back."""
        search = self._search_of_features(query.deadline, query.target)
        if self._model.decision.has_margin:
            scope = search.query.scope
            search = RowSearch(RowQuery(scope, self._own, query.deadline, query.target, True))
        with suppress(TimeLimit):
            fewer = search.contrast(Wanted(keep=point == self._own))
            point = point if fewer is None else fewer.point
        return nearest_witness(search.query, self._values_of(point != self._own), point)

    def _search_of_features(self, deadline: Deadline, target: int | None = None) -> RowSearch:
        """As `start_search`, without the groups."""
        scope = replace(self.scope, tested=self.scope.features, count=len(self.cells), groups=None)
        return start_search(scope, self.cells, deadline, target)

    def _values_of(self, chosen: Bools) -> dict[int, CellValues]:
        features = chosen.nonzero()[0]
        positions = self.scope.features[features].tolist()
        return dict(zip(features.tolist(), map(self.cell_values, positions), strict=True))

    def _example(self, point: Cells, deadline: Deadline) -> Example:
        values = {
            int(self.scope.features[feature]): options.value_in(int(point[feature]))
            for feature, options in self._values_of(point != self._own).items()
        }
        return self.example_at(point, values)

    def _movement(self, example: Example) -> Movement:
        return movement(self._settings, self._sums_around(example), example.prediction)

    def _sums_around(self, example: Example) -> Floats:
        """The sums of the row, and of an example."""
        return self.scope.prover.model.sums(np.array([self._own, example.point], dtype=np.int32))

    def _frame(self, values: Mapping[int, Any]) -> pd.DataFrame:
        own = (self.cell_values(at).shown_own for at in range(len(self.cells)))
        return self._model.frame([[values.get(at, value)] for at, value in enumerate(own)])

    def _names(self, chosen: Bools) -> tuple[str, ...]:
        return tuple(map(self.grouping.names.__getitem__, self.scope.tested[chosen].tolist()))

    def _predict(self, point: Cells, value: float | None = None) -> Any:
        """A point's prediction. Its decision `value` may be known already."""
        model = self.scope.prover.model
        if model.classes is None:
            return float(model.predict_cells(point[None])[0])
        value = self.scope.prover.decision_value(point) if value is None else value
        return plain(model.classes[model.decision.class_at(value)])

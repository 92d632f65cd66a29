"""The answers about one row of a linear model with sloped features, which come from its grid."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from whyproof.calls.answering import NO_SURE_EXAMPLE, Example, Subject
from whyproof.errors import Undecided
from whyproof.model.arrays import Bools, Cells
from whyproof.model.decision.rule import Goal
from whyproof.model.domain import Range, plain
from whyproof.model.features import MISSING
from whyproof.model.grouping import Grouping
from whyproof.model.linear.grid import Grid
from whyproof.model.rows import Rows
from whyproof.reasons.row_query import Scope
from whyproof.reasons.rules.between_points import NearerExample, number_like_missing, wider_bounds
from whyproof.results.answers import Rule
from whyproof.settings import Settings


class GridSubject(Subject):
    """The searches are those of any model. Only rules and examples go between the grid's points."""

    def __init__(self, settings: Settings, grid: Grid, grouping: Grouping) -> None:
        scope = Scope.of(grid.model, grid.domain, settings.tolerance)
        scope = scope.grouped(grouping) if grouping.groups else scope
        super().__init__(settings, grid.grids.model, scope, grouping, grid.row, grid.cells)
        self._grid, self._domain = grid, grid.domain

    def _rule_of_features(self, fixed: Bools) -> Rule:
        grids = self._grid.grids
        if grids.listed:
            return super()._rule_of_features(fixed)
        starts = {
            slope: [number_like_missing(self._grid, slope)]
            for slope, at in enumerate(grids.sloped)
            if self.cells[at] == MISSING and isinstance(self._domain[at], Range)
        }
        coarse = self._with_points(starts) if starts else self
        _, box, widest = coarse._widened(fixed)
        chosen = {at: box.cells(feature) for feature, at in enumerate(grids.tested.tolist())}
        bounds = wider_bounds(coarse._grid, self._goal, chosen)
        further = {
            slope: [*starts.get(slope, ()), *bounds.get(slope, ())] for slope in starts | bounds
        }
        fine = self._with_points(further)
        query, box, is_widened = fine._widened(fixed)
        return fine._stated(query, box, fixed, widest and is_widened)

    def _example(self, point: Cells) -> Example:
        grids, example = self._grid.grids, super()._example(point)
        if grids.listed:
            return example
        witness = self.cells.copy()
        witness[self.scope.features] = point
        nearer = NearerExample(self._grid, self._goal, witness)
        options = {slope: self.cell_values(grids.sloped[slope]) for slope in nearer.numbers}
        nearer.approach({slope: each.is_single for slope, each in options.items()})
        if not nearer.is_sure:
            raise Undecided(NO_SURE_EXAMPLE)
        for slope, number in nearer.numbers.items():
            if isinstance(options[slope].values, Range) and not np.isnan(number):
                is_whole = options[slope].is_whole
                example.values[grids.sloped[slope]] = int(number) if is_whole else number
        return example._replace(prediction=self._prediction_with(example.values))

    def _is_decided(self, point: Cells) -> bool:
        """The leaves of far points are not their terms, so `_example` checks the example itself."""
        return not self._grid.grids.listed or super()._is_decided(point)

    def _prediction_with(self, values: Mapping[int, Any]) -> Any:
        columns = [
            np.array([values[at]], dtype=object) if at in values else column
            for at, column in enumerate(self.rows.columns)
        ]
        return plain(self._model.predict(Rows(self.rows.names, columns, self.rows.index))[0])

    def _with_points(self, further: Mapping[int, Iterable[float]]) -> "GridSubject":
        return GridSubject(
            self._settings, Grid(self._grid.grids, self.rows, further), self.grouping
        )

    @cached_property
    def _goal(self) -> Goal:
        prover = self.scope.prover
        return prover.goal_against(prover.decision_value(self._own), self.scope.tolerance)

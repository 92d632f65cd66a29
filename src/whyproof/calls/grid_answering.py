"""The answers about one row of a linear model with sloped features, which come from its grid."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from whyproof.calls.answering import NO_SURE_EXAMPLE, Example, Subject
from whyproof.errors import TimeLimit, Undecided
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.decision.rule import Goal
from whyproof.model.domain import Range, plain
from whyproof.model.features import MISSING
from whyproof.model.grouping import Grouping
from whyproof.model.linear.grid import Grid, Grids, require_bounded
from whyproof.model.rows import Rows
from whyproof.prover.box import Box
from whyproof.reasons.contrasts import Wanted
from whyproof.reasons.diagram_search import start_search
from whyproof.reasons.row_query import RowQuery, Scope
from whyproof.reasons.rules.between_points import NearerExample, number_like_missing, wider_bounds
from whyproof.results.answers import Contrast, Rule
from whyproof.runtime.deadline import Deadline
from whyproof.settings import Settings

#: The parts into which the search for a target divides each range, in turn.
PARTS = (16, 128, 1024, 8192)


class SlopedSubject(Subject):
    """A row of a model that weighs numbers, so that an example's cells do not give its sums."""

    def _sums_around(self, example: Example) -> Floats:
        return np.vstack([*map(self._model.sums_of, (self.rows, self._row_with(example.values)))])

    def _with_number(self, example: Example, at: int, number: float) -> None:
        """Put a number in place of the one that its cell gave, unless the domain lists that."""
        options = self.cell_values(at)
        if isinstance(options.values, Range) and not np.isnan(number):
            example.values[at] = int(number) if options.is_whole else number

    def _predicted(self, example: Example) -> Example:
        prediction = self._model.predict(self._row_with(example.values))[0]
        return example._replace(prediction=plain(prediction))

    def _row_with(self, values: Mapping[int, Any]) -> Rows:
        columns = [
            np.array([values[at]], dtype=object) if at in values else column
            for at, column in enumerate(self.rows.columns)
        ]
        return Rows(self.rows.names, columns, self.rows.index)


class GridSubject(SlopedSubject):
    """The searches are those of any model. Only rules and examples go between the grid's points."""

    def __init__(self, settings: Settings, grid: Grid, grouping: Grouping) -> None:
        scope = Scope.of(grid.model, grid.domain, settings.tolerance)
        scope.prover.space.direct = grid.grids.shortcuts.of
        scope = scope.grouped(grouping) if grouping.groups else scope
        super().__init__(settings, grid.grids.model, scope, grouping, grid.row, grid.cells)
        self._grid, self._domain = grid, grid.domain

    def contrast_to(self, target: int, wanted: Wanted) -> Contrast | None:
        """A contrast with a target among several classes, from ever finer grids.

        What is minimal and cheapest where the target is favoured is so too, if it really flips.
        """
        grids, deadline = self._grid.grids, self.deadline
        require_bounded(grids.model, grids.domain, "a target among several classes")
        for parts in deadline.over(PARTS):
            finer = Grids(grids.model, grids.domain, grids.tolerance, parts)
            favouring, real = (
                GridSubject(self._settings, Grid(finer, self.rows, favours=each), self.grouping)
                for each in (target, None)
            )
            hopeful = start_search(favouring.scope, favouring.cells, deadline, target)
            if (found := hopeful.contrast(wanted)) is None:
                return None
            query = RowQuery(real.scope, real._own, deadline, target, surely=True)
            is_real = query.is_witness(found.point)
            point = found.point if is_real else query.witness(query.changed(found.point))
            if point is not None:
                return real.contrast(query, found._replace(point=point), wanted.prices is not None)
        raise Undecided(
            "the change that was found makes the target win so narrowly, if at all, that this "
            "cannot be settled; narrow or widen the domain a little."
        )

    def _rule_of_features(self, fixed: Bools, deadline: Deadline) -> Rule:
        grids = self._grid.grids
        if grids.listed:
            return super()._rule_of_features(fixed, deadline)
        starts = {
            slope: [number_like_missing(self._grid, slope)]
            for slope, at in enumerate(grids.sloped)
            if self.cells[at] == MISSING and isinstance(self._domain[at], Range)
        }
        coarse = self._with_points(starts) if starts else self
        query, box, widest = coarse._widened(fixed, deadline)
        with suppress(TimeLimit):
            if widest and (rule := coarse._finer_rule(fixed, box, starts, deadline)) is not None:
                return rule
        return coarse._stated(query, box, fixed, widest=False)

    def _finer_rule(
        self, fixed: Bools, box: Box, starts: dict[int, list[float]], deadline: Deadline
    ) -> Rule | None:
        """The widest rule on a grid with bounds between this one's points, if time suffices."""
        tested = self._grid.grids.tested.tolist()
        chosen = {at: box.cells(feature) for feature, at in enumerate(tested)}
        bounds = wider_bounds(self._grid, self._goal, chosen, deadline)
        further = {
            slope: [*starts.get(slope, ()), *bounds.get(slope, ())] for slope in starts | bounds
        }
        fine = self._with_points(further)
        query, box, widest = fine._widened(fixed, deadline)
        return fine._stated(query, box, fixed, widest) if widest else None

    def _example(self, point: Cells, deadline: Deadline) -> Example:
        grids, example = self._grid.grids, super()._example(point, deadline)
        if grids.listed:
            return example
        witness = self.cells.copy()
        witness[self.scope.features] = point
        goal, rule = self._goal, self._model.decision
        if not grids.cuts_off:  # the class of the witness is its real one, and may be a target
            goal = rule.class_goal(rule.class_at(self.scope.prover.decision_value(point)), True)
        nearer = NearerExample(self._grid, goal, witness)
        options = {slope: self.cell_values(grids.sloped[slope]) for slope in nearer.numbers}
        with suppress(TimeLimit):
            nearer.approach({slope: each.is_single for slope, each in options.items()}, deadline)
        if not nearer.is_sure:
            raise Undecided(NO_SURE_EXAMPLE)
        for slope, number in nearer.numbers.items():
            self._with_number(example, grids.sloped[slope], number)
        return self._predicted(example)

    def is_decided(self, point: Cells) -> bool:
        """The leaves of far points are not their terms, so `_example` checks the example itself."""
        return self._grid.grids.cuts_off or super().is_decided(point)

    def _with_points(self, further: Mapping[int, Iterable[float]]) -> "GridSubject":
        return GridSubject(
            self._settings, Grid(self._grid.grids, self.rows, further), self.grouping
        )

    @cached_property
    def _goal(self) -> Goal:
        prover = self.scope.prover
        return prover.goal_against(prover.decision_value(self._own), self.scope.tolerance)

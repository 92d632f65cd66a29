"""The answers about one row of a combination whose linear members weigh numbers."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from whyproof.calls.answering import NO_SURE_EXAMPLE, Example
from whyproof.calls.grid_answering import SlopedSubject
from whyproof.errors import TimeLimit, Undecided
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.decision.demands import directions_of
from whyproof.model.domain import Domain, Range
from whyproof.model.grouping import Grouping
from whyproof.model.linear.intervals import Intervals, OnIntervals, conflicts, range_dividers
from whyproof.model.linear.slopes import SlopedModel, as_sloped
from whyproof.model.rows import Rows
from whyproof.prover.between import BetweenProver, BetweenQuery
from whyproof.reasons.row_query import RowQuery, Scope
from whyproof.reasons.rules.between_points import NearerInIntervals
from whyproof.reasons.rules.ladders import rungs_of, widen_on_rungs
from whyproof.results.answers import Rule
from whyproof.runtime.deadline import Deadline
from whyproof.runtime.jit import Shortcuts
from whyproof.settings import Settings

#: The parts that a number has to begin with, if the members disagree on it. It affects only speed.
FIRST_PARTS = 32


class SharedIntervals:
    """What the intervals of all rows share. If `listed`, each of the domain's numbers has its own.

    Attributes
    ----------
    model, tested, domain
        The model of the features that some node tests, their positions, and their values.
    """

    def __init__(self, whole: SlopedModel, domain: Domain, listed: bool = False) -> None:
        stepped, self.tested = whole.stepped.only_tested()
        slopes = whole.slopes.moved(whole.is_tested.cumsum() - 1)
        self.whole, self.model = whole, replace(as_sloped(stepped), slopes=slopes)
        self.domain, self.listed = tuple(domain[at] for at in self.tested.tolist()), listed
        self.shortcuts = Shortcuts()

    def of_row(self, rows: Rows) -> Intervals:
        """The intervals of one row."""
        own = self.whole.slopes.numbers(self.whole.features, rows)[:, 0]
        return Intervals(self.domain, self.model.slopes.sloped, self._cuts, own)

    @property
    def has_conflicts(self) -> bool:
        """Whether the members disagree on the way in which some number should go."""
        return bool(self._cuts)

    @cached_property
    def _cuts(self) -> dict[int, Floats]:
        sloped = self.model.slopes.sloped
        if self.listed:
            return {at: self.domain[at].numbers() for at in sloped.tolist()}
        on = OnIntervals(self.model, Intervals(self.domain, sloped))
        directions = directions_of(cast(CombinedRule, self.model.decision), 1.0)
        sizes = conflicts(on.low.values, on.high.values, directions)
        chosen = sloped[np.maximum.reduceat(sizes, on.intervals.firsts) > 0].tolist()
        return {at: range_dividers(cast(Range, self.domain[at]), FIRST_PARTS) for at in chosen}


def scope_of(shared: SharedIntervals, intervals: Intervals, tolerance: float | None) -> Scope:
    """The scope of the searches on a row's intervals."""
    prover = BetweenProver(shared.model, intervals, shared.shortcuts.of)
    box = prover.space.box([each.cells for each in intervals.domain])
    return Scope(prover, shared.tested, len(shared.whole.features), box, tolerance)


class IntervalSubject(SlopedSubject):
    """The searches are those of any model. Only rules and examples go inside the intervals."""

    def __init__(
        self,
        settings: Settings,
        shared: SharedIntervals,
        grouping: Grouping,
        rows: Rows,
        intervals: Intervals | None = None,
    ) -> None:
        self._shared, self._intervals = shared, intervals or shared.of_row(rows)
        intervals, cells = self._intervals, shared.whole.encode(rows)[0]
        cells[shared.tested[intervals.sloped]] = intervals.cells_at(cast(Floats, intervals.own))
        scope = scope_of(shared, intervals, settings.tolerance)
        scope = scope.grouped(grouping) if grouping.groups else scope
        super().__init__(settings, shared.whole, scope, grouping, rows, cells)
        own = dict(zip(shared.tested.tolist(), intervals.domain, strict=True))
        self._domain = tuple(own.get(at, each) for at, each in enumerate(settings.domain))

    def is_decided(self, point: Cells) -> bool:
        """There is no third class."""
        return True

    def _rule_of_features(self, fixed: Bools, deadline: Deadline) -> Rule:
        slopes, tolerance = self._shared.model.slopes, self.scope.tolerance
        cuts = rungs_of(slopes, self._intervals, fixed, tolerance)
        intervals = self._intervals.with_cuts(cuts)
        fine = IntervalSubject(self._settings, self._shared, self.grouping, self.rows, intervals)
        query = fine._search_of_features(deadline).query
        box, widest = widen_on_rungs(query, fixed, fine._values_of(fixed))
        return fine._stated(query, box, fixed, widest)

    def _example(self, point: Cells, deadline: Deadline) -> Example:
        example, intervals = super()._example(point, deadline), self._intervals
        row_query = RowQuery(self.scope, self._own, Deadline(None), surely=True)
        query = cast(BetweenQuery, row_query.query)
        nearer = NearerInIntervals(cast(BetweenProver, self.scope.prover), query, point)
        places = self.scope.features[intervals.sloped].tolist()
        options = {slope: self.cell_values(places[slope]) for slope in nearer.numbers}
        singles = {slope: each.is_single for slope, each in options.items()}
        nearer.prefer({slope: example.values[places[slope]] for slope in options}, singles)
        with suppress(TimeLimit):
            nearer.approach(singles, deadline)
        if not nearer.is_sure_as_stored(singles):
            raise Undecided(NO_SURE_EXAMPLE)
        for slope, number in nearer.numbers.items():
            self._with_number(example, places[slope], number)
        return self._predicted(example)

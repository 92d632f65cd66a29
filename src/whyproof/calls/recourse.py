"""The Explainer's call for recourse: from one row and a request to options in the user's terms."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, cast

import numpy as np

from whyproof.calls.answering import NO_SURE_EXAMPLE, Subject
from whyproof.calls.interval_answering import SharedIntervals, scope_of
from whyproof.calls.reasoning import Reasoner
from whyproof.calls.recourse_arguments import Request, read_request
from whyproof.errors import TimeLimit, Undecided, WhyproofError
from whyproof.measures.trends import Trends
from whyproof.model.arrays import Floats
from whyproof.model.decision.rule import Goal
from whyproof.model.domain import Choices, Values
from whyproof.model.features import MISSING, NumericFeature
from whyproof.model.floats import FLOAT64_MAX, as_fraction
from whyproof.model.linear.grid import Grid, Grids
from whyproof.model.linear.intervals import Intervals, OnIntervals
from whyproof.model.linear.slopes import SlopedModel, sloped_features
from whyproof.model.rows import Rows
from whyproof.reasons.recourse.columns import ABSENT, Allowed, Column, Lever, single_spans
from whyproof.reasons.recourse.relations import Pair, Relations, RowRelations
from whyproof.reasons.recourse.search import Change, Problem, RecourseSearch
from whyproof.reasons.recourse.steps import has_every_value, steps_of
from whyproof.reasons.row_query import RowQuery, Scope
from whyproof.results.answers import Deferred, outcome_text
from whyproof.results.recourse import AgainstTrend, Option, Options, Pairs
from whyproof.runtime.deadline import Deadline
from whyproof.settings import Settings

NOT_BETWEEN_STEPS = (
    "no change in round steps of the numbers alters the prediction, but one between the steps is "
    "not ruled out, as under order, linked, a target among several classes, or members that "
    "disagree on a weight; list the numbers' values in the domain, or allow more."
)


class Adviser:
    """Recourse for one model, on the explainer's data."""

    def __init__(self, settings: Settings, reasoner: Reasoner) -> None:
        self.settings, self.reasoner = settings, reasoner
        self._steps: dict[int, Floats] = {}

    def request(self, **arguments: Any) -> Request:
        """The arguments of `Explainer.recourse`, once all that no row could mend is refused."""
        self.settings.structure("recourse")
        _ = self.reasoner.model, self.relations
        return read_request(self.settings, **arguments)

    def recourse(self, row: Any, request: Request) -> Options:
        """See `Explainer.recourse`."""
        return _RowAdviser(self, self.reasoner.model.layout.row(row).copy(), request).options()

    @cached_property
    def relations(self) -> Relations:
        """The columns of the data, and what they have in common."""
        if (data := self.settings.data) is None:
            raise WhyproofError(
                "recourse measures distances on other rows; give the Explainer training rows as "
                "data (on the command line, --train)."
            )
        is_dropped = self.reasoner.model.is_dropped  # a move would give its values in data away
        columns = (Column(each, data.columns, at) for at, each in enumerate(self.settings.domain))
        return Relations([None if is_dropped[each.position] else each for each in columns])

    def against_trend(
        self, request: Request, rising: dict[int, bool], old: Any, new: Any
    ) -> AgainstTrend:
        """Which numbers go the wrong way, by the data, for a change between these predictions."""
        model, wrong = self.reasoner.model, []
        with suppress(WhyproofError):  # data of which the model can predict no row shows no trend
            signs = {at: self._trends.towards(at, old, new) for at in rising}
            wrong = [at for at, rises in rising.items() if signs[at] == (-1 if rises else 1)]
        outcome = outcome_text(self.settings.class_name(new))
        if model.classes is None:
            outcome = f"a {'higher' if new > old else 'lower'} prediction"
        elif len(model.classes) > 2:  # the other classes have no part in the trend
            outcome += f" than in those that get {outcome_text(self.settings.class_name(old))}"
        names = model.feature_names
        one_way = frozenset(names[at] for at in (*request.up, *request.down))
        return AgainstTrend(tuple(names[at] for at in wrong), outcome, one_way)

    @cached_property
    def _trends(self) -> Trends:
        assert self.settings.data is not None
        return Trends(self.reasoner.model, self.settings.domain, self.settings.data)

    def steps(self, deadline: Deadline) -> dict[int, Floats]:
        """For each feature of a linear model that has a slope: the numbers that it can move to."""
        sloped = sloped_features(self.reasoner.model)
        for at in deadline.over(at for at in sloped if at not in self._steps):
            self._steps[at] = steps_of(self.relations.columns[at])
        return self._steps

    @cached_property
    def grids(self) -> Grids:
        """What the grids share, once all `steps` are known."""
        domain = list(self.settings.domain)
        for at, steps in self._steps.items():
            domain[at] = Choices(domain[at].feature, tuple(steps.tolist()), missing=False)
        return Grids(self.reasoner.model, tuple(domain), self.settings.tolerance)


class _RowAdviser:
    """One request about one row. `between` steps, it only tells whether any change can do."""

    def __init__(
        self, adviser: Adviser, rows: Rows, request: Request, between: bool = False
    ) -> None:
        self._adviser, self._request, self._settings = adviser, request, adviser.settings
        self._rows = rows
        self._deadline = deadline = Deadline(self._settings.time_limit)
        reasoner, self._steps = adviser.reasoner.of_row(rows), adviser.steps(deadline)
        self._model, self._columns = reasoner.model, adviser.relations.columns
        self._cells = self._model.encode(rows)[0]
        self._own = np.full(len(self._cells), ABSENT)
        self._allowed: dict[int, Allowed] = {}
        for at, column in self._columns.items():
            self._read_value(at, column, rows)
        self._points: dict[int, Floats] = {}
        self._divided: dict[int, Values] = {}
        if between:
            scope = self._scope_between(rows)
        else:
            scope = self._scope_of_steps(rows) if self._steps else reasoner.scope
        grouping = self._settings.grouping(None)
        self._subject = Subject(self._settings, self._model, scope, grouping, rows, self._cells)
        relations = RowRelations(
            adviser.relations, self._own, request.order, request.linked, deadline
        )
        tested, lever = scope.features.tolist(), cache(self._lever)
        self._problem = Problem(
            scope.prover.space, tested, lever, self._allowed, relations, request.within
        )

    def options(self) -> Options:
        """The options, or the best so far when time is up. Raises `TimeLimit` if there is none."""
        deadline, found = self._deadline, []
        search = self._search(deadline, surely=True)
        try:
            for change in islice(search.changes(), self._request.count):
                found.append(self._option(search, change, optimal=True))
        except TimeLimit:
            if (best := search.best_so_far) is not None:
                found.append(self._option(search, best, optimal=False))
            if not found:
                raise
            complete = len(found) == self._request.count
        else:
            complete = True
        if not found:
            self._confirm_none(search, deadline)
        request, relations = self._request, (self._named(search.orders), self._named(search.links))
        is_unrestricted = not (request.keep or request.up or request.down or request.limits)
        return Options(found, complete, *relations, is_unrestricted=is_unrestricted)

    def _confirm_none(self, search: RecourseSearch, deadline: Deadline) -> None:
        """Raise `Undecided` if a rounding margin or a linear model's steps may hide a change."""
        if self._subject.scope.prover.model.decision.has_margin:
            search = self._search(deadline, surely=False)
            if next(search.changes(), None) is not None:
                raise Undecided(NO_SURE_EXAMPLE)
        beats_several = self._request.target is not None and len(self._model.classes or ()) > 2
        steps = self._steps.items()
        is_listed = all(has_every_value(self._columns[at], each) for at, each in steps)
        shared = self._adviser.reasoner.between if self._steps else None
        if isinstance(shared, SharedIntervals) and shared.has_conflicts and not is_listed:
            other = _RowAdviser(self._adviser, self._rows, self._request, between=True)
            unrelated = other._problem.relations._replace(order=[], linked=[])
            other._problem = other._problem._replace(relations=unrelated)
            if next(other._search(deadline, surely=False).changes(), None) is not None:
                raise Undecided(NOT_BETWEEN_STEPS)
        elif (search.orders or search.links or beats_several) and not is_listed:
            unrelated = self._problem.relations._replace(order=[], linked=[])
            problem = self._problem._replace(relations=unrelated)
            relaxed = RecourseSearch(problem, self._row_query(deadline).query, deadline)
            if next(relaxed.changes(), None) is not None:
                raise Undecided(NOT_BETWEEN_STEPS)

    def _search(self, deadline: Deadline, surely: bool) -> RecourseSearch:
        row_query = self._row_query(deadline)
        prover, target = row_query.scope.prover, self._request.target
        goal = prover.goal_against(row_query.decision_value, self._settings.tolerance)
        if target == "lower":
            goal = Goal(goal.low, math.inf, inside=False)
        elif target == "higher":
            goal = Goal(goal.high, math.inf, inside=True)
        elif isinstance(target, int):
            if (self._model.classes or ())[target] == self._subject.prediction:
                name = self._settings.class_name(self._subject.prediction)
                raise WhyproofError(
                    f"target {name!r} is the row's prediction already; name another class."
                )
            goal = prover.model.decision.class_goal(target, inside=True)
        return RecourseSearch(self._problem, prover.query(goal, row_query.row, surely), deadline)

    def _row_query(self, deadline: Deadline) -> RowQuery:
        scope = self._subject.scope
        return RowQuery(scope, self._cells[scope.features], deadline)

    def _read_value(self, at: int, column: Column, rows: Rows) -> None:
        """Note a feature's key in the row, and where it may go from there."""
        request, cell = self._request, self._cells[at]
        is_fixed = at in request.keep
        if cell != MISSING:
            own = float(rows.columns[at][0] if column.is_number else cell)
            if own in column.codes:
                is_fixed = True
            elif math.isfinite(own):
                self._own[at] = own
        own, is_limited = float(self._own[at]), at in request.limits
        is_directed = at in request.up or at in request.down
        if is_fixed or (own == ABSENT and (is_limited or is_directed)):
            self._allowed[at] = Allowed(among=frozenset([own]))
        elif is_limited or is_directed:
            low, high = _either_way(rows.columns[at][0], request.limits.get(at, math.inf))
            low, high = min(low, own), max(high, own)
            self._allowed[at] = Allowed(
                own if at in request.up else low, own if at in request.down else high
            )

    def _scope_of_steps(self, rows: Rows) -> Scope:
        """That of the row's grid, to whose steps the ends of the row's limits are added."""
        if isinstance(self._model, SlopedModel):
            return self._scope_of_members(self._model, rows)
        grids = self._adviser.grids
        limited = ((slope, at) for slope, at in enumerate(grids.sloped) if at in self._allowed)
        grid = Grid(grids, rows, {slope: self._limits(at).tolist() for slope, at in limited})
        self._cells, self._points = grid.cells, dict(zip(grids.sloped, grid.points, strict=True))
        return Scope.of(grid.model, grid.domain, self._settings.tolerance)

    def _scope_of_members(self, model: SlopedModel, rows: Rows) -> Scope:
        """The same for a combination, with an interval for each step."""
        domain, own = list(self._settings.domain), model.slopes.numbers(model.features, rows)[:, 0]
        for at, steps in self._steps.items():
            feature = cast(NumericFeature, domain[at].feature)
            numbers = np.unique(feature.unambiguous(np.append(steps, self._limits(at))))
            domain[at] = Choices(feature, tuple(numbers.tolist()), missing=False)
        intervals = Intervals(tuple(domain), model.slopes.sloped, own=own)
        self._cells[intervals.sloped] = intervals.cells_at(own)
        self._points = dict(
            zip(self._steps, np.split(intervals.least, intervals.firsts[1:]), strict=True)
        )
        on_steps = OnIntervals(model, intervals).at_least_ends()
        return Scope.of(on_steps, intervals.domain, self._settings.tolerance)

    def _scope_between(self, rows: Rows) -> Scope:
        """That of a combination's intervals, which end where the data and the row's limits do."""
        shared, cuts = cast(SharedIntervals, self._adviser.reasoner.between), {}
        for place, (at, steps) in zip(
            shared.model.slopes.sloped.tolist(), self._steps.items(), strict=True
        ):
            ends = np.concatenate([steps[:1], steps[-1:], self._limits(at)])
            cuts[place] = np.append(ends, np.nextafter(ends, -np.inf))
        intervals = shared.of_row(rows).with_cuts(cuts)
        self._cells[list(self._steps)] = intervals.cells_at(cast(Floats, intervals.own))
        self._divided = dict(zip(self._steps, (intervals.domain[at] for at in cuts), strict=True))
        return scope_of(shared, intervals, self._settings.tolerance)

    def _limits(self, at: int) -> Floats:
        """The ends of the row's limits on a number, where a move can lead to them."""
        column, (low, high, _) = self._columns[at], self._allowed.get(at, Allowed())
        ends = np.array([np.ceil(low), np.floor(high)] if column.is_whole else [low, high])
        ends = ends[np.isfinite(ends)]
        return np.asarray(ends[column.spans.holding(ends)[0]])

    def _lever(self, at: int) -> Lever:
        column, own = self._columns[at], float(self._own[at])
        column = replace(column, values=self._divided[at]) if at in self._divided else column
        spans, count = column.spans, column.values.feature.cell_count
        if (points := self._points.get(at)) is not None:
            (held,) = np.nonzero(spans.holding(points[1:])[0] & (points[1:] != own))
            spans, count = single_spans(points[1 + held], 1 + held), len(points)
        cost = self._request.costs.get(at, 1.0)
        return Lever(column, spans, own, int(self._cells[at]), count, cost, self._request.distance)

    def _option(self, search: RecourseSearch, change: Change, optimal: bool) -> Option:
        subject = self._subject
        if not subject.is_decided(change.point):
            raise Undecided(NO_SURE_EXAMPLE)
        values = {at: self._columns[at].value_of(key) for at, key in change.keys.items()}
        example = subject.example_at(change.point, values)
        rising = {
            at: key > self._own[at]
            for at, key in change.keys.items()
            if self._own[at] != ABSENT and not self._columns[at].is_category
        }
        move = self._request, rising, subject.prediction, example.prediction
        return Option(
            self._settings.statement,
            tuple(self._model.feature_names[at] for at in values),
            example.prediction,
            *(change.distance, optimal, self._named(search.orders), self._named(search.links)),
            _against_trend=Deferred(partial(self._adviser.against_trend, *move)),
            **subject.change_fields(example),
        )

    def _named(self, pairs: Iterable[Pair]) -> Pairs:
        names = self._model.feature_names
        return tuple((names[a], names[b]) for a, b in sorted(pairs))


def _either_way(own: Any, limit: float) -> tuple[float, float]:
    """The numbers that are `limit` from the row's, as decimals: 0.7 and 0.1 give 0.8."""
    if limit > FLOAT64_MAX / 2 or abs(float(own)) > FLOAT64_MAX / 2:
        return float(own) - limit, float(own) + limit
    middle, reach = as_fraction(own), as_fraction(limit)
    return float(middle - reach), float(middle + reach)

"""The strategy for several classes, each of which has a calibrator of its own.

Every witness has a winner, which beats each other class. So a goal is covered by *contests*: one of
each wanted class against one loser, the class of the point that the search starts from.

- Where a response depends on its own sum alone, a contest is a total of two terms, the winner's
  curve less the loser's. It is searched as in `combination`.
- Behind a softmax it is a region of `model.decision.leads`, which is divided where a point passes
  it and is no witness.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from whyproof.model.arrays import Cells, Floats
from whyproof.model.decision.class_calibration import MERGED, CalibratedClasses, ClassRule
from whyproof.model.decision.curves import Curve
from whyproof.model.decision.demands import Term, TotalOfTerms
from whyproof.model.decision.leads import Leads
from whyproof.model.decision.links import Link
from whyproof.model.decision.quantities import Mapped, Sum
from whyproof.model.decision.regions import Region, Regions
from whyproof.model.decision.rule import DecisionRule, Goal
from whyproof.model.model import Model
from whyproof.prover.box import Space
from whyproof.prover.combination import Combination, CombinationQuery
from whyproof.prover.ensemble import EnsembleQuery, Relaxation
from whyproof.prover.replay import Replay


class _WinnersRegions(Regions):
    """Any change of a sum might count."""

    is_monotone = is_linear = False

    def may_reach(self, goal: Goal, region: Region, lows: Floats, highs: Floats) -> bool:
        """False if the region's winner wins at no sums from `lows` to `highs`."""
        winners = cast(ClassRule, self._rule).winners(lows[None], highs[None])
        return bool(winners[0, region.winner])


class Contests(Combination, ABC):
    """What all queries about a `ClassRule` share."""

    def __init__(self, model: Model, space: Space) -> None:
        super().__init__(model, space)
        self.regions = _WinnersRegions(model.decision, self.rounding.magnitudes.max())
        self._contests: dict[tuple[int, int], Relaxation] = {}

    def query(self, replay: Replay, near: Cells) -> EnsembleQuery:
        """The class that is nearest to winning comes first."""
        probabilities = self.model.decision.linked(replay.sums(near)[None])[0]
        ranked = np.argsort(-probabilities, kind="stable").tolist()
        winners = [k for k in ranked if replay.goal.accepts(k)]
        loser = next(k for k in ranked if k not in winners)
        return self._query_type(self, replay, near, [self.contest(k, loser) for k in winners])

    def contest(self, winner: int, loser: int) -> Relaxation:
        """What every point meets at which the winner wins."""
        if (winner, loser) not in self._contests:
            self._contests[winner, loser] = self._contest(winner, loser)
        return self._contests[winner, loser]

    def relax(self, region: Region, multipliers: Floats, is_lasting: bool) -> Relaxation:
        """A floor is only the least that may do, so a climb goes on to the top."""
        found = super().relax(region, multipliers, is_lasting)
        return found._replace(objective=found.objective._replace(enough=1 << 60))

    @property
    def _query_type(self) -> type[CombinationQuery]:
        return CombinationQuery

    @abstractmethod
    def _contest(self, winner: int, loser: int) -> Relaxation: ...


class ClassContests(Contests):
    """The contests of one calibrated model."""

    def __init__(self, model: Model, space: Space) -> None:
        super().__init__(model, space)
        self.classes = cast(CalibratedClasses, model.decision)
        largest = self.rounding.magnitudes.max()
        self.leads = [Leads(self.classes, k, largest) for k in range(len(self.classes.curves))]

    @property
    def _query_type(self) -> type[CombinationQuery]:
        return ContestQuery

    def _contest(self, winner: int, loser: int) -> Relaxation:
        if self.classes.link == Link.SOFTMAX:
            region = self.leads[winner].region(loser)
            return self.relax(region, np.eye(1, len(region.floors))[0], is_lasting=True)
        terms = [self._term(winner, 1.0), self._term(loser, -1.0)]
        found = self._relaxation(TotalOfTerms(terms, -2 * MERGED * (winner < loser)))
        return found._replace(region=found.region._replace(winner=winner, losers=(loser,)))

    def _term(self, position: int, weight: float) -> Term:
        rule = self.classes
        own = replace(rule, bias=float(rule.arrays.bias[position]))
        response = Mapped(Sum(position, rule.sum_error), Curve(partial(_response, own)))
        value = Mapped(response, rule.curves[position])
        return Term(value, weight, weight * cast(Floats, value.direction(len(rule.start))))


class ContestQuery(CombinationQuery):
    """A box holds no witness when no wanted class wins its contest in it."""

    def _divided(self, relaxation: Relaxation, point: Cells) -> list[Relaxation]:
        """Behind a softmax: regions without a point that the one so far holds."""
        contests, region = cast(ClassContests, self._ensemble), relaxation.region
        sums = self.replay.sums(point)
        if relaxation.objective.tables is not None or region.shortfalls(sums).max() >= 0:
            return []
        parts = []
        for part in contests.leads[cast(int, region.winner)].divided(region, sums):
            multipliers = relaxation.multipliers.copy()
            multipliers[part.shortfalls(sums).argmax()] += 1
            multipliers /= np.gcd.reduce(multipliers.astype(np.int64))
            parts.append(contests.relax(part, multipliers, is_lasting=multipliers.sum() <= 2))
        return parts

    def _reweighted(self, relaxation: Relaxation, point: Cells) -> Relaxation | None:
        """Where a third class has won the point, the contest is held against that one."""
        if relaxation.objective.tables is None:
            return EnsembleQuery._reweighted(self, relaxation, point)
        _, _, winner, losers = relaxation.region
        if (actual := int(self.replay.decision_value(point))) not in (winner, *losers):
            return cast(ClassContests, self._ensemble).contest(cast(int, winner), actual)
        return super()._reweighted(relaxation, point)


def _response(rule: DecisionRule, sums: Floats) -> Floats:
    return rule.raw(sums).astype(rule.precision)

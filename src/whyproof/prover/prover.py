"""The prover of one model, and the one place where its strategy is chosen."""

import math
from dataclasses import replace

import numpy as np

from whyproof.model.arrays import Cells
from whyproof.model.decision.class_calibration import CalibratedClasses
from whyproof.model.decision.class_folds import CalibratedFolds
from whyproof.model.decision.combined import is_general
from whyproof.model.decision.margin import with_margin
from whyproof.model.decision.rule import Criterion, DecisionRule, Goal
from whyproof.model.model import Model
from whyproof.prover.box import Space
from whyproof.prover.class_contests import ClassContests
from whyproof.prover.combination import Combination, CombinedReplay
from whyproof.prover.ensemble import Ensemble
from whyproof.prover.fold_contests import FoldContests
from whyproof.prover.query import Query, Strategy
from whyproof.prover.replay import Replay
from whyproof.prover.single_graph import SingleGraph

_ANY = Goal(-math.inf, math.inf, inside=True)


class Prover:
    """What all queries about one model share. Any number of threads may use it."""

    def __init__(self, model: Model) -> None:
        self.model, self.space = model, Space(model)
        self._strategy = self._strategy_for(model)
        #: Under a margin, a maximum needs a rule of its own for each goal.
        self._handicapped: dict[tuple[Goal, bool], Strategy] = {}

    def query(self, goal: Goal, near: Cells | None = None, surely: bool = False) -> Query:
        """Queries for one goal. Witnesses are sought `near` a point first, if one is given.

        Where the decision rule has a margin, a witness may reach the goal, or `surely` does.
        """
        start = np.array([1] * len(self.model.features) if near is None else near, np.int32)
        goal = Goal(float(goal.low), float(goal.high), bool(goal.inside))
        strategy, (rule, replay) = self._strategy, self._replay(goal, surely, start)
        if rule is not self.model.decision:
            if (goal, surely) not in self._handicapped:
                model = replace(self.model, decision=rule)
                self._handicapped[goal, surely] = self._strategy_for(model)
            strategy = self._handicapped[goal, surely]
        return strategy.query(replay, start)

    def is_decided(self, point: Cells, tolerance: float | None) -> bool:
        """Whether the source gives a point our prediction, in whatever order it adds."""
        if not self.model.decision.has_margin:
            return True
        against = self.goal_against(self.decision_value(point), tolerance)
        return not self._replay(against, False, point)[1].is_witness(point)

    def decision_value(self, point: Cells) -> float:
        """A point's decision value."""
        if is_general(self.model.decision):
            return CombinedReplay(self.space, self.model, _ANY, False).decision_value(point)
        return Replay(self.space, self.model.decision.arrays, _ANY).decision_value(point)

    def goal_against(self, value: float, tolerance: float | None) -> Goal:
        """Any prediction but that of a decision value, or for a regressor beyond `tolerance`."""
        rule = self.model.decision
        if rule.criterion is Criterion.REGRESSION:
            return rule.tolerance_goal(value, tolerance or 0.0)
        return rule.class_goal(rule.class_at(value), inside=False)

    def _replay(self, goal: Goal, surely: bool, own: Cells) -> tuple[DecisionRule, Replay]:
        """The rule under any margin, and what tells the witnesses for the row `own`."""
        if is_general(self.model.decision):
            replay = CombinedReplay(self.space, self.model, goal, surely)
            return self.model.decision, replay.measured_from(own)
        rule, goal = with_margin(self.model.decision, goal, surely)
        return rule, Replay(self.space, rule.arrays, goal)

    def _strategy_for(self, model: Model) -> Strategy:
        if isinstance(model.decision, CalibratedClasses):
            return ClassContests(model, self.space)
        if isinstance(model.decision, CalibratedFolds):
            return FoldContests(model, self.space)
        if is_general(model.decision):
            return Combination(model, self.space)
        kind = SingleGraph if len(model.graphs.output) == 1 else Ensemble
        return kind(model, self.space)

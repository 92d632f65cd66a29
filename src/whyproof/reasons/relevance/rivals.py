"""The ways in which an ensemble's prediction can change, each with its guesses and refutations."""

import numpy as np

from whyproof.model.arrays import Cells
from whyproof.prover.hill_climbing import HillClimber, make_climber, place
from whyproof.reasons.evidence import Evidence
from whyproof.reasons.feature_sets import Mask
from whyproof.reasons.relevance.cell_gains import index_tests
from whyproof.reasons.relevance.dominance import Dominance, Settle
from whyproof.reasons.relevance.pivots import Guess, PivotSearch

#: Trees and cells that a random walk may visit, roughly, between two looks at the clock.
WORK_PER_WALK = 1_000_000
#: How many of those count as a unit of work.
VISITS_PER_WORK = 300
#: Nodes of indexed trees that are kept for later rows, at most.
KEPT_NODES = 4_000_000


class Rivals:
    """One of the prover's objectives per rival class, or per side of a regressor's tolerance."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._query = evidence, evidence.query
        self._objectives, self._current = evidence.query.query.objectives(), 0
        self._box = self._query.box(evidence.bools(evidence.everything))
        self._walks: dict[int, PivotSearch] = {}
        self._tests: dict[int, Dominance] = {}

    @property
    def count(self) -> int:
        """How many there are."""
        return len(self._objectives)

    def guess(self, aim: int, wanted: Mask, usable: Mask, steps: int) -> Guess | None:
        """A set that seems not to flip, with a witness for each of some `wanted` pivots."""
        query, rival = self._query, self._current
        if rival >= len(self._objectives):
            return None
        objective, scores = self._objectives[rival]
        if rival not in self._walks:
            self._walks[rival] = PivotSearch(self._evidence, self._climber(rival), objective)
        walk = self._walks[rival]
        work_per_step = len(query.row) * len(scores.roots) + 64 * len(self._box.words)
        most = 1 + WORK_PER_WALK // work_per_step
        for done in range(0, steps, most):
            query.deadline.check()
            query.deadline.spend(min(most, steps - done) * work_per_step // VISITS_PER_WORK)
            if (guess := walk.guess(aim, wanted, usable, min(most, steps - done))) is not None:
                if points := {k: p for k, p in guess.points.items() if query.is_witness(p)}:
                    return Guess(guess.free, points)
                walk.demand(objective.margin)
        self._current = (rival + 1) % len(self._objectives)
        return None

    def turn_to(self, witness: Cells) -> None:
        """Guess next for the rival that this witness brings ahead."""
        if len(self._objectives) > 1:
            leads = [
                (self._climber(rival, witness).total[0] - objective.threshold)
                * objective.scale.unit
                for rival, (objective, _) in enumerate(self._objectives)
            ]
            self._current = int(np.argmax(leads))

    def refute(self, candidate: int, usable: Mask, until: int, settle: Settle) -> bool:
        """As `Dominance.refute`, for all rivals together."""
        if not self._query.query.is_linear:
            return False
        for rival in range(len(self._objectives)):
            if rival not in self._tests:
                self._query.deadline.check()
                self._tests[rival] = self._dominance(rival)
            if not self._tests[rival].refute(candidate, usable, until, settle):
                return False
        return True

    def _dominance(self, rival: int) -> Dominance:
        (objective, scores), indexes = self._objectives[rival], self._query.scope.indexes
        key = objective.scale.weights.tobytes()
        if (tests := indexes.get(key)) is None:
            tests = index_tests(self._box.space.traced, scores, objective)
            if len(indexes) * len(scores.best) > KEPT_NODES:
                indexes.clear()
            indexes[key] = tests
        return Dominance(self._evidence, self._climber(rival), objective, tests)

    def _climber(self, rival: int, point: Cells | None = None) -> HillClimber:
        """A climber at a point, by default the row."""
        space, start = self._box.space, self._query.row if point is None else point
        climber = make_climber(space, self._objectives[rival][1])
        place(space.traced, climber, self._box.words, start)
        return climber

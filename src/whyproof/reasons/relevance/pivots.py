"""Guesses of sets that do not flip a prediction, but do with one more feature: the pivot.

Such a set proves its pivot relevant. A seeded random walk frees and fixes features so as to stay
just short of flipping, and prefers sets in which the pivot's gain is a large share of what is
lacking. It estimates what the free features can gain with the prover's hill climber, so a guess can
be wrong, and the prover judges each one.

The members of a group are freed and fixed together, and a group is a pivot if one member is.
"""

from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells, Ints, Longs
from whyproof.prover.box import NONE, TracedGraphs, has
from whyproof.prover.hill_climbing import HillClimber, best_cell, climb, move
from whyproof.prover.rounding import Objective
from whyproof.reasons.evidence import Evidence
from whyproof.reasons.feature_sets import Mask
from whyproof.runtime.jit import entry_point, int64, subroutine

#: Tries per free feature to shake the point off a local maximum before it is offered.
SHAKES = 2

#: The entries of a walker's `numbers`: the score that flips, the score before the step, the seed.
_FLIPS, _BEFORE, _SEED = range(3)


class _Walker(NamedTuple):
    """A climber whose movable features are the free ones, and what it takes to step back.

    `candidates` lists the candidates' features, and `mates` leads from each member of a group to
    the next, in a ring. `saved` holds each feature's cell before the step, and whether it was free.
    """

    climber: HillClimber
    candidates: Ints
    mates: Ints
    row: Cells
    saved: Longs
    numbers: Longs


class Guess(NamedTuple):
    """A set that seems not to flip, and a point that seems to for each of some pivots."""

    free: Mask
    points: dict[int, Cells]


class PivotSearch:
    """Guesses for one objective. The `climber` stands at the row, and becomes this search's own."""

    def __init__(self, evidence: Evidence, climber: HillClimber, objective: Objective) -> None:
        self._evidence, row = evidence, evidence.query.row
        climber.movable[:] = False
        flips = max(objective.likely, climber.total[0] + objective.margin // 2)
        saved, numbers = np.zeros((len(row), 2), np.int64), np.array([flips, 0, 1], np.int64)
        scope, mates = evidence.query.scope, np.arange(len(row), dtype=np.int32)
        features = scope.members(evidence.features)
        self._pivots = evidence.candidate_of_features[features]
        if scope.groups is not None:
            following = np.arange(1, len(features) + 1)
            is_last = np.diff(self._pivots, append=-1) != 0
            following[is_last] = self._pivots.searchsorted(self._pivots[is_last])
            mates[features] = features[following]
        self._walker = _Walker(climber, features, mates, row, saved, numbers)

    def demand(self, more: int) -> None:
        """Raise the score that flips, after a guess has shown it too low, as at a tie."""
        self._walker.numbers[_FLIPS] += more

    def guess(self, aim: int, wanted: Mask, usable: Mask, steps: int) -> Guess | None:
        """Walk on among the `usable` candidates, for the pivot `aim` or any other `wanted` one."""
        evidence, climber = self._evidence, self._walker.climber
        features, per_feature = self._walker.candidates, evidence.query.scope.per_feature
        masks = (
            per_feature(evidence.bools(wanted)),
            per_feature(evidence.bools(usable & ~(1 << aim))),
        )
        cells, traced = np.empty(len(features), np.int64), evidence.query.domain.space.traced
        member = int(features[self._pivots.searchsorted(aim)])
        if not _walk(traced, self._walker, *masks, member, steps, cells):
            return None
        points = {}
        for at in np.flatnonzero(cells != NONE).tolist():
            point = points[int(self._pivots[at])] = climber.point.copy()
            point[features[at]] = cells[at]
        return Guess(evidence.mask(evidence.query.scope.per_unit(climber.movable)), points)


@entry_point
def _walk(
    traced: TracedGraphs,
    walker: _Walker,
    wanted: Bools,
    usable: Bools,
    aim: int,
    steps: int,
    cells: Longs,
) -> bool:
    """Whether a guess was found. Then `cells` holds each feature's flipping cell, or `NONE`."""
    free, share = walker.climber.movable, 0.0
    for feature in walker.candidates:
        if free[feature] and not usable[feature]:
            _set_free(traced, walker, feature, False)
    for _ in range(steps):
        feature = _draw(walker)
        if not usable[feature]:
            continue
        _save(walker)
        if free[feature]:
            _fix(traced, walker, feature)
        else:
            _set_free(traced, walker, feature, True)
            _shake(traced, walker, feature)
        _retreat(traced, walker, feature)
        if _find_pivots(traced, walker, wanted, cells):
            _shake_all(traced, walker)
            if _lacking(walker) > 0 and _find_pivots(traced, walker, wanted, cells):
                return True
            _retreat(traced, walker, feature)
            share = 0.0
            continue
        new_share = _gain(traced, walker, aim) / (_lacking(walker) + 0.5)
        if new_share >= share * _random(walker):
            share = new_share
        else:
            _restore(traced, walker)
    return False


@subroutine
def _lacking(walker: _Walker) -> int:
    return walker.numbers[_FLIPS] - walker.climber.total[0]


@subroutine
def _find_pivots(traced: TracedGraphs, walker: _Walker, wanted: Bools, cells: Longs) -> bool:
    found = False
    for k in range(len(cells)):
        feature, cells[k] = walker.candidates[k], NONE
        if wanted[feature] and not walker.climber.movable[feature]:
            cell, gain = best_cell(traced, walker.climber, feature)
            if gain >= _lacking(walker):
                cells[k], found = cell, True
    return found


@subroutine
def _shake_all(traced: TracedGraphs, walker: _Walker) -> None:
    """Look for a better local maximum, since a guess that flips after all costs a search."""
    for _ in range(SHAKES):
        for feature in walker.candidates:
            if walker.climber.movable[feature] and _lacking(walker) > 0:
                _save(walker)
                _shake(traced, walker, feature)
                if walker.climber.total[0] < walker.numbers[_BEFORE]:
                    _restore(traced, walker)


@subroutine
def _shake(traced: TracedGraphs, walker: _Walker, feature: int) -> None:
    """Put a feature in a random cell, and let the others answer before it may move again."""
    climber, axis = walker.climber, traced.axes[feature]
    cell = int(_random(walker) * axis.cells)
    if _random(walker) < 0.5 or not has(climber.box, axis.word, cell):
        cell = best_cell(traced, climber, feature)[0]
    move(traced, climber, feature, cell)
    climb(traced, climber, feature + 1, walker.numbers[_FLIPS])


@subroutine
def _retreat(traced: TracedGraphs, walker: _Walker, newest: int) -> None:
    """Fix random features, preferably not the newest, until the point no longer flips."""
    for _ in range(8 * len(walker.candidates)):
        if _lacking(walker) > 0:
            break
        feature = _draw(walker)
        if walker.climber.movable[feature] and (feature != newest or _random(walker) < 0.25):
            _fix(traced, walker, feature)


@subroutine
def _fix(traced: TracedGraphs, walker: _Walker, feature: int) -> None:
    _set_free(traced, walker, feature, False)
    climb(traced, walker.climber, feature, walker.numbers[_FLIPS])


@subroutine
def _set_free(traced: TracedGraphs, walker: _Walker, feature: int, is_free: bool) -> None:
    """Free a fixed feature, or fix a free one, together with its mates."""
    while walker.climber.movable[feature] != is_free:
        walker.climber.movable[feature] = is_free
        move(traced, walker.climber, feature, walker.row[feature])
        feature = int64(walker.mates[feature])


@subroutine
def _gain(traced: TracedGraphs, walker: _Walker, feature: int) -> int:
    """The most that a feature or one of its mates gains by moving alone."""
    most, mate = best_cell(traced, walker.climber, feature)[1], int64(walker.mates[feature])
    while mate != feature:
        most, mate = (
            max(most, best_cell(traced, walker.climber, mate)[1]),
            int64(walker.mates[mate]),
        )
    return most


@subroutine
def _save(walker: _Walker) -> None:
    walker.numbers[_BEFORE] = walker.climber.total[0]
    for feature in walker.candidates:
        walker.saved[feature, 0] = walker.climber.point[feature]
        walker.saved[feature, 1] = walker.climber.movable[feature]


@subroutine
def _restore(traced: TracedGraphs, walker: _Walker) -> None:
    for feature in walker.candidates:
        walker.climber.movable[feature] = walker.saved[feature, 1]
        move(traced, walker.climber, feature, walker.saved[feature, 0])


@subroutine
def _draw(walker: _Walker) -> int:
    return walker.candidates[int(_random(walker) * len(walker.candidates))]


@subroutine
def _random(walker: _Walker) -> float:
    """A pseudo-random number between 0 and 1, by the minimal standard generator."""
    walker.numbers[_SEED] = walker.numbers[_SEED] * 48271 % 2147483647
    return walker.numbers[_SEED] / 2147483647

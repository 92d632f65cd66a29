"""Guesses of sets that do not flip a prediction, but do with one more feature: the pivot.

A seeded random walk frees and fixes features so as to stay just short of flipping, and prefers
sets in which the pivot's gain is a large share of what is lacking. The oracle judges the guesses.
"""

from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.reasons.evidence import Evidence
from whyproof.reasons.family import Mask, members, to_bools, to_mask
from whyproof.reasons.relevance.climber import Climber, best_cell, climb, move
from whyproof.runtime.jit import entry_point, subroutine

#: Tries per free feature to shake the point off a local maximum before it is offered.
SHAKES = 2


class _Walker(NamedTuple):
    """A climber with its free candidates, and what is needed to take a step back."""

    climber: Climber
    row: Cells
    free: Bools
    #: Per candidate: its cell before the step, and whether it was free.
    saved: Longs
    #: What the point lacks to flip, and the same before the step.
    lacking: Floats
    random: Longs


class Guess(NamedTuple):
    """A set that seems not to flip, and a point that seems to for each of some pivots."""

    free: Mask
    points: dict[int, Cells]


class PivotSearch:
    """Guesses for one goal, which the climber reaches by gaining `need` over the row."""

    def __init__(self, evidence: Evidence, climber: Climber, need: float) -> None:
        self._evidence, count, row = evidence, evidence.count, evidence.question.row
        free, saved = np.zeros(count, dtype=np.bool_), np.zeros((count, 2), dtype=np.int64)
        lacking, seed = np.full(2, need), np.ones(1, dtype=np.int64)
        self._walker = _Walker(climber, row, free, saved, lacking, seed)
        self._cells = np.zeros(count, dtype=np.int64)
        with evidence.question.deadline.paused():  # the first call compiles
            _walk(self._walker, free, free, 0, 0, self._cells)

    def demand(self, more: float) -> None:
        """Raise the need, after a guess has shown it too low, as where a tie does not flip."""
        self._walker.lacking[0] += more

    def guess(self, aim: int, wanted: Mask, usable: Mask, steps: int) -> Guess | None:
        """Walk on among the `usable` candidates, for the pivot `aim` or any other `wanted` one."""
        evidence, walker = self._evidence, self._walker
        masks = to_bools(wanted, evidence.count), to_bools(usable & ~(1 << aim), evidence.count)
        if not _walk(walker, *masks, aim, steps, self._cells):
            return None
        points = {}
        for pivot in members(to_mask(self._cells >= 0)):
            points[pivot] = walker.climber.point.copy()
            points[pivot][evidence.features[pivot]] = self._cells[pivot]
        return Guess(to_mask(walker.free), points)


@entry_point
def _walk(
    walker: _Walker, wanted: Bools, usable: Bools, aim: int, steps: int, cells: Longs
) -> bool:
    """Whether a guess was found. Then `cells` holds the flipping cell of each pivot, or -1."""
    free, lacking, share = walker.free, walker.lacking, 0.0
    for k in range(len(free)):
        if free[k] and not usable[k]:
            _fix(walker, k)
    for _ in range(steps):
        k = int(_random(walker) * len(free))
        if not usable[k]:
            continue
        _save(walker)
        if free[k]:
            _fix(walker, k)
            lacking[0] -= climb(walker.climber, free, k, lacking[0])
        else:
            free[k] = True
            _shake(walker, k)
        _retreat(walker, k)
        if _find_pivots(walker, wanted, cells):
            _shake_all(walker)
            if lacking[0] > 0 and _find_pivots(walker, wanted, cells):
                return True
            _retreat(walker, k)
            share = 0.0
            continue
        new_share = best_cell(walker.climber, aim)[1] / lacking[0]
        if new_share >= share * _random(walker):
            share = new_share
        else:
            _restore(walker)
    return False


@subroutine
def _find_pivots(walker: _Walker, wanted: Bools, cells: Longs) -> bool:
    found = False
    for k in range(len(cells)):
        cells[k] = -1
        if wanted[k] and not walker.free[k]:
            cell, gain = best_cell(walker.climber, k)
            if gain >= walker.lacking[0]:
                cells[k], found = cell, True
    return found


@subroutine
def _shake_all(walker: _Walker) -> None:
    """Look for a better local maximum, since a guess that flips after all costs a search."""
    for turn in range(SHAKES * len(walker.free)):
        if walker.free[turn % len(walker.free)] and walker.lacking[0] > 0:
            _save(walker)
            _shake(walker, turn % len(walker.free))
            if walker.lacking[0] > walker.lacking[1]:
                _restore(walker)


@subroutine
def _shake(walker: _Walker, k: int) -> None:
    """Put a candidate in a random cell, and let the others answer before it may move again."""
    climber, lacking = walker.climber, walker.lacking
    cell = int(_random(walker) * (climber.starts[k + 1] - climber.starts[k]))
    if _random(walker) < 0.5 or not climber.allowed[climber.starts[k] + cell]:
        cell = best_cell(climber, k)[0]
    lacking[0] -= move(climber, climber.features[k] + 0, cell)
    lacking[0] -= climb(climber, walker.free, k + 1, lacking[0])


@subroutine
def _retreat(walker: _Walker, newest: int) -> None:
    """Fix random candidates, preferably not the newest, until the point no longer flips."""
    free, lacking = walker.free, walker.lacking
    for _ in range(8 * len(free)):
        k = int(_random(walker) * len(free))
        if lacking[0] > 0:
            break
        if free[k] and (k != newest or _random(walker) < 0.25):
            _fix(walker, k)
            lacking[0] -= climb(walker.climber, free, k, lacking[0])


@subroutine
def _fix(walker: _Walker, k: int) -> None:
    feature = walker.climber.features[k] + 0
    walker.free[k] = False
    walker.lacking[0] -= move(walker.climber, feature, walker.row[feature] + 0)


@subroutine
def _save(walker: _Walker) -> None:
    walker.lacking[1] = walker.lacking[0]
    for k in range(len(walker.free)):
        walker.saved[k, 0] = walker.climber.point[walker.climber.features[k]]
        walker.saved[k, 1] = walker.free[k]


@subroutine
def _restore(walker: _Walker) -> None:
    walker.lacking[0] = walker.lacking[1]
    for k in range(len(walker.free)):
        feature, walker.free[k] = walker.climber.features[k] + 0, walker.saved[k, 1]
        if walker.climber.point[feature] != walker.saved[k, 0]:
            move(walker.climber, feature, walker.saved[k, 0])


@subroutine
def _random(walker: _Walker) -> float:
    """A pseudo-random number between 0 and 1, by the minimal standard generator."""
    walker.random[0] = walker.random[0] * 48271 % 2147483647
    return walker.random[0] / 2147483647

"""Proofs that a feature is in no contrast, because changing it never pays where it would count.

Take a contrast, and a witness that changes just its features. Three things hold of that point:

- Putting any changed feature back must lose score, or a smaller set would flip.
- We may assume that none would do as well in its *favourite* cell, the best one at the row, nor in
  the neighbouring cell towards its *summit*, the best number at the row. Or else we move it there,
  which cannot go on for ever.
- No other flipping set lies among its changes.

A branch and bound splits the domain until no part can hold such a point with the feature changed.
For the first two, it drops the cells that `cell_gains` shows to gain nothing. For the third, a
feature keeps the row's cell once it is all that a known flipping set lacks, and a hill climb looks
for unknown ones.

It splits to lower the bound on this feature's gain. Once the feature gains even on the row's side
of every open test, more splits would only scatter the place where it pays. Only then are the other
changed features examined, which takes far longer. A part that they do not refute *survives*, and
the caller must settle it (see `parts`), unless it is so large that more splits are needed first.

A contrast of groups holds a contrast of features that has a member of each group. So a group is
refuted when each of its members is, and the flipping sets of groups serve as they are.

It mostly looks only at the trees that test the feature, so it is quick where listing contrasts is
hopeless. It may give up, and then proves nothing, but can go on from where it stands.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Cells, Longs
from whyproof.model.features import MISSING
from whyproof.prover.box import NONE, Box, TracedGraphs, bit, has, is_free, turns_left
from whyproof.prover.hill_climbing import HillClimber, best_cell, climb, move
from whyproof.prover.replay import ReplayArrays, is_witness
from whyproof.prover.rounding import Objective
from whyproof.reasons.evidence import Evidence
from whyproof.reasons.feature_sets import Mask
from whyproof.reasons.relevance.cell_gains import (
    GainBounds,
    Tests,
    best_split,
    compare_with,
    compare_with_neighbours,
    neighbour,
)
from whyproof.runtime.jit import Records, entry_point, int64, lowest_bit, record, subroutine

#: Parts of the domain that may wait to be examined.
MOST_PARTS = 128
#: A part in which more features than this may or may not change is too large to be listed.
FEW_OPEN = 20
#: Steps between two looks at the clock, and steps that count as a unit of work.
STEPS_PER_SLICE, STEPS_PER_WORK = 500_000, 150
#: The steps that a climb counts for each tree.
STEPS_PER_CLIMB = 10

#: Says whether it is proved that no contrast with the candidate has its witness in a part.
Settle = Callable[[Box], bool]

_REFUTED, _SURVIVES, _GAVE_UP, _OTHERS_FLIP = -1, -2, -3, -4
_UNBOUNDED = 1 << 62
#: The entries of a refutation's `suspect`.
_FEATURE_AT, _JUST_REFUTED = range(2)
#: The references with which a cell is compared, the cheapest first.
_NEIGHBOUR, _ROW, _FAVOURITE = range(3)
#: Per feature: its candidate or `NONE`, its two best cells, and the `cell` that can still gain the
#: most. The `summit` is `MISSING` where cells have no neighbours.
_FEATURE = record(longs="candidate favourite summit cell")


class _Refutation(NamedTuple):
    """A stack of `parts`, each the words of a box, of which `size[0]` are in use.

    Attributes
    ----------
    climber, enough
        A point that moves the changed features, and the score at which it is worth replaying.
    least
        Scratch: the least gain of each cell of one feature.
    suspect
        The other changed feature that last refuted a part, and whether that was the latest part.
    changed, kept
        Bitsets of the candidates that differ from the row throughout a part, and that must not.
    """

    bounds: GainBounds
    climber: HillClimber
    enough: int
    replay: ReplayArrays
    row: Cells
    features: Records
    least: Longs
    parts: Longs
    size: Longs
    suspect: Longs
    changed: Longs
    kept: Longs


class Dominance:
    """The test for one objective. The `climber` stands at the row, and becomes the test's own."""

    def __init__(
        self, evidence: Evidence, climber: HillClimber, objective: Objective, tests: Tests
    ) -> None:
        query = evidence.query
        self._evidence, self._traced = evidence, query.domain.space.traced
        bounds = GainBounds.of(self._traced, tests, climber.scores, objective.margin)
        features = np.zeros(len(query.row), dtype=_FEATURE)
        features["candidate"], climber.movable[:] = evidence.candidate_of_features, False
        self._state = _Refutation(
            bounds,
            climber,
            objective.enough,
            query.query.replay.arrays,
            query.row,
            features,
            least=np.empty_like(bounds.gains),
            parts=np.empty((MOST_PARTS, len(climber.box)), dtype=np.int64),
            size=np.zeros(1, dtype=np.int64),
            suspect=np.zeros(2, dtype=np.int64),
            changed=np.zeros(evidence.count // 64 + 1, dtype=np.int64),
            kept=np.zeros(evidence.count // 64 + 1, dtype=np.int64),
        )
        _find_best_cells(self._traced, self._state)
        self._stacks: dict[int, Longs] = {}

    def refute(self, candidate: int, usable: Mask, until: int, settle: Settle) -> bool:
        """Whether no contrast holds this candidate, if that shows before `until` work is spent.

        No contrast holds any but the `usable` ones. A part that `settle` leaves open ends the turn.
        """
        evidence, state = self._evidence, self._state
        deadline, space = evidence.query.deadline, evidence.query.domain.space
        if candidate not in self._stacks:
            self._stacks[candidate] = self._first_parts(candidate)
        unusable = (evidence.everything & ~usable).to_bytes(state.kept.nbytes, "little")
        kept = np.frombuffer(bytearray(unusable), dtype=np.int64)
        while 0 < len(stack := self._stacks[candidate]) < MOST_PARTS and deadline.spent < until:
            allowed = min((until - deadline.spent) * STEPS_PER_WORK, STEPS_PER_SLICE)
            deadline.check()
            state.parts[: len(stack)], state.size[0] = stack, len(stack)
            rows = evidence.flipping.rows.view(np.int64)
            others = rows[rows[:, candidate >> 6] >> (candidate & 63) & 1 == 0]
            state.bounds.steps_left[0] = allowed
            outcome = space.direct(_search)(self._traced, state, others, kept, candidate)
            self._stacks[candidate] = stack = state.parts[: state.size[0]].copy()
            deadline.spend((allowed - int(state.bounds.steps_left[0])) // STEPS_PER_WORK)
            if outcome == _OTHERS_FLIP:
                evidence.record_pulled_back(state.climber.point)
            elif outcome == _SURVIVES:
                if not settle(Box(space, stack[-1])):
                    return False
                self._stacks[candidate] = stack[:-1]
        return not len(stack)

    def _first_parts(self, candidate: int) -> Longs:
        """For each member that can change: the part in which it is the first that does."""
        space, rest = self._evidence.query.domain.space, self._state.climber.box
        own, parts = space.around(self._state.row).words, []
        for feature in np.flatnonzero(self._state.features["candidate"] == candidate):
            is_its = space.owners == feature
            if (rest & ~own)[is_its].any():
                parts.append(np.where(is_its, rest & ~own, rest))
                rest = np.where(is_its, own, rest)
        return np.array(parts, dtype=np.int64)


@entry_point
def _find_best_cells(traced: TracedGraphs, state: _Refutation) -> None:
    climber = state.climber
    for feature in range(len(state.row)):
        own, axis = state.features[feature], traced.axes[feature]
        own.favourite = own.summit = best_cell(traced, climber, feature)[0]
        if axis.has_sets or not axis.ordered:
            own.summit = MISSING
        elif own.favourite == MISSING:
            climber.box[axis.word] ^= bit(MISSING)
            own.summit = best_cell(traced, climber, feature)[0]
            climber.box[axis.word] ^= bit(MISSING)


@entry_point
def _search(
    traced: TracedGraphs, state: _Refutation, flipping: Longs, kept: Longs, aim: int
) -> int:
    graphs, parts, size = traced.graphs, state.parts, state.size
    while size[0] > 0:
        if state.bounds.steps_left[0] <= 0 or size[0] == len(parts):
            return _GAVE_UP
        part, upper, node = parts[size[0] - 1], parts[size[0]], _REFUTED
        if _avoid_flipping(traced, state, flipping, kept, part):
            node = _examine(traced, state, part, aim)
        if node in (_SURVIVES, _OTHERS_FLIP):
            return node
        if node == _REFUTED:
            size[0] -= 1
            continue
        axis = traced.axes[graphs.feature[node]]
        own_side = turns_left(graphs, node, state.row[graphs.feature[node]])
        for word in range(len(part)):
            upper[word] = part[word]
        for cell in range(axis.cells):  # the row's side is examined first
            loser = part if turns_left(graphs, node, cell) == own_side else upper
            loser[axis.word + (cell >> 6)] &= ~bit(cell)
        size[0] += 1
    return _REFUTED


@subroutine
def _avoid_flipping(
    traced: TracedGraphs, state: _Refutation, flipping: Longs, unusable: Longs, part: Longs
) -> bool:
    """Keep the row's cell where a change would complete a flipping set. False if it cannot."""
    changed, kept = state.changed, state.kept
    for word in range(len(changed)):
        changed[word], kept[word] = 0, unusable[word]
    for feature in range(len(state.row)):
        if not has(part, traced.axes[feature].word, state.row[feature]):
            k = state.features[feature].candidate
            changed[k >> 6] |= bit(k)
    for at in range(len(flipping)):
        lacking, place = 0, 0
        for word in range(len(changed)):
            outside = flipping[at, word] & ~changed[word]
            if outside != 0:
                lacking += 1 if outside == bit(lowest_bit(outside)) else 2
                place = word
        if lacking == 0:
            return False
        if lacking == 1:
            kept[place] |= flipping[at, place] & ~changed[place]
    state.bounds.steps_left[0] -= len(flipping) // 4 + len(part)
    for feature in range(len(state.row)):
        axis, own, k = traced.axes[feature], state.row[feature], state.features[feature].candidate
        if k != NONE and has(kept, 0, k):
            if has(changed, 0, k):
                return False
            for word in range(axis.word, axis.word_end):
                part[word] = 0
            part[axis.word + (own >> 6)] = bit(own)
    return True


@subroutine
def _others_flip(traced: TracedGraphs, state: _Refutation, aim: int) -> bool:
    """Whether a climb finds a witness that changes only the part's other changed candidates."""
    climber, is_new = state.climber, False
    for feature in range(len(state.row)):
        k = state.features[feature].candidate
        is_free = k != NONE and k != aim and has(state.changed, 0, k)
        if is_free != climber.movable[feature]:
            climber.movable[feature], is_new = is_free, True
            move(traced, climber, feature, state.row[feature])
    if is_new:
        climb(traced, climber, 0, state.enough)
        state.bounds.steps_left[0] -= STEPS_PER_CLIMB * len(climber.leaves)
    is_high = climber.total[0] >= state.enough
    return is_high and is_witness(traced.graphs, state.replay, climber.point)


@subroutine
def _examine(traced: TracedGraphs, state: _Refutation, part: Longs, aim: int) -> int:
    """Drop the cells that cannot pay, and return the node to split on, or a verdict."""
    features, suspect, first = state.features, state.suspect, int64(state.suspect[_FEATURE_AT])
    # A feature that has refuted one part often refutes the larger ones below it on the stack.
    if suspect[_JUST_REFUTED] and _cannot_pay(traced, state, part, first):
        return _REFUTED
    suspect[_JUST_REFUTED] = False
    for feature in range(len(features)):
        features[feature].cell = NONE
        if features[feature].candidate == aim and _cannot_pay(traced, state, part, feature):
            return _REFUTED
    node, usual = _nearest_split(traced, state, part)
    if node != NONE and usual <= 0:
        return node
    if _others_flip(traced, state, aim):
        return _OTHERS_FLIP
    for turn in range(first, first + len(features)):
        feature = turn % len(features)
        if features[feature].candidate != aim and _cannot_pay(traced, state, part, feature):
            suspect[_FEATURE_AT], suspect[_JUST_REFUTED] = feature, True
            return _REFUTED
    if _count_open(traced, state, part) <= FEW_OPEN:
        return _SURVIVES
    node = _nearest_split(traced, state, part)[0]
    return _SURVIVES if node == NONE else node


@subroutine
def _count_open(traced: TracedGraphs, state: _Refutation, part: Longs) -> int:
    count = 0
    for feature in range(len(state.row)):
        axis = traced.axes[feature]
        count += has(part, axis.word, state.row[feature]) and is_free(axis, part)
    return count


@subroutine
def _nearest_split(traced: TracedGraphs, state: _Refutation, part: Longs) -> tuple[int, float]:
    """As `best_split`, for the changed cell and the reference that seem nearest to a refutation."""
    features, bounds, split, lowest = state.features, state.bounds, int64(NONE), 2.0
    for feature in range(len(features)):
        cell = features[feature].cell
        for kind in range(0 if cell == NONE else _FAVOURITE + 1):
            reference = _reference(traced, state, feature, cell, kind)
            if reference != NONE:
                node, usual = best_split(traced, bounds, part, state.row, feature, cell, reference)
                if node != NONE and usual < lowest:
                    split, lowest = node, usual
    return split, lowest


@subroutine
def _reference(traced: TracedGraphs, state: _Refutation, feature: int, cell: int, kind: int) -> int:
    """The cell of this kind that a changed one must beat, or `NONE`."""
    own, row = state.features[feature], int64(state.row[feature])
    if kind == _ROW:
        return row
    if kind == _FAVOURITE:
        return NONE if own.favourite in (cell, row) else own.favourite
    if MISSING in (cell, own.summit) or cell == own.summit:
        return NONE
    return neighbour(traced.axes[feature], state.climber.box, cell, own.summit)


@subroutine
def _cannot_pay(traced: TracedGraphs, state: _Refutation, part: Longs, feature: int) -> bool:
    """Whether a feature is changed throughout a part, and no cell of it beats all its references.

    It drops the cells that do not, and notes the best that is left.
    """
    axis, own, row = traced.axes[feature], state.features[feature], int64(state.row[feature])
    if has(part, axis.word, row):
        return False
    bounds, least = state.bounds, state.least
    for cell in range(axis.cells):
        least[cell] = _UNBOUNDED
    first = _ROW if own.summit == MISSING else _NEIGHBOUR
    for kind in range(first, (_ROW if own.favourite == row else _FAVOURITE) + 1):
        if kind == _NEIGHBOUR:
            compare_with_neighbours(traced, bounds, state.climber.box, part, feature, own.summit)
        else:
            compare_with(traced, bounds, part, feature, row if kind == _ROW else own.favourite)
        own.cell = NONE
        for cell in range(axis.cells):
            if not has(part, axis.word, cell):
                continue
            if _reference(traced, state, feature, cell, kind) != NONE:
                least[cell] = min(least[cell], bounds.gains[cell])
            if least[cell] <= 0:
                part[axis.word + (cell >> 6)] &= ~bit(cell)
            elif own.cell == NONE or least[cell] > least[own.cell]:
                own.cell = cell
        if own.cell == NONE:
            return True
    return False

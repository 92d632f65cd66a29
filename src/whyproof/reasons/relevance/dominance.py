"""Proofs that a feature is in no contrast, because changing it never pays where it would count.

Take a contrast, and a witness that changes just its features. Putting any of them back must lose
score, or a smaller set would flip. We may also assume that none would do as well in its favourite
cell, or we move it there. And no other flipping set lies among the changes. A branch and bound
splits the domain until no part can hold such a point with the feature changed. It only looks at
the trees that test changed features, so it is quick where listing contrasts is hopeless.
"""

from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Floats, Longs, Words
from whyproof.model.features import MISSING
from whyproof.model.graphs import LEAF, NO_SET
from whyproof.reasons.evidence import Evidence
from whyproof.reasons.family import Mask, to_bools
from whyproof.reasons.relevance.climber import Climber, best_cell, turns_left
from whyproof.runtime.jit import entry_point, int64, subroutine

#: Parts of the domain that may wait to be examined.
MOST_PARTS = 128

_REFUTED, _SURVIVES, _GAVE_UP = -1, -2, -3
_LEFT, _RIGHT = 1, 2
#: Bounds per node: on the score in a cell, on minus the score in another, and on their sum.
_MOVED, _BACK, _BOTH = 0, 1, 2


class _Board(NamedTuple):
    """The trees, a stack of parts as masks over the candidates' cells, and scratch."""

    climber: Climber
    #: Per tree: the node after its last, and a bit for each feature that it tests.
    trees: Longs
    #: Per feature: its candidate or -1, and its least and greatest cell in the part.
    axes: Longs
    #: Per candidate: the row's cell and its favourite.
    references: Longs
    parts: Bools
    #: Per node: which sides the part can take.
    sides: Longs
    bounds: Floats
    #: The candidates that differ from the row throughout the part, as a bitset.
    changed: Words
    #: What a tree's gain is raised by for rounding, and the gain from which that applies.
    rounding: Floats
    work: Longs


class Dominance:
    """The test for one goal. `climber` stands at the row, and is not moved.

    Moving to a point that scores `error` more on exact sums must keep a witness. So must moving to
    one that scores no less in any tree, if `monotone`.
    """

    def __init__(self, evidence: Evidence, climber: Climber, error: float, monotone: bool) -> None:
        self._evidence = evidence
        graphs, count = climber.graphs, evidence.count
        bits = np.where(graphs.feature == LEAF, 0, 1 << (graphs.feature & 63).astype(np.int64))
        tested = np.bitwise_or.reduceat(bits, graphs.starts[:-1])
        tree = graphs.starts.searchsorted(climber.roots)
        axes = np.column_stack([np.full(len(climber.point), -1), climber.point, climber.point])
        axes[evidence.features, 0] = np.arange(count)
        with evidence.question.deadline.paused():  # the first call compiles
            self._board = _Board(
                climber,
                trees=np.column_stack([graphs.starts[tree + 1], tested[tree]]),
                axes=axes.astype(np.int64),
                references=np.empty((count, 2), dtype=np.int64),
                parts=np.empty((MOST_PARTS, len(climber.allowed)), dtype=np.bool_),
                sides=np.empty(len(graphs.feature), dtype=np.int64),
                bounds=np.empty((len(graphs.feature), 3)),
                changed=np.zeros(count // 64 + 1, dtype=np.uint64),
                rounding=np.array([4 * error, 0.0 if monotone else -np.inf]),
                work=np.zeros(1, dtype=np.int64),
            )
            _search(self._board, evidence.flipping.rows, to_bools(0, count), 0, 0)

    def changes_that_pay(self, candidate: int, usable: Mask, work: int) -> Mask | None:
        """`None` if no contrast among the `usable` candidates holds this one.

        Otherwise a set with the candidate in which every change can pay, or the empty set if
        `work` steps did not suffice.
        """
        evidence, board = self._evidence, self._board
        rows = evidence.flipping.rows
        others = rows[rows[:, candidate >> 6] >> np.uint64(candidate & 63) & np.uint64(1) == 0]
        outcome = _search(board, others, to_bools(usable, evidence.count), candidate, work)
        if outcome == _REFUTED:
            return None
        return int.from_bytes(board.changed.tobytes(), "little") if outcome == _SURVIVES else 0


@entry_point
def _search(board: _Board, flipping: Words, usable: Bools, aim: int, work: int) -> int:
    climber, parts, starts = board.climber, board.parts, board.climber.starts
    for k in range(len(usable)):
        own = climber.point[climber.features[k]]
        board.references[k, 0], board.references[k, 1] = own, best_cell(climber, k)[0]
        for cell in range(starts[k + 1] - starts[k]):
            is_in = climber.allowed[starts[k] + cell] and usable[k]
            parts[0, starts[k] + cell] = k != aim if cell == own else is_in
    board.work[0], top = work, 0
    while top >= 0:
        if board.work[0] <= 0 or top + 1 == len(parts):
            return _GAVE_UP
        node = _examine(board, flipping, parts[top])
        if node == _REFUTED:
            top -= 1
        elif node < 0:
            return node
        else:
            k = board.axes[climber.graphs.feature[node], 0]
            own_side = turns_left(climber.graphs, node, board.references[k, 0])
            for at in range(parts.shape[1]):
                parts[top + 1, at] = parts[top, at]
            for cell in range(starts[k + 1] - starts[k]):
                is_own_side = turns_left(climber.graphs, node, cell) == own_side
                parts[top + (not is_own_side), starts[k] + cell] = False
            top += 1
    return _REFUTED


@subroutine
def _examine(board: _Board, flipping: Words, part: Bools) -> int:
    """Drop the cells that cannot pay, and return the node to split on, or a verdict."""
    climber, changed = board.climber, board.changed
    if not _survey(board, part):
        return _REFUTED
    for at in range(len(flipping)):
        outside = np.uint64(0)
        for word in range(len(changed)):
            outside |= flipping[at, word] & ~changed[word]
        if not outside:
            return _REFUTED
    _open_sides(board, part)
    board.work[0] -= len(flipping) + len(board.sides) + len(part)
    split, least = _SURVIVES, np.inf
    for k in range(len(climber.features)):
        for which in range(2):
            reference = board.references[k, which]
            if (
                part[climber.starts[k] + board.references[k, 0]]
                or part[climber.starts[k] + reference]
            ):
                continue
            if which == 1 and reference == board.references[k, 0]:
                continue
            cell, most = _prune_cells(board, part, k, reference)
            if board.work[0] <= 0:
                return _GAVE_UP
            if cell < 0:
                return _REFUTED
            if most < least:
                node = _best_split(board, climber.features[k] + 0, cell, reference)
                if node >= 0:
                    split, least = node, most
    return split


@subroutine
def _survey(board: _Board, part: Bools) -> bool:
    """Note each candidate's range of cells and whether it is changed. False if one has none."""
    climber = board.climber
    for word in range(len(board.changed)):
        board.changed[word] = 0
    for k in range(len(climber.features)):
        start, low, high = climber.starts[k], 1 << 30, 0
        for cell in range(1, climber.starts[k + 1] - start):
            if part[start + cell]:
                low, high = min(low, cell), cell
        if high == 0 and not part[start + MISSING]:
            return False
        board.axes[climber.features[k], 1], board.axes[climber.features[k], 2] = low, high
        if not part[start + board.references[k, 0]]:
            board.changed[k >> 6] |= np.uint64(1) << np.uint64(k & 63)
    return True


@subroutine
def _open_sides(board: _Board, part: Bools) -> None:
    climber, graphs = board.climber, board.climber.graphs
    for node in range(len(board.sides)):
        feature, sides = graphs.feature[node], 0
        if feature == LEAF:
            continue
        k, low, high = board.axes[feature, 0], board.axes[feature, 1], board.axes[feature, 2]
        if k < 0:
            sides = _LEFT if turns_left(graphs, node, low) else _RIGHT
        elif graphs.members[node] == NO_SET:
            sides = _LEFT * (low <= graphs.cut[node]) | _RIGHT * (high > graphs.cut[node])
        else:
            for cell in range(low, high + 1):
                if part[climber.starts[k] + cell]:
                    sides |= _LEFT if turns_left(graphs, node, cell) else _RIGHT
        if k >= 0 and part[climber.starts[k] + MISSING]:
            sides |= _LEFT if turns_left(graphs, node, int64(MISSING)) else _RIGHT
        board.sides[node] = sides


@subroutine
def _prune_cells(board: _Board, part: Bools, k: int, reference: int) -> tuple[int, float]:
    """Drop a candidate's cells that never beat `reference`. Return the best one left, or -1."""
    climber, changes = board.climber, board.climber.changes
    feature, start = climber.features[k] + 0, climber.starts[k]
    count = climber.starts[k + 1] - start
    for tree in range(len(climber.roots)):
        cell, before = int64(0), 0.0
        while cell < count and board.trees[tree, 1] >> (feature & 63) & 1 and board.work[0] > 0:
            if not part[start + cell]:
                cell += 1
                continue
            end = _bound_tree(board, tree, feature, cell, reference)
            changes[cell] += board.bounds[climber.roots[tree], _BOTH] - before
            cell, before = end, board.bounds[climber.roots[tree], _BOTH]
    best, most, gain = -1, board.rounding[0] / 4, 0.0
    for cell in range(count):
        gain, changes[cell] = gain + changes[cell], 0.0
        part[start + cell] &= gain > board.rounding[0] / 4
        if part[start + cell] and gain > most:
            best, most = cell, gain
    return best, most


@subroutine
def _bound_tree(board: _Board, tree: int, feature: int, cell: int, reference: int) -> int:
    """Bound what `cell` gains over `reference`. Return the first later cell that may differ."""
    climber, graphs, bounds = board.climber, board.climber.graphs, board.bounds
    end = 1 if cell == MISSING else 1 << 30
    board.work[0] -= board.trees[tree, 0] - climber.roots[tree]
    for node in range(board.trees[tree, 0] - 1, climber.roots[tree] - 1, -1):
        left, right = graphs.left[node], graphs.right[node]
        if graphs.feature[node] == LEAF:
            moved, back, both = climber.score[node], -climber.score[node], 0.0
        elif graphs.feature[node] == feature:
            is_left = turns_left(graphs, node, cell)
            here, there = (
                left if is_left else right,
                left if turns_left(graphs, node, reference) else right,
            )
            moved, back, both = bounds[here, _MOVED], bounds[there, _BACK], bounds[here, _BOTH]
            if here != there:
                both = moved + back + (board.rounding[0] if moved + back > board.rounding[1] else 0)
            if graphs.members[node] != NO_SET:
                end = cell + 1
            elif is_left and cell != MISSING:
                end = min(end, graphs.cut[node] + 1)
        else:
            left = left if board.sides[node] & _LEFT else right
            right = right if board.sides[node] & _RIGHT else left
            moved = max(bounds[left, _MOVED], bounds[right, _MOVED])
            back = max(bounds[left, _BACK], bounds[right, _BACK])
            both = max(bounds[left, _BOTH], bounds[right, _BOTH])
        bounds[node, _MOVED], bounds[node, _BACK], bounds[node, _BOTH] = moved, back, both
    return end


@subroutine
def _best_split(board: _Board, feature: int, cell: int, reference: int) -> int:
    """The undecided test, on the way to the bound, whose other side lowers it most; or -1."""
    climber, graphs, bounds = board.climber, board.climber.graphs, board.bounds
    best, most = -1, 0.0
    for tree in range(len(climber.roots)):
        if not board.trees[tree, 1] >> (feature & 63) & 1:
            continue
        _bound_tree(board, tree, feature, cell, reference)
        for world in (_MOVED, _BACK):
            node, kind = climber.roots[tree] + 0, _BOTH
            while graphs.feature[node] != LEAF:
                left, right = graphs.left[node], graphs.right[node]
                is_left = board.sides[node] == _LEFT
                if graphs.feature[node] == feature:
                    is_left = turns_left(graphs, node, cell if world == _MOVED else reference)
                    if turns_left(graphs, node, cell) != turns_left(graphs, node, reference):
                        kind = world
                elif board.sides[node] == _LEFT | _RIGHT:
                    drop = bounds[left, kind] - bounds[right, kind]
                    is_left = drop > 0
                    if abs(drop) > most:
                        best, most = node, abs(drop)
                node = left if is_left else right
    return best

"""Strength: how far some features carry a row's prediction over to other rows.

Give each comparison row this row's values of the features. Their strength is the share of those
mixed rows that get this row's prediction. It is what "Anchors: High-Precision Model-Agnostic
Explanations" calls the precision of a rule, here counted on fixed rows.

Every count that leaves this module is exact: the mixed rows' leaves are added as the source adds
them. Estimates only steer the search for a strong set.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.games.black_box_mixer import BlackBoxMixer
from whyproof.attribution.mixers import Mixes
from whyproof.measures.routes import Routes, Workspace, add_reached, move_rows
from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.model.blackbox import BlackBox
from whyproof.model.decision.rule import Criterion, Goal
from whyproof.model.model import Model
from whyproof.model.rows import Rows


class Mixed(NamedTuple):
    """The comparison rows with the units `fixed` at the row's values.

    Attributes
    ----------
    leaves, sums
        Shapes (graphs, rows) and (sums, rows).
    agreeing
        How many of them get the row's prediction.
    """

    fixed: Bools
    leaves: Ints
    sums: Floats
    agreeing: int


class RowStrength:
    """The strengths of sets of units, for one row of a model that was read. One thread uses it."""

    def __init__(
        self, model: Model, routes: Routes, row: Cells, unit_of: Ints, tolerance: float | None
    ) -> None:
        self._model, self._routes, self._row = model, routes, row
        self._unit_of, self._tolerance, self._room = unit_of, tolerance, Workspace.empty()
        self._own = self._outcomes(model.sums(row[None]))
        self.count = routes.leaves.shape[1]

    @cached_property
    def tested(self) -> Bools:
        """Per unit: whether the model tests it. No other changes a strength."""
        return np.bincount(self._unit_of, self._model.is_tested) > 0

    def mixed(self, fixed: Bools, near: Mixed | None = None) -> Mixed:
        """The mixed rows for these units. It is quicker from a similar set that is `near`."""
        leaves = (self._routes if near is None else near).leaves.copy()
        was_fixed = np.zeros_like(fixed) if near is None else near.fixed
        start = self._model.decision.start
        sums = np.zeros((len(start), self.count))
        self._move(was_fixed, fixed, leaves, False, sums)
        sums[:] = start[:, None]
        first = 0
        for run, single in self._model.runs:
            add_reached(run, single, leaves[first : first + len(run.output)], sums)
            first += len(run.output)
        return Mixed(fixed, leaves, sums, int(self._agreeing(sums)))

    def change(self, mixed: Mixed, toggled: Any) -> Floats:
        """What the sums gain, but for rounding, if the units `toggled` are fixed or freed."""
        fixed, gains = mixed.fixed.copy(), np.zeros_like(mixed.sums)
        fixed[toggled] ^= True
        self._move(mixed.fixed, fixed, mixed.leaves, True, gains)
        return gains

    def estimate(self, sums: Floats) -> Longs:
        """For sums of shape (..., sums, rows): about how many rows get the row's prediction."""
        decision = self._model.decision
        if decision.criterion not in (Criterion.MAXIMUM, Criterion.LINKED_MAXIMUM):
            return self._agreeing(sums)
        # The link takes most of the time of a true count, and matters only at ties.
        raw = (
            decision.raw(sums.swapaxes(-1, -2)).swapaxes(-1, -2) if np.any(decision.bias) else sums
        )
        return np.count_nonzero(raw[..., self._own[0], :] == raw.max(axis=-2), axis=-1)

    def _agreeing(self, sums: Floats) -> Longs:
        by_row = np.swapaxes(sums, -1, -2)
        lines = by_row.reshape(-1, by_row.shape[-1])
        if self._model.classes is None:
            agrees = is_same(self._outcomes(lines), self._own, self._tolerance)
        else:  # two comparisons take far less time than finding each class
            values = self._model.decision.decision_values(lines)
            agrees = (values > self._own_class.low) & (values <= self._own_class.high)
        return agrees.reshape(by_row.shape[:-1]).sum(axis=-1)

    @cached_property
    def _own_class(self) -> Goal:
        return self._model.decision.class_goal(int(self._own[0]), inside=True)

    def _outcomes(self, sums: Floats) -> NDArray[Any]:
        decision = self._model.decision
        return decision.linked(sums)[:, 0] if self._model.classes is None else decision.decide(sums)

    def _move(self, old: Bools, new: Bools, leaves: Ints, keeps: bool, sums: Floats) -> None:
        features = old[self._unit_of], new[self._unit_of]
        graphs = self._model.graphs
        move_rows(graphs, self._routes, self._row, *features, leaves, keeps, sums, self._room)


def agreeing_on_black_box(
    box: BlackBox, comparison: Rows, row: Rows, fixed: Bools, tolerance: float | None
) -> int:
    """How many comparison rows get the row's prediction with its values of the features `fixed`."""
    outcomes_of: Any = box.decide if box.scoring.targets else box.scores
    mixer = BlackBoxMixer(outcomes_of, comparison, comparison)
    # The last mix takes every value from the row, so that one call also gives its prediction.
    stand_ins = mixer.encode(comparison)[[*range(len(comparison)), 0]]
    known = np.column_stack([np.tile(fixed[:, None], len(comparison)), np.ones_like(fixed)])
    mixes = Mixes.one_each(stand_ins, known)
    outcomes = mixer.mix(mixer.encoded_row(row, mixer.encode(row), 0), mixes)
    return int(is_same(outcomes[:-1], outcomes[-1], tolerance).all(axis=1).sum())


def is_same(outcomes: NDArray[Any], own: NDArray[Any], tolerance: float | None) -> Bools:
    """Whether each class is the row's own, or each number is within the `tolerance` of it."""
    if tolerance is None:
        return outcomes == own
    return np.abs(outcomes.astype(np.float64) - own.astype(np.float64)) <= tolerance

"""Strength for a linear model, whose mixed rows are sums of the terms of two rows."""

from typing import Any

import numpy as np

from whyproof.measures.strength import Mixed, RowStrength
from whyproof.model.arrays import Bools, Floats, Ints
from whyproof.model.model import Model

_NO_LEAVES = np.empty((0, 0), dtype=np.int32)


class TermStrength(RowStrength):
    """The row has the terms `own`, (features, sums), and the others (features, sums, rows)."""

    def __init__(
        self, model: Model, others: Floats, own: Floats, unit_of: Ints, tolerance: float | None
    ) -> None:
        self._model, self._unit_of, self._tolerance = model, unit_of, tolerance
        self._others, self._terms, self.count = others, own[:, :, None], others.shape[2]
        self._own = self._outcomes(np.add.accumulate([model.decision.start, *own])[-1:])

    def mixed(self, fixed: Bools, near: Mixed | None = None) -> Mixed:
        """The mixed rows for these units, added in the order of `Model.sums_of`."""
        sums = np.repeat(self._model.decision.start[:, None], self.count, axis=1)
        for at in np.flatnonzero(self._model.is_tested).tolist():
            sums += self._terms[at] if fixed[self._unit_of[at]] else self._others[at]
        return Mixed(fixed, _NO_LEAVES, sums, int(self._agreeing(sums)))

    def change(self, mixed: Mixed, toggled: Any) -> Floats:
        """What the sums gain, but for rounding, if the units `toggled` are fixed or freed."""
        signs = np.zeros(len(mixed.fixed))
        signs[toggled] = np.where(mixed.fixed[toggled], -1.0, 1.0)
        members = np.flatnonzero(signs[self._unit_of])
        gains = self._terms[members] - self._others[members]
        return (signs[self._unit_of[members], None, None] * gains).sum(axis=0)

"""Strength for a linear model, whose mixed rows are sums of the terms of two rows."""

from typing import Any

import numpy as np

from whyproof.measures.routes import Routes
from whyproof.measures.strength import Mixed, RowStrength
from whyproof.model.arrays import Bools, Floats, Ints, Longs
from whyproof.model.linear.slopes import SlopedModel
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


class SlopeStrength(RowStrength):
    """For graphs and products together. The `others` have products of (sloped, sums, rows)."""

    def __init__(
        self,
        model: SlopedModel,
        routes: Routes,
        others: Floats,
        keys: Longs,
        unit_of: Ints,
        tolerance: float | None,
    ) -> None:
        cells, numbers = model.at_keys(keys)
        super().__init__(model.stepped, routes, cells, unit_of, tolerance)
        own = model.slopes.of_points(numbers[:, None]).values
        self._own = self._outcomes(model.stepped.sums(cells[None]) + sum(own))
        self._products, self._others = own.swapaxes(1, 2), others
        self._units = unit_of[model.slopes.sloped]

    def mixed(self, fixed: Bools, near: Mixed | None = None) -> Mixed:
        """The mixed rows for these units, added in the order of `SlopedModel.sums_of`."""
        steps = super().mixed(fixed, near)
        sums = steps.sums + sum(
            np.where(fixed[self._units, None, None], self._products, self._others)
        )
        return Mixed(fixed, steps.leaves, sums, int(self._agreeing(sums)))

    def change(self, mixed: Mixed, toggled: Any) -> Floats:
        """What the sums gain, but for rounding, if the units `toggled` are fixed or freed."""
        gains, is_toggled = super().change(mixed, toggled), np.zeros_like(mixed.fixed)
        is_toggled[toggled] = True
        for slope in np.flatnonzero(is_toggled[self._units]).tolist():
            sign = -1.0 if mixed.fixed[self._units[slope]] else 1.0
            gains += sign * (self._products[slope] - self._others[slope])
        return gains

"""The games of a linear model's score, in closed form.

The score is a sum of one term per feature. If the stand-ins depend on nothing that is known, then
learning a feature replaces the mean of its term by the row's own, whatever else is known. So that
difference is its value under every ordering, and only each feature's own distribution counts:
`Background` and `Independent` agree.
"""

from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.games.row_games import GameSetup, RowGames
from whyproof.attribution.games.term_mixer import TermMixer
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.attribution.orderings.quadrature import filled
from whyproof.attribution.problem import AttributionArrays
from whyproof.attribution.stand_ins import Marginals, WeightedRows
from whyproof.model.arrays import Bools, Floats, Ints
from whyproof.model.rows import Rows

_as_fractions: Any = np.frompyfunc(Fraction, 1, 1)


class AdditiveGames(RowGames):
    """The games of the score of `mixer.model`."""

    def __init__(self, setup: GameSetup, mixer: TermMixer, stand_ins: Marginals) -> None:
        super().__init__(setup)
        self._model, self._unit_of = mixer.model, setup.players.unit_of
        self._means = list(map(self._mean, mixer.tables, stand_ins.counts))

    @cached_property
    def base(self) -> NDArray[Any]:
        """The score of the mean terms."""
        return self._numbers(self._model.decision.start) + sum(self._means)

    @cached_property
    def active(self) -> Ints:
        """The players that have a weight."""
        return np.unique(self._unit_of[self._model.is_tested])

    def attribute(
        self, rows: Rows, plan: OrderPlan, samples: int | None, seed: int
    ) -> AttributionArrays:
        """The values of the rows, which are never sampled."""
        return AttributionArrays(self._values(rows), self.base)

    def from_structure(self, row: Rows, plan: OrderPlan, numbers: Ints) -> NDArray[Any] | None:
        """One row's values, with zero for the players that never become known."""
        values = self._values(row)[0]
        values[numbers < 0] *= 0
        return values

    def coalition_values(self, row: Rows, known: Bools) -> NDArray[Any]:
        """The base, plus the values of the known players."""
        totals = np.tile(self.base, (len(known), 1))
        for player, value in enumerate(self._values(row)[0]):
            totals[known[:, player]] += value
        return totals

    def _values(self, rows: Rows) -> NDArray[Any]:
        shape = len(self.setup.players.names), len(rows), len(self.base)
        values, columns = filled(shape, 0, self.setup.exact), self._model.term_columns(rows)
        for player, terms, mean in zip(self._unit_of.tolist(), columns, self._means, strict=True):
            values[player] += self._numbers(terms) - mean
        return np.ascontiguousarray(values.transpose(1, 0, 2))

    def _mean(self, table: Floats, counts: NDArray[Any]) -> NDArray[Any]:
        """It is measured from one of the terms, so that the mean of equal terms is exact."""
        cells = np.flatnonzero(counts)
        shares = WeightedRows(cells[:, None].astype(np.int32), counts[cells]).shares(
            self.setup.exact
        )
        terms = self._numbers(table[cells])
        return terms[0] + (shares[:, None] * (terms - terms[0])).sum(axis=0)

    def _numbers(self, floats: Floats) -> NDArray[Any]:
        return _as_fractions(floats) if self.setup.exact else floats

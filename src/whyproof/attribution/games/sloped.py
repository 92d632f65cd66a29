"""The outputs and the games of a combination whose linear members weigh numbers.

Its sums are those of its graphs plus its products (`model.linear.slopes`). Mixes add the two. The
values of a score that is linear in the sums do too, since values are linear in their game.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.games.additive import AdditiveGames
from whyproof.attribution.games.row_games import GameSetup, RowGames
from whyproof.attribution.games.structural import StructuralGames
from whyproof.attribution.games.term_mixer import SlopeMixer, TermMixer
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.attribution.problem import AttributionArrays
from whyproof.attribution.stand_ins import Marginals, WeightedRows, totals_by_group
from whyproof.model.arrays import Bools, Floats, Ints
from whyproof.model.rows import Rows


class SlopedGames(RowGames):
    """The games of the score of `mixer.model`."""

    def __init__(
        self, setup: GameSetup, mixer: SlopeMixer, stand_ins: WeightedRows | Marginals
    ) -> None:
        super().__init__(setup)
        model, on_cells = mixer.model.of_score, stand_ins
        assert model is not None
        if isinstance(stand_ins, WeightedRows):
            on_cells = WeightedRows(mixer.model_cells(stand_ins.cells), stand_ins.counts)
            stand_ins = Marginals([totals_by_group(c, stand_ins.counts) for c in stand_ins.cells.T])
        else:
            counts = list(stand_ins.counts)
            for at, cells in mixer.cells_of_known.items():
                size = model.features[at].cell_count
                counts[at] = totals_by_group(cells, counts[at][: len(cells)], size)
            on_cells = Marginals(counts)
        self._graphs = StructuralGames(setup, model.stepped, on_cells)
        products = TermMixer(model.products, np.asarray, False, mixer.known)
        self._products = AdditiveGames(setup, products, stand_ins)

    @cached_property
    def base(self) -> NDArray[Any]:
        """The expected score when nothing is known."""
        return np.asarray(self._graphs.base + self._products.base)

    @property
    def active(self) -> Ints:
        """The players that the model tests."""
        return self._graphs.active

    def attribute(
        self, rows: Rows, plan: OrderPlan, samples: int | None, seed: int
    ) -> AttributionArrays:
        """The values of the rows. Only those of the graphs are ever sampled."""
        own, added = (
            g.attribute(rows, plan, samples, seed) for g in (self._graphs, self._products)
        )
        return own._replace(values=own.values + added.values, base=self.base)

    def pair_indices(self, rows: Rows) -> Floats:
        """Those of the graphs, since each product has one feature."""
        return self._graphs.pair_indices(rows)

    def from_structure(self, row: Rows, plan: OrderPlan, numbers: Ints) -> NDArray[Any] | None:
        """One row's values, if the plan has a quadrature."""
        own = self._graphs.from_structure(row, plan, numbers)
        return None if own is None else own + self._products.from_structure(row, plan, numbers)

    def coalition_values(self, row: Rows, known: Bools) -> NDArray[Any]:
        """One row's expected score for each line of `known`."""
        own, added = (g.coalition_values(row, known) for g in (self._graphs, self._products))
        return np.asarray(own + added)

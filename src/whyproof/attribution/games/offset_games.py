"""The games of a model whose rows bring an offset, which is no player and never unknown.

Every coalition has the row's own offset, so it is part of the row's base value. In the score that
is all that it does, and one set of games serves all rows. Any other output bends with the offset,
so each distinct offset has games of its own.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.games.row_games import GameSetup, RowGames
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.attribution.problem import AttributionArrays
from whyproof.attribution.time_trial import SOLVING_REMEDY, TimeTrial
from whyproof.model.arrays import Bools, Floats, Ints
from whyproof.model.offsets import OffsetModel
from whyproof.model.rows import Rows
from whyproof.runtime.threads import run_tasks


class OffsetGames(RowGames):
    """`plain` has the games without an offset, and `games_of` those of a model that holds one."""

    def __init__(
        self,
        setup: GameSetup,
        model: OffsetModel,
        plain: RowGames,
        games_of: Callable[[OffsetModel], RowGames],
    ) -> None:
        super().__init__(setup)
        self._model, self._plain, self._games_of = model, plain, games_of

    @property
    def base(self) -> NDArray[Any]:
        """The expected output when nothing is known, for an offset of zero."""
        return self._plain.base

    @property
    def fit(self) -> str | None:
        """The fit, which is the same for every offset."""
        return self._plain.fit

    @property
    def active(self) -> Ints:
        """The players that a game may depend on."""
        return self._plain.active

    def attribute(
        self, rows: Rows, plan: OrderPlan, samples: int | None, seed: int
    ) -> AttributionArrays:
        """The values of the rows, with a base for each row: shape (rows, k)."""
        offsets = self._model.given_offsets(rows)
        if self.setup.output.is_score or len(rows) == 0:
            result = self._plain.attribute(rows, plan, samples, seed)
            return result._replace(base=result.base + self._in_score(offsets))
        self._model.encode(rows)  # it names a bad value by its place among all the rows
        distinct, which = np.unique(offsets, axis=0, return_inverse=True)
        order = which.ravel().argsort(kind="stable")
        places = np.split(order, np.bincount(which.ravel()).cumsum()[:-1])
        trial = TimeTrial(f"{SOLVING_REMEDY}.")

        def solve(at: int) -> AttributionArrays:
            with trial.timing(len(places[at]) / len(rows)):
                games = self._games_of(self._model.at(distinct[at]))
                result = games.attribute(rows.take(places[at]), plan, samples, seed)
            return result._replace(base=np.tile(result.base, (len(places[at]), 1)))

        values, base, errors, orders = zip(
            *run_tasks(solve, range(len(distinct)), 1, "Attributing"), strict=True
        )

        def joined(parts: Any) -> NDArray[Any]:
            return np.concatenate(parts)[order.argsort()]

        joined_errors = None if errors[0] is None else joined(errors)
        return AttributionArrays(joined(values), joined(base), joined_errors, orders[0])

    def coalition_values(self, row: Rows, known: Bools) -> NDArray[Any]:
        """One row's expected output for each line of `known`."""
        values = self._games_for(row).coalition_values(row, known)
        if self.setup.output.is_score:
            return values + self._in_score(self._model.given_offsets(row))
        return values

    def from_structure(self, row: Rows, plan: OrderPlan, numbers: Ints) -> NDArray[Any] | None:
        """One row's values, if they can be found without listing coalitions."""
        return self._games_for(row).from_structure(row, plan, numbers)

    def _games_for(self, row: Rows) -> RowGames:
        [offset] = self._model.given_offsets(row)
        return self._plain if self.setup.output.is_score else self._games_of(self._model.at(offset))

    def _in_score(self, offsets: Floats) -> Any:
        added = self._model.rounded(offsets)[:, self._model.decision.score_sums]
        return np.frompyfunc(Fraction, 1, 1)(added) if self.setup.exact else added

"""The games that one reference makes of the rows, and their values by the definition.

A subclass need only give each row's game. `structural` and `mixing` also have faster ways to the
values, for the references whose stand-ins depend on nothing that is known.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.games.outputs import ModelOutput
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.attribution.orderings.quadrature import filled
from whyproof.attribution.problem import AttributionArrays
from whyproof.attribution.sampling.order_batches import sample_in_batches
from whyproof.attribution.time_trial import SOLVING_REMEDY, TimeTrial
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Ints
from whyproof.model.grouping import Grouping
from whyproof.model.rows import Rows
from whyproof.runtime.threads import run_tasks

Row = TypeVar("Row")
Part = TypeVar("Part")

#: Coalitions are all evaluated if they are this few, whatever each one costs.
FEW_COALITIONS = 2**10
#: No more than this are ever evaluated for a row's values.
MOST_COALITIONS = 2**18


@dataclass(frozen=True, eq=False)
class GameSetup:
    """What the games are about. With `exact`, their values are `Fraction` objects.

    In `fits` a reference keeps what serves all outputs and groups of one explainer.
    """

    output: ModelOutput
    players: Grouping
    exact: bool
    fits: dict[Hashable, Any] = field(default_factory=dict)


class RowGames(ABC):
    """The game of any row under one reference. It may be used from several threads.

    Results have a last axis of the output's k columns, even for k = 1.
    """

    def __init__(self, setup: GameSetup) -> None:
        self.setup = setup

    @property
    @abstractmethod
    def base(self) -> NDArray[Any]:
        """The expected output when nothing is known: shape (k,)."""

    @abstractmethod
    def coalition_values(self, row: Rows, known: Bools) -> NDArray[Any]:
        """One row's expected output for each line of `known`, (coalitions, players): (.., k)."""

    @property
    def fit(self) -> str | None:
        """If the games are estimates from a fitted distribution: that fit, as a sentence."""
        return None

    @property
    def active(self) -> Ints:
        """The players that a game may depend on. Even an untested one can tell about others."""
        return np.arange(len(self.setup.players.names), dtype=np.int32)

    def attribute(
        self, rows: Rows, plan: OrderPlan, samples: int | None, seed: int
    ) -> AttributionArrays:
        """The values of the rows: from every coalition that the plan reaches, or else sampled."""
        exact = self.setup.exact
        if plan.lattice(MOST_COALITIONS if exact else FEW_COALITIONS, exact) is not None:
            trial = TimeTrial(f"{SOLVING_REMEDY}.")
            return AttributionArrays(self._by_definition(rows, plan, trial), self.base)
        if exact:
            raise WhyproofError(
                f"exact values need every coalition of {plan.player_count} features, which is too "
                "many; drop exact=True to sample, or use groups."
            )
        solve, jump = partial(self._by_definition, rows), self.setup.output.label_span
        values, errors, orders = sample_in_batches(solve, plan, self.active, samples, seed, jump)
        return AttributionArrays(values, self.base, errors, orders)

    def from_structure(self, row: Rows, plan: OrderPlan, numbers: Ints) -> NDArray[Any] | None:
        """One row's values, (players, k), if they can be found without listing coalitions.

        `numbers` gives each player's number in `plan`, or -1 if it never becomes known.
        """
        return None

    def _by_definition(self, rows: Rows, plan: OrderPlan, trial: TimeTrial) -> NDArray[Any]:
        lattice = plan.lattice(2**plan.player_count, self.setup.exact)
        assert lattice is not None
        values = filled((len(rows), plan.player_count, len(self.base)), 0, self.setup.exact)

        def solve(at: int) -> None:
            with trial.timing(1 / len(rows)):
                table = self.coalition_values(rows.take(slice(at, at + 1)), lattice.known)
            values[at] = lattice.values(table)

        run_tasks(solve, range(len(rows)), 1, "Attributing")
        return values


def run_in_parts(
    row_at: Callable[[int], Row],
    parts: Sequence[slice],
    do: Callable[[Row, slice], Part],
    combine: Callable[[Row, list[Part]], Any],
    results: NDArray[Any],
    threads: int,
) -> None:
    """Do each part for each row of `results`, and combine a row's parts in their order."""
    count = len(parts)
    unfinished: dict[int, dict[int, Part]] = {}

    def run(task: int) -> None:
        at, part = divmod(task, count)
        done, row = unfinished.setdefault(at, {}), row_at(at)
        done[part] = do(row, parts[part])
        if len(done) == count:  # two threads may both get here, and write the same
            unfinished.pop(at, None)
            results[at] = combine(row, [done[part] for part in range(count)])

    run_tasks(run, range(len(results) * count), threads, "Attributing")

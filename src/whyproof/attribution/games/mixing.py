"""The games of any output, by evaluating the model on mixes of a row with the stand-ins.

Where it is affordable, every coalition that the ordering reaches is evaluated with every stand-in
(`AllMixes`). Otherwise orders are sampled (`sampling.permutations`). The choice, like the values,
never depends on the rows or on the number of threads.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.games.row_games import (
    FEW_COALITIONS,
    MOST_COALITIONS,
    GameSetup,
    RowGames,
    run_in_parts,
)
from whyproof.attribution.mixers import EncodedRow, Mixer, Mixes
from whyproof.attribution.orderings.lattice import Lattice
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.attribution.orderings.quadrature import filled
from whyproof.attribution.problem import AttributionArrays
from whyproof.attribution.sampling.permutations import SampledWalks, walk_count
from whyproof.attribution.stand_ins import Marginals, WeightedRows
from whyproof.attribution.time_trial import TimeTrial
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Ints, Longs
from whyproof.model.rows import Rows
from whyproof.runtime.jit import kernel
from whyproof.runtime.threads import run_tasks

Part = TypeVar("Part")

#: Every coalition is evaluated if one row then takes at most this many mixes: by default, with
#: `samples`, and with `exact`.
AFFORDABLE, CHEAP, MOST_EXACT = 2**21, 2**17, 2**23


class AllMixes:
    """Splits the stand-ins into `parts`, whose tables add up to the expected outputs.

    A mix depends only on the players on which the row and the stand-in differ. Where those have
    fewer subsets than there are coalitions, each subset is evaluated once.
    """

    def __init__(
        self, mixer: Mixer, stand_ins: WeightedRows, known: Bools, player_of: Ints, exact: bool
    ) -> None:
        self._mixer, self._player_of, self._exact = mixer, player_of, exact
        self._cells, self._shares = stand_ins.cells, stand_ins.shares(exact)
        self._known = np.ascontiguousarray(known.T)
        size = max(1, mixer.part_size(4) // len(known))
        self.parts = [slice(start, start + size) for start in range(0, stand_ins.count, size)]

    def table(self, row: EncodedRow, part: slice) -> NDArray[Any]:
        """The part's share of each coalition's expected output: shape (coalitions, k)."""
        mixes, differs = self.prepare(row, part)
        outputs: NDArray[Any] = np.ascontiguousarray(self._mixer.mix(row, mixes).T)
        add_shares = _add_shares
        if self._exact:
            outputs = self._mixer.fractions(outputs)
            add_shares = getattr(_add_shares, "py_func", _add_shares)
        table = filled((len(outputs), self._known.shape[1]), 0, self._exact)
        add_shares(differs, self._known, mixes.first, outputs, self._shares[part], table)
        return table.T

    def prepare(self, row: EncodedRow, part: slice) -> tuple[Mixes, Bools]:
        """What a part evaluates, and where each of its stand-ins differs from the row."""
        differs = self._mixer.differing(row, self._cells[part], self._player_of, len(self._known))
        counts = np.minimum(1 << differs.sum(axis=1).clip(max=40), self._known.shape[1])
        first = np.append(0, counts.cumsum())
        known = np.zeros((len(self._known), first[-1]), dtype=np.bool_)
        _write_subsets(differs, self._known, first, known)
        return Mixes(self._cells[part], first, known, self._player_of), differs


class MixingGames(RowGames):
    """The games of the output that `mixer` evaluates."""

    def __init__(self, setup: GameSetup, mixer: Mixer, stand_ins: WeightedRows | Marginals) -> None:
        super().__init__(setup)
        self._mixer, self._stand_ins = mixer, stand_ins.restricted(mixer.used)
        self._player_of, self._exact = setup.players.unit_of, setup.exact
        self._threads = mixer.threads(setup.output.settings.n_jobs)

    @property
    def base(self) -> NDArray[Any]:
        """The mean output of the stand-ins, which must be few enough to list."""
        listed = self._stand_ins.listed
        outputs = self._mixer.outputs(listed.cells)
        outputs = self._mixer.fractions(outputs) if self._exact else outputs
        return (listed.shares(self._exact)[:, None] * outputs).sum(axis=0)

    @cached_property
    def active(self) -> Ints:
        """The players that the output uses, and at least one."""
        used = self._mixer.used
        return np.unique(self._player_of[used]) if used.any() else self._player_of[:1]

    def attribute(
        self, rows: Rows, plan: OrderPlan, samples: int | None, seed: int
    ) -> AttributionArrays:
        """The values of the rows."""
        everyone = plan.player_count
        plan, kept = plan.among(self.active)
        player_of = kept.searchsorted(self._player_of).clip(max=len(kept) - 1).astype(np.int32)
        lattice = self._affordable_lattice(plan, samples)
        if lattice is None:
            walks = SampledWalks(self._mixer, self._stand_ins, plan, player_of, samples, seed)
            result = self._sample(rows, walks, len(kept))
        else:
            result = self._compute(rows, lattice, player_of)

        def widened(part: NDArray[Any]) -> NDArray[Any]:
            if len(kept) == everyone:
                return np.ascontiguousarray(part)
            whole = filled((len(rows), everyone, len(result.base)), 0, self._exact)
            whole[:, kept] = part
            return whole

        errors = None if result.errors is None else widened(result.errors)
        return result._replace(values=widened(result.values), errors=errors)

    def coalition_values(self, row: Rows, known: Bools) -> NDArray[Any]:
        """One row's expected output for each line of `known`: shape (coalitions, k)."""
        if isinstance(self._stand_ins, Marginals) and self._stand_ins.count > AFFORDABLE:
            raise WhyproofError(
                "a game is never sampled, and independent features have too many combinations to "
                "average this output over; use reference=wp.Background()."
            )
        work = AllMixes(self._mixer, self._stand_ins.listed, known, self._player_of, self._exact)
        encoded = self._mixer.encoded_row(row, self._mixer.encode(row), 0)
        self._refuse_hours(work, encoded, 1)
        count = min(len(work.parts), 64, max(2, 4 * AFFORDABLE // len(known)))  # tables to hold
        shares = [work.parts[start::count] for start in range(count)]

        def table(parts: list[slice]) -> Any:
            return sum(work.table(encoded, part) for part in parts)

        return np.sum(run_tasks(table, shares, self._threads, "Evaluating coalitions"), axis=0)

    def _affordable_lattice(self, plan: OrderPlan, samples: int | None) -> Lattice | None:
        stand_ins = self._stand_ins
        sampled = walk_count(stand_ins, samples) * plan.player_count
        budget = MOST_EXACT if self._exact else AFFORDABLE if samples is None else CHEAP
        most = max(budget, sampled) // stand_ins.count
        if isinstance(stand_ins, WeightedRows) and (samples is None or self._exact):
            most = max(most, FEW_COALITIONS)
        lattice = plan.lattice(min(most, MOST_COALITIONS), self._exact)
        if lattice is None and self._exact:
            raise WhyproofError(
                f"exact values of this output need every coalition of {plan.player_count} features "
                "with every reference row, which is too many; drop exact=True to sample, or use "
                "groups or a Background of fewer rows."
            )
        return lattice

    def _compute(self, rows: Rows, lattice: Lattice, player_of: Ints) -> AttributionArrays:
        work = AllMixes(self._mixer, self._stand_ins.listed, lattice.known, player_of, self._exact)
        base = self.base
        values = filled((len(rows), lattice.known.shape[1], len(base)), 0, self._exact)

        def share(row: EncodedRow, part: slice) -> Any:
            return lattice.values(work.table(row, part))

        self._run(rows, work, share, lambda _, parts: sum(parts), values)
        return AttributionArrays(values, base)

    def _sample(self, rows: Rows, walks: SampledWalks, players: int) -> AttributionArrays:
        estimates = np.zeros((len(rows), 2, players, len(walks.base)))
        estimate = partial(walks.estimate, least_jump=self.setup.output.label_span)
        self._run(rows, walks, walks.tally, estimate, estimates)
        return AttributionArrays(estimates[:, 0], walks.base, estimates[:, 1], walks.count)

    def _run(
        self,
        rows: Rows,
        work: AllMixes | SampledWalks,
        do: Callable[[EncodedRow, slice], Part],
        combine: Callable[[EncodedRow, list[Part]], Any],
        results: NDArray[Any],
    ) -> None:
        row_at = partial(self._mixer.encoded_row, rows, self._mixer.encode(rows))
        if len(rows):
            self._refuse_hours(work, row_at(0), len(rows))
        run_in_parts(row_at, work.parts, do, combine, results, self._threads)

    def _refuse_hours(self, work: AllMixes | SampledWalks, row: EncodedRow, rows: int) -> None:
        mixes = work.prepare(row, work.parts[(len(work.parts) - 1) // 2])[0]
        count = mixes.known.shape[1]
        trial = TimeTrial(
            "explain fewer rows at a time, or give a Background of fewer rows (a hundred often "
            "do), groups, or fewer samples."
        )
        total = count * len(work.parts) * rows / self._threads
        trial.probe(lambda some: self._mixer.mix(row, mixes.head(some)), count, total)


@kernel
def _write_subsets(differs: Bools, coalitions: Bools, first: Longs, known: Bools) -> None:
    """Per stand-in: the coalitions themselves, or else all subsets of its differing players."""
    for source in range(len(differs)):
        bit = 0
        for player in range(differs.shape[1]):
            if differs[source, player]:
                line = known[player, first[source] : first[source + 1]]
                if len(line) == coalitions.shape[1]:
                    for at in range(len(line)):
                        line[at] = coalitions[player, at]
                else:
                    for at in range(len(line)):
                        line[at] = (at >> bit) & 1
                bit += 1


@kernel
def _add_shares(
    differs: Bools,
    coalitions: Bools,
    first: Longs,
    outputs: NDArray[Any],
    shares: NDArray[Any],
    table: NDArray[Any],
) -> None:
    """Add each stand-in's share of the output of the mix that each coalition comes to."""
    count = coalitions.shape[1]
    mix = np.empty(count, dtype=np.uint32)
    for source in range(len(differs)):
        is_listed = first[source + 1] - first[source] == count
        for at in range(count):
            mix[at] = at if is_listed else 0
        bit = 0
        for player in range(0 if is_listed else differs.shape[1]):
            if differs[source, player]:
                for at in range(count):
                    mix[at] |= np.uint32(coalitions[player, at]) << np.uint32(bit)
                bit += 1
        for output in range(len(table)):
            own, total, share = outputs[output, first[source] :], table[output], shares[source]
            for at in range(count):
                total[at] += share * own[mix[at]]

"""The games of any output, by evaluating the model on mixes of a row with the stand-ins.

Where it is affordable, every coalition that the ordering reaches is evaluated with every stand-in
(`AllMixes`). Otherwise orders are sampled (`sampling.permutations`). The choice, like the values,
never depends on the rows or on the number of threads.
"""

from collections.abc import Callable, Hashable
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.games.game_tables import all_coalitions
from whyproof.attribution.games.row_games import (
    FEW_COALITIONS,
    MOST_COALITIONS,
    GameSetup,
    RowGames,
    run_in_parts,
)
from whyproof.attribution.mixers import EncodedRow, Mixer, Mixes, first_bits, no_mixes, set_at
from whyproof.attribution.orderings.lattice import Lattice
from whyproof.attribution.orderings.plans import OrderPlan, TierPlan
from whyproof.attribution.orderings.quadrature import filled
from whyproof.attribution.problem import AttributionArrays
from whyproof.attribution.sampling.permutations import SampledWalks, walk_count
from whyproof.attribution.stand_ins import Marginals, WeightedRows
from whyproof.attribution.time_trial import TimeTrial
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Floats, Ints, Longs, Words
from whyproof.model.graphs import pack_cells
from whyproof.model.rows import Rows
from whyproof.runtime.jit import entry_point, kernel
from whyproof.runtime.threads import run_tasks

Part = TypeVar("Part")

#: Every coalition is evaluated if one row then takes at most this many mixes: by default, with
#: `samples`, and with `exact`.
AFFORDABLE, CHEAP, MOST_EXACT = 2**21, 2**17, 2**23
#: The most walks times features that are kept for the next call.
KEPT_STEPS = 2**22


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
        self._coalitions = pack_cells(self._known)
        self._subsets = _subsets(min(known.shape[1], len(known).bit_length() - 1))
        size = max(1, mixer.part_size(8) // len(known))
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

    def shapley_values(self, row: EncodedRow, part: slice) -> Floats:
        """The part's share of those, (players, k), where the coalitions are `all_coalitions`."""
        mixes, differs = self.prepare(row, part)
        outputs = self._mixer.mix(row, mixes)
        values = np.zeros((len(self._known), outputs.shape[1]))
        _add_shapley_values(differs, mixes.first, outputs, self._shares[part], values)
        return values

    def prepare(self, row: EncodedRow, part: slice) -> tuple[Mixes, Bools]:
        """What a part evaluates, and where each of its stand-ins differs from the row."""
        differs = self._mixer.differing(row, self._cells[part], self._player_of, len(self._known))
        coalitions = self._known.shape[1]
        counts = np.minimum(1 << differs.sum(axis=1).clip(max=40), coalitions)
        first = np.append(0, counts.cumsum())
        unknown = no_mixes(len(self._known), first[-1])
        _write_subsets(differs, self._coalitions, coalitions, self._subsets, first, unknown)
        return Mixes(self._cells[part], first, unknown, self._player_of), differs


@cache
def _subsets(players: int) -> Words:
    """Per player: the bitset of the subsets that hold it, in the order of a table."""
    return pack_cells(np.ascontiguousarray(all_coalitions(players).T))


class MixingGames(RowGames):
    """The games of the output that `mixer` evaluates."""

    def __init__(self, setup: GameSetup, mixer: Mixer, stand_ins: WeightedRows | Marginals) -> None:
        super().__init__(setup)
        self._mixer, self._stand_ins = mixer, stand_ins.restricted(mixer.used)
        self._player_of, self._exact = setup.players.unit_of, setup.exact
        self._threads = mixer.threads(setup.output.settings.n_jobs)
        self._kept_walks: dict[Hashable, SampledWalks] = {}

    @cached_property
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
        most, is_shapley = self._most_coalitions(plan, samples), plan == TierPlan((0,) * len(kept))
        if is_shapley and 2 ** len(kept) <= most and not self._exact:
            result = self._compute(rows, all_coalitions(len(kept)), None, player_of)
        elif (lattice := plan.lattice(most, self._exact)) is not None:
            result = self._compute(rows, lattice.known, lattice, player_of)
        elif self._exact:
            raise WhyproofError(
                f"exact values of this output need every coalition of {plan.player_count} features "
                "with every reference row, which is too many; drop exact=True to sample, or use "
                "groups or a Background of fewer rows."
            )
        else:
            result = self._sample(rows, self._walks(plan, player_of, samples, seed), len(kept))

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

    def _most_coalitions(self, plan: OrderPlan, samples: int | None) -> int:
        """The most that are all evaluated, and not sampled."""
        stand_ins = self._stand_ins
        sampled = walk_count(stand_ins, samples) * plan.player_count
        budget = MOST_EXACT if self._exact else AFFORDABLE if samples is None else CHEAP
        most = max(budget, sampled) // stand_ins.count
        if isinstance(stand_ins, WeightedRows) and (samples is None or self._exact):
            most = max(most, FEW_COALITIONS)
        return min(most, MOST_COALITIONS)

    def _compute(
        self, rows: Rows, known: Bools, lattice: Lattice | None, player_of: Ints
    ) -> AttributionArrays:
        """From these coalitions. Shapley values need no lattice, which takes long to build."""
        work = AllMixes(self._mixer, self._stand_ins.listed, known, player_of, self._exact)
        values = filled((len(rows), known.shape[1], len(self.base)), 0, self._exact)

        def share(row: EncodedRow, part: slice) -> Any:
            if lattice is None:
                return work.shapley_values(row, part)
            return lattice.values(work.table(row, part))

        self._run(rows, work, share, lambda _, parts: sum(parts), values)
        return AttributionArrays(values, self.base)

    def _walks(
        self, plan: OrderPlan, player_of: Ints, samples: int | None, seed: int
    ) -> SampledWalks:
        """The last ones are kept unless they are large, as drawing can cost as much as a row."""
        key = plan, player_of.tobytes(), samples, seed
        if (walks := self._kept_walks.get(key)) is None:
            walks = SampledWalks(self._mixer, self._stand_ins, plan, player_of, samples, seed)
            self._kept_walks = {key: walks} if walks.count * len(player_of) <= KEPT_STEPS else {}
        return walks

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
        count = mixes.size
        trial = TimeTrial(
            "explain fewer rows at a time, or give a Background of fewer rows (a hundred often "
            "do), groups, or fewer samples."
        )
        total = count * len(work.parts) * rows / self._threads
        trial.probe(lambda some: self._mixer.mix(row, mixes.head(some)), count, total)


@entry_point
def _write_subsets(
    differs: Bools, coalitions: Words, count: int, subsets: Words, first: Longs, unknown: Words
) -> None:
    """Per stand-in: the `count` coalitions themselves, or all subsets of its differing players."""
    for source in range(len(differs)):
        bit, size = 0, first[source + 1] - first[source]
        for player in range(differs.shape[1]):
            if differs[source, player]:
                known = coalitions[player] if size == count else subsets[bit]
                for word in range((size + 63) >> 6):
                    lacking = ~known[word] & first_bits(size - 64 * word)
                    set_at(unknown[player], first[source] + 64 * word, lacking)
                bit += 1


@kernel(fastmath={"reassoc"})
def _add_shapley_values(
    differs: Bools, first: Longs, outputs: Floats, shares: Floats, values: Floats
) -> None:
    """Add each stand-in's share of the Shapley values of the game on its differing players.

    The halves of that game's table differ in its last player. Interleaving them makes the player
    before it the last, so every sum runs over contiguous numbers, and with the same weights.
    """
    tables = np.empty((2, 1 << differs.shape[1]))
    sizes, weights = np.zeros(tables.shape[1], dtype=np.uint8), np.empty(tables.shape[1])
    by_size = np.empty(differs.shape[1] + 1)
    for subset in range(1, len(sizes)):
        sizes[subset] = sizes[subset >> 1] + (subset & 1)
    for source in range(len(differs)):
        half = (first[source + 1] - first[source]) >> 1
        if half == 0:
            continue
        others = sizes[half - 1]
        by_size[0] = shares[source] / (others + 1)
        for size in range(others):
            by_size[size + 1] = by_size[size] * (size + 1) / (others - size)
        for subset in range(half):
            weights[subset] = by_size[sizes[subset]]
        for output in range(outputs.shape[1]):
            table, turned = tables[0], tables[1]
            for subset in range(2 * half):
                table[subset] = outputs[first[source] + subset, output]
            for player in range(differs.shape[1] - 1, -1, -1):
                if differs[source, player]:
                    value = 0.0
                    for subset in range(half):
                        without, joined = table[subset], table[half + subset]
                        value += weights[subset] * (joined - without)
                        turned[2 * subset], turned[2 * subset + 1] = without, joined
                    values[player, output] += value
                    table, turned = turned, table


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

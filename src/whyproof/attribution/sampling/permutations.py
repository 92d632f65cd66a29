"""Sampled values of an evaluated output, from walks along drawn orders.

A walk starts at a stand-in and takes the row's values one player at a time. Each change of the
output is a draw of that player's marginal contribution, at the cost of one evaluation. Every
background row gets its own walks, so all of the background is used and the values add up exactly.

Orders come in antithetic pairs, in which a player that is early in one is late in the other
(Mitchell, Cooper, Frank and Holmes, "Sampling Permutations for Shapley Value Estimation"). Pairs
come in twins: two independent pairs of the same weight and distribution, whose squared difference
is an unbiased estimate of their variance. The draws depend on the seed alone, never on the rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.mixers import EncodedRow, Mixer, Mixes
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.attribution.sampling.standard_errors import ROUNDING, OrderCounts, standard_errors
from whyproof.attribution.stand_ins import Marginals, WeightedRows
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Floats, Ints, Longs
from whyproof.runtime.jit import kernel

#: Walks for each row by default, and the fewest that give a trustworthy standard error.
USUAL_WALKS = 4096
FEWEST_WALKS = 256
#: Pairs of walks of no weight, which look for the size of the changes that rare orders bring.
SCOUT_PAIRS = 32
#: The most entries of all the orders, and of the mixes of one twin.
MOST_DRAWN = 2**27
MOST_TWIN_ENTRIES = 2**28


class Tally(NamedTuple):
    """Sums and maxima per player and output, over some walks."""

    value: Floats
    variance: Floats
    varied: Floats  # the twins whose two pairs gave different values
    jump: Floats  # the largest change that was met
    contested: Floats  # positive if it differs from a stand-in from which another one differs too


def walk_count(stand_ins: WeightedRows | Marginals, samples: int | None) -> int:
    """About how many walks each row takes."""
    each = stand_ins.count if isinstance(stand_ins, WeightedRows) else 1
    return max(4 * each, USUAL_WALKS if samples is None else max(FEWEST_WALKS, samples * each))


class SampledWalks:
    """The drawn walks, split into `parts` whose tallies add up. `count` of them have weight."""

    def __init__(
        self,
        mixer: Mixer,
        stand_ins: WeightedRows | Marginals,
        plan: OrderPlan,
        player_of: Ints,
        samples: int | None,
        seed: int,
    ) -> None:
        players, walks = plan.player_count, walk_count(stand_ins, samples)
        width = players if isinstance(stand_ins, WeightedRows) else len(player_of)  # drawn per walk
        if walks * width > MOST_DRAWN or 4 * players**2 > MOST_TWIN_ENTRIES:
            raise WhyproofError(
                f"{walks:,} orders of {width:,} features are too many to sample; give fewer "
                "samples, a Background of fewer rows, or groups."
            )
        rng = np.random.default_rng(seed)
        self._mixer, self._player_of = mixer, player_of
        self._cells, pairs, self._weights = stand_ins.allot(walks, rng)
        self._orders = plan.draw_pairs(rng, int(pairs.sum())).reshape(-1, players)
        self.count = len(self._orders)
        swaps = OrderCounts(plan, np.unique(player_of[mixer.used]))
        swaps.count(self._orders)
        self._is_movable, self._is_rare = swaps.is_movable, swaps.is_rare
        self._drawn_from = stand_ins if isinstance(stand_ins, Marginals) else None
        if self._is_rare.any():
            pairs = np.append(pairs, self._add_scouts(plan, rng))
        self._source = np.repeat(np.arange(len(pairs)), 2 * pairs)
        self._starts = mixer.outputs(self._cells)
        self.base = ((pairs * self._weights)[:, None] * self._starts).sum(axis=0)
        size = 4 * max(1, mixer.part_size() // (4 * players))
        self.parts = [slice(start, start + size) for start in range(0, len(self._source), size)]

    def _add_scouts(self, plan: OrderPlan, rng: np.random.Generator) -> Longs:
        """Add twins of no weight, in which no order is rare. Returns each one's pairs."""
        sources = np.linspace(0, len(self._cells) - 1, SCOUT_PAIRS // 2).astype(np.int64)
        orders = plan.equalised.draw_pairs(rng, SCOUT_PAIRS).reshape(-1, plan.player_count)
        self._orders = np.concatenate([self._orders, orders])
        self._cells = np.concatenate([self._cells, self._cells[sources]])
        self._weights = np.append(self._weights, np.zeros(len(sources)))
        return np.full(len(sources), 2)

    def tally(self, row: EncodedRow, part: slice) -> Tally:
        """The part's share of a row's values and of their variances."""
        mixes, differs, source, sources = self.prepare(row, part)
        outputs = self._mixer.mix(row, mixes)
        tally = Tally(*np.zeros((5, differs.shape[1], outputs.shape[1])))
        tally.contested[differs[differs.sum(axis=1) > 1].any(axis=0)] = 1
        starts, weights = self._starts[sources], self._weights[sources]
        add_walks(differs, source, self._orders[part], starts, outputs, weights, tally)
        return tally

    def estimate(
        self, row: EncodedRow, tallies: list[Tally], least_jump: float
    ) -> tuple[Floats, Floats]:
        """A row's values and standard errors, which allow for a change of at least `least_jump`."""
        parts = np.array(tallies)
        total = Tally(*parts.sum(axis=0))
        own_jumps = Tally(*parts.max(axis=0)).jump
        jump = max(least_jump, own_jumps.max())
        jump = jump or np.abs(self._starts).max() or 1.0  # where the output never moved
        may_vary = self._is_movable & total.contested.any(axis=1)
        if self._drawn_from is not None:
            # Stand-ins are drawn too, so only a feature that always has the row's value is sure.
            features = self._drawn_from.can_differ(row.cells) & self._mixer.used
            may_vary[self._player_of[features]] = True
        weight = self._weights.max() / 2  # of the heaviest walk
        room = weight * jump, weight * own_jumps
        errors = standard_errors(total.variance, total.varied, may_vary, self._is_rare, *room)
        return total.value, errors

    def prepare(self, row: EncodedRow, part: slice) -> tuple[Mixes, Bools, Longs, slice]:
        """A mix for each step of each walk but the last, and then one for the row itself."""
        source, players = self._source[part], self._orders.shape[1]
        sources = slice(source[0], source[-1] + 1)
        source, cells = source - source[0], self._cells[sources]
        differs = self._mixer.differing(row, cells, self._player_of, players)
        first = np.append(0, (np.bincount(source) * (differs.sum(axis=1) - 1).clip(0)).cumsum())
        first[-1] += 1
        known = np.ones((players, first[-1]), dtype=np.bool_)
        _write_prefixes(differs, source, self._orders[part], known)
        return Mixes(cells, first, known, self._player_of), differs, source, sources


@kernel
def _write_prefixes(differs: Bools, source: Longs, orders: Ints, known: Bools) -> None:
    """Clear each differing player in the mixes that come before its step."""
    start = 0
    for walk in range(len(orders)):
        step = 0
        for player in orders[walk]:
            if differs[source[walk], player]:
                for earlier in range(step):
                    known[player, start + earlier] = False
                step += 1
        start += max(step - 1, 0)


@kernel
def add_walks(
    differs: Bools,
    source: Longs,
    orders: Ints,
    starts: NDArray[Any],
    outputs: NDArray[Any],
    weights: Floats,
    tally: Tally,
) -> None:
    """Four walks in a row are a twin. The last line of `outputs` is the row's own."""
    gap = np.zeros(orders.shape[1])
    for output in range(outputs.shape[1]):
        mix, largest = 0, 0.0
        for walk in range(len(orders)):
            differ, level = differs[source[walk]], starts[source[walk], output]
            weight, steps_left = weights[source[walk]] / 2, 0
            for player in range(len(differ)):
                steps_left += differ[player]
            for player in orders[walk]:
                if differ[player]:
                    steps_left -= 1
                    reached = outputs[mix if steps_left else len(outputs) - 1, output]
                    change, level = reached - level, reached
                    mix += steps_left > 0
                    tally.value[player, output] += weight * change
                    largest = max(largest, abs(level), abs(change))
                    tally.jump[player, output] = max(tally.jump[player, output], abs(change))
                    gap[player] += weight * change if walk & 2 else -weight * change
            if walk & 3 == 3:
                for player in range(len(gap)):
                    tally.variance[player, output] += gap[player] ** 2
                    tally.varied[player, output] += abs(gap[player]) > ROUNDING * weight * largest
                    gap[player] = 0
                largest = 0.0

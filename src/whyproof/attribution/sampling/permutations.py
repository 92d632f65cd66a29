"""Sampled values of an evaluated output, from walks along drawn orders.

A walk starts at a stand-in and takes the row's values one player at a time. Each change of the
output is a draw of that player's marginal contribution, at the cost of one evaluation. Every
background row gets its own walks, so all of the background is used and the values add up exactly.

Orders come in antithetic pairs, in which a player that is early in one is late in the other
(Mitchell, Cooper, Frank and Holmes, "Sampling Permutations for Shapley Value Estimation"). Pairs
come in twins: two independent pairs of the same weight and distribution, whose squared difference
is an unbiased estimate of their variance. The draws depend on the seed alone, never on the rows.
"""

from typing import NamedTuple

import numpy as np

from whyproof.attribution.mixers import EncodedRow, Mixer, Mixes, first_bits, no_mixes, set_at
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.attribution.sampling.standard_errors import ROUNDING, OrderCounts, standard_errors
from whyproof.attribution.stand_ins import Marginals, WeightedRows
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Floats, Ints, Longs, Words
from whyproof.runtime.jit import entry_point, kernel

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


class Walks(NamedTuple):
    """Walks to one row. Four that follow each other are a twin."""

    steps: Ints  # the players whose values change, walk after walk
    lengths: Longs  # per walk, like the rest
    starts: Floats  # the outputs of its stand-in
    weights: Floats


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
        mixes, differs, walks = self.prepare(row, part)
        outputs = self._mixer.mix(row, mixes)
        tally = Tally(*np.zeros((5, differs.shape[1], outputs.shape[1])))
        tally.contested[differs[differs.sum(axis=1) > 1].any(axis=0)] = 1
        add_walks(walks, outputs, tally)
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

    def prepare(self, row: EncodedRow, part: slice) -> tuple[Mixes, Bools, Walks]:
        """A mix for each step of each walk but the last, and then one for the row itself."""
        source, orders = self._source[part], self._orders[part]
        cells, own_source = self._cells[source[0] : source[-1] + 1], source - source[0]
        differs = self._mixer.differing(row, cells, self._player_of, orders.shape[1])
        lengths = differs.sum(axis=1)
        first = np.append(0, (np.bincount(own_source) * (lengths - 1).clip(0)).cumsum())
        first[-1] += 1
        unknown, steps = no_mixes(orders.shape[1], first[-1]), np.empty(orders.size, dtype=np.int32)
        _write_prefixes(differs, own_source, orders, steps, unknown)
        walks = Walks(steps, lengths[own_source], self._starts[source], self._weights[source] / 2)
        return Mixes(cells, first, unknown, self._player_of), differs, walks


@entry_point
def _write_prefixes(
    differs: Bools, source: Longs, orders: Ints, steps: Ints, unknown: Words
) -> None:
    """List the differing players, and make each unknown in the mixes that come before its step."""
    start = count = 0
    for walk in range(len(orders)):
        first = count
        for player in orders[walk]:
            steps[count] = player
            count += differs[source[walk], player]
        for step in range(1, count - first):
            bitset = unknown[steps[first + step]]
            for word in range((step + 63) >> 6):
                set_at(bitset, start + 64 * word, first_bits(step - 64 * word))
        start += max(count - first - 1, 0)


@kernel
def add_walks(walks: Walks, outputs: Floats, tally: Tally) -> None:
    """`outputs` has a line for each step but a walk's last, and then one for the row itself."""
    players = len(tally.value)
    changes, jumps = np.zeros((2, players)), np.zeros(players)
    for output in range(outputs.shape[1]):
        mix, first, largest = 0, 0, 0.0
        for walk in range(len(walks.lengths)):
            level, length, pair = walks.starts[walk, output], walks.lengths[walk], walk >> 1 & 1
            for step in range(length):
                player = walks.steps[first + step]
                reached = outputs[mix + step if step < length - 1 else len(outputs) - 1, output]
                change, level = reached - level, reached
                changes[pair, player] += change
                jumps[player] = max(jumps[player], abs(change))
                largest = max(largest, max(abs(level), abs(change)))
            mix, first = mix + max(length - 1, 0), first + length
            if walk & 3 == 3:
                weight = walks.weights[walk]
                for player in range(players):
                    one, other = weight * changes[0, player], weight * changes[1, player]
                    tally.value[player, output] += one + other
                    tally.variance[player, output] += (one - other) ** 2
                    tally.varied[player, output] += abs(one - other) > ROUNDING * weight * largest
                    changes[0, player] = changes[1, player] = 0.0
                largest = 0.0
        for player in range(players):
            tally.jump[player, output], jumps[player] = jumps[player], 0.0

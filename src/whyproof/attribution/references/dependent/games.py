"""The games of a fitted distribution, by evaluating the model on draws from it.

Values come from walks along drawn orders, as in `sampling.permutations`, except that the unknown
features are drawn anew at each step. The two walks of a pair have mirrored draws as well as
mirrored orders. Every walk leads from a stand-in to the row, so the values add up.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from whyproof.attribution.games.row_games import GameSetup, RowGames, run_in_parts
from whyproof.attribution.mixers import EncodedRow, Mixer
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.attribution.problem import AttributionArrays
from whyproof.attribution.references.dependent.drawing import (
    Chain,
    Draws,
    Known,
    draw_stand_ins,
    draw_steps,
    even_points,
)
from whyproof.attribution.references.dependent.fit import Fit, random_stream
from whyproof.attribution.sampling.permutations import (
    FEWEST_WALKS,
    MOST_DRAWN,
    Tally,
    Walks,
    add_walks,
)
from whyproof.attribution.sampling.standard_errors import OrderCounts, standard_errors
from whyproof.attribution.time_trial import TimeTrial
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.rows import Rows
from whyproof.runtime.threads import run_tasks

#: By default a row takes so many walks, or more if they have fewer steps than this in all.
USUAL_WALKS, USUAL_STEPS = 1024, 8192
#: Walks come in blocks of a power of two, each of which has evenly spread points.
BLOCK = 128
#: The draws behind each value of `explainer.game`.
GAME_DRAWS = 4096
#: About the most multiplications of one call to the kernel that draws.
MOST_WORK = 2**27

_Row = tuple[EncodedRow, Known]


class DependentGames(RowGames):
    """The games of the output that `mixer` evaluates, where the `chain` has that mixer's cells."""

    def __init__(self, setup: GameSetup, mixer: Mixer, fit: Fit, chain: Chain) -> None:
        super().__init__(setup)
        self._mixer, self._fit, self._chain = mixer, fit, chain
        self._threads = mixer.threads(setup.output.settings.n_jobs)
        self._dimensions = len(fit.scored) + len(fit.scales)  # of one draw
        self._is_constant = np.array([scale.is_constant for scale in fit.scales])

    @property
    def fit(self) -> str:
        """The mixture, in words."""
        return self._fit.description

    @cached_property
    def _game_draws(self) -> tuple[Draws, Cells]:
        rng = random_stream("game")
        points = even_points(GAME_DRAWS // 2, self._dimensions, rng)
        return draw_stand_ins(self._fit.mixture, self._chain, points, rng)

    @property
    def base(self) -> Floats:
        """The mean output of the draws behind `coalition_values`."""
        return self._mixer.outputs(self._game_draws[1]).mean(axis=0)

    def coalition_values(self, row: Rows, known: Bools) -> Floats:
        """Means over the same draws for every coalition: shape (coalitions, k)."""
        encoded, own = self._encoded(row)(0)
        draws, width = self._game_draws[0], len(own.cells)
        size = max(1, self._mixer.part_size() // (4 * GAME_DRAWS))
        trial = TimeTrial("use groups, or explainer.attribute, which samples orders.")

        def means(start: int) -> Floats:
            unknown = ~known[start : start + size, self.setup.players.unit_of]
            cells = np.empty((len(unknown), GAME_DRAWS, 1, width), dtype=np.int32)
            with trial.timing(len(unknown) / len(known), self._threads):
                for line, drawn in zip(unknown.astype(np.int32), cells, strict=True):
                    times = np.tile(line, (GAME_DRAWS, 1))
                    draw_steps(self._fit.mixture, self._chain, own, draws, times, drawn)
                outputs = self._mixer.whole(encoded, cells.reshape(-1, width))
            # Along the last axis, equal outputs have equal means in a part of any size.
            return np.ascontiguousarray(outputs.T).reshape(-1, len(cells), GAME_DRAWS).mean(2).T

        starts = range(0, len(known), size)
        tables = run_tasks(means, starts, self._threads, "Evaluating coalitions")
        return np.concatenate(tables) if tables else np.empty((0, len(self.base)))

    def attribute(
        self, rows: Rows, plan: OrderPlan, samples: int | None, seed: int
    ) -> AttributionArrays:
        """The values of the rows, which are always sampled."""
        players, mixture, chain = plan.player_count, self._fit.mixture, self._chain
        encoded, count = self._encoded(rows), self._walk_count(players, samples)
        rng = random_stream("walks", seed)
        points = even_points(count // 2, players + self._dimensions, rng)
        orders = plan.draw_pairs(rng, count // 2, points[:, :players]).reshape(count, players)
        times = orders.argsort(axis=1).astype(np.int32).take(self.setup.players.unit_of, axis=1)
        draws, stand_ins = draw_stand_ins(mixture, chain, points[:, players:], rng)
        starts, size = self._mixer.outputs(stand_ins), self._part_size(players)
        swaps = OrderCounts(plan, self.active)
        swaps.count(orders)
        trial = TimeTrial("explain fewer rows at a time, or give groups or fewer samples.")

        def tally(row: _Row, part: slice) -> Tally:
            walks, width = times[part].shape
            # The last step of every walk is the row itself, which is evaluated once.
            cells = np.empty((walks * (players - 1) + 1, width), dtype=np.int32)
            cells[-1], steps = row[0].cells, cells[:-1].reshape(walks, players - 1, width)
            with trial.timing(walks / (count * len(rows)), self._threads):
                draw_steps(mixture, chain, row[1], draws.take(part), times[part], steps)
                outputs = self._mixer.whole(row[0], cells)
            found = Tally(*np.zeros((5, players, outputs.shape[1])))
            lengths, weights = np.full(walks, players), np.full(walks, 1 / count)
            add_walks(Walks(orders[part].ravel(), lengths, starts[part], weights), outputs, found)
            return found

        parts = [slice(start, start + size) for start in range(0, count, size)]
        estimates = np.zeros((len(rows), 2, players, starts.shape[1]))
        estimate = partial(
            self._estimate, stand_ins=stand_ins, starts=starts, is_rare=swaps.is_rare
        )
        run_in_parts(encoded, parts, tally, estimate, estimates, self._threads)
        return AttributionArrays(estimates[:, 0], starts.mean(axis=0), estimates[:, 1], count)

    def _estimate(
        self, row: _Row, tallies: list[Tally], stand_ins: Cells, starts: Floats, is_rare: Bools
    ) -> tuple[Floats, Floats]:
        """A row's values and errors. Only a constant column that changes nothing is sure."""
        total = Tally(*np.sum(tallies, axis=0))
        jump = max(self.setup.output.label_span, *(each.jump.max() for each in tallies))
        room = (jump or np.abs(starts).max() or 1.0) / len(starts)
        matters = ~self._is_constant | (self._mixer.used & (stand_ins[0] != row[0].cells))
        may_vary = np.isin(self.active, self.setup.players.unit_of[matters])
        errors = standard_errors(total.variance, total.varied, may_vary, is_rare, room, room)
        return total.value, errors

    def _encoded(self, rows: Rows) -> Callable[[int], _Row]:
        """From a position among the rows to that row, for the mixer and for the mixture."""
        cells, (scores, states) = self._mixer.encode(rows), self._fit.encode(rows)
        return lambda at: (
            self._mixer.encoded_row(rows, cells, at),
            Known(cells[at], states[at], scores[at]),
        )

    def _walk_count(self, players: int, samples: int | None) -> int:
        """Whole blocks."""
        wanted = max(USUAL_WALKS, USUAL_STEPS / players) if samples is None else samples
        count, chain = BLOCK * math.ceil(max(wanted, FEWEST_WALKS) / BLOCK), self._chain
        drawn = 8 * len(chain.features) + len(chain.is_confounded) * len(chain.cumulative)
        if count * drawn > MOST_DRAWN:
            raise WhyproofError(
                f"{count:,} orders of {len(chain.features):,} features are too many to sample; "
                "give fewer samples."
            )
        return count

    def _part_size(self, players: int) -> int:
        """The walks that are drawn and evaluated at once."""
        size, components = self._fit.mixture.means.shape
        most = min(self._mixer.part_size() // players, MOST_WORK // (components * size**3 + 1))
        return 4 * max(1, most // 4)

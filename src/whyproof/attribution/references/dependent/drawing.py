"""Draws of the unknown features from a mixture, for each step of a walk along an order.

Features come in tiers, and each tier is drawn given all earlier ones. Unless it is confounded, it
is also drawn given its own known features. That is the distribution after an intervention on the
known features of a chain graph (Heskes, Sijben, Bucur and Claassen, "Causal Shapley Values"). With
one tier it is the plain conditional distribution.

Line up the scores by tier, and inside a tier as they become known. At every step, what a draw is
conditioned on is then a prefix of that line, so one Cholesky factor for each component serves the
whole walk. A known score fixes its innovation: its standardised gap from what the prefix predicts.
A score that the row lacks never becomes known, and stands last in its tier.

All steps of a walk share their random numbers: Gumbel noise that picks the component, a uniform
number for each state, and the innovations of the stand-in at which the walk starts. So a feature
that tells nothing about the others leaves them as they are, and adds no noise.

For d scores and k components a walk costs about k d^3 / 6, and several times that with many tiers.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from whyproof.attribution.references.dependent.columns import NO_ROW, NO_STATE, PLACES, SCORE_LIMIT
from whyproof.attribution.references.dependent.fit import Fit
from whyproof.attribution.references.dependent.mixture import Mixture
from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.runtime.jit import entry_point, kernel, subroutine

#: The cell of the state that has many values, and the time of a score that never becomes known.
NO_CELL, NEVER = -1, 2**30


class Chain(NamedTuple):
    """The features by tier, and the way from their states and scores to a mixer's cells.

    Attributes
    ----------
    features, feature_starts, score_starts
        The features, tier by tier, and where each tier starts among them and in the line of scores.
    score_of, first_state
        Per feature: its score or -1, and its first state.
    cumulative
        Shape (components, states): the chance of a state, or of an earlier one of its feature.
    state_cells, rest_cells
        The cell of each state, or else `NO_CELL`, and per feature that of each place of the rest.
    """

    features: Longs
    feature_starts: Longs
    score_starts: Longs
    is_confounded: Bools
    score_of: Longs
    first_state: Longs
    cumulative: Floats
    state_cells: Cells
    rest_cells: Cells

    @classmethod
    def of(cls, fit: Fit, cells: Cells, tier_of: Longs, is_confounded: Bools) -> Self:
        """For a fit whose rows have these cells."""
        tiers, scales = np.arange(len(is_confounded) + 1), list(enumerate(fit.scales))
        score_of = np.full(len(tier_of), -1)
        score_of[fit.scored] = np.arange(len(fit.scored))
        chances = np.split(np.exp(fit.mixture.log_chances), fit.first_state[1:-1])
        state_cells = [
            np.where(each.state_rows == NO_ROW, NO_CELL, cells[each.state_rows, at])
            for at, each in scales
        ]
        return cls(
            features=tier_of.argsort(kind="stable"),
            feature_starts=np.sort(tier_of).searchsorted(tiers),
            score_starts=np.sort(tier_of[fit.scored]).searchsorted(tiers),
            is_confounded=is_confounded,
            score_of=score_of,
            first_state=fit.first_state,
            cumulative=np.concatenate([each.cumsum(axis=0) for each in chances]).T.copy(),
            state_cells=np.concatenate(state_cells),
            rest_cells=np.array([cells[each.rest_rows, at] for at, each in scales]),
        )


class Known(NamedTuple):
    """A row: per feature its cell and state, and its scores."""

    cells: Cells
    states: Ints
    scores: Floats


class Draws(NamedTuple):
    """Per walk: its random numbers, and the scores and each tier's component of its stand-in."""

    gumbels: Floats
    uniforms: Floats
    scores: Floats
    components: Longs

    def take(self, part: slice) -> "Draws":
        """Those of some walks."""
        return Draws._make(each[part] for each in self)


class _Workspace(NamedTuple):
    """One walk. Arrays go by place in the `line` of scores, which `place_of` gives for a score.

    The first `valid[0]` places have the `innovations` of their `values` under each component, and
    `log_density[p]` is that of the values before place p.
    """

    line: Longs
    place_of: Longs
    times: Longs
    factor: Floats
    log_diagonal: Floats
    values: Floats
    noise: Floats
    innovations: Floats
    log_density: Floats
    valid: Longs
    earlier: Floats
    evidence: Floats

    @classmethod
    def empty(cls, mixture: Mixture) -> Self:
        size, k = mixture.means.shape
        shapes = (size, size, k), (size, k), size, size, (size, k), (size + 1, k)
        lines = np.zeros((3, size), dtype=np.int64)
        return cls._make([*lines, *map(np.zeros, shapes), np.zeros(1, np.int64), *np.zeros((2, k))])


def even_points(pairs: int, width: int, rng: np.random.Generator) -> Floats:
    """Uniform points that fill the cube more evenly than independent ones: scrambled Sobol points.

    The points are shuffled, so two neighbours differ as independent ones do, and a standard error
    from twins is that of independent draws. The true error is usually smaller.
    """
    from scipy.stats.qmc import Sobol

    points = Sobol(width, bits=30, seed=rng).random_base2((pairs - 1).bit_length())
    return rng.permutation(points[:pairs]) + 2.0**-31  # so that none is 0


def draw_stand_ins(
    mixture: Mixture, chain: Chain, points: Floats, rng: np.random.Generator
) -> tuple[Draws, Cells]:
    """Two mirrored draws with nothing known for each of the `points`, and their cells.

    A point has a uniform number for each score, and then for each feature.
    """
    size, components = mixture.means.shape
    pairs, tiers, width = len(points), len(chain.is_confounded), len(chain.features)

    def mirrored(uniforms: Floats) -> Floats:
        return np.stack([uniforms, 1 - uniforms], axis=1).reshape(2 * pairs, *uniforms.shape[1:])

    draws = Draws(
        gumbels=-np.log(-np.log(mirrored(rng.random((pairs, tiers, components)).clip(2.0**-53)))),
        uniforms=mirrored(points[:, size:]),
        scores=ndtri(mirrored(points[:, :size])),
        components=np.zeros((2 * pairs, tiers), dtype=np.int64),
    )
    nothing = Known(np.zeros(width, np.int32), np.zeros(width, np.int32), np.full(size, np.nan))
    times, cells = np.zeros((2, 2 * pairs, width), dtype=np.int32)
    one_step = cells.reshape(-1, 1, width)
    _walk(mixture, chain, nothing, draws, times, True, _Workspace.empty(mixture), one_step)
    return draws, cells


def draw_steps(
    mixture: Mixture, chain: Chain, row: Known, draws: Draws, times: Ints, cells: Cells
) -> None:
    """Fill `cells`, (walks, steps, features). At step s, `times[walk] <= s` marks what is known."""
    _walk(mixture, chain, row, draws, times, False, _Workspace.empty(mixture), cells)


@entry_point
def _walk(
    mixture: Mixture,
    chain: Chain,
    row: Known,
    draws: Draws,
    times: Ints,
    is_start: bool,
    room: _Workspace,
    cells: Cells,
) -> None:
    """With `is_start`, the draws' scores are plain noise, and become those of their stand-ins."""
    size = len(room.line)
    for walk in range(len(times)):
        if _line_up(chain, row.scores, times[walk], room) or walk == 0:
            _factorise(mixture.covariances, room.line, room.factor, room.log_diagonal)
        for place in range(size):
            room.values[place] = room.noise[place] = draws.scores[walk, room.line[place]]
        room.valid[0] = 0
        for tier in range(0 if is_start else len(chain.is_confounded)):
            _advance(mixture.means, room, chain.score_starts[tier + 1])
            for place in range(chain.score_starts[tier], chain.score_starts[tier + 1]):
                room.noise[place] = room.innovations[place, draws.components[walk, tier]]
        for step in range(cells.shape[1]):
            now = -1 if is_start else step
            for k in range(len(room.earlier)):
                room.earlier[k] = mixture.log_weights[k]
            for tier in range(len(chain.is_confounded)):
                gumbels, uniforms = draws.gumbels[walk, tier], draws.uniforms[walk]
                component = _draw_tier(
                    mixture, chain, row, times[walk], now, tier, gumbels, uniforms, room,
                    cells[walk, step],
                )  # fmt: skip
                if is_start:
                    draws.components[walk, tier] = component
        for place in range(size if is_start else 0):
            draws.scores[walk, room.line[place]] = room.values[place]


@subroutine
def _line_up(chain: Chain, scores: Floats, times: Ints, room: _Workspace) -> bool:
    """Sort the scores by tier and time. Returns whether the line differs from the last one."""
    count = 0
    for tier in range(len(chain.is_confounded)):
        for feature in chain.features[chain.feature_starts[tier] : chain.feature_starts[tier + 1]]:
            score = chain.score_of[feature]
            if score >= 0:
                time, place = NEVER if np.isnan(scores[score]) else times[feature], count
                while place > chain.score_starts[tier] and room.times[place - 1] > time:
                    room.times[place] = room.times[place - 1]
                    room.line[place] = room.line[place - 1]
                    place -= 1
                room.times[place], room.line[place] = time, score
                count += 1
    has_changed = False
    for place in range(count):
        has_changed |= room.place_of[room.line[place]] != place
        room.place_of[room.line[place]] = place
    return has_changed


@subroutine
def _factorise(covariances: Floats, line: Longs, factor: Floats, log_diagonal: Floats) -> None:
    """Each component's Cholesky factor, for the scores in this line."""
    components = factor.shape[2]
    for a in range(len(line)):
        for b in range(a + 1):
            for k in range(components):
                factor[a, b, k] = covariances[line[a], line[b], k]
            for c in range(b):
                for k in range(components):
                    factor[a, b, k] -= factor[a, c, k] * factor[b, c, k]
            for k in range(components if b < a else 0):
                factor[a, b, k] /= factor[b, b, k]
        for k in range(components):
            factor[a, a, k] = np.sqrt(factor[a, a, k])
            log_diagonal[a, k] = np.log(factor[a, a, k])


@kernel(_nrt=False, forceinline=True)
def _advance(means: Floats, room: _Workspace, stop: int) -> None:
    """Make the places before `stop` valid."""
    factor, innovations, components = room.factor, room.innovations, means.shape[1]
    for a in range(room.valid[0], stop):
        for k in range(components):
            innovations[a, k] = room.values[a] - means[room.line[a], k]
        for b in range(a):
            for k in range(components):
                innovations[a, k] -= factor[a, b, k] * innovations[b, k]
        for k in range(components):
            innovations[a, k] /= factor[a, a, k]
            surprise = 0.5 * innovations[a, k] ** 2 + room.log_diagonal[a, k]
            room.log_density[a + 1, k] = room.log_density[a, k] - surprise
    room.valid[0] = max(room.valid[0], stop)


@kernel(_nrt=False, forceinline=True)
def _set_value(room: _Workspace, place: int, value: float) -> None:
    if room.values[place] != value:
        room.values[place], room.valid[0] = value, min(room.valid[0], place)


@kernel(_nrt=False, forceinline=True)
def _draw_tier(
    mixture: Mixture,
    chain: Chain,
    row: Known,
    times: Ints,
    now: int,
    tier: int,
    gumbels: Floats,
    uniforms: Floats,
    room: _Workspace,
    cells: Cells,
) -> int:
    """Fill in one tier's cells, add its states to `room.earlier`, and return its component."""
    features = chain.features[chain.feature_starts[tier] : chain.feature_starts[tier + 1]]
    first, stop, components = chain.score_starts[tier], chain.score_starts[tier + 1], len(gumbels)
    known = first
    while known < stop and room.times[known] <= now:
        _set_value(room, known, row.scores[room.line[known]])
        known += 1
    given = first if chain.is_confounded[tier] else known
    _advance(mixture.means, room, given)
    for k in range(components):
        room.evidence[k] = room.earlier[k] + room.log_density[given, k] + gumbels[k]
    for feature in features[: 0 if chain.is_confounded[tier] else len(features)]:
        if times[feature] <= now and row.states[feature] != NO_STATE:
            for k in range(components):
                room.evidence[k] += mixture.log_chances[row.states[feature], k]
    best = 0
    for k in range(components):
        best = k if room.evidence[k] > room.evidence[best] else best
    for a in range(known, stop):
        value = mixture.means[room.line[a], best]
        for b in range(given):
            value += room.factor[a, b, best] * room.innovations[b, best]
        for b in range(given, a + 1):
            value += room.factor[a, b, best] * room.noise[b]
        _set_value(room, a, value)
    for feature in features:
        state, cells[feature] = row.states[feature], row.cells[feature]
        if times[feature] > now:
            state, cells[feature] = _draw_value(chain, room, feature, best, uniforms[feature])
        if state != NO_STATE and tier + 1 < len(chain.is_confounded):
            for k in range(components):
                room.earlier[k] += mixture.log_chances[state, k]
    return best


@kernel(_nrt=False, forceinline=True)
def _draw_value(
    chain: Chain, room: _Workspace, feature: int, component: int, uniform: float
) -> tuple[int, int]:
    """A feature's state and cell. Its score, if it has one, has been drawn."""
    state, last, below = chain.first_state[feature], chain.first_state[feature + 1] - 1, 0.0
    while state < last and chain.cumulative[component, state] < uniform:
        below = chain.cumulative[component, state]
        state += 1
    if chain.state_cells[state] != NO_CELL:
        return state, chain.state_cells[state]
    if chain.score_of[feature] >= 0:
        share = 0.5 + room.values[room.place_of[chain.score_of[feature]]] * (0.5 / SCORE_LIMIT)
    else:  # where the uniform number fell inside the state is uniform again
        share = (uniform - below) / (chain.cumulative[component, state] - below)
    place = int(min(share * PLACES, PLACES - 1)) if share > 0 else 0
    return state, chain.rest_cells[feature, place]

"""A mixture whose components are Gaussian in the scores and independent in the states.

Given any features, the others follow such a mixture again, so one fit serves every coalition. It is
fitted by expectation maximisation, in which a score that a row lacks is integrated out (Ghahramani
and Jordan, "Supervised Learning from Incomplete Data via an EM Approach"). scikit-learn's mixtures
take neither categories nor gaps, so it only picks the starting points. The number of components
doubles for as long as that makes held-out rows likelier.

With P the inverse covariance of the scores x that a row has, its *pull* on a component is
w = P (x - mean), padded with zeros. Averaged over the rows by responsibility, a step moves the mean
by C avg(w), and the second moment about the old mean by C avg(w w' - P) C, for the covariance C.
For d scores and k components, a step costs k d^2 for a row, and as much again for each gap of each
distinct pattern of gaps. Where many rows have the same gaps, both the log densities and the totals
are linear in the products of two scores, and two matrix products do that work.
"""

from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from scipy import sparse

from whyproof.model.arrays import Floats, Ints, Longs
from whyproof.runtime.deadline import stop_if_cancelled
from whyproof.runtime.jit import entry_point, kernel

#: The most components, the most of components times scores squared, and the rows that one needs.
MOST_COMPONENTS, MOST_COVARIANCES, ROWS_OF_COMPONENT = 64, 2**16, 20
#: One row in so many is held out.
HELD_OUT = 5
#: Steps end after so many, or when one adds less than this to a row's mean log-likelihood.
MOST_STEPS, LEAST_GAIN = 50, 3e-4
#: No direction has a smaller variance, so that a duplicated column leaves a covariance invertible.
LEAST_VARIANCE = 1e-5
#: The rows of one call to the kernel, and the fewest with the same gaps that are taken together.
BLOCK = 256
#: Products of two scores: the fewest of such rows, and about the most that exist at a time.
LEAST_RUN, BLOCK_PRODUCTS = 2**15, 2**16


class Mixture(NamedTuple):
    """The last axis of every array is the components, so that loops over it use SIMD.

    `log_chances` has the states of all features end to end.
    """

    log_weights: Floats
    means: Floats
    covariances: Floats
    log_chances: Floats


class Observations(NamedTuple):
    """Per row: its `scores`, with NaN for none, and its `states` as lines of `log_chances`."""

    scores: Floats
    states: Ints

    def take(self, positions: Longs) -> "Observations":
        """Some rows, of which those with the same gaps come together."""
        order = positions[np.lexsort((positions, *np.isnan(self.scores[positions]).T))]
        return Observations(self.scores[order], self.states[order])


class _Prior(NamedTuple):
    """Each component also sees one row with these `chances`, and some with this `covariance`."""

    chances: Floats
    covariance: Floats
    rows: float


class _Totals(NamedTuple):
    """Sums by responsibility: of 1, of w, of the lower half of w w' - P, and of each state."""

    rows: Floats
    pull: Floats
    spread: Floats
    states: Floats


class _Inverse(NamedTuple):
    """Per component: the inverse of a covariance, and minus half its log determinant."""

    matrix: Floats
    log_scale: Floats


def fit_mixture(seen: Observations, state_count: int, rng: np.random.Generator) -> Mixture:
    """The smallest mixture that no larger one clearly beats on held-out rows, fitted to all."""
    count, size = seen.scores.shape
    shuffled = rng.permutation(count)
    held, rest = (seen.take(part) for part in np.split(shuffled, [count // HELD_OUT]))
    chances = np.bincount(seen.states.ravel(), minlength=state_count) / count

    def tried(components: int, prior: _Prior) -> tuple[Floats, Mixture, _Prior]:
        mixture = _improved(_start(rest, chances, components, rng), rest, prior)
        return _expectations(mixture, held)[0], mixture, prior

    # Few rows for their columns need a pull towards independence, which would blur a duplicate.
    singles = (tried(1, _Prior(chances, np.eye(size), rows)) for rows in (0.01, size + 1.0))
    likelihoods, best, prior = max(singles, key=lambda each: each[0].mean())
    overall, components, failures = best.covariances[..., 0], 2, 0
    most = min(MOST_COMPONENTS, MOST_COVARIANCES // max(size, 1) ** 2, count // ROWS_OF_COMPONENT)
    while components <= most and failures < 2:
        # Components that share the whole volume equally would have this covariance.
        share = overall / components ** (2 / max(size, 1))
        larger = tried(components, _Prior(chances, share, size + 2.0))
        gains = larger[0] - likelihoods
        if gains.mean() > gains.std() / np.sqrt(len(gains)):
            (likelihoods, best, prior), failures = larger, 0
        else:
            failures += 1
        components *= 2
    return _improved(best, seen.take(shuffled), prior, LEAST_GAIN / 10)


def _start(
    seen: Observations, chances: Floats, components: int, rng: np.random.Generator
) -> Mixture:
    """A component for the rows that are nearest to each of some rows that lie far apart."""
    from sklearn.cluster import kmeans_plusplus

    (count, width), is_present = seen.states.shape, ~np.isnan(seen.scores)
    scores, lines = np.where(is_present, seen.scores, 0), np.arange(count, dtype=np.int32)
    entries = np.ones(count * width), (lines.repeat(width), seen.states.ravel())
    indicators = sparse.csr_array(entries, shape=(count, len(chances)))
    points = sparse.hstack([sparse.csr_array(scores), indicators], format="csr")
    centres = kmeans_plusplus(points, components, random_state=int(rng.integers(2**31)))[0]
    nearest = ((centres**2).sum(axis=1) - 2 * (points @ centres.T)).argmin(axis=1)
    members = (nearest[:, None] == np.unique(nearest)).astype(np.float64)
    rows = members.sum(axis=0)
    means = scores.T @ members / (is_present.T @ members + 1)
    residuals = is_present * (scores - members @ means.T) / np.sqrt(is_present.sum(axis=0) + 1)
    pooled = residuals.T @ residuals + 0.01 * np.eye(len(means))
    # Steps hardly move a chance that starts near zero.
    blurred = 0.8 * (indicators.T @ members) / rows + 0.2 * chances[:, None]
    covariances = pooled[..., None].repeat(len(rows), axis=2)
    return _packed(np.log(rows / count), means, covariances, np.log(blurred))


def _improved(
    mixture: Mixture, seen: Observations, prior: _Prior, least_gain: float = LEAST_GAIN
) -> Mixture:
    last = -np.inf
    for _ in range(MOST_STEPS):
        likelihoods, totals = _expectations(mixture, seen)
        mixture = _maximised(mixture, totals, prior)
        if abs(likelihoods.mean() - last) < least_gain:
            break
        last = likelihoods.mean()
    return mixture


def _maximised(mixture: Mixture, totals: _Totals, prior: _Prior) -> Mixture:
    """The next mixture, without the components that account for less than a row."""
    kept = np.flatnonzero(totals.rows >= 1)
    rows, old = totals.rows[kept], mixture.covariances.T[kept]
    spread, each = totals.spread.T[kept], rows[:, None, None]
    spread = spread + np.triu(spread, 1).mT
    shift = old @ totals.pull.T[kept, :, None] / each
    scatter = each * (old - shift @ shift.mT) + old @ spread @ old
    variances, axes = np.linalg.eigh(
        (scatter + prior.rows * prior.covariance) / (each + prior.rows)
    )
    covariances = axes * variances.clip(LEAST_VARIANCE)[:, None] @ axes.mT
    chances = (totals.states[:, kept] + prior.chances[:, None]) / (rows + 1)
    means = mixture.means[:, kept] + shift[..., 0].T
    return _packed(np.log(rows / rows.sum()), means, covariances.T, np.log(chances))


def _packed(*arrays: Floats) -> Mixture:
    return Mixture(*map(np.ascontiguousarray, arrays))


def _expectations(mixture: Mixture, seen: Observations) -> tuple[Floats, _Totals]:
    """Each row's log-likelihood, but for a term that no mixture changes, and the totals."""
    totals, likelihoods = _Totals(*map(np.zeros_like, mixture)), np.empty(len(seen.scores))
    stacked = mixture.covariances.T
    inverses = np.ascontiguousarray(np.linalg.inv(stacked).T, dtype=np.float64)
    whole = _Inverse(inverses, -0.5 * np.linalg.slogdet(stacked)[1])
    gaps, count, done = np.isnan(seen.scores), len(likelihoods), 0
    ends = np.array([0, *(1 + np.flatnonzero((gaps[1:] != gaps[:-1]).any(axis=1))), count])
    rows, sizes = np.diff(ends), (~gaps[ends[:-1]]).sum(axis=1)
    is_long = (rows >= BLOCK) & (rows * sizes**2 >= LEAST_RUN)
    runs = [ends[at : at + 2].tolist() for at in np.flatnonzero(is_long)]
    for first, stop in [*runs, (count, count)]:
        for block in starmap(slice, pairwise([*range(done, first, BLOCK), first])):
            scores, states = seen.scores[block], seen.states[block]
            _add_rows(mixture, whole, scores, states, likelihoods[block], totals)
            stop_if_cancelled()
        run, done = slice(first, stop), stop
        if first < stop:
            _add_run(mixture, seen.scores[run], seen.states[run], likelihoods[run], totals)
    return likelihoods, totals


def _add_run(
    mixture: Mixture, scores: Floats, states: Ints, likelihoods: Floats, totals: _Totals
) -> None:
    """`_add_rows` for rows with the same gaps. With z = (x, 1), a row's pull is `to_pull @ z`."""
    present = np.flatnonzero(~np.isnan(scores[0]))
    size, pairs = len(present), np.ix_(present, present)
    covariances, means = mixture.covariances[pairs].T, mixture.means[present].T
    inverse, (a, b) = np.linalg.inv(covariances), np.tril_indices(size + 1)
    to_gap = np.eye(size, size + 1) - means[:, :, None] * np.eye(1, size + 1, size)
    to_pull = inverse @ to_gap
    weights = (to_gap.mT @ to_pull)[:, a, b].T * np.where(a == b, -0.5, -1.0)[:, None]
    weights[-1] += mixture.log_weights - 0.5 * np.linalg.slogdet(covariances)[1]
    z, sums = np.vstack([scores.T[present], np.ones(len(scores))]), np.zeros_like(weights)
    step = max(16, BLOCK_PRODUCTS // len(a))
    for block in (slice(start, start + step) for start in range(0, len(scores), step)):
        products = z[a, block] * z[b, block]
        shares = np.ascontiguousarray(products.T @ weights)
        _share_out(mixture.log_chances, states[block], shares, likelihoods[block], totals)
        sums += products @ shares
        stop_if_cancelled()
    moments = np.empty((len(means), size + 1, size + 1))
    moments[:, a, b] = moments[:, b, a] = sums.T
    totals.pull[present] += (to_pull @ moments)[:, :, -1].T
    spread = to_pull @ moments @ to_pull.mT - moments[:, -1:, -1:] * inverse
    totals.spread[pairs] += np.tril(spread).transpose(1, 2, 0)


@entry_point
def _share_out(
    log_chances: Floats, states: Ints, shares: Floats, likelihoods: Floats, totals: _Totals
) -> None:
    """Turn the log densities of rows' scores into responsibilities, and count rows and states."""
    for row in range(len(states)):
        share = shares[row]
        for state in states[row]:
            for k in range(len(share)):
                share[k] += log_chances[state, k]
        likelihoods[row] = _normalise(share)
        for k in range(len(share)):
            totals.rows[k] += share[k]
        for state in states[row]:
            for k in range(len(share)):
                totals.states[state, k] += share[k]


@kernel
def _add_rows(
    mixture: Mixture,
    whole: _Inverse,
    scores: Floats,
    states: Ints,
    likelihoods: Floats,
    totals: _Totals,
) -> None:
    size, components = mixture.means.shape
    inverse, pull = np.empty((size, size, components)), np.empty((size, components))
    gap, present = np.empty((size, components)), np.empty(size, dtype=np.int64)
    log_scale, shares = np.empty(components), np.empty((1, components))
    share, last_count = shares[0], -1
    for row in range(len(scores)):
        count, is_same = 0, True
        for at in range(size):
            if not np.isnan(scores[row, at]):
                is_same = is_same and count < last_count and present[count] == at
                present[count] = at
                for k in range(components):
                    gap[count, k], pull[count, k] = scores[row, at] - mixture.means[at, k], 0.0
                count += 1
        if not is_same or count != last_count:
            if 4 * count**3 < size**3:  # the cheaper of two ways to the same numbers
                _invert(mixture.covariances, present[:count], inverse, log_scale, share)
            else:
                _integrate_out(whole, scores[row], present, count, inverse, log_scale, share)
        last_count = count
        for k in range(components):
            share[k] = mixture.log_weights[k] + log_scale[k]
        for a in range(count):
            for b in range(count):
                for k in range(components):
                    pull[a, k] += inverse[a, b, k] * gap[b, k]
            for k in range(components):
                share[k] -= 0.5 * gap[a, k] * pull[a, k]
        _share_out(mixture.log_chances, states[row : row + 1], shares, likelihoods[row:], totals)
        for a in range(count):
            for k in range(components):
                totals.pull[present[a], k] += share[k] * pull[a, k]
            for b in range(a + 1):
                spread = totals.spread[present[a], present[b]]
                for k in range(components):
                    spread[k] += share[k] * (pull[a, k] * pull[b, k] - inverse[a, b, k])


@entry_point
def _normalise(logs: Floats) -> float:
    """Turn logarithms of weights into shares. Returns the logarithm of their sum."""
    largest, total = logs[0], 0.0
    for k in range(len(logs)):
        largest = max(largest, logs[k])
    for k in range(len(logs)):
        logs[k] = np.exp(logs[k] - largest) if logs[k] > largest - 30 else 0.0
        total += logs[k]
    for k in range(len(logs)):
        logs[k] /= total
    return largest + np.log(total)


@entry_point
def _invert(
    covariances: Floats, present: Longs, inverse: Floats, log_scale: Floats, factor: Floats
) -> None:
    """The parts of an `_Inverse` for the `present` scores, by Gauss-Jordan elimination."""
    count, components = len(present), len(factor)
    for k in range(components):
        log_scale[k] = 0.0
    for a in range(count):
        for b in range(count):
            for k in range(components):
                inverse[a, b, k] = covariances[present[a], present[b], k]
    for pivot in range(count):
        for k in range(components):
            factor[k], inverse[pivot, pivot, k] = 1 / inverse[pivot, pivot, k], 1.0
            log_scale[k] += 0.5 * np.log(factor[k])
        for b in range(count):
            for k in range(components):
                inverse[pivot, b, k] *= factor[k]
        for a in range(count):
            if a != pivot:
                for k in range(components):
                    factor[k], inverse[a, pivot, k] = inverse[a, pivot, k], 0.0
                for b in range(count):
                    for k in range(components):
                        inverse[a, b, k] -= factor[k] * inverse[pivot, b, k]


@entry_point
def _integrate_out(
    whole: _Inverse,
    scores: Floats,
    order: Longs,
    count: int,
    inverse: Floats,
    log_scale: Floats,
    factor: Floats,
) -> None:
    """The same for the first `count` of `order`, as a Schur complement of the whole inverse."""
    size, components, place = len(scores), len(factor), count
    for at in range(size):
        if np.isnan(scores[at]):
            order[place] = at
            place += 1
    for k in range(components):
        log_scale[k] = whole.log_scale[k]
    for a in range(size):
        for b in range(size):
            for k in range(components):
                inverse[a, b, k] = whole.matrix[order[a], order[b], k]
    for pivot in range(size - 1, count - 1, -1):
        for k in range(components):
            log_scale[k] -= 0.5 * np.log(inverse[pivot, pivot, k])
        for a in range(pivot):
            for k in range(components):
                factor[k] = inverse[a, pivot, k] / inverse[pivot, pivot, k]
            for b in range(pivot):
                for k in range(components):
                    inverse[a, b, k] -= factor[k] * inverse[pivot, b, k]

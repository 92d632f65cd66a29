"""Distributions whose conditionals are known, and the true conditional Shapley values under them.

It shares no code with the package.
"""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal

import brute


class Gaussians:
    """A mixture of equally likely Gaussians, each column of which then goes through `bend`."""

    def __init__(self, means, covariances, bend=lambda values: values):
        self.means, self.covariances, self.bend = np.array(means), np.array(covariances), bend
        self.names = [f"x{at}" for at in range(self.means.shape[1])]

    def draw(self, count, rng):
        """The rows before they are bent."""
        parts = zip(self.means, self.covariances, strict=True)
        draws = np.array([rng.multivariate_normal(*part, count) for part in parts])
        return draws[rng.integers(len(draws), size=count), np.arange(count)]

    def frame(self, points):
        return pd.DataFrame(self.bend(points), columns=self.names)

    def model(self, frame):
        x = frame.to_numpy().T
        return (
            2 * np.tanh(x[0]) + 1.5 * (x[1] > 0.8) + np.tanh(x[2]) * (x[0] > 0.5) - np.tanh(x[-1])
        )

    def expected(self, predict, point, known, draws):
        known, free = sorted(known), [at for at in range(len(point)) if at not in known]
        noise = np.random.default_rng(11).standard_normal((draws // 2, len(point)))[:, free]
        noise, weights, outputs = np.vstack([noise, -noise]), [], []
        for mean, cov in zip(self.means, self.covariances, strict=True):
            inner, cross = cov[np.ix_(known, known)], cov[np.ix_(known, free)]
            slopes = np.linalg.solve(inner, cross)
            spread = np.linalg.cholesky(cov[np.ix_(free, free)] - cross.T @ slopes)
            points = np.tile(point, (len(noise), 1))
            points[:, free] = mean[free] + (point - mean)[known] @ slopes + noise @ spread.T
            is_weighed = known and len(self.means) > 1
            weights.append(
                multivariate_normal.pdf(point[known], mean[known], inner) if is_weighed else 1
            )
            outputs.append(np.mean(predict(self.frame(points))))
        return np.average(outputs, weights=weights)


class Network:
    """Five labels of three values, each of which depends on the two before it."""

    names = tuple("abcde")

    def __init__(self):
        rng = np.random.default_rng(5)
        self.points = np.array(list(product(range(3), repeat=5)))
        self.chances, padded = np.ones(len(self.points)), np.pad(self.points, ((0, 0), (2, 0)))
        for at in range(5):
            table = 0.9 * rng.dirichlet([0.4] * 3, (3, 3)) + 0.1 / 3
            self.chances *= table[tuple(padded[:, at : at + 3].T)]

    def draw(self, count, rng):
        return rng.choice(self.points, count, p=self.chances)

    def frame(self, points):
        return pd.DataFrame(np.array(["low", "mid", "high"])[points], columns=list(self.names))

    def model(self, frame):
        low, high = frame == "low", frame == "high"
        return 2.0 * high["e"] - low["c"] + 1.5 * (high["b"] & low["d"])

    def expected(self, predict, point, known, draws):
        agrees = (self.points == point)[:, sorted(known)].all(axis=1)
        return np.average(predict(self.frame(self.points[agrees])), weights=self.chances[agrees])


def banded(size, correlation):
    return correlation ** abs(np.subtract.outer(np.arange(size), np.arange(size)))


CASES = {
    "correlated Gaussians": Gaussians([[0] * 5], [banded(5, 0.8)]),
    "a mixture": Gaussians(
        [[-2, -1, 2, 0, 1], [2, 2, 0, -2, 1], [0, -2, -2, 2, -2]],
        [banded(5, 0.6), banded(5, -0.5), banded(5, 0.2)],
    ),
    "skewed columns": Gaussians([[0] * 5], [banded(5, 0.8)], lambda x: np.exp(1.5 * x) - 1),
    "a categorical network": Network(),
}


def true_values(case, predict, points, draws=4000):
    """Shape (points, features)."""
    orders = brute.uniform_orders(len(case.names))
    games = (cache(lambda known, p=p: case.expected(predict, p, known, draws)) for p in points)
    return np.array([brute.shapley(game, orders) for game in games], dtype=float)

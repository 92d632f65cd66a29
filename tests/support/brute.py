"""Answers straight from the definitions, by trying everything. Shares no code with whyproof.

Features are numbered from 0, a set of them is a frozenset, and a game is a function of one.
"""

import itertools
import math
from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd


def subsets(count):
    return [frozenset(c) for k in range(count + 1) for c in itertools.combinations(range(count), k)]


def minimal(sets):
    return {s for s in sets if not any(other < s for other in sets)}


def hitting_sets(sets, count):
    return minimal([s for s in subsets(count) if all(s & other for other in sets)])


# Distributions over orders: dicts from a tuple of players to its probability.


def uniform_orders(count, allowed=lambda order: True):
    orders = [order for order in itertools.permutations(range(count)) if allowed(order)]
    return dict.fromkeys(orders, Fraction(1, len(orders)))


def precedence_orders(count, edges):
    return uniform_orders(count, lambda o: all(o.index(a) < o.index(b) for a, b in edges))


def tier_orders(tiers):
    pairs = itertools.combinations(tiers, 2)
    edges = [(a, b) for early, late in pairs for a in early for b in late]
    return precedence_orders(sum(map(len, tiers)), edges)


def rate_orders(rates):
    rates = [Fraction(str(rate)) for rate in rates]
    return {
        order: math.prod(rates[p] / sum(rates[q] for q in order[k:]) for k, p in enumerate(order))
        for order in itertools.permutations(range(len(rates)))
    }


def shapley(game, orders):
    """Each player's marginal contribution, averaged over `orders`. Exact for exact games."""
    game = cache(game)
    is_exact = np.asarray(game(frozenset())).dtype == object
    values = [0] * len(next(iter(orders)))
    for order, weight in orders.items():
        for k, player in enumerate(order):
            gain = game(frozenset(order[: k + 1])) - game(frozenset(order[:k]))
            values[player] = values[player] + (weight if is_exact else float(weight)) * gain
    return np.array(values)


def interactions(game, count):
    """Half of each pair's Shapley interaction index, and a diagonal that completes the values."""
    game = cache(game)
    values = shapley(game, uniform_orders(count))
    matrix = np.zeros((count, *values.shape))
    for i, j in itertools.permutations(range(count), 2):
        for known in (each for each in subsets(count) if not each & {i, j}):
            gain = game(known | {i, j}) - game(known | {i}) - game(known | {j}) + game(known)
            matrix[i, j] += gain / (2 * (count - 1) * math.comb(count - 2, len(known)))
    matrix[range(count), range(count)] = values - matrix.sum(axis=1)
    return matrix


def grouped(game, groups):
    """The game whose players are `groups`, each a list of features."""
    return lambda players: game(frozenset(f for player in players for f in groups[player]))


def background_game(output, row, background):
    """Unknown features come together from a row of the frame `background`. `row` is a Series."""

    def game(known):
        mixed = background.copy()
        for feature in known:
            mixed.iloc[:, feature] = row.iloc[feature]
        return np.mean(output(mixed), axis=0)

    return game


def independent_game(output, row, rows):
    """Unknown features are drawn independently from the columns of the (small) frame `rows`."""
    return background_game(output, row, grid({name: rows[name].tolist() for name in rows}, rows))


def tree_path_game(trees, row):
    """Unknown features follow the covers. `trees` are nested dicts, as from `zoo.dump_trees`."""

    def expect(node, known):
        if "value" in node:
            return node["value"]
        left, right = node["left"], node["right"]
        if node["feature"] in known:
            return expect(left if node["goes_left"](row[node["feature"]]) else right, known)
        total = left["cover"] + right["cover"]
        share = left["cover"] / total if total else 0.5
        return share * expect(left, known) + (1 - share) * expect(right, known)

    return lambda known: sum(expect(tree, known) for tree in trees)


def grid(values, like=None):
    """Every combination of `{name: values}` as a frame, with the column types of `like`."""
    frame = pd.DataFrame(list(itertools.product(*values.values())), columns=list(values))
    return frame if like is None else frame.astype(like.dtypes.to_dict())


class Space:
    """A predictor's answer at every point of a finite space, given as `{name: values}`."""

    def __init__(self, predict, values, like=None):
        self.names = list(values)
        self.points = grid(values, like)
        self.predictions = np.asarray(predict(self.points))
        self._codes = np.array(list(itertools.product(*(range(len(v)) for v in values.values()))))

    def named(self, features):
        return tuple(self.names[feature] for feature in sorted(features))

    def at(self, point, tolerance=None, target=None):
        """The truth about the point with this number."""
        own = self.predictions[point]
        if target is not None:
            differs = self.predictions == target
        elif tolerance is not None:
            differs = np.abs(self.predictions.astype(float) - float(own)) > tolerance
        else:
            differs = self.predictions != own
        changes = np.unique(self._codes[differs] != self._codes[point], axis=0)
        return Truth(len(self.names), {frozenset(np.flatnonzero(c).tolist()) for c in changes})


class Truth:
    """Reasons and contrasts, from the sets on which the points with another prediction differ."""

    def __init__(self, count, changes):
        self.changes = changes
        self.contrasts = minimal(changes)
        self.reasons = minimal([s for s in subsets(count) if self.is_sufficient(s)])
        self.relevant = frozenset().union(*self.reasons)
        self.irrelevant = frozenset(range(count)) - self.relevant
        self.necessary = frozenset.intersection(*self.reasons)

    def is_sufficient(self, fixed):
        return all(change & set(fixed) for change in self.changes)


def strength(predict, rows, row, names, tolerance=None):
    """The share of `rows` that get the prediction of the one-row frame `row`, given its `names`."""
    mixed = rows.copy()
    for name in names:
        mixed[name] = row[name].iloc[[0] * len(rows)].set_axis(rows.index)
    predictions, own = np.asarray(predict(mixed)), np.asarray(predict(row))[0]
    if tolerance is None:
        return np.mean(predictions == own)
    return np.mean(np.abs(predictions.astype(float) - float(own)) <= tolerance)

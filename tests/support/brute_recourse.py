"""Recourse from its definition, by trying every point. Shares no code with whyproof."""

import numpy as np
import pandas as pd


class Changes:
    """Every one of some `points` as a change of a `row`, whose special `codes` are no amounts."""

    def __init__(self, points, row, data, codes=None):
        self.points, self.row, self.data, self.codes = points, row, data, codes or {}
        same = {n: (points[n] == row[n]) | (points[n].isna() & pd.isna(row[n])) for n in points}
        self.changed = ~pd.DataFrame(same).astype(bool)
        self.numbers = [name for name in data if pd.api.types.is_numeric_dtype(data[name])]

    def amounts(self, name, values):
        values = np.asarray(values, dtype=float)
        return np.where(np.isin(values, self.codes.get(name, [])), np.nan, values)

    def distances(self, distance="percentile", costs=None, **_):
        shifts = [(costs or {}).get(n, 1) * self._shifts(n, distance) for n in self.points]
        return np.where(self.changed, np.transpose(shifts), 0).sum(axis=1)

    def allowed(
        self, keep=(), up=(), down=(), limits=None, order=None, linked=(), within=None, **_
    ):
        allowed = self.changed.sum(axis=1).to_numpy() <= (np.inf if within is None else within)
        for name, column in self.points.items():
            if name in self.numbers:
                new, own = self.amounts(name, column), self.amounts(name, self.row[name])
                held = self.amounts(name, self.data[name])
                may = (np.nanmin(held) <= new) & (new <= np.nanmax(held))
                may &= self.row[name] not in self.codes.get(name, [])
                may &= (new > own) if name in up else (new < own) if name in down else True
                may &= abs(new - own) <= limits[name] + 1e-12 if name in (limits or ()) else True
            else:
                may = column.isin(self.data[name].dropna()).to_numpy()
            allowed &= ~self.changed[name].to_numpy() | (may & (name not in keep))
        for pair in self.orders_in_data() if order is None else order:
            allowed &= ~self._breaks(self.points, *pair)
        for pair in map(list, linked):
            both = pd.concat([self.points[pair], self.data[pair]])
            a, b = (pd.factorize(both[name], use_na_sentinel=False)[0] for name in pair)
            is_seen = np.isin(*np.split(a * len(both) + b, [len(self.points)]))
            allowed &= is_seen | ~self.changed[pair].any(axis=1).to_numpy()
        return allowed

    def orders_in_data(self):
        pairs = [(a, b) for a in self.numbers for b in self.numbers if a != b]
        return [
            pair
            for pair in pairs
            if not self._breaks(self.data, *pair).any() and not self._breaks(self.row, *pair)
        ]

    def _breaks(self, table, a, b):
        return self.amounts(a, table[a]) > self.amounts(b, table[b])

    def _shifts(self, name, distance):
        if name not in self.numbers or pd.isna(self.row[name]):
            return np.ones(len(self.points))
        held, own = self.amounts(name, self.data[name]), float(self.row[name])
        held, new = held[~np.isnan(held)], self.points[name].to_numpy(dtype=float)
        if distance == "range":
            return abs(new - own) / np.ptp(held)
        values, positions = np.unique(new, return_inverse=True)
        low, high = np.minimum(values, own)[:, None], np.maximum(values, own)[:, None]
        passed = ((low < held) & (held < high)) + ((held == low) | (held == high)) / 2
        return np.maximum(passed.sum(axis=1), 0.5)[positions] / len(held)


def check_options(options, changes, is_wanted, count=1, **arguments):
    """Each option is an allowed point, and the nearest that is left. None is left after too few."""
    distances = changes.distances(**arguments)
    left = is_wanted & changes.allowed(**arguments)
    for option in options:
        is_same = [
            (column == option.changes[name][1])
            if name in option.changes
            else ~changes.changed[name]
            for name, column in changes.points.items()
        ]
        [at] = np.flatnonzero(np.all(is_same, axis=0))
        assert left[at], (option, arguments)
        assert option.features == tuple(changes.changed.columns[changes.changed.iloc[at]])
        assert np.allclose([distances[at], distances[left].min()], option.distance, rtol=1e-6)
        assert option.optimal
        left = left & ~changes.changed[list(option.features)].all(axis=1).to_numpy()
    assert len(options) == count or not left.any(), (options, arguments)


def random_arguments(random, names, numbers):
    """Every kind of constraint, each about a third of the time."""

    def some(among, share):
        return [name for name in among if random.random() < share]

    def pairs(among, most):
        count = random.integers(most + 1) * (len(among) > 1)
        return [tuple(random.choice(among, 2, replace=False).tolist()) for _ in range(count)]

    keep = some(names, 0.12)
    free = [name for name in numbers if name not in keep]
    up = some(free, 0.15)
    return {
        "keep": keep,
        "up": up,
        "down": some([name for name in free if name not in up], 0.15),
        "limits": {name: random.choice([0, 1, 1.5, 2, 4]).item() for name in some(free, 0.2)},
        "order": None if random.random() < 0.4 else pairs(numbers, 3),
        "linked": pairs(names, 1),
        "distance": random.choice(["percentile", "range"]).item(),
        "costs": {name: random.choice([0, 0.3, 2, 1e9]).item() for name in some(names, 0.2)},
        "within": random.integers(4).item() if random.random() < 0.35 else None,
        "count": random.integers(1, 6).item(),
    }

"""Orderings bound to numbered players, in each of the forms that a computation takes.

A solver takes a quadrature, a table of coalitions takes a lattice, and sampling takes drawn orders.
Here are the plans for tiers and for listed orders; `precedence` and `rates` have the other two.

Tiers come one after the other. While a tier's players arrive, those of earlier tiers have p = 1 and
those of later ones p = 0, so each tier is one integral over t, as for the Shapley value.
"""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.orderings.lattice import (
    Lattice,
    grow_lattice,
    lattice_of_orders,
    with_equal_orders,
)
from whyproof.attribution.orderings.quadrature import Quadrature, filled, unit_rule, whole_numbers
from whyproof.model.arrays import Bools, Floats, Ints

#: More listed orders than this are sampled, if their table could have more entries than this.
FEW_ORDERS, MOST_ENTRIES = 1024, 2**24


class OrderPlan(ABC):
    """A distribution over the orders of players 0, 1, ... Equal plans hash alike.

    Results are cached, so callers must not write to them.
    """

    player_count: int

    @property
    def has_quadrature(self) -> bool:
        """Whether `quadrature` is small enough to use in floats. If not, draw orders."""
        return True

    def quadrature(self, players: Ints, degree: int, exact: bool = False) -> Quadrature:
        """The table for a V that depends only on `players`, which are increasing.

        It is right for sums of products over at most `degree` players each. Fewer players and a
        lower degree give fewer points. `exact` asks for rational entries.
        """
        if len(players) == 0:
            return Quadrature(*(filled((0, 0), 0, exact) for _ in range(3)))
        degree = max(1, min(int(degree), len(players)))
        return self._quadrature(np.asarray(players, dtype=np.int32), degree, exact)

    @abstractmethod
    def _quadrature(self, players: Ints, degree: int, exact: bool) -> Quadrature: ...

    @abstractmethod
    def among(self, players: Ints) -> tuple["OrderPlan", Ints]:
        """The distribution of the order of `players`, and of any others that it depends on.

        Returns the plan, which numbers them from 0, and their increasing numbers in this one.
        """

    @abstractmethod
    def may_precede(self, players: Ints) -> Bools:
        """Whether some order has `players[i]` no later than `players[j]`, at `[i, j]`."""

    @property
    def equalised(self) -> "OrderPlan":
        """The plan in which the same orders are possible, and all equally likely."""
        return self

    def lattice(self, most: int, exact: bool = False) -> Lattice | None:
        """The lattice of all orders, or `None` if they pass through more than `most` coalitions."""
        return _cached_lattice(self, most, exact)

    @abstractmethod
    def _lattice(self, most: int, exact: bool) -> Lattice | None: ...

    def draw_pairs(
        self, rng: np.random.Generator, count: int, uniforms: Floats | None = None
    ) -> Ints:
        """Independent antithetic pairs of orders: shape (count, 2, players).

        Each order follows the distribution; within a pair, early players of one tend to come
        late in the other. `uniforms`, (count, players), take the place of independent draws.
        """
        draws = (rng.random((count, self.player_count)) if uniforms is None else uniforms)[:, None]
        times = self._times(np.concatenate([draws, 1 - draws], axis=1), rng)
        return times.argsort(axis=2).astype(np.int32)

    @abstractmethod
    def _times(self, draws: Floats, rng: np.random.Generator) -> NDArray[Any]:
        """When each player becomes known, from a uniform draw for each."""

    def orders(self, most: int) -> list[tuple[tuple[int, ...], Fraction]] | None:
        """Every possible order with its probability, or `None` if there are more than `most`."""
        lattice = self.lattice(min(most, 2**10) * (self.player_count + 1))
        if lattice is None:
            return None
        paths: list[list[int]] = [[]]  # the steps of each order so far
        for _ in range(self.player_count):
            ends = [lattice.after[path[-1]] if path else 0 for path in paths]
            if np.diff(lattice.first_step)[ends].sum() > most:
                return None
            onward = (range(*lattice.first_step[end : end + 2]) for end in ends)
            paths = [[*path, s] for path, steps in zip(paths, onward, strict=True) for s in steps]
        lattice = self.lattice(len(lattice.known), exact=True)
        assert lattice is not None
        chances = lattice.weight / lattice.reach()[lattice.before]
        return [(tuple(lattice.player[path].tolist()), chances[path].prod()) for path in paths]


@lru_cache(maxsize=4)
def _cached_lattice(plan: OrderPlan, most: int, exact: bool) -> Lattice | None:
    return plan._lattice(most, exact)


@dataclass(frozen=True)
class TierPlan(OrderPlan):
    """Lower tiers first, uniformly inside a tier. One tier gives the Shapley value."""

    tier_of: tuple[int, ...]

    def __post_init__(self) -> None:
        vars(self).update(player_count=len(self.tier_of))

    @cached_property
    def _tiers(self) -> Ints:
        return np.array(self.tier_of, dtype=np.int32)

    def _quadrature(self, players: Ints, degree: int, exact: bool) -> Quadrature:
        return _tier_quadrature(self._tiers[players].tobytes(), degree, exact)

    def among(self, players: Ints) -> tuple[OrderPlan, Ints]:
        """The same tiers, of fewer players."""
        return TierPlan(tuple(self._tiers[players].tolist())), players

    def may_precede(self, players: Ints) -> Bools:
        """Unless its tier is later."""
        return self._tiers[players, None] <= self._tiers[players]

    def _lattice(self, most: int, exact: bool) -> Lattice | None:
        if 1 + sum(2**size - 1 for size in Counter(self.tier_of).values()) > most:
            return None
        tiers = self._tiers
        lattice = grow_lattice(
            len(tiers), lambda known: tiers == np.sort(tiers)[known.sum(axis=1), None], most
        )
        return None if lattice is None else with_equal_orders(lattice, exact)

    def _times(self, draws: Floats, rng: np.random.Generator) -> Floats:
        return 2 * self._tiers + draws


@lru_cache(maxsize=512)
def _tier_quadrature(tier_bytes: bytes, degree: int, exact: bool) -> Quadrature:
    tiers = np.frombuffer(tier_bytes, dtype=np.int32)
    points, weights = [], []
    for tier, size in sorted(Counter(tiers.tolist()).items()):
        nodes, masses = unit_rule(min(degree, size) - 1, exact)
        points.append(nodes[:, None] * (tiers == tier) + (tiers < tier))
        weights.append(masses[:, None] * (tiers == tier))
    table = np.concatenate(points)
    return Quadrature(table, 1 - table, np.concatenate(weights))


@dataclass(frozen=True)
class ListPlan(OrderPlan):
    """Listed orders, as the bytes of an int32 array (orders, players), and their whole weights."""

    order_bytes: bytes
    weights: tuple[int, ...]

    @classmethod
    def of(cls, orders: Any, weights: Any) -> "ListPlan":
        """From orders of player numbers, and positive integers or fractions."""
        whole, _ = whole_numbers(np.array(weights, dtype=object))
        return cls(np.asarray(orders, dtype=np.int32).tobytes(), tuple(whole))

    def __hash__(self) -> int:
        return hash(self.order_bytes)  # which Python computes only once

    def __post_init__(self) -> None:
        vars(self).update(player_count=self._orders.shape[1])

    @property
    def has_quadrature(self) -> bool:
        """Whether the orders, or else their distinct prefixes, are few enough."""
        count, players = self._orders.shape
        return count <= FEW_ORDERS or min(count * players, 2**players) * players <= MOST_ENTRIES

    @cached_property
    def _orders(self) -> Ints:
        return np.frombuffer(self.order_bytes, dtype=np.int32).reshape(len(self.weights), -1)

    @cached_property
    def _ranks(self) -> NDArray[Any]:
        return self._orders.argsort(axis=1)

    @cached_property
    def _fractions(self) -> NDArray[Any]:
        total = sum(self.weights)
        return np.array([Fraction(weight, total) for weight in self.weights])

    @cached_property
    def _floats(self) -> Floats:
        return self._fractions.astype(np.float64)

    def _quadrature(self, players: Ints, degree: int, exact: bool) -> Quadrature:
        return _list_quadrature(self, players.tobytes(), exact)

    def among(self, players: Ints) -> tuple[OrderPlan, Ints]:
        """The same orders, of fewer players."""
        orders = self._ranks[:, players].argsort(axis=1).astype(np.int32)
        return ListPlan(orders.tobytes(), self.weights), players

    def may_precede(self, players: Ints) -> Bools:
        """If it does in a listed order."""
        ranks = self._ranks.T[players].astype(np.int32)
        lines = [(own <= ranks).any(axis=1) for own in ranks]
        return np.array(lines, np.bool_).reshape(len(ranks), len(ranks))

    @property
    def equalised(self) -> OrderPlan:
        """The same orders, with equal weights."""
        return ListPlan(self.order_bytes, (1,) * len(self.weights))

    def _lattice(self, most: int, exact: bool) -> Lattice | None:
        return lattice_of_orders(self._orders, self._fractions if exact else self._floats, most)

    def _times(self, draws: Floats, rng: np.random.Generator) -> NDArray[Any]:
        return self._ranks[self._floats.cumsum()[:-1].searchsorted(draws[..., 0])]

    def orders(self, most: int) -> list[tuple[tuple[int, ...], Fraction]]:
        """The listed orders with their probabilities, however many."""
        return list(zip(map(tuple, self._orders.tolist()), self._fractions, strict=True))


@lru_cache(maxsize=64)
def _list_quadrature(plan: ListPlan, player_bytes: bytes, exact: bool) -> Quadrature:
    orders = plan._ranks[:, np.frombuffer(player_bytes, dtype=np.int32)].argsort(axis=1)
    lattice = lattice_of_orders(orders, plan._fractions if exact else plan._floats, orders.size + 1)
    assert lattice is not None
    return lattice.quadrature()


@dataclass(frozen=True)
class HiddenPlan:
    """A plan in which some players never become known.

    `numbers` gives each player's number in `plan`, or -1 if it is hidden.
    """

    plan: OrderPlan
    numbers: tuple[int, ...]

    def quadrature(self, players: Ints, degree: int, exact: bool = False) -> Quadrature:
        """The plan's table, with hidden players at zero."""
        numbers = np.array(self.numbers, dtype=np.int32)[players]
        seen = self.plan.quadrature(numbers[numbers >= 0], degree, exact)
        shape = max(len(seen.points), 1), len(players)
        table = Quadrature(*(filled(shape, value, exact) for value in (0, 1, 0)))
        for whole, part in zip(table, seen, strict=True):
            whole[: len(part), numbers >= 0] = part
        return table


#: What a solver takes.
Plan = OrderPlan | HiddenPlan

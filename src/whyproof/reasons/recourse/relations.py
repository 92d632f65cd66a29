"""What two features of a possible person have in common, as far as the data shows it.

- An *order* `a <= b`, such as that of the open accounts and all accounts. It says nothing where
  either is missing or a special code.
- A *link*: only some combinations of their values occur, as with a degree and the years at school.

A table of m columns has m^2 pairs, so a column's relations are worked out when a change of it is
first proposed. They restrict recourse only, and no proof about the model rests on them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Floats, Longs
from whyproof.reasons.recourse.columns import ABSENT, Column
from whyproof.runtime.deadline import Deadline

Pair = tuple[int, int]

#: The rows that an order is tried on before all others. They refute nearly every pair.
FIRST_ROWS = 256
#: A column is linked by default only if it has at most so many different values.
MOST_LINKED_VALUES = 32
#: Two columns are linked if no row has some combination that chance would give to so many rows.
#: For independent columns the odds of that are below e^-30 for each combination.
EXPECTED_ROWS = 30


class Relations:
    """The relations between the columns of one table. Dropped columns are `None`."""

    def __init__(self, columns: Sequence[Column | None]) -> None:
        self.columns = {at: column for at, column in enumerate(columns) if column is not None}
        self._orders: dict[int, list[Pair]] = {}
        self._links: dict[int, list[Pair]] = {}
        self._combinations: dict[Pair, frozenset[tuple[float, float]]] = {}
        self._positions: dict[int, Longs] = {}

    def orders_of(self, at: int, deadline: Deadline) -> list[Pair]:
        """The pairs `(a, b)` with this column for which no row of the data has `a > b`."""
        if at not in self._orders:
            pairs, own = [], self.columns[at].keys
            for other, column in () if self.columns[at].is_category else self.columns.items():
                if other != at and not column.is_category:
                    deadline.check()
                    keys = column.keys
                    pairs += [(at, other)] * _is_ordered(own, keys)
                    pairs += [(other, at)] * _is_ordered(keys, own)
            self._orders[at] = pairs
        return self._orders[at]

    def links_of(self, at: int, deadline: Deadline) -> list[Pair]:
        """The pairs with this column, one of them of categories, that the data shows as linked."""
        if at not in self._links:
            is_category = self.columns[at].is_category
            others = (o for o, each in self.columns.items() if is_category or each.is_category)
            pairs = [(min(at, other), max(at, other)) for other in others if other != at]
            self._links[at] = [pair for pair in deadline.over(pairs) if self._is_linked(*pair)]
        return self._links[at]

    def combinations(self, pair: Pair) -> frozenset[tuple[float, float]]:
        """The keys that two columns have together in some row."""
        if pair not in self._combinations:
            keys = (self.columns[at].keys.tolist() for at in pair)
            self._combinations[pair] = frozenset(zip(*keys, strict=True))
        return self._combinations[pair]

    def _is_linked(self, first: int, second: int) -> bool:
        shape = len(self.columns[first].distinct), len(self.columns[second].distinct)
        if max(shape) > MOST_LINKED_VALUES:
            return False
        entries = self._positions_in(first) * shape[1] + self._positions_in(second)
        counts = np.bincount(entries, minlength=shape[0] * shape[1]).reshape(shape)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(entries)
        # What is missing together says nothing about values, and no move leads there.
        present = np.outer(*(self.columns[at].distinct != ABSENT for at in (first, second)))
        return bool((present & (counts == 0) & (expected >= EXPECTED_ROWS)).any())

    def _positions_in(self, at: int) -> Longs:
        if at not in self._positions:
            self._positions[at] = self.columns[at].distinct.searchsorted(self.columns[at].keys)
        return self._positions[at]


def _is_ordered(lower: Floats, upper: Floats) -> bool:
    for rows in slice(FIRST_ROWS), slice(None):
        if ((lower[rows] > upper[rows]) & (upper[rows] != ABSENT)).any():
            return False
    return bool(((lower != ABSENT) & (upper != ABSENT)).any())


class RowRelations(NamedTuple):
    """The relations that a change of the row with the keys `own` must keep.

    `order` and `linked` are the user's pairs, or `None` for those that the data shows.
    """

    relations: Relations
    own: Floats
    order: list[Pair] | None
    linked: list[Pair] | None
    deadline: Deadline

    def broken_orders(self, changes: dict[int, float]) -> Iterator[Pair]:
        """The orders that the changed row breaks. By default, only those that the row keeps."""
        own, pairs = self.own, self.order
        if pairs is None:
            pairs = [pair for at in changes for pair in self.relations.orders_of(at, self.deadline)]
            pairs = [(a, b) for a, b in pairs if not own[a] > own[b] > ABSENT]
        return (
            (a, b) for a, b in pairs if changes.get(a, own[a]) > changes.get(b, own[b]) > ABSENT
        )

    def broken_links(self, changes: dict[int, float]) -> Iterator[Pair]:
        """The links whose values in the changed row are neither the row's nor any of the data's."""
        own, pairs = self.own, self.linked
        if pairs is None:
            pairs = [pair for at in changes for pair in self.relations.links_of(at, self.deadline)]
        for a, b in pairs:
            keys = changes.get(a, own[a]), changes.get(b, own[b])
            if (a in changes or b in changes) and keys not in self.relations.combinations((a, b)):
                yield a, b

    def partners(self, at: int, other: int) -> dict[float, set[float]]:
        """For each key that one linked column may have, the keys that the other may have then."""
        partners = {float(self.own[at]): {float(self.own[other])}}
        for keys in self.relations.combinations((min(at, other), max(at, other))):
            key, partner = keys if at < other else keys[::-1]
            partners.setdefault(key, set()).add(partner)
        return partners

"""A symmetric tree whose splits read several columns, as a plain tree that tests one at a time.

**Problem.** Every algorithm here takes trees whose nodes test one column. A target statistic of
`job` and `town` together is a table of truth values over their cells, and no such test.

**Idea.** Pick a column, and group its cells so that no split of the tree tells two of a group
apart. Within a group the splits read one column less, and some have become constant, which settles
their bit of the leaf's number. Repeat on the rest. Splits that share no column are unfolded apart
from each other, and one result is then grafted onto each leaf of the other.

**Soundness.** Grouping compares whole tables, so each point reaches the source's own leaf. It stays
one tree with one leaf to add, and the sums are the source's bit for bit. The choice of the column
affects only the size.

**Cost.** The leaves of the parts multiply. So the result is first planned with shared parts, which
counts its leaves without making them, and `TooManyLeaves` ends the plan as soon as it is on course
to be too large.

This is Shannon expansion, as in "Graph-Based Algorithms for Boolean Function Manipulation".
"""

import math
from collections.abc import Container, Iterator, Sequence
from functools import reduce
from itertools import compress
from operator import or_
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools

#: A set of a column's cells, as the bits of a Python integer.
CellSet = int
#: The trees done so far may take this share of a limit, and so many times their own share of it.
_HEAD_START, _PACE = 1 / 8, 1.5


class TooManyLeaves(Exception):
    """The unfolded trees would pass the limit."""


class Condition:
    """A truth value for each combination of some columns' cells.

    `groups[column]` lists the sets of cells that its axis of `holds` stands for. No two of them
    have the same effect, and there are at least two.
    """

    __slots__ = ("_cases", "groups", "holds", "size")

    def __init__(self, groups: dict[int, list[CellSet]], holds: Bools) -> None:
        self.groups, self.holds = groups, holds
        #: An estimate of its leaves: whatever the last column is, it takes one test.
        self.size = 2 * holds.size // max(holds.shape) if groups else 1
        self._cases: dict[int, list[tuple[CellSet, Condition]]] = {}

    @classmethod
    def of(cls, groups: dict[int, list[CellSet]], holds: Bools) -> "Condition":
        """The condition in which sets of equal effect are merged, without columns of no effect."""
        if len(groups) == 1:  # by far the most common case
            [(column, own)] = groups.items()
            return cls._of_one(column, sum(own), sum(compress(own, holds.tolist())))
        needed = {}
        for axis, (column, own) in enumerate(groups.items()):
            content, merged, kept = holds.swapaxes(0, axis).tobytes(), {}, []
            step = len(content) // len(own)
            for at, cells in enumerate(own):
                effect = content[at * step : (at + 1) * step]
                if effect not in merged:
                    merged[effect] = 0
                    kept.append(at)
                merged[effect] |= cells
            holds = holds.take(kept, axis) if len(kept) < len(own) else holds
            if len(kept) > 1:
                needed[column] = list(merged.values())
        return cls(needed, holds.squeeze())

    @classmethod
    def _of_one(cls, column: int, cells: CellSet, holding: CellSet) -> "Condition":
        if holding in (0, cells):
            return _CONSTANTS[holding > 0]
        return cls({column: [cells - holding, holding]}, _NO_YES)

    def cases(self, column: int) -> list[tuple[CellSet, "Condition"]]:
        """Each group of a column's cells, with the condition on the other columns there."""
        if column not in self._cases:
            others = {at: own for at, own in self.groups.items() if at != column}
            if others:
                parts = np.rollaxis(self.holds, list(self.groups).index(column))
                rest = [Condition.of(others, part) for part in parts]
            else:
                rest = [_CONSTANTS[holds] for holds in self.holds.tolist()]
            self._cases[column] = list(zip(self.groups[column], rest, strict=True))
        return self._cases[column]


_NO_YES = np.array([False, True])
_CONSTANTS = Condition({}, np.array(False)), Condition({}, np.array(True))

#: Conditions, each with the bit that it sets in the number of the leaf.
Splits = tuple[tuple[int, Condition], ...]


class _Plan(NamedTuple):
    """Test `column`, and go on with a `_Product` for each group of its cells."""

    column: int
    cases: list[tuple[CellSet, "_Product"]]
    leaves: int


class _Product(NamedTuple):
    """The bits that are settled, and plans that share no column, the largest first."""

    bits: int
    plans: list[_Plan]
    leaves: int


class Unfolder:
    """Unfolds the trees of one model.

    Attributes
    ----------
    tests
        The number of each test made so far: a column, and the cells that go left.
    """

    def __init__(self, ordered: Container[int], most_leaves: int, most_steps: int) -> None:
        """The `ordered` columns are only ever cut in two runs of cells."""
        self._ordered, self._most_leaves, self._most_steps = ordered, most_leaves, most_steps
        self._leaves_left, self._steps, self._steps_allowed = 0, 0, 0.0
        self._plans: dict[Splits, _Plan] = {}
        self._written: dict[int, list[int]] = {}
        self.tests: dict[tuple[int, CellSet], int] = {}

    def unfold(self, trees: Sequence[Sequence[Condition]]) -> Iterator[list[int]]:
        """Each tree's nodes in preorder: the number of a test, or at a leaf `~` of its number."""
        splits = [tuple((1 << at, each) for at, each in enumerate(tree)) for tree in trees]
        products, leaves = {}, 0
        # In steps of the golden ratio, the trees done so far are always a fair sample of them all.
        for done, at in enumerate(sorted(range(len(trees)), key=lambda at: at * 0.618034 % 1), 1):
            share = min(_HEAD_START + _PACE * done / len(trees), 1.0)
            self._leaves_left = int(share * self._most_leaves) - leaves
            self._steps_allowed = share * self._most_steps
            products[at] = self._product(splits[at])
            leaves += products[at].leaves
        return (self._write_product(products[at]) for at in range(len(trees)))

    def _product(self, splits: Splits) -> _Product:
        bits = sum(bit for bit, each in splits if not each.groups and each.holds)
        if not (parts := _connected(splits)):
            return _Product(bits, [], 1)
        plans = sorted(map(self._plan, parts), key=lambda plan: -plan.leaves)
        leaves = math.prod(plan.leaves for plan in plans)
        if leaves > self._leaves_left:
            raise TooManyLeaves
        return _Product(bits, plans, leaves)

    def _plan(self, splits: Splits) -> _Plan:
        if splits not in self._plans:
            columns = sorted({column for _, each in splits for column in each.groups})
            options = {column: self._cases(splits, column) for column in columns}
            column = columns[0]
            if len(columns) > 1:
                column = min(columns, key=lambda at: sum(_estimate(r) for _, r in options[at]))
            cases, leaves = [], 0
            for cells, rest in options[column]:
                cases.append((cells, product := self._product(rest)))
                if (leaves := leaves + product.leaves) > self._leaves_left:
                    raise TooManyLeaves
            self._plans[splits] = _Plan(column, cases, leaves)
        return self._plans[splits]

    def _cases(self, splits: Splits, column: int) -> list[tuple[CellSet, Splits]]:
        """The groups of a column's cells that no split tells apart, and the splits within each."""
        cases: list[tuple[CellSet, Splits]] = [(-1, ())]
        for bit, condition in splits:
            own = condition.cases(column) if column in condition.groups else [(-1, condition)]
            cases = [
                (cells & others, (*rest, (bit, each)))
                for cells, rest in cases
                for others, each in own
                if cells & others
            ]
        if column in self._ordered:
            cases = [(run, rest) for cells, rest in cases for run in _runs(cells)]
            cases.sort(key=lambda case: case[0])
        self._steps += len(cases)
        if self._steps > self._steps_allowed:
            raise TooManyLeaves
        return cases

    def _write_product(self, product: _Product) -> list[int]:
        nodes = [~product.bits]
        for plan in product.plans:
            if id(plan) not in self._written:
                self._written[id(plan)] = self._write_cases(plan.column, plan.cases)
            below = self._written[id(plan)]
            # Leaves are complements, so their AND joins the bits of their numbers.
            nodes = [
                new if new >= 0 else new & node
                for node in nodes
                for new in (below if node < 0 else (node,))
            ]
        return nodes

    def _write_cases(self, column: int, cases: list[tuple[CellSet, _Product]]) -> list[int]:
        """Tests that halve the groups until one is left."""
        if len(cases) == 1:
            return self._write_product(cases[0][1])
        left, right = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        test = column, reduce(or_, (cells for cells, _ in left))
        number = self.tests.setdefault(test, len(self.tests))
        return [number, *self._write_cases(column, left), *self._write_cases(column, right)]


def _estimate(splits: Splits) -> int:
    return math.prod([each.size for _, each in splits])


def _connected(splits: Splits) -> list[Splits]:
    """The splits that are still open, in parts that share no column."""
    parts: list[tuple[set[int], Splits]] = []
    for split in splits:
        if split[1].groups:
            columns = set(split[1].groups)
            joined: Splits = (split,)
            apart = []
            for part in parts:
                if columns.isdisjoint(part[0]):
                    apart.append(part)
                else:
                    columns, joined = columns | part[0], (*part[1], *joined)
            parts = [*apart, (columns, joined)]
    return [joined for _, joined in parts]


def _runs(cells: CellSet) -> Iterator[CellSet]:
    """The runs of neighbouring cells in a set."""
    while cells:
        rest = cells & (cells + (cells & -cells))  # the carry clears the lowest run
        yield cells ^ rest
        cells = rest

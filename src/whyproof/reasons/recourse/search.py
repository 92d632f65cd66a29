"""The nearest changes of a row that reach a goal, under limits and relations between features.

**Problem.** The prover finds the cheapest witness in a box, where each cell of each feature has a
cost of its own. A relation between two features is no box, and neither is "do not change all of
these features".

**Idea.** Leave those conditions out at first, and divide when the cheapest witness breaks one, as
in Lawler's method for the k best solutions. A *part*
allows some values of each feature. The parts wait in a queue, nearest first.

    The witness has                    The new parts
    all features of an earlier option  each of them kept in turn
    too many changes                   each kept in turn, and those before it counted as changed
    a > b, against an order            a <= t; and a > t with b > t; for some t between the two
    a and b that do not go together    this a with the b's that suit it; and every other a

**Why it is sound.** The new parts hold every valid change of the old one, and none holds the
witness. A part's cheapest witness bounds its valid changes from below. So a valid change that is no
farther than the head of the queue is the nearest, and an empty queue proves that none is left.

**Cost.** One search of the prover for each part, and usually there is one part for each option and
each of its features. That search is NP-hard, and so is choosing the features to keep.

**Rounding.** The prover adds whole numbers, so distances are scaled and rounded down. Each move
costs its rank on top, which makes the shorter of two equally distant moves win, and keeps a move
that costs nothing from being made for nothing. Where all that can come to more than `TOLERANCE` of
the distance found, the part is searched again on a finer scale.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Cells
from whyproof.prover.box import Space
from whyproof.prover.cell_costs import CellCosts
from whyproof.prover.query import Query
from whyproof.reasons.recourse.columns import Allowed, Lever, Moves
from whyproof.reasons.recourse.relations import Pair, RowRelations
from whyproof.runtime.deadline import Deadline

#: The share of its distance by which the rounding of costs can keep a change from being nearest.
TOLERANCE = 1e-6
#: What the dearest point of a part costs at most, before the ranks.
MOST_UNITS = 2.0**50


class Change(NamedTuple):
    """The new keys by the position of their feature, and the point that the prover sees."""

    distance: float
    ranks: int
    keys: dict[int, float]
    point: Cells

    @property
    def size(self) -> tuple[float, int]:
        """What changes are compared by."""
        return self.distance, self.ranks


class Part(NamedTuple):
    """What some features may be, and the features that use up the allowed number of changes."""

    allowed: Mapping[int, Allowed]
    counted: frozenset[int] = frozenset()


class _Entry(NamedTuple):
    """A part, a bound on the size of its changes, and its nearest witness once that is known."""

    bound: tuple[float, int]
    number: int
    part: Part
    nearest: Change | None


class Problem(NamedTuple):
    """What is asked about one row. `tested` are the positions of the prover's features."""

    space: Space
    tested: list[int]
    lever: Callable[[int], Lever]
    allowed: Mapping[int, Allowed]
    relations: RowRelations
    within: int | None


class RecourseSearch:
    """One thread uses it.

    Attributes
    ----------
    orders, links
        The relations that have ruled out a change so far.
    """

    def __init__(self, problem: Problem, query: Query, deadline: Deadline) -> None:
        self._problem, self._query, self._deadline = problem, query, deadline
        self._moves = cache(lambda at, allowed: problem.lever(at).moves(allowed))
        self._queue: list[_Entry] = []
        self._numbers, self._earlier = count(), list[frozenset[int]]()
        self._valid: list[Change] = []
        self._seen: set[tuple[frozenset[tuple[int, Allowed]], frozenset[int]]] = set()
        self.orders: dict[Pair, None] = {}
        self.links: dict[Pair, None] = {}
        self._add((0.0, 0), Part(problem.allowed))

    @property
    def best_so_far(self) -> Change | None:
        """The nearest valid change that was found and not yet given."""
        return min(self._valid, key=lambda change: change.size, default=None)

    def changes(self) -> Iterator[Change]:
        """Each nearest change that keeps some feature of every earlier one. Raises `TimeLimit`."""
        while self._queue or self._valid:
            best = self.best_so_far
            if best is not None and (not self._queue or best.size <= self._queue[0].bound):
                self._earlier.append(frozenset(best.keys))
                self._valid = list(filter(self._is_valid, self._valid))
                yield best
                continue
            self._deadline.check()
            bound, _, part, nearest = heapq.heappop(self._queue)
            if nearest is None:
                self._solve(part, best)
                continue
            for each in self._divided(part, nearest):
                if (key := (frozenset(each.allowed.items()), each.counted)) not in self._seen:
                    self._seen.add(key)
                    self._add(bound, each)

    def _add(self, bound: tuple[float, int], part: Part, nearest: Change | None = None) -> None:
        heapq.heappush(self._queue, _Entry(bound, next(self._numbers), part, nearest))

    def _solve(self, part: Part, best: Change | None) -> None:
        """Queue the part with its nearest witness, unless that is beyond the `best` change."""
        nearest, error = self._nearest(part, math.inf if best is None else best.distance)
        while nearest is not None and error > TOLERANCE * nearest.distance > 0:
            nearer, finer = self._nearest(part, nearest.distance)
            nearest, error = nearer or nearest, finer if 2 * finer < error else 0.0
        if nearest is not None:
            self._add(nearest.size, part, nearest)
        elif best is not None:
            self._add(best.size, part)

    def _nearest(self, part: Part, reach: float) -> tuple[Change | None, float]:
        """The part's nearest witness within `reach`, and the most that rounding can have hidden."""
        nearest, error = None, 0.0
        for change, error in self._witnesses(part, reach):  # noqa: B007 (the last is returned)
            if self._is_valid(change):
                self._valid.append(change)
            elif nearest is None and not self._valid:
                self._repair(part, change)
            nearest = change
        return nearest, error

    def _repair(self, part: Part, change: Change) -> None:
        """Look for any valid change, by keeping more features. It serves if time runs out."""
        relations = self._problem.relations
        while not self._is_valid(change):
            keys = change.keys
            repeated = (each for each in self._earlier if each <= keys.keys())
            broken = relations.broken_orders(keys), relations.broken_links(keys)
            at_fault: Iterator[Iterable[int]] = chain(*broken, repeated)
            changed = [at for at in sorted(next(at_fault, keys)) if at in keys]
            part = self._keeping(part, changed[0]) if changed else part
            if not changed or (found := next(self._witnesses(part, math.inf), None)) is None:
                return
            change = found[0]
        self._valid.append(change)

    def _witnesses(self, part: Part, reach: float) -> Iterator[tuple[Change, float]]:
        """Ever nearer witnesses, each with the most that rounding can hide."""
        problem, tested = self._problem, self._problem.tested
        movable = self._deadline.over({*tested, *part.allowed})
        moves = {at: self._moves(at, self._allowed(part, at)) for at in movable}
        is_open = {at: each.is_open & (each.distances <= reach) for at, each in moves.items()}
        if not all(cells.any() for cells in is_open.values()):
            return
        # The others are untested, and are in the part because a relation may push them.
        others = {at: moves[at].nearest_cell for at in moves.keys() - tested}
        distances = [np.where(is_open[at], moves[at].distances, 0) for at in tested]
        unit = sum(float(each.max()) for each in distances) / MOST_UNITS or 1.0
        ranks = [moves[at].ranks for at in tested]
        units = ((d / unit).astype(np.int64) + r for d, r in zip(distances, ranks, strict=True))
        costs = CellCosts(problem.space, dict(enumerate(units)))
        noise = sum(int(each.max()) + 1 for each in ranks)
        spare = reach - math.fsum(moves[at].distances[cell] for at, cell in others.items())
        costs.limit = int(min(max(spare / unit, -MOST_UNITS), 2 * MOST_UNITS)) + noise + 1
        if problem.within is not None:
            moved = sum(bool(moves[at].ranks[cell]) for at, cell in others.items())
            costs.most_changes = problem.within - moved
        box = problem.space.box([is_open[at] for at in tested])
        for point in self._query.cheaper_witnesses(box, costs, self._deadline):
            cells = others | dict(zip(tested, point.tolist(), strict=True))
            yield _change(moves, cells, point), noise * unit

    def _allowed(self, part: Part, at: int) -> Allowed:
        allowed = part.allowed.get(at, Allowed())
        if len(part.counted) == self._problem.within and at not in part.counted:
            return allowed.only(frozenset([self._problem.lever(at).own]))
        return allowed

    def _is_valid(self, change: Change) -> bool:
        relations, within, keys = self._problem.relations, self._problem.within, change.keys
        return not (
            any(earlier <= keys.keys() for earlier in self._earlier)
            or (within is not None and len(keys) > within)
            or any(relations.broken_orders(keys))
            or any(relations.broken_links(keys))
        )

    def _divided(self, part: Part, change: Change) -> list[Part]:
        """Parts without an invalid change, which hold all valid changes of the part."""
        relations, within, keys = self._problem.relations, self._problem.within, change.keys
        if repeated := [earlier for earlier in self._earlier if earlier <= keys.keys()]:
            fewest = min(repeated, key=len)
            return [self._keeping(part, at) for at in sorted(fewest)]
        if within is not None and len(keys) > within:
            others = [at for at in keys if at not in part.counted]
            return [
                self._keeping(part, at)._replace(counted=part.counted.union(others[:before]))
                for before, at in enumerate(others[: within - len(part.counted) + 1])
            ]
        if (pair := next(relations.broken_orders(keys), None)) is not None:
            self.orders[pair] = None
            return self._divided_by_order(part, keys, *pair)
        pair = next(relations.broken_links(keys))
        self.links[pair] = None
        return self._divided_by_link(part, keys, *sorted(pair, key=keys.__contains__))

    def _divided_by_order(self, part: Part, keys: dict[int, float], a: int, b: int) -> list[Part]:
        """Any `t` from `b` up to `a` is sound. The best halves the spans that they went through."""
        first, second = self._problem.lever(a), self._problem.lever(b)
        high, low = keys.get(a, first.own), keys.get(b, second.own)
        passed = []
        if high > first.own:
            starts = [*first.spans.least, self._allowed(part, a).low]
            passed += np.nextafter(starts, -math.inf).tolist()
        if low < second.own:
            passed += [*second.spans.greatest.tolist(), self._allowed(part, b).high]
        passed = sorted(t for t in passed if low <= t < high)
        halfway = min(low / 2 + high / 2, math.nextafter(high, -math.inf))
        t = passed[len(passed) // 2] if passed else halfway
        above = math.nextafter(t, math.inf)
        lower = {a: self._allowed(part, a).within(high=t)}
        upper = {at: self._allowed(part, at).within(low=above) for at in (a, b)}
        return [_narrowed(part, lower), _narrowed(part, upper)]

    def _divided_by_link(self, part: Part, keys: dict[int, float], a: int, b: int) -> list[Part]:
        partners = self._problem.relations.partners(a, b)
        key = keys.get(a, self._problem.lever(a).own)
        suited, first = frozenset(partners.pop(key, ())), self._allowed(part, a)
        same = {a: first.only(frozenset([key])), b: self._allowed(part, b).only(suited)}
        return [_narrowed(part, same), _narrowed(part, {a: first.only(frozenset(partners))})]

    def _keeping(self, part: Part, at: int) -> Part:
        own = frozenset([self._problem.lever(at).own])
        return _narrowed(part, {at: self._allowed(part, at).only(own)})


def _narrowed(part: Part, allowed: Mapping[int, Allowed]) -> Part:
    return part._replace(allowed={**part.allowed, **allowed})


def _change(moves: Mapping[int, Moves], cells: Mapping[int, int], point: Cells) -> Change:
    moved = [(at, moves[at], cell) for at, cell in sorted(cells.items()) if moves[at].ranks[cell]]
    return Change(
        distance=math.fsum(each.distances[cell] for _, each, cell in moved),
        ranks=sum(int(each.ranks[cell]) for _, each, cell in moved),
        keys={at: float(each.keys[cell]) for at, each, cell in moved},
        point=point,
    )

"""Searches that read a discrete classifier's shared graph directly, without listing reasons.

No path of such a graph tests a feature twice. So whether a set is sufficient can be put together
from the leaves up, as a diagram of its own (`sufficiency`), and the cheapest contrast is a shortest
path. Both are in "On Efficiently Explaining Graph-Based Classifiers" for single explanations.

The first holds for groups as well, since the members of a free group move independently.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, cast

from whyproof.discrete.classifier import DiscreteModel
from whyproof.errors import TimeLimit
from whyproof.model.arrays import Cells
from whyproof.model.graphs import LEAF
from whyproof.reasons.contrasts import ContrastSearch
from whyproof.reasons.evidence import Evidence, Found
from whyproof.reasons.feature_sets import Mask
from whyproof.reasons.relevance.deciding import Decisions, RelevanceSearch
from whyproof.reasons.row_query import RowQuery, Scope
from whyproof.reasons.row_search import RowSearch, Sufficient
from whyproof.reasons.sufficiency import FALSE, TRUE, Formulas, Sufficiency
from whyproof.runtime.deadline import Deadline

#: The work of listing sets before relevance is read off a diagram: about 50 of them.
FIRST_LISTING = 10_000


def start_search(
    scope: Scope, row: Cells, deadline: Deadline, target: int | None = None
) -> RowSearch:
    """The searches about a row with all its cells. Only here does the kind of model count."""
    model = scope.prover.model
    is_shared = isinstance(model, DiscreteModel) and not model.diagram.is_tree
    query = RowQuery(scope, row[scope.features], deadline, target)
    return DiagramSearch(query) if is_shared else RowSearch(query)


class _DiagramContrasts(ContrastSearch):
    def _improve(self) -> Found | None:
        if self.evidence.query.scope.groups is not None:  # a path would pay once for each member
            return super()._improve()
        diagram = _ReachableDiagram(self.evidence)
        return self._contrast_within(diagram.cheapest_flipping(self.prices, self.wanted.within))


class _DiagramRelevance(RelevanceSearch):
    def _search(self) -> None:
        evidence = self._evidence
        # On few features this is over long before the diagram is built.
        self._list(FIRST_LISTING)
        if not self._wanted:
            return
        for k, reason in _ReachableDiagram(evidence).sufficiency().smallest_holding().items():
            if self._undecided >> k & 1:
                flipping = evidence.flip(evidence.everything & ~reason | 1 << k)
                self._credit(1 << k, cast(Mask, flipping))
        self._undecided = 0


class DiagramSearch(RowSearch):
    """The searches that a pass over the diagram can replace."""

    _contrast_search, _relevance_search = _DiagramContrasts, _DiagramRelevance

    def _cheapest_reason(self, prices: Sequence[int], first: Sufficient) -> Found:
        return Found(self._sufficiency().cheapest(prices), minimal=True, optimal=True)

    def _smallest_decisions(self) -> Decisions:
        with suppress(TimeLimit):
            return Decisions(0, *self._sufficiency().among_smallest())
        return Decisions(self._evidence.everything, 0, {})

    def _sufficiency(self) -> Sufficiency:
        return _ReachableDiagram(self._evidence).sufficiency()


class _Fork(NamedTuple):
    """An inner node: its candidate, the row's child, and the children that a change reaches."""

    candidate: int
    own: int
    others: list[int]


class _ReachableDiagram:
    """The part of the diagram that changes to the candidates of `evidence` can reach."""

    def __init__(self, evidence: Evidence) -> None:
        model, allowed = evidence.query.scope.prover.model, cache(evidence.query.domain.cells)
        assert isinstance(model, DiscreteModel)
        diagram, target = model.diagram, evidence.query.target
        self._deadline = evidence.query.deadline
        row, features = evidence.query.row.tolist(), diagram.feature.tolist()
        members = (
            evidence.query.scope.members(unit).tolist() for unit in evidence.features[:, None]
        )
        candidates = {feature: k for k, own in enumerate(members) for feature in own}
        self._forks: dict[int, _Fork] = {}
        labels, reached, row_node = {}, {0}, 0
        for node, feature in enumerate(features):
            if node in reached and feature == LEAF:
                labels[node] = int(diagram.label[node])
            elif node in reached:
                self._deadline.check()
                children = diagram.children(node)
                own, k = int(children[row[feature] - 1]), candidates.get(feature, -1)
                others = set(children[allowed(feature)[1:-1]].tolist()) if k >= 0 else set()
                self._forks[node] = _Fork(k, own, sorted(others - {own}))
                reached |= {own, *others}
                row_node = own if node == row_node else row_node
        self._flips = {
            leaf: label != labels[row_node] if target is None else label == target
            for leaf, label in labels.items()
        }

    def sufficiency(self) -> Sufficiency:
        """The function that is true on the sufficient sets. Raises `TimeLimit`."""
        formulas = Formulas(self._test_order(), self._deadline)
        holds = {leaf: FALSE if flips else TRUE for leaf, flips in self._flips.items()}
        for node, (k, own, others) in reversed(self._forks.items()):
            holds[node] = holds[own]
            if others:
                if_free = formulas.all_of(holds[other] for other in others)
                if_free = formulas.either(formulas.any_fixed(1 << k), if_free)
                holds[node] = formulas.all_of([holds[own], if_free])
        return Sufficiency(formulas, holds[0])

    def cheapest_flipping(self, prices: Sequence[int], within: int | None) -> Mask | None:
        """The cheapest flipping set of at most `within` candidates: a shortest path."""
        # Per node and number of changes, which are counted only if they are limited.
        best = {leaf: {0: (0, 0)} if flips else {} for leaf, flips in self._flips.items()}
        for node, (k, own, others) in reversed(self._forks.items()):
            self._deadline.check()
            best[node] = ways = dict(best[own])
            for other in others:
                for size, (cost, mask) in best[other].items():
                    if within is None or (size := size + 1) <= within:
                        way = cost + prices[k], mask | 1 << k
                        ways[size] = min(ways.get(size, way), way)
        return min(best[0].values())[1] if best[0] else None

    def _test_order(self) -> list[int]:
        """The candidates in the order of every path, if there is one; else as first met."""
        next_tests: dict[int, set[int]] = {leaf: set() for leaf in self._flips}
        later: dict[int, set[int]] = {}
        for node, (k, own, others) in reversed(self._forks.items()):
            next_tests[node] = next_tests[own].union(*(next_tests[other] for other in others))
            if others:
                later.setdefault(k, set()).update(next_tests[node] - {k})
                next_tests[node] = {k}
        try:
            return list(TopologicalSorter(later).static_order())[::-1]
        except CycleError:
            return list(later)[::-1]

"""An optimistic bound on what changing a few features can do to a sum of trees.

Each tree may take the best leaf that needs no other changes, whatever values the other trees
chose. A leaf's gain is shared equally among the changes that it still needs, so a feature's best
shares, added over the trees, bound what it can contribute. A leaf that gains 6 and needs `a` and
`b` offers each of them 3. A fractional knapsack over these offers then bounds every affordable set,
at the cost of one pass over the leaves that are within reach.
"""

from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Cells, Floats, Longs
from whyproof.model.graphs import LEAF, Graphs, goes_left
from whyproof.reasons.evidence import Evidence
from whyproof.runtime.jit import entry_point, subroutine

#: Gains are the prover's whole-number scores, but shares are quotients. A sum of a million of them
#: errs by about 1e-10 of its size, so what is needed is lowered by this share.
SHARE_ROUNDING = 1e-9
#: The status of a candidate in a `HittingSetSearch`.
OPEN, CHOSEN, BANNED = 0, 1, 2

_END, _UNREACHED = -1, -2


class Gains(NamedTuple):
    """The leaves that do better than the row's own, grouped by objective and by tree.

    Attributes
    ----------
    need
        Per objective: no witness for it gains less. A witness reaches some objective.
    objective_starts, tree_starts
        Where each objective's trees begin, and each tree's leaves, best first.
    gain, first
        Per leaf: its gain, and the first link of the list of changes that it needs.
    links
        Per link: the candidate to change, and the next link.
    """

    need: Floats
    objective_starts: Longs
    tree_starts: Longs
    gain: Floats
    first: Longs
    links: Longs


_NONE = np.zeros(0, dtype=np.int64)
#: Bounds nothing.
NO_GAINS = Gains(np.zeros(0), _NONE, _NONE, np.zeros(0), _NONE, _NONE.reshape(0, 2))


def gains_of(evidence: Evidence, most_changes: int) -> Gains:
    """The gains from changing at most `most_changes` candidates of a sum of trees."""
    row, candidate = evidence.query.row, evidence.candidate_of_features
    graphs = evidence.query.scope.prover.model.graphs
    first = np.full(len(graphs.feature), _UNREACHED, dtype=np.int64)
    links = np.empty((len(first), 2), dtype=np.int64)
    used = _list_changes(graphs, row, candidate, most_changes, first, links)
    leaves = np.flatnonzero((first != _UNREACHED) & (graphs.feature == LEAF))
    tree = graphs.starts.searchsorted(leaves, side="right") - 1
    is_own, objectives = first[leaves] == _END, evidence.query.query.objectives()
    gain, need = np.zeros((len(objectives), len(leaves))), np.zeros(len(objectives))
    for at, (wanted, scores) in enumerate(objectives):
        own = scores.best[leaves[is_own]]
        gain[at] = scores.best[leaves] - own[tree]
        need[at] = (wanted.threshold - own.sum()) * (1 - SHARE_ROUNDING)
    objective, leaf = np.nonzero(gain > 0)
    group, gain = objective * len(graphs.output) + tree[leaf], gain[objective, leaf]
    order = np.lexsort((-gain, group))
    tree_starts = np.flatnonzero(np.diff(group, prepend=-1, append=-1))
    objective_starts = objective[tree_starts[:-1]].searchsorted(np.arange(len(need) + 1))
    return Gains(
        need, objective_starts, tree_starts, gain[order], first[leaves[leaf[order]]], links[:used]
    )


@entry_point
def _list_changes(
    graphs: Graphs, row: Cells, candidate: Longs, most: int, first: Longs, links: Longs
) -> int:
    """Give each node within reach its list of changes, and return the number of links."""
    used = 0
    for root in graphs.starts[:-1]:
        first[root] = _END
    for node in range(len(first)):
        feature = graphs.feature[node]
        if first[node] == _UNREACHED or feature == LEAF:
            continue
        own, other = graphs.left[node], graphs.right[node]
        if not goes_left(graphs, node, row[feature]):
            own, other = other, own
        first[own] = link = first[node]
        changes = 0
        while link != _END and links[link, 0] != candidate[feature]:
            link, changes = links[link, 1], changes + 1
        if link != _END:
            first[other] = first[node]
        elif candidate[feature] >= 0 and changes < most:
            links[used, 0], links[used, 1] = candidate[feature], first[node]
            first[other], used = used, used + 1
    return used


@subroutine
def gain_bound(
    gains: Gains, prices: Longs, status: Longs, room: int, places: int, out: Floats
) -> int:
    """1 if the chosen candidates may reach an objective, -1 if no affordable superset can, else 0.

    With 0, `out[0]` says how much each open candidate offers for its price. `out` has 4 rows.
    """
    offer, total, best = out[0], out[1], out[2]
    verdict, widest = -1, 0.0
    for objective in range(len(gains.need)):
        lacking = gains.need[objective]
        for k in range(len(prices)):
            total[k] = best[k] = 0.0
            out[3, k] = -1.0
        for tree in range(gains.objective_starts[objective], gains.objective_starts[objective + 1]):
            lacking -= _share_out(gains, tree, prices, status, room, places, out)
        if lacking <= 0:
            return 1
        for k in range(len(prices)):
            # What costs nothing goes first, however little it gives.
            best[k] = 0.0 if total[k] <= 0 else total[k] / prices[k] if prices[k] else np.inf
        spare = _knapsack(total, best, prices, room) - lacking
        if spare >= widest:
            verdict, widest = 0, spare
            for k in range(len(prices)):
                offer[k] = total[k] / (prices[k] + 1e-9)
    return verdict


@subroutine
def _share_out(
    gains: Gains, tree: int, prices: Longs, status: Longs, room: int, places: int, out: Floats
) -> float:
    """Add each open candidate's best share in the tree to `out[1]`; return the gain at hand."""
    total, best, tree_of_best, links = out[1], out[2], out[3], gains.links
    start, stop, at_hand = gains.tree_starts[tree], gains.tree_starts[tree + 1], 0.0
    for leaf in range(start, stop):
        link = gains.first[leaf]
        while link != _END and status[links[link, 0]] == CHOSEN:
            link = links[link, 1]
        if link == _END:
            stop, at_hand = leaf, gains.gain[leaf]
            break
    for leaf in range(start, stop):
        link, count, cost = gains.first[leaf], 0, 0
        while link != _END and status[links[link, 0]] != BANNED:
            if status[links[link, 0]] == OPEN:
                count, cost = count + 1, cost + prices[links[link, 0]]
            link = links[link, 1]
        if link != _END or count > places or cost > room:
            continue
        link, share = gains.first[leaf], (gains.gain[leaf] - at_hand) / count
        while link != _END:
            k, link = links[link, 0], links[link, 1]
            before = best[k] if tree_of_best[k] == tree else 0.0
            if status[k] == OPEN and share > before:
                total[k] += share - before
                best[k], tree_of_best[k] = share, tree
    return at_hand


@subroutine
def _knapsack(total: Floats, worth: Floats, prices: Longs, room: int) -> float:
    """The most that fractions of candidates give for `room`. It uses up `worth`."""
    gained = 0.0
    while True:
        k = 0
        for other in range(len(worth)):
            k = other if worth[other] > worth[k] else k
        if len(worth) == 0 or worth[k] <= 0:
            return gained
        if prices[k] > room:
            return gained + total[k] * room / prices[k]
        gained, room, worth[k] = gained + total[k], room - prices[k], 0.0

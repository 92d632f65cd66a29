"""The computation of `pairs` for one row at a time (see `narrow`).

The derivative of a product is the product of the factors before one times that of those after it,
so factors of zero need no care.
"""

from typing import NamedTuple

import numpy as np

from whyproof.attribution.trees.batches import Batch
from whyproof.attribution.trees.coalitions import find_failures
from whyproof.attribution.trees.forest import Forest
from whyproof.attribution.trees.lanes import (
    NARROW,
    inlined,
    load_narrow,
    lowest_bit,
    spread_narrow,
    store,
    unsigned,
    widened,
)
from whyproof.attribution.trees.narrow import add_to, choose_points, weigh
from whyproof.attribution.trees.patterns import Indices
from whyproof.attribution.trees.pieces import Summary
from whyproof.attribution.trees.steps import Points
from whyproof.model.arrays import Cells, Floats, Ints, Longs
from whyproof.model.graphs import LEAF, Graphs, goes_left
from whyproof.runtime.jit import kernel, subroutine


class Room(NamedTuple):
    """What is found on the way to a leaf, and at it.

    Attributes
    ----------
    players, changes
        Per slot: its player's place in the batch, and the derivative for a leaf value of one.
    failed
        Per node of the piece: the slots at which the row fails on the way there.
    paired
        The leaf's entries in the summary that fail at none of those.
    slots, prefixes
        Per factor of the last product: its slot, and the product of the factors before it.
    """

    players: Ints
    changes: Floats
    failed: Longs
    paired: Indices
    slots: Indices
    prefixes: Floats


@kernel
def pair_rows(
    graphs: Graphs,
    forest: Forest,
    batch: Batch,
    summary: Summary,
    points: Points,
    cells: Cells,
    values: Floats,
) -> None:
    """Add a batch to `values`, (rows, players, score columns), in O(rows * entries * points)."""
    chosen = np.empty((2, len(batch.players), NARROW))
    gradient = np.empty((batch.outputs, len(batch.players), NARROW))
    room = Room(
        np.empty(batch.degree, dtype=np.int32),
        np.empty((batch.degree, NARROW)),
        np.empty((batch.largest, summary.failures.shape[1]), dtype=np.int64),
        np.empty(len(summary.weights), dtype=np.uint32),
        np.empty(batch.degree, dtype=np.uint32),
        np.empty((batch.degree, NARROW)),
    )
    for first in range(0, points.known.shape[1], NARROW):
        choose_points(points, first, chosen)
        for row in range(len(cells)):
            gradient[:] = 0.0
            _pair_leaves(graphs, forest, batch, summary, chosen, cells[row], room, gradient)
            weigh(gradient, points, first, batch.players, batch.first_output, values[row])


@subroutine
def _pair_leaves(
    graphs: Graphs,
    forest: Forest,
    batch: Batch,
    summary: Summary,
    chosen: Floats,
    row: Cells,
    room: Room,
    gradient: Floats,
) -> None:
    number = widened(0)  # of the leaf, in the summary
    for root in batch.roots:
        find_failures(graphs, forest, root, row, room.players, room.failed[0])
        for slot in range(forest.degree[root]):
            room.players[slot] = batch.player_place[room.players[slot]]
        for node in range(root, forest.end[root]):
            failed = room.failed[unsigned(node - root)]
            if forest.player[node] == LEAF:
                count = _list_paired(summary, number, failed, room)
                if count:
                    _pair_leaf(summary, chosen, failed, count, forest.degree[node], room)
                    _add_leaf(
                        forest, node, room, gradient, forest.output[node] - batch.first_output
                    )
                number += 1
                continue
            slot, left, right = unsigned(forest.slot[node]), node + 1, forest.right[node]
            room.players[slot] = batch.player_place[unsigned(forest.player[node])]
            for word in range(len(failed)):
                room.failed[unsigned(left - root), word] = failed[word]
                room.failed[unsigned(right - root), word] = failed[word]
            is_left = goes_left(graphs, node, row[unsigned(forest.feature[node])])
            missed = unsigned(left + is_left * (right - left) - root)
            room.failed[missed, slot >> 6] |= 1 << (slot & 63)


@inlined
def _pair_leaf(
    summary: Summary, chosen: Floats, failed: Longs, count: int, slots: int, room: Room
) -> None:
    """Fill `changes` from the first `count` of `paired`."""
    known, unknown = chosen[0], chosen[1]
    for slot in range(slots):
        store(room.changes, slot, spread_narrow(0.0))
    of_row, mass = _multiply(unknown, failed, room)[0], spread_narrow(0.0)
    for entry in room.paired[:count]:
        product, factors = _multiply(known, summary.failures[entry], room)
        mass = mass + product * summary.weights[entry]
        _add_derivatives(known, factors, of_row * summary.weights[entry], room)
    _add_derivatives(unknown, _multiply(unknown, failed, room)[1], 0.0 - mass, room)


@inlined
def _add_leaf(forest: Forest, leaf: int, room: Room, gradient: Floats, output: int) -> None:
    for offset in range(forest.value.shape[1]):
        totals, value = gradient[unsigned(output + offset)], forest.value[leaf, offset]
        for slot in range(forest.degree[leaf]):
            add_to(totals, room.players[slot], load_narrow(room.changes, slot) * value)


@inlined
def _list_paired(summary: Summary, number: int, failed: Longs, room: Room) -> int:
    """Fill `paired` for the leaf with this number, and count its entries."""
    count = 0
    for entry in range(unsigned(summary.starts[number]), unsigned(summary.starts[number + 1])):
        overlap = failed[0] & summary.failures[entry, 0]
        for word in range(1, len(failed)):
            overlap |= failed[word] & summary.failures[entry, word]
        room.paired[unsigned(count)] = entry
        count += overlap == 0
    return count


@inlined
def _multiply(by_player: Floats, failures: Longs, room: Room) -> tuple[Floats, int]:
    """The product over a set of slots, and the number of its factors."""
    product, factors = spread_narrow(1.0), 0
    for word in range(len(failures)):
        bits = failures[word]
        while bits:
            room.slots[unsigned(factors)] = slot = unsigned(word * 64 + lowest_bit(bits))
            store(room.prefixes, factors, product)
            product = product * load_narrow(by_player, room.players[slot])
            bits, factors = bits & (bits - 1), factors + 1
    return product, factors


@inlined
def _add_derivatives(by_player: Floats, factors: int, scale: Floats, room: Room) -> None:
    """Add to `changes` a multiple of the derivatives of the last product."""
    for at in range(factors - 1, -1, -1):
        slot = room.slots[unsigned(at)]
        add_to(room.changes, slot, load_narrow(room.prefixes, at) * scale)
        scale = scale * load_narrow(by_player, room.players[slot])

"""Decision graphs over cells, as flat arrays that kernels take whole."""

from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats, Ints, Words
from whyproof.model.features import MISSING
from whyproof.runtime.jit import kernel

#: `Graphs.feature` of a leaf.
LEAF = -1
#: `Graphs.members` of a node that tests a cut.
NO_SET = -1


class Graphs(NamedTuple):
    """Binary decision graphs whose leaves add up to a model's sums.

    Graph `g` holds nodes `starts[g]` to `starts[g+1] - 1`: its root first, every node reachable
    and before its children. Trees are in preorder, so `left[node] == node + 1`. Only a discrete
    classifier's graph may share nodes. A path may test a feature many times, and a branch may be
    one that no point takes. All arrays are C-contiguous and writable, with exactly these types,
    so that each kernel compiles once.

    Attributes
    ----------
    starts
        Shape (graphs + 1,).
    output
        Shape (graphs,). A leaf adds `value[leaf, w]` to sum `output[g] + w`.
    feature, left, right
        Per node: the feature tested or `LEAF`, and the children.
    cut, missing_left
        Per node, unless it tests a set: cells 1 to `cut` go left, and missing if `missing_left`.
    members
        Per node: `NO_SET`, or where in `sets` its bitset starts. Cell `c` goes left if bit `c` is
        set, missing included. Categorical features always use sets. Numeric ones do only where
        the cells that go left are no initial run, as with zero as missing.
    value
        Shape (nodes, width), where width is 1 or the number of sums. Zero at inner nodes.
    cover
        Per node: the training weight that reached it, or zero where the source has none.
    """

    starts: Ints
    output: Ints
    feature: Ints
    left: Ints
    right: Ints
    cut: Ints
    missing_left: Bools
    members: Ints
    sets: Words
    value: Floats
    cover: Floats


def pack_cells(chosen: Bools) -> Words:
    """Masks over cells, in the last axis, as bitsets of whole 64-bit words."""
    packed = np.packbits(chosen, axis=-1, bitorder="little")
    padded = np.zeros((*packed.shape[:-1], -(-packed.shape[-1] // 8) * 8), dtype=np.uint8)
    padded[..., : packed.shape[-1]] = packed
    return padded.view(np.uint64)


@kernel(inline="always")
def goes_left(graphs: Graphs, node: int, cell: int) -> bool:
    """Whether a point in `cell` of the node's feature takes its left branch."""
    members = graphs.members[node]
    if members != NO_SET:
        word = graphs.sets[members + (cell >> 6)]
        return (word >> np.uint64(cell & 63)) & np.uint64(1) != 0
    return graphs.missing_left[node] if cell == MISSING else cell <= graphs.cut[node]


@kernel(_nrt=False)
def add_leaves(graphs: Graphs, single: bool, cells: Cells, sums: Floats) -> None:
    """Add to `sums` the leaves that each row reaches, in the source's order and precision."""
    for graph in range(len(graphs.output)):
        for row in range(len(cells)):
            node = graphs.starts[graph]
            while graphs.feature[node] != LEAF:
                is_left = goes_left(graphs, node, cells[row, graphs.feature[node]])
                node = graphs.left[node] if is_left else graphs.right[node]
            for offset in range(graphs.value.shape[1]):
                output = graphs.output[graph] + offset
                sums[row, output] = add(sums[row, output], graphs.value[node, offset], single)


@kernel(inline="always")
def add(total: float, leaf: float, single: bool) -> float:
    """One step of a source library's sum, in float32 if `single`."""
    return np.float64(np.float32(total) + np.float32(leaf)) if single else total + leaf

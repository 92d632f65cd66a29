"""Decision graphs over cells, as flat arrays that kernels take whole."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats, Ints, Words
from whyproof.model.features import MISSING
from whyproof.runtime.jit import kernel

#: `Graphs.feature` of a leaf.
LEAF = -1
#: `Graphs.members` of a node that tests a cut.
NO_SET = -1
#: The rows that descend a graph in step, so that the processor overlaps their waits for memory.
_IN_STEP = 16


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
        Per node: the feature tested or `LEAF`, and the children, which are -1 at a leaf.
    cut, missing_left
        Per node, unless it tests a set: cells 1 to `cut` go left, and missing if `missing_left`.
    members
        Per node: `NO_SET`, or where in `sets` its bitset starts. Cell `c` goes left if bit `c` is
        set, missing included. Categorical features always use sets. Numeric ones do only where
        the cells that go left are no initial run, as with zero as missing.
    value
        Shape (nodes, width), where width is 1 or the number of sums. Zero at inner nodes.
    cover
        Per node: the training weight that reached it, or zero where the source has none. NaN in
        trees that are unfolded from `JointTrees`.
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


def end_to_end(parts: Sequence[Graphs]) -> Graphs:
    """All graphs of the parts in turn. Narrower leaves are padded with zeros."""
    nodes = np.cumsum([0, *(len(each.feature) for each in parts)])
    words = np.cumsum([0, *(len(each.sets) for each in parts)])
    width = max(each.value.shape[1] for each in parts)
    moved = [
        part._replace(
            starts=part.starts[int(number > 0) :] + node,
            left=np.where(part.feature == LEAF, LEAF, part.left + node),
            right=np.where(part.feature == LEAF, LEAF, part.right + node),
            members=np.where(part.members == NO_SET, NO_SET, part.members + word),
            value=np.hstack([part.value, np.zeros((len(part.value), width - part.value.shape[1]))]),
        )
        for number, (part, node, word) in enumerate(zip(parts, nodes, words, strict=False))
    ]
    fields: Any = zip(parts[0], zip(*moved, strict=True), strict=True)
    return Graphs(*(np.concatenate(arrays).astype(like.dtype) for like, arrays in fields))


def graphs_between(graphs: Graphs, first: int, end: int) -> Graphs:
    """The graphs from `first` up to `end`, with only their own nodes."""
    low, high = graphs.starts[first], graphs.starts[end]
    per_node = "feature", "cut", "missing_left", "members", "value", "cover"
    return graphs._replace(
        starts=graphs.starts[first : end + 1] - low,
        output=graphs.output[first:end],
        left=np.maximum(graphs.left[low:high] - low, LEAF),
        right=np.maximum(graphs.right[low:high] - low, LEAF),
        **{name: getattr(graphs, name)[low:high] for name in per_node},
    )


@kernel(inline="always")
def goes_left(graphs: Graphs, node: int, cell: int) -> bool:
    """Whether a point in `cell` of the node's feature takes its left branch."""
    members = graphs.members[node]
    if members != NO_SET:
        word = graphs.sets[members + (cell >> 6)]
        return (word >> np.uint64(cell & 63)) & np.uint64(1) != 0
    return (cell <= graphs.cut[node]) & ((cell != MISSING) | graphs.missing_left[node])


@kernel
def add_leaves(graphs: Graphs, single: bool, cells: Cells, sums: Floats) -> None:
    """Add to `sums` the leaves that each row reaches, in the source's order and precision."""
    nodes = np.empty(_IN_STEP, dtype=np.int32)
    for graph in range(len(graphs.output)):
        for first in range(0, len(cells), _IN_STEP):
            count = min(_IN_STEP, len(cells) - first)
            _descend(graphs, graphs.starts[graph], cells, first, count, nodes)
            for offset in range(graphs.value.shape[1]):
                output = graphs.output[graph] + offset
                for lane in range(count):
                    leaf = graphs.value[nodes[lane], offset]
                    sums[first + lane, output] = add(sums[first + lane, output], leaf, single)


@kernel(_nrt=False, forceinline=True)
def _descend(graphs: Graphs, root: int, cells: Cells, first: int, count: int, nodes: Ints) -> None:
    """Put into `nodes` the leaves that `count` rows reach."""
    if count == 1:
        node = root
        while graphs.feature[node] != LEAF:
            node = _step(graphs, node, cells, first)
        nodes[0] = node
        return
    for lane in range(count):
        nodes[lane] = root
    tests = graphs.feature[root]
    while tests != LEAF:
        tests = LEAF  # all its bits are set, so it stays only if every row is at a leaf
        for lane in range(count):
            nodes[lane] = node = _step(graphs, nodes[lane], cells, first + lane)
            tests &= graphs.feature[node]


@kernel(_nrt=False, forceinline=True)
def _step(graphs: Graphs, node: Any, cells: Cells, row: int) -> Any:
    """The child that the row goes to, or a leaf itself. Unsigned indices spare Numba's checks."""
    at: Any = np.uint32(node)
    cell = cells[np.uint32(row), np.uint32(max(graphs.feature[at], 0))]
    is_left = goes_left(graphs, at, cell)
    right = graphs.right[at]
    return max(node, np.int32(right + is_left * (graphs.left[at] - right)))


@kernel(inline="always")
def add(total: float, leaf: float, single: bool) -> float:
    """One step of a source library's sum, in float32 if `single`."""
    return np.float64(np.float32(total) + np.float32(leaf)) if single else total + leaf

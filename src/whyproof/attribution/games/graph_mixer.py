"""The outputs of a sum of decision graphs on many mixes of a row and a stand-in.

Mixes of the same two rows part only at a test on which the two disagree. So they go down a graph
together, at a cost per node that they reach and not per mix and level.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.mixers import EncodedRow, Mixer, Mixes
from whyproof.model.arrays import Cells, Floats, Ints
from whyproof.model.graphs import LEAF, Graphs, goes_left
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.runtime.jit import entry_point

#: Mixes that walk a tree together.
WIDTH = 512

Bytes = NDArray[np.uint8]


class GraphMixer(Mixer):
    """Adds the leaves of many mixes at once, in the source's order and precision."""

    batch = 2**18
    is_thread_safe = True

    def __init__(self, model: Model, of_sums: Callable[[Floats], Floats], is_label: bool) -> None:
        self._model, self._of_sums, self.is_decimal = model, of_sums, is_label
        self.used = model.is_tested
        self.cell_counts = [feature.cell_count for feature in model.features]

    @cached_property
    def _runs(self) -> list[Graphs]:
        """With leaves in the source's precision."""
        runs, value = self._model.runs, self._model.graphs.value
        leaves: dict[bool, Any] = {
            single: value.astype(np.float32) if single else value for single in {s for _, s in runs}
        }
        return [run._replace(value=leaves[single]) for run, single in runs]

    def encode(self, rows: Rows) -> Cells:
        """The model's cells."""
        return self._model.encode(rows)

    def outputs(self, cells: Cells) -> Floats:
        """The outputs of whole rows."""
        return self._of_sums(self._model.sums(cells))

    def whole(self, row: EncodedRow, cells: Cells) -> Floats:
        """Cells are all that the model needs to know of the row."""
        return self.outputs(cells)

    def mix(self, row: EncodedRow, mixes: Mixes) -> Floats:
        """The outputs of the mixes."""
        count, start = mixes.known.shape[1], self._model.decision.start
        types = {run.value.dtype for run in self._runs}
        sums = {each: np.repeat(start.astype(each)[:, None], count, axis=1) for each in types}
        waiting = np.empty(WIDTH + 1, dtype=np.int32)
        masks = np.empty((WIDTH + 1, WIDTH), dtype=np.uint8)
        mixes = mixes._replace(known=mixes.known.view(np.uint8))
        for run in self._runs:
            _add_mixes(run, row.cells, mixes, waiting, masks, sums[run.value.dtype])
        totals, *singles = (sums[each] for each in sorted(types, reverse=True))
        for own in singles:  # members that add in float32, beside others
            totals[self._model.decision.single_sums] = own[self._model.decision.single_sums]
        return self._of_sums(totals.T.astype(np.float64, order="C"))


@entry_point
def _add_mixes(
    graphs: Graphs, row: Cells, mixes: Mixes, waiting: Ints, masks: Bytes, sums: NDArray[Any]
) -> None:
    """Walk each graph once per batch of mixes that share a stand-in.

    The batch stays together where the row and the stand-in agree, and is split by a mask where
    they do not. `waiting` and `masks` are the stack: a node, and the mixes that have reached it.
    """
    for source in range(len(mixes.stand_ins)):
        other = mixes.stand_ins[source]
        for start in range(mixes.first[source], mixes.first[source + 1], WIDTH):
            count = min(WIDTH, mixes.first[source + 1] - start)
            for graph in range(len(graphs.output)):
                top, waiting[0] = 0, graphs.starts[graph]
                for lane in range(count):
                    masks[0, lane] = 1
                while top >= 0:
                    node = waiting[top]
                    while graphs.feature[node] != LEAF:
                        feature = graphs.feature[node]
                        left, right = graphs.left[node], graphs.right[node]
                        own = left if goes_left(graphs, node, row[feature]) else right
                        node = left if goes_left(graphs, node, other[feature]) else right
                        if own != node:
                            known = mixes.known[mixes.player_of[feature], start : start + count]
                            follow_own, follow_other = _count_sides(masks[top], known)
                            if follow_own and follow_other:
                                _split(masks[top], masks[top + 1], known)
                                waiting[top] = node
                                top += 1
                            if follow_own:
                                node = own
                    for offset in range(graphs.value.shape[1]):
                        if graphs.value[node, offset] != 0:
                            total = sums[graphs.output[graph] + offset, start : start + count]
                            _add_where(total, graphs.value[node, offset], masks[top])
                    top -= 1


@entry_point
def _count_sides(mask: Bytes, known: Bytes) -> tuple[bool, bool]:
    some_known = some_unknown = np.uint8(0)
    for lane in range(len(known)):
        some_known = np.uint8(some_known | (mask[lane] & known[lane]))
        some_unknown = np.uint8(some_unknown | (mask[lane] & ~known[lane]))
    return some_known != 0, some_unknown != 0


@entry_point
def _split(mask: Bytes, moved: Bytes, known: Bytes) -> None:
    for lane in range(len(known)):
        moved[lane] = mask[lane] & known[lane]
        mask[lane] ^= moved[lane]


@entry_point
def _add_where(total: NDArray[Any], leaf: float, mask: Bytes) -> None:
    zero = leaf - leaf
    for lane in range(len(total)):
        total[lane] += leaf if mask[lane] else zero

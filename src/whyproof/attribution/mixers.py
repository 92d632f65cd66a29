"""A model's output on mixes: a row's own values where known, and a stand-in's elsewhere."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.attribution.outputs import label_values, output_of_sums
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.model.blackbox import BlackBox
from whyproof.model.floats import as_fraction
from whyproof.model.graphs import LEAF, Graphs, goes_left
from whyproof.model.model import Model
from whyproof.model.rows import Column, Rows
from whyproof.runtime.jit import kernel

#: Mixes that walk a tree together.
LANES = 512


class Mixes(NamedTuple):
    """Mixes of one row. Those from `first[s]` to `first[s+1] - 1` use `stand_ins[s]`.

    `known` has shape (players, mixes), and `player_of` gives each feature's line in it.
    """

    stand_ins: Cells
    first: Longs
    known: Bools
    player_of: Ints

    def head(self, count: int) -> "Mixes":
        """The first mixes."""
        known = np.ascontiguousarray(self.known[:, :count])
        return self._replace(first=np.minimum(self.first, count), known=known)


class Point(NamedTuple):
    """A row as cells. For a black box, `values[feature][cell]` says what a cell stands for."""

    cells: Cells
    values: Sequence[Column] = ()


class Mixer(Protocol):
    """Evaluates mixes.

    Attributes
    ----------
    used
        Per feature: false if the output surely ignores it.
    batch
        How many mixes to ask for at once.
    least_jump
        The least size to assume for a change that no draw met.
    is_thread_safe
        Whether several threads may call it without being asked for.
    """

    used: Bools
    batch: int
    least_jump: float
    is_thread_safe: bool

    def encode(self, rows: Rows) -> Cells:
        """Two values of a feature get one cell only if the model treats them alike."""

    def point(self, rows: Rows, cells: Cells, row: int) -> Point:
        """One of the encoded rows."""

    def outputs(self, cells: Cells, point: Point | None = None) -> Floats:
        """The outputs, (rows, k), of cells that come from the stand-ins or from `point`."""

    def mix(self, point: Point, mixes: Mixes) -> Floats:
        """The outputs, (mixes, k)."""

    def fraction(self, output: float) -> Fraction:
        """An output as an exact number."""


class TreeMixer:
    """Adds the leaves of many mixes at once, in the source's order and precision."""

    batch = 2**18
    is_thread_safe = True

    def __init__(self, model: Model, output: str) -> None:
        self._model, self._output = model, output
        self._leaves = model.graphs.value.astype(np.float32 if model.head.single else np.float64)
        self.used = tested_features(model)
        self.least_jump = _label_span(model, output)

    def encode(self, rows: Rows) -> Cells:
        """The model's cells."""
        return self._model.encode(rows)

    def point(self, rows: Rows, cells: Cells, row: int) -> Point:
        """One of the encoded rows."""
        return Point(cells[row])

    def outputs(self, cells: Cells, point: Point | None = None) -> Floats:
        """The outputs of whole rows."""
        return output_of_sums(self._model, self._output, self._model.sums(cells))

    def mix(self, point: Point, mixes: Mixes) -> Floats:
        """The outputs of the mixes."""
        start = self._model.head.start.astype(self._leaves.dtype)
        sums = np.repeat(start[:, None], mixes.known.shape[1], axis=1)
        waiting = np.empty(LANES + 1, dtype=np.int32)
        masks = np.empty((LANES + 1, LANES), dtype=np.uint8)
        known = mixes.known.view(np.uint8)
        graphs, leaves = self._model.graphs, self._leaves
        _add_mixes(graphs, leaves, point.cells, mixes._replace(known=known), waiting, masks, sums)
        return output_of_sums(self._model, self._output, sums.T.astype(np.float64, order="C"))

    def fraction(self, output: float) -> Fraction:
        """A label as it was typed, and any other output as the binary number that it is."""
        return as_fraction(output) if self._output == "label" else Fraction(output)


def tested_features(model: Model) -> Bools:
    """Per feature: whether some node tests it."""
    tested = np.zeros(len(model.features) + 1, dtype=np.bool_)
    tested[model.graphs.feature] = True  # leaves mark the spare last entry
    return tested[:LEAF]


@kernel(_nrt=False)
def _add_mixes(
    graphs: Graphs,
    leaves: NDArray[Any],
    row: Cells,
    mixes: Mixes,
    waiting: Ints,
    masks: NDArray[np.uint8],
    sums: NDArray[Any],
) -> None:
    """Walk each graph once per batch of mixes that share a stand-in.

    The batch stays together where the row and the stand-in agree, and is split by a mask where
    they do not. `waiting` and `masks` are the stack: a node, and the mixes that have reached it.
    """
    for source in range(len(mixes.stand_ins)):
        other = mixes.stand_ins[source]
        for start in range(mixes.first[source], mixes.first[source + 1], LANES):
            count = min(LANES, mixes.first[source + 1] - start)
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
                    for offset in range(leaves.shape[1]):
                        if leaves[node, offset] != 0:
                            total = sums[graphs.output[graph] + offset, start : start + count]
                            _add_where(total, leaves[node, offset], masks[top])
                    top -= 1


@kernel(_nrt=False)
def _count_sides(mask: NDArray[np.uint8], known: NDArray[np.uint8]) -> tuple[bool, bool]:
    some_known = some_unknown = np.uint8(0)
    for lane in range(len(known)):
        some_known = np.uint8(some_known | (mask[lane] & known[lane]))
        some_unknown = np.uint8(some_unknown | (mask[lane] & ~known[lane]))
    return some_known != 0, some_unknown != 0


@kernel(_nrt=False)
def _split(mask: NDArray[np.uint8], moved: NDArray[np.uint8], known: NDArray[np.uint8]) -> None:
    for lane in range(len(known)):
        moved[lane] = mask[lane] & known[lane]
        mask[lane] ^= moved[lane]


@kernel(_nrt=False)
def _add_where(total: NDArray[Any], leaf: float, mask: NDArray[np.uint8]) -> None:
    zero = leaf - leaf
    for lane in range(len(total)):
        total[lane] += leaf if mask[lane] else zero


class BoxMixer:
    """Calls a black box on frames of mixes. A cell is a distinct value of a reference column.

    Columns keep the types of the explainer's `data` wherever their values fit them.
    """

    batch = 2**16
    is_thread_safe = False

    def __init__(self, box: BlackBox, output: str, reference: Rows, data: Rows) -> None:
        self._box, self._output = box, output
        pairs = zip(data.columns, reference.columns, strict=True)
        try:
            self._values = [pd.unique(_joined(like[:0], column)) for like, column in pairs]
        except TypeError:
            raise WhyproofError(
                "a column holds lists or other containers; give each value its own column."
            ) from None
        self.used = np.ones(len(self._values), dtype=np.bool_)
        self.least_jump = _label_span(box, output)

    def encode(self, rows: Rows) -> Cells:
        """Each value's place among the reference's, or the place after them."""
        cells = np.empty((len(rows), len(self._values)), dtype=np.int32)
        for at, (values, column) in enumerate(zip(self._values, rows.columns, strict=True)):
            codes = pd.factorize(_joined(values, column), use_na_sentinel=False)[0]
            place = np.full(codes.max() + 1, len(values))
            place[codes[: len(values)]] = np.arange(len(values))
            cells[:, at] = place[codes[len(values) :]]
        return cells

    def point(self, rows: Rows, cells: Cells, row: int) -> Point:
        """The row, with its new values put after the reference's."""
        columns = zip(self._values, rows.columns, cells[row].tolist(), strict=True)
        values = [
            _joined(known, column[row : row + 1]) if cell == len(known) else known
            for known, column, cell in columns
        ]
        return Point(cells[row], values)

    def outputs(self, cells: Cells, point: Point | None = None) -> Floats:
        """The outputs of whole rows."""
        values = self._values if point is None else point.values
        parts = np.array_split(cells, range(self.batch, len(cells), self.batch))
        outputs = np.concatenate([self._call(values, part.T) for part in parts])
        return np.ascontiguousarray(outputs, dtype=np.float64)

    def mix(self, point: Point, mixes: Mixes) -> Floats:
        """The outputs of the mixes."""
        others = np.repeat(mixes.stand_ins.T, np.diff(mixes.first), axis=1)
        cells = others + mixes.known[mixes.player_of] * (point.cells[:, None] - others)
        return self.outputs(cells.T, point)

    def fraction(self, output: float) -> Fraction:
        """The shortest decimal, as for a number that a user typed."""
        return as_fraction(output)

    def _call(self, values: Sequence[Column], cells: NDArray[Any]) -> Floats:
        box = self._box
        columns = [column.take(chosen) for column, chosen in zip(values, cells, strict=True)]
        rows = Rows(box.feature_names, columns, pd.RangeIndex(cells.shape[1]))
        if self._output == "label":
            assert box.classes is not None
            return label_values(box.classes)[box.decide(rows)]
        return box.scores(rows) if self._output == "score" else box.probabilities(rows)


def _label_span(model: Model | BlackBox, output: str) -> float:
    return float(np.ptp(label_values(model.classes or (0,)))) if output == "label" else 0.0


def _joined(head: Column, tail: Column) -> Column:
    """Both columns as one, in the type of `head` unless that would change a value of `tail`."""
    if isinstance(head, np.ndarray) and head.dtype == tail.dtype:
        return np.concatenate([head, tail])
    if isinstance(head.dtype, pd.CategoricalDtype):
        labels = pd.Index(np.asarray(tail, dtype=object)).dropna().unique()
        head = head.add_categories(labels[~labels.isin(head.categories)])
    given = pd.Series(np.asarray(tail, dtype=object) if tail.dtype == "category" else tail)
    given = given.mask(given.isna(), np.nan).infer_objects() if given.dtype == object else given
    try:
        cast = given.astype(head.dtype)
        is_same = cast.isna().equals(given.isna()) and (cast.dropna() == given.dropna()).all()
    except (TypeError, ValueError, OverflowError):
        is_same = False
    parts = [pd.Series(head, dtype=head.dtype), cast if is_same else given]
    joined = pd.concat(parts) if len(head) else parts[1]
    return joined.to_numpy() if isinstance(joined.dtype, np.dtype) else joined.array

"""Questions about one row, answered by splitting boxes until each is decided."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools, Cells, Floats, Ints
from whyproof.model.graphs import LEAF, NO_SET
from whyproof.model.head import Rule
from whyproof.model.model import Model
from whyproof.runtime.deadline import Deadline


class Freed(NamedTuple):
    """A witness-free set of features, and for each one that stayed fixed the witness why."""

    free: Bools
    finished: bool
    witnesses: dict[int, Cells]


class Oracle:
    """What all questions about one model share."""

    def __init__(self, model: Model, tolerance: float | None) -> None:
        self.model, self.tolerance = model, tolerance
        graphs = model.graphs
        self.goes_left = {}
        for node in np.flatnonzero(graphs.feature != LEAF).tolist():
            count = model.features[graphs.feature[node]].cell_count
            if graphs.members[node] == NO_SET:
                left = np.arange(count) <= graphs.cut[node]
                left[0] = graphs.missing_left[node]
            else:
                words = graphs.sets[graphs.members[node] :][: -(-count // 64)]
                left = np.unpackbits(words.view(np.uint8), bitorder="little")[:count] > 0
            self.goes_left[node] = _bits(left)
        model.head.linked(model.sums(np.ones((1, len(model.features)), dtype=np.int32)))

    def question(
        self, row: Cells, allowed: Sequence[Bools], deadline: Deadline, target: int | None = None
    ) -> "Question":
        """Questions about `row`, over the domain `allowed`."""
        return Question(self, row, allowed, deadline, target)


def _bits(mask: Bools) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


class Question:
    """Witnesses for one row."""

    def __init__(
        self,
        oracle: Oracle,
        row: Cells,
        allowed: Sequence[Bools],
        deadline: Deadline,
        target: int | None,
    ) -> None:
        self.row, self.deadline, self.target = row, deadline, target
        self._oracle, self._model = oracle, oracle.model
        self._own = [1 << cell for cell in row.tolist()]
        self._domain = [_bits(mask) | own for mask, own in zip(allowed, self._own, strict=True)]
        self._sums = self._model.sums(row[None])
        self.may_matter = np.isin(np.arange(len(row)), self._model.graphs.feature)

    def witness(self, free: Bools) -> Cells | None:
        """A witness that keeps the row's cells outside `free`. `None` is a proof."""
        return self._search(
            [self._domain[f] if is_free else self._own[f] for f, is_free in enumerate(free)]
        )

    def witness_in(self, box: Sequence[Bools]) -> Cells | None:
        """A witness inside the box. `None` is a proof."""
        return self._search([_bits(mask) for mask in box])

    def is_witness(self, point: Cells) -> bool:
        """Whether the source's own arithmetic makes `point` a witness."""
        return self._flips(self._model.sums(point[None]))

    def free_in_order(self, free: Bools, order: Iterable[int]) -> Freed:
        """Free each feature of `order` in turn, where no witness arises."""
        free, witnesses = free.copy(), {}
        for feature in map(int, order):
            trial = free.copy()
            trial[feature] = True
            try:
                point = self.witness(trial)
            except TimeLimit:
                return Freed(free, False, witnesses)
            if point is None:
                free = trial
            else:
                witnesses[feature] = point
        return Freed(free, True, witnesses)

    def pull_back(self, point: Cells, order: Iterable[int]) -> Cells:
        """Return features to the row's cell, in `order`, while the point stays a witness."""
        for feature in order:
            trial = point.copy()
            trial[feature] = self.row[feature]
            if self.is_witness(trial):
                point = trial
        return point

    def support_order(self) -> Ints:
        """The features, those that support the prediction least first."""
        return np.argsort(self.may_matter, kind="stable").astype(np.int32)

    def _flips(self, sums: Floats) -> bool:
        head = self._model.head
        if head.rule is Rule.REGRESSION:
            change = float(head.linked(sums)[0, 0]) - float(head.linked(self._sums)[0, 0])
            return abs(change) > (self._oracle.tolerance or 0.0)
        if self.target is not None:
            return bool(head.decide(sums)[0] == self.target)
        return bool(head.decide(sums)[0] != head.decide(self._sums)[0])

    def _search(self, box: list[int]) -> Cells | None:
        graphs, stack = self._model.graphs, [box] if all(box) else []
        while stack:
            self.deadline.check()
            box = stack.pop()
            cells = [
                r if b >> r & 1 else b.bit_length() - 1
                for r, b in zip(self.row.tolist(), box, strict=True)
            ]
            point = np.array(cells, dtype=np.int32)
            if self.is_witness(point):
                return point
            low, high, split = self._bounds(box)
            if split < 0 or self._is_hopeless(low, high):
                continue
            feature, left = graphs.feature[split], self._oracle.goes_left[split]
            for side in (left, ~left):
                stack.append([*box[:feature], box[feature] & side, *box[feature + 1 :]])
        return None

    def _bounds(self, box: list[int]) -> tuple[Floats, Floats, int]:
        graphs = self._model.graphs
        low, high = self._model.head.start.copy(), self._model.head.start.copy()
        split, widest = -1, 0.0
        for root, output in zip(graphs.starts.tolist(), graphs.output.tolist(), strict=False):
            seen, stack, leaves, first = {root}, [root], [], -1
            while stack:
                node = stack.pop()
                if graphs.feature[node] == LEAF:
                    leaves.append(node)
                    continue
                cells, left = box[graphs.feature[node]], self._oracle.goes_left[node]
                sides = ((graphs.left[node], cells & left), (graphs.right[node], cells & ~left))
                children = {int(child) for child, live in sides if live}
                first = node if first < 0 and len(children) == 2 else first
                stack += children - seen
                seen |= children
            least, most = graphs.value[leaves].min(axis=0), graphs.value[leaves].max(axis=0)
            low[output : output + len(least)] += least
            high[output : output + len(least)] += most
            if (most - least).max() > widest:
                split, widest = first, (most - least).max()
        return low - 1e-3, high + 1e-3, split

    def _is_hopeless(self, low: Floats, high: Floats) -> bool:
        if self._model.head.rule is Rule.NUMBER:
            return False
        corners = np.where(np.eye(len(low), dtype=bool), high, low)
        return not any(self._flips(sums[None]) for sums in (low, *corners))

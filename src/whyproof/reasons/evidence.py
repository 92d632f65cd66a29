"""What the prover has shown about one row, and the two ways to make a finding minimal.

A set of features is *flipping* if changing them can alter the prediction, and *sufficient* if
fixing them forces it. Every flipping set meets every sufficient one; the minimal ones are the
contrasts and the reasons. Sets are masks over the candidates: the features that may matter.
"""

from typing import NamedTuple

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools, Cells, Ints, Longs
from whyproof.prover.box import Box
from whyproof.reasons.feature_sets import Mask, SetFamily, to_bools, to_mask
from whyproof.reasons.row_query import RowQuery


class Found(NamedTuple):
    """A sufficient or flipping set, and whether it is proved minimal, and cheapest."""

    mask: Mask
    minimal: bool
    optimal: bool = False

    def proved(self) -> Mask:
        """The set, if it is proved minimal. Otherwise time ran out, and this raises."""
        if not self.minimal:
            raise TimeLimit(
                "no answer within the time limit; raise time_limit, or narrow the domain."
            )
        return self.mask


class Evidence:
    """Asks the prover, and remembers every answer.

    Attributes
    ----------
    features
        The candidates, those that support the prediction least first. Bit `k` of a mask stands
        for `features[k]`. All other features keep the row's cell in every witness.
    points
        For each known flipping set, a witness that differs from the row on exactly that set.
    """

    def __init__(self, query: RowQuery, candidates: Bools) -> None:
        self.query = query
        order = query.support_order
        self.features: Ints = order[candidates[order]]
        self.count = len(self.features)
        self._bits = np.full(len(order), self.count)  # other features get a bit that is never set
        self._bits[self.features] = np.arange(self.count)
        self.everything: Mask = (1 << self.count) - 1
        self.flipping, self.sufficient = SetFamily(self.count), SetFamily(self.count)
        self.sufficient.add(self.everything)
        self.points: dict[Mask, Cells] = {}

    @property
    def candidate_of_features(self) -> Longs:
        """For each of the prover's features: the candidate that it is, or is a member of, or -1."""
        return self.query.scope.per_feature(np.where(self._bits < self.count, self._bits, -1))

    def mask(self, chosen: Bools) -> Mask:
        """The candidates among the chosen features."""
        return to_mask(chosen[self.features])

    def listed(self, mask: Mask) -> Ints:
        """The features of a mask, in the candidates' order."""
        return self.features[to_bools(mask, self.count)]

    def bools(self, mask: Mask) -> Bools:
        """For every feature of the model, whether it is in the mask."""
        return to_bools(mask, self.count + 1).take(self._bits)

    def changes(self, point: Cells) -> Mask:
        """Where a point differs from the row."""
        return self.mask(self.query.changed(point))

    def record(self, point: Cells) -> Mask:
        """Remember a witness, and return its flipping set."""
        changed = self.changes(point)
        self.flipping.add(changed)
        self.points.setdefault(changed, point)
        return changed

    def flip(self, free: Mask) -> Mask | None:
        """A flipping subset of `free`, or `None`, which proves the other features sufficient."""
        point = self.query.witness(self.bools(free))
        if point is None:
            self.sufficient.add(self.everything & ~free)
            return None
        return self.record_pulled_back(point)

    def flip_in(self, box: Box) -> Mask | None:
        """A flipping set among the changes of a witness in a box, or `None` if it holds none."""
        point = self.query.witness_in(box)
        return None if point is None else self.record_pulled_back(point)

    def contrast_within(self, flipping: Mask) -> Found:
        """A contrast inside a known flipping set; when time is up, a flipping set inside it."""
        try:
            while open_ := flipping & ~self.sufficient.lone_members(flipping):
                smaller = self.flip(flipping & ~(open_ & -open_))
                flipping = flipping if smaller is None else smaller
        except TimeLimit:
            return Found(flipping, minimal=False)
        self.flipping.minimal.add(flipping)
        return Found(flipping, minimal=True)

    def reason_within(self, sufficient: Mask, order: Ints | None = None) -> Found:
        """A reason inside a sufficient set; when time is up, a sufficient set inside it.

        Features are freed in `order`, which lists at least these; by default in their own.
        """
        open_ = sufficient & ~self.flipping.lone_members(sufficient)
        is_minimal = True
        if open_:
            order = self.listed(open_) if order is None else order[self.bools(open_)[order]]
            freed = self.query.free_in_order(self.bools(self.everything & ~sufficient), order)
            for point in freed.witnesses.values():
                self.record_pulled_back(point)
            sufficient, is_minimal = self.mask(~freed.free), freed.finished
        self.sufficient.add(sufficient)
        if is_minimal:
            self.sufficient.minimal.add(sufficient)
        return Found(sufficient, is_minimal)

    def settle(self, free: Mask) -> None:
        """Learn a contrast inside `free` or a reason outside it. Raises `TimeLimit`."""
        flipping = self.flip(free)
        if flipping is None:
            self.reason_within(self.everything & ~free).proved()
        else:
            self.contrast_within(flipping).proved()

    def record_pulled_back(self, point: Cells) -> Mask:
        """As `record`, after undoing the changes that the witness can do without."""
        return self.record(self.query.pull_back(point, self.features))

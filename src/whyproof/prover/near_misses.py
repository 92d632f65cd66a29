"""Splitting a box in which a point reached the objective, but turned out to be no witness.

Such a point lies within rounding error of the boundary, or beats only some of the classes that a
target must beat. The relaxation cannot settle its box, so the source's own arithmetic must:

- Floating-point addition is monotone. Adding each tree's least and greatest reachable leaves in the
  source's order therefore bounds every computed sum exactly, and the decision rule says whether
  sums within those bounds can reach the goal. That closes a box whose best is a tie.
- Failing that, the box is split at a test that is still open in it. That must end, since a box
  without open tests is one point to the model.
"""

import numpy as np

from whyproof.model.arrays import Cells, Floats
from whyproof.model.decision.regions import Region, Regions
from whyproof.model.decision.rule import Goal
from whyproof.model.model import Model
from whyproof.prover.box import NONE, Box
from whyproof.prover.pruning import PrunedTrees
from whyproof.prover.rounding import RoundingAllowance
from whyproof.runtime.deadline import Deadline


class BoxSplitter:
    """Splits the boxes of one ensemble."""

    def __init__(self, model: Model, rounding: RoundingAllowance, regions: Regions) -> None:
        self._model, self._rounding, self._regions = model, rounding, regions
        ones = np.ones(len(model.decision.start))
        self._all_trees = rounding.leaf_scores(rounding.scale(ones, ones))

    def split(
        self, box: Box, goal: Goal, region: Region, near_miss: Cells | None, deadline: Deadline
    ) -> list[Box]:
        """Two parts of a box that holds a near miss, or none if it is proved to hold no witness."""
        graphs, by_sum = self._model.graphs, self._rounding.by_sum
        pruned = PrunedTrees(self._all_trees, box, deadline)
        sources, roots = pruned.nodes["source"], pruned.starts[:-1]
        values, is_leaf = graphs.value[sources], (pruned.nodes["right"] == NONE)[:, None]
        lows = by_sum(np.minimum.reduceat(np.where(is_leaf, values, np.inf), roots))
        highs = by_sum(np.maximum.reduceat(np.where(is_leaf, values, -np.inf), roots))
        if not self._regions.may_reach(goal, region, self._added(lows), self._added(highs)):
            return []
        spreads = (highs - lows) @ abs(region.weights).max(axis=0)
        if not spreads.any():
            spreads = (highs - lows).sum(axis=1)
        if not spreads.any():  # every point has the same sums as the one that failed
            return []
        node = None if near_miss is None else self._parting(pruned, region, near_miss)
        if node is None:  # the root test on the feature over whose trees the sums spread most
            features = graphs.feature[sources[roots]]
            totals = np.bincount(features + 1, weights=spreads)[features + 1]
            node = int(sources[roots[np.lexsort((spreads, totals))[-1]]])
        return box.split(node)

    def _added(self, leaves: Floats) -> Floats:
        """The sums of one leaf per tree, added as the source adds them."""
        rule = self._model.decision
        terms, is_single = np.vstack([rule.start, leaves]), rule.single_sums
        sums = np.add.accumulate(terms)[-1]
        sums[is_single] = np.add.accumulate(terms[:, is_single].astype(np.float32))[-1]
        return sums

    def _parting(self, pruned: PrunedTrees, region: Region, point: Cells) -> int | None:
        """The test that parts the point from the leaf that would help it most, if any would."""
        graphs, sizes, sources = self._model.graphs, np.diff(pruned.starts), pruned.nodes["source"]
        own_box = pruned.box.space.around(point)
        reached = PrunedTrees(self._all_trees, own_box, Deadline(None)).nodes["source"]
        changes = graphs.value[sources] - np.repeat(graphs.value[reached], sizes, axis=0)
        outputs = np.repeat(graphs.output, sizes)[:, None] + np.arange(changes.shape[1])
        extremes = region.weights.max(axis=0), region.weights.min(axis=0)
        gains = np.maximum(*(changes * weights[outputs] for weights in extremes))
        helps = np.maximum(gains, 0).sum(axis=1) * (pruned.nodes["right"] == NONE)
        if not helps.any():
            return None
        better = int(helps.argmax())
        own = int(sources.searchsorted(reached[pruned.starts.searchsorted(better, "right") - 1]))
        node = max(own, better)
        while node > min(own, better):  # in preorder, up to the first common ancestor
            node = pruned.nodes["parent"][node]
        return int(sources[node])

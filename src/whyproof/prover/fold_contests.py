"""The strategy for a mean of folds, each with a calibrator for each of several classes.

No sum of leaves bounds such a mean, so a box is split until each part is settled in one of two
ways:

- Every fold gives one unwanted class throughout the part. Each fold's own prover shows that.
- The least and the greatest leaves leave the wanted class no way to win (`near_misses`).

Witnesses are found by climbing the folds' total lead of one class over another. A proof is quick
where the folds agree. Where they do not, it rests on the second way, and can take exponential time.
"""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from whyproof.model.arrays import Cells
from whyproof.model.decision.class_folds import CalibratedFolds, Fold
from whyproof.model.decision.regions import Region
from whyproof.model.decision.rule import Goal
from whyproof.model.graphs import graphs_between
from whyproof.prover.box import Box, Space
from whyproof.prover.class_contests import ClassContests, Contests
from whyproof.prover.combination import CombinedReplay
from whyproof.prover.ensemble import Relaxation
from whyproof.prover.near_misses import BoxSplitter
from whyproof.runtime.deadline import Deadline


class FoldContests(Contests):
    """What all queries about such a model share."""

    def _contest(self, winner: int, loser: int) -> Relaxation:
        """The lead only steers, so every point reaches its objective."""
        weights = cast(CalibratedFolds, self.model.decision).score_line[0]
        lead = np.sign(weights[winner] - weights[loser])
        return self.relax(
            Region(lead[None], np.array([-np.inf]), winner, (loser,)), np.ones(1), True
        )

    @cached_property
    def splitter(self) -> BoxSplitter:
        """It does all the proving."""
        return _FoldSplitter(self.model, self.rounding, self.regions)


class _FoldSplitter(BoxSplitter):
    def split(
        self, box: Box, goal: Goal, region: Region, near_miss: Cells | None, deadline: Deadline
    ) -> list[Box]:
        parts = super().split(box, goal, region, None, deadline)
        if parts and near_miss is not None and self._folds:
            own = self._model.decision.decide(self._model.sums(near_miss[None]))[0]
            if own != region.winner and self._all_give(int(own), box, near_miss, deadline):
                return []
        return parts

    def _all_give(self, position: int, box: Box, near: Cells, deadline: Deadline) -> bool:
        """Whether every fold clearly gives one class in all of a box."""
        sums, rule = self._model.sums(near[None]), cast(CalibratedFolds, self._model.decision)
        shares = np.vstack([each.rule.linked(sums[:, each.sums]) for each in rule.folds])
        if (shares.argmax(axis=1) != position).any():
            return False
        for at in shares[:, position].argsort(kind="stable"):  # the likeliest to dissent first
            fold, goal = self._folds[at], rule.class_goal(position, inside=False)
            query = fold.query(CombinedReplay(fold.space, fold.model, goal, False), near)
            if query.prove(Box(fold.space, box.words), deadline) is not None:
                return False
        return True

    @cached_property
    def _folds(self) -> list[ClassContests]:
        """None if some fold lacks a class."""
        rule = cast(CalibratedFolds, self._model.decision)
        are_whole = all(len(each.classes) == rule.count for each in rule.folds)
        return [*map(self._contests_of, rule.folds)] if are_whole else []

    def _contests_of(self, fold: Fold) -> ClassContests:
        graphs = self._model.graphs
        own = np.flatnonzero((fold.sums.start <= graphs.output) & (graphs.output < fold.sums.stop))
        graphs = graphs_between(graphs, own[0], own[-1] + 1)
        graphs = graphs._replace(output=graphs.output - np.int32(fold.sums.start))
        model = replace(self._model, stored=graphs, decision=replace(fold.rule, is_fold=True))
        return ClassContests(model, Space(model))

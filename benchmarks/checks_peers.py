"""Baselines for checks.py: two copies of an XGBoost classifier, in CP-SAT and in Veritas.

Each call says whether the claim holds, or `None` if its time runs out. Both leave float32 rounding
out, so they prove a little less than whyproof does.
"""

import math
import time
from collections import defaultdict
from itertools import pairwise
from typing import Any

import veritas
from ortools.sat.python import cp_model

from reasons_veritas import can_exceed

#: Whole units in a margin of 1, and the least fall that counts.
UNITS, LEAST_FALL = 10**8, 1e-6
#: The pieces in which the sigmoid is tabulated for a gap.
PIECES = 64


class TwoCopies:
    """The trees of one model, and the seconds allowed for one claim."""

    def __init__(self, model: Any, limit: float) -> None:
        self._trees, self._limit = veritas.get_addtree(model, silent=True), limit
        self._cuts = self._trees.get_splits()

    def ignores_by_sat(self, feature: int, gap: float) -> bool | None:
        """Two margins on either side of zero, and far enough apart for any gap."""
        problem, first, second, _ = self._encoded(feature)
        problem.add(first <= 0)
        problem.add(second > 0)
        if gap:
            lows = [(at + 0.5) / PIECES * min(0.5, 1 - gap) for at in range(PIECES)]
            chosen = [problem.new_bool_var("") for _ in lows]
            problem.add_bool_or(chosen)
            for low, flag in zip(lows, chosen, strict=True):
                problem.add(first <= _logit(low)).only_enforce_if(flag)
                problem.add(second > _logit(low + gap)).only_enforce_if(flag)
        return self._is_infeasible(problem)

    def monotone_by_sat(self, feature: int) -> bool | None:
        """The second copy has the higher number and the lower margin."""
        problem, first, second, below = self._encoded(feature)
        for cut in self._cuts.get(feature, ()):
            problem.add_implication(below[feature, 1, cut], below[feature, 0, cut])
        problem.add(first - second > round(LEAST_FALL * UNITS))
        return self._is_infeasible(problem)

    def monotone_by_veritas(self, feature: int) -> bool | None:
        """At each cut, the trees that differ just below and at it, one less the other."""
        end = time.perf_counter() + self._limit
        for cut in self._cuts.get(feature, ()):
            some = veritas.AddTree(1, veritas.AddTreeType.REGR)
            for tree in self._trees:
                if cut in _cuts_of(tree, feature):
                    some.add_tree(tree)
            sides = (veritas.Interval.constant(x) for x in (math.nextafter(cut, -math.inf), cut))
            low, high = (some.prune([(feature, side)]) for side in sides)
            if (falls := can_exceed(low.concat_negated(high), LEAST_FALL, [], end)) is not False:
                return None if falls is None else False
        return True

    def _encoded(self, feature: int) -> tuple[Any, Any, Any, dict[Any, Any]]:
        """Trees that do not test the feature are shared by both margins."""
        problem = cp_model.CpModel()
        below: dict[Any, Any] = defaultdict(lambda: problem.new_bool_var(""))
        for each, cuts in self._cuts.items():
            for copy in range(1 + (each == feature)):
                for low, high in pairwise(cuts):
                    problem.add_implication(below[each, copy, low], below[each, copy, high])

        def value(tree: Any, copy: int) -> Any:
            leaves, stack = [], [(tree.root(), [])]
            while stack:
                node, path = stack.pop()
                if tree.is_leaf(node):
                    leaves.append((flag := problem.new_bool_var(""), tree.get_leaf_value(node, 0)))
                    problem.add_bool_and(path).only_enforce_if(flag)
                    continue
                split = tree.get_split(node)
                left = below[split.feat_id, copy * (split.feat_id == feature), split.split_value]
                stack += [(tree.left(node), [*path, left]), (tree.right(node), [*path, ~left])]
            problem.add_exactly_one(flag for flag, _ in leaves)
            return sum(flag * round(leaf * UNITS) for flag, leaf in leaves)

        base, first, second = round(self._trees.get_base_score(0) * UNITS), [], []
        for tree in self._trees:
            first.append(value(tree, 0))
            second.append(value(tree, 1) if _cuts_of(tree, feature) else first[-1])
        return problem, *(cp_model.LinearExpr.sum(each) + base for each in (first, second)), below

    def _is_infeasible(self, problem: Any) -> bool | None:
        solver = cp_model.CpSolver()
        solver.parameters.num_workers, solver.parameters.max_time_in_seconds = 1, self._limit
        status = solver.solve(problem)
        return None if status == cp_model.UNKNOWN else status == cp_model.INFEASIBLE


def _cuts_of(tree: Any, feature: int) -> set[float]:
    splits = (tree.get_split(node) for node in range(tree.num_nodes()) if not tree.is_leaf(node))
    return {split.split_value for split in splits if split.feat_id == feature}


def _logit(probability: float) -> int:
    return round(math.log(probability / (1 - probability)) * UNITS)

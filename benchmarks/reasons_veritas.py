"""A baseline for reasons.py that frees one feature at a time, and asks Veritas each time."""

import time
from typing import Any

import numpy as np
import veritas


class VeritasBaseline:
    """Reasons from the search of "Versatile Verification of Tree Ensembles"."""

    def __init__(self, model: Any, tolerance: float | None) -> None:
        self._trees, self._tolerance = veritas.get_addtree(model, silent=True), tolerance

    def reason(self, row: Any, limit: float) -> list[int] | None:
        """The positions of a reason's features, or `None` after `limit` seconds."""
        values, end = np.asarray(row, dtype=np.float64), time.perf_counter() + limit
        rivals = self._rivals(values)
        fixed = {at: veritas.Interval.constant(value) for at, value in enumerate(values)}
        for feature in range(len(values)):
            others = [(at, interval) for at, interval in fixed.items() if at != feature]
            for trees, threshold in rivals:
                if (exceeds := can_exceed(trees, threshold, others, end)) is None:
                    return None
                if exceeds:
                    break
            else:
                del fixed[feature]
        return list(fixed)

    def _rivals(self, values: Any) -> list[tuple[Any, float]]:
        """The prediction changes where one of these sums of trees exceeds its threshold."""
        trees, scores = self._trees, self._trees.eval(values[None])[0]
        if self._tolerance is not None:
            opposite = trees.negate_leaf_values()
            return [(trees, scores[0] + self._tolerance), (opposite, self._tolerance - scores[0])]
        if len(scores) == 1:
            return [(trees.negate_leaf_values() if scores[0] > 0 else trees, 0.0)]
        own, *others = np.argsort(-scores, kind="stable").tolist()
        return [(trees.contrast_classes(other, own), 0.0) for other in others]


def can_exceed(trees: Any, threshold: float, box: list[Any], end: float) -> bool | None:
    """Whether a sum of trees can exceed the threshold in a box, or `None` if time is up."""
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.ignore_state_when_worse_than, config.stop_when_num_solutions_exceeds = threshold, 1
    search = config.get_search(trees, box)
    while time.perf_counter() < end:
        if search.steps(1000) != veritas.StopReason.NONE:
            return search.num_solutions() > 0 and search.get_solution(0).output > threshold
    return None

"""Time the nearest change against the exact search of treecf, after checking the distances.

    python benchmarks/recourse.py [--rows N] [adult] [spambase]

Both sides minimise the sum of moves, each divided by its column's range, within that range. Columns
of whole numbers stay whole on both. treecf stops at the very threshold, and whyproof at a short
number beside it, so where numbers need not be whole the distances may differ by that rounding.
"""

import argparse
import statistics
import warnings
from functools import partial
from typing import Any, NamedTuple

import harness  # isort: skip
import numpy as np
import pandas as pd
import treecf

import whyproof as wp
from workloads import Workload, workload

#: The unseen rows of each data set, and the seconds that either side has for one.
ROWS, TIME_LIMIT = {"adult": 50, "spambase": 30}, 10.0
#: whyproof rounds a number by at most this share of it.
ROUNDING = 1e-3


class Answer(NamedTuple):
    """One side's result. `rounding` is the most that short numbers could add to its distance."""

    seconds: float
    distance: float
    is_proved: bool
    rounding: float = 0.0


def ours(work: Workload, explainer: wp.Explainer, row: pd.Series) -> Answer:
    """The nearest option, which the source must agree with."""
    seconds, [option] = harness.timed(partial(explainer.recourse, row, distance="range", order=()))
    before, after = work.model.predict(pd.concat([row.to_frame().T, option.example]))
    assert before != after == option.prediction
    return Answer(seconds, option.distance, option.optimal)


class Peer:
    """treecf on the same problem."""

    def __init__(self, work: Workload) -> None:
        train, self._model = work.train, work.model
        self._ranges = (train.max() - train.min()).to_numpy()
        self._is_whole = (train % 1 == 0).all().to_numpy()
        self._explainer = treecf.Explainer(
            work.model,
            normalizers=self._ranges,
            constraints=[
                treecf.Range(name, each.min(), each.max()) for name, each in train.items()
            ],
            value_policy=dict.fromkeys(train.columns[self._is_whole], "integer"),
        )

    def answer(self, row: pd.Series) -> Answer:
        """The result of its exact search."""
        is_second = self._model.predict(row.to_frame().T)[0] == 1
        target = treecf.Target.raw(
            op="<=" if is_second else ">=", value=-1e-6 if is_second else 1e-6
        )
        options: dict[str, Any] = {"backend": "exact", "search": "refine", "seed": 0}
        options |= {"time_budget_s": TIME_LIMIT, "node_budget": 10**12}
        with warnings.catch_warnings(action="ignore"):
            seconds, found = harness.timed(
                partial(self._explainer.explain, row.to_numpy(), target, **options)
            )
        if isinstance(found, treecf.Infeasible):
            return Answer(seconds, np.inf, is_proved=False)
        is_rounded = (found.x_cf != row.to_numpy()) & ~self._is_whole
        rounding = ROUNDING * (np.maximum(abs(found.x_cf), 1e-2) / self._ranges)[is_rounded].sum()
        return Answer(seconds, found.distance, found.proof == "optimal", rounding)


def compare(name: str, count: int) -> None:
    """Print one line of the table."""
    work = workload(name, "xgboost")
    explainer, peer = wp.Explainer(work.model, work.train, time_limit=TIME_LIMIT), Peer(work)
    is_inside = ((work.train.min() <= work.test) & (work.test <= work.train.max())).all(axis=1)
    rows = [row for _, row in work.test[is_inside][:count].iterrows()]
    ours(work, explainer, rows[0])
    pairs = [(ours(work, explainer, row), peer.answer(row)) for row in rows]
    for own, other in pairs:
        assert not own.is_proved or own.distance <= other.distance * (1 + 1e-6) + other.rounding
        assert not other.is_proved or own.distance >= other.distance * (1 - 1e-4) - 1e-8
    both = [pair for pair in pairs if pair[0].is_proved and pair[1].is_proved]
    own, other = (statistics.mean(pair[side].seconds for pair in both) for side in range(2))
    proved = (f"{sum(pair[side].is_proved for pair in pairs)} of {len(pairs)}" for side in range(2))
    times = map(harness.duration, (own, other))
    harness.print_row(f"{name}, XGBoost 100 x 6", *proved, *times, f"{other / own:.1f}x")


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_selection(parser, ROWS)
    parser.add_argument("--rows", type=int, help="rows of each data set")
    arguments = parser.parse_args()
    harness.print_machine(["whyproof", "numba", "xgboost", "treecf"])
    harness.print_header(
        "Workload", "Proved", "By treecf", "Mean where both prove", "treecf", "Speed-up"
    )
    for name in harness.selected(arguments.names, ROWS):
        compare(name, arguments.rows or ROWS[name])


if __name__ == "__main__":
    main()

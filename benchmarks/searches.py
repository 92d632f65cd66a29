"""Time the searches that have no peer: rules, all reasons, smallest reasons and wide tables.

    python benchmarks/searches.py

It uses only the manual's calls, so it also runs on an earlier release, for comparison.
"""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import harness  # isort: skip
import numpy as np
import pandas as pd
import xgboost

import whyproof as wp
from workloads import TUNED, Workload, with_categories, workload

#: The time limit of the smallest reasons, in seconds.
SHORT_LIMIT = 2


def report(name: str, work: Workload, count: int, call: Callable[..., Any], **options: Any) -> None:
    """Print the times of `call(explainer, row)` on unseen rows, and its answers' mean length."""
    explainer = wp.Explainer(work.model, work.train, n_jobs=1, **options)
    call(explainer, work.test.iloc[-1])
    rows = [row for _, row in work.test[:count].iterrows()]
    seconds, answers = zip(*(harness.timed(partial(call, explainer, r)) for r in rows), strict=True)
    times = statistics.median(seconds), statistics.mean(seconds), max(seconds)
    size = f"{statistics.mean(map(len, answers)):.1f}"
    harness.print_row(name, count, *map(harness.duration, times), size)


def padded(columns: int) -> Workload:
    """30 trees on 200 columns, among so many in all."""
    values = np.zeros((600, columns), dtype=np.float32)
    values[:, :200] = np.random.default_rng(0).normal(size=(600, 200))
    X, y = pd.DataFrame(values).add_prefix("c"), values[:, :40].sum(axis=1) > 0
    model = xgboost.XGBClassifier(n_estimators=30, max_depth=4, n_jobs=1)
    return Workload(model.fit(X[100:], y[100:]), X[100:], X[:100])


def rule(explainer: wp.Explainer, row: pd.Series) -> wp.Rule:
    """A reason with its widest conditions."""
    return explainer.why(row).rule


def main() -> None:
    """Print the table."""
    harness.print_machine(["whyproof", "numba", "xgboost"])
    harness.print_header("Workload", "Rows", "Median", "Mean", "Worst row", "Size")
    report("rule, adult as codes", workload("adult", "xgboost"), 50, rule)
    report("rule, adult", with_categories("adult"), 50, rule)
    report("rule, german_credit, tuned", with_categories("german_credit", **TUNED), 50, rule)
    report("rule, spambase, tuned", workload("spambase", "xgboost", **TUNED), 50, rule)
    cancer = workload("breast_cancer", "xgboost", n_estimators=50, max_depth=4)
    report("all reasons, cancer", cancer, 20, lambda explainer, row: [*explainer.reasons(row)])
    report(
        f"smallest reason in {SHORT_LIMIT} s, spambase",
        workload("spambase", "xgboost"),
        12,
        lambda explainer, row: explainer.why(row, smallest=True).features,
        time_limit=SHORT_LIMIT,
    )
    for columns in (200, 20_000):
        name = f"one reason, {columns:,} columns"
        report(name, padded(columns), 50, lambda explainer, row: explainer.why(row).features)


if __name__ == "__main__":
    main()

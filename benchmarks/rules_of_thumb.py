"""Time rules of thumb against Anchors, and measure both on rows that neither has seen.

    pip install --no-deps anchor-exp lime
    python benchmarks/rules_of_thumb.py [--rows N] [DATA ...]

Both are asked for a precision of 0.95, on tuned XGBoost with labels as codes, which is the only
form that Anchors takes. Times and the other figures are medians over the explained rows.
"""

import argparse
import statistics
from functools import partial
from typing import Any

import harness  # isort: skip
import numpy as np
import pandas as pd
from anchor.anchor_tabular import AnchorTabularExplainer

import whyproof as wp
from workloads import TUNED, workload

DATA_SETS = dict.fromkeys(["german_credit", "adult", "spambase"])
PRECISION = 0.95
#: Other rows, explained first. A column's bounds are prepared when some row first needs them.
WARM_UP_ROWS = 10


def anchor_rows(anchors: Any, row: np.ndarray, predict: Any, X: pd.DataFrame) -> np.ndarray:
    """Find the row's anchor, and give the rows of `X` that meet it."""
    found = anchors.explain_instance(row, predict, threshold=PRECISION).exp_map
    _, conditions = anchors.get_sample_fn(row, predict)
    binned, meets = anchors.disc.discretize(X.to_numpy()), np.ones(len(X), dtype=bool)
    comparisons = {"eq": np.equal, "leq": np.less_equal, "geq": np.greater}
    for feature, comparison, value in map(conditions.get, found["condition"]):
        meets &= comparisons[comparison](binned[:, feature], value)
    return meets


class Anchors(AnchorTabularExplainer):
    """Keeps the numbers of an anchor's conditions, which the library turns into text."""

    def add_names_to_exp(self, data_row: np.ndarray, explanation: dict, mapping: dict) -> None:
        """Note the numbers first."""
        explanation["condition"] = list(explanation["feature"])
        super().add_names_to_exp(data_row, explanation, mapping)


def compare(data: str, count: int) -> None:
    """Print one data set's line."""
    work, table = workload(data, "xgboost", **TUNED), pd.read_csv(harness.DATA / f"{data}.csv")
    model, train, test = work.model, work.train, work.test
    offset = {name: train[name].min() for name in train}  # Anchors wants codes from 0
    labels = {
        at: [*map(str, range(int(train[name].max() - offset[name]) + 2))]
        for at, name in enumerate(train)
        if not pd.api.types.is_numeric_dtype(table.iloc[:, at])
    }
    shift = np.array([min(offset[name], 0) * (at in labels) for at, name in enumerate(train)])
    anchors = Anchors(["0", "1"], list(train), train.to_numpy() - shift, labels)
    explainer, predictions = wp.Explainer(model, train, n_jobs=1), model.predict(test)
    for at in range(1, 1 + WARM_UP_ROWS):
        explainer.rule_of_thumb(test.iloc[-at])
    np.random.seed(0)  # noqa: NPY002 (Anchors draws from the global generator)
    ours, theirs = [], []
    for at in range(count):
        seconds, thumb = harness.timed(partial(explainer.rule_of_thumb, test.iloc[at]))
        ours.append((seconds, thumb.rule.matches(test)))
    for at in range(count):  # apart, so that neither side finds its caches emptied by the other
        row = test.iloc[at].to_numpy() - shift
        find = partial(anchor_rows, anchors, row, lambda X: model.predict(X + shift), test - shift)
        theirs.append(harness.timed(find))
    figures = []
    for runs in ours, theirs:
        assert all(meets[at] for at, (_, meets) in enumerate(runs))
        shares = [(predictions[m] == predictions[at]).mean() for at, (_, m) in enumerate(runs)]
        columns = [s for s, _ in runs], [meets.mean() for _, meets in runs], shares
        figures.append([*map(statistics.median, columns)])
    cells = [f"{harness.duration(s)}, {c:.1%}, {p:.3f}" for s, c, p in figures]
    (own_time, own_coverage, _), (time, coverage, _) = figures
    harness.print_row(data, *cells, f"{time / own_time:.0f}x", f"{own_coverage / coverage:.1f}x")


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10, help="unseen rows to explain")
    harness.add_selection(parser, DATA_SETS)
    options = parser.parse_args()
    harness.print_machine(["whyproof", "xgboost"])
    sides = (f"{side}: time, coverage, precision" for side in ("whyproof", "Anchors"))
    harness.print_header("Data", *sides, "Speed (100x)", "Coverage (2x)")
    for data in harness.selected(options.names, DATA_SETS):
        compare(data, options.rows)


if __name__ == "__main__":
    main()

"""Time `output="probability"` a row, against an earlier checkout.

    python benchmarks/probabilities.py [--release FOLDER] [NAME ...]

Each time includes preparing the reference, but not reading the model. The values must add up to the
source's probabilities. The earlier checkout runs in a process of its own. It draws the same orders,
so its values must agree with ours.
"""

import argparse
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import harness  # isort: skip
import numpy as np
from sklearn.calibration import CalibratedClassifierCV

from workloads import TUNED, Workload, data_set, workload

TARGET = 3


class Task(NamedTuple):
    """A workload, its rows to explain, and the training rows in its background (`None`: all)."""

    make: Callable[[], Workload]
    rows: int
    background: int | None
    has_peer: bool = True  # false where the first release took the model as a black box


def calibrated() -> Workload:
    """Five calibrated folds of XGBoost on adult."""
    work = workload("adult", "xgboost")
    target = data_set("adult")[1][work.train.index]
    return Workload(
        CalibratedClassifierCV(work.model).fit(work.train, target), work.train, work.test
    )


def few_pixels() -> Workload:
    """XGBoost on ten pixels of digits, which leaves few enough coalitions to evaluate them all."""
    work = workload("digits", "xgboost")
    pixels = work.train.columns[np.argsort(-work.model.feature_importances_)[:10]]
    model = type(work.model)(**work.model.get_params())
    model.fit(work.train[pixels], data_set("digits")[1][work.train.index])
    return Workload(model, work.train[pixels], work.test[pixels])


adult = partial(workload, "adult", "xgboost")
TASKS = {
    "adult-100": Task(adult, 100, 100),
    "adult-1000": Task(adult, 30, 1000),
    "adult-all": Task(adult, 3, None),
    "lightgbm-100": Task(partial(workload, "adult", "lightgbm"), 100, 100),
    "spambase-100": Task(partial(workload, "spambase", "xgboost", **TUNED), 30, 100),
    "digits-10-pixels-100": Task(few_pixels, 10, 100),
    "digits-100": Task(partial(workload, "digits", "xgboost"), 10, 100),
    "calibrated-all": Task(calibrated, 2, None, has_peer=False),
}

#: Both checkouts run this, which leaves `seconds` and `result`.
MEASURE = f"""
import statistics, time
import whyproof as wp
clock, times = time.{harness.clock.__name__}, []
for some in rows[:1], rows, rows, rows:
    explainer = wp.Explainer(model, background, n_jobs=1)
    start = clock()
    found = explainer.attribute(some, output="probability")
    times.append(clock() - start)
seconds = statistics.median(times[1:])
result = found.values, found.standard_errors, found.base_values
"""


def run_release(folder: Path, inputs: dict[str, Any]) -> tuple[float, Any]:
    """The `seconds` and the `result` in another checkout."""
    program = (
        f"import pickle, sys\nglobals().update(pickle.load(sys.stdin.buffer))\n{MEASURE}"
        "pickle.dump((seconds, result), sys.stdout.buffer)"
    )
    environment = os.environ | {"PYTHONPATH": str(folder / "src")}
    command, job = [sys.executable, "-c", program], pickle.dumps(inputs)
    return pickle.loads(subprocess.check_output(command, input=job, env=environment))


def measure(name: str, release: Path | None, most_rows: int | None) -> None:
    """Print one line of the table."""
    task = TASKS[name]
    work = task.make()
    rows = work.test[: task.rows][:most_rows]
    inputs = {"model": work.model, "background": work.train[: task.background], "rows": rows}
    exec(MEASURE, ours := dict(inputs))
    seconds, (values, errors, base) = ours["seconds"], ours["result"]
    expected = work.model.predict_proba(rows)
    expected = expected[:, 1] if expected.shape[1] == 2 else expected
    np.testing.assert_allclose(base + values.sum(axis=1), expected, atol=1e-9)
    cells = ["computed" if errors is None else "sampled", harness.duration(seconds / len(rows))]
    if release is not None and task.has_peer:
        peer, (their_values, _, _) = run_release(release, inputs)
        np.testing.assert_allclose(values, their_values, atol=1e-12)
        verdict = f"{TARGET}x {'met' if peer >= TARGET * seconds else 'MISSED'}"
        cells += [harness.duration(peer / len(rows)), f"{peer / seconds:.1f}x", verdict]
    harness.print_row(name, *cells)


def main() -> None:
    """Run the workloads that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    harness.add_selection(parser, TASKS)
    parser.add_argument("--rows", type=int, help="at most so many rows per workload")
    parser.add_argument("--release", type=Path, metavar="FOLDER", help="an earlier checkout")
    options = parser.parse_args()
    names = harness.selected(options.names, TASKS)
    harness.print_machine(["whyproof", "numba", "xgboost", "lightgbm"])
    theirs = () if options.release is None else ("Release", "Ratio", "Target")
    harness.print_header("Workload, background rows", "Values", "A row", *theirs)
    for name in names:
        measure(name, options.release, options.rows)


if __name__ == "__main__":
    main()

"""Time the audit and reason codes a row, against an earlier checkout.

    python benchmarks/audits.py [--release FOLDER] [NAME ...]

Each workload audits unseen rows with a prepared explainer, attribution and strength included. The
findings are checked against the source model, and against what the earlier checkout proves. That
one runs in a process of its own, perhaps on fewer rows, and a ratio compares the same rows.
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
import pandas as pd

import whyproof as wp
from workloads import TUNED, Workload, with_categories, workload

#: The tests that both checkouts have.
TESTS = [
    *("irrelevant_cited", "irrelevant_first", "outranks", "tied"),
    *("irrelevant_scored", "relevant_unscored", "top_sufficient"),
]
#: Reason codes may take this many times the release's `why`, or else so many seconds.
CODES_RATIO, CODES_SECONDS = 3, 0.015
#: Training rows that load the kernels before anything is timed.
WARM_UP = 3


class Task(NamedTuple):
    """A workload, and its targets: the speed-up, and the share of rows with every test decided."""

    make: Callable[[], Workload]
    speed_up: float
    decided: float | None


TASKS = {
    "adult": Task(partial(with_categories, "adult", shuffled=True), 3, 0.98),
    "german-tuned": Task(
        partial(with_categories, "german_credit", shuffled=True, **TUNED), 5, 0.95
    ),
    # The same data split another way gives a model with far more features that hardly ever help.
    "german-tuned-unshuffled": Task(partial(with_categories, "german_credit", **TUNED), 5, 0.95),
    "spambase-tuned": Task(partial(workload, "spambase", "xgboost", **TUNED), 50, 0.9),
    "digits": Task(partial(workload, "digits", "xgboost"), 50, None),
}

RELEASE = f"""
import pickle, sys, time
import whyproof as wp
model, train, rows = pickle.load(sys.stdin.buffer)
wp.Explainer(model, train, n_jobs=1, time_limit=0.5).audit(train[:{WARM_UP}])
explainer, clock = wp.Explainer(model, train, n_jobs=1), time.{harness.clock.__name__}
explainer.why(train.iloc[0])
start = clock()
for at in range(len(rows)):
    explainer.why(rows[at : at + 1])
middle = clock()
findings = explainer.audit(rows).findings
pickle.dump((middle - start, clock() - middle, findings), sys.stdout.buffer)
"""


def run_release(folder: Path, work: Workload, rows: pd.DataFrame) -> tuple[float, float, Any]:
    """The seconds of `why` and of the audit on all the rows, and the findings."""
    job = pickle.dumps((work.model, work.train, rows))
    environment = os.environ | {"PYTHONPATH": str(folder / "src")}
    command = [sys.executable, "-c", RELEASE]
    return pickle.loads(subprocess.check_output(command, input=job, env=environment))


def check(work: Workload, rows: pd.DataFrame, findings: pd.DataFrame) -> None:
    """Training rows keep the prediction if they share the reason, or all but irrelevant values."""
    others = work.train.sample(200, random_state=0)
    for at, line in enumerate(findings.itertuples()):
        own = rows.iloc[[at] * len(others)].set_axis(others.index)
        for free in (rows.columns.difference(line.reason), line.irrelevant):
            mixed = own.assign(**{name: others[name] for name in free})
            assert (work.model.predict(mixed) == line.prediction).all(), "a proof is false"


def check_agreement(ours: pd.DataFrame, theirs: pd.DataFrame) -> None:
    """Whatever both checkouts decide, they decide alike."""
    assert (ours[TESTS] == theirs[TESTS]).all(axis=None), "the release decides a test otherwise"
    for first, second in ((ours, theirs), (theirs, ours)):
        pairs = zip(first["relevant"], second["irrelevant"], strict=True)
        assert not any(set(a) & set(b) for a, b in pairs), "the release differs on a feature"


def decided(findings: pd.DataFrame, tests: list[str]) -> float:
    """The share of rows in which all these tests are decided."""
    return float(findings[tests].notna().all(axis=1).mean())


def verdict(target: str, is_met: bool) -> str:
    """A target, and whether it is met."""
    return f"{target}, {'met' if is_met else 'MISSED'}"


def measure(name: str, options: argparse.Namespace) -> None:
    """Print one line of the table."""
    task = TASKS[name]
    work = task.make()
    rows, explainer = work.test[: options.rows], wp.Explainer(work.model, work.train, n_jobs=1)
    explainer.audit(work.train[:WARM_UP])
    explainer.reason_codes(work.train[:WARM_UP])
    seconds, audit = harness.timed(partial(explainer.audit, rows))
    codes = harness.timed(partial(explainer.reason_codes, rows))[0] / len(rows)
    check(work, rows, audit.findings)
    cited = decided(audit.findings, ["irrelevant_cited", "weak_cited"])
    share = decided(audit.findings, [*TESTS, "weak_cited"])
    target = "" if task.decided is None else verdict(f"{task.decided:.0%}", share >= task.decided)
    cells = [harness.duration(seconds / len(rows)), f"{cited:.0%}", f"{share:.0%}", target]
    cells.append(harness.duration(codes))
    if options.release is not None:
        few = rows[: options.release_rows]
        why, peer, theirs = run_release(options.release, work, few)
        check_agreement(audit.findings[: len(few)], theirs)
        ours = seconds if len(few) == len(rows) else harness.timed(partial(explainer.audit, few))[0]
        allowed = max(CODES_RATIO * why / len(few), CODES_SECONDS)
        cells += [harness.duration(peer / len(few)), f"{decided(theirs, TESTS):.0%}"]
        cells += [
            f"{peer / ours:.1f}x",
            verdict(f"{task.speed_up:g}x", peer >= task.speed_up * ours),
        ]
        cells.append(verdict(harness.duration(allowed), codes <= allowed))
    harness.print_row(name, *cells)


def main() -> None:
    """Run the workloads that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    harness.add_selection(parser, TASKS)
    parser.add_argument("--rows", type=int, default=100, help="unseen rows per workload")
    parser.add_argument("--release", type=Path, metavar="FOLDER", help="an earlier checkout")
    parser.add_argument("--release-rows", type=int, default=100, help="it may take 10 s for each")
    options = parser.parse_args()
    names = harness.selected(options.names, TASKS)
    harness.print_machine(["whyproof", "numba", "xgboost"])
    ours = "Audit, a row", "Cited decided", "All decided", "Target", "Codes, a row"
    theirs = "Release", "All decided", "Ratio", "Target", "Target for codes"
    harness.print_header("Workload", *ours, *(() if options.release is None else theirs))
    for name in names:
        measure(name, options)


if __name__ == "__main__":
    main()

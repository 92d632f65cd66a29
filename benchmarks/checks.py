"""`check_ignores` and `check_monotone` for each feature, against two copies in CP-SAT and Veritas.

Each line is the total over all features. A peer that runs out of time counts with its limit, and
the faster peer counts for each feature. Our time includes the example, which the library confirms.
"""

import argparse
from typing import Any

from harness import (
    add_selection,
    duration,
    print_header,
    print_machine,
    print_row,
    selected,
    timed,
)

# isort: split
import numpy as np

import whyproof as wp
from checks_peers import TwoCopies
from workloads import TUNED, data_set, workload

WORKLOADS: dict[str, tuple[str, dict[str, Any]]] = {
    "adult": ("adult", {}),
    "german_credit": ("german_credit", TUNED),
}
#: Wide enough that the claim is true of some features.
GAP = 0.5


def measure(name: str, claim: str, features: int | None, limit: float) -> None:
    """Print the line of one kind of claim."""
    data, settings = WORKLOADS[name]
    if claim == "monotone, constrained":
        settings = {**settings, "monotone_constraints": (1,) * data_set(data)[0].shape[1]}
    case = workload(data, "xgboost", **settings)
    explainer, peers = wp.Explainer(case.model, case.train, n_jobs=1), TwoCopies(case.model, limit)
    gap, is_monotone = GAP * ("gap" in claim), claim.startswith("monotone")

    def check(feature: str) -> tuple[bool | None, Any]:
        if is_monotone:
            found = explainer.check_monotone(feature)
        else:
            found = explainer.check_ignores([feature], gap=gap)
        return found.holds, found.example

    names, ours, theirs, answers, decided = list(case.train)[:features], 0.0, 0.0, [], 0
    check(names[0])
    for at, feature in enumerate(names):
        seconds, (holds, example) = timed(lambda feature=feature: check(feature))
        if holds is False:
            _confirm(case.model, example, is_monotone, gap)
        calls = [peers.monotone_by_sat, peers.monotone_by_veritas] if is_monotone else []
        runs = [timed(lambda c=c, at=at: c(at)) for c in calls]
        runs = runs or [timed(lambda at=at: peers.ignores_by_sat(at, gap))]
        verdicts = {verdict for _, verdict in runs} - {None}
        assert holds is None or verdicts <= {holds}, (feature, holds, verdicts)
        ours, theirs = ours + seconds, theirs + min(elapsed for elapsed, _ in runs)
        answers, decided = [*answers, holds], decided + bool(verdicts)
    counts = " / ".join(str(answers.count(each)) for each in (True, False, None))
    peer = f"{duration(theirs)}, {decided} of {len(names)} decided"
    print_row(name, claim, counts, duration(ours), peer, f"{theirs / ours:.1f}x")


def _confirm(model: Any, example: Any, is_monotone: bool, gap: float) -> None:
    assert (example.nunique() > 1).sum() == 1
    if is_monotone:
        assert np.diff(model.predict(example, output_margin=True))[0] < 0
    else:
        assert len(set(model.predict(example))) == 2
        assert np.ptp(model.predict_proba(example)[:, 1]) > gap


def main() -> None:
    """Run the workloads that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, WORKLOADS)
    parser.add_argument("--features", type=int, help="only the first so many")
    parser.add_argument("--limit", type=float, default=30, help="a peer's seconds per feature")
    options = parser.parse_args()
    print_machine(["whyproof", "xgboost", "ortools", "veritas"])
    print_header("Data", "Claim", "Proved / refuted / undecided", "whyproof", "Peer", "Ratio")
    for name in selected(options.names, WORKLOADS):
        for claim in "ignores", f"ignores, gap {GAP}", "monotone", "monotone, constrained":
            measure(name, claim, options.features, options.limit)


if __name__ == "__main__":
    main()

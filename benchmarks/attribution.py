"""Attribution against its peers, and how it scales: `python benchmarks/attribution.py [names]`.

Each time includes building the explainer from the fitted model, unless it is marked as prepared.
Every peer's values are compared with ours before its time counts.
"""

import harness  # isort: skip  (it limits the threads, so it comes before NumPy)

import argparse
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

import whyproof as wp
from attribution_peers import Outcome, measure_peers, prepared_time, warm_up
from harness import duration, median_time, print_header, print_row
from workloads import workload

BOOSTED = {"n_estimators": 100, "max_depth": 6}


@dataclass(frozen=True)
class Case:
    """A line of the table. `background` is its rows, or 0 for `TreePath`."""

    data: str
    library: str
    settings: dict[str, Any] = field(default_factory=dict)
    rows: int = 1000
    background: int = 0
    prepared: bool = False
    target: float = 5

    def inputs(self) -> tuple[Any, pd.DataFrame, pd.DataFrame | None]:
        """The model, the rows and the background. Rows repeat only if the data has too few."""
        work = workload(self.data, self.library, **self.settings)
        pool = pd.concat([work.test, work.train])
        if self.library == "forest":
            # Peers round a forest's thresholds, and so misroute rows that lie exactly on one.
            pool *= 1 + 1e-5
        X = pool.iloc[np.arange(self.rows) % len(pool)].reset_index(drop=True)
        background = pool.iloc[::-1][: self.background].reset_index(drop=True)
        return work.model, X, background if self.background else None


adult = partial(Case, "adult", "xgboost", BOOSTED)
small_forest = partial(Case, "california", "forest", {"n_estimators": 5})
CASES = {
    "adult-30000": adult(rows=30_000),
    "adult-1000": adult(),
    "adult-prepared-1": adult(rows=1, prepared=True),
    "adult-prepared-100": adult(rows=100, prepared=True),
    "adult-prepared-background": adult(rows=1, background=100, prepared=True),
    "adult-background-100": adult(background=100, target=10),
    "adult-background-30000": adult(rows=30_000, background=30_000),
    "forest-california": small_forest(rows=256, target=10),
    "forest-california-background": small_forest(background=100),
    "forest-spambase-background": Case("spambase", "forest", {"n_estimators": 10}, background=100),
    "forest-digits": Case("digits", "forest", {"n_estimators": 20}),
    "lightgbm": Case("adult", "lightgbm", rows=5000),
    "lightgbm-background": Case("adult", "lightgbm", rows=5000, background=1000),
    "catboost": Case("adult", "catboost", {"iterations": 300}, rows=30_000),
    "catboost-background": Case("adult", "catboost", {"iterations": 300}, background=100),
    "10-classes": Case("digits", "xgboost"),
    "1000-features": Case("wide", "xgboost", BOOSTED),
    "1000-features-background": Case("wide", "xgboost", BOOSTED, background=100),
    "depth-12": Case("california", "xgboost", {"n_estimators": 30, "max_depth": 12}),
    "depth-12-background": Case(
        "california", "xgboost", {"n_estimators": 30, "max_depth": 12}, background=100
    ),
}


def attribute(
    model: Any, X: pd.DataFrame, background: Any = None, n_jobs: int = 1, **options: Any
) -> Any:
    """Our values, from the fitted model."""
    reference = wp.TreePath() if background is None else wp.Background(background)
    return wp.Explainer(model, n_jobs=n_jobs).attribute(X, reference=reference, **options).values


def compare(name: str, cap: float, peers: list[str] | None) -> None:
    """Print a case's line."""
    case = CASES[name]
    model, X, background = case.inputs()
    if case.prepared:
        explainer = wp.Explainer(model, data=background, n_jobs=1)
        explain = partial(
            explainer.attribute, X, reference=wp.Background() if case.background else None
        )
        ours, values = prepared_time(lambda: explain().values)
    else:
        ours, values = median_time(lambda: attribute(model, X, background))
    outcomes = measure_peers(case.library, model, X, background, values, case.prepared, cap, peers)
    timed = [each for each in outcomes if each.seconds is not None]
    fastest = min(timed, key=lambda each: each.seconds, default=None)
    ratio = verdict = "-"
    if fastest is not None:
        ratio = f"{'over ' * fastest.stopped}{fastest.seconds / ours:.1f}x"
        verdict = f"{case.target}x {'met' if fastest.seconds >= case.target * ours else 'MISSED'}"
    print_row(name, len(X), duration(ours), ratio, verdict, "; ".join(map(Outcome.text, outcomes)))


def report(what: str, first: float, second: float, least: float = 0, most: float = np.inf) -> None:
    """Print the ratio of two of our own times beside its target."""
    target = f"at least {least}x" if least else f"at most {most}x"
    verdict = "met" if least <= first / second <= most else "MISSED"
    times = f"{duration(first)} / {duration(second)}"
    print_row(what, times, f"{first / second:.2f}x", f"{target} {verdict}")


def ordering_costs() -> None:
    """Tiers and a chain against the Shapley value, on the features that the trees test most."""
    for name in ("adult-30000", "adult-background-30000", "forest-california-background"):
        model, X, background = CASES[name].inputs()
        names = list(X.columns[np.argsort(-np.abs(attribute(model, X[:100])).mean(axis=0))])
        plain, expected = median_time(partial(attribute, model, X, background))
        for what, ordering, most in (
            ("three tiers", wp.Tiers(names[::3], names[1::3], names[2::3]), 3),
            ("a chain of four", wp.Precedence(list(pairwise(names[:4]))), 10),
        ):
            seconds, values = median_time(
                partial(attribute, model, X, background, ordering=ordering)
            )
            np.testing.assert_allclose(values.sum(axis=1), expected.sum(axis=1), atol=1e-9)
            report(f"{name}: {what} / Symmetric", seconds, plain, most=most)


def two_threads() -> None:
    """One thread against two. This needs the wall clock and an idle machine."""
    for case in (
        adult(rows=500_000),
        adult(rows=500_000, background=1000),
        small_forest(rows=20_000),
    ):
        one, two = (median_time(partial(attribute, *case.inputs(), n_jobs)) for n_jobs in (1, 2))
        np.testing.assert_array_equal(one[1], two[1])
        what = f"{case.data}, {case.rows} rows, background {case.background or 'none'}"
        report(f"{what}: one thread / two", one[0], two[0], least=1.7)


def growth() -> None:
    """Ten times the rows, and ten times the trees."""
    for background in (0, 1000):
        usual = adult(rows=30_000, background=background)
        many_trees = Case("adult", "xgboost", {**BOOSTED, "n_estimators": 1000}, 30_000, background)
        cases = usual, adult(rows=300_000, background=background), many_trees
        plain, *larger = (median_time(partial(attribute, *each.inputs()))[0] for each in cases)
        for what, seconds in zip(("rows", "trees"), larger, strict=True):
            report(f"background {background or 'none'}: 10x the {what}", seconds, plain, most=13)


def memory() -> None:
    """The peak of what is allocated at a million rows, less the values themselves."""
    for background in (0, 30_000):
        inputs = adult(rows=1_000_000, background=background).inputs()
        tracemalloc.start()
        values = attribute(*inputs, n_jobs=2)
        extra = tracemalloc.get_traced_memory()[1] - values.nbytes
        tracemalloc.stop()
        what = f"background {background or 'none'}: memory at a million rows"
        print_row(what, f"{extra / 1e6:.0f} MB", "", f"1 GB {'met' if extra < 1e9 else 'MISSED'}")


SCALING: dict[str, Callable[[], None]] = {
    "orderings": ordering_costs,
    "threads": two_threads,
    "growth": growth,
    "memory": memory,
}


def main() -> None:
    """Run the chosen workloads."""
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_selection(parser, CASES | SCALING)
    parser.add_argument(
        "--cap", type=float, default=6, help="seconds after which a peer is stopped"
    )
    parser.add_argument(
        "--peers", nargs="*", help="only these: own (the model's library), shap, ..."
    )
    arguments = parser.parse_args()
    names = harness.selected(arguments.names, CASES | SCALING)
    warnings.simplefilter("ignore")
    libraries = ["xgboost", "lightgbm", "catboost"]
    harness.print_machine(["whyproof", *libraries, "hessboost", "shap", "shapiq"])
    for library in ("xgboost", "forest"):
        model, X, background = Case("breast_cancer", library, {"n_estimators": 3}, 20, 10).inputs()
        for rows in (None, background):
            attribute(model, X, rows)
            attribute(model, X[:1], rows)
            warm_up(library, model, X, rows, arguments.peers)
    if chosen := [name for name in names if name in CASES]:
        print("Medians of three runs; a peer marked * is far behind another, and ran once.")
        print_header("Workload", "Rows", "whyproof", "Against the fastest peer", "Target", "Peers")
        for name in chosen:
            compare(name, arguments.cap, arguments.peers)
    if chosen := [name for name in names if name in SCALING]:
        print_header("whyproof against itself", "Measured", "Ratio", "Target")
        for name in chosen:
            SCALING[name]()


if __name__ == "__main__":
    main()

"""Interactions against their peers: `python benchmarks/interactions.py [names]`.

Each time includes building the explainer from the fitted model. Every peer's values are compared
with ours before its time counts.
"""

import harness  # isort: skip  (it limits the threads, so it comes before NumPy)

import argparse
import contextlib
import io
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapiq
import woodelf
import xgboost

import whyproof as wp
from attribution import Case, adult
from attribution_peers import CLOSE, TOLERANCE, hessboost_copy
from harness import duration, median_time, print_header, print_row


def ours(model: Any, X: pd.DataFrame, background: Any) -> Any:
    """Our values, from the fitted model."""
    reference = wp.TreePath() if background is None else wp.Background(background)
    return wp.Explainer(model, n_jobs=1).interactions(X, reference=reference).values


def by_hessboost(model: Any, X: pd.DataFrame, _background: None) -> Any:
    """The package hessboost, which reads XGBoost's file."""
    return hessboost_copy(model).predict(X, pred_interactions=True)[:, :-1, :-1]


def by_xgboost(model: Any, X: pd.DataFrame, _background: None) -> Any:
    """The model's own library."""
    matrix = xgboost.DMatrix(X, nthread=1)
    return model.get_booster().predict(matrix, pred_interactions=True)[:, :-1, :-1]


def by_woodelf(model: Any, X: pd.DataFrame, background: Any) -> Any:
    """The package woodelf-explainer."""
    explainer = woodelf.WoodelfExplainer(model, background)
    frame = explainer.shap_interaction_values(X, as_df=True, verbose=False)
    return frame[[(a, b) for a in X for b in X]].to_numpy().reshape(len(X), X.shape[1], -1)


def by_shapiq(model: Any, X: pd.DataFrame, background: Any) -> Any:
    """The package shapiq. It gives whole indices, and the Shapley values beside them."""
    options: dict[str, Any] = {"backend": "shapiq"}
    if background is not None:
        options |= {"mode": "interventional", "reference_dataset": background.to_numpy()}
    explainer = shapiq.TreeExplainer(model, index="SII", max_order=2, **options)
    halves = [(each.get_n_order_values(2) / 2, each) for each in explainer.explain_X(X.to_numpy())]
    return [half + np.diag(each.get_n_order_values(1) - half.sum(axis=1)) for half, each in halves]


#: Each workload with its peers. The slow ones run on the smallest only.
CASES = {
    "adult-1000": (adult(target=3), [by_hessboost, by_woodelf, by_shapiq, by_xgboost]),
    "adult-10000": (adult(rows=10_000, target=3), [by_hessboost, by_woodelf]),
    "adult-background-100": (adult(background=100, target=10), [by_shapiq, by_woodelf]),
}


def compare(name: str, case: Case, peers: list[Any]) -> None:
    """Print a workload's line. A peer that is close to the fastest gets three runs."""
    model, X, background = case.inputs()
    ours(model, X[:70], background)
    seconds, expected = median_time(partial(ours, model, X, background))
    times, notes = [], []
    for peer in peers:
        label, call = peer.__name__.removeprefix("by_"), partial(peer, model, X, background)
        with contextlib.redirect_stderr(io.StringIO()):
            peer(model, X[:2], background)
            first, values = harness.timed(call)
            if not (error := abs(expected - values).max() / abs(expected).max()) < TOLERANCE:
                notes.append(f"{label} differs by {error:.1e}")
                continue
            times.append(median_time(call)[0] if first <= CLOSE * min([first, *times]) else first)
        notes.append(f"{label} {duration(times[-1])}")
    ratio = min(times, default=np.nan) / seconds
    verdict = f"{case.target}x {'met' if ratio >= case.target else 'MISSED'}"
    print_row(name, len(X), duration(seconds), f"{ratio:.1f}x", verdict, "; ".join(notes))


def main() -> None:
    """Run the chosen workloads."""
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_selection(parser, CASES)
    parser.add_argument("--rows", type=int, help="in place of each workload's own number")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    harness.print_machine(["whyproof", "xgboost", "hessboost", "shapiq"])
    print_header("Workload", "Rows", "whyproof", "Against the fastest peer", "Target", "Peers")
    for name in harness.selected(arguments.names, CASES):
        case, peers = CASES[name]
        compare(name, replace(case, rows=arguments.rows or case.rows), peers)


if __name__ == "__main__":
    main()

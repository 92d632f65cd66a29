"""Measure `Conditional` against known conditionals, and time it against shapiq's Gaussian imputer.

    pip install shapiq
    python benchmarks/conditional.py [--rows N] [accuracy] [shapiq] [tables]

Errors are mean absolute distances from the true conditional Shapley values, which come from the
distributions that made the data. shapiq draws its default of 100 rows for each coalition, and gets
all coalitions of 8 features, and 2,048 of 14.
"""

import argparse
import math
import sys
from functools import partial
from typing import Any

import harness  # isort: skip
import numpy as np
import pandas as pd
import xgboost

import whyproof as wp
from model_kinds import TUNED
from workloads import with_categories

sys.path.append(str(harness.CHECKOUT / "tests" / "support"))
from known_distributions import CASES, Gaussians, banded, true_values

SIZES, SEEDS = (5000, 500, 100), 5


def accuracy(count: int) -> None:
    """The error of each known distribution, by the number of rows that are fitted."""
    sizes = (f"{size:,} rows" for size in SIZES)
    harness.print_header("Distribution", "Background", *sizes, "Share at 5,000 (25%)")
    for name, case in CASES.items():
        rng = np.random.default_rng(0)
        X, points = case.frame(case.draw(SIZES[0], rng)), case.draw(4 * count, rng)
        truth, explainer = true_values(case, case.model, points), wp.Explainer(case.model, X)
        references = wp.Background(X[:1000]), *(wp.Conditional(X[:size]) for size in SIZES)
        found = (explainer.attribute(case.frame(points), reference=each) for each in references)
        errors = [abs(each.values - truth).mean() for each in found]
        harness.print_row(name, *(f"{e:.3f}" for e in errors), f"{errors[1] / errors[0]:.0%}")


def gaussian_truth(predict: Any, covariance: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Shapley values of a centred Gaussian, from every coalition with draws by its weight."""
    size, rng = len(row), np.random.default_rng(1)
    table, root = np.zeros(2**size), np.linalg.cholesky(covariance)
    masks = (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(bool)
    for count in range(size + 1):
        chosen = np.flatnonzero(masks.sum(axis=1) == count)
        pairs, points = max(4, 40_000 // len(chosen)), []
        for known in masks[chosen]:
            draws = rng.standard_normal((pairs, size)) @ root.T
            draws = np.vstack([draws, -draws])
            slopes = np.linalg.solve(covariance[known][:, known], covariance[known])
            points.append(np.where(known, row, draws + (row - draws)[:, known] @ slopes))
        table[chosen] = (
            predict(np.vstack(points)).reshape(len(chosen), -1).mean(axis=1, dtype=float)
        )
    weights = np.array([1 / (size * math.comb(size - 1, count)) for count in range(size)])
    without = (np.flatnonzero(~masks[:, at]) for at in range(size))
    return np.array(
        [weights[masks[s].sum(1)] @ (table[s + 2**at] - table[s]) for at, s in enumerate(without)]
    )


def shapiq_values(predict: Any, X: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """By KernelSHAP, which is shapiq's default for Shapley values."""
    from shapiq import KernelSHAP
    from shapiq.imputer import GaussianImputer

    imputer, size = GaussianImputer(predict, X, random_state=seed), X.shape[1]
    estimator = KernelSHAP(size, random_state=seed)
    found = (estimator.approximate(min(2**size, 2048), imputer.fit(row)) for row in rows)
    return np.array([each.get_n_order_values(1) for each in found])


def against_shapiq(count: int) -> None:
    """Default XGBoost on correlated Gaussians, which is what the peer assumes.

    The second column of ours has the fewest orders that err no more than the peer.
    """
    sides = "shapiq: time a row, error", "whyproof by default", "At no greater error"
    harness.print_header("Features", "Fit", *sides, "Speed at that error (10x)")
    for size in 8, 14:
        case, rng = Gaussians([[0] * size], [banded(size, 0.7)]), np.random.default_rng(0)
        X, rows = case.draw(5000, rng), case.draw(count, rng)
        y = case.model(case.frame(X)) + X @ rng.normal(0, 0.3, size) + rng.normal(0, 0.3, len(X))
        model = xgboost.XGBRegressor(n_jobs=1).fit(X, y)
        truth = np.array([gaussian_truth(model.predict, case.covariances[0], row) for row in rows])
        wp.Explainer(model, X[:50]).attribute(rows[:1], reference=wp.Conditional())  # compiles
        attribute = partial(wp.Explainer(model, X, n_jobs=1).attribute, reference=wp.Conditional())
        fitting, _ = harness.timed(partial(attribute, rows[:0]))
        own = attribute(rows)
        np.testing.assert_allclose(
            own.base_values + own.values.sum(1), model.predict(rows), 0, 1e-5
        )
        shapiq_values(model.predict, X, rows[:1], seed=0)
        theirs = measured(partial(shapiq_values, model.predict, X, rows), truth)
        ours = partial(own_values, attribute, rows)
        for samples in range(256, 4097, 128):
            if (matched := measured(partial(ours, samples), truth))[1] <= theirs[1]:
                break
        runs = theirs, measured(partial(ours, None), truth), matched
        cells = [f"{harness.duration(seconds)}, {error:.4f}" for seconds, error in runs]
        cells[-1] += f" ({samples:,} orders)"
        speed = f"{theirs[0] / matched[0]:.0f}x" if matched[1] <= theirs[1] else "never reached"
        harness.print_row(size, harness.duration(fitting), *cells, speed)


def own_values(attribute: Any, rows: np.ndarray, samples: int | None, seed: int) -> np.ndarray:
    """By whyproof."""
    return attribute(rows, samples=samples, seed=seed).values


def measured(values: Any, truth: np.ndarray) -> tuple[float, float]:
    """The seconds a row and the error, over several seeds: on both sides all rows share draws."""
    runs = [harness.timed(partial(values, seed=seed)) for seed in range(SEEDS)]
    seconds, errors = zip(*((each, abs(found - truth).mean()) for each, found in runs), strict=True)
    return float(np.median(seconds)) / len(truth), float(np.mean(errors))


def tables(count: int) -> None:
    """Tuned XGBoost on public tables, whose conditionals nobody knows."""
    harness.print_header(
        "Data", "Fit", "Time a row", "Mean standard error", "Mean value", "Mixture"
    )
    for data in "german_credit", "adult", "spambase":
        work = with_categories(data, **TUNED)
        rows: pd.DataFrame = work.test[:count]
        wp.Explainer(work.model, work.train[:50]).attribute(rows[:1], reference=wp.Conditional())
        explainer = wp.Explainer(work.model, work.train, n_jobs=1)
        attribute = partial(explainer.attribute, reference=wp.Conditional())
        fitting, _ = harness.timed(partial(attribute, rows[:0]))
        seconds, found = harness.timed(partial(attribute, rows))
        margins = work.model.predict(rows, output_margin=True)
        np.testing.assert_allclose(found.base_values + found.values.sum(1), margins, 0, 1e-4)
        times = map(harness.duration, (fitting, seconds / count))
        sizes = (f"{abs(each).mean():.3f}" for each in (found.standard_errors, found.values))
        harness.print_row(data, *times, *sizes, found.fit.split("of ")[1].split(",")[0])


PARTS = {"accuracy": accuracy, "shapiq": against_shapiq, "tables": tables}


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10, help="unseen rows to explain")
    harness.add_selection(parser, PARTS)
    options = parser.parse_args()
    harness.print_machine(["whyproof", "xgboost"])
    for name in harness.selected(options.names, PARTS):
        PARTS[name](options.rows)


if __name__ == "__main__":
    main()

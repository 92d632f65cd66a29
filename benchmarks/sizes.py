"""Every call of the Explainer, on made-up data at the usual size and at ten times that.

Run `python benchmarks/sizes.py [NAME ...]`. No other benchmark uses these models, and nothing is
tuned to them. Questions about one row are the median of `ROWS` rows; "open" counts those whose
answer was not complete within `TIME_LIMIT`.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from harness import add_selection, duration, print_header, print_row, selected, timed
from workloads import MODELS

# isort: split
import numpy as np
import pandas as pd

import whyproof as wp

ROWS, TIME_LIMIT = 3, 1.0


class Size(NamedTuple):
    """A LightGBM classifier and its data, of which every fourth column is categorical."""

    rows: int = 10_000
    trees: int = 100
    leaves: int = 31
    features: int = 12
    categories: int = 20


SIZES = {
    "usual": Size(),
    "rows": Size(rows=100_000),
    "trees": Size(trees=1000),
    "leaves": Size(leaves=310),
    "features": Size(features=120),
    "categories": Size(categories=200),
}

#: Each asks about one row, and says whether the answer is complete.
QUESTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "why": lambda explainer, row: explainer.why(row).minimal,
    "why, with its rule": lambda explainer, row: explainer.why(row).rule.widest,
    "why, smallest": lambda explainer, row: explainer.why(row, smallest=True).optimal,
    "why_not": lambda explainer, row: explainer.why_not(row).minimal,
    "why_not, smallest": lambda explainer, row: explainer.why_not(row, smallest=True).optimal,
    "counterexample": lambda explainer, row: explainer.counterexample(row, []) is not None,
    "first 5 reasons": lambda explainer, row: list(islice(explainer.reasons(row), 5)),
    "first 5 contrasts": lambda explainer, row: list(islice(explainer.contrasts(row), 5)),
    "relevance": lambda explainer, row: not explainer.relevance(row).undecided,
    "importance": lambda explainer, row: explainer.importance(row, "frequency"),
}


@MODELS.cache
def fitted(size: Size) -> tuple[Any, pd.DataFrame]:
    """The model of that size, and its training rows."""
    from lightgbm import LGBMClassifier

    rng = np.random.default_rng(7)
    columns, signal = {}, rng.normal(size=size.rows) / 2
    for at in range(size.features):
        if at % 4 == 3:
            codes = rng.integers(size.categories, size=size.rows)
            columns[f"f{at}"] = pd.Categorical(np.char.add("c", codes.astype(str)))
            effect = rng.normal(size=size.categories)[codes]
        else:
            columns[f"f{at}"] = rng.lognormal(size=size.rows).round(2)
            effect = np.sin(np.log(columns[f"f{at}"] + 0.01) * rng.normal())
        signal += effect * (1 + 0.3 * np.tanh(signal)) / (1 + at / 2)
    X = pd.DataFrame(columns)
    model = LGBMClassifier(n_estimators=size.trees, num_leaves=size.leaves, verbose=-1, n_jobs=1)
    return model.fit(X, signal > 0), X


def measure(size: Size) -> Iterator[tuple[str, str]]:
    """The time of each call."""
    model, X = fitted(size)
    seconds, explainer = timed(lambda: wp.Explainer(model, X, time_limit=TIME_LIMIT, n_jobs=1))
    yield "Explainer", duration(seconds)
    tiers, background = wp.Tiers(["f0"], ..., ["f1"]), wp.Background(X[:100])
    calls = {
        "attribute, first row": lambda: explainer.attribute(X[:1]),
        "attribute, all rows": lambda: explainer.attribute(X),
        "the same, three tiers": lambda: explainer.attribute(X, ordering=tiers),
        "the same, background 100": lambda: explainer.attribute(X, reference=background),
        "probability, 10 rows": lambda: explainer.attribute(
            X[:10], reference=background, output="probability"
        ),
        "game and signs": lambda: explainer.game(X[:1]).signs(),
        "why, first row": lambda: explainer.why(X[:1]),
    }
    for name, call in calls.items():
        yield name, duration(timed(call)[0])
    for name, question in QUESTIONS.items():
        answers = [ask(question, explainer, X.iloc[at]) for at in range(1, ROWS + 1)]
        unfinished = sum(not complete for _, complete in answers)
        median = duration(statistics.median(seconds for seconds, _ in answers))
        yield name, median + f" ({unfinished} open)" * bool(unfinished)
    seconds, audit = timed(lambda: explainer.audit(X[:ROWS]))
    yield "audit, per row", duration(seconds / ROWS)
    with tempfile.TemporaryDirectory() as folder:
        yield "report, per row", duration(timed(lambda: audit.to_html(Path(folder, "a")))[0] / ROWS)


def ask(question: Callable[[Any, Any], Any], explainer: Any, row: Any) -> tuple[float, Any]:
    """The seconds that a question takes, and whether its answer is complete."""
    try:
        return timed(lambda: question(explainer, row))
    except wp.TimeLimit:
        return TIME_LIMIT, False


def main() -> None:
    """Print one column per size."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, SIZES)
    names = selected(parser.parse_args().names, SIZES)
    list(measure(Size(rows=2000, trees=10)))  # Loads the kernels.
    columns = [dict(measure(SIZES[name])) for name in names]
    print_header("Call", *(name if name == "usual" else f"10x {name}" for name in names))
    for call in columns[0]:
        print_row(call, *(column[call] for column in columns))


if __name__ == "__main__":
    main()

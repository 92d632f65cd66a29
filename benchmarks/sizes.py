"""Every call of the Explainer, on made-up data at the usual size and at ten times that.

Run `python benchmarks/sizes.py [NAME ...]`. No other benchmark uses these models, and nothing is
tuned to them. Questions about one row are the median of `ROWS` rows; "open" counts those whose
answer was not complete within `TIME_LIMIT`. A second table has the time and the peak memory of
calls on a large sparse matrix.
"""

import argparse
import statistics
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from harness import add_selection, duration, print_header, print_row, selected, timed
from workloads import MODELS

# isort: split
import numpy as np
import pandas as pd
from scipy import sparse

import whyproof as wp

ROWS, TIME_LIMIT = 3, 1.0
#: The rows and the columns of the sparse matrix, and the words that each row counts.
SPARSE, WORDS = 20_000, 40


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
    "strength": lambda explainer, row: explainer.strength(row, ["f0", "f3"]) is not None,
    "rule_of_thumb": lambda explainer, row: explainer.rule_of_thumb(row) is not None,
    "recourse": lambda explainer, row: all(each.optimal for each in explainer.recourse(row)),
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
        "Conditional, fit and 10 rows": lambda: explainer.attribute(
            X[:10], reference=wp.Conditional()
        ),
        "interactions, 1,000 rows": lambda: explainer.interactions(X[:1000]),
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
    checks = {
        "check_ignores": lambda: explainer.check_ignores(["f3"]),
        "check_monotone": lambda: explainer.check_monotone("f0"),
        "check_rule": lambda: explainer.check_rule({"f0": (5, 9), "f3": ["c0"]}, True),
        "check_agrees, with itself": lambda: explainer.check_agrees(model),
    }
    for name, call in checks.items():
        seconds, check = timed(call)
        yield name, duration(seconds) + " (open)" * (check.holds is None)
    yield "flips, 1,000 rows", duration(timed(lambda: explainer.flips(X[:1000], ["f3"]))[0])
    yield "reason_codes, per row", duration(timed(lambda: explainer.reason_codes(X[:30]))[0] / 30)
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


@MODELS.cache
def fitted_on_words(size: int) -> tuple[Any, Any]:
    """A model of made-up word counts, of which a few are common and most are rare."""
    from lightgbm import LGBMClassifier

    rng, shares = np.random.default_rng(7), 1 / (30 + np.arange(size))
    words = rng.choice(size, size * WORDS, p=shares / shares.sum())
    X = sparse.csr_matrix(
        (np.ones(len(words)), (np.arange(size).repeat(WORDS), words)), (size, size)
    )
    signal = X @ rng.normal(size=size)
    return LGBMClassifier(verbose=-1, n_jobs=1).fit(X, signal > np.median(signal)), X


def print_sparse() -> None:
    """Each call is made twice, because tracing the memory slows it down."""
    model, X = fitted_on_words(SPARSE)
    explainer = wp.Explainer(model, X, time_limit=TIME_LIMIT, n_jobs=1)
    assert (explainer.model.predict(X) == model.predict(X)).all()
    reasons = [explainer.why(X[:1]) for _ in range(2)]
    rule = explainer.why(X[:1]).rule
    calls = {
        "Explainer": lambda: wp.Explainer(model, X),
        "predict, all rows": lambda: explainer.model.predict(X),
        "Rule.matches, all rows": lambda: rule.matches(X),
        "flips, 1,000 rows": lambda: explainer.flips(X[:1000], ["x0"]),
        f"why, limit {TIME_LIMIT:g} s": lambda: explainer.why(X[:1]),
        f".rule, limit {TIME_LIMIT:g} s": lambda: reasons.pop().rule,
    }
    print_header(f"Sparse, {SPARSE:,} x {SPARSE:,}", "Time", "Peak memory")
    for name, call in calls.items():
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(name, duration(timed(call)[0]), f"{peak / 2**20:.0f} MB")


def main() -> None:
    """Print one column per size, and then the sparse table."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, SIZES)
    names = selected(parser.parse_args().names, SIZES)
    list(measure(Size(rows=2000, trees=10)))  # Loads the kernels.
    columns = [dict(measure(SIZES[name])) for name in names]
    print_header("Call", *(name if name == "usual" else f"10x {name}" for name in names))
    for call in columns[0]:
        print_row(call, *(column[call] for column in columns))
    if len(names) == len(SIZES):
        print_sparse()


if __name__ == "__main__":
    main()

"""An explainable boosting machine as a `Model`: one tree for each term, added in the terms' order.

See "InterpretML: A Unified Framework for Machine Learning Interpretability" by Nori and others.
A term looks its score up by the bins of its features. Terms of several features have coarser bins,
so a feature's cells are those of all its levels together.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Floats, Longs
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.features import Feature, NumericFeature
from whyproof.model.floats import roundoff
from whyproof.model.model import Model
from whyproof.model.rows import Column, Layout, unnamed
from whyproof.readers.interpret.parts import Bins, Parts, Term
from whyproof.readers.interpret.table_trees import Table, table_trees
from whyproof.readers.interpret.text_labels import TextFeature, labels_of
from whyproof.readers.node_arrays import checked_count, require

#: The library has an `exp` of its own, which was within 2 roundoffs of the true one on a million
#: numbers. With a division and our own error, this leaves a factor of four.
_LINK_ERROR = 32 * roundoff(False)
#: Its `exp` overflows a little earlier than the C library's.
_LARGEST_EXPONENT = 708.0
_LARGEST_SCORE = 1e300
#: The most categories of one column. The sets of its tests take 50 MB then.
MOST_CATEGORIES = 20_000
_NO_WEIGHTS = (
    "This EBM holds no training weights, so attribution needs rows as its reference. A file has "
    "them unless it was saved with detail='minimal'."
)


def build_machine(parts: Parts, kind: str, data: Any) -> Model:
    """The validated model. `data` shows whether labels are text, numbers or truth values."""
    width = checked_count(len(parts.names), "columns")
    require(len(parts.types) == len(parts.bins) == width, "its lists of features differ in length")
    require(all(isinstance(name, str) for name in parts.names), "a feature's name is not text")
    require(len(set(parts.names)) == width, "two features have the same name")
    is_named = list(parts.names) != [f"feature_{at:04}" for at in range(width)]
    layout = Layout(tuple(map(str, parts.names)) if is_named else unnamed(width), named=is_named)
    columns = [None] * width if data is None else layout.rows(data, "data").columns
    for term in parts.terms:
        is_valid = len(term.features) == len({*term.features} & {*range(width)}) > 0
        require(is_valid, "a term names a feature twice, or one that does not exist")
    sizes: list[set[int]] = [set() for _ in range(width)]
    for term in parts.terms:
        for at in term.features:
            sizes[at].add(len(term.features))
    features, bins_of_cells = zip(
        *map(_feature, layout.names, parts.types, parts.bins, sizes, columns), strict=True
    )
    decision = _decision(parts)
    tables = [_table(term, bins_of_cells, len(decision.start)) for term in parts.terms]
    largest = sum(float(abs(each).max()) for each in (decision.start, *(t.scores for t in tables)))
    limit = _LARGEST_EXPONENT if decision.link == Link.EXP else _LARGEST_SCORE
    require(largest < limit, "its scores are NaN, infinite or too large")
    graphs = table_trees(features, tables, len(decision.start))
    notes = (_NO_WEIGHTS,) * any(term.weights is None for term in parts.terms)
    return Model(features, layout, graphs, decision, parts.classes, kind, notes)


def _decision(parts: Parts) -> DecisionRule:
    start, classes = parts.intercept, parts.classes
    if parts.link == "monoclassification":
        raise UnsupportedModel("this EBM saw one class only; fit it on rows of every class.")
    if parts.link not in ("identity", "log", "logit", "mlogit", "vlogit"):
        name = str(parts.link)[:40]
        raise UnsupportedModel(f"the EBM's link {name!r} is not read; use its default objective.")
    is_regression = parts.link in ("identity", "log")
    require(is_regression == (classes is None), "its link does not match its task")
    count = 2 if classes is None or parts.link == "logit" else max(len(classes), 3)
    are_labels = all(isinstance(each, str | int | float) for each in classes or ())
    fits = are_labels and (classes is None or len({*classes}) == len(classes) == count)
    require(fits, "its classes do not match its link")
    require(start.shape == (1 if count == 2 else count,), "its intercept does not fit its classes")
    if parts.link == "identity":
        return DecisionRule(Criterion.REGRESSION, start)
    if parts.link == "log":
        return DecisionRule(Criterion.REGRESSION, start, link=Link.EXP, link_error=_LINK_ERROR)
    if parts.link == "logit":
        return DecisionRule(Criterion.THRESHOLD, start, link=Link.SIGMOID, link_error=_LINK_ERROR)
    link = Link.SOFTMAX if parts.link == "mlogit" else Link.SIGMOID
    return DecisionRule(Criterion.MAXIMUM, start, link=link)


def _feature(
    name: str, kind: str, levels: Sequence[Bins], sizes: set[int], column: Column | None
) -> tuple[Feature, dict[int, tuple[Longs, int]]]:
    """The feature; and by the size of its terms, each cell's position on an axis of some length."""
    require(len(levels) > 0 or not sizes, "a feature of a term has no bins")
    used: dict[int, Any] = {size: levels[min(size, len(levels)) - 1] for size in sizes}
    if kind == "continuous":
        for starts in used.values():
            is_sorted = starts.ndim == 1 and (starts[1:] > starts[:-1]).all()
            require(is_sorted and np.isfinite(starts).all(), "a feature's cuts are out of order")
        starts = np.unique(np.concatenate([[], *used.values()]))
        lowest = np.append(-np.inf, starts)
        positions = {
            size: (np.append(0, 1 + each.searchsorted(lowest, "right")), len(each) + 3)
            for size, each in used.items()
        }
        return NumericFeature(name, np.nextafter(starts, -np.inf)), positions
    if kind not in ("nominal", "ordinal"):
        raise UnsupportedModel(
            f"column {name!r} of the EBM has the type {str(kind)[:40]!r}; leave that column out."
        )
    texts = list(dict.fromkeys(text for level in levels for text in level))
    require(all(isinstance(text, str) for text in texts), "a category is not text")
    if len(texts) > MOST_CATEGORIES and used:
        raise UnsupportedModel(
            f"column {name!r} has {len(texts):,} categories, and the limit for an EBM is "
            f"{MOST_CATEGORIES:,}; merge the rare ones."
        )
    positions = {}
    for size, level in used.items():
        require(min(level.values(), default=1) > 0, "a category has no bin")
        unknown = max(level.values(), default=0) + 1
        found = [0, *(level.get(text, unknown) for text in texts), unknown]
        positions[size] = np.array(found), unknown + 1
    # A feature that was excluded from all terms has kept no labels.
    return TextFeature(name, labels_of([*map(str, texts)], column) or ("any value",)), positions


def _table(term: Term, bins_of_cells: Sequence[dict[int, tuple[Longs, int]]], sums: int) -> Table:
    positions, shape = zip(
        *(bins_of_cells[at][len(term.features)] for at in term.features), strict=True
    )
    require(term.scores.shape == shape + (sums,) * (sums > 1), "a term does not match its bins")
    weights: Floats = np.full(shape, np.nan) if term.weights is None else term.weights
    are_usable = term.weights is None or (abs(weights) < _LARGEST_SCORE / weights.size).all()
    require(weights.shape == shape and are_usable, "a term's weights are damaged")
    scores = term.scores.astype(np.float64).reshape(*shape, sums)
    # The noise of a differentially private model can make a weight negative.
    return Table(term.features, positions, scores, np.maximum(weights, 0.0))

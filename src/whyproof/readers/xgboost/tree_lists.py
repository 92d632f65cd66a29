"""The node lists of an XGBoost document."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Longs
from whyproof.model.floats import before32
from whyproof.readers.library import Document
from whyproof.readers.node_arrays import CategoryTests, MissingBand, NodeArrays, require
from whyproof.readers.xgboost.ubjson import AlikeObjects


def booster_of(learner: Document) -> tuple[Document, Any]:
    """The part that holds the trees, and their dart weights or `None`."""
    booster = learner["gradient_booster"]
    if booster["name"] == "dart":
        return booster["gbtree"]["model"], booster["weight_drop"]
    if booster["name"] != "gbtree":
        raise UnsupportedModel(
            f"XGBoost's booster {booster['name']!r} has no trees; train with booster='gbtree'."
        )
    weights = booster["model"].get("weight_drop", ())
    return booster["model"], weights if len(weights) else None


def read_trees(trees: Sequence[Document], output: Any, missing: float) -> NodeArrays:
    """The trees, in which the number `missing` is missing."""
    (sizes, left), first = _end_to_end(trees, "left_children", np.int64), trees[0]

    def per_node(field: str, dtype: type, optional: bool = False) -> NDArray[Any]:
        if optional and field not in first:
            return np.zeros(sizes.sum(), dtype)
        lengths, numbers = _end_to_end(trees, field, dtype)
        require(np.array_equal(lengths, sizes), f"{field} has the wrong length")
        return numbers

    right = per_node("right_children", np.int64)
    condition = per_node("split_conditions", np.float32)
    is_leaf = left == -1
    width = int(first["tree_param"].get("size_leaf_vector", 1))
    value = condition if width <= 1 else _vectors(trees, width, sizes, is_leaf, right)
    tests = (per_node("split_type", np.int64, optional=True) == 1) & ~is_leaf
    # Listed categories go right, as does every number at -inf: there, swap the children.
    nothing_left = condition == -np.inf
    swap = (tests | nothing_left) & ~is_leaf
    band = MissingBand(before32(np.float32(missing)), missing, np.ones(len(left), dtype=bool))
    return NodeArrays(
        sizes=sizes,
        output=output,
        left=np.where(swap, np.where(right == -1, -2, right), left),
        right=np.where(swap, left, right),
        feature=per_node("split_indices", np.int64),
        threshold=np.where(nothing_left, np.inf, before32(condition)),
        missing_left=(per_node("default_left", np.int64) != 0) != swap,
        value=value,
        cover=per_node("sum_hessian", np.float32, optional=True),
        single=True,
        category_tests=_category_tests(trees, sizes, tests) if tests.any() else None,
        band=None if np.isnan(missing) else band,
    )


def _end_to_end(trees: Sequence[Document], field: str, dtype: type) -> tuple[Longs, NDArray[Any]]:
    """The length of a list in each tree, and all their numbers."""
    if isinstance(trees, AlikeObjects) and field in trees.arrays:
        lengths, numbers = trees.end_to_end(field)
        return lengths, joined([numbers], dtype)
    lists = [tree[field] for tree in trees]
    return np.array([*map(len, lists)], dtype=np.int64), joined(lists, dtype)


def joined(lists: Sequence[Any], dtype: type) -> NDArray[Any]:
    """Arrays or JSON lists of numbers, end to end."""
    if all(isinstance(each, np.ndarray) for each in lists):
        return np.concatenate(lists, dtype=dtype)
    numbers = np.array(list(chain.from_iterable(lists)))
    kinds = "fiu" if dtype is np.float32 else "biu"
    is_flat = numbers.ndim == 1 and (numbers.dtype.kind in kinds or not len(numbers))
    require(is_flat, "a list of numbers holds something else")
    return _round_once(numbers.astype(np.float64)) if dtype is np.float32 else numbers.astype(dtype)


def _round_once(numbers: NDArray[np.float64]) -> NDArray[np.float32]:
    """The float32 nearest to each decimal, which a parser has already rounded to float64.

    The first rounding matters only if it landed midway between two float32 values.
    """
    rounded = numbers.astype(np.float32)
    beyond = 2 * numbers - rounded
    for at in np.flatnonzero((beyond != rounded) & (beyond.astype(np.float32) == beyond)):
        if np.isfinite(beyond[at]):
            side = Fraction(repr(float(numbers[at]))) - Fraction(numbers[at])
            if side != 0 and (side > 0) == (beyond[at] > rounded[at]):
                rounded[at] = beyond[at]
    return rounded


def _vectors(
    trees: Sequence[Document], width: int, sizes: Longs, is_leaf: Bools, right: Longs
) -> NDArray[np.float32]:
    """The leaves of trees that hold a value for every class."""
    field = "leaf_weights" if "leaf_weights" in trees[0] else "base_weights"
    lengths, numbers = _end_to_end(trees, field, np.float32)
    rows, spare = np.divmod(lengths, width)
    row = right if field == "leaf_weights" else np.concatenate([np.arange(n) for n in sizes])
    row = np.where(is_leaf, row, 0)
    inside = (row >= 0) & (row < np.repeat(rows, sizes))
    require(inside.all() and not spare.any() and (sizes <= 16 * rows).all(), "a leaf has no values")
    row += np.repeat(rows.cumsum() - rows, sizes)
    return numbers.reshape(-1, width)[row]


def _category_tests(trees: Sequence[Document], sizes: Longs, tests: Bools) -> CategoryTests:
    (per_tree, nodes), (_, starts), (_, counts), (lengths, codes) = (
        _end_to_end(trees, f"categories{part}", np.int64)
        for part in ("_nodes", "_segments", "_sizes", "")
    )
    problem = "its lists of categories do not match its nodes"
    require(len(nodes) == len(starts) == len(counts), problem)
    require(((counts >= 0) & (counts <= len(codes))).all() and counts.sum() == len(codes), problem)
    starts += np.repeat(lengths.cumsum() - lengths, per_tree)
    require((starts == counts.cumsum() - counts).all(), problem)
    require(((nodes >= 0) & (nodes < np.repeat(sizes, per_tree))).all(), problem)
    require(((codes >= 0) & (codes < 2**24)).all(), "a category's code is out of range")
    nodes += np.repeat(sizes.cumsum() - sizes, per_tree)
    require(np.isin(np.flatnonzero(tests), nodes).all(), problem)
    return CategoryTests(tests, np.repeat(nodes, counts), codes)

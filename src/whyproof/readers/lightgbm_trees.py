"""The trees of a LightGBM text model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Longs
from whyproof.readers.trees import Band, Listed, Trees, require, set_bits

Block = dict[str, str]

#: LightGBM reads every number up to this size as zero.
_ZERO = float(np.float32(1e-35))
_BELOW_ZERO = float(np.nextafter(-_ZERO, -np.inf))
#: Bits 2 and 3 of `decision_type`: what counts as missing at a node.
_NOTHING, _ZEROS, _NANS = range(3)


def read_trees(blocks: Sequence[Block], sums: int) -> Trees:
    """The trees, each with its inner nodes first and then its leaves."""
    if any(block.get("is_linear", "0") != "0" for block in blocks):
        raise UnsupportedModel(
            "LightGBM's linear_tree has a linear model in each leaf; train without it."
        )
    leaves = np.array([int(block["num_leaves"]) for block in blocks], dtype=np.int64)
    splits = leaves - 1
    leaf_value = _numbers(blocks, "leaf_value", np.float64, leaves)
    is_leaf = np.repeat(np.tile([False, True], len(blocks)), np.column_stack([splits, leaves]).flat)

    def per_node(at_splits: Any, at_leaves: Any = 0) -> NDArray[Any]:
        values = np.empty(len(is_leaf), dtype=np.result_type(at_splits, at_leaves))
        values[~is_leaf], values[is_leaf] = at_splits, at_leaves
        return values

    def children(field: str) -> NDArray[Any]:
        child, count = _numbers(blocks, field, np.int64, splits), np.repeat(splits, splits)
        require(((~count <= child) & (child < count)).all(), "a node names a child that it lacks")
        return per_node(np.where(child < 0, count + ~child, child), -1)

    decision = per_node(_numbers(blocks, "decision_type", np.int64, splits))
    threshold = per_node(_numbers(blocks, "threshold", np.float64, splits))
    tests, missing = decision & 1 != 0, decision >> 2
    require(((missing >= _NOTHING) & (missing <= _NANS)).all(), "a decision_type is unknown")
    near_zero = np.where(threshold < 0, _BELOW_ZERO, _ZERO)
    zeros = (missing == _ZEROS) & ~tests
    counts = [{"leaf_count": "0", **_filled(block)} for block in blocks]
    return Trees(
        sizes=splits + leaves,
        output=np.arange(len(blocks)) % sums,
        left=children("left_child"),
        right=children("right_child"),
        feature=per_node(_numbers(blocks, "split_feature", np.int64, splits)),
        threshold=np.where(np.abs(threshold) <= _ZERO, near_zero, threshold),
        missing_left=np.where(missing == _NOTHING, threshold >= 0, decision & 2 != 0) & ~tests,
        value=per_node(0.0, leaf_value),
        cover=per_node(
            _numbers(blocks, "internal_count", np.int64, splits),
            _numbers(counts, "leaf_count", np.int64, leaves),
        ),
        single=False,
        listed=_listed(blocks, splits + leaves, tests, threshold) if tests.any() else None,
        band=Band(_BELOW_ZERO, _ZERO, zeros) if zeros.any() else None,
    )


def _filled(block: Block) -> Block:
    """Older versions leave the count of a tree's only leaf empty."""
    return {"leaf_count": block["leaf_count"]} if block.get("leaf_count") else {}


def _numbers(blocks: Sequence[Block], field: str, dtype: type, counts: Longs) -> NDArray[Any]:
    lines = [block.get(field, "").strip() for block in blocks]
    lengths = [line.count(" ") + 1 if line else 0 for line in lines]
    require(lengths == counts.tolist(), f"{field} has the wrong length")
    text = " ".join(filter(None, lines))
    return (
        np.loadtxt([text], dtype, comments=None, delimiter=" ", ndmin=1)
        if text
        else np.zeros(0, dtype)
    )


def _listed(blocks: Sequence[Block], sizes: Longs, tests: Bools, threshold: Any) -> Listed:
    """A category test's threshold numbers one of its tree's bitsets."""
    problem = "its sets of categories do not match its nodes"
    sets = np.array([int(block["num_cat"]) for block in blocks], dtype=np.int64)
    bounds = _numbers(blocks, "cat_boundaries", np.int64, sets + (sets > 0))
    last = (sets + (sets > 0)).cumsum()[sets > 0] - 1
    totals = np.zeros(len(blocks), dtype=np.int64)
    totals[sets > 0] = bounds[last]
    words = _numbers(blocks, "cat_threshold", np.uint32, totals)
    lengths = np.delete(np.diff(bounds, append=0), last)
    is_whole = ((lengths >= 0) & (lengths <= min(len(words), 2**26))).all()
    require(is_whole and lengths.sum() == len(words), problem)

    nodes = np.flatnonzero(tests)
    tree = sizes.cumsum().searchsorted(nodes, side="right")
    require(((threshold[nodes] >= 0) & (threshold[nodes] < sets[tree])).all(), problem)
    chosen = (sets.cumsum() - sets)[tree] + threshold[nodes].astype(np.int64)
    require(len(np.unique(chosen)) == len(nodes) == len(lengths), problem)
    owner = np.repeat(nodes[chosen.argsort()], lengths)
    place = np.arange(len(words)) - np.repeat(lengths.cumsum() - lengths, lengths)
    word, bit = set_bits(words[:, None])
    return Listed(tests, owner[word], 32 * place[word] + bit)

"""CatBoost's JSON export: how it is obtained, and its columns and trees as a model."""

import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
import pandas as pd

from whyproof.errors import UnsupportedModel, WhyproofError, listing
from whyproof.model.features import Feature, NumericFeature
from whyproof.model.floats import FLOAT64_MAX, last_rounding_to
from whyproof.model.graphs import NO_SET, pack_cells
from whyproof.model.joint_splits import JointTrees
from whyproof.model.model import Model
from whyproof.model.rows import Layout, OffsetRule, unnamed
from whyproof.readers.builder import build_model
from whyproof.readers.catboost.hashed_labels import (
    MOST_MADE_UP,
    find_labels,
    hashed_feature,
    labels_lacking,
)
from whyproof.readers.catboost.losses import read_decision_rule
from whyproof.readers.catboost.splits import (
    SINGLE_COLUMNS,
    Comparisons,
    Splits,
    lost_tables,
    require_distinct_statistics,
)
from whyproof.readers.catboost.statistics import Element
from whyproof.readers.catboost.trees import (
    SplitNodes,
    SymmetricTrees,
    nested_nodes,
    symmetric_trees,
)
from whyproof.readers.catboost.unfolded_graphs import unfolded_graphs
from whyproof.readers.library import Document
from whyproof.readers.node_arrays import CellSets, Damaged, NodeArrays, require

_KIND = "CatBoost model"
_BASELINE = OffsetRule("CatBoost's baseline", single=True, is_start=False)
#: Saves a .cbm file as JSON, and again in its place as `_without_unused_tables` would.
_CONVERT = """
import catboost, contextlib, sys
model = catboost.CatBoost().load_model(sys.argv[1])
model.save_model(sys.argv[2], format="json")
with contextlib.suppress(catboost.CatBoostError):
    model.shrink(model.tree_count_)
model.save_model(sys.argv[1])
"""


def exported(source: Any) -> Document:
    """The document of a fitted estimator."""
    import catboost

    with TemporaryDirectory() as folder:
        saved, path = Path(folder, "model.cbm"), Path(folder, "model.json")
        source.save_model(str(path), format="json")
        document = json.loads(path.read_bytes())
        if document.get("ctr_data"):
            require_distinct_statistics(document)
            try:
                _without_unused_tables(source).save_model(str(saved))
            except catboost.CatBoostError:  # it cannot save all the tables of a sum of models
                raise lost_tables() from None
            _require_every_table(document, saved.read_bytes())
        return document


def converted(content: bytes) -> Document:
    """The document of a .cbm file, from another process: a damaged file can crash CatBoost."""
    require(_end_of_trees(content) <= len(content), "it ends too early")
    if find_spec("catboost") is None:
        raise WhyproofError(
            "reading .cbm needs CatBoost; run pip install catboost, or save with format='json'."
        )
    with TemporaryDirectory() as folder:
        saved, path = Path(folder, "model.cbm"), Path(folder, "model.json")
        saved.write_bytes(content)
        command = [sys.executable, "-P", "-c", _CONVERT, str(saved), str(path)]
        seconds = 60 + len(content) / 1e6
        try:
            subprocess.run(command, capture_output=True, check=True, timeout=seconds)
        except subprocess.SubprocessError:
            problem = "CatBoost cannot export it, or it has text or embedding features"
            raise Damaged(problem) from None
        document = json.loads(path.read_bytes())
        if document.get("ctr_data"):
            _require_every_table(document, saved.read_bytes())
        return document


def _without_unused_tables(source: Any) -> Any:
    """A copy without the tables of counts that an earlier `shrink` has left behind."""
    import catboost

    copy = source.copy()
    with suppress(catboost.CatBoostError):  # only symmetric trees can ever have been shrunk
        copy.shrink(copy.tree_count_)
    return copy


def _require_every_table(document: Document, content: bytes) -> None:
    """Compare the export with the number of tables, which a .cbm file gives after its trees."""
    end = _end_of_trees(content)
    if int.from_bytes(content[end : end + 4], "little") != len(document["ctr_data"]):
        raise lost_tables()


def _end_of_trees(content: bytes) -> int:
    return 8 + int.from_bytes(content[4:8], "little")


@np.errstate(over="ignore", invalid="ignore")
def read_document(document: Document, data: Any, exponent: bool | None = None) -> Model:
    """An exported model. `exponent` says whether a regressor applies exp, if its loss does not."""
    decision, classes, notes = read_decision_rule(document, exponent)
    symmetric = "oblivious_trees" in document
    trees = document["oblivious_trees" if symmetric else "trees"]
    require(trees, "it has no trees")
    stored = (symmetric_trees if symmetric else nested_nodes)(trees, len(decision.start))
    info = document["features_info"]
    layout = replace(_layout(info), offset_rule=_BASELINE)
    splits = Splits(document, stored.splits)
    uncut, made_up = _uncut_features(info, splits.known_hashes(), layout, data)
    note = (
        f"CatBoost keeps only hashes of the categories of {listing(made_up)}, so labels that end "
        'in "(hashed)" stand in for them. Pass the training rows as data to see the real ones.'
    )
    notes += (note,) if made_up else ()
    comparisons = splits.comparisons(uncut, data is not None)
    if not splits.are_joint:
        nodes = stored.nodes() if isinstance(stored, SymmetricTrees) else stored
        arrays = _node_arrays(nodes, splits, comparisons)
        return build_model(arrays, uncut, layout, decision, _KIND, classes, notes)
    if not isinstance(stored, SymmetricTrees):
        raise UnsupportedModel(
            "CatBoost's statistics of several columns are read only in symmetric trees; "
            + SINGLE_COLUMNS
        )
    for at, borders in splits.borders.items():
        uncut[at] = NumericFeature(uncut[at].name, last_rounding_to(borders), single=True)
    joint = _joint_trees(stored, splits, comparisons)
    return Model(tuple(uncut), layout, joint, decision, classes, _KIND, notes)


def _joint_trees(stored: SymmetricTrees, splits: Splits, comparisons: Comparisons) -> JointTrees:
    is_finite = abs(stored.value).max() <= FLOAT64_MAX / len(stored.depths)
    require(is_finite, "a leaf is NaN, infinite or too large")
    require(np.isfinite(stored.weight.sum()), "a leaf's training weight is NaN or infinite")
    return JointTrees(
        comparisons.tables,
        stored.depths,
        comparisons.statistic[splits.numbers],
        comparisons.border[splits.numbers],
        stored.value,
        stored.weight.clip(0),
        partial(
            unfolded_graphs,
            comparisons,
            splits.numbers,
            stored.depths,
            stored.value,
            splits.nan_is_low,
        ),
    )


def _layout(info: Document) -> Layout:
    columns = [*info.get("float_features", ()), *info.get("categorical_features", ())]
    named = {column["flat_feature_index"]: column.get("feature_id", "") for column in columns}
    require(columns and sorted(named) == list(range(len(columns))), "its columns are misnumbered")
    names = tuple(named[at] for at in range(len(columns)))
    if not all(names):
        return Layout(unnamed(len(names)), named=False)
    is_valid = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    require(is_valid, "its names do not match its columns")
    return Layout(names)


def _uncut_features(
    info: Document, known: dict[int, set[int]], layout: Layout, data: Any
) -> tuple[list[Feature], list[str]]:
    """The features with a label for each `known` hash, and the names of those with made-up ones."""
    none = np.empty(0)
    uncut: list[Feature] = [NumericFeature(name, none, single=True) for name in layout.names]
    table = {entry["hash"]: entry["value"] for entry in info.get("cat_features_hash") or ()}
    rows = layout.rows(data, "data") if known and data is not None else None
    seen = {at: None if rows is None else list(pd.factorize(rows.columns[at])[1]) for at in known}
    found = {at: find_labels(hashes, seen[at], table) for at, hashes in known.items()}
    if sum(len(unknown) for _, unknown in found.values()) > MOST_MADE_UP:
        raise labels_lacking("CatBoost keeps no category labels", data is not None)
    for at, (labels, unknown) in found.items():
        uncut[at] = hashed_feature(layout.names[at], labels, unknown, whole=bool(seen[at]))
    return uncut, [layout.names[at] for at, (_, unknown) in found.items() if unknown]


def _node_arrays(nodes: SplitNodes, splits: Splits, comparisons: Comparisons) -> NodeArrays:
    """Trees whose splits read one column each, which keep their shape and their weights.

    The labels for which a split holds go left, and the numbers for which it fails.
    """
    tests, sets = [], bytearray()
    for split, (table, holds) in zip(splits.distinct, comparisons.each(), strict=True):
        [column] = table.features
        if column in splits.nan_is_low:
            require(isinstance(split, Element), "a statistic has no labels")
            tests.append((column, cast(Element, split).value, splits.nan_is_low[column], NO_SET))
        else:
            tests.append((column, 0.0, False, len(sets) // 8))
            sets += pack_cells(np.append(False, holds[table.lines])).tobytes()
    test = np.append(splits.numbers, -1)[nodes.split]
    fields = zip(*tests, (0, 0.0, False, NO_SET), strict=True)  # the last is a leaf's
    feature, border, missing_left, members = (np.array(each)[test] for each in fields)
    return NodeArrays(
        sizes=nodes.sizes,
        output=np.zeros(len(nodes.sizes)),
        left=nodes.false + (members != NO_SET),
        right=nodes.false + (members == NO_SET),
        feature=feature,
        threshold=border.astype(np.float32),
        missing_left=missing_left,
        value=nodes.value,
        cover=nodes.cover,
        single=True,
        cell_sets=CellSets(members, np.frombuffer(sets, dtype=np.uint64).copy()),
    )

"""A LightGBM text model: its objective, its columns and their category labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import UnsupportedModel, listing
from whyproof.model.codes import CodeFeature, Coding, LabelFeature, code_feature
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.features import Feature, NumericFeature
from whyproof.model.model import Model
from whyproof.model.rows import Layout, OffsetRule, as_frame, unnamed
from whyproof.readers.builder import build_model
from whyproof.readers.lightgbm.sections import (
    Sections,
    StoredLabels,
    TextBlock,
    labels_needed,
    read_sections,
    read_trees,
)
from whyproof.readers.node_arrays import NodeArrays, checked_count, require

_OBJECTIVES = {
    Link.IDENTITY: "regression regression_l1 huber fair quantile mape "
    "lambdarank rank_xendcg custom",
    Link.SIGMOID: "binary multiclassova cross_entropy xentropy",
    Link.EXP: "poisson gamma tweedie",
    Link.SOFTMAX: "multiclass",
    Link.SOFTPLUS: "cross_entropy_lambda xentlambda",
}
#: `predict` leaves it out, and the user adds it to the raw score.
_INIT_SCORE = OffsetRule("LightGBM's init_score", single=False, is_start=False)
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
#: The objectives that serve classifiers and regressors alike, and what a booster then predicts.
_EITHER_TASK = {
    "cross_entropy": "the probability",
    "xentropy": "the probability",
    "cross_entropy_lambda": "the intensity",
    "xentlambda": "the intensity",
    "custom": "the raw score",
}


def read_text(text: str, data: Any, classifier: bool | None = None) -> Model:
    """A text model. `classifier` is `None` where the objective decides."""
    sections = read_sections(text)
    header, blocks = sections.header, sections.trees
    sums = checked_count(header["num_tree_per_iteration"], "classes")
    require(blocks and len(blocks) % sums == 0, "its trees do not make whole rounds")
    decision = _decision_rule(header, sums, len(blocks) // sums, classifier)
    is_version_2 = header.get("version", "v2") == "v2"
    if is_version_2 and "average_output" in header and decision.link != Link.IDENTITY:
        raise UnsupportedModel(
            "LightGBM up to 2.2.2 links a random forest's trees one by one, and later versions "
            "link their mean; the file does not tell which. Train it again with LightGBM 3 or 4."
        )
    trees = read_trees(blocks, sums)
    # An estimator turns objects into float64 first. A booster casts them straight to float32.
    layout = replace(_layout(header), single_objects=classifier is None, offset_rule=_INIT_SCORE)
    uncut = _uncut_features(sections, layout, trees, data)
    notes = _notes(sections, uncut) if classifier is None else ()
    return build_model(trees, uncut, layout, decision, "LightGBM model", notes=notes)


def _notes(sections: Sections, features: Sequence[Feature]) -> tuple[str, ...]:
    """What a booster or a file leaves open."""
    notes = []
    objective = sections.header.get("objective", "custom").split()[0]
    if objective in _EITHER_TASK:
        remedy = "" if objective == "custom" else " For classes, pass the fitted LGBMClassifier."
        notes.append(
            f"LightGBM does not record whether a model with the objective {objective!r} is a "
            f"classifier. It is read as a regressor of {_EITHER_TASK[objective]}, as "
            f"Booster.predict gives it.{remedy}"
        )
    coded = [feature.name for feature in features if isinstance(feature, CodeFeature)]
    if coded and sections.labels is None:
        notes.append(
            f"The file has no line of category labels, so rows must hold the codes of "
            f"{listing(coded)}. If it was saved from Python, its last line is lost; copy it again."
        )
    return tuple(notes)


def _decision_rule(
    header: TextBlock, sums: int, rounds: int, classifier: bool | None
) -> DecisionRule:
    objective, *options = header.get("objective", "custom").split()
    if objective not in _LINKS or (objective == "custom" and classifier):
        raise UnsupportedModel(
            f"LightGBM's objective {objective!r} has no known rule for its prediction; "
            "train with a built-in objective."
        )
    several = objective.startswith("multiclass")
    if sums > 1 and (not several or classifier is False):
        raise UnsupportedModel(
            f"this LightGBM model ({objective}) has several outputs; fit a classifier with a "
            "built-in objective, or one model per output."
        )
    require(sums > 1 or not several, "it has one class")
    slope = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
    require(0 < slope < np.inf, "its sigmoid is not positive")
    decision = DecisionRule(
        Criterion.LINKED_MAXIMUM if several else Criterion.REGRESSION,
        np.zeros(sums),
        divisor=float(rounds if "average_output" in header else 1),
        link=Link.SIGNED_SQUARE if "sqrt" in options else _LINKS[objective],
        slope=slope,
    )
    is_binary = objective == "binary" if classifier is None else classifier and not several
    return decision.with_threshold(0.5) if is_binary else decision


def _layout(header: TextBlock) -> Layout:
    names = tuple(header["feature_names"].split(" "))
    count = int(header["max_feature_idx"]) + 1
    require(len(set(names)) == len(names) == count, "its names do not match its columns")
    named = any(name != f"Column_{at}" for at, name in enumerate(names))
    names = names if named else unnamed(count)
    return Layout(names, named, underscores=named, single_integers=True)


def _uncut_features(
    sections: Sections, layout: Layout, trees: NodeArrays, data: Any
) -> list[Feature]:
    infos = sections.header["feature_infos"].split(" ")
    require(len(infos) == len(layout.names), "feature_infos does not match its columns")
    tested = trees.tested_codes(len(infos))
    known = {at: set(map(int, i.split(":"))) for at, i in enumerate(infos) if i[0] not in "[n"}
    categorical = {*tested, *known, *sections.declared}
    labels = _place_labels(sections.labels or (), infos, categorical, layout, data)
    uncut: list[Feature] = []
    none = np.empty(0)
    for at, name in enumerate(layout.names):
        if at in labels:
            ordered = infos[at].startswith("[")
            uncut.append(LabelFeature(name, labels[at], accepts_other=True, ordered=ordered))
        elif at in tested or at in known:
            uncut.append(code_feature(name, known.get(at, set()), tested.get(at, set()), Coding()))
        else:
            uncut.append(NumericFeature(name, none))
    return uncut


def _place_labels(
    stored: Sequence[StoredLabels],
    infos: Sequence[str],
    categorical: set[int],
    layout: Layout,
    data: Any,
) -> dict[int, StoredLabels]:
    """The column of each list of labels, of which LightGBM keeps only the order.

    Of the placements that fit the codes seen in training, it is the one that uses most columns
    of labels in `data`, and then most categorical columns. A tie is refused. It is found like a
    longest common subsequence: one pass over the columns, and a walk back along the best choices.
    """
    if not stored:
        return {}
    columns = () if as_frame(data) is None else layout.rows(data, "data").columns
    kinds = map(pd.api.types.infer_dtype, columns)
    with_labels = {at for at, kind in enumerate(kinds) if kind in ("categorical", "string")}
    sizes = np.array([len(labels) for labels in stored])
    needs = np.array([labels_needed(info) for info in infos])
    candidates = np.flatnonzero(needs <= sizes.max()).tolist()
    # For the first so many lists: the best merit, and whether it is tied.
    best, tied = np.append(0, np.full(len(stored), -np.inf)), np.zeros(len(stored) + 1, dtype=bool)
    ends_at = []  # per candidate: the lists whose best placement so far ends in it, as bits
    for at in candidates:
        merit = (at in with_labels) * (len(stored) + 1) + (at in categorical)
        total = np.where(needs[at] <= sizes, best[:-1] + merit, -np.inf)
        wins = (total >= best[1:]) & (total >= 0)
        tied[1:] = np.where(wins, tied[:-1] | (total == best[1:]), tied[1:])
        best[1:] = np.maximum(best[1:], total)
        ends_at.append(int.from_bytes(np.packbits(wins, bitorder="little").tobytes(), "little"))
    require(best[-1] >= 0, "its category labels fit none of its columns")
    if tied[-1]:
        raise UnsupportedModel(
            "LightGBM does not record which columns held ordered categories, and several fit; "
            "pass data= as a frame with the training dtypes."
        )
    placed, left = {}, list(stored)
    for at, lists in zip(candidates[::-1], ends_at[::-1], strict=True):
        if left and lists >> (len(left) - 1) & 1:
            placed[at] = left.pop()
    return placed

"""The learner of an XGBoost document: its objective, its rounds and its columns."""

import json
import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import BadValue, UnsupportedModel
from whyproof.model.arrays import Floats
from whyproof.model.codes import Coding, LabelFeature, code_feature
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.features import Feature, NumericFeature
from whyproof.model.model import Model
from whyproof.model.rows import Layout, OffsetRule, Rows, unnamed
from whyproof.readers.builder import build_model
from whyproof.readers.library import Document, has_integer_gaps, integer_gap_problem
from whyproof.readers.node_arrays import NodeArrays, checked_count, require
from whyproof.readers.xgboost.tree_lists import booster_of, joined, read_trees
from whyproof.runtime.jit import kernel

_OBJECTIVES = {
    Link.IDENTITY: "reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror "
    "reg:absoluteerror reg:quantileerror reg:expectileerror rank:pairwise rank:ndcg rank:map "
    "binary:logitraw binary:hinge",
    Link.SIGMOID: "binary:logistic reg:logistic",
    Link.EXP: "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    Link.SOFTMAX: "multi:softprob multi:softmax",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_RAW_LOGITS = (
    "Under binary:logitraw, Booster.predict gives margins and no classes. The class is read as 1 "
    "where the margin is above 0. An XGBClassifier asks for more than 0.5; to follow it, pass it "
    "or the file of its own save_model."
)
#: By XGBoost's number for the type of integer labels. Unsigned ones are stored as signed.
#: It takes the place of `base_score`.
_BASE_MARGIN = OffsetRule("XGBoost's base_margin", single=True, is_start=True)
_LABEL_DTYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9))

#: Without stored labels, every code below the highest tested one is a category, up to this.
_DENSE_CODES = 1024


class _GaplessLayout(Layout):
    """Refuses the gaps of sparse integer columns, which XGBoost casts to arbitrary integers."""

    def rows(self, X: Any, argument: str = "X") -> Rows:
        rows = super().rows(X, argument)
        is_frame = isinstance(rows.columns, list) and isinstance(X, pd.DataFrame)
        for at, column in enumerate(rows.columns if is_frame else ()):
            if isinstance(column, np.ndarray) or not has_integer_gaps(column.dtype):
                continue
            if (gaps := np.asarray(column.isna())).any():
                problem = integer_gap_problem(column.dtype)
                raise BadValue(self.names[at], int(gaps.argmax()), problem)
        return rows


def read_saved(document: Document, missing: float | None, data: Any) -> Model:
    """A saved model. After early stopping it ends at its best round, as the estimator does."""
    learner = document["learner"]
    saved_by = json.loads(learner.get("attributes", {}).get("scikit_learn", "{}"))
    classifier = {"classifier": True, "regressor": False}.get(saved_by.get("_estimator_type"))
    best = best_round(document)
    model = read_rounds(document, classifier, best, missing, data)
    if len(model.graphs.output) == len(booster_of(learner)[0]["trees"]):
        return model
    note = (
        f"The file was saved after early stopping, and is read up to its best round, {best} "
        "(counting from 0), as an XGBoost estimator predicts. Booster.predict uses all rounds."
    )
    return replace(model, notes=(*model.notes, note))


def best_round(document: Document) -> int | None:
    """The round at which early stopping found the model best, if it was used."""
    best = document["learner"].get("attributes", {}).get("best_iteration")
    return None if best is None else int(best)


@np.errstate(over="ignore", invalid="ignore")
def read_rounds(
    document: Document,
    classifier: bool | None,
    best: int | None,
    missing: float | None,
    data: Any,
    in_place: bool = False,
) -> Model:
    """The model up to round `best`. `classifier` is `None` where the objective decides.

    `in_place` asks for the arithmetic of an estimator's `predict`, not that of a `DMatrix`.
    """
    learner = document["learner"]
    booster, weights = booster_of(learner)
    decision = _decision_rule(learner, classifier)
    sums = len(decision.start)
    stored = len(booster["trees"])
    require(stored == int(booster["gbtree_model_param"]["num_trees"]), "some trees are missing")
    require(stored > 0, "it has no trees")
    count = stored if best is None else _trees_up_to(learner, best, sums)
    missing = math.nan if missing is None else float(np.float32(missing))
    coding = Coding(single=True, missing=missing)
    output = joined([booster["tree_info"]], np.int64)[:count]
    trees = read_trees(booster["trees"][:count], output, missing)
    if weights is not None:
        by_way_of_start = in_place and learner["gradient_booster"]["name"] == "dart"
        trees = _weighted(trees, weights, decision.start if by_way_of_start else np.zeros(sums))
    # Up to version 3.2, dart's own predictions under a base_margin disagree with each other.
    is_dart = learner["gradient_booster"]["name"] == "dart"
    layout = replace(_layout(learner), offset_rule=None if is_dart else _BASE_MARGIN)
    uncut = _uncut_features(document, layout, trees, coding, data)
    is_task_unknown = classifier is None and learner["objective"]["name"] == "binary:logitraw"
    notes = (_RAW_LOGITS,) if is_task_unknown else ()
    return build_model(trees, uncut, layout, decision, "XGBoost model", notes=notes)


def _weighted(trees: NodeArrays, weights: Any, start: Floats) -> NodeArrays:
    """Dart's leaves. Up to version 3.2, an estimator adds the start to each and takes it off."""
    offset = np.repeat(start.astype(np.float32).take(trees.output, mode="clip"), trees.sizes)
    weight = np.repeat(joined([weights], np.float32)[: len(trees.sizes)], trees.sizes)
    return replace(trees, value=((trees.value.T + offset - offset) * weight).T)


def _trees_up_to(learner: Document, best: int, sums: int) -> int:
    booster = booster_of(learner)[0]
    ends = booster.get("iteration_indptr")
    if ends is None:  # before version 2; before 1.6, only the limit tells of parallel trees
        parallel = int(learner["attributes"].get("best_ntree_limit", best + 1)) // (best + 1)
        per_round = sums * int(booster["gbtree_model_param"].get("num_parallel_tree", parallel))
        ends = range(0, len(booster["trees"]) + 1, per_round)
    require(0 <= best < len(ends) - 1, f"its best round, {best}, is not one of its rounds")
    require(0 < ends[best + 1] <= len(booster["trees"]), "its rounds do not match its trees")
    return int(ends[best + 1])


def _decision_rule(learner: Document, classifier: bool | None) -> DecisionRule:
    objective, settings = learner["objective"]["name"], learner["learner_model_param"]
    if objective not in _LINKS:
        raise UnsupportedModel(
            f"XGBoost's objective {objective!r} is not read; train with another."
        )
    link = _LINKS[objective]
    sums = checked_count(int(settings["num_class"]) or 1, "classes")
    several = link == Link.SOFTMAX
    is_regression = not several or classifier is False
    if int(settings.get("num_target", 1)) != 1 or (sums > 1 and is_regression):
        raise UnsupportedModel(
            f"this XGBoost model ({objective}) has several outputs; fit one model per output."
        )
    require(sums > 1 or not several, "it has one class")
    decision = DecisionRule(
        Criterion.REGRESSION, _start(settings["base_score"], link, sums), single=True, link=link
    )
    if several:
        criterion = Criterion.LINKED_MAXIMUM if "prob" in objective else Criterion.MAXIMUM
        return replace(decision, criterion=criterion)
    if objective == "binary:hinge":
        if classifier is False:
            raise UnsupportedModel("binary:hinge predicts classes; fit an XGBClassifier.")
        return replace(decision, criterion=Criterion.THRESHOLD, has_probability=False)
    if objective == "binary:logitraw" and classifier is None:
        return replace(decision, criterion=Criterion.THRESHOLD, link=Link.SIGMOID)
    if classifier or (classifier is None and objective == "binary:logistic"):
        return replace(decision.with_threshold(0.5), has_probability=link == Link.SIGMOID)
    return decision


def _start(base_score: str, link: Link, sums: int) -> Floats:
    """The margins before any tree, from the stored prediction."""
    scores = joined([[float(part) for part in base_score.strip("[]").split(",")]], np.float32)
    require(len(scores) in (1, sums), "base_score does not match its classes")
    if link == Link.SIGMOID:
        require(0 <= scores[0] <= 1, "base_score is no probability")
        least = np.float32(1e-6)
        scores[0] = -_logf(1 / scores.clip(least, 1 - least)[0] - 1)
    elif link == Link.EXP:
        scores[0] = _logf(scores[0])
    require(np.isfinite(scores).all(), "base_score is NaN or infinite")
    return np.resize(scores, sums).astype(np.float64)


@kernel
def _logf(x: np.float32) -> np.float32:
    """The C library's float32 logarithm, which XGBoost calls; NumPy's differs in the last bit."""
    return np.log(x)


def _layout(learner: Document) -> Layout:
    """The names of the columns."""
    count = checked_count(learner["learner_model_param"]["num_feature"], "columns")
    names = tuple(learner.get("feature_names", ()))
    is_valid = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    require(is_valid and len(names) in (0, count), "its names do not match its columns")
    return _GaplessLayout(names or unnamed(count), named=bool(names), absent=math.nan)


def _uncut_features(
    document: Document, layout: Layout, trees: NodeArrays, coding: Coding, data: Any
) -> list[Feature]:
    """The features, without cuts."""
    none = np.empty(0)
    uncut: list[Feature] = [NumericFeature(name, none, single=True) for name in layout.names]
    tested = trees.tested_codes(len(uncut))
    types = document["learner"].get("feature_types", ())
    require(len(types) in (0, len(uncut)), "its types do not match its columns")
    categorical = tested.keys() | {at for at, kind in enumerate(types) if kind == "c"}
    stored = booster_of(document["learner"])[0].get("cats", {}).get("enc", ())
    require(len(stored) in (0, len(uncut)), "its categories do not match its columns")
    # Where it stores no labels at all, XGBoost takes each frame's own codes.
    uses_frame = categorical and not len(stored) and isinstance(data, pd.DataFrame)
    columns = layout.rows(data, "data").columns if uses_frame else None
    for at in sorted(categorical):
        name, dtype = layout.names[at], None
        labels: tuple[Hashable, ...] = ()
        if columns is not None and isinstance(columns[at], pd.Categorical):
            labels = tuple(columns[at].categories.tolist())
        elif len(stored) and "type" in stored[at]:
            dtype = _LABEL_DTYPES[stored[at]["type"]]
            labels = tuple(joined([stored[at]["values"]], np.int64).astype(dtype).tolist())
        elif len(stored) and len(stored[at]["offsets"]):
            labels = _texts(stored[at], list(document["version"]), layout, at, data)
        require(len(set(labels)) == len(labels), "a column has a category twice")
        if labels:
            uncut[at] = LabelFeature(name, labels, label_dtype=dtype, coding=coding)
        else:
            codes = tested.get(at, set())
            known = set(range(min(max(codes, default=0), _DENSE_CODES)))
            uncut[at] = code_feature(name, known, codes, coding)
    return uncut


def _texts(
    stored: Document, version: list[int], layout: Layout, at: int, data: Any
) -> tuple[Hashable, ...]:
    """Labels that are stored as UTF-8, end to end.

    Up to 3.2, XGBoost measures pandas labels in characters and then cuts bytes, which garbles all
    that follow one beyond ASCII, and loses the end. Only `data` can restore those.
    """
    text = joined([stored["values"]], np.int64).astype(np.uint8).tobytes()
    ends = joined([stored["offsets"]], np.int64).tolist()
    is_whole = ends[0] == 0 and ends[-1] == len(text) and ends == sorted(ends)
    require(is_whole, "its category labels are cut off")
    pieces = [text[start:end] for start, end in pairwise(ends)]
    if text.isascii():
        return tuple(piece.decode() for piece in pieces)
    seen = [] if data is None else _labels_in(layout.rows(data, "data").columns[at])
    for labels in (seen, sorted(seen)):
        if [0, *accumulate(map(len, labels))] == ends and "".join(labels).encode().startswith(text):
            return tuple(labels)
    with suppress(UnicodeDecodeError):
        labels = [piece.decode() for piece in pieces]
        if version >= [3, 3] or (seen and set(seen) <= set(labels)):
            return tuple(labels)
    raise UnsupportedModel(
        f"XGBoost up to 3.2 garbles the categories of {layout.names[at]!r}, which are not all "
        "ASCII; pass the training frame as data=, or train with a newer XGBoost."
    )


def _labels_in(column: Any) -> Sequence[str]:
    labels = column.categories if isinstance(column, pd.Categorical) else pd.factorize(column)[1]
    return [str(label) for label in labels]

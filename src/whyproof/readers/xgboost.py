"""XGBoost estimators, boosters and files, all by way of the saved document."""

import json
import math
from collections.abc import Hashable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Floats
from whyproof.model.codes import Coding, LabelFeature, code_feature
from whyproof.model.features import Feature, NumericFeature
from whyproof.model.head import Head, Link, Rule
from whyproof.model.model import Model
from whyproof.model.rows import Layout, unnamed
from whyproof.readers import ubjson
from whyproof.readers.build import build
from whyproof.readers.hints import category_labels, with_codes
from whyproof.readers.trees import MOST_CLASSES, MOST_FEATURES, Trees, checked_count, require
from whyproof.readers.xgboost_trees import Document, joined, read_trees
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

#: By XGBoost's number for the type of integer labels. Unsigned ones are stored as signed.
_LABEL_DTYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9))

#: Without stored labels, every code below the highest tested one is a category, up to this.
_DENSE_CODES = 1024


def read_object(source: Any, base: str, missing: float | None, data: Any) -> Model:
    """An estimator or a booster, with the rounds that its own `predict` uses."""
    is_booster = base == "Booster"
    booster = source if is_booster else source.get_booster()
    learner = ubjson.loads(bytes(booster.save_raw("ubj")))["learner"]
    if not is_booster and missing is None:
        missing = source.missing
    best = _best_round(learner)
    classifier = None if is_booster else base == "XGBClassifier"
    model = _read(learner, classifier, None if is_booster else best, missing, data)
    return replace(model, kind="XGBoost booster" if is_booster else type(source).__name__)


def read_document(document: Document, missing: float | None, data: Any) -> Model:
    """A saved model. After early stopping it ends at its best round, as the estimator does."""
    learner = document["learner"]
    saved_by = json.loads(learner.get("attributes", {}).get("scikit_learn", "{}"))
    classifier = {"classifier": True, "regressor": False}.get(saved_by.get("_estimator_type"))
    best = _best_round(learner)
    model = _read(learner, classifier, best, missing, data)
    if len(model.graphs.output) == len(_booster(learner)[0]["trees"]):
        return model
    note = (
        f"The file was saved after early stopping, and is read up to its best round, {best} "
        "(counting from 0), as an XGBoost estimator predicts. Booster.predict uses all rounds."
    )
    return replace(model, notes=(note,))


def _best_round(learner: Document) -> int | None:
    best = learner.get("attributes", {}).get("best_iteration")
    return None if best is None else int(best)


def _booster(learner: Document) -> tuple[Document, Any]:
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


@np.errstate(over="ignore", invalid="ignore")
def _read(
    learner: Document, classifier: bool | None, best: int | None, missing: float | None, data: Any
) -> Model:
    """`classifier` is `None` where the objective decides. `best` is the last round to use."""
    booster, weights = _booster(learner)
    head = _head(learner, classifier)
    sums = len(head.start)
    stored = len(booster["trees"])
    require(stored == int(booster["gbtree_model_param"]["num_trees"]), "some trees are missing")
    require(stored > 0, "it has no trees")
    count = stored if best is None else _trees_up_to(learner, best, sums)
    coding = Coding(
        single=True, missing=float(np.float32(math.nan if missing is None else missing))
    )
    output = joined([booster["tree_info"]], np.int64)[:count]
    trees = read_trees(booster["trees"][:count], output, weights, coding.missing)
    layout = _layout(learner)
    features, graphs = build(trees, _blanks(learner, layout, trees, coding, data), sums)
    classes = None if head.rule is Rule.REGRESSION else tuple(range(max(sums, 2)))
    return Model(features, with_codes(layout, features), graphs, head, classes, "XGBoost model")


def _trees_up_to(learner: Document, best: int, sums: int) -> int:
    booster = _booster(learner)[0]
    ends = booster.get("iteration_indptr")
    if ends is None:  # before version 2; before 1.6, only the limit tells of parallel trees
        parallel = int(learner["attributes"].get("best_ntree_limit", best + 1)) // (best + 1)
        per_round = sums * int(booster["gbtree_model_param"].get("num_parallel_tree", parallel))
        ends = range(0, len(booster["trees"]) + 1, per_round)
    require(0 <= best < len(ends) - 1, f"its best round, {best}, is not one of its rounds")
    require(0 < ends[best + 1] <= len(booster["trees"]), "its rounds do not match its trees")
    return int(ends[best + 1])


def _head(learner: Document, classifier: bool | None) -> Head:
    objective, settings = learner["objective"]["name"], learner["learner_model_param"]
    if objective not in _LINKS:
        raise UnsupportedModel(
            f"XGBoost's objective {objective!r} is not read; train with another."
        )
    link = _LINKS[objective]
    sums = checked_count(int(settings["num_class"]) or 1, MOST_CLASSES, "classes")
    several = link == Link.SOFTMAX
    if int(settings.get("num_target", 1)) != 1 or (
        sums > 1 and (not several or classifier is False)
    ):
        raise UnsupportedModel(
            f"this XGBoost model ({objective}) has several outputs; fit one model per output."
        )
    require(sums > 1 or not several, "it has one class")
    head = Head(Rule.REGRESSION, _start(settings["base_score"], link, sums), single=True, link=link)
    if several:
        return replace(head, rule=Rule.LINKED_MAXIMUM if "prob" in objective else Rule.MAXIMUM)
    if objective == "binary:hinge":
        if classifier is False:
            raise UnsupportedModel("binary:hinge predicts classes; fit an XGBClassifier.")
        return replace(head, rule=Rule.CUT, has_probability=False)
    if objective == "binary:logitraw" and classifier is None:
        return replace(head, rule=Rule.CUT, link=Link.SIGMOID)
    if classifier or (classifier is None and objective == "binary:logistic"):
        return replace(head.with_threshold(0.5), has_probability=link == Link.SIGMOID)
    return head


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
    count = checked_count(learner["learner_model_param"]["num_feature"], MOST_FEATURES, "columns")
    names = tuple(learner.get("feature_names", ()))
    is_valid = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    require(is_valid and len(names) in (0, count), "its names do not match its columns")
    return Layout(names or unnamed(count), named=bool(names), absent=math.nan)


def _blanks(
    learner: Document, layout: Layout, trees: Trees, coding: Coding, data: Any
) -> list[Feature]:
    none = np.empty(0)
    blanks: list[Feature] = [NumericFeature(name, none, single=True) for name in layout.names]
    tested = trees.tested_codes(len(blanks))
    types = learner.get("feature_types", ())
    require(len(types) in (0, len(blanks)), "its types do not match its columns")
    categorical = tested.keys() | {at for at, kind in enumerate(types) if kind == "c"}
    stored = _booster(learner)[0].get("cats", {}).get("enc", ())
    require(len(stored) in (0, len(blanks)), "its categories do not match its columns")
    labels = {at: _labels(each) for at, each in enumerate(stored) if len(each["values"])}
    if categorical and not labels:  # XGBoost then takes each frame's own codes
        labels = category_labels(layout, data)
    for at in categorical:
        if at in labels:
            dtype = _LABEL_DTYPES.get(stored[at].get("type")) if len(stored) else None
            blanks[at] = LabelFeature(
                layout.names[at], labels[at], label_dtype=dtype, coding=coding
            )
        else:
            codes = tested.get(at, set())
            known = set(range(min(max(codes, default=0), _DENSE_CODES)))
            blanks[at] = code_feature(layout.names[at], known, codes, coding)
    return blanks


def _labels(stored: Document) -> tuple[Hashable, ...]:
    values = joined([stored["values"]], np.int64)
    if "offsets" not in stored:
        labels = values.astype(_LABEL_DTYPES[stored["type"]]).tolist()
    else:
        text, ends = values.astype(np.uint8).tobytes(), joined([stored["offsets"]], np.int64)
        is_whole = ends[0] == 0 and ends[-1] == len(text) and (np.diff(ends) >= 0).all()
        require(is_whole, "its category labels are cut off")
        labels = [text[start:end].decode() for start, end in pairwise(ends.tolist())]
    require(len(set(labels)) == len(labels), "a column has a category twice")
    return tuple(labels)

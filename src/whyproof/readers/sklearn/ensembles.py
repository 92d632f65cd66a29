"""scikit-learn's trees, forests, gradient boosting and AdaBoost, from their fitted attributes."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.features import CategoricalFeature, Feature, NumericFeature
from whyproof.model.floats import FLOAT32_MAX, last_rounding_to
from whyproof.model.model import Model
from whyproof.model.rows import Layout, unnamed
from whyproof.readers.builder import build_model
from whyproof.readers.library import library_class
from whyproof.readers.node_arrays import CategoryTests, NodeArrays, checked_count, require, set_bits
from whyproof.readers.pipelines.raw_features import RawLabels
from whyproof.readers.sklearn.wrappers import is_bag_of_trees

ADDS_IN_GROUPS = (
    "With n_jobs above 1, bagging adds its members in groups, which can change the last bits of "
    "its output. This model follows n_jobs=1."
)

#: Values of `tree_.split_kind`.
_NUMERIC, _BITSET, _HASH = range(3)

#: The link and its slope, for each link class of scikit-learn's losses.
_LINKS = {
    "IdentityLink": (Link.IDENTITY, 1.0),
    "LogLink": (Link.EXP, 1.0),
    "LogitLink": (Link.SIGMOID, 1.0),
    "HalfLogitLink": (Link.SIGMOID, 2.0),
    "MultinomialLogit": (Link.SOFTMAX, 1.0),
}


def read_forest(source: Any) -> Model:
    """A decision tree or a forest: the mean of its trees."""
    if source.n_outputs_ != 1:
        raise UnsupportedModel(
            f"{type(source).__name__} has {source.n_outputs_} outputs; fit one model per output."
        )
    members = getattr(source, "estimators_", [source])
    takes_missing = members[0]._support_missing_values(np.empty((0, 0)))
    uncut = _uncut_features(source, takes_missing)
    trees = _trees(members, [_tree(member).value[:, 0] for member in members], uncut)
    rule = Criterion.MAXIMUM if hasattr(source, "classes_") else Criterion.REGRESSION
    decision = DecisionRule(rule, np.zeros(trees.value.shape[1]), divisor=float(len(members)))
    return _model(source, trees, uncut, decision)


def read_bagged_trees(source: Any) -> Model:
    """BaggingClassifier or BaggingRegressor over decision trees: a forest on drawn columns."""
    members, is_classifier = source.estimators_, hasattr(source, "classes_")
    if not is_bag_of_trees(source) or members[0].n_outputs_ != 1:
        raise UnsupportedModel(
            f"this {type(source).__name__} has several outputs, or methods of its own; fit a plain "
            "one for each output."
        )
    values = [_tree(member).value[:, 0] for member in members]
    if is_classifier:  # a tree may have seen only some of the classes
        places = np.eye(len(source.classes_))
        values = [v @ places[m.classes_.astype(int)] for v, m in zip(values, members, strict=True)]
    uncut = _uncut_features(source, members[0]._support_missing_values(np.empty((0, 0))))
    trees = _on_drawn_columns(_trees(members, values, uncut), source.estimators_features_)
    rule = Criterion.MAXIMUM if is_classifier else Criterion.REGRESSION
    decision = DecisionRule(rule, np.zeros(trees.value.shape[1]), divisor=float(len(members)))
    notes = () if source.n_jobs in (None, 1) else (ADDS_IN_GROUPS,)
    return replace(_model(source, trees, uncut, decision), notes=notes)


def read_isolation_forest(source: Any) -> Model:
    """IsolationForest. Its score is the mean length of a row's paths: short for outliers."""
    members, uncut = source.estimators_, _uncut_features(source, takes_missing=True)
    lengths = zip(source._decision_path_lengths, source._average_path_length_per_tree, strict=True)
    trees = _trees(members, [depth + rest - 1.0 for depth, rest in lengths], uncut)
    if source._max_features != len(uncut):  # otherwise it passes all columns, in their order
        trees = _on_drawn_columns(trees, source.estimators_features_)
    usual, count = len(members) * usual_path_length(source), float(len(members))
    require(usual > 0, "its trees were grown on one row each")

    def is_outlier(sums: Floats) -> Bools:
        return np.asarray(-(2 ** -(sums[:, 0] / usual)) - source.offset_ < 0)

    decision = DecisionRule(Criterion.THRESHOLD, np.zeros(1), divisor=count, has_probability=False)
    boundary = decision.last_sum_where(is_outlier)
    # The power errs by less than its spacing, which only a few neighbouring sums make up.
    near = boundary + np.arange(-4096, 4097) * math.ulp(boundary if math.isfinite(boundary) else 0)
    require((is_outlier(near[:, None]) == (near <= boundary)).all(), "its offset is crossed twice")
    decision = replace(decision, boundary=boundary)
    return replace(_model(source, trees, uncut, decision), classes=(-1, 1))


def usual_path_length(forest: Any) -> float:
    """The mean length of a path in an isolation forest's trees, by which it divides."""
    from sklearn.ensemble._iforest import _average_path_length

    return float(_average_path_length([forest._max_samples])[0])


def _on_drawn_columns(trees: NodeArrays, drawn: Sequence[Any]) -> NodeArrays:
    """The trees on the whole table, of which each was given the columns `drawn` for it."""
    own = np.split(trees.feature.clip(0), np.cumsum(trees.sizes)[:-1])
    pairs = zip(drawn, own, strict=True)
    return replace(
        trees, feature=np.concatenate([np.asarray(columns)[at] for columns, at in pairs])
    )


def read_gradient_boosting(source: Any) -> Model:
    """GradientBoostingClassifier or GradientBoostingRegressor."""
    init = source.init_
    is_dummy = library_class(init, {("sklearn", "DummyClassifier"), ("sklearn", "DummyRegressor")})
    if not isinstance(init, str) and (not is_dummy or init.strategy in ("stratified", "uniform")):
        raise UnsupportedModel(
            f"{type(source).__name__} starts from init={type(init).__name__}, which is not a "
            "constant; fit it with the default init."
        )
    uncut = _uncut_features(source, takes_missing=False)
    start = source._raw_predict_init(np.zeros((1, len(uncut)), dtype=np.float32))[0]
    members = source.estimators_.ravel()
    values = [source.learning_rate * _tree(member).value[:, 0] for member in members]
    trees = replace(_trees(members, values, uncut), output=np.arange(len(members)) % len(start))
    # Its two classes meet at `raw >= 0`.
    return _model(source, trees, uncut, _boosted(source, start, boundary=-math.ulp(0.0)))


def read_adaboost(source: Any) -> Model:
    """AdaBoostClassifier over decision trees, each of which votes for one class."""
    members, classes = source.estimators_, len(source.classes_)
    for member in members:
        is_tree = library_class(member, {("sklearn", "DecisionTreeClassifier")})
        if not is_tree or getattr(member, "is_categorical_", None) is not None:
            raise UnsupportedModel(
                f"AdaBoostClassifier over {type(member).__name__} cannot be represented; "
                "use decision trees without categorical_features."
            )
    values, slope = [], 1 / max(classes - 1, 1)
    for member, weight in zip(members, source.estimator_weights_, strict=False):
        votes = member.classes_[_tree(member).value[:, 0].argmax(axis=1), None] == source.classes_
        values.append(np.where(votes, weight, -slope * weight))
    uncut = _uncut_features(source, takes_missing=False)
    if classes == 2:  # the first class's total is the exact negative of the second's
        values = [value[:, 1:] for value in values]
        decision = DecisionRule(
            Criterion.THRESHOLD, np.zeros(1), scale=2.0, link=Link.SIGMOID, by_numpy=True
        )
    else:
        decision = DecisionRule(
            Criterion.MAXIMUM, np.zeros(classes), link=Link.SOFTMAX, slope=slope
        )
    decision = replace(decision, divisor=float(source.estimator_weights_.sum()))
    return _model(source, _trees(members, values, uncut), uncut, decision)


def read_histogram_boosting(source: Any) -> Model:
    """HistGradientBoostingClassifier or HistGradientBoostingRegressor."""
    uncut = _uncut_features(source, takes_missing=True, histogram=True)
    start = source._baseline_prediction.ravel()
    members = [member for stage in source._predictors for member in stage]
    nodes = np.concatenate([member.nodes for member in members])
    is_leaf = nodes["is_leaf"] != 0
    tests = (nodes["is_categorical"] != 0) & ~is_leaf
    sizes = [len(member.nodes) for member in members]
    bitsets = [member.raw_left_cat_bitsets for member in members]
    first_bitset = np.repeat(np.cumsum([0, *map(len, bitsets[:-1])]), sizes)
    rows, codes = set_bits(np.concatenate(bitsets)[(first_bitset + nodes["bitset_idx"])[tests]])
    categorical_first = np.argsort([isinstance(b, NumericFeature) for b in uncut], kind="stable")
    trees = NodeArrays(
        sizes=sizes,
        output=np.arange(len(members)) % len(start),
        left=np.where(is_leaf, -1, nodes["left"].astype(np.int64)),
        right=nodes["right"],
        feature=categorical_first[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"] != 0,
        value=nodes["value"],
        cover=nodes["count"],
        single=False,
        category_tests=CategoryTests(tests, np.flatnonzero(tests)[rows], codes),
        other_is_missing=True,
    )
    return _model(source, _known_codes(trees, uncut), uncut, _boosted(source, start, 0.0))


def _boosted(source: Any, start: Floats, boundary: float) -> DecisionRule:
    name = type(source._loss.link).__name__
    if name not in _LINKS:
        raise UnsupportedModel(f"the link {name} of this loss is not read; use a built-in loss.")
    link, slope = _LINKS[name]
    rule = Criterion.THRESHOLD if len(start) == 1 else Criterion.MAXIMUM
    rule = rule if hasattr(source, "classes_") else Criterion.REGRESSION
    start, by_numpy = start.astype(np.float64), link == Link.EXP
    return DecisionRule(rule, start, link=link, slope=slope, boundary=boundary, by_numpy=by_numpy)


def _model(
    source: Any, trees: NodeArrays, uncut: Sequence[Feature], decision: DecisionRule
) -> Model:
    layout = Layout(tuple(each.name for each in uncut), named=hasattr(source, "feature_names_in_"))
    classes = tuple(source.classes_.tolist()) if hasattr(source, "classes_") else None
    return build_model(trees, uncut, layout, decision, type(source).__name__, classes)


def _uncut_features(source: Any, takes_missing: bool, histogram: bool = False) -> list[Feature]:
    """Histogram boosting compares in float64, and has its own name for its categories' encoder."""
    single, encoder = (False, "encoder") if histogram else (True, "categorical")
    count = checked_count(source.n_features_in_, "columns")
    names = list(map(str, getattr(source, "feature_names_in_", ()))) or unnamed(count)
    limit, none = float(last_rounding_to(FLOAT32_MAX)) if single else math.inf, np.empty(0)
    uncut: list[Feature] = [
        NumericFeature(name, none, takes_missing, single, -limit, limit) for name in names
    ]
    if getattr(source, "is_categorical_", None) is not None:
        categories = source._preprocessor.named_transformers_[encoder].categories_
        for at, labels in zip(np.flatnonzero(source.is_categorical_), categories, strict=True):
            uncut[at] = _categorical(names[at], labels, takes_missing)
    return uncut


def _categorical(name: str, categories: Any, takes_missing: bool) -> CategoricalFeature:
    is_time = categories.dtype.kind in "mM"
    labels = list(pd.Index(categories)) if is_time else categories.tolist()
    if labels and isinstance(labels[-1], float) and math.isnan(labels[-1]):
        labels.pop()
    if any(pd.isna(label) for label in labels if label is not None):
        raise UnsupportedModel(
            f"column {name!r} has a null as a category of its own, apart from NaN; "
            "fit with NaN for missing values, or with the category dtype."
        )
    if None not in labels:
        return CategoricalFeature(name, tuple(labels), takes_missing, takes_missing)
    aliases: dict[Hashable, int] = {None: labels.index(None) + 1}
    return RawLabels(
        name, tuple(labels), takes_missing, takes_missing, aliases=aliases, needs_objects=True
    )


def _tree(member: Any) -> Any:
    """A tree whose arrays are safe to read: one from a file takes its node count on trust."""
    tree = member.tree_
    require(0 < tree.node_count <= tree.capacity, "a tree claims more nodes than it has")
    return tree


def _trees(
    members: Sequence[Any], values: Sequence[Floats], uncut: Sequence[Feature]
) -> NodeArrays:
    nodes = list(map(_tree, members))

    def joined(field: str) -> Any:
        return np.concatenate([getattr(tree, field) for tree in nodes])

    trees = NodeArrays(
        sizes=[tree.node_count for tree in nodes],
        output=np.zeros(len(nodes)),
        left=joined("children_left"),
        right=joined("children_right"),
        feature=joined("feature"),
        threshold=joined("threshold"),
        missing_left=joined("missing_go_to_left") != 0,
        value=np.concatenate(values),
        cover=joined("weighted_n_node_samples"),
        single=True,
        other_is_missing=True,
    )
    if all(isinstance(each, NumericFeature) for each in uncut):
        return trees
    kinds = np.where(trees.left == -1, _NUMERIC, joined("split_kind"))
    listed = _category_tests(kinds, joined("_left_cat_bitset"), trees.feature, uncut)
    return _known_codes(replace(trees, category_tests=listed), uncut)


def _category_tests(
    kinds: Any, words: Any, feature: Any, uncut: Sequence[Feature]
) -> CategoryTests:
    if not np.isin(kinds, (_NUMERIC, _BITSET, _HASH)).all():
        raise UnsupportedModel("the trees have a kind of split that is not read; update whyproof.")
    by_bitset = np.flatnonzero(kinds == _BITSET)
    rows, members = set_bits(words[by_bitset])
    nodes, codes = [by_bitset[rows]], [members]
    for at in np.unique(feature[kinds == _HASH]):
        by_hash = np.flatnonzero((kinds == _HASH) & (feature == at))
        all_codes = np.arange(uncut[at].cell_count - 2, dtype=np.uint32)
        rows, members = np.nonzero(_lowbias32(words[by_hash, :1] ^ all_codes) & 1)
        nodes.append(by_hash[rows])
        codes.append(members)
    return CategoryTests(kinds != _NUMERIC, np.concatenate(nodes), np.concatenate(codes))


def _lowbias32(x: Any) -> Any:
    """The integer hash by which extra trees split categories at random."""
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def _known_codes(trees: NodeArrays, uncut: Sequence[Feature]) -> NodeArrays:
    """Drop the bits that stand for no category, such as that of the bin for missing values."""
    assert trees.category_tests is not None
    tests, nodes, codes = trees.category_tests
    known = codes < np.array([each.cell_count - 2 for each in uncut])[trees.feature[nodes]]
    return replace(trees, category_tests=CategoryTests(tests, nodes[known], codes[known]))

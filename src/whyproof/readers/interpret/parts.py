"""What an explainable boosting machine holds, from the estimator or from its JSON."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Floats
from whyproof.readers.library import Document
from whyproof.readers.node_arrays import require

#: A feature's bins at one level: the number that begins each bin but the first, or each text's bin.
Bins = Floats | dict[str, int]


class Term(NamedTuple):
    """A table of scores, with an axis for each of its features and perhaps one for the classes.

    Along a feature's axis, position 0 is for missing values and the last for unknown labels.
    `weights` holds the training weight of each entry, if the model has kept it.
    """

    features: Sequence[int]
    scores: Floats
    weights: Floats | None


class Parts(NamedTuple):
    """An explainable boosting machine, not validated yet.

    Attributes
    ----------
    types
        Per feature: "continuous", "nominal" or "ordinal".
    bins
        Per feature: its bins in terms of one feature, of two, and so on. The last serve all larger
        terms.
    """

    names: Sequence[str]
    types: Sequence[str]
    bins: Sequence[Sequence[Bins]]
    terms: Sequence[Term]
    intercept: Floats
    link: str
    classes: tuple[Hashable, ...] | None


def parts_of_object(source: Any) -> Parts:
    """The parts of a fitted estimator."""
    weights = getattr(source, "bin_weights_", None) or [None] * len(source.term_scores_)
    lists = source.term_features_, source.term_scores_, weights
    require(len(set(map(len, lists))) == 1, "its lists of terms differ in length")
    classes = getattr(source, "classes_", None)
    return Parts(
        source.feature_names_in_,
        source.feature_types_in_,
        source.bins_,
        [*map(Term, *lists)],
        np.array(source.intercept_, dtype=np.float64, ndmin=1),
        source.link_,
        None if classes is None else tuple(classes.tolist()),
    )


def parts_of_document(document: Document) -> Parts:
    """The parts in what `to_json` writes."""
    if document["version"] != "1.0":
        raise UnsupportedModel(
            "this version of InterpretML's JSON is not known; update whyproof, or pass the "
            "estimator."
        )
    machine = document["ebm"]
    (output,), features = machine["outputs"], machine["features"]
    names = [feature["name"] for feature in features]
    position = {name: at for at, name in enumerate(names)}
    terms = [
        Term(
            [position[name] for name in term["term_features"]],
            _numbers(term["scores"]),
            _numbers(term["bin_weights"]) if "bin_weights" in term else None,
        )
        for term in machine["terms"]
    ]
    classes = output["classes"] if output["task"] == "classification" else None
    require(classes is None or isinstance(classes, list), "its classes are no list")
    return Parts(
        names,
        [feature["type"] for feature in features],
        [*map(_bins, features)],
        terms,
        _numbers(machine["intercept"]),
        output["link"],
        None if classes is None else tuple(classes),
    )


def _numbers(nested: Any) -> Floats:
    numbers = np.array(nested)
    require(numbers.dtype.kind in "fi", "a score, weight or cut is not a finite number")
    return numbers.astype(np.float64)


def _bins(feature: Document) -> list[Bins]:
    if feature["type"] == "continuous":
        return [*map(_numbers, feature["cuts"])]
    levels: list[Bins] = []
    for groups in feature["categories"]:
        require(isinstance(groups, list), "a feature's categories are no list")
        groups = [group if isinstance(group, list) else [group] for group in groups]
        levels.append({text: at for at, group in enumerate(groups, start=1) for text in group})
        require(len(levels[-1]) == sum(map(len, groups)), "a category is listed twice")
    return levels

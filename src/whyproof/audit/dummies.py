"""Scores that another tool gave to a Pipeline's encoded columns, traced to the original ones."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.model.arrays import Longs
from whyproof.model.features import CategoricalFeature
from whyproof.model.model import Model

#: What a OneHotEncoder calls the dummies of missing and of rare values.
_OTHER_DUMMIES = ("nan", "None", "infrequent_sklearn")

REMEDY = (
    "for a Pipeline's encoded columns, give exactly the names of get_feature_names_out(), or add "
    "them up by original column"
)


def origins(model: Model, columns: Iterable[object]) -> Longs | None:
    """The feature behind each column called `[step__]feature` or `[step__]feature_category`.

    `None` if the columns hold the features themselves, or if adding them up would be a guess:
    some column has no single origin, or a feature that the model tests has no column.
    """
    names = list(map(str, columns))
    if not model.layout.named or set(model.feature_names) <= set(names):
        return None
    owners: dict[str, set[int]] = defaultdict(set)
    for at, feature in enumerate(model.features):
        owners[feature.name].add(at)
        if isinstance(feature, CategoricalFeature):
            for label in (*feature.categories, *_OTHER_DUMMIES):
                owners[f"{feature.name}_{label}"].add(at)
    found = []
    for name in names:
        parts = name.split("__")
        owner = {at for skip in range(len(parts)) for at in owners["__".join(parts[skip:])]}
        if len(owner) != 1:
            return None
        found.append(owner.pop())
    unscored = np.setdiff1d(np.arange(len(model.features)), found)
    is_encoded = not set(names) <= set(model.feature_names) and len(set(names)) == len(names)
    is_complete = not model.is_tested[unscored].any()
    return np.array(found, dtype=np.int64) if is_encoded and is_complete else None


def added_up(values: NDArray[Any], origin: Longs, features: int) -> NDArray[Any]:
    """Scores by feature on the second axis, from scores by encoded column."""
    return np.stack([values[:, origin == at].sum(axis=1) for at in range(features)], axis=1)

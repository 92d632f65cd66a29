"""What the user's arguments add to a model: names, labels and the number for missing."""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd

from whyproof.errors import WhyproofError
from whyproof.model.codes import LabelFeature
from whyproof.model.features import Feature
from whyproof.model.model import Model
from whyproof.model.rows import Layout, as_frame, unnamed


def check_missing(missing: Any) -> None:
    """Refuse a `missing` that is no number."""
    if missing is not None and not isinstance(missing, Real):
        raise WhyproofError(f"missing is {missing!r}; give the number that XGBoost was given.")


def refuse_missing(missing: float | None, kind: str) -> None:
    """Refuse `missing` for a model that has no such setting."""
    if missing is not None and not pd.isna(missing):
        raise WhyproofError(f"missing is for XGBoost models, not for this {kind}; leave it out.")


def category_labels(layout: Layout, data: Any) -> dict[int, tuple[Hashable, ...]]:
    """By feature position: the categories of each column of `data` that has the category dtype."""
    if not isinstance(data, pd.DataFrame):
        return {}
    return {
        at: tuple(column.categories.tolist())
        for at, column in enumerate(layout.rows(data, "data").columns)
        if isinstance(column, pd.Categorical)
    }


def label_columns(layout: Layout, data: Any) -> set[int]:
    """The positions of the features that hold text or categories in `data`."""
    if as_frame(data) is None:
        return set()
    columns = layout.rows(data, "data").columns
    kinds = map(pd.api.types.infer_dtype, columns)
    return {at for at, kind in enumerate(kinds) if kind in ("categorical", "string")}


def with_codes(layout: Layout, features: tuple[Feature, ...]) -> Layout:
    """The layout, set to read arrays of numbers as category codes."""
    coded = [(at, f.labels) for at, f in enumerate(features) if isinstance(f, LabelFeature)]
    return replace(layout, coded=tuple(coded))


def with_users_names(model: Model, data: Any) -> Model:
    """The model under the names in `data`, where its library has none or has respelled them."""
    layout = model.layout
    nameless = not layout.named and layout.names == unnamed(len(layout.names))
    frame = as_frame(data) if nameless or layout.underscores else None
    if frame is None or not all(isinstance(label, str) for label in frame.columns):
        return model
    labels = frame.columns.tolist()
    names = tuple(labels[at] for at in layout.positions(labels, "data"))
    if names == layout.names or len(set(names)) < len(names):
        return model
    features = tuple(replace(f, name=name) for f, name in zip(model.features, names, strict=True))
    layout = replace(layout, names=names)
    return replace(model, features=features, layout=with_codes(layout, features))

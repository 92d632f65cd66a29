"""Two models on cells that neither tells apart. Whatever else differs between them is named."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyproof.checks.claims import restated
from whyproof.checks.views import View, plain_view
from whyproof.errors import BadValue, UnsupportedModel, WhyproofError, listing
from whyproof.model.arrays import Cells
from whyproof.model.domain import Choices, Domain, Range, Values
from whyproof.model.features import CategoricalFeature, Feature, NumericFeature
from whyproof.model.floats import FLOAT32_MAX
from whyproof.model.model import Model
from whyproof.readers.combined.shared_columns import shared_feature


class TwoModels(NamedTuple):
    """The view of the first model, the other on the same features, and what users should know."""

    view: View
    other: Model
    notes: list[str]


def on_shared_cells(model: Model, domain: Domain, other: Model) -> TwoModels:
    """Both models over the first one's domain, all of which the other must accept."""
    theirs = _matching_columns(model, other)
    notes = [] if other.layout.named else ["The other model's columns are taken by position."]
    features, values, maps = [], [], (dict[int, Cells](), dict[int, Cells]())
    narrowed, wider = [], []
    for at, (own, place) in enumerate(zip(domain, theirs, strict=True)):
        feature = other.features[place]
        _check_accepted(own, feature)
        shared, (maps[0][at], maps[1][place]) = _shared(own, feature)
        features.append(shared)
        values.append(_moved(own, shared))
        if isinstance(own, Range) and isinstance(values[-1], Range):
            narrowed += [shared.name] * ((own.low, own.high) != (values[-1].low, values[-1].high))
        wider += [shared.name] * _accepts_more(own.feature, feature)
    if narrowed:
        notes.append(
            f"The other model takes no numbers beyond about 3e38 in {listing(narrowed)}, so those "
            "are left out."
        )
    if wider:
        notes.append(
            f"The other model also takes labels or missing values in {listing(wider)} that this "
            "one does not know. They are outside the domain."
        )
    onto = Model(tuple(features), model.layout, model.graphs, model.decision, model.classes, "")
    first = restated(model, onto, np.arange(len(features)), maps[0])
    second = restated(other, onto, np.argsort(theirs), maps[1])
    return TwoModels(plain_view(first, tuple(values)), second, notes)


def _matching_columns(model: Model, other: Model) -> list[int]:
    """For each of the model's features, the position of the other's."""
    names = model.feature_names
    try:
        places = list(other.layout.positions(list(names), "this model"))
    except WhyproofError:
        places = []
    if sorted(places) != list(range(len(names))):
        sides = ("this one", names, other.feature_names), ("the other", other.feature_names, names)
        extras = ((side, [n for n in own if n not in rest]) for side, own, rest in sides)
        told = [f"only {side} has {listing(extra)}" for side, extra in extras if extra]
        raise WhyproofError(
            f"the two models take different columns: {', and '.join(told)}. Give both the same, "
            "for example by a Pipeline that drops the rest."
        )
    return list(np.argsort(places).tolist())


def _check_accepted(values: Values, theirs: Feature) -> None:
    name, problem = values.feature.name, None
    if theirs.is_ignored:
        return
    if values.feature.is_ignored:
        raise WhyproofError(
            f"this model drops the column {name!r}, so its domain has no values for it, and the "
            "other model reads it; call check_agrees on the other one's explainer."
        )
    if values.missing and not theirs.accepts_missing:
        problem = "a missing value"
    elif isinstance(values, Choices):
        try:
            theirs.encode(np.fromiter(values.values, object, len(values.values)))
        except BadValue as error:
            problem = repr(values.values[error.row])
    elif isinstance(theirs, NumericFeature):
        low, high = max(values.low, -FLOAT32_MAX / 2), min(values.high, FLOAT32_MAX / 2)
        if low < theirs.lowest or high > theirs.highest:
            problem = f"numbers outside {theirs.lowest:g} to {theirs.highest:g}"
    if problem is not None:
        raise WhyproofError(
            f"the other model refuses {problem} in column {name!r}, which the domain has; narrow "
            "the domain to what both accept."
        )


def _shared(values: Values, theirs: Feature) -> tuple[Feature, list[Cells]]:
    name = values.feature.name
    try:
        shared, maps = shared_feature(name, [values.feature, theirs])
        if isinstance(values, Choices) or isinstance(shared, NumericFeature):
            return shared, maps
    except UnsupportedModel:
        pass
    raise UnsupportedModel(
        f"the two models read column {name!r} in ways that have no cells in common, such as one as "
        "numbers and one as labels; load both with data of the same types."
    )


def _moved(values: Values, shared: Feature) -> Values:
    if isinstance(values, Choices):
        return replace(values, feature=shared)
    assert isinstance(shared, NumericFeature)
    low, high = max(values.low, shared.lowest), min(values.high, shared.highest)
    pieces = tuple((max(a, low), min(b, high)) for a, b in values.pieces if a <= high and b >= low)
    return replace(values, feature=shared, low=low, high=high, pieces=pieces)


def _accepts_more(own: Feature, theirs: Feature) -> bool:
    if theirs.is_ignored:
        return False
    has_labels = isinstance(own, CategoricalFeature) and isinstance(theirs, CategoricalFeature)
    known, labels = (set(getattr(each, "categories", ())) for each in (own, theirs))
    return theirs.accepts_missing > own.accepts_missing or (has_labels and not labels <= known)

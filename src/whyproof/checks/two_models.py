"""Two models on cells that neither tells apart. Whatever else differs between them is named."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from whyproof.checks.claims import restated
from whyproof.checks.offsets import offset_features
from whyproof.errors import BadValue, UnsupportedModel, WhyproofError, listing
from whyproof.model.arrays import Cells
from whyproof.model.domain import MOST_LISTED, Choices, Domain, Range, Values
from whyproof.model.features import CategoricalFeature, Feature, NumericFeature
from whyproof.model.floats import FLOAT32_MAX
from whyproof.model.linear.slopes import SlopedModel, as_sloped
from whyproof.model.model import Model
from whyproof.readers.catboost.hashed_labels import OTHER
from whyproof.readers.combined.shared_columns import cells_of_labels, shared_feature, shared_labels


class TwoModels(NamedTuple):
    """Both models on the same features, the domain on those, and what users should know."""

    models: tuple[SlopedModel, SlopedModel]
    domain: Domain
    notes: list[str]


def on_shared_cells(model: Model, domain: Domain, other: Model) -> TwoModels:
    """Both models over the first one's domain, all of which the other must accept."""
    sources, theirs = (as_sloped(model), as_sloped(other)), _matching_columns(model, other)
    notes = [] if other.layout.named else ["The other model's columns are taken by position."]
    features, values, maps = [], [], (dict[int, Cells](), dict[int, Cells]())
    narrowed, wider = [], []
    for at, (own, place) in enumerate(zip(domain, theirs, strict=True)):
        if place == len(other.features):  # an offset that the other takes no part in
            features.append(own.feature)
            values.append(own)
            continue
        feature = other.features[place]
        is_sloped = at in sources[0].slopes.sloped or place in sources[1].slopes.sloped
        own = _with_labels_of(feature, own)
        _check_accepted(own, feature)
        shared, (maps[0][at], maps[1][place]) = _shared(own, feature, is_sloped)
        features.append(shared)
        values.append(_moved(own, shared))
        if isinstance(own, Range) and isinstance(values[-1], Range):
            narrowed += [shared.name] * ((own.low, own.high) != (values[-1].low, values[-1].high))
        wider += [shared.name] * _accepts_more(own, feature)
    if narrowed:
        notes.append(
            f"The other model takes no numbers beyond about 3e38 in {listing(narrowed)}, so those "
            "are left out."
        )
    if wider:
        notes.append(
            f"The other model also takes values in {listing(wider)} that this one does not know. "
            "They are outside the domain."
        )
    onto = Model(tuple(features), model.layout, model.graphs, model.decision, model.classes, "")
    origins = np.arange(len(features)), np.argsort(theirs, kind="stable")[: len(other.features)]
    first, second = (
        replace(as_sloped(restated(each, onto, places, cells)), slopes=each.slopes.moved(places))
        for each, places, cells in zip(sources, origins, maps, strict=True)
    )
    return TwoModels((first, second), tuple(values), notes)


def _matching_columns(model: Model, other: Model) -> list[int]:
    """For each of the model's features, the position of the other's.

    Offsets come last. One that the other lacks has the position behind all of its features.
    """
    names = model.layout.names
    offsets = [[feature.name for feature in offset_features(each)] for each in (model, other)]
    if offsets[1] and offsets[1] != offsets[0]:
        raise WhyproofError(
            f"the other model has the offset {listing(offsets[1])}, and this one does not; give "
            "both the same, or call check_agrees on the other one's explainer."
        )
    try:
        places = list(other.layout.positions(list(names), "this model"))
    except WhyproofError:
        places = []
    if sorted(places) != list(range(len(names))):
        sides = ("this one", names, other.layout.names), ("the other", other.layout.names, names)
        extras = ((side, [n for n in own if n not in rest]) for side, own, rest in sides)
        told = [f"only {side} has {listing(extra)}" for side, extra in extras if extra]
        raise WhyproofError(
            f"the two models take different columns: {', and '.join(told)}. Give both the same, "
            "for example by a Pipeline that drops the rest."
        )
    further = (len(names) + at * bool(offsets[1]) for at in range(len(offsets[0])))
    return [*np.argsort(places).tolist(), *further]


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


def _with_labels_of(theirs: Feature, values: Values) -> Values:
    """Spell out the other model's labels, where `OTHER` stands for those that ours lacks."""
    feature = values.feature
    is_open = isinstance(feature, CategoricalFeature) and feature.accepts_other
    if not (is_open and isinstance(values, Choices) and OTHER in values.values):
        return values
    labels = [each for each in getattr(theirs, "categories", ()) if each not in values.values]
    cells = {*values.value_cells, feature.cell_count - 1}
    pairs = zip(labels, cells_of_labels(feature, labels).tolist(), strict=True)
    return replace(values, values=(*values.values, *(each for each, c in pairs if c in cells)))


def _shared(values: Values, theirs: Feature, is_sloped: bool) -> tuple[Feature, list[Cells]]:
    """The cells of both. If only one takes numbers as labels, each listed value gets a cell."""
    name, parts = values.feature.name, [values.feature, theirs]
    with suppress(UnsupportedModel):
        return shared_feature(name, parts, is_sloped or isinstance(values, Range))
    has_labels = any(isinstance(each, CategoricalFeature) for each in parts)
    if has_labels and not is_sloped and (listed := _listed(values)) is not None:
        _check_accepted(listed, theirs)
        with suppress(UnsupportedModel):
            return shared_labels(name, parts, listed.values)
    raise UnsupportedModel(
        f"the two models read column {name!r} in ways that have no cells in common, such as one as "
        "numbers and one as labels; list its values in the domain, or encode it alike for both."
    )


def _listed(values: Values) -> Choices | None:
    """The same values one by one, if they are few."""
    if isinstance(values, Choices):
        return values
    if not (values.whole and values.is_within(MOST_LISTED)):
        return None
    return Choices(values.feature, tuple(map(int, values.numbers())), values.missing)


def _moved(values: Values, shared: Feature) -> Values:
    if isinstance(values, Range) and isinstance(shared, NumericFeature):
        low, high = max(values.low, shared.lowest), min(values.high, shared.highest)
        inside = [(a, b) for a, b in values.pieces if a <= high and b >= low]
        pieces = tuple((max(a, low), min(b, high)) for a, b in inside)
        return replace(values, feature=shared, low=low, high=high, pieces=pieces)
    return replace(cast(Choices, _listed(values)), feature=shared)


def _accepts_more(values: Values, theirs: Feature) -> bool:
    """Whether the other model tells apart values that ours does not know, and the domain lacks."""
    own = values.feature
    if theirs.is_ignored or own.is_ignored:
        return False
    if theirs.accepts_missing > own.accepts_missing:
        return True
    if not (isinstance(own, CategoricalFeature) and isinstance(values, Choices)):
        return False
    if isinstance(theirs, NumericFeature):
        return bool(len(theirs.cuts))
    return not set(theirs.categories) <= {*own.categories, *values.values}

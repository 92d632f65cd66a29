"""The features, points and classes of a discrete classifier, checked and joined into a Model."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice, pairwise
from numbers import Real
from os import PathLike
from reprlib import repr as brief
from typing import Any

import numpy as np
import pandas as pd

from whyproof.discrete.diagram import Diagram
from whyproof.discrete.json_writing import write_discrete
from whyproof.errors import WhyproofError, listing, repeated
from whyproof.model.arrays import Longs
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.domain import plain
from whyproof.model.features import CategoricalFeature
from whyproof.model.graphs import LEAF
from whyproof.model.model import Model
from whyproof.model.rows import Layout

MOST_FEATURES = 10_000
#: The most values of one feature.
MOST_VALUES = 10_000
#: The most classes that are not numbers: each is an output of its own.
MOST_TEXT_CLASSES = 1_000
#: The most points that are listed one by one.
MOST_POINTS = 10_000_000

Features = tuple[CategoricalFeature, ...]

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, eq=False, repr=False)
class DiscreteModel(Model):
    """A discrete classifier. Its `diagram` is its one graph, with a branch for each value."""

    diagram: Diagram = field(kw_only=True)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the classifier as JSON."""
        write_discrete(self, self.diagram, path)

    def only_tested(self) -> tuple[Model, Longs]:
        """All features, since the diagram numbers them too."""
        return self, np.arange(len(self.features))


def checked_label(value: Any, where: str) -> Hashable:
    """A feature's value or a class as a Python scalar. `where` starts the message if it is none."""
    value = plain(value)
    if not pd.api.types.is_scalar(value) or pd.isna(value) or value in (math.inf, -math.inf):
        raise WhyproofError(f"{where} {brief(value)}; use a finite number or a string.")
    if isinstance(value, str) and _SURROGATE.search(value):
        raise WhyproofError(f"{where} {brief(value)}, which is no Unicode text; retype it.")
    return value


def is_number(value: object) -> bool:
    """Whether a class counts as a number, which booleans do."""
    return isinstance(value, Real | Decimal)


def in_order(values: Iterable[Hashable]) -> list[Any]:
    """Numbers first and increasing, then everything else by its text."""
    return sorted(values, key=lambda v: (0, v) if is_number(v) else (1, str(v)))


def read_domains(domains: Mapping[Any, Iterable[Any]]) -> Features:
    """Features from `{name: values}`."""
    if not isinstance(domains, Mapping) or not domains:
        raise WhyproofError("domains must give each feature's values, such as {'x1': [0, 1]}.")
    if len(domains) > MOST_FEATURES:
        raise WhyproofError(f"{len(domains):,} features are too many; keep to {MOST_FEATURES:,}.")
    refuse_repeats(map(str, domains), "the feature(s)")
    return tuple(_feature(str(name), values) for name, values in domains.items())


def _feature(name: str, values: Any) -> CategoricalFeature:
    checked_label(name, "a feature has the name")
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise WhyproofError(f"feature {name!r} has the values {brief(values)}; give a list.")
    labels = [
        checked_label(v, f"feature {name!r} has the value") for v in islice(values, MOST_VALUES + 1)
    ]
    if not 1 <= len(labels) <= MOST_VALUES:
        count = f"more than {MOST_VALUES:,}" if labels else "no"
        raise WhyproofError(f"feature {name!r} has {count} values; give it 1 to {MOST_VALUES:,}.")
    refuse_repeats(labels, f"feature {name!r}: the value(s)")
    ordered = in_order(labels) if isinstance(values, Set) else labels
    return CategoricalFeature(name, tuple(ordered), accepts_missing=False)


def refuse_repeats(items: Iterable[Hashable], what: str) -> None:
    """Raise if any item is there twice."""
    if twice := repeated(items):
        raise WhyproofError(f"{what} {listing(twice)} appear more than once; keep one of each.")


def point_count(sizes: Iterable[int], remedy: str, most: int = MOST_POINTS) -> int:
    """The points of a space whose features have these numbers of values, if they can be listed."""
    count = math.prod(sizes)
    if count > most:
        shown = f"{count:,}" if count < 10**15 else f"about 10^{round(math.log10(count))}"
        raise WhyproofError(f"there are {shown} points, and at most {most:,} are listed; {remedy}")
    return count


def discrete_model(
    features: Features, diagram: Diagram, labels: Sequence[Hashable], notes: Sequence[str] = ()
) -> DiscreteModel:
    """The model of a diagram whose leaves are positions in `labels`."""
    is_leaf = diagram.feature == LEAF
    classes = in_order({labels[at] for at in np.unique(diagram.label[is_leaf])})
    position = {label: at for at, label in enumerate(classes)}
    renumbered = np.array([*(position.get(label, -1) for label in labels), -1], dtype=np.int32)
    diagram = replace(diagram, label=renumbered[diagram.label])
    if all(map(is_number, classes)):
        levels = np.array(_as_floats(classes))
        decision = DecisionRule(
            Criterion.NUMERIC_CLASS, np.zeros(1), has_probability=False, levels=levels
        )
        class_values = levels[:, None]
    elif len(classes) <= MOST_TEXT_CLASSES:
        decision = DecisionRule(Criterion.MAXIMUM, np.zeros(len(classes)), has_probability=False)
        class_values = np.eye(len(classes))
    else:
        raise WhyproofError(
            f"there are {len(classes):,} classes, and the limit for text is {MOST_TEXT_CLASSES:,}; "
            "number them, or merge some."
        )
    return DiscreteModel(
        features=features,
        layout=Layout(tuple(feature.name for feature in features)),
        stored=diagram.to_graphs(class_values),
        decision=decision,
        classes=tuple(classes),
        kind="discrete classifier",
        diagram=diagram,
        notes=tuple(notes),
    )


def _as_floats(classes: Sequence[Any]) -> list[float]:
    if not -1e300 < classes[0] <= classes[-1] < 1e300:
        raise WhyproofError("a class is beyond 1e300 in size; use smaller numbers, or strings.")
    for lower, higher in pairwise(classes):
        if float(lower) == float(higher):
            raise WhyproofError(
                f"the classes {lower} and {higher} are the same floating-point number; "
                "use numbers with fewer digits, or strings."
            )
    return [float(each) for each in classes]

"""The arguments of `Explainer.recourse`, checked against the model and against each other."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from whyproof.errors import WhyproofError, check_count, listing
from whyproof.model.features import NumericFeature
from whyproof.reasons.prices import exact_cost
from whyproof.reasons.recourse.columns import DISTANCES
from whyproof.reasons.recourse.relations import Pair
from whyproof.settings import Settings

#: A regressor's targets.
SIDES = ("lower", "higher")
#: The dearest cost, so that no distance overflows.
MOST_COST = 1e100


@dataclass(frozen=True)
class Request:
    """Features go by their positions. `target` is the position of a class, or one of `SIDES`."""

    keep: frozenset[int]
    up: frozenset[int]
    down: frozenset[int]
    limits: Mapping[int, float]
    order: list[Pair] | None
    linked: list[Pair] | None
    distance: str
    costs: Mapping[int, float]
    within: int | None
    target: int | str | None
    count: int


def read_request(
    settings: Settings,
    *,
    keep: Any = (),
    up: Any = (),
    down: Any = (),
    limits: Any = None,
    order: Any = None,
    linked: Any = None,
    distance: Any = "percentile",
    costs: Any = None,
    within: Any = None,
    target: Any = None,
    count: Any = 1,
) -> Request:
    """Refuse what is unknown or contradictory, by name."""
    reader = _Reader(settings)
    if not isinstance(distance, str) or distance not in DISTANCES:
        raise WhyproofError(f"distance is {distance!r}; choose from {listing(DISTANCES)}.")
    check_count("count", count, 1, sys.maxsize)
    if within is not None:
        check_count("within", within, 0, sys.maxsize)
    kept, rising, falling = map(reader.chosen, (keep, up, down), ("keep", "up", "down"))
    most = {at: reader.limit(at, each) for at, each in reader.by_feature(limits, "limits").items()}
    for argument, named in ("up", rising), ("down", falling), ("limits", most):
        reader.require_numbers(named, argument)
    reader.refuse_both("keep", kept, "up", rising, "leave it out of one")
    reader.refuse_both("keep", kept, "down", falling, "leave it out of one")
    reader.refuse_both("up", rising, "down", falling, "use keep if it may not change")
    ordered = reader.pairs(order, "order")
    reader.require_numbers([at for pair in ordered or () for at in pair], "order")
    # An empty order asks that no relation be taken from the data.
    links = [] if linked is None and ordered == [] else reader.pairs(linked, "linked")
    return Request(
        *(kept, rising, falling, most, ordered, links, distance),
        costs={at: reader.cost(at, each) for at, each in reader.by_feature(costs, "costs").items()},
        within=None if within is None else int(within),
        target=reader.target(target),
        count=int(count),
    )


class _Reader:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._model = settings, settings.structure("recourse")
        self._names = self._model.feature_names

    def chosen(self, names: Any, argument: str) -> frozenset[int]:
        chosen = self._settings.grouping(None).chosen(names, self._model.layout, argument)
        return frozenset(chosen.nonzero()[0].tolist())

    def by_feature(self, given: Any, argument: str) -> dict[int, Any]:
        if given is not None and not isinstance(given, Mapping | pd.Series):
            raise WhyproofError(
                f"{argument} must be a dict from feature to number, such as {{'age': 5}}."
            )
        pairs = () if given is None else given.items()
        return {self._model.layout.position_of(name, argument): each for name, each in pairs}

    def limit(self, at: int, most: Any) -> float:
        if not (isinstance(most, Real) and float(most) >= 0):
            raise WhyproofError(
                f"the limit of {self._names[at]!r} in limits is {most!r}; give how far it may "
                "move, as a number of at least 0, and use up or down for the direction."
            )
        return float(most)

    def cost(self, at: int, cost: Any) -> float:
        if (number := float(exact_cost(self._names[at], cost))) > MOST_COST:
            raise WhyproofError(
                f"the cost of {self._names[at]!r} is {cost!r}; give at most {MOST_COST:g}, and "
                "use keep for a feature that may not change."
            )
        return number

    def pairs(self, given: Any, argument: str) -> list[Pair] | None:
        if given is None:
            return None
        pairs = list(given) if _is_sequence(given) or isinstance(given, set) else [given]
        for pair in pairs:
            if not (_is_sequence(pair) and hasattr(pair, "__len__") and len(pair) == 2):
                raise WhyproofError(
                    f"{argument} holds {pair!r}; give a list of pairs of features, such as "
                    "[('open_accounts', 'accounts')], or () for none."
                )
        return [self._pair(first, second, argument) for first, second in pairs]

    def require_numbers(self, positions: Iterable[int], argument: str) -> None:
        for at in positions:
            feature = self._model.features[at]
            if not isinstance(feature, NumericFeature) and not feature.is_ignored:
                raise WhyproofError(
                    f"{argument} names {self._names[at]!r}, which has categories and no numbers; "
                    "leave it out, or list the categories that it may take in the domain."
                )

    def refuse_both(
        self, first: str, some: frozenset[int], second: str, others: Iterable[int], remedy: str
    ) -> None:
        if both := [self._names[at] for at in sorted(some.intersection(others))]:
            raise WhyproofError(f"both {first} and {second} name {listing(both)}; {remedy}.")

    def target(self, target: Any) -> int | str | None:
        if target is None:
            return None
        if self._model.classes is not None:
            return self._settings.class_position(target, "target")
        if not isinstance(target, str) or target not in SIDES:
            raise WhyproofError(
                f"target is {target!r}, and this is a regressor; choose from {listing(SIDES)}, "
                "or leave it out."
            )
        return target

    def _pair(self, first: Any, second: Any, argument: str) -> Pair:
        a, b = (self._model.layout.position_of(name, argument) for name in (first, second))
        if a == b:
            raise WhyproofError(f"{argument} pairs {first!r} with itself; name two features.")
        for at in a, b:
            if self._model.is_dropped[at]:
                raise WhyproofError(
                    f"{argument} names {self._names[at]!r}, which the Pipeline drops, so that "
                    "its values are not used; leave that pair out."
                )
        return a, b


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping | set | frozenset)

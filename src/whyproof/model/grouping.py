"""Groups of features that count as one: in a game, a proof or a reason code.

A *unit* is a group, or a feature that is in none.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from whyproof.errors import WhyproofError, unknown_name
from whyproof.model.arrays import Bools, Ints
from whyproof.model.rows import Layout


@dataclass(frozen=True)
class Grouping:
    """The model's features, and their groups. A group stands where its first column does."""

    features: tuple[str, ...]
    groups: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @cached_property
    def _group_of(self) -> dict[str, str]:
        return {feature: group for group, members in self.groups for feature in members}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each unit."""
        return tuple(dict.fromkeys(self._group_of.get(name, name) for name in self.features))

    @cached_property
    def unit_of(self) -> Ints:
        """Each feature's unit."""
        units = [self._positions[self._group_of.get(name, name)] for name in self.features]
        return np.array(units, dtype=np.int32)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def members(self, unit: int) -> list[int]:
        """The positions of a unit's features."""
        return np.flatnonzero(self.unit_of == unit).tolist()

    def refuse_members(self, names: Iterable[str], argument: str) -> None:
        """Refuse names in an `argument` that stand for only a part of a group."""
        for name in names if self.groups else ():
            if name in self._group_of and name not in self._positions:
                raise WhyproofError(
                    f"{argument} names {name!r}, which is in the group {self._group_of[name]!r}; "
                    "name the group instead."
                )

    def position_of(self, name: Any, layout: Layout, argument: str) -> int:
        """The unit that an `argument` names: by its name, or a feature by its column's label."""
        if isinstance(name, str) and name in self._positions:
            return self._positions[name]
        try:
            feature = self.features[layout.position_of(name, argument)]
        except WhyproofError:
            if not self.groups:
                raise
            if str(name) not in self._positions:
                raise unknown_name(argument, name, self.names) from None
            feature = str(name)
        self.refuse_members([feature], argument)
        return self._positions[feature]

    def chosen(self, names: Any, layout: Layout, argument: str) -> Bools:
        """The units that an `argument` names. One name alone stands for a list of one."""
        if not isinstance(names, Iterable):
            raise WhyproofError(f"{argument} is {names!r}; give a list of feature names.")
        chosen = np.zeros(len(self.names), dtype=np.bool_)
        for name in [names] if isinstance(names, str) else names:
            chosen[self.position_of(name, layout, argument)] = True
        return chosen


def read_groups(features: tuple[str, ...], groups: Any) -> Grouping:
    """Check a `groups` argument."""
    if not isinstance(groups, Mapping):
        raise WhyproofError("groups must be a dict, such as {'size': ['height', 'width']}.")
    known = set(features)
    group_of: dict[str, str] = {}
    read: dict[str, tuple[str, ...]] = {}
    for key, given in groups.items():
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        group, members = str(key), tuple(dict.fromkeys(map(str, given if is_list else [given])))
        if not group.strip():
            raise WhyproofError("a group has a blank name, which reads as no code; give it one.")
        if isinstance(given, Mapping):
            raise WhyproofError(f"the group {group!r} is a dict; give a list of its features.")
        if not members:
            raise WhyproofError(f"the group {group!r} is empty; give it features, or drop it.")
        for name in members:
            if name not in known:
                raise unknown_name(f"the group {group!r}", name, features)
            if name in group_of:
                raise WhyproofError(
                    f"{name!r} is in the groups {group_of[name]!r} and {group!r}; keep it in one."
                )
            group_of[name] = group
        read[group] = read.get(group, ()) + members
    for group in read:
        if group in known and group not in group_of:
            raise WhyproofError(f"the group {group!r} has the name of another feature; rename it.")
    return Grouping(features, tuple(read.items()))

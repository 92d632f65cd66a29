"""What the classes are called in print, and which class an argument names."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pandas.api.types import is_hashable

from whyproof.errors import WhyproofError, listing, repeated


@dataclass(frozen=True)
class ClassNames:
    """A model's labels, or `None` for a regressor, and the names that the user gave some."""

    labels: tuple[Hashable, ...] | None = None
    names: Mapping[Hashable, str] = field(default_factory=dict)

    def name(self, label: Any) -> Any:
        """The name of a class, or else the label or prediction itself."""
        return self.names.get(label, label)

    def label(self, named: Any) -> Any:
        """The label of the class that has this name, or else the argument itself."""
        if not isinstance(named, str):
            return named
        return next((label for label, name in self.names.items() if name == named), named)

    def position(self, named: Any, argument: str) -> int:
        """Where the class is among the labels that an `argument` gives by label or by name."""
        if self.labels is None:
            raise WhyproofError(f"{argument} names a class, and this is a regressor; leave it out.")
        if not is_hashable(named) or (label := self.label(named)) not in self.labels:
            choices = listing(dict.fromkeys([*self.names.values(), *self.labels]))
            raise WhyproofError(f"{argument} is {named!r}; choose from {choices}.")
        return self.labels.index(label)


def read_class_names(labels: tuple[Hashable, ...] | None, given: Any) -> ClassNames:
    """Check a `class_names` argument. No word may stand for two classes, as a name or a label."""
    unnamed = ClassNames(labels)
    if given is None:
        return unnamed
    if not isinstance(given, Mapping):
        raise WhyproofError("class_names must be a dict, such as {0: 'approve', 1: 'decline'}.")
    if labels is None and given:
        raise WhyproofError("class_names needs a classifier of one target; leave it out.")
    known = labels or ()
    by_position = {unnamed.position(key, "a key of class_names"): given[key] for key in given}
    for at, name in by_position.items():
        if not isinstance(name, str) or not name.strip():
            raise WhyproofError(f"class_names calls {known[at]!r} {name!r}; give a name in words.")
        for other in known[:at] + known[at + 1 :]:
            if _spelling(other) == _spelling(name):
                raise WhyproofError(
                    f"class_names calls {known[at]!r} {name!r}, which is the label of another "
                    "class; choose another name."
                )
    if twice := repeated(map(_spelling, by_position.values())):
        raise WhyproofError(f"class_names calls two classes {twice[0]!r}; give each its own name.")
    return ClassNames(labels, {known[at]: by_position[at] for at in sorted(by_position)})


def _spelling(word: Any) -> str:
    """As a file of predictions is read: without case or padding."""
    return str(word).strip().casefold()

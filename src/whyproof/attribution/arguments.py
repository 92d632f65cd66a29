"""Checks of arguments that several attribution calls take."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

from whyproof.errors import WhyproofError, listing


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, int | Integral) or isinstance(value, bool) or value < least:
        raise WhyproofError(f"{name} is {value!r}; give a whole number of at least {least}.")


def output_labels(classes: Sequence[Hashable] | None, count: int) -> tuple[Hashable, ...]:
    """The names of several outputs: the classes, or else their numbers."""
    return tuple(classes if classes is not None and len(classes) == count else range(count))


def output_position(labels: Sequence[Hashable], target: Hashable) -> int:
    """Which output belongs to the class `target`."""
    if len(labels) == 1:
        raise WhyproofError(
            "there is a single output, which for two classes is the second's; leave target out."
        )
    if target not in labels:
        raise WhyproofError(f"target is {target!r}; choose from {listing(labels)}.")
    return labels.index(target)

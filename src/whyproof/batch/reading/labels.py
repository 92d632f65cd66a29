"""Cells as a model's categories."""

import math
import unicodedata
from collections.abc import Hashable, Iterable
from functools import cached_property
from numbers import Real

import numpy as np

from whyproof.batch.reading.numbers import MISSING_WORDS
from whyproof.errors import WhyproofError
from whyproof.model.features import CategoricalFeature


class Labels:
    """Finds the category that a text spells."""

    def __init__(self, feature: CategoricalFeature) -> None:
        self._known = {label: label for label in feature.categories if label is not None}
        self._spelled = {str(label): label for label in self._known}
        #: What an empty cell is: `None` where the model was trained on that and tells it from NaN.
        self.missing = None if any(label is None for label in feature.categories) else np.nan
        #: Whether the categories are numbers, so that the column is parsed like any other.
        self.are_numbers = bool(self._known) and all(map(_is_number, self._known))

    def of_number(self, number: float) -> Hashable | None:
        """The category that equals a number, `None` for NaN, or else the number itself."""
        if math.isnan(number):
            return None
        return self._known.get(number, int(number) if number.is_integer() else number)

    def of_text(self, text: str) -> Hashable | None:
        """The category that `text` spells, `None` for missing, or else the text itself.

        A word such as NA is missing only where it is no category. A text that a spreadsheet or a
        typist could have made of a category is refused: the model would take it for another.
        """
        if text in self._spelled:
            return self._spelled[text]
        tidy = _tidy(text)
        if len(same := self._tidied.get(tidy, [])) == 1:
            return same[0]
        if like := self._alike.get(_loose(tidy)):
            if len(like) == 1 and not isinstance(like[0], str):
                return like[0]
            problem = f"{text!r} is not a category of the model, but {like[0]!r} is; spell it so."
            hint = " Spreadsheets drop leading zeros unless the column is formatted as text."
            raise WhyproofError(problem + hint if str(like[0]).startswith("0") else problem)
        return None if tidy.lower() in MISSING_WORDS else text.strip()

    def is_known(self, label: Hashable) -> bool:
        """Whether the model has this category."""
        return label in self._known

    @cached_property
    def _tidied(self) -> dict[Hashable, list[Hashable]]:
        return _grouped((_tidy(text), label) for text, label in self._spelled.items())

    @cached_property
    def _alike(self) -> dict[Hashable, list[Hashable]]:
        return _grouped((_loose(_tidy(text)), label) for text, label in self._spelled.items())


def _grouped(pairs: Iterable[tuple[Hashable, Hashable]]) -> dict[Hashable, list[Hashable]]:
    groups: dict[Hashable, list[Hashable]] = {}
    for key, label in pairs:
        groups.setdefault(key, []).append(label)
    return groups


def _tidy(text: str) -> str:
    """Without the differences that nobody sees: spacing, padding and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split()).strip('"')


def _loose(text: str) -> Hashable:
    """The number that a text spells, or the text in one letter case."""
    try:
        number = float(text)
    except ValueError:
        return text.casefold()
    return number if math.isfinite(number) else text.casefold()


def _is_number(label: Hashable) -> bool:
    return isinstance(label, Real | np.bool_)

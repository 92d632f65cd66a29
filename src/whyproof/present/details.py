"""A row's values in the words of a letter: the `details` argument of `reason_codes`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import pandas as pd

from whyproof.errors import WhyproofError, listing
from whyproof.model.domain import Choices, Domain, Values, plain
from whyproof.model.features import CategoricalFeature
from whyproof.model.rows import Layout
from whyproof.present.rules import exact

#: The keys for a missing value and for all values that have no key, as JSON can spell them.
MISSING_KEY, OTHERS_KEY = "null", "..."

#: Where the value goes. The format is Python's, but only as far as a letter needs it.
_FIELD = re.compile(r"\{(?::(,|,?\.\d[f%]))?\}")


class Details:
    """For some features, a text for each value. The others are worded as `name is value`.

    A feature's texts must cover its domain, with one of its own for missing and for each special
    code, so that no letter says "-8 months".
    """

    def __init__(self, given: Any, layout: Layout, domain: Domain) -> None:
        if given is not None and not isinstance(given, Mapping):
            raise WhyproofError("details must be a dict, such as {'age': 'you are {} years old'}.")
        self._names = [values.feature.name for values in domain]
        self._texts: dict[int, dict[str, str]] = {}
        for name, texts in (given or {}).items():
            at = layout.position_of(name, "details")
            try:
                self._texts[at] = _checked(texts, domain[at])
            except WhyproofError as error:
                raise WhyproofError(f"details of {name!r} {error}") from None

    def of(self, feature: int, value: Any) -> str:
        """The words for one value."""
        text = None
        if (texts := self._texts.get(feature)) is not None:
            key = _key(value)
            text = texts.get(key, None if key == MISSING_KEY else texts.get(OTHERS_KEY))
        if text is None:
            return f"{exact(self._names[feature])} is {exact(value)}"
        return _FIELD.sub(lambda field: _formatted(plain(value), field[1]), text)


def _checked(given: Any, values: Values) -> dict[str, str]:
    """One feature's texts by their keys. A message goes on from "details of 'name'"."""
    pairs = given.items() if isinstance(given, Mapping) else [(OTHERS_KEY, given)]
    texts: dict[str, str] = {}
    for value, text in pairs:
        if not isinstance(text, str) or re.search("[{}]", _FIELD.sub("", text)):
            raise WhyproofError(
                f"has {text!r}; give a text, in which {{}}, {{:,}}, {{:,.2f}} or {{:.0%}} may "
                "stand for the value."
            )
        if (key := _known_key(value, values)) in texts:
            raise WhyproofError(f"has two texts for {key!r}; keep one.")
        texts[key] = text
    needed = [*values.codes, *[None] * values.missing]
    if OTHERS_KEY not in texts:
        needed += values.values if isinstance(values, Choices) else [OTHERS_KEY]
    if lacking := [key for key in dict.fromkeys(map(_key, needed)) if key not in texts]:
        raise WhyproofError(
            f"has no text for {listing(lacking)}; give a dict with one for each. The key "
            f"{MISSING_KEY!r} is for missing, and {OTHERS_KEY!r} for all ordinary values that have "
            "none."
        )
    return texts


def _known_key(value: Any, values: Values) -> str:
    """The key of a value that the feature can take."""
    key, feature = _key(value), values.feature
    if key in (MISSING_KEY, OTHERS_KEY):
        return key
    if isinstance(feature, CategoricalFeature):
        known = list(map(_key, feature.categories))
    else:
        known = list(map(_key, values.values)) if isinstance(values, Choices) else []
    if key in known:
        return key
    with suppress(ValueError):
        number = _key(float(key))
        if number in known or not isinstance(feature, CategoricalFeature):
            return number
    raise WhyproofError(f"has a text for {value!r}, but the feature is {values}; correct the key.")


def _key(value: Any) -> str:
    """A value as a key of JSON spells it, so that a dict and its file mean the same."""
    value = plain(value)
    if value is ...:
        return OTHERS_KEY
    if pd.isna(value) is True:
        return MISSING_KEY
    return str(value).lower() if isinstance(value, bool) else _formatted(value, None)


def _formatted(value: Any, style: str | None) -> str:
    if style and isinstance(value, Real):
        return format(value, style).removesuffix(".0" if style == "," else "")
    return value if isinstance(value, str) else exact(value)

"""Users' text, made safe to show."""

import unicodedata

import numpy as np
import pandas as pd

#: Control characters, line separators and lone surrogates.
_UNPRINTABLE = {"Cc", "Zl", "Zp", "Cs"}
_DIRECTION_OVERRIDES = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(value: object) -> str:
    """The value as one line in which characters that would steer a terminal are escaped."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _steers(char) else char for char in text)


def _steers(char: str) -> bool:
    return unicodedata.category(char) in _UNPRINTABLE or char in _DIRECTION_OVERRIDES


def number(value: float, sign: bool = False) -> str:
    """A score for the eye: three digits, or the whole part if that is longer."""
    digits = ",.0f" if 999.5 <= abs(value) < 1e12 else ".3g"
    return format(float(value) + 0.0, "+" + digits if sign and value else digits)


def shown(value: object) -> str:
    """A value of a row, as people write it."""
    if pd.isna(value) is True:
        return "missing"
    if isinstance(value, float | np.floating):
        is_whole = value.is_integer() and abs(float(value)) < 1e15
        return f"{value:.0f}" if is_whole else f"{value:.6g}"
    return printable(value)

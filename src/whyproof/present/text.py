"""Values and frames as text that is safe to show."""

import re
import unicodedata

import numpy as np
import pandas as pd
from rich.cells import cell_len

#: Control characters, line separators and lone surrogates.
_UNPRINTABLE = {"Cc", "Zl", "Zp", "Cs"}
_DIRECTION_OVERRIDES = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_NUMBER = re.compile(r"[-+]?[\d.,/]*(e[-+]?\d+)?%?")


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


def table_text(frame: pd.DataFrame, index: bool = False) -> str:
    """Every line of a frame under a ruled header: numbers to the right, text to the left."""
    frame = frame.reset_index(names=[frame.index.name or ""]) if index else frame
    columns = []
    for name, values in frame.items():
        cells = [printable(name), *map(cell_text, values)]
        width = max(map(cell_len, cells))
        is_numeric = all(map(is_number_text, cells[1:]))
        padding = [" " * (width - cell_len(cell)) for cell in cells]
        cells = [p + c if is_numeric else c + p for c, p in zip(cells, padding, strict=True)]
        columns.append([cells[0], "-" * width, *cells[1:]])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def is_number_text(text: str) -> bool:
    """Whether a cell of a table reads as a number, or as the want of one."""
    return _NUMBER.fullmatch(text) is not None


def cell_text(value: object) -> str:
    """A value in a table."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return "{" + ", ".join(map(printable, value)) + "}"
    return "-" if pd.isna(value) is True else shown(value)

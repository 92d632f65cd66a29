"""Frames as aligned text."""

import re

import numpy as np
import pandas as pd

from whyproof.present.text import printable, shown

_NUMBER = re.compile(r"[-+]?[\d.,/]*(e[-+]?\d+)?%?")


def table_text(frame: pd.DataFrame, index: bool = False) -> str:
    """Every line of a frame under a ruled header: numbers to the right, text to the left."""
    from rich.cells import cell_len

    frame = frame.reset_index(names=[frame.index.name or ""]) if index else frame
    columns = []
    for name, values in frame.items():
        cells = [printable(name), *map(_cell, values)]
        width = max(map(cell_len, cells))
        is_numeric = all(map(_NUMBER.fullmatch, cells[1:]))
        padding = [" " * (width - cell_len(cell)) for cell in cells]
        cells = [p + c if is_numeric else c + p for c, p in zip(cells, padding, strict=True)]
        columns.append([cells[0], "-" * width, *cells[1:]])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return "{" + ", ".join(map(printable, value)) + "}"
    return "-" if pd.isna(value) is True else shown(value)

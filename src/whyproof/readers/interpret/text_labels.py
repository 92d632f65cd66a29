"""The nominal and ordinal columns of an EBM, which knows each label by its text."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whyproof.model.arrays import Cells
from whyproof.model.features import CategoricalFeature
from whyproof.model.rows import Column


@dataclass(frozen=True, eq=False)
class TextFeature(CategoricalFeature):
    """A column whose labels are the same category if their texts are: 1, 1.0, True and "1"."""

    accepts_other: bool = True

    @cached_property
    def _text_cells(self) -> dict[str, int]:
        return {text_of(label): cell for cell, label in enumerate(self.categories, start=1)}

    @cached_property
    def exact_numbers(self) -> list[float]:
        """The numbers that are categories. Any other is unknown, so a step may compute them."""
        numbers = map(_as_number, self._text_cells)
        return [float(number) for number in numbers if number is not None]

    def cell_of(self, label: Hashable) -> int:
        """The cell of a label that is not missing."""
        return self._text_cells.get(text_of(label), self.other)

    def encode(self, column: Column) -> Cells:
        """The cell of each value. pandas's categories of mixed types are spelled as they print."""
        if isinstance(column, pd.Categorical) and column.categories.dtype == object:
            texts = np.append(column.categories.to_numpy(np.str_).astype(object), np.nan)
            column = texts[column.codes]
        return super().encode(column)


def text_of(label: Any) -> str:
    """The text by which an EBM looks a label up."""
    if isinstance(label, bool | np.bool_):
        return str(int(label))
    if isinstance(label, float | np.floating):
        return str(np.float64(label) + 0.0).removesuffix(".0")
    return label.decode("latin-1") if isinstance(label, bytes) else str(label)


def labels_of(texts: Sequence[str], column: Column | None) -> tuple[Hashable, ...]:
    """The categories as the user's `column` spells them, and else as numbers if they all are."""
    present: Column = () if column is None else column[~pd.isna(column)]
    example = present[0] if len(present) else None
    numbers = [*map(_as_number, texts)]
    if isinstance(example, str) or None in numbers:
        return tuple(texts)
    is_flag = isinstance(example, bool | np.bool_) and set(numbers) <= {0, 1}
    return tuple(map(bool, numbers) if is_flag else numbers)


def _as_number(text: str) -> int | float | None:
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if text_of(number := kind(text)) == text and np.isfinite(float(number)):
                return number
    return None

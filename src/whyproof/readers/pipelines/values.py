"""The values of many columns in one flat array, with `at` giving each value's column."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.model.arrays import Bools, Floats, Longs

#: Numbers as float64, whatever their type in the Pipeline, or labels as objects.
Values = NDArray[Any]

#: An absent entry of a sparse matrix. Stages keep stored zeros positive, to tell the two apart.
ABSENT = -0.0


def is_absent(values: Floats) -> Bools:
    """Which entries of a sparse table are absent."""
    return (values == 0) & np.signbit(values)


def is_nan(values: Values) -> Bools:
    """Which values are NaN. To scikit-learn, `None` is not."""
    if values.dtype != object:
        return np.isnan(values)
    return np.array([isinstance(v, float | np.floating) and v != v for v in values], dtype=bool)


def numbers_or_nan(values: Values) -> Floats:
    """The values as float64, with NaN for text that is no number."""
    if values.dtype != object:
        return values
    return np.fromiter(map(_as_number, values), dtype=np.float64, count=len(values))


def _as_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def flags(chosen: Bools, sparse: bool) -> Floats:
    """Ones, and zeros that are absent if the table is sparse."""
    return np.where(chosen, 1.0, ABSENT if sparse else 0.0)


def around(points: Floats) -> Floats:
    """The cuts that give each point a cell of its own."""
    return np.concatenate([np.nextafter(points, -np.inf), points])


def everywhere(cuts: Any, width: int) -> tuple[Floats, Longs]:
    """The same cuts on every column."""
    return np.tile(np.array(cuts, dtype=np.float64), width), np.arange(width).repeat(len(cuts))


def flattened(columns: Sequence[Floats]) -> tuple[Floats, Longs]:
    """One array of numbers per column as one flat array, and each number's column."""
    at = np.arange(len(columns)).repeat([len(column) for column in columns])
    return np.concatenate([[], *columns], dtype=np.float64), at


def split(flat: Values, ends: Longs) -> list[Values]:
    """The stretches of an array between neighbouring `ends`."""
    return [flat[start:end] for start, end in pairwise(ends.tolist())]


def column_runs(at: Longs) -> list[tuple[int, slice]]:
    """Each column in `at`, with the stretch that it takes up."""
    starts = np.flatnonzero(np.diff(at, prepend=-1)).tolist()
    return [(int(at[start]), slice(start, end)) for start, end in pairwise([*starts, len(at)])]

"""A stage: one operation of a Pipeline's step, which maps each input column to one output column.

To be fast on wide tables, a stage takes the values of many columns in one flat array, with `at`
giving the column of each value.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.readers.pipelines.column_types import ColumnType

#: Numbers as float64, whatever their type in the Pipeline, or labels as objects.
FlatValues = NDArray[Any]

#: An absent entry of a sparse matrix. Stages keep stored zeros positive, to tell the two apart.
ABSENT = -0.0


class UnreadableStep(Exception):
    """A step that has no exact stages. Whoever knows the step's name turns this into a refusal."""

    def __init__(self, reason: str, remedy: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedy = remedy or "For reasons, explain the steps after it on its output"

    def refusal(self, step: str) -> UnsupportedModel:
        """The error for users, about the step with this description."""
        return UnsupportedModel(
            f"the Pipeline's step {step} cannot be represented exactly: {self.reason}. "
            f"{self.remedy}."
        )


class Mode(NamedTuple):
    """All that a stage's arithmetic takes from the types of its inputs. Equal modes compute alike.

    Attributes
    ----------
    dtype
        The type in which it computes.
    sparse
        Whether it treats its table as a sparse matrix, in which entries can be absent.
    constant
        A threshold or a marker of missing values, as it is compared in that table's precision.
    made_sparse
        For each table that it joins: whether that turns from dense to sparse.
    refused_gaps
        The columns in whose type it cannot take a missing value.
    """

    dtype: Any = None
    sparse: bool = False
    constant: Any = None
    made_sparse: tuple[bool, ...] = ()
    refused_gaps: tuple[int, ...] = ()


class Stage:
    """The stage that changes nothing. Unless it `is_discrete`, a subclass must be monotone.

    That is, between two of its `own_cuts` its output never falls, or never rises, with its input.
    One that is not must find its own `crossings`.
    """

    #: Whether a value that comes in as a label goes out as that label.
    keeps_labels: ClassVar[bool] = False
    #: Whether its output changes only at its `own_cuts`, or with that of a discrete stage before.
    is_discrete: ClassVar[bool] = False
    #: Whether labels are converted to numbers on the way in.
    takes_numbers: ClassVar[bool] = True

    def mode_for(self, types: Sequence[ColumnType]) -> tuple[Mode, Sequence[ColumnType]]:
        """The mode for inputs of these types, and the types of the outputs."""
        return Mode(), types

    def apply(self, values: FlatValues, at: Longs, mode: Mode) -> FlatValues:
        """The outputs, bit for bit as the step computes them."""
        return values

    def refuses(self, values: FlatValues, at: Longs, mode: Mode) -> Bools | None:
        """Where the step raises an error, if it ever does."""
        return None

    def input_cuts(self, cuts: Floats, at: Longs, mode: Mode) -> Floats:
        """For each cut on the outputs, the cut on the inputs at which the output crosses it."""
        return cuts

    def crossings(self, cuts: Floats, at: Longs, mode: Mode) -> tuple[Floats, Longs]:
        """All such cuts, with their columns. A stage that is not monotone can have several each."""
        return self.input_cuts(cuts, at, mode), at

    def own_cuts(self, width: int, mode: Mode) -> tuple[Floats, Longs]:
        """The cuts, with their columns, at which the stage jumps or begins to refuse."""
        return everywhere([], width)

    def labels(self, at: int, mode: Mode) -> Sequence[Any]:
        """The values of a column that the stage treats unlike all others."""
        return ()


def is_absent(values: Floats) -> Bools:
    """Which entries of a sparse table are absent."""
    return (values == 0) & np.signbit(values)


def is_nan(values: FlatValues) -> Bools:
    """Which values are NaN. To scikit-learn, `None` is not."""
    if values.dtype != object:
        return np.isnan(values)
    return np.array([isinstance(v, float | np.floating) and v != v for v in values], dtype=bool)


def numbers_or_nan(values: FlatValues) -> Floats:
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


def split(flat: FlatValues, ends: Longs) -> list[FlatValues]:
    """The stretches of an array between neighbouring `ends`."""
    return [flat[start:end] for start, end in pairwise(ends.tolist())]


def column_runs(at: Longs) -> list[tuple[int, slice]]:
    """Each column in `at`, with the stretch that it takes up."""
    starts = np.flatnonzero(np.diff(at, prepend=-1)).tolist()
    return [(int(at[start]), slice(start, end)) for start, end in pairwise([*starts, len(at)])]

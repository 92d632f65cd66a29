"""How far a computed curve can be from a monotone one, for a model that weighs its values.

A tree needs only the side of a cut, which `crossings` settles exactly. A linear model's proofs take
a curve's values between two numbers to lie between those at the two. After a rounded function that
holds only up to a *drift*, which the proofs add to their margin.

The drift starts at the first operation that has an error, and is carried through the later ones by
each one's `Sensitivity`. That bound is of first order. All relative errors are far below one, so
the rest is covered by `DRIFTS_IN_MARGIN`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Floats
from whyproof.readers.pipelines.column_types import precision
from whyproof.readers.pipelines.formulas.formula_stages import Formula
from whyproof.readers.pipelines.formulas.operations import UNCHANGED, Sensitivity, linear_in
from whyproof.readers.pipelines.label_stages import Impute
from whyproof.readers.pipelines.number_stages import Clip, Join, Rescale, ToFrame, Validate
from whyproof.readers.pipelines.stages import Mode, Stage

#: A curve may fall back by one drift from turn to turn and still count as monotone, and by one more
#: on each side of those. The fourth is for the terms of higher order.
DRIFTS_IN_MARGIN = 4


class Drift(NamedTuple):
    """A bound of `absolute + relative * |value|`. It is NaN where none is known."""

    absolute: float = 0.0
    relative: float = 0.0

    def after(self, sensitivity: Sensitivity, error: int, dtype: Any) -> "Drift":
        """The drift of an operation's result, which is a float of this type."""
        unit = float(np.finfo(dtype).eps)
        if self == Drift():  # a correctly rounded function of a monotone curve is monotone
            return Drift(0.0, error * unit)
        absolute = self.absolute and self.absolute * abs(sensitivity.slope)
        relative = self.relative * sensitivity.condition_in(dtype) + (error + 1) * unit
        return Drift(absolute + self.relative * abs(sensitivity.shift), relative)

    def allows_as_rising(self, values: Floats) -> bool:
        """Whether no value lies further below an earlier one than the drift explains."""
        allowed = self.absolute + self.relative * np.abs(values)
        return not (np.fmax.accumulate(values) - values > allowed).any()


def drift_of(stages: Iterable[tuple[Stage, Mode, int]]) -> Drift:
    """How far one value of a curve can fall behind an earlier one, or pass a later one.

    Each stage comes with its mode and the curve's position among its columns.
    """
    drift = Drift()
    for stage, mode, at in stages:
        dtype = np.float64 if mode.dtype is None else precision(mode.dtype)
        if isinstance(stage, Formula):
            for operation, held, result in stage.typed_chain(mode):
                coarser = min(held, precision(result), key=lambda each: each.itemsize)
                drift = drift.after(operation.sensitivity, operation.error, coarser)
        elif isinstance(stage, Rescale):
            drift = drift.after(linear_in(stage.operation, float(stage.operands[at])), 0, dtype)
        else:
            passes_on = isinstance(stage, Validate | Clip | Impute | Join | ToFrame)
            drift = drift.after(UNCHANGED if passes_on else Sensitivity(), 0, dtype)
    return Drift(2 * drift.absolute, 2 * drift.relative)  # both values err

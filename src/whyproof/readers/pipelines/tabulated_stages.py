"""The stages that find a value's row in the table of a step. `tabulation` makes the tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.readers.pipelines.label_stages import Lookup
from whyproof.readers.pipelines.stages import FlatValues, Mode, Stage, everywhere

#: A step may treat each spelling of a missing value in its own way.
MISSING_SPELLINGS = (np.nan, None, pd.NA)


class LostLabels(IntEnum):
    """Whether a step was fitted on further labels, which it has not kept and takes as unknown."""

    NONE = 0
    POSSIBLE = 1
    CERTAIN = 2


@dataclass(frozen=True, eq=False)
class FindLabel(Lookup):
    """`Lookup` on one column, whose categories end with the `MISSING_SPELLINGS`.

    Attributes
    ----------
    refused
        Per position: whether the step raises an error.
    """

    refused: Bools
    lost: LostLabels

    def refuses(self, values: FlatValues, at: Longs, mode: Mode) -> Bools:
        refused = self.refused[self.apply(values, at, mode).astype(np.intp)]
        return refused | super().refuses(values, at, mode)

    @property
    def refused_spellings(self) -> list[Any]:
        """Those of `None` and `pd.NA` that the step refuses."""
        flags = self.refused[-len(MISSING_SPELLINGS) : -1]
        return [each for each, flag in zip(MISSING_SPELLINGS[1:], flags, strict=True) if flag]

    def labels(self, at: int, mode: Mode) -> Sequence[Any]:
        return self.categories[at][: -len(MISSING_SPELLINGS)]


@dataclass(frozen=True, eq=False)
class FindInterval(Stage):
    """On one column: the number of `cuts` below the value. Missing values come after them all.

    `refused` says for each position whether the step raises an error.
    """

    cuts: Floats
    refused: Bools
    is_discrete = True

    def apply(self, values: FlatValues, at: Longs, mode: Mode) -> FlatValues:
        return np.where(np.isnan(values), len(self.cuts) + 1.0, self.cuts.searchsorted(values))

    def refuses(self, values: FlatValues, at: Longs, mode: Mode) -> Bools:
        return self.refused[self.apply(values, at, mode).astype(np.intp)]

    def own_cuts(self, width: int, mode: Mode) -> tuple[Floats, Longs]:
        return everywhere(self.cuts, width)

"""The last stage: how the final estimator reads the columns that reach it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from whyproof.errors import BadValue, WhyproofError
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.features import CategoricalFeature, Feature, NumericFeature
from whyproof.model.model import Model
from whyproof.readers.library import Library, has_integer_gaps
from whyproof.readers.pipelines.column_types import (
    FLOAT64,
    ColumnType,
    Container,
    before_rounding,
    rounded,
)
from whyproof.readers.pipelines.stages import (
    FlatValues,
    Mode,
    Stage,
    around,
    column_runs,
    flattened,
    is_absent,
    numbers_or_nan,
)


@dataclass(frozen=True, eq=False)
class EstimatorInput(Stage):
    """The final estimator's cells. Those of a feature that no node tests are not worked out.

    `inner` is the estimator's own model, and `sparse_nonzero` comes from its `library`.
    """

    inner: Model
    library: Library
    sparse_nonzero: Floats
    takes_numbers = False
    #: The type of its outputs.
    dtype: ClassVar[Any] = np.int32

    def mode_for(self, types: Sequence[ColumnType]) -> tuple[Mode, Sequence[ColumnType]]:
        """The mode has the precision, and whether it matters that the table is sparse."""
        container, dtype = types[0]
        is_matrix = not container.is_frame
        if is_matrix and self.inner.layout.coded:
            raise WhyproofError(
                "the Pipeline's estimator was fitted on category columns; pass the rows as a frame."
            )
        rounds = self.inner.layout.single_integers and is_matrix and dtype.kind in "iu"
        minds_sparse = self.inner.layout.absent != 0 or self.library.refuses_sparse_nan
        sparse = container.is_sparse and minds_sparse
        sparse |= container is Container.CSR and not np.isnan(self.sparse_nonzero).all()
        at_risk = types if self.library.misreads_integer_gaps else ()
        gaps = tuple(at for at, each in enumerate(at_risk) if has_integer_gaps(each.dtype))
        return Mode(np.dtype(np.float32) if rounds else FLOAT64, sparse, refused_gaps=gaps), types

    def apply(self, values: FlatValues, at: Longs, mode: Mode) -> FlatValues:
        """The cells, with 1 for a value that is refused."""
        cells = np.ones(len(values), dtype=np.int32)
        accepted = ~self.refuses(values, at, mode)
        values = self._as_read(values, at, mode)
        for column, run in column_runs(at):
            if self.inner.is_tested[column]:
                feature, chosen = self.inner.features[column], accepted[run]
                cells[run][chosen] = feature.encode(_typed_for(feature, values[run][chosen]))
        return cells

    def differs(self, ours: FlatValues, theirs: FlatValues) -> Bools:
        """Where the outputs of two arithmetics have another effect."""
        return ours != theirs

    def sums(self, outputs: FlatValues) -> Floats:
        """The estimator's sums for rows of outputs."""
        return self.inner.sums(outputs)

    def refuses(self, values: FlatValues, at: Longs, mode: Mode) -> Bools:
        """What the estimator's own features refuse."""
        values = self._as_read(values, at, mode)
        numbers = numbers_or_nan(values)
        lowest, highest, takes_nan = self._limits
        refused = (numbers < lowest[at]) | (numbers > highest[at])
        refused |= np.isnan(numbers) & ~(pd.isna(values) & takes_nan[at])
        if mode.sparse and self.library.refuses_sparse_nan:
            refused |= np.isnan(numbers)
        if mode.refused_gaps:
            refused |= np.isnan(numbers) & np.isin(at, mode.refused_gaps)
        if self.categorical.any():
            for column, run in column_runs(at):
                if self.categorical[column]:
                    feature = self.inner.features[column]
                    refused[run] = _refused_labels(feature, _typed_for(feature, values[run]))
        return refused

    def own_cuts(self, width: int, mode: Mode) -> tuple[Floats, Longs]:
        """The cuts and the limits of the numeric features."""
        cuts, at = flattened([*map(_cuts_of, self.inner.features)])
        lowest, highest, _ = self._limits
        tiny = np.flatnonzero(~np.isnan(self.sparse_nonzero) & self.inner.is_tested & mode.sparse)
        below = np.nextafter(lowest, -np.inf)
        cuts = np.concatenate([cuts, below, highest, self.sparse_nonzero[tiny]])
        at = np.concatenate([at, np.arange(width), np.arange(width), tiny])
        return before_rounding(cuts, mode.dtype), at

    def labels(self, at: int, mode: Mode) -> Sequence[Any]:
        """The categories of a categorical feature."""
        return getattr(self.inner.features[at], "categories", ())

    @cached_property
    def categorical(self) -> Bools:
        """Which features are categorical."""
        return np.array([isinstance(each, CategoricalFeature) for each in self.inner.features])

    @cached_property
    def _limits(self) -> tuple[Floats, Floats, Bools]:
        features = self.inner.features
        lowest = np.array([getattr(each, "lowest", -np.inf) for each in features])
        highest = np.array([getattr(each, "highest", np.inf) for each in features])
        return lowest, highest, np.array([each.accepts_missing for each in features])

    def _as_read(self, values: FlatValues, at: Longs, mode: Mode) -> FlatValues:
        if values.dtype == object:
            return values
        values = rounded(values, mode.dtype)
        if not mode.sparse:
            return values
        # Doubling moves such a number out of the cell of zero.
        values = np.where(values == self.sparse_nonzero[at], 2 * values, values)
        return np.where(is_absent(values), self.inner.layout.absent, values)


def _cuts_of(feature: Feature) -> Floats:
    """A categorical feature has cuts if it knows some `exact_numbers`, and no others."""
    if isinstance(feature, NumericFeature):
        return feature.cuts
    return around(np.array(getattr(feature, "exact_numbers", ()), dtype=np.float64))


def _typed_for(feature: Feature, values: FlatValues) -> FlatValues:
    """Codes travel as floats, but an estimator may know a category by its text."""
    if isinstance(feature, NumericFeature):
        return numbers_or_nan(values)
    if values.dtype == object:
        return values
    return np.array([int(v) if v.is_integer() else v for v in values.tolist()], dtype=object)


def _refused_labels(feature: Feature, labels: FlatValues) -> Bools:
    refused = np.zeros(len(labels), dtype=bool)
    left = np.arange(len(labels))
    while len(left):
        try:
            feature.encode(labels[left])
            break
        except BadValue as error:
            refused[left[error.row]] = True
            left = np.delete(left, error.row)
    return refused

"""A folded Pipeline, and what it does with rows of another type than it was folded for.

A scaler computes in float32 for float32 columns and in float64 for others, and treats a sparse
matrix in a way of its own. The cells are right for one such arithmetic. Rows that call for
another go through the stages in their own arithmetic. That makes `predict` and `score` exact, and
shows whether the cells are right for those rows too. If not, explaining them is refused.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from whyproof.errors import BadValue
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.features import Feature, NumericFeature, as_numbers
from whyproof.model.model import Model
from whyproof.model.rows import WHOLE_FLOATS, Layout, Rows, as_frame
from whyproof.readers.library import has_integer_gaps, integer_gap_problem
from whyproof.readers.pipelines.column_types import (
    FLOAT64,
    OBJECT,
    ColumnType,
    Container,
    plain_dtype,
    precision,
    rounded,
    sparse_like,
)
from whyproof.readers.pipelines.dataflow import Dataflow, DerivedValues, Modes
from whyproof.readers.pipelines.estimator_input import EstimatorInput
from whyproof.readers.pipelines.stages import ABSENT, FlatValues

#: Rows times columns that go through the stages at once.
_CHUNK = 2**23


@dataclass(frozen=True, eq=False)
class FoldedSteps:
    """A dataflow, and the cells that were worked out for raw columns of these `types`.

    Attributes
    ----------
    inner
        The final estimator.
    needs_all_labels
        Whether it takes the labels in `data` for all that there are.
    """

    flow: Dataflow
    types: tuple[ColumnType, ...]
    modes: Modes
    features: tuple[Feature, ...]
    inner: Model
    needs_all_labels: bool
    _known: dict[tuple[ColumnType, ...], Modes] = field(default_factory=dict)

    @property
    def final(self) -> EstimatorInput:
        """The last stage."""
        return cast(EstimatorInput, self.flow.stages[-1].stage)

    def other_modes(self, types: tuple[ColumnType, ...]) -> Modes | None:
        """The modes for raw columns of these types, unless they are those of the fold."""
        if types not in self._known:
            self._known[types] = self.flow.modes(types)
        return None if self._known[types] == self.modes else self._known[types]

    @np.errstate(all="ignore")
    def inner_cells(self, rows: Rows, modes: Modes, types: Sequence[ColumnType]) -> Cells:
        """The estimator's cells for rows of these types, with 1 for features that no node tests."""
        flow, tested = self.flow, np.flatnonzero(self.inner.is_tested)
        needed = flow.upstream(flow.stages[-1].outputs.start + tested)
        columns = {
            at: self._values(rows, at, types[at])
            for at in np.flatnonzero(needed[: flow.width]).tolist()
        }
        cells = np.ones((len(rows), len(self.inner.features)), dtype=self.final.dtype)
        step, none = max(_CHUNK // max(int(needed.sum()), 1), 1), np.empty(0)
        for first in range(0, len(rows), step):
            chunk = slice(first, first + step)
            raw = [columns.get(at, none)[chunk] for at in range(flow.width)]
            derived_values = DerivedValues(flow, raw, modes, needed)
            for at in columns:
                if (refused := derived_values.refused[at]).any():
                    problem = f"a step of the Pipeline refuses this value as {types[at].dtype}."
                    if modes[-1].refused_gaps and has_integer_gaps(types[at].dtype):
                        problem = integer_gap_problem(types[at].dtype)
                    raise BadValue(rows.names[at], first + int(refused.argmax()), problem)
            for at in tested.tolist():
                cells[chunk, at] = derived_values.final(at)
        return cells

    def require_same(self, rows: Rows, cells: Cells, types: Sequence[ColumnType]) -> None:
        """Refuse rows for which the fold does not give these cells of the estimator."""
        differs = self.final.differs(self.inner_cells(rows, self.modes, self.types), cells)
        if differs.any():
            row, feature = np.argwhere(differs)[0].tolist()
            at = self.flow.origins()[self.flow.stages[-1].inputs[feature]]
            raise BadValue(rows.names[at], row, _other_arithmetic(types[at], self.types[at]))

    def _values(self, rows: Rows, at: int, column_type: ColumnType) -> FlatValues:
        feature, column = self.features[at], rows.columns[at]
        if isinstance(feature, NumericFeature) or column.dtype.kind in "fiub":
            numbers = rounded(as_numbers(rows.names[at], column), precision(column_type.dtype))
            # An encoder compares large integers exactly, so they stay objects.
            if isinstance(feature, NumericFeature) or not (abs(numbers) >= WHOLE_FLOATS).any():
                return numbers
        values = np.asarray(column, dtype=object)
        is_text = None in getattr(feature, "aliases", ())
        return values if is_text else np.where(pd.isna(values), np.nan, values)


@dataclass(frozen=True)
class FoldedLayout(Layout):
    """A layout that lets through only rows for which the fold is right."""

    fold: FoldedSteps = field(kw_only=True, compare=False, repr=False)
    depends_on_types = True

    @property
    def needs_frame(self) -> bool:
        """Whether an array of float64 cannot stand for a frame of numbers."""
        return self.named or any(each.dtype != FLOAT64 for each in self.fold.types)

    def check_types(self, rows: Rows) -> None:
        """Refuse rows to which the steps give another effect in the types that they have."""
        self.rows(rows.to_frame())

    def should_reload_for(self, sample: Rows) -> bool:
        """Whether the steps compute otherwise for the sample's types than they were folded for."""
        if self.fold.needs_all_labels:  # which a sample may lack
            return False
        return self.fold.other_modes(typed_rows(self, sample, "data")[1]) is not None

    def rows(self, X: Any, argument: str = "X") -> Rows:
        """Read several rows."""
        if isinstance(X, Rows):
            return X
        rows, types, cells = self.read(X, argument)
        if cells is not None:
            self.fold.require_same(rows, cells, types)
        return rows

    def row(self, row: Any) -> Rows:
        """Read one row. Where its values show no narrow NumPy type, they take the fold's types."""
        rows = super().row(row)
        if isinstance(row, pd.Series | Mapping):
            types = tuple(map(_type_of_value, rows.values(0), self.fold.types))
            if modes := self.fold.other_modes(types):
                cells = self.fold.inner_cells(rows, modes, types)
                self.fold.require_same(rows, cells, types)
        return rows

    def read(
        self, X: Any, argument: str = "X"
    ) -> tuple[Rows, tuple[ColumnType, ...], Cells | None]:
        """The rows, their types, and the estimator's cells if they call for another arithmetic."""
        if isinstance(X, Rows):
            return X, self.fold.types, None
        layout = Layout(**{each.name: getattr(self, each.name) for each in fields(Layout)})
        rows, types = typed_rows(layout, X, argument)
        modes = self.fold.other_modes(types)
        if modes is None:
            return rows, types, None
        marked = rows
        if types[0].container.is_sparse:
            matrix = X.tocsc().astype(np.float64)
            matrix.data += 0.0
            marked = replace(layout, absent=ABSENT).rows(matrix)
        return rows, types, self.fold.inner_cells(marked, modes, types)


@dataclass(frozen=True, eq=False, repr=False)
class FoldedModel(Model):
    """A Pipeline over its original columns."""

    layout: FoldedLayout

    @cached_property
    def is_dropped(self) -> Bools:
        """Per feature: whether nothing that derives from it reaches the final estimator."""
        flow = self.layout.fold.flow
        return ~flow.upstream(flow.stages[-1].inputs)[: flow.width]

    def sums_of(self, X: Any) -> Floats:
        """The Pipeline's own sums, for rows of any type."""
        rows, _, inner_cells = self.layout.read(X)
        if inner_cells is None:
            return super().sums_of(rows)
        next(self.encode_blocks(rows))  # it names a bad value
        return self.layout.fold.final.sums(inner_cells)

    def frame(self, columns: Sequence[Sequence[Any]]) -> pd.DataFrame:
        """A frame that the Pipeline accepts, with sparse columns where the fold assumes them."""
        frame = super().frame(columns)
        for at, column_type in enumerate(self.layout.fold.types):
            if isinstance(column_type.dtype, pd.SparseDtype):
                column = frame.iloc[:, at]
                frame.isetitem(at, column.astype(sparse_like(column.dtype, column_type)))
        return frame


def typed_rows(layout: Layout, X: Any, argument: str) -> tuple[Rows, tuple[ColumnType, ...]]:
    """The rows as scikit-learn would see them, and the type of each column."""
    rows = layout.rows(X, argument)
    polars = sys.modules.get("polars")
    if polars is not None and isinstance(X, polars.DataFrame):
        container = Container.POLARS
    elif isinstance(X, Rows) or as_frame(X) is not None:
        container = Container.PANDAS
    else:
        container = Container.ARRAY
        if hasattr(X, "tocsr"):
            container = Container.CSC if X.format == "csc" else Container.CSR
        dtype = plain_dtype(X.dtype) if hasattr(X, "dtype") else OBJECT
        return rows, (ColumnType(container, dtype),) * len(rows.names)
    return rows, tuple(ColumnType(container, plain_dtype(column.dtype)) for column in rows.columns)


def _type_of_value(value: Any, assumed: ColumnType) -> ColumnType:
    is_narrow = isinstance(value, np.number | np.bool_) and value.itemsize < 8
    return assumed._replace(dtype=sparse_like(value.dtype, assumed)) if is_narrow else assumed


def _other_arithmetic(actual: ColumnType, assumed: ColumnType) -> str:
    if actual.container.is_sparse:
        return (
            "the Pipeline's steps give this entry another effect in a sparse matrix than in a "
            "frame, and explanations hold for frames; pass the rows dense."
        )
    return (
        f"the Pipeline's steps give this value another effect as {actual.dtype} than as "
        f"{assumed.dtype}, for which the model was read; pass data= with rows of the same types "
        "as these, or convert them."
    )

"""The stage that applies a chain of operations to one column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.rows import WHOLE_FLOATS, numpy_type
from whyproof.readers.pipelines.column_types import (
    FLOAT64,
    OBJECT,
    ColumnType,
    Container,
    before_rounding,
    is_sparse,
    precision,
    sparse_like,
)
from whyproof.readers.pipelines.dataflow import Dataflow
from whyproof.readers.pipelines.formulas.crossings import crossings
from whyproof.readers.pipelines.formulas.operations import Operation, cast
from whyproof.readers.pipelines.stages import (
    ABSENT,
    FlatValues,
    Mode,
    Stage,
    UnreadableStep,
    everywhere,
    is_absent,
)


@dataclass(frozen=True, eq=False)
class Formula(Stage):
    """Operations one after the other. Its `crossings` hold although it is not quite monotone.

    The mode's constant holds for each operation the float type of its input and the type of its
    result. Integers are held as float64, and refused where their own arithmetic would differ.

    Attributes
    ----------
    keeps_dtype
        Whether the result is written back into the input, and so rounded to its type.
    takes_sparse
        Whether it computes alike on the stored entries of a sparse matrix, and leaves the others.
    lowest_sparse
        The least entry that it takes in a sparse matrix.
    """

    operations: Sequence[Operation]
    keeps_dtype: bool = False
    takes_sparse: bool = False
    lowest_sparse: float = -np.inf

    def mode_for(self, types: Sequence[ColumnType]) -> tuple[Mode, Sequence[ColumnType]]:
        container, own = types[0]
        is_nullable = not isinstance(own, np.dtype | pd.SparseDtype)
        is_arrow = isinstance(own, pd.ArrowDtype)
        are_objects = numpy_type(own).kind not in "fiub"
        dtype = given = FLOAT64 if are_objects else numpy_type(own)
        dtypes = []
        for operation in self._chain(given):
            if is_nullable and "N" in operation.unsure_for:
                raise _needs_float64(own, "treats its gaps otherwise than NaN")
            _refuse_unsure_arithmetic(operation, OBJECT if are_objects else dtype, container)
            if isinstance(operation.function, methodcaller):  # a cast
                are_objects = is_nullable = is_arrow = False
            if is_arrow and _is_unsure_in_arrow(operation, dtype):
                raise _needs_float64(own, "follows Arrow's arithmetic there, and not NumPy's")
            result = _result_dtype(operation, dtype)
            held = next(each for each in (dtype, result, FLOAT64) if each.kind == "f")
            dtypes.append((held, result))
            dtype = result
        floats = [held for held, result in dtypes if result.kind == "f" or given.kind == "f"]
        mode = Mode(floats[0] if floats else FLOAT64, is_sparse(types), tuple(dtypes))
        if is_nullable:  # pandas has no nullable float16
            ones = np.ones(1, np.float32 if dtype == np.float16 else dtype)
            dtype = pd.array(ones, f"{ones.dtype}[pyarrow]" if is_arrow else None).dtype
        return mode, [ColumnType(container, sparse_like(dtype, types[0]))]

    def apply(self, values: FlatValues, at: Longs, mode: Mode) -> FlatValues:
        results = self._run(values, mode)[0]
        return np.where(is_absent(values), ABSENT, results + 0.0) if mode.sparse else results

    def refuses(self, values: FlatValues, at: Longs, mode: Mode) -> Bools:
        refused = self._run(values, mode)[1]
        if mode.sparse:
            refused |= (values < self.lowest_sparse) | (not self.takes_sparse)
        return refused

    def own_cuts(self, width: int, mode: Mode) -> tuple[Floats, Longs]:
        return everywhere([np.nextafter(self.lowest_sparse, -np.inf)] * mode.sparse, width)

    def crossings(self, cuts: Floats, at: Longs, mode: Mode) -> tuple[Floats, Longs]:
        if mode.sparse and not self.takes_sparse:
            raise UnreadableStep("it gets a sparse matrix", "Make the steps before it dense")
        for operation, held, result in reversed(list(self.typed_chain(mode))):
            cuts = crossings(operation, np.append(cuts, _integer_ends(result)), held, result)
            cuts = before_rounding(cuts, held)
        return cuts, np.zeros(len(cuts), dtype=np.int64)

    def _chain(self, dtype: Any) -> list[Operation]:
        return [*self.operations, *([cast(dtype)] if self.keeps_dtype else [])]

    def typed_chain(self, mode: Mode) -> Iterator[tuple[Operation, Any, Any]]:
        """Each operation, the float type in which its input is held, and its result's type."""
        pairs = zip(self._chain(mode.dtype), mode.constant, strict=True)
        return ((operation, held, result) for operation, (held, result) in pairs)

    @np.errstate(all="ignore")
    def _run(self, values: Floats, mode: Mode) -> tuple[Floats, Bools]:
        refused = np.zeros(len(values), dtype=bool)
        for operation, held, result in self.typed_chain(mode):
            inputs = values.astype(held)
            refused |= operation.refuses(inputs.astype(np.float64))
            values = np.asarray(operation.function(inputs), dtype=np.float64)
            if ends := _integer_ends(result):
                refused |= (values <= ends[0]) | (values > ends[1])
        return values, refused


def add_formulas(flow: Dataflow, columns: Longs, formulas: Sequence[Formula]) -> Longs:
    """Apply to each column its formula, under the same name, and return the results."""
    pairs = zip(formulas, columns[:, None], strict=True)
    return np.array([flow.add_named(*pair)[0] for pair in pairs], dtype=np.int64)


@np.errstate(all="ignore")
def _result_dtype(operation: Operation, dtype: Any) -> Any:
    try:
        return operation.function(np.ones(1, dtype)).dtype
    except (TypeError, ValueError, OverflowError) as error:
        raise _needs_float64(dtype, f"fails on it ({error})") from None


def _integer_ends(dtype: Any) -> list[float]:
    """Cuts outside which integers may wrap around, or are not those that float64 computes."""
    if dtype.kind not in "iu":
        return []
    limits = np.iinfo(dtype)
    return [max(limits.min or -1, -WHOLE_FLOATS), min(limits.max, WHOLE_FLOATS - 1)]


def _is_unsure_in_arrow(operation: Operation, dtype: Any) -> bool:
    """Arrow also widens narrow numbers where NumPy does not, as when they meet a constant."""
    if dtype.kind in "iu":
        return dtype.itemsize < 4 or "A" in operation.unsure_for or "a" in operation.unsure_for
    return precision(dtype) != FLOAT64 or "A" in operation.unsure_for


def _refuse_unsure_arithmetic(operation: Operation, dtype: Any, container: Container) -> None:
    if container is Container.POLARS and "P" in operation.unsure_for:
        raise UnsupportedModel(
            "a function in the Pipeline compares a column of Polars, in which NaN is the largest "
            "number and a null stays one; begin the function with .to_numpy(), or pass pandas."
        )
    kind = dtype.kind if dtype.kind in "fO" else "i"
    is_narrow = dtype.itemsize < (4 if kind == "i" else 8)
    is_unsure = kind in operation.unsure_for and (is_narrow or kind == "O")
    if is_unsure or (is_narrow and container is Container.POLARS):
        raise _needs_float64(dtype, "computes on it in a way that depends on the other data")


def _needs_float64(dtype: Any, problem: str) -> UnsupportedModel:
    return UnsupportedModel(
        f"a column reaches a function in the Pipeline as {dtype}, and the function {problem}; "
        "convert such columns with .astype('float64')."
    )

"""From a Pipeline's steps and its final estimator to one model of the original columns."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.model.model import Model
from whyproof.model.restating import restate
from whyproof.model.rows import Column, Layout, numpy_type
from whyproof.readers.library import without_warnings
from whyproof.readers.linear.folding import WeightedInput, fold_terms
from whyproof.readers.pipelines.column_types import (
    FLOAT64,
    ColumnType,
    Container,
    precision,
    sparse_like,
)
from whyproof.readers.pipelines.dataflow import Dataflow
from whyproof.readers.pipelines.estimator_input import EstimatorInput
from whyproof.readers.pipelines.folded_model import (
    FoldedLayout,
    FoldedModel,
    FoldedSteps,
    typed_rows,
)
from whyproof.readers.pipelines.formulas.formula_stages import Formula
from whyproof.readers.pipelines.input_layout import input_layout
from whyproof.readers.pipelines.label_stages import Impute
from whyproof.readers.pipelines.number_stages import Validate, Weight
from whyproof.readers.pipelines.raw_cells import RawColumn, cut_columns
from whyproof.readers.pipelines.stages import Mode
from whyproof.readers.pipelines.transformers import trace
from whyproof.readers.registry import library_of, read_final
from whyproof.readers.sklearn.wrappers import Unwrapped


@np.errstate(all="ignore")
def fold(parts: Unwrapped, missing: float | None, data: Any) -> Model:
    """The model of the original columns."""
    layout = input_layout([*(step for _, step in parts.steps), parts.final])
    flow, outputs = Dataflow(len(layout.names)), np.arange(len(layout.names))
    flow.names.update(enumerate(layout.names if layout.named else ()))
    for name, step in parts.steps:
        outputs = trace(flow, step, name, outputs)
    inner = read_final(parts, missing, _data_for_estimator(parts, layout, data))
    if len(outputs) != len(inner.features):
        raise UnsupportedModel(
            f"the Pipeline's steps give {len(outputs)} columns, but its {inner.kind} takes "
            f"{len(inner.features)}; fit the Pipeline as a whole."
        )
    library = library_of(parts.final)
    nonzero = library.sparse_nonzero(parts.final, len(outputs))
    final = EstimatorInput if inner.terms is None else WeightedInput
    flow.add(final(inner, library, nonzero), outputs)

    columns, types = _raw_columns(flow, layout, data)
    modes = flow.modes(types)
    features, maps = cut_columns(flow, modes, columns)
    if inner.terms is None:
        origins, joint = flow.origins()[outputs], inner.joint_trees
        graphs = partial(restate, inner, features, origins, maps)
        stored = graphs() if joint is None else joint.restated(origins, maps, graphs)
        fields: dict[str, Any] = {"stored": stored, "decision": inner.decision}
    else:
        features, fields = fold_terms(inner, flow, modes, features, maps)
    takes_missing = all(each.accepts_missing or each.is_ignored for each in features)
    absent = _absent(flow, inner, modes[-1]) if takes_missing else 0.0
    steps = FoldedSteps(flow, types, modes, features, inner, library.needs_all_labels(parts.final))
    layout = FoldedLayout(
        layout.names, layout.named, absent, offset_rule=inner.layout.offset_rule, fold=steps
    )
    kind = f"Pipeline with {inner.kind}"
    return FoldedModel(
        features, layout, classes=inner.classes, kind=kind, notes=inner.notes, **fields
    )


def _data_for_estimator(parts: Unwrapped, layout: Layout, data: Any) -> Any:
    """`data` as the estimator takes it, where it may hold labels that the estimator has lost."""
    if data is None:
        return None
    needs_all = library_of(parts.final).needs_all_labels(parts.final)
    is_frame = isinstance(data, pd.DataFrame)
    if not needs_all and not (is_frame and any(kind == "category" for kind in data.dtypes)):
        return None
    rows = layout.rows(data, "data")
    table = (rows if needs_all else rows.take(slice(1))).to_frame()  # a copy
    with without_warnings():
        for name, step in parts.steps:
            try:
                table = step.transform(table)
            except (ValueError, TypeError) as error:
                raise WhyproofError(f"the Pipeline's step {name!r} refuses data: {error}") from None
    return table if needs_all or isinstance(table, pd.DataFrame) else None


def _absent(flow: Dataflow, inner: Model, final_mode: Mode) -> float:
    """What an absent entry of a raw sparse matrix stands for, in a frame with the same effect."""
    if inner.layout.absent == 0 or inner.layout.coded or final_mode.sparse:
        return 0.0
    stays_sparse = flow.modes([ColumnType(Container.CSR, FLOAT64)] * flow.width)[-1].sparse
    return inner.layout.absent if stays_sparse else 0.0


def _raw_columns(
    flow: Dataflow, layout: Layout, data: Any
) -> tuple[list[RawColumn], tuple[ColumnType, ...]]:
    """The columns, and the float types that make the steps compute as they do for `data`."""
    if data is None:
        return [RawColumn(name) for name in layout.names], _in_frame([FLOAT64] * flow.width)
    rows, types = typed_rows(layout, data, "data")
    dtypes = _float_types(flow, types)
    wanted = flow.modes(_in_frame(each.dtype for each in types))
    is_alike = wanted == flow.modes(_in_frame(dtypes))
    columns = []
    for at, (_, own) in enumerate(types):
        is_text = own.kind == "O" and _starts_with_text(rows.columns[at])
        usual = own if is_alike else None
        columns.append(RawColumn(layout.names[at], dtypes[at], usual, is_text, rows.columns[at]))
    sparse = _in_frame(map(sparse_like, dtypes, types))
    needs_sparse = not is_alike and wanted == flow.modes(sparse)
    return columns, sparse if needs_sparse else _in_frame(dtypes)


def _in_frame(dtypes: Iterable[Any]) -> tuple[ColumnType, ...]:
    return tuple(ColumnType(Container.PANDAS, dtype) for dtype in dtypes)


def _float_types(flow: Dataflow, types: Sequence[ColumnType]) -> list[Any]:
    """float64, except for narrow columns with which some step computes in a narrow float."""
    inputs, halved = [np.empty(0, dtype=np.int64)], [np.empty(0, dtype=np.int64)]
    for placed, mode in zip(flow.stages, flow.modes(types), strict=True):
        rounds = isinstance(placed.stage, Validate | Weight | Impute | Formula)
        if rounds and precision(mode.dtype) != FLOAT64:
            inputs.append(placed.inputs)
            halved += [placed.inputs] * (precision(mode.dtype) == np.float16)
    is_narrow, is_halved = (flow.upstream(np.concatenate(each)) for each in (inputs, halved))
    return [
        _narrow_float(own, is_halved[at]) if is_narrow[at] else FLOAT64
        for at, (_, own) in enumerate(types)
    ]


def _narrow_float(dtype: Any, is_halved: bool) -> Any:
    if is_halved and numpy_type(dtype).itemsize == 1:  # NumPy's functions make float16 of bytes
        return np.dtype(np.float16)
    is_small_integer = dtype.kind in "iub" and numpy_type(dtype).itemsize < 4
    return np.dtype(np.float32) if is_small_integer else precision(dtype)


def _starts_with_text(column: Column) -> bool:
    present = np.flatnonzero(~pd.isna(column))
    return len(present) > 0 and isinstance(column[present[0]], str)

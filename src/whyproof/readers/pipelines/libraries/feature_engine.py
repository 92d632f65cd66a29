"""feature-engine's steps on single columns. Each changes its `variables_` and passes on others."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Longs
from whyproof.model.floats import FLOAT64_MAX
from whyproof.readers.library import copy_with
from whyproof.readers.pipelines.column_types import FLOAT64, ColumnType, Container, before_rounding
from whyproof.readers.pipelines.dataflow import Dataflow
from whyproof.readers.pipelines.formulas.formula_stages import Formula
from whyproof.readers.pipelines.formulas.operations import (
    TINY,
    UNARY,
    Operation,
    cast,
    clipping,
    with_constant,
)
from whyproof.readers.pipelines.formulas.power import box_cox, yeo_johnson
from whyproof.readers.pipelines.label_stages import Impute, IndicateMissing, RefuseMissing, is_real
from whyproof.readers.pipelines.number_stages import ToFrame
from whyproof.readers.pipelines.stages import Mode, UnreadableStep
from whyproof.readers.pipelines.tabulated_stages import LostLabels
from whyproof.readers.pipelines.tabulation import Cases, Intervals, Labels, tabulate

#: The step's input or output columns by name, in order.
Table = dict[Hashable, int]

_DROPS_ROWS = "it drops rows, so some get no prediction", "Drop them before the Pipeline"
_COMBINES = (
    "an output depends on several columns",
    "Compute that before the Pipeline, and pass it as a column",
)
_WHY_NOT = {
    "DropMissingData": _DROPS_ROWS,
    "OutlierTrimmer": _DROPS_ROWS,
    "MathFeatures": _COMBINES,
    "RelativeFeatures": _COMBINES,
    "RandomSampleImputer": ("it fills gaps at random", "Use an imputer with fixed values"),
    "StringSimilarityEncoder": (
        "unknown labels differ from each other",
        "Use an encoder that keeps a table of labels, such as OneHotEncoder",
    ),
}


def input_names(step: Any, kind: str) -> Sequence[Hashable] | None:
    """The training columns. Those of an array are named x0, x1 and so on."""
    return getattr(step, "feature_names_in_", None)


def read(flow: Dataflow, step: Any, kind: str, columns: Longs) -> Longs:
    """Add the step's stages. It makes a pandas frame of whatever it gets."""
    is_selector = type(step).transform.__module__ == "feature_engine.selection.base_selector"
    if kind not in _READERS and not is_selector:
        unknown = "it is not a step that whyproof can fold into the columns", None
        raise UnreadableStep(*_WHY_NOT.get(kind, unknown))
    columns = flow.add(ToFrame(Container.PANDAS), columns)
    table = dict(zip(step.feature_names_in_, columns.tolist(), strict=True))
    table = _READERS.get(kind, _selector)(flow, step, kind, table)
    outputs = flow.add(ToFrame(Container.PANDAS), np.array([*table.values()], dtype=np.int64))
    flow.names.update(zip(outputs.tolist(), table, strict=True))
    return outputs


def _selector(flow: Dataflow, step: Any, kind: str, table: Table) -> Table:
    return {name: column for name, column in table.items() if name not in step.features_to_drop_}


def _matched_variables(flow: Dataflow, step: Any, kind: str, table: Table) -> Table:
    if step.match_dtypes:
        raise UnreadableStep("it converts the columns' types", "Set match_dtypes=False")
    if step.missing_values == "raise":
        flow.add(RefuseMissing(pd.NA, sparse=False), np.array([*table.values()]))
    return table


def _wrapper(flow: Dataflow, step: Any, kind: str, table: Table) -> Table:
    from whyproof.readers.pipelines.transformers import trace

    if hasattr(step, "features_to_drop_"):
        return _selector(flow, step, kind, table)
    inner, inputs = step.transformer_, np.array([table[name] for name in step.variables_])
    outputs = trace(flow, inner, f"transformer of {kind}", inputs).tolist()
    if type(inner).__name__ != "OneHotEncoder":
        return table | dict(zip(step.variables_, outputs, strict=True))
    others = {name: column for name, column in table.items() if name not in step.variables_}
    return others | dict(zip(inner.get_feature_names_out(step.variables_), outputs, strict=True))


def _tabulated(flow: Dataflow, step: Any, table: Table, cases: dict[Hashable, Cases]) -> Table:
    transform = copy_with(step, _sklearn_output_config={"transform": "default"}).transform
    outputs = tabulate(flow, transform, list(table), np.array([*table.values()]), cases)
    return {flow.names[column]: column for column in outputs.tolist()}


def _encoder(flow: Dataflow, step: Any, kind: str, table: Table) -> Table:
    known = step.category_dict_ if kind == "MatchCategories" else step.encoder_dict_
    cases: dict[Hashable, Cases] = {}
    for name in step.variables_:
        labels = list(known[name])
        cases[name] = Labels(labels, _lost_labels(step, kind, len(labels)))
    return _tabulated(flow, step, table, cases)


def _lost_labels(step: Any, kind: str, kept: int) -> LostLabels:
    if kind != "OneHotEncoder":
        return LostLabels.POSSIBLE if kind == "RareLabelEncoder" else LostLabels.NONE
    if (step.drop_last and not step.top_categories) or (step.drop_last_binary and kept == 1):
        return LostLabels.CERTAIN
    return LostLabels.POSSIBLE if kept == step.top_categories else LostLabels.NONE


def _discretiser(flow: Dataflow, step: Any, kind: str, table: Table) -> Table:
    cases = {name: _bins(step.binner_dict_[name]) for name in step.variables_}
    return _tabulated(flow, step, table, cases)


def _bins(binner: Any) -> Cases:
    """An edge ends a bin, and the first one also begins one. A tree rounds to float32 first."""
    if hasattr(binner, "best_estimator_"):
        tree = binner.best_estimator_.tree_
        cuts = np.append(tree.threshold[tree.children_left >= 0], [-np.inf, FLOAT64_MAX])
        return Intervals(before_rounding(cuts, np.dtype(np.float32)))
    edges = np.array(binner, dtype=np.float64)
    inside = edges[np.isfinite(edges)]
    return Intervals(np.append(edges, np.nextafter(edges[0], -np.inf)), next(iter(inside), 0.0))


class _FillGaps(Impute):
    """pandas's `fillna`, which drops the fraction of a fill in a column of Arrow's integers."""

    def mode_for(self, types: Sequence[ColumnType]) -> tuple[Mode, Sequence[ColumnType]]:
        dtype, [fill] = types[0].dtype, self.fills
        if isinstance(dtype, pd.ArrowDtype) and dtype.kind in "iu" and is_real(fill) and fill % 1:
            raise UnsupportedModel(
                f"an imputer in the Pipeline fills a column of {dtype} with {fill}, which that "
                "type cannot hold; convert such columns with .astype('float64')."
            )
        return super().mode_for(types)


def _imputer(flow: Dataflow, step: Any, kind: str, table: Table) -> Table:
    for name, fill in step.imputer_dict_.items():
        is_number = is_real(fill) and not isinstance(fill, bool | np.bool_)
        fills = np.array([fill], dtype=np.float64 if is_number else object)
        table[name] = flow.add(_FillGaps(pd.NA, fills), np.array([table[name]])).item()
    return table


def _missing_indicator(flow: Dataflow, step: Any, kind: str, table: Table) -> Table:
    inputs = np.array([table[name] for name in step.variables_], dtype=np.int64)
    flags = flow.add(IndicateMissing(pd.NA, sparse=False), inputs).tolist()
    return table | {f"{name}_na": flag for name, flag in zip(step.variables_, flags, strict=True)}


def _computed(flow: Dataflow, column: int, operations: Sequence[Operation]) -> int:
    return flow.add(Formula(operations), np.array([column])).item()


def _capper(flow: Dataflow, step: Any, kind: str, table: Table) -> Table:
    flags = {}
    for name in step.variables_:
        low, high = step.left_tail_caps_.get(name), step.right_tail_caps_.get(name)
        for side, beyond, cap in (("left", np.less, low), ("right", np.greater, high)):
            if getattr(step, "add_indicators", False) and cap is not None:
                test = [with_constant(beyond, float(cap)), cast(FLOAT64)]
                flags[f"{name}_{side}"] = _computed(flow, table[name], test)
        first, *others = clipping(low, high)[::-1]  # the step caps the right tail first
        first = first.for_finite_numbers() if step.missing_values == "raise" else first
        table[name] = _computed(flow, table[name], [first, *others])
    return table | flags


def _transformer(flow: Dataflow, step: Any, kind: str, table: Table) -> Table:
    for name in step.variables_:
        first, *others = _FORMULAS[kind](step, name)
        table[name] = _computed(flow, table[name], [first.for_finite_numbers(), *others])
    return table


def _logarithm(step: Any, name: Hashable) -> list[Operation]:
    shift = getattr(step, "C_", 0)
    shift = shift[name] if isinstance(shift, dict) else shift
    logarithm = UNARY[np.log if step.base == "e" else np.log10]._replace(lowest=TINY)
    return [cast(FLOAT64), with_constant(np.add, float(shift)), logarithm]


def _in_float64(*operations: Operation) -> list[Operation]:
    """For a step that does not widen narrow columns itself, and may or may not keep their type."""
    return [cast(FLOAT64)._replace(unsure_for="fi"), *operations]


def _shifted_and_scaled(shift: Any, scale: Any) -> list[Operation]:
    return [with_constant(np.subtract, float(shift)), with_constant(np.divide, float(scale))]


_FORMULAS: dict[str, Callable[[Any, Hashable], list[Operation]]] = {
    "LogTransformer": _logarithm,
    "LogCpTransformer": _logarithm,
    "PowerTransformer": lambda step, _: [cast(FLOAT64), with_constant(operator.pow, step.exp)],
    "ReciprocalTransformer": lambda *_: [cast(FLOAT64), with_constant(np.divide, 1, True)],
    "ArcsinTransformer": lambda *_: _in_float64(
        UNARY[np.sqrt]._replace(lowest=0, highest=1), UNARY[np.arcsin]
    ),
    "ArcSinhTransformer": lambda step, _: [
        *(cast(FLOAT64), *_shifted_and_scaled(step.loc, step.scale), UNARY[np.arcsinh])
    ],
    "BoxCoxTransformer": lambda step, name: _in_float64(*box_cox(step.lambda_dict_[name])),
    "YeoJohnsonTransformer": lambda step, name: _in_float64(*yeo_johnson(step.lambda_dict_[name])),
    "MeanNormalizationScaler": lambda step, name: _in_float64(
        *_shifted_and_scaled(step.mean_[name], step.range_[name])
    ),
}

_READERS: dict[str, Callable[[Dataflow, Any, str, Table], Table]] = {
    kind: reader
    for reader, kinds in (
        (_encoder, "CountFrequencyEncoder DecisionTreeEncoder MeanEncoder OneHotEncoder"),
        (_encoder, "OrdinalEncoder RareLabelEncoder WoEEncoder MatchCategories"),
        (_discretiser, "ArbitraryDiscretiser DecisionTreeDiscretiser EqualFrequencyDiscretiser"),
        (_discretiser, "EqualWidthDiscretiser GeometricWidthDiscretiser"),
        (_imputer, "ArbitraryNumberImputer CategoricalImputer EndTailImputer MeanMedianImputer"),
        (_missing_indicator, "AddMissingIndicator"),
        (_capper, "ArbitraryOutlierCapper Winsorizer"),
        (_transformer, " ".join(_FORMULAS)),
        (_matched_variables, "MatchVariables"),
        (_wrapper, "SklearnTransformerWrapper"),
    )
    for kind in kinds.split()
}

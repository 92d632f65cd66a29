"""Fitted scikit-learn transformers as stages of a dataflow. `_READERS` lists them."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Longs
from whyproof.readers.library import without_warnings
from whyproof.readers.pipelines.column_types import Container
from whyproof.readers.pipelines.dataflow import Dataflow
from whyproof.readers.pipelines.formulas.formula_stages import Formula, add_formulas
from whyproof.readers.pipelines.formulas.power import box_cox, yeo_johnson
from whyproof.readers.pipelines.formulas.quantiles import quantile_operations
from whyproof.readers.pipelines.formulas.tracing import trace_function
from whyproof.readers.pipelines.label_stages import (
    CodeTable,
    Impute,
    IndicateMissing,
    Lookup,
    OneHot,
    RefuseMissing,
)
from whyproof.readers.pipelines.libraries import library_step
from whyproof.readers.pipelines.number_stages import (
    Bin,
    Binarize,
    Clip,
    Join,
    Rescale,
    ToFrame,
    Validate,
    Weight,
)
from whyproof.readers.pipelines.stages import UnreadableStep
from whyproof.readers.sklearn.wrappers import (
    is_skipped,
    require_fitted,
    sklearn_name,
    transformers_of,
)

_FLOATS = (np.float64, np.float32, np.float16)
_NO_COLUMNS = np.empty(0, dtype=np.int64)
_FRAMES = {"pandas": Container.PANDAS, "polars": Container.POLARS}

#: From a dataflow, a fitted step, its name for messages and its input columns, to its outputs.
StepReader = Callable[[Dataflow, Any, str, Longs], Longs]


def trace(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    """Add a fitted step to the dataflow, and return its output columns."""
    if is_skipped(step):
        return columns
    kind, first_stage = sklearn_name(step), len(flow.stages)
    description = f"{name!r} ({type(step).__name__})"
    try:
        outputs = _read_step(flow, step, kind, name, columns)
    except UnreadableStep as error:
        raise error.refusal(description) from None
    except (AttributeError, LookupError) as error:
        reason = f"it is stored in an unknown way ({error})"
        raise UnreadableStep(reason, "Update whyproof").refusal(description) from error
    flow.credit(first_stage, description)
    frame = None if kind in ("Pipeline", "FrozenEstimator") else _frame_of(step)
    if frame:
        outputs = flow.add_named(ToFrame(frame), outputs)
        with suppress(AttributeError, ValueError):  # not every step can name its outputs
            flow.names.update(zip(outputs.tolist(), step.get_feature_names_out(), strict=True))
    return outputs


def _read_step(flow: Dataflow, step: Any, kind: str | None, name: str, columns: Longs) -> Longs:
    if kind in _READERS:
        if kind not in ("Pipeline", "FrozenEstimator", "FeatureUnion", "FunctionTransformer"):
            require_fitted(step, f"the Pipeline's step {name!r}")
        _require_width(getattr(step, "n_features_in_", len(columns)), columns)
        return _READERS[kind](flow, step, name, columns)
    if (foreign := library_step(step)) is None:
        raise UnreadableStep("it is not a step that whyproof can fold into the columns")
    if (names := foreign.input_names()) is None:
        raise WhyproofError(f"the Pipeline's step {name!r} is not fitted; call fit first.")
    _require_width(len(names), columns)
    return foreign.read(flow, columns)


def _require_width(width: int, columns: Longs) -> None:
    if width != len(columns):
        reason = f"it takes {width} columns and is given {len(columns)}"
        raise UnreadableStep(reason, "Fit the Pipeline as a whole")


def _frame_of(step: Any) -> Container | None:
    from sklearn import get_config

    if not hasattr(step, "set_output"):
        return None
    chosen = getattr(step, "_sklearn_output_config", {})
    return _FRAMES.get(chosen.get("transform", get_config()["transform_output"]))


def _pipeline(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    for inner_name, inner in transformers_of(step, with_last=True):
        columns = trace(flow, inner, f"{name}__{inner_name}", columns)
    return columns


def _frozen(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    return trace(flow, step.estimator, name, columns)


def _column_transformer(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    chosen = step._transformer_to_input_indices
    branches = [(key, each, columns[chosen[key]]) for key, each, _ in step.transformers_]
    return _joined(flow, step, name, branches, bool(step.sparse_output_))


def _feature_union(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    branches = [(key, each, columns) for key, each in step.transformer_list]
    return _joined(flow, step, name, branches, None)


def _joined(
    flow: Dataflow, step: Any, name: str, branches: list[Any], sparse: bool | None
) -> Longs:
    tables = []
    branches = [each for each in branches if each[1] != "drop" and len(each[2])]
    uses = np.bincount(np.concatenate([_NO_COLUMNS, *(inputs for _, _, inputs in branches)]))
    for key, branch, inputs in branches:
        if (uses[inputs] > 1).any() and _works_in_place(branch):
            reason = f"{key!r} has copy=False, and may overwrite what another branch reads"
            raise UnreadableStep(reason, "Set copy=True")
        outputs = trace(flow, branch, f"{name}__{key}", inputs)
        if (weight := (step.transformer_weights or {}).get(key)) is not None:
            if np.ndim(weight):
                raise UnreadableStep(f"the weight of {key!r} is not one number")
            # One stage for each, because the columns of a frame may differ in precision.
            stage = Weight(np.multiply, np.array([weight]), rounds_operands=True, weight=weight)
            outputs = np.array([flow.add(stage, column)[0] for column in outputs[:, None]])
        if len(outputs):
            tables.append(outputs)
    join = Join([len(table) for table in tables], sparse, _frame_of(step))
    return flow.add(join, np.concatenate([_NO_COLUMNS, *tables]))


def _works_in_place(step: Any) -> bool:
    """Whether a step may write to its input. That depends on how the rows lie in memory."""
    kind = sklearn_name(step)
    if kind == "Pipeline":
        steps = [each for _, each in transformers_of(step, with_last=True)]
        copying = (at for at, each in enumerate(steps) if getattr(each, "copy", None) is True)
        return any(map(_works_in_place, steps[: next(copying, None)]))
    if kind in ("ColumnTransformer", "FeatureUnion"):
        branches = getattr(step, "transformers_", None) or getattr(step, "transformer_list", ())
        return any(_works_in_place(branch[1]) for branch in branches)
    return getattr(step, "copy", None) is False


def _function(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    if step.validate:
        columns = flow.add(Validate("numeric", allow_nan=False), columns)
    if step.func is None:
        return columns
    traced = trace_function(step.func, step.kw_args or {})
    if traced.is_array:
        columns = flow.add(Join([len(columns)], sparse=False), columns)
    if not traced.operations:
        return columns
    # SciPy hands NumPy's own functions the stored entries, but has its own rules for operators.
    formula = Formula(traced.operations, takes_sparse=isinstance(step.func, np.ufunc))
    return add_formulas(flow, columns, [formula] * len(columns))


def _power_transformer(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    operations = box_cox if step.method == "box-cox" else yeo_johnson
    formulas = [Formula(operations(each), keeps_dtype=True) for each in step.lambdas_]
    columns = add_formulas(flow, _scaled(flow, columns, []), formulas)
    return _standard_scaler(flow, step._scaler, name, columns) if step.standardize else columns


def _quantile_transformer(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    columns = flow.add(Validate(_FLOATS, allow_nan=True, sparse_as=Container.CSC), columns)
    chains = (quantile_operations(step, column) for column in range(len(columns)))
    lowest = -np.inf if step.ignore_implicit_zeros else 0.0
    formulas = [
        Formula(each, keeps_dtype=True, takes_sparse=True, lowest_sparse=lowest) for each in chains
    ]
    return add_formulas(flow, columns, formulas)


def _selector(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    from sklearn.utils import get_tags

    takes_all = get_tags(step).input_tags.allow_nan
    admitted = flow.add(Validate(None, takes_all, Container.CSR, takes_all), columns)
    keeps_frame = _frame_of(step) is Container.PANDAS
    return (columns if keeps_frame else admitted)[step.get_support()]


def _scaled(flow: Dataflow, columns: Longs, terms: list[Any], is_standard: bool = False) -> Longs:
    """Apply each (operation, operands) in `terms`. `StandardScaler` has two ways of its own."""
    rounds_operands = is_standard and _standard_scaler_rounds_operands()
    sparse_as = Container.CSR if is_standard else None
    columns = flow.add(Validate(_FLOATS, allow_nan=True, sparse_as=sparse_as), columns)
    for operation, operands in terms:
        if operands is not None:
            columns = flow.add(Rescale(operation, np.array(operands), rounds_operands), columns)
    return columns


def _standard_scaler(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    terms = [(np.subtract, step.mean_ if step.with_mean else None), (np.divide, step.scale_)]
    return _scaled(flow, columns, terms, is_standard=True)


@cache
def _standard_scaler_rounds_operands() -> bool:
    """Whether this scikit-learn casts the mean to the type of the input before subtracting."""
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler(with_std=False).set_output(transform="default").fit([[0.1]])
    return bool(scaler.transform(np.array([[0.1]], dtype=np.float32))[0, 0] == 0)


def _robust_scaler(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    return _scaled(flow, columns, [(np.subtract, step.center_), (np.divide, step.scale_)])


def _min_max_scaler(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    columns = _scaled(flow, columns, [(np.multiply, step.scale_), (np.add, step.min_)])
    return flow.add(Clip(*step.feature_range), columns) if step.clip else columns


def _max_abs_scaler(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    columns = _scaled(flow, columns, [(np.divide, step.scale_)])
    return flow.add(Clip(-1.0, 1.0), columns) if getattr(step, "clip", False) else columns


def _binarizer(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    columns = flow.add(Validate("numeric", allow_nan=False), columns)
    return flow.add(Binarize(step.threshold), columns)


def _discretizer(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    from scipy import sparse

    dtype = (np.float64, np.float32) if step.dtype is None else step.dtype
    columns = flow.add(Validate(dtype, allow_nan=False), columns)
    edges = [np.array(each[1:-1], dtype=np.float64) for each in step.bin_edges_]
    columns = flow.add(Bin(edges), columns)
    if step.encode == "ordinal":
        return columns
    bins = np.concatenate([np.arange(count) for count in step.n_bins_])
    table = sparse.csc_array((np.ones(len(bins)), bins, np.arange(len(bins) + 1)))
    return flow.add(OneHot(table, None, step.encode == "onehot"), columns.repeat(step.n_bins_))


def _imputer(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    marker, fitted = step.missing_values, step._fit_dtype
    dtype: Any = None if step.strategy in ("most_frequent", "constant") else _FLOATS
    allow_nan = marker is not None and pd.isna(marker)
    dtype = object if fitted.kind == "O" else dtype
    columns = flow.add(Validate(dtype, allow_nan, Container.CSC), columns)
    kept = ~pd.isna(step.statistics_) | bool(step.keep_empty_features)
    fills = step.statistics_[kept].astype(getattr(step, "_fill_dtype", step.statistics_.dtype))
    filled = flow.add(Impute(marker, fills), columns[kept])
    if not step.add_indicator:
        return filled
    flags = flow.add(IndicateMissing(marker, sparse=None), columns[step.indicator_.features_])
    widths = [len(table) for table in (filled, flags) if len(table)]
    return flow.add(Join(widths, None, sparse_as=Container.CSC), np.concatenate([filled, flags]))


def _indicator(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    marker = step.missing_values
    columns = flow.add(Validate(None, allow_nan=marker is not None and pd.isna(marker)), columns)
    if step.features == "missing-only" and step.error_on_new:
        flow.add(RefuseMissing(marker, sparse=False), np.delete(columns, step.features_))
    sparse = None if step.sparse == "auto" else bool(step.sparse)
    return flow.add(IndicateMissing(marker, sparse), columns[step.features_])


def _encoder(flow: Dataflow, step: Any, name: str, columns: Longs) -> Longs:
    accepts_unknown = getattr(step, "handle_unknown", "ignore") != "error"
    categories = [_labels(each) for each in step.categories_]
    wants_objects = [each.dtype == object for each in step.categories_]
    codes = flow.add(Lookup(categories, accepts_unknown, wants_objects), columns)
    table = _encoding_table(step, categories, accepts_unknown)
    if sklearn_name(step) == "OneHotEncoder":
        one_hot = OneHot(table.tocsc(), np.dtype(step.dtype), step.sparse_output)
        return flow.add(one_hot, codes.repeat(step._n_features_outs))
    return flow.add(CodeTable(table), codes.repeat(table.shape[1] // len(codes)))


def _labels(categories: Any) -> list[Any]:
    if categories.dtype.kind not in "mM":
        return categories.tolist()
    return [np.nan if label is pd.NaT else label for label in pd.Index(categories)]


def _encoding_table(step: Any, categories: Sequence[list[Any]], accepts_unknown: bool) -> Any:
    """The encoder's own output for each position among the categories, then for an unknown value.

    Asking the encoder covers every rule for dropped, infrequent, missing and unknown categories.
    """
    rows = max(map(len, categories)) + 1
    samples = np.empty((rows, len(categories)), dtype=object)
    for column, labels in enumerate(categories):
        filler = object() if accepts_unknown else labels[0]
        samples[:, column] = np.fromiter(labels + [filler] * (rows - len(labels)), dtype=object)
    encoder = copy.copy(step)
    vars(encoder).pop("feature_names_in_", None)
    encoder._sklearn_output_config = {"transform": "default"}
    encoder.categories_ = [np.fromiter(labels, dtype=object) for labels in categories]
    if sklearn_name(step) == "OneHotEncoder":
        encoder.sparse_output, encoder.dtype = True, np.float64
    with without_warnings():
        return encoder.transform(samples)


_READERS: dict[str | None, StepReader] = {
    "Pipeline": _pipeline,
    "FrozenEstimator": _frozen,
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _feature_union,
    "FunctionTransformer": _function,
    "PowerTransformer": _power_transformer,
    "QuantileTransformer": _quantile_transformer,
    "selector": _selector,
    "StandardScaler": _standard_scaler,
    "RobustScaler": _robust_scaler,
    "MinMaxScaler": _min_max_scaler,
    "MaxAbsScaler": _max_abs_scaler,
    "Binarizer": _binarizer,
    "KBinsDiscretizer": _discretizer,
    "SimpleImputer": _imputer,
    "MissingIndicator": _indicator,
    "OneHotEncoder": _encoder,
    "OrdinalEncoder": _encoder,
    "TargetEncoder": _encoder,
}

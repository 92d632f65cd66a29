"""The encoders of category_encoders that give each label of one column some numbers."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import pandas as pd

from whyproof.model.arrays import Longs
from whyproof.readers.library import copy_with
from whyproof.readers.pipelines.column_types import Container
from whyproof.readers.pipelines.dataflow import Dataflow
from whyproof.readers.pipelines.number_stages import Join, ToFrame
from whyproof.readers.pipelines.stages import UnreadableStep
from whyproof.readers.pipelines.tabulation import Labels, tabulate

#: These keep a table by label. All others number the labels first, with an ordinal encoder.
_BY_LABEL = ("CatBoostEncoder", "LeaveOneOutEncoder")
_BY_NUMBER = (
    *("BackwardDifferenceEncoder", "BaseNEncoder", "BinaryEncoder", "CountEncoder"),
    *("CountTargetEncoder", "GLMMEncoder", "GrayEncoder", "HelmertEncoder", "JamesSteinEncoder"),
    *("MEstimateEncoder", "OneHotEncoder", "OrdinalEncoder", "PolynomialEncoder"),
    *("QuantileEncoder", "RankHotEncoder", "SumEncoder", "TargetEncoder", "WOEEncoder"),
)
_WHY_NOT = {
    "HashingEncoder": "its columns share their outputs, and unknown labels differ from each other",
    "MultiHotEncoder": "it splits each text into items, so unknown texts differ from each other",
}
_REMEDY = "Use an encoder that keeps a table of labels, such as OneHotEncoder or TargetEncoder"


def input_names(step: Any, kind: str) -> Sequence[Hashable] | None:
    """The training columns. Those of an array are named by their positions."""
    return getattr(_plain_encoder(step, kind), "feature_names_in_", None)


def read(flow: Dataflow, step: Any, kind: str, columns: Longs) -> Longs:
    """Tabulate the encoded columns, and pass on the others."""
    if kind == "NestedCVWrapper":  # which differs from its encoder only while it is fitted
        return read(flow, step.feature_encoder, type(step.feature_encoder).__name__, columns)
    encoder = _plain_encoder(step, kind)
    _require_table_of_labels(encoder)
    cases = {name: _labels(encoder, name) for name in encoder.cols}
    transform = copy_with(step, _sklearn_output_config={"transform": "default"}).transform
    if kind != "PolynomialWrapper":
        transform = partial(transform, override_return_df=True)
    outputs = tabulate(flow, transform, encoder.feature_names_in_, columns, cases)
    if getattr(step, "return_df", True):
        return flow.add_named(ToFrame(Container.PANDAS), outputs)
    return flow.add(Join([len(outputs)], sparse=False), outputs)


def _plain_encoder(step: Any, kind: str) -> Any:
    """The step, or the first of the encoders that it holds, which all know the same labels."""
    if kind == "NestedCVWrapper":
        return _plain_encoder(step.feature_encoder, type(step.feature_encoder).__name__)
    if kind == "SummaryEncoder":
        return next(iter(step.encoder_list or ()), None)
    if kind == "PolynomialWrapper":
        return next(iter(getattr(step, "feature_encoders", {}).values()), None)
    return step


def _require_table_of_labels(encoder: Any) -> None:
    from whyproof.readers.pipelines.libraries import library_step

    kind = getattr(library_step(encoder), "kind", type(encoder).__name__ + " of its own")
    if kind not in (*_BY_LABEL, *_BY_NUMBER):
        raise UnreadableStep(_WHY_NOT.get(kind, f"whyproof does not know a {kind}"), _REMEDY)
    if getattr(encoder, "composite_members_", None):
        remedy = "Join those columns before the Pipeline, and pass the result as a column"
        raise UnreadableStep("with composite_cols, an output depends on several columns", remedy)
    if callable(encoder.handle_unknown) or callable(encoder.handle_missing):
        reason = "it calls a function for unknown or missing values"
        raise UnreadableStep(reason, "Give handle_unknown and handle_missing a name or a number")


def _labels(encoder: Any, name: Hashable) -> Labels:
    """The labels of a column. Rare ones may have been lumped into groups, which have names too."""
    if hasattr(encoder, "ordinal_encoder") or isinstance(encoder.mapping, list):
        tables = getattr(encoder, "ordinal_encoder", encoder).mapping
        table: Any = next((each["mapping"] for each in tables if each["col"] == name), {})
    else:
        table = encoder.mapping[name]
    labels = list(table.index if isinstance(table, pd.Series | pd.DataFrame) else table)
    group_of = getattr(encoder, "min_group_lumping_", {}).get(name, {})
    groups = {*group_of.values()} - {*group_of}
    known = [label for label in (*labels, *group_of) if label not in groups]
    counted = getattr(encoder, "_min_group_categories", {}).get(name, {})
    return Labels(known, reserved=[*groups, *counted.values()])

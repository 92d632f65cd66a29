"""optbinning's `BinningProcess`: a number for each bin of each selected variable."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from whyproof.model.arrays import Longs
from whyproof.readers.pipelines.column_types import Container
from whyproof.readers.pipelines.dataflow import Dataflow
from whyproof.readers.pipelines.label_stages import is_real
from whyproof.readers.pipelines.number_stages import ToFrame
from whyproof.readers.pipelines.stages import UnreadableStep, around
from whyproof.readers.pipelines.tabulation import Cases, Intervals, Labels, tabulate

_BINNINGS = ("OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning")


def input_names(step: Any, kind: str) -> Sequence[Hashable] | None:
    """The variables, in the order in which an array holds them."""
    if kind != "BinningProcess":
        raise UnreadableStep("of optbinning's steps, only BinningProcess is read", "Use that")
    return [str(name) for name in step.variable_names] if step._is_fitted else None


def read(flow: Dataflow, step: Any, kind: str, columns: Longs, **options: Any) -> Longs:
    """Tabulate the selected variables. `options` are those of the step's `transform`."""
    names = [str(name) for name in step.variable_names]
    by_name = {flow.names.get(column): column for column in columns.tolist()}
    is_frame = by_name.keys() >= set(names)
    if is_frame:  # whose columns the step takes by name, in any order
        columns = np.array([by_name[name] for name in names])
    selected = map(str, step.get_support(names=True))
    cases: dict[Hashable, Cases] = {
        name: _cases(name, step.get_binned_variable(name)) for name in selected
    }
    outputs = tabulate(flow, partial(step.transform, **options), names, columns, cases)
    if is_frame:
        return flow.add_named(ToFrame(Container.PANDAS), outputs)
    flow.forget_names(outputs)
    return outputs


def _cases(name: str, binning: Any) -> Cases:
    if type(binning).__name__ not in _BINNINGS:
        reason = f"it transforms {name!r} by a {type(binning).__name__}, not by one number a bin"
        raise UnreadableStep(reason, "Use an OptimalBinning for that variable")
    codes = _special_codes(binning.special_codes)
    if getattr(binning, "dtype", "numerical") == "numerical":
        points = np.array([code for code in codes if is_real(code)], dtype=np.float64)
        splits = np.asarray(binning.splits, dtype=np.float64)  # each begins a bin
        return Intervals(np.append(np.nextafter(splits, -np.inf), around(points)))
    labels = [label for group in binning.splits for label in group]
    # A process gives its special codes to every variable, so numbers also to columns of text.
    if not any(map(is_real, labels)) and not _has_special_records(binning):
        return Labels([*labels, *(code for code in codes if not is_real(code))], reserved=codes)
    return Labels([*labels, *codes])


def _special_codes(codes: Any) -> list[Any]:
    if not isinstance(codes, dict):
        return [] if codes is None else list(codes)
    groups = (each if isinstance(each, list | np.ndarray) else [each] for each in codes.values())
    return [code for group in groups for code in group]


def _has_special_records(binning: Any) -> bool:
    """The counts are those of the bins, then of the special codes, and last of missing values."""
    is_binary = type(binning).__name__ == "OptimalBinning"
    counts = binning._n_event + binning._n_nonevent if is_binary else binning._n_records
    return bool(counts[len(binning.splits) : -1].any())

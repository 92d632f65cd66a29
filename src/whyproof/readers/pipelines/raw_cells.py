"""Cutting each original column into cells on which everything derived from it is constant.

Candidate cells come first: the intervals between the cuts that the dataflow carries back, or
the labels that its encoders know. One value of each then goes through the stages, which tell the
final estimator's cells for it, or that some step refuses it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.features import MISSING, CategoricalFeature, Feature, as_numbers
from whyproof.model.floats import FLOAT64_MAX
from whyproof.model.rows import Column
from whyproof.readers.pipelines.column_types import FLOAT64, before_rounding, rounded
from whyproof.readers.pipelines.dataflow import Dataflow, DerivedValues, Modes
from whyproof.readers.pipelines.estimator_input import EstimatorInput
from whyproof.readers.pipelines.formulas.formula_stages import Formula
from whyproof.readers.pipelines.label_stages import (
    Impute,
    IndicateMissing,
    Lookup,
    is_real,
    unknown_label,
)
from whyproof.readers.pipelines.number_stages import Join, ToFrame, Validate
from whyproof.readers.pipelines.raw_features import REFUSED, DroppedColumn, RawLabels, RawNumbers
from whyproof.readers.pipelines.stages import FlatValues, Mode, Stage, split
from whyproof.readers.pipelines.tabulated_stages import FindLabel, LostLabels

#: Stands for the texts that no step tells apart. A real one could be somebody's name.
SOME_TEXT = "some text"
#: Stands for the labels that a step was fitted on and has not kept, unless `data` names them all.
OTHER_LABEL = "any other label"
#: `data` names such a label only if it is among the most frequent, and identifies no row.
_MOST_LOST_LABELS, _FEWEST_ROWS = 100, 5


class RawColumn(NamedTuple):
    """What is known of a column beforehand.

    Attributes
    ----------
    dtype
        The float type in which it is folded, should it hold numbers.
    usual_dtype
        The user's own type, if that is known and the Pipeline computes alike for it.
    values
        The column of `data`, if there is any.
    """

    name: str
    dtype: Any = FLOAT64
    usual_dtype: Any = None
    is_text: bool = False
    values: Column | None = None


#: A feature, and for each tested column derived from it: that column's cell for each of its own.
FoldedColumn = tuple[Feature, list[Cells]]


@dataclass
class _Uses:
    """How the stages read the values of a raw column while these are still its own."""

    labels: dict[Hashable, None] = field(default_factory=dict)
    readers: list[CategoricalFeature] = field(default_factory=list)
    encoders: int = 0
    refuses_unknown: bool = False
    as_number: bool = False
    wants_objects: bool = False
    made_objects: bool = False
    is_imputed: bool = False
    is_tabulated: bool = False
    lost: LostLabels = LostLabels.NONE
    refused_spellings: list[Any] = field(default_factory=list)


def cut_columns(
    flow: Dataflow, modes: Modes, columns: Sequence[RawColumn]
) -> tuple[tuple[Feature, ...], dict[int, Cells]]:
    """The features, and for each feature that the estimator tests: its cell for each raw cell."""
    final, final_inputs, _ = flow.stages[-1]
    assert isinstance(final, EstimatorInput)
    origins = flow.origins()
    uses = _uses(flow, modes, origins)
    cuts = _sorted_cuts(*flow.cuts(modes), columns)
    while True:
        labels = {at: found for at, each in uses.items() if (found := _labels(each, columns[at]))}
        samples = [
            _label_samples(labels[at]) if at in labels else _number_samples(cuts[at], column)
            for at, column in enumerate(columns)
        ]
        derived_values = DerivedValues(flow, samples, modes)
        refused = derived_values.refused
        # An encoder may take unknown numbers only for a later step to refuse its output.
        encoded = [at for at, each in uses.items() if each.encoders and at not in labels]
        if not (with_holes := [at for at in encoded if _accepted_run(refused[at]) is None]):
            break
        for at in with_holes:
            uses[at].refuses_unknown = True
    _refuse_numbers_as_categories(flow, final, origins, labels, columns)
    derived = defaultdict(list)
    for at in np.flatnonzero(final.inner.is_tested).tolist():
        derived[int(origins[final_inputs[at]])].append(at)
    is_read = _read_columns(flow, origins)
    computed, looked_up = (_origins_through(flow, origins, kind) for kind in (Formula, Lookup))
    features: list[Feature] = []
    maps: dict[int, Cells] = {}
    for at, column in enumerate(columns):
        outcomes = [derived_values.final(each) for each in derived.get(at, ())]
        if not is_read[at]:
            folded: FoldedColumn = DroppedColumn(column.name, usual_dtype=column.usual_dtype), []
        elif at in labels:
            folded = _label_feature(column, labels[at], uses[at], outcomes, refused[at])
        else:
            if at in computed:
                _refuse_text_as_numbers(column)
            if at in computed and at not in looked_up:  # an encoder's holes are no poles
                _keep_one_side_of_poles(column, cuts[at], outcomes, refused[at])
            folded = _number_feature(column, cuts[at], outcomes, refused[at])
        features.append(folded[0])
        maps.update(zip(derived.get(at, ()), folded[1], strict=True))
    return tuple(features), maps


def _origins_through(flow: Dataflow, origins: Longs, kind: type[Stage]) -> set[int]:
    return set(origins[flow.downstream(lambda stage: isinstance(stage, kind))].tolist())


def _read_columns(flow: Dataflow, origins: Longs) -> Bools:
    is_read = np.zeros(flow.width, dtype=bool)
    for stage, inputs, _ in flow.stages:
        is_read[origins[inputs]] |= not isinstance(stage, Join | ToFrame)
    return is_read


def _uses(flow: Dataflow, modes: Modes, origins: Longs) -> dict[int, _Uses]:
    changed = flow.downstream(lambda stage: not stage.keeps_labels)
    uses: dict[int, _Uses] = defaultdict(_Uses)
    for (stage, inputs, _), mode in zip(flow.stages, modes, strict=True):
        positions = np.flatnonzero(~changed[inputs])
        for at, origin in zip(positions.tolist(), origins[inputs[positions]].tolist(), strict=True):
            _note_use(uses[origin], stage, at, mode)
    return uses


def _note_use(uses: _Uses, stage: Stage, at: int, mode: Mode) -> None:
    if labels := stage.labels(at, mode):
        uses.labels.update(dict.fromkeys(labels))
    if isinstance(stage, Lookup):
        uses.encoders += 1
        uses.wants_objects |= stage.wants_objects[at]
        uses.refuses_unknown |= not stage.accepts_unknown
        if isinstance(stage, FindLabel):
            uses.is_tabulated, uses.lost = True, max(uses.lost, stage.lost)
            uses.refused_spellings += [] if uses.is_imputed else stage.refused_spellings
    elif isinstance(stage, Impute):
        uses.is_imputed = True
    elif isinstance(stage, EstimatorInput) and stage.categorical[at]:
        reader: Any = stage.inner.features[at]
        uses.readers.append(reader)
        uses.refuses_unknown |= not reader.accepts_other
    elif isinstance(stage, Validate):
        uses.made_objects |= stage.dtype is object
    elif not stage.keeps_labels and not isinstance(stage, IndicateMissing):
        uses.as_number = True


def _labels(uses: _Uses, column: RawColumn) -> list[Hashable]:
    """The candidate categories, or none if the column is one of numbers."""
    labels: list[Any] = list(uses.labels)
    if not uses.encoders and not uses.readers:  # only imputers and indicators may see its labels
        labels += [SOME_TEXT] * column.is_text
        return labels if _has_text(labels) and not uses.as_number else []
    if uses.as_number and not uses.refuses_unknown and not _has_text(labels):
        return []
    if uses.lost:
        labels += _lost_labels(labels, uses.lost, column.values)
    if column.usual_dtype is not None and column.usual_dtype.kind in "iub":
        kind = bool if column.usual_dtype.kind == "b" else int
        labels = [kind(v) if is_real(v) and kind(v) == v else v for v in labels]
    # In a column of objects scikit-learn tells None from NaN.
    return list(dict.fromkeys([*labels, None, pd.NA] if _has_text(labels) else labels)) or [0]


def _lost_labels(known: list[Any], lost: LostLabels, values: Column | None) -> list[Hashable]:
    """Labels to stand in the domain for those that a step takes as unknown, though it saw them."""
    counts = pd.Series(values, dtype=object).value_counts()
    counts = counts[~counts.index.isin(known)]
    named = counts[counts >= _FEWEST_ROWS].index[:_MOST_LOST_LABELS].tolist()
    is_settled = len(named) > 0 or (lost is LostLabels.POSSIBLE and values is not None)
    if is_settled and len(named) == len(counts):
        return named
    labels = [*known, *named]
    if labels in ([False], [True]) and isinstance(labels[0], bool):
        return [*named, not labels[0]]
    is_text = _has_text([*labels, *counts.index])
    return [*named, OTHER_LABEL if is_text else max(labels, default=0) + 1]


def _has_text(labels: Sequence[Hashable]) -> bool:
    return not all(map(is_real, labels))


def _refuse_numbers_as_categories(
    flow: Dataflow, final: EstimatorInput, origins: Longs, labels: Any, columns: Sequence[RawColumn]
) -> None:
    inputs = flow.stages[-1].inputs
    discrete = flow.downstream(lambda stage: stage.is_discrete)
    has_cuts = np.array([hasattr(each, "exact_numbers") for each in final.inner.features])
    for origin in origins[inputs[final.categorical & ~has_cuts & ~discrete[inputs]]].tolist():
        if origin not in labels:
            raise UnsupportedModel(
                f"the Pipeline computes with column {columns[origin].name!r} as a number, and its "
                "estimator takes it as a category; put an OrdinalEncoder before the estimator."
            )


def _sorted_cuts(cuts: Floats, at: Longs, columns: Sequence[RawColumn]) -> list[Floats]:
    """Each column's distinct cuts, which always set the infinities apart."""
    every = np.arange(len(columns))
    cuts = np.concatenate([cuts, np.repeat([-np.inf, FLOAT64_MAX], len(columns))])
    at = np.concatenate([at, every, every])
    for dtype in {column.dtype for column in columns} - {FLOAT64}:
        chosen = np.array([column.dtype == dtype for column in columns])[at]
        cuts[chosen] = before_rounding(cuts[chosen], dtype)
    order = np.lexsort((cuts, at))
    order = order[cuts[order] < np.inf]
    cuts, at = cuts[order] + 0.0, at[order]
    is_new = np.append(True, (cuts[1:] != cuts[:-1]) | (at[1:] != at[:-1]))
    return split(cuts[is_new], at[is_new].searchsorted(np.arange(len(columns) + 1)))


def _number_samples(cuts: Floats, column: RawColumn) -> Floats:
    """Missing, then the greatest value of each interval."""
    return rounded(np.concatenate([[np.nan], cuts, [np.inf]]), column.dtype)


def _label_samples(labels: list[Any]) -> FlatValues:
    """Missing, the labels, and a label that is none of them."""
    return np.fromiter([np.nan, *labels, unknown_label(labels)], dtype=object)


def _accepted_run(refused: Bools) -> tuple[int, int] | None:
    """The first and the last interval that is accepted, unless there is none or a hole between."""
    flags = refused[1:].tobytes()  # searching bytes is much faster than NumPy on short arrays
    first, last = flags.find(False), flags.rfind(False)
    return (first, last) if first >= 0 and flags.find(True, first, last) < 0 else None


def _refuse_text_as_numbers(column: RawColumn) -> None:
    if column.is_text:
        raise UnsupportedModel(
            f"a function in the Pipeline computes with column {column.name!r}, which holds text; "
            "convert it to numbers before the Pipeline."
        )


def _keep_one_side_of_poles(
    column: RawColumn, cuts: Floats, outcomes: list[Cells], refused: Bools
) -> None:
    """Where a function's pole splits the accepted numbers, refuse all but one range of them.

    That is the range which holds `data`. Without it, it is the one with the most thresholds, or of
    several such the last.
    """
    intervals = refused[1:]
    starts = ~intervals & np.append(True, intervals[:-1])
    if starts.sum() < 2:
        return
    side = np.where(intervals, 0, starts.cumsum())  # counted from 1
    numbers = np.empty(0) if column.values is None else as_numbers(column.name, column.values)
    held = np.setdiff1d(side[cuts.searchsorted(numbers[~np.isnan(numbers)])], [0])
    if len(held) > 1:
        raise UnsupportedModel(
            f"a function in the Pipeline is infinite or undefined in the midst of the numbers that "
            f"data holds in column {column.name!r}, and a column's domain is one range; clip the "
            "column before that function, or pass data from one side."
        )
    changes = np.zeros(len(cuts), dtype=bool)
    for cells in outcomes:
        changes |= cells[2:] != cells[1:-1]
    thresholds = np.bincount(side[1:][changes & (side[1:] == side[:-1])], minlength=side.max() + 1)
    intervals |= side != (held[0] if len(held) else side.max() - thresholds[:0:-1].argmax())


def _number_feature(
    column: RawColumn, cuts: Floats, outcomes: list[Cells], refused: Bools
) -> FoldedColumn:
    """Drop the refused intervals at both ends, and the cuts that no test can tell."""
    if (run := _accepted_run(refused)) is None:
        raise UnsupportedModel(
            f"the Pipeline's steps refuse some numbers in the midst of column {column.name!r}; "
            "let its encoder take unknown values (handle_unknown)."
        )
    first, last = run
    lowest = float(np.nextafter(cuts[first - 1], np.inf)) if first else -np.inf
    highest = float(cuts[last]) if last < len(cuts) else np.inf
    kept, maps = cuts[:0].copy(), []
    if outcomes:
        table = np.array(outcomes)
        changes = (table[:, first + 1 : last + 1] != table[:, first + 2 : last + 2]).any(axis=0)
        ends = first + np.flatnonzero(changes)
        kept, maps = cuts[ends], list(table[:, np.concatenate([[MISSING], ends + 1, [last + 1]])])
    single = column.dtype != FLOAT64
    limits = (not refused[MISSING], single, lowest, highest)
    return RawNumbers(column.name, kept, *limits, column.dtype, column.usual_dtype), maps


def _label_feature(
    column: RawColumn, labels: list[Any], uses: _Uses, outcomes: list[Cells], refused: Bools
) -> FoldedColumn:
    """Keep the labels that are neither refused nor mere spellings of another cell."""
    table = np.array(outcomes).reshape(len(outcomes), len(refused))
    unknown = len(labels) + 1
    refused[unknown] |= uses.as_number  # unknown labels would differ as numbers

    def same_effect(sample: int, others: list[int]) -> Iterator[int]:
        return (at for at in others if not refused[at] and (table[:, at] == table[:, sample]).all())

    kept = [MISSING]
    aliases: dict[Hashable, int] = {}
    if not _has_text(labels):  # among texts, these spellings are labels of their own
        aliases |= dict.fromkeys(uses.refused_spellings, REFUSED)
    for at, label in enumerate(labels, start=1):
        alias = REFUSED if refused[at] else None
        if alias is None and label is pd.NA:  # never a category, since it cannot be compared
            alias = next(same_effect(at, [MISSING, unknown, kept[-1]]), REFUSED)
        elif alias is None and label is None and None not in uses.labels:
            alias = next(same_effect(at, [MISSING, unknown]), None)
        if alias is None:
            kept.append(at)
        if alias is not None or label is None:
            aliases[label] = at if alias is None else alias
    if len(kept) == 1 and refused[MISSING]:
        raise UnsupportedModel(f"the Pipeline's steps agree on no value of column {column.name!r}.")
    cell_of = {REFUSED: REFUSED} | {at: cell for cell, at in enumerate([*kept, unknown])}
    feature = RawLabels(
        column.name,
        tuple(labels[at - 1] for at in kept[1:]),
        accepts_missing=not refused[MISSING],
        accepts_other=not refused[unknown],
        aliases={label: cell_of[at] for label, at in aliases.items()},
        readers=tuple(uses.readers),
        has_one_reader=len(uses.readers) == 1 and not uses.encoders,
        usual_dtype=column.usual_dtype,
        needs_objects=uses.wants_objects and not uses.made_objects,
        minds_truth_values=uses.is_tabulated,
    )
    return feature, list(table[:, [*kept, unknown]])

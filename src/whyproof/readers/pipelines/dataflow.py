"""The columns that a Pipeline derives, as a graph of stages, and their values for given inputs."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.readers.pipelines.column_types import ColumnType
from whyproof.readers.pipelines.label_stages import OneHot
from whyproof.readers.pipelines.stages import (
    FlatValues,
    Mode,
    Stage,
    UnreadableStep,
    numbers_or_nan,
    split,
)

#: The mode of each stage of a dataflow.
Modes = tuple[Mode, ...]


class PlacedStage(NamedTuple):
    """A stage in a dataflow: it turns column `inputs[i]` into column `outputs[i]`."""

    stage: Stage
    inputs: Longs
    outputs: slice


class Dataflow:
    """Numbered columns. The first `width` are the raw ones, and each other has one parent.

    `names` holds the labels of the columns that are known to be in a frame.
    """

    def __init__(self, width: int) -> None:
        self.width = self.column_count = width
        self.stages: list[PlacedStage] = []
        self.names: dict[int, Hashable] = {}
        #: By the first output of a stage: the description of its step.
        self._step_of: dict[int, str] = {}

    def add(self, stage: Stage, inputs: Longs) -> Longs:
        """Append a stage, and return its output columns."""
        first, self.column_count = self.column_count, self.column_count + len(inputs)
        if len(inputs):
            self.stages.append(PlacedStage(stage, inputs, slice(first, self.column_count)))
        return np.arange(first, self.column_count)

    def add_named(self, stage: Stage, inputs: Longs) -> Longs:
        """Append a stage whose outputs keep the names of its inputs."""
        outputs = self.add(stage, inputs)
        for column, output in zip(inputs.tolist(), outputs.tolist(), strict=True):
            if column in self.names:
                self.names[output] = self.names[column]
        return outputs

    def forget_names(self, columns: Longs) -> None:
        """Note that these columns are in no frame."""
        for column in columns.tolist():
            self.names.pop(column, None)

    def credit(self, first_stage: int, step: str) -> None:
        """Note which step the stages from this one on belong to, unless an inner step has them."""
        for placed in self.stages[first_stage:]:
            self._step_of.setdefault(placed.outputs.start, step)

    def origins(self) -> Longs:
        """The raw column from which each column derives."""
        origins = np.arange(self.column_count)
        for _, inputs, outputs in self.stages:
            origins[outputs] = origins[inputs]
        return origins

    def downstream(self, is_chosen: Callable[[Stage], bool]) -> Bools:
        """The columns that have been through one of the chosen stages."""
        through = np.zeros(self.column_count, dtype=bool)
        for stage, inputs, outputs in self.stages:
            through[outputs] = through[inputs] | is_chosen(stage)
        return through

    def upstream(self, columns: Longs) -> Bools:
        """These columns, and those that they derive from."""
        reached = np.zeros(self.column_count, dtype=bool)
        reached[columns] = True
        for _, inputs, outputs in reversed(self.stages):
            reached[inputs[reached[outputs]]] = True
        return reached

    def modes(self, raw: Sequence[ColumnType]) -> Modes:
        """How each stage computes when the raw columns have these types."""
        types, modes = list(raw), []
        for stage, inputs, _ in self.stages:
            mode, output_types = stage.mode_for([types[column] for column in inputs.tolist()])
            types += output_types
            modes.append(mode)
        return tuple(modes)

    def cuts(self, modes: Modes) -> tuple[Floats, Longs]:
        """Cuts, with their raw columns, between which the last stage's outputs are constant."""
        cuts, columns = np.empty(0), np.empty(0, dtype=np.int64)
        for (stage, inputs, outputs), mode in zip(self.stages[::-1], modes[::-1], strict=True):
            here = columns >= outputs.start
            own, own_at = stage.own_cuts(len(inputs), mode)
            parts = [(cuts[~here], columns[~here]), (own, inputs[own_at])]
            if not stage.is_discrete:
                at = columns[here] - outputs.start
                try:
                    crossings, at = stage.crossings(cuts[here], at, mode)
                except UnreadableStep as error:
                    origin = int(self.origins()[inputs[0]])
                    column = f" on column {self.names.get(origin, origin)!r}"
                    raise error.refusal(self._step_of[outputs.start] + column) from None
                parts.append((crossings, inputs[at]))
            cuts, columns = map(np.concatenate, zip(*parts, strict=True))
        return cuts, columns


class DerivedValues:
    """What becomes of some values of each raw column. The raw columns may differ in length.

    Only the `needed` columns are computed. A one-hot column, and each column after it, holds just
    two values: one for a zero and one for a one. Otherwise an encoder would take time and memory
    in the square of its number of categories.

    `refused` says for each raw column which of its values some stage refuses.
    """

    def __init__(
        self, flow: Dataflow, raw: Sequence[FlatValues], modes: Modes, needed: Bools | None = None
    ) -> None:
        self._origins = flow.origins()
        self._needed = np.ones(flow.column_count, dtype=bool) if needed is None else needed
        self._values = dict(enumerate(raw))
        self._last_one_hot = np.full(flow.column_count, -1)
        #: By one-hot column: its stage, its position there, and its parent.
        self._one_hot: dict[int, tuple[OneHot, int, int]] = {}
        self._first_final = flow.stages[-1].outputs.start
        ends = np.cumsum([0, *map(len, raw)])
        self._starts, self._refused = ends[:-1], np.zeros(ends[-1], dtype=bool)
        self.refused = split(self._refused, ends)
        for placed, mode in zip(flow.stages, modes, strict=True):
            if isinstance(placed.stage, OneHot):
                columns = range(placed.outputs.start, placed.outputs.stop)
                self._last_one_hot[placed.outputs] = columns
                self._values.update(dict.fromkeys(columns, placed.stage.zero_and_one))
                for at, parent in enumerate(placed.inputs.tolist()):
                    self._one_hot[columns[at]] = placed.stage, at, parent
            else:
                self._last_one_hot[placed.outputs] = self._last_one_hot[placed.inputs]
                for positions in self._by_dtype(placed):
                    self._apply(placed, positions, mode)

    def final(self, position: int) -> FlatValues:
        """The last stage's output at a position, for each value of the raw column behind it."""
        column = self._first_final + position
        cells = self._values[column]
        if cells.dtype.kind != "f" or np.isin(cells, (0, 1)).all():  # a linear model takes floats
            cells = cells.astype(np.min_scalar_type(int(cells.max(initial=0))))
        return self._per_raw_value(column, cells)

    def _per_raw_value(self, column: int, values: FlatValues) -> FlatValues:
        """From one entry for each value that a column holds to one for each raw value."""
        while (one_hot := int(self._last_one_hot[column])) >= 0:
            stage, at, column = self._one_hot[one_hot]
            values = np.where(stage.is_one(self._values[column], at), values[1], values[0])
        return values

    def _by_dtype(self, placed: PlacedStage) -> list[Longs]:
        """The positions of a stage's needed columns, with numbers and labels apart."""
        groups, inputs = defaultdict(list), placed.inputs.tolist()
        for at in np.flatnonzero(self._needed[placed.outputs]).tolist():
            groups[self._values[inputs[at]].dtype].append(at)
        return [np.array(positions) for positions in groups.values()]

    def _apply(self, placed: PlacedStage, positions: Longs, mode: Mode) -> None:
        stage, inputs = placed.stage, placed.inputs[positions]
        parts = [self._values[column] for column in inputs.tolist()]
        ends = np.cumsum([0, *map(len, parts)])
        values, at = np.concatenate(parts), positions.repeat(np.diff(ends))
        refused = np.zeros(len(values), dtype=bool)
        if stage.takes_numbers and values.dtype == object:
            labels, values = values, numbers_or_nan(values)
            refused = np.isnan(values) & ~pd.isna(labels)
        if (own := stage.refuses(values, at, mode)) is not None:
            refused |= own
        self._note_refused(inputs, refused, ends)
        outputs = split(stage.apply(values, at, mode), ends)
        self._values.update(zip((positions + placed.outputs.start).tolist(), outputs, strict=True))

    def _note_refused(self, columns: Longs, refused: Bools, ends: Longs) -> None:
        places = np.flatnonzero(refused)
        owners = ends.searchsorted(places, "right") - 1
        is_per_raw_value = self._last_one_hot[columns[owners]] < 0
        shifts = self._starts[self._origins[columns]] - ends[:-1]
        self._refused[(places + shifts[owners])[is_per_raw_value]] = True
        for owner in np.unique(owners[~is_per_raw_value]).tolist():
            column, pair = columns[owner], refused[ends[owner] : ends[owner + 1]]
            self.refused[self._origins[column]] |= self._per_raw_value(column, pair)

"""Sending values of the raw columns through a circuit."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from whyproof.model.arrays import Bools, Longs
from whyproof.readers.pipelines.circuit import Circuit, Gate, Settings
from whyproof.readers.pipelines.label_stages import Dummies
from whyproof.readers.pipelines.values import Values, numbers_or_nan, split


class Signals:
    """What becomes of some values of each raw column. The columns may differ in length.

    A dummy, and each wire after it, carries just two values: for a zero and for a one. Else an
    encoder with many categories would take time and memory in their square.

    Attributes
    ----------
    refused
        Per raw column: which of its values some stage refuses.
    """

    def __init__(
        self, circuit: Circuit, raw: Sequence[Values], settings: Settings, live: Bools | None = None
    ) -> None:
        self._origins = circuit.origins()
        self._live = np.ones(circuit.wire_count, dtype=bool) if live is None else live
        self._values = dict(enumerate(raw))
        self._last_dummy = np.full(circuit.wire_count, -1)
        self._dummies: dict[int, tuple[Dummies, int, int]] = {}
        self._first_final = circuit.gates[-1].outputs.start
        ends = np.cumsum([0, *map(len, raw)])
        self._starts, self._refused = ends[:-1], np.zeros(ends[-1], dtype=bool)
        self.refused = split(self._refused, ends)
        for gate, setting in zip(circuit.gates, settings, strict=True):
            if isinstance(gate.stage, Dummies):
                self._make_dummies(gate, gate.stage)
            else:
                self._last_dummy[gate.outputs] = self._last_dummy[gate.inputs]
                for columns in self._batches(gate):
                    self._pass(gate, columns, setting)

    def final(self, position: int) -> Values:
        """The last stage's output at a position, for each value of the raw column behind it."""
        wire = self._first_final + position
        cells = self._values[wire]
        return self._spread(wire, cells.astype(np.min_scalar_type(cells.max(initial=0))))

    def _make_dummies(self, gate: Gate, stage: Dummies) -> None:
        wires = range(gate.outputs.start, gate.outputs.stop)
        self._last_dummy[gate.outputs] = wires
        self._values.update(dict.fromkeys(wires, stage.zero_and_one))
        for column, (wire, parent) in enumerate(zip(wires, gate.inputs.tolist(), strict=True)):
            self._dummies[wire] = stage, column, parent

    def _spread(self, wire: int, values: Values) -> Values:
        """From one entry per value on a wire to one per raw value."""
        while (dummy := int(self._last_dummy[wire])) >= 0:
            stage, column, wire = self._dummies[dummy]
            values = np.where(stage.is_one(self._values[wire], column), values[1], values[0])
        return values

    def _batches(self, gate: Gate) -> list[Longs]:
        """A gate's live columns, with those of numbers and those of labels apart."""
        batches, inputs = defaultdict(list), gate.inputs.tolist()
        for column in np.flatnonzero(self._live[gate.outputs]).tolist():
            batches[self._values[inputs[column]].dtype].append(column)
        return [np.array(columns) for columns in batches.values()]

    def _pass(self, gate: Gate, columns: Longs, setting: Hashable) -> None:
        stage, inputs = gate.stage, gate.inputs[columns]
        parts = [self._values[wire] for wire in inputs.tolist()]
        ends = np.cumsum([0, *map(len, parts)])
        values, at = np.concatenate(parts), columns.repeat(np.diff(ends))
        refused = np.zeros(len(values), dtype=bool)
        if stage.takes_numbers and values.dtype == object:
            labels, values = values, numbers_or_nan(values)
            refused = np.isnan(values) & ~pd.isna(labels)
        if (own := stage.refuses(values, at, setting)) is not None:
            refused |= own
        self._note_refused(inputs, refused, ends)
        outputs = split(stage.apply(values, at, setting), ends)
        self._values.update(zip((columns + gate.outputs.start).tolist(), outputs, strict=True))

    def _note_refused(self, wires: Longs, refused: Bools, ends: Longs) -> None:
        places = np.flatnonzero(refused)
        owners = ends.searchsorted(places, "right") - 1
        is_whole = self._last_dummy[wires[owners]] < 0
        shifts = self._starts[self._origins[wires]] - ends[:-1]
        self._refused[(places + shifts[owners])[is_whole]] = True
        for owner in np.unique(owners[~is_whole]).tolist():
            pair = refused[ends[owner] : ends[owner + 1]]
            self.refused[self._origins[wires[owner]]] |= self._spread(wires[owner], pair)

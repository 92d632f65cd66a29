"""The columns that a Pipeline derives, each a function of one original column."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.readers.pipelines.forms import Form
from whyproof.readers.pipelines.stages import Stage, Values, as_numbers

#: One setting per gate.
Settings = tuple[Hashable, ...]


class Gate(NamedTuple):
    """A stage in place: it turns wire `inputs[i]` into wire `outputs[i]`."""

    stage: Stage
    inputs: Longs
    outputs: slice


class Circuit:
    """Wires are columns. The first `width` are the raw ones, and each other has one parent."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.gates: list[Gate] = []
        self.wire_count = width

    def add(self, stage: Stage, inputs: Longs) -> Longs:
        """Append a stage, and return its output wires."""
        first, self.wire_count = self.wire_count, self.wire_count + len(inputs)
        if len(inputs):
            self.gates.append(Gate(stage, inputs, slice(first, self.wire_count)))
        return np.arange(first, self.wire_count)

    def origins(self) -> Longs:
        """The raw column of each wire."""
        origins = np.arange(self.wire_count)
        for gate in self.gates:
            origins[gate.outputs] = origins[gate.inputs]
        return origins

    def downstream(self, chosen: Sequence[bool]) -> Bools:
        """The wires that have been through one of the chosen gates."""
        through = np.zeros(self.wire_count, dtype=bool)
        for gate, is_chosen in zip(self.gates, chosen, strict=True):
            through[gate.outputs] = through[gate.inputs] | is_chosen
        return through

    def upstream(self, wires: Longs) -> Bools:
        """The given wires, and those that they derive from."""
        reached = np.zeros(self.wire_count, dtype=bool)
        reached[wires] = True
        for gate in reversed(self.gates):
            reached[gate.inputs[reached[gate.outputs]]] = True
        return reached

    def settings(self, raw: Sequence[Form]) -> Settings:
        """How each stage computes when the raw columns have these forms."""
        forms, settings = list(raw), []
        for gate in self.gates:
            setting, outputs = gate.stage.bind([forms[wire] for wire in gate.inputs.tolist()])
            forms += outputs
            settings.append(setting)
        return tuple(settings)

    def cuts(self, settings: Settings, live: Bools) -> tuple[Floats, Longs]:
        """Cuts, with their raw columns, between which no live wire changes its cell."""
        cuts, wires = np.empty(0), np.empty(0, dtype=np.int64)
        for gate, setting in reversed(list(zip(self.gates, settings, strict=True))):
            here = wires >= gate.outputs.start
            own, own_at = gate.stage.breaks(len(gate.inputs), setting)
            is_live = live[gate.outputs][own_at]
            parts = [(cuts[~here], wires[~here]), (own[is_live], gate.inputs[own_at[is_live]])]
            if not gate.stage.is_discrete:
                at = wires[here] - gate.outputs.start
                parts.append((gate.stage.pull_back(cuts[here], at, setting), gate.inputs[at]))
            cuts, wires = map(np.concatenate, zip(*parts, strict=True))
        return cuts, wires

    def run(
        self, raw: Sequence[Values], settings: Settings, live: Bools
    ) -> tuple[dict[int, Values], list[Bools]]:
        """Send values of the raw columns, which may differ in number, along the live wires.

        Returns the last stage's outputs by position, and which raw values some stage refuses.
        """
        origins = self.origins()
        starts = np.cumsum([0, *map(len, raw)])
        refused = np.zeros(starts[-1], dtype=bool)
        last_use = np.zeros(self.wire_count, dtype=np.int64)
        for number, gate in enumerate(self.gates):
            last_use[gate.inputs] = number
        signals = dict(enumerate(raw))
        for number, (gate, setting) in enumerate(zip(self.gates, settings, strict=True)):
            for columns, parts in _batches(gate, signals, live):
                ends = np.cumsum([0, *map(len, parts)])
                at = columns.repeat(np.diff(ends))
                outputs, wrong = _through(gate.stage, np.concatenate(parts), at, setting)
                shift = starts[origins[gate.inputs[columns]]] - ends[:-1]
                refused[wrong + shift[ends.searchsorted(wrong, "right") - 1]] = True
                wires = (columns + gate.outputs.start).tolist()
                signals.update(zip(wires, split(outputs, ends), strict=True))
            for wire in gate.inputs[last_use[gate.inputs] == number].tolist():
                signals.pop(wire, None)
        first = self.gates[-1].outputs.start
        finals = {wire - first: values for wire, values in signals.items() if wire >= first}
        return finals, split(refused, starts)


def split(flat: Values, ends: Longs) -> list[Values]:
    """The stretches of an array between neighbouring `ends`."""
    return [flat[start:end] for start, end in pairwise(ends.tolist())]


def _batches(
    gate: Gate, signals: dict[int, Values], live: Bools
) -> Iterator[tuple[Longs, list[Values]]]:
    """A gate's live columns and their values, with numbers and labels apart."""
    batches = defaultdict(list)
    inputs = gate.inputs.tolist()
    for column in np.flatnonzero(live[gate.outputs]).tolist():
        batches[signals[inputs[column]].dtype].append(column)
    for columns in batches.values():
        yield np.array(columns), [signals[inputs[column]] for column in columns]


def _through(stage: Stage, values: Values, at: Longs, setting: Hashable) -> tuple[Values, Longs]:
    """A stage's outputs, and the positions of the values that it refuses."""
    refused = np.zeros(len(values), dtype=bool)
    if stage.takes_numbers and values.dtype == object:
        labels, values = values, as_numbers(values)
        refused = np.isnan(values) & ~pd.isna(labels)
    if (own := stage.refuses(values, at, setting)) is not None:
        refused |= own
    return stage.apply(values, at, setting), np.flatnonzero(refused)

"""The columns that a Pipeline derives, each a function of one original column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.readers.pipelines.forms import Form
from whyproof.readers.pipelines.stages import Stage

#: One setting per gate.
Settings = tuple[Any, ...]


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

    def cuts(self, settings: Settings) -> tuple[Floats, Longs]:
        """Cuts, with their raw columns, between which the last stage's outputs are constant."""
        cuts, wires = np.empty(0), np.empty(0, dtype=np.int64)
        for gate, setting in reversed(list(zip(self.gates, settings, strict=True))):
            here = wires >= gate.outputs.start
            own, own_at = gate.stage.breaks(len(gate.inputs), setting)
            parts = [(cuts[~here], wires[~here]), (own, gate.inputs[own_at])]
            if not gate.stage.is_discrete:
                at = wires[here] - gate.outputs.start
                parts.append((gate.stage.pull_back(cuts[here], at, setting), gate.inputs[at]))
            cuts, wires = map(np.concatenate, zip(*parts, strict=True))
        return cuts, wires

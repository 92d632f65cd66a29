"""The game of one row of a model."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.api.game import Game
from whyproof.attribution.arguments import output_labels, output_position
from whyproof.attribution.choice import Engine
from whyproof.attribution.engines import Solved
from whyproof.attribution.orderings import Ordering
from whyproof.attribution.players import Players
from whyproof.model.arrays import Bools
from whyproof.model.blackbox import BlackBox
from whyproof.model.model import Model
from whyproof.model.rows import Rows


class ModelGame(Game):
    """A `Game` whose values come from `engine(exact)`, for one of the model's outputs."""

    def __init__(
        self,
        model: Model | BlackBox,
        row: Rows,
        players: Players,
        engine: Callable[[bool], Engine],
        target: Hashable,
        n_jobs: int | None,
    ) -> None:
        self.features, self._table = players.names, None
        self._row, self._players, self._engine, self._n_jobs = row, players, engine, n_jobs
        everything = np.ones((1, len(self.features)), dtype=np.bool_)
        outputs = engine(False).coalition_values(row, everything, n_jobs)[0]
        if target is None and len(outputs) > 1 and len(model.classes or ()) == len(outputs):
            target = model.predict(row)[0]
        labels = output_labels(model.classes, len(outputs))
        self._output = int(outputs.argmax()) if target is None else output_position(labels, target)

    @property
    def _active(self) -> Bools:
        return np.isin(np.arange(len(self.features)), self._engine(False).active)

    def _values(self, known: Bools, exact: bool) -> NDArray[Any]:
        values = self._engine(bool(exact)).coalition_values(self._row, known, self._n_jobs)
        return np.ascontiguousarray(values[:, self._output])

    def _attribute(self, ordering: Ordering, exact: bool, hidden: Bools) -> NDArray[Any]:
        engine = self._engine(exact)
        if isinstance(engine, Solved) and not hidden.any():
            plan = self._players.bind(ordering)
            if exact or plan.has_quadrature:  # from the structure, for any number of features
                result = engine.attribute(self._row, plan, None, 0, self._n_jobs)
                return result.values[0, :, self._output]
        return super()._attribute(ordering, exact, hidden)

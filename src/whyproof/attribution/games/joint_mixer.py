"""The outputs on mixes of a model whose joint trees are too large to unfold."""

import numpy as np

from whyproof.attribution.games.graph_mixer import GraphMixer
from whyproof.attribution.mixers import EncodedRow, Mixes
from whyproof.model.arrays import Cells, Floats


class JointMixer(GraphMixer):
    """Evaluates each mix as a row of its own."""

    def outputs(self, cells: Cells) -> Floats:
        """The outputs of whole rows."""
        return self._of_sums(self._model.sums(cells))

    def mix(self, row: EncodedRow, mixes: Mixes) -> Floats:
        """The outputs of the mixes."""
        others = np.repeat(mixes.stand_ins, np.diff(mixes.first), axis=0)
        return self.outputs(np.where(mixes.known[mixes.player_of].T, row.cells, others))

"""The sums of mixes and of whole rows, against the sums of the same rows one by one."""

import numpy as np
import pytest

import random_trees
from whyproof.attribution.games.graph_mixer import GraphMixer
from whyproof.attribution.mixers import EncodedRow, Mixes, no_mixes
from whyproof.model.graphs import pack_cells

#: Cells per feature. A set of the last one's cells takes two words.
SIZES = [3, 4, 6, 70, 5]


@pytest.mark.kernels
@pytest.mark.parametrize("outputs", ["one", "vectors"])
def test_mixes_that_fill_words_unevenly(outputs):
    rng = np.random.default_rng(len(outputs))
    sums, width = random_trees.OUTPUTS[outputs]
    trees = [random_trees.random_tree(rng, SIZES, depth, width) for depth in (6, 0, 1, 3)]
    model = random_trees.as_model(trees, SIZES, sums, width)
    counts = np.array([0, 1, 63, 64, 65, 0, 130, *rng.integers(3, size=100)])
    row, *stand_ins = random_trees.random_rows(rng, SIZES, 1 + len(counts))
    player_of = np.array([2, 0, 1, 2, 3], dtype=np.int32)
    known, unknown = rng.random((4, counts.sum())) < 0.5, no_mixes(4, counts.sum())
    unknown[:, :-1] = pack_cells(~known)
    mixes = Mixes(np.array(stand_ins), np.append(0, counts.cumsum()), unknown, player_of)
    cells = np.where(known[player_of].T, row, mixes.stand_ins.repeat(counts, axis=0))
    expected = model.sums(np.ascontiguousarray(cells))

    mixer = GraphMixer(model, lambda sums: sums, is_label=False)
    np.testing.assert_array_equal(mixes.known, known)
    np.testing.assert_array_equal(mixer.mix(EncodedRow(row), mixes), expected)
    np.testing.assert_array_equal(mixer.mix(EncodedRow(row), mixes.head(70)), expected[:70])
    np.testing.assert_array_equal(mixer.outputs(cells), expected)

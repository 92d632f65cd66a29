"""Columns that are encoded together get the cells that each would get alone."""

import numpy as np
import pandas as pd
import pytest

from whyproof.errors import BadValue
from whyproof.model.encoder import FEW_ROWS, Encoder
from whyproof.model.features import CategoricalFeature, NumericFeature
from whyproof.model.rows import Layout, unnamed

NAMES = unnamed(40)
CUTS = [np.linspace(-1, 1, at % 5) for at in range(len(NAMES))]


@pytest.mark.parametrize(
    "container", [np.array, pd.DataFrame, lambda X: pd.DataFrame(dict(enumerate(X.T)), copy=False)]
)
@pytest.mark.parametrize("count", [1, 7, FEW_ROWS, FEW_ROWS + 1])
@pytest.mark.parametrize("has_labels", [False, True])
def test_cells_and_errors(container, count, has_labels):
    X = np.random.default_rng(0).integers(-3, 4, (count, len(NAMES))) / 2
    features = [NumericFeature(*each, highest=5) for each in zip(NAMES, CUTS, strict=True)]
    expected = np.column_stack([1 + cuts.searchsorted(X[:, at]) for at, cuts in enumerate(CUTS)])
    if has_labels:
        features[3] = CategoricalFeature("x3", tuple(np.arange(-3, 4) / 2))
        expected[:, 3] = 2 * X[:, 3] + 4
    encoder, layout = Encoder(features), Layout(NAMES, named=False)
    np.testing.assert_array_equal(encoder.encode(layout.rows(container(X))), expected)
    X[-1, 38] = 6
    with pytest.raises(BadValue, match="x38"):
        encoder.encode(layout.rows(container(X)))

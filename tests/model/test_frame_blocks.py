"""However pandas keeps a frame, its columns come out as its Series have them."""

import numpy as np
import pandas as pd
import pytest

from whyproof.model import rows


def frames():
    numbers = pd.DataFrame(np.arange(12.0).reshape(3, 4), columns=[*"dxba"])
    scattered = numbers.copy()
    scattered.insert(1, "c", [0.5, 1.5, 2.5])
    dates = pd.date_range("2020-01-01", periods=3)
    yield numbers.rename(columns={"x": "c"})
    yield scattered
    yield scattered.astype({"b": np.int64, "d": np.float32})
    yield scattered.assign(a=dates, b=pd.Categorical([*"pqp"]), d=pd.array([1, None, 2], "Int8"))


@pytest.mark.parametrize("has_blocks", [True, False])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_columns_keep_their_values_and_types(count, has_blocks, monkeypatch):
    if not has_blocks:
        monkeypatch.setattr(rows, "_blocks_of", lambda frame: ([], None))
    for frame in frames():
        for names in [*"abcd"], [*frame.columns]:
            read = rows.Layout(tuple(names)).rows(frame[:count]).to_frame()
            pd.testing.assert_frame_equal(read, frame[:count][names])

"""The rows on which strength is measured."""

from typing import NamedTuple, Self

import numpy as np

from whyproof.model.accepted_rows import accepted_rows
from whyproof.model.arrays import Longs
from whyproof.model.blackbox import BlackBox
from whyproof.model.model import Model
from whyproof.model.rows import Rows

#: Strength is measured on at most so many rows, which gives a standard error below 0.016.
MOST_ROWS = 1000
#: Made-up data often comes from the seed 0, and a shuffle from that stream would sort its rows.
_OWN_STREAM = 0x77687970


class ComparisonRows(NamedTuple):
    """All of an explainer's data, or a fixed draw from it, and a `description` that says which."""

    rows: Rows
    description: str

    @classmethod
    def of(cls, model: Model | BlackBox, data: Rows) -> Self:
        """The same rows for the same data, in every run."""
        count = len(data)
        description = f"all {count:,} rows of data" if count > 1 else "the one row of data"
        if count > MOST_ROWS:
            data = data.take(np.sort(shuffled(count)[:MOST_ROWS]))
            description = f"a fixed random draw of {MOST_ROWS:,} of the {count:,} rows of data"
        rows = accepted_rows(model, data)
        if refused := len(data) - len(rows):
            description += f", less {refused:,} that the model cannot predict"
        return cls(rows, description)


def shuffled(count: int, seed: int = 0) -> Longs:
    """The numbers below `count` in a random order, which is the same in every version of NumPy."""
    # NumPy promises the stream of a bit generator, but not what `Generator` makes of it.
    return np.argsort(np.random.PCG64([_OWN_STREAM, seed]).random_raw(count))

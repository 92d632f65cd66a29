"""The rows on which strength is measured."""

from typing import NamedTuple, Self

import numpy as np

from whyproof.model.rows import Rows

#: Strength is measured on at most so many rows, which gives a standard error below 0.016.
MOST_ROWS = 1000


class ComparisonRows(NamedTuple):
    """All of an explainer's data, or a fixed draw from it, and a `description` that says which."""

    rows: Rows
    description: str

    @classmethod
    def of(cls, data: Rows) -> Self:
        """The same rows for the same data, in every run."""
        count = len(data)
        if count <= MOST_ROWS:
            return cls(data, f"all {count:,} rows of data" if count > 1 else "the one row of data")
        # NumPy promises the stream of a bit generator, but not what `Generator.choice` makes of it.
        tickets = np.random.PCG64(0).random_raw(count)
        drawn = np.sort(np.argpartition(tickets, MOST_ROWS)[:MOST_ROWS])
        description = f"a fixed random draw of {MOST_ROWS:,} of the {count:,} rows of data"
        return cls(data.take(drawn), description)

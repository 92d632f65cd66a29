"""Which way each number of the data goes together with a prediction.

A model is seldom monotone, so the nearest change can ride a wiggle: it borrows a little more,
although those who are approved borrow less. The data can show that much without knowing what a
column means. A number has a trend if its ranks clearly correlate with the predictions of the
comparison rows. That is a measurement, of one column at a time, and it restricts no search.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from whyproof.measures.comparison_rows import ComparisonRows
from whyproof.model.domain import Domain
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.reasons.recourse.columns import ABSENT, Column

#: A correlation counts if it is so many standard errors from zero: 0.063 on 1,000 rows. That is the
#: usual 5% level, which will do because a trend only adds a caution.
STANDARD_ERRORS = 2.0


class Trends:
    """The trends of one model on one table."""

    def __init__(self, model: Model, domain: Domain, data: Rows) -> None:
        self._model, self._domain = model, domain
        self._rows = ComparisonRows.of(model, data).rows
        self._predictions = pd.Series(model.predict(self._rows))
        self._signs: dict[Hashable, int] = {}

    def towards(self, at: int, old: Any, new: Any) -> int:
        """1 if a feature is higher in rows with the `new` prediction than the `old`, -1 or 0."""
        if self._model.classes is None:
            return self._sign(at, None) * (1 if new > old else -1)
        return self._sign(at, (old, new))

    def _sign(self, at: int, classes: tuple[Any, Any] | None) -> int:
        if (at, classes) not in self._signs:
            self._signs[at, classes] = self._measured_sign(at, classes)
        return self._signs[at, classes]

    def _measured_sign(self, at: int, classes: tuple[Any, Any] | None) -> int:
        keys, outcomes = Column(self._domain[at], self._rows.columns, at).keys, self._predictions
        counts = keys != ABSENT
        if classes is not None:
            counts &= outcomes.isin(classes).to_numpy()
            outcomes = outcomes.isin(classes[1:])
        # Ranks less their mean, which is the same for both.
        first, second = (
            each[counts].rank().to_numpy() - (counts.sum() + 1) / 2
            for each in (pd.Series(keys), outcomes)
        )
        product, scale = first @ second, (first @ first) * (second @ second)
        return int(np.sign(product)) * bool(product**2 * len(first) > STANDARD_ERRORS**2 * scale)

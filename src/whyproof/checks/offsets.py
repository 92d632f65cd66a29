"""A model with an offset, as a check sees it: the offset is one more number, with a weight of 1.

Both rows of a pair share it, since no claim names it as a feature to change. A claim must hold for
every offset in a range.

The source adds the offset before or after its trees, perhaps in float32, and we add it last. The
rule gets a rounding margin for that, as for a linear model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import WhyproofError, listing
from whyproof.model.domain import Range
from whyproof.model.features import NumericFeature
from whyproof.model.floats import roundoff
from whyproof.model.linear.slopes import SlopedModel, Slopes, Weights
from whyproof.model.model import Model
from whyproof.model.offsets import OffsetModel, inputs_of
from whyproof.model.rows import Rows
from whyproof.prover.rounding import RoundingAllowance


@dataclass(frozen=True, eq=False, repr=False)
class OffsetAsFeature(SlopedModel):
    """The features of `source`, and behind them its offset."""

    source: OffsetModel = field(kw_only=True)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The user's columns, with the offset."""
        return tuple(each.name for each in self.features)

    def frame(self, columns: Sequence[Sequence[Any]]) -> pd.DataFrame:
        """A frame that the source accepts, and behind its columns the offset."""
        count = len(self.source.features)
        frame = self.source.frame(columns[:count])
        for name, values in zip(self.source.layout.offset, columns[count:], strict=True):
            frame[name] = np.array(values, np.float64)
        return frame


def offset_as_feature(model: OffsetModel) -> OffsetAsFeature:
    """The model for all offsets at once."""
    plain, count = model.without_offset, len(model.features)
    rule, width = plain.decision, len(plain.decision.start)
    allowance, u = RoundingAllowance(plain), roundoff(rule.single)
    # In either order, each addition errs by u of the offset too, and a cast to float32 may precede.
    share = 2.02 * (len(plain.graphs.output) + 2) * u * (1 + u) ** len(plain.graphs.output)
    share += 2 * roundoff(True) * (model.rounded(np.array([0.1])).item() != 0.1)
    error = float((2 * allowance.errors + 4 * u * allowance.magnitudes).max()) + 2.0**-126
    weights = (
        Weights(np.array([count + k]), k, np.ones((1, 1)), None, share) for k in range(width)
    )
    slopes, graphs = Slopes(tuple(weights), width), plain.graphs
    if graphs.value.shape[1] > 1:  # a leaf has all sums, and so must those of the products
        slopes = Slopes((Weights(count + np.arange(width), 0, np.eye(width), None, share),), width)
    parts = inputs_of(model), model.layout, graphs, replace(rule, sum_error=error), model.classes
    dropped = np.append(model.is_dropped, np.zeros(width, np.bool_))
    return OffsetAsFeature(*parts, model.kind, slopes=slopes, dropped=dropped, source=model)


def offset_features(model: Model) -> tuple[Any, ...]:
    """What the columns of a model's offset hold, if it has one."""
    return (
        model.features[len(model.source.features) :] if isinstance(model, OffsetAsFeature) else ()
    )


def offset_range(model: OffsetModel, feature: NumericFeature, data: Rows | None) -> Range:
    """From the least to the greatest value that `data` has in one of the offset's columns."""
    if data is None or not len(data):
        raise WhyproofError(
            f"a check holds for every offset {listing(model.layout.offset)} within the range of "
            "data; give the Explainer training rows as data (on the command line, --train)."
        )
    values = model.given_offsets(data, "data")[:, model.layout.offset.index(feature.name)]
    return Range(feature, float(values.min()), float(values.max()), whole=False, missing=False)

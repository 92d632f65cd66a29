"""The rows of `data` that a model can predict. It may hold others, which proofs do not mind."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from whyproof.errors import BadValue, WhyproofError
from whyproof.model.arrays import Bools, Longs
from whyproof.model.blackbox import BlackBox
from whyproof.model.features import Feature, factorize
from whyproof.model.model import Model
from whyproof.model.rows import Column, Rows


def accepted_rows(model: Model | BlackBox, data: Rows) -> Rows:
    """The rows without a value that the model refuses, such as a gap or an unknown label."""
    if isinstance(model, BlackBox):
        return data
    try:
        next(model.encode_blocks(data))
    except BadValue as error:
        is_refused = reduce(np.logical_or, map(refused_values, model.features, data.columns))
        if is_refused.all():
            raise WhyproofError(f"the model can predict no row of data, as in {error}") from None
        return data.take(np.flatnonzero(~is_refused))
    return data


def refused_values(feature: Feature, column: Column) -> Bools:
    """Per entry of a column: whether the feature refuses it.

    An error names only one value, so the distinct values are halved until each is found.
    """

    def refused_among(positions: Longs) -> Iterator[int]:
        try:
            feature.encode(column[positions])
        except BadValue:
            if len(positions) == 1:
                yield int(positions[0])
            else:
                for half in np.array_split(positions, 2):
                    yield from refused_among(half)

    kinds = np.array(factorize(feature.name, column)[0])
    if column.dtype == object:  # where None and NaN can differ
        kinds[[value is None for value in column]] = -2
    return np.isin(kinds, kinds[list(refused_among(np.unique(kinds, return_index=True)[1]))])

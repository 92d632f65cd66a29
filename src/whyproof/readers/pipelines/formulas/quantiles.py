"""A `QuantileTransformer`'s operations on one column.

Between two quantiles, the step averages two straight lines, each computed as slope * (x - x0) + y0.
Correct rounding keeps those monotone, so only the quantiles themselves are breaks.
"""

from functools import partial
from typing import Any

import numpy as np

from whyproof.model.arrays import Floats
from whyproof.readers.pipelines.formulas.operations import Operation, with_constant
from whyproof.readers.pipelines.stages import UnreadableStep

#: SciPy's inverse of the normal distribution, from Cephes, states a relative error of 7.2e-16.
_NORMAL_QUANTILE_ERROR = 8


def quantile_operations(step: Any, column: int) -> list[Operation]:
    """From a number to its rank among the quantiles, and perhaps on to a normal score."""
    from sklearn.preprocessing import QuantileTransformer
    from sklearn.preprocessing._data import BOUNDS_THRESHOLD

    quantiles = step.quantiles_[:, column].copy()
    if (quantiles[1:] < quantiles[:-1]).any():  # NumPy's search then depends on the other rows
        raise UnreadableStep("its quantiles are out of order", "Fit it again")
    uniform = QuantileTransformer()
    uniform.references_ = step.references_
    ranks = Operation(partial(_ranks, uniform, quantiles), quantiles)
    if step.output_distribution == "uniform":
        return [ranks]
    tail = BOUNDS_THRESHOLD - np.spacing(1)
    return [
        Operation(partial(_ends_made_infinite, quantiles, BOUNDS_THRESHOLD)),
        ranks,
        Operation(_normal_quantile, (0, 1), _NORMAL_QUANTILE_ERROR),
        with_constant(np.maximum, _normal_quantile(tail)),
        with_constant(np.minimum, _normal_quantile(1 - tail)),
    ]


def _ranks(uniform: Any, quantiles: Floats, values: Any) -> Any:
    return uniform._transform_col(values.copy(), quantiles, inverse=False)


def _ends_made_infinite(quantiles: Floats, reach: float, values: Any) -> Any:
    """The step gives the ranks 0 and 1 to values within `reach` of the outer quantiles."""
    is_low, is_high = values - reach < quantiles[0], values + reach > quantiles[-1]
    return np.where(is_low, -np.inf, np.where(is_high, np.inf, values))


def _normal_quantile(ranks: Any) -> Any:
    from scipy import stats

    return stats.norm.ppf(ranks)

"""The way back from the transformed target of a `TransformedTargetRegressor`, as a curve."""

from functools import partial
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.decision.curves import Curve, Values
from whyproof.model.floats import roundoff
from whyproof.readers.combined.members import EXP_WOBBLE
from whyproof.readers.sklearn.wrappers import sklearn_name

#: These only multiply and divide by positive numbers, and add, so rounding keeps their order.
_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


def inverse_of(transformer: Any, single: bool) -> Curve:
    """The curve of a transformer's `inverse_transform`, for inputs in float32 if `single`."""
    from scipy.special import exp10, expit

    kind, share = sklearn_name(transformer), EXP_WOBBLE * roundoff(single)
    inverse = partial(_inverse, transformer)
    if kind in _SCALERS:
        return Curve(inverse)
    if kind == "PowerTransformer":  # it can subtract 1 from a power, whose error then stays
        return Curve(inverse, wobble=share, relative_wobble=share)
    if kind == "QuantileTransformer":  # an error in the rank counts with the steepest slope
        values = transformer.quantiles_[:, 0]
        size = len(values) * np.diff(values).max(initial=0.0) + abs(values).max()
        return Curve(
            inverse, wobble=float(EXP_WOBBLE * roundoff(False) * size), relative_wobble=share
        )
    name = type(transformer).__name__
    if kind == "FunctionTransformer":
        function = transformer.inverse_func
        if function is None:
            return Curve(np.positive, line=(1.0, 0.0))
        rising = (np.exp, np.expm1, np.exp2, np.sinh, exp10, expit)
        if any(function is each for each in rising) and not transformer.inv_kw_args:
            return Curve(function, relative_wobble=share)
        name = f"the inverse_func {getattr(function, '__name__', type(function).__name__)}"
    raise UnsupportedModel(
        f"{name} of this TransformedTargetRegressor is not known to be monotone; use np.exp, "
        "np.expm1, a scaler, PowerTransformer or QuantileTransformer, or pass its regressor_, with "
        "a tolerance in the units of the transformed target."
    )


def _inverse(transformer: Any, values: Values) -> Values:
    """Beyond the values that a power transform can give, its inverse is NaN. That is infinite."""
    if not len(values):
        return values
    largest = np.finfo(values.dtype).max
    with np.errstate(all="ignore"):
        found = np.asarray(transformer.inverse_transform(values.clip(-largest, largest)[:, None]))
    return np.where(np.isnan(found[:, 0]), np.copysign(np.inf, values), found[:, 0])

"""The Box-Cox and Yeo-Johnson transformations, operation by operation as SciPy computes them."""

from functools import cache, partial
from typing import Any

import numpy as np

from whyproof.readers.pipelines.column_types import FLOAT64
from whyproof.readers.pipelines.formulas.operations import (
    ELEMENTARY_ERROR,
    EXPONENTIAL,
    PROPORTIONAL,
    TINY,
    UNARY,
    Operation,
    cast,
    with_constant,
    with_sign,
)
from whyproof.readers.pipelines.stages import UnreadableStep

#: Past this exponent SciPy's Box-Cox takes another way. Those results, near 1e308, are left out.
_LARGEST_EXPONENT = np.nextafter(709.78, 0)


def box_cox(power: Any) -> list[Operation]:
    """expm1(power * log(x)) / power, in float64 whatever the input."""
    _require_known("box-cox")
    return _box_cox(power)


def _box_cox(power: Any) -> list[Operation]:
    chain = [cast(FLOAT64), Operation(_c_logarithm, (0,), ELEMENTARY_ERROR, lowest=TINY)]
    if abs(power) < 1e-19:
        return chain
    expm1 = Operation(
        _c_expm1, (), ELEMENTARY_ERROR, highest=_LARGEST_EXPONENT, sensitivity=EXPONENTIAL
    )
    scale, unscale = (with_constant(each, float(power)) for each in (np.multiply, np.divide))
    return [*chain, scale, expm1, unscale]


def yeo_johnson(power: Any) -> list[Operation]:
    """expm1(p * log1p(|x|)) / p with the sign of x, where p is `power`, or 2 - `power` if x < 0.

    Every operation here keeps the sign of x, so that the next one knows which p applies. That
    changes no bit, since negation is exact.
    """
    _require_known("yeo-johnson")
    return _yeo_johnson(power)


def _yeo_johnson(power: Any) -> list[Operation]:
    powers = power, 2 - power
    return [
        with_sign(UNARY[np.log1p]),
        Operation(partial(_by_sign, _scaled, powers), sensitivity=PROPORTIONAL),
        Operation(partial(_by_sign, _grown, powers), (), ELEMENTARY_ERROR, sensitivity=EXPONENTIAL),
        Operation(partial(_by_sign, _unscaled, powers), sensitivity=PROPORTIONAL),
    ]


@cache
def _require_known(method: str) -> None:
    """Versions differ: scikit-learn 1.6 computes (x + 1) ** p - 1, which rounds otherwise."""
    from sklearn.preprocessing import PowerTransformer

    is_box_cox = method == "box-cox"
    values = np.geomspace(0.05, 20, 200) + (1 if is_box_cox else -2)
    step = PowerTransformer(method, standardize=False).set_output(transform="default")
    theirs = step.fit(values[:, None]).transform(values[:, None])[:, 0]
    for operation in (_box_cox if is_box_cox else _yeo_johnson)(step.lambdas_[0]):
        values = operation.function(values)
    if not np.array_equal(values, theirs):
        reason = f"the installed scikit-learn and SciPy compute {method} in an unknown way"
        raise UnreadableStep(reason, "Update them and whyproof")


def _c_logarithm(values: Any) -> Any:
    """The C library's logarithm, which SciPy calls. NumPy's own may differ in the last bit."""
    from scipy import special

    return special.boxcox(values, 0.0)


def _c_expm1(values: Any) -> Any:
    """The `expm1` that SciPy's Box-Cox calls, which is neither NumPy's nor `special.expm1`."""
    from scipy import special

    return special.inv_boxcox1p(values, 0.0)


def _by_sign(function: Any, powers: tuple[Any, Any], values: Any) -> Any:
    """`function(|x|, p)` with the sign of x. Where p is as good as zero, SciPy stops at log1p."""
    results = values.astype(np.result_type(values, powers[0]))
    for power, side in zip(powers, (values >= 0, values < 0), strict=True):
        if abs(power) > np.finfo(results.dtype).eps:
            results[side] = function(np.abs(results[side]), power)
    return np.copysign(results, values)


def _scaled(sizes: Any, power: Any) -> Any:
    return sizes * abs(power)


def _grown(sizes: Any, power: Any) -> Any:
    return np.expm1(sizes if power > 0 else -sizes)


def _unscaled(sizes: Any, power: Any) -> Any:
    return sizes / abs(power)

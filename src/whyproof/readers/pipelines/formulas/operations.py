"""The elementary operations of which formulas are made. All of them can be pickled."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Floats
from whyproof.model.floats import FLOAT64_MAX

#: How many units in the last place NumPy's and the C library's elementary functions may be off.
#: Their own tests allow 1 to 4, depending on the function and the precision.
ELEMENTARY_ERROR = 4
#: The least positive float64.
TINY = 5e-324


class Sensitivity(NamedTuple):
    """What an operation makes of a small error in its input, with NaN where no bound is known.

    Attributes
    ----------
    slope, shift
        An absolute error grows by at most this factor, and the line has this intercept.
    condition
        A relative error grows by at most this factor. Infinity stands for that of an exponential,
        which is bounded only because the result would overflow.
    """

    slope: float = np.nan
    shift: float = 0.0
    condition: float = np.nan

    def condition_in(self, dtype: Any) -> float:
        """The `condition` for results of a float type."""
        return min(self.condition, 1 + float(np.log(np.finfo(dtype).max)))


UNCHANGED = Sensitivity(1.0, 0.0, 1.0)
#: Of a product with some constant, and of `expm1`.
PROPORTIONAL, EXPONENTIAL = Sensitivity(condition=1.0), Sensitivity(condition=np.inf)


class Operation(NamedTuple):
    """A function of one number whose true values never fall, or never rise, between its `breaks`.

    Attributes
    ----------
    function
        It takes an array, and computes exactly as the step does for that type.
    error
        How many units in the last place a result may be off. Zero says that the computed values
        are monotone too, as all correctly rounded ones are.
    lowest, highest, takes_nan, takes_zero
        The inputs that the step accepts. Zero is left out at a pole, where its sign would matter.
    unsure_for
        The columns on which the step may compute otherwise: narrow floats ("f"), narrow integers
        ("i"), objects ("O"), pandas's nullable types ("N"), in which a gap always stays one, its
        Arrow types ("A") or only their integers ("a"), and those of Polars ("P").
    """

    function: Callable[[Any], Any]
    breaks: Any = ()
    error: int = 0
    lowest: float = -np.inf
    highest: float = np.inf
    takes_nan: bool = True
    takes_zero: bool = True
    unsure_for: str = ""
    sensitivity: Sensitivity = Sensitivity()

    def refuses(self, values: Floats) -> Bools:
        """Which inputs are not accepted."""
        refused = (values < self.lowest) | (values > self.highest)
        refused |= np.isnan(values) & (not self.takes_nan)
        return refused | ((values == 0) & (not self.takes_zero))

    def for_finite_numbers(self) -> "Operation":
        """The operation in a step that refuses NaN and infinity."""
        lowest, highest = max(self.lowest, -FLOAT64_MAX), min(self.highest, FLOAT64_MAX)
        return self._replace(lowest=lowest, highest=highest, takes_nan=False)


def _approximate(function: Any, *breaks: float) -> Operation:
    return Operation(function, breaks, ELEMENTARY_ERROR)


#: NumPy's functions of one argument.
UNARY: dict[Any, Operation] = {
    each.function: each
    for each in (
        *(Operation(each, sensitivity=UNCHANGED) for each in (np.positive, np.negative)),
        *map(Operation, (np.floor, np.ceil, np.trunc, np.rint, np.sign)),
        *(Operation(each, (0,)) for each in (np.sqrt, np.square, np.absolute, np.fabs)),
        *map(_approximate, (np.exp, np.exp2, np.expm1, np.cbrt, np.arcsinh, np.arctan, np.tanh)),
        *(_approximate(each, 0) for each in (np.log, np.log2, np.log10)),
        _approximate(np.log1p, -1),
        _approximate(np.arcsin, -1, 1),
        _approximate(np.arctanh, -1, 1),
        Operation(np.isnan, unsure_for="N"),
    )
}

_BOUNDS = (np.maximum, np.minimum, np.fmax, np.fmin)
_POWERS = (np.power, operator.pow)
_TESTS = (np.less, np.less_equal, np.greater, np.greater_equal)
#: The functions of two arguments, of which one must be a constant.
BINARY = frozenset((np.add, np.subtract, np.multiply, np.divide, *_BOUNDS, *_POWERS, *_TESTS))


def with_constant(function: Any, constant: Any, comes_first: bool = False) -> Operation:
    """`function(x, constant)` or `function(constant, x)`, for one of `BINARY`."""
    bound = partial(function, constant) if comes_first else partial(_then, function, constant)
    fills_gaps = function in (*_TESTS, np.fmax, np.fmin)
    is_square = not comes_first and constant == 2
    unsure_for = "N" * fills_gaps + "P" * (function in _TESTS) + "O" * (function in _BOUNDS)
    if function in _POWERS:  # Arrow has a power of its own
        unsure_for = "O" if is_square else "OA"
    operation = Operation(bound, unsure_for=unsure_for)
    if function in _POWERS and comes_first:
        return operation._replace(error=ELEMENTARY_ERROR)
    if function in _POWERS:
        # The operator turns these exponents into a product, a square root and a division.
        is_exact = constant in (1, 2) or (function is operator.pow and constant in (0.5, -1))
        error = 0 if is_exact else ELEMENTARY_ERROR
        return operation._replace(breaks=(0,), error=error, takes_zero=constant >= 0)
    if function is np.divide and comes_first:
        return operation._replace(takes_zero=False)
    return operation._replace(sensitivity=linear_in(function, float(constant)))


def linear_in(function: Any, constant: float) -> Sensitivity:
    """The sensitivity of `function(x, constant)`, if that is a straight line or a bound."""
    if function in (np.add, np.subtract):
        return UNCHANGED._replace(shift=constant)
    if function in (np.multiply, np.divide):
        return UNCHANGED._replace(slope=constant if function is np.multiply else 1 / constant)
    return UNCHANGED if function in _BOUNDS else Sensitivity()


def with_sign(operation: Operation) -> Operation:
    """sign(x) * f(|x|), for an f that rises from f(0) = 0."""
    return Operation(partial(_signed, operation.function), (), operation.error)


def cast(dtype: Any) -> Operation:
    """The conversion to a NumPy type of floats or integers."""
    operation = Operation(operator.methodcaller("astype", dtype))
    if np.dtype(dtype).kind == "f":
        return operation._replace(sensitivity=UNCHANGED)
    limits = np.iinfo(dtype)
    lowest, highest = max(limits.min, -(2**53)), min(limits.max, 2**53)
    return operation._replace(lowest=lowest, highest=highest, takes_nan=False)


def clipping(low: Any, high: Any) -> list[Operation]:
    """As pandas clips: it widens a column of integers only if some row of the batch needs that.

    In a column of Arrow's integers, it drops the bound's fraction.
    """
    bounds = ((np.maximum, low), (np.minimum, high))
    return [
        with_constant(function, float(bound))._replace(
            unsure_for="i" + "f" * isinstance(bound, np.generic) + "a" * bool(bound % 1)
        )
        for function, bound in bounds
        if bound is not None
    ]


def _signed(function: Any, values: Any) -> Any:
    return np.sign(values) * function(np.abs(values))


def _then(function: Any, constant: Any, values: Any) -> Any:
    return function(values, constant)

"""Finding the chain of operations that the function of a `FunctionTransformer` applies.

**Problem.** The function is any Python code. Trying it on some rows cannot show that it treats all
rows and columns alike, nor where it jumps.

**Idea.** Call it on a stand-in for the table, which records the elementwise operations that it
meets and refuses all else: a look at a value, a choice of columns, a second table.

**Why it is sound.** The recording holds for real tables if the code can neither tell the stand-in
from one nor behave differently another time. So its bytecode is read first. It may name only
numbers, the listed parts of NumPy, and functions that pass this same test. It may not store
anything outside itself, test identity or type, or catch an error.
"""

import builtins
import dis
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from types import FunctionType
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from whyproof.readers.pipelines.formulas.operations import (
    BINARY,
    UNARY,
    Operation,
    cast,
    clipping,
    with_constant,
    with_sign,
)
from whyproof.readers.pipelines.stages import UnreadableStep

_REMEDY = (
    "Write it with NumPy's elementwise functions and constants, or compute its result before the "
    "Pipeline and pass that as a column"
)
_FUNCTIONS = (np.clip, np.round, np.around, np.nan_to_num)
_TYPES = (float, int, np.float32, np.float64, np.int32, np.int64)
_KNOWN = (np, abs, *UNARY, *BINARY, *_FUNCTIONS, *_TYPES)
_ATTRIBUTES = {
    *(name for name, value in vars(np).items() if any(value is each for each in _KNOWN)),
    *("numpy", "e", "pi", "inf", "astype", "fillna", "toarray", "to_numpy", "values"),
}
#: How the names of the instructions begin that the function may not hold.
_FORBIDDEN = (
    *("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_"),
    *("IS_OP", "MATCH_", "FORMAT_", "MAKE_FUNCTION", "PUSH_EXC_INFO", "LOAD_BUILD_CLASS"),
)
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.divide, np.power, operator.pow)


def _refuse(deed: str) -> NoReturn:
    raise UnreadableStep(f"its function {deed}", _REMEDY)


def _operator(function: Any, is_reflected: bool = False) -> Callable[..., "Traced"]:
    def method(table: "Traced", *others: Any) -> "Traced":
        return _applied(function, *((*others, table) if is_reflected else (table, *others)))

    return method


def _refusing(deed: str) -> Callable[..., Any]:
    return lambda *arguments, **options: _refuse(deed)


@dataclass(frozen=True, eq=False)
class Traced:
    """The stand-in: a table after `operations`, first made a dense array if `is_array`."""

    operations: tuple[Operation, ...] = ()
    is_array: bool = False

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __pow__, __rpow__ = _operator(operator.pow), _operator(operator.pow, True)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __neg__, __abs__ = _operator(np.negative), _operator(np.absolute)
    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _refusing("overwrites its input")
    __getitem__ = __iter__ = _refusing("picks out columns or rows, as a ratio of two columns does")
    __bool__ = __array__ = _refusing("looks at the table's values")
    __eq__ = __ne__ = _refusing("tests for equality")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "Traced":
        if method != "__call__" or options:
            _refuse(f"calls {ufunc.__name__} with options")
        return _applied(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> "Traced":
        if function not in _FUNCTIONS or not inputs or inputs[0] is not self:
            _refuse(f"calls {function.__name__}")
        name = "round" if function is np.around else function.__name__
        return getattr(self, name)(*inputs[1:], **options)

    def clip(self, *bounds: Any, **named: Any) -> "Traced":
        """With the names that NumPy and pandas give the bounds."""
        low, high = (*bounds, None, None)[:2]
        low = named.pop("a_min", named.pop("min", named.pop("lower", low)))
        high = named.pop("a_max", named.pop("max", named.pop("upper", high)))
        given = [_constant(each) for each in (low, high) if each is not None]
        if named or len(bounds) > 2 or given != sorted(given):
            _refuse("clips with options, or with bounds in the wrong order")
        return self.then(*clipping(low, high))

    def round(self, decimals: int = 0) -> "Traced":
        """NumPy multiplies, rounds and divides, which keeps the order. pandas skips objects."""
        rounding = partial(np.round, decimals=operator.index(decimals))
        return self.then(Operation(rounding, unsure_for="O"))

    def nan_to_num(self, *, nan: Any = 0.0) -> "Traced":
        """It also turns a frame into an array."""
        operation = Operation(partial(np.nan_to_num, nan=_constant(nan)), unsure_for="O")
        return (self if self.is_array else self.toarray()).then(operation)

    def fillna(self, value: Any) -> "Traced":
        """Pandas widens a narrow column if it cannot hold the value, and has a gap."""
        fill = partial(np.nan_to_num, nan=_constant(value), posinf=np.inf, neginf=-np.inf)
        unsure_for = "O" + "f" * isinstance(value, np.generic) + "a" * bool(value % 1)
        # Before pandas 3, a NaN that is computed in a nullable column is no gap, and is not filled.
        unsure_for += "N" * (bool(self.operations) and int(pd.__version__.partition(".")[0]) < 3)
        return self.then(Operation(fill, unsure_for=unsure_for))

    def astype(self, dtype: Any) -> "Traced":
        """A cast to a NumPy type of numbers."""
        if np.dtype(dtype).kind not in "fiu" or np.dtype(dtype).itemsize > 8:
            _refuse(f"converts to {np.dtype(dtype)}")
        return self.then(cast(np.dtype(dtype)))

    def toarray(self) -> "Traced":
        """The columns in one dense array, and so in one type."""
        if self.operations:
            _refuse("makes an array of the table after it has computed with it, not before")
        return replace(self, is_array=True)

    abs, to_numpy = __abs__, toarray
    values = property(toarray)

    def then(self, *operations: Operation) -> "Traced":
        """The table after further operations."""
        return replace(self, operations=(*self.operations, *operations))


def trace_function(function: Any, options: Mapping[str, Any]) -> Traced:
    """What `function(table, **options)` does to each column, or else a refusal."""
    for each in (function, *options.values()):
        _require_plain(each, getattr(each, "__name__", type(each).__name__), [])
    try:
        result = function(Traced(), **options)
    except (TypeError, AttributeError, ValueError, ArithmeticError, RecursionError) as error:
        _refuse(f"does more than compute with each number ({error})")
    if not isinstance(result, Traced):
        _refuse(f"returns a {type(result).__name__} that is not made from its input")
    return result


def _applied(function: Any, *inputs: Any) -> Traced:
    if len(inputs) == 1 and function in UNARY:
        return inputs[0].then(UNARY[function])
    if len(inputs) != 2 or function not in BINARY:
        _refuse(f"calls {function.__name__}")
    for factors in (inputs, inputs[::-1]) if function is np.multiply else ():
        if (signed := _signed(*factors)) is not None:
            return signed
    comes_first = not isinstance(inputs[0], Traced)
    table, constant = inputs[::-1] if comes_first else inputs
    constant = _constant(constant)
    is_power = function in (np.power, operator.pow)
    if function in _ARITHMETIC and not np.isfinite(constant):
        _refuse(f"computes with {constant}")
    if is_power and comes_first and constant <= 0:
        _refuse(f"takes powers of {constant}")
    if function is np.divide and not comes_first and constant == 0:
        _refuse("divides by zero")
    operation = with_constant(function, constant, comes_first)
    # pandas drops the type of a NumPy constant, and joins all columns to take a maximum.
    if isinstance(constant, np.generic) or function.__name__.endswith(("imum", "max", "min")):
        operation = operation._replace(
            unsure_for=operation.unsure_for + "fi" * (not table.is_array)
        )
    return table.then(operation)


def _signed(sign: Any, size: Any) -> "Traced | None":
    """The product, if the factors are sign(x) and log1p(|x|) or sqrt(|x|) of the same x."""
    if not (isinstance(sign, Traced) and isinstance(size, Traced)):
        return None
    before = sign.operations[:-1]
    for function in (np.log1p, np.sqrt):
        wanted = (*before, UNARY[np.sign]), (*before, UNARY[np.absolute], UNARY[function])
        if (sign.operations, size.operations) == wanted and sign.is_array == size.is_array:
            # An operation with a whole result refuses the least integer, whose `abs` wraps around.
            chain = *before, UNARY[np.positive], with_sign(UNARY[function])
            return Traced(chain, sign.is_array)
    return None


def _constant(value: Any) -> Any:
    if isinstance(value, Traced):
        _refuse("combines two results, which need not keep any order")
    if not isinstance(value, int | float | np.integer | np.floating) or value != value:
        _refuse(f"computes with a {type(value).__name__} where a number is needed")
    return value


def _require_plain(value: Any, name: str, seen: list[Any]) -> None:
    """Refuse whatever could let a function tell the stand-in from a table, or change over time."""
    if value is None or isinstance(value, Real | str) or any(value is v for v in (*_KNOWN, *seen)):
        return
    seen.append(value)
    if type(value) is partial:
        for each in (value.func, *value.args, *value.keywords.values()):
            _require_plain(each, getattr(each, "__name__", type(each).__name__), seen)
    elif isinstance(value, FunctionType):
        _require_plain_code(value, seen)
    else:
        _refuse(f"uses {name!r}, which is not known to act on each number alone and in order")


def _require_plain_code(function: FunctionType, seen: list[Any]) -> None:
    code = function.__code__
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    used = dict(zip(code.co_freevars, cells, strict=True)) | (function.__kwdefaults__ or {})
    parameters = code.co_varnames[: code.co_argcount]
    used |= dict(zip(parameters[::-1], (function.__defaults__ or ())[::-1], strict=False))
    scope = vars(builtins) | function.__globals__
    for instruction in dis.get_instructions(code):
        name = instruction.argval
        if instruction.opname.startswith(_FORBIDDEN):
            _refuse(f"{function.__name__!r} is more than a formula")
        elif instruction.opname == "LOAD_GLOBAL":
            used[name] = scope.get(name, NotImplemented)
        elif instruction.opcode in dis.hasname and name not in _ATTRIBUTES:
            used[name] = NotImplemented
    for name, value in used.items():
        _require_plain(value, name, seen)

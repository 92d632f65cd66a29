"""A vector of 64 numbers for kernels, one lane per row, and masks of one bit per lane.

The compiler vectorises a plain loop only if it can rule out overlapping arrays, keeps nothing in
registers between loops, and cannot use the bits of an integer as a mask. So the kernels state
their vectors themselves. These are LLVM's generic vectors, which it maps to whatever the machine
has: 8 AVX-512 registers, 16 of AVX2, or 32 of NEON.

`+`, `-`, `*` and, for floats, `/` take two vectors, or a vector and a scalar. A mask is an int64.
Narrow vectors have this arithmetic, but no masks. The intrinsics work only inside kernels.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from whyproof.runtime.jit import kernel

LANES = 64
#: The lanes of a narrow vector.
NARROW = 4
#: The mask of every lane.
ALL = -1

_CACHE_LINE = 64
_MASK = ir.IntType(LANES)
_INDEX = ir.IntType(32)

#: A `subroutine` that also passes no vectors or arguments through memory.
inlined = kernel(_nrt=False, no_cpython_wrapper=True, forceinline=True)

#: An index that needs no check for being negative, and an integer of the width that Python's have
#: in kernels, so that what it is passed to compiles once.
unsigned = cast(Callable[[Any], int], np.uint32)
widened = cast(Callable[[Any], int], np.int64)


def block_count(count: int) -> int:
    """The vectors that `count` numbers fill."""
    return -(-count // LANES)


def aligned(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line, so that no register straddles two."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    memory = np.empty(size + _CACHE_LINE, dtype=np.uint8)
    offset = -memory.__array_interface__["data"][0] % _CACHE_LINE
    return np.ndarray(shape, dtype, memory, offset)


class Vector(types.Type):
    """Numba's type for a vector."""

    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """`value` itself if it is a vector, else its copy in every lane."""
    if isinstance(given, Vector):
        return value
    scalar = context.cast(builder, value, given, vector.dtype)
    blank = ir.Constant(ir.VectorType(scalar.type, vector.lanes), ir.Undefined)
    first = builder.insert_element(blank, scalar, _INDEX(0))
    zeros = ir.Constant(ir.VectorType(_INDEX, vector.lanes), None)
    return builder.shuffle_vector(first, blank, zeros)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The last two arguments, as vectors of the result's type."""
    pairs = zip(values[-2:], signature.args[-2:], strict=True)
    return [_as_vector(context, builder, *pair, signature.return_type) for pair in pairs]


def _address(context: Any, builder: Any, array_type: Any, vector: Vector, values: Any) -> Any:
    """Of vector number `values[1]` in the array `values[0]`."""
    data = context.make_array(array_type)(context, builder, values[0]).data
    first = builder.bitcast(data, context.get_value_type(vector).as_pointer())
    return builder.gep(first, [values[1]], inbounds=True)


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def result_type(_: Any) -> Any:
        return lambda a, b: next((each for each in (a, b) if isinstance(each, Vector)), None)

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature, values)
        if isinstance(signature.return_type.dtype, types.Integer):
            return getattr(builder, instruction)(*operands)
        # "contract" fuses a product with a sum; it reorders nothing.
        return getattr(builder, "f" + instruction)(*operands, flags=("contract",))


_define_operator(operator.add, "add")
_define_operator(operator.sub, "sub")
_define_operator(operator.mul, "mul")
_define_operator(operator.truediv, "div")


def _define_makers(lanes: int) -> tuple[Any, Any]:
    """The two ways to make a vector of so many lanes."""

    @intrinsic
    def spread(_: Any, number: Any) -> Any:
        """A number in every lane."""
        vector = Vector(types.unliteral(number), lanes)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _as_vector(context, builder, values[0], vector.dtype, vector)

        return vector(vector.dtype), generate

    @intrinsic
    def load(_: Any, array: Any, number: Any) -> Any:
        """The vector with this number, counting from the start of a contiguous array."""
        vector = Vector(array.dtype, lanes)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _address(context, builder, array, vector, values)
            return builder.load(address, align=array.dtype.bitwidth // 8)

        return (vector(array, types.int64), generate) if array.layout == "C" else None

    return spread, load


spread, load = _define_makers(LANES)
spread_narrow, load_narrow = _define_makers(NARROW)


@intrinsic
def store(_: Any, array: Any, number: Any, vector: Any) -> Any:
    """Write a vector where `load` or `load_narrow` would read it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, vector, values)
        builder.store(values[2], address, align=array.dtype.bitwidth // 8)

    signature = types.void(array, types.int64, Vector(array.dtype, vector.lanes))
    return (signature, generate) if array.layout == "C" else None


@intrinsic
def flat(_: Any, lines: Any) -> Any:
    """A contiguous array in one dimension. Numba's own `ravel` costs a call and may allocate."""
    result = lines.copy(ndim=1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(lines)(context, builder, values[0])
        view = context.make_array(result)(context, builder)
        size = source.itemsize
        layout = {"shape": [source.nitems], "strides": [size], "itemsize": size}
        context.populate_array(view, data=source.data, meminfo=None, **layout)
        return view._getvalue()

    return (result(lines), generate) if lines.layout == "C" else None


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes of the mask and `other` in the rest. Each is a vector or a scalar."""
    result = chosen if isinstance(chosen, Vector) else Vector(types.unliteral(chosen))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.VectorType(ir.IntType(1), LANES))
        return builder.select(bits, *_operands(context, builder, signature, values))

    return result(types.int64, chosen, other), generate


@intrinsic
def between(_: Any, vector: Any, low: Any, high: Any) -> Any:
    """The mask of the integers from `low` to `high`, inclusive."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        least, most = (_as_vector(context, builder, v, low, vector) for v in values[1:])
        above = builder.icmp_signed(">=", values[0], least)
        below = builder.icmp_signed("<=", values[0], most)
        return builder.bitcast(builder.and_(above, below), _MASK)

    low = types.int64
    return types.int64(vector, low, low), generate


@intrinsic
def bit_at(_: Any, words: Any, positions: Any) -> Any:
    """The mask of bit `positions % 64` of `words`. Each is a vector or a scalar of integers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def constant(number: int) -> Any:
            return _as_vector(context, builder, _MASK(number), types.int64, Vector(types.int64))

        pairs = zip(values, signature.args, strict=True)
        bits, shifts = (_as_vector(context, builder, *pair, Vector(types.int64)) for pair in pairs)
        shifts = builder.and_(builder.zext(shifts, bits.type), constant(LANES - 1))
        chosen = builder.and_(bits, builder.shl(constant(1), shifts))
        return builder.bitcast(builder.icmp_unsigned("!=", chosen, constant(0)), _MASK)

    return types.int64(words, positions), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate

"""The operations of `lanes` as LLVM instructions. That module says what each one does.

The vectors are LLVM's generic ones, which it maps to whatever the machine has: 64 floats take 8
AVX-512 registers, 16 of AVX2, or 32 of NEON.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

#: The lanes of a vector, and of a narrow vector.
LANES, NARROW = 64, 4
#: By the features that Numba compiles for. They are in a cached kernel's name, so it always fits.
_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
#: The lanes of a slice: so many that three slices fit in the machine's registers.
SLICE = LANES if _HAS_AVX512 else 16

_MASK = ir.IntType(LANES)
_INDEX = ir.IntType(32)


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
    """The address of vector number `values[1]` in the array `values[0]`."""
    array = context.make_array(array_type)(context, builder, values[0])
    if context.enable_boundscheck:
        # Numba's check lets no negative number pass, and a last, partial vector does not count.
        vectors = builder.udiv(array.nitems, array.nitems.type(vector.lanes))
        cgutils.do_boundscheck(context, builder, values[1], vectors)
    first = builder.bitcast(array.data, context.get_value_type(vector).as_pointer())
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
_define_operator(operator.and_, "and_")


def _define_makers(lanes: int) -> tuple[Any, Any]:
    """`spread` and `load` for vectors of so many lanes."""

    @intrinsic
    def spread(_: Any, number: Any) -> Any:
        vector = Vector(types.unliteral(number), lanes)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _as_vector(context, builder, values[0], vector.dtype, vector)

        return vector(vector.dtype), generate

    @intrinsic
    def load(_: Any, array: Any, number: Any) -> Any:
        vector = Vector(array.dtype, lanes)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _address(context, builder, array, vector, values)
            return builder.load(address, align=array.dtype.bitwidth // 8)

        return (vector(array, types.int64), generate) if array.layout == "C" else None

    return spread, load


_spread, _load = _define_makers(LANES)
_spread_slice, _load_slice = _define_makers(SLICE)
_spread_narrow, _load_narrow = _define_makers(NARROW)


@intrinsic
def _store(_: Any, array: Any, number: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, vector, values)
        builder.store(values[2], address, align=array.dtype.bitwidth // 8)

    signature = types.void(array, types.int64, Vector(array.dtype, vector.lanes))
    return (signature, generate) if array.layout == "C" else None


@intrinsic
def _where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    result = chosen if isinstance(chosen, Vector) else Vector(types.unliteral(chosen))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = _lane_bits(builder, values[0], result)
        return builder.select(bits, *_operands(context, builder, signature, values))

    return result(types.int64, chosen, other), generate


def _lane_bits(builder: Any, mask: Any, vector: Vector) -> Any:
    """The lowest bits of a mask as truth values for the lanes of a vector.

    Only AVX-512 has registers for those. Elsewhere each lane takes a part of the mask that is as
    wide as itself, and shifts its own bit to the sign's place.
    """
    if _HAS_AVX512:
        return builder.bitcast(mask, ir.VectorType(ir.IntType(1), LANES))
    width, lanes = vector.dtype.bitwidth, range(vector.lanes)
    parts = ir.Constant(ir.VectorType(ir.IntType(width), LANES // width), ir.Undefined)
    for at in range(LANES // width):
        part = builder.trunc(builder.lshr(mask, _MASK(at * width)), parts.type.element)
        parts = builder.insert_element(parts, part, _INDEX(at))
    places = ir.Constant(ir.VectorType(_INDEX, len(lanes)), [lane // width for lane in lanes])
    copies = builder.shuffle_vector(parts, parts, places)
    shifted = builder.shl(copies, ir.Constant(copies.type, [~lane % width for lane in lanes]))
    return builder.icmp_signed("<", shifted, ir.Constant(copies.type, None))


@intrinsic
def _between(_: Any, vector: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        least, most = (_as_vector(context, builder, v, low, vector) for v in values[1:])
        above = builder.icmp_signed(">=", values[0], least)
        below = builder.icmp_signed("<=", values[0], most)
        return builder.bitcast(builder.and_(above, below), _MASK)

    low = types.int64
    return types.int64(vector, low, low), generate


@intrinsic
def _bit_at(_: Any, words: Any, positions: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def constant(number: int) -> Any:
            return _as_vector(context, builder, _MASK(number), types.int64, Vector(types.int64))

        pairs = zip(values, signature.args, strict=True)
        bits, shifts = (_as_vector(context, builder, *pair, Vector(types.int64)) for pair in pairs)
        shifts = builder.and_(builder.zext(shifts, bits.type), constant(LANES - 1))
        chosen = builder.and_(bits, builder.shl(constant(1), shifts))
        return builder.bitcast(builder.icmp_unsigned("!=", chosen, constant(0)), _MASK)

    return types.int64(words, positions), generate

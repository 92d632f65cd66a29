"""Named tuples that kernels pass by address.

Numba passes a tuple by value, seven numbers or more for each array in it. A call within the search
would have hundreds of arguments, and most of LLVM's time would go into removing them again. So a
named tuple that comes from Python is unpacked once, onto the stack of the entry, and kernels pass
its address. They can pass it on, unpack it and read its members, and do nothing else with it.

The arrays hold no reference. Only kernels without reference counts get such tuples, and Python's
own tuple keeps the arrays alive for the call.
"""

import hashlib
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

#: Every member starts at a multiple of so many bytes.
ALIGNMENT = 8


class Borrowed(types.BaseTuple):
    """Numba's type for the address of a named tuple's members."""

    def __init__(self, whole: Any) -> None:
        self.whole, self.fields, self.types = whole, whole.fields, tuple(map(borrowed, whole))
        digest = hashlib.sha256(f"{whole.instance_class} {self.fields} {self.types}".encode())
        super().__init__(f"{whole.instance_class.__name__}_{digest.hexdigest()[:32]}")

    def __len__(self) -> int:
        return len(self.types)

    def __getitem__(self, position: int) -> Any:
        return self.types[position]


def borrowed(kind: Any) -> Any:
    """The `Borrowed` form of a named tuple of arrays, numbers and such tuples, else the type."""
    if isinstance(kind, types.BaseNamedTuple):
        plain = Borrowed, types.Array, types.Integer, types.Float, types.Boolean, types.NoneType
        if all(isinstance(borrowed(member), plain) for member in kind):
            return Borrowed(kind)
    return kind


@cache
def size_of(kind: Any) -> int:
    """The bytes that a member, or all members of a `Borrowed`, take on the stack."""
    if isinstance(kind, Borrowed):
        return sum(map(size_of, kind.types))
    context = cpu_target.target_context
    return -(-context.get_abi_sizeof(context.get_value_type(kind)) // ALIGNMENT) * ALIGNMENT


@register_model(Borrowed)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Borrowed) -> None:
        super().__init__(manager, kind, cgutils.voidptr_t)


@infer_getattr
class _Members(AttributeTemplate):
    key = Borrowed

    def generic_resolve(self, kind: Borrowed, name: str) -> Any:
        return kind[kind.fields.index(name)] if name in kind.fields else None


def _member_address(context: Any, builder: Any, kind: Borrowed, address: Any, position: int) -> Any:
    offset = cgutils.intp_t(sum(map(size_of, kind.types[:position])))
    address = builder.gep(address, [offset], inbounds=True)
    if isinstance(kind[position], Borrowed):
        return address
    return builder.bitcast(address, context.get_value_type(kind[position]).as_pointer())


def _read(context: Any, builder: Any, kind: Borrowed, address: Any, position: int) -> Any:
    address = _member_address(context, builder, kind, address, position)
    return address if isinstance(kind[position], Borrowed) else builder.load(address)


@lower_getattr_generic(Borrowed)
def _read_by_name(context: Any, builder: Any, kind: Borrowed, address: Any, name: str) -> Any:
    return _read(context, builder, kind, address, kind.fields.index(name))


@lower_builtin("static_getitem", Borrowed, types.IntegerLiteral)
def _read_by_position(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _read(context, builder, signature.args[0], *values)


@unbox(Borrowed)
def _unbox(kind: Borrowed, given: Any, entry: Any) -> Any:
    builder = entry.builder
    room = cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(64), size_of(kind) // ALIGNMENT))
    address = builder.bitcast(room, cgutils.voidptr_t)
    failed = _unpack(kind, given, entry, address)
    with builder.if_then(failed, likely=False):
        entry.pyapi.err_set_string("PyExc_TypeError", "a tuple's member is of another type")
    return NativeValue(address, is_error=failed)


def _unpack(kind: Borrowed, given: Any, entry: Any, address: Any) -> Any:
    """Write the members of a Python tuple at an address. The result says whether that failed."""
    builder, failed = entry.builder, cgutils.false_bit
    for position, member in enumerate(kind.types):
        item = entry.pyapi.tuple_getitem(given, position)
        target = _member_address(entry.context, builder, kind, address, position)
        if isinstance(member, Borrowed):
            error = _unpack(member, item, entry, target)
        elif isinstance(member, types.Array):  # with the two checks that Numba makes
            status = entry.pyapi.numba_array_adaptor(item, builder.bitcast(target, address.type))
            array = entry.context.make_array(member)(entry.context, builder, ref=target)
            wanted = cgutils.intp_t(_item_size(member.dtype))
            is_other = builder.icmp_unsigned("!=", array.itemsize, wanted)
            error = builder.select(cgutils.is_null(builder, status), is_other, cgutils.true_bit)
        else:
            native = entry.unbox(member, item)
            builder.store(native.value, target)
            error = native.is_error
        failed = builder.or_(failed, error)
    return failed


@cache
def _item_size(dtype: Any) -> int:
    context = cpu_target.target_context
    return context.get_abi_sizeof(context.get_data_type(dtype))

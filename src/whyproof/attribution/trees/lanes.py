"""Vectors of 64 numbers for kernels, with one lane per row, and masks of one bit per lane.

The compiler vectorises a plain loop only if it can rule out overlapping arrays, keeps nothing in
registers between loops, and cannot use the bits of an integer as a mask. So the kernels state
their vectors themselves. `+`, `-`, `*`, `/` for floats and `&` for integers take two vectors, or a
vector and a scalar. A mask is an int64. Narrow vectors have 4 lanes and arithmetic, but no masks.

A whole vector can fill all of a machine's registers. So the inner loops take it in *slices*, which
are as wide as the machine allows, and use the lowest bits of a mask. No result depends on that.

Each operation is defined here in NumPy, and that is what runs when kernels are not compiled.
Otherwise its twin in `intrinsics` takes its place, and only kernels can call it.
"""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from whyproof.attribution.trees import intrinsics
from whyproof.runtime.jit import IS_COMPILED, Function, kernel

LANES, SLICE, NARROW = intrinsics.LANES, intrinsics.SLICE, intrinsics.NARROW
#: The slices of a vector.
SLICES = LANES // SLICE
#: The mask of every lane.
ALL = -1

_CACHE_LINE = 64
_LANE_BITS = 1 << np.arange(LANES, dtype=np.int64)

#: A `subroutine` that also passes no vectors or arguments through memory.
inlined = kernel(_nrt=False, forceinline=True)


def block_count(count: int) -> int:
    """The vectors that `count` numbers fill."""
    return -(-count // LANES)


def aligned(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line, so that no register straddles two."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, dtype=np.uint8)
    offset = -memory.__array_interface__["data"][0] % _CACHE_LINE
    return np.ndarray(shape, dtype, memory, offset)


def _has_intrinsic(plain: Function) -> Function:
    """Where kernels are compiled, replace a function by the intrinsic that is named after it."""
    return cast(Function, getattr(intrinsics, f"_{plain.__name__}")) if IS_COMPILED else plain


@_has_intrinsic
def spread(number: float) -> Any:
    """A vector with this number in every lane."""
    return np.full(LANES, number)


@_has_intrinsic
def spread_slice(number: float) -> Any:
    """A slice with this number in every lane."""
    return np.full(SLICE, number)


@_has_intrinsic
def spread_narrow(number: float) -> Any:
    """A narrow vector with this number in every lane."""
    return np.full(NARROW, number)


@_has_intrinsic
def load(array: NDArray[Any], number: int) -> Any:
    """The vector with this number, counting from the start of a contiguous array."""
    return _vector_in(array, number, LANES).copy()


@_has_intrinsic
def load_slice(array: NDArray[Any], number: int) -> Any:
    """The slice with this number, counting from the start of a contiguous array."""
    return _vector_in(array, number, SLICE).copy()


@_has_intrinsic
def load_narrow(array: NDArray[Any], number: int) -> Any:
    """The narrow vector with this number, counting from the start of a contiguous array."""
    return _vector_in(array, number, NARROW).copy()


@_has_intrinsic
def store(array: NDArray[Any], number: int, vector: Any) -> None:
    """Write a vector where the `load` of its width would read it."""
    _vector_in(array, number, len(vector))[:] = vector


@_has_intrinsic
def where(mask: int, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes of the mask and `other` in the rest. Each is a vector or a scalar.

    The result is a slice only if `chosen` is one.
    """
    lanes = len(chosen) if np.ndim(chosen) else LANES
    return np.where(mask & _LANE_BITS[:lanes], chosen, other)


@_has_intrinsic
def between(vector: Any, low: int, high: int) -> int:
    """The mask of the lanes that hold an integer from `low` to `high`, inclusive."""
    return int(_LANE_BITS[(low <= vector) & (vector <= high)].sum())


@_has_intrinsic
def bit_at(words: Any, positions: Any) -> int:
    """The mask of bit `positions % 64` of `words`. One is a vector, and the other a scalar."""
    return int(_LANE_BITS[(np.int64(words) & _LANE_BITS[positions % LANES]) != 0].sum())


def _vector_in(array: NDArray[Any], number: int, lanes: int) -> NDArray[Any]:
    if not 0 <= number < array.size // lanes:
        raise IndexError("index is out of bounds")
    return array.reshape(-1)[number * lanes : (number + 1) * lanes]

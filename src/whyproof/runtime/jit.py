"""The one way in which kernels are compiled, and the few helpers that all of them share.

Kernels differ from plain Numba in four ways, which make them quicker to run or to compile:

- An array index that is not a constant must not be negative. It does not count from the end.
- A narrow signed integer or a literal becomes an int64 when it is passed to another kernel, so that
  each kernel compiles once.
- Without reference counts, a named tuple from Python is passed by address (`borrowed`).
- A kernel has no inner function and does not call itself. Only Python and other kernels call it.

With `NUMBA_DISABLE_JIT=1` they run as plain Python, and with `NUMBA_BOUNDSCHECK=1` an index outside
its array raises. `.ci/run` tests both.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
from numba.cpython.unsafe import numbers

from whyproof.runtime.compiler import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

#: False where kernels run as plain Python.
IS_COMPILED = not numba.config.DISABLE_JIT


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, shared: bool = False, **options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, shared: bool = False, **options: Any) -> Any:
    """Compile on first call, without the GIL, and keep the machine code on disk.

    `options` are `numba.njit`'s. Kernels check neither bounds nor division by zero, so callers
    validate first. Never allow reordered arithmetic (`fastmath`) where a proof rests on it.
    """

    def compile_lazily(function: Function) -> Function:
        # Numba would take what is not stated from whichever caller is compiled first.
        settings = {"error_model": "numpy", "_nrt": True, "forceinline": False, **options}
        return cast(Function, Kernel(function, settings, shared)) if IS_COMPILED else function

    return compile_lazily if function is None else compile_lazily(function)


#: Kernels that allocate nothing run without reference counts. These two differ only for the reader:
#: Python calls an `entry_point`, and only other kernels call a `subroutine`.
entry_point = subroutine = kernel(_nrt=False)
#: The same for a large kernel with several callers. They call one copy of its machine code, where
#: they would each compile their own.
shared_kernel = kernel(_nrt=False, shared=True)


class Shortcuts(dict[Any, Any]):
    """Calls kernels without Numba's look at the arguments' types, which can outlast the call.

    `shortcuts.of(kernel)` must always be given what it was given first: the same types of numbers,
    and contiguous arrays. With `NUMBA_BOUNDSCHECK=1` that is checked.
    """

    def of(self, function: Function) -> Function:
        """The shortcut to a kernel."""
        return self[function] if IS_COMPILED else function

    def __missing__(self, function: Any) -> Callable[..., Any]:
        signatures = set()

        def resolve(*arguments: Any) -> Any:
            signatures.add(signature := tuple(map(function.typeof_pyval, arguments)))
            assert len(signatures) == 1, f"{function.__name__} was given {signatures}"
            compiled = function.compile(signature)
            self[function] = resolve if numba.config.BOUNDSCHECK else compiled
            return compiled(*arguments)

        return resolve


#: Widens a number in a kernel. It is NumPy's type, which type checkers do not take for an `int`.
int64: Callable[[Any], int] = cast(Any, np.int64)

#: The position of the lowest set bit of a word that is not zero.
lowest_bit: Callable[[Any], int] = (
    numbers.trailing_zeros
    if IS_COMPILED
    else lambda word: (int(word) & -int(word)).bit_length() - 1
)

#: An array of records, or one of them. Kernels read the fields as attributes.
Records = Any


def record(ints: str = "", longs: str = "", flags: str = "") -> np.dtype[Any]:
    """A record type with the named 32-bit, 64-bit and boolean fields."""
    kinds = ((longs, np.int64), (ints, np.int32), (flags, np.bool_))
    fields = np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)
    return fields if IS_COMPILED else np.dtype((np.record, fields))

"""Where kernels are compiled otherwise than by Numba, they must still do what Python does."""

import pickle
from typing import Any, NamedTuple

import numpy as np
import pytest

from whyproof.runtime.jit import IS_COMPILED, entry_point, kernel, record, shared_kernel, subroutine

pytestmark = pytest.mark.skipif(not IS_COMPILED, reason="needs the compiler")


class Inner(NamedTuple):
    is_doubled: bool
    table: Any
    weight: float


class Outer(NamedTuple):
    nothing: None
    inner: Inner
    offset: int
    records: Any


@subroutine
def weighted(inner, row):
    is_doubled, table, weight = inner
    return table[row, 1] * weight * (2 if is_doubled else 1)


@shared_kernel
def total(outer):
    result = 0.0
    for row in range(len(outer.inner.table)):
        outer.records[row].count += outer.offset
        result += weighted(outer.inner, row)
    return result


@entry_point
def twice(outer):
    return total(outer) + total(outer)


def test_every_member_of_a_borrowed_tuple_arrives():
    records = np.zeros(3, record("count", "unused"))
    outer = Outer(None, Inner(True, np.arange(6, dtype=np.int16).reshape(3, 2), 0.5), 7, records)
    assert [twice(outer), total(outer)] == [18, 9]
    assert records["count"].tolist() == [21] * 3
    assert pickle.loads(pickle.dumps(total)) is total
    direct = total.compile((total.typeof_pyval(outer),))
    for wrong in np.zeros(3, np.int8), [0, 0, 0]:
        with pytest.raises(TypeError, match="another type"):
            direct(outer._replace(records=wrong))


@kernel
def shuffle(line, table, at):
    line[-1], line[0], line[np.uint8(at)] = table[-1, -2], table[1, 2], table[at][np.int32(at)]
    table[-2, 0], table[0, 1], table[at, np.int32(2)] = line[-2], 3.9, line[at + 1]
    return table[1:]


@pytest.mark.parametrize("order", "CF")
def test_indices_mean_what_they_do_in_python(order):
    results = []
    for function in shuffle, shuffle.py_func:
        line, table = np.arange(20.0, 25.0), np.arange(12).reshape(3, 4).copy(order)
        results.append([function(line, table, 1).tolist(), line.tolist(), table.tolist()])
    assert results[0] == results[1]

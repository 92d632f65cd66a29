"""Universal Binary JSON, as XGBoost writes it. Typed arrays come back as views of the bytes.

Nearly all of a model is its list of trees, which are objects with the same members. Python would
take long over each of those, so NumPy steps through all the objects together: see `AlikeObjects`.
"""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.model.arrays import Longs
from whyproof.readers.node_arrays import Damaged, require

MOST_DEPTH = 32

_CODES = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_NUMBERS = {ord(marker): struct.Struct(f">{code}") for marker, code in _CODES.items()}
_DTYPES = {ord(marker): np.dtype(f">{code}") for marker, code in _CODES.items()}
_COUNTS = {marker: _NUMBERS[marker] for marker in b"iUIlL"}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _TYPE, _COUNT, _STRING = b"{}[]$#S"
_TYPED_ARRAYS = {b"[$%c#L" % marker: dtype for marker, dtype in _DTYPES.items()}
_NUMBER_SIZES = np.array([_NUMBERS[at].size if at in _NUMBERS else 0 for at in range(256)])
_TEXT_HEAD = struct.Struct(">2sQ")
_TREE_OPENING = b"{L\0\0\0\0\0\0\0\x0cbase_weights"
_CUT_OFF, _UNLIKE = "it ends too early", "its objects differ in form"


class _Arrays(NamedTuple):
    """One typed array of each object."""

    dtype: np.dtype[Any]
    starts: Longs
    counts: Longs


@dataclass(frozen=True, eq=False)
class AlikeObjects(Sequence[Any]):
    """A list of objects with the same keys and types. Each is read only if it is asked for."""

    content: bytes
    starts: Longs
    arrays: dict[str, _Arrays]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, at: Any) -> Any:
        if not isinstance(at, slice):
            return _value(self.content, int(self.starts[at]), 0)[0]
        arrays = {
            key: _Arrays(dtype, starts[at], counts[at])
            for key, (dtype, starts, counts) in self.arrays.items()
        }
        return AlikeObjects(self.content, self.starts[at], arrays)

    def end_to_end(self, key: str) -> tuple[Longs, NDArray[Any]]:
        """The length of each object's typed array with this key, and all their numbers."""
        dtype, starts, counts = self.arrays[key]
        spans = zip(starts.tolist(), (starts + counts * dtype.itemsize).tolist(), strict=True)
        content = self.content
        return counts, np.frombuffer(b"".join([content[start:end] for start, end in spans]), dtype)


def loads(content: bytes) -> Any:
    """The value that the bytes hold."""
    try:
        return _value(content, 0, 0)[0]
    except (IndexError, struct.error):
        raise Damaged(_CUT_OFF) from None
    except KeyError:
        raise Damaged("it holds a byte that is no type marker") from None


def _value(content: bytes, at: int, depth: int) -> tuple[Any, int]:
    marker = content[at]
    at += 1
    if marker == _ARRAY:
        if content[at] != _TYPE:
            return _list(content, at, depth + 1)
        dtype = _DTYPES[content[at + 1]]
        count, at = _count(content, at + 3, dtype.itemsize)
        return np.frombuffer(content, dtype, count, at), at + count * dtype.itemsize
    if marker == _OBJECT:
        return _object(content, at, depth + 1)
    if marker == _STRING:
        return _text(content, at)
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    number = _NUMBERS[marker]
    return number.unpack_from(content, at)[0], at + number.size


def _count(content: bytes, at: int, item_size: int) -> tuple[int, int]:
    number = _COUNTS[content[at]]
    (count,) = number.unpack_from(content, at + 1)
    at += 1 + number.size
    if not 0 <= count * item_size <= len(content) - at:
        raise Damaged(_CUT_OFF)
    return count, at


def _text(content: bytes, at: int) -> tuple[str, int]:
    count, at = _count(content, at, 1)
    return content[at : at + count].decode(), at + count


def _object(content: bytes, at: int, depth: int) -> tuple[dict[str, Any], int]:
    require(depth <= MOST_DEPTH, "it is nested too deeply")
    members: dict[str, Any] = {}
    while content[at] != _OBJECT_END:
        key, at = _text(content, at)
        members[key], at = _value(content, at, depth)
    return members, at + 1


def _list(content: bytes, at: int, depth: int) -> tuple[Sequence[Any], int]:
    require(depth <= MOST_DEPTH, "it is nested too deeply")
    count, at = _count(content, at + 1, 1) if content[at] == _COUNT else (None, at)
    if count and content.startswith(_TREE_OPENING, at):
        with suppress(Damaged, IndexError, KeyError):  # read one by one, they show what is wrong
            return _alike_objects(content, at, count, depth)
    items, at = _leading_items(content, at, count) if count else ([], at)
    while content[at] != _ARRAY_END if count is None else len(items) < count:
        item, at = _value(content, at, depth)
        items.append(item)
    return items, at + (count is None)


def _leading_items(content: bytes, at: int, count: int) -> tuple[list[Any], int]:
    """The start of a long list, in bulk: numbers that are all of one type, or a run of texts."""
    if (dtype := _DTYPES.get(content[at])) is not None:
        size = dtype.itemsize + 1
        end = at + size * count
        if end <= len(content) and content[at:end:size] == content[at : at + 1] * count:
            return np.ndarray(count, dtype, content, at + 1, (size,)).tolist(), end
    texts = []
    for _ in range(min(count, (len(content) - at) // _TEXT_HEAD.size)):
        markers, length = _TEXT_HEAD.unpack_from(content, at)
        end = at + _TEXT_HEAD.size + length
        if markers != b"SL" or end + _TEXT_HEAD.size > len(content):
            break
        texts.append(content[end - length : end].decode())
        at = end
    return texts, at


def _alike_objects(content: bytes, at: int, count: int, depth: int) -> tuple[AlikeObjects, int]:
    """The objects from `at` on, and their end.

    Each is guessed to start where a tree's opening next occurs. The guesses are right if each
    object then ends where the next one starts.
    """
    found = re.compile(re.escape(_TREE_OPENING)).finditer(content, at)
    starts = np.array([match.start() for match in islice(found, count)])
    arrays: dict[str, _Arrays] = {}
    ends = _pass_objects(content, starts, arrays, depth + 1)
    require(len(starts) == count and np.array_equal(ends[:-1], starts[1:]), _UNLIKE)
    return AlikeObjects(content, starts, arrays), int(ends[-1])


def _pass_objects(content: bytes, at: Longs, arrays: dict[str, _Arrays], depth: int) -> Longs:
    """The ends of objects that have the form of the first. Their typed arrays go to `arrays`."""
    require(depth <= MOST_DEPTH, _UNLIKE)
    at = _pass_same(content, at, 1)
    while content[at[0]] != _OBJECT_END:
        key, value = _text(content, int(at[0]))
        at = _pass_same(content, at, value - at[0])
        dtype = _TYPED_ARRAYS.get(content[value : value + 5])
        arrays.pop(key, None)  # of two members with one key, the last counts
        if content[value] == _OBJECT:
            at = _pass_objects(content, at, {}, depth + 1)
        elif content[value] in _NUMBERS:
            sizes = _NUMBER_SIZES[_read_at(content, at, "u1")]
            require(sizes.all(), _UNLIKE)
            at = at + 1 + sizes
        else:
            require(dtype is not None or content.startswith(b"SL", value), _UNLIKE)
            at = _pass_same(content, at, 2 if dtype is None else 5) + 8
            counts = _read_at(content, at - 8, ">u8")
            require(counts.max() <= len(content), _UNLIKE)
            counts = counts.astype(np.int64)
            if dtype is not None:
                arrays[key] = _Arrays(dtype, at, counts)
            at = at + counts * (1 if dtype is None else dtype.itemsize)
    return _pass_same(content, at, 1)


def _pass_same(content: bytes, at: Longs, size: int) -> Longs:
    """The positions after so many bytes, which must be the same at each."""
    found = _read_at(content, at, f"V{size}").tobytes()
    require(found == found[:size] * len(at), _UNLIKE)
    return at + size


def _read_at(content: bytes, at: Longs, dtype: str) -> NDArray[Any]:
    """The item that starts at each of these bytes."""
    count = len(content) - np.dtype(dtype).itemsize + 1
    return np.ndarray(count, dtype, content, strides=(1,))[at]

"""The kernels that Python calls, with the types of their arguments, as `signatures.txt` lists them.

Numba learns the types from a call. The list lets a kernel be compiled before any model is at hand.
`.ci/kernel_signatures.py` writes it from what the tests compile, and checks that it is complete.

Each line is a kernel and its arguments, or `Name = Class` and the members of a named tuple. A type
is a number's, `none`, such a name, or an array like `int32[:,:]`, perhaps with `F`, `A` or
`readonly` behind a `+`. An array of records is written with the constant that holds their dtype.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba import types

LIST = Path(__file__).with_suffix(".txt")


class Signature(NamedTuple):
    """A kernel's name within the package, and its arguments as the list writes them."""

    name: str
    arguments: list[str]
    #: The class and the members of each named tuple of the list.
    tuples: dict[str, list[str]]

    @property
    def kernel(self) -> Any:
        """The kernel. This imports its module."""
        return _imported(self.name)

    @property
    def kinds(self) -> tuple[Any, ...]:
        """Numba's types of the arguments."""
        return tuple(map(self._kind, self.arguments))

    def _kind(self, word: str) -> Any:
        if word in self.tuples:
            name, *members = self.tuples[word]
            return types.BaseTuple.from_types([*map(self._kind, members)], _imported(name))
        if array := re.fullmatch(r"(.+)\[([:,]*)\](?:\+([FA]))?(\+readonly)?", word):
            item, axes, layout, readonly = array.groups()
            return types.Array(self._kind(item), axes.count(":"), layout or "C", bool(readonly))
        if "." in word:
            return numba.from_dtype(_imported(word))
        return types.boolean if word == "bool" else getattr(types, word)


def read_signatures() -> list[Signature]:
    """The list, in its order."""
    lines = LIST.read_text(encoding="utf-8").splitlines()
    words = [line.split() for line in lines if line and not line.startswith("#")]
    tuples = {first: rest[1:] for first, *rest in words if rest[:1] == ["="]}
    return [Signature(first, rest, tuples) for first, *rest in words if first not in tuples]


def _imported(name: str) -> Any:
    module, _, member = name.rpartition(".")
    return getattr(import_module(f"whyproof.{module}"), member)

"""Fail if the kernel cache holds an entry that `whyproof compile` would not make.

Run it after the tests. With `--write` it lists the cache's entries for `whyproof compile` instead.
"""

import pickle
import re
import sys
from functools import cache as remembered
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
from numba import types

import whyproof
from whyproof.runtime import cache
from whyproof.runtime.precompiling import LATE_KERNELS
from whyproof.runtime.signatures import LIST, read_signatures

HEADER = "# Written by `python .ci/kernel_signatures.py --write`. See signatures.py."
PACKAGE = Path(whyproof.__file__).parent


def cached_signatures() -> set[tuple[str, tuple[Any, ...]]]:
    """Each entry's kernel, and the types of its arguments as Python gives them."""
    found = set()
    for path in cache.main_folder().glob("whyproof.*.entry"):
        if content := cache.load(path.name):
            kinds = tuple(getattr(kind, "whole", kind) for kind in pickle.loads(content)[0])
            found.add((path.name.removeprefix("whyproof.").rsplit(".", 2)[0], kinds))
    return found


@remembered
def record_names() -> dict[Any, str]:
    """The constant that holds each record type."""
    names: dict[Any, str] = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        module = ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        for name in re.findall(
            r"^(\w+) = (?:record|np.dtype)\(", path.read_text(encoding="utf-8"), re.M
        ):
            dtype = getattr(import_module(f"whyproof.{module}"), name)
            names.setdefault(numba.from_dtype(dtype), f"{module}.{name}")
    return names


def word_for(kind: Any, tuples: dict[str, str]) -> str:
    """A type as the list writes it. A new named tuple is added to `tuples`, by its definition."""
    if isinstance(kind, types.Array):
        layout, readonly = (
            f"+{kind.layout}" * (kind.layout != "C"),
            "+readonly" * (not kind.mutable),
        )
        return f"{word_for(kind.dtype, tuples)}[{','.join(':' * kind.ndim)}]{layout}{readonly}"
    if isinstance(kind, types.BaseNamedTuple):
        name = kind.instance_class.__name__
        path = f"{kind.instance_class.__module__.removeprefix('whyproof.')}.{name}"
        definition = " ".join([path, *(word_for(member, tuples) for member in kind)])
        earlier = sum(each.split("-")[0] == name for each in tuples.values())
        return tuples.setdefault(definition, f"{name}-{earlier + 1}" if earlier else name)
    return record_names()[kind] if isinstance(kind, types.Record) else str(kind)


def as_text(signatures: set[tuple[str, tuple[Any, ...]]]) -> str:
    """The list. Of a kernel's signatures the plainest, with the shortest types, comes first."""
    tuples: dict[str, str] = {}
    ordered = sorted(signatures, key=lambda each: (each[0], len(str(each[1])), str(each[1])))
    calls = [" ".join([name, *(word_for(k, tuples) for k in kinds)]) for name, kinds in ordered]
    definitions = sorted(f"{name} = {definition}" for definition, name in tuples.items())
    return "\n".join([HEADER, "", *definitions, "", *calls, ""])


def main() -> None:
    """Write the list if that is asked for, and check it."""
    if not (cached := cached_signatures()):
        sys.exit(f"{cache.main_folder()} holds no kernel of this source; run the tests first.")
    if sys.argv[1:] == ["--write"]:
        LIST.write_text(as_text(cached), encoding="utf-8")
    listed = {(each.name, each.kinds) for each in read_signatures()}
    if missing := sorted({name for name, _ in cached - listed}):
        sys.exit(
            f"`whyproof compile` misses a signature of {', '.join(missing)}. "
            "After the whole suite, run `python .ci/kernel_signatures.py --write`."
        )
    if gone := set(LATE_KERNELS) - {name for name, _ in listed}:
        sys.exit(f"LATE_KERNELS names {', '.join(sorted(gone))}, which the list lacks.")


if __name__ == "__main__":
    main()

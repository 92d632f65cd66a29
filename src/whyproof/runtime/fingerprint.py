"""Digests of what a result depends on, the same in every process."""

import hashlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import WhyproofError


def fingerprint(value: Any) -> str:
    """A digest of arrays, frames, dataclasses, containers and plain values, or of a path's file."""
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(b"%d:" % len(piece) + piece)
    return digest.hexdigest()


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's bytes, as `sha256sum` prints it."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise WhyproofError(f"{path}: it cannot be read: {error.strerror or error}") from None


def _pieces(value: Any) -> Iterator[bytes]:
    """Bytes that spell the value. Pickles would also spell caches and which objects are shared."""
    yield type(value).__name__.encode()
    if isinstance(value, Path):
        yield file_hash(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype}{value.shape}".encode()
        yield value.tobytes()
    elif isinstance(value, np.ndarray | pd.api.extensions.ExtensionArray | pd.Index):
        yield repr(np.asarray(value, dtype=object).tolist()).encode()
    elif isinstance(value, pd.DataFrame):
        yield from _pieces([(name, column.to_numpy()) for name, column in value.items()])
    elif hasattr(value, "get_columns"):  # a Polars frame
        yield from _pieces([(column.name, column.to_numpy()) for column in value.get_columns()])
    elif hasattr(value, "base_values") and not is_dataclass(value):  # a shap.Explanation
        yield from _pieces([value.values, value.base_values, value.feature_names])
    elif is_dataclass(value):
        yield from _pieces(compared_fields(value))
    elif isinstance(value, partial):
        yield from _pieces([value.func, value.args, value.keywords])
    elif hasattr(value, "get_params"):  # a fitted transformer, whose repr shows only its settings
        yield from _pieces(sorted(vars(value).items()))
    elif isinstance(value, Mapping | pd.Series):
        yield from _pieces(list(value.items()))
    elif isinstance(value, set | frozenset):
        yield from _pieces(sorted(map(repr, value)))
    elif isinstance(value, Sequence | Generator) and not isinstance(value, str | bytes | range):
        for item in value:
            yield from _pieces(item)
        yield b"end"
    elif hasattr(value, "toarray") or hasattr(value, "to_numpy"):  # such as a sparse matrix
        yield from _pieces(value.toarray() if hasattr(value, "toarray") else value.to_numpy())
    else:
        # A function's repr is its address.
        yield getattr(value, "__qualname__", repr(value)).encode()


def compared_fields(value: Any, but: str = "") -> dict[str, Any]:
    """The fields that make up a dataclass's value: not its caches, which are never compared."""
    names = (each.name for each in fields(value) if each.compare and each.name != but)
    return {name: getattr(value, name) for name in names}

"""Compiled kernels on disk, which belong to one exact source of the package.

Numba's own cache checks only the file of the kernel that is called. It would keep the old code of
a function or constant from another file, and pip leaves that cache behind in an upgrade. Nor does
it read a folder that it cannot write. Here each entry starts with a checksum of its content and of
every source file. Whatever is stale, damaged or unreadable is a miss, and whatever cannot be
written is compiled again by the next process.
"""

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np

from whyproof.errors import WhyproofError
from whyproof.runtime.files import atomic_write

_PACKAGE = Path(__file__).parents[1]


def _read_source() -> tuple[bytes, dict[Path, int]]:
    """A digest of the source and of the libraries that compile it, and when each file changed."""
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
    digest, changed = hashlib.sha256(str(versions).encode()), {}
    for path in sorted(_PACKAGE.rglob("*.py")):
        with suppress(FileNotFoundError):  # such as an editor's lock
            changed[path], source = path.stat().st_mtime_ns, path.read_bytes()
            digest.update(f"{path.relative_to(_PACKAGE)} {len(source)}".encode() + source)
    return digest.digest(), changed


#: The source that this process runs.
_SOURCE, _CHANGED = _read_source()


@cache
def main_folder() -> Path:
    """The folder under `NUMBA_CACHE_DIR`, or else beside the package. It may be read-only."""
    if numba.config.CACHE_DIR:
        return _own_folder(numba.config.CACHE_DIR)
    return _PACKAGE / "__pycache__" / "kernels"


def _own_folder(shared: str) -> Path:
    """Installations that differ may share a folder, and must not replace each other's entries."""
    return Path(shared, f"whyproof-{_SOURCE.hex()[:16]}").absolute()


def check_writable(folder: Path) -> None:
    """Make the folder, and raise `OSError` unless a file can be written in it."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


@cache
def writable_folder() -> Path | None:
    """The main folder or, if that is read-only, one in the user's cache."""
    with suppress(OSError):
        check_writable(main_folder())
        return main_folder()
    with suppress(OSError, RuntimeError):  # the second is a user without a home
        named = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
        check_writable(folder := _own_folder(named or str(Path.home() / ".cache")))
        return folder
    return None


def load(name: str) -> bytes | None:
    """The content of an entry, if it is whole and belongs to this source."""
    return _read(main_folder(), name) or _read(writable_folder(), name)


def holds(name: str) -> bool:
    """Whether the main folder has such an entry."""
    return _read(main_folder(), name) is not None


def _read(folder: Path | None, name: str) -> bytes | None:
    with suppress(OSError):
        entry = (folder / name).read_bytes() if folder else b""
        if entry[:32] == _checksum(entry[32:]):
            return entry[32:]
    return None


def save(name: str, content: bytes) -> None:
    """Keep an entry if that can be done, and unless the source has changed under this process."""
    with suppress(OSError, WhyproofError):
        is_same_source = all(path.stat().st_mtime_ns == at for path, at in _CHANGED.items())
        if is_same_source and (folder := writable_folder()):
            with atomic_write(folder / name, durable=False) as draft:
                draft.write_bytes(_checksum(content) + content)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(_SOURCE + content).digest()

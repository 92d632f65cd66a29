"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from whyproof.errors import WhyproofError


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[Path]:
    """Yield a new, empty file to write, which replaces `path` if the block ends without error.

    A link is followed, a replaced file keeps its permissions, and a device or pipe is written
    directly. A failure of the file system becomes a `WhyproofError`. A file that is not `durable`
    may be damaged by a loss of power.
    """
    try:
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)
            return
        target = Path(path).resolve()
        draft = target.with_name(f".{secrets.token_hex(6)}.{target.name[-64:]}")
        try:
            draft.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            if durable:
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()
    except WhyproofError:
        raise
    except OSError as error:
        raise WhyproofError(
            f"cannot write {path}: {error.strerror or error}. "
            "Choose a file in a folder that exists, is writable and has room."
        ) from error

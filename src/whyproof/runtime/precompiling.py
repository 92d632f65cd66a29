"""Compiling kernels before they are called: all of them, or the search while a command starts.

Numba compiles under one lock, so more cores need more processes. Those helpers only fill the cache.
Whatever one of them fails to do is done by the process that started it.
"""

import gc
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from subprocess import Popen
from typing import Any

from whyproof.errors import WhyproofError
from whyproof.runtime import cache
from whyproof.runtime.jit import IS_COMPILED
from whyproof.runtime.processes import can_start_python, start_python
from whyproof.runtime.progress import Progress
from whyproof.runtime.signatures import read_signatures
from whyproof.runtime.threads import core_count

#: More processes would wait for the one that compiles the search. Each takes about 400 MB.
MOST_PROCESSES = 4
#: The large kernels that a first `why` reaches late, in that order: the search, and then those of
#: a rule of thumb.
LATE_KERNELS = (
    "prover.growing.grow",
    "attribution.trees.one_row.traverse_rows",
    "measures.thumb.beam_search._extend_all",
)
_REMEDY = "Set NUMBA_CACHE_DIR to a folder that is writable and has room, now and in later runs."


def compile_kernels(*, n_jobs: int | None = None) -> Path:
    """Compile every kernel into the cache, so that no later call or process has to.

    Parameters
    ----------
    n_jobs
        The most processes to use. By default there is one for each core, up to four.

    Returns
    -------
    The folder of the cache. A `WhyproofError` says if the kernels could not be kept there.
    """
    if n_jobs is not None and (type(n_jobs) is not int or n_jobs < 1):
        raise WhyproofError(f"n_jobs is {n_jobs!r}; give a whole number from 1, or None.")
    if not IS_COMPILED:
        raise WhyproofError("NUMBA_DISABLE_JIT is set, so nothing can be compiled; unset it.")
    folder = cache.main_folder()
    if _is_complete():
        return folder
    try:
        cache.check_writable(folder)
    except OSError as error:
        raise WhyproofError(f"cannot write to {folder}: {error.strerror}. {_REMEDY}") from error
    signatures = read_signatures()
    with (
        tempfile.TemporaryDirectory(dir=folder) as claims,
        ExitStack() as stack,
        Progress("Compiling", len(signatures)) as progress,
    ):
        count = min(n_jobs or core_count(), MOST_PROCESSES)
        helpers = [stack.enter_context(_helper(compile_share, claims)) for _ in range(count - 1)]
        compile_share(claims, lambda: progress.advance(count))
        for helper in filter(None, helpers):
            helper.wait()
    for signature in signatures:
        signature.kernel.compile(signature.kinds)
    if not _is_complete():
        raise WhyproofError(
            f"some kernels were not kept in {folder}. {_REMEDY} If the folder or the package "
            "has changed since this process began, start a new one."
        )
    return folder


def _is_complete() -> bool:
    return all(cache.holds(each.kernel.entry_name(each.kinds)) for each in read_signatures())


def compile_share(claims: str, report: Callable[[], None] = lambda: None) -> None:
    """Compile the kernels of each package that no other process has claimed in that folder.

    Kernels of one package share many subroutines, which two processes would both compile.
    """
    by_package = groupby(read_signatures(), lambda each: each.name.rsplit(".", 2)[0])
    for number, share in enumerate(sorted((list(s) for _, s in by_package), key=len, reverse=True)):
        try:
            Path(claims, str(number)).mkdir()
        except FileExistsError:
            continue
        for signature in share:
            signature.kernel.compile(signature.kinds)
            report()


@contextmanager
def search_compiled_meanwhile() -> Iterator[None]:
    """During the block, let another core compile the search, if there is one and a cache."""
    with ExitStack() as stack:
        if cache.writable_folder() and core_count() > 1:
            stack.enter_context(_helper(compile_search))
        yield


def compile_search() -> None:
    """Compile the late kernels for a plain sum of trees, whose signatures the list has first."""
    gc.disable()  # the process is short
    first = {each.name: each for each in reversed(read_signatures())}
    for name in LATE_KERNELS:
        first[name].kernel.compile(first[name].kinds)


@contextmanager
def _helper(function: Callable[..., Any], *arguments: str) -> Iterator["Popen[bytes] | None"]:
    """A process that runs the function, if one can be started. It ends with the block."""
    process = None
    with suppress(OSError):
        process = start_python(function, *arguments) if can_start_python() else None
    try:
        yield process
    finally:
        if process is not None:
            process.kill()
            process.wait()

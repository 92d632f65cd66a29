"""Telling the user that a pause is the one-time compilation of kernels, and shortening it."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from numba.core import event

MESSAGE = "Compiling kernels for this machine. Later runs reuse them and start quickly."


class _Announcer(event.Listener):
    def __init__(self, stack: ExitStack, will_search: bool) -> None:
        self._stack, self._will_search, self._has_announced = stack, will_search, False

    def on_start(self, _: event.Event) -> None:
        if self._has_announced:
            return
        self._has_announced = True
        print(MESSAGE, file=sys.stderr, flush=True)
        if self._will_search:
            from whyproof.runtime.precompiling import search_compiled_meanwhile

            self._stack.enter_context(search_compiled_meanwhile())

    def on_end(self, _: event.Event) -> None:
        """Numba requires this method."""


@contextmanager
def announce_compiling(will_search: bool = False) -> Iterator[None]:
    """Say so on standard error, once, if the block compiles a kernel that is not cached.

    If the block `will_search`, another process then starts to compile the search for it.
    """
    with ExitStack() as stack:
        listener = _Announcer(stack, will_search)
        with event.install_listener("numba:compile", listener):
            yield

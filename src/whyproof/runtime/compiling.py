"""Telling the user that a pause is the one-time compilation of kernels."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

MESSAGE = "Compiling kernels for this machine. Later runs reuse them and start quickly."


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            print(MESSAGE, file=sys.stderr, flush=True)

    def on_end(self, _: event.Event) -> None:
        """Numba requires this method."""


@contextmanager
def announce_compiling() -> Iterator[None]:
    """Say so on standard error, once, if the block compiles a kernel that is not cached."""
    with event.install_listener("numba:compile", _Announcer()):
        yield

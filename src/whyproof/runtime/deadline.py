"""Time limits, and the cancellation of worker threads."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from whyproof.errors import TimeLimit

#: Set in a worker thread by `run_tasks`: the event that tells it to give up.
cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class Cancelled(BaseException):
    """Unwinds a worker thread after Ctrl-C or after an error in another task."""


def stop_if_cancelled() -> None:
    """Raise `Cancelled` in a worker thread whose result is no longer wanted."""
    event = cancellation.get()
    if event is not None and event.is_set():
        raise Cancelled


class Deadline:
    """The moment, `seconds` from now, by which a question must be answered."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self.restart()

    def restart(self) -> None:
        """Allow the full time again, as for the next item of an iterator."""
        self._end = math.inf if self.seconds is None else time.monotonic() + self.seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the block's time out of the count, as for a call that may compile a kernel."""
        started = time.monotonic()
        try:
            yield
        finally:
            self._end += time.monotonic() - started

    @property
    def remaining(self) -> float:
        """Seconds left: negative when time is up, infinite without a limit."""
        return self._end - time.monotonic()

    def check(self) -> None:
        """Raise `TimeLimit` if time is up. Long work calls this every few milliseconds."""
        stop_if_cancelled()
        if self.remaining <= 0:
            raise TimeLimit(
                f"no answer within the time limit of {self.seconds:g} s; "
                "raise time_limit, or narrow the domain."
            )

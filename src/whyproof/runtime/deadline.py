"""Time limits, and the cancellation of worker threads."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from whyproof.errors import TimeLimit

Item = TypeVar("Item")

#: Set in a worker thread by `run_tasks`: the event that tells it to give up.
cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)
#: What is counted for the work between two checks, beside what is spent outright.
WORK_PER_CHECK = 100


class Cancelled(BaseException):
    """Unwinds a worker thread after Ctrl-C or after an error in another task."""


def stop_if_cancelled() -> None:
    """Raise `Cancelled` in a worker thread whose result is no longer wanted."""
    event = cancellation.get()
    if event is not None and event.is_set():
        raise Cancelled


class Clock:
    """The seconds that count against time limits: all but those in which a kernel is compiled."""

    def __init__(self) -> None:
        self._lock, self._stops = threading.Lock(), 0
        # One tuple, so that a reader needs no lock: the seconds lost, and when it stopped, if it
        # has.
        self._state = 0.0, math.inf

    def now(self) -> float:
        """Seconds from an arbitrary start."""
        lost, stopped_at = self._state
        return min(time.monotonic(), stopped_at) - lost

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Stand still, for all threads, while any of them is in such a block."""
        with self._lock:
            self._stops += 1
            self._state = self._state[0], min(time.monotonic(), self._state[1])
        try:
            yield
        finally:
            with self._lock:
                self._stops -= 1
                if not self._stops:
                    self._state = time.monotonic() - self.now(), math.inf


CLOCK = Clock()


class Deadline:
    """The moment, `seconds` from now, by which a question must be answered.

    It also counts the work that is `spent`, from steps and sizes, and so the same way on every
    machine. A unit takes roughly a microsecond.
    """

    spent = 0

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self.restart()

    def restart(self) -> None:
        """Allow the full time again, as for the next item of an iterator."""
        self._end = math.inf if self.seconds is None else CLOCK.now() + self.seconds

    @property
    def remaining(self) -> float:
        """Seconds left: negative when time is up, infinite without a limit."""
        return self._end - CLOCK.now()

    def check(self) -> None:
        """Raise `TimeLimit` if time is up. Long work calls this every few milliseconds."""
        stop_if_cancelled()
        self.spent += WORK_PER_CHECK
        if self.remaining <= 0:
            raise TimeLimit(
                f"no answer within the time limit of {self.seconds:g} s; "
                "raise time_limit, or narrow the domain."
            )

    def over(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items, with a `check` before each."""
        for item in items:
            self.check()
            yield item

    def spend(self, work: int) -> None:
        """Count work that is large beside `WORK_PER_CHECK`."""
        self.spent += work


class Budget(Deadline):
    """A deadline that also ends when so much `work` is spent."""

    def __init__(self, deadline: Deadline, work: int) -> None:
        super().__init__(None)
        self._deadline, self._work = deadline, work

    @property
    def remaining(self) -> float:
        """The seconds that are left, whatever the work."""
        return self._deadline.remaining

    def check(self) -> None:
        """Raise `TimeLimit` if time is up, or the budget spent."""
        self._deadline.check()
        self.spent += WORK_PER_CHECK
        if self.spent > self._work:
            raise TimeLimit("no answer within the work allowed.")

"""A progress bar that appears only on long work, and only where somebody is watching."""

import sys
import time
from contextvars import ContextVar
from typing import Any, Self

#: Work that ends sooner than this many seconds shows no bar.
PATIENCE = 1.5

_inside_another: ContextVar[bool] = ContextVar("inside_another", default=False)


class Progress:
    """Counts `total` steps of work. Of nested bars only the outermost is drawn."""

    def __init__(self, description: str, total: float | None) -> None:
        self._description, self._total = description, total
        self._done = 0.0
        self._bar: Any = None

    def __enter__(self) -> Self:
        self._visible = not _inside_another.get() and _is_watched()
        self._token = _inside_another.set(True)
        self._started = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        _inside_another.reset(self._token)
        if self._bar is not None:
            self._bar.stop()

    def advance(self, steps: float = 1) -> None:
        """Record finished steps."""
        self._done += steps
        if self._bar is not None:
            self._bar.update(self._task, completed=self._done)
        elif self._visible and time.monotonic() - self._started > PATIENCE:
            self._show()

    def _show(self) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(console=Console(stderr=True), transient=True)
        self._task = self._bar.add_task(self._description, total=self._total, completed=self._done)
        self._bar.start()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

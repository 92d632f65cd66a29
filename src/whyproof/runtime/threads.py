"""Independent tasks on several threads, with progress and a prompt Ctrl-C."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from whyproof.runtime.deadline import cancellation, stop_if_cancelled
from whyproof.runtime.progress import Progress

Task = TypeVar("Task")
Result = TypeVar("Result")

#: Tasks handed out ahead of the oldest unfinished one, per thread.
LOOKAHEAD = 256


@cache
def core_count() -> int:
    """The cores that this process may use, within its affinity and container quota."""
    from joblib import cpu_count

    return int(cpu_count())


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None, description: str
) -> list[Result]:
    """`[work(task) for task in tasks]`, on `n_jobs` threads (`None`: one per core).

    Ctrl-C or an error cancels the other tasks. It takes effect when they end or check their
    `Deadline`, so a task that checks none should last well under a second.
    """
    threads = 1 if len(tasks) <= 1 else min(n_jobs or core_count(), len(tasks))
    results: list[Result] = []
    with Progress(description, len(tasks)) as progress:

        def collect(result: Result) -> None:
            stop_if_cancelled()
            results.append(result)
            progress.advance()

        if threads == 1:
            for task in tasks:
                collect(work(task))
        else:
            _run_in_pool(work, tasks, threads, collect)
    return results


def _run_in_pool(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    threads: int,
    collect: Callable[[Result], None],
) -> None:
    cancelled = threading.Event()
    context = copy_context()
    context.run(cancellation.set, cancelled)
    pending: deque[Future[Result]] = deque()
    failures: list[BaseException] = []

    def attempt(task: Task) -> Result:
        try:
            stop_if_cancelled()
            return work(task)
        except BaseException as failure:  # noqa: BLE001 (every task raises the first failure)
            failures.append(failure)
            cancelled.set()
            raise failures[0] from failures[0].__cause__

    pool = ThreadPoolExecutor(threads, thread_name_prefix="whyproof")
    try:
        for task in tasks:
            pending.append(pool.submit(context.copy().run, attempt, task))
            if len(pending) > LOOKAHEAD * threads:
                collect(pending.popleft().result())
        while pending:
            collect(pending.popleft().result())
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)

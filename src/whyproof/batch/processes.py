"""Running the chunks of a long job in several processes of this machine.

A search about one row goes back and forth between Python and its kernels hundreds of times. Threads
then spend their time handing Python's global lock to each other, and two are hardly faster than
one. Processes have a lock each, but take seconds to start. So a job begins here, and only once it
has proved long are *workers* started. This process goes on computing beside them.

Workers only add speed. Whatever one fails to do, for any reason, is done here, which also raises
the error if there is one. A worker reads pickles from a pipe, and so ends when its parent does.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from queue import Empty, SimpleQueue
from typing import IO, cast

import pyarrow as pa

from whyproof import __version__
from whyproof.batch.chunks import Chunk
from whyproof.batch.job import Job
from whyproof.explainer import Explainer, explainer_with
from whyproof.runtime.deadline import CLOCK
from whyproof.runtime.processes import can_start_python, start_python
from whyproof.runtime.threads import core_count

#: The seconds of work that must be left for each worker. Starting one takes about half of that.
WORTH_A_WORKER = 4.0
#: The bytes that all workers together may take, and about what one takes before it has any data.
MEMORY, BARE_WORKER = 4 << 30, 300 << 20
#: An explainer at work takes about so many times the size of its pickle.
UNPACKED = 4

Results = Generator[tuple[Chunk, pa.Table], None, None]


def run_here(explainer: Explainer, job: Job, chunks: Iterable[Chunk], rows: int) -> Results:
    """Each chunk with its table, in the order in which they finish. They hold so many `rows`."""
    chunks, started, done = iter(chunks), CLOCK.now(), 0
    may_start = job.searches_rows and can_start_python()
    for chunk in chunks:
        yield chunk, job.run(explainer, chunk)
        done += len(chunk.rows)
        seconds_left = (CLOCK.now() - started) * (rows - done) / max(done, 1)
        if may_start and seconds_left > WORTH_A_WORKER:
            may_start = False
            yield from _run_with_workers(explainer, job, chunks, int(seconds_left / WORTH_A_WORKER))


def _run_with_workers(
    explainer: Explainer, job: Job, chunks: Iterator[Chunk], most: int
) -> Results:
    """With at `most` so many. It takes no chunk if there is one core, or nothing to send."""
    if (cores := explainer.n_jobs or core_count()) == 1:
        return
    try:
        sent, data = job.for_sending(explainer)
        settings = pickle.dumps(replace(explainer._settings, data=data))
        count = min(cores - 1, most, MEMORY // (BARE_WORKER + UNPACKED * len(settings)))
        threads = cores // (count + 1)
        work = pickle.dumps((__version__, settings, threads, sent))
    except (pickle.PickleError, TypeError, AttributeError):  # such as a lambda in a Pipeline
        return
    waiting: SimpleQueue[Chunk | None] = SimpleQueue()
    finished: SimpleQueue[tuple[Chunk, pa.Table | None]] = SimpleQueue()
    beside_workers, unfinished = explainer_with(replace(explainer._settings, n_jobs=threads)), 0
    with ExitStack() as stack:
        workers = [stack.enter_context(_Worker(work, waiting, finished)) for _ in range(count)]
        while True:
            # Each worker has a chunk in hand and finds two more, while this process does its own.
            for chunk in islice(chunks, 3 * count + 1 - unfinished):
                waiting.put(chunk)
                unfinished += 1
            if not unfinished:
                return
            chunk, table = _next_result(waiting, finished)
            if table is None:
                is_helped = any(worker.is_alive() for worker in workers)
                table = job.run(beside_workers if is_helped else explainer, chunk)
            unfinished -= 1
            yield chunk, table


def _next_result(
    waiting: SimpleQueue[Chunk | None], finished: SimpleQueue[tuple[Chunk, pa.Table | None]]
) -> tuple[Chunk, pa.Table | None]:
    """A chunk that a worker has finished, or else one without a table, to compute here."""
    with suppress(Empty):
        return finished.get_nowait()
    with suppress(Empty):
        return cast(Chunk, waiting.get_nowait()), None
    return finished.get()


class _Worker(threading.Thread):
    """A process, and the thread that hands it the waiting chunks up to the first `None`."""

    def __init__(
        self,
        work: bytes,
        waiting: SimpleQueue[Chunk | None],
        finished: SimpleQueue[tuple[Chunk, pa.Table | None]],
    ) -> None:
        super().__init__(name="whyproof-worker", daemon=True)
        self._work, self._waiting, self._finished = work, waiting, finished
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "_Worker":
        with suppress(OSError):
            self._process = start_python(serve, pipes=True)
            self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._process is not None:
            self._waiting.put(None)
            self._process.kill()
            self._process.wait()

    def run(self) -> None:
        process, chunk = cast("subprocess.Popen[bytes]", self._process), None
        requests, replies = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        with suppress(Exception), requests, replies:
            _send(requests, self._work)
            pickle.load(replies)  # it is ready
            while (chunk := self._waiting.get()) is not None:
                _send(requests, pickle.dumps(chunk))
                self._finished.put((chunk, pickle.load(replies)))
        if chunk is not None:
            self._finished.put((chunk, None))


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(message)
    pipe.flush()


def serve() -> None:
    """The life of a worker. Any error ends it, as does the end of its input."""
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing which prints gets in between the replies
    version, settings, threads, job = pickle.load(requests)
    if version == __version__:
        explainer = explainer_with(replace(pickle.loads(settings), n_jobs=threads))
        _send(replies, pickle.dumps(None))
        while True:
            _send(replies, pickle.dumps(job.run(explainer, pickle.load(requests))))

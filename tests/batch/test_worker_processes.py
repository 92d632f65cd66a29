"""A long batch shares its chunks with real worker processes, and does whatever they do not."""

import pickle
import subprocess
import sys
import threading

import pytest

import whyproof as wp
from loans import fitted, loans, with_ids
from whyproof.batch import Batch, processes
from whyproof.batch.audits import AuditJob
from whyproof.batch.parts import Parts

X = with_ids(loans(48, seed=1))


@pytest.fixture
def started(monkeypatch):
    """The processes that get started, now that every job counts as long."""
    started, start = [], subprocess.Popen

    def record(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(processes, "WORTH_A_WORKER", 1e-9)
    monkeypatch.setattr(processes.subprocess, "Popen", record)
    return started


def audited(out, n_jobs):
    explainer = wp.Explainer(fitted(), loans(), n_jobs=n_jobs)
    summary = Batch(explainer, X, chunk_rows=4).audit(out).summary
    return summary, out.read_bytes()


def test_a_worker_computes_chunks_and_its_death_loses_none(started, monkeypatch, tmp_path):
    expected = audited(tmp_path / "alone.csv", n_jobs=1)
    assert not started
    run, send, here, sent = AuditJob.run, processes._send, [], []
    is_killed = threading.Event()

    def send_until_killed(pipe, message):
        sent.append(pickle.loads(message))
        if len(sent) == 4:  # the work, two chunks that it has finished, and one that it never will
            started[0].kill()
            is_killed.set()
        send(pipe, message)

    def run_after_the_worker(job, explainer, chunk):
        assert not started or is_killed.wait(120)
        here.append(chunk.start)
        return run(job, explainer, chunk)

    monkeypatch.setattr(processes, "_send", send_until_killed)
    monkeypatch.setattr(AuditJob, "run", run_after_the_worker)
    assert audited(tmp_path / "shared.csv", n_jobs=2) == expected
    assert sorted([*here, sent[1].start, sent[2].start]) == list(range(0, len(X), 4))


def test_a_worker_that_cannot_start_is_not_missed(started, monkeypatch, tmp_path):
    expected = audited(tmp_path / "alone.csv", n_jobs=1)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert audited(tmp_path / "shared.csv", n_jobs=2) == expected


def test_an_interrupt_ends_the_workers(started, monkeypatch, tmp_path):
    def save(parts, start, table):
        if started:
            raise KeyboardInterrupt

    monkeypatch.setattr(Parts, "__setitem__", save)
    with pytest.raises(KeyboardInterrupt):
        audited(tmp_path / "out.csv", n_jobs=3)
    assert [process.returncode is not None for process in started] == [True, True]


def test_no_more_workers_start_than_memory_allows(started, monkeypatch, tmp_path):
    monkeypatch.setattr(processes, "MEMORY", 2 * processes.BARE_WORKER)
    audited(tmp_path / "out.csv", n_jobs=8)
    assert len(started) == 1

"""Batches on a real cluster of two worker processes on loopback."""

import os
import pickle
import signal
import socket
import sys

import dask
import pytest

import whyproof as wp
from loans import fitted, loans, with_ids
from whyproof.batch import Batch
from whyproof.batch.parts import Parts
from whyproof.cli.main import run

X = with_ids(loans(48, seed=1))


@pytest.fixture(scope="module")
def explainer():
    return wp.Explainer(fitted(), loans(), n_jobs=1)


def plugins(client):
    names = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    return [name for each in names for name in each if name.startswith("whyproof")]


@pytest.mark.parametrize("job", ["attribute", "why", "audit"])
def test_a_cluster_writes_the_same_file(client, explainer, tmp_path, job):
    here = getattr(Batch(explainer, X, chunk_rows=10), job)(tmp_path / "here.csv")
    there = getattr(Batch(explainer, X, chunk_rows=10, client=client), job)(tmp_path / "there.csv")
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()
    assert there.summary == here.summary
    assert plugins(client) == []


def test_tasks_carry_rows_and_not_the_model(client, explainer, monkeypatch):
    submit, tasks = client.submit, []

    def record(*task, **options):
        tasks.append(pickle.dumps(task))
        assert len(plugins(client)) == 2
        return submit(*task, **options)

    monkeypatch.setattr(client, "submit", record)
    Batch(explainer, X, chunk_rows=16, client=client).attribute()
    assert len(tasks) == 3
    assert not any(b"Explainer" in task or b"Graphs" in task for task in tasks)


def test_bad_input_on_a_worker_keeps_its_message(client, explainer):
    with pytest.raises(wp.WhyproofError, match="unknown feature 'height'"):
        Batch(explainer, X, client=client).why(keep=["height"])


def test_the_command_takes_an_address(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted().save_model("model.json")
    X.to_csv("data.csv", index=False)
    for more in ["here.jsonl"], ["there.jsonl", "--scheduler", client.scheduler.address]:
        with pytest.raises(SystemExit, match="0"):
            run(["why", "model.json", "data.csv", "--limit", "5", "--out", *more])
    assert (tmp_path / "there.jsonl").read_bytes() == (tmp_path / "here.jsonl").read_bytes()


def test_an_address_without_a_scheduler_is_named(explainer):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(wp.WhyproofError, match=f"no Dask scheduler answers at '{address}'"):
            Batch(explainer, X, client=address).why()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_worker_killed_midway_changes_nothing(client, explainer, tmp_path, monkeypatch):
    Batch(explainer, X).why(tmp_path / "here.csv")
    workers, save, saved = list(client.run(os.getpid).values()), Parts.__setitem__, []

    def save_and_kill(parts, start, table):
        save(parts, start, table)
        saved.append(start)
        if len(saved) == 3:
            os.kill(workers[0], signal.SIGKILL)

    monkeypatch.setattr(Parts, "__setitem__", save_and_kill)
    Batch(explainer, X, chunk_rows=2, client=client).why(tmp_path / "there.csv")
    assert len(saved) == 24
    assert workers[0] not in client.run(os.getpid, on_error="ignore").values()
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()


def test_a_cluster_measures_on_the_same_rows_and_gives_the_same_hashes(client, tmp_path):
    explainer = wp.Explainer(fitted(), loans(1500), class_names={1: "decline"}, n_jobs=1)
    options = {"groups": {"means": ["income", "open loans"]}, "only": "decline"}
    results = []
    for where in {"chunk_rows": 48}, {"chunk_rows": 7, "client": client}:
        batch, codes = Batch(explainer, X, **where), tmp_path / "codes.csv"
        summary = batch.reason_codes(codes, never=["age"], **options).summary
        audit = batch.audit(codes=codes, **options).audit
        results.append((summary, codes.read_bytes(), audit.setting, audit.table().to_csv()))
    assert results[0] == results[1]
    assert audit.setting.comparison == "a fixed random draw of 1,000 of the 1,500 rows of data"
    direct = explainer.audit(X, codes=explainer.reason_codes(X, **options), **options).setting
    assert audit.setting._replace(files=()) == direct

import io
import threading
import time

import pytest

from whyproof.errors import TimeLimit, WhyproofError
from whyproof.runtime import progress
from whyproof.runtime.compiling import MESSAGE, announce_compiling
from whyproof.runtime.deadline import Deadline
from whyproof.runtime.files import atomic_write
from whyproof.runtime.jit import kernel
from whyproof.runtime.threads import run_tasks


@pytest.mark.parametrize("n_jobs", [1, 3, None])
def test_results_keep_the_order_of_tasks(n_jobs):
    assert run_tasks(lambda n: n * n, range(2000), n_jobs, "") == [n * n for n in range(2000)]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_cancels_tasks_that_would_never_end(failing):
    both_started = threading.Barrier(2)

    def work(task):
        both_started.wait()
        while task != failing:
            Deadline(None).check()
            time.sleep(0.001)
        raise KeyError(task)

    with pytest.raises(KeyError):
        run_tasks(work, range(2), 2, "")


def test_a_deadline_names_the_remedy():
    with pytest.raises(TimeLimit, match="raise time_limit"):
        Deadline(0).check()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal_and_only_once(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(progress, "PATIENCE", -1)
    run_tasks(lambda _: run_tasks(abs, range(3), 1, "Inner"), range(3), 2, "Outer")
    assert ("Outer" in screen.getvalue(), "Inner" in screen.getvalue()) == (is_terminal, False)


def test_a_kernel_with_nowhere_to_cache_compiles_and_says_so(capsys):
    namespace = {}
    exec("def double(x): return 2 * x", namespace)
    with announce_compiling():
        assert kernel(namespace["double"])(4) == 8
    assert capsys.readouterr().err == MESSAGE + "\n"


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")

    def write_until_full():
        with atomic_write(path) as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")

    with pytest.raises(WhyproofError, match=r"report\.html: No space left"):
        write_until_full()
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]


def test_a_write_follows_links_and_keeps_permissions(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.touch(mode=0o600)
    link.symlink_to(path)
    with atomic_write(link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )

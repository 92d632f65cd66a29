"""The kernel cache, on a copy of the package's runtime with two kernels of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import whyproof

INNER = """
from typing import NamedTuple
from whyproof.runtime.jit import shared_kernel

class Pair(NamedTuple):
    first: int
    second: int

POINT = Pair(1, 2)

@shared_kernel
def scale(pair):
    return 10 * pair.first
"""
OUTER = """
from whyproof.inner import scale
from whyproof.runtime.jit import entry_point

@entry_point
def outer(pair):
    return scale(pair) + 1
"""
SCRIPT = """
from whyproof import inner, outer
from whyproof.runtime.compiling import announce_compiling

with announce_compiling():
    print(outer.outer(inner.POINT))
"""
COMPILE = "from whyproof.runtime.precompiling import *; print(compile_kernels(n_jobs=2))"
SIGNATURES = "Pair = inner.Pair int64 int64\ninner.scale Pair\nouter.outer Pair\n"
#: Permissions would not stop a superuser.
READ_ONLY = """
import tempfile
def refuse(**_):
    raise PermissionError(13, "Permission denied")
tempfile.TemporaryFile = refuse
"""


@pytest.fixture
def package(tmp_path):
    """The copy, with a warm cache."""
    source, copy = Path(whyproof.__file__).parent, tmp_path / "whyproof"
    shutil.copytree(source / "runtime", copy / "runtime", ignore=lambda *_: ["__pycache__"])
    shutil.copy(source / "errors.py", copy)
    for name, text in {"__init__": "", "inner": INNER, "outer": OUTER}.items():
        (copy / f"{name}.py").write_text(text)
    (copy / "runtime" / "signatures.txt").write_text(SIGNATURES)
    assert run(copy) == (11, "compiled")
    return copy


def python(package, script, **settings):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    return subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=package.parent,
        env=environment | settings,
        capture_output=True,
        text=True,
        check=False,
    )


def run(package, script=SCRIPT, **settings):
    result = python(package, script, **settings)
    assert result.returncode == 0, result.stderr
    return int(result.stdout), "compiled" if result.stderr else "cached"


def test_a_change_in_another_file_reaches_the_kernel_that_calls_it(package):
    assert run(package) == (11, "cached")
    (package / "inner.py").write_text(INNER.replace("10 *", "20 *"))
    assert [run(package), run(package)] == [(21, "compiled"), (21, "cached")]
    assert len(list(package.rglob("kernels/*"))) == 4  # a body and an entry for each
    (package / "inner.py").write_text(INNER.replace("Pair", "Couple"))
    assert run(package) == (11, "compiled")


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-100], flip_a_bit])
def test_a_damaged_entry_costs_one_compilation(package, damage):
    for entry in package.rglob("kernels/*"):
        entry.write_bytes(damage(entry.read_bytes()))
    assert [run(package), run(package)] == [(11, "compiled"), (11, "cached")]


def test_an_entry_that_cannot_be_written_costs_a_compilation_each_time(package):
    for entry in list(package.rglob("kernels/*")):
        entry.unlink()
        entry.mkdir()
    assert run(package) == (11, "compiled")
    assert "some kernels were not kept" in python(package, COMPILE).stderr


def test_a_cache_compiled_ahead_serves_another_installation_that_cannot_write(package, tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path / "shared"), "NUMBA_CPU_NAME": "generic"}
    refusal = python(package, READ_ONLY + COMPILE, **settings).stderr
    assert "Permission denied. Set NUMBA_CACHE_DIR" in refusal
    folder = Path(python(package, COMPILE, **settings).stdout.strip())
    assert folder.parent == tmp_path / "shared"
    assert sorted(each.suffix for each in folder.iterdir()) == [".body"] * 2 + [".entry"] * 2
    moved = Path(shutil.copytree(package, tmp_path / "elsewhere" / "whyproof"))
    assert run(moved, READ_ONLY + SCRIPT, **settings) == (11, "cached")
    assert run(moved, NUMBA_CACHE_DIR=settings["NUMBA_CACHE_DIR"]) == (11, "compiled")

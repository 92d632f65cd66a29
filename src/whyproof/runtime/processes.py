"""Further Python processes that run this installation of the package."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def can_start_python() -> bool:
    """In a program that embeds Python, `sys.executable` would start that program."""
    name = Path(sys.executable or "").name.lower()
    return name.startswith("python") and not getattr(sys, "frozen", False)


def start_python(
    function: Callable[..., Any], *arguments: str, pipes: bool = False
) -> "subprocess.Popen[bytes]":
    """Call a function of the package in a new process, which shows nothing. May raise `OSError`."""
    script = f"import sys, {function.__module__} as it; it.{function.__name__}(*sys.argv[1:])"
    stream = subprocess.PIPE if pipes else subprocess.DEVNULL
    return subprocess.Popen(
        [sys.executable, "-P", "-c", script, *arguments],
        stdin=stream,
        stdout=stream,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )

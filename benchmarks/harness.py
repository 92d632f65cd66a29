"""Timing and tables for the benchmarks. Import this first: it puts every library on one thread."""

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("WHYPROOF_DATA", CHECKOUT.parent / "shared" / "data"))

for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"

#: `WHYPROOF_CLOCK=cpu` counts processor time, for tuning on a busy machine.
clock = time.process_time if os.environ.get("WHYPROOF_CLOCK") == "cpu" else time.perf_counter


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that one call takes, and its result."""
    start = clock()
    result = call()
    return clock() - start, result


def median_time(call: Callable[[], Any], runs: int = 3) -> tuple[float, Any]:
    """The median seconds of several calls, and the last result."""
    seconds = []
    for _ in range(runs):
        elapsed, result = timed(call)
        seconds.append(elapsed)
    return statistics.median(seconds), result


def duration(seconds: float) -> str:
    """Seconds to three digits, in a unit that suits them."""
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def print_header(*cells: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def print_row(*cells: object) -> None:
    """Print one line of a Markdown table at once."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_machine(packages: Iterable[str]) -> None:
    """Name the machine and the versions of the imported `packages`."""
    versions = [f"{name} {getattr(__import__(name), '__version__', '')}" for name in packages]
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(version.strip() for version in versions))


def add_selection(parser: argparse.ArgumentParser, workloads: Mapping[str, Any]) -> None:
    """Let the command line name workloads, as `names`."""
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(workloads)}")


def selected(names: list[str], workloads: Mapping[str, Any]) -> list[str]:
    """The workloads whose name starts with one of `names`; all of them if none is given."""
    chosen = [each for each in workloads if not names or each.startswith(tuple(names))]
    if not chosen:
        raise SystemExit(f"no such workload; choose from {', '.join(workloads)}")
    return chosen

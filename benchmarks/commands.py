"""Start-up and every command, each as a new process: seconds and peak memory.

Run `python benchmarks/commands.py`. The first runs and `compile` start from an empty kernel cache.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import CHECKOUT, DATA, duration, print_header, print_machine, print_row

WHYPROOF = [str(Path(sys.executable).with_name("whyproof"))]
ON_ADULT = ["model.json", "adult.csv", "--train", "adult.csv"]
#: The command fails if the audit finds one of whyproof's own codes irrelevant.
NO_FINDINGS = ["--fail-above", "0"]

FIRST_RUNS = {
    "`why --row 0`": ["why", *ON_ADULT, "--row", "0"],
    "then `attribute`": ["attribute", *ON_ADULT, "--out", "values.csv"],
    "then `demo`": ["demo"],
}
AHEAD = {"`compile`": ["compile"], "then `why --row 0`": FIRST_RUNS["`why --row 0`"]}
START_UP = {
    "`whyproof --help`": [*WHYPROOF, "--help"],
    "`import pandas`": [sys.executable, "-c", "import pandas"],
    "`whyproof why --row 0`": [*WHYPROOF, "why", "model.json", "adult.csv", "--row", "0"],
    "`import shap`": [sys.executable, "-c", "import shap"],
}
JOBS = {
    "`demo`": ["demo"],
    "`reproduce`": ["reproduce"],
    "`attribute`, 32,561 rows": ["attribute", *ON_ADULT, "--out", "values.csv"],
    "`attribute`, a million rows": ["attribute", "model.json", "large.csv", "--out", "values.csv"],
    "`why --out`, 1,000 rows": ["why", *ON_ADULT, "--limit", "1000", "--out", "reasons.csv"],
    "`audit`, 1,000 rows": ["audit", *ON_ADULT, "--limit", "1000", "--out", "findings.csv"],
    "`audit --report`, 1,000 rows": ["audit", *ON_ADULT, "--limit=1000", "--report", "audit.html"],
    "`codes --row 0`": ["codes", *ON_ADULT, "--row", "0"],
    "`codes`, 1,000 rows": ["codes", *ON_ADULT, "--limit", "1000", "--out", "codes.csv"],
    "`codes --only 1`, 32,561 rows": ["codes", *ON_ADULT, "--only", "1", "--out", "codes.csv"],
    "`audit --codes` of those": ["audit", *ON_ADULT, "--codes", "codes.csv", *NO_FINDINGS],
}

# In a process of its own: a child's peak memory starts from that of its parent.
PREPARE = """
import sys, pandas, xgboost
table = pandas.read_csv(sys.argv[1])
table.to_csv("adult.csv", index=False)
table.sample(1_000_000, replace=True, random_state=0).to_csv("large.csv", index=False)
y = table.pop("income") == ">50K"
X = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
xgboost.XGBClassifier(enable_categorical=True).fit(X, y).save_model("model.json")
"""


def run(command: list[str]) -> tuple[float, str]:
    """The seconds and the peak memory of a command, which must succeed."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, f"{usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    """Print the tables."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["NUMBA_CACHE_DIR"] = str(Path(folder, "kernels"))
        run([sys.executable, "-c", PREPARE, str(DATA / "adult.csv")])
        for heading, jobs in ("First run", FIRST_RUNS), ("Command", JOBS):
            print_header(heading, "Time", "Peak memory")
            for name, arguments in jobs.items():
                seconds, memory = run([*WHYPROOF, *arguments])
                print_row(name, duration(seconds), memory)
        os.environ["NUMBA_CACHE_DIR"] = str(Path(folder, "all kernels"))
        print_header("Ahead of time", "Time", "Peak memory")
        for name, arguments in AHEAD.items():
            seconds, memory = run([*WHYPROOF, *arguments])
            print_row(name, duration(seconds), memory)
        print_header("Start-up", "Median of five")
        for name, command in START_UP.items():
            print_row(name, duration(statistics.median(run(command)[0] for _ in range(5))))
        os.chdir(CHECKOUT)
    print()
    print_machine(["numba", "xgboost"])


if __name__ == "__main__":
    main()

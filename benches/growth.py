#!/usr/bin/env python3
"""Times jobs with many groups or many steps at two sizes, and checks the answers.

    growth.py --fedmat target/release/fedmat

Each job runs on one embedded site with ten records a group. A figure is the least of five laps. Exits 1 if an answer is
wrong, or if ten times the size takes more than 15 times as long. Needs numpy.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SIZES = (20_000, 200_000)
MAX_GROWTH = 15

# Each job sets `answer` to the sum of 1 to n, or to that of each group's last record.
JOBS = {
    "aggregate max": 'answer = sum(aggregate(target=v, groups=g, fn="max"))',
    "t(one-hot) %*% X": "answer = sum(t(table(seq(1, n), g)) %*% v)",
    "one-hot table": "answer = sum(rowSums(table(seq(1, n), g)) * v)",
    "frame cells": """F = as.frame(matrix(0, n, 2))
        for (i in 1:n) { F[i, 1] = "id" + i; F[i, 2] = i }
        answer = sum(as.matrix(F[, 2]))""",
}


def seconds(fedmat: str, folder: Path, job: str, size: int) -> float:
    script = folder / "job.dml"
    script.write_text(f"""X = federated(addresses=list("site/{size}.npy")); n = nrow(X); g = X[, 1]; v = X[, 2]
        for (lap in 1:5) {{ start = time(); {JOBS[job]}; print(answer); print((time() - start) / 1e9) }}""")
    command = [fedmat, "run", str(script), "--device=cpu", "--release=rows", f"--site=site={folder}"]
    printed = [float(line) for line in subprocess.run(command, capture_output=True, check=True).stdout.split()]
    expected = sum(range(10, size + 1, 10)) if job == "aggregate max" else size * (size + 1) // 2
    if set(printed[::2]) != {expected}:
        sys.exit(f"{job} gave {printed[0]}, and not {expected}")
    return min(printed[1::2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fedmat", default="fedmat", help="the fedmat binary")
    fedmat = parser.parse_args().fedmat
    growths = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in SIZES:
            np.save(folder / f"{size}.npy", np.column_stack([np.arange(size) // 10, np.arange(size)]) + 1.0)
        print(f"{'ms':20}{SIZES[0]:>10}{SIZES[1]:>10}{'growth':>8}")
        for job in JOBS:
            small, large = (seconds(fedmat, folder, job, size) for size in SIZES)
            growths.append(large / small)
            print(f"{job:20}{small * 1e3:10.2f}{large * 1e3:10.2f}{growths[-1]:8.1f}")
    sys.exit(max(growths) > MAX_GROWTH)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times loading, feature encoding and sparse products against the usual tools, and checks the answers.

    files.py --fedmat target/release/fedmat [--only csv,npy,encode,sparse] [--no-systemds]

Each workload also runs on a tenth of the rows, to show how its time grows. A figure is the median of five laps.
Needs numpy, scipy, pyarrow and polars; `encode` needs what race/race.py needs. Exits 1 if an answer is wrong.
"""

import argparse
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl
import pyarrow.csv
import scipy.io
import scipy.sparse

sys.path.insert(0, str(Path(__file__).parent / "race"))
import race

DATA = Path(tempfile.gettempdir(), "fedmat-files-bench")
T = TypeVar("T")
LAPS, WARM_UP_LAPS = 5, 2
# Runs a command and prints its peak memory. A child of this large process would inherit its peak.
WATCHER = [
    sys.executable,
    "-c",
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print('peak', resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)",
]
ENCODING = (
    "{ids: true, recode: [1, 2, 3, 4], dummycode: [5, 6, 7, 8], bin: ["
    + ", ".join(f"{{id: {col}, method: equi-width, numbins: 10}}" for col in range(9, 13))
    + "]}"
)


@dataclass
class Timing:
    seconds: float
    answer: float
    peak_bytes: int = 0


def made(path: Path, write: Callable[[Path], object]) -> Path:
    """`path`, which `write` makes the first time."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name("draft" + path.suffix)
        write(draft)
        draft.rename(path)
    return path


def timed(work: Callable[[], T], answer: Callable[[T], float]) -> Timing:
    laps = []
    for _ in range(WARM_UP_LAPS + LAPS):
        started = time.perf_counter()
        result = work()
        laps.append(time.perf_counter() - started)
    return Timing(statistics.median(laps[WARM_UP_LAPS:]), answer(result))


def script(before: str, body: str, answer: str, laps: int) -> str:
    """DML that prints the time of each lap of `body`, and then `answer`."""
    lap = f'started = time()\nwhile (FALSE) {{}}\n{body}\nwhile (FALSE) {{}}\nprint("nanos " + (time() - started))'
    return f'{before}\nfor (lap in 1:{laps}) {{\n{lap}\nprint("answer " + {answer})\n}}\n'


def run(command: list[str], dml: str, env: dict[str, str] | None = None) -> Timing:
    """The median of the last laps."""
    with tempfile.NamedTemporaryFile("w", suffix=".dml") as file:
        file.write(dml)
        file.flush()
        with subprocess.Popen([*command, file.name], env=env, stdout=subprocess.PIPE, text=True) as process:
            # After `transformencode`, idle threads keep SystemDS alive past its last line.
            output = "".join(takewhile(lambda line: "Total execution time" not in line, process.stdout or []))
            process.kill()

    def printed(word: str) -> list[float]:
        return [float(number) for number in re.findall(rf"^{word} (\S+)", output, re.MULTILINE)]

    if not printed("answer"):
        sys.exit(f"{command[0]} failed:\n{output[-2000:]}")
    seconds = statistics.median(printed("nanos")[-LAPS:]) / 1e9
    return Timing(seconds, printed("answer")[-1], int(sum(printed("peak"))) * 1024)


def load(fedmat: str, path: Path) -> Timing:
    """Each lap is a new process, so it pays for fresh memory as a worker's first read does."""
    laps = [run([*WATCHER, fedmat, "run"], script("", f'X = read("{path}")', "sum(X)", 1)) for _ in range(LAPS)]
    return sorted(laps, key=lambda lap: lap.seconds)[LAPS // 2]


def numbers(rows: int) -> np.ndarray:
    return np.random.default_rng(1).normal(size=(rows, 100)).round(5)


def csv(args: argparse.Namespace, rows: int) -> dict[str, Timing]:
    path = made(DATA / f"{rows}.csv", lambda to: pl.DataFrame(numbers(rows)).write_csv(to, float_precision=5))
    return {
        "fedmat": load(args.fedmat, path),
        "pyarrow": timed(lambda: pyarrow.csv.read_csv(path), lambda table: sum(col.to_numpy().sum() for col in table)),
        "polars": timed(lambda: pl.read_csv(path), lambda frame: frame.to_numpy().sum()),
    }


def npy(args: argparse.Namespace, rows: int) -> dict[str, Timing]:
    path = made(DATA / f"{rows}.npy", lambda to: np.save(to, numbers(rows)))
    return {
        "fedmat": load(args.fedmat, path),
        "numpy": timed(lambda: np.load(path), np.sum),
        "a copy": timed(np.load(path).copy, np.sum),
    }


def write_mixed(path: Path, rows: int, seed: int) -> None:
    """Eight columns of labels and twelve of numbers, too fine to lie on a bin's edge, where rounding decides."""
    rng = np.random.default_rng(seed)
    labels = [
        np.char.add("level", rng.integers(count, size=rows).astype(str)) for count in (2, 20, 200, 2000, 2, 3, 5, 10)
    ]
    pl.DataFrame([*labels, *rng.normal(50, 10, size=(12, rows))]).write_csv(
        path, include_header=False, float_precision=8
    )


def encode(args: argparse.Namespace, rows: int) -> dict[str, Timing]:
    folders, each = [DATA / f"mixed-{rows}" / f"site{site}" for site in range(2)], rows // 2
    description = {"data_type": "frame", "format": "csv", "header": False, "rows": each, "cols": 20}
    for seed, folder in enumerate(folders):
        made(folder / "F.csv", lambda to, seed=seed: write_mixed(to, each, seed))  # type: ignore[misc]
        (folder / "F.csv.mtd").write_text(json.dumps(description))
    timings = {}
    with tempfile.TemporaryDirectory() as scratch:
        ours = race.Fedmat(folders, argparse.Namespace(fedmat=args.fedmat, device="cpu", release="rows"), Path(scratch))
        for system in [ours] if args.no_systemds else [ours, race.SystemDS(folders)]:
            frame = race.declare("F", system.prefixes, each, 20).replace("federated(", 'federated(type="frame", ')
            body = f'[X, M] = transformencode(target=F, spec="{ENCODING}")'
            # The systems number levels in different orders, so the answer leaves out the recoded columns.
            dml = script(frame, body, "sum(X[, 5:ncol(X)])", WARM_UP_LAPS + LAPS)
            with race.serving(system.workers, system.ports):
                timings[system.name] = run(system.run, dml, system.env)
    return timings


def sparse(args: argparse.Namespace, rows: int) -> dict[str, Timing]:
    cols = 100_000
    x = scipy.sparse.random_array((rows, cols), density=10 / cols, format="csr", rng=1)
    x.data = x.data.round(5)
    path = made(DATA / f"{rows}.mtx", lambda to: scipy.io.mmwrite(to, x))
    v = np.arange(1, cols + 1) / cols
    before = f'X = read("{path}")\nv = seq(1, {cols}) / {cols}'
    return {
        "fedmat": run([args.fedmat, "run"], script(before, "w = t(X) %*% (X %*% v)", "sum(w)", WARM_UP_LAPS + LAPS)),
        "scipy": timed(lambda: x.T @ (x @ v), np.sum),
    }


WORKLOADS = {"csv": (csv, 400_000), "npy": (npy, 400_000), "encode": (encode, 1_000_000), "sparse": (sparse, 1_000_000)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fedmat", required=True, help="the fedmat binary")
    parser.add_argument("--only", default=",".join(WORKLOADS), help="workload names, separated by commas")
    parser.add_argument("--no-systemds", action="store_true", help="encode on fedmat alone")
    args = parser.parse_args()
    if "encode" in args.only:
        race.isolate(install_systemds=not args.no_systemds)

    all_right = True
    for name in args.only.split(","):
        workload, rows = WORKLOADS[name]
        tenth = workload(argparse.Namespace(fedmat=args.fedmat, no_systemds=True), rows // 10)["fedmat"]
        rivals = workload(args, rows)
        ours = rivals.pop("fedmat")
        memory = f", peak memory {ours.peak_bytes / (rows * 100 * 8):.2f}x the matrix" if name in ("csv", "npy") else ""
        growth = ours.seconds / tenth.seconds
        print(f"{name}, {rows:,} rows: {ours.seconds:.4f} s, {growth:.1f}x a tenth of the rows{memory}")
        for rival, theirs in rivals.items():
            right = math.isclose(ours.answer, theirs.answer, rel_tol=1e-9)
            all_right &= right
            verdict = "" if right else f"  ANSWERS DIFFER: {ours.answer} and {theirs.answer}"
            print(f"  {rival:10}{theirs.seconds:8.4f} s  {theirs.seconds / ours.seconds:5.1f}x fedmat's time{verdict}")
    sys.exit(0 if all_right else 1)


if __name__ == "__main__":
    main()

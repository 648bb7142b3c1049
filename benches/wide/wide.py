"""Times every operation through DML and Python, over two sites, beside NumPy on the pooled data.

    python/release.sh benches/wide/wide.py [--shapes 200003x37,4001x2000] [--only TEXT] [--json FILE]

A figure is the median of three laps after one to warm up, in which the result is computed in full where it lies. Where
NumPy has no such function, SciPy or pandas stands in. It exits with 1 if a result is wrong, or an operation has no job.
"""

import argparse
import json
import math
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.special
import scipy.stats
from jobs import JOBS, NO_JOB, Job, data

import fedmat
from fedmat import _native

SHAPES = "3001x7,200003x37,2000003x3,4001x2000"
# Quicker jobs take about as long as a round trip.
LEAST_COUNTED_SECONDS = 3e-3
ROWS_CHECKED = 500


def names_without_a_job() -> list[str]:
    words = {word for job in JOBS for word in re.findall(r"[\w.]+|%\S*%|[<>=!]=|\S", job.dml or "")}
    return sorted(set(_native.operation_names()) - words - set(" ".join(NO_JOB.values()).split()))


def clocked(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started, result = time.perf_counter(), work(*arguments)
    return time.perf_counter() - started, result


def timed(lap: Callable[[], tuple[float, Any]]) -> tuple[float, Any]:
    laps: list[float] = []
    while len(laps) < 4 and not (len(laps) == 2 and laps[1] > 0.25):
        # The last result's memory is then free for this one, as in any loop.
        result = None
        seconds, result = lap()
        laps.append(seconds)
    return statistics.median(laps[1:]), result


def is_same(ours: Any, theirs: Any) -> bool:
    theirs = np.squeeze(np.asarray(theirs, float))
    if isinstance(ours, fedmat.Matrix):
        ours = ours.squeeze()
        if ours.shape != theirs.shape:
            return False
        if ours.ndim and len(ours) > ROWS_CHECKED:
            rows = np.linspace(0, len(ours) - 1, ROWS_CHECKED).astype(int)
            ours, theirs = ours[rows], theirs[rows]
        ours = ours.to_numpy()
    return bool(np.allclose(ours, theirs, rtol=1e-8, atol=1e-8, equal_nan=True))


def measure(rows: int, cols: int, jobs: list[Job]) -> list[dict[str, Any]]:
    shared, own = data(rows, cols, side=min(math.isqrt(rows * cols) // 3, 2000))
    cut = rows // 2
    sites = {"a": {name: x[:cut] for name, x in shared.items()}, "b": {name: x[cut:] for name, x in shared.items()}}
    pooled = shared | own | {"np": np, "scipy": scipy, "frame": partial(pd.DataFrame, copy=False)}
    pooled["rng"] = np.random.default_rng(1)
    records = []
    with fedmat.Session(sites, release="rows", device="cpu") as session:
        inputs = {name: session.federated([f"a/{name}", f"b/{name}"]).reshape(x.shape) for name, x in shared.items()}
        inputs |= {name: session.matrix(x) for name, x in own.items()}

        def in_python(code: Any) -> Any:
            result = eval(code, {"np": np}, inputs)
            session.compute(*[result] * isinstance(result, fedmat.Matrix))
            return result

        def in_dml(text: str) -> tuple[float, Any]:
            """The script reads the clock itself, as in the race, which leaves out parsing it."""
            body = text if re.search(r"R.*\]? = ", text) else f"R = {text}"
            script = f"started = time()\n{body}\nwhile (FALSE) {{}}\nnanos = time() - started"
            results = session.run(script, inputs=inputs, outputs=["R", "nanos"])
            return results["nanos"] / 1e9, results["R"]

        for job in jobs:
            numpy, right = timed(partial(clocked, eval, compile(job.numpy or job.python or "", "job", "eval"), pooled))
            ways = {"DML": partial(in_dml, job.dml)} if job.dml else {}
            ways |= {"Python": partial(clocked, in_python, compile(job.python, "job", "eval"))} if job.python else {}
            # NumPy's BLAS threads spin for a while after their work.
            time.sleep(0.15 * bool(re.search("@|linalg|cov", job.numpy or job.python or "")))
            for way, work in ways.items():
                seconds, result = timed(work)
                record = {"shape": f"{rows}x{cols}", "way": way, "job": job.dml if way == "DML" else job.python}
                record |= {"seconds": seconds, "numpy": numpy, "is_right": not job.is_checked or is_same(result, right)}
                record["counts"] = numpy > LEAST_COUNTED_SECONDS and not job.moves_records
                records.append(record)
                del result
    return records


def line(record: dict[str, Any]) -> str:
    ours, theirs = record["seconds"], record["numpy"]
    figures = f"{ours * 1e3:9.2f} {theirs * 1e3:9.2f} {theirs / ours:7.2f}x"
    return f"{record['shape']:>10} {record['way']:6} {figures}  {record['job']}{'  WRONG' * (not record['is_right'])}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", default=SHAPES, help="of X")
    parser.add_argument("--only", default="", help="the jobs that match this regular expression")
    parser.add_argument("--json", type=Path, help="also write every figure here")
    args = parser.parse_args()
    if missing := names_without_a_job():
        sys.exit(f"jobs.py has no job for {', '.join(missing)}")
    warnings.simplefilter("ignore", fedmat.FedmatWarning)
    jobs = [job for job in JOBS if re.search(args.only, f"{job.dml} {job.python}")]

    print(f"{'shape':>10} {'':6} {'fedmat ms':>9} {'NumPy ms':>9} {'lead':>8}")
    records = []
    for shape in args.shapes.split(","):
        rows, cols = map(int, shape.split("x"))
        found = measure(rows, cols, jobs)
        print(*map(line, found), sep="\n", flush=True)
        records += found
    if args.json:
        args.json.write_text(json.dumps(records))

    counted = [record for record in records if record["counts"]]
    for shape in dict.fromkeys(record["shape"] for record in counted):
        leads = [record["numpy"] / record["seconds"] for record in counted if record["shape"] == shape]
        print(f"{shape}: {statistics.geometric_mean(leads):.2f}x over {len(leads)} jobs that take NumPy over 3 ms")
    if counted:
        mean = statistics.geometric_mean(record["numpy"] / record["seconds"] for record in counted)
        behind = [record for record in counted if record["seconds"] > record["numpy"]]
        print(f"in all: {mean:.2f}x, and {len(behind)} of {len(counted)} are behind", *map(line, behind), sep="\n")
    return int(not all(record["is_right"] for record in records))


if __name__ == "__main__":
    sys.exit(main())

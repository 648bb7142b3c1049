"""Times scans by group and rolling windows over two sites, beside polars on the pooled data.

    python/release.sh benches/scans.py [--shapes 2000003x1,1000003x10]

A figure is the median of five laps after one to warm up. It needs polars, and exits with 1 if the two disagree.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import fedmat

LAPS = 5


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    laps = []
    for _ in range(LAPS + 1):
        result, started = None, time.perf_counter()
        result = work()
        laps.append(time.perf_counter() - started)
    return statistics.median(laps[1:]), result


def compare(rows: int, cols: int) -> list[float]:
    """Prints a line for each job, and gives fedmat's leads."""
    rng = np.random.default_rng([rows, cols])
    data = {"X": 1 + rng.normal(size=(rows, cols)) / 1000}
    data |= {f"by{size}": np.sort(rng.integers(0, rows // size, rows)).astype(float) for size in (10, 10_000)}
    frame = pl.from_numpy(data["X"]).with_columns(**{name: data[name].astype(int) for name in list(data)[1:]})
    values = pl.col("^column_.*$")
    jobs = {
        f"cum{name}(X, by={key})": getattr(values, f"cum_{name}")().over(key)
        for name in ["sum", "prod", "min", "max"]
        for key in list(data)[1:]
    } | {
        f"rolling(X, {window}, '{name}')": getattr(values, f"rolling_{name}")(window)
        for name in ["sum", "mean", "min", "max"]
        for window in [7, 100, 5000]
    }
    sites = {site: {name: np.array_split(x, 2)[at] for name, x in data.items()} for at, site in enumerate("ab")}
    leads = []
    with fedmat.Session(sites, release="rows", device="cpu") as session:
        inputs = {name: session.federated([f"a/{name}", f"b/{name}"]) for name in data}
        for call, expression in jobs.items():
            theirs, right = timed(partial(frame.select, expression))
            ours, found = timed(partial(session.run, f"R = {call}", inputs=inputs, outputs="R"))
            if not np.allclose(found["R"].to_numpy(), right.to_numpy(), rtol=1e-9, equal_nan=True):
                sys.exit(f"{call} differs from polars")
            leads.append(theirs / ours)
            print(f"{f'{rows}x{cols}':>12} {ours * 1e3:9.2f} {theirs * 1e3:9.2f} {leads[-1]:6.1f}x  {call}")
    return leads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", default="4000003x1,1000003x10,200003x37", help="of X")
    shapes = [shape.split("x") for shape in parser.parse_args().shapes.split(",")]
    print(f"{'shape':>12} {'fedmat ms':>9} {'polars ms':>9} {'lead':>7}")
    leads = [lead for rows, cols in shapes for lead in compare(int(rows), int(cols))]
    print(f"geometric mean {statistics.geometric_mean(leads):.1f}x, least {min(leads):.1f}x")


if __name__ == "__main__":
    main()

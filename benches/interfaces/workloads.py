"""The race's workloads through Python, for `compare.py`: `workloads.py LAPS WORKLOADS SITE...`.

Most are the race's own NumPy code, run unchanged on federated matrices. The ones here differ from it where the script
does: they keep numbers lazy, or compute a result in full where the script has `while (FALSE) {}`.
"""

import runpy
import sys
import time
from pathlib import Path

import numpy as np

import fedmat
from fedmat import Matrix

POOLED = Path(__file__).parents[1] / "race" / "workloads" / "pooled.py"


def squares(a: Matrix) -> Matrix:
    return (a**2).sum()


def stored(a: Matrix) -> Matrix:
    a.session.compute(a)
    return a


def matmul(X: Matrix, y: Matrix, S: Matrix, lap: int) -> Matrix:
    d = X.shape[1]
    return squares(stored(X @ np.sin(np.arange(1, d * 64 + 1) + lap).reshape(d, 64)))


def slice(X: Matrix, y: Matrix, S: Matrix, lap: int) -> Matrix:
    return squares(stored(X[999 + lap : -1000, 2:-2]))


def cumsum(X: Matrix, y: Matrix, S: Matrix, lap: int) -> Matrix:
    return squares(stored(X.cumsum(axis=0)))


def cummax(X: Matrix, y: Matrix, S: Matrix, lap: int) -> Matrix:
    return squares(stored(X.cummax(axis=0)))


def ridge_cg(X: Matrix, y: Matrix, S: Matrix, lap: int) -> Matrix:
    b = np.zeros((X.shape[1], 1))
    p = r = X.T @ y
    rr = squares(r)
    for _ in range(20):
        q = X.T @ (X @ p) + lap * p
        step = rr / (p * q).sum()
        b, r = b + step * p, r - step * q
        rr, before = squares(r), rr
        p = r + (rr / before) * p
    return squares(b)


def main() -> None:
    laps, names, *sites = sys.argv[1:]
    workloads = runpy.run_path(str(POOLED))
    # The pooled one flattens its argument in memory order, which only an array has.
    workloads["tsmm"].__globals__["squares"] = squares
    workloads |= {run.__name__: run for run in [matmul, slice, cumsum, cummax, ridge_cg]}
    with fedmat.Session() as session:
        data = [session.federated([f"{site}/{name}.csv" for site in sites]) for name in "XyS"]
        for name in names.split(","):
            for lap in range(1, int(laps) + 1):
                started = time.perf_counter_ns()
                check = float(workloads[name](*data, lap))
                print(name, check, time.perf_counter_ns() - started)


if __name__ == "__main__":
    main()

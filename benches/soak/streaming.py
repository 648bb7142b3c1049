#!/usr/bin/env python3
"""Fits models on ten times more data than a worker's memory, as .npy and as a folder of Parquet parts.

Each fit must match NumPy's, and the worker's resident peak must stay under 1.5 times its limit.
A pass over the .npy file must take at most twice as long as reading it. Needs numpy and pyarrow.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from processes import Installation, arguments

LIMIT_MIB, PARTS = 200, 10
PRINT = "print(toString(M, rows=9999, cols=9999, decimal=12))"
JOBS = {
    "pass": "M = colSums(X)",
    "lm": "M = lm(X[, 3:ncol(X)], X[, 1], reg=0, verbose=FALSE)",
    "glm": "M = glm(X[, 3:ncol(X)], X[, 2], dfam=2, link=2, verbose=FALSE)",
    "pca": "[scores, C] = pca(X, 2, scale=FALSE); M = colVars(scores)",
}


def write_files(data: Path, rows: int, cols: int) -> dict[str, NDArray[np.float64]]:
    """The first column is linear in the columns from the third on, and the second logistic. Gives each job's result."""
    generator = np.random.default_rng(1)
    (data / "parts").mkdir(parents=True)
    x = generator.normal(size=(rows, cols))
    features, slopes = x[:, 2:], np.linspace(-1, 1, cols - 2) / np.sqrt(cols)
    x[:, 0] += features @ slopes
    x[:, 1] = generator.random(rows) < 1 / (1 + np.exp(-features @ slopes))
    np.save(data / "x.npy", x)
    for number, part in enumerate(np.array_split(x, PARTS)):
        table = pa.table({f"C{col + 1}": part[:, col] for col in range(cols)})
        pq.write_table(table, data / "parts" / f"part-{number:05}.snappy.parquet")
    for _ in range(4):
        chances = 1 / (1 + np.exp(-features @ slopes))
        information = features.T @ (features * (chances * (1 - chances))[:, None])
        slopes += np.linalg.solve(information, features.T @ (x[:, 1] - chances))
    return {
        "pass": x.sum(axis=0),
        "lm": np.linalg.solve(features.T @ features, features.T @ x[:, 0]),
        "glm": slopes,
        "pca": np.linalg.eigvalsh(np.cov(x.T))[:-3:-1],
    }


def seconds_to_read(path: Path) -> float:
    started, buffer = time.perf_counter(), bytearray(1 << 17)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    return time.perf_counter() - started


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cols", type=int, default=100)
    parser.add_argument("--device", default="cpu")
    args, verdicts = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        expected = write_files(data, 250_000_000 // args.cols, args.cols)
        site, analyst = (Installation(args.fedmat, Path(folder, name)) for name in ("site", "analyst"))
        flags = ["--release", "summaries", "--memory", f"{LIMIT_MIB}MiB", "--device", args.device]
        with site.worker("site", data, [analyst], *flags) as worker:
            reading = min(seconds_to_read(data / "x.npy") for _ in range(3))
            print(f"reading x.npy takes {reading:.2f} s")
            for dataset in ["x.npy", "parts"]:
                for job, call in JOBS.items():
                    text = f"X = federated(addresses=list('site/{dataset}'))\n{call}\n{PRINT}"
                    started = time.perf_counter()
                    printed = analyst.output("run", analyst.script(text))
                    took = time.perf_counter() - started
                    verdicts.append(np.allclose(np.array(printed.split(), float), expected[job], 1e-5, 1e-7))
                    verdicts.append((dataset, job) != ("x.npy", "pass") or took <= 2 * reading)
                    print(f"{dataset:6} {job:5} {took:6.2f} s, right: {verdicts[-2]}")
                started = time.perf_counter()
                table = json.loads(
                    analyst.output("glm", "C2 ~ C3 + C4", "--family=binomial", "--data", dataset, "--json")
                )
                verdicts.append(table["converged"])
                print(f"{dataset:6} `fedmat glm` on 3 columns {time.perf_counter() - started:.2f} s")
            print(f"peak {worker.megabytes('VmHWM'):.0f} MB")
            verdicts.append(worker.megabytes("VmHWM") < 1.5 * LIMIT_MIB)
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""One analyst drives 64 worker processes, which hold parts of unequal size. Exits 1 unless the results are NumPy's."""

import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
from processes import Installation, arguments

SITES, COLS = 64, 10
SCRIPT = """print(sum(abs(t(X) %*% X)))
print(sum(abs(t(X) %*% (X %*% seq(1, ncol(X))))))
print(sum(abs(cumsum(X))))
print(sum(abs(X[1001:(nrow(X) - 1000), 2:5])))"""


def main() -> None:
    args = arguments(__doc__).parse_args()
    generator = np.random.default_rng(1)
    parts = [generator.normal(size=(generator.integers(100, 5000), COLS)) for _ in range(SITES)]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as workers:
        analyst = Installation(args.fedmat, Path(folder, "analyst"))
        for number, part in enumerate(parts):
            data = Path(folder, f"data{number}")
            data.mkdir()
            np.save(data / "X.npy", part)
            site = Installation(args.fedmat, Path(folder, f"site{number}"))
            workers.enter_context(site.worker(f"site{number}", data, [analyst], "--release", "rows"))
        addresses = ", ".join(f"'site{number}/X.npy'" for number in range(SITES))
        started = time.perf_counter()
        printed = analyst.output("run", analyst.script(f"X = federated(addresses=list({addresses}))\n{SCRIPT}"))
        seconds = time.perf_counter() - started
    x = np.vstack(parts)
    pooled = [x.T @ x, x.T @ (x @ np.arange(1, COLS + 1)), np.cumsum(x, axis=0), x[1000:-1000, 1:5]]
    error = np.abs(np.array(printed.split(), dtype=float) / [np.abs(result).sum() for result in pooled] - 1).max()
    print(f"{SITES} sites, {len(x)} rows: the whole run took {seconds:.2f} s, largest relative error {error:.1e}")
    raise SystemExit(0 if error < 1e-9 else 1)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""A worker's peak memory on several jobs, and its memory over 100,000 iterations.

Exits 1 if a peak passes 1.25 times the data and live results plus 100 MB, or if the long loop grows.
"""

import tempfile
from pathlib import Path

import numpy as np
from processes import MEGABYTE, Installation, arguments

CELLS, ITERATIONS = 20_000_000, 100_000
MAX_GROWTH_MEGABYTES = 2
# Each file's columns.
FILES = {"wide.csv": 70, "narrow.csv": 7, "wide.npy": 100}
# Each job, with the number of results as large as X that it needs at one time.
JOBS = {
    "tsmm": ("print(sum(t(X) %*% X))", 0),
    "fused chain": ("print(sum(t(X) %*% exp(((X - colMeans(X)) / colSds(X)) %*% matrix(0.01, ncol(X), 1))))", 0),
    "cumsum": ("C = cumsum(X); while (FALSE) {}\nprint(sum(C)); print(sum(C * X))", 1),
    "updates": ("W = X + 1; for (i in 1:5) { W = cummax(W) * 0.5 + X; while (FALSE) {}\nprint(sum(W)) }", 2),
}
LOOP = f"""X = federated(addresses=list('site/small.npy')); S = X
for (i in 1:{ITERATIONS}) {{
    S = S / 2 + X
    if (sum(S) < 0) {{ stop('the sum is wrong') }}
    if (i %% {ITERATIONS // 10} == 0) {{ print(sum(S) / sum(X)) }}
}}
print(sum(X))"""


def write_files(data: Path) -> None:
    generator = np.random.default_rng(1)
    data.mkdir()
    np.save(data / "small.npy", generator.uniform(size=(100, 4)))
    for name, cols in FILES.items():
        if name.endswith(".npy"):
            np.save(data / name, generator.normal(size=(CELLS // cols, cols)))
        else:
            # Writing text is slow, so one stretch of rows is repeated.
            np.savetxt(data / name, generator.normal(size=(CELLS // cols // 100, cols)), fmt="%.8f", delimiter=",")
            (data / name).write_bytes((data / name).read_bytes() * 100)


def peak_is_bounded(site: Installation, analyst: Installation, data: Path, file: str, job: str) -> bool:
    script, results = JOBS[job]
    with site.worker("site", data, [analyst], "--release", "rows") as worker:
        analyst.output("run", analyst.script(f"X = federated(addresses=list('site/{file}'))\n{script}"))
        analyst.output("site", "remove", "site")
        peak, live = worker.megabytes("VmHWM"), (1 + results) * CELLS * 8 / MEGABYTE
    bound = 1.25 * live + 100
    print(f"{file:12}{job:13}{live:9.0f}{peak:9.0f}{bound:9.0f}{'' if peak <= bound else '  OVER'}")
    return peak <= bound


def loop_is_flat(site: Installation, analyst: Installation, data: Path) -> bool:
    serving = site.worker("site", data, [analyst], "--release", "summaries")
    with serving as worker, analyst.start("run", analyst.script(LOOP)) as run:
        assert run.stdout and run.stderr
        resident = []
        for _ in range(10):
            ratio = run.stdout.readline()
            if not ratio or not np.isclose(float(ratio), 2):
                raise SystemExit(f"the loop printed {ratio!r}\n{run.stderr.read() if not ratio else ''}")
            resident.append(worker.megabytes("VmRSS"))
        run.communicate()
        print(f"MB resident over {worker.metric('requests_total')} requests:", *(f"{mb:.1f}" for mb in resident))
    return max(resident) - resident[0] <= MAX_GROWTH_MEGABYTES


def main() -> None:
    args = arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        write_files(data)
        site, analyst = (Installation(args.fedmat, Path(folder, name)) for name in ("site", "analyst"))
        print(f"{'MB':25}{'live':>9}{'peak':>9}{'bound':>9}")
        verdicts = [peak_is_bounded(site, analyst, data, file, job) for file in FILES for job in JOBS]
        verdicts.append(loop_is_flat(site, analyst, data))
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()

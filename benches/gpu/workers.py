#!/usr/bin/env python3
"""Times the library's glm and kmeans through a real worker process over QUIC: `--device auto` against `--device cpu`.

The worker releases only summaries. A figure is the median lap after the warm-up laps, in which `auto` moves the data.
It also runs the main job through three workers with `--device gpu`. Exits 1 if the devices' results differ, or if a
worker's statistics do not show kernels on the device that it was given.
"""

import contextlib
import json
import math
import re
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import reports

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "soak"))
from processes import Installation, arguments  # noqa: E402

EXAMPLES = HERE.parents[1] / "examples"
CLUSTERS, BLOCKS, TIMED_LAPS = 10, 64, 3
# The DML that sets M, and its laps to warm up on the CPU and with a GPU.
CALLS = {
    "glm": ("M = glm(X=X, Y=y, dfam=2, icpt=1, verbose=FALSE)", 1, 4),
    "kmeans": (f"[M, labels] = kmeans(X=X, k={CLUSTERS}, seed=1)", 1, 2),
}


def write_site(folder: Path, rows: int, cols: int) -> None:
    """Records around ten centres, with an outcome from a logistic model."""
    rng = np.random.default_rng(1)
    centres, slopes = rng.normal(size=(CLUSTERS, cols)), rng.normal(size=(cols, 1)) / math.sqrt(cols)
    x, y = np.empty((rows, cols)), np.empty((rows, 1))

    def fill(rng: np.random.Generator, x: Any, y: Any) -> None:
        x[:] = centres[rng.integers(CLUSTERS, size=len(x))] + rng.normal(size=x.shape)
        y[:] = rng.logistic(size=y.shape) < (x * slopes.T).sum(axis=1, keepdims=True)

    with ThreadPoolExecutor() as threads:
        list(threads.map(fill, rng.spawn(BLOCKS), np.array_split(x, BLOCKS), np.array_split(y, BLOCKS)))
    np.save(folder / "X.npy", x)
    np.save(folder / "y.npy", y)


def run(analyst: Installation, script: Path) -> tuple[str, list[dict[str, Any]]]:
    """What the script prints, and each site's statistics."""
    statistics_file = analyst.home / "stats.json"
    printed = analyst.output("run", script, "--device", "cpu", "--stats-json", statistics_file)
    return printed, json.loads(statistics_file.read_text())["sites"]


def time_call(analyst: Installation, site: str, call: str, warm_up: int) -> dict[str, Any]:
    script = analyst.script(f"""
        X = federated(addresses=list("{site}/X.npy"))
        y = federated(addresses=list("{site}/y.npy"))
        for (lap in 1:{warm_up + TIMED_LAPS}) {{
          started = time()
          {call}
          print("check " + sum(M ^ 2))
          print("nanos " + (time() - started))
        }}""")
    printed, (at_site,) = run(analyst, script)
    laps = [float(nanos) / 1e9 for nanos in re.findall(r"^nanos (\S+)", printed, re.M)]
    check = float(re.findall(r"^check (\S+)", printed, re.M)[-1])
    return {"seconds": statistics.median(laps[warm_up:]), "laps": laps, "check": check, **at_site}


def main_job(analyst: Installation, site: Installation, flags: list[str]) -> tuple[str, list[dict[str, Any]]]:
    with contextlib.ExitStack() as workers:
        for number, name in enumerate("abc", 1):
            data = EXAMPLES / "breast_cancer" / f"site{number}"
            workers.enter_context(site.worker(name, data, [analyst], "--release", "rows", *flags))
        return run(analyst, EXAMPLES / "main_job.dml")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--out", type=Path, required=True, help="where the times go, as JSON")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--cols", type=int, default=100)
    parser.add_argument("--gpu", help="the adapter, as `fedmat devices` numbers them")
    parser.add_argument("--rehearse", action="store_true", help="`gpu` for `auto`, which takes no software adapter")
    args = parser.parse_args()
    card = ["--gpu", args.gpu] if args.gpu else []
    devices = {"cpu": ["--device", "cpu"], "gpu": ["--device", "gpu" if args.rehearse else "auto", *card]}

    problems, timed = [], {name: {} for name in CALLS}
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        data.mkdir()
        write_site(data, args.rows, args.cols)
        site = Installation(args.fedmat, Path(folder, "site"))
        # Tuning takes a while, and an administrator does it once.
        site.output("devices", "--device", "gpu", *card)
        printed = {}
        for device, flags in devices.items():
            analyst = Installation(args.fedmat, Path(folder, device))
            with site.worker("site", data, [analyst], "--release", "summaries", *flags):
                for name, (call, *warm_ups) in CALLS.items():
                    timed[name][device] = time_call(analyst, "site", call, warm_ups[device == "gpu"])
            printed[device], sites = main_job(analyst, site, ["--device", device, *card])
            for at in sites:
                print(f"main job at {at['name']}: {at['gpu_kernels']} GPU and {at['cpu_kernels']} CPU kernels")
            if any((at["gpu_kernels"] > 0) != (device == "gpu") for at in sites):
                problems.append(f"the main job did not run on the {device}")
        if printed["cpu"] != printed["gpu"]:
            problems.append("the main job prints different results")

    for name, on in timed.items():
        for device, timing in on.items():
            laps = " ".join(f"{seconds:.3f}" for seconds in timing["laps"])
            kernels = f"{timing['gpu_kernels']} GPU and {timing['cpu_kernels']} CPU kernels"
            print(f"{name} on {timing['device']}: {timing['seconds']:.3f} s, of laps {laps}; {kernels}")
            if (timing["gpu_kernels"] > 0) != (device == "gpu"):
                problems.append(f"{name} did not run on the {device}")
        if not math.isclose(on["cpu"]["check"], on["gpu"]["check"], rel_tol=1e-8):
            problems.append(f"{name} gives {on['gpu']['check']!r}, and on the CPU {on['cpu']['check']!r}")
    report = {"version": reports.VERSION, "rows": args.rows, "cols": args.cols, "calls": timed}
    args.out.write_text(json.dumps(report, indent=2))
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times PyTorch, torch.compile, CuPy and jax.jit, where installed, on the cases, data and card in fedmat's reports.

Exits 1 if a rival's result differs from fedmat's reference, since the two then time different work.
"""

import argparse
import importlib.util
import json
import math
import statistics
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import reports
from reports import Measurement

if TYPE_CHECKING:
    from libraries import Array, Arrays

# As in fedmat, a lap ends with the device idle, and with a result up to this size on the host.
READ_BACK_BYTES = 1 << 20
MIN_LAPS, MIN_TIMING, MAX_TIMING = 3, 0.03, 0.5
WARM_UP_ROWS = 1000


def open_libraries(adapter: str | None, index: int | None) -> list["Arrays"]:
    if importlib.util.find_spec("numpy") is None:
        print("no rival is timed: NumPy is not installed")
        return []
    from libraries import CompiledPyTorch, CuPy, Jax, PyTorch, Unavailable

    opened: list[Arrays] = []
    for library in (PyTorch, CompiledPyTorch, CuPy, Jax):
        try:
            opened.append(library(adapter, index))
        except (ImportError, OSError, RuntimeError, Unavailable) as why:
            print(f"{library.__name__} is not timed: {why}")
    return opened


def time_rival(arrays: "Arrays", measurement: Measurement) -> tuple[float, float]:
    """The median lap on resident inputs, and the sum of the result's squared cells."""
    from workloads import WORKLOADS, generate

    specified = enumerate(measurement.inputs)
    inputs = [arrays.upload(generate(stream, *spec)) for stream, spec in specified]
    workload = WORKLOADS[measurement.case]
    compiled = arrays.compile(lambda *operands: workload(arrays, *operands))

    def lap(operands: list["Array"]) -> tuple["Array", float]:
        for operand in operands:
            arrays.wait(operand)
        started = time.perf_counter()
        result = compiled(*operands)
        if 8 * math.prod(result.shape) <= READ_BACK_BYTES:
            arrays.download(result)
        arrays.wait(result)
        return result, time.perf_counter() - started

    # PyTorch's scan of a narrow matrix can take many seconds, so a few rows warm it up.
    is_slow = measurement.family == "scans" and arrays.name == "pytorch"
    lap([x[:WARM_UP_ROWS] for x in inputs] if is_slow else inputs)
    laps: list[float] = []
    while sum(laps) < (MAX_TIMING if len(laps) < MIN_LAPS else MIN_TIMING):
        result: Array = None  # Its memory is then free for the next lap.
        result, seconds = lap(inputs)
        laps.append(seconds)
    return statistics.median(laps), float((result * result).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+", help="files from fedmat bench --json")
    parser.add_argument("--out", type=Path, required=True, help="where the times go, as JSON")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing after this")
    parser.add_argument("--on-cpu", action="store_true", help="rehearse, with NumPy for CuPy")
    parser.add_argument("--cuda-device", type=int, help="the card, if its name does not find it")
    args = parser.parse_args()
    deadline = time.monotonic() + args.seconds

    # Scans go last, the narrowest at the very end: a thread for each column can take seconds.
    def dearness(measurement: Measurement) -> int:
        return measurement.rows if measurement.family == "scans" else 0

    measurements = sorted(reports.measurements(args.reports), key=dearness)
    adapter = None if args.on_cpu else measurements[0].adapter["name"]
    libraries = open_libraries(adapter, args.cuda_device)
    rivals: dict[str, Any] = {
        arrays.name: {"version": arrays.version, "device": arrays.device, "seconds": {}} for arrays in libraries
    }

    def save() -> None:
        args.out.write_text(json.dumps({"version": reports.VERSION, "rivals": rivals}, indent=2))

    save()
    differing = []
    for measurement, arrays in ((m, arrays) for m in measurements for arrays in libraries if arrays.takes(m.family)):
        label = f"{arrays.name:14} {measurement.key:32}"
        if time.monotonic() > deadline:
            print(f"{label} not timed: out of time")
            continue
        try:
            seconds, checksum = time_rival(arrays, measurement)
        except Exception as why:  # CuPy's compiler errors have no narrower base.
            if args.on_cpu:
                raise
            print(f"{label} not timed: {type(why).__name__}: {why}")
            continue
        finally:
            arrays.free()
        if math.isclose(checksum, measurement.checksum, rel_tol=1e-8):
            print(f"{label} {seconds * 1e3:10.3f} ms", flush=True)
            rivals[arrays.name]["seconds"][measurement.key] = seconds
            save()
        else:
            differing.append(f"{label} {checksum!r}, not {measurement.checksum!r}")
    if differing:
        sys.exit("\n".join(["these results differ from the reference:", *differing]))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Holds fedmat's GPU measurements against the targets in docs/benchmarks.md.

A ratio is the figure over its target, so 1 or more meets it.
"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import reports
from reports import Measurement

Rivals = dict[str, dict[str, float]]  # library -> measurement's key -> seconds


class Standing(NamedTuple):
    work: str
    measure: str
    target: float
    figure: float | None


def leads(m: Measurement, rivals: Rivals) -> dict[str, float]:
    """How many times as fast as each rival fedmat was."""
    ours = m.timing["seconds"]
    return {name: seconds[m.key] / ours for name, seconds in rivals.items() if m.key in seconds}


def standings(m: Measurement, rivals: Rivals) -> Iterator[Standing]:
    def of_copy(target: float) -> Standing:
        share = m.timing["gbs"] / m.timing["roofline"]["copy_gbs"]
        return Standing(m.key, "share of copy bandwidth", target, share)

    if m.family in ("slices", "maps", "reductions") or m.case in ("matvec", "vecmat"):
        yield of_copy(0.85)
    elif m.family == "chains":
        yield of_copy(0.80)
    elif m.family == "scans" and m.cols <= 1000:
        yield of_copy(0.60)
        if 2 <= m.cols <= 100:
            lead = min(leads(m, rivals).values(), default=None)
            yield Standing(m.key, "times the quickest rival", 2, lead)
    elif m.family == "grams" and m.cols <= 64:
        yield Standing(m.key, "share of roofline", 2 / 3, m.timing["roofline_share"])
    elif m.case in ("tsmm", "tsmm_weighted") and m.cols <= 128:
        yield Standing(m.key, "share of roofline", 0.55, m.timing["roofline_share"])
    elif m.case == "matmul":
        yield Standing(m.key, "share of roofline", 0.60, m.timing["roofline_share"])
    elif m.case == "gemm" and m.rows == m.cols == 4096:
        yield Standing(m.key, "TFLOP/s, set for an H100", 20, m.timing["gflops"] / 1000)


def algorithm_standings(measurements: list[Measurement], rivals: Rivals) -> Iterator[Standing]:
    """One mean for each shape. There is a figure only if the rival was timed on every algorithm that fedmat was."""
    algorithms = [m for m in measurements if m.family == "algorithms"]
    for rows, cols in sorted({(m.rows, m.cols) for m in algorithms}):
        found = [leads(m, rivals) for m in algorithms if (m.rows, m.cols) == (rows, cols)]
        for rival, target in (("pytorch", 2), ("torch.compile", 1), ("jax.jit", 1)):
            is_timed = all(rival in lead for lead in found)
            mean = statistics.geometric_mean(lead[rival] for lead in found) if is_timed else None
            yield Standing(f"{len(found)} algorithms {rows}x{cols}", f"times {rival}, geometric mean", target, mean)


def worker_standings(report: Any) -> Iterator[Standing]:
    for name, on in report["calls"].items():
        lead = on["cpu"]["seconds"] / on["gpu"]["seconds"]
        yield Standing(f"{name} {report['rows']}x{report['cols']}", "times the worker on the CPU", 5, lead)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+", help="files from fedmat bench --json")
    parser.add_argument("--rivals", type=Path, help="the file from rivals.py")
    parser.add_argument("--workers", type=Path, help="the file from workers.py")
    args = parser.parse_args()
    measurements = reports.measurements(args.reports)
    timed = reports.load(args.rivals)["rivals"] if args.rivals else {}
    rivals: Rivals = {name: rival["seconds"] for name, rival in timed.items()}
    is_real = all(m.adapter["kind"] == "gpu" for m in measurements) and all(
        rival["device"] != "cpu" for rival in timed.values()
    )

    adapter = measurements[0].adapter
    print(f"fedmat on {adapter['name']!r} ({adapter['kind']}), with {adapter['variant']}")
    if adapter["variant_caution"]:
        print(f"That is a cautious variant, since the quickest failed: {adapter['variant_caution']}")
    for name, rival in timed.items():
        print(f"{name} {rival['version']} on {rival['device']!r}")
    headings = ["fedmat ms", "in kernels", *(f"x {name}" for name in rivals)]
    print(f"\n{'work':32}" + "".join(f"{heading:>16}" for heading in headings))
    for m in measurements:
        lead = leads(m, rivals)
        cells = [f"{m.timing[part] * 1e3:.3f}" if m.timing[part] else "-" for part in ("seconds", "kernel_seconds")]
        cells += [f"{lead[name]:.2f}" if name in lead else "-" for name in rivals]
        print(f"{m.key:32}" + "".join(f"{cell:>16}" for cell in cells))

    print(f"\n{'work':32}{'measure':36}{'target':>7}{'figure':>8}{'ratio':>7}")
    rows = [standing for m in measurements for standing in standings(m, rivals)]
    rows.extend(algorithm_standings(measurements, rivals))
    rows.extend(worker_standings(reports.load(args.workers)) if args.workers else [])
    for work, measure, target, figure in rows:
        outcome = f"{'-':>8}{'-':>7}  not measured"
        if figure is not None:
            verdict = "rehearsal" if not is_real else "met" if figure >= target else "MISSED"
            outcome = f"{figure:8.2f}{figure / target:7.2f}  {verdict}"
        print(f"{work:32}{measure:36}{target:7.2f}{outcome}")
    if is_real:
        met = sum(row.figure is not None and row.figure >= row.target for row in rows)
        print(f"\n{met} of {len(rows)} targets are met.")
    else:
        print("\nThis ran on a software adapter or the CPU. It is not GPU speed and meets no target.")


if __name__ == "__main__":
    main()

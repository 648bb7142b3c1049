#!/usr/bin/env python3
"""Holds fedmat's GPU measurements against the targets in docs/benchmarks.md.

A ratio is the figure over its target, so 1 or more meets it.
"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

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
        share = m.timing["gbs"] / m.adapter["copy_gbs"]
        return Standing(m.key, "share of copy bandwidth", target, share)

    if m.family in ("slices", "maps", "reductions") or m.case in ("matvec", "vecmat"):
        yield of_copy(0.85)
    elif m.family == "chains":
        yield of_copy(0.80)
    elif m.family == "scans" and m.cols <= 1000:
        yield of_copy(0.60)
        if 2 <= m.cols <= 100:
            lead = min(leads(m, rivals).values(), default=None)
            yield Standing(m.key, "times the quicker rival", 2, lead)
    elif m.family == "grams" and m.cols <= 64:
        yield Standing(m.key, "share of roofline", 2 / 3, m.timing["roofline_share"])
    elif m.case == "gemm" and m.rows == m.cols == 4096:
        yield Standing(m.key, "TFLOP/s, set for an H100", 20, m.timing["gflops"] / 1000)


def algorithms_standing(measurements: list[Measurement], rivals: Rivals) -> Standing:
    """There is a figure only if PyTorch was timed on every algorithm that fedmat was."""
    found = [leads(m, rivals) for m in measurements if m.family == "algorithms"]
    over = [lead["pytorch"] for lead in found if "pytorch" in lead]
    mean = statistics.geometric_mean(over) if over and len(over) == len(found) else None
    return Standing(f"{len(found)} algorithms", "times PyTorch, geometric mean", 2, mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+", help="files from fedmat bench --json")
    parser.add_argument("--rivals", type=Path, help="the file from rivals.py")
    args = parser.parse_args()
    measurements = reports.measurements(args.reports)
    timed = reports.load(args.rivals)["rivals"] if args.rivals else {}
    rivals: Rivals = {name: rival["seconds"] for name, rival in timed.items()}
    is_real = all(m.adapter["kind"] == "gpu" for m in measurements) and all(
        rival["device"] != "cpu" for rival in timed.values()
    )

    adapter = measurements[0].adapter
    print(f"fedmat on {adapter['name']!r} ({adapter['kind']})")
    for name, rival in timed.items():
        print(f"{name} {rival['version']} on {rival['device']!r}")
    headings = ["fedmat ms", "on the card", *(f"times {name}" for name in rivals)]
    print(f"\n{'work':32}" + "".join(f"{heading:>15}" for heading in headings))
    for m in measurements:
        lead = leads(m, rivals)
        cells = [f"{m.timing[part] * 1e3:.3f}" for part in ("seconds", "adapter_seconds")]
        cells += [f"{lead[name]:.2f}" if name in lead else "-" for name in rivals]
        print(f"{m.key:32}" + "".join(f"{cell:>15}" for cell in cells))

    print(f"\n{'work':32}{'measure':31}{'target':>7}{'figure':>8}{'ratio':>7}")
    rows = [standing for m in measurements for standing in standings(m, rivals)]
    rows.append(algorithms_standing(measurements, rivals))
    for work, measure, target, figure in rows:
        outcome = f"{'-':>8}{'-':>7}  not measured"
        if figure is not None:
            verdict = "rehearsal" if not is_real else "met" if figure >= target else "MISSED"
            outcome = f"{figure:8.2f}{figure / target:7.2f}  {verdict}"
        print(f"{work:32}{measure:31}{target:7.2f}{outcome}")
    if is_real:
        met = sum(row.figure is not None and row.figure >= row.target for row in rows)
        print(f"\n{met} of {len(rows)} targets are met.")
    else:
        print("\nThis ran on a software adapter or the CPU. It is not GPU speed and meets no target.")


if __name__ == "__main__":
    main()

"""Times the race's workloads through DML, Rust and Python, against the same two workers.

    python/release.sh benches/interfaces/compare.py [--fedmat BINARY] [--only tsmm,lloyd] [--sizes small,large]

The three take turns for several rounds. A figure is the median lap, leaving out each round's first. It exits with 1
if they disagree on a result.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
RACE = HERE.parent / "race"
sys.path.insert(0, str(RACE))

import race  # noqa: E402

SITES, SEED = 2, 1


class Size(NamedTuple):
    rows: int
    cols: int
    rounds: int
    laps: int


SIZES = {"small": Size(10_000, 10, rounds=5, laps=21), "large": Size(400_000, 100, rounds=3, laps=3)}


def built(*target: str) -> str:
    """The program of a package of this workspace, in the release profile."""
    command = ["cargo", "build", "--quiet", "--release", "--locked", "--message-format=json", *target]
    messages = map(json.loads, subprocess.check_output(command, cwd=HERE, text=True).splitlines())
    return next(message["executable"] for message in messages if message.get("executable"))


def script(names: list[str], sites: list[str], laps: int) -> str:
    """The workloads in DML, printing what the other two print."""
    lines = []
    for name in "XyS":
        addresses = ", ".join(f'"{site}/{name}.csv"' for site in sites)
        lines.append(f"{name} = federated(addresses=list({addresses}))")
    lines.append("n = nrow(X); d = ncol(X)")
    for name in names:
        body = (RACE / "workloads" / f"{name}.dml").read_text()
        # As in the race, the check is printed before the clock is read, so that dead variables are never computed.
        lines.append(f'for (lap in 1:{laps}) {{\nstarted = time()\n{body}print("{name} " + check)')
        lines.append("print(time() - started)\n}")
    return "\n".join(lines)


def compare(size: Size, names: list[str], rust: str, args: argparse.Namespace, scratch: Path) -> bool:
    """Prints one size's table, and returns whether the three agree."""
    data = Path(tempfile.gettempdir(), f"race-{size.rows}x{size.cols}-{SITES}-{SEED}")
    if not (data / "complete").exists():
        race.write_sites(data, size.rows, size.cols, SITES, SEED)
    system = race.Fedmat([data / f"site{at}" for at in range(SITES)], args, scratch)
    (scratch / "laps.dml").write_text(script(names, system.prefixes, size.laps))
    job = [str(size.laps), ",".join(names), *system.prefixes]
    commands = {
        "DML": [*system.run, str(scratch / "laps.dml")],
        "Rust": [rust, *job],
        "Python": [sys.executable, str(HERE / "workloads.py"), *job],
    }
    checks, millis = defaultdict(list), defaultdict(list)
    with race.serving(system.workers, system.ports):
        for _ in range(size.rounds):
            for interface, command in commands.items():
                words = subprocess.check_output(command, env=system.env, text=True).split()
                for at, (name, check, nanos) in enumerate(zip(words[::3], words[1::3], words[2::3], strict=True)):
                    checks[name, interface].append(float(check))
                    if at % size.laps:
                        millis[name, interface].append(float(nanos) / 1e6)

    print(f"\n{f'{size.rows:,} x {size.cols}':18}{'DML ms':>10}{'Rust ms':>10}{'':8}{'Python ms':>10}")
    ratios, is_right = defaultdict(list), True
    for name in names:
        base = statistics.median(millis[name, "DML"])
        line = f"{name:18}{base:10.3f}"
        for interface in ["Rust", "Python"]:
            median = statistics.median(millis[name, interface])
            pairs = zip(checks[name, interface], checks[name, "DML"], strict=True)
            agrees = all(math.isclose(ours, theirs, rel_tol=1e-9) for ours, theirs in pairs)
            line += f"{median:10.3f}" + (f"{median / base - 1:+8.0%}" if agrees else "   WRONG")
            ratios[interface].append(median / base)
            is_right &= agrees
        print(line)
    means = "".join(f"{statistics.geometric_mean(each) - 1:+18.0%}" for each in ratios.values())
    print(f"{'geometric mean':28}{means}")
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fedmat", help="the fedmat binary, by default a release build")
    parser.add_argument("--only", help="workload names, separated by commas")
    parser.add_argument("--sizes", default=",".join(SIZES))
    parser.set_defaults(device="auto", release="rows")
    args = parser.parse_args()
    race.isolate(install_systemds=False)
    args.fedmat, rust = args.fedmat or built("--bin", "fedmat"), built("--package", "fedmat-interfaces", "--examples")
    names = args.only.split(",") if args.only else sorted(path.stem for path in RACE.glob("workloads/*.dml"))
    agreed = []
    for size in args.sizes.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            agreed.append(compare(SIZES[size], names, rust, args, Path(scratch)))
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times the script language itself, and checks the answers.

    language.py --fedmat target/release/fedmat [--no-systemds]

start   the whole command, on a script of 10,000 lines
scalar  a loop of scalar arithmetic, and one of function calls, against SystemDS
rows    a loop that assigns one row of a local matrix a step, at three sizes

A figure is the median of three laps. Loops time themselves after a lap to warm up, so the JVM is timed warm.
Exits 1 if an answer is wrong. SystemDS needs what race/systemds needs.
"""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LAPS = 3
LINES = 10_000
SYSTEMDS = [str(Path(__file__).parent / "race" / "systemds"), "-f"]

STEPS = 2_000_000
ARITHMETIC = f"""answer = 0.0
for (i in 1:{STEPS}) {{
  if (i %% 3 == 0) {{ answer = answer + i / 2 }} else {{ answer = answer - 1 }}
}}"""
CALLS = f"""answer = 0.0
for (i in 1:{STEPS // 10}) {{ answer = step(answer, i) }}"""
STEP = """step = function(Double total, Integer i) return (Double next_total) {
  if (i %% 3 == 0) { next_total = total + i / 2 } else { next_total = total - 1 }
}"""


def stepped(steps: int) -> float:
    return sum(i / 2 if i % 3 == 0 else -1 for i in range(1, steps + 1))


def run(command: list[str], dml: str) -> tuple[float, list[str]]:
    """The seconds that the whole command takes, and the lines that it prints."""
    with tempfile.NamedTemporaryFile("w", suffix=".dml") as file:
        file.write(dml)
        file.flush()
        started = time.perf_counter()
        done = subprocess.run([*command, file.name], capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - started
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return seconds, done.stdout.splitlines()


def numbers(lines: list[str], word: str) -> list[float]:
    return [float(line.split()[1]) for line in lines if line.startswith(f"{word} ")]


def check(lines: list[str], expected: float) -> None:
    answers = numbers(lines, "answer")
    if not answers or not all(math.isclose(answer, expected, rel_tol=1e-12) for answer in answers):
        sys.exit(f"expected the answer {expected}, but got {answers or lines}")


def lap_seconds(command: list[str], body: str, expected: float, before: str = "") -> float:
    """The time of `body`, which sets `answer`."""
    lap = f'started = time()\nwhile (FALSE) {{}}\n{body}\nwhile (FALSE) {{}}\nprint("nanos " + (time() - started))'
    _, lines = run(command, f'{before}\nfor (lap in 0:{LAPS}) {{\n{lap}\nprint("answer " + answer)\n}}\n')
    check(lines, expected)
    return statistics.median(numbers(lines, "nanos")[1:]) / 1e9


def long_script() -> tuple[str, float]:
    """Functions, branches, loops and small matrices, with new names throughout, and its answer."""
    parts = LINES // 10
    part = """f{n} = function(Matrix[Double] M, Double by = 2) return (Double total) {{
  total = sum(M * by)
}}
M{n} = matrix({n}, rows=2, cols=2)
if (answer >= 0) {{
  x{n} = f{n}(t(M{n}) %*% diag(matrix(1, rows=2, cols=1)))
}} else {{
  x{n} = 0
}}
for (i in 1:2) answer = answer + x{n} / 16
"""
    text = "".join(part.format(n=n) for n in range(parts))
    return f'answer = 0\n{text}print("answer " + answer)\n', sum(range(parts))


def start(fedmat: list[str]) -> None:
    dml, expected = long_script()
    laps = [run(fedmat, dml) for _ in range(LAPS)]
    check(laps[0][1], expected)
    print(f"start, {LINES:,} lines, parsed and run: {statistics.median(seconds for seconds, _ in laps):.3f} s")


def scalar(fedmat: list[str], with_systemds: bool) -> None:
    for name, body, steps in [("arithmetic", ARITHMETIC, STEPS), ("calls", CALLS, STEPS // 10)]:
        expected = stepped(steps)
        ours = lap_seconds(fedmat, body, expected, STEP)
        print(f"scalar {name}, {steps:,} steps: {ours:.3f} s")
        if with_systemds:
            theirs = lap_seconds(SYSTEMDS, body, expected, STEP)
            print(f"  systemds {theirs:8.3f} s  {theirs / ours:5.1f}x fedmat's time")


def rows(fedmat: list[str]) -> None:
    for count in (10_000, 100_000, 400_000):
        body = f"""M = matrix(0, rows={count}, cols=20)
M[1, ] = t(seq(1, 20))
for (i in 2:{count}) M[i, ] = M[i - 1, ] + 1
answer = sum(M)"""
        seconds = lap_seconds(fedmat, body, 210 * count + 10 * count * (count - 1))
        print(f"rows, {count:,} x 20: {seconds:.3f} s, {seconds / count * 1e6:.2f} microseconds a row")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fedmat", required=True, help="the fedmat binary")
    parser.add_argument("--no-systemds", action="store_true", help="time fedmat alone")
    args = parser.parse_args()
    fedmat = [args.fedmat, "run"]
    start(fedmat)
    scalar(fedmat, not args.no_systemds)
    rows(fedmat)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Sixteen analysts share one worker, and some are interrupted, killed or frozen at random.

Exits 1 unless every answer is right, no undisturbed run fails, and the worker's memory ends at its baseline.
"""

import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from processes import Installation, Worker, arguments, wait_until

ANALYSTS, ROWS, COLS, LAPS = 16, 50_000, 20, 20
DISTURBED_SHARE = 0.25
# glibc keeps about 2 MB of free memory in each arena that a thread has used, so the baseline of resident memory is
# taken once the worker has had all its threads.
WARM_UP_SECONDS = 15
RESIDENT_SLACK_MEGABYTES = 16
# A worker returns its idle buffers three seconds after its last analyst has left.
SECONDS_TO_SETTLE = 5

# Each is a DML expression in X and a number k, with its twin in NumPy.
WORKLOADS: list[tuple[str, Callable[[np.ndarray, int], float]]] = [
    ("sum(t(X + k) %*% (X + k))", lambda x, k: ((x + k).T @ (x + k)).sum()),
    ("sum(t(X) %*% (X %*% seq(k, k + 19)))", lambda x, k: (x.T @ (x @ np.arange(k, k + COLS))).sum()),
    ("sum(cumsum(X * k))", lambda x, k: np.cumsum(x * k, axis=0).sum()),
    ("sum(cummax(X[k:(k * 500), ]))", lambda x, k: np.maximum.accumulate(x[k - 1 : k * 500]).sum()),
    ("sum(exp(X / k) * seq(1, nrow(X)))", lambda x, k: (np.exp(x / k) * np.arange(1, ROWS + 1)[:, None]).sum()),
    ("sum(rev(cumsum(X)) * (X + k))", lambda x, k: (np.cumsum(x, axis=0)[::-1] * (x + k)).sum()),
]


def analyse(analyst: Installation, seed: int, answers: list[list[float]], until: float) -> Counter[str]:
    """Runs one script after another, and counts what became of them."""
    dice, tally = random.Random(seed), Counter[str]()
    while time.monotonic() < until:
        chosen, first = dice.randrange(len(WORKLOADS)), dice.randrange(1, LAPS)
        loop = f"for (k in {first}:{LAPS}) {{ print({WORKLOADS[chosen][0]}) }}"
        script = analyst.script(f"X = federated(addresses=list('site/X.npy'))\n{loop}")
        process, fate = analyst.start("run", script, "--device", "cpu"), "finished"
        if dice.random() < DISTURBED_SHARE:
            try:
                process.wait(dice.expovariate(2))
            except subprocess.TimeoutExpired:
                fate = disturb(process, dice.choice([signal.SIGINT, signal.SIGKILL, signal.SIGSTOP]))
        printed, complaint = process.communicate()
        got = [float(line) for line in printed.split("\n")[:-1]]
        expected = answers[chosen][first - 1 :]
        if fate == "finished" and (process.returncode != 0 or len(got) != len(expected)):
            fate = "FAILED"
            print(complaint)
        tally[fate] += 1
        for right in np.isclose(got, expected[: len(got)], rtol=1e-9, atol=0):
            tally["right answers" if right else "WRONG ANSWERS"] += 1
    return tally


def crowd(analysts: list[Installation], answers: list[list[float]], seconds: float) -> Counter[str]:
    until = time.monotonic() + seconds
    with ThreadPoolExecutor(len(analysts)) as threads:
        tallies = threads.map(lambda seed: analyse(analysts[seed], seed, answers, until), range(len(analysts)))
        return sum(tallies, Counter[str]())


def disturb(process: subprocess.Popen[str], how: signal.Signals) -> str:
    process.send_signal(how)
    if how == signal.SIGSTOP:
        time.sleep(2)
        process.kill()
    return f"ended by {how.name}"


def settled_memory(worker: Worker) -> tuple[int, float]:
    """The bytes that the worker counts, and the megabytes that its process holds."""
    wait_until("the worker is idle", lambda: worker.metric("connections") == 0)
    time.sleep(SECONDS_TO_SETTLE)
    return worker.metric("memory_bytes"), worker.megabytes("VmRSS")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    args = parser.parse_args()
    x = np.random.default_rng(1).uniform(0, 1, (ROWS, COLS))
    answers = [[twin(x, k) for k in range(1, LAPS + 1)] for _, twin in WORKLOADS]
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        data.mkdir()
        np.save(data / "X.npy", x)
        site, *analysts = (Installation(args.fedmat, Path(folder, str(number))) for number in range(ANALYSTS + 1))
        with site.worker("site", data, analysts, "--release", "rows") as worker:
            analysts[0].output("run", analysts[0].script("print(sum(federated(addresses=list('site/X.npy'))))"))
            fresh = settled_memory(worker)
            tally = crowd(analysts, answers, WARM_UP_SECONDS)
            before = settled_memory(worker)
            tally += crowd(analysts, answers, args.seconds)
            after = settled_memory(worker)
            print(", ".join(f"{what}: {count}" for what, count in sorted(tally.items())))
            for when, (counted, resident) in {"fresh": fresh, "warm": before, "at the end": after}.items():
                print(f"{when}: {counted} bytes counted, {resident:.0f} MB resident")
            print(f"at most: {worker.megabytes('VmHWM'):.0f} MB resident")
    is_right = tally["right answers"] > 0 and tally["FAILED"] + tally["WRONG ANSWERS"] == 0
    is_back = after[0] == fresh[0] and after[1] <= before[1] + RESIDENT_SLACK_MEGABYTES
    raise SystemExit(0 if is_right and is_back else 1)


if __name__ == "__main__":
    main()

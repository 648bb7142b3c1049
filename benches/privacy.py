#!/usr/bin/env python3
"""Measures the accuracy and the cost of differential privacy, beside diffprivlib.

    privacy.py --fedmat target/release/fedmat [--runs 200] [--data A.csv B.csv ... --model "y ~ a + b" ...]

Each model is fitted by `fedmat glm --epsilon`, over three sites and with no ranges. diffprivlib gets the
pooled records and their true ranges, and its guarantee is the stronger one of pure epsilon.
A miss is the distance from the exact coefficient, in its standard errors.
Without --data each run draws new records, so the share of intervals that cover the truth is known too.
Needs numpy, pandas, statsmodels and diffprivlib.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from diffprivlib import models
from numpy.typing import NDArray

Array = NDArray[np.float64]
TRUTH = {
    "y ~ age + flag + bmi": np.array([5, 0.05, 1, 0.1]),
    "ill ~ age + flag + bmi": np.array([-4, 0.04, 0.5, 0.04]),
}
COST = """
X = federated(addresses=list("s0/x.npy", "s1/x.npy"))
y = X[, 1] + 1
best = matrix(1e30, 1, 4)
for (lap in 1:30) for (case in 1:4) {
  start = time()
  if (case == 1) total = sum(colSums(X))
  else if (case == 2) total = sum(noisySum(X, bound=10, epsilon=1))
  else if (case == 3) total = sum(t(X) %*% y)
  else total = sum(noisySum(X, y, bound=10, epsilon=1))
  if (total == 0) stop("no total")
  best[1, case] = min(best[1, case], (time() - start) / 1e6)
}
print(toString(best))
"""


def fedmat(binary: str, folder: Path, sites: int, *words: str) -> str:
    flags = [f"--site=s{site}={folder / f's{site}'}" for site in range(sites)]
    environment = os.environ | {"FEDMAT_HOME": str(folder / "home")}
    command = [binary, *words, *flags, "--device=cpu"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


def simulated(runs: int, records: int) -> Iterator[list[pd.DataFrame]]:
    random = np.random.default_rng(1)
    for _ in range(runs):
        x = np.column_stack(
            [random.normal(60, 10, records), random.random(records) < 0.4, random.normal(27, 5, records)]
        )
        linear, logistic = (sm.add_constant(x) @ truth for truth in TRUTH.values())
        data = pd.DataFrame(x, columns=["age", "flag", "bmi"])
        data["y"] = linear + random.normal(size=records)
        data["ill"] = (random.random(records) < 1 / (1 + np.exp(-logistic))).astype(int)
        yield [data[: records // 4], data[records // 4 : records // 2], data[records // 2 :]]


def rival(x: Array, y: Array, is_logistic: bool, epsilon: float) -> Array:
    """diffprivlib's coefficients. It fits columns scaled to run from -1 to 1, which helps it."""
    middle, half = (x.max(axis=0) + x.min(axis=0)) / 2, np.ptp(x, axis=0) / 2
    if is_logistic:
        model = models.LogisticRegression(epsilon=epsilon, data_norm=np.sqrt(x.shape[1]))
    else:
        model = models.LinearRegression(epsilon=epsilon, bounds_X=(-1, 1), bounds_y=(y.min(), y.max()))
    slopes = np.ravel(model.fit((x - middle) / half, y).coef_) / half
    return np.concatenate([np.ravel(model.intercept_) - middle @ slopes, slopes])


def measure(args: argparse.Namespace, folder: Path, formula: str, parts: list[pd.DataFrame]) -> list[Array]:
    """Each coefficient's miss by fedmat and by diffprivlib, and whether fedmat's interval covers the truth."""
    columns = [name.strip() for name in formula.replace("~", "+").split("+")]
    for site, part in enumerate(parts):
        (folder / f"s{site}").mkdir(exist_ok=True)
        part[columns].to_csv(folder / f"s{site}" / "data.csv", index=False)
    pooled = pd.concat(parts)[columns].dropna().to_numpy(float)
    x, y = pooled[:, 1:], pooled[:, 0]
    is_logistic = set(y) == {0, 1}
    exact = sm.GLM(y, sm.add_constant(x), sm.families.Binomial() if is_logistic else None).fit()
    flags = [f"--family={'binomial' if is_logistic else 'gaussian'}", f"--epsilon={args.epsilon}", "--release=private"]
    report = fedmat(args.fedmat, folder, len(parts), "glm", formula, "--data=data.csv", "--json", *flags)
    table = pd.DataFrame(json.loads(report)["coefficients"])
    truth = TRUTH.get(formula, np.nan)
    covers = (table.lower <= truth) & (truth <= table.upper)
    fits = [table.estimate.to_numpy(), rival(x, y, is_logistic, args.epsilon)]
    return [*(abs(fit - exact.params) / exact.bse for fit in fits), covers.to_numpy(float)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fedmat", required=True)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--records", type=int, default=9000)
    parser.add_argument("--epsilon", type=float, default=1)
    parser.add_argument("--data", nargs="+", default=[], help="a CSV file for each site")
    parser.add_argument("--model", nargs="+", default=list(TRUTH), help="sums of columns of numbers")
    args = parser.parse_args()
    given = [pd.read_csv(path).rename(columns=str.strip) for path in args.data]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for formula in args.model:
            draws = [given] * args.runs if given else simulated(args.runs, args.records)
            ours, theirs, covers = np.hstack([measure(args, folder, formula, parts) for parts in draws])
            coverage = "" if given else f", coverage {covers.mean():.1%}"
            print(f"{formula}: median miss {np.median(ours):.2f}{coverage}; diffprivlib {np.median(theirs):.2f}")
        for site in range(2):
            np.save(folder / f"s{site}" / "x.npy", np.random.default_rng(site).normal(size=(200_000, 100)))
        (folder / "cost.dml").write_text(COST)
        times = fedmat(args.fedmat, folder, 2, "run", str(folder / "cost.dml"), "--budget=100").split()
        for name, plain, noisy in zip(["colSums(X)", "t(X) %*% y"], times[::2], times[1::2], strict=True):
            print(f"{name} at 400,000 x 100: {plain} ms, with noise {noisy} ms, {float(noisy) / float(plain):.2f}x")


if __name__ == "__main__":
    main()

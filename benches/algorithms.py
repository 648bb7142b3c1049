#!/usr/bin/env python3
"""Times the algorithm library on fedmat and on federated Apache SystemDS, and scikit-learn on pooled data.

    algorithms.py --fedmat target/release/fedmat [--only lm,glm] [--rows N] [--no-systemds]

Both federated systems run the same call, and write the model. NumPy then computes every system's
objective from that model, so none grades itself. The time is the best lap, with loading left out.
A lap that outlasts --patience is stopped, and shown as ">" with no objective.
fedmat's sites release only `summaries`. Exits 1 unless, on each algorithm, fedmat's objective is
as good as the others', it is 5 times quicker than SystemDS, and no slower than scikit-learn.
Needs numpy, scikit-learn and iproute2, and for SystemDS what race/systemds needs.
"""

import argparse
import contextlib
import json
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import cluster, decomposition, linear_model, preprocessing, svm

RACE = runpy.run_path(str(Path(__file__).resolve().parent / "race" / "race.py"))
CLUSTERS, CLASSES = 10, 4
# How much worse than the best an objective may be, and still count as equal.
SLACK = 1e-6
# No further lap starts after this many seconds, by when warming up no longer matters.
ENOUGH = 4

Array = NDArray[np.float64]
Data = dict[str, Array]


@dataclass
class Algorithm:
    call: str  # DML that sets M
    pooled: Callable[[Data], Array]
    objective: Callable[[Data, Array], float]


@dataclass
class Outcome:
    seconds: float
    objective: float | None  # None if it was stopped


def scores(data: Data, model: Array) -> Array:
    return np.asarray(data["X"] @ model[:-1] + model[-1])


def weights(fitted: Any) -> Array:
    """A scikit-learn model in SystemDS's layout."""
    return np.vstack([np.atleast_2d(fitted.coef_).T, np.atleast_1d(fitted.intercept_)])


def squares(data: Data, model: Array) -> float:
    return float(((data["y"] - scores(data, model)) ** 2).sum())


def logistic_loss(data: Data, model: Array) -> float:
    eta = scores(data, model)
    return float((np.logaddexp(0, eta) - data["binary"] * eta).sum())


def poisson_loss(data: Data, model: Array) -> float:
    eta = scores(data, model)
    return float((np.exp(eta) - data["counts"] * eta).sum())


def softmax_loss(data: Data, model: Array) -> float:
    eta = np.hstack([scores(data, model), np.zeros_like(data["y"])])
    own = np.take_along_axis(eta, data["classes"].astype(int) - 1, axis=1)
    return float(np.logaddexp.reduce(eta, axis=1).sum() - own.sum() + (model[:-1] ** 2).sum() / 2)


def softmax(data: Data) -> Array:
    model = weights(linear_model.LogisticRegression().fit(data["X"], data["classes"].ravel()))
    return model[:, :-1] - model[:, -1:]


def hinge_loss(data: Data, model: Array) -> float:
    is_positive = data["binary"] if model.shape[1] == 1 else data["classes"] == np.arange(1, CLASSES + 1)
    slack = np.maximum(1 - (2.0 * is_positive - 1) * scores(data, model), 0)
    return float(((slack**2).sum() + (model**2).sum()) / 2)


def within_squares(data: Data, centres: Array) -> float:
    nearest = ((centres**2).sum(axis=1) - 2 * data["X"] @ centres.T).min(axis=1)
    return float(nearest.sum() + (data["X"] ** 2).sum())


def unexplained(data: Data, components: Array) -> float:
    return float(len(components) - np.trace(components.T @ np.corrcoef(data["X"].T) @ components))


def principal_axes(data: Data) -> Array:
    pca = decomposition.PCA(5)
    pca.fit_transform(preprocessing.scale(data["X"]))
    return np.asarray(pca.components_.T)


def error_from(truth: Callable[[Data], Array]) -> Callable[[Data, Array], float]:
    """For results that minimise nothing: 1 plus their largest error."""
    return lambda data, result: float(1 + np.abs(result - truth(data)).max())


def fit(estimator: Any, labels: str) -> Callable[[Data], Array]:
    return lambda data: weights(estimator.fit(data["X"], data[labels].ravel()))


def correlations(data: Data) -> Array:
    return np.asarray(np.corrcoef(data["X"].T))


def deviations(data: Data) -> Array:
    scaler = preprocessing.StandardScaler()
    rows = len(scaler.fit_transform(data["X"]))
    return np.asarray(scaler.scale_[None, :] * np.sqrt(rows / (rows - 1)))


ALGORITHMS = {
    "lm": Algorithm("M = lm(X=X, y=y, icpt=1, verbose=FALSE)", fit(linear_model.Ridge(1e-7), "y"), squares),
    "lmCG": Algorithm(
        "M = lmCG(X=X, y=y, icpt=1, verbose=FALSE)",
        fit(linear_model.Ridge(1e-7, solver="sparse_cg", tol=1e-7), "y"),
        squares,
    ),
    "glm_logistic": Algorithm(
        "M = glm(X=X, Y=binary, dfam=2, icpt=1, verbose=FALSE)",
        fit(linear_model.LogisticRegression(C=np.inf), "binary"),
        logistic_loss,
    ),
    "glm_poisson": Algorithm(
        "M = glm(X=X, Y=counts, vpow=1.0, icpt=1, verbose=FALSE)",
        fit(linear_model.PoissonRegressor(alpha=0), "counts"),
        poisson_loss,
    ),
    "multiLogReg": Algorithm("M = multiLogReg(X=X, Y=classes, icpt=1, verbose=FALSE)", softmax, softmax_loss),
    "l2svm": Algorithm("M = l2svm(X=X, Y=binary + 1, intercept=TRUE)", fit(svm.LinearSVC(C=0.5), "binary"), hinge_loss),
    "msvm": Algorithm("M = msvm(X=X, Y=classes, intercept=TRUE)", fit(svm.LinearSVC(C=0.5), "classes"), hinge_loss),
    "kmeans": Algorithm(
        f"[M, Y] = kmeans(X=X, k={CLUSTERS}, seed=lap)",
        lambda data: cluster.KMeans(CLUSTERS, n_init=10, random_state=1).fit(data["X"]).cluster_centers_,
        within_squares,
    ),
    "pca": Algorithm('[R, M, C, F] = pca(X=X, K=5)\nprint("used " + sum(R ^ 2))', principal_axes, unexplained),
    "scale": Algorithm('[S, C, M] = scale(X=X)\nprint("used " + sum(S ^ 2))', deviations, error_from(deviations)),
    "cor": Algorithm("M = cor(X)", correlations, error_from(correlations)),
}


def generate(rows: int, cols: int) -> Data:
    """Overlapping clusters, and labels of each kind that depend on them with noise."""
    rng = np.random.default_rng(1)
    centres = rng.normal(size=(CLUSTERS, cols)) * 0.7
    x = np.round(centres[rng.integers(CLUSTERS, size=rows)] + rng.normal(size=(rows, cols)), 4)
    eta = x @ rng.normal(size=(cols, CLASSES)) / np.sqrt(cols)
    first = eta[:, :1]
    return {
        "X": x,
        "y": np.round(first + rng.normal(size=first.shape), 4),
        "binary": (first + rng.logistic(size=first.shape) > 0).astype(float),
        "counts": rng.poisson(np.exp(first / 3)).astype(float),
        "classes": (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)[:, None] + 1.0,
    }


def write_sites(data: Data, folders: list[Path]) -> None:
    for name, values in data.items():
        for folder, part in zip(folders, np.split(values, len(folders)), strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            np.savetxt(folder / f"{name}.csv", part, fmt="%.10g", delimiter=",")
            meta = {"data_type": "matrix", "value_type": "double", "format": "csv", "header": False}
            (folder / f"{name}.csv.mtd").write_text(json.dumps(meta | {"rows": len(part), "cols": part.shape[1]}))


def script(prelude: str, call: str, laps: int, model: Path) -> str:
    return f"""{prelude}M = matrix(0, 1, 1)
lap = 0
spent = 0.0
while (lap < {laps} & spent < {ENOUGH}e9) {{
  lap = lap + 1
  print("lap " + lap)
  started = time()
  while (FALSE) {{}}
  {call}
  print("check " + sum(M))
  while (FALSE) {{}}
  nanos = time() - started
  spent = spent + nanos
  print("nanos " + nanos)
}}
write(M, "{model}", format="csv")
"""


def run_laps(system: Any, path: Path, patience: float) -> tuple[list[float], bool, str]:
    """The seconds of each lap that ended, whether one was stopped, and all that was printed."""
    command, laps, lines = [*system.run, str(path), *system.flags], [], []
    with subprocess.Popen(command, env=system.env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        alarm = threading.Timer(patience, run.kill)
        for line in run.stdout or []:
            lines.append(line)
            if line.startswith("lap "):
                alarm = threading.Timer(patience, run.kill)
                alarm.start()
            elif line.startswith("nanos "):
                alarm.cancel()
                laps.append(float(line.split()[1]) / 1e9)
        alarm.cancel()
    return laps, run.returncode == -signal.SIGKILL, "".join(lines)


def measure(system: Any, names: list[str], data: Data, args: argparse.Namespace, scratch: Path) -> dict[str, Outcome]:
    """Runs each algorithm on one federated system. One that fails is left out."""
    each = args.rows // args.sites
    prelude = "".join(RACE["declare"](name, system.prefixes, each, values.shape[1]) for name, values in data.items())
    prelude += 'print("loaded " + (' + " + ".join(f"sum({name})" for name in data) + "))\n"
    outcomes, is_serving = {}, False
    with contextlib.ExitStack() as workers:
        for name in names:
            if not is_serving:
                workers.close()
                workers.enter_context(RACE["serving"](system.workers, system.ports))
            path, model = scratch / f"{name}.dml", scratch / f"{system.name}-{name}.csv"
            path.write_text(script(prelude, ALGORITHMS[name].call, args.laps, model))
            laps, was_stopped, printed = run_laps(system, path, args.patience)
            # After a failure the workers may still be busy, so the next algorithm gets new ones.
            is_serving = model.is_file()
            if is_serving:
                fitted = np.loadtxt(model, delimiter=",", ndmin=2)
                outcomes[name] = Outcome(min(laps), ALGORITHMS[name].objective(data, fitted))
            elif was_stopped:
                outcomes[name] = Outcome(min([*laps, args.patience]), None)
            else:
                print(f"{system.name} failed on {name}: {printed[-400:]}", file=sys.stderr)
            if system.flags:
                print(f"{name}: {printed}", file=sys.stderr)
    return outcomes


def measure_pooled(algorithm: Algorithm, data: Data, laps: int) -> Outcome:
    times: list[float] = []
    while len(times) < laps and sum(times) < ENOUGH:
        started = time.perf_counter()
        model = algorithm.pooled(data)
        times.append(time.perf_counter() - started)
    return Outcome(min(times), algorithm.objective(data, model))


def cell(outcome: Outcome | None) -> str:
    if outcome is None:
        return f"{'failed':>16}{'':18}"
    if outcome.objective is None:
        return f"{f'> {outcome.seconds:.0f}':>16}{'':18}"
    return f"{outcome.seconds:16.3f}{outcome.objective:18.10g}"


def report(names: list[str], runs: dict[str, dict[str, Outcome]]) -> bool:
    """Prints the table, and returns whether fedmat met its targets."""
    print(f"{'':14}" + "".join(f"{system + ' s':>16}{'objective':>18}" for system in runs))
    misses = []
    for name in names:
        outcomes = {system: run.get(name) for system, run in runs.items()}
        print(f"{name:14}" + "".join(map(cell, outcomes.values())))
        ours = outcomes["fedmat"]
        if ours is None or ours.objective is None:
            misses.append(f"{name}: fedmat gave no model")
            continue
        for system, factor in {"scikit-learn": 1, "systemds": 5}.items():
            if (rival := outcomes.get(system)) is None:
                if system in runs:
                    print(f"{'':14}{system} failed, so there is no comparison")
                continue
            if rival.objective is not None and not ours.objective <= rival.objective + SLACK * abs(rival.objective):
                misses.append(f"{name}: a worse objective than {system}")
            if ours.seconds * factor > rival.seconds:
                misses.append(f"{name}: {rival.seconds / ours.seconds:.2f}x {system}, where the target is {factor}x")
    print("\n".join(misses) or "fedmat met every target")
    return not misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fedmat", required=True, help="the fedmat binary")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--release", default="summaries")
    parser.add_argument("--no-systemds", action="store_true")
    parser.add_argument("--no-sklearn", action="store_true")
    parser.add_argument("--stats", action="store_true", help="show fedmat's round trips")
    parser.add_argument("--only", default=",".join(ALGORITHMS), help="names, separated by commas")
    parser.add_argument("--rows", type=int, default=400_000, help="a multiple of --sites")
    parser.add_argument("--cols", type=int, default=100)
    parser.add_argument("--sites", type=int, default=2)
    parser.add_argument("--laps", type=int, default=3)
    parser.add_argument("--patience", type=int, default=40, help="seconds to allow for one lap")
    args = parser.parse_args()
    RACE["isolate"](install_systemds=not args.no_systemds)

    names, data = args.only.split(","), generate(args.rows, args.cols)
    root = Path(tempfile.gettempdir(), f"algorithms-{args.rows}x{args.cols}-{args.sites}")
    folders = [root / f"site{site}" for site in range(args.sites)]
    if not (root / "complete").exists():
        write_sites(data, folders)
        (root / "complete").touch()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        runs = {"fedmat": measure(RACE["Fedmat"](folders, args, scratch), names, data, args, scratch)}
        if not args.no_sklearn:
            runs["scikit-learn"] = {name: measure_pooled(ALGORITHMS[name], data, args.laps) for name in names}
        if not args.no_systemds:
            runs["systemds"] = measure(RACE["SystemDS"](folders), names, data, args, scratch)
    sys.exit(0 if report(names, runs) else 1)


if __name__ == "__main__":
    main()

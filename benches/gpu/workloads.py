"""The cases of `fedmat bench` as a user of an array library would write them, on the same data.

Each takes an `Arrays` and the inputs. Nothing here knows which library it runs on.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from libraries import Array, Arrays
from numpy.typing import NDArray

BLOCK = 1 << 18


@lru_cache(maxsize=4)
def generate(stream: int, rows: int, cols: int, fill: str) -> NDArray[np.float64]:
    """The cells that src/cli/bench/case.rs makes: SplitMix64 of each cell's position."""
    cells = np.empty((rows + 1) * cols)

    def fill_block(start: int) -> None:
        first = (stream << 48) + start + 1
        bits = np.arange(min(BLOCK, len(cells) - start), dtype=np.uint64) + np.uint64(first)
        bits *= np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(factor)
        unit = (bits >> np.uint64(11)).view(np.int64) / 2.0**53
        cells[start : start + BLOCK] = 2 * unit - 1 if fill in ("signed", "features") else unit

    with ThreadPoolExecutor() as threads:
        list(threads.map(fill_block, range(0, len(cells), BLOCK)))
    matrix = cells[:-cols].reshape(rows, cols)
    if fill == "ratios":
        return (1 + cells[cols:].reshape(rows, cols)) / (1 + matrix)
    if fill == "features":
        matrix *= 0.5 + 2.5 * np.arange(cols) / cols
    return matrix


def sigmoid(a: Arrays, x: Array) -> Array:
    return 1 / (1 + a.xp.exp(-x))


def ridge_cg(a: Arrays, x: Array, y: Array) -> Array:
    direction = residual = x.T @ y[:, 0]
    weights, norm = residual * 0, residual @ residual
    for _ in range(20):
        image = x.T @ (x @ direction) + direction
        step = norm / (direction @ image)
        weights, residual = weights + step * direction, residual - step * image
        norm, before = residual @ residual, norm
        direction = residual + (norm / before) * direction
    return weights


def logistic_newton(a: Arrays, x: Array, y: Array) -> Array:
    label, penalty = a.numbers(y > 0), a.identity(x)
    weights = penalty[:, :1] * 0
    for _ in range(5):
        chance = sigmoid(a, x @ weights)
        hessian = x.T @ (x * (chance * (1 - chance))) + penalty
        weights = weights + a.xp.linalg.solve(hessian, x.T @ (label - chance) - weights)
    return weights


def lloyd(a: Arrays, x: Array) -> Array:
    centres = x[:8]
    for _ in range(10):
        distances = -2 * (x @ centres.T) + (centres * centres).sum(1)
        shares = a.numbers(distances <= a.xp.amin(distances, 1)[:, None])
        shares /= shares.sum(1)[:, None]
        centres = (shares.T @ x) / shares.sum(0)[:, None]
    return (centres * centres).sum()


def principal_axes(a: Arrays, x: Array) -> Array:
    z = x - x.mean(0)
    _, vectors = a.xp.linalg.eigh(z.T @ z / (len(x) - 1))
    return ((z @ vectors[:, -5:]) ** 2).sum()


def standardize(a: Arrays, x: Array) -> Array:
    z = (x - x.mean(0)) / a.column_sds(x)
    return (abs(z) * (z > 0.1)).sum()


WORKLOADS: dict[str, Callable[..., Array]] = {
    "slice": lambda a, x: abs(x[1:-1, 1:-1]),
    "affine": lambda a, x: 2 * x + 1,
    "sigmoid": lambda a, x: a.xp.sigmoid(x) if hasattr(a.xp, "sigmoid") else sigmoid(a, x),
    "sum": lambda a, x: x.sum(),
    "col_sums": lambda a, x: x.sum(0),
    "row_sums": lambda a, x: x.sum(1),
    "squares": lambda a, x: ((x - 0.5) ** 2).sum(),
    "matvec": lambda a, x, v: x @ v[:, 0],
    "vecmat": lambda a, x, y: x.T @ y[:, 0],
    "matmul": lambda a, x, w: x @ w,
    "crossprod": lambda a, x, y: x.T @ y,
    "gemm": lambda a, x, b: x @ b,
    "tsmm": lambda a, x: x.T @ x,
    "tsmm_weighted": lambda a, x, w: x.T @ (w * x),
    "tsmm_outer": lambda a, x: x @ x.T,
    "cumsum": lambda a, x: x.cumsum(0),
    "cumprod": lambda a, x: x.cumprod(0),
    "cummin": lambda a, x: a.cummin(x),
    "cummax": lambda a, x: a.cummax(x),
    "cumsumprod": lambda a, x: a.cumsumprod(x[:, 0], x[:, 1]),
    "mmchain": lambda a, x, v: x.T @ (x @ v[:, 0]),
    "mmchain_weighted": lambda a, x, v, w: x.T @ (w[:, 0] * (x @ v[:, 0])),
    "ridge_cg": ridge_cg,
    "logistic_newton": logistic_newton,
    "lloyd": lloyd,
    "principal_axes": principal_axes,
    "standardize": standardize,
}

"""Each workload in NumPy on the pooled data: the right answer, and the speed to beat."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]


def column_moments(X: Matrix, y: Matrix, S: Matrix, lap: int) -> float:
    squares = (y - y.mean()) ** 2
    return float((y * lap).var(ddof=1) + (squares**2).mean() + np.abs(y).mean())


def column_drawdown(X: Matrix, y: Matrix, S: Matrix, lap: int) -> float:
    level = np.cumsum(y.ravel() + lap / 100)
    return float((np.maximum.accumulate(level) - level).max())


def column_median(X: Matrix, y: Matrix, S: Matrix, lap: int) -> float:
    return float(np.median(y.ravel() * lap)) + lap


def histogram(X: Matrix, y: Matrix, S: Matrix, lap: int) -> float:
    counts = np.bincount(np.clip(np.floor(y.ravel() * 4 + 16 + lap), 1, 32).astype(np.intp))
    return float(counts @ counts)


def softmax(X: Matrix, y: Matrix, S: Matrix, lap: int) -> float:
    powers = np.exp(X / lap - X.max(axis=1, keepdims=True) / lap)
    shares = powers / powers.sum(axis=1, keepdims=True)
    return -float(np.vdot(shares, np.log(shares)))


def unit_rows(X: Matrix, y: Matrix, S: Matrix, lap: int) -> float:
    centre = (X / np.sqrt(np.einsum("ij,ij->i", X, X) + lap)[:, None]).mean(axis=0)
    return float(centre @ centre)


def power(X: Matrix, y: Matrix, S: Matrix, lap: int) -> float:
    return float((np.abs(X) ** (1.25 + lap / 10)).sum())


def subgroup(X: Matrix, y: Matrix, S: Matrix, lap: int) -> float:
    means = X[y.ravel() > lap / 10].mean(axis=0)
    return float(means @ means)


def least_squares(X: Matrix, y: Matrix, S: Matrix, lap: int) -> float:
    design = np.hstack([X, np.full_like(y, lap)])
    miss = y - design @ np.linalg.solve(design.T @ design, design.T @ y)
    return float(np.vdot(miss, miss))


def hidden_layer(X: Matrix, y: Matrix, S: Matrix, lap: int) -> float:
    n, d = X.shape
    inner = np.sin(np.arange(1, d * 16 + 1) ** 2.0 + lap).reshape(d, 16) / d
    outer = np.full((16, 1), 0.1)
    for _ in range(3):
        hidden = np.tanh(X @ inner)
        miss = (hidden @ outer - y) / n
        inner = inner - X.T @ (miss * outer.T * (1 - hidden**2)) / 10
        outer = outer - hidden.T @ miss / 10
    return float(np.vdot(inner, inner) + np.vdot(outer, outer))

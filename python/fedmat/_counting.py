"""NumPy's functions that count values. Each site counts its own, and only the counts travel."""

import builtins
import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._dtypes import FLOAT, INT
from ._errors import ArgumentError, RefusedError, ShapeError
from ._functions import NoLazyForm, isnan, stack
from ._matrix import Matrix, Operand

# Whole numbers within a range this long are counted, and need no sorting.
MAX_COUNTED_RANGE = 1 << 16
MAX_GROUPS = (1 << 32) - 1


def count_edges(x: Matrix, edges: ArrayLike) -> Matrix:
    """For each cell of a vector, how many of the ascending `edges` are at most that cell. NaN passes all."""
    return Matrix(x.session, _native.count_edges(x._handle, x.session._operand(edges)._handle), 1, INT)


def keeping_gaps(codes: Matrix, x: Matrix) -> Matrix:
    """`codes`, with NaN where `x` has it. A site then knows that those records are no small group."""
    return isnan(x)._where(math.nan, codes)


def tabulate(groups: Matrix, weights: Matrix | None, count: int) -> Matrix:
    """The records, or their weight, in each group from 1 to `count`."""
    handle = _native.tabulate(groups._handle, 1.0 if weights is None else weights._handle, count)
    return Matrix(groups.session, handle, 1, INT if weights is None else FLOAT)


def _weights(x: Matrix, weights: "Operand | None") -> Matrix | None:
    if weights is None:
        return None
    weights = x.session._operand(weights)
    if weights.shape != x.shape:
        raise ShapeError(f"weights of shape {weights.shape} do not fit values of shape {x.shape}")
    return weights


def _numbers(*values: Matrix) -> list[float]:
    """The values of some scalars, in one round trip."""
    return list(stack(values).to_numpy().tolist())


def histogram(
    x: Matrix, bins: Any = 10, range: Any = None, density: bool | None = None, weights: "Operand | None" = None
) -> tuple[Matrix, NDArray[np.float64]]:
    if isinstance(bins, str) or not x.size:
        raise NoLazyForm
    ends = _numbers(x.min(), x.max()) if range is None and np.ndim(bins) == 0 else []
    edges = np.histogram_bin_edges(ends, bins, range).astype(FLOAT)
    # The last bin holds its right edge too. Values outside the edges go to a group that is dropped.
    above_last = math.nan if edges[-1] == math.inf else np.nextafter(edges[-1], math.inf)

    is_free = x.session.call("releasesRows", x)

    def count(cells: Matrix, weights: Matrix | None) -> Matrix:
        passed = count_edges(cells, np.append(edges[:-1], above_last))
        bins = (passed == 0)._where(len(edges), passed)
        return tabulate(bins if is_free else keeping_gaps(bins, cells), weights, len(edges) - 1)

    weights = _weights(x, weights)
    # Stacking a matrix's columns would put each record in several rows, which only `rows` allows.
    if x.ndim == 2 and not is_free:
        parts = [count(x[:, col], None if weights is None else weights[:, col]) for col in builtins.range(x.shape[1])]
        counts = functools.reduce(operator.add, parts)
    else:
        counts = count(x.ravel(), None if weights is None else weights.ravel())
    return counts / np.diff(edges) / counts.sum() if density else counts, edges


def _fractions(x: Matrix) -> Matrix:
    return (x != x._unary("floor")).sum()


def bincount(x: Matrix, weights: "Operand | None" = None, minlength: int = 0) -> Matrix:
    if x.ndim != 1:
        raise ShapeError(f"`bincount` needs a vector, but got the shape {x.shape}")
    if not x.size:
        raise NoLazyForm
    largest, negative, *fractions = _numbers(x.max(), (x < 0).sum(), *[_fractions(x)] * (x.dtype is FLOAT))
    if negative or any(fractions) or not math.isfinite(largest):
        raise ArgumentError("`bincount` needs whole numbers from 0")
    if largest >= MAX_GROUPS:
        raise ArgumentError(f"`bincount` needs numbers below {MAX_GROUPS}, but got {largest:g}")
    return tabulate(x + 1, _weights(x, weights), max(int(largest) + 1, operator.index(minlength)))


def distinct(x: Matrix) -> NDArray[np.float64]:
    """The distinct values of a vector in ascending order, with NaN last."""
    if not x.size:
        return np.empty(0)
    gaps = isnan(x)
    summaries = gaps._where(math.inf, x).min(), gaps._where(-math.inf, x).max(), _fractions(gaps._where(0, x))
    try:
        least, largest, fractions, missing = _numbers(*summaries, gaps.sum())
    except RefusedError as refusal:
        refusal.add_note("The distinct values are found from the least and the largest, and a table of those between.")
        raise
    if fractions or not 0 <= largest - least < MAX_COUNTED_RANGE or max(-least, largest) > 2**52:
        return Matrix(x.session, _native.unique_rows(x._handle), 1).to_numpy()
    counts = tabulate(x - (least - 1), None, int(largest - least) + 1).to_numpy()
    return np.append(least + np.flatnonzero(counts), [math.nan] * bool(missing))


def unique(x: Matrix, *, return_inverse: bool = False, return_counts: bool = False) -> Matrix | tuple[Matrix, ...]:
    if not x.is_federated:
        raise NoLazyForm
    values = distinct(x.ravel())
    found = x.session._operand(values)._as(x.dtype)
    if not (return_inverse or return_counts):
        return found
    codes = count_edges(x.ravel(), values)
    inverse = [(codes - 1).reshape(x.shape)] * return_inverse
    return found, *inverse, *[tabulate(codes, None, len(values))] * return_counts

"""NumPy's functions that are neither an operation of the graph nor a method of `Matrix`, under NumPy's parameters."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike

from . import _native
from ._dtypes import BOOL, FLOAT, INT
from ._errors import ArgumentError, ShapeError
from ._matrix import Axis, Matrix, Operand

LARGEST = float(np.finfo(FLOAT).max)


class NoLazyForm(Exception):
    """Only NumPy itself can compute the function for these arguments."""


def isnan(x: Matrix) -> Matrix:
    return x._unary("is.nan", BOOL)


def logaddexp(a: Matrix, b: Matrix) -> Matrix:
    return (a == b)._where(a + math.log(2), a._maximum(b) + (-abs(a - b))._unary("exp")._unary("log1p"))


def isclose(a: Matrix, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Matrix:
    b = a.session._operand(b)._as(FLOAT)
    close = ((abs(a - b) <= atol + rtol * abs(b)) & (abs(b) < math.inf)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def nan_to_num(x: Matrix, *, nan: float = 0.0, posinf: float = LARGEST, neginf: float = -LARGEST) -> Matrix:
    if x.dtype is not FLOAT:
        return x.copy()
    return isnan(x)._where(nan, (x == math.inf)._where(posinf, (x == -math.inf)._where(neginf, x)))


def nansum(x: Matrix, axis: Axis = None, *, keepdims: bool = False) -> Matrix:
    return isnan(x)._where(0, x).sum(axis, keepdims=keepdims)


def nanmean(x: Matrix, axis: Axis = None, *, keepdims: bool = False) -> Matrix:
    return nansum(x, axis, keepdims=keepdims) / (~isnan(x)).sum(axis, keepdims=keepdims)


def nanvar(x: Matrix, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Matrix:
    squares = isnan(x)._where(0, x - nanmean(x, axis, keepdims=True)) ** 2
    divisor = (~isnan(x)).sum(axis, keepdims=keepdims) - ddof
    return (divisor > 0)._where(squares.sum(axis, keepdims=keepdims) / divisor, math.nan)


def nanstd(x: Matrix, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Matrix:
    return nanvar(x, axis, ddof=ddof, keepdims=keepdims)._unary("sqrt")


def nanmax(x: Matrix, axis: Axis = None, *, keepdims: bool = False) -> Matrix:
    largest = isnan(x)._where(-math.inf, x).max(axis, keepdims=keepdims)
    return isnan(x).all(axis, keepdims=keepdims)._where(math.nan, largest)


def nanmin(x: Matrix, axis: Axis = None, *, keepdims: bool = False) -> Matrix:
    return -nanmax(-x._as(FLOAT), axis, keepdims=keepdims)


def average(x: Matrix, axis: int | None = None, weights: "Operand | None" = None) -> Matrix:
    if weights is None:
        return x.mean(axis)
    weights = x.session._operand(weights)._as(FLOAT)
    if weights.shape != x.shape:
        if axis is None or weights.shape != (x.shape[axis],):
            raise ShapeError(f"weights of shape {weights.shape} fit neither the shape {x.shape} nor its axis")
        weights = weights[:, None] if normalize_axis_index(axis, 2) == 0 else weights[None]
    return (x * weights).sum(axis) / weights.sum(axis)


def quantile(x: Matrix, q: ArrayLike, axis: int | None = None) -> Matrix:
    """The sites narrow in on the values, and no column moves."""
    shares = np.asarray(q, FLOAT)
    if x._axis(axis) == 1 or shares.ndim > 1 or not x.size:
        raise NoLazyForm
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ArgumentError(f"a quantile needs shares from 0 to 1, but got {shares}")
    columns = x if x._axis(axis) == 0 else x.reshape(-1, 1)
    places = shares.ravel() * (len(columns) - 1)
    ranks = ((np.concatenate([np.floor(places), np.ceil(places)]) + 0.5) / len(columns)).tolist()
    # Made first, so that it shares the search's first round trip.
    has_nan = isnan(columns).any(axis=0)
    ends = Matrix(x.session, _native.quantiles(columns._handle, ranks))
    low, high = ends[: len(places)], ends[len(places) :]
    between = ((low == high) | ((low == -math.inf) & (high < math.inf)))._where(
        low, low + (high - low) * (places % 1)[:, None]
    )
    result = has_nan._where(math.nan, between)
    return result.reshape(shares.shape + (x.shape[1:] if columns is x else ())).copy()


def cov(
    x: Matrix, y: "Operand | None" = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Matrix:
    parts = [x] if y is None else [x, x.session._operand(y)]
    records = column_stack([part.T if rowvar else part for part in parts])
    centred = records - records.mean(axis=0)
    return (centred.T @ centred / max(len(records) - (int(not bias) if ddof is None else ddof), 0)).squeeze().copy()


def corrcoef(x: Matrix, y: "Operand | None" = None, rowvar: bool = True) -> Matrix:
    covariance = cov(x, y, rowvar)
    spread = diag(covariance)._unary("sqrt") if covariance.ndim else covariance._unary("sqrt")
    return (covariance / spread / (spread[:, None] if spread.ndim else spread)).clip(-1, 1)


def diff(x: Matrix, n: int = 1, axis: int = -1) -> Matrix:
    if n < 0:
        raise ArgumentError(f"the order of a difference cannot be {n}")
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = later != earlier if x.dtype is BOOL else later - earlier
    return x


def flip(x: Matrix, axis: Axis = None) -> Matrix:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if at in axes else 1) for at in range(x.ndim))]


def roll(x: Matrix, shift: int, axis: int | None = None) -> Matrix:
    if not isinstance(shift, (int, np.integer)) or not isinstance(axis, (int, type(None))):
        raise NoLazyForm
    if axis is None and x.ndim != 1:
        return roll(x.ravel(), shift).reshape(x.shape).copy()
    if x._axis(axis) == 1:
        return roll(x.T, shift, 0).T.copy()
    return x._with(_native.roll(x._handle, int(shift)), x.ndim)


def take(x: Matrix, indices: ArrayLike, axis: int | None = None) -> Matrix:
    if np.ndim(indices) > 1:
        raise NoLazyForm
    if axis is None:
        return take(x.ravel(), indices, 0)
    positions = indices if isinstance(indices, Matrix) else np.asarray(indices, INT)[()]
    return x[(*(slice(None),) * normalize_axis_index(axis, x.ndim), positions)].copy()


def full_like(x: Matrix, fill_value: float) -> Matrix:
    return x._where(fill_value, fill_value).astype(x.dtype)


def concatenate(arrays: Sequence[Matrix], axis: int | None = 0) -> Matrix:
    if axis is None:
        return concatenate([array.ravel() for array in arrays])
    first = arrays[0]
    if any(array.ndim != first.ndim for array in arrays):
        raise ShapeError(f"the shapes {[array.shape for array in arrays]} differ in their number of dimensions")
    handles = [array._handle for array in arrays]
    joined = _native.bind(first.session._gate, normalize_axis_index(axis, first.ndim), handles)
    dtypes = {array.dtype for array in arrays}
    return Matrix(first.session, joined, first.ndim, FLOAT if FLOAT in dtypes else INT if INT in dtypes else BOOL)


def hstack(arrays: Sequence[Matrix]) -> Matrix:
    return concatenate([array if array.ndim else array[None] for array in arrays], axis=-1)


def vstack(arrays: Sequence[Matrix]) -> Matrix:
    return concatenate([array._with(array._beside(2), 2) for array in arrays])


def column_stack(arrays: Sequence[Matrix]) -> Matrix:
    return concatenate([array._with(array._handle, 2) for array in arrays], axis=1)


def stack(arrays: Sequence[Matrix], axis: int = 0) -> Matrix:
    return concatenate([expand_dims(array, axis) for array in arrays], axis)


def expand_dims(x: Matrix, axis: int) -> Matrix:
    return x.reshape(np.expand_dims(np.broadcast_to(False, x.shape), axis).shape)


def _expect_matrix(x: Matrix) -> Matrix:
    if x.ndim != 2:
        raise ShapeError(f"this needs two dimensions, but got the shape {x.shape}")
    return x


def _square(x: Matrix) -> "_native.Handle":
    if len(set(_expect_matrix(x).shape)) > 1:
        raise ShapeError(f"this needs a square matrix, but got the shape {x.shape}")
    return x._handle


def diag(x: Matrix) -> Matrix:
    if x.ndim == 1:
        return x._with(_native.diag(x._handle), 2)
    side = min(_expect_matrix(x).shape)
    return x._with(_native.diag(x[:side, :side]._handle), 1)


def trace(x: Matrix) -> Matrix:
    return diag(_expect_matrix(x)).sum()


def tril(x: Matrix) -> Matrix:
    return x._with(_native.triangle(_expect_matrix(x)._handle, True), 2)


def triu(x: Matrix) -> Matrix:
    return x._with(_native.triangle(_expect_matrix(x)._handle, False), 2)


def solve(a: Matrix, b: Operand) -> Matrix:
    b = a.session._operand(b)
    return Matrix(a.session, _native.solve(_square(a), b._handle), b.ndim)


def inv(x: Matrix) -> Matrix:
    return Matrix(x.session, _native.inverse(_square(x)))


def _mirrored(x: Matrix) -> "_native.Handle":
    """NumPy reads only the lower triangle of a symmetric matrix."""
    _square(x)
    index = x.session._operand(np.arange(len(x)))
    return (index[:, None] >= index)._where(x, x.T)._handle


def cholesky(x: Matrix) -> Matrix:
    return Matrix(x.session, _native.cholesky(_mirrored(x)))


class EighResult(NamedTuple):
    eigenvalues: Matrix
    eigenvectors: Matrix


def eigh(x: Matrix) -> EighResult:
    values, vectors = _native.eigen(_mirrored(x))
    return EighResult(Matrix(x.session, values, 1), Matrix(x.session, vectors))


def norm(x: Matrix, ord: Any = None, axis: int | None = None, keepdims: bool = False) -> Matrix:
    is_of_vectors = x.ndim == 1 or isinstance(axis, int)
    if ord is None or ord == (2 if is_of_vectors else "fro"):
        return (x**2).sum(axis, keepdims=keepdims)._unary("sqrt")
    if not is_of_vectors or ord not in (1, math.inf):
        raise NoLazyForm
    sizes = abs(x._as(FLOAT))
    return sizes.sum(axis, keepdims=keepdims) if ord == 1 else sizes.max(axis, keepdims=keepdims)

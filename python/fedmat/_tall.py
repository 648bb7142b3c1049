"""Factorisations of tall matrices. Each site sends the R factor of its own records, and Q stays where they are."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._dtypes import FLOAT
from ._errors import ArgumentError, ShapeError
from ._functions import NoLazyForm, column_stack
from ._matrix import Matrix, Operand


class QRResult(NamedTuple):
    Q: Matrix
    R: Matrix


class SVDResult(NamedTuple):
    U: Matrix
    S: Matrix
    Vh: Matrix


def _expect_tall(x: Matrix) -> None:
    if x.ndim != 2 or not 0 < x.shape[1] <= x.shape[0] or not x.is_federated:
        raise NoLazyForm


def _triangle(x: Matrix) -> NDArray[np.float64]:
    """R, with no negative pivot, and a row of zeros for each column that depends on earlier ones."""
    r = Matrix(x.session, _native.qr_factor(x._handle)).to_numpy()
    if not np.isfinite(r).all():
        raise ArgumentError("the matrix to factorise holds NaN or an infinity")
    return r


def _factors(x: Matrix) -> tuple[Matrix, NDArray[np.float64], NDArray[np.float64]]:
    """A matrix of nearly orthonormal columns, what to multiply it by for Q, and R."""
    r = _triangle(x)
    is_own = np.diag(r) > 0
    own, solver = np.ix_(is_own, is_own), np.zeros_like(r)
    solver[own] = np.linalg.inv(r[own])
    basis = x @ solver
    if not is_own.all():
        # Any directions will do for the dependent columns.
        noise = x.session.call("rand", rows=len(x), cols=len(r), pdf="normal", seed=1)
        basis = basis + noise * (~is_own / np.sqrt(len(x)))
    # Dividing by R loses as many digits as R is ill-conditioned, and a second round wins them back.
    order = np.argsort(~is_own, kind="stable")
    again = np.zeros_like(r)
    again[np.ix_(order, order)] = np.linalg.cholesky((basis.T @ basis).to_numpy()[np.ix_(order, order)]).T
    return basis, np.linalg.inv(again).astype(FLOAT), again @ r


def qr(x: Matrix, mode: str = "reduced") -> QRResult | Matrix:
    _expect_tall(x)
    if mode == "r":
        return x.session._operand(_triangle(x))
    if mode != "reduced":
        raise NoLazyForm
    basis, correction, r = _factors(x)
    return QRResult(basis @ correction, x.session._operand(r))


def svd(x: Matrix, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Matrix:
    _expect_tall(x)
    if not compute_uv:
        return x.session._operand(np.linalg.svd(_triangle(x), compute_uv=False))
    if full_matrices:
        raise TypeError("the full U has a column for each record: pass `full_matrices=False`")
    basis, correction, r = _factors(x)
    left, values, right = np.linalg.svd(r)
    return SVDResult(basis @ (correction @ left), x.session._operand(values), x.session._operand(right))


def lstsq(a: Matrix, b: Operand, rcond: float | None = None) -> tuple[Matrix, Matrix, int, Matrix]:
    _expect_tall(a)
    (rows, cols), b = a.shape, a.session._operand(b)
    if b.shape[:1] != (rows,):
        raise ShapeError(f"a matrix of shape {a.shape} needs a right-hand side with as many rows, but got {b.shape}")
    r = _triangle(column_stack([a, b]))
    cutoff = np.finfo(FLOAT).eps * rows if rcond is None else rcond
    solution, _, rank, values = np.linalg.lstsq(r[:cols, :cols], r[:cols, cols:], cutoff)
    residuals = (r[cols:, cols:] ** 2).sum(axis=0) if rank == cols < rows else np.empty(0)
    local = a.session._operand
    return local(solution.reshape(cols, *b.shape[1:])), local(residuals), int(rank), local(values)

"""NumPy's own functions on matrices. One that is not listed here is an error, so that none collects records."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import _native
from ._errors import ArgumentError, ShapeError
from ._matrix import BOOL, FLOAT, Matrix, Operand

if TYPE_CHECKING:
    from ._session import Session

Function = Callable[..., Any]


def _unary(name: str, dtype: np.dtype[Any] = FLOAT) -> Function:
    return lambda x: x._unary(name, dtype)


def _logical(combine: Function) -> Function:
    return lambda a, b: combine(a != 0, b != 0)


# Each is given matrices.
UFUNCS: dict[np.ufunc, Function] = {
    **{getattr(np, name): _unary(name) for name in ["sign", "square", "sqrt", "exp", "log", "floor", "ceil"]},
    **{getattr(np, name): _unary(name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{getattr(np, f"arc{name}"): _unary(f"a{name}") for name in ["sin", "cos", "tan"]},
    np.log2: lambda x: np.log(x) / math.log(2),
    np.log10: lambda x: np.log(x) / math.log(10),
    np.reciprocal: lambda x: 1 / x,
    np.rint: Matrix.round,
    np.isnan: _unary("is.nan", BOOL),
    np.isinf: _unary("is.infinite", BOOL),
    np.isfinite: lambda x: abs(x) < math.inf,
    np.absolute: abs,
    np.fabs: abs,
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.matmul: operator.matmul,
    np.fmod: Matrix._fmod,
    np.minimum: Matrix._minimum,
    np.maximum: Matrix._maximum,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.invert: operator.invert,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.logical_not: _unary("!", BOOL),
    np.logical_and: _logical(operator.and_),
    np.logical_or: _logical(operator.or_),
    np.logical_xor: _logical(operator.xor),
}

# What `reduce` and `accumulate` do.
FOLDS: dict[np.ufunc, dict[str, Function]] = {
    np.add: {"reduce": Matrix.sum, "accumulate": Matrix.cumsum},
    np.multiply: {"reduce": Matrix.prod, "accumulate": Matrix.cumprod},
    np.minimum: {"reduce": Matrix.min, "accumulate": Matrix.cummin},
    np.maximum: {"reduce": Matrix.max, "accumulate": Matrix.cummax},
}


def _concatenate(arrays: Sequence[Matrix], axis: int = 0) -> Matrix:
    first = arrays[0]
    if any(array.ndim != first.ndim for array in arrays):
        raise ShapeError(f"the shapes {[array.shape for array in arrays]} differ in their number of dimensions")
    handles = [array._handle for array in arrays]
    joined = _native.bind(first.session._gate, normalize_axis_index(axis, first.ndim), handles)
    return Matrix(first.session, joined, first.ndim, np.result_type(*(array.dtype for array in arrays)))


def _hstack(arrays: Sequence[Matrix]) -> Matrix:
    return _concatenate([array if array.ndim else array[None] for array in arrays], axis=-1)


def _vstack(arrays: Sequence[Matrix]) -> Matrix:
    return _concatenate([array._with(array._beside(2), 2) for array in arrays])


def _column_stack(arrays: Sequence[Matrix]) -> Matrix:
    return _concatenate([array._with(array._handle, 2) for array in arrays], axis=1)


def _dot(a: Matrix, b: Operand) -> Matrix:
    b = a.session._operand(b)
    return a * b if 0 in (a.ndim, b.ndim) else a @ b


def _expect_matrix(x: Matrix) -> Matrix:
    if x.ndim != 2:
        raise ShapeError(f"this needs two dimensions, but got the shape {x.shape}")
    return x


def _square(x: Matrix) -> "_native.Handle":
    if len(set(_expect_matrix(x).shape)) > 1:
        raise ShapeError(f"this needs a square matrix, but got the shape {x.shape}")
    return x._handle


def _diag(x: Matrix) -> Matrix:
    if x.ndim == 1:
        return x._with(_native.diag(x._handle), 2)
    side = min(_expect_matrix(x).shape)
    return x._with(_native.diag(x[:side, :side]._handle), 1)


def _triangle(x: Matrix, *, lower: bool) -> Matrix:
    return x._with(_native.triangle(_expect_matrix(x)._handle, lower), 2)


def _solve(a: Matrix, b: Operand) -> Matrix:
    b = a.session._operand(b)
    return Matrix(a.session, _native.solve(_square(a), b._handle), b.ndim)


def _eigh(x: Matrix) -> tuple[Matrix, Matrix]:
    values, vectors = _native.eigen(_square(x))
    return Matrix(x.session, values, 1), Matrix(x.session, vectors)


def _norm(x: Matrix, ord: None = None, axis: int | None = None, keepdims: bool = False) -> Matrix:
    if ord is not None:
        raise ArgumentError("only the default norm is supported")
    return (x**2).sum(axis, keepdims=keepdims)._unary("sqrt")


def _nansum(x: Matrix, axis: int | None = None, *, keepdims: bool = False) -> Matrix:
    return x._unary("is.nan")._where(0, x).sum(axis, keepdims=keepdims)


def _nanmean(x: Matrix, axis: int | None = None, *, keepdims: bool = False) -> Matrix:
    return _nansum(x, axis, keepdims=keepdims) / (1 - x._unary("is.nan")).sum(axis, keepdims=keepdims)


# Each is given a matrix first.
FUNCTIONS: dict[Function, Function] = {
    **{getattr(np, name): getattr(Matrix, name) for name in ["sum", "prod", "min", "max", "mean", "var", "std"]},
    **{getattr(np, name): getattr(Matrix, name) for name in ["any", "all", "argmin", "argmax", "cumsum", "cumprod"]},
    **{getattr(np, name): getattr(Matrix, name) for name in ["round", "clip", "ravel", "copy"]},
    np.amin: Matrix.min,
    np.amax: Matrix.max,
    np.nansum: _nansum,
    np.nanmean: _nanmean,
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: lambda x: x.size,
    np.transpose: lambda x: x.T,
    np.reshape: lambda x, shape: x.reshape(shape),
    np.ones_like: lambda x: x._where(1, 1).astype(x.dtype),
    np.zeros_like: lambda x: x._where(0, 0).astype(x.dtype),
    np.where: Matrix._where,
    np.dot: _dot,
    np.outer: lambda a, b: a.reshape(-1, 1) * a.session._operand(b).ravel(),
    np.diag: _diag,
    np.trace: lambda x: _diag(_expect_matrix(x)).sum(),
    np.tril: lambda x: _triangle(x, lower=True),
    np.triu: lambda x: _triangle(x, lower=False),
    np.linalg.solve: _solve,
    np.linalg.inv: lambda x: Matrix(x.session, _native.inverse(_square(x))),
    np.linalg.cholesky: lambda x: Matrix(x.session, _native.cholesky(_square(x))),
    np.linalg.eigh: _eigh,
    np.linalg.norm: _norm,
}

# Each is given a list of matrices first.
JOINS: dict[Function, Function] = {
    np.concatenate: _concatenate,
    np.hstack: _hstack,
    np.vstack: _vstack,
    np.column_stack: _column_stack,
}


def _unsupported(name: str) -> TypeError:
    return TypeError(f"numpy.{name} does not work on a fedmat.Matrix: call it on the result of `to_numpy()`")


def call_ufunc(session: "Session", ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    """`Matrix.__array_ufunc__`."""
    out = options.pop("out", (None,))[0]
    operands = [session._operand(operand) for operand in inputs]
    if method == "__call__" and ufunc in UFUNCS and not options:
        result = UFUNCS[ufunc](*operands)
    elif method in FOLDS.get(ufunc, {}):
        result = FOLDS[ufunc][method](*operands, **{"axis": 0, **options})
    else:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        raise _unsupported(f"{name} with {', '.join(options)}" if options else name)
    if out is None:
        return result
    if isinstance(out, Matrix):
        out[...] = result
    else:
        np.copyto(out, result.to_numpy())
    return out


def call_function(session: "Session", function: Function, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """`Matrix.__array_function__`."""
    if function in JOINS and args:
        return JOINS[function]([session._operand(array) for array in args[0]], *args[1:], **options)
    if function in FUNCTIONS and args:
        return FUNCTIONS[function](session._operand(args[0]), *args[1:], **options)
    raise _unsupported(function.__name__)

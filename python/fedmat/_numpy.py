"""NumPy's own functions on matrices.

Those listed here are lazy. NumPy computes any other on the values of local matrices, and on a federated one it is an
error, so that none collects records.
"""

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _counting, _functions, _native, _tall
from ._dtypes import BOOL, FLOAT, DType
from ._functions import NoLazyForm, isnan
from ._matrix import Matrix

if TYPE_CHECKING:
    from ._session import Session

Function = Callable[..., Any]


def _unary(name: str, dtype: DType = FLOAT) -> Function:
    return lambda x: x._unary(name, dtype)


def _logical(combine: Function) -> Function:
    return lambda a, b: combine(a != 0, b != 0)


# Each is given matrices.
UFUNCS: dict[np.ufunc, Function] = {
    # A function of one cell in the graph's table is NumPy's function of the same name.
    **{ufunc: _unary(name) for name in _native.unary_names() if isinstance(ufunc := getattr(np, name, None), np.ufunc)},
    **{getattr(np, f"arc{name}"): _unary(f"a{name}") for name in ["sin", "cos", "tan"]},
    np.floor: lambda x: x._unary("floor", x.dtype),
    np.ceil: lambda x: x._unary("ceil", x.dtype),
    np.sign: lambda x: x._unary("sign", x.dtype),
    np.square: lambda x: x._unary("square", x.dtype),
    np.exp2: lambda x: 2**x,
    np.logaddexp: _functions.logaddexp,
    np.trunc: lambda x: x.astype(int).astype(float),
    np.reciprocal: lambda x: 1 / x,
    np.rint: Matrix.round,
    np.isnan: isnan,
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
    np.fmin: lambda a, b: ((a <= b) | isnan(b))._where(a, b),
    np.fmax: lambda a, b: ((a >= b) | isnan(b))._where(a, b),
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


METHODS = "sum prod min max mean var std any all argmin argmax cumsum cumprod round clip ravel squeeze copy dot"
OTHERS = """nansum nanmean nanvar nanstd nanmin nanmax nan_to_num isclose average quantile cov corrcoef diff flip
    roll take full_like expand_dims diag trace tril triu"""

# Each is given a matrix first.
FUNCTIONS: dict[Function, Function] = {
    **{getattr(np, name): getattr(Matrix, name) for name in METHODS.split()},
    **{getattr(np, name): getattr(_functions, name) for name in OTHERS.split()},
    **{getattr(np.linalg, name): getattr(_functions, name) for name in ["solve", "inv", "cholesky", "eigh", "norm"]},
    **{getattr(np, name): getattr(_counting, name) for name in ["histogram", "bincount", "unique"]},
    **{getattr(np.linalg, name): getattr(_tall, name) for name in ["lstsq", "qr", "svd"]},
    np.amin: Matrix.min,
    np.amax: Matrix.max,
    np.around: Matrix.round,
    np.transpose: Matrix.transpose,
    np.where: Matrix._where,
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: lambda x, axis=None: x._count(axis),
    np.reshape: lambda x, shape: x.reshape(shape),
    np.ones_like: lambda x: _functions.full_like(x, 1),
    np.zeros_like: lambda x: _functions.full_like(x, 0),
    np.outer: lambda a, b: a.reshape(-1, 1) * a.session._operand(b).ravel(),
    np.ptp: lambda x, axis=None: x.max(axis) - x.min(axis),
    np.count_nonzero: lambda x, axis=None, *, keepdims=False: (x != 0).sum(axis, keepdims=keepdims),
    np.median: lambda x, axis=None: _functions.quantile(x, 0.5, axis),
    np.percentile: lambda x, q, axis=None: _functions.quantile(x, np.divide(q, 100), axis),
}

# Each is given a list of matrices first.
JOINS: dict[Function, Function] = {
    getattr(np, name): getattr(_functions, name)
    for name in ["concatenate", "hstack", "vstack", "column_stack", "stack"]
}


@cache
def _accepts(function: Function, positional: int, named: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(positional), **dict.fromkeys(named))
    except TypeError:
        return False
    return True


def _settings(options: dict[str, Any]) -> dict[str, Any]:
    """Without those that only repeat NumPy's defaults, and with the `a_min` and `a_max` of `clip` as in the method."""
    given = {name: value for name, value in options.items() if value is not None or name not in ("out", "dtype")}
    return {name.removeprefix("a_"): value for name, value in given.items()}


def _lazily(function: Function, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """Calls `function`, if it has these parameters."""
    if not _accepts(function, len(args), tuple(options)):
        raise NoLazyForm
    return function(*args, **options)


def _eagerly(name: str, function: Function, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """Calls NumPy's `function` on the values of the matrices among its arguments."""

    def fetched(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(fetched, value))
        if not isinstance(value, Matrix):
            return value
        if value.is_federated:
            raise TypeError(f"numpy.{name} has no federated form for these arguments: call it on `to_numpy()`")
        array = value.to_numpy()
        # A function that works in place would change only this copy.
        array.flags.writeable = False
        return array

    return function(*map(fetched, args), **{key: fetched(value) for key, value in options.items()})


def call_ufunc(session: "Session", ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    """`Matrix.__array_ufunc__`."""
    is_listed = method == "__call__" and ufunc in UFUNCS
    if is_listed and not options:
        return UFUNCS[ufunc](*map(session._operand, inputs))
    if method == "at" and isinstance(inputs[0], Matrix):
        raise TypeError(f"numpy.{ufunc.__name__}.at cannot change a fedmat.Matrix")
    settings = _settings(options | {"out": None})
    operands, out = map(session._operand, inputs), options.get("out", [None])[0]
    with suppress(NoLazyForm):
        if is_listed and not settings:
            return _stored(UFUNCS[ufunc](*operands), out)
        if method in FOLDS.get(ufunc, {}):
            return _stored(_lazily(FOLDS[ufunc][method], [*operands], {"axis": 0, **settings}), out)
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return _eagerly(name, getattr(ufunc, method), inputs, options)


def _stored(result: Matrix, out: Any) -> Any:
    if out is None:
        return result
    if isinstance(out, Matrix):
        out[...] = result
    else:
        np.copyto(out, result.to_numpy())
    return out


def call_function(session: "Session", function: Function, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """`Matrix.__array_function__`."""
    settings = _settings(options)
    with suppress(NoLazyForm):
        if function in JOINS and args:
            return _lazily(JOINS[function], [[session._operand(array) for array in args[0]], *args[1:]], settings)
        if function in FUNCTIONS and args:
            return _lazily(FUNCTIONS[function], [session._operand(args[0]), *args[1:]], settings)
    return _eagerly(function.__name__, function, args, options)

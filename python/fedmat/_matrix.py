"""Lazy matrices with NumPy's conventions.

The graph has only matrices of two dimensions. A vector is a column there, and a scalar is 1 x 1. Its cells are
all float64, so a `dtype` says only which values they hold.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, Unpack

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _indexing, _native
from ._dtypes import BOOL, FLOAT, INT, DType, common
from ._errors import ArgumentError, ShapeError, warn
from ._lazy import Lazy, Piece, WriteOptions
from ._sites import Path, listed

if TYPE_CHECKING:
    from ._frame import Frame
    from ._groups import GroupBy, Rolling
    from ._native import Handle
    from ._session import Session

Operand: TypeAlias = "Matrix | ArrayLike"
Axis: TypeAlias = int | tuple[int, ...] | None
Method: TypeAlias = Callable[["Matrix", Operand], "Matrix"]

_DTYPES: dict[type, DType] = {bool: BOOL, int: INT}
_ON_BOOLEANS = {"+": "|", "*": "&", "max": "|", "min": "&"}


def _operator(name: str, dtype: DType | None = None, *, reflected: bool = False) -> Method:
    """An element-wise operator of the graph. Without `dtype`, its result has the operands' common type."""

    def method(self: "Matrix", other: Operand) -> "Matrix":
        right: Handle | float
        if isinstance(other, (float, int)):
            ndim, left, right, kind = self.ndim, self._handle, other, _DTYPES.get(type(other), FLOAT)
        else:
            other = other if isinstance(other, Matrix) else self.session._operand(other)
            ndim, left, right, kind = self.ndim, self._handle, other._handle, other.dtype
            if other.ndim != ndim:
                ndim = max(ndim, other.ndim)
                left, right = self._beside(ndim), other._beside(ndim)
        kind = dtype if dtype is not None else FLOAT if self.dtype is FLOAT else common(self.dtype, kind)
        member = _ON_BOOLEANS.get(name) if kind is BOOL and dtype is None else name
        if member is None:
            raise TypeError("this is not defined for two booleans: call `astype(float)` on one")
        gate = self.session._gate
        handle = _native.binary(gate, member, right, left) if reflected else _native.binary(gate, member, left, right)
        return Matrix(self.session, handle, ndim, kind)

    return method


def _floored(name: str) -> Method:
    """Python's `%` or `//`. Between whole numbers, a divisor of 0 gives 0, as in NumPy."""
    apply = _operator(name, FLOAT)

    def method(self: "Matrix", other: Operand) -> "Matrix":
        if self.dtype is FLOAT:
            return apply(self, other)
        other = self.session._operand(other)
        result = apply(self, other)
        return result if other.dtype is FLOAT else (other == 0)._where(0, result)._as(INT)

    return method


def _logic(name: str) -> Method:
    apply = _operator(name, BOOL)
    return lambda self, other: apply(self._truths(), self.session._operand(other)._truths())


def _reflected(method: Method) -> Method:
    return lambda self, other: method(self.session._operand(other), self)


def _in_place(method: Method) -> Method:
    def update(self: "Matrix", other: Operand) -> "Matrix":
        result = method(self, other)
        if self.ndim == 0:
            # A reduction's result stands for a number, and numbers do not change.
            return result
        if result.shape != self.shape:
            raise ShapeError(f"a result of shape {result.shape} cannot replace a matrix of shape {self.shape}")
        self._handle, self.dtype = result._handle, result.dtype
        return self

    return update


class Matrix(Lazy):
    """An array of up to two dimensions that is local or split over sites. A `Session` makes them.

    Operators, indexing, methods and NumPy's functions are checked at once, and run when a value is needed: by
    `to_numpy`, `float`, `bool` or `Session.compute`.
    """

    __slots__ = ("_is_view", "dtype", "ndim")
    __pandas_priority__ = 5000

    def __init__(self, session: "Session", handle: "Handle", ndim: int = 2, dtype: DType = FLOAT) -> None:
        self.session = session
        self._handle = handle
        self.ndim = ndim
        self.dtype = dtype
        self._is_view = False

    def _with(self, handle: "Handle", ndim: int) -> "Matrix":
        """Some of the same cells, in another arrangement."""
        return Matrix(self.session, handle, ndim, self.dtype)

    def _as_view(self) -> Self:
        """Marks it as what NumPy gives a view for. Setting its cells would not reach the matrix that it is from."""
        self._is_view = True
        return self

    def _as(self, dtype: DType) -> "Matrix":
        """The same cells, which are known to be values of `dtype`."""
        return Matrix(self.session, self._handle, self.ndim, dtype)

    def _beside(self, ndim: int) -> "Handle":
        """As an operand of an element-wise result with `ndim` dimensions, where a vector beside a matrix is a row."""
        return _native.transpose(self._handle) if self.ndim == 1 and ndim == 2 else self._handle

    def _truths(self) -> Self:
        if self.dtype != BOOL:
            raise TypeError("`&`, `|`, `^` and `~` need booleans, such as comparisons give")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """Its size, which is known without any work."""
        return _native.shape(self._handle)[: self.ndim]

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def T(self) -> "Matrix":
        """The transpose. It moves no data."""
        return self._with(_native.transpose(self._handle) if self.ndim == 2 else self._handle, self.ndim)._as_view()

    def transpose(self, *axes: Any) -> "Matrix":
        """The same as `T`, unless `axes` lists the axes in the order that they have."""
        if not axes or axes[0] is None:
            return self.T
        order = normalize_axis_tuple(axes[0] if len(axes) == 1 else axes, self.ndim)
        if len(order) != self.ndim:
            raise ShapeError(f"the axes {order} do not fit a matrix of shape {self.shape}")
        return self.T if order == (1, 0) else self.copy()._as_view()

    def copy(self) -> "Matrix":
        """A matrix that assignments to this one do not change. It copies no cells."""
        return self._with(self._handle, self.ndim)

    def reshape(self, *shape: Any) -> "Matrix":
        """The same cells, row by row, in another shape. One length may be -1."""
        target = np.broadcast_to(False, self.shape).reshape(*shape).shape
        if len(target) > 2:
            raise ShapeError(f"a matrix has at most two dimensions, but got the shape {target}")
        rows, cols = (*target, 1, 1)[:2]
        is_turned = 1 in (rows, cols) and _native.shape(self._handle) == (cols, rows) and rows != cols
        handle = _native.transpose(self._handle) if is_turned else _native.reshape(self._handle, rows, cols)
        return self._with(handle, len(target))._as_view()

    def ravel(self) -> "Matrix":
        """The cells, row by row, as a vector."""
        return self.reshape(self.size)

    def flatten(self) -> "Matrix":
        """A copy of `ravel()`."""
        return self.ravel().copy()

    def squeeze(self, axis: Axis = None) -> "Matrix":
        """Without its axes of length 1."""
        return self.reshape(np.broadcast_to(False, self.shape).squeeze(axis).shape)

    def astype(self, dtype: DTypeLike) -> "Matrix":
        """The cells as `float`, as `bool`, or rounded towards 0 as `int`."""
        if np.dtype(dtype) == BOOL:
            return self != 0
        if np.dtype(dtype) == INT:
            return self._as(INT) if self.dtype is not FLOAT else self._quotient(1)._as(INT)
        if np.dtype(dtype) != FLOAT:
            raise TypeError(f"a matrix converts to float64, int64 or bool, and not to {np.dtype(dtype)}")
        return self._as(FLOAT)

    def to_frame(self, columns: Sequence[str] | None = None) -> "Frame":
        """The same cells as a frame, with these names for its columns."""
        names = None if columns is None else listed(columns)
        return self.session._frame_of(_native.to_frame(self._handle, names))

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Matrix"]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: _indexing.Key) -> "Matrix":
        return _indexing.get(self, key)

    def __contains__(self, value: Operand) -> bool:
        return bool((self == value).any())

    def __setitem__(self, key: _indexing.Key, value: Operand) -> None:
        if self._is_view:
            raise ArgumentError(
                "a slice, transpose or reshape is no view, so this would not change the matrix that it is from: "
                "assign to that one, as in x[i, j] = 0, or to a `copy()`"
            )
        value = self.session._operand(value)
        value = value if self.dtype is FLOAT else value.astype(self.dtype)
        self._handle = _indexing.assigned(self, key, value)

    def _unary(self, name: str, dtype: DType = FLOAT) -> "Matrix":
        return Matrix(self.session, _native.unary(name, self._handle), self.ndim, dtype)

    def _where(self, yes: Operand, no: Operand) -> "Matrix":
        yes, no = self.session._operand(yes), self.session._operand(no)
        ndim = max(self.ndim, yes.ndim, no.ndim)
        handle = _native.if_else(self._beside(ndim), yes._beside(ndim), no._beside(ndim))
        return Matrix(self.session, handle, ndim, common(yes.dtype, no.dtype))

    def __neg__(self) -> "Matrix":
        if self.dtype is BOOL:
            raise TypeError("booleans have no negative: use `~`, or call `astype(float)`")
        return self._unary("-", self.dtype)

    def __abs__(self) -> "Matrix":
        return self._unary("abs", self.dtype)

    def __invert__(self) -> "Matrix":
        return self._truths()._unary("!", BOOL)

    def __divmod__(self, other: Operand) -> tuple["Matrix", "Matrix"]:
        return self // other, self % other

    def __pow__(self, other: Operand) -> "Matrix":
        power = self._power(other)
        if isinstance(other, (int, float)) and not math.isnan(other):
            return power
        # The graph has DML's rule, that NaN as an exponent gives NaN. NumPy's is that every power of 1 is 1.
        return (self == 1)._where(1.0, power)

    def __matmul__(self, other: Operand) -> "Matrix":
        other = self.session._operand(other)
        if self.ndim == 0 or other.ndim == 0:
            raise ShapeError("`@` needs vectors or matrices: multiply by a scalar with `*`")
        product = _native.matmul(self._beside(2), other._handle)
        is_row = self.ndim == 1 and other.ndim == 2
        product = _native.transpose(product) if is_row else product
        result = Matrix(self.session, product, self.ndim + other.ndim - 2, common(self.dtype, other.dtype))
        return result != 0 if result.dtype is BOOL else result

    def dot(self, other: Operand) -> "Matrix":
        """`@`, or `*` where one of them is a scalar."""
        other = self.session._operand(other)
        return self * other if 0 in (self.ndim, other.ndim) else self @ other

    def __deepcopy__(self, _: object) -> "Matrix":
        return self.copy()

    __pos__ = __copy__ = copy
    _fmod, _minimum, _maximum = _operator("%%", FLOAT), _operator("min"), _operator("max")
    _quotient = _operator("%/%", FLOAT)
    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/", FLOAT), _operator("/", FLOAT, reflected=True)
    _power, __rpow__ = _operator("^", FLOAT), _reflected(__pow__)
    __mod__, __floordiv__ = _floored("floorMod"), _floored("floorDiv")
    __rmod__, __rfloordiv__, __rmatmul__ = _reflected(__mod__), _reflected(__floordiv__), _reflected(__matmul__)
    __lt__, __le__ = _operator("<", BOOL), _operator("<=", BOOL)
    __gt__, __ge__ = _operator(">", BOOL), _operator(">=", BOOL)
    __eq__ = _operator("==", BOOL)  # type: ignore[assignment]
    __ne__ = _operator("!=", BOOL)  # type: ignore[assignment]
    __and__ = __rand__ = _logic("&")
    __or__ = __ror__ = _logic("|")
    __xor__ = __rxor__ = _logic("xor")
    __iadd__, __isub__, __imul__ = _in_place(__add__), _in_place(__sub__), _in_place(__mul__)
    __itruediv__, __ipow__, __imod__ = _in_place(__truediv__), _in_place(__pow__), _in_place(__mod__)
    __ifloordiv__, __imatmul__ = _in_place(__floordiv__), _in_place(__matmul__)
    __iand__, __ior__, __ixor__ = _in_place(__and__), _in_place(__or__), _in_place(__xor__)

    def round(self, decimals: int = 0) -> "Matrix":
        """Rounds halves to the even neighbour, as NumPy does."""
        if decimals != 0:
            scale = 10.0 ** abs(decimals) if abs(decimals) <= sys.float_info.max_10_exp else math.inf
            rounded = (self * scale).round() / scale if decimals > 0 else (self / scale).round() * scale
            return rounded._as(self.dtype)
        return self._unary("rint", self.dtype)

    def __round__(self, ndigits: int | None = None) -> float:
        return round(self.item(), ndigits)

    def clip(self, min: "Operand | None" = None, max: "Operand | None" = None) -> "Matrix":
        """The cells, moved into a range."""
        raised = self.copy() if min is None else self._maximum(min)
        return raised if max is None else raised._minimum(max)

    def _axis(self, axis: Axis) -> int | None:
        """The axis of the native matrix, where `None` is both."""
        if axis is None:
            return None
        if self.ndim == 2 and type(axis) is int and 0 <= axis < 2:
            return axis
        axes = normalize_axis_tuple(axis, self.ndim)
        if not axes:
            raise ArgumentError("a reduction needs at least one axis")
        return None if len(axes) == self.ndim else axes[0]

    def _count(self, axis: Axis) -> int:
        along = self._axis(axis)
        return self.size if along is None else self.shape[along]

    def _reduced(self, handle: "Handle", along: int | None, keepdims: bool, dtype: DType = FLOAT) -> "Matrix":
        """The graph's result of a reduction, in the shape that NumPy gives it."""
        if keepdims:
            return Matrix(self.session, handle, self.ndim, dtype)
        return Matrix(self.session, _native.transpose(handle) if along == 0 else handle, int(along is not None), dtype)

    def _fold(self, name: str, axis: Axis, keepdims: bool) -> "Matrix":
        if name in ("min", "max") and self._count(axis) == 0:
            raise ArgumentError(f"`{name}` needs at least one value")
        along = self._axis(axis)
        return self._reduced(_native.reduce(name, self._handle, along), along, keepdims, self._dtype_after(name))

    def _dtype_after(self, fold: str) -> DType:
        """Sums and products of booleans are whole numbers."""
        return INT if self.dtype is BOOL and not fold.endswith(("min", "max")) else self.dtype

    def sum(self, axis: Axis = None, *, keepdims: bool = False) -> "Matrix":
        """The sum of all cells, of each column (`axis=0`) or of each row (`axis=1`)."""
        return self._fold("sum", axis, keepdims)

    def noisy_sum(self, y: "Operand | None" = None, *, bound: float, epsilon: float, share: float = 1) -> "Matrix":
        """`self.T @ y`, or the sum of each column without `y`, with differential privacy.

        Args:
            y: Values with a row for each record.
            bound: Each site scales a record's contribution down to this Euclidean length. One with NaN adds 0.
            epsilon: What it costs each site's budget.
            share: The part of that cost to spend, so that the steps of a loop can cost `epsilon` in all.
        """
        right = None if y is None else self.session._operand(y)
        total = _native.noisy_sum(self._handle, None if right is None else right._handle, bound, epsilon, share)
        shape = self.shape[1:] + (() if right is None else right.shape[1:])
        return Matrix(self.session, total).reshape(shape)

    def prod(self, axis: Axis = None, *, keepdims: bool = False) -> "Matrix":
        """The product."""
        return self._fold("prod", axis, keepdims)

    def min(self, axis: Axis = None, *, keepdims: bool = False) -> "Matrix":
        """The smallest cell, or NaN if there is one."""
        return self._fold("min", axis, keepdims)

    def max(self, axis: Axis = None, *, keepdims: bool = False) -> "Matrix":
        """The largest cell, or NaN if there is one."""
        return self._fold("max", axis, keepdims)

    def mean(self, axis: Axis = None, *, keepdims: bool = False) -> "Matrix":
        """The mean."""
        along = self._axis(axis)
        return self._reduced(_native.mean(self._handle, along), along, keepdims)

    def var(self, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> "Matrix":
        """The variance, with the count less `ddof` as its divisor."""
        count, along = self._count(axis), self._axis(axis)
        sample = self._reduced(_native.variance(self._handle, along), along, keepdims)
        return sample if ddof == 1 and count > 1 else sample * max(count - 1, 0) / max(count - ddof, 0)

    def std(self, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> "Matrix":
        """The square root of `var`."""
        return self.var(axis, ddof=ddof, keepdims=keepdims)._unary("sqrt")

    def any(self, axis: Axis = None, *, keepdims: bool = False) -> "Matrix":
        """Whether some cell is not 0."""
        return (self != 0).sum(axis, keepdims=keepdims) > 0

    def all(self, axis: Axis = None, *, keepdims: bool = False) -> "Matrix":
        """Whether no cell is 0."""
        return (self == 0).sum(axis, keepdims=keepdims) == 0

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> "Matrix":
        """The position of the first smallest cell, or of the first NaN."""
        return self._arg_extreme(False, axis, keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> "Matrix":
        """The position of the first largest cell, or of the first NaN."""
        return self._arg_extreme(True, axis, keepdims)

    def _arg_extreme(self, largest: bool, axis: int | None, keepdims: bool) -> "Matrix":
        along = self._axis(axis)
        if self._count(axis) == 0:
            raise ArgumentError(f"`arg{'max' if largest else 'min'}` needs at least one value")
        if along == 1:
            from_one = self._reduced(_native.row_arg_extreme(self._handle, largest), along, keepdims, INT)
            return from_one - 1
        # Across records, two reductions find the position, so that no column has to leave its sites.
        shape = [length if along in (None, index) else 1 for index, length in enumerate(self.shape)]
        is_best = (self == self._fold("max" if largest else "min", axis, True)) | self._unary("is.nan", BOOL)
        positions = Matrix(self.session, _native.positions(self.session._gate, self._count(axis)), 1)
        first = is_best._where(positions.reshape(shape), math.inf).min(axis, keepdims=keepdims)
        return first._as(INT)

    def _scan(self, name: str, axis: int | None) -> "Matrix":
        if axis is None:
            return self.ravel()._scan(name, 0)
        if self._axis(axis) == 1:
            return self.T._scan(name, 0).T.copy()
        return Matrix(self.session, _native.scan(name, self._handle, None), self.ndim, self._dtype_after(name))

    def cumsum(self, axis: int | None = None) -> "Matrix":
        """The running sum down each column (`axis=0`), along each row (`axis=1`), or through all cells."""
        return self._scan("cumsum", axis)

    def cumprod(self, axis: int | None = None) -> "Matrix":
        """The running product."""
        return self._scan("cumprod", axis)

    def cummin(self, axis: int | None = None) -> "Matrix":
        """The smallest cell so far."""
        return self._scan("cummin", axis)

    def cummax(self, axis: int | None = None) -> "Matrix":
        """The largest cell so far."""
        return self._scan("cummax", axis)

    def shift(self, periods: int = 1) -> "Matrix":
        """The rows moved down, or up if `periods` is negative, with NaN in those left empty."""
        return Matrix(self.session, _native.lag(self._handle, periods), self.ndim)

    def rolling(self, window: int) -> "Rolling":
        """Statistics of each row and the `window - 1` rows above it."""
        return self.session._rolling(self, window)

    def groupby(self, by: Operand) -> "GroupBy":
        """Statistics and scans of the rows that share a value of the vector `by`."""
        return self.session._group_by(self, self.session._operand(by))

    def call(self, operation: str, *others: Operand) -> "Matrix":
        """Calls an operation that the hosts of this matrix's sites have registered, with this matrix first."""
        handles = [self.session._operand(other)._handle for other in others]
        return Matrix(self.session, _native.call_at_sites(self._handle, operation, handles))

    def to_numpy(self) -> NDArray[Any]:
        """Computes it and brings it here, where the sites allow that."""
        cells = _native.collect(self._handle)
        return cells.reshape(cells.shape[: self.ndim]).astype(self.dtype, copy=False)

    def to_arrow(self) -> Any:
        """`to_numpy()` as a pyarrow table with the columns C1, C2 and so on."""
        return self.to_frame().to_arrow()

    def tolist(self) -> Any:
        """`to_numpy()` as lists of Python's numbers."""
        return self.to_numpy().tolist()

    def item(self) -> float:
        """The value of a matrix with one cell."""
        if self.ndim > 0 and self.size != 1:
            raise ShapeError(f"only a matrix with one cell has one value, and this has the shape {self.shape}")
        value = _native.scalar(self._handle)
        return value if self.dtype == FLOAT else bool(value) if self.dtype == BOOL else int(value)

    def write(self, path: Path, **options: Unpack[WriteOptions]) -> None:
        """Collects it into a file on this machine."""
        _native.write(self._handle, path, options)

    def save_at_sites(self, path: str) -> dict[str, Piece]:
        """Has each site keep its part, in the output folder that its owner has set. Gives each part's address."""
        saved = _native.save_at_sites(self._handle, path)
        return {at: Piece(at.partition("/")[0], range(*rows), range(*cols)) for at, (rows, cols) in saved}

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim > 0 or self.dtype is not INT:
            raise TypeError(f"only one whole number is an index, and this is {self.dtype} of shape {self.shape}")
        return int(self)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a matrix becomes a NumPy array only as a copy")
        cells = self.to_numpy()
        if self.is_federated:
            warn(f"this collects {self.shape} record-level values from the sites: call `to_numpy()` if that is meant")
        return np.asarray(cells, dtype)

    def __dlpack__(self, **options: Any) -> object:
        return self.__array__(copy=options.get("copy")).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self.session._call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, options: Any) -> Any:
        return self.session._call_function(function, args, options)

    def _summary(self) -> str:
        return f"shape {self.shape}, {self.dtype}"

    def __str__(self) -> str:
        """The values, unless they lie at sites."""
        return repr(self) if self.is_federated else str(self.to_numpy())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

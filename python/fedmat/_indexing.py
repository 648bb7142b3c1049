"""NumPy's indexing, in terms of the graph's slices, filters and joins."""

from __future__ import annotations

import operator
from bisect import bisect_left
from itertools import pairwise
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._dtypes import BOOL
from ._errors import ShapeError

if TYPE_CHECKING:
    from ._matrix import Matrix, Operand
    from ._native import Cells, Handle

Index: TypeAlias = "slice | EllipsisType | Operand | None"
Key: TypeAlias = "Index | tuple[Index, ...]"

# The most parts that a selection by positions is joined from.
MAX_RUNS = 256
ALL = slice(None)


def _is_number(index: Any) -> bool:
    return isinstance(index, (int, np.integer)) and not isinstance(index, bool)


def _is_run(index: Any) -> bool:
    return _is_number(index) or (isinstance(index, slice) and index.step in (None, 1))


def _is_mask(x: Matrix, key: Key) -> bool:
    """Whether `key` has a truth for each cell."""
    return isinstance(key, (type(x), np.ndarray)) and key.dtype == BOOL and key.shape == x.shape


def _expanded(x: Matrix, key: Key) -> list[Any]:
    """`key` with an index for each axis, and a `None` for each new one."""
    indexes: list[Any] = list(key) if isinstance(key, tuple) else [key]
    dots = [at for at, index in enumerate(indexes) if index is Ellipsis]
    missing = x.ndim + len(dots) - sum(index is not None for index in indexes)
    if missing < 0 or len(dots) > 1:
        raise IndexError(f"too many indices for a matrix of {x.ndim} dimensions")
    at = dots[0] if dots else len(indexes)
    indexes[at : at + 1] = [ALL] * missing
    is_lazy_number = [isinstance(index, type(x)) and index.ndim == 0 for index in indexes]
    return [index.item() if lazy else index for index, lazy in zip(indexes, is_lazy_number, strict=True)]


def _positions(index: Any, length: int) -> range:
    if isinstance(index, slice):
        return range(length)[index]
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for an axis of length {length}")
    position = operator.index(index) % length
    return range(position, position + 1)


def _cells(spans: list[range]) -> Cells:
    rows, cols = (*spans, range(1), range(1))[:2]
    return (rows.start, rows.start + len(rows)), (cols.start, cols.start + len(cols))


def _picked(x: Matrix, index: Any) -> Handle:
    """The rows of `x` that a mask, a list of positions or a slice with a step picks."""
    rows, cols = x.shape
    if isinstance(index, slice):
        span = range(rows)[index]
        if span.step == -1 and span:
            return _native.reverse(_native.slice(x._handle, ((span[-1], span[0] + 1), (0, cols))))
        return _stepped(x, span)
    if not (isinstance(index, type(x)) and (index.is_federated or index.dtype == BOOL)):
        index = np.asarray(index, np.int64 if isinstance(index, list) and not index else None)
    if index.dtype == BOOL:
        if index.shape != (rows,):
            raise IndexError(f"a mask of shape {index.shape} does not fit an axis of length {rows}")
        return _native.filter_rows(x._handle, x.session._operand(index)._handle)
    if isinstance(index, type(x)) or index.dtype.kind not in "iu" or index.ndim != 1:
        raise IndexError("an index is an integer, a slice, a local list of integers or a boolean mask")
    if len(index) > 1:
        first, second, last = (int(index[at]) for at in (0, 1, -1))
        span = range(first, last + 1, max(second - first, 1))
        if first >= 0 and last < rows and len(span) == len(index) and (np.diff(index) == span.step).all():
            return _stepped(x, span)
    return _taken(x, np.arange(rows)[index])


def _stepped(x: Matrix, span: range) -> Handle:
    """The rows of `x` in `span`. The sites count the positions out, so that none is sent."""
    if len(span) <= MAX_RUNS or span.step == 1:
        return _taken(x, np.arange(span.start, span.stop, span.step))
    direction = 1 if span.step > 0 else -1
    rising = span[::direction]
    cuts = sorted({0, len(span), *(bisect_left(rising, piece.rows.start) for piece in x.pieces)})
    parts = []
    for run in (rising[start:end] for start, end in pairwise(cuts)):
        band = _native.slice(x._handle, ((run[0], run[-1] + 1), (0, x.shape[1])))
        ends = (1, run[-1] - run[0] + 1)[::direction]
        parts.append(_native.take_rows(band, _native.seq(x.session._gate, ends[0], ends[1], span.step)))
    return _native.bind(x.session._gate, 0, parts[::direction])


def _runs(positions: NDArray[np.int64], breaks: NDArray[np.bool_]) -> list[NDArray[np.int64]] | None:
    """`positions`, cut after each one that `breaks` marks, unless that makes too many runs."""
    cuts = np.flatnonzero(breaks) + 1
    return np.split(positions, cuts) if len(cuts) < MAX_RUNS else None


def _taken(x: Matrix, positions: NDArray[np.int64]) -> Handle:
    """The rows of `x` at `positions`. They stay at their sites, unless they go back and forth between them."""

    def rows(start: int, end: int) -> Handle:
        return _native.slice(x._handle, ((start, end), (0, x.shape[1])))

    def take(run: NDArray[np.int64]) -> Handle:
        first = int(run.min())
        return _native.take_rows(rows(first, int(run.max()) + 1), x.session._operand(run - first + 1)._handle)

    if not len(positions):
        return rows(0, 0)
    if runs := _runs(positions, np.diff(positions) != 1):
        return _native.bind(x.session._gate, 0, [rows(int(run[0]), int(run[-1]) + 1) for run in runs])
    bands = np.searchsorted(sorted({piece.rows.start for piece in x.pieces}), positions, side="right")
    runs = _runs(positions, np.diff(bands) != 0) or [positions]
    return _native.bind(x.session._gate, 0, [take(run) for run in runs])


def get(x: Matrix, key: Key) -> Matrix:
    """`x[key]`."""
    if x.ndim == 2 and _is_mask(x, key):
        return x.ravel()[x.session._operand(key).ravel()]
    indexes = _expanded(x, key)
    old = [index for index in indexes if index is not None]
    if sum(not (_is_number(index) or isinstance(index, slice)) for index in old) > 1:
        raise IndexError("only one axis at a time can be indexed by a list or a mask, as in x[rows][:, cols]")
    spans = [_positions(index if _is_run(index) else ALL, length) for index, length in zip(old, x.shape, strict=True)]
    picked = x._with(_native.slice(x._handle, _cells(spans)), 2)
    for axis, index in enumerate(old):
        if not _is_run(index):
            picked = x._with(_picked(picked.T, index), 2).T if axis else x._with(_picked(picked, index), 2)
    lengths = iter(picked.shape)
    shape = [(index, 1 if index is None else next(lengths)) for index in indexes]
    kept = tuple(length for index, length in shape if not _is_number(index))
    picked = picked if kept == picked.shape else picked.reshape(kept)
    is_view = all(_is_number(index) or isinstance(index, slice) for index in old)
    return picked._as_view() if is_view else picked.copy()


def assigned(x: Matrix, key: Key, value: Matrix) -> Handle:
    """The cells of `x` after `x[key] = value`."""
    if _is_mask(x, key) and value.size == 1:
        return x.session._operand(key)._where(value.reshape(()), x)._handle
    indexes = _expanded(x, key)
    if not all(map(_is_run, indexes)):
        return _scattered(x, indexes, value)
    spans = [_positions(index, length) for index, length in zip(indexes, x.shape, strict=True)]
    shape = tuple(len(span) for index, span in zip(indexes, spans, strict=True) if not _is_number(index))
    pairs = zip(reversed(value.shape), (*reversed(shape), 1, 1), strict=False)
    if any(length not in (1, wanted) for length, wanted in pairs):
        raise ShapeError(f"a value of shape {value.shape} does not fit cells of shape {shape}")
    is_down_a_column = x.ndim < 2 or _is_number(indexes[1])
    patch = value.ravel()._handle if is_down_a_column else value._beside(2)
    return _native.assign(x._handle, _cells(spans), patch) if all(spans) else x._handle


def _scattered(x: Matrix, indexes: list[Any], value: Matrix) -> Handle:
    """`assigned`, for masks, lists and steps."""
    if sum(not (isinstance(index, slice) or _is_number(index)) for index in indexes) > 1 or len(indexes) > x.ndim:
        raise IndexError("only one axis at a time can be set by a list or a mask, and none can be added")
    kept = [axis for axis, index in enumerate(indexes) if not _is_number(index)]
    shape = [1] * x.ndim
    for axis, length in zip(reversed(kept), reversed(value.shape), strict=False):
        shape[axis] = length
    value, chosen = value.reshape(shape), x.session._operand(True)
    for axis, (index, length) in enumerate(zip(indexes, x.shape, strict=True)):
        if isinstance(index, slice) and range(length)[index] == range(length) and shape[axis] in (1, length):
            continue
        if shape[axis] != 1:
            return _one_by_one(x, indexes, axis, value)
        if not (isinstance(index, type(x)) and index.dtype == BOOL):
            index = np.isin(np.arange(length), np.arange(length)[index])
        if index.shape != (length,):
            raise IndexError(f"a mask of shape {index.shape} does not fit an axis of length {length}")
        chosen = chosen & (index[:, None] if axis < x.ndim - 1 else index)
    return chosen._where(value, x)._handle


def _one_by_one(x: Matrix, indexes: list[Any], axis: int, value: Matrix) -> Handle:
    """`assigned`, for a value with as many dimensions as `x` that differs between the positions picked along `axis`."""
    index = indexes[axis]
    is_at_sites = isinstance(index, type(x)) and index.is_federated
    if is_at_sites or len(positions := np.arange(x.shape[axis])[index]) > MAX_RUNS:
        raise IndexError(
            f"a value that varies can be set under a list, a step or a local mask of up to {MAX_RUNS} positions: "
            "use np.where(mask, new, x)"
        )
    if len(positions) != value.shape[axis]:
        raise ShapeError(f"a value with {value.shape[axis]} entries does not fit {len(positions)} positions")
    x = x.copy()
    for at, position in enumerate(positions):
        x[(*indexes[:axis], position, *indexes[axis + 1 :])] = value[:, at] if axis else value[at]
    return x._handle

"""Windows and groups of rows, under pandas's names."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from . import _counting, _native
from ._dtypes import INT
from ._errors import ArgumentError, RefusedError, ShapeError
from ._functions import isnan
from ._matrix import Matrix

_IDENTITIES = {"sum": 0.0, "prod": 1.0, "min": math.inf, "max": -math.inf}


class Rolling:
    """What `Matrix.rolling` gives. A window is NaN until it is full, and while it holds a NaN."""

    def __init__(self, x: Matrix, window: int) -> None:
        if window < 1:
            raise ArgumentError(f"a window needs at least one row, but got {window}")
        self._x, self._window = x.copy(), window

    def _apply(self, name: str) -> Matrix:
        return Matrix(self._x.session, _native.rolling(name, self._x._handle, self._window), self._x.ndim)

    def sum(self) -> Matrix:
        """The total of each window."""
        return self._apply("sum")

    def mean(self) -> Matrix:
        """The mean of each window."""
        return self._apply("mean")

    def min(self) -> Matrix:
        """The smallest cell of each window."""
        return self._apply("min")

    def max(self) -> Matrix:
        """The largest cell of each window."""
        return self._apply("max")


class GroupBy:
    """What `Matrix.groupby` gives. A statistic has a row for each of `keys`, and a scan one for each record.

    As in pandas, NaN cells are passed over, and a record whose key is NaN is in no group.
    """

    def __init__(self, x: Matrix, by: Matrix) -> None:
        if x.ndim == 0 or by.shape not in [(len(x),), (len(x), 1)]:
            raise ShapeError(f"a matrix of shape {x.shape} needs a key for each row, but got the shape {by.shape}")
        self._x, self._by = x.astype(float), by.ravel()

    def _like_x(self, handle: "_native.Handle") -> Matrix:
        return Matrix(self._x.session, handle, self._x.ndim)

    @cached_property
    def keys(self) -> NDArray[np.float64]:
        """The distinct keys, in ascending order."""
        values = _counting.distinct(self._by)
        return values[~np.isnan(values)]

    @cached_property
    def _positions(self) -> Matrix:
        """Each record's group, from 1. Those with no key come after the last."""
        return _counting.count_edges(self._by, np.append(self.keys, math.nan))

    @cached_property
    def _codes(self) -> Matrix:
        """The same, with NaN for no key."""
        return _counting.keeping_gaps(self._positions, self._by) if self._has_gaps else self._positions

    @cached_property
    def _has_gaps(self) -> bool:
        """Asking spares most data the steps that pass over NaN."""
        try:
            return math.isnan(self._x.sum() + self._by.sum())
        except RefusedError:
            return True

    def _filled(self, name: str) -> Matrix:
        return isnan(self._x)._where(_IDENTITIES[name], self._x) if self._has_gaps else self._x

    def _fold(self, name: str, values: Matrix) -> Matrix:
        return self._like_x(_native.aggregate(name, values._handle, self._codes._handle, len(self.keys)))

    def size(self) -> Matrix:
        """The number of records in each group."""
        return _counting.tabulate(self._codes, None, len(self.keys))

    def count(self) -> Matrix:
        """The number of cells that are not NaN."""
        if self._has_gaps:
            return self._fold("sum", ~isnan(self._x))._as(INT)
        return self._like_x(self.size()._handle)._as(INT) + np.zeros(self._x.shape[1:], bool)

    def sum(self) -> Matrix:
        """The total."""
        return self._fold("sum", self._filled("sum"))

    def mean(self) -> Matrix:
        """The mean."""
        return self.sum() / self.count()

    def _extreme(self, name: str) -> Matrix:
        return (self.count() > 0)._where(self._fold(name, self._filled(name)), math.nan)

    def min(self) -> Matrix:
        """The smallest cell."""
        return self._extreme("min")

    def max(self) -> Matrix:
        """The largest cell."""
        return self._extreme("max")

    def var(self, ddof: int = 1) -> Matrix:
        """The variance, around each group's own mean."""
        means = np.concatenate([self.mean().to_numpy(), np.zeros((1, *self._x.shape[1:]))])
        own = self._like_x(_native.take_rows(self._x.session._operand(means)._handle, self._positions._handle))
        squares, divisor = isnan(self._x)._where(0, self._x - own) ** 2, self.count() - ddof
        return (divisor > 0)._where(self._fold("sum", squares) / divisor, math.nan)

    def std(self, ddof: int = 1) -> Matrix:
        """The standard deviation."""
        return self.var(ddof)._unary("sqrt")

    @cached_property
    def _are_groups_together(self) -> bool:
        keys = self._by
        try:
            if int((keys >= keys.shift()).sum()) == len(keys) - 1:
                return True
            firsts = keys[(keys != keys.shift()) & ~isnan(keys)].to_numpy()
        except RefusedError:
            return False
        return len(np.unique(firsts)) == len(firsts)

    def _scan(self, name: str, skipna: bool) -> Matrix:
        values, keys = self._filled(name) if skipna else self._x, self._by
        if self._are_groups_together:
            result = self._like_x(_native.scan(f"cum{name}", values._handle, keys._handle))
        else:
            order = _native.sort_index(keys._handle)
            in_order = _native.take_rows(values._handle, order), _native.take_rows(keys._handle, order)
            result = self._like_x(_native.take_rows(_native.scan(f"cum{name}", *in_order), _native.sort_index(order)))
        if not self._has_gaps:
            return result
        return (isnan(self._x) | isnan(self._like_x(keys._handle)))._where(math.nan, result)

    def cumsum(self, skipna: bool = True) -> Matrix:
        """The running sum within each group. Without `skipna`, a NaN spoils the rest of its group."""
        return self._scan("sum", skipna)

    def cumprod(self, skipna: bool = True) -> Matrix:
        """The running product within each group."""
        return self._scan("prod", skipna)

    def cummin(self, skipna: bool = True) -> Matrix:
        """The smallest cell of its group so far."""
        return self._scan("min", skipna)

    def cummax(self, skipna: bool = True) -> Matrix:
        """The largest cell of its group so far."""
        return self._scan("max", skipna)

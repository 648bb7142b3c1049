"""Groups of a frame's records, with results that keep their labels."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from ._errors import ArgumentError
from ._groups import GroupBy
from ._matrix import Matrix
from ._sites import Names, listed

if TYPE_CHECKING:
    import pandas as pd

    from ._frame import Frame

Statistic: TypeAlias = "pd.DataFrame | pd.Series[Any]"


class FrameGroupBy:
    """What `Frame.groupby` gives. A statistic comes as pandas gives it, and a scan as a frame or a vector.

    It covers the other columns of numbers, or those that `[...]` picks.
    """

    def __init__(self, frame: "Frame", by: str, columns: Names | None = None) -> None:
        if not isinstance(by, str):
            raise ArgumentError(f"`groupby` takes the name of one column, but got {by!r}")
        ((self._by, kind),) = frame[[by]].kinds.items()
        if columns is None:
            columns = [name for name, kind in frame.kinds.items() if kind in ("numbers", "empty") and name != self._by]
        if not columns:
            raise ArgumentError(f"beside {self._by!r}, there is no column of numbers to group")
        self._frame, self._has_labels = frame[:], kind in ("text", "dates")
        self._picked, self._is_one = frame[listed(columns)], isinstance(columns, str)

    def __getitem__(self, columns: Names) -> "FrameGroupBy":
        return FrameGroupBy(self._frame, self._by, columns)

    def _groups(self) -> tuple[GroupBy, list[str]]:
        """The grouped numbers, and the label that each key from 1 stands for, if the keys are text."""
        values = self._picked.to_matrix()
        if not self._has_labels:
            return values.groupby(self._frame[self._by]), []
        column = self._frame[[self._by]]
        return values.groupby(column.transform_encode({"recode": [self._by]})[0]), column.levels(self._by)

    def _statistic(self, compute: Callable[[GroupBy], Matrix]) -> Statistic:
        import pandas as pd

        groups, labels = self._groups()
        cells = compute(groups).to_numpy()
        index = pd.Index([labels[int(key) - 1] for key in groups.keys] if labels else groups.keys, name=self._by)
        if cells.ndim == 1:
            return pd.Series(cells, index)
        table = pd.DataFrame(cells, index, self._picked.columns)
        return table.iloc[:, 0] if self._is_one else table

    def _scan(self, compute: Callable[[GroupBy, bool], Matrix], skipna: bool) -> "Frame | Matrix":
        result = compute(self._groups()[0], skipna)
        return result.ravel() if self._is_one else result.to_frame(self._picked.columns)

    def size(self) -> Statistic:
        """The number of records in each group."""
        return self._statistic(GroupBy.size)

    def count(self) -> Statistic:
        """The number of values that are not missing."""
        return self._statistic(GroupBy.count)

    def sum(self) -> Statistic:
        """The total."""
        return self._statistic(GroupBy.sum)

    def mean(self) -> Statistic:
        """The mean."""
        return self._statistic(GroupBy.mean)

    def min(self) -> Statistic:
        """The smallest value."""
        return self._statistic(GroupBy.min)

    def max(self) -> Statistic:
        """The largest value."""
        return self._statistic(GroupBy.max)

    def var(self, ddof: int = 1) -> Statistic:
        """The variance."""
        return self._statistic(lambda groups: groups.var(ddof))

    def std(self, ddof: int = 1) -> Statistic:
        """The standard deviation."""
        return self._statistic(lambda groups: groups.std(ddof))

    def cumsum(self, skipna: bool = True) -> "Frame | Matrix":
        """The running sum within each group."""
        return self._scan(GroupBy.cumsum, skipna)

    def cumprod(self, skipna: bool = True) -> "Frame | Matrix":
        """The running product within each group."""
        return self._scan(GroupBy.cumprod, skipna)

    def cummin(self, skipna: bool = True) -> "Frame | Matrix":
        """The smallest value of its group so far."""
        return self._scan(GroupBy.cummin, skipna)

    def cummax(self, skipna: bool = True) -> "Frame | Matrix":
        """The largest value of its group so far."""
        return self._scan(GroupBy.cummax, skipna)

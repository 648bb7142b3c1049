"""Lazy tables with named columns."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from . import _native
from ._dtypes import BOOL
from ._errors import ShapeError, stops_as_argument_errors, warn
from ._frame_groups import FrameGroupBy
from ._lazy import Lazy, WriteOptions
from ._matrix import Matrix, Operand
from ._models import Family, FitSettings, ModelTable, description, model_table, with_defaults
from ._report import Report
from ._sites import Names, Path, listed
from ._tables import to_pandas

if TYPE_CHECKING:
    import pandas as pd

    from ._native import Handle
    from ._session import Session

COLUMNS_SHOWN = 12


def _spec(spec: str | Mapping[str, Any]) -> str:
    return spec if isinstance(spec, str) else json.dumps(dict(spec))


class Frame(Lazy):
    """A table with named columns of numbers, text or dates, local or split over sites. A `Session` makes them.

    Names are matched without regard to letter case or surrounding spaces.
    """

    __slots__ = ()

    def __init__(self, session: "Session", handle: "Handle") -> None:
        self.session = session
        self._handle = handle

    @property
    def _cells(self) -> "Handle":
        return _native.frame_cells(self._handle)

    @property
    def shape(self) -> tuple[int, int]:
        """Its records and its columns."""
        return _native.shape(self._cells)

    @property
    def columns(self) -> list[str]:
        """The name of each column."""
        return [name for name, _ in _native.frame_columns(self._handle)]

    @property
    def kinds(self) -> dict[str, str]:
        """What each column holds: `numbers`, `text`, `dates`, or `empty` where every value is missing."""
        return dict(_native.frame_columns(self._handle))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    @overload
    def __getitem__(self, key: str) -> Matrix: ...
    @overload
    def __getitem__(self, key: list[str] | slice | Matrix) -> "Frame": ...
    def __getitem__(self, key: str | list[str] | slice | Matrix) -> "Matrix | Frame":
        """A name gives that column's numbers as a vector. A list of names, a slice or a mask gives a frame."""
        if isinstance(key, str):
            return self[[key]].to_matrix().flatten()
        if isinstance(key, slice):
            rows = range(len(self))[key]
            if rows.step != 1:
                raise IndexError("a slice of a frame has no step")
            return Frame(self.session, _native.slice_frame(self._handle, rows.start, rows.start + len(rows)))
        if isinstance(key, Matrix):
            if key.dtype != BOOL or key.shape != (len(self),):
                raise ShapeError(f"a mask needs {len(self)} booleans, but got {key.dtype} of shape {key.shape}")
            return Frame(self.session, _native.filter_frame(self._handle, key._handle))
        return Frame(self.session, _native.select(self._handle, list(key)))

    def __setitem__(self, name: str, values: "Operand | Frame") -> None:
        """Adds or replaces a column. Values that were computed from this frame's own stay at the sites."""
        if not isinstance(values, Frame):
            column = self.session._operand(values)
            if column.ndim == 0:
                column = Matrix(self.session, _native.constant_column(self._handle, 1.0), 1) * column
            if column.shape not in ((len(self),), (len(self), 1)):
                raise ShapeError(f"a column needs {len(self)} values, but got the shape {column.shape}")
            values = Frame(self.session, _native.to_frame(column._handle, None))
        self._handle = _native.with_column(self._handle, name, values._handle)

    def derive(self, *assignments: str) -> "Frame":
        """With a new column for each of `assignments`, such as `"stay = discharged - admitted"`, as `--derive` adds."""
        handle = self._handle
        with stops_as_argument_errors():
            for assignment in assignments:
                handle = _native.derive(handle, assignment)
        return Frame(self.session, handle)

    def subset(self, condition: str, *, for_noise: bool = False) -> "Frame":
        """The records that meet a condition, such as `"age >= 18 & sex == 'f'"`, as `--subset` selects them.

        At `private`, and with `for_noise`, the other records stay with every value missing. Noisy sums need that.
        """
        with stops_as_argument_errors():
            return Frame(self.session, _native.subset(self._handle, condition, for_noise))

    def with_levels(self, column: str, levels: Sequence[object]) -> "Frame":
        """With the categories of a column listed in their order. With noise, their names then cost nothing."""
        return Frame(self.session, _native.with_levels(self._handle, column, [str(level) for level in levels]))

    def has_label(self, column: str, label: str) -> Matrix:
        """A mask of the records that have `label` in `column`."""
        return Matrix(self.session, _native.equals(self[[column]]._handle, label), 1) == 1

    def isna(self) -> Matrix:
        """Whether each cell is missing."""
        return Matrix(self.session, _native.missing(self._handle), 2, BOOL)

    def dropna(self, subset: Names | None = None) -> "Frame":
        """The records that have a value in each column, or in each of `subset`."""
        return Frame(self.session, _native.complete(self._handle, listed(self if subset is None else subset)))

    def levels(self, column: str) -> list[str]:
        """The distinct values of a column over all sites, in ascending order."""
        return _native.levels(self[[column]]._handle)[0]

    def groupby(self, by: str) -> FrameGroupBy:
        """Statistics and scans of the records that share a value of the column `by`."""
        return FrameGroupBy(self, by)

    def to_matrix(self) -> Matrix:
        """The same cells as a matrix. Text must spell numbers, `TRUE` or `FALSE`."""
        return Matrix(self.session, _native.to_matrix(self._handle))

    def transform_encode(self, spec: str | Mapping[str, Any]) -> tuple[Matrix, "Frame"]:
        """DML's `transformencode`: the encoded matrix, which stays at the sites, and what was learnt."""
        encoded, meta = _native.transform_encode(self._handle, _spec(spec))
        return Matrix(self.session, encoded), Frame(self.session, meta)

    def transform_apply(self, spec: str | Mapping[str, Any], meta: "Frame") -> Matrix:
        """Encodes it as the frame that `transform_encode` learnt `meta` from."""
        return Matrix(self.session, _native.transform_apply(self._handle, _spec(spec), meta._handle))

    def describe(self, *, epsilon: float | None = None) -> "pd.DataFrame":
        """A row for each column: `count`, `missing`, `mean`, `std` and the quartiles, as `fedmat describe` gives them.

        At `summaries` the quartiles are approximate, and are labelled `~25%`, `~50%` and `~75%`. A column that a site
        withholds gets NaN and a warning. With `epsilon`, every figure is noisy.
        """
        return description(self.columns, *_native.describe(self._handle, epsilon))

    def table_one(self, by: str, columns: Names = ()) -> Report:
        """Each column within each level of `by`, with standardised differences and tests: `fedmat describe --by`."""
        with stops_as_argument_errors():
            return Report(**_native.table_one(self._handle, by, listed(columns)))

    def table(self, row: str, column: str | None = None, *, epsilon: float | None = None) -> Report:
        """The records at each level of one column, or at each pair of levels of two, as `fedmat table` counts them."""
        with stops_as_argument_errors():
            return Report(**_native.cross_table(self._handle, row, column, epsilon))

    def hist(self, column: str, bins: int | Sequence[float] | None = None, *, epsilon: float | None = None) -> Report:
        """A histogram with about so many `bins`, or with these edges, as `fedmat hist` gives it."""
        edges = bins if bins is None or isinstance(bins, int) else [float(edge) for edge in bins]
        with stops_as_argument_errors():
            return Report(**_native.histogram(self._handle, column, edges, epsilon))

    def survival(self, formula: str, *, level: float = 0.95) -> Report:
        """The curves of `Surv(time, event) ~ group` and the log-rank test, as `fedmat survival` gives them."""
        with stops_as_argument_errors():
            return Report(**_native.survival(self._handle, formula, level))

    def fit(self, formula: str, family: Family = "gaussian", **settings: Unpack[FitSettings]) -> ModelTable:
        """Fits a GLM or a Cox model to the records that have every value that it needs, as `fedmat glm` does.

        Args:
            formula: The model as R writes it: `y ~ a * b + log(c)`, or `Surv(time, event) ~ a` for a Cox model.
            family: How the response is distributed.
            settings: `link`, `weights`, `ties`, `level`, `robust`, `exponentiate`, `partial` and `epsilon`, which
                are the command's flags.
        """
        with stops_as_argument_errors():
            return model_table(_native.fit(self._handle, formula, family, with_defaults(settings)))

    def fit_by_site(self, formula: str, family: Family = "gaussian", **settings: Unpack[FitSettings]) -> Report:
        """Fits a model at each site alone, and pools the estimates with random effects: `fedmat glm --by-site`."""
        with stops_as_argument_errors():
            return Report(**_native.fit_by_site(self._handle, formula, family, with_defaults(settings)))

    def to_pandas(self) -> "pd.DataFrame":
        """Computes it and brings it here, where the sites allow that."""
        return to_pandas(len(self), self.columns, _native.collect_frame(self._handle))

    def to_arrow(self) -> Any:
        """`to_pandas()` as a pyarrow table."""
        import pyarrow as pa

        columns = [pa.array(column, from_pandas=True) for _, column in self.to_pandas().items()]
        return pa.table(columns, names=self.columns)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        table = self.to_arrow()
        if self.is_federated:
            warn(f"this collects {len(self)} records from the sites: call `to_arrow()` if that is meant")
        return table.__arrow_c_stream__(requested_schema)

    def write(self, path: Path, **options: Unpack[WriteOptions]) -> None:
        """Collects it into a file on this machine."""
        _native.write_frame(self._handle, path, options)

    def _summary(self) -> str:
        shown = [f"{name!r}: {kind}" for name, kind in _native.frame_columns(self._handle)]
        shown[COLUMNS_SHOWN:] = ["..."] if len(shown) > COLUMNS_SHOWN else []
        return f"shape {self.shape}, {{{', '.join(shown)}}}"

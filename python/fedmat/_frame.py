"""Lazy tables with named columns."""

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack, overload

from . import _native
from ._dtypes import BOOL
from ._errors import ShapeError, stops_as_argument_errors
from ._lazy import Lazy, WriteOptions
from ._matrix import Matrix
from ._models import Family, ModelTable, Ties, description, model_table
from ._sites import Names, Path, expect_choice, listed
from ._tables import to_pandas

if TYPE_CHECKING:
    import pandas as pd

    from ._native import Handle
    from ._session import Session

COLUMNS_SHOWN = 12


def _spec(spec: str | Mapping[str, Any]) -> str:
    return spec if isinstance(spec, str) else json.dumps(dict(spec))


class Frame(Lazy):
    """A table with named columns of numbers or text, local or split over sites. A `Session` makes them.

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
        """What each column holds: `numbers`, `text`, or `empty` where every value is missing."""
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

    def describe(self) -> "pd.DataFrame":
        """A row for each column: `count`, `missing`, `mean`, `std` and the quartiles, as `fedmat describe` gives them.

        At `summaries` the quartiles are approximate, and are labelled `~25%`, `~50%` and `~75%`. A column that a site
        withholds gets NaN and a warning.
        """
        return description(self.columns, *_native.describe(self._handle))

    def fit(
        self,
        formula: str,
        family: Family = "gaussian",
        *,
        link: str | None = None,
        weights: str | None = None,
        ties: Ties = "efron",
        level: float = 0.95,
    ) -> ModelTable:
        """Fits a GLM or a Cox model to the records that have every value that it needs, as `fedmat glm` does.

        Args:
            formula: The model as R writes it: `y ~ a * b + log(c)`, or `Surv(time, event) ~ a` for a Cox model.
            family: How the response is distributed.
            link: The link under its name in R, in place of the family's usual one.
            weights: The column that holds the records' weights.
            ties: How a Cox model treats events at the same time.
            level: The confidence level of the intervals.
        """
        expect_choice("ties", ties, Ties)
        with stops_as_argument_errors():
            return model_table(_native.fit(self._handle, formula, family, link, weights, ties == "efron", level))

    def to_pandas(self) -> "pd.DataFrame":
        """Computes it and brings it here, where the sites allow that."""
        return to_pandas(len(self), self.columns, _native.collect_frame(self._handle))

    def write(self, path: Path, **options: Unpack[WriteOptions]) -> None:
        """Collects it into a file on this machine."""
        _native.write_frame(self._handle, path, options)

    def _summary(self) -> str:
        shown = [f"{name!r}: {kind}" for name, kind in _native.frame_columns(self._handle)]
        shown[COLUMNS_SHOWN:] = ["..."] if len(shown) > COLUMNS_SHOWN else []
        return f"shape {self.shape}, {{{', '.join(shown)}}}"

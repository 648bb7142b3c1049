"""NumPy arrays, pandas frames and Arrow tables in the form that the native module reads, and back."""

import sys
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import ArgumentError, ShapeError

# pandas takes long to import, so only code that deals with frames does so.
if TYPE_CHECKING:
    import pandas as pd

    from ._native import Column, Table


class ArrowTable(Protocol):
    """A table of pyarrow, polars or another library that exports to Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Data: TypeAlias = "ArrayLike | pd.DataFrame | ArrowTable"

# What pandas calls a column of Python objects that are all numbers.
NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
NEEDS_A_COPY = "with `copy=False`, the data must be a row-major float64 array or an Arrow batch of float64"
DATES = {"date", "datetime", "datetime64"}


def is_tabular(data: object) -> "TypeGuard[pd.DataFrame | ArrowTable]":
    """Whether `data` has named columns."""
    pandas = sys.modules.get("pandas")
    is_pandas = pandas is not None and isinstance(data, pandas.DataFrame)
    # A series or a chunked array exports a stream too. A reader of batches has no shape, and is no array.
    is_table = len(getattr(data, "shape", ())) == 2 or not hasattr(data, "__array__")
    return is_pandas or (hasattr(data, "__arrow_c_stream__") and is_table)


def is_sparse(data: object) -> TypeGuard[Any]:
    """Whether `data` is one of SciPy's sparse matrices or arrays."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def to_array(data: object, *, copy: bool = True) -> NDArray[np.float64]:
    """`data` in row-major float64. Work on it is lazy, so only a copy is safe from later changes."""
    if isinstance(data, np.ma.MaskedArray):
        if not copy:
            raise ArgumentError(NEEDS_A_COPY)
        data = np.ma.filled(data.astype(np.float64), np.nan)
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a matrix holds real numbers, and this {type(data).__name__} holds {array.dtype.name}")
    if array.ndim > 2:
        raise ShapeError(f"a matrix has at most two dimensions, but got the shape {array.shape}")
    is_own = array.size == 0 or (array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned)
    if not copy and not (is_own and isinstance(data, np.ndarray | memoryview)):
        raise ArgumentError(NEEDS_A_COPY)
    return np.array(array, np.float64, order="C", copy=copy or None)


def of_array(array: NDArray[np.float64]) -> "Table":
    """A vector becomes a column."""
    return (array if array.ndim == 2 else array.reshape(array.size, 1)), None


def to_table(data: Data, *, copy: bool = True) -> "Table":
    """The cells of `data`, and the names of its columns if it has any."""
    if is_sparse(data) and copy:
        rows = (data if data.ndim == 2 else data.reshape(-1, 1)).tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        return (rows.shape[1], rows.indptr.astype(np.uintp), rows.indices.astype(np.uint32), to_array(rows.data)), None
    if is_sparse(data):
        raise ArgumentError(NEEDS_A_COPY)
    if not is_tabular(data):
        return of_array(to_array(data, copy=copy))
    import pandas as pd

    if not isinstance(data, pd.DataFrame):
        return data.__arrow_c_stream__(), copy
    if not copy:
        raise ArgumentError(NEEDS_A_COPY)
    names = [str(name) for name in data.columns]
    whole_numbers = (data.iloc[:, at] for at, dtype in enumerate(data.dtypes) if dtype.kind in "iu")
    if all(dtype.kind in "biuf" for dtype in data.dtypes) and not any(map(_has_identifiers, whole_numbers)):
        return to_array(data.to_numpy(np.float64, na_value=np.nan)), names
    return [_column(str(name), column) for name, column in data.items()], names


def _has_identifiers(whole_numbers: "pd.Series[Any]") -> bool:
    """Whether float64 cannot keep them apart. As in files, they are then text."""
    values = whole_numbers.dropna()
    return len(values) > 0 and max(int(values.max()), -int(values.min())) >= 2**53


def _column(name: str, column: "pd.Series[Any]") -> "Column":
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    kind = pd.api.types.infer_dtype(column.dropna())
    if kind == "integer" and _has_identifiers(column):
        codes, labels = pd.factorize(column)
        return codes.astype(np.uint32), [str(label) for label in labels]
    if kind in NUMBERS:
        return to_array(column.to_numpy(np.float64, na_value=np.nan)).reshape(len(column), 1)
    if kind in DATES:
        codes, moments = pd.factorize(pd.to_datetime(column, utc=True).dt.tz_localize(None))
        return codes.astype(np.uint32), [str(moment).removesuffix(" 00:00:00") for moment in moments]
    if kind != "string":
        raise ArgumentError(f"column {name!r} holds {kind} values: convert it to numbers, dates or text")
    codes, labels = pd.factorize(column)
    return codes.astype(np.uint32), list(labels)


def to_pandas(rows: int, names: list[str], columns: list["Column"]) -> "pd.DataFrame":
    """A pandas frame of columns as the native module gives them."""
    import pandas as pd

    def cells(column: "Column") -> NDArray[Any]:
        if isinstance(column, np.ndarray):
            return column.ravel()
        codes, labels = column
        return np.array([*labels, None], object).take(codes.ravel().astype(np.int64), mode="clip")

    frame = pd.DataFrame(dict(enumerate(map(cells, columns))), index=pd.RangeIndex(rows))
    return frame.set_axis(names, axis="columns")

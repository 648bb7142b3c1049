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
DATES = {"date", "datetime", "datetime64"}


def is_tabular(data: object) -> "TypeGuard[pd.DataFrame | ArrowTable]":
    """Whether `data` has named columns."""
    pandas = sys.modules.get("pandas")
    is_pandas = pandas is not None and isinstance(data, pandas.DataFrame)
    return is_pandas or (hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", ())) == 2)


def to_array(data: object, *, copy: bool = True) -> NDArray[np.float64]:
    """`data` in row-major float64. Work on it is lazy, so only a copy is safe from later changes."""
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a matrix holds real numbers, and this {type(data).__name__} holds {array.dtype.name}")
    if array.ndim > 2:
        raise ShapeError(f"a matrix has at most two dimensions, but got the shape {array.shape}")
    return np.array(array, np.float64, order="C", copy=True if copy or not array.flags.aligned else None)


def of_array(array: NDArray[np.float64]) -> "Table":
    """A vector becomes a column."""
    return (array if array.ndim == 2 else array.reshape(array.size, 1)), None


def to_table(data: Data, *, copy: bool = True) -> "Table":
    """The cells of `data`, and the names of its columns if it has any."""
    if not is_tabular(data):
        return of_array(to_array(data, copy=copy))
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        frame = data
    else:
        import pyarrow as pa

        # Whole numbers beside missing values would otherwise be rounded to float64 here.
        whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        frame = pa.table(data).to_pandas(ignore_metadata=True, types_mapper=whole.get)
    names = [str(name) for name in frame.columns]
    whole_numbers = (frame.iloc[:, at] for at, dtype in enumerate(frame.dtypes) if dtype.kind in "iu")
    if all(dtype.kind in "biuf" for dtype in frame.dtypes) and not any(map(_has_identifiers, whole_numbers)):
        return to_array(frame.to_numpy(np.float64, na_value=np.nan), copy=copy), names
    return [_column(str(name), column) for name, column in frame.items()], names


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

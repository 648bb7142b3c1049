"""A host's own operations."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import ShapeError
from ._sites import expect_choice
from ._tables import to_array

ReleaseClass: TypeAlias = Literal["per_record", "positional", "sum"]


@dataclass(frozen=True)
class Operation:
    """A function that analysts can run on a worker's records, with `Matrix.call` or DML's `siteCall`."""

    name: str
    function: Callable[..., ArrayLike]
    """Gets an array of two dimensions for each input. It may give one row or column as a vector."""
    release_class: ReleaseClass
    """What the result reveals, which the worker takes on trust."""
    _: KW_ONLY
    inputs: int = 1
    rows: int | None = None
    """The rows of a sum. By default, those of the first input."""
    cols: int | None = None
    """The columns of the result. By default, those of the first input."""

    def __post_init__(self) -> None:
        expect_choice("release_class", self.release_class, ReleaseClass)

    def _signature(self) -> dict[str, object]:
        return {
            "name": self.name,
            "inputs": self.inputs,
            "rows": {"RowsOf": 0} if self.rows is None else {"Fixed": self.rows},
            "cols": {"ColsOf": 0} if self.cols is None else {"Fixed": self.cols},
            "class": self.release_class.title().replace("_", ""),
        }

    def _compute(self, inputs: list[NDArray[np.float64]], shape: tuple[int, int]) -> NDArray[np.float64]:
        result = to_array(self.function(*inputs))
        if result.shape != shape and (result.ndim == 2 or 1 not in shape or result.size != shape[0] * shape[1]):
            raise ShapeError(f"`{self.name}` gave the shape {result.shape}, in place of {shape}")
        return result.reshape(shape)

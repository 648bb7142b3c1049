"""The types that a matrix's cells may stand for. They are all stored as float64."""

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

FLOAT, BOOL, INT = np.dtype(np.float64), np.dtype(np.bool_), np.dtype(np.int64)


def common(left: DType, right: DType) -> DType:
    """The type that holds the values of both."""
    return left if left is right else FLOAT if left is FLOAT or right is FLOAT else INT

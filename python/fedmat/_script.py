"""Values on their way into and out of DML, and plans."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import ArgumentError
from ._frame import Frame
from ._lazy import Lazy
from ._matrix import Matrix
from ._tables import is_tabular

if TYPE_CHECKING:
    from ._native import Value
    from ._session import Session


@dataclass(frozen=True, repr=False)
class Plan:
    """What a script would do. It prints as `fedmat explain` does."""

    text: str
    dot: str
    """The same as a graph for Graphviz."""
    refused_lines: list[int]
    """The script's lines that a site will refuse. The checks on the data cannot be foreseen."""
    collecting_lines: list[int]
    """The script's lines that bring values with one entry a record to the analyst."""

    def __repr__(self) -> str:
        return self.text


def to_dml(session: "Session", value: Any) -> "Value":
    """Lists, tuples and dictionaries become DML lists, and vectors become columns."""
    if isinstance(value, Lazy) and value.session is not session:
        raise ArgumentError("the value belongs to another session")
    if isinstance(value, (np.generic, np.ndarray, Matrix)) and value.ndim == 0:
        value = value.item()
    if isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, Mapping):
        return [(name, to_dml(session, item)) for name, item in value.items()]
    if isinstance(value, (list, tuple)):
        return [(None, to_dml(session, item)) for item in value]
    if isinstance(value, Frame) or is_tabular(value):
        return "frame", (value if isinstance(value, Frame) else session.frame(value))._handle
    return "matrix", session.matrix(value)._handle


def from_dml(session: "Session", value: "Value") -> Any:
    """A list becomes a dictionary if each of its items has a name of its own."""
    if isinstance(value, tuple):
        kind, handle = value
        return Frame(session, handle) if kind == "frame" else Matrix(session, handle)
    if not isinstance(value, list):
        return value
    names, items = [name for name, _ in value], [from_dml(session, item) for _, item in value]
    return dict(zip(names, items, strict=True)) if items and len(set(names) - {None}) == len(items) else items

"""What matrices and frames have in common."""

from abc import abstractmethod
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from . import _native
from ._errors import ArgumentError

if TYPE_CHECKING:
    from ._native import Handle
    from ._session import Session

PIECES_SHOWN = 8


class Piece(NamedTuple):
    """The cells that one site holds. A site of `None` is the analyst's own machine."""

    site: str | None
    rows: range
    cols: range


class WriteOptions(TypedDict, total=False):
    """How to write a file. By default the path's extension gives the format."""

    format: str
    header: bool
    sep: str


class ReadOptions(WriteOptions, total=False):
    """How to read a file. Whatever is left out comes from its `.mtd` file, or else from its contents."""

    decimal: str
    date_format: str
    na_values: list[str]
    skip: int
    keep_empty_rows: bool
    text_columns: list[str]
    number_columns: list[str]
    lowercase_columns: list[str]
    allow_mixed: bool
    used_columns: list[str]


class Lazy:
    """A value of a session's graph, whose size and place are known without any work."""

    __slots__ = ("_handle", "session")

    _handle: "Handle"
    session: "Session"
    """The session that it belongs to."""

    @property
    def _cells(self) -> "Handle":
        """The native matrix that holds its cells."""
        return self._handle

    @property
    def pieces(self) -> list[Piece]:
        """Where its parts lie. A vector counts as a column."""
        return [Piece(site, range(*rows), range(*cols)) for site, (rows, cols) in _native.pieces(self._cells)]

    @property
    def is_federated(self) -> bool:
        """Whether a site holds any of it."""
        return any(piece.site is not None for piece in self.pieces)

    @abstractmethod
    def _summary(self) -> str: ...

    def __repr__(self) -> str:
        """Its shape and its parts. This fetches nothing."""
        try:
            title, pieces = self._summary(), self.pieces if self.is_federated else []
        except ArgumentError:
            title, pieces = "a closed session", []
        lines = [
            f"[{rows.start}:{rows.stop}, {cols.start}:{cols.stop}] at {site or 'the coordinator'}"
            for site, rows, cols in pieces[:PIECES_SHOWN]
        ]
        if len(pieces) > PIECES_SHOWN:
            lines.append(f"and {len(pieces) - PIECES_SHOWN} more parts")
        return "\n  ".join([f"<fedmat.{type(self).__name__} of {title}", *lines]) + ">"

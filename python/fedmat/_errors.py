"""The exceptions and the warning that fedmat raises."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class FedmatError(Exception):
    """The base of fedmat's exceptions. `site` names the site to blame, if one is."""

    def __init__(self, message: str, site: str | None = None) -> None:
        super().__init__(message)
        self.site = site


class ShapeError(FedmatError, ValueError):
    """Shapes do not fit together."""


class ArgumentError(FedmatError, ValueError):
    """An operation is not defined for these values or arguments."""


class DataError(FedmatError):
    """A dataset or file is missing, unreadable, or does not fit the others."""


class RefusedError(FedmatError):
    """A site's release policy forbids it."""


class LimitError(FedmatError):
    """It is past a limit, such as that on memory."""


class SiteError(FedmatError, ConnectionError):
    """A site is unknown, cannot be reached, or was lost."""


class CancelledError(FedmatError):
    """Ctrl-C stopped the work, and no `KeyboardInterrupt` was raised in this thread."""


class PlanningError(FedmatError):
    """A value was needed while another thread had the session explain a script."""


class ScriptError(FedmatError):
    """A DML script is not valid, or called `stop`."""


class FedmatWarning(UserWarning):
    """Something to know of that is no failure, such as an operation that collects records."""


@contextmanager
def stops_as_argument_errors() -> Iterator[None]:
    """The library is written in DML, but to its callers a `stop` there means that their arguments are unfit."""
    try:
        yield
    except ScriptError as stop:
        raise ArgumentError(str(stop)) from None


def warn(message: str) -> None:
    """Warns at the innermost line outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, FedmatWarning, stacklevel=level)

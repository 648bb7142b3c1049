"""Matrices and tables that stay at their sites. Start from `Session`, or from `Worker` to serve data."""

import os as _os

from . import _native, algorithms
from ._errors import (
    ArgumentError,
    CancelledError,
    DataError,
    FedmatError,
    FedmatWarning,
    LimitError,
    PlanningError,
    RefusedError,
    ScriptError,
    ShapeError,
    SiteError,
)
from ._frame import Frame
from ._frame_groups import FrameGroupBy
from ._groups import GroupBy, Rolling
from ._lazy import Piece
from ._matrix import Matrix
from ._models import ModelTable
from ._operation import Operation
from ._profile import Profile
from ._report import Report
from ._script import Plan
from ._session import Session
from ._sites import Identity, Site
from ._worker import Grant, Worker

__version__ = _native.VERSION
__all__ = [
    "ArgumentError",
    "CancelledError",
    "DataError",
    "FedmatError",
    "FedmatWarning",
    "Frame",
    "FrameGroupBy",
    "Grant",
    "GroupBy",
    "Identity",
    "LimitError",
    "Matrix",
    "ModelTable",
    "Operation",
    "Piece",
    "Plan",
    "PlanningError",
    "Profile",
    "RefusedError",
    "Report",
    "Rolling",
    "ScriptError",
    "Session",
    "ShapeError",
    "Site",
    "SiteError",
    "Worker",
    "algorithms",
]

# Tracebacks, help and pickles then use the public names.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__

if hasattr(_os, "register_at_fork"):
    _os.register_at_fork(after_in_child=lambda: _native.count_forks(1))

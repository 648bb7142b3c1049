"""Where a session's time went."""

import pathlib
from dataclasses import dataclass, field
from typing import Any

from ._sites import Path


@dataclass
class Profile:
    """What `Session.profile` fills in when its block ends. It prints as a table of the dearest lines.

    Attributes:
        seconds: The whole time, which the lines add up to.
        lines: The dearest first, each with its `place`, `code`, `coordinator_seconds`, `network_seconds`,
            `site_seconds`, `upload_seconds`, `on_cpu`, `on_gpu`, `round_trips` and `bytes`.
        untimed_sites: The sites that report no timings. Their time counts as the network's.
    """

    seconds: float = 0.0
    lines: list[dict[str, Any]] = field(default_factory=list)
    untimed_sites: list[str] = field(default_factory=list)
    _table: str = field(default="", repr=False)
    _trace: str = field(default="", repr=False)

    def write_trace(self, path: Path) -> None:
        """Writes Chrome's trace format, which Perfetto opens."""
        pathlib.Path(path).write_text(self._trace, encoding="utf-8")

    def __str__(self) -> str:
        return self._table

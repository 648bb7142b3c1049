"""Reads the JSON of `fedmat bench`."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

VERSION = 1


@dataclass
class Measurement:
    """One case at one shape on fedmat's adapter."""

    case: str
    family: str
    rows: int
    cols: int
    inputs: list[tuple[int, int, str]]
    checksum: float
    adapter: dict[str, Any]
    timing: dict[str, Any]

    @property
    def key(self) -> str:
        return f"{self.case} {self.rows}x{self.cols}"


def load(path: Path) -> Any:
    """A JSON file of the version that these scripts know."""
    try:
        contents = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read {path}: {error}")
    if not isinstance(contents, dict) or contents.get("version") != VERSION:
        sys.exit(f"{path} is not a report of version {VERSION}")
    return contents


def measurements(paths: list[Path]) -> list[Measurement]:
    found = [
        Measurement(
            series["case"],
            series["family"],
            point["rows"],
            point["cols"],
            point["inputs"],
            point["checksum"],
            report["devices"][-1],
            timing,
        )
        for report in map(load, paths)
        for series in report["series"]
        for point in series["points"]
        for timing in point["timings"]
        if timing["device"] != "cpu"
    ]
    if not found:
        sys.exit("the reports hold no measurement on an adapter")
    if any(measurement.adapter["precision"] != "f64" for measurement in found):
        sys.exit("the targets and the rivals are for float64")
    return found

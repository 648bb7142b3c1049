"""Tables of results, which print, save and draw as the commands' do."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._errors import ArgumentError
from ._sites import Path

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Report:
    """A table of results. The keys of its command's JSON are its attributes too, as in `report.counts`."""

    figures: dict[str, Any]
    """What the command prints with `--json`. A figure that is hidden or undefined is `None`."""
    text: str
    csv: str
    markdown: str
    svg: str | None
    """Its picture, if it has one."""
    cells: list[list[str]]
    """The headings and then the rows of its table, as text."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["figures"][name]
        except KeyError:
            raise AttributeError(f"the report has no {name!r}") from None

    def to_pandas(self) -> "pd.DataFrame":
        """Its table, with each cell as it prints."""
        import pandas as pd

        headings, *rows = self.cells
        return pd.DataFrame([row + [""] * (len(headings) - len(row)) for row in rows], columns=headings)

    def save(self, path: Path) -> None:
        """Writes its table to a `.csv` or `.md` file, or its picture to an `.svg` file."""
        forms = {".csv": self.csv, ".md": self.markdown, ".svg": self.svg}
        contents = forms.get(os.path.splitext(path)[1].lower())
        if contents is None:
            raise ArgumentError(f"this result is saved as {' or '.join(end for end in forms if forms[end])}")
        with open(path, "w", encoding="utf-8", newline="") as file:
            file.write(contents)

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _repr_svg_(self) -> str | None:
        return self.svg

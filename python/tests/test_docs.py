"""The manual's examples run as they stand."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run_examples(page: str) -> dict[str, object]:
    """Runs a page's Python in order, and gives its variables."""
    variables: dict[str, object] = {}
    for code in re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL):
        exec(code, variables)
    return variables


@pytest.mark.parametrize(("page", "printed"), [("docs/python.md", "wardwest"), ("python/README.md", "[[")])
def test_page(page: str, printed: str, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]) -> None:
    monkeypatch.chdir(ROOT)
    run_examples(page)
    assert printed in capsys.readouterr().out

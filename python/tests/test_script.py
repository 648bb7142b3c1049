"""DML from Python, and the command."""

import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedmat


def test_inputs_arguments_outputs_and_print(
    guarded: fedmat.Matrix, pooled: np.ndarray, capsys: pytest.CaptureFixture[str]
) -> None:
    script = "Y = X %*% v * $scale; total = sum(Y); n = nrow(X); big = total > 1e9; print(name + ' é ' + n)"
    inputs = {"X": guarded, "v": np.arange(4), "name": "rows"}
    got = guarded.session.run(script, inputs=inputs, args={"scale": np.float32(2)}, outputs=["Y", "total", "n", "big"])
    assert capsys.readouterr().out == "rows é 70\n"
    assert [type(value) for value in got.values()] == [fedmat.Matrix, float, int, bool]
    assert got["Y"].is_federated
    assert got["total"] == pytest.approx((pooled @ np.arange(4)).sum() * 2, rel=1e-12)
    assert float(got["Y"].sum()) == pytest.approx(got["total"], rel=1e-12)


def test_lists_cross_in_both_directions(session: fedmat.Session) -> None:
    value = {"a": [1, 2.5, "three", True], "b": {"c": 0}}
    assert session.run("copy = value", inputs={"value": value}, outputs="copy") == {"copy": value}


def test_frames_cross_in_both_directions(session: fedmat.Session) -> None:
    table = pd.DataFrame({"n": [1.0, 2.0], "word": ["a", "b"]})
    last = session.run("last = F[2, ]", inputs={"F": table}, outputs="last")["last"]
    pd.testing.assert_frame_equal(last.to_pandas(), table[1:].reset_index(drop=True))


def test_a_script_in_a_file_and_functions_in_a_folder(tmp_path: Path) -> None:
    (tmp_path / "twice.dml").write_text("twice = function(double x) return (double y) { y = 2 * x }")
    (tmp_path / "main.dml").write_text("y = twice(4)")
    with fedmat.Session(builtins=tmp_path) as session:
        assert session.run(tmp_path / "main.dml", outputs=["y"]) == {"y": 8}
        assert session.call("twice", x=1.5) == 3
        with pytest.raises(fedmat.ArgumentError, match="Path"):
            session.run("main.dml")


def test_any_function_can_be_called(x: fedmat.Matrix, pooled: np.ndarray) -> None:
    assert x.session.call("median", x[:, 0]) == pytest.approx(np.median(pooled[:, 0]))
    _, values, _ = x.session.call("svd", x.T @ x)
    np.testing.assert_allclose(np.diag(values), np.linalg.svdvals(pooled) ** 2)


@pytest.mark.parametrize(
    ("line", "error", "cause"),
    [
        ("y = (", fedmat.ScriptError, "expected"),
        ("stop('enough')", fedmat.ScriptError, "enough"),
        ("print(sum(X %*% X))", fedmat.ShapeError, "70 x 4"),
        ("print(max(X))", fedmat.RefusedError, "north"),
    ],
)
def test_a_failure_shows_its_line(line: str, error: type[Exception], cause: str, guarded: fedmat.Matrix) -> None:
    with pytest.raises(error, match=f"(?s){cause}.*<script>:2"):
        guarded.session.run(f"a = 1\n{line}", inputs={"X": guarded})


def test_a_scripts_warnings_are_pythons_in_every_run(x: fedmat.Matrix) -> None:
    for _ in range(2):
        with pytest.warns(fedmat.FedmatWarning, match="(?s)collects.*<script>:1"):
            x.session.run("print(sum(X %*% t(X)))", inputs={"X": x})


def test_explain_runs_nothing_and_foresees_refusals(guarded: fedmat.Matrix, pooled: np.ndarray) -> None:
    session, before = guarded.session, guarded.session.stats()
    plan = session.explain("print(sum(t(X) %*% X))\nprint(toString(X))", inputs={"X": guarded})
    assert (plan.refused_lines, plan.collecting_lines) == ([2], [2])
    assert "t(X) %*% X" in str(plan)
    assert plan.dot.startswith("digraph")
    assert session.stats()["bytes_received"] - before["bytes_received"] < pooled.nbytes / 10
    assert float(guarded.sum()) == pytest.approx(pooled.sum())


def test_the_package_installs_the_command(pooled: np.ndarray, tmp_path: Path) -> None:
    scripts = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]["scripts"]
    launcher = f"import pkgutil, sys; sys.exit(pkgutil.resolve_name({scripts['fedmat']!r})())"

    def command(*words: str) -> subprocess.CompletedProcess[str]:
        program = [sys.executable, "-c", launcher]
        return subprocess.run([*program, *words], capture_output=True, text=True, cwd=tmp_path, check=False)

    assert command("id").stdout.strip() == fedmat.Identity.load().id
    assert command("nonsense").returncode == 2
    np.save(tmp_path / "x.npy", pooled)
    (tmp_path / "job.dml").write_text('print(sum(federated(addresses=list("a/x.npy"))))')
    assert float(command("run", "job.dml", "--site", "a=.").stdout) == pytest.approx(pooled.sum())


def test_a_profile_names_the_lines_of_python_and_of_a_script(session, x, tmp_path):
    with session.profile() as profile:
        total = np.tanh(x @ np.ones((4, 3000))).sum()
        session.run("n = sum(X)", inputs={"X": x}, outputs="n")
        float(total)
    dearest = max(profile.lines, key=lambda line: line["site_seconds"])
    assert "test_script.py:" in dearest["place"] and dearest["code"].startswith("total = np.tanh")
    assert "n = sum(X)" in str(profile)
    profile.write_trace(tmp_path / "trace.json")
    assert '"traceEvents"' in (tmp_path / "trace.json").read_text()
    assert not any("contextlib" in line["place"] for line in profile.lines)
    with session.profile(), pytest.raises(fedmat.ArgumentError, match="do not nest"), session.profile():
        pass

"""Failures, warnings, threads, Ctrl-C and the end of a session."""

import ast
import inspect
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fedmat

ENDLESS = "i = 0; while (TRUE) { i = i + 1; if (i == 1) { print('started') } }"


def _this_line() -> int:
    return inspect.stack()[1].lineno


def test_records_are_refused_by_default(guarded: fedmat.Matrix) -> None:
    for collect in [guarded.to_numpy, lambda: np.asarray(guarded), lambda: float(guarded[0, 0])]:
        with pytest.raises(fedmat.RefusedError, match="north") as refusal:
            collect()
        assert refusal.value.site == "north"
    assert pickle.loads(pickle.dumps(refusal.value)).site == "north"


def test_a_late_failure_names_the_line_of_its_operation(guarded: fedmat.Matrix) -> None:
    largest, line = guarded.max(axis=0), _this_line()
    with pytest.raises(fedmat.RefusedError) as refusal:
        (largest + 1).to_numpy()
    assert refusal.value.__notes__ == [f"The operation that failed comes from {__file__}, line {line}."]


def test_each_kind_of_failure_has_its_class(x: fedmat.Matrix, guarded: fedmat.Matrix) -> None:
    with pytest.raises(fedmat.DataError, match="nothing"):
        x.session.federated("north/nothing")
    with pytest.raises(fedmat.SiteError, match="west"):
        x.session.federated("west/x")
    with pytest.raises(fedmat.ArgumentError, match="singular"):
        np.linalg.inv(x.session.matrix(np.zeros((2, 2)))).to_numpy()
    with pytest.raises(fedmat.ArgumentError, match="different sessions"):
        x + guarded
    with pytest.raises(fedmat.LimitError):
        x.session.compute(np.outer(x.session.matrix(np.arange(3e6)), np.arange(3e6)))
    with pytest.raises(fedmat.ArgumentError, match="`private`, `summaries`, `rows`"):
        fedmat.Session(release="all")
    with pytest.raises(fedmat.ArgumentError, match="`auto`, `cpu`, `gpu`"):
        fedmat.Session(device="tpu")


def test_collecting_records_unasked_warns_at_the_callers_line(x: fedmat.Matrix) -> None:
    with pytest.warns(fedmat.FedmatWarning, match="collects") as caught:
        _, line = x @ x.T, _this_line()
    assert [(warning.filename, warning.lineno) for warning in caught] == [(__file__, line)]


def test_closing_ends_the_session_though_matrices_remain(pooled: np.ndarray) -> None:
    analyst = fedmat.Identity.generate()
    with fedmat.Worker({"x": pooled}, allow=analyst.id, limits={"connections": 1}) as worker:
        for _ in range(2):
            with fedmat.Session({"a": worker.site}, identity=analyst, retry_for=10) as session:
                x = session.federated("a/x")
            with pytest.raises(fedmat.ArgumentError, match="closed"):
                x.sum()
            assert repr(x) == "<fedmat.Matrix of a closed session>"


def test_threads_share_a_session(guarded: fedmat.Matrix, pooled: np.ndarray) -> None:
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda shift: float(abs(guarded - shift).sum()), range(100)))
    assert totals == pytest.approx([abs(pooled - shift).sum() for shift in range(100)], rel=1e-12)


@pytest.fixture
def silent_site() -> Iterator[fedmat.Session]:
    """A session with a site that never answers. When it is called, a Python thread presses Ctrl-C."""

    def interrupt() -> None:
        port.recv(2048)
        os.kill(os.getpid(), signal.SIGINT)

    # A shell's background job ignores SIGINT.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with socket.socket(type=socket.SOCK_DGRAM) as port:
        port.bind(("127.0.0.1", 0))
        site = fedmat.Site(f"127.0.0.1:{port.getsockname()[1]}", fedmat.Identity.generate().id)
        threading.Thread(target=interrupt, daemon=True).start()
        with fedmat.Session({"silent": site, "near": {"x": np.ones(20)}}, retry_for=1e6) as session:
            yield session
    signal.signal(signal.SIGINT, earlier)


def test_python_runs_during_a_wait_and_ctrl_c_ends_it(silent_site: fedmat.Session) -> None:
    with pytest.raises(KeyboardInterrupt):
        silent_site.federated("silent/x")
    assert float(silent_site.federated("near/x").sum()) == 20


def test_a_handler_of_the_users_own_is_called(silent_site: fedmat.Session) -> None:
    calls = []
    signal.signal(signal.SIGINT, lambda number, _: calls.append(number))
    with pytest.raises(fedmat.CancelledError):
        silent_site.federated("silent/x")
    assert calls == [signal.SIGINT]


def test_ctrl_c_ends_a_script() -> None:
    code = (
        "import fedmat, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"fedmat.Session().run({ENDLESS!r})"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-uc", code], stdout=pipe, stderr=pipe, text=True) as child:
        try:
            assert child.stdout.readline() == "started\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[1].endswith("KeyboardInterrupt\n")
        finally:
            child.kill()


def test_a_fork_gets_an_error_and_an_unclosed_session_lets_python_exit() -> None:
    code = """
import os, sys, fedmat, numpy
worker = fedmat.Worker({"x": numpy.ones(20)})
x = fedmat.Session({"a": {"x": numpy.ones(20)}}).federated("a/x")
if os.fork():
    os.wait()
print(float(x.sum()))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60, check=True)
    assert done.stdout == "20.0\n"
    assert "does not survive a fork" in done.stderr


def test_a_fork_can_work_in_a_session_of_its_own() -> None:
    code = """
import os, fedmat, pandas
def work():
    with fedmat.Session() as session:
        return session.frame(pandas.DataFrame({"a": ["x", "y", "z"], "b": [1, 2, 3]}))[1:].to_pandas().shape
work()
if os.fork():
    os.wait()
else:
    print(work(), flush=True)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60, check=True)
    assert done.stdout == "(2, 2)\n"


def test_the_stubs_list_the_native_functions() -> None:
    stubs = ast.parse(Path(fedmat.__file__).with_name("_native.pyi").read_text())
    declared = {node.name for node in stubs.body if isinstance(node, ast.FunctionDef)}
    assert declared == {name for name, value in vars(fedmat._native).items() if inspect.isbuiltin(value)}

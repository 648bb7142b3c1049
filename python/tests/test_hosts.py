"""A host's own operations, sources and audit hook, and the forms that data comes and goes in."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from test_worker import TRUSTED, connect

import fedmat

X = np.arange(1.0, 61).reshape(30, 2)


@pytest.fixture
def unraisable(monkeypatch):
    heard = []
    monkeypatch.setattr("sys.unraisablehook", lambda failure: heard.append(str(failure.exc_value)))
    return heard


def test_operations_run_at_the_site_and_their_errors_stay_there(unraisable):
    def fail(x):
        raise KeyError(f"a record holds {x[0, 0]}")

    operations = [
        fedmat.Operation("ratio", lambda x, k: k[0, 0] * x[:, 0] / x[:, 1], "per_record", inputs=2, cols=1),
        fedmat.Operation("cubes", lambda x: (x**3).sum(axis=0), "sum", rows=1),
        fedmat.Operation("turned", lambda x: x.T, "per_record"),
        fedmat.Operation("fail", fail, "sum", rows=1),
    ]
    with fedmat.Worker({"x": X}, **TRUSTED, operations=operations) as worker, connect(worker) as session:
        x = session.federated("site/x")
        assert float(x.call("ratio", 3).sum()) == pytest.approx(3 * (X[:, 0] / X[:, 1]).sum())
        assert x.call("cubes").to_numpy().ravel().tolist() == (X**3).sum(axis=0).tolist()
        with pytest.raises(fedmat.RefusedError):
            x.call("ratio", 3).to_numpy()
        with pytest.raises(fedmat.FedmatError, match="ShapeError"):
            float(x.call("turned").sum())
        with pytest.raises(fedmat.FedmatError, match="KeyError") as failure:
            x.call("fail").to_numpy()
    assert "holds" not in str(failure.value)
    assert "a record holds 1.0" in unraisable[-1]


def test_sources_load_on_demand_and_the_audit_hook_can_stop_a_release(unraisable):
    loads, events = [], []

    def load():
        loads.append(1)
        return pd.DataFrame(X, columns=["a", "b"])

    def hear(event):
        if event["action"] == "release" and events.count("release") == 1:
            raise OSError("the archive is full")
        events.append(event["action"])

    sources = {"t": load, "broken": lambda: 1 / 0}
    with fedmat.Worker(**TRUSTED, sources=sources, on_audit=hear) as worker, connect(worker) as session:
        assert loads == []
        with pytest.raises(fedmat.DataError):
            session.federated("site/broken")
        t = session.federated_frame("site/t")
        assert (float(t["a"].sum()), loads) == (900, [1])
        with pytest.raises(fedmat.FedmatError, match="audit"):
            float(t["b"].sum())
    assert unraisable[:2] == ["division by zero", "the archive is full"]


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_matrices(form):
    cells = form(X * (X % 7 == 0))
    with fedmat.Session({"a": {"x": cells}}, release="rows") as session:
        assert np.array_equal(session.federated("a/x").to_numpy(), cells.toarray())
        assert np.array_equal(session.matrix(cells).to_numpy(), cells.toarray())


def test_any_arrow_stream_goes_in_and_results_come_out():
    table = pa.table({"n": [1.0, None, 3.0], "word": ["x", "y", None]})
    with fedmat.Session({"a": {"t": table.to_reader(max_chunksize=2), "x": X}}, release="rows") as session:
        frame, x = session.federated_frame("a/t"), session.federated("a/x")
        assert frame.to_arrow().to_pydict() == table.to_pydict()
        with pytest.warns(fedmat.FedmatWarning, match="collects 3 records"):
            assert pa.table(frame).to_pydict() == table.to_pydict()
        assert x.to_arrow()["C2"].to_pylist() == X[:, 1].tolist()
        assert np.array_equal(np.from_dlpack(x.T @ x), X.T @ X)


def test_arrow_memory_is_shared_only_on_request():
    for copy, total in [(True, 30), (False, 60)]:
        cells = np.ones(30)
        with fedmat.Worker({"x": pa.table({"a": cells})}, **TRUSTED, copy=copy) as worker, connect(worker) as session:
            cells[:] = 2
            assert float(session.federated("site/x").sum()) == total


@pytest.mark.parametrize(
    "data",
    [
        X.T,
        X.astype(np.float32),
        X.tolist(),
        np.ma.masked_less(X, 2),
        pd.DataFrame(X),
        sparse.csr_array(X),
        pa.table({"n": [1, 2]}),
    ],
)
def test_copy_false_fails_where_it_would_have_to_copy(data):
    with pytest.raises(fedmat.ArgumentError, match="copy=False"):
        fedmat.Worker({"x": data}, copy=False)


def test_the_choice_of_card():
    with pytest.raises(fedmat.ArgumentError, match="no adapter 7"):
        fedmat.Worker(device="gpu", gpu=7)

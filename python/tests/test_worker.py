"""A worker inside Python, and the frames that it serves."""

import gc
import json
import os
import socket
import weakref
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fedmat

ANALYST = fedmat.Identity.generate()
TRUSTED = {"allow": ANALYST.id, "release": "summaries"}


def connect(worker: fedmat.Worker, analyst: fedmat.Identity = ANALYST) -> fedmat.Session:
    return fedmat.Session({"site": worker.site}, identity=analyst)


def patients(rows: int = 40) -> pd.DataFrame:
    number = np.arange(rows)
    return pd.DataFrame(
        {
            "age": 30.0 + number,
            "dose": pd.array([None if at % 4 == 0 else at % 3 for at in number], "Int64"),
            "smoker": number % 2 == 0,
            "ward": pd.Categorical(np.array(["east", "west"])[number // 5 % 2]),
        }
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda cells: cells,
        np.asfortranarray,
        lambda cells: cells.astype(">i4"),
        lambda cells: cells.tolist(),
        pd.DataFrame,
        lambda cells: pd.DataFrame(cells).map(Decimal),
        lambda cells: pa.table(list(cells.T), names=["a", "b", "c"]),
        lambda cells: pa.record_batch(list(cells.T), names=["a", "b", "c"]),
    ],
)
def test_numbers_in_any_form(form: Callable) -> None:
    cells = np.arange(60.0).reshape(20, 3)
    with fedmat.Worker({"x": form(cells)}, allow=ANALYST.id, release="rows") as worker, connect(worker) as session:
        np.testing.assert_array_equal(session.federated("site/x").to_numpy(), cells, strict=True)


@pytest.mark.parametrize("form", [lambda frame: frame, pa.table])
def test_a_frame_keeps_its_text_and_its_missing_values(form: Callable) -> None:
    frame = pd.DataFrame({"n": [1.5, None, 3], "text": ["é", None, " b "], "flag": [True, None, False]})
    with fedmat.Worker({"t": form(frame)}, allow=ANALYST.id, release="rows") as worker, connect(worker) as session:
        expected = pd.DataFrame({"n": [1.5, None, 3], "text": ["é", None, "b"], "flag": [1, None, 0]})
        pd.testing.assert_frame_equal(session.federated_frame("site/t").to_pandas(), expected)


def test_frames_across_sites_under_the_default_settings() -> None:
    first, second = patients(40), patients(60)
    pooled = pd.concat([first, second], ignore_index=True)
    with fedmat.Session({"a": {"t": first}, "b": {"t": pa.table(second.iloc[:, ::-1])}}) as session:
        frame = session.federated_frame(["a/t", "b/t"])
        assert frame.kinds == {"age": "numbers", "dose": "numbers", "smoker": "numbers", "ward": "text"}
        assert repr(frame).startswith("<fedmat.Frame of shape (100, 4), {'age': numbers, ")
        assert frame.levels("ward") == ["east", "west"]
        assert frame.isna().sum(axis=0).to_numpy().tolist() == pooled.isna().sum().tolist()
        assert len(frame.dropna()) == len(pooled.dropna())
        east = frame[frame.has_label("ward", "east")]
        assert float(east["age"].mean()) == pytest.approx(pooled[pooled.ward == "east"].age.mean())
        assert frame[35:45][["ward", "age"]].shape == (10, 2)

        spec = {"dummycode": ["ward"]}
        encoded, meta = frame[["age", "ward"]].transform_encode(spec)
        assert encoded.sum(axis=0).to_numpy().tolist() == [pooled.age.sum(), 50, 50]
        new = session.frame(pd.DataFrame({"age": [20], "ward": ["west"]}))
        assert new.transform_apply(spec, meta).to_numpy().tolist() == [[20, 0, 1]]

        with pytest.raises(fedmat.RefusedError):
            frame.to_pandas()
        with pytest.raises(fedmat.ArgumentError, match="ward"):
            frame.to_matrix()


def test_a_frame_through_a_file(session: fedmat.Session, tmp_path: Path) -> None:
    frame = session.frame(patients())
    frame.write(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(session.read_frame(tmp_path / "t.csv").to_pandas(), frame.to_pandas())


def test_data_that_is_neither_numbers_nor_text_is_an_error() -> None:
    with pytest.raises(fedmat.ArgumentError, match="'stay' holds timedelta64"):
        fedmat.Worker({"t": pd.DataFrame({"stay": pd.to_timedelta([1, 2, 3], "D")})})
    with pytest.raises(fedmat.ShapeError):
        fedmat.Worker({"x": np.ones((2, 2, 2))})
    with pytest.raises(fedmat.ArgumentError, match="memroy"):
        fedmat.Worker(limits={"memroy": "1GiB"})
    with pytest.raises(fedmat.ArgumentError, match="not an id"):
        fedmat.Worker(allow="me")


def test_only_those_admitted_get_in_and_only_to_what_is_granted(tmp_path: Path) -> None:
    grants = [fedmat.Grant(ANALYST.id, "t", "summaries", hide=["age"])]
    log = tmp_path / "audit.jsonl"
    with fedmat.Worker({"t": patients(), "other": np.ones(20)}, grants=grants, audit_log=log) as worker:
        with connect(worker, fedmat.Identity.generate()) as stranger, pytest.raises(fedmat.SiteError):
            stranger.federated("site/t")
        with connect(worker) as session:
            assert session.federated_frame("site/t").columns == ["dose", "smoker", "ward"]
            with pytest.raises(fedmat.DataError):
                session.federated("site/other")
            worker.set_grants([*grants, fedmat.Grant(ANALYST.id, "other", "summaries")])
            assert float(session.federated("site/other").sum()) == 20
        assert worker.metrics()["releases"] == 1
    assert any(ANALYST.id in json.loads(line).values() for line in log.read_text().splitlines())


def test_datasets_are_copies_and_can_be_replaced() -> None:
    cells = np.ones(20)
    with fedmat.Worker({"x": cells}, **TRUSTED) as worker, connect(worker) as session:
        cells[:] = 2
        old = session.federated("site/x")
        worker.set_dataset("x", cells)
        assert [float(x.sum()) for x in (old, session.federated("site/x"))] == [20, 40]
        worker.remove_dataset("x")
        with pytest.raises(fedmat.DataError):
            session.federated("site/x")


def test_without_a_copy_the_array_lives_as_long_as_the_worker() -> None:
    cells = np.ones((20, 1))
    alive = weakref.ref(cells)
    with fedmat.Worker({"x": cells}, **TRUSTED, copy=False) as worker, connect(worker) as session:
        del cells
        gc.collect()
        assert alive() is not None
        assert float(session.federated("site/x").sum()) == 20
    with pytest.raises(fedmat.ArgumentError, match="closed"):
        worker.metrics()
    assert alive() is None


def test_closing_frees_the_port_and_a_lost_site_is_named() -> None:
    with fedmat.Worker({"x": np.ones(20)}, allow=ANALYST.id) as worker, connect(worker) as session:
        x = session.federated("site/x")
        with pytest.raises(fedmat.SiteError, match="cannot listen"):
            fedmat.Worker(listen=worker.address)
        worker.close(drain=False)
        with pytest.raises(fedmat.SiteError) as lost:
            float(x.sum())
        assert lost.value.site == "site"
        fedmat.Worker(listen=worker.address).close()


def test_a_worker_that_dials_in_and_keeps_a_result(tmp_path: Path) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    key, data = fedmat.Identity.generate(), tmp_path / "data"
    data.mkdir()
    np.save(data / "x.npy", np.ones((20, 1)))
    with (
        fedmat.Worker(data=data, output=tmp_path / "output", **TRUSTED, join=address, identity=key),
        fedmat.Session({"a": fedmat.Site(None, key.id)}, identity=ANALYST, listen=address, wait_for=60) as session,
    ):
        saved = (session.federated("a/x.npy") * 3).save_at_sites("tripled")
        assert float(session.federated(saved).sum()) == 60


@pytest.mark.parametrize(("precision", "least", "most"), [("f64", 0, 1e-14), ("f32", 1e-10, 1e-5)])
def test_kernels_on_a_gpu(precision: str, least: float, most: float, pooled: np.ndarray) -> None:
    try:
        worker = fedmat.Worker({"x": pooled}, **TRUSTED, device="gpu", precision=precision)
    except fedmat.ArgumentError as error:
        if "CI" in os.environ or "no GPU can be used" not in str(error):
            raise
        pytest.skip(f"THE GPU IS NOT TESTED: {error}")
    with worker:
        with connect(worker) as session:
            x = session.federated("site/x")
            error = np.linalg.norm((x.T @ x).to_numpy() - pooled.T @ pooled) / np.linalg.norm(pooled.T @ pooled)
        assert least <= error <= most
        assert worker.metrics()["gpu_kernels"] > 0

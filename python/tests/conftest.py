"""Data and sessions that the tests share."""

from collections.abc import Iterator

import numpy as np
import pytest

import fedmat


@pytest.fixture(autouse=True, scope="session")
def _own_home(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDMAT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def pooled() -> np.ndarray:
    """The records of both sites."""
    cells = np.random.default_rng(1).normal(size=(70, 4))
    cells.flags.writeable = False
    return cells


def _session(pooled: np.ndarray, **settings: str) -> fedmat.Session:
    return fedmat.Session({"north": {"x": pooled[:45]}, "south": {"x": pooled[45:]}}, device="cpu", **settings)


@pytest.fixture(scope="module")
def session(pooled: np.ndarray) -> Iterator[fedmat.Session]:
    """Its sites release anything."""
    with _session(pooled, release="rows") as session:
        yield session


@pytest.fixture
def x(session: fedmat.Session) -> fedmat.Matrix:
    return session.federated(["north/x", "south/x"])


@pytest.fixture
def guarded(pooled: np.ndarray) -> Iterator[fedmat.Matrix]:
    """The same matrix under the default settings."""
    with _session(pooled) as session:
        yield session.federated(["north/x", "south/x"])

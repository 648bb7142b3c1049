"""NumPy's functions that count, pick and factorise do so without collecting records."""

import numpy as np
import pytest

import fedmat

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(2)
CELLS = RNG.normal(size=(20_000, 5))
CODES = RNG.integers(0, 9, 20_000) * 2.0


@pytest.fixture(params=["rows"])
def both(request):
    sites = {"a": {"x": CELLS[:9000], "k": CODES[:9000]}, "b": {"x": CELLS[9000:], "k": CODES[9000:]}}
    with fedmat.Session(sites, release=request.param, device="cpu") as session:
        yield session.federated(["a/x", "b/x"]), session.federated(["a/k", "b/k"]).ravel()
        assert session.stats()["bytes_received"] < CODES.nbytes / 2


def check(ours, theirs):
    for a, b in zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else [(ours, theirs)]:
        a = a.to_numpy() if isinstance(a, fedmat.Matrix) else a
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("both", ["summaries", "rows"], indirect=True)
def test_counts_and_least_squares(both):
    x, k = both
    for job in [
        lambda x, k: np.histogram(x, 7, (-2, 2)),
        lambda x, k: np.histogram(k, [0, 2, 4, 16], weights=x[:, 0] ** 2, density=True),
        lambda x, k: np.histogram(k, [-np.inf, 3, np.inf]),
        lambda x, k: np.unique(k, return_counts=True),
        lambda x, k: np.bincount(k.astype(int), minlength=20),
        lambda x, k: np.bincount(k.astype(int), x[:, 1]),
        lambda x, k: np.linalg.lstsq(x, k),
        lambda x, k: np.linalg.lstsq(x[:, [0, 1, 0]], x[:, 3:]),
        lambda x, k: np.linalg.svd(x, compute_uv=False),
    ]:
        check(job(x, k), job(CELLS, CODES))


def test_values_by_position_and_rank(both):
    ascending = np.arange(0, 20_000, 3)
    for job in [
        lambda x, k: np.histogram(x[:, 2]),
        lambda x, k: np.unique(np.where(k > 14, np.nan, k / 3), return_counts=True),
        lambda x, k: np.unique(k, return_inverse=True)[1] @ x,
        lambda x, k: np.take(x, ascending, axis=0).sum(axis=0),
        lambda x, k: np.take(x, [4, 0], axis=1).sum(axis=0),
        lambda x, k: np.take(x, [7, -1]),
        lambda x, k: np.take(x, -3, axis=0),
        lambda x, k: np.take(k, 3),
        lambda x, k: np.roll(x, 5, axis=0)[:9],
        lambda x, k: np.roll(x, -2, axis=1)[:3],
        lambda x, k: np.roll(k, 3)[:5],
        lambda x, k: np.median(x, axis=0),
    ]:
        check(job(*both), job(CELLS, CODES))
    with pytest.raises(fedmat.ArgumentError, match="whole numbers"):
        np.bincount(both[1] / 3)


@pytest.mark.parametrize("mix", [np.eye(5), np.vander(np.linspace(1, 1.02, 5)), np.eye(5)[:, [0, 1, 0, 2, 1]]])
def test_factors_are_orthonormal_and_give_the_matrix_back(both, mix):
    x = both[0] @ mix
    (q, r), (u, s, vh) = np.linalg.qr(x), np.linalg.svd(x, full_matrices=False)
    assert q.pieces == u.pieces == x.pieces
    check(np.tril(r.to_numpy(), -1), np.zeros((5, 5)))
    check(s, np.linalg.svd(CELLS @ mix, compute_uv=False))
    for basis, product in [(q, q @ r), (u, u * s @ vh)]:
        check(basis.T @ basis, np.eye(5))
        assert float(abs(product - x).max()) < 1e-12


@pytest.mark.parametrize("scales", [1e-170, 1e160, [1e-200, 1, 1e200, 1e-130, 1e100]], ids=str)
def test_columns_whose_squares_overflow_or_vanish_are_factorised(both, scales):
    r = np.linalg.qr(both[0] * np.array(scales), "r").to_numpy()
    check(r / scales, np.linalg.cholesky(CELLS.T @ CELLS).T)

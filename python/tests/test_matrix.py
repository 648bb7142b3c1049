"""The same code gives the same on a federated matrix as on a NumPy array."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedmat
from fedmat import _numpy

pytestmark = pytest.mark.filterwarnings("ignore::fedmat.FedmatWarning", "ignore::RuntimeWarning")

NAMES = {
    "np": np,
    "v": np.array([1.5, -2.0, 0.25, 3.0]),
    "w": np.linspace(-1, 1, 70),
    "m": np.arange(12.0).reshape(4, 3),
    "shuffled": np.random.default_rng(2).integers(-70, 70, 3000),
}

EXPRESSIONS = """
x + 1; 2 - x; x * v; v / x; x ** 2; 2 ** x; -x; +x; abs(x); x - x[:, :1]; x[:, 0] * w; x.T * w; x[:, :1] + v
x[:, 0] - x[:, :1]; np.float32(2) * x; x + [1, 2, 3, 4]; x + True; x % 0.7; x % -0.7; 3 % x; x // 0.3; v // x; x // 0
x > 0; 0 >= x; x == x[3]; x != v; (x > 0) & (x < 1); (x > 0) | (v > 1); (v > 1) ^ (x > 0); ~(x > 0); (x > 0) * x
x @ v; x @ m; w @ x; x.T @ x; x @ x.T; x.T @ w; x[:, 0] @ x[:, 1]; m.T @ x.T; x.T @ (x @ v); v @ x.T; x[0] @ m
x.transpose(1, 0); x.transpose((0, 1)); (x * 0 + 1) ** np.nan; 1 ** (x * np.nan); np.linalg.eigh(x.T @ x).eigenvalues
np.median(np.where(x[:2, 0] == x[0, 0], -np.inf, 1)); (x * 1e200).var()
x.T; x[:, 0].T; x.sum().T; x.reshape(35, 8); x.reshape((-1, 2)); x.ravel(); x[0].reshape(1, 4); x.T.ravel()
x.sum(); x.sum(0); x.sum(axis=1); x.sum(-1); x.sum((0, 1)); x.sum(0, keepdims=True); x.sum(keepdims=True); x.T.sum(0)
x[:, 1].sum(0); x[:, 1].sum(keepdims=True); x.prod(1); x.min(0); x.max(); x.mean(); x.mean(0); x - x.mean(0)
x.var(); x.var(0); x.var(1, ddof=1); x.std(0, ddof=2); x[:1].var(0); x[:1].var(0, ddof=1); x[:0].sum(0); x[:0].var()
(x > 2).any(0); (x > -2).all(1); (x > 0).mean(0); x.argmax(1); x.argmin(0); x.argmax(); x.round().argmax(1)
np.log(x).argmin(1); x[:, 0].argmax(); x.argmax(1, keepdims=True); x[x[:, 0].argmax()]
x.cumsum(0); x.cumsum(axis=1); x.cumsum(); x[:, 2].cumsum(); x.cumprod(0); x.T.cumsum(-1)
np.maximum.accumulate(x); np.minimum.accumulate(x, axis=1); np.add.reduce(x); np.multiply.reduce(x, axis=1)
x.round(); ((x * 4).round() / 2).round(); x.round(2); (x * 100).round(-1); (x * 2.0 ** 53).round(); x.clip(-1, v)
x.clip(max=0); (x > 0).astype(float); x.round().astype(bool)
x[3]; x[-1]; x[50, 2]; x[:, -1]; x[40:50]; x[40:50, 1:3]; x[-30:, :-1]; x[60:900]; x[9:3]; x[...]; x[..., 1]
x[::-1]; x[50:10:-1, 2]; x[::3]; x[:, ::-2]; x[:, [3, 0, 1]]; x[[50, -1, 2, 3]]; x[[]]; x[shuffled]; x[5, [1, 2]]
x[x[:, 0] > 0]; x[w > 0, 1:]; x[:, v > 0]; x[x > 1]; x[:, 0][x[:, 1] > 0]; x[x[:, 0] > 9]; x[:, x.mean(0) > 0]
x[:, 0][:, None]; x[:, 0][None]; x[None, 2]; x[:, 1][44:47]; x[np.int64(2)]; x.sum()[None]; x.T[1:3, 40:50]
np.sum(x, axis=0); np.mean(x); np.std(x, 0, ddof=1); np.cumsum(x, axis=0); np.amax(x, 1); np.clip(x, 0, 1)
np.nansum(np.log(x), 0); np.nanmean(np.log(x), axis=0); np.where(x > 0, x, 0); np.where(v > 0, 1, x)
np.hstack([x, x[:, :1]]); np.vstack([x, v]); np.concatenate([x[:, 0], w]); np.column_stack([np.ones(70), x])
np.hstack([x.sum(), x.mean(0)]); np.concatenate([x > 0, x > 1], axis=1); np.dot(x, v); np.dot(2, x); np.outer(v, x[0])
np.diag(x[0]); np.diag(x); np.trace(x.T @ x); np.tril(x); np.triu(x); np.transpose(x); np.reshape(x, (2, -1))
np.ones_like(x / 0); np.zeros_like(x > 0); np.linalg.norm(x); np.linalg.norm(x, axis=1); np.linalg.inv(x.T @ x)
np.linalg.solve(x.T @ x, x.T @ w); np.linalg.solve(x.T @ x, m); np.linalg.cholesky(x.T @ x)
np.linalg.eigh(x.T @ x)[0]; abs(np.linalg.eigh(x.T @ x)[1]); sum(x[:3])
(x > 0).sum(); (x > 0).sum(0); (x > 0).cumsum(0); (x > 0).max(0); (x > 0) + (x > 1); (x > 0) * (x < 1); (x > 0) + 1
(x > 0).T @ (x < 0); (x > 0).argmin(1); x.argmax() // 4; x.argmax(1) % 3; x.argmax(1) // 0
-x.argmax(1); x.argmax(1) / 2
(x * 3).astype(int); (x > 0).sum(1).round(); np.where(x > 0, 1, 0); np.count_nonzero(x > 0, axis=0); divmod(x, v)[0]
x.flatten(); x[:, :1].squeeze(); x.transpose(); x.dot(v); np.expand_dims(x[0], 1); np.stack([x[:, 0], w], axis=1)
np.stack([x[0], v]); np.stack([x.sum(), x.mean()]); np.concatenate([x, m], axis=None); np.flip(x); np.flip(x, 1)
np.nanvar(np.log(x), 0); np.nanstd(np.log(x), 1, ddof=1); np.nanmax(np.log(x), 1); np.nanmin(np.log(x)); np.ptp(x, 0)
np.nan_to_num(np.log(x)); np.nan_to_num(x / 0, posinf=9); np.isclose(x, x.round(5)); np.full_like(x, 2.5)
np.average(x, 0, abs(w)); np.average(x, axis=1, weights=v); np.average(x, weights=abs(x))
np.average(x[:, 0], weights=w + 2)
np.median(x); np.median(x, 0); np.median(x[1:, 0]); np.quantile(x, [0, 0.3, 1], axis=0); np.percentile(x[:, 1], [5, 95])
np.median(np.log(x + [0, 9, 9, 0]), axis=0); np.diff(x); np.diff(x, 2, axis=0); np.diff(x[:, 0] > 0)
np.cov(x, rowvar=False); np.cov(x.T, ddof=0); np.cov(x[:, 0]); np.cov(x[:, 0], w)
np.corrcoef(x.T); np.corrcoef(x[:, 0], w)
np.linalg.norm(x, 1, axis=0); np.linalg.norm(x[0], np.inf); np.linalg.norm(x, 'fro'); np.clip(x, a_min=0, a_max=None)
np.linalg.eigh(x[:4])[0]; np.linalg.cholesky(np.tril(x.T @ x)); np.sum(x, axis=0, dtype=None, out=None); np.around(x, 1)
np.floor(np.log10(10.0 ** (x * 5).round().clip(0))); np.log1p(x * 1e-20) * 1e20; np.expm1(x * 1e-9) * 1e9
x[::-3]; x[-1:-60:-7, ::-1]; x[5:-5:4, -3::2]; x[-900:2]; x[:, 0][::-2]; x[np.sort(shuffled % 70)]; x[:, shuffled % 4]
x[x.argmax(0)]; x[:0].T @ x[:0]; x[:0].cumsum(0); x[:, :0].sum(1); x[:0].mean(0); x[:0].any(); x.sum(1, keepdims=True).T
"""

STATEMENTS = """
x[0] = 1; x[:, 1] = w; x[40:50, 1:3] = v[:2]; x[44:46] = x[:2]; x[50, 2] = 7; x[:, 0] += x[:, 1]; x[x < 0] = 0
x[3] = v; x[:, :2] = w[:, None]; x[...] = v; x[5:5] = 1; x[2] = v[None]; x[:4, 0] = v; x[:4] = v; x *= 2; x -= v
x[::2] = 0; x[x[:, 0] > 0] = v; x[x[:, 0] > 0, 1] = 5; x[:, [0, 2]] = w[:, None]; x[[3, -1], 1:3] = 7; x[w > 0] = 1
x[:, v > 0] = np.nan; x[-1, ::-2] = 0; x[np.isnan(np.log(x))] = 0; np.multiply(x, 2, out=x)
x[::2] = x[1::2]; x[::-1] = w[:, None]; x[:, [3, 0]] -= x[:, [3, 0]].mean(0); x[:, v > 0] *= 2; x[::30, ::-1] = v
"""


def _listed(table: str) -> list[str]:
    return [code.strip() for line in table.strip().splitlines() for code in line.split(";")]


def assert_same(matrix: fedmat.Matrix, expected: np.ndarray) -> None:
    assert isinstance(matrix, fedmat.Matrix)
    assert (matrix.shape, matrix.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(matrix.to_numpy(), expected, rtol=1e-12, atol=1e-13, strict=True)


@pytest.mark.parametrize("code", _listed(EXPRESSIONS))
def test_expression(code: str, x: fedmat.Matrix, pooled: np.ndarray) -> None:
    expected = eval(code, NAMES | {"x": pooled})
    assert_same(eval(code, NAMES | {"x": x}), expected)
    assert_same(eval(code, NAMES | {"x": x.session.matrix(pooled)}), expected)


@pytest.mark.parametrize("code", _listed(STATEMENTS))
def test_assignment(code: str, x: fedmat.Matrix, pooled: np.ndarray) -> None:
    earlier, expected = x.copy(), pooled.copy()
    exec(code, NAMES | {"x": expected})
    exec(code, NAMES | {"x": x})
    assert_same(x, expected)
    assert_same(earlier, pooled)


@pytest.mark.parametrize("ufunc", _numpy.UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc(ufunc: np.ufunc, session: fedmat.Session) -> None:
    values = np.array([-np.inf, -7.5, -2.5, -1, -0.1, 0, 0.1, 0.5, 1.5, 2, 7, np.inf, np.nan])
    operands = [values] if ufunc.nin == 1 else [values[:, None], values[None]]
    if ufunc.__name__.startswith(("bitwise", "invert")):
        operands = [operand > 0 for operand in operands]
    assert_same(ufunc(*map(session.matrix, operands)), ufunc(*operands))


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("x + w", fedmat.ShapeError),
        ("x @ w", fedmat.ShapeError),
        ("x @ 2", fedmat.ShapeError),
        ("bool(x > 0)", fedmat.ShapeError),
        ("x[:, 0, None, None]", fedmat.ShapeError),
        ("x[:, 0] = v", fedmat.ShapeError),
        ("x[0] = np.ones((4, 1))", fedmat.ShapeError),
        ("x += np.ones((2, 70, 4))", fedmat.ShapeError),
        ("np.linalg.solve(x, w)", fedmat.ShapeError),
        ("x[:0].max()", fedmat.ArgumentError),
        ("x.sum(axis=2)", np.exceptions.AxisError),
        ("x[70]", IndexError),
        ("x[[0, -71]]", IndexError),
        ("x[0, 0, 0]", IndexError),
        ("x[1.0]", IndexError),
        ("x[x[:, 0]]", IndexError),
        ("x[v > 0]", IndexError),
        ("x[[0, 1], [0, 1]]", IndexError),
        ("x[x[:, 0] > 0] *= 2", IndexError),
        ("x[:, [0, 1]] = v", fedmat.ShapeError),
        ("x[x[0] > 0] = 1", IndexError),
        ("x[0][1] = 5", fedmat.ArgumentError),
        ("x.T[0] = 5", fedmat.ArgumentError),
        ("np.fill_diagonal(x.T @ x, 0)", ValueError),
        ("np.add.at(x.sum(0), [0], 1)", TypeError),
        ("np.quantile(x, 50)", ValueError),
        ("(x > 0) - (x > 1)", TypeError),
        ("-(x > 0)", TypeError),
        ("range(x.sum())", TypeError),
        ("np.tril(x, 1)", TypeError),
        ("x & x", TypeError),
        ("x + 'a'", TypeError),
        ("x * 1j", TypeError),
        ("x + None", TypeError),
        ("np.sort(x)", TypeError),
        ("np.arctan2(x, x)", TypeError),
        ("np.exp(x, where=v > 0)", TypeError),
    ],
)
def test_mistake(code: str, error: type[Exception], x: fedmat.Matrix) -> None:
    with pytest.raises(error):
        exec(code, NAMES | {"x": x})


@pytest.mark.parametrize(
    "code",
    _listed("""
    np.linalg.det(x.T @ x); np.argsort(x.var(0)); np.linalg.svd(x.T @ x)[1]
    np.arctan2(x.sum(0), v); np.tril(x.T @ x, -1)
    np.allclose(x.mean(0), 0); np.linalg.norm(x.T @ x, 2); np.sum(x.mean(0), dtype=np.float32)
    np.where(x.sum(0) > 0)[0]
    np.block([[x.T @ x, m]]); 'abcd'[x.sum(0).argmax()]; round(x.sum(), 3); round(x.sum()); x.mean(0).tolist()
    list(range((x.sum(0) > 0).sum())); 7 in x; np.array([x.sum(), x.mean()]); pd.Series(x.mean(0)).to_numpy()
    pd.DataFrame(x.T @ x).to_numpy(); max(x.sum(0)).item(); sorted(map(float, x.sum(0))); np.size(x, 1)
    """),
)
def test_summaries_serve_wherever_arrays_and_numbers_do(code: str, guarded: fedmat.Matrix, pooled: np.ndarray) -> None:
    got, expected = (np.asarray(eval(code, NAMES | {"x": x, "pd": pd})) for x in (guarded, pooled))
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert (
        got.tolist() == expected.tolist() if got.dtype.kind == "U" else np.allclose(got, expected, rtol=1e-11, atol=0)
    )


@pytest.mark.parametrize(
    "code",
    _listed("""
    x.std(0); x[:, [3, 0]].mean(0); x[:, ::-1].sum(0); x[:, ::2].sum(0); x[x[:, 0] > -0.5].mean(0)
    x[:, 1].var(); x.max(1).sum()
    (x.argmax(1) == 0).mean(); np.nanmean(np.log(x), 0); np.nanstd(np.log(x), 0); np.corrcoef(x.T); x.round(1).sum(0)
    np.average(x, 0, abs(x[:, 0])); np.column_stack([np.ones(70), x]).T @ x[:, 0]; (x % 1).sum()
    np.linalg.norm(x, axis=0)
    x.cumsum(1).sum(0); np.diff(x).mean(0); (x[:, 0][:, None] * x).sum(0); np.stack([x[:, 0], x[:, 1]], 1).sum(0)
    x[:, 0] @ x[:, 1]; x.T.mean(1); np.ones_like(x).sum(0); np.cov(x[:, 0], x[:, 1]); np.median(x.mean(0))
    """),
)
def test_summaries_need_no_more_than_the_default_release(code: str, guarded: fedmat.Matrix, pooled: np.ndarray) -> None:
    assert_same(eval(code, NAMES | {"x": guarded}), np.asarray(eval(code, NAMES | {"x": pooled})))


def test_a_long_selection_in_steps_stays_at_the_sites() -> None:
    cells = np.arange(6000.0).reshape(-1, 2)
    with fedmat.Session({"a": {"x": cells[:1001]}, "b": {"x": cells[1001:]}}, release="rows") as session:
        x = session.federated(["a/x", "b/x"])
        assert [piece.site for piece in x[::-3].pieces] == ["b", "a"]
        assert_same(x[::-3], cells[::-3])


def test_evenly_spaced_positions_are_not_sent() -> None:
    cells = np.arange(600_000.0).reshape(-1, 2)
    with fedmat.Session({"a": {"x": cells[:150_001]}, "b": {"x": cells[150_001:]}}, release="rows") as session:
        x = session.federated(["a/x", "b/x"])
        for key in slice(5, -7, 2), slice(None, None, -3), np.arange(3, 300_000, 5), slice(200_000, None, 2):
            before = session.stats()["bytes_sent"]
            assert_same(x[key], cells[key])
            assert session.stats()["bytes_sent"] - before < 2000
        nearly = np.r_[0:3000:2, 2999]
        assert_same(x[nearly], cells[nearly])
        with pytest.raises(IndexError):
            x[np.arange(0, 300_001, 2)]


def test_building_and_showing_an_expression_fetches_nothing(x: fedmat.Matrix) -> None:
    before = x.session.stats()
    z = ((x - x.mean(axis=0)) / x.std(axis=0))[40:]
    assert (
        repr(z)
        == str(z)
        == ("<fedmat.Matrix of shape (30, 4), float64\n  [0:5, 0:4] at north\n  [5:30, 0:4] at south>")
    )
    assert repr(z.sum()) == "<fedmat.Matrix of shape (), float64>"
    assert x.session.stats() == before


def test_summaries_print_and_convert_as_numbers(guarded: fedmat.Matrix, pooled: np.ndarray) -> None:
    assert str(guarded.mean(axis=0).round(3)) == str(pooled.mean(axis=0).round(3))
    assert f"{guarded.sum():.6f}" == f"{pooled.sum():.6f}"
    assert int((guarded > 0).sum()) == (pooled > 0).sum()
    assert (guarded.var() > 0).item() is True


def test_many_small_results_share_a_round_trip(guarded: fedmat.Matrix, pooled: np.ndarray) -> None:
    before = guarded.session.stats()["round_trips"]
    total = sum(abs(guarded - shift).sum() for shift in range(20))
    assert float(total) == pytest.approx(sum(abs(pooled - shift).sum() for shift in range(20)), rel=1e-12)
    assert guarded.session.stats()["round_trips"] == before + 1


def test_a_later_change_to_an_array_does_not_reach_a_lazy_result(x: fedmat.Matrix, pooled: np.ndarray) -> None:
    weights = np.ones(4)
    product = x @ weights
    weights[:] = 0
    assert_same(product, pooled.sum(axis=1))


def test_a_reduction_stands_for_a_number_that_does_not_change(x: fedmat.Matrix, pooled: np.ndarray) -> None:
    first = total = x.sum()
    total += 1
    assert_same(first, pooled.sum())


def test_numpy_and_pandas_objects_as_operands(x: fedmat.Matrix, pooled: np.ndarray) -> None:
    totals = np.zeros(4)
    totals += x.sum(axis=0)
    np.testing.assert_allclose(totals, pooled.sum(axis=0))
    assert_same(pd.Series([1, 2, 3, 4]) * x, pooled * [1, 2, 3, 4])
    assert_same(pd.DataFrame(pooled) - x, pooled * 0)
    assert_same(x * np.ma.array([1, 1, 1, 1], mask=[0, 1, 0, 0]), pooled * [1, np.nan, 1, 1])


def test_a_split_by_columns(pooled: np.ndarray) -> None:
    with fedmat.Session({"a": {"x": pooled[:, :1]}, "b": {"x": pooled[:, 1:]}}, release="rows") as session:
        x = session.federated(["a/x", "b/x"], ranges=[(range(70), range(1)), (range(70), range(1, 4))])
        assert x.pieces == [("a", range(70), range(1)), ("b", range(70), range(1, 4))]
        assert_same(x.T @ x, pooled.T @ pooled)


def test_files(x: fedmat.Matrix, pooled: np.ndarray, tmp_path: Path) -> None:
    x.write(tmp_path / "x.csv", sep=";")
    assert_same(x.session.matrix(np.loadtxt(tmp_path / "x.csv", delimiter=";")), pooled)
    (tmp_path / "y.txt").write_text("1|?\n3|4\n")
    with fedmat.Session({"folder": tmp_path}, release="rows") as session:
        assert_same(session.federated("folder/x.csv"), pooled)
        read = session.read(tmp_path / "y.txt", format="csv", sep="|", header=False, na_values=["?"])
        assert_same(read, np.array([[1, np.nan], [3, 4]]))
        with pytest.raises(fedmat.ArgumentError, match="`delimiter` is not a setting"):
            session.read(tmp_path / "x.csv", delimiter=";")


def test_whole_numbers_that_float64_cannot_keep_apart_are_text(session: fedmat.Session) -> None:
    import pyarrow as pa

    for table in [pd.DataFrame({"id": [2**53, 2**53 + 1]}), pa.table({"id": [2**53, 2**53 + 1, None]})]:
        assert list(session.frame(table).to_pandas()["id"][:2]) == ["9007199254740992", "9007199254740993"]


def test_an_implicit_collection_warns(x: fedmat.Matrix, pooled: np.ndarray) -> None:
    with pytest.warns(fedmat.FedmatWarning, match="collects"):
        np.testing.assert_array_equal(np.asarray(x), pooled)

"""The library through Python, under the default settings, against closed forms in NumPy."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fedmat
from fedmat import algorithms

ROWS, CUT = 400, 250


def _study() -> pd.DataFrame:
    rng = np.random.default_rng(3)
    study = pd.DataFrame(rng.normal(size=(ROWS, 3)) * [1, 2, 3] + [0, 5, -1], columns=["a", "b", "c"])
    study["y"] = 2 + study.a - 0.5 * study.b + rng.normal(size=ROWS)
    study["ill"] = rng.random(ROWS) < 1 / (1 + np.exp(-study.a))
    study["ward"] = rng.choice(["east", "west"], ROWS)
    study["time"] = rng.exponential(np.exp(-0.5 * study.a))
    return study


STUDY = _study()
X, Y = STUDY[["a", "b", "c"]].to_numpy(), STUDY.y.to_numpy()
DESIGN = np.column_stack([X, np.ones(ROWS)])


@pytest.fixture(scope="module")
def study() -> Iterator[fedmat.Frame]:
    with fedmat.Session({"north": {"t": STUDY[:CUT]}, "south": {"t": STUDY[CUT:]}}, device="cpu") as session:
        yield session.federated_frame(["north/t", "south/t"])


@pytest.fixture
def x(study: fedmat.Frame) -> fedmat.Matrix:
    return study[["a", "b", "c"]].to_matrix()


def logistic(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The estimates for `ill` and their standard errors, by Newton's method."""
    b = np.zeros(design.shape[1])
    for _ in range(20):
        p = 1 / (1 + np.exp(-design @ b))
        covariance = np.linalg.inv(design.T @ (design * (p * (1 - p))[:, None]))
        b += covariance @ design.T @ (STUDY.ill.to_numpy() - p)
    return b, np.sqrt(np.diag(covariance))


@pytest.mark.parametrize("fit", [algorithms.lm, algorithms.lmDS, algorithms.lmCG, algorithms.glm])
def test_regression_gives_vectors(fit: type, x: fedmat.Matrix, study: fedmat.Frame) -> None:
    expected, (squares,), *_ = np.linalg.lstsq(DESIGN, Y)
    b = fit(x, study["y"], icpt=1)
    assert_allclose(b.to_numpy(), expected, atol=1e-6, strict=True)
    for predict in [algorithms.lmPredict, algorithms.glmPredict]:
        residuals = study["y"] - predict(x, b.to_numpy())
        assert (residuals.shape, residuals.is_federated) == ((ROWS,), True)
        assert float(residuals @ residuals) == pytest.approx(squares)


def test_a_formula_gives_a_pandas_table(study: fedmat.Frame) -> None:
    table = study.fit("ill ~ a + ward", "binomial", level=0.9)
    estimates, errors = logistic(np.column_stack([np.ones(ROWS), STUDY.a, STUDY.ward == "west"]))
    assert list(table.coefficients.index) == ["(Intercept)", "a", "wardwest"]
    assert_allclose(table.coefficients[["estimate", "std_error"]].T, [estimates, errors], rtol=1e-8)
    assert_allclose(table.coefficients.upper, estimates + 1.6448536269514722 * errors, rtol=1e-8)
    assert (table.used, table.dropped, table.converged, table.statistic) == (ROWS, 0, True, "z")
    assert table.aic == pytest.approx(table.deviance + 6)
    assert "Pr(>|z|)" in repr(table)


def test_tables_from_matrices_equal_those_from_formulas(x: fedmat.Matrix, study: fedmat.Frame) -> None:
    pairs = [
        (algorithms.glmTable(x, study["ill"], family="binomial", names="abc"), ("ill ~ a + b + c", "binomial")),
        (algorithms.coxTable(x, study["time"], study["ill"], names="abc"), ("Surv(time, ill) ~ a + b + c",)),
    ]
    for table, model in pairs:
        pd.testing.assert_frame_equal(table.coefficients, study.fit(*model).coefficients, rtol=1e-9)
    assert pairs[1][0].events == STUDY.ill.sum()
    assert x.to_frame(["p", "q", "r"]).fit("p ~ q").coefficients.estimate["q"] == pytest.approx(
        np.polyfit(X[:, 1], X[:, 0], 1)[0]
    )


def test_describe(x: fedmat.Matrix, study: fedmat.Frame) -> None:
    table, expected = study.describe(), STUDY[["a", "b", "c"]].describe().T
    assert list(table.columns) == ["count", "missing", "mean", "std", "~25%", "~50%", "~75%"]
    assert table.loc["ward", "count"] == ROWS
    assert_allclose(table.loc["a":"c", ["mean", "std"]], expected[["mean", "std"]], rtol=1e-12)
    pd.testing.assert_frame_equal(algorithms.columnSummary(x, ["a", "b", "c"]), table.loc["a":"c"])
    for medians in [table.loc["a":"c", "~50%"].to_numpy(), algorithms.approxQuantile(x, 0.5).to_numpy()]:
        assert_allclose((medians > X).mean(axis=0), np.full(3, 0.5), atol=10 / ROWS, strict=True)
    assert list(study.session.frame(STUDY).describe().columns[4:]) == ["25%", "50%", "75%"]


def test_classifiers(x: fedmat.Matrix, study: fedmat.Frame) -> None:
    ill, expected = study["ill"], logistic(DESIGN)[0]
    b = algorithms.multiLogReg(x, ill, icpt=1, reg=0, tol=1e-10)
    assert_allclose(b.to_numpy(), expected, atol=1e-5, strict=True)
    _, labels, accuracy = algorithms.multiLogRegPredict(x, b, ill)
    assert accuracy == pytest.approx(100 * np.mean((DESIGN @ expected > 0) == STUDY.ill))
    assert int((labels == 1).sum()) == (DESIGN @ expected > 0).sum()

    w = algorithms.l2svm(x, ill, intercept=True)
    assert int(algorithms.l2svmPredict(x, w)[1].sum()) == (DESIGN @ w.to_numpy() > 0).sum()
    both = algorithms.msvm(x, ill + 1, intercept=True)
    assert_allclose(both.to_numpy(), np.outer(w.to_numpy(), [-1, 1]), atol=1e-3)
    assert int((algorithms.msvmPredict(x, both)[1] == 2).sum()) == (DESIGN @ both.to_numpy()[:, 1] > 0).sum()


def test_kmeans(x: fedmat.Matrix) -> None:
    centres, labels = algorithms.kmeans(x, 2, seed=1, eps=0.0)
    nearest = ((X[:, None] - centres.to_numpy()) ** 2).sum(axis=2).argmin(axis=1)
    assert_allclose(centres.to_numpy(), [X[nearest == cluster].mean(axis=0) for cluster in range(2)], rtol=1e-9)
    for found in [labels, algorithms.kmeansPredict(x, centres)]:
        assert (found.shape, int((found == 2).sum())) == ((ROWS,), nearest.sum())


def test_preparation(x: fedmat.Matrix, study: fedmat.Frame) -> None:
    assert_allclose(algorithms.cor(x).to_numpy(), np.corrcoef(X.T), atol=1e-13)
    scaled, centring, factor = algorithms.scale(x)
    assert_allclose([centring.to_numpy(), factor.to_numpy()], [X.mean(axis=0), X.std(axis=0, ddof=1)], strict=True)
    assert float(abs(algorithms.scaleApply(x, centring, None) / factor - scaled).sum()) < 1e-10

    scores, *model = algorithms.pca(x, 3, scale=False)
    assert_allclose(scores.var(axis=0, ddof=1).to_numpy(), np.linalg.eigvalsh(np.cov(X.T))[::-1])
    assert_allclose(algorithms.pcaInverse(algorithms.pcaTransform(x, *model), *model).std(0).to_numpy(), X.std(0))

    x_train, x_test, y_train, y_test = algorithms.split(x, study["y"], cont=False, seed=1)
    assert (y_train.shape, y_test.shape) == ((len(x_train),), (ROWS - len(x_train),))
    assert_allclose((y_train @ x_train + y_test @ x_test).to_numpy(), Y @ X)


def test_trouble_is_a_warning_or_an_argument_error(x: fedmat.Matrix, study: fedmat.Frame) -> None:
    with pytest.warns(fedmat.FedmatWarning, match="collinear") as caught:
        table = algorithms.glmTable(np.column_stack([x, x[:, 0] * 2]), study["y"])
    assert caught[0].filename == __file__
    assert table.coefficients.estimate.isna().tolist() == [False] * 4 + [True]
    with pytest.warns(fedmat.FedmatWarning, match="collinear"):
        np.column_stack([x, x[:, 0] * 2]).to_frame(["a", "b", "c", "d"]).fit("b ~ a + d")
    for mistake, cause in [
        (lambda: algorithms.pca(x, 0), "K must be"),
        (lambda: study.fit("y ~ height"), "height"),
        (lambda: study.fit("y ~ a", "normal"), "gaussian"),
        (lambda: study.fit("y ~ a", ties="exact"), "efron"),
    ]:
        with pytest.raises(fedmat.ArgumentError, match=cause):
            mistake()
    with pytest.raises(TypeError, match=r"fedmat\.Matrix"):
        algorithms.lm(X, Y)


@pytest.mark.parametrize("name", sorted(set(algorithms.__all__) - {"approxQuantile", "columnSummary"}))
def test_parameters_and_defaults_are_the_librarys(name: str) -> None:
    library = "\n".join(path.read_text() for path in Path(__file__).parents[2].glob("src/dml/library/*.dml"))
    head = re.search(rf"^{name} = function\((.*?)\)\s+return", library, re.MULTILINE | re.DOTALL)[1]
    defaults = dict(re.findall(r"(?:\]|Integer|Double|Boolean|String) (\w+)(?: = ([^,]+))?", head))
    for parameter in inspect.signature(getattr(algorithms, name)).parameters.values():
        default = defaults[parameter.name]
        if parameter.name != "verbose" and parameter.default not in (None, parameter.empty):
            assert parameter.default == eval(default, {"TRUE": True, "FALSE": False}), parameter.name

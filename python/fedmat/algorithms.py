"""The library of algorithms, under the names and parameters that it has in DML.

`X` is a `Matrix`, and the other matrices may be NumPy arrays too. A result that has one value for each record or
coefficient is a vector. Results with a row for each record stay at the sites.

The defaults are DML's, except that nothing is printed unless `verbose` asks for it. `Session.call` takes the
parameters that are left out here, which exist for SystemDS's scripts and change no result.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import stops_as_argument_errors
from ._matrix import Matrix, Operand
from ._models import Family, ModelTable, Ties, model_table
from ._script import to_dml

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "approxQuantile",
    "columnSummary",
    "cor",
    "coxTable",
    "glm",
    "glmPredict",
    "glmTable",
    "kmeans",
    "kmeansPredict",
    "l2svm",
    "l2svmPredict",
    "lm",
    "lmCG",
    "lmDS",
    "lmPredict",
    "msvm",
    "msvmPredict",
    "multiLogReg",
    "multiLogRegPredict",
    "noisyGlmTable",
    "pca",
    "pcaInverse",
    "pcaTransform",
    "scale",
    "scaleApply",
    "split",
]

# The parameters that have a value for each column, which DML wants as a row.
_ROWS = {"Centering", "ScaleFactor"}


def _call(function: str, arguments: dict[str, Any], **fixed: bool) -> Any:
    """Calls `function` with those of `arguments` that are not `None`, of which the first is the data."""
    (first, data), *_ = arguments.items()
    if not isinstance(data, Matrix):
        raise TypeError(f"{first} must be a fedmat.Matrix, and not {type(data).__name__}: a Session makes one")

    def converted(name: str, value: Any) -> Any:
        if name == "names":
            return [str(item) for item in value]
        if isinstance(value, (bool, int, float, str)) or getattr(value, "ndim", None) == 0:
            return value
        matrix = data.session._operand(value)
        return matrix.reshape(1, matrix.size) if name in _ROWS else matrix

    given = {name: converted(name, value) for name, value in arguments.items() if value is not None}
    with stops_as_argument_errors():
        return data.session.call(function, **given, **fixed)


def _vector(result: Matrix) -> Matrix:
    """A single column as a vector: beside the caller's own vectors, a column would broadcast to a square."""
    return result.flatten() if result.shape[1] == 1 else result


def _scaling(row: Matrix) -> Matrix | None:
    return row.flatten() if row.size else None


def _table(table: Matrix, fit: dict[str, Any]) -> ModelTable:
    return model_table(_native.model_table(table._handle, to_dml(table.session, fit)))


def lm(
    X: Matrix, y: Operand, *, icpt: int = 0, reg: float = 1e-7, tol: float = 1e-7, maxi: int = 0, verbose: bool = False
) -> Matrix:
    """The coefficients of a linear regression, by `lmDS` or for wide data by `lmCG`. An intercept comes last."""
    return _vector(_call("lm", locals()))


def lmDS(X: Matrix, y: Operand, *, icpt: int = 0, reg: float = 1e-7, verbose: bool = False) -> Matrix:
    """`lm` by a direct solution."""
    return _vector(_call("lmDS", locals()))


def lmCG(
    X: Matrix, y: Operand, *, icpt: int = 0, reg: float = 1e-7, tol: float = 1e-7, maxi: int = 0, verbose: bool = False
) -> Matrix:
    """`lm` by conjugate gradients."""
    return _vector(_call("lmCG", locals()))


def lmPredict(X: Matrix, B: Operand, ytest: "Operand | None" = None, *, verbose: bool = False) -> Matrix:
    """The fitted values. With `verbose`, it prints how well they match `ytest`."""
    return _vector(_call("lmPredict", locals()))


def glm(
    X: Matrix,
    Y: Operand,
    *,
    dfam: int = 1,
    vpow: float = 0.0,
    link: int = 0,
    lpow: float = 1.0,
    yneg: float = 0.0,
    icpt: int = 0,
    disp: float = 0.0,
    reg: float = 0.0,
    tol: float = 1e-6,
    moi: int = 200,
    verbose: bool = False,
) -> Matrix:
    """The coefficients of a generalised linear model. For standard errors, use `glmTable` or `Frame.fit`."""
    return _vector(_call("glm", locals()))


def glmPredict(
    X: Matrix,
    B: Operand,
    ytest: "Operand | None" = None,
    *,
    dfam: int = 1,
    vpow: float = 0.0,
    link: int = 0,
    lpow: float = 1.0,
    disp: float = 1.0,
    verbose: bool = False,
) -> Matrix:
    """The fitted means. A binomial model gives two columns: the probabilities of yes and of no."""
    return _vector(_call("glmPredict", locals()))


def glmTable(
    X: Matrix,
    y: Operand,
    *,
    family: Family = "gaussian",
    link: str | None = None,
    intercept: bool = True,
    names: Sequence[str] | None = None,
    weights: "Operand | None" = None,
    offset: "Operand | None" = None,
    level: float = 0.95,
    maxi: int = 100,
    robust: bool = False,
) -> ModelTable:
    """A generalised linear model with R's table, in which `names` are the columns of `X`."""
    return _table(*_call("glmTable", locals(), verbose=False))


def coxTable(
    X: Matrix,
    time: Operand,
    event: Operand,
    *,
    names: Sequence[str] | None = None,
    ties: Ties = "efron",
    level: float = 0.95,
    maxi: int = 50,
    weights: "Operand | None" = None,
    strata: "Operand | None" = None,
    robust: bool = False,
) -> ModelTable:
    """Cox regression with a baseline hazard for each site. `event` is 1, or 0 for a censored record."""
    return _table(*_call("coxTable", locals(), verbose=False))


def noisyGlmTable(
    X: Matrix,
    y: Operand,
    *,
    epsilon: float,
    family: Family = "gaussian",
    intercept: bool = True,
    names: Sequence[str] | None = None,
    level: float = 0.95,
) -> ModelTable:
    """A linear or logistic model with differential privacy. Its errors include the noise."""
    return _table(*_call("noisyGlmTable", locals(), verbose=False))


def multiLogReg(
    X: Matrix, Y: Operand, *, icpt: int = 2, tol: float = 1e-6, reg: float = 1.0, maxi: int = 100, verbose: bool = False
) -> Matrix:
    """Logistic regression, with a column of coefficients for each class but the baseline."""
    return _vector(_call("multiLogReg", locals()))


def multiLogRegPredict(
    X: Matrix, B: Operand, Y: "Operand | None" = None, *, verbose: bool = False
) -> tuple[Matrix, Matrix, float]:
    """The probabilities, the likeliest class from 1, and the percentage of `Y` that it matches."""
    probabilities, labels, accuracy = _call("multiLogRegPredict", locals())
    return probabilities, _vector(labels), accuracy


def l2svm(
    X: Matrix,
    Y: Operand,
    *,
    intercept: bool = False,
    epsilon: float = 0.001,
    reg: float = 1.0,
    maxIterations: int = 100,
    verbose: bool = False,
) -> Matrix:
    """The weights of a linear support vector machine. The greater of the two labels in `Y` is the positive class."""
    return _vector(_call("l2svm", locals()))


def l2svmPredict(X: Matrix, W: Operand) -> tuple[Matrix, Matrix]:
    """The scores, and 1 for the positive class or 0 for the other."""
    scores, labels = _call("l2svmPredict", locals())
    return _vector(scores), _vector(labels)


def msvm(
    X: Matrix,
    Y: Operand,
    *,
    intercept: bool = False,
    epsilon: float = 0.001,
    reg: float = 1.0,
    maxIterations: int = 100,
    verbose: bool = False,
) -> Matrix:
    """A column of weights for each label from 1 up, against all the others."""
    return _vector(_call("msvm", locals()))


def msvmPredict(X: Matrix, W: Operand) -> tuple[Matrix, Matrix]:
    """Each label's scores, and the label that scores highest."""
    scores, labels = _call("msvmPredict", locals())
    return scores, _vector(labels)


def kmeans(
    X: Matrix,
    k: int = 10,
    *,
    runs: int = 10,
    max_iter: int = 1000,
    eps: float = 1e-6,
    is_verbose: bool = False,
    seed: int | None = None,
) -> tuple[Matrix, Matrix]:
    """The centres, and each record's cluster from 1."""
    centres, labels = _call("kmeans", locals())
    return centres, _vector(labels)


def kmeansPredict(X: Matrix, C: Operand) -> Matrix:
    """The number, from 1, of each record's nearest centre."""
    return _vector(_call("kmeansPredict", locals()))


def pca(
    X: Matrix, K: int = 2, *, center: bool = True, scale: bool = True
) -> tuple[Matrix, Matrix, Matrix | None, Matrix | None]:
    """The scores, the components as columns, and the centring and scale of each column, where they were asked for."""
    scores, components, centring, factor = _call("pca", locals())
    return scores, components, _scaling(centring), _scaling(factor)


def pcaTransform(
    X: Matrix, Clusters: Operand, Centering: "Operand | None" = None, ScaleFactor: "Operand | None" = None
) -> Matrix:
    """The scores of `X`, given the last three results of `pca`."""
    scores: Matrix = _call("pcaTransform", locals())
    return scores


def pcaInverse(
    Y: Matrix, Clusters: Operand, Centering: "Operand | None" = None, ScaleFactor: "Operand | None" = None
) -> Matrix:
    """The records that the scores `Y` stand for, given the last three results of `pca`."""
    records: Matrix = _call("pcaInverse", locals())
    return records


def scale(X: Matrix, *, center: bool = True, scale: bool = True) -> tuple[Matrix, Matrix | None, Matrix | None]:
    """The standardised columns, and the centring and scale of each, where they were asked for."""
    scaled, centring, factor = _call("scale", locals())
    return scaled.reshape(X.shape).copy(), _scaling(centring), _scaling(factor)


def scaleApply(X: Matrix, Centering: "Operand | None", ScaleFactor: "Operand | None") -> Matrix:
    """`X` standardised by the last two results of `scale`."""
    rows = {"Centering": Centering, "ScaleFactor": ScaleFactor}
    scaled: Matrix = _call("scaleApply", {"X": X} | {name: [] if row is None else row for name, row in rows.items()})
    return scaled.reshape(X.shape).copy()


def cor(X: Matrix) -> Matrix:
    """Pearson's correlation of each pair of columns."""
    correlations: Matrix = _call("cor", locals())
    return correlations


def split(
    X: Matrix, Y: Operand, f: float = 0.7, *, cont: bool = True, seed: int | None = None
) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """`X` to train and to test on, and then `Y`, with a share `f` for training. `summaries` needs `cont=False`."""
    x_train, x_test, y_train, y_test = _call("split", locals())
    if X.session._operand(Y).ndim == 1:
        y_train, y_test = y_train.flatten(), y_test.flatten()
    return x_train, x_test, y_train, y_test


def columnSummary(X: Matrix, names: Sequence[str] | None = None) -> "pd.DataFrame":
    """`Frame.describe`, for a matrix."""
    return X.to_frame(names).describe()


def approxQuantile(X: Matrix, p: Operand) -> Matrix:
    """Quantiles of each column from counts in bins, which sites release at `summaries`. A row for each of `p`."""
    quantiles: Matrix = _call("approxQuantile", locals())
    return quantiles.reshape(X.session._operand(p).shape + X.shape[1:]).copy()

"""A job for every operation. Those of the element-wise families and the reductions are made from their tables.

A job sees these, all split over the sites by rows: X and Y, of normal draws; P, between 0.1 and 0.9; F, all close to
1; the columns x, y and u, of the same kinds as X, Y and P; g, with groups from 1 to 20 in no order; and k, with
ascending keys. The analyst holds v and W, with a row for each column of X, and the symmetric matrix A.
"""

from typing import NamedTuple

import numpy as np

from fedmat import _native


class Job(NamedTuple):
    dml: str | None
    """An expression, or statements that set R."""
    python: str | None
    """The same in Python, if fedmat has a lazy form of it."""
    numpy: str | None = None
    """What NumPy runs, where that is not the same text."""
    moves_records: bool = False
    """Whether records must cross between machines, which takes longer than most work on them."""
    is_checked: bool = True
    """Off where the two make different draws, or may choose different signs."""


UNARY = {
    "-": Job("-X", "-X"),
    "!": Job("!(X > 0)", "~(X > 0)"),
    "square": Job("X ^ 2", "X**2"),
    "round": Job("round(X)", None, "np.floor(X + 0.5)"),
    "rint": Job("rint(X)", "np.round(X)"),
    "pnorm": Job("pnorm(X)", None, "scipy.special.ndtr(X)"),
    "is.nan": Job("is.nan(X)", "np.isnan(X)"),
    "is.infinite": Job("is.infinite(X)", "np.isinf(X)"),
}
BINARY = [
    *(Job(f"X {name} Y", f"X {name} Y") for name in ["+", "-", "*", "/", "==", "!=", "<", "<=", ">", ">="]),
    Job("P ^ Y", "P**Y"),
    Job("X %% P", "np.fmod(X, P)"),
    Job("X %/% P", "np.trunc(X / P)"),
    Job("floorMod(X, P)", "X % P"),
    Job("floorDiv(X, P)", "X // P"),
    Job("min(X, Y)", "np.minimum(X, Y)"),
    Job("max(X, Y)", "np.maximum(X, Y)"),
    Job("same(X, Y)", "(X == Y) | (np.isnan(X) & np.isnan(Y))"),
    Job("(X > 0) & (Y > 0)", "(X > 0) & (Y > 0)"),
    Job("(X > 0) | (Y > 0)", "(X > 0) | (Y > 0)"),
    Job("xor(X > 0, Y > 0)", "(X > 0) ^ (Y > 0)"),
]


def unary(name: str) -> Job:
    function = name if name not in ("asin", "acos", "atan") else f"arc{name[1:]}"
    return UNARY.get(name) or Job(f"{name}(P)", f"np.{function}(P)")


def reductions() -> list[Job]:
    methods = {"sum": "sum", "prod": "prod", "min": "min", "max": "max", "mean": "mean", "var": "var", "sd": "std"}
    jobs = []
    for name, method in methods.items():
        x, more = "F" if name == "prod" else "X", ", ddof=1" * (name in ("var", "sd"))
        for function, axis in [(name, None), (f"col{name.title()}s", 0), (f"row{name.title()}s", 1)]:
            jobs.append(Job(f"{function}({x})", f"{x}.{method}(axis={axis}{more})"))
    return jobs


def scans() -> list[Job]:
    jobs = []
    for name, ufunc in {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}.items():
        x = "F" if name == "prod" else "X"
        jobs.append(Job(f"cum{name}({x})", f"np.{ufunc}.accumulate({x})"))
        grouped = f"frame({x}).groupby(k).cum{name}()"
        jobs.append(Job(f"cum{name}({x}, by=k)", f"{x}.groupby(k).cum{name}()", grouped))
    for name in ["sum", "mean", "min", "max"]:
        jobs.append(Job(f"rolling(X, 50, '{name}')", f"X.rolling(50).{name}()", f"frame(X).rolling(50).{name}()"))
    return jobs


OTHERS = [
    Job("ifelse(X > 0, X, Y)", "np.where(X > 0, X, Y)"),
    Job("replace(target=X, pattern=NaN, replacement=0)", "np.where(np.isnan(X), 0, X)"),
    Job("X * u", "X * u[:, None]"),
    Job("X - t(v)", "X - v"),
    Job("outer(x, t(v), '+')", "x[:, None] + v"),
    Job(None, "np.round(X, 2)"),
    Job(None, "np.clip(X, -1, 1)"),
    Job(None, "np.nanmean(X, axis=0)"),
    Job("rowIndexMax(X) - 1", "X.argmax(axis=1)"),
    Job("rowIndexMin(X) - 1", "X.argmin(axis=1)"),
    Job(None, "X.argmax(axis=0)"),
    Job("contains(target=X, pattern=7)", "(X == 7).any()"),
    Job("rowcumsum(X)", "X.cumsum(axis=1)"),
    Job("cumsumprod(cbind(x, u))", None, "scipy.linalg.solve_banded((1, 0), [u**0, -np.roll(u, -1)], x)"),
    Job("lag(X, 3)", "X.shift(3)", "np.vstack([np.full_like(X[:3], np.nan), X[:-3]])"),
    Job("max(cummax(X) - X)", "(np.maximum.accumulate(X) - X).max()"),
    Job("X %*% v", "X @ v"),
    Job("t(X) %*% x", "X.T @ x"),
    Job("X %*% W", "X @ W"),
    Job("t(X) %*% X", "X.T @ X"),
    Job("t(X) %*% Y", "X.T @ Y"),
    Job("t(X) %*% (X %*% v)", "X.T @ (X @ v)"),
    Job(None, "np.cov(X, rowvar=False)"),
    Job("t(X) + t(Y)", "X.T + Y.T"),
    Job("X[2:(nrow(X) - 1), 2:ncol(X)] + 1", "X[1:-1, 1:] + 1"),
    Job("R = X; R[, 2] = x", None, "np.column_stack([X[:, :1], x, X[:, 2:]])"),
    Job("rev(X)", "np.flip(X, 0).copy()"),
    Job("roll(X, 5) + 1", "np.roll(X, 5, axis=0) + 1"),
    Job("cbind(X, Y)", "np.hstack([X, Y])"),
    Job("rbind(X, Y) + 1", "np.vstack([X, Y]) + 1"),
    Job("matrix(X, rows=length(X), cols=1) + 1", "X.reshape(-1) + 1"),
    Job("lower.tri(target=X, diag=TRUE, values=TRUE)", "np.tril(X)"),
    Job("upper.tri(target=X, diag=TRUE, values=TRUE)", "np.triu(X)"),
    Job("removeEmpty(target=X, margin='rows', select=x > 0)", "X[x > 0]"),
    Job(None, "np.take(X, np.arange(0, len(X), 2), axis=0)"),
    Job("order(target=X, by=1)", None, "X[np.argsort(X[:, 0], kind='stable')]", moves_records=True),
    Job("unique(g)", "np.unique(g)"),
    Job("countDistinct(x)", "len(np.unique(x))", moves_records=True),
    Job("median(x)", "np.median(x)"),
    Job("quantile(x, matrix(0.9, 1, 1))", None, "np.quantile(x, 0.9, method='inverted_cdf')"),
    Job(None, "np.quantile(x, 0.9)"),
    Job(None, "np.median(X, axis=0)"),
    Job(None, "np.percentile(x, np.arange(5, 100, 5))"),
    Job("interQuartileMean(x)", None, "scipy.stats.trim_mean(x, 0.25)", is_checked=False),
    Job("moment(x, 3)", "((x - x.mean()) ** 3).mean()"),
    Job("cov(x, y)", "np.cov(x, y)[0, 1]"),
    Job("table(g, 1)", "np.bincount(g.astype(int))[1:]"),
    Job(None, "np.histogram(X, 30)[0]"),
    Job("aggregate(target=X, groups=g, fn='sum')", "X.groupby(g).sum()", "frame(X).groupby(g).sum()"),
    Job("aggregate(target=X, groups=g, fn='max')", "X.groupby(g).max()", "frame(X).groupby(g).max()"),
    Job("X * (rand(rows=nrow(X), cols=ncol(X)) < 0.8)", None, "X * (rng.random(X.shape) < 0.8)", is_checked=False),
    Job("rand(rows=nrow(X), cols=ncol(X), pdf='normal')", None, "rng.normal(size=X.shape)", is_checked=False),
    Job("sample(nrow(X), nrow(X))", None, "rng.permutation(len(X))", is_checked=False),
    Job("seq(1, length(X))", None, "np.arange(1.0, X.size + 1)"),
    Job("diag(A[, 1])", None, "np.diag(A[:, 0])"),
    Job("trace(A)", None, "np.trace(A)"),
    Job("solve(A, A[, 1:3])", "np.linalg.solve(A, A[:, :3])"),
    Job("inv(A)", "np.linalg.inv(A)"),
    Job("cholesky(A)", "np.linalg.cholesky(A)"),
    Job("[R, V] = eigen(A)", "np.linalg.eigh(A)[0]"),
    Job("[U, S, V] = svd(A); R = diag(S)", None, "np.linalg.svd(A)[1]"),
    Job("[H, R] = qr(A); R = abs(R)", None, "abs(np.linalg.qr(A, 'r'))"),
    Job("abs(qrFactor(X))", "abs(np.linalg.qr(X, 'r'))"),
    Job(None, "np.linalg.qr(X)[0]", is_checked=False),
    Job(None, "np.linalg.svd(X, full_matrices=False)[0]", is_checked=False),
    Job(None, "np.linalg.lstsq(X, x)[0]"),
]

JOBS = [*map(unary, _native.unary_names()), *BINARY, *reductions(), *scans(), *OTHERS]

NO_JOB = {
    "another name for a job's function": """Rand avg cdf ceiling centralMoment ctable groupedAggregate inverse is.na
        isInf isNA isNaN pmax pmin ppred square tr""",
    "no work that grows with a matrix": """append as.boolean as.double as.integer as.list as.logical as.matrix as.scalar
        assert castAsScalar eval evalList formatTable isRefused list noiseSd print progress released releasesRows remove
        requireBudget siteCall stop time toString warn""",
    "a function of one number": "icdf pchisq pexp pf pt qchisq qexp qf qnorm qt",
    "timed by files.py": "as.frame colnames federated frame read transformapply transformdecode transformencode write",
    "timed by algorithms.py and privacy.py, since NumPy has nothing like it": """approxQuantile columnSummary coxSums
        nearestCentreSums noisyScale noisySum sharedHinge siteFolds""",
}


def data(rows: int, cols: int, side: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """What the sites hold, and what the analyst does."""
    rng = np.random.default_rng([rows, cols])
    shared = {name: rng.normal(size=(rows, cols)) for name in "XY"} | {name: rng.normal(size=rows) for name in "xy"}
    shared |= {"P": rng.uniform(0.1, 0.9, (rows, cols)), "u": rng.uniform(0.1, 0.9, rows)}
    shared |= {"F": 1 + shared["X"] / 1e5, "g": rng.integers(1, 21, rows).astype(float)}
    shared["k"] = np.sort(rng.integers(0, rows // 100, rows)).astype(float)
    half = rng.normal(size=(side, side))
    own = {"v": rng.normal(size=cols), "W": rng.normal(size=(cols, 11)), "A": half @ half.T / side + np.eye(side)}
    return shared, own

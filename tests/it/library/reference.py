"""Writes study.csv, which is synthetic, and reference.json, which statsmodels and scikit-learn fit to it.

Run it from anywhere to renew both. The tests read the two files and need no Python.
"""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn import cluster, decomposition, linear_model, preprocessing, svm

HERE = Path(__file__).resolve().parent
SITES = [70, 290, 140]
FEATURES = ["a", "b", "flag", "age"]


def generate() -> pd.DataFrame:
    rng, n = np.random.default_rng(7), sum(SITES)
    a, flag, age = rng.normal(size=n), rng.integers(2, size=n), rng.normal(60, 5, n).round()
    b, arm = 0.5 * a + rng.normal(size=n), rng.choice(["control", "high", "low"], n)
    eta = 0.5 * a - 0.3 * b + 0.4 * flag + 0.03 * (age - 60) + 0.3 * (arm == "high")
    years, trials = rng.uniform(0.5, 3, n), rng.integers(3, 9, n)
    won = rng.binomial(trials, 1 / (1 + np.exp(-eta)))
    failure, censoring = rng.exponential(20 * np.exp(-eta)), rng.exponential(40, n)
    blobs = np.array([[0, 0], [9, 1], [1, 8], [12, 12], [20, 3]])[rng.integers(5, size=n)] + rng.normal(size=(n, 2))
    columns = {
        "a": a, "b": b, "flag": flag, "age": age, "arm": arm,
        "y": 2 + eta + rng.normal(size=n),
        "sick": (eta + rng.logistic(size=n) > 0.5).astype(int),
        "visits": rng.poisson(years * np.exp(1.5 + eta / 3)),
        "cost": rng.gamma(8, np.exp(1 + eta / 4) / 8),
        "kind": (np.c_[2 * eta, b, 0 * a] + rng.gumbel(size=(n, 3))).argmax(axis=1) + 1,
        "years": years, "won": won, "lost": trials - won,
        "days": np.ceil(np.minimum(failure, censoring)), "died": (failure <= censoring).astype(int),
        "bmi": np.where(rng.random(n) < 0.2, np.nan, 27 + 2 * eta + 3 * rng.normal(size=n)),
        "east": blobs[:, 0], "north": blobs[:, 1],
    }  # fmt: skip
    return pd.DataFrame(columns).round(3)


def rows(fit: Any) -> list[list[float]]:
    """Estimates, errors, statistics, p-values and intervals."""
    return list(np.c_[fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()].tolist())


def glm(data: pd.DataFrame, formula: str, family: Any, **options: Any) -> dict[str, Any]:
    is_estimated = isinstance(family, sm.families.Gaussian | sm.families.Gamma)
    fit = smf.glm(formula, data, family=family, **options).fit(tol=1e-13, tol_criterion="params", use_t=is_estimated)
    # R counts an estimated dispersion as a parameter, and takes it from the deviance for the likelihood.
    likelihood, y, mu = fit.llf, fit.model.endog, fit.mu
    if isinstance(family, sm.families.Gamma):
        likelihood = stats.gamma.logpdf(y, fit.nobs / fit.deviance, scale=mu * fit.deviance / fit.nobs).sum()
    elif is_estimated:
        spread = np.sqrt(fit.deviance / fit.nobs / fit.model.var_weights)
        likelihood = stats.norm.logpdf(y, mu, spread).sum()
    aic = 2 * (len(fit.params) + is_estimated - likelihood)
    figures = [fit.deviance, fit.null_deviance, fit.scale, aic, fit.nobs]
    return {"rows": rows(fit), "figures": [float(figure) for figure in figures]}


def tables(data: pd.DataFrame) -> dict[str, Any]:
    f, links, plain = sm.families, sm.families.links, " ~ a + b + flag + age"
    cases = {
        "gaussian identity": ("y", f.Gaussian()),
        "gaussian log": ("cost", f.Gaussian(links.Log())),
        "gaussian inverse": ("cost", f.Gaussian(links.InversePower())),
        "binomial logit": ("sick", f.Binomial()),
        "binomial probit": ("sick", f.Binomial(links.Probit())),
        "binomial cloglog": ("sick", f.Binomial(links.CLogLog())),
        "binomial cauchit": ("sick", f.Binomial(links.Cauchy())),
        "poisson log": ("visits", f.Poisson()),
        "poisson sqrt": ("visits", f.Poisson(links.Sqrt())),
        "poisson identity": ("visits", f.Poisson(links.Identity())),
        "gamma inverse": ("cost", f.Gamma()),
        "gamma log": ("cost", f.Gamma(links.Log())),
        "gamma identity": ("cost", f.Gamma(links.Identity())),
    }
    found = {name: glm(data, response + plain, family) for name, (response, family) in cases.items()}
    data = data.assign(high=1 * (data.arm == "high"), low=1 * (data.arm == "low"), control=1 * (data.arm == "control"))
    return found | {
        "interaction": glm(data, "sick ~ high + low + bmi + high:bmi + low:bmi", f.Binomial()),
        "offset": glm(data, "visits ~ a + I(b ** 2)", f.Poisson(), offset=np.log(data.years)),
        "trials": glm(data, "won + lost ~ a + flag", f.Binomial()),
        "weights": glm(data, "y ~ a + np.log(cost)", f.Gaussian(), var_weights=data.years),
        "no intercept": glm(data, "cost ~ 0 + control + high + low + a", f.Gamma()),
    }


def cox(data: pd.DataFrame, ties: str) -> dict[str, Any]:
    strata = np.repeat(range(len(SITES)), SITES)
    fit = sm.PHReg(data.days, data[FEATURES], data.died, strata=strata, ties=ties).fit()
    return {"rows": rows(fit), "likelihood": fit.llf}


def weights(fit: Any) -> list[float]:
    """In SystemDS's layout, row by row."""
    slopes = np.atleast_2d(fit.coef_).T
    return list((np.vstack([slopes, fit.intercept_]) if fit.fit_intercept else slopes).ravel())


def models(data: pd.DataFrame) -> dict[str, Any]:
    x = data[FEATURES].to_numpy()
    z = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    logistic = linear_model.LogisticRegression
    softmax = logistic(C=np.inf, solver="newton-cholesky", tol=1e-13).fit(x, data.kind)
    softmax_weights = np.reshape(weights(softmax), (-1, 3))
    standard = logistic(C=0.05, solver="newton-cholesky", tol=1e-13).fit(z, data.sick)
    slopes = standard.coef_[0] / x.std(axis=0, ddof=1)
    machine = svm.LinearSVC(C=0.25, dual=False, tol=1e-14, max_iter=100_000)
    gamma = sm.GLM(data.cost, x[:, :3], family=sm.families.Gamma(sm.families.links.Log()))
    pca = decomposition.PCA(2).fit(z)
    means = cluster.KMeans(5, n_init=20, tol=0, random_state=0).fit(data[["east", "north"]])
    return {
        "ridge": weights(linear_model.Ridge(30, fit_intercept=False).fit(x, data.y)),
        "ridge with intercept": weights(linear_model.Ridge(30).fit(x, data.y)),
        "ridge standardised": list(linear_model.Ridge(30).fit(z, data.y).predict(z)[:20]),
        "logistic through 0": list(sm.Logit(data.sick, x[:, :3]).fit(tol=1e-13, disp=False).params),
        "gamma through 0": list(gamma.fit(method="newton", tol=1e-13).params),
        "penalised logistic": [*slopes, standard.intercept_[0] - slopes @ x.mean(axis=0)],
        "standard logistic": weights(standard),
        "probabilities": list(standard.predict_proba(z)[:20, 1]),
        "softmax": list((softmax_weights[:, :2] - softmax_weights[:, 2:]).ravel()),
        "softmax accuracy": [100 * softmax.score(x, data.kind)],
        "l2svm": weights(machine.fit(x[:, :3], data.sick)),
        "l2svm positives": [float(machine.predict(x[:, :3]).sum())],
        "msvm": weights(machine.fit(x[:, :3], data.kind)),
        "msvm accuracy": [machine.score(x[:, :3], data.kind)],
        "components": list(pca.components_.T.ravel()),
        "uncentred components": list(decomposition.TruncatedSVD(2, algorithm="arpack").fit(x).components_.T.ravel()),
        "component variances": list(pca.explained_variance_),
        "centres": list(means.cluster_centers_[means.cluster_centers_[:, 0].argsort()].ravel()),
        "inertia": [means.inertia_],
        "means": list(preprocessing.StandardScaler().fit(x).mean_),
        "deviations": list(x.std(axis=0, ddof=1)),
        "correlations": list(np.corrcoef(x.T).ravel()),
    }


def main() -> None:
    warnings.simplefilter("ignore")
    data = generate()
    data.to_csv(HERE / "study.csv", index=False)
    described = data[["a", "flag", "age", "bmi"]].describe().loc[["count", "mean", "std", "25%", "50%", "75%"]]
    found = tables(data) | models(data) | {ties: cox(data, ties) for ties in ["efron", "breslow"]}
    found["described"] = described.T.to_numpy().tolist()
    lines = (f"{json.dumps(name)}: {json.dumps(figures)}" for name, figures in found.items())
    (HERE / "reference.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()

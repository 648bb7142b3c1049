"""Writes the three hospitals' synthetic files, and expected.json, which statsmodels fits to the pooled records."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

HERE = Path(__file__).resolve().parent
# Each hospital's patients, and how its baseline hazard compares.
HOSPITALS = {"city": (340, 1.0), "coast": (120, 1.4), "valley": (210, 0.8)}
TERMS = "treatment + age + bmi + smoking"


def patients(rng: np.random.Generator, count: int, baseline: float) -> pd.DataFrame:
    treatment = rng.choice(["control", "drug"], count)
    smoking = rng.choice(["current", "former", "never"], count, p=[0.25, 0.3, 0.45])
    age, bmi = rng.normal(64, 10, count).round(), rng.normal(27, 4, count).round(1)
    risk = -0.6 * (treatment == "drug") + 0.04 * (age - 64) + 0.05 * (bmi - 27) + 0.6 * (smoking == "current")
    death, last_seen = rng.exponential(900 / baseline / np.exp(risk)), rng.uniform(200, 1500, count)
    columns = {
        "treatment": treatment,
        "age": age.astype(int),
        "bmi": np.where(rng.random(count) < 0.1, np.nan, bmi),
        "smoking": smoking,
        "readmitted": (risk + rng.logistic(size=count) > 0.5).astype(int),
        "days": np.ceil(np.minimum(death, last_seen)).astype(int),
        "died": (death <= last_seen).astype(int),
    }
    return pd.DataFrame(columns)


def main() -> None:
    rng = np.random.default_rng(3)
    tables = {name: patients(rng, *settings) for name, settings in HOSPITALS.items()}
    paths = {name: HERE / name / "patients.csv" for name in tables}
    for path in paths.values():
        path.parent.mkdir(exist_ok=True)
    tables["city"].to_csv(paths["city"], index=False)
    spreadsheet = tables["coast"].iloc[:, ::-1].rename(columns=str.upper)
    spreadsheet.to_csv(paths["coast"], index=False, sep=";", decimal=",", encoding="utf-8-sig")
    tables["valley"].set_axis(range(1, len(tables["valley"]) + 1)).to_csv(paths["valley"], na_rep="NA")

    pooled = pd.concat(tables, names=["site", "row"]).reset_index().dropna()
    fits = {
        "binomial": smf.logit(f"readmitted ~ {TERMS}", pooled).fit(tol=1e-12, disp=False),
        "cox": smf.phreg(f"days ~ {TERMS}", pooled, status="died", strata=pooled.site.to_numpy(), ties="efron").fit(),
    }
    expected = {
        family: {
            name.replace("[T.", "").replace("]", "").replace("Intercept", "(Intercept)"): [estimate, error]
            for name, estimate, error in zip(fit.model.exog_names, fit.params, fit.bse, strict=True)
        }
        for family, fit in fits.items()
    }
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()

"""A study and differential privacy from Python. The Rust tests hold the figures against R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedmat

SITES = {name: Path(__file__).parents[2] / "examples" / "breast_trial" / name for name in ["north", "south", "west"]}
POOLED = pd.concat(
    pd.read_csv(folder / "patients.csv", parse_dates=["entered", "last_seen"]) for folder in SITES.values()
)


def patients(session):
    return session.federated_frame([f"{site}/patients.csv" for site in SITES])


def test_a_cohort_its_tables_and_its_curves(tmp_path):
    older = POOLED[POOLED.age >= 45]
    with fedmat.Session(SITES) as session:
        trial = patients(session)
        trial["days"] = trial["last_seen"] - trial["entered"]
        cohort = trial.subset("age >= 45")
        assert cohort.table("grade", "arm").counts == pd.crosstab(older.grade, older.arm).to_numpy().tolist()
        means = [group["mean"] for group in cohort.table_one("arm", "days").columns[0]["statistics"]]
        assert means == pytest.approx((older.last_seen - older.entered).dt.days.groupby(older.arm).mean().tolist())
        curves = cohort.survival("Surv(days, relapsed) ~ arm")
        assert [curve["events"] for curve in curves.curves] == older.groupby("arm").relapsed.sum().tolist()
        curves.save(tmp_path / "curves.svg")
        assert "tamoxifen" in (tmp_path / "curves.svg").read_text()
        ratios, logarithms = (cohort.fit("Surv(days, relapsed) ~ arm", exponentiate=wanted) for wanted in [True, False])
        assert ratios.coefficients.estimate.tolist() == pytest.approx(np.exp(logarithms.coefficients.estimate).tolist())


def test_private_sites_answer_only_with_noise_and_within_their_budget():
    with fedmat.Session(SITES, release="private", budget=4) as session:
        relapsed = patients(session)["relapsed"]
        with pytest.raises(fedmat.RefusedError, match="epsilon"):
            float(relapsed.sum())
        # The noise has a standard deviation of 6.
        assert abs(relapsed.noisy_sum(bound=1, epsilon=3).item() - POOLED.relapsed.sum()) < 40
        with pytest.raises(fedmat.RefusedError, match="budget"):
            relapsed.noisy_sum(bound=1, epsilon=3).item()

"""Fitted models and summaries of columns, as pandas frames."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from ._report import Report
from ._sites import Path, expect_choice

if TYPE_CHECKING:
    import pandas as pd

Family: TypeAlias = Literal["gaussian", "binomial", "poisson", "quasipoisson", "gamma", "cox"]
Ties: TypeAlias = Literal["efron", "breslow"]


class FitSettings(TypedDict, total=False):
    """The keywords of a fit."""

    link: str | None
    """The link under its name in R, in place of the family's usual one."""
    weights: str | None
    """The column that holds the records' weights."""
    ties: Ties
    """How a Cox model treats events at the same time."""
    level: float
    """The confidence level of the intervals."""
    robust: bool
    """Sandwich errors: HC0, or Lin and Wei's for a Cox model."""
    exponentiate: bool
    """Odds, rate or hazard ratios in place of their logarithms."""
    partial: bool
    """Where a site refuses, go on without the records of a rare level, or else without the site."""
    epsilon: float | None
    """Fit with differential privacy, at this cost."""


def with_defaults(settings: FitSettings) -> dict[str, object]:
    """Every setting, with the command's default for those that are not given."""
    if unknown := settings.keys() - FitSettings.__optional_keys__:
        raise TypeError(f"a fit has no keyword {min(unknown)!r}")
    expect_choice("ties", settings.get("ties", "efron"), Ties)
    return {"ties": "efron", "level": 0.95, "robust": False, "exponentiate": False, "partial": False, **settings}


@dataclass(frozen=True, repr=False, eq=False)
class ModelTable:
    """A fitted GLM or Cox model. It prints much as R's `summary` does, and has the keys of `fedmat glm --json`."""

    coefficients: "pd.DataFrame"
    """A row for each term: `estimate`, `std_error`, `statistic`, `p_value`, and the interval's `lower` and `upper`."""
    formula: str | None
    family: str
    link: str
    """The link, or for a Cox model how ties were treated."""
    statistic: str
    """`z`, or `t` where the dispersion is estimated."""
    level: float
    used: int
    dropped: int
    """The records that were left out, for a missing value or a weight of 0."""
    events: int | None
    deviance: float
    df: int
    null_deviance: float
    null_df: int
    dispersion: float
    log_likelihood: float
    aic: float
    iterations: int
    converged: bool
    """False after separation, or if the iterations ran out."""
    covariance: "pd.DataFrame"
    """Of the coefficients. It is never exponentiated."""
    robust: bool
    exponentiated: bool
    """Whether the estimates and the ends of their intervals are ratios, and not their logarithms."""
    epsilon: float | None
    """What it cost, if its figures are noisy."""
    left_out: list[str]
    """The sites and records that a partial fit went on without."""
    _report: Report

    def save(self, path: Path) -> None:
        """Writes the coefficients to a `.csv` or `.md` file, or their forest plot to an `.svg` file."""
        self._report.save(path)

    def __repr__(self) -> str:
        return repr(self._report)


def model_table(fields: dict[str, Any]) -> ModelTable:
    """From the native module's dictionary."""
    import pandas as pd

    rows = fields.pop("coefficients")
    columns = ["estimate", "std_error", "statistic", "p_value", "lower", "upper"]
    terms = pd.Index([term for term, _ in rows], name="term")
    fields["covariance"] = pd.DataFrame(fields["covariance"], terms, terms)
    fields["_report"] = Report(**fields["_report"])
    return ModelTable(pd.DataFrame([figures for _, figures in rows], terms, columns), **fields)


def description(names: list[str], figures: list[list[float]], approximate: bool) -> "pd.DataFrame":
    """The summary of each column. Counts are nullable, since a site may withhold a column."""
    import pandas as pd

    quartiles = [f"{'~' if approximate else ''}{share}%" for share in (25, 50, 75)]
    table = pd.DataFrame(figures, names, ["count", "missing", "mean", "std", *quartiles])
    return table.astype({"count": "Int64", "missing": "Int64"})

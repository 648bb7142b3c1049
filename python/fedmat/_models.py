"""Fitted models and summaries of columns, as pandas frames."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    import pandas as pd

Family: TypeAlias = Literal["gaussian", "binomial", "poisson", "gamma", "cox"]
Ties: TypeAlias = Literal["efron", "breslow"]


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
    _text: str

    def __repr__(self) -> str:
        return self._text


def model_table(fields: dict[str, Any]) -> ModelTable:
    """From the native module's dictionary."""
    import pandas as pd

    rows = fields.pop("coefficients")
    columns = ["estimate", "std_error", "statistic", "p_value", "lower", "upper"]
    terms = pd.Index([term for term, _ in rows], name="term")
    return ModelTable(pd.DataFrame([figures for _, figures in rows], terms, columns), **fields)


def description(names: list[str], figures: list[list[float]], approximate: bool) -> "pd.DataFrame":
    """The summary of each column. Counts are nullable, since a site may withhold a column."""
    import pandas as pd

    quartiles = [f"{'~' if approximate else ''}{share}%" for share in (25, 50, 75)]
    table = pd.DataFrame(figures, names, ["count", "missing", "mean", "std", *quartiles])
    return table.astype({"count": "Int64", "missing": "Int64"})

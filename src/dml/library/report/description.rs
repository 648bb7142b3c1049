//! The summary of each column of a frame.

use std::fmt;

use serde::Serialize;

use super::{Grid, noise_note, significant};
use crate::coordinator::{
    ColumnStatistics, ColumnSummary, Error, ErrorKind, Frame, Matrix, Result, Withholding,
};
use crate::matrix::{Axis, ColumnKind, date};

use crate::policy::{Level, Rho};

/// What the sites tell of each column of a frame. It displays as a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// The records at all sites.
    pub records: usize,
    /// Whether the quartiles were estimated from counts in bins, as they are at `summaries`.
    pub approximate: bool,
    /// The columns.
    pub columns: Vec<ColumnDescription>,
    /// What it cost, if its figures are noisy.
    pub epsilon: Option<f64>,
}

/// One column of a [`Description`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ColumnDescription {
    /// Its name.
    pub name: String,
    /// Whether it holds text, and so has only counts.
    pub is_text: bool,
    /// Whether it holds dates, whose figures are days since 1970.
    pub is_date: bool,
    /// Its statistics, unless a site withholds them.
    #[serde(flatten)]
    pub statistics: Option<ColumnStatistics>,
    /// The sites that withhold them.
    pub withheld: Vec<Withholding>,
}

impl Description {
    /// Describes each column of `frame`, skipping its missing values.
    pub fn of(frame: &Frame) -> Result<Self> {
        Self::of_cells(frame, &Self::cells(frame)?)
    }

    /// The same with differential privacy, at a cost of `epsilon`. It needs no ranges.
    pub fn noisy(frame: &Frame, epsilon: f64) -> Result<Self> {
        let budget =
            Rho::of_epsilon(epsilon).map_err(|cause| Error::new(ErrorKind::Value, cause))?;
        frame.cells().require_budget(budget)?;
        let summaries =
            super::noisy_summary::summarise(&Self::cells(frame)?, frame.kinds(), budget)?;
        Ok(Self {
            epsilon: Some(epsilon),
            ..Self::new(frame, summaries.into_iter().map(Ok), true)
        })
    }

    /// A number or NaN for each cell of `frame`.
    fn cells(frame: &Frame) -> Result<Matrix> {
        let cols = 0..frame.shape().cols;
        let is_text = |col: usize| frame.kinds()[col] == ColumnKind::Text;
        let numbers = |col: usize| {
            let column = frame.select(&[col])?;
            if is_text(col) {
                column.missing()?.if_else(f64::NAN, 0.0)
            } else {
                column.to_matrix()
            }
        };
        match cols.clone().any(is_text) {
            true => Matrix::bind(Axis::Cols, &cols.map(numbers).collect::<Result<Vec<_>>>()?),
            false => frame.to_matrix(),
        }
    }

    /// Describes `cells`, which hold a number or NaN for each cell of `frame`.
    pub(crate) fn of_cells(frame: &Frame, cells: &Matrix) -> Result<Self> {
        Ok(Self::new(
            frame,
            cells.column_summary()?,
            cells.release_level() != Level::Rows,
        ))
    }

    fn new(
        frame: &Frame,
        summaries: impl IntoIterator<Item = ColumnSummary>,
        approximate: bool,
    ) -> Self {
        let is_text = |col: usize| frame.kinds()[col] == ColumnKind::Text;
        let column = |(col, summary): (usize, ColumnSummary)| {
            let counts_only = |all| ColumnStatistics {
                mean: f64::NAN,
                sd: f64::NAN,
                quartiles: [f64::NAN; 3],
                ..all
            };
            ColumnDescription {
                name: frame.names()[col].clone(),
                is_text: is_text(col),
                is_date: frame.kinds()[col] == ColumnKind::Dates,
                statistics: summary
                    .clone()
                    .ok()
                    .map(|all| if is_text(col) { counts_only(all) } else { all }),
                withheld: summary.err().unwrap_or_default(),
            }
        };
        Self {
            records: frame.shape().rows,
            approximate,
            columns: summaries.into_iter().enumerate().map(column).collect(),
            epsilon: None,
        }
    }

    /// The table that it displays as.
    pub fn grid(&self) -> Grid {
        let ([lower, median, upper], digits) = if self.approximate {
            (["~25%", "~50%", "~75%"], 5)
        } else {
            (["25%", "50%", "75%"], 7)
        };
        let headings = ["", "count", "missing", "mean", "sd", lower, median, upper];
        let digits = if self.epsilon.is_some() {
            [4, 4]
        } else {
            [7, digits]
        };
        let note = if self.approximate {
            " Quartiles (~) are approximate: they come from counts in bins."
        } else {
            ""
        };
        let is_lost = |column: &&ColumnDescription| {
            self.epsilon.is_some() && !column.is_text && column.figures()[2].is_nan()
        };
        let lost = |column: &ColumnDescription| {
            format!(
                "The noise hides `{}`: raise epsilon, or describe fewer columns.",
                column.name
            )
        };
        let notes = [format!("{} records.{note}", self.records)]
            .into_iter()
            .chain(self.withheld().map(|line| line + "."));
        let notes = notes
            .chain(self.columns.iter().filter(is_lost).map(lost))
            .chain(self.epsilon.map(noise_note)).chain(self.epsilon.map(|_| "Values beyond where the noise shows any records are clipped, so a long tail counts for less.".to_owned()));
        Grid::new(
            headings,
            self.columns.iter().map(|column| column.cells(digits)),
        )
        .with_notes(notes)
    }

    /// A sentence for each site that withholds a column.
    pub fn withheld(&self) -> impl Iterator<Item = String> {
        self.columns
            .iter()
            .flat_map(|ColumnDescription { name, withheld, .. }| {
                withheld.iter().map(move |Withholding { site, reason }| {
                    format!("`{name}` is withheld by site `{site}`: {reason}")
                })
            })
    }
}

impl ColumnDescription {
    /// The count, the missing values, the mean, the standard deviation and the quartiles. What is
    /// not known is NaN.
    pub fn figures(&self) -> [f64; 7] {
        self.statistics.as_ref().map_or([f64::NAN; 7], |known| {
            let [lower, median, upper] = known.quartiles;
            [
                known.count as f64,
                known.missing as f64,
                known.mean,
                known.sd,
                lower,
                median,
                upper,
            ]
        })
    }

    fn cells(&self, [of_moments, of_quartiles]: [usize; 2]) -> [String; 8] {
        let figures = self.figures();
        std::array::from_fn(|col| match col {
            0 => self.name.clone(),
            1 if self.statistics.is_none() => "withheld".to_owned(),
            3 if self.is_text && self.statistics.is_some() => "text".to_owned(),
            _ if self.statistics.is_none() || (self.is_text && col > 3) => String::new(),
            3 | 5.. if self.is_date => {
                date::of_days(figures[col - 1]).unwrap_or_else(|| "NA".to_owned())
            }
            1 | 2 => significant(figures[col - 1], 12),
            3 | 4 => significant(figures[col - 1], of_moments),
            _ => significant(figures[col - 1], of_quartiles),
        })
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.grid().fmt(f)
    }
}

//! The summary of each column of a frame.

use std::fmt;

use serde::Serialize;

use super::text::{significant, write_columns};
use crate::coordinator::{ColumnStatistics, ColumnSummary, Frame, Matrix, Result, Withholding};
use crate::matrix::{Axis, ColumnKind};
use crate::net::printable;
use crate::policy::Level;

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
}

/// One column of a [`Description`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ColumnDescription {
    /// Its name.
    pub name: String,
    /// Whether it holds text, and so has only counts.
    pub is_text: bool,
    /// Its statistics, unless a site withholds them.
    #[serde(flatten)]
    pub statistics: Option<ColumnStatistics>,
    /// The sites that withhold them.
    pub withheld: Vec<Withholding>,
}

impl Description {
    /// Describes each column of `frame`, skipping its missing values.
    pub fn of(frame: &Frame) -> Result<Self> {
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
        let cells = match cols.clone().any(is_text) {
            true => Matrix::bind(Axis::Cols, &cols.map(numbers).collect::<Result<Vec<_>>>()?)?,
            false => frame.to_matrix()?,
        };
        Self::of_cells(frame, &cells)
    }

    /// Describes `cells`, which hold a number or NaN for each cell of `frame`.
    pub(crate) fn of_cells(frame: &Frame, cells: &Matrix) -> Result<Self> {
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
                statistics: summary
                    .clone()
                    .ok()
                    .map(|all| if is_text(col) { counts_only(all) } else { all }),
                withheld: summary.err().unwrap_or_default(),
            }
        };
        Ok(Self {
            records: frame.shape().rows,
            approximate: cells.release_level() == Level::Summaries,
            columns: cells
                .column_summary()?
                .into_iter()
                .enumerate()
                .map(column)
                .collect(),
        })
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

    fn cells(&self, quartile_digits: usize) -> [String; 8] {
        let (figures, digits) = (
            self.figures(),
            [
                12,
                12,
                7,
                7,
                quartile_digits,
                quartile_digits,
                quartile_digits,
            ],
        );
        std::array::from_fn(|col| match col {
            0 => self.name.clone(),
            1 if self.statistics.is_none() => "withheld".to_owned(),
            3 if self.is_text && self.statistics.is_some() => "text".to_owned(),
            _ if self.statistics.is_none() || (self.is_text && col > 3) => String::new(),
            _ => significant(figures[col - 1], digits[col - 1]),
        })
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([lower, median, upper], digits) = if self.approximate {
            (["~25%", "~50%", "~75%"], 5)
        } else {
            (["25%", "50%", "75%"], 7)
        };
        let headings = ["", "count", "missing", "mean", "sd", lower, median, upper];
        write_columns(
            f,
            headings,
            self.columns.iter().map(|column| column.cells(digits)),
        )?;
        let note = if self.approximate {
            " Quartiles (~) are approximate: they come from counts in bins."
        } else {
            ""
        };
        writeln!(f, "\n{} records.{note}", self.records)?;
        self.withheld()
            .try_for_each(|line| writeln!(f, "{}.", printable(&line)))
    }
}

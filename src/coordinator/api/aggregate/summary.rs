//! The summary of each column.

use serde::Serialize;

use super::Withheld;
use crate::coordinator::{Matrix, Result};
use crate::ops::{Guarded, Op};
use crate::policy::Level;

const QUARTILES: [f64; 3] = [0.25, 0.5, 0.75];

/// What the sites tell of one column: its statistics, or who withholds them.
pub type ColumnSummary = std::result::Result<ColumnStatistics, Vec<Withholding>>;

/// A column's statistics, over the records that have a value. One that needs more values than there
/// are is NaN.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ColumnStatistics {
    /// The records with a value.
    pub count: usize,
    /// The records without one.
    pub missing: usize,
    /// The mean.
    pub mean: f64,
    /// The sample standard deviation.
    pub sd: f64,
    /// The lower quartile, the median and the upper quartile.
    pub quartiles: [f64; 3],
    /// Whether the quartiles were estimated from counts in bins, as they are at `summaries`.
    pub approximate: bool,
}

/// A site's refusal to describe a column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Withholding {
    /// The site.
    pub site: String,
    /// The check that the column fails there.
    pub reason: Withheld,
}

/// A column's values at one or more sites.
#[derive(Clone, Debug, Default)]
pub(super) struct Moments {
    /// The count, the mean and the squared deviations at each site.
    pub sites: Vec<[f64; 3]>,
    pub count: f64,
    pub mean: f64,
    squares: f64,
    /// The sites where a group of records has values that are not whole numbers.
    pub fractional_sites: usize,
    pub withheld: Vec<Withholding>,
    /// The count at each site, unless it withholds the column.
    sizes: Vec<Option<f64>>,
}

impl Moments {
    fn add_site(&mut self, count: f64, mean: f64, squares: f64) {
        self.sites.push([count, mean, squares]);
        if count > 0.0 {
            let (gap, share) = (mean - self.mean, count / (self.count + count));
            self.squares += squares + gap * gap * self.count * share;
            self.mean = if gap.is_finite() {
                self.mean + gap * share
            } else {
                self.mean + mean
            };
            self.count += count;
        }
    }

    /// NaN for a single value, and for values whose squares overflow or vanish.
    pub fn sd(&self) -> f64 {
        let can_be_squared =
            self.squares.is_finite() && !(self.mean != 0.0 && self.mean.abs() < 1e-140);
        if self.count > 1.0 && can_be_squared {
            (self.squares / (self.count - 1.0)).sqrt()
        } else {
            f64::NAN
        }
    }
}

/// The count, the mean and the standard deviation over the sites that describe a column, the sites
/// that do not, and each site's count.
type PartialMoments = ([f64; 3], Vec<Withholding>, Vec<Option<f64>>);

impl Matrix {
    /// Each column's moments. A session that only plans takes every column to be empty.
    pub(super) fn moments(&self) -> Result<Vec<Moments>> {
        let cols = self.shape().cols;
        let mut columns = vec![Moments::default(); cols];
        for (site, summary) in Self::by_site(Op::Guarded(Guarded::Summary), &[self])? {
            let cells = summary.peek()?.unwrap_or_else(|| vec![0.0; 4 * cols]);
            for (col, moments) in columns.iter_mut().enumerate() {
                let [count, mean, squares, code] =
                    std::array::from_fn(|row| cells[row * cols + col]);
                moments.sizes.push((!count.is_nan()).then_some(count));
                match Withheld::from_code(code) {
                    Some(reason) => moments.withheld.push(Withholding {
                        site: site.clone().unwrap_or_default(),
                        reason,
                    }),
                    None => {
                        moments.fractional_sites += usize::from(code != Withheld::WHOLE_NUMBERS);
                        moments.add_site(count, mean, squares);
                    }
                }
            }
        }
        Ok(columns)
    }

    /// For each column, the records that have a value, unless a site withholds that.
    pub(crate) fn value_counts(&self) -> Result<Vec<Option<usize>>> {
        let count = |moments: Moments| {
            moments
                .withheld
                .is_empty()
                .then_some(moments.count as usize)
        };
        Ok(self.moments()?.into_iter().map(count).collect())
    }

    /// For each column, the sites that would not describe it.
    pub(crate) fn withholdings(&self) -> Result<Vec<Vec<Withholding>>> {
        Ok(self
            .moments()?
            .into_iter()
            .map(|moments| moments.withheld)
            .collect())
    }

    /// The moments of a single column.
    pub(crate) fn partial_moments(&self) -> Result<PartialMoments> {
        let moments = self.moments()?.remove(0);
        Ok((
            [moments.count, moments.mean, moments.sd()],
            moments.withheld,
            moments.sizes,
        ))
    }

    /// Describes each column, skipping its missing values. A column that fails a check at any site
    /// is withheld, and the others are given.
    pub fn column_summary(&self) -> Result<Vec<ColumnSummary>> {
        let (columns, approximate) = (self.moments()?, self.release_level() != Level::Rows);
        let quartiles = match approximate {
            true => self.search_bins(&columns, &QUARTILES)?,
            false => self.exact_quantiles(&columns, &QUARTILES)?,
        };
        let summary = |(moments, quartiles): (Moments, &[f64; 3])| {
            let statistics = ColumnStatistics {
                count: moments.count as usize,
                missing: self.shape().rows.saturating_sub(moments.count as usize),
                mean: if moments.count > 0.0 {
                    moments.mean
                } else {
                    f64::NAN
                },
                sd: moments.sd(),
                quartiles: *quartiles,
                approximate,
            };
            if moments.withheld.is_empty() {
                Ok(statistics)
            } else {
                Err(moments.withheld)
            }
        };
        Ok(columns
            .into_iter()
            .zip(quartiles.as_chunks().0)
            .map(summary)
            .collect())
    }
}

//! The named exits: operations that use order or small groups inside, and release only what is safe. With them are
//! two that need all of a site's records at once but release nothing.

use serde::{Deserialize, Serialize};

use super::Fate;
use super::nearest::EXTRA_COLUMNS;
use crate::matrix::{Axis, Shape};

/// A named exit. The first input holds the records. Parameters come as one row, which no site mistakes for records.
///
/// At `summaries`, the site replaces each `group` and `least` with its owner's thresholds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Exit {
    /// The upper triangle R with `t(R) %*% R == t(X) %*% X` and no negative pivot. A column that depends on earlier
    /// ones to working precision has a row of zeros.
    QrFactor,
    /// From records and one or more sets of centres, a row for each centre: the sums of the records nearest to it in
    /// its set, their count, their squared distances, and 1 if records of that set were moved.
    NearestCentre {
        /// The centres in a set.
        centres: usize,
        /// The records of a smaller cluster move to the nearest one that is this large.
        group: usize,
    },
    /// From records and as many ascending edges for each column, a row for each column: how many values are at most
    /// each edge. An edge between bins that were merged has NaN, as has every edge of a withheld column.
    Bins {
        /// Bins merge until each holds this many values, or none.
        group: usize,
        /// The fewest values in a column that is not withheld.
        least: usize,
    },
    /// From covariates, times, event flags and coefficients: the information matrix, above the score, above a row that
    /// starts with the partial log-likelihood.
    Cox(Ties),
    /// For each column: the number of values, their mean, their squared deviations, and 0 or a [`Withheld`] code.
    Summary {
        /// The smallest group that a column may set apart.
        group: usize,
        /// The fewest values in a column that is not withheld.
        least: usize,
    },
    /// For each record, its place between 0 and 1 in a shuffle.
    Folds {
        /// A worker replaces it with one derived from its private key, so the analyst can repeat a shuffle but not
        /// predict it.
        seed: u64,
    },
    /// For each column, the nearest one with no negative entry in which none has more than a fifth of the total. So it
    /// is `max(X, 0)` unless that would rest on a few records.
    SharedHinge,
}

/// How a Cox likelihood treats events at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ties {
    /// Each of them leaves the risk set by degrees.
    Efron,
    /// All of them see the whole risk set.
    Breslow,
}

/// Why a site withholds a column's summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    /// Rule 4.
    #[error("too few records have a value")]
    FewValues = 1,
    /// Rule 5.
    #[error("too few records differ from the commonest value")]
    RareValue,
    /// Rule 6: the count of values would single out the records without one.
    #[error("too few records lack a value")]
    FewMissing,
}

impl Withheld {
    /// The reason that a summary's last row holds as `code`.
    pub fn from_code(code: f64) -> Option<Self> {
        [Self::FewValues, Self::RareValue, Self::FewMissing].into_iter().find(|&reason| f64::from(reason as u8) == code)
    }
}

impl Exit {
    /// The name that a script's author knows the operation by.
    pub fn name(&self) -> &'static str {
        match self {
            Self::QrFactor => "qrFactor",
            Self::NearestCentre { .. } => "nearestCentreSums",
            Self::Bins { .. } => "binCounts",
            Self::Cox(_) => "coxSums",
            Self::Summary { .. } => "columnSummary",
            Self::Folds { .. } => "siteFolds",
            Self::SharedHinge => "sharedHinge",
        }
    }

    /// What becomes of the positions along `axis` of the input at `position`.
    pub(super) fn fate(&self, position: usize, axis: Axis) -> Fate {
        match (self, position, axis) {
            (Self::Folds { .. } | Self::SharedHinge, _, Axis::Rows) => Fate::Kept(axis),
            (_, 0, Axis::Rows) | (Self::Cox(_), 1 | 2, Axis::Rows) => Fate::Folded,
            _ => Fate::Scrambled,
        }
    }

    /// The shape of the result, or what the operation needs of its inputs.
    pub(super) fn shape_or_need(&self, inputs: &[Shape]) -> Result<Shape, String> {
        // How many times `size` goes into a row of parameters.
        let multiple = |row: Shape, size: usize| {
            row.cols.checked_div(size).filter(|&times| row.rows == 1 && times > 0 && times * size == row.cols)
        };
        let (shape, need) = match (self, inputs) {
            (Self::QrFactor, &[x]) => return Ok(Shape::new(x.cols, x.cols)),
            (Self::Summary { .. }, &[x]) => return Ok(Shape::new(4, x.cols)),
            (Self::Folds { .. }, &[x]) => return Ok(Shape::new(x.rows, 1)),
            (Self::SharedHinge, &[x]) => return Ok(x),
            (&Self::NearestCentre { centres, .. }, &[x, row]) => (
                multiple(row, centres.saturating_mul(x.cols))
                    .map(|sets| Shape::new(sets * centres, x.cols + EXTRA_COLUMNS)),
                "whole sets of centres with as many columns as the records",
            ),
            (Self::Bins { .. }, &[x, row]) => {
                (multiple(row, x.cols).map(|edges| Shape::new(x.cols, edges)), "as many edges for each column")
            }
            (Self::Cox(_), &[x, time, event, beta]) => {
                let fits = [time, event] == [Shape::new(x.rows, 1); 2] && multiple(beta, x.cols) == Some(1);
                let need = "a time and an event flag for each record, and a coefficient for each column";
                (fits.then(|| Shape::new(x.cols + 2, x.cols)), need)
            }
            _ => (None, "another number of inputs"),
        };
        shape.ok_or_else(|| need.to_owned())
    }
}

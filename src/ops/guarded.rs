//! Operations whose results depend on the owner's thresholds or key. No device has a kernel for
//! them: the release policy computes each from general operations.

use super::AxisEffect;
use crate::matrix::{Axis, Shape};

/// An operation that the release policy computes. The first input holds the records. Parameters
/// come as one row, which no site mistakes for records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guarded {
    /// From records and one or more sets of centres, a row for each centre: the sums of the records
    /// nearest to it in its set, their count, their squared distances, and 1 if records of that set
    /// were moved out of a small cluster.
    NearestCentre {
        /// The centres in a set.
        centres: usize,
    },
    /// From records and as many ascending edges for each column, a row for each column: how many
    /// values are at most each edge. An edge between bins that were merged has NaN, as has every
    /// edge of a withheld column.
    Bins,
    /// For each column: the number of values, their mean, their squared deviations, and 0 or why it
    /// is withheld.
    Summary,
    /// For each record, its place between 0 and 1 in a shuffle.
    Folds {
        /// A site mixes it with its private key, so the analyst can repeat a shuffle but not
        /// predict it.
        seed: u64,
    },
    /// For each column, the nearest one with no negative entry whose total rests on a whole group
    /// of records. That is `max(X, 0)` unless a few records would carry most of it.
    SharedHinge,
}

impl Guarded {
    /// The name that a script's author knows the operation by.
    pub fn name(&self) -> &'static str {
        match self {
            Self::NearestCentre { .. } => "nearestCentreSums",
            Self::Bins => "binCounts",
            Self::Summary => "columnSummary",
            Self::Folds { .. } => "siteFolds",
            Self::SharedHinge => "sharedHinge",
        }
    }

    /// What becomes of the positions along `axis` of the input at `position`.
    pub(super) fn axis_effect(&self, position: usize, axis: Axis) -> AxisEffect {
        match (self, position, axis) {
            (Self::Folds { .. } | Self::SharedHinge, _, Axis::Rows) => AxisEffect::Kept(axis),
            (_, 0, Axis::Rows) => AxisEffect::Folded,
            _ => AxisEffect::Reordered,
        }
    }

    /// The shape of the result, or what the operation needs of its inputs.
    pub(super) fn shape_or_need(&self, inputs: &[Shape]) -> Result<Shape, String> {
        // How many times `size` goes into a row of parameters.
        let multiple = |row: Shape, size: usize| {
            row.cols
                .checked_div(size)
                .filter(|&times| row.rows == 1 && times > 0 && times * size == row.cols)
        };
        let (shape, need) = match (self, inputs) {
            (Self::Summary, &[x]) => return Ok(Shape::new(4, x.cols)),
            (Self::Folds { .. }, &[x]) => return Ok(Shape::new(x.rows, 1)),
            (Self::SharedHinge, &[x]) => return Ok(x),
            (&Self::NearestCentre { centres }, &[x, row]) => (
                multiple(row, centres.saturating_mul(x.cols))
                    .map(|sets| Shape::new(sets * centres, x.cols + 3)),
                "whole sets of centres with as many columns as the records",
            ),
            (Self::Bins, &[x, row]) => (
                multiple(row, x.cols).map(|edges| Shape::new(x.cols, edges)),
                "as many edges for each column",
            ),
            _ => (None, "another number of inputs"),
        };
        shape.ok_or_else(|| need.to_owned())
    }
}

//! Operations whose results depend on the owner's thresholds or key. No device has a kernel for
//! them: the release policy computes each from general operations.

use std::sync::Arc;

use super::shape_rule::clipped_sum;
use super::{AxisEffect, Code, Coding, Number};
use crate::matrix::{Axis, Shape};

/// An operation that the release policy computes. The first input holds the records. Parameters
/// come as one row, which no site mistakes for records.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
    /// A [clipped sum](super::Op::ClippedSum) of one or two inputs, with noise.
    NoisySum {
        /// The greatest length of a record's contribution.
        bound: Number,
        /// What it takes from the budget, in the units of the policy's `Rho`.
        cost: u64,
        /// Keeps two requests for the same sum apart, so that each gets noise of its own.
        draw: u64,
    },
    /// A column's values whose noisy counts pass a threshold, as text, padded with missing values.
    NoisyLevels {
        /// The rows of the result.
        most: usize,
        /// As for [`Self::NoisySum`].
        cost: u64,
        /// As for [`Self::NoisySum`].
        draw: u64,
    },
    /// A column's values that a whole group of records has, as text, padded with missing values.
    CommonLevels {
        /// The rows of the result.
        most: usize,
    },
    /// The records at each level of one column of a frame, or at each pair of levels of two. A last
    /// row and column count the values that are not listed. A count that is hidden is NaN.
    Counts(Arc<[Coding]>),
    /// From a column that is 1 for the records to keep, and one that flags the records with a
    /// missing value: the first, changed so that neither side is smaller than a group.
    Cohort,
    /// From the same inputs: 1 if that drops more records than were asked for, 2 if it drops them
    /// all, and otherwise 0.
    CohortChange,
    /// For each record, 1 if a whole group shares each of its values.
    IsCommon,
    /// From a frame of times, event flags and groups, [`Self::LIFE_TABLE_STEPS`] rows for each
    /// group. A row has the mean time and the size of one step of events, and then of one step of
    /// censored records. The first size of a series that is withheld is NaN.
    LifeTable(Arc<Coding>),
}

/// The number of levels that `coding` lists for one of the columns of `x`.
fn levels(coding: &Coding, x: Shape) -> Option<usize> {
    match &coding.code {
        Code::Levels(levels) if coding.source < x.cols && !coding.one_hot => Some(levels.len()),
        _ => None,
    }
}

impl Guarded {
    /// The most steps in one series of a [`Self::LifeTable`].
    pub const LIFE_TABLE_STEPS: usize = 256;

    /// What it takes from the privacy budget, if it adds noise.
    pub fn cost(&self) -> Option<u64> {
        match *self {
            Self::NoisySum { cost, .. } | Self::NoisyLevels { cost, .. } => Some(cost),
            _ => None,
        }
    }

    /// The name that a script's author knows the operation by.
    pub fn name(&self) -> &'static str {
        match self {
            Self::NearestCentre { .. } => "nearestCentreSums",
            Self::Bins => "binCounts",
            Self::Summary => "columnSummary",
            Self::Folds { .. } => "siteFolds",
            Self::SharedHinge => "sharedHinge",
            Self::NoisySum { .. } => "noisySum",
            Self::NoisyLevels { .. } => "noisy levels",
            Self::CommonLevels { .. } => "levels",
            Self::Counts(_) => "counts",
            Self::Cohort | Self::CohortChange => "subset",
            Self::IsCommon => "common values",
            Self::LifeTable(_) => "life table",
        }
    }

    /// What becomes of the positions along `axis` of the input at `position`.
    pub(super) fn axis_effect(&self, position: usize, axis: Axis) -> AxisEffect {
        match (self, position, axis) {
            (
                Self::Folds { .. } | Self::SharedHinge | Self::Cohort | Self::IsCommon,
                _,
                Axis::Rows,
            ) => AxisEffect::Kept(axis),
            (Self::NoisySum { .. } | Self::CohortChange, _, Axis::Rows) => AxisEffect::Folded,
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
            (Self::Folds { .. } | Self::IsCommon, &[x]) => return Ok(Shape::new(x.rows, 1)),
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
            (Self::NoisySum { .. }, _) => return clipped_sum(inputs),
            (&Self::NoisyLevels { most, .. } | &Self::CommonLevels { most }, &[x]) => {
                ((x.cols == 1).then_some(Shape::new(most, 1)), "one column")
            }
            (Self::Counts(codings), &[x]) => {
                let side = |coding| Some(levels(coding, x)? + 1);
                let sides = match &codings[..] {
                    [rows] => side(rows).zip(Some(1)),
                    [rows, cols] => side(rows).zip(side(cols)),
                    _ => None,
                };
                (
                    sides.map(|(rows, cols)| Shape::new(rows, cols)),
                    "the levels of one or two of its columns",
                )
            }
            (Self::Cohort | Self::CohortChange, &[keep, gaps]) => (
                (keep == gaps && keep.cols == 1).then_some(if *self == Self::Cohort {
                    keep
                } else {
                    Shape::SCALAR
                }),
                "single columns of one length",
            ),
            (Self::LifeTable(groups), &[x]) => (
                levels(groups, x)
                    .filter(|_| x.cols == 3)
                    .map(|groups| Shape::new(groups * Self::LIFE_TABLE_STEPS, 4)),
                "times, event flags and groups",
            ),
            _ => (None, "another number of inputs"),
        };
        shape.ok_or_else(|| need.to_owned())
    }
}

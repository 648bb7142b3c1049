//! The family of statistics over a window that rolls down the rows.

use super::Reduction;

/// What to compute in each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Window {
    /// The total.
    Sum,
    /// The mean.
    Mean,
    /// The smallest cell.
    Min,
    /// The largest cell.
    Max,
}

impl Window {
    /// Every member.
    pub const ALL: &[Self] = &[Self::Sum, Self::Mean, Self::Min, Self::Max];

    /// The member's name in DML and in pandas.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            _ => self.reduction().name(),
        }
    }

    /// How the cells of a window fold together.
    pub fn reduction(self) -> Reduction {
        match self {
            Self::Sum | Self::Mean => Reduction::Sum,
            Self::Min => Reduction::Min,
            Self::Max => Reduction::Max,
        }
    }

    /// What that fold is divided by, in a window of so many `rows`.
    pub fn divisor(self, rows: usize) -> Option<f64> {
        (self == Self::Mean).then_some(rows as f64)
    }
}

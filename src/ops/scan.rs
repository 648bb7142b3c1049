//! The family of cumulative scans, which run down the rows.

use super::Reduction;

/// A running result down each column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scan {
    /// The running total.
    Sum,
    /// The running product.
    Prod,
    /// The smallest cell so far.
    Min,
    /// The largest cell so far.
    Max,
    /// From columns y and w, one column `z[i] = y[i] + w[i] * z[i-1]`, where z starts from 0.
    SumProd,
}

impl Scan {
    /// Every member.
    pub const ALL: &[Self] = &[Self::Sum, Self::Prod, Self::Min, Self::Max, Self::SumProd];

    /// The member's name in DML.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "cumsum",
            Self::Prod => "cumprod",
            Self::Min => "cummin",
            Self::Max => "cummax",
            Self::SumProd => "cumsumprod",
        }
    }

    /// The reduction whose running value this is. `cumsumprod` has none.
    pub fn reduction(self) -> Option<Reduction> {
        match self {
            Self::Sum => Some(Reduction::Sum),
            Self::Prod => Some(Reduction::Prod),
            Self::Min => Some(Reduction::Min),
            Self::Max => Some(Reduction::Max),
            Self::SumProd => None,
        }
    }

    /// The carry into the first row.
    pub fn identity(self) -> f64 {
        self.reduction().map_or(0.0, Reduction::identity)
    }

    /// Whether a carry worked out from totals can be wrong by more than rounding while every value
    /// of the serial loop is in range: a stretch's own product can overflow, underflow or meet 0 x
    /// Inf.
    pub fn multiplies(self) -> bool {
        matches!(self, Self::Prod | Self::SumProd)
    }

    /// Whether the carry that a stretch was started from can stand for the value that the stretch
    /// before it really ended on. Where it cannot, the stretch is scanned again from the real one.
    pub fn accepts_carry(self, predicted: f64, real: f64) -> bool {
        let close = !self.multiplies() || (predicted - real).abs() <= 1e-11 * real.abs();
        let both_finite = predicted.is_finite() && real.is_finite();
        predicted == real || (predicted.is_nan() && real.is_nan()) || (both_finite && close)
    }
}

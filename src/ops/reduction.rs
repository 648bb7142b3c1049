//! The family of reductions.

use super::math::{max, min};
use super::{Binary, BinaryKernel};
use crate::matrix::{Axis, Shape};

/// A way to fold many cells into one. Means and variances are built from these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The total.
    Sum,
    /// The product.
    Prod,
    /// The smallest cell, or NaN if there is one.
    Min,
    /// The largest cell, or NaN if there is one.
    Max,
}

impl Reduction {
    /// Every member.
    pub const ALL: &[Self] = &[Self::Sum, Self::Prod, Self::Min, Self::Max];

    /// The member's name in DML, the operation that merges two partial results, and the result for
    /// no cells.
    fn definition(self) -> (&'static str, Binary, f64) {
        match self {
            Self::Sum => ("sum", Binary::Add, 0.0),
            Self::Prod => ("prod", Binary::Mul, 1.0),
            Self::Min => ("min", Binary::Min, f64::INFINITY),
            Self::Max => ("max", Binary::Max, f64::NEG_INFINITY),
        }
    }

    /// The member's name in DML.
    pub fn name(self) -> &'static str {
        self.definition().0
    }

    /// The operation that merges two partial results.
    pub fn merge(self) -> Binary {
        self.definition().1
    }

    /// The result for no cells.
    pub fn identity(self) -> f64 {
        self.definition().2
    }

    /// Runs `kernel` with [`Self::merge`] inlined. Unlike [`Binary::specialize`], this compiles
    /// four loops only.
    #[inline(always)]
    pub fn specialize<K: BinaryKernel>(self, kernel: K) -> K::Output {
        match self {
            Self::Sum => kernel.run(|(a, b)| a + b),
            Self::Prod => kernel.run(|(a, b)| a * b),
            Self::Min => kernel.run(|(a, b)| min(a, b)),
            Self::Max => kernel.run(|(a, b)| max(a, b)),
        }
    }
}

/// The cells that a reduction folds together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Over {
    /// All of them, as `sum` does.
    All,
    /// Down the rows, leaving one value a column, as `colSums` does.
    Rows,
    /// Across the columns, leaving one value a row, as `rowSums` does.
    Cols,
}

impl Over {
    /// Whether positions along `axis` are folded together.
    pub fn folds(self, axis: Axis) -> bool {
        self == Self::All || self == axis.into()
    }

    /// The shape of the result for an input of `shape`.
    pub fn shape(self, shape: Shape) -> Shape {
        let len = |axis| if self.folds(axis) { 1 } else { shape.len(axis) };
        Shape::new(len(Axis::Rows), len(Axis::Cols))
    }

    /// The same cells of the transposed matrix.
    pub fn transposed(self) -> Self {
        match self {
            Self::All => Self::All,
            Self::Rows => Self::Cols,
            Self::Cols => Self::Rows,
        }
    }
}

impl From<Axis> for Over {
    fn from(axis: Axis) -> Self {
        match axis {
            Axis::Rows => Self::Rows,
            Axis::Cols => Self::Cols,
        }
    }
}

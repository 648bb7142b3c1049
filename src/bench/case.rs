//! What a benchmark case is: its inputs, its work, and two independent ways to compute it.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;
use serde::Serialize;

use super::{algorithms, kernels};
use crate::matrix::{Dense, Pool, Shape};
use crate::{Matrix, Result};

/// A kernel or an algorithm to time.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// Its name on the command line.
    pub name: &'static str,
    /// The group that it belongs to.
    pub family: Family,
    /// What it computes, as a script would say it.
    pub formula: &'static str,
    pub(super) form: Form,
    /// The smallest X that it is defined for.
    pub(super) least: Shape,
    /// From the rows and columns of X: the inputs, with X first.
    pub(super) inputs: fn(usize, usize) -> Vec<Input>,
    /// From the rows and columns of X.
    pub(super) work: fn(f64, f64) -> Cost,
    pub(super) compute: fn(&[Matrix]) -> Result<Matrix>,
    /// The same result from code that shares nothing with the kernels.
    pub(super) reference: fn(&[ArrayView2<f64>]) -> Array2<f64>,
}

/// A group of cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Family {
    /// Rectangles of a matrix.
    Slices,
    /// Element-wise chains.
    Maps,
    /// Sums of all cells, of columns and of rows.
    Reductions,
    /// Matrix products.
    Products,
    /// A matrix times its own transpose.
    Grams,
    /// Cumulative scans.
    Scans,
    /// Two products in one read of X.
    Chains,
    /// Whole algorithms.
    Algorithms,
}

impl From<Family> for &str {
    fn from(family: Family) -> Self {
        match family {
            Family::Slices => "slices",
            Family::Maps => "maps",
            Family::Reductions => "reductions",
            Family::Products => "products",
            Family::Grams => "grams",
            Family::Scans => "scans",
            Family::Chains => "chains",
            Family::Algorithms => "algorithms",
        }
    }
}

/// The shapes that suit a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Tall,
    /// Any shape, but the standard sizes are squares.
    Square,
    /// Exactly two columns.
    Pairs,
}

/// The least that a case must do, which its rates are worked out from.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// The cells read from memory.
    pub read: f64,
    /// The cells written to memory.
    pub written: f64,
    /// The arithmetic, where a multiply-add is 2 and any other function is 1.
    pub flops: f64,
}

/// One input of a case: its rows, its columns and the range of its values.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Input(pub usize, pub usize, pub Fill);

/// What an input's cells are drawn from.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fill {
    /// From -1 to 1.
    Signed,
    /// From 0 to 1, for weights and for sums that must not cancel.
    Positive,
    /// Each row of numbers from 1 to 2 over the row before, so that a product of millions stays in
    /// range. Numbers near 1 would too, but their products round with a bias, which float32 cannot
    /// bear.
    Ratios,
    /// Signed, with columns that grow from 0.5 to 3 times that, so that solvers take some steps.
    Features,
}

impl Input {
    fn shape(self) -> Shape {
        Shape::new(self.0, self.1)
    }

    /// A cell is a hash of its position (SplitMix64), so that `benches/gpu/workloads.py` can make
    /// the same data.
    fn generate(self, stream: usize) -> Dense {
        let Self(_, cols, fill) = self;
        let unit = |index: usize| {
            let mut bits =
                (((stream as u64) << 48) + index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            (bits >> 11) as f64 / (1_u64 << 53) as f64
        };
        let cell = |index: usize| match fill {
            Fill::Signed => 2.0 * unit(index) - 1.0,
            Fill::Positive => unit(index),
            Fill::Ratios => (1.0 + unit(index + cols)) / (1.0 + unit(index)),
            Fill::Features => {
                (2.0 * unit(index) - 1.0) * (0.5 + 2.5 * (index % cols) as f64 / cols as f64)
            }
        };
        // A worker's datasets lie in a pool's huge pages, which are quicker to read than a
        // vector's.
        let mut cells = Pool::default()
            .take(self.shape().cells())
            .expect("the shape has been checked to fit");
        cells
            .par_iter_mut()
            .enumerate()
            .for_each(|(index, out)| *out = cell(index));
        Dense::new(self.shape(), cells)
    }
}

impl Case {
    /// The number of standard sizes.
    pub const SIZES: u32 = 7;

    /// Every case.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        kernels::CASES.iter().chain(algorithms::CASES)
    }

    /// The shape of X at one standard size. Each has four times the cells of the one before,
    /// whatever `cols` is.
    pub fn standard_shape(&self, size: u32, cols: usize) -> Shape {
        let with_cols = |cols: usize| Shape::new((25_000 << (2 * size)) / cols, cols);
        match self.form {
            Form::Tall => with_cols(cols),
            Form::Pairs => with_cols(2),
            Form::Square => Shape::new(64 << size, 64 << size),
        }
    }

    /// Whether the case is defined for an X of this shape.
    pub(super) fn accepts(&self, shape: Shape) -> bool {
        shape.rows >= self.least.rows && shape.cols >= self.least.cols
    }

    /// The least work for an X of this shape.
    pub fn work(&self, shape: Shape) -> Cost {
        (self.work)(shape.rows as f64, shape.cols as f64)
    }

    /// About the host memory that a measurement takes, with the reference's temporaries and each
    /// device's result.
    pub(super) fn bytes_needed(&self, shape: Shape) -> f64 {
        let inputs: f64 = (self.inputs)(shape.rows, shape.cols)
            .iter()
            .map(|input| input.shape().bytes() as f64)
            .sum();
        3.0 * inputs + 4.0 * self.work(shape).written * size_of::<f64>() as f64
    }

    /// The inputs for an X of this shape. They are the same on every run.
    pub fn generate(&self, shape: Shape) -> Vec<Dense> {
        let inputs = (self.inputs)(shape.rows, shape.cols).into_iter();
        inputs
            .enumerate()
            .map(|(stream, input)| input.generate(stream))
            .collect()
    }

    /// The right result for inputs from [`Self::generate`].
    pub fn expected(&self, inputs: &[Dense]) -> Expected {
        fn borrow(input: &Dense) -> ArrayView2<'_, f64> {
            let Shape { rows, cols } = input.shape();
            ArrayView2::from_shape((rows, cols), input.view().with_gaps())
                .expect("the cells fill the shape")
        }
        Expected((self.reference)(&inputs.iter().map(borrow).collect::<Vec<_>>()).into())
    }
}

/// The reference's result.
#[derive(Debug)]
pub struct Expected(Dense);

impl Expected {
    /// The largest difference in any cell, as a share of the largest expected cell. A wrong shape
    /// or a NaN makes it infinite.
    pub fn error_of(&self, result: &Dense) -> f64 {
        if result.shape() != self.0.shape() {
            return f64::INFINITY;
        }
        let (mut worst, mut largest) = (0.0, f64::MIN_POSITIVE);
        for (got, wanted) in result.view().rows().zip(self.0.view().rows()) {
            for (got, wanted) in got.iter().zip(wanted) {
                let difference = (got - wanted).abs();
                if !difference.is_finite() {
                    return f64::INFINITY;
                }
                (worst, largest) = (difference.max(worst), wanted.abs().max(largest));
            }
        }
        worst / largest
    }

    /// The sum of the squared cells, by which another program can tell that it computes the same
    /// thing.
    pub(super) fn checksum(&self) -> f64 {
        self.0.view().cells().map(|cell| cell * cell).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_shows_one_wrong_cell_a_nan_and_a_wrong_shape() {
        let expected = Expected(Dense::column(vec![1.0, -4.0, 2.0]));
        let error = |cells: &[f64]| expected.error_of(&Dense::column(cells.to_vec()));
        assert_eq!(error(&[1.0, -4.0, 2.0]), 0.0);
        assert_eq!(error(&[1.0, -4.0, 3.0]), 0.25);
        assert_eq!(error(&[f64::NAN, -4.0, 2.0]), f64::INFINITY);
        assert_eq!(error(&[1.0, -4.0]), f64::INFINITY);
    }
}

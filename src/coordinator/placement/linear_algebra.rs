//! Systems and factorisations. These have no federated form, so they collect their inputs.

use crate::coordinator::graph::node::Place;
use crate::coordinator::{Matrix, Result};
use crate::matrix::Axis;
use crate::ops::{Factor, Op};

impl Matrix {
    /// The x for which `self %*% x` is `b`, by least squares where this matrix is tall.
    pub fn solve(&self, b: &Self) -> Result<Self> {
        Self::at_one_place(Place::Local, Op::Solve, &[self, b])
    }

    /// The parts of a factorisation, which have the given numbers of rows.
    fn factor<const N: usize>(&self, factor: Factor, rows: [usize; N]) -> Result<[Self; N]> {
        let packed = Self::at_one_place(Place::Local, Op::Factor(factor), &[self])?;
        let (mut parts, mut start) = (std::array::from_fn(|_| packed.clone()), 0);
        for (part, rows) in parts.iter_mut().zip(rows) {
            *part = packed.slice_axis(Axis::Rows, start..start + rows)?;
            start += rows;
        }
        Ok(parts)
    }

    /// The inverse.
    pub fn inverse(&self) -> Result<Self> {
        Self::at_one_place(Place::Local, Op::Factor(Factor::Inverse), &[self])
    }

    /// The lower Cholesky factor.
    pub fn cholesky(&self) -> Result<Self> {
        Self::at_one_place(Place::Local, Op::Factor(Factor::Cholesky), &[self])
    }

    /// Of a symmetric matrix: a column of ascending eigenvalues, and the eigenvectors as columns.
    /// Each vector's largest entry is positive.
    pub fn eigen(&self) -> Result<(Self, Self)> {
        let [values, vectors] = self.factor(Factor::Eigen, [1, self.shape().rows])?;
        Ok((values.t(), vectors))
    }

    /// The thin singular value decomposition: U, a column of descending singular values, and V.
    pub fn svd(&self) -> Result<(Self, Self, Self)> {
        let [values, left, right] =
            self.factor(Factor::Svd, [1, self.shape().rows, self.shape().cols])?;
        Ok((left, values.t(), right))
    }

    /// The QR decomposition: the Householder vectors as columns, and R.
    pub fn qr(&self) -> Result<(Self, Self)> {
        Ok(self.factor(Factor::Qr, [self.shape().rows; 2])?.into())
    }
}

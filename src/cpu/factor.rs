//! Linear systems and factorisations, on faer.

use faer::linalg::solvers::{DenseSolveCore, Solve, SolveLstsq};
use faer::{Mat, MatRef, Side};

use super::Context;
use super::product::as_faer;
use crate::matrix::{Dense, Shape, View};
use crate::ops::{ComputeError, Factor};

const SINGULAR: ComputeError = ComputeError::Domain("the matrix is singular");
const NO_CONVERGENCE: ComputeError = ComputeError::Domain("the factorisation did not converge");

/// The matrices one below another.
fn stack(pieces: &[MatRef<f64>], shape: Shape, context: Context) -> Result<Dense, ComputeError> {
    let mut cells = context.pool.take(shape.cells())?;
    let values = pieces
        .iter()
        .flat_map(|piece| piece.row_iter())
        .flat_map(|row| row.iter());
    cells
        .iter_mut()
        .zip(values)
        .for_each(|(cell, value)| *cell = *value);
    Ok(Dense::new(shape, cells))
}

/// Fails if a pivot is so small that a solution would be rounding error alone.
///
/// `scales` are the sizes of the pivots' columns, so that the units of a column do not matter.
fn check_pivots(triangle: MatRef<f64>, scales: impl Fn(usize) -> f64) -> Result<(), ComputeError> {
    let lost = |i| triangle[(i, i)].abs() <= f64::EPSILON * scales(i);
    if (0..triangle.ncols()).any(lost) {
        Err(SINGULAR)
    } else {
        Ok(())
    }
}

fn lu(a: MatRef<f64>) -> Result<faer::linalg::solvers::PartialPivLu<f64>, ComputeError> {
    let lu = a.partial_piv_lu();
    let (lower, upper) = (lu.L(), lu.U());
    // A pivot is what is left after these terms were subtracted.
    check_pivots(upper, |i| {
        (0..i).map(|k| (lower[(i, k)] * upper[(k, i)]).abs()).sum()
    })?;
    Ok(lu)
}

pub fn solve(a: View, b: View, shape: Shape, context: Context) -> Result<Dense, ComputeError> {
    let _reserved = context.pool.reserve(
        a.shape()
            .bytes()
            .saturating_add(b.shape().bytes())
            .saturating_mul(3),
    )?;
    let (a, b) = (as_faer(a, false), as_faer(b, false));
    let solution = if a.nrows() == a.ncols() {
        lu(a)?.solve(b)
    } else {
        let qr = a.qr();
        check_pivots(qr.thin_R(), |i| 4.0 * a.col(i).norm_l2())?;
        qr.solve_lstsq(b)
    };
    stack(&[solution.as_ref()], shape, context)
}

pub fn factor(
    factor: Factor,
    x: View,
    shape: Shape,
    context: Context,
) -> Result<Dense, ComputeError> {
    let _reserved = context.pool.reserve(x.shape().bytes().saturating_mul(6))?;
    let a = as_faer(x, false);
    if !a.is_all_finite() {
        return Err(ComputeError::Domain(
            "the matrix to factorise holds NaN or an infinity",
        ));
    }
    if matches!(factor, Factor::Cholesky | Factor::Eigen)
        && (a - a.transpose()).norm_max() > 1e-10 * a.norm_max()
    {
        return Err(ComputeError::Domain("the matrix is not symmetric"));
    }
    match factor {
        Factor::Inverse => stack(&[lu(a)?.inverse().as_ref()], shape, context),
        Factor::Cholesky => {
            let llt = a
                .llt(Side::Lower)
                .map_err(|_| ComputeError::Domain("the matrix is not positive definite"))?;
            stack(&[llt.L()], shape, context)
        }
        Factor::Eigen => {
            let eigen = a
                .self_adjoint_eigen(Side::Lower)
                .map_err(|_| NO_CONVERGENCE)?;
            let vectors = eigen.U() * signs(eigen.U()).as_diagonal();
            stack(
                &[
                    eigen.S().column_vector().transpose().as_mat(),
                    vectors.as_ref(),
                ],
                shape,
                context,
            )
        }
        Factor::Svd => {
            let svd = a.thin_svd().map_err(|_| NO_CONVERGENCE)?;
            let signs = signs(svd.V());
            let (left, right) = (svd.U() * signs.as_diagonal(), svd.V() * signs.as_diagonal());
            stack(
                &[
                    svd.S().column_vector().transpose().as_mat(),
                    left.as_ref(),
                    right.as_ref(),
                ],
                shape,
                context,
            )
        }
        Factor::Qr => {
            let qr = a.qr();
            let (basis, r) = (qr.Q_basis(), qr.R());
            // faer scales each Householder vector to start with 1, and SystemDS leaves it as the
            // column less its image.
            let scale = |col: usize| -2.0 * r[(col, col)] / basis.col(col).squared_norm_l2();
            let scales: Vec<f64> = (0..basis.ncols()).map(scale).collect();
            let vectors = Mat::from_fn(a.nrows(), a.ncols(), |i, j| {
                scales.get(j).map_or(0.0, |s| s * basis[(i, j)])
            });
            let r = Mat::from_fn(
                a.nrows(),
                a.ncols(),
                |i, j| if i <= j { r[(i, j)] } else { 0.0 },
            );
            stack(&[vectors.as_ref(), r.as_ref()], shape, context)
        }
    }
}

/// For each column, the sign that makes its largest entry positive. A vector's sign is otherwise
/// left to rounding, and would differ between two splits of the same data.
fn signs(vectors: MatRef<f64>) -> faer::Col<f64> {
    faer::Col::from_fn(vectors.ncols(), |col| {
        let largest = vectors.col(col).norm_max();
        vectors
            .col(col)
            .iter()
            .find(|entry| entry.abs() >= largest * (1.0 - 1e-8))
            .map_or(1.0, |entry| entry.signum())
    })
}

//! Linear systems and factorisations, on faer.

use faer::{Mat, MatRef};

use super::Context;
use super::decompose::{self, Lu, Qr};
use super::product::as_faer;
use crate::matrix::{Dense, Shape, View};
use crate::ops::{ComputeError, Factor};

const SINGULAR: ComputeError = ComputeError::Domain("the matrix is singular");
const NO_CONVERGENCE: ComputeError = ComputeError::Domain("the factorisation did not converge");
/// Rows and columns are exchanged in bands of this many, which stay in the cache.
const BAND: usize = 16;

/// The matrices one below another.
fn stack(pieces: &[MatRef<f64>], shape: Shape, context: Context) -> Result<Dense, ComputeError> {
    let mut cells = context.pool.take(shape.cells())?;
    let (mut rest, mut bands) = (&mut cells[..], Vec::new());
    for piece in pieces {
        let own = rest
            .split_off_mut(..piece.nrows() * shape.cols)
            .expect("the pieces fill the shape");
        let tops = (0..piece.nrows()).step_by(BAND);
        bands.extend(
            tops.zip(own.chunks_mut(BAND * shape.cols))
                .map(|(top, out)| (piece.subrows(top, out.len() / shape.cols), out)),
        );
    }
    context.map(bands, |(band, out)| {
        for (col, cells) in band.col_iter().enumerate() {
            for (row, &cell) in cells.iter().enumerate() {
                out[row * shape.cols + col] = cell;
            }
        }
    })?;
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

fn lu(a: MatRef<f64>, context: Context) -> Result<Lu, ComputeError> {
    let lu = Lu::of(a, decompose::shares(a, context));
    let both = lu.packed.as_ref();
    // A pivot is what is left after these terms were subtracted.
    check_pivots(both, |i| {
        (0..i).map(|k| (both[(i, k)] * both[(k, i)]).abs()).sum()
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
        lu(a, context)?.solve(b)
    } else {
        let qr = Qr::of(a, decompose::shares(a, context));
        // The reflections keep each column's length.
        if qr.rank < a.ncols() {
            return Err(SINGULAR);
        }
        check_pivots(qr.packed.as_ref(), |i| {
            4.0 * qr.packed.col(i).subrows(0, i + 1).norm_l2()
        })?;
        qr.solve(b)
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
    if matches!(factor, Factor::Cholesky | Factor::Eigen) && asymmetry(a) > 1e-10 * a.norm_max() {
        return Err(ComputeError::Domain("the matrix is not symmetric"));
    }
    let par = decompose::shares(a, context);
    let stack = |pieces: &[MatRef<f64>]| stack(pieces, shape, context);
    match factor {
        Factor::Inverse => stack(&[lu(a, context)?.inverse().as_ref()]),
        Factor::Cholesky => {
            let not_definite = ComputeError::Domain("the matrix is not positive definite");
            stack(&[decompose::cholesky(a.transpose(), par)
                .ok_or(not_definite)?
                .as_ref()])
        }
        Factor::Eigen => {
            let (values, mut vectors) = decompose::eigen(a, par).ok_or(NO_CONVERGENCE)?;
            fix_signs(&mut vectors, None);
            stack(&[
                values.column_vector().transpose().as_mat(),
                vectors.as_ref(),
            ])
        }
        Factor::Svd => {
            let (values, [mut left, mut right]) =
                decompose::singular_values(a, par).ok_or(NO_CONVERGENCE)?;
            fix_signs(&mut right, Some(&mut left));
            stack(&[
                values.column_vector().transpose().as_mat(),
                left.as_ref(),
                right.as_ref(),
            ])
        }
        Factor::Qr => stack(&reflections(Qr::of(a, par)).each_ref().map(Mat::as_ref)),
    }
}

/// The Householder vectors and R as SystemDS has them. faer scales each vector to start with 1,
/// and SystemDS so that its squared length is twice its first cell.
fn reflections(
    Qr {
        packed: mut vectors,
        rank,
        ..
    }: Qr,
) -> [Mat<f64>; 2] {
    let (rows, cols) = vectors.shape();
    let mut r = Mat::from_fn(
        rows,
        cols,
        |i, j| if i <= j { vectors[(i, j)] } else { 0.0 },
    );
    for (index, mut col) in vectors.col_iter_mut().enumerate() {
        col.as_mut()
            .subrows_mut(0, if index < rank { index + 1 } else { rows })
            .fill(0.0);
        if index >= rank {
            continue;
        }
        // With only zeros below the pivot, faer leaves the row as it is. The vector would turn it round.
        if col.norm_max() == 0.0 {
            r.row_mut(index)
                .iter_mut()
                .for_each(|cell| *cell = 0.0 - *cell);
        }
        col[index] = 1.0;
        let scale = 2.0 / col.squared_norm_l2();
        col.iter_mut().skip(index).for_each(|cell| *cell *= scale);
    }
    [vectors, r]
}

/// The largest difference between a cell and its mirror image.
fn asymmetry(a: MatRef<f64>) -> f64 {
    let band = |top: usize| {
        let (rows, end) = (BAND.min(a.nrows() - top), a.nrows().min(top + BAND));
        (a.submatrix(top, 0, rows, end) - a.transpose().submatrix(top, 0, rows, end)).norm_max()
    };
    (0..a.nrows()).step_by(BAND).map(band).fold(0.0, f64::max)
}

/// Makes the largest entry of each of `vectors` positive, and turns its partner with it. A vector's
/// sign is otherwise left to rounding, and would differ between two splits of the same data.
fn fix_signs(vectors: &mut Mat<f64>, mut partners: Option<&mut Mat<f64>>) {
    for col in 0..vectors.ncols() {
        let (vector, largest) = (vectors.col(col), vectors.col(col).norm_max());
        let leading = vector
            .iter()
            .find(|entry| entry.abs() >= largest * (1.0 - 1e-8));
        if leading.is_some_and(|&entry| entry < 0.0) {
            for matrix in [Some(&mut *vectors), partners.as_deref_mut()]
                .into_iter()
                .flatten()
            {
                matrix
                    .col_mut(col)
                    .iter_mut()
                    .for_each(|entry| *entry = -*entry);
            }
        }
    }
}

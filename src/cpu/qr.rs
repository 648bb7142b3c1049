//! The R factor of a tall matrix: Householder reflections fold one panel of rows after another into
//! a triangle.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::{Context, decompose, magnitudes};
use crate::cpu::simd::{LINE, vectorized};
use crate::matrix::{Buffer, Dense, Shape, View};
use crate::ops::ComputeError;

type Result<T> = std::result::Result<T, ComputeError>;

const PANEL_ROWS: usize = 128;
/// From this width the products take most of the time, and they are quicker on a taller panel. Its
/// height is no power of two, so that its columns spread over the cache.
const MIN_TALL_PANEL_COLUMNS: usize = 320;
const TALL_PANEL_ROWS: usize = 496;
/// From this width, a block of reflections is applied at once, to some columns a task.
const MIN_BLOCKED_COLUMNS: usize = 128;
const BLOCK: usize = 32;
const TASK_COLUMNS: usize = 256;
const TASK_ROWS: usize = 32 * PANEL_ROWS;
/// A pivot is rounding error if it is this small beside the terms that cancelled to leave it.
const NOISE: f64 = 8.0 * f64::EPSILON;
/// A column whose largest cell is of such a size can be squared, and so can its rounding errors.
const ORDINARY_SIZES: Range<f64> = 1e-120..1e120;

/// R, in the one form that `t(x) %*% x` determines.
pub fn factor(x: View, context: Context) -> Result<Dense> {
    let side = x.shape().cols;
    let attempt = |scales: &[f64]| match side {
        ..MIN_TALL_PANEL_COLUMNS => factor_in_panels::<PANEL_ROWS>(x, scales, context),
        _ => factor_in_panels::<TALL_PANEL_ROWS>(x, scales, context),
    };
    let shape = Shape::new(side, side);
    let mut triangle = attempt(&vec![1.0; side])?;
    let scales = scales_needed(x, View::new(&triangle, shape));
    if let Some(scales) = &scales {
        drop(triangle);
        triangle = attempt(scales)?;
    }
    normalise(&mut triangle, side, context)?;
    for (cell, scale) in triangle.iter_mut().zip(scales.iter().flatten().cycle()) {
        *cell /= scale;
    }
    Ok(Dense::new(shape, triangle))
}

/// A power of 2 for each column of `x`, if any has squares that overflow or vanish. That is rare, so `x`
/// is only read again if its unscaled `factor` shows signs of it.
fn scales_needed(x: View, factor: View) -> Option<Vec<f64>> {
    let largest_and_totals = |x: View| {
        let [mut largest, mut totals] = [(); 2].map(|()| vec![0.0; x.shape().cols]);
        magnitudes::add(x, &mut largest, &mut totals);
        (largest, totals)
    };
    // A total also shows a NaN.
    let (_, totals) = largest_and_totals(factor);
    if totals.iter().all(|total| ORDINARY_SIZES.contains(total)) {
        return None;
    }
    let scale = |size: f64| match size.is_finite() && size > 0.0 && !ORDINARY_SIZES.contains(&size)
    {
        true => (-size.log2().round()).clamp(-1000.0, 1000.0).exp2(),
        false => 1.0,
    };
    let scales = Vec::from_iter(largest_and_totals(x).0.into_iter().map(scale));
    scales.iter().any(|&scale| scale != 1.0).then_some(scales)
}

/// A factor of `x` with its columns multiplied by `scales`.
fn factor_in_panels<const ROWS: usize>(
    x: View,
    scales: &[f64],
    context: Context,
) -> Result<Buffer> {
    let Shape { rows, cols: side } = x.shape();
    let (shape, ones) = (Shape::new(side, side), vec![1.0; side]);
    let panels = context.threads().min(2 * rows.div_ceil(TASK_ROWS));
    let _reserved = context.reserve([panels, ROWS, side])?;
    let task = |rows| {
        let mut triangle = context.pool.filled(shape.cells(), 0.0)?;
        absorb::<ROWS>(&mut triangle, x.slice_rows(rows), scales, context)?;
        Ok(triangle)
    };
    let merge = |upper: &mut Buffer, lower: Buffer| {
        absorb::<ROWS>(upper, View::new(&lower, shape), &ones, context)
    };
    context.fold_rows(0..rows, TASK_ROWS, &task, &merge)
}

#[inline(always)]
fn dot<const ROWS: usize>(a: &[f64; ROWS], b: &[f64; ROWS]) -> f64 {
    const { assert!(ROWS.is_multiple_of(2 * LINE)) };
    let mut sums = [0.0; 2 * LINE];
    for (a, b) in a
        .as_chunks::<{ 2 * LINE }>()
        .0
        .iter()
        .zip(b.as_chunks::<{ 2 * LINE }>().0)
    {
        for lane in 0..2 * LINE {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let halves: [f64; LINE] = std::array::from_fn(|lane| sums[lane] + sums[lane + LINE]);
    let quarters: [f64; 4] = std::array::from_fn(|lane| halves[lane] + halves[lane + 4]);
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3])
}

/// Makes `triangle` the factor of itself stacked on the scaled `x`. Every pivot lies in the triangle, so no
/// record ever takes the place of one of its rows.
fn absorb<const ROWS: usize>(
    triangle: &mut [f64],
    x: View,
    scales: &[f64],
    context: Context,
) -> Result<()> {
    let Shape { rows, cols } = x.shape();
    let mut panel = vec![[0.0; ROWS]; cols];
    for start in (0..rows).step_by(ROWS) {
        context.cancel.check()?;
        let len = ROWS.min(rows - start);
        for (strip, columns) in panel.chunks_mut(BLOCK).enumerate() {
            for (row, cells) in x.slice_rows(start..start + len).rows().enumerate() {
                let cells = columns.iter_mut().zip(&cells[strip * BLOCK..]);
                cells.for_each(|(column, &cell)| column[row] = cell);
            }
        }
        for (column, &scale) in panel.iter_mut().zip(scales) {
            column[len..].fill(0.0);
            if scale != 1.0 {
                column.iter_mut().for_each(|cell| *cell *= scale);
            }
        }
        let block = if cols < MIN_BLOCKED_COLUMNS {
            cols
        } else {
            BLOCK
        };
        for first in (0..cols).step_by(block) {
            let end = cols.min(first + block);
            let (own, later) = panel[first..].split_at_mut(end - first);
            let mut weights = vec![0.0; own.len()];
            vectorized!(for (at, weight) in weights.iter_mut().enumerate() {
                let col = first + at;
                *weight = reflect(
                    &mut triangle[col * cols + col..col * cols + end],
                    &mut own[at..],
                );
            });
            if !later.is_empty() && weights.iter().any(|&weight| weight != 0.0) {
                let heads = MatMut::from_row_major_slice_mut(
                    &mut triangle[first * cols..end * cols],
                    own.len(),
                    cols,
                );
                reflect_block(
                    own,
                    &weights,
                    heads.subcols_mut(end, cols - end),
                    later,
                    context,
                )?;
            }
        }
    }
    Ok(())
}

/// Applies the reflections with these `vectors` and `weights` to the `later` columns, whose cells in
/// the triangle are `heads`, by matrix products.
fn reflect_block<const ROWS: usize>(
    vectors: &[[f64; ROWS]],
    weights: &[f64],
    heads: MatMut<f64>,
    later: &mut [[f64; ROWS]],
    context: Context,
) -> Result<()> {
    // Each reflection sees what the earlier ones have done. This lower triangle accounts for that.
    let mut mixing = Mat::<f64>::zeros(weights.len(), weights.len());
    for (i, &weight) in weights.iter().enumerate() {
        let overlaps = vectorized!(Vec::from_iter(
            vectors[..i].iter().map(|earlier| dot(earlier, &vectors[i]))
        ));
        for j in 0..i {
            mixing[(i, j)] = -weight * (j..i).map(|k| overlaps[k] * mixing[(k, j)]).sum::<f64>();
        }
        mixing[(i, i)] = weight;
    }
    let vectors = MatRef::from_column_major_slice(vectors.as_flattened(), ROWS, weights.len());
    let (mut rest, mut tasks) = (heads, Vec::new());
    for columns in later.chunks_mut(TASK_COLUMNS) {
        let heads;
        (heads, rest) = rest.split_at_col_mut(columns.len());
        tasks.push((heads, columns));
    }
    context.map(tasks, |(heads, columns)| {
        // faer's own matrices lie by columns, as the transpose of the triangle does.
        let mut heads = heads.transpose_mut();
        let mut columns =
            MatMut::from_column_major_slice_mut(columns.as_flattened_mut(), ROWS, heads.nrows());
        let mut products = heads.to_owned();
        let mut amounts = Mat::zeros(heads.nrows(), heads.ncols());
        let add = |sum: MatMut<f64>, a: MatRef<f64>, b: MatRef<f64>, sign: f64| {
            matmul(sum, Accum::Add, a, b, sign, Par::Seq)
        };
        add(
            products.as_mut(),
            columns.as_ref().transpose(),
            vectors,
            1.0,
        );
        add(amounts.as_mut(), products.as_ref(), mixing.transpose(), 1.0);
        heads -= &amounts;
        add(columns.as_mut(), vectors, amounts.transpose(), -1.0);
    })?;
    Ok(())
}

/// Folds the first of `columns` into the pivot that starts `row`, and reflects the others with it. It
/// leaves the reflection's vector in that column, and gives its weight.
#[inline(always)]
fn reflect<const ROWS: usize>(row: &mut [f64], columns: &mut [[f64; ROWS]]) -> f64 {
    let (pivot, squares) = (row[0], dot(&columns[0], &columns[0]));
    // What rounding leaves of a used-up panel shrinks with each column, until its squares
    // underflow.
    if squares < f64::MIN_POSITIVE {
        return 0.0;
    }
    row[0] = -(pivot * pivot + squares).sqrt().copysign(pivot);
    let (weight, shrink) = ((row[0] - pivot) / row[0], 1.0 / (pivot - row[0]));
    let mut vector = columns[0];
    vector.iter_mut().for_each(|cell| *cell *= shrink);
    for (head, column) in row[1..].iter_mut().zip(&mut columns[1..]) {
        let amount = weight * (*head + dot(&vector, column));
        *head -= amount;
        for index in 0..ROWS {
            column[index] -= amount * vector[index];
        }
    }
    columns[0] = vector;
    weight
}

/// Makes pivots positive. The row of a dependent column points wherever rounding took it, so it is
/// rotated into the rows below and left as zeros.
fn normalise(triangle: &mut [f64], side: usize, context: Context) -> Result<()> {
    // For the inverse that shows which columns are dependent.
    let _reserved = context.reserve([side, side])?;
    let mut norms = vec![0.0; side];
    for row in triangle.chunks(side) {
        norms
            .iter_mut()
            .zip(row)
            .for_each(|(sum, cell)| *sum += cell * cell);
    }
    norms.iter_mut().for_each(|sum| *sum = sum.sqrt());
    let sound = sound_columns(triangle, &norms, context);
    for col in 0..side {
        context.cancel.check()?;
        let (above, below) = triangle.split_at_mut((col + 1) * side);
        let terms = if col < sound {
            0.0
        } else {
            cancelled_terms(above, &norms, col)
        };
        let row = &mut above[col * side..];
        if terms.is_finite() && row[col].abs() <= NOISE * terms {
            for (next, lower) in (col + 1..).zip(below.chunks_mut(side)) {
                rotate(&mut lower[next..], &mut row[next..]);
            }
            row.fill(0.0);
        } else if row[col] < 0.0 {
            row[col..].iter_mut().for_each(|cell| *cell = 0.0 - *cell);
        }
    }
    Ok(())
}

/// How many columns from the first are far from depending on earlier ones. The inverse gives all their
/// [cancelled terms](cancelled_terms) at once, each over its pivot.
fn sound_columns(triangle: &[f64], norms: &[f64], context: Context) -> usize {
    let side = (0..norms.len())
        .take_while(|&col| triangle[col * norms.len() + col] != 0.0)
        .count();
    let r = MatRef::from_row_major_slice(triangle, norms.len(), norms.len())
        .submatrix(0, 0, side, side);
    let mut inverse = Mat::zeros(side, side);
    invert_upper_triangular(inverse.as_mut(), r, decompose::shares(r, context));
    let is_sound = |&col: &usize| {
        let terms: f64 = inverse
            .col(col)
            .iter()
            .zip(norms)
            .map(|(cell, norm)| cell.abs() * norm)
            .sum();
        16.0 * NOISE * terms < 1.0
    };
    (0..side).take_while(is_sound).count()
}

/// The total size of column `col` and of the multiples of earlier columns that come nearest to it.
fn cancelled_terms(triangle: &[f64], norms: &[f64], col: usize) -> f64 {
    let mut multiples = vec![0.0; col];
    for (index, row) in triangle.chunks(norms.len()).take(col).enumerate().rev() {
        if row[index] != 0.0 {
            let explained: f64 = row[index + 1..col]
                .iter()
                .zip(&multiples[index + 1..])
                .map(|(a, b)| a * b)
                .sum();
            multiples[index] = (row[col] - explained) / row[index];
        }
    }
    norms[col]
        + multiples
            .iter()
            .zip(norms)
            .map(|(multiple, norm)| multiple.abs() * norm)
            .sum::<f64>()
}

/// The Givens rotation that moves the first cell of `emptied` into that of `kept`.
fn rotate(kept: &mut [f64], emptied: &mut [f64]) {
    let length = kept[0].hypot(emptied[0]);
    if length > 0.0 {
        let (cos, sin) = (kept[0] / length, emptied[0] / length);
        for (a, b) in kept.iter_mut().zip(emptied) {
            (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Pool;
    use crate::ops::Cancel;

    #[test]
    fn a_wide_factor_gives_the_gram_matrix_and_marks_its_dependent_column() {
        let (pool, cancel) = (Pool::default(), Cancel::default());
        let context = Context {
            pool: &pool,
            cancel: &cancel,
            parallel: false,
        };
        let cell = |row: usize, col: usize| {
            (((row * 1009 + if col == 200 { 7 } else { col }) as f64).powi(2)).sin()
        };
        for cols in [211, 333] {
            let x = ndarray::Array2::from_shape_fn((550, cols), |(row, col)| cell(row, col));
            let view = View::new(x.as_slice().unwrap(), Shape::new(550, cols));
            let r = factor(view, context).unwrap().to_vec();
            let r = ndarray::Array2::from_shape_vec((cols, cols), r).unwrap();
            let differences = r.t().dot(&r) - x.t().dot(&x);
            assert!(
                differences
                    .iter()
                    .all(|difference| difference.abs() < 1e-10)
            );
            assert!((0..cols).all(|col| (r[(col, col)] > 0.0) == (col != 200)));
        }
    }

    /// One task of a wide matrix takes many seconds, so a check between tasks is not enough.
    #[test]
    fn both_halves_of_a_task_notice_a_cancellation() {
        let (pool, cancel) = (Pool::default(), Cancel::default());
        let context = Context {
            pool: &pool,
            cancel: &cancel,
            parallel: false,
        };
        let (mut triangle, x) = ([0.0], View::new(&[3.0, 4.0], Shape::new(2, 1)));
        absorb::<PANEL_ROWS>(&mut triangle, x, &[1.0], context).unwrap();
        normalise(&mut triangle, 1, context).unwrap();
        assert_eq!(triangle, [5.0]);
        cancel.cancel();
        assert!(absorb::<PANEL_ROWS>(&mut triangle, x, &[1.0], context).is_err());
        assert!(normalise(&mut triangle, 1, context).is_err());
    }
}

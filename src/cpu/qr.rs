//! The R factor of a tall matrix: Householder reflections fold one panel of rows after another into
//! a triangle.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::{Context, decompose};
use crate::cpu::simd::{LINE, vectorized};
use crate::matrix::{Shape, View};
use crate::ops::ComputeError;

type Result<T> = std::result::Result<T, ComputeError>;

const PANEL_ROWS: usize = 128;
/// From this width, a block of reflections is applied at once, to some columns a task.
const MIN_BLOCKED_COLUMNS: usize = 128;
const BLOCK: usize = 32;
const TASK_COLUMNS: usize = 256;
const TASK_ROWS: usize = 32 * PANEL_ROWS;
/// A pivot is rounding error if it is this small beside the terms that cancelled to leave it.
const NOISE: f64 = 8.0 * f64::EPSILON;

/// One column of a panel.
type Column = [f64; PANEL_ROWS];

/// R, row by row, in the one form that `t(x) %*% x` determines.
pub fn factor(x: View, context: Context) -> Result<Vec<f64>> {
    let side = x.shape().cols;
    let partials = context.partials(2 * x.shape().rows.div_ceil(TASK_ROWS).max(1) - 1);
    let _reserved = context.reserve([partials + 1, side + PANEL_ROWS, side])?;
    let task = |rows| {
        let mut triangle = vec![0.0; side * side];
        absorb(&mut triangle, x.slice_rows(rows), context)?;
        Ok(triangle)
    };
    let merge = |upper: &mut Vec<f64>, lower: Vec<f64>| {
        absorb(upper, View::new(&lower, Shape::new(side, side)), context)
    };
    let mut triangle = fold_rows(0..x.shape().rows, TASK_ROWS, context, &task, &merge)?;
    normalise(&mut triangle, side, context)?;
    Ok(triangle)
}

#[inline(always)]
fn dot(a: &Column, b: &Column) -> f64 {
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

/// Makes `triangle` the factor of itself stacked on `x`. Every pivot lies in the triangle, so no
/// record ever takes the place of one of its rows.
fn absorb(triangle: &mut [f64], x: View, context: Context) -> Result<()> {
    let Shape { rows, cols } = x.shape();
    let mut panel: Vec<Column> = vec![[0.0; PANEL_ROWS]; cols];
    for start in (0..rows).step_by(PANEL_ROWS) {
        context.cancel.check()?;
        let len = PANEL_ROWS.min(rows - start);
        for (row, cells) in x.slice_rows(start..start + len).rows().enumerate() {
            panel
                .iter_mut()
                .zip(cells)
                .for_each(|(column, &cell)| column[row] = cell);
        }
        panel.iter_mut().for_each(|column| column[len..].fill(0.0));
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
fn reflect_block(
    vectors: &[Column],
    weights: &[f64],
    heads: MatMut<f64>,
    later: &mut [Column],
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
    let vectors =
        MatRef::from_column_major_slice(vectors.as_flattened(), PANEL_ROWS, weights.len());
    let (mut rest, mut tasks) = (heads, Vec::new());
    for columns in later.chunks_mut(TASK_COLUMNS) {
        let heads;
        (heads, rest) = rest.split_at_col_mut(columns.len());
        tasks.push((heads, columns));
    }
    context.map(tasks, |(mut heads, columns)| {
        let mut columns = MatMut::from_column_major_slice_mut(
            columns.as_flattened_mut(),
            PANEL_ROWS,
            heads.ncols(),
        );
        let (mut products, mut amounts) =
            (heads.to_owned(), Mat::zeros(heads.nrows(), heads.ncols()));
        matmul(
            &mut products,
            Accum::Add,
            vectors.transpose(),
            &columns,
            1.0,
            Par::Seq,
        );
        matmul(
            &mut amounts,
            Accum::Replace,
            &mixing,
            &products,
            1.0,
            Par::Seq,
        );
        heads -= &amounts;
        matmul(&mut columns, Accum::Add, vectors, &amounts, -1.0, Par::Seq);
    })?;
    Ok(())
}

/// Folds the first of `columns` into the pivot that starts `row`, and reflects the others with it. It
/// leaves the reflection's vector in that column, and gives its weight.
#[inline(always)]
fn reflect(row: &mut [f64], columns: &mut [Column]) -> f64 {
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
        for index in 0..PANEL_ROWS {
            column[index] -= amount * vector[index];
        }
    }
    columns[0] = vector;
    weight
}

/// Makes pivots positive. The row of a dependent column points wherever rounding took it, so it is
/// rotated into the rows below and left as zeros.
fn normalise(triangle: &mut [f64], side: usize, context: Context) -> Result<()> {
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

/// Halves `rows` until they are at most `task_rows`, so that partial results merge in a fixed tree.
fn fold_rows<T: Send>(
    rows: Range<usize>,
    task_rows: usize,
    context: Context,
    task: &(impl Fn(Range<usize>) -> Result<T> + Sync),
    merge: &(impl Fn(&mut T, T) -> Result<()> + Sync),
) -> Result<T> {
    context.cancel.check()?;
    if rows.len() <= task_rows {
        return task(rows);
    }
    let middle = rows.start + rows.len() / 2;
    let half = |rows| fold_rows(rows, task_rows, context, task, merge);
    let (upper, lower) = context.join(|| half(rows.start..middle), || half(middle..rows.end));
    let mut total = upper?;
    merge(&mut total, lower?)?;
    Ok(total)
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
        let x = ndarray::Array2::from_shape_fn((450, 333), |(row, col)| cell(row, col));
        let r = factor(
            View::new(x.as_slice().unwrap(), Shape::new(450, 333)),
            context,
        )
        .unwrap();
        let r = ndarray::Array2::from_shape_vec((333, 333), r).unwrap();
        assert!(
            (r.t().dot(&r) - x.t().dot(&x))
                .iter()
                .all(|difference| difference.abs() < 1e-10)
        );
        assert!((0..333).all(|col| (r[(col, col)] > 0.0) == (col != 200)));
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
        absorb(&mut triangle, x, context).unwrap();
        normalise(&mut triangle, 1, context).unwrap();
        assert_eq!(triangle, [5.0]);
        cancel.cancel();
        assert!(absorb(&mut triangle, x, context).is_err());
        assert!(normalise(&mut triangle, 1, context).is_err());
    }
}

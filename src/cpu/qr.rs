//! The R factor of a tall matrix: Householder reflections fold one panel of rows after another into
//! a triangle.

use std::ops::Range;

use super::Context;
use crate::cpu::simd::{LINE, vectorized};
use crate::matrix::{Shape, View};
use crate::ops::ComputeError;

type Result<T> = std::result::Result<T, ComputeError>;

const PANEL_ROWS: usize = 128;
const TASK_ROWS: usize = 32 * PANEL_ROWS;
/// A pivot is rounding error if it is this small beside the terms that cancelled to leave it.
const NOISE: f64 = 8.0 * f64::EPSILON;

/// One column of a panel.
type Column = [f64; PANEL_ROWS];

/// R, row by row, in the one form that `t(x) %*% x` determines.
pub fn factor(x: View, context: Context) -> Result<Vec<f64>> {
    let side = x.shape().cols;
    let partials = context.partials(2 * x.shape().rows.div_ceil(TASK_ROWS).max(1) - 1);
    let _reserved = context.reserve([partials, side + PANEL_ROWS, side])?;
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
        vectorized!(for col in 0..cols {
            reflect(
                &mut triangle[col * cols + col..(col + 1) * cols],
                &mut panel[col..],
            );
        });
    }
    Ok(())
}

/// Folds the first of `columns` into the pivot that starts `row`, and reflects the others with it.
#[inline(always)]
fn reflect(row: &mut [f64], columns: &mut [Column]) {
    let (pivot, squares) = (row[0], dot(&columns[0], &columns[0]));
    // What rounding leaves of a used-up panel shrinks with each column, until its squares
    // underflow.
    if squares < f64::MIN_POSITIVE {
        return;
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
}

/// Makes pivots positive. The row of a dependent column points wherever rounding took it, so it is
/// rotated into the rows below and left as zeros.
fn normalise(triangle: &mut [f64], side: usize, context: Context) -> Result<()> {
    let norm = |col: usize| {
        (0..=col)
            .map(|row| triangle[row * side + col].powi(2))
            .sum::<f64>()
            .sqrt()
    };
    let norms: Vec<f64> = (0..side).map(norm).collect();
    for col in 0..side {
        context.cancel.check()?;
        let (above, below) = triangle.split_at_mut((col + 1) * side);
        let terms = cancelled_terms(above, &norms, col);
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

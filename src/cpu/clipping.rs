//! A panel's share of a clipped sum.

use std::ops::RangeInclusive;

use super::panel_product::{Cells, add_crossprod};
use super::simd::{Prefetcher, far_apart, vectorized};
use crate::matrix::{Shape, View};

/// Squared lengths at which no square has overflowed or vanished, and no weight will.
const ORDINARY: RangeInclusive<f64> = 1e-100..=1e100;

/// Adds the clipped contributions of the rows to `totals`, which hold `t(narrow) %*% wide`. Without
/// `narrow`, they hold the sums of the columns.
pub fn add(
    narrow: Option<View>,
    wide: View,
    bound: f64,
    totals: &mut [f64],
    prefetcher: &mut Prefetcher,
) {
    let Shape { rows, cols } = wide.shape();
    let mut weighted = narrow.map_or_else(|| vec![1.0; rows], |narrow| narrow.cells().collect());
    let width = weighted.len() / rows;
    let squares = vectorized!(squared_lengths(wide));
    if width == 1 && vectorized!(clip_ordinary(&mut weighted, &squares, bound)) {
        let weighted = View::new(&weighted, Shape::new(rows, 1));
        return add_crossprod(weighted, wide, Cells::All, totals, prefetcher);
    }
    // The rows are copied only if one of them cannot be multiplied as it is.
    let mut copy: Option<Vec<f64>> = None;
    for (row, (factors, square)) in weighted.chunks_mut(width).zip(squares).enumerate() {
        let (wide_size, wide_length) = if ORDINARY.contains(&square) {
            (1.0, square.sqrt())
        } else {
            normalise(&mut copy.get_or_insert_with(|| wide.cells().collect())[row * cols..][..cols])
        };
        let square: f64 = factors.iter().map(|factor| factor * factor).sum();
        let (size, length) = if ORDINARY.contains(&square) {
            (1.0, square.sqrt())
        } else {
            normalise(factors)
        };
        let weight = (size * wide_size).min(bound / (length * wide_length));
        factors.iter_mut().for_each(|factor| *factor *= weight);
    }
    let wide = copy
        .as_ref()
        .map_or(wide, |copy| View::new(copy, wide.shape()));
    add_crossprod(
        View::new(&weighted, Shape::new(rows, width)),
        wide,
        Cells::All,
        totals,
        prefetcher,
    );
}

/// Clips all the `factors` at once, unless one of them or of the rows' `squares` is not ordinary.
#[inline(always)]
fn clip_ordinary(factors: &mut [f64], squares: &[f64], bound: f64) -> bool {
    let is_ordinary = |square: f64| (*ORDINARY.start() <= square) & (square <= *ORDINARY.end());
    let mut all = true;
    for (&factor, &square) in factors.iter().zip(squares) {
        all &= is_ordinary(square) & (is_ordinary(factor * factor) | (factor == 0.0));
    }
    if all {
        for (factor, square) in factors.iter_mut().zip(squares) {
            *factor = factor.abs().min(bound / square.sqrt()).copysign(*factor);
        }
    }
    all
}

/// Divides `row` by its largest cell, and gives that and the length that is left. A row of zeros,
/// or with NaN or an infinity, becomes zeros of length 1.
fn normalise(row: &mut [f64]) -> (f64, f64) {
    let size = row.iter().fold(0.0, |size, cell| cell.abs().max(size));
    if size == 0.0 || !row.iter().all(|cell| cell.is_finite()) {
        row.fill(0.0);
        return (1.0, 1.0);
    }
    row.iter_mut().for_each(|cell| *cell /= size);
    (size, row.iter().map(|cell| cell * cell).sum::<f64>().sqrt())
}

#[inline(always)]
fn squared_lengths(x: View) -> Vec<f64> {
    #[inline(always)]
    fn of<const N: usize>(x: View, rows: [usize; N], out: &mut [f64]) {
        const LANES: usize = 8;
        let cells = rows.map(|row| x.row(row).as_chunks::<LANES>());
        let mut sums = [[0.0; LANES]; N];
        for step in 0..x.shape().cols / LANES {
            for (sums, (chunks, _)) in sums.iter_mut().zip(cells) {
                for (sum, cell) in sums.iter_mut().zip(chunks[step]) {
                    *sum = cell.mul_add(cell, *sum);
                }
            }
        }
        for ((row, sums), (_, rest)) in rows.into_iter().zip(sums).zip(cells) {
            let [a, b, c, d] = std::array::from_fn(|lane| sums[lane] + sums[lane + 4]);
            out[row] = rest
                .iter()
                .fold((a + c) + (b + d), |sum, cell| cell.mul_add(*cell, sum));
        }
    }
    let mut squares = vec![0.0; x.shape().rows];
    let (groups, left_over) = far_apart(squares.len());
    for rows in groups {
        of(x, rows, &mut squares);
    }
    for row in left_over {
        of(x, [row], &mut squares);
    }
    squares
}

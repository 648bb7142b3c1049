//! Sorting, ranking and counting.

use std::ops::Range;

use super::simd::vectorized;
use super::{Context, groups, map};
use crate::matrix::{Block, Dense, Shape, Sparse, View};
use crate::ops::math::{from_sort_key, sort_key};
use crate::ops::{ComputeError, Reduction};

const MAX_CELLS_ALWAYS_DENSE: usize = 1 << 20;

pub fn sort_index(keys: View, decreasing: bool, context: Context) -> Result<Dense, ComputeError> {
    let Shape { rows, cols } = keys.shape();
    // Two numbers a row, and the room to sort ties by later keys.
    let _reserved = context.reserve([rows, if cols > 1 { 4 } else { 2 }])?;
    let key = |row, col| {
        if decreasing {
            !sort_key(keys.at(row, col))
        } else {
            sort_key(keys.at(row, col))
        }
    };
    // A row's first key above its number, so that one comparison of integers orders both.
    let entry = |row| u128::from(if cols == 0 { 0 } else { key(row, 0) }) << 64 | row as u128;
    let row_of = |entry: u128| entry as u64 as usize;
    let mut order: Vec<u128> = (0..rows).map(entry).collect();
    sort(&mut order, context.threads(), context);
    if cols > 1 {
        let later_keys = |&entry: &u128| (1..cols).map(move |col| key(row_of(entry), col));
        for ties in order.chunk_by_mut(|a, b| a >> 64 == b >> 64) {
            ties.sort_by(|a, b| later_keys(a).cmp(later_keys(b)));
        }
    }
    context.build(Shape::new(rows, 1), |rows, out| {
        out.iter_mut()
            .zip(&order[rows])
            .for_each(|(out, &entry)| *out = (row_of(entry) + 1) as f64);
    })
}

pub fn sorted(column: View, context: Context) -> Result<Dense, ComputeError> {
    let mut cells = context.pool.take(column.shape().rows)?;
    let keys: &mut [u64] = bytemuck::cast_slice_mut(&mut cells);
    keys.iter_mut()
        .zip(column.rows())
        .for_each(|(key, row)| *key = sort_key(row[0]));
    sort(keys, context.threads(), context);
    vectorized!(
        keys.iter_mut()
            .for_each(|key| *key = number_with(*key).to_bits())
    );
    Ok(Dense::new(column.shape(), cells))
}

/// The key of NaN stands for one that would signal.
#[inline(always)]
fn number_with(key: u64) -> f64 {
    if key == sort_key(f64::NAN) {
        f64::NAN
    } else {
        from_sort_key(key)
    }
}

/// Splits at the median until each thread has a share for the standard sort, which is quicker than
/// rayon's.
fn sort<T: Ord + Send>(entries: &mut [T], threads: usize, context: Context) {
    if threads == 1 || entries.len() < 2 {
        return entries.sort_unstable();
    }
    let (lower, _, upper) = entries.select_nth_unstable(entries.len() / 2);
    context.join(
        || sort(lower, threads.div_ceil(2), context),
        || sort(upper, threads.div_ceil(2), context),
    );
}

pub fn rank(sorted: &Dense, probes: View, context: Context) -> Result<Dense, ComputeError> {
    let sorted = super::arrange::reshape(sorted, sorted.shape(), context)?;
    let sorted = sorted.view().with_gaps();
    context.build(probes.shape(), |rows, out| {
        let passed = |cell: f64, probe: f64| (cell <= probe) | probe.is_nan();
        groups::search(
            probes.slice_rows(rows),
            0,
            sorted,
            passed,
            |row, _, rank| out[row] = f64::from(rank as u32),
        );
    })
}

/// A large table with few entries, such as a permutation, is sparse.
pub fn table(inputs: Vec<Dense>, shape: Shape, context: Context) -> Result<Block, ComputeError> {
    let count = inputs[0].shape().rows;
    let fits_sparse = u32::try_from(shape.rows.max(shape.cols)).is_ok();
    if shape.cells() > MAX_CELLS_ALWAYS_DENSE && fits_sparse && Sparse::suits(shape, count) {
        // Two numbers an entry, and the room to sort them.
        let _reserved = context.reserve([count, 4])?;
        let mut entries = Vec::with_capacity(count);
        for_entries(&inputs, 0..count, shape, |row, col, weight| {
            entries.push((row as u32, col as u32, weight))
        })?;
        return Ok(Sparse::from_entries(shape, entries, context.pool)?.into());
    }
    let add = |entries, cells: &mut [f64]| {
        for_entries(&inputs, entries, shape, |row, col, weight| {
            cells[row * shape.cols + col] += weight
        })
    };
    groups::fold_totals(Reduction::Sum, inputs[0].view(), shape, context, add).map(Block::from)
}

/// Gives `add` the position, from 0, and the weight of each of `entries` that lies inside `shape`.
fn for_entries(
    inputs: &[Dense],
    entries: Range<usize>,
    shape: Shape,
    mut add: impl FnMut(usize, usize, f64),
) -> Result<(), ComputeError> {
    const BAND: usize = 256;
    let (mut spare, mut positions) = ([0.0; BAND], [[0; BAND]; 2]);
    let (weights, is_repeated) = (inputs[2].view(), |x: View| x.shape().rows == 1);
    let weight_step = if is_repeated(weights) {
        0
    } else {
        weights.stride()
    };
    for start in entries.clone().step_by(BAND) {
        let band = start..entries.end.min(start + BAND);
        for (x, positions) in inputs.iter().map(Dense::view).zip(&mut positions) {
            let categories = match is_repeated(x) {
                true if start > entries.start => continue,
                true => x,
                false => x.slice_rows(band.clone()),
            };
            let flat = categories
                .as_slice()
                .filter(|flat| flat.len() == band.len());
            let categories = flat.unwrap_or_else(|| {
                map::repeat(categories, Shape::new(band.len(), 1), &mut spare);
                &spare[..band.len()]
            });
            if !vectorized!(find_positions(categories, positions)) {
                return Err(ComputeError::Domain(
                    "`table` needs categories of 1 or more",
                ));
            }
        }
        for ((entry, &row), &col) in band.zip(&positions[0]).zip(&positions[1]) {
            if row < shape.rows && col < shape.cols {
                add(row, col, weights.with_gaps()[entry * weight_step]);
            }
        }
    }
    Ok(())
}

/// Writes each category's position, and tells whether none is below 1. A NaN is no category, so it
/// goes past the last.
#[inline(always)]
fn find_positions(categories: &[f64], positions: &mut [usize]) -> bool {
    let mut below_one = 0;
    for (&category, position) in categories.iter().zip(positions) {
        below_one += usize::from(category < 1.0);
        *position = groups::position(category.min(1e15));
    }
    below_one == 0
}

//! Kernels that sort a panel's rows or cells into groups: arg-min and arg-max, sums by label, and
//! counts in bins.

use std::hint::select_unpredictable;

use super::Context;
use super::simd::{LINE, vectorized};
use crate::matrix::{Dense, Shape, View};
use crate::ops::{ArgRule, BinaryKernel, ComputeError, Reduction};

/// The binary searches that run in step, so that each one's wait for a load overlaps the others'.
const SEARCHES: usize = 8;

/// The position, from 1, of the extreme in each `set` of neighbouring cells of each row.
pub fn arg_extreme(x: View, largest: bool, rule: ArgRule, set: usize, out: &mut [f64]) {
    let sign = if largest { -1.0 } else { 1.0 };
    if let Some(cells) = x.as_slice().filter(|_| set < LINE) {
        return arg_extreme_of_few(cells, sign, rule, set, out);
    }
    let sets = x.rows().flat_map(|row| row.chunks(set)).zip(out);
    vectorized!(for (cells, out) in sets {
        // Independent lanes find the extreme, which is quicker than carrying its position along.
        let (lines, rest) = cells.as_chunks::<LINE>();
        let lower =
            |least: f64, cell: f64| select_unpredictable(sign * cell < least, sign * cell, least);
        let lanes = lines.iter().fold([f64::INFINITY; LINE], |least, line| {
            std::array::from_fn(|i| lower(least[i], line[i]))
        });
        let least = lanes
            .iter()
            .fold(f64::INFINITY, |least, &lane| lower(least, sign * lane));
        let extreme = sign * rest.iter().fold(least, |least, &cell| lower(least, cell));
        let position = match rule {
            ArgRule::Last => cells.iter().rposition(|&cell| cell == extreme),
            ArgRule::FirstOrNan if cells.iter().fold(false, |any, cell| any | cell.is_nan()) => {
                cells.iter().position(|cell| cell.is_nan())
            }
            _ => cells.iter().position(|&cell| cell == extreme),
        };
        *out = position.map_or(1.0, |position| (position + 1) as f64);
    });
}

/// The same for sets too short for vectors, which run across the sets instead.
fn arg_extreme_of_few(cells: &[f64], sign: f64, rule: ArgRule, set: usize, out: &mut [f64]) {
    const SETS: usize = 64;
    let (takes_ties, takes_nan) = (rule == ArgRule::Last, rule == ArgRule::FirstOrNan);
    vectorized!(
        for (cells, out) in cells.chunks(SETS * set).zip(out.chunks_mut(SETS)) {
            // A position of 0 means that no cell has been taken.
            let (mut least, mut positions, mut column) =
                ([f64::INFINITY; SETS], [0.0; SETS], [0.0; SETS]);
            for position in 0..set {
                for (cell, cells) in column.iter_mut().zip(cells.chunks_exact(set)) {
                    *cell = sign * cells[position];
                }
                for at in 0..SETS {
                    let is_tie = (column[at] == least[at]) & (takes_ties | (positions[at] == 0.0));
                    let is_first_nan = takes_nan & column[at].is_nan() & !least[at].is_nan();
                    let wins = (column[at] < least[at]) | is_tie | is_first_nan;
                    least[at] = select_unpredictable(wins, column[at], least[at]);
                    positions[at] =
                        select_unpredictable(wins, (position + 1) as f64, positions[at]);
                }
            }
            for (out, position) in out.iter_mut().zip(positions) {
                *out = position.max(1.0);
            }
        }
    );
}

/// Adds each row's deviations from the centre that each of its labels names to that centre's row of
/// `totals`.
pub fn add_deviations(x: View, labels: View, centres: View, totals: &mut [f64]) {
    let (members, width) = (
        centres.shape().rows / labels.shape().cols,
        x.shape().cols + 2,
    );
    vectorized!(for (record, labels) in x.rows().zip(labels.rows()) {
        for (set, &label) in labels.iter().enumerate() {
            if label >= 1.0 && label < (members + 1) as f64 {
                let index = set * members + label as usize - 1;
                add_record(record, centres.row(index), &mut totals[index * width..]);
            }
        }
    });
}

#[inline(always)]
fn add_record(record: &[f64], centre: &[f64], totals: &mut [f64]) {
    let (sums, tail) = totals.split_at_mut(record.len());
    let ((sums, last_sums), (cells, last_cells)) =
        (sums.as_chunks_mut::<LINE>(), record.as_chunks::<LINE>());
    let (middles, last_middles) = centre.as_chunks::<LINE>();
    let mut squares = [0.0; LINE];
    for ((sums, cells), middles) in sums.iter_mut().zip(cells).zip(middles) {
        let deviations: [f64; LINE] = std::array::from_fn(|lane| cells[lane] - middles[lane]);
        *sums = std::array::from_fn(|lane| sums[lane] + deviations[lane]);
        squares = std::array::from_fn(|lane| squares[lane] + deviations[lane] * deviations[lane]);
    }
    let mut distance: f64 = (0..4).map(|lane| squares[lane] + squares[lane + 4]).sum();
    for ((sum, cell), middle) in last_sums.iter_mut().zip(last_cells).zip(last_middles) {
        *sum += cell - middle;
        distance += (cell - middle) * (cell - middle);
    }
    tail[0] += 1.0;
    tail[1] += distance;
}

/// Counts each value in the bin that ends at the first of its column's `edges` that is not below
/// it.
pub fn add_to_bins(x: View, edges: View, counts: &mut [f64]) {
    // One column at a time, so that its edges and counts stay in the first cache.
    for (col, (edges, counts)) in edges
        .rows()
        .zip(counts.chunks_mut(edges.shape().cols + 1))
        .enumerate()
    {
        count_column(x, col, edges, counts);
    }
}

fn count_column(x: View, col: usize, edges: &[f64], counts: &mut [f64]) {
    search(
        x,
        col,
        edges,
        |edge, cell| edge < cell,
        |_, cell, bin| counts[bin] += f64::from(!cell.is_nan()),
    );
}

/// Gives `found` the row and the value of each cell in a column, and how many of the ascending `edges`
/// it has `passed`.
#[inline(always)]
pub fn search(
    x: View,
    col: usize,
    edges: &[f64],
    passed: impl Fn(f64, f64) -> bool,
    mut found: impl FnMut(usize, f64, usize),
) {
    let rows = x.shape().rows;
    for start in (0..rows).step_by(SEARCHES) {
        let cells: [f64; SEARCHES] =
            std::array::from_fn(|lane| x.at((start + lane).min(rows - 1), col));
        let (mut bins, mut candidates) = ([0; SEARCHES], edges.len() + 1);
        while candidates > 1 {
            let half = candidates / 2;
            for (bin, cell) in bins.iter_mut().zip(cells) {
                *bin =
                    select_unpredictable(passed(edges[*bin + half - 1], cell), *bin + half, *bin);
            }
            candidates -= half;
        }
        for lane in 0..SEARCHES.min(rows - start) {
            found(start + lane, cells[lane], bins[lane]);
        }
    }
}

/// The reduction of the `values` in each of `groups`, which count from 1.
pub fn reduce(
    member: Reduction,
    groups: View,
    values: View,
    shape: Shape,
    context: Context,
) -> Result<Dense, ComputeError> {
    let mut totals = context.pool.filled(shape.cells(), member.identity())?;
    member.specialize(ByGroup {
        groups,
        values,
        totals: &mut totals,
    });
    Ok(Dense::new(shape, totals))
}

struct ByGroup<'a> {
    groups: View<'a>,
    values: View<'a>,
    totals: &'a mut [f64],
}

impl BinaryKernel for ByGroup<'_> {
    type Output = ();

    fn run(self, f: impl Fn((f64, f64)) -> f64 + Copy) {
        let (
            cols,
            Self {
                groups,
                values,
                totals,
            },
        ) = (self.values.shape().cols, self);
        let end = (totals.len() / cols + 1) as f64;
        vectorized!(for (group, row) in groups.rows().zip(values.rows()) {
            if group[0] >= 1.0 && group[0] < end {
                let totals = &mut totals[(group[0] as u32 as usize - 1) * cols..][..cols];
                for (total, &cell) in totals.iter_mut().zip(row) {
                    *total = f((*total, cell));
                }
            }
        });
    }
}

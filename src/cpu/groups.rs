//! Kernels that sort a panel's rows or cells into groups: arg-min and arg-max, sums by label, and
//! counts in bins.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::Context;
use super::simd::{LINE, by_width, vectorized};
use super::threads::TASK_CELLS;
use crate::matrix::{Buffer, Dense, Rect, Shape, View};
use crate::ops::{ArgRule, BinaryKernel, ComputeError, Reduction};

/// The binary searches that run in step, so that each one's wait for a load overlaps the others'.
const SEARCHES: usize = 8;
/// Up to this many edges, comparing vectors of cells with every one is quicker than a binary search.
const FEW_EDGES: usize = 64;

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
    if edges.len() <= FEW_EDGES {
        return vectorized!(compare_with_each(x, col, edges, passed, found));
    }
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

#[inline(always)]
fn compare_with_each(
    x: View,
    col: usize,
    edges: &[f64],
    passed: impl Fn(f64, f64) -> bool,
    mut found: impl FnMut(usize, f64, usize),
) {
    const CELLS: usize = 4 * LINE;
    let (rows, mut cells) = (x.shape().rows, [0.0; CELLS]);
    for start in (0..rows).step_by(CELLS) {
        let (len, mut bins) = (CELLS.min(rows - start), [0; CELLS]);
        x.slice(Rect::new(start..start + len, col..col + 1))
            .copy_to(&mut cells, 1);
        for &edge in edges {
            for lane in 0..CELLS {
                bins[lane] += usize::from(passed(edge, cells[lane]));
            }
        }
        (0..len).for_each(|lane| found(start + lane, cells[lane], bins[lane]));
    }
}

/// Totals of `shape`, to which `add` folds stretches of the rows of `x` on several threads.
pub fn fold_totals(
    member: Reduction,
    x: View,
    shape: Shape,
    context: Context,
    add: impl Fn(Range<usize>, &mut [f64]) -> Result<(), ComputeError> + Sync,
) -> Result<Dense, ComputeError> {
    // A task must outweigh setting up and merging its totals.
    let task_rows = TASK_CELLS
        .max(shape.cells().saturating_mul(16))
        .div_ceil(x.shape().cols);
    let task = |rows| {
        let mut totals = context.pool.filled(shape.cells(), member.identity())?;
        add(rows, &mut totals).map(|()| totals)
    };
    let merge = |totals: &mut Buffer, more: Buffer| {
        for (total, &more) in totals.iter_mut().zip(&*more) {
            *total = member.merge().apply((*total, more));
        }
        Ok(())
    };
    let totals = context.fold_rows(0..x.shape().rows, task_rows, &task, &merge)?;
    Ok(Dense::new(shape, totals))
}

/// The reduction of the `values` in each of `groups`, which count from 1.
pub fn reduce(
    member: Reduction,
    groups: View,
    values: View,
    shape: Shape,
    context: Context,
) -> Result<Dense, ComputeError> {
    fold_totals(member, values, shape, context, |rows, totals| {
        member.specialize(ByGroup {
            groups: groups.slice_rows(rows.clone()),
            values: values.slice_rows(rows),
            totals,
        });
        Ok(())
    })
}

struct ByGroup<'a> {
    groups: View<'a>,
    values: View<'a>,
    totals: &'a mut [f64],
}

impl BinaryKernel for ByGroup<'_> {
    type Output = ();

    fn run(self, f: impl Fn((f64, f64)) -> f64 + Copy) {
        vectorized!(by_width!(
            self.values.shape().cols,
            COLS => self.add(COLS, f),
            _ => {
                let cols = self.values.shape().cols;
                self.add(cols, f)
            }
        ));
    }
}

impl ByGroup<'_> {
    #[inline(always)]
    fn add(self, cols: usize, f: impl Fn((f64, f64)) -> f64) {
        let (values, stride) = (self.values.with_gaps(), self.values.stride());
        let end = (self.totals.len() / cols + 1) as f64;
        for row in 0..self.groups.shape().rows {
            let group = self.groups.at(row, 0);
            if group >= 1.0 && group < end {
                let totals = &mut self.totals[position(group) * cols..][..cols];
                for (total, &cell) in totals.iter_mut().zip(&values[row * stride..][..cols]) {
                    *total = f((*total, cell));
                }
            }
        }
    }
}

/// The position, from 0, of a category from 1 to 2^52. A cast would also handle the numbers outside
/// that range, and does not vectorise.
#[inline(always)]
pub fn position(category: f64) -> usize {
    const WHOLE: f64 = (1u64 << 52) as f64;
    ((category.floor() + (WHOLE - 1.0)).to_bits() ^ WHOLE.to_bits()) as usize
}

//! Sums and counts by nearest centre, for several sets of centres in one pass.

use super::{Context, Result, sum_rows};
use crate::cpu::panel_product;
use crate::cpu::simd::{LINE, Scratch, Upcoming, vectorized};
use crate::matrix::{Shape, View};
use crate::ops::ComputeError;

const PANEL_ROWS: usize = 64;
const TASK_ROWS: usize = 64 * PANEL_ROWS;

/// A record's score for a centre is its product with a column of `slopes`, plus the centre's `offset`. That is the
/// squared distance, less a term that is the same for all centres.
struct Centres<'a> {
    cells: View<'a>,
    in_a_set: usize,
    slopes: Vec<f64>,
    offsets: Vec<f64>,
}

/// A row for each centre: sums, count, squared distances, and whether records of its set were moved.
pub fn sums(x: View, cells: &[f64], in_a_set: usize, group: usize, context: Context) -> Result<Vec<f64>> {
    let cols = x.shape().cols;
    let (count, width) = (cells.len() / cols, cols + 3);
    context.pool.check(count.saturating_mul(8 * size_of::<[f64; PANEL_ROWS]>()))?;
    let mut centres = Centres::new(View::new(cells, Shape::new(count, cols)), in_a_set)?;
    let mut moved = vec![false; count / in_a_set];
    loop {
        let mut totals = sum_rows(x.shape().rows, TASK_ROWS, count * width, context, |rows, totals| {
            centres.add(x.slice_rows(rows), totals, context)
        })?;
        let mut settled = true;
        let sets = totals.chunks(in_a_set * width).zip(centres.offsets.chunks_mut(in_a_set));
        for ((set, offsets), moved) in sets.zip(&mut moved) {
            let sizes: Vec<usize> = set.chunks(width).map(|row| row[cols] as usize).collect();
            if close_small_clusters(&sizes, offsets, group) {
                (*moved, settled) = (true, false);
            }
        }
        if settled {
            for (index, row) in totals.chunks_mut(width).enumerate() {
                let size = row[cols];
                row.iter_mut().zip(centres.cells.row(index)).for_each(|(sum, centre)| *sum += size * centre);
                row[cols + 2] = moved[index / in_a_set].into();
            }
            return Ok(totals);
        }
    }
}

/// If some cluster has fewer than `group` records but not none, closes all but the large ones, or but the largest if
/// there is none. Tells whether that closed a cluster with records.
fn close_small_clusters(sizes: &[usize], offsets: &mut [f64], group: usize) -> bool {
    let largest = (0..sizes.len()).max_by_key(|&index| sizes[index]);
    let closes = |index: &usize| sizes[*index] < group && Some(*index) != largest;
    let moves = (0..sizes.len()).filter(closes).any(|index| sizes[index] > 0);
    if moves {
        (0..sizes.len()).filter(closes).for_each(|index| offsets[index] = f64::INFINITY);
    }
    moves
}

impl<'a> Centres<'a> {
    fn new(cells: View<'a>, in_a_set: usize) -> Result<Self> {
        let Shape { rows: count, cols } = cells.shape();
        let (mut slopes, mut offsets) = (vec![0.0; cols * count], vec![0.0; count]);
        for (index, centre) in cells.rows().enumerate() {
            // Measuring from one of the set's centres keeps a far origin from swamping the distances.
            let origin = cells.row(index - index % in_a_set);
            for col in 0..cols {
                let step = centre[col] - origin[col];
                slopes[col * count + index] = -2.0 * step;
                offsets[index] += step * (centre[col] + origin[col]);
            }
        }
        if offsets.iter().any(|offset| !offset.is_finite()) {
            return Err(ComputeError::Domain("a centre is missing, infinite or too large"));
        }
        Ok(Self { cells, in_a_set, slopes, offsets })
    }

    /// Adds each record's deviations from its nearest centre in each set.
    fn add(&self, x: View, totals: &mut [f64], context: Context) -> Result<()> {
        let (Shape { rows, cols }, count) = (x.shape(), self.offsets.len());
        let (slopes, mut scratch) = (View::new(&self.slopes, Shape::new(cols, count)), Scratch::default());
        let is_open = |offset: &f64| offset.is_finite();
        // Where a record with a missing value goes.
        let first_open: Vec<usize> =
            self.offsets.chunks(self.in_a_set).map(|set| set.iter().position(is_open).unwrap_or(0)).collect();
        let mut upcoming = Upcoming::default();
        for start in (0..rows).step_by(PANEL_ROWS) {
            context.cancel.check()?;
            let end = rows.min(start + PANEL_ROWS);
            let (panel, next) = (x.slice_rows(start..end), x.slice_rows(end..rows.min(end + PANEL_ROWS)));
            let scores = scratch.get_mut((end - start) * count);
            upcoming.move_to(next);
            panel_product::multiply(panel, slopes, scores, &mut upcoming);
            vectorized!(for (row, scores) in scores.chunks(count).enumerate() {
                for (set, &fallback) in first_open.iter().enumerate() {
                    let members = set * self.in_a_set..(set + 1) * self.in_a_set;
                    let index = members.start + lowest(&scores[members.clone()], &self.offsets[members], fallback);
                    add_record(panel.row(row), self.cells.row(index), &mut totals[index * (cols + 3)..]);
                }
            });
        }
        Ok(())
    }
}

/// The first position with the least finite total.
#[inline(always)]
fn lowest(scores: &[f64], offsets: &[f64], fallback: usize) -> usize {
    let (mut best, mut least) = (fallback, f64::INFINITY);
    for (index, (score, offset)) in scores.iter().zip(offsets).enumerate() {
        let total = score + offset;
        best = std::hint::select_unpredictable(total < least, index, best);
        least = if total < least { total } else { least };
    }
    best
}

#[inline(always)]
fn add_record(record: &[f64], centre: &[f64], totals: &mut [f64]) {
    let (sums, tail) = totals.split_at_mut(record.len());
    let ((sums, last_sums), (cells, last_cells)) = (sums.as_chunks_mut::<LINE>(), record.as_chunks::<LINE>());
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

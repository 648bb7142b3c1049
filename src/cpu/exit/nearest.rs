//! Sums and counts by nearest centre, for several sets of centres in one pass.

use super::{Context, Result, sum_rows};
use crate::cpu::panel_product;
use crate::cpu::simd::{LINE, Scratch, Upcoming, vectorized};
use crate::matrix::{Shape, View};
use crate::ops::nearest::{Centres, EXTRA_COLUMNS};

const PANEL_ROWS: usize = 64;
const TASK_ROWS: usize = 64 * PANEL_ROWS;

/// A row for each centre: sums, count, squared distances, and whether records of its set were moved.
pub fn sums(x: View, cells: &[f64], in_a_set: usize, group: usize, context: Context) -> Result<Vec<f64>> {
    let Shape { rows, cols } = x.shape();
    let count = cells.len() / cols;
    context.pool.check(count.saturating_mul(8 * size_of::<[f64; PANEL_ROWS]>()))?;
    Centres::new(cells, cols, in_a_set)?.sums(group, |centres| {
        let task = |rows, totals: &mut [f64]| add(centres, x.slice_rows(rows), totals, context);
        sum_rows(rows, TASK_ROWS, count * (cols + EXTRA_COLUMNS), context, task)
    })
}

/// Adds each record's deviations from its nearest centre in each set.
fn add(centres: &Centres, x: View, totals: &mut [f64], context: Context) -> Result<()> {
    let &Centres { cells, in_a_set, ref offsets, .. } = centres;
    let (Shape { rows, cols }, count, mut scratch) = (x.shape(), offsets.len(), Scratch::default());
    let is_open = |offset: &f64| offset.is_finite();
    // Where a record with a missing value goes.
    let first_open: Vec<usize> =
        offsets.chunks(in_a_set).map(|set| set.iter().position(is_open).unwrap_or(0)).collect();
    let mut upcoming = Upcoming::default();
    for start in (0..rows).step_by(PANEL_ROWS) {
        context.cancel.check()?;
        let end = rows.min(start + PANEL_ROWS);
        let (panel, next) = (x.slice_rows(start..end), x.slice_rows(end..rows.min(end + PANEL_ROWS)));
        let scores = scratch.get_mut((end - start) * count);
        upcoming.move_to(next);
        panel_product::multiply(panel, centres.slopes(), scores, &mut upcoming);
        vectorized!(for (row, scores) in scores.chunks(count).enumerate() {
            for (set, &fallback) in first_open.iter().enumerate() {
                let members = set * in_a_set..(set + 1) * in_a_set;
                let index = members.start + lowest(&scores[members.clone()], &offsets[members], fallback);
                add_record(panel.row(row), cells.row(index), &mut totals[index * (cols + EXTRA_COLUMNS)..]);
            }
        });
    }
    Ok(())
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

//! The exits that take each column on its own, skip its missing values, and withhold it if it fails a check.

use super::{Context, Result, sum_rows};
use crate::cpu::dissent::Tally;
use crate::matrix::View;
use crate::ops::ComputeError;
use crate::ops::exit::Withheld;

const TASK_ROWS: usize = 1 << 13;
const PANEL_ROWS: usize = 512;
/// The binary searches that run in step, so that each one's wait for a load overlaps the others'.
const SEARCHES: usize = 8;

/// For each column, the sums of two terms of each value that is not missing.
fn column_sums(x: View, context: Context, terms: impl Fn(usize, f64) -> [f64; 2] + Sync) -> Result<Vec<[f64; 2]>> {
    let totals = sum_rows(x.shape().rows, TASK_ROWS, 2 * x.shape().cols, context, |rows, totals| {
        for row in x.slice_rows(rows).rows() {
            for (col, (total, &cell)) in totals.as_chunks_mut::<2>().0.iter_mut().zip(row).enumerate() {
                let [first, second] = if cell.is_nan() { [0.0; 2] } else { terms(col, cell) };
                *total = [total[0] + first, total[1] + second];
            }
        }
        Ok(())
    })?;
    Ok(totals.as_chunks().0.to_vec())
}

/// Why column `col`, which has `count` values, may not be described.
fn screen(x: View, col: usize, count: usize, group: usize, least: usize) -> Option<Withheld> {
    let (mut tally, mut values) = (Tally::default(), x.rows().map(|row| row[col]).filter(|cell| !cell.is_nan()));
    while let Some(value) = values.next().filter(|_| tally.dissent() < group) {
        tally.add(value, 1);
    }
    let checks = [
        (count, least.max(group), Withheld::FewValues),
        (tally.dissent(), group, Withheld::RareValue),
        (x.shape().rows - count, group, Withheld::FewMissing),
    ];
    checks.into_iter().find(|&(size, smallest, _)| (1..smallest).contains(&size)).map(|(.., reason)| reason)
}

/// Rows of counts, means, squared deviations and reasons to withhold.
pub fn summary(x: View, group: usize, least: usize, context: Context) -> Result<Vec<f64>> {
    let cols = x.shape().cols;
    let totals = column_sums(x, context, |_, cell| [1.0, cell])?;
    let means: Vec<f64> = totals.iter().map(|[count, sum]| sum / count.max(1.0)).collect();
    let deviations = column_sums(x, context, |col, cell| [cell - means[col], (cell - means[col]).powi(2)])?;
    let mut cells = vec![0.0; 4 * cols];
    for (col, ([count, _], [drift, squares])) in totals.into_iter().zip(deviations).enumerate() {
        // The deviations sum to 0 but for the rounding of the mean, which they therefore correct.
        let error = if drift.is_finite() { drift / count.max(1.0) } else { 0.0 };
        let column = match screen(x, col, count as usize, group, least) {
            Some(reason) => [f64::NAN, f64::NAN, f64::NAN, f64::from(reason as u8)],
            None => [count, means[col] + error, (squares - error * drift).abs(), 0.0],
        };
        column.into_iter().enumerate().for_each(|(row, cell)| cells[row * cols + col] = cell);
    }
    Ok(cells)
}

/// For each column, how many values are at most each of its `edges`.
pub fn bins(x: View, edges: &[f64], group: usize, least: usize, context: Context) -> Result<Vec<f64>> {
    let cols = x.shape().cols;
    let each = edges.len() / cols;
    if !edges.chunks(each).all(|edges| edges.is_sorted() && !edges[0].is_nan()) {
        return Err(ComputeError::Domain("the edges of bins must ascend"));
    }
    let counts = sum_rows(x.shape().rows, TASK_ROWS.max(each), cols * (each + 1), context, |rows, counts| {
        // One column at a time, so that its edges and counts stay in the first cache.
        for start in rows.clone().step_by(PANEL_ROWS) {
            let panel = x.slice_rows(start..rows.end.min(start + PANEL_ROWS));
            for (col, (edges, counts)) in edges.chunks(each).zip(counts.chunks_mut(each + 1)).enumerate() {
                count_column(panel, col, edges, counts);
            }
        }
        Ok(())
    })?;
    let negatives = column_sums(x, context, |_, cell| [f64::from(cell < 0.0), 0.0])?;
    let mut cells = Vec::with_capacity(edges.len());
    for (col, counts) in counts.chunks(each + 1).enumerate() {
        let mut below = vec![0];
        counts.iter().for_each(|&count| below.push(below[below.len() - 1] + count as usize));
        let mut shown = vec![f64::NAN; below.len()];
        if screen(x, col, below[each + 1], group, least).is_none() {
            reveal(&below, 0, each + 1, group.max(1), &mut shown);
            // That none is negative may leave as any count of 0 may. It keeps the estimates for amounts above 0.
            if negatives[col][0] == 0.0 {
                shown[1..=edges[col * each..][..each].partition_point(|&edge| edge < 0.0)].fill(0.0);
            }
        }
        cells.extend(&shown[1..=each]);
    }
    Ok(cells)
}

/// Adds each value of column `col` to the bin that ends at the first edge not below it.
fn count_column(x: View, col: usize, edges: &[f64], counts: &mut [f64]) {
    let rows = x.shape().rows;
    for start in (0..rows).step_by(SEARCHES) {
        let cells: [f64; SEARCHES] =
            std::array::from_fn(|lane| if start + lane < rows { x.at(start + lane, col) } else { f64::NAN });
        let (mut bins, mut candidates) = ([0; SEARCHES], edges.len() + 1);
        while candidates > 1 {
            let half = candidates / 2;
            for (bin, cell) in bins.iter_mut().zip(cells) {
                *bin = std::hint::select_unpredictable(edges[*bin + half - 1] < cell, *bin + half, *bin);
            }
            candidates -= half;
        }
        bins.into_iter().zip(cells).for_each(|(bin, cell)| counts[bin] += f64::from(!cell.is_nan()));
    }
}

/// Shows the running counts between the edges `low` and `high` that leave a whole group on either side.
///
/// Closing a bin at its fifth record would tell where that record lies. So each cut is instead at the roundest edge
/// number that will do, which says only that there are enough records on both sides.
fn reveal(below: &[usize], low: usize, high: usize, group: usize, shown: &mut [f64]) {
    let inside = &below[low..=high];
    let first = low + inside.partition_point(|&count| count - below[low] < group);
    let end = low + inside.partition_point(|&count| below[high] - count >= group);
    if let Some(cut) = (first..end).max_by_key(|cut| cut.trailing_zeros()) {
        shown[cut] = below[cut] as f64;
        reveal(below, low, cut, group, shown);
        reveal(below, cut, high, group, shown);
    } else if inside.iter().all(|&count| count == below[low] || count == below[high]) {
        // The whole group lies in one bin, and the others are empty.
        (low..=high).for_each(|edge| shown[edge] = below[edge] as f64);
    }
}

//! Sums and counts by nearest centre: everything but the pass over the records, which each device has a kernel for.

use super::ComputeError;
use crate::matrix::{Shape, View};

/// The columns after a centre's sums: its count, its squared distances, and whether records of its set were moved.
pub const EXTRA_COLUMNS: usize = 3;

/// One or more sets of centres.
///
/// A record's score for a centre is its product with a column of `slopes`, plus the centre's offset. That is the
/// squared distance, less a term that is the same for the whole set. A record belongs to the first centre with the least
/// score, and one with a missing value to the first centre that is open.
pub struct Centres<'a> {
    /// A row for each centre.
    pub cells: View<'a>,
    /// The centres in a set.
    pub in_a_set: usize,
    slopes: Vec<f64>,
    /// Infinite for a centre that is closed.
    pub offsets: Vec<f64>,
}

impl<'a> Centres<'a> {
    /// The centres whose coordinates are `cells`, for records of `cols` columns.
    pub fn new(cells: &'a [f64], cols: usize, in_a_set: usize) -> Result<Self, ComputeError> {
        let count = cells.len() / cols;
        let cells = View::new(cells, Shape::new(count, cols));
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

    /// A column for each centre.
    pub fn slopes(&self) -> View<'_> {
        View::new(&self.slopes, self.cells.shape().transposed())
    }

    /// The result of the exit, in which no cluster has fewer than `group` records unless it is its set's only one.
    ///
    /// `tally` passes over the records. It gives a row for each centre, as wide as the result's, that starts with the
    /// sums of its records' deviations from it, their count and their squared distances.
    pub fn sums<E>(mut self, group: usize, tally: impl Fn(&Self) -> Result<Vec<f64>, E>) -> Result<Vec<f64>, E> {
        let Shape { rows: count, cols } = self.cells.shape();
        let (width, in_a_set) = (cols + EXTRA_COLUMNS, self.in_a_set);
        let mut moved = vec![false; count / in_a_set];
        loop {
            let (mut totals, mut settled) = (tally(&self)?, true);
            let sets = totals.chunks(in_a_set * width).zip(self.offsets.chunks_mut(in_a_set));
            for ((set, offsets), moved) in sets.zip(&mut moved) {
                let sizes: Vec<usize> = set.chunks(width).map(|row| row[cols] as usize).collect();
                if close_small_clusters(&sizes, offsets, group) {
                    (*moved, settled) = (true, false);
                }
            }
            if settled {
                for (index, row) in totals.chunks_mut(width).enumerate() {
                    let size = row[cols];
                    row.iter_mut().zip(self.cells.row(index)).for_each(|(sum, centre)| *sum += size * centre);
                    row[cols + 2] = moved[index / in_a_set].into();
                }
                return Ok(totals);
            }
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

//! Running counts at the edges of bins, which are merged until each holds a whole group.

use super::{Context, Result};
use crate::engine::Value;
use crate::matrix::{Dense, Shape};
use crate::ops::{Binary, ComputeError, Op, Over, Reduction};

impl Context<'_> {
    /// For each column, how many values are at most each of its edges, which `row` lists column by
    /// column.
    pub(super) fn bins(&self, x: &Value, row: &Dense) -> Result<Dense> {
        // The edges, and the counts in several forms.
        let _reserved = self
            .engine
            .pool()
            .reserve(row.shape().bytes().saturating_mul(8))?;
        let shape = Shape::new(x.shape().cols, row.shape().cols / x.shape().cols);
        let (edges, each) = (Dense::new(shape, row.to_vec()), shape.cols);
        if !edges
            .view()
            .rows()
            .all(|edges| edges.is_sorted() && !edges[0].is_nan())
        {
            return Err(ComputeError::Domain("the edges of bins must ascend"));
        }
        let [counts, negatives] = self.run(
            vec![x.clone(), edges.clone().into(), Dense::scalar(0.0).into()],
            |program| {
                let is_negative = program.push(Op::Binary(Binary::Lt), [0, 2]);
                [
                    program.push(Op::BinCounts, [0, 1]),
                    program.push(Op::Reduce(Reduction::Sum, Over::Rows), [is_negative]),
                ]
            },
        )?;
        let running = |counts: &[f64]| {
            let mut below = vec![0];
            counts
                .iter()
                .for_each(|&count| below.push(below[below.len() - 1] + count as usize));
            below
        };
        let columns: Vec<Vec<usize>> = counts.view().rows().map(running).collect();
        let withheld = self.screen(x, columns.iter().map(|below| below[each + 1]))?;
        let mut cells = Vec::with_capacity(shape.cells());
        for (col, below) in columns.iter().enumerate() {
            let mut shown = vec![f64::NAN; below.len()];
            if withheld[col].is_none() {
                reveal(below, 0, each + 1, self.min_group(), &mut shown);
                // That none is negative may leave as any count of 0 may. It keeps the estimates for
                // amounts above 0.
                if negatives.view().at(0, col) == 0.0 {
                    shown[1..=edges.view().row(col).partition_point(|&edge| edge < 0.0)].fill(0.0);
                }
            }
            // So may that none lies beyond the outermost edges.
            for (edge, beyond) in [(1, 0), (each, each + 1)] {
                if withheld[col].is_none() && below[edge] == below[beyond] {
                    shown[edge] = below[edge] as f64;
                }
            }
            cells.extend(&shown[1..=each]);
        }
        Ok(Dense::new(shape, cells))
    }
}

/// Shows the running counts between the edges `low` and `high` that leave a whole group on either
/// side.
///
/// Closing a bin at its fifth record would tell where that record lies. So each cut is instead at
/// the roundest edge number that will do, which says only that there are enough records on both
/// sides.
fn reveal(below: &[usize], low: usize, high: usize, group: usize, shown: &mut [f64]) {
    let inside = &below[low..=high];
    let first = low + inside.partition_point(|&count| count - below[low] < group);
    let end = low + inside.partition_point(|&count| below[high] - count >= group);
    if let Some(cut) = (first..end).max_by_key(|cut| cut.trailing_zeros()) {
        shown[cut] = below[cut] as f64;
        reveal(below, low, cut, group, shown);
        reveal(below, cut, high, group, shown);
    } else if inside
        .iter()
        .all(|&count| count == below[low] || count == below[high])
    {
        // The whole group lies in one bin, and the others are empty.
        (low..=high).for_each(|edge| shown[edge] = below[edge] as f64);
    }
}

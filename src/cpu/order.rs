//! Sorting, ranking and counting.

use rayon::slice::ParallelSliceMut;

use super::Context;
use crate::matrix::{Dense, Shape, View};
use crate::ops::ComputeError;
use crate::ops::math::sort_key;

pub fn sort_index(keys: View, decreasing: bool, context: Context) -> Result<Dense, ComputeError> {
    let Shape { rows, cols } = keys.shape();
    context.pool.check(rows * size_of::<(u64, usize)>())?;
    let key = |row, col| if decreasing { !sort_key(keys.at(row, col)) } else { sort_key(keys.at(row, col)) };
    let mut order: Vec<(u64, usize)> = (0..rows).map(|row| (if cols == 0 { 0 } else { key(row, 0) }, row)).collect();
    let compare = |a: &(u64, usize), b: &(u64, usize)| {
        let later_keys = |row| (1..cols).map(move |col| key(row, col));
        a.0.cmp(&b.0).then_with(|| later_keys(a.1).cmp(later_keys(b.1))).then(a.1.cmp(&b.1))
    };
    if context.parallel {
        order.par_sort_unstable_by(compare)
    } else {
        order.sort_unstable_by(compare)
    }
    context.build(Shape::new(rows, 1), |rows, out| {
        out.iter_mut().zip(&order[rows]).for_each(|(out, &(_, row))| *out = (row + 1) as f64);
    })
}

pub fn rank(sorted: &Dense, probes: View, context: Context) -> Result<Dense, ComputeError> {
    let sorted = super::arrange::reshape(sorted, sorted.shape(), context)?;
    let sorted = sorted.view().with_gaps();
    context.build(probes.shape(), |rows, out| {
        for (row, out) in rows.zip(out) {
            let probe = sort_key(probes.at(row, 0));
            *out = sorted.partition_point(|&cell| sort_key(cell) <= probe) as f64;
        }
    })
}

pub fn table([i, j, weight]: [View; 3], shape: Shape, context: Context) -> Result<Dense, ComputeError> {
    let mut cells = context.pool.filled(shape.cells(), 0.0)?;
    for entry in 0..i.shape().rows {
        let at = |column: View| column.at(entry.min(column.shape().rows - 1), 0);
        let (row, col) = (at(i), at(j));
        if row < 1.0 || col < 1.0 {
            return Err(ComputeError::Domain("`table` needs categories of 1 or more"));
        }
        // A NaN is no category.
        if row < (shape.rows + 1) as f64 && col < (shape.cols + 1) as f64 {
            cells[(row as usize - 1) * shape.cols + col as usize - 1] += at(weight);
        }
    }
    Ok(Dense::new(shape, cells))
}

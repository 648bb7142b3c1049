//! Kernels for the named exits. Beyond rounding, no result that can leave depends on the order of the records.

mod columns;
mod cox;
mod folds;
mod hinge;
mod nearest;
mod qr;

use std::ops::Range;

use super::Context;
use crate::matrix::{Dense, Shape};
use crate::ops::{ComputeError, Exit};

type Result<T> = std::result::Result<T, ComputeError>;

/// Runs `exit`, whose result has `shape`.
pub fn run(exit: &Exit, inputs: &[Dense], shape: Shape, context: Context) -> Result<Dense> {
    let (x, view) = (inputs[0].view(), |position: usize| inputs[position].view());
    // Each thread holds a few partial results, and the tree that merges them one more for each level.
    context.pool.check(shape.bytes().saturating_mul(8))?;
    let cells = match *exit {
        Exit::QrFactor => qr::factor(x, context)?,
        Exit::NearestCentre { centres, group } => nearest::sums(x, view(1).row(0), centres, group, context)?,
        Exit::Bins { group, least } => columns::bins(x, view(1).row(0), group, least, context)?,
        Exit::Summary { group, least } => columns::summary(x, group, least, context)?,
        Exit::Cox(ties) => cox::sums(x, view(1), view(2), view(3).row(0), ties, context)?,
        Exit::Folds { seed } => folds::draw(shape.rows, seed),
        Exit::SharedHinge => hinge::share(x, context)?,
    };
    let mut result = context.pool.take(shape.cells())?;
    result.copy_from_slice(&cells);
    Ok(Dense::new(shape, result))
}

/// Halves `rows` until they are at most `task_rows`, so that partial results merge in a fixed tree.
fn fold_rows<T: Send>(
    rows: Range<usize>,
    task_rows: usize,
    context: Context,
    task: &(impl Fn(Range<usize>) -> Result<T> + Sync),
    merge: &(impl Fn(&mut T, T) + Sync),
) -> Result<T> {
    context.cancel.check()?;
    if rows.len() <= task_rows {
        return task(rows);
    }
    let middle = rows.start + rows.len() / 2;
    let half = |rows| fold_rows(rows, task_rows, context, task, merge);
    let (upper, lower) = context.join(|| half(rows.start..middle), || half(middle..rows.end));
    let mut total = upper?;
    merge(&mut total, lower?);
    Ok(total)
}

/// [`fold_rows`] for `len` totals, to which `task` adds its rows.
fn sum_rows(
    rows: usize,
    task_rows: usize,
    len: usize,
    context: Context,
    task: impl Fn(Range<usize>, &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<f64>> {
    let partial = |rows| {
        let mut totals = vec![0.0; len];
        task(rows, &mut totals).map(|()| totals)
    };
    let add = |totals: &mut Vec<f64>, more: Vec<f64>| totals.iter_mut().zip(more).for_each(|(a, b)| *a += b);
    fold_rows(0..rows, task_rows, context, &partial, &add)
}

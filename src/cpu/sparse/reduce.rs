//! Reductions of sparse matrices.

use std::ops::Range;

use super::fold_rows;
use crate::cpu::non_modal::Tally;
use crate::cpu::{Context, run_whole};
use crate::matrix::{Block, Dense, Shape, Sparse};
use crate::ops::{ComputeError, Op, Over, Reduction};

/// The entries of some rows, as a column and a value each.
fn entries(x: &Sparse, rows: Range<usize>) -> impl Iterator<Item = (usize, f64)> {
    let stored = x.starts()[rows.start]..x.starts()[rows.end];
    x.columns()[stored.clone()]
        .iter()
        .zip(&x.values()[stored])
        .map(|(&col, &value)| (col as usize, value))
}

pub fn reduce(
    member: Reduction,
    over: Over,
    x: &Sparse,
    context: Context,
) -> Result<Block, ComputeError> {
    let Shape { rows, cols } = x.shape();
    let merge = |a, b| member.merge().apply((a, b));
    // One 0 stands for all that are not stored.
    let with_zeros = |total, stored: usize, of: usize| {
        if stored < of {
            merge(total, 0.0)
        } else {
            total
        }
    };
    if over != Over::Rows {
        let by_row = context.build(Shape::new(rows, 1), |rows, out| {
            for ((_, values), out) in x.rows(rows).zip(out) {
                *out = with_zeros(
                    values.iter().copied().fold(member.identity(), merge),
                    values.len(),
                    cols,
                );
            }
        })?;
        return match over {
            Over::All => run_whole(
                &Op::Reduce(member, over),
                vec![by_row.into()],
                Shape::SCALAR,
                context,
            ),
            _ => Ok(by_row.into()),
        };
    }
    let fold = |rows, totals: &mut [f64]| {
        entries(x, rows).for_each(|(col, value)| totals[col] = merge(totals[col], value))
    };
    let mut totals = fold_rows(x, (cols, member.identity()), context, fold, merge)?;
    if member != Reduction::Sum {
        let count =
            |rows, counts: &mut [f64]| entries(x, rows).for_each(|(col, _)| counts[col] += 1.0);
        let counts = fold_rows(x, (cols, 0.0), context, count, |a, b| a + b)?;
        totals
            .iter_mut()
            .zip(counts.iter())
            .for_each(|(total, &count)| *total = with_zeros(*total, count as usize, rows));
    }
    Ok(Dense::new(Shape::new(1, cols), totals).into())
}

/// Looks at twice as many rows each time, until every column has `enough` cells that differ from
/// its commonest.
pub fn non_modal_count(x: &Sparse, enough: usize, context: Context) -> Result<Dense, ComputeError> {
    let Shape { rows, cols } = x.shape();
    let mut counts = context.pool.filled(cols, 0.0)?;
    // While most of a column is 0, its non-modal count is the number of its other cells, so
    // counting them is enough.
    let mut seen = 0;
    let mostly_zero = |count: f64, seen: usize| 2.0 * count <= seen as f64;
    let is_settled = |count: f64, seen: usize| count >= enough as f64 && mostly_zero(count, seen);
    let mut settled = vec![false; cols];
    while seen < rows && !settled.iter().all(|&settled| settled) {
        context.cancel.check()?;
        let next = rows.min(seen + (seen / 2).max(1024));
        let counts = &mut counts[..];
        entries(x, seen..next).for_each(|(col, value)| counts[col] += f64::from(value != 0.0));
        seen = next;
        settled
            .iter_mut()
            .zip(&*counts)
            .for_each(|(settled, &count)| *settled |= is_settled(count, seen));
    }
    let mut tallies: rustc_hash::FxHashMap<usize, Tally> = Default::default();
    for col in (0..cols).filter(|&col| !settled[col] && !mostly_zero(counts[col], rows)) {
        tallies
            .entry(col)
            .or_default()
            .add(0.0, rows - counts[col] as usize);
    }
    if !tallies.is_empty() {
        for (col, value) in
            entries(x, 0..rows).filter(|&(col, value)| !settled[col] && value != 0.0)
        {
            tallies
                .get_mut(&col)
                .into_iter()
                .filter(|tally| tally.non_modal_count() < enough)
                .for_each(|tally| tally.add(value, 1));
        }
    }
    tallies
        .iter()
        .for_each(|(&col, tally)| counts[col] = tally.non_modal_count() as f64);
    counts
        .iter_mut()
        .for_each(|count| *count = count.min(enough as f64));
    Ok(Dense::new(Shape::new(1, cols), counts))
}

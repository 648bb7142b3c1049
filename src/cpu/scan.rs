//! Cumulative scans. Threads take stretches of rows in turn: each totals its stretch, gets its
//! carry from the totals above, and scans the stretch while that is still in cache.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::map::map_two;
use super::simd::{Scratch, Writer, vectorized};
use super::{Context, reduce};
use crate::matrix::{Dense, Shape, View};
use crate::ops::{BinaryKernel, ComputeError, Over, Scan};

/// Few enough for the second cache.
const STRETCH_CELLS: usize = 1 << 15;
/// Few enough for the first cache.
const BAND_CELLS: usize = 1 << 10;

/// Scans `x`, continuing from `carry` if there is one.
pub fn scan(
    member: Scan,
    x: View,
    carry: Option<View>,
    shape: Shape,
    context: Context,
) -> Result<Dense, ComputeError> {
    let step = (STRETCH_CELLS / x.shape().cols).max(64);
    let band_rows = (BAND_CELLS / shape.cols).max(1);
    // A total and a carry for each stretch, and a few rows for each thread.
    let _reserved = context.reserve([
        2 * shape.rows.div_ceil(step) + 4 * context.threads(),
        shape.cols,
    ])?;
    let stretches: Vec<View> = (0..shape.rows)
        .step_by(step)
        .map(|row| x.slice_rows(row..shape.rows.min(row + step)))
        .collect();
    let totals = vec![OnceLock::new(); stretches.len()];
    // A thread repeats another's unfinished total rather than wait for it, since that thread may
    // not be running.
    let total_of = |index: usize| {
        totals[index].get().unwrap_or_else(|| {
            let total = total(member, stretches[index]);
            totals[index].get_or_init(|| total)
        })
    };
    let first_carry = carry.map_or_else(
        || vec![member.identity(); shape.cols],
        |row| row.row(0).to_vec(),
    );

    let mut cells = context.pool.take(shape.cells())?;
    let mut carries = vec![Vec::new(); stretches.len()];
    let queue = Mutex::new(
        cells
            .chunks_mut(step * shape.cols)
            .zip(&mut carries)
            .enumerate(),
    );
    let take_next = || {
        queue
            .lock()
            .next()
            .filter(|_| !context.cancel.is_cancelled())
    };
    context.map(vec![first_carry; context.threads()], |mut carry| {
        let (mut reached, mut next, mut scratch) = (0, carry.clone(), Scratch::default());
        while let Some((index, (out, used))) = take_next() {
            if index + 1 < stretches.len() {
                total_of(index);
            }
            for total in (reached..index).map(total_of) {
                serial(
                    member,
                    View::new(total, Shape::new(1, total.len())),
                    &carry,
                    &mut next,
                );
                std::mem::swap(&mut carry, &mut next);
            }
            reached = index;
            used.clone_from(&carry);
            next.clone_from(&carry);
            let (stretch, mut writer) = (stretches[index], Writer::new(out, shape.cells()));
            for first in (0..stretch.shape().rows).step_by(band_rows) {
                let band = stretch.slice_rows(first..stretch.shape().rows.min(first + band_rows));
                let scanned = scratch.get_mut(band.shape().rows * shape.cols);
                serial(member, band, &next, scanned);
                next.copy_from_slice(&scanned[scanned.len() - shape.cols..]);
                writer.append(scanned);
            }
        }
    })?;
    context.cancel.check()?;

    for index in 1..stretches.len() {
        let (above, out) = cells.split_at_mut(index * step * shape.cols);
        let real = &above[above.len() - shape.cols..];
        if !carries[index]
            .iter()
            .zip(real)
            .all(|(&predicted, &real)| member.accepts_carry(predicted, real))
        {
            context.cancel.check()?;
            serial(member, stretches[index], real, out);
        }
    }
    Ok(Dense::new(shape, cells))
}

/// The one row that has the same effect on a carry as all of `x`.
fn total(member: Scan, x: View) -> Vec<f64> {
    let Some(reduction) = member.reduction() else {
        let (offset, factor) = x.rows().fold((0.0, 1.0), |(z, factor), row| {
            (row[0] + row[1] * z, factor * row[1])
        });
        return vec![offset, factor];
    };
    let mut totals = vec![reduction.identity(); x.shape().cols];
    reduce::accumulate(reduction, Over::Rows, x, &mut totals);
    totals
}

/// The plain loop, which writes the leading rows of `out`.
fn serial(member: Scan, x: View, carry: &[f64], out: &mut [f64]) {
    match member.reduction() {
        Some(reduction) => reduction.specialize(Serial { x, carry, out }),
        None => {
            let mut z = carry[0];
            for (row, out) in x.rows().zip(out) {
                z = row[0] + row[1] * z;
                *out = z;
            }
        }
    }
}

struct Serial<'a> {
    x: View<'a>,
    carry: &'a [f64],
    out: &'a mut [f64],
}

impl BinaryKernel for Serial<'_> {
    type Output = ();

    fn run(self, f: impl Fn((f64, f64)) -> f64 + Copy) {
        let Self { x, carry, out } = self;
        vectorized!(match x.shape().cols {
            1 => in_registers::<1>(x, carry, out, f),
            2 | 3 => in_registers::<2>(x, carry, out, f),
            4..8 => in_registers::<4>(x, carry, out, f),
            8..32 => in_registers::<8>(x, carry, out, f),
            cols => {
                let mut above = carry;
                for (row, out) in x.rows().zip(out.chunks_exact_mut(cols)) {
                    map_two(above, row, out, f);
                    above = out;
                }
            }
        });
    }
}

/// For narrow matrices, where reading back the row above would wait on its store: strips of `N`
/// columns keep their running values in a register. The last strip overlaps the one before it.
#[inline(always)]
fn in_registers<const N: usize>(
    x: View,
    carry: &[f64],
    out: &mut [f64],
    f: impl Fn((f64, f64)) -> f64,
) {
    let Shape { rows, cols } = x.shape();
    for col in (0..cols).step_by(N).map(|col| col.min(cols - N)) {
        let mut running: [f64; N] = std::array::from_fn(|lane| carry[col + lane]);
        for row in 0..rows {
            let cells = &x.with_gaps()[row * x.stride() + col..][..N];
            for lane in 0..N {
                running[lane] = f((running[lane], cells[lane]));
            }
            out[row * cols + col..][..N].copy_from_slice(&running);
        }
    }
}

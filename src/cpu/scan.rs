//! Cumulative scans: total each stretch of rows, scan the totals, then scan each stretch from its carry.

use super::map::map_two;
use super::simd::vectorized;
use super::threads::TASK_CELLS;
use super::{Context, reduce};
use crate::matrix::{Dense, Shape, View};
use crate::ops::{BinaryKernel, ComputeError, Over, Scan};

/// Scans `x`, continuing from `carry` if there is one.
pub fn scan(member: Scan, x: View, carry: Option<View>, shape: Shape, context: Context) -> Result<Dense, ComputeError> {
    let step = (TASK_CELLS / x.shape().cols).max(64);
    let stretches: Vec<View> =
        (0..shape.rows).step_by(step).map(|row| x.slice_rows(row..shape.rows.min(row + step))).collect();
    let totals = context.map(stretches[..stretches.len() - 1].to_vec(), |stretch| total(member, stretch))?;

    let mut carries = vec![carry.map_or_else(|| vec![member.identity(); shape.cols], |row| row.row(0).to_vec())];
    for total in &totals {
        let mut next = vec![0.0; shape.cols];
        serial(member, View::new(total, Shape::new(1, total.len())), &carries[carries.len() - 1], &mut next);
        carries.push(next);
    }

    let mut cells = context.pool.take(shape.cells())?;
    let tasks = cells.chunks_mut(step * shape.cols).enumerate().collect();
    context.map(tasks, |(index, out)| serial(member, stretches[index], &carries[index], out))?;

    for index in 1..stretches.len() {
        let (above, out) = cells.split_at_mut(index * step * shape.cols);
        let real = &above[above.len() - shape.cols..];
        if !carries[index].iter().zip(real).all(|(&predicted, &real)| member.accepts_carry(predicted, real)) {
            context.cancel.check()?;
            serial(member, stretches[index], real, out);
        }
    }
    Ok(Dense::new(shape, cells))
}

/// The one row that has the same effect on a carry as all of `x`.
fn total(member: Scan, x: View) -> Vec<f64> {
    let Some(reduction) = member.reduction() else {
        let (offset, factor) = x.rows().fold((0.0, 1.0), |(z, factor), row| (row[0] + row[1] * z, factor * row[1]));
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

/// For narrow matrices, where reading back the row above would wait on its store: strips of `N` columns keep their
/// running values in a register. The last strip overlaps the one before it.
#[inline(always)]
fn in_registers<const N: usize>(x: View, carry: &[f64], out: &mut [f64], f: impl Fn((f64, f64)) -> f64) {
    /// Rows that stay in cache from one strip to the next.
    const BAND: usize = 64;
    let Shape { rows, cols } = x.shape();
    for first in (0..rows).step_by(BAND) {
        for col in (0..cols).step_by(N).map(|col| col.min(cols - N)) {
            let above = if first == 0 { &carry[col..] } else { &out[(first - 1) * cols + col..] };
            let mut running: [f64; N] = std::array::from_fn(|lane| above[lane]);
            for row in first..rows.min(first + BAND) {
                let cells = &x.with_gaps()[row * x.stride() + col..][..N];
                for lane in 0..N {
                    running[lane] = f((running[lane], cells[lane]));
                }
                out[row * cols + col..][..N].copy_from_slice(&running);
            }
        }
    }
}

//! Cumulative scans. Threads take stretches of rows in turn: each totals its stretch, gets its
//! carry from the totals above, and scans the stretch while that is still in cache.

use std::hint::select_unpredictable;
use std::ops::Range;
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

/// What a stretch does to the running values.
struct Total {
    /// Whether a group starts in it, so that the rows above do not count.
    restarts: bool,
    /// The one row that has the same effect as its rows since then.
    row: Vec<f64>,
}

/// One scan, cut into stretches that can run in any order.
pub struct Scanner<'a> {
    member: Scan,
    x: View<'a>,
    keys: Option<View<'a>>,
    identity: Vec<f64>,
    first_carry: Vec<f64>,
    stretches: Vec<Range<usize>>,
    totals: Vec<OnceLock<Total>>,
}

impl<'a> Scanner<'a> {
    pub fn new(
        member: Scan,
        x: View<'a>,
        keys: Option<View<'a>>,
        carry: Option<View>,
        stretches: Vec<Range<usize>>,
    ) -> Self {
        let identity = vec![
            member.identity();
            if member == Scan::SumProd {
                1
            } else {
                x.shape().cols
            }
        ];
        Self {
            member,
            x,
            keys,
            first_carry: carry.map_or_else(|| identity.clone(), |row| row.row(0).to_vec()),
            identity,
            totals: stretches.iter().map(|_| OnceLock::new()).collect(),
            stretches,
        }
    }

    /// A thread repeats another's unfinished total rather than wait for it, since that thread may
    /// not be running.
    fn total(&self, index: usize) -> &Total {
        self.totals[index].get().unwrap_or_else(|| {
            let rows = self.stretches[index].clone();
            let restart = self
                .keys
                .and_then(|keys| rows.clone().rfind(|&row| starts_group(keys, row)));
            let row = fold(
                self.member,
                self.x.slice_rows(restart.unwrap_or(rows.start)..rows.end),
            );
            self.totals[index].get_or_init(|| Total {
                restarts: restart.is_some(),
                row,
            })
        })
    }

    /// Moves `carry` from above the first of `stretches` to below the last.
    fn advance(&self, carry: &mut Vec<f64>, stretches: Range<usize>) {
        // The stretch that is about to be scanned then lies in the cache.
        let wanted = stretches.start..(stretches.end + 1).min(self.stretches.len() - 1);
        // From the bottom up, since the threads above are working their way down.
        wanted.rev().for_each(|index| _ = self.total(index));
        let mut next = carry.clone();
        for Total { restarts, row } in stretches.map(|index| self.total(index)) {
            let above = if *restarts { &self.identity } else { &*carry };
            self.serial(
                View::new(row, Shape::new(1, row.len())),
                |_| false,
                above,
                &mut next,
            );
            std::mem::swap(carry, &mut next);
        }
    }

    /// The values that the totals predict for the row above a stretch.
    pub fn carry_into(&self, index: usize) -> Vec<f64> {
        let mut carry = self.first_carry.clone();
        self.advance(&mut carry, 0..index);
        carry
    }

    pub fn accepts(&self, predicted: &[f64], real: &[f64]) -> bool {
        let mut pairs = predicted.iter().zip(real);
        pairs.all(|(&predicted, &real)| self.member.accepts_carry(predicted, real))
    }

    /// Scans `rows` into `out`, from the `running` values, which it moves on.
    pub fn scan(&self, rows: Range<usize>, running: &mut [f64], out: &mut [f64]) {
        let (x, end) = (self.x.slice_rows(rows.clone()), rows.len() * running.len());
        match self.keys {
            Some(keys) => self.serial(x, |row| starts_group(keys, rows.start + row), running, out),
            None => self.serial(x, |_| false, running, out),
        }
        running.copy_from_slice(&out[end - running.len()..end]);
    }

    /// The plain loop, which writes the leading rows of `out`.
    fn serial(&self, x: View, restarts: impl Fn(usize) -> bool, carry: &[f64], out: &mut [f64]) {
        let identity = &self.identity;
        match self.member.reduction() {
            Some(reduction) => reduction.specialize(Serial {
                x,
                restarts,
                identity,
                carry,
                out,
            }),
            None => {
                let mut z = carry[0];
                for (index, (row, out)) in x.rows().zip(out).enumerate() {
                    z = row[0] + row[1] * if restarts(index) { 0.0 } else { z };
                    *out = z;
                }
            }
        }
    }
}

#[inline(always)]
fn starts_group(keys: View, row: usize) -> bool {
    let [above, key] =
        [row.saturating_sub(1), row].map(|row| keys.with_gaps()[row * keys.stride()]);
    (above != key) & !(above.is_nan() & key.is_nan())
}

/// Scans `x`, continuing from `carry` if there is one, and starting again where `keys` change.
pub fn scan(
    member: Scan,
    x: View,
    keys: Option<View>,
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
    let stretches = (0..shape.rows)
        .step_by(step)
        .map(|row| row..shape.rows.min(row + step));
    let scanner = Scanner::new(member, x, keys, carry, stretches.collect());

    let mut cells = context.pool.take(shape.cells())?;
    let mut carries = vec![Vec::new(); scanner.stretches.len()];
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
    context.map(
        vec![scanner.first_carry.clone(); context.threads()],
        |mut carry| {
            let (mut reached, mut running, mut scratch) = (0, carry.clone(), Scratch::default());
            while let Some((index, (out, used))) = take_next() {
                scanner.advance(&mut carry, reached..index);
                reached = index;
                used.clone_from(&carry);
                running.clone_from(&carry);
                let (stretch, mut writer) =
                    (&scanner.stretches[index], Writer::new(out, shape.cells()));
                for first in stretch.clone().step_by(band_rows) {
                    let band = first..stretch.end.min(first + band_rows);
                    let scanned = scratch.get_mut(band.len() * shape.cols);
                    scanner.scan(band, &mut running, scanned);
                    writer.append(scanned);
                }
            }
        },
    )?;
    context.cancel.check()?;

    for (stretch, predicted) in scanner.stretches.iter().zip(carries).skip(1) {
        let (above, out) = cells.split_at_mut(stretch.start * shape.cols);
        let real = &above[above.len() - shape.cols..];
        if !scanner.accepts(&predicted, real) {
            context.cancel.check()?;
            scanner.scan(stretch.clone(), &mut real.to_vec(), out);
        }
    }
    Ok(Dense::new(shape, cells))
}

/// The one row that has the same effect on a carry as all of `x`.
fn fold(member: Scan, x: View) -> Vec<f64> {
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

struct Serial<'a, R> {
    x: View<'a>,
    restarts: R,
    identity: &'a [f64],
    carry: &'a [f64],
    out: &'a mut [f64],
}

impl<R: Fn(usize) -> bool> BinaryKernel for Serial<'_, R> {
    type Output = ();

    fn run(self, f: impl Fn((f64, f64)) -> f64 + Copy) {
        vectorized!(match self.x.shape().cols {
            1 => self.in_registers::<1>(f),
            2 | 3 => self.in_registers::<2>(f),
            4..8 => self.in_registers::<4>(f),
            8..32 => self.in_registers::<8>(f),
            cols => {
                let mut above = self.carry;
                for (row, out) in self
                    .out
                    .chunks_exact_mut(cols)
                    .take(self.x.shape().rows)
                    .enumerate()
                {
                    map_two(
                        if (self.restarts)(row) {
                            self.identity
                        } else {
                            above
                        },
                        self.x.row(row),
                        out,
                        f,
                    );
                    above = out;
                }
            }
        });
    }
}

impl<R: Fn(usize) -> bool> Serial<'_, R> {
    /// For narrow matrices, where reading back the row above would wait on its store: strips of `N`
    /// columns keep their running values in a register. The last strip overlaps the one before it.
    #[inline(always)]
    fn in_registers<const N: usize>(self, f: impl Fn((f64, f64)) -> f64) {
        let Self {
            x,
            restarts,
            identity,
            carry,
            out,
        } = self;
        let (Shape { rows, cols }, identity) = (x.shape(), identity[0]);
        for col in (0..cols).step_by(N).map(|col| col.min(cols - N)) {
            let mut running: [f64; N] = std::array::from_fn(|lane| carry[col + lane]);
            for row in 0..rows {
                let (cells, restarts) =
                    (&x.with_gaps()[row * x.stride() + col..][..N], restarts(row));
                for lane in 0..N {
                    running[lane] = f((
                        select_unpredictable(restarts, identity, running[lane]),
                        cells[lane],
                    ));
                }
                out[row * cols + col..][..N].copy_from_slice(&running);
            }
        }
    }
}

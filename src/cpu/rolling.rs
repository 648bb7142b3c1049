//! Statistics over a rolling window, in a time that does not depend on its length.
//!
//! Rows are cut into chunks. A window is the end of one chunk, some whole chunks, and the start of
//! what follows. The whole chunks are a window over the chunks' totals, which is the same problem
//! at a sixteenth of the size. Nothing is subtracted, so no value affects a window that it has
//! left.

use super::simd::{Scratch, Writer, prefetch, vectorized};
use super::threads::TASK_CELLS;
use super::{Context, arrange};
use crate::matrix::{Axis, Dense, Rect, Shape, View};
use crate::ops::{BinaryKernel, ComputeError, Reduction, Window};

const CHUNK: usize = 16;
/// Few enough for the first cache.
const BAND_CELLS: usize = 1 << 10;

/// `above` has the rows before those of `x`, fewer than a `window`.
pub fn rolling(
    member: Window,
    window: usize,
    x: &Dense,
    above: Option<&Dense>,
    context: Context,
) -> Result<Dense, ComputeError> {
    let Shape { rows, cols } = x.shape();
    let (mut cells, known) = (
        context.pool.take(rows * cols)?,
        above.map_or(0, |above| above.shape().rows),
    );
    let top = rows.min(window - 1);
    let (first, rest) = cells.split_at_mut(top * cols);
    let (unfilled, bridged) = first.split_at_mut(top.min(window - 1 - known) * cols);
    unfilled.fill(f64::NAN);
    let job = Job {
        reduction: member.reduction(),
        window,
        divisor: member.divisor(window),
    };
    if let Some(above) = above.filter(|_| !bridged.is_empty()) {
        let pieces = [above.clone(), x.slice(Rect::new(0..top, 0..cols))];
        let joined = arrange::bind(Axis::Rows, &pieces, Shape::new(known + top, cols), context)?;
        job.fill(joined.view(), bridged, context)?;
    }
    if !rest.is_empty() {
        job.fill(x.view(), rest, context)?;
    }
    Ok(Dense::new(x.shape(), cells))
}

#[derive(Clone, Copy)]
struct Job {
    reduction: Reduction,
    window: usize,
    divisor: Option<f64>,
}

impl Job {
    /// Writes a row of `out` for each window that lies within `x`.
    fn fill(self, x: View, out: &mut [f64], context: Context) -> Result<(), ComputeError> {
        let (cols, cells) = (x.shape().cols, out.len());
        let task_rows = (TASK_CELLS / cols)
            .max(1)
            .next_multiple_of(self.band_rows(cols));
        // Short windows are folded inside each task, which then reads its rows from memory only once.
        let is_long = self.window > task_rows / 4;
        let shared = if is_long {
            self.over_whole_chunks(x, context)?
        } else {
            None
        };
        let _reserved = context.reserve([
            context.threads(),
            self.band_rows(cols).min(cells / cols),
            cols,
        ])?;
        let task = |(index, out): (usize, &mut [f64])| {
            let (top, windows) = (index * task_rows, out.len() / cols);
            let x = x.slice_rows(top..top + windows + self.window - 1);
            let own = if is_long {
                None
            } else {
                self.over_whole_chunks(
                    x,
                    Context {
                        parallel: false,
                        ..context
                    },
                )?
            };
            let shared = shared
                .as_ref()
                .map(|all| all.view().slice_rows(top / CHUNK..all.shape().rows));
            self.write(
                x,
                shared.or(own.as_ref().map(Dense::view)),
                Writer::new(out, cells),
            );
            Ok(())
        };
        context
            .map(out.chunks_mut(task_rows * cols).enumerate().collect(), task)?
            .into_iter()
            .collect()
    }

    fn band_rows(self, cols: usize) -> usize {
        (BAND_CELLS / cols)
            .max(1)
            .next_multiple_of(self.window.min(CHUNK))
    }

    fn write(self, x: View, spanned: Option<View>, mut writer: Writer) {
        let (
            Shape { rows, cols },
            Self {
                reduction,
                window,
                divisor,
            },
        ) = (x.shape(), self);
        let (windows, band_rows, mut scratch) =
            (rows + 1 - window, self.band_rows(cols), Scratch::default());
        for first in (0..windows).step_by(band_rows) {
            let out = scratch.get_mut(band_rows.min(windows - first) * cols);
            reduction.specialize(Band {
                x,
                window,
                spanned,
                identity: reduction.identity(),
                first,
                out,
            });
            if let Some(divisor) = divisor {
                vectorized!(out.iter_mut().for_each(|cell| *cell /= divisor));
            }
            writer.append(out);
        }
    }

    /// For each chunk, the fold of the whole chunks that every window from it spans, if there are any.
    fn over_whole_chunks(self, x: View, context: Context) -> Result<Option<Dense>, ComputeError> {
        if self.window < 2 * CHUNK {
            return Ok(None);
        }
        let Shape { rows, cols } = x.shape();
        let totals = context.build(Shape::new(rows / CHUNK - 1, cols), |chunks, out| {
            let x = x.slice_rows((chunks.start + 1) * CHUNK..(chunks.end + 1) * CHUNK);
            self.reduction.specialize(Totals { x, out });
        })?;
        let job = Self {
            window: self.window / CHUNK - 1,
            divisor: None,
            ..self
        };
        let shape = Shape::new(totals.shape().rows + 1 - job.window, cols);
        let mut cells = context.pool.take(shape.cells())?;
        job.fill(totals.view(), &mut cells, context)?;
        Ok(Some(Dense::new(shape, cells)))
    }
}

/// Calls `$strip::<N>` with the widest strips that `$cols` columns can be covered by.
macro_rules! in_strips {
    ($cols:expr, $kernel:ident.strips($f:ident)) => {
        vectorized!(match $cols {
            1 => $kernel.strips::<1>($f),
            2 | 3 => $kernel.strips::<2>($f),
            4..8 => $kernel.strips::<4>($f),
            _ => $kernel.strips::<8>($f),
        })
    };
}

/// The first column of each strip. The last overlaps the one before it.
#[inline(always)]
fn strip_starts<const N: usize>(cols: usize) -> impl Iterator<Item = usize> {
    (0..cols).step_by(N).map(move |col| col.min(cols - N))
}

#[inline(always)]
fn load<const N: usize>(x: View, row: usize, col: usize) -> [f64; N] {
    let cells = &x.with_gaps()[row * x.stride() + col..][..N];
    // Strips jump from row to row in an order that the processor does not foresee.
    if N >= 4 {
        prefetch(cells.as_ptr().addr() + (2 * CHUNK * x.stride()).max(512) * size_of::<f64>());
    }
    std::array::from_fn(|lane| cells[lane])
}

#[inline(always)]
fn merged<const N: usize>(a: [f64; N], b: [f64; N], f: impl Fn((f64, f64)) -> f64) -> [f64; N] {
    std::array::from_fn(|lane| f((a[lane], b[lane])))
}

struct Totals<'a> {
    x: View<'a>,
    out: &'a mut [f64],
}

impl BinaryKernel for Totals<'_> {
    type Output = ();

    fn run(self, f: impl Fn((f64, f64)) -> f64 + Copy) {
        in_strips!(self.x.shape().cols, self.strips(f));
    }
}

impl Totals<'_> {
    #[inline(always)]
    fn strips<const N: usize>(self, f: impl Fn((f64, f64)) -> f64 + Copy) {
        let (x, cols) = (self.x, self.x.shape().cols);
        for (index, out) in self.out.chunks_exact_mut(cols).enumerate() {
            for col in strip_starts::<N>(cols) {
                let mut total = load::<N>(x, index * CHUNK, col);
                for row in 1..CHUNK {
                    total = merged(total, load(x, index * CHUNK + row, col), f);
                }
                out[col..][..N].copy_from_slice(&total);
            }
        }
    }
}

/// The windows that start at the rows from `first`, which starts a chunk.
struct Band<'a> {
    x: View<'a>,
    window: usize,
    spanned: Option<View<'a>>,
    identity: f64,
    first: usize,
    out: &'a mut [f64],
}

impl BinaryKernel for Band<'_> {
    type Output = ();

    fn run(self, f: impl Fn((f64, f64)) -> f64 + Copy) {
        in_strips!(self.x.shape().cols, self.strips(f));
    }
}

impl Band<'_> {
    #[inline(always)]
    fn strips<const N: usize>(self, f: impl Fn((f64, f64)) -> f64 + Copy) {
        let Self {
            x,
            window,
            spanned,
            identity,
            first,
            out,
        } = self;
        let (cols, chunk) = (x.shape().cols, window.min(CHUNK));
        let (past_whole_chunks, mut ends) = (window / chunk * chunk, [[identity; N]; CHUNK]);
        for (index, out) in (first / chunk..).zip(out.chunks_mut(chunk * cols)) {
            let (top, windows) = (
                index * chunk,
                if out.len() == chunk * cols {
                    chunk
                } else {
                    out.len() / cols
                },
            );
            for col in strip_starts::<N>(cols) {
                let mut end = [identity; N];
                for row in (0..chunk).rev() {
                    end = merged(load(x, top + row, col), end, f);
                    ends[row] = end;
                }
                let mut rest = match spanned {
                    Some(spanned) => load(spanned, index, col),
                    None => [identity; N],
                };
                for row in past_whole_chunks..window {
                    rest = merged(rest, load(x, top + row, col), f);
                }
                out[col..][..N].copy_from_slice(&merged(end, rest, f));
                for row in 1..windows {
                    rest = merged(rest, load(x, top + window + row - 1, col), f);
                    out[row * cols + col..][..N].copy_from_slice(&merged(ends[row], rest, f));
                }
            }
        }
    }
}

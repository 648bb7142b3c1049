//! Products on one panel. It is in cache and packing it would cost as much as a skinny product
//! does, so operands are read where they lie, but for a strip of the right one that many tiles
//! read.

use std::cell::Cell;

use pulp::{Simd, WithSimd};

use super::simd::{LINE, Prefetcher, Scratch, by_width, far_apart, vectorized};
use crate::matrix::{Shape, View};

/// Inner steps between stores of a tile, few enough that a strip of the right operand stays in the
/// first cache.
const INNER_BLOCK: usize = 160;
const MIN_TILES_TO_PACK: usize = 6;

thread_local! {
    static PACKED: Cell<Scratch> = Cell::default();
}

/// Which cells of a product are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Cells {
    All,
    /// The diagonal and what is above it. Some other cells are written too.
    Upper,
}

/// `out = a %*% b`.
pub fn multiply<'a>(a: View<'a>, b: View<'a>, out: &mut [f64], prefetcher: &mut Prefetcher) {
    if let (Some(vector), 1) = (b.as_slice(), b.shape().cols) {
        return by_width!(
            flat_width(a),
            COLS => vectorized!(short_dots::<COLS>(a, vector, out, prefetcher)),
            _ => pulp::Arch::new().dispatch(RowDots { a, vector, out }),
        );
    }
    let left = Left {
        values: a.with_gaps(),
        rows: a.shape().rows,
        row_step: a.stride(),
        inner_step: 1,
    };
    pulp::Arch::new().dispatch(Tiles {
        left,
        b,
        out,
        add: false,
        cells: Cells::All,
        prefetcher,
    });
}

/// `out += t(a) %*% b`. Vectors run along the rows of `b`, so it should be the wider one.
pub fn add_crossprod<'a>(
    a: View<'a>,
    b: View<'a>,
    cells: Cells,
    out: &mut [f64],
    prefetcher: &mut Prefetcher,
) {
    if let (Some(column), Some(vector), 1) = (a.as_slice(), b.as_slice(), out.len()) {
        return out[0] += vectorized!(dot(column, vector));
    }
    // A row that fills over half a vector is better left to the tiles.
    if let (Some(weights), 1, cols @ 2..=4) = (a.as_slice(), a.shape().cols, flat_width(b)) {
        return vectorized!(match cols {
            2 => add_short_rows::<2>(weights, b, out),
            3 => add_short_rows::<3>(weights, b, out),
            _ => add_short_rows::<4>(weights, b, out),
        });
    }
    if a.shape().cols == 1 && b.shape().cols >= 32 {
        return vectorized!(add_weighted_rows(a, b, out));
    }
    let left = Left {
        values: a.with_gaps(),
        rows: a.shape().cols,
        row_step: 1,
        inner_step: a.stride(),
    };
    pulp::Arch::new().dispatch(Tiles {
        left,
        b,
        out,
        add: true,
        cells,
        prefetcher,
    });
}

/// The number of columns, or 0 if there are gaps between the rows.
fn flat_width(x: View) -> usize {
    x.as_slice().map_or(0, |_| x.shape().cols)
}

/// `out = a %*% vector`, for rows with no gaps.
#[inline(always)]
fn short_dots<const COLS: usize>(
    a: View,
    vector: &[f64],
    out: &mut [f64],
    prefetcher: &mut Prefetcher,
) {
    const ROWS: usize = 4 * LINE;
    let vector: [f64; COLS] = std::array::from_fn(|col| vector[col]);
    let rows = a.with_gaps().as_chunks::<COLS>().0;
    for (rows, out) in rows.chunks(ROWS).zip(out.chunks_mut(ROWS)) {
        prefetcher.advance(ROWS * COLS);
        for (row, out) in rows.iter().zip(out) {
            *out = (0..COLS).fold(0.0, |sum, col| row[col].mul_add(vector[col], sum));
        }
    }
}

/// `out += t(weights) %*% b`, for rows with no gaps.
#[inline(always)]
fn add_short_rows<const COLS: usize>(weights: &[f64], b: View, out: &mut [f64]) {
    let (groups, last_rows) = b.with_gaps().as_chunks::<COLS>().0.as_chunks::<LINE>();
    let (weights, last_weights) = weights.as_chunks::<LINE>();
    let mut sums = [[0.0; COLS]; LINE];
    for (rows, weights) in groups.iter().zip(weights) {
        for r in 0..LINE {
            for col in 0..COLS {
                sums[r][col] = rows[r][col].mul_add(weights[r], sums[r][col]);
            }
        }
    }
    let rest = last_rows.iter().zip(last_weights);
    for (row, weight) in rest.chain(sums.iter().zip(&[1.0; LINE])) {
        (0..COLS).for_each(|col| out[col] += row[col] * weight);
    }
}

/// The first vector of `values`, with zeros past their end. Masked loads are slow before AVX-512,
/// so kernels read on into the next row wherever there is one, and ignore those lanes.
#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f64]) -> S::f64s {
    match S::as_simd_f64s(values) {
        ([first, ..], _) => *first,
        _ => simd.partial_load_f64s(values),
    }
}

struct RowDots<'a> {
    a: View<'a>,
    vector: &'a [f64],
    out: &'a mut [f64],
}

impl WithSimd for RowDots<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { a, vector, out } = self;
        if vector.len() < 4 {
            out.fill(0.0);
            for (col, factor) in vector.iter().enumerate() {
                for (total, row) in out.iter_mut().zip(a.with_gaps()[col..].chunks(a.stride())) {
                    *total += row[0] * factor;
                }
            }
            return;
        }
        let (factors, last_factors) = S::as_simd_f64s(vector);
        let in_row = load(
            simd,
            &[f64::from_bits(u64::MAX); LINE][..last_factors.len()],
        );
        let vector = Factors {
            whole: factors,
            last: load(simd, last_factors),
            in_row,
        };
        let (groups, left_over) = far_apart(out.len());
        for rows in groups {
            let dots = vector.times(simd, a, rows);
            for r in 0..rows.len() {
                out[rows[r]] = dots[r];
            }
        }
        for row in left_over {
            [out[row]] = vector.times(simd, a, [row]);
        }
    }
}

/// A vector, cut to the processor's vectors.
struct Factors<'a, S: Simd> {
    whole: &'a [S::f64s],
    last: S::f64s,
    /// All bits set in the lanes that `last` fills.
    in_row: S::f64s,
}

impl<S: Simd> Factors<'_, S> {
    #[inline(always)]
    fn times<const N: usize>(&self, simd: S, a: View, rows: [usize; N]) -> [f64; N] {
        let (mut cells, mut sums, mut dots) =
            ([self.whole; N], [simd.splat_f64s(0.0); N], [0.0; N]);
        let from = |row: usize, col: usize| &a.with_gaps()[row * a.stride() + col..];
        for r in 0..N {
            cells[r] = &S::as_simd_f64s(from(rows[r], 0)).0[..self.whole.len()];
        }
        for (step, &factor) in self.whole.iter().enumerate() {
            for r in 0..N {
                sums[r] = simd.mul_add_e_f64s(cells[r][step], factor, sums[r]);
            }
        }
        // The end of a row comes last, since reading it first would break the stream that the
        // processor fetches ahead.
        for r in 0..N {
            let last = simd.and_f64s(
                load(simd, from(rows[r], self.whole.len() * S::F64_LANES)),
                self.in_row,
            );
            dots[r] = simd.reduce_sum_f64s(simd.mul_add_e_f64s(last, self.last, sums[r]));
        }
        dots
    }
}

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..16 {
            sums[lane] = a[lane].mul_add(b[lane], sums[lane]);
        }
    }
    a_rest
        .iter()
        .zip(b_rest)
        .map(|(a, b)| a * b)
        .chain(sums)
        .fold(0.0, |total, term| total + term)
}

/// `out += t(weights) %*% b`, for a column of weights.
#[inline(always)]
fn add_weighted_rows(weights: View, b: View, out: &mut [f64]) {
    let (groups, left_over) = far_apart(b.shape().rows);
    let cols = b.shape().cols;
    let out = &mut out[..cols];
    for [p, q, r, s] in groups {
        let w = [
            weights.at(p, 0),
            weights.at(q, 0),
            weights.at(r, 0),
            weights.at(s, 0),
        ];
        let (p, q, r, s) = (b.row(p), b.row(q), b.row(r), b.row(s));
        for col in 0..cols {
            out[col] += p[col].mul_add(w[0], q[col] * w[1]) + r[col].mul_add(w[2], s[col] * w[3]);
        }
    }
    for row in left_over {
        let weight = weights.at(row, 0);
        out.iter_mut()
            .zip(b.row(row))
            .for_each(|(total, cell)| *total += cell * weight);
    }
}

/// The left operand, which may be read transposed.
#[derive(Clone, Copy)]
struct Left<'a> {
    values: &'a [f64],
    rows: usize,
    row_step: usize,
    inner_step: usize,
}

struct Tiles<'a> {
    left: Left<'a>,
    b: View<'a>,
    out: &'a mut [f64],
    add: bool,
    cells: Cells,
    prefetcher: &'a mut Prefetcher,
}

/// The corner of a tile, and where in the inner dimension it starts.
#[derive(Clone, Copy)]
struct Corner {
    row: usize,
    col: usize,
    inner: usize,
}

impl WithSimd for Tiles<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let packed = &mut PACKED.take();
        if self.left.rows <= 2 {
            self.cover::<S, 1>(simd, packed);
        } else if const { S::REGISTER_COUNT >= 32 } {
            self.cover::<S, 8>(simd, packed);
        } else {
            self.cover::<S, 4>(simd, packed);
        }
        PACKED.set(std::mem::take(packed));
    }
}

/// Some columns of the right operand, from their first cell on.
#[derive(Clone, Copy)]
struct Strip<'a> {
    values: &'a [f64],
    steps: usize,
    stride: usize,
}

impl Strip<'_> {
    /// Whether packing would gain nothing: a row fills whole cache lines, and the rows spread over the cache.
    #[inline(always)]
    fn is_quick_in_place<S: Simd>(self) -> bool {
        S::F64_LANES == LINE && self.stride < 256 && !self.stride.is_multiple_of(32)
    }

    /// A copy with its rows aligned and side by side. Rows that lie a power of two apart would
    /// evict each other.
    #[inline(always)]
    fn pack<S: Simd>(self, simd: S, packed: &mut Scratch) -> Strip<'_> {
        let stride = 3 * S::F64_LANES;
        let values = packed.get_mut(self.steps * stride);
        for (step, out) in S::as_mut_simd_f64s(values)
            .0
            .as_chunks_mut::<3>()
            .0
            .iter_mut()
            .enumerate()
        {
            let row = &self.values[step * self.stride..];
            match S::as_simd_f64s(row).0.first_chunk() {
                Some(vectors) => *out = *vectors,
                None => out.iter_mut().zip(row.chunks(S::F64_LANES)).for_each(
                    #[inline(always)]
                    |(out, cells)| *out = load(simd, cells),
                ),
            }
        }
        Strip {
            values,
            steps: self.steps,
            stride,
        }
    }
}

impl Tiles<'_> {
    /// Covers the result with tiles of `ROWS` rows by up to three vectors, which fill the
    /// registers.
    #[inline(always)]
    fn cover<S: Simd, const ROWS: usize>(&mut self, simd: S, packed: &mut Scratch) {
        let Shape { rows: depth, cols } = self.b.shape();
        let block = depth.div_ceil(depth.div_ceil(INNER_BLOCK));
        let (lanes, vectors) = (S::F64_LANES, cols.div_ceil(S::F64_LANES));
        let strips = vectors.div_ceil(3);
        for inner in (0..depth).step_by(block) {
            let (steps, stride, mut strip_end) = (block.min(depth - inner), self.b.stride(), 0);
            for strips_left in (1..=strips).rev() {
                // The narrow strips come first, where a triangle has the fewest rows.
                let strip_start = strip_end;
                strip_end += (vectors - strip_start) / strips_left;
                let strip = Strip {
                    values: &self.b.with_gaps()[inner * stride + strip_start * lanes..],
                    steps,
                    stride,
                };
                let rows = if self.cells == Cells::Upper {
                    self.left.rows.min(strip_end * lanes)
                } else {
                    self.left.rows
                };
                let strip = if rows > MIN_TILES_TO_PACK * ROWS && !strip.is_quick_in_place::<S>() {
                    strip.pack(simd, packed)
                } else {
                    strip
                };
                for row in (0..rows).step_by(ROWS) {
                    let first = if self.cells == Cells::Upper {
                        strip_start.max(row / lanes)
                    } else {
                        strip_start
                    };
                    let b = Strip {
                        values: &strip.values[(first - strip_start) * lanes..],
                        ..strip
                    };
                    let corner = Corner {
                        row,
                        col: first * lanes,
                        inner,
                    };
                    match strip_end - first {
                        1 => self.tile::<S, ROWS, 1>(simd, corner, b),
                        2 => self.tile::<S, ROWS, 2>(simd, corner, b),
                        _ => self.tile::<S, ROWS, 3>(simd, corner, b),
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        corner: Corner,
        b: Strip,
    ) {
        let (
            Corner { row, col, inner },
            Strip {
                values: b,
                steps,
                stride,
            },
        ) = (corner, b);
        let (left, lanes, cols) = (self.left, S::F64_LANES, self.b.shape().cols);
        let rows = ROWS.min(left.rows - row);
        let a = &left.values[row * left.row_step + inner * left.inner_step..];
        assert!((rows - 1) * left.row_step + (steps - 1) * left.inner_step < a.len());
        // Rows past the edge repeat the last one, and are not stored.
        let offsets: [usize; ROWS] = std::array::from_fn(|r| r.min(rows - 1) * left.row_step);
        let mut whole_steps = steps;
        while whole_steps > 0 && (whole_steps - 1) * stride + VECTORS * lanes > b.len() {
            whole_steps -= 1;
        }

        let mut sums = [[simd.splat_f64s(0.0); VECTORS]; ROWS];
        let (mut next_a, mut next_b, mut ahead) = (a.as_ptr(), b.as_ptr(), *self.prefetcher);
        let mut add_step = std::convert::identity(
            #[inline(always)]
            |right: [S::f64s; VECTORS]| {
                for r in 0..ROWS {
                    // SAFETY: the assertion above covers the last of `steps` calls. Checking each
                    // index would halve the speed.
                    let factor = simd.splat_f64s(unsafe { *next_a.add(offsets[r]) });
                    for v in 0..VECTORS {
                        sums[r][v] = simd.mul_add_e_f64s(factor, right[v], sums[r][v]);
                    }
                }
                next_a = next_a.wrapping_add(left.inner_step);
            },
        );
        for _ in 0..whole_steps {
            ahead.tick();
            // SAFETY: these are the steps whose vectors all lie inside `b`.
            add_step(unsafe { next_b.cast::<[S::f64s; VECTORS]>().read_unaligned() });
            next_b = next_b.wrapping_add(stride);
        }
        for step in whole_steps..steps {
            let mut right = [simd.splat_f64s(0.0); VECTORS];
            for (v, vector) in right.iter_mut().enumerate() {
                *vector = load(simd, &b[step * stride + v * lanes..]);
            }
            add_step(right);
        }
        *self.prefetcher = ahead;

        let add = self.add || inner > 0;
        let (out, width) = (&mut self.out[row * cols + col..], cols - col);
        if rows == ROWS && width >= VECTORS * lanes {
            for r in 0..ROWS {
                let out = S::as_mut_simd_f64s(&mut out[r * cols..][..VECTORS * lanes]).0;
                for v in 0..VECTORS {
                    out[v] = if add {
                        simd.add_f64s(out[v], sums[r][v])
                    } else {
                        sums[r][v]
                    };
                }
            }
        } else {
            // Indexing a copy leaves the sums themselves in registers.
            let sums = { sums };
            for r in 0..rows {
                let (whole, rest) =
                    S::as_mut_simd_f64s(&mut out[r * cols..][..width.min(VECTORS * lanes)]);
                for (out, &sum) in whole.iter_mut().zip(&sums[r]) {
                    *out = if add { simd.add_f64s(*out, sum) } else { sum };
                }
                if !rest.is_empty() {
                    let sum = sums[r][VECTORS - 1];
                    let sum = if add {
                        simd.add_f64s(simd.partial_load_f64s(rest), sum)
                    } else {
                        sum
                    };
                    simd.partial_store_f64s(rest, sum);
                }
            }
        }
    }
}

//! Products on one panel. Operands are read where they lie, since a panel is in cache and packing it would cost
//! as much as a skinny product does.

use pulp::{Simd, WithSimd};

use super::simd::Upcoming;
use crate::matrix::{Shape, View};

/// Inner steps between stores of a tile, few enough that a strip of the right operand stays in the first cache.
const INNER_BLOCK: usize = 160;

/// Which cells of a product are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Cells {
    All,
    /// The diagonal and what is above it. Some other cells are written too.
    Upper,
}

/// `out = a %*% b`.
pub fn multiply<'a>(a: View<'a>, b: View<'a>, out: &mut [f64], upcoming: &mut Upcoming) {
    if let (Some(vector), 1) = (b.as_slice(), b.shape().cols) {
        return pulp::Arch::new().dispatch(RowDots { a, vector, out, upcoming });
    }
    let left = Left { values: a.with_gaps(), rows: a.shape().rows, row_step: a.stride(), inner_step: 1 };
    pulp::Arch::new().dispatch(Tiles { left, b, out, add: false, cells: Cells::All, upcoming });
}

/// `out += t(a) %*% b`. Vectors run along the rows of `b`, so it should be the wider one.
pub fn add_crossprod<'a>(a: View<'a>, b: View<'a>, cells: Cells, out: &mut [f64], upcoming: &mut Upcoming) {
    if let (Some(column), Some(vector), 1) = (a.as_slice(), b.as_slice(), out.len()) {
        let (a, mut dot) = (View::new(column, a.shape().transposed()), [0.0]);
        pulp::Arch::new().dispatch(RowDots { a, vector, out: &mut dot, upcoming });
        return out[0] += dot[0];
    }
    let left = Left { values: a.with_gaps(), rows: a.shape().cols, row_step: 1, inner_step: a.stride() };
    pulp::Arch::new().dispatch(Tiles { left, b, out, add: true, cells, upcoming });
}

struct RowDots<'a, 'u> {
    a: View<'a>,
    vector: &'a [f64],
    out: &'a mut [f64],
    upcoming: &'a mut Upcoming<'u>,
}

impl WithSimd for RowDots<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { a, vector, out, upcoming } = self;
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
        let (factor_pairs, odd_factor) = factors.as_chunks::<2>();
        let last_factors = simd.partial_load_f64s(last_factors);
        let mut ahead = *upcoming;
        for (row, out) in out.iter_mut().enumerate() {
            let (cells, last_cells) = S::as_simd_f64s(&a.row(row)[..vector.len()]);
            let (cell_pairs, odd_cell) = cells.as_chunks::<2>();
            let mut sums = [simd.mul_f64s(simd.partial_load_f64s(last_cells), last_factors), simd.splat_f64s(0.0)];
            for (cells, factors) in cell_pairs.iter().zip(factor_pairs) {
                ahead.fetch_line();
                sums[0] = simd.mul_add_e_f64s(cells[0], factors[0], sums[0]);
                sums[1] = simd.mul_add_e_f64s(cells[1], factors[1], sums[1]);
            }
            if let ([cell], [factor]) = (odd_cell, odd_factor) {
                sums[1] = simd.mul_add_e_f64s(*cell, *factor, sums[1]);
            }
            *out = simd.reduce_sum_f64s(simd.add_f64s(sums[0], sums[1]));
        }
        *upcoming = ahead;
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

struct Tiles<'a, 'u> {
    left: Left<'a>,
    b: View<'a>,
    out: &'a mut [f64],
    add: bool,
    cells: Cells,
    upcoming: &'a mut Upcoming<'u>,
}

/// The corner of a tile, and the stretch of the inner dimension that it covers.
#[derive(Clone, Copy)]
struct Corner {
    row: usize,
    col: usize,
    inner: usize,
    steps: usize,
}

impl WithSimd for Tiles<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        if self.left.rows <= 2 {
            self.cover::<S, 1>(simd);
        } else if const { S::REGISTER_COUNT >= 32 } {
            self.cover::<S, 8>(simd);
        } else {
            self.cover::<S, 4>(simd);
        }
    }
}

impl Tiles<'_, '_> {
    /// Covers the result with tiles of `ROWS` rows by up to three vectors, which fill the registers.
    #[inline(always)]
    fn cover<S: Simd, const ROWS: usize>(&mut self, simd: S) {
        let Shape { rows: depth, cols } = self.b.shape();
        let block = depth.div_ceil(depth.div_ceil(INNER_BLOCK));
        let vectors = cols.div_ceil(S::F64_LANES);
        for inner in (0..depth).step_by(block) {
            let steps = block.min(depth - inner);
            // The narrow strip comes first, where a triangle has the fewest rows.
            let (mut strip_start, mut strip_end) = (0, (vectors - 1) % 3 + 1);
            while strip_start < vectors {
                for row in (0..self.left.rows).step_by(ROWS) {
                    let first =
                        if self.cells == Cells::Upper { strip_start.max(row / S::F64_LANES) } else { strip_start };
                    let corner = Corner { row, col: first * S::F64_LANES, inner, steps };
                    match strip_end.saturating_sub(first) {
                        0 => break,
                        1 => self.tile::<S, ROWS, 1>(simd, corner),
                        2 => self.tile::<S, ROWS, 2>(simd, corner),
                        _ => self.tile::<S, ROWS, 3>(simd, corner),
                    }
                }
                (strip_start, strip_end) = (strip_end, strip_end + 3);
            }
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, corner: Corner) {
        let Corner { row, col, inner, steps } = corner;
        let (left, lanes, cols) = (self.left, S::F64_LANES, self.b.shape().cols);
        let (rows, width) = (ROWS.min(left.rows - row), (VECTORS * lanes).min(cols - col));
        let a = &left.values[row * left.row_step + inner * left.inner_step..];
        let b = &self.b.with_gaps()[inner * self.b.stride() + col..];
        assert!((rows - 1) * left.row_step + (steps - 1) * left.inner_step < a.len());
        assert!((steps - 1) * self.b.stride() + width <= b.len() && width > (VECTORS - 1) * lanes);
        // Rows past the edge repeat the last one, and are not stored.
        let offsets: [usize; ROWS] = std::array::from_fn(|r| r.min(rows - 1) * left.row_step);
        let last = simd.mask_between_m64s(0, (width - (VECTORS - 1) * lanes) as u64);

        let mut sums = [[simd.splat_f64s(0.0); VECTORS]; ROWS];
        let (mut a, mut b, mut ahead) = (a.as_ptr(), b.as_ptr(), *self.upcoming);
        for _ in 0..steps {
            ahead.fetch_line();
            // SAFETY: the assertions above cover the last cell that is read through either pointer, and the mask
            // ends the last vector at `width`. Checking each index here would halve the speed.
            unsafe {
                let mut right = [simd.mask_load_ptr_f64s(last, b.add((VECTORS - 1) * lanes)); VECTORS];
                for (v, vector) in right[..VECTORS - 1].iter_mut().enumerate() {
                    *vector = b.add(v * lanes).cast::<S::f64s>().read_unaligned();
                }
                for r in 0..ROWS {
                    let factor = simd.splat_f64s(*a.add(offsets[r]));
                    for v in 0..VECTORS {
                        sums[r][v] = simd.mul_add_e_f64s(factor, right[v], sums[r][v]);
                    }
                }
            }
            (a, b) = (a.wrapping_add(left.inner_step), b.wrapping_add(self.b.stride()));
        }
        *self.upcoming = ahead;

        let add = self.add || inner > 0;
        for (r, sums) in sums.into_iter().enumerate() {
            if r < rows {
                let (whole, rest) = self.out[(row + r) * cols + col..][..width].split_at_mut((VECTORS - 1) * lanes);
                for (out, sum) in S::as_mut_simd_f64s(whole).0.iter_mut().zip(sums) {
                    *out = if add { simd.add_f64s(*out, sum) } else { sum };
                }
                let sum = sums[VECTORS - 1];
                simd.partial_store_f64s(rest, if add { simd.add_f64s(simd.partial_load_f64s(rest), sum) } else { sum });
            }
        }
    }
}

//! Element-wise kernels on one panel.

use super::simd::{Prefetcher, Scratch, vectorized};
use crate::matrix::{Shape, View};
use crate::ops::{Binary, BinaryKernel, Unary, UnaryKernel};

/// Rows shorter than this are not worth a loop each, so their operands are laid out flat first.
const MIN_OWN_LOOP_LEN: usize = 32;
/// The cells between two rounds of prefetching. More lines at once would stall the processor.
const PIECE: usize = 128;

/// Writes `x` to `out`, repeating a single row or column to fill `shape`.
pub fn repeat(x: View, shape: Shape, out: &mut [f64]) {
    match x.shape() {
        same if same == shape => x.copy_to(out, shape.cols),
        Shape::SCALAR => out.fill(x.at(0, 0)),
        Shape { rows: 1, .. } => {
            out[..shape.cols].copy_from_slice(x.row(0));
            let mut done = shape.cols;
            while done < out.len() {
                let more = done.min(out.len() - done);
                out.copy_within(..more, done);
                done += more;
            }
        }
        _ => vectorized!(repeat_column(x, shape.cols, out)),
    }
}

#[inline(always)]
fn repeat_column(x: View, cols: usize, out: &mut [f64]) {
    const VECTOR: usize = 8;
    for row in 0..x.shape().rows {
        let (rest, vector) = (&mut out[row * cols..], [x.at(row, 0); VECTOR]);
        // Whole vectors are quicker than a short loop. The next row overwrites the excess.
        match rest.as_chunks_mut::<VECTOR>().0 {
            [first, ..] if cols <= VECTOR => *first = vector,
            [a, b, ..] if cols <= 2 * VECTOR => (*a, *b) = (vector, vector),
            [a, b, c, d, ..] if cols <= 4 * VECTOR => {
                (*a, *b, *c, *d) = (vector, vector, vector, vector)
            }
            _ => rest[..cols].fill(vector[0]),
        }
    }
}

/// `x` as all the cells of `shape`, copied to `spare` if it is not laid out so already.
fn flat<'a>(x: View<'a>, shape: Shape, spare: &'a mut Scratch) -> &'a [f64] {
    x.as_slice()
        .filter(|_| x.shape() == shape)
        .unwrap_or_else(|| {
            let cells = spare.get_mut(shape.cells());
            repeat(x, shape, cells);
            cells
        })
}

/// An operand as a loop reads it: one stretch of cells, or one number, for each stretch of the
/// result.
#[derive(Clone, Copy)]
struct Operand<'a> {
    values: &'a [f64],
    stride: usize,
    is_number: bool,
}

/// The length of the stretches in which to compute `shape`, and each operand laid out for them.
fn lay_out<'a, const N: usize>(
    operands: [View<'a>; N],
    shape: Shape,
    spare: &'a mut [Scratch; 3],
) -> (usize, [Operand<'a>; N]) {
    let is_flat =
        |x: &View| x.shape() == Shape::SCALAR || (x.shape() == shape && x.as_slice().is_some());
    let by_row = shape.cols >= MIN_OWN_LOOP_LEN && !operands.iter().all(is_flat);
    let mut spare = spare.iter_mut();
    let operands = operands.map(|x| {
        let Shape { rows, cols } = x.shape();
        if by_row || (rows, cols) == (1, 1) {
            Operand {
                values: x.with_gaps(),
                stride: if rows == 1 { 0 } else { x.stride() },
                is_number: cols == 1,
            }
        } else {
            Operand {
                values: flat(x, shape, spare.next().expect("one spare an operand")),
                stride: 0,
                is_number: false,
            }
        }
    });
    (if by_row { shape.cols } else { shape.cells() }, operands)
}

/// What the maps of one task share.
#[derive(Default)]
pub struct Workspace {
    /// A map spreads each of its operands over a panel of its own.
    pub spare: [Scratch; Self::PANELS],
    pub prefetcher: Prefetcher,
}

impl Workspace {
    pub const PANELS: usize = 3;
}

struct Loop<'a, const N: usize> {
    stretch: usize,
    operands: [Operand<'a>; N],
    out: &'a mut [f64],
    prefetcher: &'a mut Prefetcher,
}

impl<const N: usize> Loop<'_, N> {
    /// Gives `map` each piece of the result, with the operands from there on. The processor's own
    /// prefetcher loses track between a panel's steps, so the next panel is fetched in between.
    #[inline(always)]
    fn in_pieces(self, map: impl Fn([&[f64]; N], &mut [f64])) {
        for (index, out) in self.out.chunks_exact_mut(self.stretch).enumerate() {
            for (piece, out) in out.chunks_mut(PIECE).enumerate() {
                self.prefetcher.advance(out.len());
                let mut operands = [&[][..]; N];
                for (values, x) in operands.iter_mut().zip(self.operands) {
                    *values =
                        &x.values[index * x.stride + if x.is_number { 0 } else { piece * PIECE }..];
                }
                map(operands, out);
            }
        }
    }
}

// Separate functions tell the compiler that `out` overlaps no input.
#[inline(always)]
fn map_one(x: &[f64], out: &mut [f64], f: impl Fn(f64) -> f64) {
    for (out, &x) in out.iter_mut().zip(x) {
        *out = f(x);
    }
}

#[inline(always)]
pub(super) fn map_two(a: &[f64], b: &[f64], out: &mut [f64], f: impl Fn((f64, f64)) -> f64) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = f((a, b));
    }
}

impl UnaryKernel for Loop<'_, 1> {
    type Output = ();

    fn run(self, f: impl Fn(f64) -> f64 + Copy) {
        vectorized!(self.in_pieces(
            #[inline(always)]
            |[x], out| map_one(x, out, f)
        ));
    }
}

impl BinaryKernel for Loop<'_, 2> {
    type Output = ();

    fn run(self, f: impl Fn((f64, f64)) -> f64 + Copy) {
        let numbers = self.operands.map(|x| x.is_number);
        vectorized!(self.in_pieces(
            #[inline(always)]
            |[left, right], out| {
                let (first_left, first_right) = (left[0], right[0]);
                match numbers {
                    [_, true] => map_one(
                        left,
                        out,
                        #[inline(always)]
                        move |x| f((x, first_right)),
                    ),
                    [true, false] => map_one(
                        right,
                        out,
                        #[inline(always)]
                        move |x| f((first_left, x)),
                    ),
                    [false, false] => map_two(left, right, out, f),
                }
            }
        ));
    }
}

/// Computes each NaN in `out` again with `f`.
fn redo_nans<const N: usize>(
    operands: [View; N],
    shape: Shape,
    out: &mut [f64],
    f: impl Fn([f64; N]) -> f64,
) {
    if !vectorized!(out.iter().fold(false, |any, cell| any | cell.is_nan())) {
        return;
    }
    for (at, cell) in out.iter_mut().enumerate().filter(|(_, cell)| cell.is_nan()) {
        let (row, col) = (at / shape.cols, at % shape.cols);
        *cell = f(operands.map(|x| x.at(row.min(x.shape().rows - 1), col.min(x.shape().cols - 1))));
    }
}

pub fn unary(
    member: Unary,
    x: View,
    out: &mut [f64],
    Workspace { spare, prefetcher }: &mut Workspace,
) {
    let (stretch, operands) = lay_out([x], x.shape(), spare);
    member.specialize(Loop {
        stretch,
        operands,
        out,
        prefetcher,
    });
    if member.leaves_hard_cells() {
        redo_nans([x], x.shape(), out, |[x]| member.apply(x));
    }
}

pub fn binary(
    member: Binary,
    operands: [View; 2],
    shape: Shape,
    out: &mut [f64],
    Workspace { spare, prefetcher }: &mut Workspace,
) {
    let (stretch, laid_out) = lay_out(operands, shape, spare);
    member.specialize(Loop {
        stretch,
        operands: laid_out,
        out,
        prefetcher,
    });
    if member.leaves_hard_cells() {
        redo_nans(operands, shape, out, |[a, b]| member.apply((a, b)));
    }
}

pub fn if_else(operands: [View; 3], shape: Shape, out: &mut [f64], spare: &mut [Scratch; 3]) {
    let mut spare = spare.iter_mut();
    let [test, yes, no] =
        operands.map(|x| flat(x, shape, spare.next().expect("one spare an operand")));
    vectorized!(
        for (((out, &test), &yes), &no) in out.iter_mut().zip(test).zip(yes).zip(no) {
            // With `if`, the compiler chooses between the addresses and then gathers, at a third of the speed.
            let mask = u64::from(test != 0.0).wrapping_neg();
            *out = f64::from_bits(no.to_bits() ^ ((yes.to_bits() ^ no.to_bits()) & mask));
        }
    );
}

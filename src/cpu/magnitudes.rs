//! The largest magnitude in each column and their total, in one sweep. The release policy asks
//! for both of nearly every value that it sums.

use super::simd::{far_apart, vectorized};
use crate::matrix::{Shape, View};
use crate::ops::math::max;
use crate::ops::{Op, Over, Pass, Reduction, Slot, Unary};

/// Rows shorter than this are read several at a time, so that vectors run down the rows too.
const LEAST_COLS: usize = 16;
const JOINED_ROWS: usize = 8;

/// The slots of a column maximum and a column sum of the same `abs`.
#[derive(Clone, Copy)]
pub struct Pair {
    pub largest: Slot,
    pub total: Slot,
}

/// The pairs of `pass`, and a pass in which they read the operand of their `abs`.
pub fn find(pass: &Pass) -> Option<(Pass, Vec<Pair>)> {
    let program = &pass.program;
    let (mut direct, mut pairs) = (None, Vec::new());
    for ((largest, first), (total, second)) in program.numbered().zip(program.numbered().skip(1)) {
        if first.op == Op::Reduce(Reduction::Max, Over::Rows)
            && second.op == Op::Reduce(Reduction::Sum, Over::Rows)
            && first.inputs == second.inputs
            && let Some(abs) = program.step(first.inputs[0])
            && abs.op == Op::Unary(Unary::Abs)
        {
            let steps = &mut direct.get_or_insert_with(|| pass.clone()).program.steps;
            for slot in [largest, total] {
                steps[slot - program.inputs].inputs.clone_from(&abs.inputs);
            }
            pairs.push(Pair { largest, total });
        }
    }
    direct.map(|direct| (direct, pairs))
}

/// Takes in the rows of `x`.
pub fn add(x: View, largest: &mut [f64], totals: &mut [f64]) {
    let Shape { rows, cols } = x.shape();
    let Some(cells) = x.as_slice().filter(|_| cols < LEAST_COLS) else {
        return add_rows(x, largest, totals);
    };
    let joined = Shape::new(rows / JOINED_ROWS, JOINED_ROWS * cols);
    let [mut most, mut sums] = [[0.0; JOINED_ROWS * LEAST_COLS]; 2];
    add_rows(
        View::new(&cells[..joined.cells()], joined),
        &mut most,
        &mut sums,
    );
    for lane in 0..joined.cols {
        largest[lane % cols] = max(largest[lane % cols], most[lane]);
        totals[lane % cols] += sums[lane];
    }
    add_rows(
        x.slice_rows(joined.rows * JOINED_ROWS..rows),
        largest,
        totals,
    );
}

fn add_rows(x: View, largest: &mut [f64], totals: &mut [f64]) {
    let Shape { rows, cols } = x.shape();
    let (largest, totals) = (&mut largest[..cols], &mut totals[..cols]);
    let larger = |a: f64, b: f64| if a > b { a } else { b };
    let (groups, left_over) = far_apart(rows);
    vectorized!({
        for rows in groups {
            let (a, b, c, d) = (
                x.row(rows[0]),
                x.row(rows[1]),
                x.row(rows[2]),
                x.row(rows[3]),
            );
            let (a, b, c, d) = (&a[..cols], &b[..cols], &c[..cols], &d[..cols]);
            for col in 0..cols {
                let (a, b, c, d) = (a[col].abs(), b[col].abs(), c[col].abs(), d[col].abs());
                largest[col] = larger(largest[col], larger(larger(a, b), larger(c, d)));
                totals[col] += (a + b) + (c + d);
            }
        }
        for row in left_over {
            for (col, cell) in x.row(row).iter().enumerate() {
                largest[col] = larger(largest[col], cell.abs());
                totals[col] += cell.abs();
            }
        }
        // A plain comparison loses NaN, which the total keeps.
        for (largest, total) in largest.iter_mut().zip(totals) {
            *largest = if total.is_nan() { f64::NAN } else { *largest };
        }
    });
}

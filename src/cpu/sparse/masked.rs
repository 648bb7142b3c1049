//! Computes an expression only at the cells that a sparse matrix stores, and multiplies by those.

use super::settle;
use crate::cpu::arrange::transpose;
use crate::cpu::simd::vectorized;
use crate::cpu::{Context, run_whole};
use crate::matrix::{Block, Dense, Shape, Sparse};
use crate::ops::math::max;
use crate::ops::{Binary, ComputeError, Op, Program, Unary};

/// The largest magnitude that a map can give from operands of at most these magnitudes.
fn bound(op: &Op, of: &[f64]) -> Option<f64> {
    Some(match op {
        Op::Binary(Binary::Add | Binary::Sub | Binary::Min | Binary::Max) => of[0] + of[1],
        Op::Binary(Binary::Mul) => of[0] * of[1],
        Op::Unary(Unary::Square) => of[0] * of[0],
        Op::Unary(Unary::Neg | Unary::Abs | Unary::Tanh) => of[0],

        Op::Unary(Unary::Exp) => of[0].exp(),
        _ => return None,
    })
}

/// Whether [`masked`] can take `op` as a step.
pub fn is_bounded(op: &Op) -> bool {
    bound(op, &[0.0; 2]).is_some()
}

fn largest_magnitude(x: &Block) -> f64 {
    let larger = |largest, cell: f64| max(largest, cell.abs());
    match x {
        Block::Sparse(x) => x.values().iter().copied().fold(0.0, larger),
        Block::Dense(x) => x.view().cells().fold(0.0, larger),
        Block::Frame(_) => f64::NAN,
    }
}

/// The result of `program`, whose last step multiplies by its first input. Its other steps are
/// products of inputs, and [bounded](is_bounded) maps.
///
/// There is none unless that input is sparse and the expression is sure to be finite everywhere,
/// since 0 times an infinity is NaN.
pub fn masked(
    program: &Program,
    inputs: &[Block],
    context: Context,
) -> Result<Option<Block>, ComputeError> {
    let Block::Sparse(mask) = &inputs[0] else {
        return Ok(None);
    };
    let mut bounds = Vec::from_iter(inputs.iter().map(largest_magnitude));
    for step in &program.steps {
        let of = Vec::from_iter(step.inputs.iter().map(|&input| bounds[input]));
        let depth = || inputs[step.inputs[0]].shape().cells() as f64;
        bounds.push(bound(&step.op, &of).unwrap_or_else(|| of[0] * of[1] * depth()));
    }
    // The margin covers rounding.
    if !bounds.iter().all(|&bound| bound < f64::MAX / 2.0) {
        return Ok(None);
    }

    let shape = Shape::new(mask.nonzeros(), 1);
    let mut columns: Vec<Option<Block>> = vec![None; program.inputs];
    for step in &program.steps {
        let column = if let Op::MatMul {
            transpose_left,
            transpose_right,
        } = step.op
        {
            let side = |position: usize, flip: bool| {
                let x = inputs[step.inputs[position]].to_dense(context.pool)?;
                if flip { transpose(&x, context) } else { Ok(x) }
            };
            let (left, right) = (side(0, transpose_left)?, side(1, !transpose_right)?);
            let (left, right) = (left.view(), right.view());
            at_cells(mask, context, |row, col| dot(left.row(row), right.row(col)))?.into()
        } else {
            for &input in &step.inputs {
                if columns[input].is_none() {
                    columns[input] = Some(picked(&inputs[input], mask, context)?.into());
                }
            }
            let operands = step
                .inputs
                .iter()
                .filter_map(|&input| columns[input].clone());
            run_whole(&step.op, operands.collect(), shape, context)?
        };
        columns.push(Some(column));
    }
    let values = columns
        .pop()
        .flatten()
        .expect("the program has a step")
        .to_dense(context.pool)?;
    let result = Sparse::from_rows(
        mask.shape(),
        context.pool,
        |row| mask.row(row).0.len(),
        |row, out| {
            let cells = mask.row(row).0.iter().zip(mask.starts()[row]..);
            cells.for_each(|(&col, entry)| out.push(col as usize, values.view().at(entry, 0)));
        },
    )?;
    settle(result, context).map(Some)
}

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let lanes = a.iter().zip(b).fold([0.0; 4], |sums, (a, b)| {
        std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane])
    });
    a_rest.iter().zip(b_rest).fold(
        (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]),
        |sum, (a, b)| sum + a * b,
    )
}

/// A column with `value` of the row and the column of each cell that `mask` stores.
fn at_cells(
    mask: &Sparse,
    context: Context,
    value: impl Fn(usize, usize) -> f64 + Sync,
) -> Result<Dense, ComputeError> {
    let (starts, columns) = (mask.starts(), mask.columns());
    context.build(Shape::new(mask.nonzeros(), 1), |entries, out| {
        let mut row = starts.partition_point(|&start| start <= entries.start) - 1;
        vectorized!(for (entry, out) in entries.zip(out) {
            while starts[row + 1] <= entry {
                row += 1;
            }
            *out = value(row, columns[entry] as usize);
        });
    })
}

/// The cells of `x`, which may be a row, a column or a number, where `mask` stores one.
fn picked(x: &Block, mask: &Sparse, context: Context) -> Result<Dense, ComputeError> {
    match x {
        Block::Sparse(x)
            if x.shape() == mask.shape()
                && x.starts() == mask.starts()
                && x.columns() == mask.columns() =>
        {
            context.build(Shape::new(x.nonzeros(), 1), |entries, out| {
                out.copy_from_slice(&x.values()[entries])
            })
        }
        Block::Sparse(x) if x.shape() == mask.shape() => at_cells(mask, context, |row, col| {
            let (columns, values) = x.row(row);
            columns
                .binary_search(&(col as u32))
                .map_or(0.0, |at| values[at])
        }),
        _ => {
            let (x, Shape { rows, cols }) = (x.to_dense(context.pool)?, x.shape());
            let cells = x.view();
            at_cells(mask, context, |row, col| {
                cells.at(row.min(rows - 1), col.min(cols - 1))
            })
        }
    }
}

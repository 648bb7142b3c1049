//! Element-wise operations that keep zeros.

use super::settle;
use crate::cpu::Context;
use crate::matrix::{Block, Shape, Sparse, View};
use crate::ops::{ComputeError, broadcast};

#[derive(Clone, Copy)]
enum Operand<'a> {
    Sparse(&'a Sparse),
    /// It may be a row, a column or a number, which is then repeated.
    Dense(View<'a>),
}

impl Operand<'_> {
    /// The value at a cell that no sparse operand stores.
    #[inline]
    fn background(self, row: usize, col: usize) -> f64 {
        match self {
            Self::Sparse(_) => 0.0,
            Self::Dense(x) => x.at(row.min(x.shape().rows - 1), col.min(x.shape().cols - 1)),
        }
    }
}

/// `f` of each cell, unless it is other than 0 somewhere that no sparse operand stores.
pub fn map<const N: usize>(
    inputs: [&Block; N],
    shape: Shape,
    context: Context,
    f: impl Fn([f64; N]) -> f64 + Sync,
) -> Option<Result<Block, ComputeError>> {
    if shape.cells() == 0
        || !inputs
            .iter()
            .any(|input| input.as_dense().is_none() && input.shape() == shape)
    {
        return None;
    }
    // A sparse row or column that is to be repeated is small, so it is made dense.
    let unpack = |input: &&Block| match input {
        Block::Sparse(x) if x.shape() == shape => Ok((*input).clone()),
        _ => input.to_dense(context.pool).map(Block::from),
    };
    let inputs = inputs
        .iter()
        .map(unpack)
        .collect::<Result<Vec<_>, _>>()
        .ok()?;
    let operands: [Operand<'_>; N] = std::array::from_fn(|at| match &inputs[at] {
        Block::Sparse(x) => Operand::Sparse(x),
        other => Operand::Dense(other.as_dense().expect("it was made dense").view()),
    });
    let background = |row, col| operands.map(|operand| operand.background(row, col));
    let varied = broadcast(
        &inputs
            .iter()
            .filter_map(|input| Some(input.as_dense()?.shape()))
            .collect::<Vec<_>>(),
    )?;
    // A row and a column together would have every cell looked at.
    let is_given = varied == Shape::SCALAR
        || inputs
            .iter()
            .any(|input| input.as_dense().is_some() && input.shape() == varied);
    if !is_given
        || !(0..varied.rows).all(|row| (0..varied.cols).all(|col| f(background(row, col)) == 0.0))
    {
        return None;
    }

    let stored = |row| {
        operands.map(|operand| {
            if let Operand::Sparse(x) = operand {
                x.row(row)
            } else {
                (&[][..], &[][..])
            }
        })
    };
    let most = |row| stored(row).iter().map(|(columns, _)| columns.len()).sum();
    let mapped = Sparse::from_rows(shape, context.pool, most, |row, out| {
        let mut rests = stored(row);
        while let Some(&col) = rests
            .iter()
            .filter_map(|(columns, _)| columns.first())
            .min()
        {
            let mut cell = background(row, col as usize);
            for ((columns, values), value) in rests.iter_mut().zip(&mut cell) {
                if columns.first() == Some(&col) {
                    (*value, *columns, *values) = (values[0], &columns[1..], &values[1..]);
                }
            }
            out.push(col as usize, f(cell));
        }
    });
    Some(
        mapped
            .map_err(ComputeError::from)
            .and_then(|mapped| settle(mapped, context)),
    )
}

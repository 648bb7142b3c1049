//! Kernels for blocks that are not dense. Each gives what the dense kernel would, also where 0
//! meets NaN.

mod arrange;
mod map;
mod masked;
mod product;
mod reduce;

pub(super) use self::arrange::select;
pub use self::masked::{is_bounded, masked};
use super::{Context, frame, run_whole};
use crate::matrix::{Axis, Block, Buffer, Dense, Pooled, Shape, Sparse};
use crate::ops::{ComputeError, Op};

/// Runs `op` on inputs of which at least one is not dense. Where there is no kernel for them, this
/// returns `None` and the caller makes them dense.
pub fn run(
    op: &Op,
    inputs: &[Block],
    shape: Shape,
    context: Context,
) -> Option<Result<Block, ComputeError>> {
    let has_frame = inputs.iter().any(|input| matches!(input, Block::Frame(_)));
    Some(match (op, inputs) {
        (Op::Filter { .. } | Op::TakeRows | Op::Reverse, [Block::Frame(x), ..]) => {
            picked_rows(op, inputs, shape, context)
                .and_then(|rows| Ok(x.take(rows.iter().copied(), context.pool)?.into()))
        }
        (&Op::Slice(rect), [Block::Frame(x)]) => frame::slice(x, rect, context),

        (&Op::Bind(axis), _) if has_frame => frame::bind(axis, inputs, shape, context),
        _ if has_frame || inputs.iter().all(|input| input.shape().cells() == 0) => return None,

        (Op::Filter { .. } | Op::TakeRows | Op::Reverse, [Block::Sparse(x), ..]) => {
            picked_rows(op, inputs, shape, context)
                .and_then(|rows| arrange::pick_rows(x, &rows, context))
        }
        (&Op::Slice(rect), [Block::Sparse(x)]) => arrange::slice(x, rect, context),
        (&Op::Assign(rect), [Block::Sparse(x), patch]) => arrange::assign(x, rect, patch, context),
        (&Op::Bind(axis), _) => arrange::bind(axis, inputs, shape, context),
        (Op::Transpose, [Block::Sparse(x)]) => {
            arrange::transpose(x, context).and_then(|x| settle(x, context))
        }
        (&Op::Reduce(member, over), [Block::Sparse(x)]) => reduce::reduce(member, over, x, context),
        (&Op::NonModalCount { enough }, [Block::Sparse(x)]) => {
            reduce::non_modal_count(x, enough, context).map(Block::from)
        }
        (
            &Op::MatMul {
                transpose_left,
                transpose_right,
            },
            [left, right],
        ) => {
            return product::multiply((left, transpose_left), (right, transpose_right), context);
        }
        (&Op::Gram(axis), [x]) => {
            return product::multiply((x, axis == Axis::Rows), (x, axis == Axis::Cols), context);
        }
        (&Op::Unary(member), [x]) => return map::map([x], shape, context, |[x]| member.apply(x)),
        (&Op::Binary(member), [a, b]) => {
            return map::map([a, b], shape, context, |[a, b]| member.apply((a, b)));
        }
        (Op::IfElse, [test, yes, no]) => {
            return map::map([test, yes, no], shape, context, |[test, yes, no]| {
                if test != 0.0 { yes } else { no }
            });
        }
        _ => return None,
    })
}

/// `t(x) %*% (x %*% v)`, for a column `v`.
pub fn mmchain(x: &Block, v: &Block, context: Context) -> Result<Block, ComputeError> {
    if let (Block::Sparse(x), Block::Dense(v)) = (x, v)
        && let Some(totals) = product::finite_mmchain(x, v.view(), context)?
    {
        return Ok(totals.into());
    }
    let weights = run_whole(
        &Op::MATMUL,
        vec![x.clone(), v.clone()],
        Shape::new(x.shape().rows, 1),
        context,
    )?;
    run_whole(&Op::CROSSPROD, vec![x.clone(), weights], v.shape(), context)
}

/// The rows that `op` takes from its first input, found by running it on their numbers.
fn picked_rows(
    op: &Op,
    inputs: &[Block],
    shape: Shape,
    context: Context,
) -> Result<Vec<usize>, ComputeError> {
    let mut inputs = inputs.to_vec();
    let rows = inputs[0].shape().rows;
    inputs[0] = Dense::new(
        Shape::new(rows, 1),
        Pooled::collect(context.pool, (0..rows).map(|row| row as f64))?,
    )
    .into();
    let picked =
        run_whole(op, inputs, Shape::new(shape.rows, 1), context)?.to_dense(context.pool)?;
    Ok(picked.view().cells().map(|row| row as usize).collect())
}

/// `x` in the form that suits it.
fn settle(x: Sparse, context: Context) -> Result<Block, ComputeError> {
    Ok(if Sparse::suits(x.shape(), x.nonzeros()) {
        x.into()
    } else {
        x.to_dense(context.pool)?.into()
    })
}

fn to_sparse(x: &Block, context: Context) -> Result<Sparse, ComputeError> {
    match x {
        Block::Sparse(x) => Ok(x.clone()),
        _ => Ok(Sparse::from_dense(
            x.to_dense(context.pool)?.view(),
            context.pool,
        )?),
    }
}

/// Folds stretches of the rows of `x` into `cells` totals each, and merges those in order.
///
/// The stretches depend on `x` alone, so the result does not depend on the number of threads.
fn fold_rows(
    x: &Sparse,
    (cells, start): (usize, f64),
    context: Context,
    fold: impl Fn(std::ops::Range<usize>, &mut [f64]) + Sync,
    merge: impl Fn(f64, f64) -> f64 + Sync,
) -> Result<Buffer, ComputeError> {
    const MAX_STRETCHES: usize = 32;
    let (rows, cols) = (x.shape().rows, x.shape().cols);
    // Merging a stretch's totals should cost little beside folding its entries.
    let wanted = (x.nonzeros() / (16 * cols).max(1 << 16)).clamp(1, MAX_STRETCHES);
    let stretches = 1 << wanted.ilog2();
    let first_row = |stretch: usize| match stretch {
        0 => 0,
        _ if stretch == stretches => rows,
        _ => x
            .starts()
            .partition_point(|&start| start < x.nonzeros() / stretches * stretch),
    };
    let parts = context.map((0..stretches).collect(), |stretch| {
        let mut totals = context.pool.filled(cells, start)?;
        fold(first_row(stretch)..first_row(stretch + 1), &mut totals);
        Ok(totals)
    })?;
    let mut parts = parts
        .into_iter()
        .collect::<Result<Vec<_>, ComputeError>>()?;
    let mut totals = parts.remove(0);
    for part in parts {
        totals
            .iter_mut()
            .zip(part.iter())
            .for_each(|(total, &later)| *total = merge(*total, later));
    }
    Ok(totals)
}

//! Runs one operation on whole inputs.

use super::product::{as_faer, multiply};
use super::{
    Context, arrange, brackets, cox, factor, frame, generate, groups, order, qr, rolling, run_pass,
    scan, sparse,
};
use crate::matrix::{Axis, Block, Columns, Dense, Pooled, Shape};
use crate::ops::{ComputeError, FrameOp, Op, Pass};

/// Computes `op`, whose result has `shape`. The inputs are taken so that their memory can be
/// reused.
pub fn run_whole(
    op: &Op,
    inputs: Vec<Block>,
    shape: Shape,
    context: Context,
) -> Result<Block, ComputeError> {
    let may_give_a_frame = match op {
        Op::Frame(op) => matches!(op, FrameOp::Select(_) | FrameOp::Decode(_) | FrameOp::Blank),
        _ => inputs.iter().any(|input| matches!(input, Block::Frame(_))),
    };
    let reservation = may_give_a_frame
        .then(|| Columns::reserve(shape.cols, context.pool))
        .transpose()?;
    Ok(
        match (any_storage(op, inputs, shape, context)?, reservation) {
            (Block::Frame(frame), Some(reservation)) => frame.holding(reservation).into(),
            (result, _) => result,
        },
    )
}

fn any_storage(
    op: &Op,
    mut inputs: Vec<Block>,
    shape: Shape,
    context: Context,
) -> Result<Block, ComputeError> {
    if let (&Op::Assign(rect), [Block::Frame(_), _] | [_, Block::Frame(_)]) = (op, &inputs[..]) {
        let x = inputs.remove(0);
        return frame::assign(x, rect, &inputs[0], context);
    }
    if let Op::Frame(op) = op {
        return frame::run(op, &inputs, shape, context);
    }
    if inputs.iter().any(|input| input.as_dense().is_none())
        && let Some(result) = sparse::run(op, &inputs, shape, context)
    {
        return result;
    }
    let inputs = inputs
        .into_iter()
        .map(|input| input.to_dense(context.pool))
        .collect::<Result<_, _>>()?;
    match op {
        Op::Table(_) => order::table(inputs, shape, context),
        _ => dense(op, inputs, shape, context).map(Block::from),
    }
}

fn dense(
    op: &Op,
    mut inputs: Vec<Dense>,
    shape: Shape,
    context: Context,
) -> Result<Dense, ComputeError> {
    let filled = |value| {
        Ok(Dense::new(
            shape,
            context.pool.filled(shape.cells(), value)?,
        ))
    };
    let view = |position: usize| inputs[position].view();
    let nothing_to_fold = inputs.iter().any(|input| input.shape().cells() == 0);
    match *op {
        _ if shape.cells() == 0 => return filled(0.0),
        Op::Slice(rect) => return arrange::slice(&inputs[0], rect, context),
        Op::Reduce(member, _) if nothing_to_fold => return filled(member.identity()),
        Op::MatMul { .. }
        | Op::Gram(_)
        | Op::NonModalCount { .. }
        | Op::GroupDeviations
        | Op::ClippedSum
        | Op::BinCounts
            if nothing_to_fold =>
        {
            return filled(0.0);
        }
        _ => {}
    }
    if let Some(pass) = Pass::single(op, inputs.iter().map(Dense::shape).collect(), shape) {
        return Ok(run_pass(&pass, inputs, context)?.remove(0));
    }
    match *op {
        Op::MatMul {
            transpose_left,
            transpose_right,
        } => multiply(
            as_faer(view(0), transpose_left),
            as_faer(view(1), transpose_right),
            false,
            context,
        ),
        Op::Gram(axis) => multiply(
            as_faer(view(0), axis == Axis::Rows),
            as_faer(view(0), axis == Axis::Cols),
            true,
            context,
        ),
        Op::Scan(member) => scan::scan(
            member,
            view(0),
            None,
            inputs.get(1).map(Dense::view),
            shape,
            context,
        ),
        Op::ScanBy(member) => scan::scan(
            member,
            view(0),
            Some(view(1)),
            inputs.get(2).map(Dense::view),
            shape,
            context,
        ),
        Op::Rolling(member, window) => {
            rolling::rolling(member, window, &inputs[0], inputs.get(1), context)
        }
        Op::Brackets { .. } => brackets::brackets(
            view(0),
            view(1),
            inputs.get(2).map(Dense::view),
            shape,
            context,
        ),
        Op::RandomRows {
            first,
            distribution,
            density,
            seed,
            ..
        } => generate::random(first, shape, distribution, density.0, seed, context),
        Op::Transpose => arrange::transpose(&inputs[0], context),
        Op::Bind(axis) => arrange::bind(axis, &inputs, shape, context),
        Op::Assign(rect) => arrange::assign(inputs.remove(0), rect, inputs[0].view(), context),
        Op::Reshape(_) => arrange::reshape(&inputs[0], shape, context),
        Op::Reverse => arrange::pick_rows(view(0), shape.rows, |row| shape.rows - 1 - row, context),
        Op::Diagonal => arrange::diagonal(view(0), shape, context),
        Op::TakeRows => arrange::take_rows(view(0), view(1), context),
        Op::Filter { rows } => arrange::filter(view(0), view(1), rows, context),
        Op::GroupReduce(member, _) => groups::reduce(member, view(0), view(1), shape, context),
        Op::SortIndex { decreasing } => order::sort_index(view(0), decreasing, context),
        Op::Sort => order::sorted(view(0), context),
        Op::Rank => order::rank(&inputs[0], view(1), context),
        Op::Seq { from, step, .. } => generate::seq(from.0, step.0, shape, context),
        Op::Random {
            distribution,
            density,
            seed,
            ..
        } => generate::random(0, shape, distribution, density.0, seed, context),
        Op::Sample {
            population,
            size,
            replace,
            seed,
        } => generate::sample(population, size, replace, seed, context),
        Op::Solve => factor::solve(view(0), view(1), shape, context),
        Op::Factor(kind) => factor::factor(kind, view(0), shape, context),
        Op::QrFactor => qr::factor(view(0), context),
        Op::Cox(ties, matrix) => {
            let sums = cox::sums(std::array::from_fn(view), ties, matrix, context)?;
            Ok(Dense::new(
                shape,
                Pooled::collect(context.pool, sums.into_iter())?,
            ))
        }
        // These have run above or in a pass, or else the engine does not give them to a device.
        Op::Unary(_)
        | Op::Binary(_)
        | Op::IfElse
        | Op::Repeat(_)
        | Op::Reduce(..)
        | Op::NonModalCount { .. }
        | Op::Slice(_)
        | Op::ArgExtreme { .. }
        | Op::GroupDeviations
        | Op::ClippedSum
        | Op::BinCounts
        | Op::Table(_)
        | Op::Frame(_)
        | Op::Guarded(_)
        | Op::Custom(_) => Err(ComputeError::Domain("the operation has no CPU kernel")),
    }
}

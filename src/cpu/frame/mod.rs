//! Kernels for frames.

mod arrange;
mod coding;

use rustc_hash::FxHashMap;

pub(super) use self::arrange::{assign, bind, slice};
use super::{Context, sparse};
use crate::matrix::{Block, Column, Columns, Dense, OutOfMemory, Shape, Text};
use crate::ops::{ComputeError, FrameOp};

/// Runs `op`, whose result has `shape`.
pub fn run(
    op: &FrameOp,
    inputs: &[Block],
    shape: Shape,
    context: Context,
) -> Result<Block, ComputeError> {
    let (x, pool) = (&inputs[0], context.pool);
    let only_column = || x.to_columns(pool).map(|frame| frame.columns()[0].clone());
    Ok(match op {
        FrameOp::Select(cols) => select(x, cols, shape, context)?,
        FrameOp::ToMatrix if matches!(x, Block::Sparse(_)) => x.clone(),
        FrameOp::ToMatrix => x.to_dense(pool)?.into(),
        FrameOp::ToFrame => x.to_columns(pool)?.into(),
        FrameOp::Missing => missing(&x.to_columns(pool)?, context)?.into(),
        FrameOp::Blank => {
            arrange::blank(&x.to_columns(pool)?, &inputs[1].to_dense(pool)?, context)?
        }
        FrameOp::LevelCount => {
            Dense::scalar(level_sizes(&only_column()?, context)?.len() as f64).into()
        }
        FrameOp::RarestLevel => Dense::scalar(
            level_sizes(&only_column()?, context)?
                .into_iter()
                .min()
                .unwrap_or(0) as f64,
        )
        .into(),
        &FrameOp::Levels(count) => frame(count, vec![levels(&only_column()?, count, context)?])?,
        FrameOp::Encode(codings) => coding::encode(&x.to_columns(pool)?, codings, shape, context)?,
        FrameOp::Decode(codings) => frame(shape.rows, coding::decode(x, codings, context)?)?,
    })
}

fn frame(rows: usize, columns: Vec<Column>) -> Result<Block, ComputeError> {
    Ok(Columns::new(rows, columns)?.into())
}

fn select(
    x: &Block,
    cols: &[usize],
    shape: Shape,
    context: Context,
) -> Result<Block, ComputeError> {
    match x {
        Block::Frame(frame) => Ok(frame.select(cols.iter().copied()).into()),
        Block::Sparse(x) => sparse::select(x, cols, context),
        Block::Dense(x) => {
            let selected = context.build(shape, |rows, out| {
                for (row, out) in x
                    .view()
                    .slice_rows(rows)
                    .rows()
                    .zip(out.chunks_exact_mut(cols.len()))
                {
                    out.iter_mut()
                        .zip(cols)
                        .for_each(|(out, &col)| *out = row[col]);
                }
            });
            selected.map(Block::from)
        }
    }
}

fn missing(frame: &Columns, context: Context) -> Result<Dense, ComputeError> {
    context.build(frame.shape(), |rows, out| {
        for (row, out) in rows.zip(out.chunks_exact_mut(frame.shape().cols)) {
            out.iter_mut()
                .zip(frame.columns())
                .for_each(|(out, column)| *out = column.is_missing(row).into());
        }
    })
}

/// Equal for equal numbers.
fn key(number: f64) -> u64 {
    (number + 0.0).to_bits()
}

/// How often each number other than NaN occurs, by its [`key`].
///
/// `make_room` is told the bytes that it is about to take, and may stop it.
fn tally<E>(
    numbers: &Dense,
    mut make_room: impl FnMut(usize) -> Result<(), E>,
) -> Result<FxHashMap<u64, usize>, E> {
    /// A full table moves to one of twice the size, and the caller makes a list of it.
    const BYTES_AN_ENTRY: usize = 5 * size_of::<(u64, usize)>();
    let mut counts = FxHashMap::default();
    for number in numbers.view().cells().filter(|number| !number.is_nan()) {
        if counts.len() == counts.capacity() {
            make_room(counts.len() * BYTES_AN_ENTRY)?;
        }
        *counts.entry(key(number)).or_default() += 1;
    }
    Ok(counts)
}

/// How often each number other than NaN occurs, by the bits of its sum with 0. The caller reserves
/// the memory.
pub fn value_counts(numbers: &Dense) -> FxHashMap<u64, usize> {
    let Ok(counts) = tally(numbers, |_| Ok::<_, std::convert::Infallible>(()));
    counts
}

/// The number of records that have each of the column's values.
fn level_sizes(column: &Column, context: Context) -> Result<Vec<usize>, OutOfMemory> {
    let mut reservation = context.pool.reserve(0)?;
    Ok(match column {
        Column::Numbers(numbers) => tally(numbers, |bytes| reservation.grow_to(bytes))?
            .into_values()
            .collect(),
        Column::Text(text) => text.levels().map(|(_, count)| count).collect(),
    })
}

/// A wrong `count` is no error, since the error would tell the right one before the release checks
/// have run.
fn levels(column: &Column, count: usize, context: Context) -> Result<Column, ComputeError> {
    Ok(match column {
        Column::Numbers(numbers) => {
            let mut reservation = context.pool.reserve(0)?;
            let mut levels: Vec<f64> = tally(numbers, |bytes| reservation.grow_to(bytes))?
                .into_keys()
                .map(f64::from_bits)
                .collect();
            levels.sort_unstable_by(f64::total_cmp);
            let mut cells = context.pool.filled(count, f64::NAN)?;
            cells
                .iter_mut()
                .zip(levels)
                .for_each(|(cell, level)| *cell = level);
            Column::Numbers(Dense::new(Shape::new(count, 1), cells))
        }
        Column::Text(text) => {
            let mut levels: Vec<&str> = text.levels().map(|(label, _)| label).collect();
            levels.sort_unstable();
            Column::Text(Text::from_cells(
                (0..count).map(|index| levels.get(index)),
                context.pool,
            )?)
        }
    })
}

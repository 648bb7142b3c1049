//! Kernels that move a sparse matrix's cells without changing them.

use rustc_hash::FxHashMap;

use super::{settle, to_sparse};
use crate::cpu::Context;
use crate::matrix::{Axis, Block, Pooled, Rect, Shape, Span, Sparse, SparseRow};
use crate::ops::ComputeError;

fn build(
    shape: Shape,
    context: Context,
    most: impl Fn(usize) -> usize + Sync,
    fill: impl Fn(usize, &mut SparseRow<'_>) + Sync,
) -> Result<Block, ComputeError> {
    settle(Sparse::from_rows(shape, context.pool, most, fill)?, context)
}

/// The stored cells of `row` that lie in `cols`.
fn within(x: &Sparse, row: usize, cols: Span) -> impl ExactSizeIterator<Item = (usize, f64)> {
    let (columns, values) = x.row(row);
    let before = |end: usize| columns.partition_point(|&col| (col as usize) < end);
    (before(cols.start)..before(cols.end)).map(|at| (columns[at] as usize, values[at]))
}

pub fn slice(x: &Sparse, rect: Rect, context: Context) -> Result<Block, ComputeError> {
    let cells = |row: usize| within(x, rect.rows.start + row, rect.cols);
    build(
        rect.shape(),
        context,
        |row| cells(row).len(),
        |row, out| {
            cells(row).for_each(|(col, value)| out.push(col - rect.cols.start, value));
        },
    )
}

pub fn pick_rows(x: &Sparse, rows: &[usize], context: Context) -> Result<Block, ComputeError> {
    build(
        Shape::new(rows.len(), x.shape().cols),
        context,
        |row| x.entries(rows[row]).len(),
        |row, out| {
            x.entries(rows[row])
                .for_each(|(col, value)| out.push(col, value));
        },
    )
}

pub fn select(x: &Sparse, cols: &[usize], context: Context) -> Result<Block, ComputeError> {
    let mut places = FxHashMap::<usize, Vec<usize>>::default();
    cols.iter()
        .enumerate()
        .for_each(|(place, &col)| places.entry(col).or_default().push(place));
    let cells = |row| {
        x.entries(row).flat_map(|(col, value)| {
            places
                .get(&col)
                .into_iter()
                .flatten()
                .map(move |&place| (place, value))
        })
    };
    build(
        Shape::new(x.shape().rows, cols.len()),
        context,
        |row| cells(row).count(),
        |row, out| {
            let mut cells: Vec<_> = cells(row).collect();
            cells.sort_unstable_by_key(|cell| cell.0);
            cells
                .into_iter()
                .for_each(|(col, value)| out.push(col, value));
        },
    )
}

pub fn assign(
    x: &Sparse,
    rect: Rect,
    patch: &Block,
    context: Context,
) -> Result<Block, ComputeError> {
    let patch = to_sparse(patch, context)?;
    let patched = |row: usize| {
        rect.rows
            .range()
            .contains(&row)
            .then(|| patch.entries(row - rect.rows.start))
    };
    let most = |row| x.entries(row).len() + patched(row).map_or(0, |cells| cells.len());
    build(x.shape(), context, most, |row, out| match patched(row) {
        None => x.entries(row).for_each(|(col, value)| out.push(col, value)),
        Some(cells) => {
            let (left, right) = (
                (0..rect.cols.start).into(),
                (rect.cols.end..x.shape().cols).into(),
            );
            let cells = within(x, row, left)
                .chain(cells.map(|(col, value)| (rect.cols.start + col, value)));
            cells
                .chain(within(x, row, right))
                .for_each(|(col, value)| out.push(col, value));
        }
    })
}

pub fn bind(
    axis: Axis,
    pieces: &[Block],
    shape: Shape,
    context: Context,
) -> Result<Block, ComputeError> {
    let (mut placed, mut offset) = (Vec::new(), 0);
    for piece in pieces {
        placed.push((to_sparse(piece, context)?, offset));
        offset += piece.shape().len(axis);
    }
    // Each piece that a row crosses, with its own number for that row and the column at which it
    // starts.
    let crossed = |row: usize| {
        let last = if axis == Axis::Rows {
            placed.partition_point(|piece| piece.1 <= row)
        } else {
            placed.len()
        };
        let first = if axis == Axis::Rows { last - 1 } else { 0 };
        placed[first..last]
            .iter()
            .map(move |&(ref piece, offset)| match axis {
                Axis::Rows => (piece.entries(row - offset), 0),
                Axis::Cols => (piece.entries(row), offset),
            })
    };
    build(
        shape,
        context,
        |row| crossed(row).map(|(cells, _)| cells.len()).sum(),
        |row, out| {
            crossed(row).for_each(|(cells, offset)| {
                cells.for_each(|(col, value)| out.push(offset + col, value))
            });
        },
    )
}

pub fn transpose(x: &Sparse, context: Context) -> Result<Sparse, ComputeError> {
    let Shape { rows, cols } = x.shape();
    // Shifted by one more than the result needs, so that filling a row moves its start to its end.
    let mut starts = Pooled::filled(context.pool, cols + 2, 0usize)?;
    let (mut columns, mut values) = (
        Pooled::take(context.pool, x.nonzeros())?,
        Pooled::take(context.pool, x.nonzeros())?,
    );
    let (next, to_columns, to_values) = (&mut starts[..], &mut columns[..], &mut values[..]);
    x.columns()
        .iter()
        .for_each(|&col| next[col as usize + 2] += 1);
    (1..next.len()).for_each(|col| next[col] += next[col - 1]);
    for (row, (from_columns, from_values)) in x.rows(0..rows).enumerate() {
        for (&col, &value) in from_columns.iter().zip(from_values) {
            let at = &mut next[col as usize + 1];
            (to_columns[*at], to_values[*at]) = (row as u32, value);
            *at += 1;
        }
    }
    starts.truncate(cols + 1);
    Ok(Sparse::new(rows, starts, columns, values)?)
}

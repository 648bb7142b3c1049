//! Kernels that move cells without changing them.

use super::Context;
use super::groups::position;
use super::simd::by_width;
use crate::matrix::{Axis, Dense, Pooled, Rect, Shape, View};
use crate::ops::ComputeError;

/// The side of a square whose rows and columns both stay in cache.
const SQUARE: usize = 32;

/// A copy with no gaps between its rows, which shares nothing.
pub fn copy(x: View, context: Context) -> Result<Dense, ComputeError> {
    context.build(x.shape(), |rows, out| {
        x.slice_rows(rows).copy_to(out, x.shape().cols)
    })
}

/// A view, unless the slice is so small a share that it should not keep the whole alive.
pub fn slice(x: &Dense, rect: Rect, context: Context) -> Result<Dense, ComputeError> {
    let view = x.slice(rect);
    if view.share_of_storage() > 0.125 {
        Ok(view)
    } else {
        copy(view.view(), context)
    }
}

pub fn reshape(x: &Dense, shape: Shape, context: Context) -> Result<Dense, ComputeError> {
    match x.reshaped(shape) {
        Some(view) => Ok(view),
        None => reshape(&copy(x.view(), context)?, shape, context),
    }
}

pub fn transpose(x: &Dense, context: Context) -> Result<Dense, ComputeError> {
    let shape = x.shape().transposed();
    if shape.rows.min(shape.cols) <= 1 {
        return reshape(x, shape, context);
    }
    let x = x.view();
    context.build(shape, |rows, out| {
        for first in (0..shape.cols).step_by(SQUARE) {
            let cols = first..shape.cols.min(first + SQUARE);
            for (row, out) in rows.clone().zip(out.chunks_exact_mut(shape.cols)) {
                out[cols.clone()]
                    .iter_mut()
                    .zip(cols.clone())
                    .for_each(|(out, col)| *out = x.at(col, row));
            }
        }
    })
}

/// Copies the upper triangle of a square matrix of `side` rows onto the lower one.
pub fn mirror_upper(cells: &mut [f64], side: usize) {
    for first in (0..side).step_by(SQUARE) {
        for row in first..side {
            for col in first..row.min(first + SQUARE) {
                cells[row * side + col] = cells[col * side + row];
            }
        }
    }
}

pub fn bind(
    axis: Axis,
    pieces: &[Dense],
    shape: Shape,
    context: Context,
) -> Result<Dense, ComputeError> {
    context.build(shape, |rows, out| {
        let (task, mut offset) = (Rect::new(rows, 0..shape.cols), 0);
        for piece in pieces {
            let place = piece.shape().rect().shifted(axis, offset);
            offset += piece.shape().len(axis);
            if let Some(shared) = place.intersect(task) {
                paste(
                    piece.view().slice(shared.relative_to(place)),
                    shared.relative_to(task),
                    out,
                    shape.cols,
                );
            }
        }
    })
}

fn paste(x: View, rect: Rect, out: &mut [f64], cols: usize) {
    if rect.shape().cells() > 0 {
        x.copy_to(&mut out[rect.rows.start * cols + rect.cols.start..], cols);
    }
}

/// Writes in place if nothing else shares `x`, which makes filling a matrix row by row linear.
pub fn assign(
    mut x: Dense,
    rect: Rect,
    patch: View,
    context: Context,
) -> Result<Dense, ComputeError> {
    let cols = x.shape().cols;
    match x.as_mut_slice() {
        Some(cells) => paste(patch, rect, cells, cols),
        None => return assign(copy(x.view(), context)?, rect, patch, context),
    }
    Ok(x)
}

/// The matrix whose row `i` is row `source(i)` of `x`.
pub fn pick_rows(
    x: View,
    rows: usize,
    source: impl Fn(usize) -> usize + Sync,
    context: Context,
) -> Result<Dense, ComputeError> {
    let cols = x.shape().cols;
    context.build(Shape::new(rows, cols), |rows, out| {
        // A call to copy each short row would cost more than its cells.
        by_width!(
            cols,
            COLS => for (row, out) in rows.zip(out.as_chunks_mut::<COLS>().0) {
                out.copy_from_slice(&x.with_gaps()[source(row) * x.stride()..][..COLS]);
            },
            _ => for (row, out) in rows.zip(out.chunks_exact_mut(cols)) {
                out.copy_from_slice(x.row(source(row)));
            },
        )
    })
}

pub fn take_rows(x: View, numbers: View, context: Context) -> Result<Dense, ComputeError> {
    if !numbers
        .cells()
        .all(|number| number >= 1.0 && number <= x.shape().rows as f64)
    {
        return Err(ComputeError::Domain("a row number is out of bounds"));
    }
    pick_rows(
        x,
        numbers.shape().rows,
        |row| position(numbers.at(row, 0)),
        context,
    )
}

pub fn filter(x: View, mask: View, rows: usize, context: Context) -> Result<Dense, ComputeError> {
    // Every row's number is written, and stays if the row is kept. A branch would be mispredicted.
    let (mut numbers, mut count) = (Pooled::<usize>::take(context.pool, rows + 1)?, 0);
    let kept = &mut *numbers;
    for row in 0..mask.shape().rows {
        kept[count.min(rows)] = row;
        count += usize::from(mask.at(row, 0) != 0.0);
    }
    if count != rows {
        return Err(ComputeError::Domain(
            "the selector keeps another number of rows than was declared",
        ));
    }
    pick_rows(x, rows, |row| kept[row], context)
}

pub fn diagonal(x: View, shape: Shape, context: Context) -> Result<Dense, ComputeError> {
    context.build(shape, |rows, out| {
        out.fill(0.0);
        for (row, out) in rows.zip(out.chunks_exact_mut(shape.cols)) {
            if shape.cols == 1 {
                out[0] = x.at(row, row)
            } else {
                out[row] = x.at(row, 0)
            }
        }
    })
}

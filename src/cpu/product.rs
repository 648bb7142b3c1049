//! Products in which no side is small enough for a pass: fixed tiles of the result, each computed
//! by faer.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef, Par};

use super::{Context, arrange};
use crate::matrix::{Dense, Shape, View};
use crate::ops::ComputeError;

/// Large enough that packing a tile's operands is a small share of its work.
const TILE: usize = 512;
/// With fewer tiles than this, a long inner dimension is cut too.
const MIN_TASKS: usize = 16;
/// The inner steps between checks for cancellation, and the least that are worth a task.
const INNER_BLOCK: usize = 4096;

/// `x` as faer sees it.
pub fn as_faer(x: View<'_>, transposed: bool) -> MatRef<'_, f64> {
    let Shape { rows, cols } = x.shape();
    // A row-major matrix is the column-major form of its transpose.
    let flipped = MatRef::from_column_major_slice_with_stride(
        x.with_gaps(),
        cols,
        rows,
        x.stride().max(cols),
    );
    if transposed {
        flipped
    } else {
        flipped.transpose()
    }
}

/// `t(a) %*% b`, which the caller knows to be symmetric.
pub fn symmetric_crossprod(a: View, b: View, context: Context) -> Result<Dense, ComputeError> {
    multiply(as_faer(a, true), as_faer(b, false), true, context)
}

/// `a %*% b`. If the result is known to be `symmetric`, one triangle is computed and then mirrored.
pub fn multiply(
    a: MatRef<f64>,
    b: MatRef<f64>,
    symmetric: bool,
    context: Context,
) -> Result<Dense, ComputeError> {
    let (shape, depth) = (Shape::new(a.nrows(), b.ncols()), a.ncols());
    let tiles = shape.rows.div_ceil(TILE) * shape.cols.div_ceil(TILE);
    let layers = (MIN_TASKS / tiles).min(depth / INNER_BLOCK).max(1);
    let layer_depth = depth.div_ceil(layers);
    let buffers = (0..layers).map(|_| context.pool.take(shape.cells()));
    let mut buffers = buffers.collect::<Result<Vec<_>, _>>()?;

    let mut tasks = Vec::new();
    for (layer, buffer) in buffers.iter_mut().enumerate() {
        let mut below = MatMut::from_row_major_slice_mut(buffer, shape.rows, shape.cols);
        for row in (0..shape.rows).step_by(TILE) {
            let mut band;
            (band, below) = below.split_at_row_mut(TILE.min(shape.rows - row));
            for col in (0..shape.cols).step_by(TILE) {
                let tile;
                (tile, band) = band.split_at_col_mut(TILE.min(shape.cols - col));
                if !symmetric || col >= row {
                    tasks.push((
                        layer * layer_depth..depth.min((layer + 1) * layer_depth),
                        row,
                        col,
                        tile,
                    ));
                }
            }
        }
    }
    context.map(tasks, |(inner, row, col, mut tile)| {
        let whole = BlockStructure::Rectangular;
        let wanted = if symmetric && row == col {
            BlockStructure::TriangularUpper
        } else {
            whole
        };
        for start in inner
            .clone()
            .step_by(INNER_BLOCK)
            .take_while(|_| !context.cancel.is_cancelled())
        {
            let steps = INNER_BLOCK.min(inner.end - start);
            let (a, b) = (
                a.submatrix(row, start, tile.nrows(), steps),
                b.submatrix(start, col, steps, tile.ncols()),
            );
            let accum = if start == inner.start {
                Accum::Replace
            } else {
                Accum::Add
            };
            triangular::matmul(
                tile.as_mut(),
                wanted,
                accum,
                a,
                whole,
                b,
                whole,
                1.0,
                Par::Seq,
            );
        }
    })?;
    context.cancel.check()?;

    let mut totals = buffers.remove(0);
    for layer in buffers {
        totals
            .iter_mut()
            .zip(&*layer)
            .for_each(|(total, more)| *total += more);
    }
    if symmetric {
        arrange::mirror_upper(&mut totals, shape.rows);
    }
    Ok(Dense::new(shape, totals))
}

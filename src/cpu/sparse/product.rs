//! Products in which one side or both are sparse.

use std::ops::Range;

use super::{arrange, fold_rows, settle};
use crate::cpu::Context;
use crate::cpu::arrange::{reshape, transpose};
use crate::cpu::simd::vectorized;
use crate::cpu::threads::TASK_CELLS;
use crate::matrix::{Block, Dense, Pooled, Shape, Sparse, SparseRow, View};
use crate::ops::ComputeError;

/// A matrix, and whether to read it transposed.
type Side<'a, T> = (&'a T, bool);

pub fn multiply(
    left: Side<Block>,
    right: Side<Block>,
    context: Context,
) -> Option<Result<Block, ComputeError>> {
    Some(match (left.0, right.0) {
        (Block::Sparse(a), Block::Dense(b)) => {
            by_dense((a, left.1), (b, right.1), context).map(Block::from)
        }
        (Block::Dense(a), Block::Sparse(b)) => by_dense((b, !right.1), (a, !left.1), context)
            .and_then(|product| Ok(transpose(&product, context)?.into())),
        (Block::Sparse(a), Block::Sparse(b))
            if all_finite(a.values()) && all_finite(b.values()) =>
        {
            by_sparse((a, left.1), (b, right.1), context)
        }
        _ => return None,
    })
}

/// `t(x) %*% (x %*% v)` in one pass, with the bits that the two products give. Where a value is not
/// finite, the unstored zeros matter, and this leaves the work to them.
pub(super) fn finite_mmchain(
    x: &Sparse,
    v: View,
    context: Context,
) -> Result<Option<Dense>, ComputeError> {
    // A column's factor lies beside its total, so the way back finds it in the cache.
    let fold = |rows: Range<usize>, pairs: &mut [f64]| {
        let (pairs, _) = pairs.as_chunks_mut::<2>();
        pairs
            .iter_mut()
            .zip(v.cells())
            .for_each(|(pair, factor)| pair[0] = factor);
        for (columns, values) in x.rows(rows) {
            fetch_ahead(columns, values);
            let entries = || columns.iter().map(|&col| col as usize).zip(values);
            let weight = entries().fold(0.0, |sum, (col, value)| sum + value * pairs[col][0]);
            entries().for_each(|(col, value)| pairs[col][1] += value * weight);
        }
    };
    let pairs = fold_rows(x, (2 * x.shape().cols, 0.0), context, fold, |a, b| a + b)?;
    let totals = Pooled::collect(context.pool, pairs.chunks_exact(2).map(|pair| pair[1]))?;
    Ok(all_finite(&pairs).then(|| Dense::new(v.shape(), totals)))
}

fn all_finite(values: &[f64]) -> bool {
    vectorized!(
        values
            .iter()
            .fold(true, |finite, value| finite & value.is_finite())
    )
}

fn by_dense(
    a: Side<Sparse>,
    (b, transposed): Side<Dense>,
    context: Context,
) -> Result<Dense, ComputeError> {
    let b = if transposed {
        transpose(b, context)?
    } else {
        b.clone()
    };
    let b = reshape(&b, b.shape(), context)?;
    let (cells, width) = (b.view().with_gaps(), b.shape().cols);
    let mut product = stored_by_dense(a, cells, width, context)?;
    if context
        .map(cells.chunks(TASK_CELLS).collect(), all_finite)?
        .contains(&false)
    {
        // An unstored 0 times such a cell is NaN. Count those cells, and those of them that met a
        // stored one.
        let _reserved = context.reserve([cells.len() + product.shape().cells()])?;
        let flags: Vec<f64> = cells
            .iter()
            .map(|cell| f64::from(!cell.is_finite()))
            .collect();
        let mut totals = vec![0.0; width];
        flags
            .iter()
            .enumerate()
            .for_each(|(at, flag)| totals[at % width] += flag);
        let pattern = Sparse::from_rows(
            a.0.shape(),
            context.pool,
            |row| a.0.entries(row).len(),
            |row, out| {
                a.0.entries(row).for_each(|(col, _)| out.push(col, 1.0));
            },
        )?;
        let met = stored_by_dense((&pattern, a.1), &flags, width, context)?;
        let spoil =
            |(cell, (met, &total)): (f64, (f64, &f64))| if met < total { f64::NAN } else { cell };
        let cells = product
            .view()
            .cells()
            .zip(met.view().cells().zip(totals.iter().cycle()))
            .map(spoil);
        product = Dense::new(product.shape(), cells.collect::<Vec<_>>());
    }
    Ok(product)
}

/// The product of the stored cells of `a` with `b`, which has rows of `width` values and no gaps.
fn stored_by_dense(
    (a, transposed): Side<Sparse>,
    b: &[f64],
    width: usize,
    context: Context,
) -> Result<Dense, ComputeError> {
    let shape = Shape::new(a.shape().transposed_if(transposed).rows, width);
    if !transposed {
        return context.build(shape, |rows, out| match width {
            1 => gather_vector(a, rows, b, out),
            _ => vectorized!(gather(
                a,
                rows,
                View::new(b, Shape::new(a.shape().cols, width)),
                out
            )),
        });
    }
    let fold = |rows: Range<usize>, totals: &mut [f64]| match width {
        1 => scatter_vector(a, rows.clone(), &b[rows], totals),
        _ => vectorized!(scatter(
            a,
            rows,
            View::new(b, Shape::new(a.shape().rows, width)),
            totals
        )),
    };
    Ok(Dense::new(
        shape,
        fold_rows(a, (shape.cells(), 0.0), context, fold, |a, b| a + b)?,
    ))
}

/// Starts to fetch entries some way past a row's, marked as read only once. They then stream past
/// the cache, which is left to the vector that they index at random.
#[inline(always)]
fn fetch_ahead(_columns: &[u32], _values: &[f64]) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_NTA, _mm_prefetch};
        const AHEAD: usize = 256;
        let (columns, values) = (
            _columns.as_ptr().wrapping_add(AHEAD),
            _values.as_ptr().wrapping_add(AHEAD),
        );
        for address in [
            columns.cast(),
            values.cast(),
            values.wrapping_add(crate::cpu::simd::LINE).cast(),
        ] {
            // SAFETY: every x86-64 processor has SSE, and a prefetch of any address changes nothing
            // that a program sees.
            unsafe { _mm_prefetch::<_MM_HINT_NTA>(address) };
        }
    }
}

fn gather_vector(a: &Sparse, rows: Range<usize>, b: &[f64], out: &mut [f64]) {
    for ((columns, values), out) in a.rows(rows).zip(out) {
        fetch_ahead(columns, values);
        *out = columns
            .iter()
            .zip(values)
            .fold(0.0, |sum, (&col, value)| sum + value * b[col as usize]);
    }
}

fn scatter_vector(a: &Sparse, rows: Range<usize>, b: &[f64], totals: &mut [f64]) {
    for ((columns, values), weight) in a.rows(rows).zip(b) {
        fetch_ahead(columns, values);
        columns
            .iter()
            .zip(values)
            .for_each(|(&col, value)| totals[col as usize] += value * weight);
    }
}

#[inline(always)]
fn add_scaled(out: &mut [f64], scale: f64, row: &[f64]) {
    out.iter_mut()
        .zip(row)
        .for_each(|(out, value)| *out += scale * value);
}

#[inline(always)]
fn gather(a: &Sparse, rows: Range<usize>, b: View, out: &mut [f64]) {
    for ((columns, values), out) in a.rows(rows).zip(out.chunks_exact_mut(b.shape().cols)) {
        out.fill(0.0);
        for (&col, &value) in columns.iter().zip(values) {
            add_scaled(out, value, b.row(col as usize));
        }
    }
}

#[inline(always)]
fn scatter(a: &Sparse, rows: Range<usize>, b: View, totals: &mut [f64]) {
    let width = b.shape().cols;
    for ((columns, values), row) in a.rows(rows.clone()).zip(rows) {
        for (&col, &value) in columns.iter().zip(values) {
            add_scaled(
                &mut totals[col as usize * width..][..width],
                value,
                b.row(row),
            );
        }
    }
}

/// Each result row is a sum of rows of `b`, so the work is proportional to the products that are
/// not 0.
fn by_sparse(a: Side<Sparse>, b: Side<Sparse>, context: Context) -> Result<Block, ComputeError> {
    let upright = |(x, transposed): Side<Sparse>| {
        if transposed {
            arrange::transpose(x, context)
        } else {
            Ok(x.clone())
        }
    };
    let (a, b) = (upright(a)?, upright(b)?);
    let shape = Shape::new(a.shape().rows, b.shape().cols);
    let terms = |row| {
        a.entries(row).flat_map(|(inner, scale)| {
            b.entries(inner)
                .map(move |(col, value)| (col, scale * value))
        })
    };
    let starts = b.starts();
    let count = |row: usize| {
        a.row(row)
            .0
            .iter()
            .map(|&inner| starts[inner as usize + 1] - starts[inner as usize])
            .sum::<usize>()
    };
    let most = |row| count(row).min(shape.cols);
    if !Sparse::suits(shape, (0..shape.rows).map(most).sum::<usize>() / 4) {
        let mut cells = context.pool.filled(shape.cells(), 0.0)?;
        let rows = cells.chunks_mut(shape.cols.max(1)).enumerate().collect();
        context.map(rows, |(row, out)| {
            terms(row).for_each(|(col, term)| out[col] += term)
        })?;
        return Ok(Dense::new(shape, cells).into());
    }
    // Each thread sums a row densely, or sorts fewer terms than an eighth of that.
    let widest = (0..shape.rows)
        .map(|row| shape.cols.min(8 * count(row)))
        .max()
        .unwrap_or(0);
    let _reserved = context.reserve([context.threads(), widest])?;
    let fill = |row, out: &mut SparseRow<'_>| {
        if count(row) * 8 >= shape.cols {
            let mut sums = vec![0.0; shape.cols];
            terms(row).for_each(|(col, term)| sums[col] += term);
            return sums
                .into_iter()
                .enumerate()
                .for_each(|(col, sum)| out.push(col, sum));
        }
        let mut terms: Vec<(usize, f64)> = terms(row).collect();
        terms.sort_by_key(|term| term.0);
        terms
            .chunk_by(|a, b| a.0 == b.0)
            .for_each(|run| out.push(run[0].0, run.iter().map(|term| term.1).sum()));
    };
    settle(Sparse::from_rows(shape, context.pool, most, fill)?, context)
}

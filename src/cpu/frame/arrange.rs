//! Slices, binds and assigns frames.

use super::frame;
use crate::cpu::{Context, arrange};
use crate::matrix::{Axis, Block, Column, Columns, Dense, Labels, Pooled, Rect, Shape, Text};
use crate::ops::ComputeError;

pub fn slice(x: &Columns, rect: Rect, context: Context) -> Result<Block, ComputeError> {
    let columns = x.select(rect.cols.range());
    let whole = rect.rows.len() == x.shape().rows;
    Ok(if whole {
        columns
    } else {
        columns.take(rect.rows.range(), context.pool)?
    }
    .into())
}

/// Any of the `pieces` may be a matrix.
pub fn bind(
    axis: Axis,
    pieces: &[Block],
    shape: Shape,
    context: Context,
) -> Result<Block, ComputeError> {
    let pieces = pieces
        .iter()
        .map(|piece| piece.to_columns(context.pool))
        .collect::<Result<Vec<_>, _>>()?;
    let stacked = |col: usize| {
        stack(
            &pieces
                .iter()
                .map(|piece| piece.columns()[col].clone())
                .collect::<Vec<_>>(),
            context,
        )
    };
    let columns = match axis {
        Axis::Cols => pieces.iter().flat_map(Columns::columns).cloned().collect(),
        Axis::Rows => context
            .map((0..shape.cols).collect(), stacked)?
            .into_iter()
            .collect::<Result<_, _>>()?,
    };
    frame(shape.rows, columns)
}

pub fn assign(
    x: Block,
    rect: Rect,
    patch: &Block,
    context: Context,
) -> Result<Block, ComputeError> {
    let (mut columns, rows) = (
        x.to_columns(context.pool)?.columns().to_vec(),
        x.shape().rows,
    );
    // Columns that only `x` held can then be changed in place.
    drop(x);
    for (column, patch) in columns[rect.cols.range()]
        .iter_mut()
        .zip(patch.to_columns(context.pool)?.columns())
    {
        if column.paste(rect.rows.start, patch)? {
            continue;
        }
        let (above, below) = (
            column.take(0..rect.rows.start, context.pool)?,
            column.take(rect.rows.end..rows, context.pool)?,
        );
        *column = stack(&[above, patch.clone(), below], context)?;
    }
    frame(rows, columns)
}

/// `x` with every value missing in the rows for which `keep` is 0.
pub fn blank(x: &Columns, keep: &Dense, context: Context) -> Result<Block, ComputeError> {
    let (rows, keep) = (x.shape().rows, keep.view());
    let blank = |column: &Column| {
        Ok(match column {
            Column::Numbers(numbers) => {
                let cell = |row| {
                    if keep.at(row, 0) == 0.0 {
                        f64::NAN
                    } else {
                        numbers.view().at(row, 0)
                    }
                };
                Column::Numbers(Dense::new(
                    numbers.shape(),
                    Pooled::collect(context.pool, (0..rows).map(cell))?,
                ))
            }
            Column::Text(text) => {
                let code = |row| {
                    if keep.at(row, 0) == 0.0 {
                        Text::MISSING
                    } else {
                        text.codes()[row]
                    }
                };
                Column::Text(text.with_codes(Pooled::collect(context.pool, (0..rows).map(code))?))
            }
        })
    };
    frame(
        rows,
        x.columns()
            .iter()
            .map(blank)
            .collect::<Result<_, ComputeError>>()?,
    )
}

/// One column above the next. Beside text, numbers become text.
fn stack(pieces: &[Column], context: Context) -> Result<Column, ComputeError> {
    let pieces = || pieces.iter().filter(|piece| piece.rows() > 0);
    let rows = pieces().map(Column::rows).sum();
    let numbers = |piece: &Column| {
        if let Column::Numbers(numbers) = piece {
            Some(numbers.clone())
        } else {
            None
        }
    };
    if let Some(numbers) = pieces().map(numbers).collect::<Option<Vec<Dense>>>() {
        return Ok(Column::Numbers(arrange::bind(
            Axis::Rows,
            &numbers,
            Shape::new(rows, 1),
            context,
        )?));
    }
    let (mut codes, mut labels) = (Pooled::take(context.pool, rows)?, Labels::default());
    let mut free = codes.iter_mut();
    for piece in pieces() {
        match piece {
            Column::Text(text) => {
                let merged: Vec<u32> = text
                    .labels()
                    .iter()
                    .map(|label| labels.code(label))
                    .collect();
                let recode =
                    |&code: &u32| merged.get(code as usize).copied().unwrap_or(Text::MISSING);
                text.codes()
                    .iter()
                    .map(recode)
                    .zip(&mut free)
                    .for_each(|(code, out)| *out = code);
            }
            Column::Numbers(_) => {
                let code = |row| {
                    piece
                        .label(row)
                        .map_or(Text::MISSING, |label| labels.code(&label))
                };
                (0..piece.rows())
                    .map(code)
                    .zip(&mut free)
                    .for_each(|(code, out)| *out = code);
            }
        }
    }
    Ok(Column::Text(
        Text::new(codes, labels.into_vec()).counted(context.pool)?,
    ))
}

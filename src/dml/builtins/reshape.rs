//! Sizes, and functions that rearrange or select cells.

use super::args::FromValue;
use super::{Args, Builtin, frames, row};
use crate::coordinator::{Frame, Matrix, Triangle};
use crate::dml::error::{Error, Result};
use crate::dml::value::{List, Value};
use crate::matrix::{Axis, Shape};
use crate::ops::Over;

pub const TABLE: &[Builtin] = &[
    row("nrow(x)", |args| size(args, |shape| shape.rows)),
    row("ncol(x)", |args| size(args, |shape| shape.cols)),
    row("length(x)", |args| size(args, Shape::cells)),
    row("t(x)", |args| Ok(args.matrix("x")?.t().into())),
    row("rev(x)", |args| Ok(args.matrix("x")?.rev()?.into())),
    row("roll(x, shift)", |args| {
        Ok(args.matrix("x")?.roll(args.get("shift")?)?.into())
    }),
    row("diag(x)", |args| Ok(args.matrix("x")?.diag()?.into())),
    row("lower.tri(target, diag?, values?)", |args| {
        triangle(args, Triangle::Lower)
    }),
    row("upper.tri(target, diag?, values?)", |args| {
        triangle(args, Triangle::Upper)
    }),
    row("rbind(...)", |args| {
        args.all()
            .and_then(|(first, rest)| bind(Axis::Rows, first, rest))
    }),
    row("cbind(...)", |args| {
        args.all()
            .and_then(|(first, rest)| bind(Axis::Cols, first, rest))
    }),
    row("order(target, by?, decreasing?, index.return?)", order),
    row(
        "removeEmpty(target, margin, select?, empty.return?)",
        remove_empty,
    ),
    row("unique(x, dir?)", unique),
];

fn size(args: &mut Args, measure: fn(Shape) -> usize) -> Result<Value> {
    let shape = match args.get("x")? {
        Value::Matrix(matrix) => matrix.shape(),
        Value::Frame(frame) => frame.shape(),
        Value::List(list) => Shape::new(list.items().len(), 1),
        other => return Err(other.mismatch("a matrix, a frame or a list")),
    };
    Ok(Value::Int(measure(shape).try_into().unwrap_or(i64::MAX)))
}

/// All the cells, row by row, in one column.
pub fn as_column(x: &Matrix) -> Result<Matrix> {
    Ok(if x.shape().cols == 1 {
        x.clone()
    } else {
        x.reshape(Shape::new(x.shape().cells(), 1))?
    })
}

fn triangle(args: &mut Args, side: Triangle) -> Result<Value> {
    let target = args.matrix("target")?;
    let cells = if args.or("values", false)? {
        target
    } else {
        args.session().fill(target.shape(), 1.0)?
    };
    Ok(cells.triangle(side, args.or("diag", false)?)?.into())
}

/// Binds matrices or frames, or the items of one list. Several lists make one list.
pub fn bind(axis: Axis, first: Value, rest: Vec<Value>) -> Result<Value> {
    let parts: Vec<Value> = match &first {
        Value::List(list) if rest.is_empty() => list.values().cloned().collect(),
        Value::List(list) => {
            let items = |value: Value| {
                if let Value::List(list) = &value {
                    list.items().to_vec()
                } else {
                    vec![(None, value)]
                }
            };
            return Ok(List::new(
                list.items()
                    .iter()
                    .cloned()
                    .chain(rest.into_iter().flat_map(items)),
            )?
            .into());
        }
        _ => std::iter::once(first).chain(rest).collect(),
    };
    if parts.iter().any(|part| matches!(part, Value::Frame(_))) {
        let frame = |part: Value| match part {
            Value::Matrix(matrix) => Ok(matrix.to_frame()?),
            _ => Frame::from_value(part),
        };
        return Ok(Frame::bind(
            axis,
            &parts.into_iter().map(frame).collect::<Result<Vec<_>>>()?,
        )?
        .into());
    }
    Ok(Matrix::bind(
        axis,
        &parts
            .into_iter()
            .map(Matrix::from_value)
            .collect::<Result<Vec<_>>>()?,
    )?
    .into())
}

fn order(args: &mut Args) -> Result<Value> {
    let (target, by) = (args.matrix("target")?, args.or("by", Value::Int(1))?);
    let numbers = match by {
        Value::Matrix(by) => args.collect(&by)?.map_or(vec![1.0], |by| by.to_vec()),
        _ => vec![by.double()?],
    };
    let column = |number: f64| {
        let outside = || {
            Error::invalid(format!(
                "`by` names column {number} of a {} matrix",
                target.shape()
            ))
        };
        (number as usize)
            .checked_sub(1)
            .filter(|&column| column < target.shape().cols)
            .ok_or_else(outside)
    };
    let (by, decreasing) = (
        numbers
            .into_iter()
            .map(column)
            .collect::<Result<Vec<_>>>()?,
        args.or("decreasing", false)?,
    );
    Ok(if args.or("index.return", false)? {
        target.sort_index(&by, decreasing)?
    } else {
        target.order(&by, decreasing)?
    }
    .into())
}

fn remove_empty(args: &mut Args) -> Result<Value> {
    let axis = args.choice("margin", &[("rows", Axis::Rows), ("cols", Axis::Cols)])?;
    let kept = match args.get("target")? {
        Value::Frame(frame) => return frames::remove_empty(args, &frame, axis),
        target => {
            Matrix::from_value(target)?.remove_empty(axis, args.optional("select")?.as_ref())?
        }
    };
    if kept.shape().len(axis) == 0 && args.or("empty.return", true)? {
        return Ok(args
            .session()
            .fill(kept.shape().with_len(axis, 1), 0.0)?
            .into());
    }
    Ok(kept.into())
}

/// The distinct values of the whole matrix, of each row or of each column.
fn unique(args: &mut Args) -> Result<Value> {
    let x = args.matrix("x")?;
    Ok(match args.choice(
        "dir",
        &[("rc", Over::All), ("r", Over::Cols), ("c", Over::Rows)],
    )? {
        Over::All => unique_by_column(&as_column(&x)?)?,
        Over::Rows => unique_by_column(&x)?,
        Over::Cols => unique_by_column(&x.t())?.t(),
    }
    .into())
}

/// Columns with fewer distinct values than others end in zeros.
fn unique_by_column(x: &Matrix) -> Result<Matrix> {
    let columns =
        (0..x.shape().cols).map(|col| Ok(x.slice_axis(Axis::Cols, col..col + 1)?.unique_rows()?));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let longest = columns
        .iter()
        .map(|column| column.shape().rows)
        .max()
        .unwrap_or(0);
    let padded = columns.into_iter().map(|column| {
        let zeros = x
            .session()
            .fill(Shape::new(longest - column.shape().rows, 1), 0.0)?;
        Ok(Matrix::bind(Axis::Rows, &[column, zeros])?)
    });
    Ok(Matrix::bind(
        Axis::Cols,
        &padded.collect::<Result<Vec<_>>>()?,
    )?)
}

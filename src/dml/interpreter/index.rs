//! Right and left indexing. Positions start at 1 and ranges include their end.

use std::ops::Range;
use std::sync::Arc;

use super::operators::operand;
use crate::coordinator::{Frame, Session};
use crate::dml::builtins::frames::to_frame;
use crate::dml::error::{Error, Result};
use crate::dml::value::{List, Value};
use crate::matrix::{Rect, Shape};

/// The bounds of the rows and those of the columns.
type Bounds<'a> = (&'a [Value], &'a [Value]);

/// `indexed[rows, cols]`.
pub fn select(indexed: &Value, bounds: Bounds) -> Result<Value> {
    match indexed {
        Value::Matrix(matrix) => Ok(matrix.slice(rect(matrix.shape(), bounds, indexed)?)?.into()),
        Value::Frame(frame) => Ok(match bounds {
            (rows, [Value::List(cols)]) => {
                let col = |col: &Value| {
                    Ok(frame_rect(frame, (&[], std::slice::from_ref(col)))?
                        .cols
                        .start)
                };
                let picked = frame.select(&cols.values().map(col).collect::<Result<Vec<_>>>()?)?;
                picked.slice(frame_rect(&picked, (rows, &[]))?)?
            }
            _ => frame.slice(frame_rect(frame, bounds)?)?,
        }
        .into()),
        Value::List(list) => {
            Ok(List::new(list.items()[list_range(list, bounds)?].iter().cloned())?.into())
        }
        _ => Err(indexed.mismatch("a matrix, a frame or a list")),
    }
}

/// `old[rows, cols] = new`.
pub fn assign(session: &Session, old: Value, bounds: Bounds, new: Value) -> Result<Value> {
    match old {
        Value::Matrix(ref matrix) => {
            let rect = rect(matrix.shape(), bounds, &old)?;
            let cells = operand(session, &new)?;
            if cells.shape() != rect.shape() {
                let error = Error::invalid(format!(
                    "cannot put {} into {} cells",
                    new.describe(),
                    rect.shape()
                ));
                return Err(if new.is_scalar() {
                    error.help("`matrix(value, rows, cols)` repeats a number")
                } else {
                    error
                });
            }
            let Value::Matrix(matrix) = old else {
                unreachable!("it matched above")
            };
            Ok(matrix.assign(rect, &cells)?.into())
        }
        Value::Frame(frame) => {
            let rect = frame_rect(&frame, bounds)?;
            Ok(frame.into_assigned(rect, &to_frame(session, new)?)?.into())
        }
        Value::List(mut list) => {
            let range = list_range(&list, bounds)?;
            let values = match &new {
                Value::List(new) if new.items().len() == range.len() => {
                    new.values().cloned().collect()
                }
                _ if range.len() == 1 => vec![new],
                _ => {
                    return Err(Error::invalid(format!(
                        "cannot put {} into {} places",
                        new.describe(),
                        range.len()
                    )));
                }
            };
            range
                .zip(values)
                .try_for_each(|(at, value)| Arc::make_mut(&mut list).set(at, value))?;
            Ok(Value::List(list))
        }
        _ => Err(old.mismatch("a matrix, a frame or a list")),
    }
}

/// The value at a position, from 0, of a list.
pub fn item(list: &Value, at: usize) -> Result<Value> {
    match list {
        Value::List(items) if at < items.items().len() => Ok(items.items()[at].1.clone()),
        _ => Err(list.mismatch("a list of results")),
    }
}

fn rect(shape: Shape, (rows, cols): Bounds, of: &Value) -> Result<Rect> {
    Ok(Rect::new(
        range(rows, shape.rows, "row", || of.describe())?,
        range(cols, shape.cols, "column", || of.describe())?,
    ))
}

/// A frame's columns go by name too.
fn frame_rect(frame: &Frame, (rows, cols): Bounds) -> Result<Rect> {
    let number = |bound: &Value| match bound {
        Value::Str(name) => Ok(Value::Int(frame.position(name)? as i64 + 1)),
        _ => Ok(bound.clone()),
    };
    rect(
        frame.shape(),
        (rows, &cols.iter().map(number).collect::<Result<Vec<_>>>()?),
        &frame.clone().into(),
    )
}

pub fn list_range(list: &List, bounds: Bounds) -> Result<Range<usize>> {
    let len = list.items().len();
    let position = |bound: &Value| {
        let Value::Str(wanted) = bound else {
            return Ok(bound.clone());
        };
        let names = list.items().iter().map(|(name, _)| name.as_deref());
        let at = names.clone().position(|name| name == Some(wanted));
        at.map(|at| Value::Int(at as i64 + 1))
            .ok_or_else(|| Error::undefined("the list item", wanted, names.flatten()))
    };
    range(bounds.1, 1, "column", || "a list".to_owned())?;
    range(
        &bounds.0.iter().map(position).collect::<Result<Vec<_>>>()?,
        len,
        "item",
        || format!("a list of {len}"),
    )
}

fn range(
    bounds: &[Value],
    len: usize,
    unit: &str,
    whole: impl Fn() -> String,
) -> Result<Range<usize>> {
    let (Some(first), Some(last)) = (bounds.first(), bounds.last()) else {
        return Ok(0..len);
    };
    let (first, last) = (first.int()?, last.int()?);
    if first > last {
        return Err(Error::invalid(format!(
            "the {unit}s {first}:{last} run backwards"
        )));
    }
    if first < 1 || last as u64 > len as u64 {
        let asked = if first == last {
            format!("{unit} {first} is")
        } else {
            format!("{unit}s {first}:{last} are")
        };
        let error = Error::invalid(format!("{asked} outside {}", whole()));
        return Err(if first == 0 {
            error.help("indexes start at 1")
        } else {
            error
        });
    }
    Ok(first as usize - 1..last as usize)
}

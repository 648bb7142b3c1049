//! Conversions between types.

use super::{Args, Builtin, frames, row};
use crate::coordinator::Matrix;
use crate::dml::error::Result;
use crate::dml::interpreter::operators::operand;
use crate::dml::syntax::ast::Type;
use crate::dml::value::{List, Value};
use crate::matrix::{Axis, Shape};

pub const TABLE: &[Builtin] = &[
    row("as.scalar|castAsScalar(x)", scalar),
    row("as.double(x)", |args| scalar(args)?.cast(Type::Double)),
    row("as.integer(x)", |args| scalar(args)?.cast(Type::Int)),
    row("as.logical|as.boolean(x)", |args| {
        scalar(args)?.cast(Type::Bool)
    }),
    row("as.matrix(x)", matrix),
    row("as.list(x)", |args| {
        let value: Value = args.get("x")?;
        Ok(match (unwrapped(value.clone()), value) {
            (inner @ Value::List(_), _) | (_, inner @ Value::List(_)) => inner,
            (_, value) => List::unnamed([value])?.into(),
        })
    }),
];

/// The only item of a list, since indexing a list gives a list.
pub fn unwrapped(value: Value) -> Value {
    match &value {
        Value::List(list) if list.items().len() == 1 => list.items()[0].1.clone(),
        _ => value,
    }
}

fn scalar(args: &mut Args) -> Result<Value> {
    match unwrapped(args.get("x")?) {
        Value::Matrix(cell) if cell.shape() == Shape::SCALAR => args.scalar(cell),
        Value::Frame(cell) if cell.shape() == Shape::SCALAR => frames::only_cell(args, &cell),
        value if value.is_scalar() => Ok(value),
        value => Err(value.mismatch("a single value")),
    }
}

fn matrix(args: &mut Args) -> Result<Value> {
    let session = args.session();
    Ok(match unwrapped(args.get("x")?) {
        Value::List(list) if list.items().is_empty() => session.fill(Shape::new(0, 1), 0.0)?,
        Value::List(list) => {
            let cells = list
                .values()
                .map(|value| operand(session, value))
                .collect::<Result<Vec<_>>>()?;
            Matrix::bind(Axis::Rows, &cells)?
        }
        Value::Frame(frame) => frame.to_matrix()?,
        value @ Value::Str(_) => operand(session, &value.cast(Type::Double)?)?,
        value => operand(session, &value)?,
    }
    .into())
}

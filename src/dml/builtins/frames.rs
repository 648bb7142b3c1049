//! Making frames, and encoding them as matrices.

use std::sync::Arc;

use super::{Args, Builtin, casts, row, several};
use crate::coordinator::{self, Frame, Session, TransformSpec};
use crate::dml::error::{Error, Result};
use crate::dml::format::MISSING_TEXT;
use crate::dml::value::Value;
use crate::io::{Table, normalize};
use crate::matrix::{Axis, Column, ColumnKind, Columns, DensifyError, Shape, Text};
use crate::ops::{ComputeError, Over, Unary};

pub const TABLE: &[Builtin] = &[
    row("frame(data, rows, cols, schema?)", frame),
    row("as.frame(x, colnames?)", |args| {
        let frame = to_frame(args.session(), casts::unwrapped(args.get("x")?))?;
        Ok(args
            .optional("colnames")?
            .map_or(Ok(frame.clone()), |names| frame.with_names(names))?
            .into())
    }),
    row("colnames(x)", |args| {
        let frame: Frame = args.get("x")?;
        let names = frame.names();
        let row = made(
            args.session(),
            Shape::new(1, names.len()),
            |_, col| Some(&names[col]),
            |_| false,
        )?;
        Ok(row.with_names(names.to_vec())?.into())
    }),
    row("[X, meta] = transformencode(target, spec)", |args| {
        let (matrix, meta) = args
            .get::<Frame>("target")?
            .transform_encode(&spec(args)?)?;
        several([Value::from(matrix), meta.into()])
    }),
    row("transformapply(target, spec, meta)", |args| {
        Ok(args
            .get::<Frame>("target")?
            .transform_apply(&spec(args)?, &args.get("meta")?)?
            .into())
    }),
    row("transformdecode(target, spec, meta)", |args| {
        Ok(args
            .matrix("target")?
            .transform_decode(&spec(args)?, &args.get("meta")?)?
            .into())
    }),
];

/// SystemDS's names for the types of columns, and whether each holds numbers.
const COLUMN_TYPES: &[(&str, bool)] = &[
    ("STRING", false),
    ("CHARACTER", false),
    ("BOOLEAN", false),
    ("FP64", true),
    ("FP32", true),
    ("INT64", true),
    ("INT32", true),
    ("DOUBLE", true),
    ("INT", true),
];

fn spec(args: &mut Args) -> Result<TransformSpec> {
    Ok(args.get::<Arc<str>>("spec")?.parse()?)
}

/// A local frame of the labels that `cell` gives for each row and column.
fn made<'a>(
    session: &Session,
    shape: Shape,
    cell: impl Fn(usize, usize) -> Option<&'a String>,
    holds_numbers: impl Fn(usize) -> bool,
) -> Result<Frame> {
    let pool = session.engine().pool();
    let column = |col| -> Result<Column, DensifyError> {
        let text = Column::Text(Text::from_cells(
            (0..shape.rows).map(|row| cell(row, col)),
            pool,
        )?);
        Ok(if holds_numbers(col) {
            Column::Numbers(text.to_numbers(pool)?)
        } else {
            text
        })
    };
    let failed = |cause| match cause {
        DensifyError::Text => {
            Error::invalid("the schema asks for numbers in a column that holds text")
        }
        memory => coordinator::Error::from(ComputeError::from(memory)).into(),
    };
    let _reserved = Columns::reserve(shape.cols, pool).map_err(|memory| failed(memory.into()))?;
    let columns = (0..shape.cols)
        .map(column)
        .collect::<Result<_, _>>()
        .map_err(failed)?;
    Ok(session.frame(Table::from(
        Columns::new(shape.rows, columns).expect("each column has every row"),
    ))?)
}

/// A scalar as a cell's text. As in a file, an empty one is missing.
fn label(value: &Value) -> Result<Option<String>> {
    Ok(Some(normalize(&value.text()?)).filter(|label| !label.is_empty()))
}

/// The data is every cell row by row, or one row, or one cell, or nothing.
fn frame(args: &mut Args) -> Result<Value> {
    let shape = Shape::new(args.get("rows")?, args.get("cols")?);
    let labels = args
        .get::<Vec<Value>>("data")?
        .iter()
        .map(label)
        .collect::<Result<Vec<_>>>()?;
    if ![0, 1, shape.cols, shape.cells()].contains(&labels.len()) {
        return Err(Error::invalid(format!(
            "{} values fill neither a {shape} frame nor one row of it",
            labels.len()
        )));
    }
    let holds_numbers = |name: &String| {
        let known = COLUMN_TYPES
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        let unknown = || {
            Error::undefined(
                "the column type",
                name,
                COLUMN_TYPES.iter().map(|(known, _)| *known),
            )
        };
        known
            .map(|&(_, holds_numbers)| holds_numbers)
            .ok_or_else(unknown)
    };
    let schema = args
        .or("schema", vec!["STRING".to_owned()])?
        .iter()
        .map(holds_numbers)
        .collect::<Result<Vec<_>>>()?;
    if ![1, shape.cols].contains(&schema.len()) {
        return Err(Error::invalid(format!(
            "the schema has {} types for {} columns",
            schema.len(),
            shape.cols
        )));
    }
    let cell = |row: usize, col: usize| {
        labels[(row * shape.cols + col).checked_rem(labels.len())?].as_ref()
    };
    Ok(made(args.session(), shape, cell, |col| {
        schema[col % schema.len()]
    })?
    .into())
}

/// A matrix keeps its shape, a scalar becomes one cell, and a list of scalars one column.
pub fn to_frame(session: &Session, value: Value) -> Result<Frame> {
    let values = match value {
        Value::Frame(frame) => return Ok(frame),
        Value::Matrix(matrix) => return Ok(matrix.to_frame()?),
        Value::List(list) => list
            .values()
            .cloned()
            .map(Value::settled)
            .collect::<Result<_>>()?,
        scalar => vec![scalar.settled()?],
    };
    let labels = values.iter().map(label).collect::<Result<Vec<_>>>()?;
    let are_numbers = values
        .iter()
        .all(|value| matches!(value, Value::Int(_) | Value::Double(_)));
    made(
        session,
        Shape::new(labels.len(), 1),
        |row, _| labels[row].as_ref(),
        |_| are_numbers,
    )
}

/// The number or the string in a 1 x 1 frame.
pub fn only_cell(args: &Args, frame: &Frame) -> Result<Value> {
    if !matches!(frame.kinds(), [ColumnKind::Text | ColumnKind::Dates]) {
        return args.scalar(frame.to_matrix()?);
    }
    let cell = frame.columns_here()?.columns()[0]
        .label(0)
        .map(String::from);
    Ok(cell.as_deref().unwrap_or(MISSING_TEXT).into())
}

/// `removeEmpty` for a frame, where empty means missing.
pub fn remove_empty(args: &mut Args, frame: &Frame, axis: Axis) -> Result<Value> {
    let across = if axis == Axis::Rows {
        Over::Cols
    } else {
        Over::Rows
    };
    let select = match args.optional("select")? {
        Some(select) => select,
        None => frame.missing()?.unary(Unary::Not)?.sum(across)?,
    };
    if axis == Axis::Rows {
        return Ok(frame.filter(&select)?.into());
    }
    let cols = frame.shape().cols;
    if select.shape().cells() != cols {
        return Err(Error::shapes(
            "removeEmpty",
            &format!("a selector with {cols} entries"),
            &[select.shape()],
        ));
    }
    let kept = select.to_dense()?.to_vec();
    Ok(frame
        .select(&Vec::from_iter((0..cols).filter(|&col| kept[col] != 0.0)))?
        .into())
}

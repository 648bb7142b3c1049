//! Printing, stopping and the clock.

use super::args::if_known;
use super::{Args, Builtin, NOTHING, row};
use crate::dml::error::{ErrorKind, Result};
use crate::dml::explain;
use crate::dml::format::{self, MAX_WIDTH, TextFormat};
use crate::dml::value::Value;

pub const TABLE: &[Builtin] = &[
    row("[] = print(...)", print),
    row(
        "toString(target, rows?, cols?, decimal?, sep?, linesep?, sparse?)",
        to_string,
    ),
    row("[] = stop(message)", |args| {
        Err(ErrorKind::Stopped(args.get::<Value>("message")?.text()?.to_string()).into())
    }),
    row("[] = assert(condition)", |args| {
        match args.get("condition")? {
            true => Ok(NOTHING),
            false => Err(ErrorKind::Stopped("assertion failed".to_owned()).into()),
        }
    }),
    row("time()", time),
];

fn print(args: &mut Args) -> Result<Value> {
    let (first, rest) = args.all()?;
    let line = if rest.is_empty() {
        show(args, &first, &TextFormat::default())?
    } else {
        let values = rest
            .into_iter()
            .map(Value::settled)
            .collect::<Result<Vec<_>>>()?;
        format::printf(&first.text()?, &values)?
    };
    args.interpreter
        .output
        .write_all((line + "\n").as_bytes())?;
    Ok(NOTHING)
}

fn to_string(args: &mut Args) -> Result<Value> {
    let usual = TextFormat::default();
    let limit = |asked: i64| usize::try_from(asked).ok();
    let layout = TextFormat {
        rows: limit(args.or("rows", usual.rows as i64)?).unwrap_or(usize::MAX),
        cols: limit(args.or("cols", usual.cols as i64)?).unwrap_or(usize::MAX),
        decimals: args.optional("decimal")?.map_or(usual.decimals, limit),
        separator: args.or("sep", usual.separator)?,
        line_end: args.or("linesep", usual.line_end)?,
        sparse: args.or("sparse", usual.sparse)?,
    };
    if layout.decimals > Some(MAX_WIDTH) {
        return Err(ErrorKind::Limit {
            what: "decimal places",
            most: MAX_WIDTH,
        }
        .into());
    }
    let value = args.get("target")?;
    let text = show(args, &value, &layout)?.into();
    Ok(if args.is_planned() && !value.is_scalar() {
        explain::unforeseen(text)
    } else {
        text
    })
}

fn show(args: &Args, value: &Value, layout: &TextFormat) -> Result<String> {
    match value {
        Value::Matrix(matrix) => {
            let cells = args.collect(&matrix.slice(layout.corner(matrix.shape()))?)?;
            Ok(cells.map(|cells| layout.matrix(&cells)).unwrap_or_default())
        }
        Value::Frame(frame) => {
            let corner = frame.slice(layout.corner(frame.shape()))?;
            let cells = if_known(corner.columns_here())?;
            Ok(cells
                .map(|cells| layout.frame(frame.shape(), corner.names(), &cells))
                .unwrap_or_default())
        }
        Value::List(list) => {
            let item = |item: &Value| {
                let heading = if matches!(item, Value::Matrix(_)) {
                    "\nMatrix:\n"
                } else {
                    ""
                };
                Ok(heading.to_owned() + &show(args, item, layout)?)
            };
            Ok(format!(
                "List containing:\n[{}]",
                list.values()
                    .map(item)
                    .collect::<Result<Vec<_>>>()?
                    .join(", ")
            ))
        }
        _ => Ok(value.text()?.to_string()),
    }
}

/// Nanoseconds since the run began.
fn time(args: &mut Args) -> Result<Value> {
    if args.is_planned() {
        return Ok(explain::unforeseen(Value::Int(1)));
    }
    args.interpreter.barrier()?;
    Ok(Value::Int(
        args.interpreter.started.elapsed().as_nanos() as i64
    ))
}

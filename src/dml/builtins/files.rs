//! Opening the sites' datasets, and reading and writing the analyst's own files.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::args::if_known;
use super::{Args, Builtin, NOTHING, row};
use crate::coordinator::{self, Matrix};
use crate::dml::error::{Error, Result};
use crate::dml::explain;
use crate::dml::program::read_text;
use crate::dml::syntax::ast::Type;
use crate::dml::value::Value;
use crate::io::{self as formats, Format, METADATA_SUFFIX, ReadOptions, WriteOptions};
use crate::matrix::Rect;
use crate::ops::Number;

pub const TABLE: &[Builtin] = &[
    row(
        "federated(addresses, ranges?, type?, local_matrix?, format?, header?, sep?, decimal?, naStrings?, skip?, \
         keepEmptyRows?, fill?, default?, rows?, cols?, indSep?, textColumns?, numberColumns?, \
         lowercaseColumns?, allowMixed?, usedColumns?, dateFormat?)",
        federated,
    ),
    row(
        "read(path, format?, data_type?, value_type?, header?, sep?, decimal?, naStrings?, skip?, keepEmptyRows?, \
         fill?, default?, rows?, cols?, nnz?, schema?, description?, indSep?, textColumns?, \
         numberColumns?, lowercaseColumns?, allowMixed?, dateFormat?)",
        read,
    ),
    row(
        "[] = write(x, path, format?, header?, sep?, sparse?, description?)",
        write,
    ),
];

const KINDS: &[(&str, Type)] = &[
    ("matrix", Type::Matrix),
    ("frame", Type::Frame),
    ("scalar", Type::Any),
];
const SCALARS: &[(&str, Type)] = &[
    ("double", Type::Double),
    ("int", Type::Int),
    ("boolean", Type::Bool),
    ("string", Type::Str),
];

/// What a `.mtd` file says of a scalar, which only the language reads and writes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Description {
    data_type: String,
    value_type: String,
    format: String,
}

fn data_error(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    coordinator::Error::new(coordinator::ErrorKind::Data, cause).into()
}

/// SystemDS's binary format is tied to Hadoop. A script that asks for it gets `.npy`, which names
/// itself when read.
fn format_named(name: Option<&str>) -> Result<Option<Format>> {
    name.map(|name| {
        if name == "binary" {
            Ok(Format::Npy)
        } else {
            name.parse().map_err(data_error)
        }
    })
    .transpose()
}

fn read_options(args: &mut Args, format: Option<&str>) -> Result<ReadOptions> {
    let mut size = |name| {
        Ok::<_, Error>(
            args.optional::<i64>(name)?
                .and_then(|size| size.try_into().ok()),
        )
    };
    let (rows, cols) = (size("rows")?, size("cols")?);
    let default: Option<f64> = args.optional("default")?;
    let mut options = ReadOptions {
        format: format_named(format)?,
        header: args.optional("header")?,
        index_separator: args.optional("indSep")?,
        text_columns: args.or("textColumns", Vec::new())?,
        number_columns: args.or("numberColumns", Vec::new())?,
        lowercase_columns: args.or("lowercaseColumns", Vec::new())?,
        allow_mixed: args.or("allowMixed", false)?,
        decimal: args.optional("decimal")?,
        date_format: args.optional("dateFormat")?,
        missing: args.optional("naStrings")?,
        fill: args
            .or("fill", default.is_some())?
            .then_some(Number(default.unwrap_or(0.0))),
        skip: args.optional("skip")?,
        keep_empty_rows: args.optional("keepEmptyRows")?,
        rows,
        cols,
        ..ReadOptions::default()
    };
    args.optional::<String>("sep")?
        .inspect(|separator| options.set_separator(separator));
    Ok(options)
}

fn rectangles(corners: Vec<Vec<usize>>) -> Result<Vec<Rect>> {
    let rect = |pair: &[Vec<usize>]| {
        match pair {
        [begin, end] if begin.len() == 2 && end.len() == 2 => Ok(Rect::new(begin[0]..end[0], begin[1]..end[1])),
        _ => Err(Error::invalid("`ranges` needs two corners for each address")
            .help("write `list(list(0, 0), list(rows, cols), ...)`, counting from 0 and excluding the end")),
    }
    };
    corners.chunks(2).map(rect).collect()
}

fn federated(args: &mut Args) -> Result<Value> {
    let addresses: Vec<String> = args.get("addresses")?;
    let ranges = args.optional("ranges")?.map(rectangles).transpose()?;
    if let Some(local) = args.optional::<Matrix>("local_matrix")? {
        let ranges = ranges.ok_or_else(|| {
            Error::invalid("`local_matrix` needs `ranges`, to say which site gets what")
        })?;
        let sites: Vec<&str> = addresses
            .iter()
            .map(|address| address.split('/').next().unwrap_or(address))
            .collect();
        return Ok(local.distribute(&sites, &ranges)?.into());
    }
    let (kind, format) = (
        args.choice("type", &KINDS[..2])?,
        args.optional::<Arc<str>>("format")?,
    );
    let used_columns = args.optional("usedColumns")?;
    let options = ReadOptions {
        used_columns,
        ..read_options(args, format.as_deref())?
    };
    let session = args.session();
    Ok(match kind {
        Type::Frame => session
            .federated_frame_with(&addresses, ranges.as_deref(), &options)?
            .into(),
        _ => session
            .federated_with(&addresses, ranges.as_deref(), &options)?
            .into(),
    })
}

fn read(args: &mut Args) -> Result<Value> {
    let path: String = args.get("path")?;
    if let Some(written) = args
        .interpreter
        .planner
        .as_ref()
        .and_then(|planner| planner.written.get(&path))
    {
        return Ok(written.clone());
    }
    // A description that is missing is not needed, and the reader of tables reports one that is
    // damaged.
    let description = read_text((path.clone() + METADATA_SUFFIX).as_ref()).unwrap_or_default();
    let described: Description = formats::from_lax_json(&description).unwrap_or_default();
    let usual = if formats::describes_frame(&path) {
        "frame"
    } else {
        &described.data_type
    };
    let (kind, format) = (
        args.choice_or("data_type", KINDS, usual)?,
        args.optional::<String>("format")?,
    );
    let (options, session) = (read_options(args, format.as_deref())?, args.session());
    match kind {
        Type::Matrix => Ok(session.read(&path, &options)?.into()),
        Type::Frame => Ok(session.read_frame(&path, &options)?.into()),
        _ => {
            let text = read_text(path.as_ref())?;
            let text = text
                .trim_start_matches('\u{feff}')
                .trim_end_matches(['\r', '\n']);
            let text = Value::from(if described.format == "csv" {
                formats::from_cell(text)
            } else {
                text.to_owned()
            });
            text.cast(args.choice_or("value_type", SCALARS, &described.value_type)?)
        }
    }
}

fn write(args: &mut Args) -> Result<Value> {
    let (value, path): (Value, String) = (args.get("x")?, args.get("path")?);
    let format = format_named(args.optional::<String>("format")?.as_deref())?;
    let stays = format == Some(Format::Federated);
    let options = WriteOptions {
        format,
        header: args.optional("header")?,
        separator: args.optional("sep")?,
    };
    match &value {
        Value::Matrix(matrix) => {
            let binary = Format::of_path(&path)
                .filter(|format| matches!(format, Format::Npy | Format::Parquet));
            if_known(matrix.write(
                &path,
                &WriteOptions {
                    format: format.or(binary).or(Some(Format::Text)),
                    ..options
                },
            ))?
        }
        Value::Frame(frame) => {
            // SystemDS writes no header unless asked, but names that somebody chose must not be
            // lost.
            let header = options.header.or(Some(frame.is_named()));
            if_known(frame.write(&path, &WriteOptions { header, ..options }))?
        }
        scalar => {
            let is_delimited = matches!(
                format.or(Format::of_path(&path)),
                Some(Format::Csv | Format::Tsv)
            );
            Some(write_scalar(
                args,
                &path,
                scalar.clone().settled()?,
                is_delimited,
            )?)
        }
    };
    if args.is_planned() {
        let read_back = match value {
            Value::Matrix(matrix) if !stays => {
                args.session().fill(matrix.shape(), 1.0)?.forgotten().into()
            }
            Value::Frame(frame) if !stays => frame.as_read_back()?.into(),
            scalar if scalar.is_scalar() => explain::unforeseen(scalar),
            federated => federated,
        };
        args.interpreter.planner().written.insert(path, read_back);
    }
    Ok(NOTHING)
}

/// Writes the scalar to `path`, and its type to a `.mtd` file.
fn write_scalar(args: &Args, path: &str, scalar: Value, is_delimited: bool) -> Result<()> {
    let value_type = match scalar {
        Value::Bool(_) => "boolean",
        Value::Int(_) => "int",
        Value::Double(_) => "double",
        _ => "string",
    };
    let text = scalar.text()?;
    if args.is_planned() {
        return Ok(());
    }
    let [data_type, value_type, format] = [
        "scalar",
        value_type,
        if is_delimited { "csv" } else { "text" },
    ]
    .map(str::to_owned);
    let described = Description {
        data_type,
        value_type,
        format,
    };
    // A spreadsheet that opens the file must not run the text.
    let text = if is_delimited && described.value_type == "string" {
        formats::as_cell(&text)
    } else {
        text.to_string()
    };
    formats::write_atomically(path, |out| writeln!(out, "{text}"))
        .and_then(|()| {
            if formats::is_stream(path.as_ref()) {
                return Ok(());
            }
            formats::write_json((path.to_owned() + METADATA_SUFFIX).as_ref(), &described)
        })
        .map_err(|cause| data_error(format!("cannot write {path}: {cause}")))
}

//! Opening the sites' datasets, and reading and writing the analyst's own files.

use std::fs::File;
use std::io::{self, BufReader};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Args, Builtin, NOTHING, row};
use crate::coordinator::{self, Matrix};
use crate::dml::error::{Error, ErrorKind, Result};
use crate::dml::explain;
use crate::dml::syntax::ast::Type;
use crate::dml::value::Value;
use crate::io::{self as formats, Format, METADATA_SUFFIX, ReadOptions, Table, WriteOptions};
use crate::matrix::Rect;
use crate::ops::Number;

pub const TABLE: &[Builtin] = &[
    row(
        "federated(addresses, ranges?, type?, local_matrix?, format?, header?, sep?, decimal?, naStrings?, skip?, \
         keepEmptyRows?, fill?, default?, rows?, cols?)",
        federated,
    ),
    row(
        "read(path, format?, data_type?, value_type?, header?, sep?, decimal?, naStrings?, skip?, keepEmptyRows?, \
         fill?, default?, rows?, cols?, nnz?, schema?, description?)",
        read,
    ),
    row("[] = write(x, path, format?, header?, sep?, sparse?, description?)", write),
];

const FEDERATED: &str = "federated";
const KINDS: &[(&str, Type)] = &[("matrix", Type::Matrix), ("frame", Type::Frame), ("scalar", Type::Any)];
const SCALARS: &[(&str, Type)] =
    &[("double", Type::Double), ("int", Type::Int), ("boolean", Type::Bool), ("string", Type::Str)];

/// What a `.mtd` file says of the contents that are the language's own: scalars and federated matrices.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Description {
    data_type: String,
    value_type: String,
    format: String,
}

/// One entry of a file in `federated` format, as SystemDS lays it out.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedPart {
    data_type: String,
    address: String,
    filepath: String,
    begin: [usize; 2],
    end: [usize; 2],
}

fn data_error(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    coordinator::Error::new(coordinator::ErrorKind::Data, cause).into()
}

/// SystemDS's binary format is tied to Hadoop. A script that asks for it gets `.npy`, which names itself when read.
fn format_named(name: Option<&str>) -> Result<Option<Format>> {
    name.map(|name| if name == "binary" { Ok(Format::Npy) } else { name.parse().map_err(data_error) }).transpose()
}

fn read_options(args: &mut Args, format: Option<&str>) -> Result<ReadOptions> {
    let mut size = |name| Ok::<_, Error>(args.optional::<i64>(name)?.and_then(|size| size.try_into().ok()));
    let (rows, cols) = (size("rows")?, size("cols")?);
    let default: Option<f64> = args.optional("default")?;
    Ok(ReadOptions {
        format: format_named(format)?,
        frame: false,
        header: args.optional("header")?,
        separator: args.optional("sep")?,
        decimal: args.optional("decimal")?,
        missing: args.optional("naStrings")?,
        fill: args.or("fill", default.is_some())?.then_some(Number(default.unwrap_or(0.0))),
        skip: args.optional("skip")?,
        keep_empty_rows: args.optional("keepEmptyRows")?,
        rows,
        cols,
    })
}

fn rectangles(corners: Vec<Vec<usize>>) -> Result<Vec<Rect>> {
    let rect = |pair: &[Vec<usize>]| match pair {
        [begin, end] if begin.len() == 2 && end.len() == 2 => Ok(Rect::new(begin[0]..end[0], begin[1]..end[1])),
        _ => Err(Error::invalid("`ranges` needs two corners for each address")
            .help("write `list(list(0, 0), list(rows, cols), ...)`, counting from 0 and excluding the end")),
    };
    corners.chunks(2).map(rect).collect()
}

fn federated(args: &mut Args) -> Result<Value> {
    let addresses: Vec<String> = args.get("addresses")?;
    let ranges = args.optional("ranges")?.map(rectangles).transpose()?;
    if let Some(local) = args.optional::<Matrix>("local_matrix")? {
        let ranges =
            ranges.ok_or_else(|| Error::invalid("`local_matrix` needs `ranges`, to say which site gets what"))?;
        let sites: Vec<&str> = addresses.iter().map(|address| address.split('/').next().unwrap_or(address)).collect();
        return Ok(local.distribute(&sites, &ranges)?.into());
    }
    let (kind, format) = (args.choice("type", &KINDS[..2])?, args.optional::<Arc<str>>("format")?);
    let options = read_options(args, format.as_deref())?;
    open(args, kind, &addresses, ranges.as_deref(), &options)
}

fn open(
    args: &Args,
    _kind: Type,
    addresses: &[String],
    ranges: Option<&[Rect]>,
    options: &ReadOptions,
) -> Result<Value> {
    Ok(args.session().federated_with(addresses, ranges, options)?.into())
}

fn read_json<T: DeserializeOwned>(path: &str) -> Result<T> {
    let parsed = File::open(path).and_then(|file| Ok(serde_json::from_reader(BufReader::new(file))?));
    parsed.map_err(|cause| ErrorKind::Read { path: path.into(), cause }.into())
}

fn read(args: &mut Args) -> Result<Value> {
    let path: String = args.get("path")?;
    if let Some(written) = args.interpreter.planner.as_ref().and_then(|planner| planner.written.get(&path)) {
        return Ok(written.clone());
    }
    // A description that is missing is not needed, and the reader of tables reports one that is damaged.
    let described: Description = read_json(&(path.clone() + METADATA_SUFFIX)).unwrap_or_default();
    let kind = args.choice_or("data_type", KINDS, &described.data_type)?;
    let format: Option<String> = args.optional("format")?;
    if kind == Type::Any {
        let text = Value::from(crate::dml::program::read_text(path.as_ref())?.trim_end_matches(['\r', '\n']));
        return text.cast(args.choice_or("value_type", SCALARS, &described.value_type)?);
    }
    if format.as_ref().unwrap_or(&described.format) == FEDERATED {
        let parts: Vec<SavedPart> = read_json(&path)?;
        let addresses: Vec<String> = parts.iter().map(|part| format!("{}/{}", part.address, part.filepath)).collect();
        let ranges = rectangles(parts.iter().flat_map(|part| [part.begin.to_vec(), part.end.to_vec()]).collect())?;
        let is_frame = parts.iter().any(|part| part.data_type.eq_ignore_ascii_case("frame"));
        return open(
            args,
            if is_frame { Type::Frame } else { kind },
            &addresses,
            Some(&ranges),
            &ReadOptions::default(),
        );
    }
    let options = ReadOptions { frame: kind == Type::Frame, ..read_options(args, format.as_deref())? };
    let table = formats::read(&path, &options, args.session().engine().pool());
    // The analyst's own file may be quoted to the analyst.
    let table = table.map_err(|error| data_error(error.with_content().to_string()))?;
    Ok(args.session().block(table.block).into())
}

fn write(args: &mut Args) -> Result<Value> {
    let (value, path): (Value, String) = (args.get("x")?, args.get("path")?);
    let format: Option<String> = args.optional("format")?;
    let read_back = match value {
        Value::Matrix(matrix) if format.as_deref() == Some(FEDERATED) => {
            write_description(args, &matrix, &path)?;
            matrix.into()
        }
        Value::Matrix(matrix) => {
            let binary = Format::of_path(&path).filter(|format| matches!(format, Format::Npy | Format::Parquet));
            let format = format_named(format.as_deref())?.or(binary).or(Some(Format::Text));
            let options = WriteOptions { format, header: args.optional("header")?, separator: args.optional("sep")? };
            let collected = super::args::if_known(matrix.collect())?;
            if let Some(block) = collected.filter(|_| !args.is_planned()) {
                formats::write(&path, &Table::from(block), &options, args.session().engine().pool())
                    .map_err(data_error)?;
            }
            if args.is_planned() { args.session().fill(matrix.shape(), 1.0)? } else { matrix }.into()
        }
        scalar => {
            let scalar = scalar.settled()?;
            let value_type = match scalar {
                Value::Bool(_) => "boolean",
                Value::Int(_) => "int",
                Value::Double(_) => "double",
                _ => "string",
            };
            write_text(args, &path, &scalar.text()?, ["scalar", value_type, "text"])?;
            explain::unforeseen(scalar)
        }
    };
    if let Some(planner) = &mut args.interpreter.planner {
        planner.written.insert(path, explain::forgotten(read_back));
    }
    Ok(NOTHING)
}

/// Saves each part at its site, under the last component of `path`, and writes to `path` where they are.
fn write_description(args: &Args, matrix: &Matrix, path: &str) -> Result<()> {
    let name = std::path::Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path);
    let part = |(address, rect): (String, Rect)| {
        let (site, filepath) = address.split_once('/').unwrap_or((&address, name));
        let (begin, end) = ([rect.rows.start, rect.cols.start], [rect.rows.end, rect.cols.end]);
        SavedPart {
            data_type: "MATRIX".to_owned(),
            address: site.to_owned(),
            filepath: filepath.to_owned(),
            begin,
            end,
        }
    };
    let parts: Vec<SavedPart> = matrix.save_at_sites(name, None)?.into_iter().map(part).collect();
    write_text(
        args,
        path,
        &serde_json::to_string_pretty(&parts).map_err(io::Error::from)?,
        ["matrix", "double", FEDERATED],
    )
}

/// Writes `text` to `path`, and the data type, value type and format to its `.mtd` file.
fn write_text(args: &Args, path: &str, text: &str, described: [&str; 3]) -> Result<()> {
    if args.is_planned() {
        return Ok(());
    }
    let [data_type, value_type, format] = described.map(str::to_owned);
    let description =
        serde_json::to_string_pretty(&Description { data_type, value_type, format }).map_err(io::Error::from)?;
    [(path.to_owned(), text), (path.to_owned() + METADATA_SUFFIX, &description)].into_iter().try_for_each(
        |(path, text)| {
            let written = formats::write_atomically(&path, |out| writeln!(out, "{text}"));
            written.map_err(|cause| data_error(format!("cannot write {path}: {cause}")))
        },
    )
}

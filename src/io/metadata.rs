//! SystemDS's `.mtd` files: a JSON description beside a data file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::columns::positions;
use super::{Format, Problem, ReadOptions, from_lax_json, normalize};
use crate::matrix::Shape;
use crate::ops::Number;

/// What is added to a file's name to give its description's.
pub(crate) const SUFFIX: &str = ".mtd";
const LONGEST: u64 = 1 << 24;

pub(super) fn path_of(data: &Path) -> PathBuf {
    let mut path = data.as_os_str().to_owned();
    path.push(SUFFIX);
    path.into()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    #[serde(rename = "data_type")]
    data_type: Option<String>,
    format: Option<String>,
    rows: Option<i64>,
    cols: Option<i64>,
    header: Option<bool>,
    #[serde(rename = "value_type")]
    value_type: Option<String>,
    sep: Option<String>,
    ind_sep: Option<String>,
    #[serde(default)]
    text_columns: Vec<String>,
    #[serde(default)]
    number_columns: Vec<String>,
    #[serde(default)]
    lowercase_columns: Vec<String>,
    allow_mixed: Option<bool>,
    decimal: Option<char>,
    na_strings: Option<Vec<String>>,
    fill: Option<bool>,
    default: Option<f64>,
    skip: Option<usize>,
    keep_empty_rows: Option<bool>,
    date_format: Option<String>,
    #[serde(default)]
    levels: BTreeMap<String, Vec<serde_json::Value>>,
}

fn parse(file: File) -> Result<Found, Problem> {
    let mut text = String::new();
    file.take(LONGEST).read_to_string(&mut text)?;
    from_lax_json(&text).map_err(|error| Problem::Metadata(error.to_string()))
}

/// The categories that a description lists for the columns of a table with these `names`.
pub(crate) fn listed_levels(
    file: File,
    names: Option<&[String]>,
    cols: usize,
) -> Result<Vec<(usize, Vec<String>)>, Problem> {
    let label =
        |level: &serde_json::Value| level.as_str().map_or_else(|| level.to_string(), normalize);
    let listed = |(name, levels): (String, Vec<_>)| {
        Some((
            *positions(&name, names, cols).first()?,
            levels.iter().map(label).collect(),
        ))
    };
    Ok(parse(file)?.levels.into_iter().filter_map(listed).collect())
}

/// The settings in a description.
pub(super) fn read(file: File) -> Result<ReadOptions, Problem> {
    let found = parse(file)?;
    // SystemDS writes -1 for a size that it does not know.
    let known = |size: Option<i64>| size.and_then(|size| usize::try_from(size).ok());
    let mut options = ReadOptions {
        format: found.format.as_deref().map(str::parse).transpose()?,
        frame: found
            .data_type
            .is_some_and(|kind| kind.eq_ignore_ascii_case("frame")),
        // A full description, as SystemDS needs it, mentions a header only if there is one.
        header: found
            .header
            .or((found.format.is_some() && found.rows.is_some()).then_some(false)),
        index_separator: found.ind_sep,
        text_columns: found.text_columns,
        number_columns: found.number_columns,
        lowercase_columns: found.lowercase_columns,
        // A program that writes a frame says that it holds strings, and means every cell of it.
        allow_mixed: found.allow_mixed.unwrap_or(
            found
                .value_type
                .is_some_and(|kind| kind.eq_ignore_ascii_case("string")),
        ),
        decimal: found.decimal,
        date_format: found.date_format,
        missing: found.na_strings,
        fill: found
            .fill
            .unwrap_or(found.default.is_some())
            .then_some(Number(found.default.unwrap_or(0.0))),
        skip: found.skip,
        keep_empty_rows: found.keep_empty_rows,
        rows: known(found.rows),
        cols: known(found.cols),
        ..ReadOptions::default()
    };
    found
        .sep
        .inspect(|separator| options.set_separator(separator));
    Ok(options)
}

/// What is written beside a text file.
#[derive(Serialize)]
pub(super) struct Description {
    data_type: &'static str,
    value_type: &'static str,
    rows: usize,
    cols: usize,
    format: String,
    #[serde(flatten)]
    delimited: Option<Delimited>,
}

#[derive(Serialize)]
struct Delimited {
    header: bool,
    sep: char,
    decimal: char,
}

impl Description {
    pub fn new(shape: Shape, frame: bool, format: Format) -> Self {
        let (data_type, value_type) = if frame {
            ("frame", "string")
        } else {
            ("matrix", "double")
        };
        Self {
            data_type,
            value_type,
            rows: shape.rows,
            cols: shape.cols,
            format: format.to_string(),
            delimited: None,
        }
    }

    pub fn delimited(shape: Shape, frame: bool, header: bool, sep: char) -> Self {
        Self {
            delimited: Some(Delimited {
                header,
                sep,
                decimal: '.',
            }),
            ..Self::new(shape, frame, Format::Csv)
        }
    }
}

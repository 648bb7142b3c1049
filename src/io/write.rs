//! Writes a table in the format that its path or the settings ask for.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;

use super::atomic::{is_stream, write_atomically};
use super::metadata::{self, Description};
use super::{Format, Table, WriteError, WriteOptions, csv, npy, parquet, triples};
use crate::matrix::{Block, Pool};

/// Writes `table` to `path`, in place of any file there. Text formats get a `PATH.mtd` file too, as
/// SystemDS needs.
pub fn write(
    path: impl AsRef<Path>,
    table: &Table,
    options: &WriteOptions,
    pool: &Pool,
) -> Result<(), WriteError> {
    let path = path.as_ref();
    let format = options
        .format
        .or_else(|| Format::of_path(path))
        .unwrap_or(Format::Csv);
    let options = WriteOptions {
        format: Some(format),
        ..options.clone()
    };
    write_atomically(path, |out| write_to(out, table, &options, pool))?;
    let ((header, separator), shape) = (delimiting(table, &options), table.block.shape());
    let description = match format {
        Format::Npy | Format::Parquet => return Ok(()),
        _ if is_stream(path) => return Ok(()),
        Format::Csv | Format::Tsv => Description::delimited(
            shape,
            matches!(table.block, Block::Frame(_)),
            header,
            separator,
        ),
        _ => Description::new(shape, false, format),
    };
    Ok(write_json(&metadata::path_of(path), &description)?)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write_atomically(path, |out| {
        writeln!(out, "{}", serde_json::to_string_pretty(value)?)
    })
}

/// Writes the file's bytes to `out`.
pub(crate) fn write_to(
    out: &mut (dyn Write + Send),
    table: &Table,
    options: &WriteOptions,
    pool: &Pool,
) -> Result<(), WriteError> {
    if table
        .names
        .as_ref()
        .is_some_and(|names| names.len() != table.block.shape().cols)
    {
        return Err(WriteError::Setting(
            "there must be one name for each column",
        ));
    }
    let (header, separator) = delimiting(table, options);
    match options.format.unwrap_or(Format::Csv) {
        Format::Csv | Format::Tsv => csv::write(out, table, header, separator),
        Format::Npy => Ok(npy::write(out, &table.block.to_dense(pool)?)?),
        Format::Parquet => parquet::write(out, table, pool),
        format @ (Format::MatrixMarket | Format::Text) => {
            triples::write(out, &table.block, format, pool)
        }
        format @ Format::Libsvm => Err(WriteError::ReadOnly(format)),
        Format::Federated => Err(WriteError::Setting(
            "only a federated matrix or frame can be saved at its sites",
        )),
    }
}

/// Whether delimited text has a header, and its separator.
fn delimiting(table: &Table, options: &WriteOptions) -> (bool, char) {
    let usual = if options.format == Some(Format::Tsv) {
        '\t'
    } else {
        ','
    };
    (
        options.header.unwrap_or(table.names.is_some()),
        options.separator.unwrap_or(usual),
    )
}

/// Writes the text that `render` makes of each run of rows, rendering several runs at once.
pub(super) fn write_rows(
    out: &mut dyn Write,
    rows: usize,
    cells_a_row: usize,
    render: impl Fn(Range<usize>, &mut Vec<u8>) -> io::Result<()> + Sync,
) -> io::Result<()> {
    const CELLS_A_RUN: usize = 1 << 15;
    let step = CELLS_A_RUN.div_ceil(cells_a_row.max(1));
    let mut texts = vec![Vec::new(); 4 * rayon::current_num_threads()];
    for first in (0..rows).step_by(step * texts.len()) {
        texts
            .par_iter_mut()
            .enumerate()
            .try_for_each(|(run, text)| {
                text.clear();
                render(
                    rows.min(first + run * step)..rows.min(first + (run + 1) * step),
                    text,
                )
            })?;
        texts.iter().try_for_each(|text| out.write_all(text))?;
    }
    Ok(())
}

/// Appends the shortest digits that read back as `value`, with infinities spelt as Java, R and
/// Python all accept.
pub(super) fn push_number(text: &mut Vec<u8>, value: f64) {
    match value {
        f64::INFINITY => text.extend_from_slice(b"Infinity"),
        f64::NEG_INFINITY => text.extend_from_slice(b"-Infinity"),
        _ if value.is_nan() => text.extend_from_slice(b"NaN"),
        _ => {
            serde_json::to_writer(&mut *text, &value).expect("a vector takes any bytes");
            text.truncate(text.len() - if text.ends_with(b".0") { 2 } else { 0 });
        }
    }
}

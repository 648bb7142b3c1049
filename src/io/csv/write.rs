//! Writes delimited text that reads back to the same values.

use std::io::{self, Write};
use std::ops::Range;

use csv::{Terminator, WriterBuilder};

use super::cell::guard;
use super::layout::{BAD_SEPARATOR, separator_byte};
use crate::io::write::{push_number, write_rows};
use crate::io::{Table, WriteError};
use crate::matrix::{Block, Column, Columns};

pub(in crate::io) fn write(
    out: &mut dyn Write,
    table: &Table,
    header: bool,
    separator: char,
) -> Result<(), WriteError> {
    let separator = separator_byte(separator).map_err(|_| WriteError::Setting(BAD_SEPARATOR))?;
    let shape = table.block.shape();
    let mut dialect = WriterBuilder::new();
    dialect
        .delimiter(separator)
        .terminator(Terminator::Any(b'\n'));
    if header {
        let mut names = dialect.from_writer(&mut *out);
        names
            .write_record((0..shape.cols).map(|col| guard(&table.name(col)).into_owned()))
            .map_err(io::Error::from)?;
        names.flush()?;
    }
    let push_row = |text: &mut Vec<u8>, values: &[f64]| {
        for (col, &value) in values.iter().enumerate() {
            push_number(text, value);
            text.push(if col + 1 == values.len() {
                b'\n'
            } else {
                separator
            });
        }
    };
    Ok(write_rows(out, shape.rows, shape.cols, |rows, text| {
        match &table.block {
            Block::Dense(dense) => dense
                .view()
                .slice_rows(rows)
                .rows()
                .for_each(|row| push_row(text, row)),
            Block::Sparse(sparse) => rows.for_each(|row| {
                let mut values = vec![0.0; shape.cols];
                sparse
                    .entries(row)
                    .for_each(|(col, value)| values[col] = value);
                push_row(text, &values);
            }),
            Block::Frame(frame) => push_records(text, frame, rows, &dialect)?,
        }
        Ok(())
    })?)
}

fn push_records(
    text: &mut Vec<u8>,
    frame: &Columns,
    rows: Range<usize>,
    dialect: &WriterBuilder,
) -> io::Result<()> {
    let (mut out, mut cell) = (dialect.from_writer(text), Vec::new());
    for row in rows {
        for column in frame.columns() {
            cell.clear();
            match column {
                // Not an empty cell, since a row of those is taken for a gap.
                _ if column.is_missing(row) => cell.extend_from_slice(b"NA"),
                Column::Numbers(numbers) => push_number(&mut cell, numbers.view().at(row, 0)),
                Column::Text(labels) => {
                    cell.extend_from_slice(guard(labels.get(row).unwrap_or_default()).as_bytes())
                }
            }
            out.write_field(&cell)?;
        }
        out.write_record(None::<&[u8]>)?;
    }
    out.flush()
}

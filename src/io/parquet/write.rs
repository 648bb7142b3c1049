//! Writes a table as a Parquet file.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use crate::io::{Table, WriteError};
use crate::matrix::{Column, Columns, Pool};

const ROWS_A_GROUP: usize = 1 << 20;

pub fn write(out: &mut (dyn Write + Send), table: &Table, pool: &Pool) -> Result<(), WriteError> {
    let frame = table.block.to_columns(pool)?;
    Ok(write_frame(out, table, &frame).map_err(io::Error::other)?)
}

fn write_frame(
    out: &mut (dyn Write + Send),
    table: &Table,
    frame: &Columns,
) -> Result<(), ParquetError> {
    let field = |(col, column): (usize, &Column)| {
        let name = table.name(col);
        let builder = match column {
            Column::Numbers(_) => Type::primitive_type_builder(&name, Physical::DOUBLE),
            Column::Text(_) => Type::primitive_type_builder(&name, Physical::BYTE_ARRAY)
                .with_logical_type(Some(LogicalType::String)),
        };
        builder
            .with_repetition(Repetition::OPTIONAL)
            .build()
            .map(Arc::new)
    };
    let fields = frame
        .columns()
        .iter()
        .enumerate()
        .map(field)
        .collect::<Result<_, _>>()?;
    let schema = Type::group_type_builder("schema")
        .with_fields(fields)
        .build()?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    let mut file = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties))?;
    for first in (0..frame.shape().rows).step_by(ROWS_A_GROUP) {
        let rows = first..frame.shape().rows.min(first + ROWS_A_GROUP);
        let mut group = file.next_row_group()?;
        for column in frame.columns() {
            let levels: Vec<i16> = rows
                .clone()
                .map(|row| (!column.is_missing(row)).into())
                .collect();
            let Some(mut writer) = group.next_column()? else {
                break;
            };
            match column {
                Column::Numbers(numbers) => {
                    let values: Vec<f64> = numbers
                        .view()
                        .slice_rows(rows.clone())
                        .cells()
                        .filter(|value| !value.is_nan())
                        .collect();
                    writer
                        .typed::<DoubleType>()
                        .write_batch(&values, Some(&levels), None)?
                }
                Column::Text(text) => {
                    let labels: Vec<ByteArray> = text
                        .labels()
                        .iter()
                        .map(|label| label.as_str().into())
                        .collect();
                    let values: Vec<_> = text.codes()[rows.clone()]
                        .iter()
                        .filter_map(|&code| labels.get(code as usize).cloned())
                        .collect();
                    writer
                        .typed::<ByteArrayType>()
                        .write_batch(&values, Some(&levels), None)?
                }
            };
            writer.close()?;
        }
        group.close()?;
    }
    file.close().map(drop)
}

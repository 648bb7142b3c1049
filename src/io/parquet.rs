//! Apache Parquet files of flat columns.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_schema::{DataType as ArrowType, TimeUnit as ArrowUnit};
use bytes::Bytes;
use half::f16;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{
    Compression, ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical,
};
use parquet::data_type::{
    AsBytes, BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType,
    FloatType, Int32Type, Int64Type, Int96Type,
};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Field;
use parquet::schema::types::Type;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::columns::not_numbers;
use super::source::Source;
use super::{INEXACT_FROM, Problem, ReadError, Request, Table, WriteError, check_count, normalize};
use crate::matrix::{Column, Columns, Dense, Labels, Pool, Pooled, Shape, Text};

const DAMAGED: Problem =
    Problem::Damaged("its Parquet data is cut short, corrupt, or compressed in an unknown way");
const BATCH: usize = 1 << 14;
const ROWS_A_GROUP: usize = 1 << 20;

/// Runs of equal values take almost no room, but no real file holds more cells a byte than this.
const MAX_CELLS_A_BYTE: usize = 1 << 12;

/// The library's messages can quote values, so they go only to the file's owner.
fn damaged(error: ParquetError) -> ReadError {
    ReadError::from(DAMAGED).holding(error.to_string())
}

pub(super) fn read(source: &Source, request: &Request<'_>) -> Result<Table, ReadError> {
    let bytes = source.to_vec()?;
    // The library panics on some corrupt pages.
    catch_unwind(AssertUnwindSafe(|| read_table(bytes.into(), request)))
        .unwrap_or_else(|_| Err(DAMAGED.into()))
}

fn read_table(bytes: Bytes, request: &Request<'_>) -> Result<Table, ReadError> {
    let limit = bytes.len().saturating_mul(MAX_CELLS_A_BYTE);
    let reader = SerializedFileReader::new(bytes).map_err(damaged)?;
    let metadata = reader.metadata().file_metadata();
    let (rows, leaves) = (
        usize::try_from(metadata.num_rows()).map_err(|_| DAMAGED)?,
        metadata.schema_descr().columns(),
    );
    check_count("cells", rows.saturating_mul(leaves.len().max(1)), limit)?;
    // pandas stores its row names in such columns.
    let kept: Vec<usize> = (0..leaves.len())
        .filter(|&at| !leaves[at].name().starts_with("__index_level_"))
        .collect();
    let names: Vec<String> = kept
        .iter()
        .map(|&at| normalize(&leaves[at].path().parts()[0]))
        .collect();
    let reservation = Columns::reserve(kept.len(), request.pool)?;
    // Only Arrow's own schema, which writers store beside Parquet's, tells a duration from a count.
    let arrow =
        parquet_to_arrow_schema(metadata.schema_descr(), metadata.key_value_metadata()).ok();
    let duration_scale = |index: usize| match arrow
        .as_ref()?
        .fields()
        .get(metadata.schema_descr().get_column_root_idx(index))?
        .data_type()
    {
        ArrowType::Duration(ArrowUnit::Millisecond) => Some(3),
        ArrowType::Duration(ArrowUnit::Microsecond) => Some(6),
        ArrowType::Duration(ArrowUnit::Nanosecond) => Some(9),
        _ => None,
    };
    let read_column = |(&index, name): (&usize, &String)| {
        let column = Leaf {
            duration_scale: duration_scale(index),
            reader: &reader,
            index,
            rows,
            pool: request.pool,
        }
        .read();
        let column = column.and_then(|column| match request.options.frame {
            true => Ok(column),
            false => column
                .to_numbers(request.pool)
                .map(Column::Numbers)
                .map_err(not_numbers),
        });
        column.map_err(|error| error.in_column(name))
    };
    let columns = kept
        .par_iter()
        .zip(&names)
        .map(read_column)
        .collect::<Vec<_>>();
    let frame = Columns::new(rows, columns.into_iter().collect::<Result<_, _>>()?)?;
    let block = if request.options.frame {
        frame.holding(reservation).into()
    } else {
        frame.to_dense(request.pool).map_err(not_numbers)?.into()
    };
    Ok(Table {
        block,
        names: Some(names),
    })
}

/// The float64 nearest to `whole` over ten to the power of `scale`, as reading its digits from text
/// gives.
fn scaled(whole: i128, scale: i32) -> f64 {
    // Where both are exact, one division rounds correctly.
    if whole.unsigned_abs() <= INEXACT_FROM as u128 && (0..=22).contains(&scale) {
        return whole as f64 / 10f64.powi(scale);
    }
    parse_scaled(whole, scale)
}

/// [`scaled`], by way of the digits, which rounds correctly at any width.
fn parse_scaled(whole: impl std::fmt::Display, scale: i32) -> f64 {
    format!("{whole}e{}", -i64::from(scale))
        .parse()
        .unwrap_or(f64::NAN)
}

/// [`scaled`], for a big-endian whole number in two's complement.
fn decimal_from_bytes(bytes: &[u8], scale: i32) -> f64 {
    let is_negative = bytes.first().is_some_and(|&first| first >= 0x80);
    if bytes.len() <= size_of::<i128>() {
        return scaled(
            bytes.iter().fold(-i128::from(is_negative), |whole, &byte| {
                (whole << 8) | i128::from(byte)
            }),
            scale,
        );
    }
    parse_scaled(num_bigint::BigInt::from_signed_bytes_be(bytes), scale)
}

/// As in `13:45:00`, with the microseconds if there are any.
fn time_of_day(micros: i64) -> String {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    let whole = format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    );
    if fraction == 0 {
        whole
    } else {
        format!("{whole}.{fraction:06}")
    }
}

/// One column of a file.
struct Leaf<'a> {
    reader: &'a SerializedFileReader<Bytes>,
    index: usize,
    rows: usize,
    /// For a duration, the decimal places of a second that it counts in.
    duration_scale: Option<i32>,
    pool: &'a Pool,
}

impl Leaf<'_> {
    /// Dates, times and truth values become the text that a CSV file would hold. Durations become
    /// seconds.
    fn read(&self) -> Result<Column, ReadError> {
        use ConvertedType::{
            DATE, DECIMAL, TIME_MICROS, TIME_MILLIS, TIMESTAMP_MICROS, TIMESTAMP_MILLIS, UINT_32,
            UINT_64,
        };
        let leaf = self
            .reader
            .metadata()
            .file_metadata()
            .schema_descr()
            .column(self.index);
        if leaf.max_rep_level() > 0 || leaf.path().parts().len() > 1 {
            return Err(Problem::Unsupported("nested: the column holds lists or records").into());
        }
        let scale = if leaf.converted_type() == DECIMAL {
            leaf.type_scale()
        } else {
            self.duration_scale.unwrap_or(0)
        };
        let decimal = |bytes: &[u8]| decimal_from_bytes(bytes, scale);
        let utf8 = |bytes: &[u8]| {
            str::from_utf8(bytes)
                .map(normalize)
                .map_err(|_| Problem::NotUtf8)
        };
        match (
            leaf.physical_type(),
            leaf.converted_type(),
            leaf.logical_type_ref(),
        ) {
            (Physical::DOUBLE, ..) => self.numbers::<DoubleType>(|&value| value),
            (Physical::FLOAT, ..) => self.numbers::<FloatType>(|&value| value.into()),
            (Physical::BOOLEAN, ..) => {
                self.text::<BoolType>(|truth| Ok(truth.to_string().to_uppercase()))
            }
            (Physical::INT32, DATE, _) => {
                self.text::<Int32Type>(|&days| Ok(Field::Date(days).to_string()))
            }
            (Physical::INT32, UINT_32, _) => {
                self.numbers::<Int32Type>(|&value| value.cast_unsigned().into())
            }
            (Physical::INT32, TIME_MILLIS, _) => {
                self.text::<Int32Type>(|&millis| Ok(time_of_day(i64::from(millis) * 1000)))
            }
            (Physical::INT32, ..) => {
                self.numbers::<Int32Type>(|&value| scaled(value.into(), scale))
            }
            (Physical::INT64, _, Some(LogicalType::Time(time))) if time.unit == TimeUnit::NANOS => {
                self.text::<Int64Type>(|nanos| Ok(time_of_day(nanos / 1000)))
            }
            (Physical::INT64, _, Some(LogicalType::Time(_)))
            | (Physical::INT64, TIME_MICROS, _) => {
                self.text::<Int64Type>(|&micros| Ok(time_of_day(micros)))
            }
            (Physical::INT64, _, Some(LogicalType::Timestamp(time)))
                if time.unit == TimeUnit::NANOS =>
            {
                self.times::<Int64Type>(|nanos| nanos.div_euclid(1000))
            }
            (Physical::INT64, TIMESTAMP_MICROS, _) => self.times::<Int64Type>(|&micros| micros),
            (Physical::INT64, TIMESTAMP_MILLIS, _) => {
                self.times::<Int64Type>(|millis| millis.saturating_mul(1000))
            }
            (Physical::INT64, converted, _) if converted == DECIMAL || scale != 0 => {
                self.numbers::<Int64Type>(|&value| scaled(value.into(), scale))
            }
            (Physical::INT64, UINT_64, _) => self.integers(|value| value.cast_unsigned().into()),
            (Physical::INT64, ..) => self.integers(i128::from),
            (Physical::INT96, ..) => self.times::<Int96Type>(|time| time.to_micros()),
            (Physical::BYTE_ARRAY, DECIMAL, _) => {
                self.numbers::<ByteArrayType>(|value| decimal(value.data()))
            }
            (Physical::BYTE_ARRAY, ..) => self.text::<ByteArrayType>(|value| utf8(value.data())),
            (_, DECIMAL, _) => self.numbers::<FixedLenByteArrayType>(|value| decimal(value.data())),
            (_, _, Some(LogicalType::Float16)) => self.numbers::<FixedLenByteArrayType>(|value| {
                value
                    .data()
                    .try_into()
                    .map_or(f64::NAN, |bytes| f16::from_le_bytes(bytes).into())
            }),
            _ => self.text::<FixedLenByteArrayType>(|value| {
                Ok(data_encoding::HEXLOWER.encode(value.data()))
            }),
        }
    }

    /// Spelt as pandas and R write them to CSV, so that the labels agree with those of a site that
    /// has such a file.
    fn times<T: DataType>(&self, micros: fn(&T::T) -> i64) -> Result<Column, ReadError> {
        const DAY: i64 = 86_400_000_000;
        let Column::Numbers(clock) = self.numbers::<T>(|time| (micros(time) % DAY) as f64)? else {
            return Err(DAMAGED.into());
        };
        let are_dates = !clock.view().cells().any(|time| time.abs() > 0.0);
        self.text::<T>(|time| {
            let full = Field::TimestampMicros(micros(time)).to_string();
            let short = full.trim_end_matches(" +00:00").trim_end_matches(".000000");
            Ok(if are_dates {
                short.trim_end_matches(" 00:00:00")
            } else {
                short
            }
            .to_owned())
        })
    }

    /// Whole numbers that float64 cannot keep apart are identifiers, and so text.
    fn integers(&self, widen: fn(i64) -> i128) -> Result<Column, ReadError> {
        match self.numbers::<Int64Type>(|&value| widen(value) as f64)? {
            Column::Numbers(numbers)
                if numbers
                    .view()
                    .cells()
                    .any(|number| number.abs() >= INEXACT_FROM) =>
            {
                self.text::<Int64Type>(|&value| Ok(widen(value).to_string()))
            }
            numbers => Ok(numbers),
        }
    }

    fn numbers<T: DataType>(&self, convert: impl Fn(&T::T) -> f64) -> Result<Column, ReadError> {
        let mut values = self.pool.take(self.rows)?;
        self.decode::<T, f64>(&mut values, f64::NAN, |value| Ok(convert(value)))?;
        Ok(Column::Numbers(Dense::new(
            Shape::new(self.rows, 1),
            values,
        )))
    }

    fn text<T: DataType>(
        &self,
        spell: impl Fn(&T::T) -> Result<String, Problem>,
    ) -> Result<Column, ReadError> {
        let mut codes = Pooled::take(self.pool, self.rows)?;
        let (mut reservation, mut needed) = (self.pool.reserve(0)?, 0_usize);
        let (mut labels, mut seen) = (Labels::default(), FxHashMap::<Vec<u8>, u32>::default());
        let mut next_code = 0;
        self.decode::<T, u32>(&mut codes, Text::MISSING, |value| {
            if let Some(&code) = seen.get(value.as_bytes()) {
                return Ok(code);
            }
            // The value's place in one of the two tables.
            needed += value.as_bytes().len() + Text::bytes_for("");
            reservation.grow_to(needed.next_multiple_of(BATCH))?;
            let label = spell(value)?;
            let code = if label.is_empty() {
                Text::MISSING
            } else {
                labels.code(&label)
            };
            // Only a value that repeats is remembered, so that identifiers are not kept twice.
            if code == next_code {
                next_code += 1;
            } else {
                seen.insert(value.as_bytes().to_vec(), code);
            }
            Ok(code)
        })?;
        drop((seen, reservation));
        Ok(Column::Text(
            Text::new(codes, labels.into_vec()).counted(self.pool)?,
        ))
    }

    /// Fills `out` with each value in turn, and with `null` where there is none.
    fn decode<T: DataType, Cell: Copy>(
        &self,
        mut out: &mut [Cell],
        null: Cell,
        mut convert: impl FnMut(&T::T) -> Result<Cell, Problem>,
    ) -> Result<(), ReadError> {
        for group in 0..self.reader.num_row_groups() {
            // The library unpacks a page at a time. Only a page of strings can be far larger than
            // its cells' share of the result.
            let chunk = self.reader.metadata().row_group(group).column(self.index);
            let has_strings = matches!(
                chunk.column_type(),
                Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY
            );
            let _reserved = self.pool.reserve(if has_strings {
                chunk.uncompressed_size() as usize
            } else {
                0
            })?;
            let column = self
                .reader
                .get_row_group(group)
                .and_then(|group| group.get_column_reader(self.index));
            let mut column = T::get_column_reader(column.map_err(damaged)?).ok_or(DAMAGED)?;
            loop {
                let (mut levels, mut values) = (Vec::new(), Vec::new());
                let (rows, ..) = column
                    .read_records(BATCH, Some(&mut levels), None, &mut values)
                    .map_err(damaged)?;
                if rows == 0 {
                    break;
                }
                let mut values = values.iter();
                for (row, cell) in out
                    .split_off_mut(..rows)
                    .ok_or(DAMAGED)?
                    .iter_mut()
                    .enumerate()
                {
                    *cell = if levels.get(row) == Some(&0) {
                        null
                    } else {
                        convert(values.next().ok_or(DAMAGED)?)?
                    };
                }
            }
        }
        if out.is_empty() {
            Ok(())
        } else {
            Err(DAMAGED.into())
        }
    }
}

pub(super) fn write(
    out: &mut (dyn Write + Send),
    table: &Table,
    pool: &Pool,
) -> Result<(), WriteError> {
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

//! Turns the values of one Parquet column into numbers or text.

use std::ops::Range;

use half::f16;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::data_type::{
    AsBytes, BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType,
    Int32Type, Int64Type, Int96Type,
};
use parquet::file::reader::FileReader;
use parquet::record::Field;
use rustc_hash::FxHashMap;

use super::BATCH;

use crate::io::{INEXACT_FROM, Problem, ReadError, normalize};
use crate::matrix::{Column, Dense, Labels, Pool, Pooled, Shape, Text};

const MIDNIGHT: &str = " 00:00:00";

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
pub fn parse_scaled(whole: impl std::fmt::Display, scale: i32) -> f64 {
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

/// Some rows of one column of a file.
pub struct Leaf<'a> {
    pub reader: &'a dyn FileReader,
    pub field: &'a mut super::Field,
    pub rows: Range<usize>,

    pub pool: &'a Pool,
}

impl Leaf<'_> {
    /// Dates, times and truth values become the text that a CSV file would hold. Durations become
    /// seconds.
    pub fn read(&mut self) -> Result<Column, ReadError> {
        use ConvertedType::{
            DATE, DECIMAL, TIME_MICROS, TIME_MILLIS, TIMESTAMP_MICROS, TIMESTAMP_MILLIS, UINT_32,
            UINT_64,
        };
        let leaf = self
            .reader
            .metadata()
            .file_metadata()
            .schema_descr()
            .column(self.field.index);
        if !self.field.is_list && (leaf.max_rep_level() > 0 || leaf.path().parts().len() > 1) {
            return Err(Problem::Unsupported(
                "nested: the column holds records, or lists of no fixed size",
            )
            .into());
        }
        let scale = if leaf.converted_type() == DECIMAL {
            leaf.type_scale()
        } else {
            self.field.duration_scale.unwrap_or(0)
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
    fn times<T: DataType>(&mut self, micros: fn(&T::T) -> i64) -> Result<Column, ReadError> {
        let spell = |time: &T::T| {
            let full = Field::TimestampMicros(micros(time)).to_string();
            Ok(full
                .trim_end_matches(" +00:00")
                .trim_end_matches(".000000")
                .to_owned())
        };
        let (codes, mut labels) = self.labels::<T>(spell)?;
        if labels.iter().all(|label| label.ends_with(MIDNIGHT)) {
            labels
                .iter_mut()
                .for_each(|label| label.truncate(label.len() - MIDNIGHT.len()));
        }
        Ok(Column::Text(Text::new(codes, labels).counted(self.pool)?))
    }

    /// Whole numbers that float64 cannot keep apart are identifiers, and so text.
    fn integers(&mut self, widen: fn(i64) -> i128) -> Result<Column, ReadError> {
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

    fn shape(&self) -> Shape {
        Shape::new(self.rows.len(), self.field.cols.len())
    }

    fn numbers<T: DataType>(
        &mut self,
        convert: impl Fn(&T::T) -> f64,
    ) -> Result<Column, ReadError> {
        let shape = self.shape();
        let mut values = self.pool.take(shape.rows * shape.cols)?;
        self.decode::<T, f64>(&mut values, f64::NAN, |value| Ok(convert(value)))?;
        Ok(Column::Numbers(Dense::new(shape, values)))
    }

    fn text<T: DataType>(
        &mut self,
        spell: impl Fn(&T::T) -> Result<String, Problem>,
    ) -> Result<Column, ReadError> {
        let (codes, labels) = self.labels::<T>(spell)?;
        Ok(Column::Text(Text::new(codes, labels).counted(self.pool)?))
    }

    fn labels<T: DataType>(
        &mut self,
        spell: impl Fn(&T::T) -> Result<String, Problem>,
    ) -> Result<(Pooled<u32>, Vec<String>), ReadError> {
        let mut codes = Pooled::take(self.pool, self.rows.len() * self.shape().cols)?;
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
        Ok((codes, labels.into_vec()))
    }

    fn decode<T: DataType, Cell: Copy>(
        &mut self,
        out: &mut [Cell],
        null: Cell,
        convert: impl FnMut(&T::T) -> Result<Cell, Problem>,
    ) -> Result<(), ReadError> {
        let (place, width) = (
            (self.reader, self.field.index, self.rows.start),
            self.shape().cols,
        );
        self.field
            .cursor
            .decode::<T, Cell>(place, (out, width, null), self.pool, convert)
    }
}

//! Arrow's record batches as a table, whose columns hold what those of a Parquet file would, but
//! for truth values, which are 1 and 0.

use arrow_array::cast::AsArray;
use arrow_array::types::{self, ArrowPrimitiveType, ArrowTemporalType, DecimalType};
use arrow_array::{Array, ArrayRef, Float64Array, RecordBatchReader, downcast_integer_array};
use arrow_schema::{DataType, TimeUnit};

use super::parquet::parse_scaled;
use super::{INEXACT_FROM, Problem, ReadError, Table, normalize};
use crate::matrix::{Block, Column, Columns, Dense, Pool, Shape, Text};

/// The cells of one array, by their row.
enum Cells<'a> {
    Numbers(Box<dyn Fn(usize) -> f64 + 'a>),
    Text(Box<dyn Fn(usize) -> Option<String> + 'a>),
}

struct Shared(Float64Array);

impl AsRef<[f64]> for Shared {
    fn as_ref(&self) -> &[f64] {
        self.0.values()
    }
}

/// The table in `batches`.
///
/// With a single batch, a float64 column that has no nulls is not copied. Nor is a lone column of
/// fixed-size lists of such numbers, which becomes a matrix.
pub fn from_arrow(batches: impl RecordBatchReader, pool: &Pool) -> Result<Table, ReadError> {
    let read = || {
        let schema = batches.schema();
        let batches: Vec<_> = batches
            .collect::<Result<_, _>>()
            .map_err(std::io::Error::other)?;
        let (mut names, mut columns) = (Vec::new(), Vec::new());
        for (index, field) in schema.fields().iter().enumerate() {
            let arrays = Vec::from_iter(batches.iter().map(|batch| batch.column(index).clone()));
            let name = normalize(field.name());
            let in_column = |error: ReadError| error.in_column(&name);
            if let &DataType::FixedSizeList(_, width) = field.data_type() {
                let matrix = lists(&arrays, width as usize, pool).map_err(in_column)?;
                names.extend((1..=width).map(|place| format!("{name}{place}")));
                if schema.fields().len() == 1 {
                    return Ok((Block::from(matrix), names));
                }
                columns.extend_from_slice(Columns::from(&matrix).columns());
            } else {
                columns.push(column(&arrays, pool).map_err(in_column)?);
                names.push(name);
            }
        }
        let rows = batches.iter().map(|batch| batch.num_rows()).sum();
        Ok((Columns::new(rows, columns)?.into(), names))
    };
    let (block, names) = read().map_err(|error: ReadError| error.in_file("the Arrow table"))?;
    Ok(Table {
        block,
        names: Some(names),
    })
}

/// A row for each list.
fn lists(arrays: &[ArrayRef], width: usize, pool: &Pool) -> Result<Dense, ReadError> {
    let values = Vec::from_iter(
        arrays
            .iter()
            .map(|array| array.as_fixed_size_list().values().clone()),
    );
    let Column::Numbers(cells) = column(&values, pool)? else {
        return Err(Problem::NotANumber.into());
    };
    let shape = Shape::new(arrays.iter().map(|array| array.len()).sum(), width);
    let matrix = cells
        .reshaped(shape)
        .ok_or(Problem::Damaged("its lists differ in length"))?;
    if arrays.iter().all(|array| array.null_count() == 0) {
        return Ok(matrix);
    }
    let mut cells = pool.take(shape.cells())?;
    matrix.view().copy_to(&mut cells, width);
    let are_null = arrays
        .iter()
        .flat_map(|array| (0..array.len()).map(|row| array.is_null(row)));
    let null_rows = cells
        .chunks_mut(width.max(1))
        .zip(are_null)
        .filter(|&(_, is_null)| is_null);
    null_rows.for_each(|(row, _)| row.fill(f64::NAN));
    Ok(Dense::new(shape, cells))
}

fn column(arrays: &[ArrayRef], pool: &Pool) -> Result<Column, ReadError> {
    let shape = Shape::new(arrays.iter().map(|array| array.len()).sum(), 1);
    if let [only] = arrays
        && let Some(numbers) = only.as_primitive_opt::<types::Float64Type>()
        && numbers.null_count() == 0
    {
        return Ok(Column::Numbers(Dense::lent(shape, Shared(numbers.clone()))));
    }
    let chunks: Vec<_> = arrays
        .iter()
        .map(|array| Ok((array.logical_nulls(), array.len(), cells(array)?)))
        .collect::<Result<_, Problem>>()?;
    let mut rows = chunks.iter().flat_map(|(nulls, len, cells)| {
        (0..*len).map(move |row| {
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row))
                .then_some((cells, row))
        })
    });
    if chunks
        .iter()
        .all(|(.., cells)| matches!(cells, Cells::Numbers(_)))
    {
        let mut numbers = pool.take(shape.rows)?;
        for (number, cell) in numbers.iter_mut().zip(rows) {
            *number = match cell {
                Some((Cells::Numbers(at), row)) => at(row),
                _ => f64::NAN,
            };
        }
        return Ok(Column::Numbers(Dense::new(shape, numbers)));
    }
    let label = |_| match rows.next()?? {
        (Cells::Text(at), row) => at(row).filter(|label| !label.is_empty()),
        (Cells::Numbers(at), row) => Some(Text::label(at(row))),
    };
    Ok(Column::Text(Text::from_cells(
        (0..shape.rows).map(label),
        pool,
    )?))
}

fn cells(array: &dyn Array) -> Result<Cells<'_>, Problem> {
    fn numbers<'a, T: ArrowPrimitiveType>(
        array: &'a dyn Array,
        widen: impl Fn(T::Native) -> f64 + 'a,
    ) -> Cells<'a> {
        let values = array.as_primitive::<T>().values();
        Cells::Numbers(Box::new(move |row| widen(values[row])))
    }
    fn decimals<T: DecimalType<Native: std::fmt::Display>>(
        array: &dyn Array,
        scale: i8,
    ) -> Cells<'_> {
        numbers::<T>(array, move |whole| parse_scaled(whole, scale.into()))
    }
    fn text<'a>(at: impl Fn(usize) -> &'a str + 'a) -> Cells<'a> {
        Cells::Text(Box::new(move |row| Some(normalize(at(row)))))
    }
    fn dates<T: ArrowTemporalType>(array: &dyn Array) -> Cells<'_>
    where
        i64: From<T::Native>,
    {
        let spell = |row| {
            Some(
                array
                    .as_primitive::<T>()
                    .value_as_datetime(row)?
                    .to_string(),
            )
        };
        Cells::Text(Box::new(move |row| {
            Some(spell(row)?.trim_end_matches(" 00:00:00").to_owned())
        }))
    }
    /// Whole numbers that float64 cannot keep apart are identifiers, and so text.
    fn integers<'a>(array: &dyn Array, at: impl Fn(usize) -> i128 + 'a) -> Cells<'a> {
        match (0..array.len())
            .any(|row| at(row).abs() >= INEXACT_FROM as i128 && array.is_valid(row))
        {
            true => Cells::Text(Box::new(move |row| Some(at(row).to_string()))),
            false => Cells::Numbers(Box::new(move |row| at(row) as i64 as f64)),
        }
    }
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    Ok(downcast_integer_array!(
        array => integers(array, |row| array.value(row).into()),
        DataType::Null => Cells::Numbers(Box::new(|_| f64::NAN)),
        DataType::Float64 => numbers::<types::Float64Type>(array, f64::from),
        DataType::Float32 => numbers::<types::Float32Type>(array, f64::from),
        DataType::Float16 => numbers::<types::Float16Type>(array, f64::from),
        &DataType::Decimal32(_, scale) => decimals::<types::Decimal32Type>(array, scale),
        &DataType::Decimal64(_, scale) => decimals::<types::Decimal64Type>(array, scale),
        &DataType::Decimal128(_, scale) => decimals::<types::Decimal128Type>(array, scale),
        &DataType::Decimal256(_, scale) => decimals::<types::Decimal256Type>(array, scale),
        DataType::Duration(Second) => numbers::<types::DurationSecondType>(array, |count| count as f64),
        DataType::Duration(Millisecond) => numbers::<types::DurationMillisecondType>(array, |count| count as f64 / 1e3),
        DataType::Duration(Microsecond) => numbers::<types::DurationMicrosecondType>(array, |count| count as f64 / 1e6),
        DataType::Duration(Nanosecond) => numbers::<types::DurationNanosecondType>(array, |count| count as f64 / 1e9),
        DataType::Boolean => Cells::Numbers(Box::new(|row| array.as_boolean().value(row).into())),
        DataType::Utf8 => text(|row| array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => text(|row| array.as_string::<i64>().value(row)),
        DataType::Utf8View => text(|row| array.as_string_view().value(row)),
        DataType::Date32 => dates::<types::Date32Type>(array),
        DataType::Date64 => dates::<types::Date64Type>(array),
        DataType::Timestamp(Second, _) => dates::<types::TimestampSecondType>(array),
        DataType::Timestamp(Millisecond, _) => dates::<types::TimestampMillisecondType>(array),
        DataType::Timestamp(Microsecond, _) => dates::<types::TimestampMicrosecondType>(array),
        DataType::Timestamp(Nanosecond, _) => dates::<types::TimestampNanosecondType>(array),
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let keys = if dictionary.values().is_empty() { Vec::new() } else { dictionary.normalized_keys() };
            match cells(dictionary.values())? {
                Cells::Numbers(at) => Cells::Numbers(Box::new(move |row| at(keys[row]))),
                Cells::Text(at) => Cells::Text(Box::new(move |row| at(keys[row]))),
            }
        }
        other => return Err(Problem::ArrowType(other.to_string())),
    ))
}

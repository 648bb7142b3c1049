//! Apache Parquet files of flat columns, and of lists of numbers that have a fixed size.

mod cursor;
mod leaf;
mod write;

use std::io::BufReader;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_schema::{DataType as ArrowType, TimeUnit as ArrowUnit};
use bytes::Bytes;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use rayon::prelude::*;

use self::cursor::Cursor;
use self::leaf::Leaf;
pub(super) use self::leaf::parse_scaled;
pub(super) use self::write::write;
use super::columns::not_numbers;
use super::source::{Source, Stream};
use super::{Problem, ReadError, Request, Table, check_count, normalize};
use crate::matrix::{Column, Columns, Dense, Pool, Shape};

const DAMAGED: Problem =
    Problem::Damaged("its Parquet data is cut short, corrupt, or compressed in an unknown way");
const BATCH: usize = 1 << 14;
const MAX_LIST_PLACES: usize = 1 << 18;

/// Runs of equal values take almost no room, but no real file holds more cells a byte than this.
const MAX_CELLS_A_BYTE: usize = 1 << 12;

/// The library's messages can quote values, so they go only to the file's owner.
fn damaged(error: ParquetError) -> ReadError {
    ReadError::from(DAMAGED).holding(error.to_string())
}

/// The library panics on some corrupt pages.
fn guarded<T>(work: impl FnOnce() -> Result<T, ReadError>) -> Result<T, ReadError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(DAMAGED.into()))
}

pub(super) fn read(source: &Source, request: &Request<'_>) -> Result<Table, ReadError> {
    let mut reader = Reader::new(Bytes::from(source.to_vec()?))?;
    let key = |name: &String| normalize(name).to_lowercase();
    let used = request
        .options
        .used_columns
        .as_ref()
        .filter(|_| request.options.skips_unused);
    let used = used.map(|used| Vec::from_iter(used.iter().map(key)));
    let is_wanted = |&col: &usize| {
        used.as_ref()
            .is_none_or(|used| used.contains(&key(&reader.names[col])))
    };
    let wanted = Vec::from_iter((0..reader.names.len()).filter(is_wanted));
    let mut table = reader.read(0..reader.rows, &wanted, request)?;
    if !request.options.frame {
        table.block = table
            .block
            .to_dense(request.pool)
            .map_err(not_numbers)?
            .into();
    }
    Ok(table)
}

/// A file, and a place in each of its columns.
pub(super) struct Reader {
    file: Box<dyn FileReader>,
    rows: usize,
    pub names: Vec<String>,
    fields: Vec<Field>,
}

/// A column of the file.
struct Field {
    index: usize,
    /// The columns of the table that it gives: one, or one for each place in its lists.
    cols: Range<usize>,
    is_list: bool,
    /// For a duration, the decimal places of a second that it counts in.
    duration_scale: Option<i32>,
    cursor: Cursor,
}

impl Drop for Reader {
    fn drop(&mut self) {
        // A pass that ends early leaves its readers open.
        if self.held() > 0 {
            self.fields.clear();
            Pool::return_freed();
        }
    }
}

impl Reader {
    /// Reads pages from the disk as they are needed.
    pub fn over(source: Source<'static>) -> Result<Self, ReadError> {
        Self::new(OnDisk(Arc::new(source)))
    }

    fn new(bytes: impl ChunkReader + 'static) -> Result<Self, ReadError> {
        guarded(|| {
            let limit = (bytes.len() as usize).saturating_mul(MAX_CELLS_A_BYTE);
            let file = SerializedFileReader::new(bytes).map_err(damaged)?;
            let metadata = file.metadata().file_metadata();
            let (schema, rows) = (
                metadata.schema_descr(),
                usize::try_from(metadata.num_rows()).map_err(|_| DAMAGED)?,
            );
            let leaves = schema.columns();

            let in_groups = file
                .metadata()
                .row_groups()
                .iter()
                .map(|group| i128::from(group.num_rows()));
            if in_groups.sum::<i128>() != rows as i128 {
                return Err(DAMAGED.into());
            }
            // Only Arrow's own schema, which writers store beside Parquet's, tells a duration from
            // a count, and the size of a list.
            let arrow = parquet_to_arrow_schema(schema, metadata.key_value_metadata()).ok();
            let (mut names, mut fields) = (Vec::new(), Vec::new());
            for (index, leaf) in leaves.iter().enumerate() {
                // pandas stores its row names in such columns.
                if leaf.name().starts_with("__index_level_") {
                    continue;
                }
                let root = schema.get_column_root_idx(index);
                let kind = arrow
                    .as_ref()
                    .and_then(|arrow| Some(arrow.fields().get(root)?.data_type()));
                let (name, first) = (normalize(&leaf.path().parts()[0]), names.len());
                let size = match kind {
                    Some(ArrowType::FixedSizeList(item, size))
                        if *size > 0 && item.data_type().is_numeric() =>
                    {
                        Some(*size as usize)
                    }
                    _ => None,
                };
                // A list's size costs the file nothing, but each place takes a name.
                check_count(
                    "columns",
                    first + size.unwrap_or(1),
                    leaves.len() + MAX_LIST_PLACES,
                )?;
                match size {
                    Some(size) => names.extend((1..=size).map(|place| format!("{name}{place}"))),
                    None => names.push(name),
                }
                fields.push(Field {
                    index,
                    cols: first..names.len(),
                    is_list: size.is_some(),
                    duration_scale: match kind {
                        Some(ArrowType::Duration(ArrowUnit::Millisecond)) => Some(3),
                        Some(ArrowType::Duration(ArrowUnit::Microsecond)) => Some(6),
                        Some(ArrowType::Duration(ArrowUnit::Nanosecond)) => Some(9),
                        _ => None,
                    },
                    cursor: Cursor::default(),
                });
            }
            check_count("cells", rows.saturating_mul(names.len().max(1)), limit)?;
            Ok(Self {
                file: Box::new(file),
                rows,
                names,
                fields,
            })
        })
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.rows, self.names.len())
    }

    /// Whether a column's type alone shows that it holds numbers.
    pub fn holds_numbers(&self, col: usize) -> bool {
        let field = &self.fields[self.fields.partition_point(|field| field.cols.end <= col)];
        let leaf = self
            .file
            .metadata()
            .file_metadata()
            .schema_descr()
            .column(field.index);
        match leaf.physical_type() {
            Physical::DOUBLE | Physical::FLOAT => true,
            Physical::INT32 => {
                ![ConvertedType::DATE, ConvertedType::TIME_MILLIS].contains(&leaf.converted_type())
            }
            _ => false,
        }
    }

    fn held(&self) -> usize {
        self.fields.iter().map(|field| field.cursor.bytes()).sum()
    }

    /// A frame of these `rows`, in which all columns but `cols` are missing.
    pub fn read(
        &mut self,
        rows: Range<usize>,
        cols: &[usize],
        request: &Request,
    ) -> Result<Table, ReadError> {
        let (pool, width) = (request.pool, self.names.len());
        let reservation = Columns::reserve(width, pool)?;
        let held_before = self.held();
        let mut is_wanted = vec![false; width];
        cols.iter().for_each(|&col| is_wanted[col] = true);
        let gaps = if cols.len() < width { rows.len() } else { 0 };
        let gaps = Column::Numbers(Dense::new(
            Shape::new(gaps, 1),
            pool.filled(gaps, f64::NAN)?,
        ));
        let read = |field: &mut Field| {
            if !is_wanted[field.cols.clone()].contains(&true) {
                return Ok(vec![gaps.clone(); field.cols.len()]);
            }
            let name = &self.names[field.cols.start];
            let mut leaf = Leaf {
                reader: &*self.file,
                field,
                rows: rows.clone(),
                pool,
            };
            let columns = guarded(|| leaf.read()).and_then(|column| match column {
                _ if request.options.frame && !field.is_list => Ok(vec![column]),
                Column::Text(_) if field.is_list => Err(Problem::NotANumber.into()),
                _ => {
                    let numbers = column.to_numbers(pool).map_err(not_numbers)?;
                    Ok(Columns::from(&numbers).columns().to_vec())
                }
            });
            field.cursor.rest(pool);
            columns.map_err(|error| error.in_column(name))
        };
        let columns: Vec<_> = self.fields.par_iter_mut().map(read).collect();
        if held_before.saturating_sub(self.held()) > pool.limit() / 16 {
            Pool::return_freed();
        }
        let columns = columns.into_iter().collect::<Result<Vec<_>, _>>()?;
        let frame = Columns::new(rows.len(), columns.concat())?;
        Ok(Table {
            block: frame.holding(reservation).into(),
            names: Some(self.names.clone()),
        })
    }
}

/// The library's own reader of files shares one position among the threads.
struct OnDisk(Arc<Source<'static>>);

impl Length for OnDisk {
    fn len(&self) -> u64 {
        self.0.len()
    }
}

impl ChunkReader for OnDisk {
    type T = BufReader<Stream<Arc<Source<'static>>>>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(
            256,
            Stream(self.0.clone(), start.min(self.len())),
        ))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length as u64 > self.len().saturating_sub(start) || !self.0.has_room_for(length) {
            return Err(ParquetError::EOF(
                "a page lies past the end, or is too large".to_owned(),
            ));
        }
        let mut bytes = vec![0; length];
        self.0.fill(start, &mut bytes)?;
        Ok(bytes.into())
    }
}

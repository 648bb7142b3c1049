//! A place in one column of a file, from which the next rows can be decoded.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parquet::basic::Type as Physical;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::DataType;
use parquet::errors::Result as ParquetResult;
use parquet::file::reader::FileReader;

use super::{BATCH, DAMAGED, damaged};
use crate::io::{Problem, ReadError};
use crate::matrix::{Pool, Reservation};

#[derive(Default)]
pub struct Cursor {
    /// The reader of a row group, the next row that it gives, and the row after its last.
    open: Option<(Box<dyn Any + Send>, usize, usize)>,
    /// The size of the reader's dictionary, and of its latest page.
    sizes: Arc<[AtomicUsize; 2]>,
    reservation: Option<Reservation>,
}

impl Cursor {
    /// The bytes that its reader has unpacked.
    pub fn bytes(&self) -> usize {
        self.reservation.as_ref().map_or(0, |_| self.unpacked())
    }

    fn unpacked(&self) -> usize {
        self.sizes
            .iter()
            .map(|size| size.load(Ordering::Relaxed))
            .sum()
    }

    /// Keeps the reader for the next rows if the memory is to be had. Otherwise it is opened again,
    /// which unpacks its dictionary and a page once more.
    pub fn rest(&mut self, pool: &Pool) {
        self.reservation = None;
        let bytes = self.unpacked();
        let is_spare = pool.in_use().saturating_add(bytes) <= pool.limit() / 10 * 7;
        self.reservation = (is_spare && self.open.is_some())
            .then(|| pool.reserve(bytes).ok())
            .flatten();
        self.open.take_if(|_| self.reservation.is_none());
    }

    /// Fills `out` with the `width` values of each row from `row` on, and with `null` where there is none.
    pub fn decode<T: DataType, Cell: Copy>(
        &mut self,
        (file, column, mut row): (&dyn FileReader, usize, usize),
        (mut out, width, null): (&mut [Cell], usize, Cell),
        pool: &Pool,
        mut convert: impl FnMut(&T::T) -> Result<Cell, Problem>,
    ) -> Result<(), ReadError> {
        let mut _strings = None;
        let present = file
            .metadata()
            .file_metadata()
            .schema_descr()
            .column(column)
            .max_def_level();
        while !out.is_empty() {
            if self.open.as_ref().is_none_or(|&(_, next, _)| next != row) {
                (self.open, _strings) = (None, None);
                _strings = Some(self.open_at::<T>(file, column, row, pool)?);
            }
            let (mut reader, next, end) = self.open.take().ok_or(DAMAGED)?;
            let typed: &mut ColumnReaderImpl<T> = reader.downcast_mut().ok_or(DAMAGED)?;
            if next < row && typed.skip_records(row - next).map_err(damaged)? != row - next {
                return Err(DAMAGED.into());
            }
            let (mut levels, mut repeats, mut values) = (Vec::new(), Vec::new(), Vec::new());
            while row < end && !out.is_empty() {
                let wanted = BATCH.div_ceil(width).min(out.len() / width).min(end - row);
                levels.clear();
                repeats.clear();
                values.clear();
                let read =
                    typed.read_records(wanted, Some(&mut levels), Some(&mut repeats), &mut values);
                if read.map_err(damaged)?.0 != wanted {
                    return Err(DAMAGED.into());
                }
                let cells = out.split_off_mut(..wanted * width).ok_or(DAMAGED)?;
                if !repeats.is_empty() {
                    pad_missing_lists(&mut levels, &repeats, (width, present))?;
                }
                let is_full = values.len() == cells.len();
                let mut values = values.iter();
                for (at, cell) in cells.iter_mut().enumerate() {
                    *cell = match !is_full && levels.get(at) != Some(&present) {
                        true => null,
                        // `ok_or` would build and drop the error for every cell.
                        false => match values.next() {
                            Some(value) => convert(value)?,
                            None => return Err(DAMAGED.into()),
                        },
                    };
                }
                row += wanted;
            }
            self.open = (row < end).then_some((reader, row, end));
        }
        Ok(())
    }

    /// Opens the row group that has `row`, at its start.
    fn open_at<T: DataType>(
        &mut self,
        file: &dyn FileReader,
        column: usize,
        row: usize,
        pool: &Pool,
    ) -> Result<Reservation, ReadError> {
        let mut first = 0_usize;
        for (number, group) in file.metadata().row_groups().iter().enumerate() {
            let rows = usize::try_from(group.num_rows()).ok();
            let end = rows
                .and_then(|rows| first.checked_add(rows))
                .ok_or(DAMAGED)?;
            if row >= end {
                first = end;
                continue;
            }
            // The library unpacks a page at a time. Only a page of strings can be far larger than its
            // cells' share of the result.
            let chunk = group.column(column);
            let has_strings = matches!(
                chunk.column_type(),
                Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY
            );
            let strings = pool.reserve(if has_strings {
                chunk.uncompressed_size() as usize
            } else {
                0
            })?;
            let pages = file
                .get_row_group(number)
                .and_then(|group| group.get_column_page_reader(column));
            self.sizes = Arc::default();
            let pages = Measured(pages.map_err(damaged)?, self.sizes.clone());
            let reader = ColumnReaderImpl::<T>::new(chunk.column_descr_ptr(), Box::new(pages));
            self.open = Some((Box::new(reader), first, end));
            return Ok(strings);
        }
        Err(DAMAGED.into())
    }
}

/// A missing list has one definition level. This gives it `width`, as the others have.
fn pad_missing_lists(
    levels: &mut Vec<i16>,
    repeats: &[i16],
    (width, present): (usize, i16),
) -> Result<(), Problem> {
    let (given, mut start) = (std::mem::take(levels), 0);
    for list in repeats.chunk_by(|_, &repeat| repeat != 0) {
        match given.get(start..start + list.len()) {
            Some(whole) if whole.len() == width => levels.extend_from_slice(whole),
            Some(&[level]) if level < present => levels.resize(levels.len() + width, level),
            _ => return Err(DAMAGED),
        }
        start += list.len();
    }
    Ok(())
}

/// Pages, with their sizes noted.
struct Measured(Box<dyn PageReader>, Arc<[AtomicUsize; 2]>);

impl Measured {
    fn noted(&self, page: Option<Page>) -> Option<Page> {
        page.inspect(|page| {
            self.1[usize::from(page.is_data_page())].store(page.buffer().len(), Ordering::Relaxed)
        })
    }
}

impl PageReader for Measured {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        self.0.get_next_page().map(|page| self.noted(page))
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.0.skip_next_page()
    }

    fn supports_deferred_dictionary(&self) -> bool {
        self.0.supports_deferred_dictionary()
    }

    fn take_deferred_dictionary(&mut self) -> ParquetResult<Option<Page>> {
        self.0
            .take_deferred_dictionary()
            .map(|page| self.noted(page))
    }

    fn at_record_boundary(&mut self) -> ParquetResult<bool> {
        self.0.at_record_boundary()
    }
}

impl Iterator for Measured {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

//! A dataset that does not fit in memory, and is read from its files for each pass.

use std::fmt;

use super::parts::{Layout, Part, Parts};
use super::{Format, Prepared, Problem, ReadError, ReadOptions, Table, Trust, npy, parquet};
use crate::engine::RowSource;
use crate::matrix::{Block, Column, ColumnKind, Columns, Dense, Pool, Pooled, Shape, Text};
use crate::ops::ComputeError;

/// The look at the columns' kinds goes by pieces, so many of which fit in the memory limit.
const SCAN_SHARE: usize = 32;

pub(crate) struct Stream {
    parts: Parts,
    options: ReadOptions,
    trust: Trust,
    pool: Pool,
    layout: Layout,
    /// The files that have a table, by their numbers.
    fits: Vec<(usize, Part)>,
    shape: Shape,
    pub names: Option<Vec<String>>,
}

/// One file, from its first row to its last.
enum Reader<'a> {
    Npy(Prepared<'static, 'a>, npy::Array),
    Parquet(super::Request<'a>, parquet::Reader),
    /// Other formats are read a file at a time.
    Whole(Table),
}

impl<'a> Reader<'a> {
    fn open(prepared: Prepared<'static, 'a>) -> Result<Self, ReadError> {
        Ok(match prepared.format {
            Format::Npy => {
                let array = npy::Array::open(&prepared.source)?;
                Self::Npy(prepared, array)
            }
            Format::Parquet => {
                Self::Parquet(prepared.request, parquet::Reader::over(prepared.source)?)
            }
            _ => Self::Whole(prepared.read()?),
        })
    }

    fn outline(&self) -> (Shape, Option<&[String]>) {
        match self {
            Self::Npy(_, array) => (array.shape, None),
            Self::Parquet(_, reader) => (reader.shape(), Some(&reader.names)),
            Self::Whole(table) => (table.block.shape(), table.names.as_deref()),
        }
    }

    /// Gives `sink` pieces of about `rows` rows, until it returns false. A piece has all of the file's
    /// columns, but only `cols` need hold their cells.
    fn read(
        self,
        cols: &[usize],
        rows: usize,
        mut sink: impl FnMut(Block) -> Result<bool, ReadError>,
    ) -> Result<bool, ReadError> {
        let (mut reader, mut first) = (self, 0);
        let shape = reader.outline().0;
        // An array is read with all of its columns.
        let rows = if let Self::Npy(..) = reader {
            (rows * (cols.len() + 8) / (shape.cols + 8)).max(1)
        } else {
            rows
        };
        while first < shape.rows {
            let range = first..shape.rows.min(first + rows);
            first = range.end;
            let piece = match &mut reader {
                Self::Npy(
                    Prepared {
                        source,
                        request,
                        format,
                    },
                    array,
                ) => request.apply(array.read(source, range, request.pool)?.into(), *format)?,
                Self::Parquet(request, reader) => {
                    request.apply(reader.read(range, cols, request)?, Format::Parquet)?
                }
                Self::Whole(table) => return sink(table.block.clone()),
            };
            if !sink(piece.block)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Stream {
    /// Counts the rows, and for a frame reads the columns whose kind depends on their cells. It gives
    /// nothing for a single file that can only be read whole.
    pub fn open(
        parts: Parts,
        options: &ReadOptions,
        trust: Trust,
        pool: &Pool,
    ) -> Result<Option<Self>, ReadError> {
        let (mut layout, mut fits) = (Layout::new(&parts, options), Vec::new());
        for (number, path) in parts.paths.iter().enumerate() {
            let mut survey = || {
                let Some(opened) = parts.open(path)? else {
                    return Ok(true);
                };
                let prepared = opened.prepare(options, trust, pool)?;
                if *path == parts.name && !matches!(prepared.format, Format::Npy | Format::Parquet)
                {
                    return Ok(false);
                }
                let reader = Reader::open(prepared)?;
                let (shape, names) = reader.outline();
                let part = layout.add(parts.keys(path), names, shape)?;
                let is_used = |col: usize| {
                    let names_it = |name: &String| {
                        super::columns::positions(name, names, shape.cols).contains(&col)
                    };
                    options
                        .used_columns
                        .as_ref()
                        .is_none_or(|used| used.iter().any(names_it))
                };
                let is_open = |&col: &usize| match &reader {
                    _ if !options.frame => false,
                    Reader::Parquet(_, reader) if options.text_columns.is_empty() => {
                        !reader.holds_numbers(col)
                    }
                    Reader::Npy(Prepared { request, .. }, _) => {
                        !request.options.text_columns.is_empty()
                    }
                    _ => true,
                };
                let (scanned, unused): (Vec<usize>, Vec<usize>) = (0..shape.cols)
                    .filter(is_open)
                    .partition(|&col| is_used(col));
                (0..shape.cols)
                    .filter(|&col| unused.contains(&part.order[col]))
                    .for_each(|col| layout.leave_open(col));
                if !scanned.is_empty() {
                    let rows = (pool.limit() / SCAN_SHARE).min(1 << 24)
                        / size_of::<f64>()
                        / (scanned.len() + 8);
                    let is_scanned = |col| scanned.binary_search(&col).is_ok();
                    reader.read(&scanned, rows.max(1), |piece| {
                        layout.add_kinds(&part, &piece, is_scanned).map(|()| true)
                    })?;
                }
                fits.push((number, part));
                Ok(true)
            };
            if !survey().map_err(|error: ReadError| error.in_file(path))? {
                return Ok(None);
            }
        }
        let (shape, names) = layout
            .finish(options)
            .map_err(|error| error.in_file(&parts.name))?;
        Ok((shape.cells() > 0).then(|| Self {
            parts,
            options: options.clone(),
            trust,
            pool: pool.clone(),
            layout,
            fits,
            shape,
            names,
        }))
    }

    fn read_part(
        &self,
        (path, part): (&str, &Part),
        cols: &[usize],
        rows: usize,
        sink: &mut dyn FnMut(Block) -> bool,
    ) -> Result<bool, ReadError> {
        let unchanged = || {
            self.parts
                .files
                .is_unchanged(path)
                .then_some(())
                .ok_or(Problem::Changed)
        };
        let mut read = || {
            let opened = self.parts.open(path)?.ok_or(Problem::Changed)?;
            let reader = Reader::open(opened.prepare(&self.options, self.trust, &self.pool)?)?;
            unchanged()?;
            let own = Vec::from_iter(cols.iter().filter_map(|&col| part.order.get(col).copied()));
            reader.read(&own, rows, |piece| {
                unchanged()?;
                Ok(sink(self.layout.arrange(part, piece, cols, &self.pool)?))
            })
        };
        // A file that is being replaced can seem damaged.
        read().map_err(|error: ReadError| unchanged().map_or_else(Into::into, |()| error))
    }
}

impl RowSource for Stream {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn empty_frame(&self) -> Option<Columns> {
        let text = |labels: Vec<String>| {
            Some(Column::Text(Text::new(
                Pooled::take(&self.pool, 0).ok()?,
                labels,
            )))
        };
        let column = |kind| match kind {
            ColumnKind::Text => text(Vec::new()),
            ColumnKind::Dates => text(vec!["1970-01-01".to_owned()]),
            _ => Some(Column::Numbers(Dense::column(Vec::new()))),
        };
        Columns::new(0, self.layout.kinds()?.map(column).collect::<Option<_>>()?).ok()
    }

    fn read(
        &self,
        cols: &[usize],
        rows: usize,
        sink: &mut dyn FnMut(Block) -> bool,
    ) -> Result<(), ComputeError> {
        for (number, part) in &self.fits {
            let path = &self.parts.paths[*number];
            match self.read_part((path, part), cols, rows, sink) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    if let Problem::Memory(cause) = error.problem() {
                        return Err(cause.clone().into());
                    }
                    let error = error.in_file(path);
                    tracing::warn!("{}", error.with_content());
                    return Err(ComputeError::Unreadable(error.without_record().to_string()));
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({}, {})", self.parts.name, self.shape)
    }
}

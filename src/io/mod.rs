//! File formats. What a file's own contents settle needs no setting, and what they leave open is an
//! error.

mod arrow;
mod atomic;
mod columns;
mod csv;
mod dates;
mod error;
mod federated;
mod lax_json;
mod metadata;
mod npy;
mod options;
mod parquet;
mod parts;
mod source;
mod stream;
mod table;
mod triples;
mod write;

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

pub use arrow::from_arrow;
pub(crate) use atomic::{is_stream, write_atomically};
#[cfg(feature = "cli")]
pub(crate) use columns::for_one_column;
pub(crate) use csv::{as_cell, from_cell};
pub use error::{Ambiguity, Problem, ReadError, WriteError};
pub(crate) use federated::Federation;
pub(crate) use lax_json::from_lax_json;
pub(crate) use metadata::{SUFFIX as METADATA_SUFFIX, listed_levels};
pub use options::{Format, ReadOptions, Trust, UnknownFormat, WriteOptions};
pub(crate) use parts::{Files, Parts, find_parts};
pub(crate) use stream::Stream;
pub use table::Table;
#[doc(hidden)]
pub use table::{Schema, normalize};
pub use write::write;
pub(crate) use write::{write_json, write_to};

use crate::matrix::{Axis, Block, Column, Pool, Shape};
use columns::Rules;
pub(crate) use source::Checksums;
use source::Source;
#[cfg(feature = "relay")]
pub(crate) use source::checksum;

/// From here on, float64 skips whole numbers.
const INEXACT_FROM: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Reads a matrix or frame from a file, or from a folder of parts. `PATH.mtd`, if there is one, supplies the settings that `options`
/// leaves open.
pub fn read(
    path: impl AsRef<Path>,
    options: &ReadOptions,
    pool: &Pool,
) -> Result<Table, ReadError> {
    let path = path.as_ref();
    if path.is_dir() {
        return Parts::local(path)?.read(options, Trust::Full, pool);
    }
    let name = path.display().to_string();
    let failed = |error| ReadError::from(error).in_file(&name);
    let metadata = match File::open(metadata::path_of(path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        opened => Some(opened.map_err(failed)?),
    };
    Opened {
        name: name.clone(),
        is_part: false,
        file: File::open(path).map_err(failed)?,
        metadata,
        checksums: None,
    }
    .read(options, Trust::Full, pool)
}

/// A file, and its `.mtd` file if it has one.
pub(crate) struct Opened<'a> {
    /// The name by which errors call it.
    pub name: String,
    /// Whether it is one part of a table, whose settings count the rows of all parts.
    pub is_part: bool,
    pub file: File,
    pub metadata: Option<File>,
    /// Where to note what is read of the file.
    pub checksums: Option<&'a Checksums>,
}

/// What a format's reader is told.
struct Request<'a> {
    /// The caller's settings, over those of the `.mtd` file.
    options: ReadOptions,
    /// The `.mtd` file's settings alone, if the caller may not depart from the layout that they
    /// give.
    binding: Option<ReadOptions>,
    pool: &'a Pool,
}

impl Request<'_> {
    /// Applies the settings for single columns to what a format's reader gave.
    fn apply(&self, mut table: Table, format: Format) -> Result<Table, ReadError> {
        let rules = Rules::new(
            &self.options,
            table.names.as_deref(),
            table.block.shape().cols,
        )?;
        if !matches!(format, Format::Csv | Format::Tsv) {
            table.block = rules.blank(table.block, self.pool)?;
        }
        if self.options.frame {
            table.block = Block::Frame(table.block.to_columns(self.pool)?);
        }
        rules.convert(&mut table, self.pool)?;
        dates::respell(&mut table, &self.options, &rules, self.pool)?;
        Ok(table)
    }

    /// Rewrites separators that the readers cannot take into ones that they can.
    fn simplify_separators(&mut self, format: Format, source: &mut Source) -> Result<(), Problem> {
        let replaced = |options: &ReadOptions| match format {
            Format::Csv | Format::Tsv => Vec::from_iter(
                options
                    .long_separator
                    .clone()
                    .map(|from| (from, csv::UNIT_SEPARATOR)),
            ),
            Format::Libsvm => {
                let separator = options
                    .long_separator
                    .clone()
                    .or(options.separator.map(String::from));
                let pairs = [(separator, b' '), (options.index_separator.clone(), b':')];
                pairs
                    .into_iter()
                    .filter_map(|(from, to)| {
                        Some((from.filter(|from| from.as_bytes() != [to])?, to))
                    })
                    .collect()
            }
            _ => Vec::new(),
        };
        let replacements = replaced(&self.options);
        if self
            .binding
            .as_ref()
            .is_some_and(|own| replaced(own) != replacements)
        {
            return Err(Problem::OwnerDecides);
        }
        if !replacements.is_empty() {
            source.replace(&replacements)?;
            for options in self.binding.iter_mut().chain([&mut self.options]) {
                options.separator = Some(csv::UNIT_SEPARATOR.into());
            }
        }
        Ok(())
    }
}

/// A file whose format and settings are known.
struct Prepared<'s, 'a> {
    source: Source<'s>,
    request: Request<'a>,
    format: Format,
}

impl<'s> Opened<'s> {
    pub(crate) fn read(
        self,
        options: &ReadOptions,
        trust: Trust,
        pool: &Pool,
    ) -> Result<Table, ReadError> {
        let name = self.name.clone();
        self.prepare(options, trust, pool)
            .and_then(Prepared::read)
            .map_err(|error| error.in_file(&name))
    }

    fn prepare<'a>(
        self,
        asked: &ReadOptions,
        trust: Trust,
        pool: &'a Pool,
    ) -> Result<Prepared<'s, 'a>, ReadError> {
        let mut source = Source::open(self.file, self.checksums, pool)?;
        let own = self
            .metadata
            .map(metadata::read)
            .transpose()?
            .unwrap_or_default();
        let head = source.head()?;
        let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head);
        let declared = Format::of_signature(head)?;
        let by_name = || Format::of_path(self.name.strip_suffix(".gz").unwrap_or(&self.name));
        let own_format = declared
            .or(own.format)
            .or_else(by_name)
            .or_else(|| triples::recognise(head));
        let own_format = own_format.unwrap_or(Format::Csv);
        let format = declared.or(asked.format).unwrap_or(own_format);
        if trust == Trust::Guarded && format != own_format {
            return Err(Problem::OwnerDecides.into());
        }
        // A file that describes itself may lie beside the description of an earlier one.
        let mut own = if declared.is_some() {
            ReadOptions::default()
        } else {
            own
        };
        own.rows.take_if(|_| self.is_part);
        let mut options = asked.or(&own);
        options.rows.take_if(|_| self.is_part);
        options.frame = asked.frame;
        let mut request = Request {
            options,
            binding: (trust == Trust::Guarded).then_some(own),
            pool,
        };
        request.simplify_separators(format, &mut source)?;

        // A spreadsheet that saves such a file again may use its own separator and leave the name
        // alone.
        let has_no_tabs =
            format == Format::Tsv && request.options.format.is_none() && !head.contains(&b'\t');
        Ok(Prepared {
            source,
            request,
            format: if has_no_tabs { Format::Csv } else { format },
        })
    }
}

impl Prepared<'_, '_> {
    fn read(self) -> Result<Table, ReadError> {
        let Self {
            source,
            request,
            format,
        } = self;
        let pool = request.pool;
        let table = match format {
            Format::Csv => csv::read(&source, &request, None),
            Format::Tsv => csv::read(&source, &request, Some('\t')),
            Format::Npy => npy::read(&source, pool),
            Format::Parquet => parquet::read(&source, &request),
            Format::MatrixMarket => triples::read_matrix_market(&source, pool),
            Format::Libsvm => triples::read_libsvm(&source, &request),
            Format::Text => triples::read_text(&source, &request),
            Format::Federated => Err(Problem::Unsupported(
                "a list of parts at sites, which only a session opens",
            )
            .into()),
        }?;
        let found = table.block.shape();
        for (what, stated, found) in [
            ("rows", request.options.rows, found.rows),
            ("cols", request.options.cols, found.cols),
        ] {
            if let Some(stated) = stated.filter(|&stated| stated != found) {
                return Err(Problem::OtherSize {
                    what,
                    stated,
                    found,
                }
                .into());
            }
        }
        if request.options.frame && !matches!(table.block, Block::Frame(_)) {
            // A frame stores every cell and describes every column, which the file may have left
            // out.
            let claimed = found
                .with_len(Axis::Rows, found.rows + size_of::<Column>())
                .cells();
            check_count(
                "cells",
                claimed,
                (source.len() as usize).saturating_mul(256).max(1 << 22),
            )?;
        }
        request.apply(table, format)
    }
}

/// Whether a file is described as a frame: by its `.mtd` file or, in the format `federated`, by
/// itself.
pub fn describes_frame(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    File::open(metadata::path_of(path))
        .is_ok_and(|file| metadata::read(file).is_ok_and(|own| own.frame))
        || matches!(
            Federation::read(path, &ReadOptions::default()),
            Ok(Some(Federation { frame: true, .. }))
        )
}

/// Refuses a size that a file of `bytes` cannot justify: empty rows and columns take no room in
/// some formats, but they do in memory.
fn check_claim(shape: Shape, bytes: u64) -> Result<(), Problem> {
    let limit = |least: u64| bytes.saturating_mul(16).clamp(least, u32::MAX.into()) as usize;
    check_count("rows", shape.rows, limit(1 << 22))?;
    check_count("columns", shape.cols, limit(1 << 26))
}

fn check_count(what: &'static str, claimed: usize, limit: usize) -> Result<(), Problem> {
    if claimed > limit {
        Err(Problem::TooLarge {
            what,
            claimed,
            limit,
        })
    } else {
        Ok(())
    }
}

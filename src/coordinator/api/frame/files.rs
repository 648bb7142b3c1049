//! Frames and matrices from the sites' files and the analyst's own, and to them.

use std::path::Path;

use super::Frame;
use super::align::Joined;
use crate::coordinator::{Error, ErrorKind, Matrix, Result, Session};
use crate::io::{
    self, Federation, Format, Problem, ReadError, ReadOptions, Table, WriteError, WriteOptions,
};
use crate::matrix::{ColumnKind, Rect};

/// The file is the analyst's own, so the message may quote it.
impl From<ReadError> for Error {
    fn from(cause: ReadError) -> Self {
        let kind = if matches!(cause.problem(), Problem::Memory(_)) {
            ErrorKind::Limit
        } else {
            ErrorKind::Data
        };
        Self::new(kind, cause.with_content())
    }
}

impl Session {
    /// The tables at `addresses`, each `NAME/path` or `HOST:PORT/path`, stacked by rows with
    /// columns lined up by name.
    pub fn federated_frame(&self, addresses: &[impl AsRef<str>]) -> Result<Frame> {
        self.federated_frame_with(addresses, None, &ReadOptions::default())
    }

    /// Like [`Self::federated_frame`], with settings for reading the files, and optionally the
    /// cells that each holds.
    pub fn federated_frame_with(
        &self,
        addresses: &[impl AsRef<str>],
        ranges: Option<&[Rect]>,
        options: &ReadOptions,
    ) -> Result<Frame> {
        let options = ReadOptions {
            frame: true,
            ..options.clone()
        };
        let Joined {
            cells,
            names,
            mut kinds,
            levels,
        } = self.open_aligned(addresses, ranges, &options)?;
        for col in options
            .text_columns
            .iter()
            .filter_map(|name| super::align::position(&names, name).ok())
        {
            if kinds[col] == ColumnKind::Dates {
                kinds[col] = ColumnKind::Text;
            }
        }
        let frame = Frame::new(cells, Some(names), Some(kinds))?;
        Ok(levels.iter().fold(frame, |frame, (&col, levels)| {
            frame.with_levels(col, levels)
        }))
    }

    /// The matrix in a file on this machine. A file in the format `federated` opens the parts that
    /// it describes.
    pub fn read(&self, path: impl AsRef<Path>, options: &ReadOptions) -> Result<Matrix> {
        match Federation::read(path.as_ref(), options)? {
            Some(parts) => self.federated_with(
                &parts.addresses,
                Some(&parts.ranges),
                &ReadOptions::default(),
            ),
            None => Ok(self.block(
                self.read_table(
                    path.as_ref(),
                    ReadOptions {
                        frame: false,
                        ..options.clone()
                    },
                )?
                .block,
            )),
        }
    }

    /// Like [`Self::read`], for a frame.
    pub fn read_frame(&self, path: impl AsRef<Path>, options: &ReadOptions) -> Result<Frame> {
        match Federation::read(path.as_ref(), options)? {
            Some(parts) => self.federated_frame_with(
                &parts.addresses,
                Some(&parts.ranges),
                &ReadOptions::default(),
            ),
            None => self.frame(self.read_table(
                path.as_ref(),
                ReadOptions {
                    frame: true,
                    ..options.clone()
                },
            )?),
        }
    }

    fn read_table(&self, path: &Path, options: ReadOptions) -> Result<Table> {
        Ok(self
            .engine()
            .install(|| io::read(path, &options, self.engine().pool()))?)
    }
}

impl Matrix {
    /// [Collects](Self::collect) it into a file on this machine. In the format `federated`, each
    /// site saves its own part instead, and the file describes where they are.
    pub fn write(&self, path: impl AsRef<Path>, options: &WriteOptions) -> Result<()> {
        self.write_with(path.as_ref(), options, None, || {
            self.collect().map(Table::from)
        })
    }

    fn write_with(
        &self,
        path: &Path,
        options: &WriteOptions,
        names: Option<&[String]>,
        collect: impl FnOnce() -> Result<Table>,
    ) -> Result<()> {
        let failed = |cause: WriteError| {
            Error::new(
                ErrorKind::Data,
                format!("cannot write {}: {cause}", path.display()),
            )
        };
        if options.format == Some(Format::Federated) {
            let saved = self.save_at_sites(&Federation::part_name(path).map_err(failed)?, names)?;
            let (addresses, ranges) = saved.into_iter().unzip();
            let federation = Federation {
                addresses,
                ranges,
                frame: names.is_some(),
            };
            return if self.session.is_planning() {
                Ok(())
            } else {
                federation.write(path).map_err(failed)
            };
        }
        let (table, engine) = (collect()?, self.session.engine());
        if self.session.is_planning() {
            return Ok(());
        }
        engine
            .install(|| io::write(path, &table, options, engine.pool()))
            .map_err(failed)
    }
}

impl Frame {
    /// Like [`Matrix::write`], with the column names.
    pub fn write(&self, path: impl AsRef<Path>, options: &WriteOptions) -> Result<()> {
        self.cells
            .write_with(path.as_ref(), options, Some(&self.names), || self.collect())
    }
}

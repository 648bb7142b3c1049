//! Results that analysts leave at a site.
//!
//! Each analyst has a folder. A result is a data file and a small JSON file that names it and holds
//! the release policy's label, so the label cannot be lost or swapped, and replacing a result is
//! one rename.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::stamp::fingerprint;
use super::{Dataset, DatasetError, Datasets, relative};
use crate::io::{Format, Opened, Problem, ReadError, ReadOptions, Table, Trust, WriteOptions};
use crate::io::{write_atomically, write_json, write_to};
use crate::matrix::{Block, Shape};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record<Label> {
    version: u32,
    /// The path that the analyst chose. It never reaches the file system.
    name: String,
    file: String,
    format: Format,
    shape: Shape,
    names: Option<Vec<String>>,
    label: Label,
}

impl Datasets {
    /// Lets analysts save results under `folder`, which is made if need be.
    pub fn with_output(mut self, folder: impl AsRef<Path>) -> Result<Self, DatasetError> {
        let failed = |source| DatasetError::Folder {
            path: folder.as_ref().to_owned(),
            source,
        };
        let real = fs::create_dir_all(&folder)
            .and_then(|()| folder.as_ref().canonicalize())
            .map_err(failed)?;
        if real.starts_with(&self.root_path) || self.root_path.starts_with(&real) {
            return Err(DatasetError::NestedOutput);
        }
        self.output = Some(real);
        Ok(self)
    }

    pub(in crate::worker) fn has_output(&self) -> bool {
        self.output.is_some()
    }

    /// Saves `table` with its `label`, in place of what this analyst last saved as `path`. This
    /// blocks.
    pub fn save(
        &self,
        analyst: &str,
        path: &str,
        table: &Table,
        label: &impl Serialize,
    ) -> Result<(), DatasetError> {
        let name = relative(path)?;
        let place = self.place(analyst, &name).ok_or(DatasetError::NoOutput)?;
        let (format, extension) = match table.block {
            Block::Dense(_) => (Format::Npy, "npy"),
            Block::Sparse(_) => (Format::MatrixMarket, "mtx"),
            Block::Frame(_) => (Format::Parquet, "parquet"),
        };
        let file = format!("{:032x}.{extension}", rand::random::<u128>());
        let data = place.with_file_name(&file);
        let earlier = read_record::<serde::de::IgnoredAny>(&place);
        let (shape, names) = (table.block.shape(), table.names.clone());
        let record = Record {
            version: VERSION,
            name,
            file,
            format,
            shape,
            names,
            label,
        };
        let options = WriteOptions {
            format: Some(format),
            ..WriteOptions::default()
        };
        let saved = write_atomically(&data, |out| {
            write_to(out, &table.block.clone().into(), &options, &self.pool)
        })
        .and_then(|()| Ok(write_json(&place, &record)?));
        // A file that cannot be removed only wastes space: no record names it.
        match (&saved, earlier) {
            (Err(_), _) => drop(fs::remove_file(data)),
            (Ok(()), Ok(Some(earlier))) => {
                drop(fs::remove_file(place.with_file_name(earlier.file)))
            }
            (Ok(()), _) => {}
        }
        saved.map_err(|source| DatasetError::Save {
            path: path.to_owned(),
            source,
        })
    }

    /// What this analyst saved as `path`, if anything, with its label. This blocks.
    pub fn load_saved<Label: DeserializeOwned>(
        &self,
        analyst: &str,
        path: &str,
    ) -> Result<Option<(Dataset, Label)>, DatasetError> {
        let name = relative(path)?;
        let failed = |problem: Problem| ReadError::from(problem).in_file(&name);
        let Some(place) = self.place(analyst, &name) else {
            return Ok(None);
        };
        let Some(record) = read_record::<Label>(&place).map_err(failed)? else {
            return Ok(None);
        };
        let file =
            File::open(place.with_file_name(&record.file)).map_err(|error| failed(error.into()))?;
        let Shape { rows, cols } = record.shape;
        let frame = record.format == Format::Parquet;
        let options = ReadOptions {
            frame,
            rows: Some(rows),
            cols: Some(cols),
            ..ReadOptions::default()
        };
        let block = Opened {
            name: name.clone(),
            is_part: false,
            file,
            metadata: None,
            checksums: None,
        }
        .read(&options, Trust::Full, &self.pool)?
        .block;
        let table = Table {
            block,
            names: record.names,
        };
        Ok(Some((
            Dataset {
                name,
                table,
                fingerprint: fingerprint(&record.file),
            },
            record.label,
        )))
    }

    /// Where the record of a result lies. Both parts are digests, so no choice of name leads
    /// anywhere else.
    fn place(&self, analyst: &str, name: &str) -> Option<PathBuf> {
        Some(
            self.output
                .as_ref()?
                .join(fingerprint(analyst))
                .join(fingerprint(name) + ".json"),
        )
    }
}

fn read_record<Label: DeserializeOwned>(place: &Path) -> Result<Option<Record<Label>>, Problem> {
    let text = match fs::read(place) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    match serde_json::from_slice::<Record<Label>>(&text) {
        Ok(record) if record.version == VERSION => Ok(Some(record)),
        _ => Err(Problem::Unsupported(
            "a saved result that is damaged, or from another version of fedmat",
        )),
    }
}

//! A site's files: a folder outside which nothing opens, read once and shared among analysts.

mod output;
mod stamp;
mod streams;

use std::collections::HashMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use parking_lot::Mutex;

use self::stamp::Stamp;
use crate::io::{
    Checksums, METADATA_SUFFIX, Opened, Problem, ReadError, ReadOptions, Schema, Stream, Table,
    Trust, WriteError, listed_levels,
};
use crate::matrix::Pool;

/// The ways of reading one file that are cached at once, so that varying the settings cannot fill
/// memory.
const READINGS_A_FILE: usize = 4;

/// Why a site cannot offer or save a file. `Display` is safe to send to an analyst.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DatasetError {
    /// The data folder or the output folder cannot be opened.
    #[error("cannot open the folder {}: {source}", path.display())]
    Folder {
        /// The folder.
        path: PathBuf,
        /// The operating system's reason.
        source: io::Error,
    },
    /// The path would leave the folder.
    #[error("the path {0:?} is outside the site's data folder: give a relative path without `..`")]
    Outside(String),
    /// There is no such file, or none that this analyst may know of.
    #[error("there is no dataset {0:?}")]
    NotFound(String),
    /// The file cannot be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The owner has named no output folder.
    #[error(
        "this site does not store results: its owner can switch that on by naming an output folder"
    )]
    NoOutput,
    /// Saved results could be opened as fresh datasets, with no record of what they were computed
    /// from.
    #[error("the output folder and the data folder must lie outside each other")]
    NestedOutput,
    /// A result cannot be saved.
    #[error("cannot save {path:?}: {source}")]
    Save {
        /// The name that it was to have.
        path: String,
        /// Why.
        source: WriteError,
    },
}

impl DatasetError {
    /// The message with any cell at fault, which only the site's owner may see.
    pub fn for_site_log(&self) -> String {
        match self {
            Self::Read(error) => error.with_content(),
            _ => self.to_string(),
        }
    }
}

/// One version of a file, as it was read.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The file's [name](Datasets::name).
    pub name: String,
    /// Its contents.
    pub table: Table,
    /// Differs for each version of the file and of its `.mtd` file. It is no digest of their
    /// contents.
    pub fingerprint: String,
}

/// A file in the data folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    /// Its [name](Datasets::name).
    pub name: String,
    /// Its size on disk.
    pub bytes: u64,
}

/// The readings of one version of a file, oldest first.
#[derive(Default)]
struct Cached {
    stamp: Stamp,
    /// The changes that have been found in the file while its stamp stayed the same.
    rewrites: usize,
    readings: Vec<Reading>,
    /// The latest way of reading it where it did not fit.
    stream: Option<(ReadOptions, Trust, Arc<Stream>)>,
}

impl Cached {
    /// Forgets what was read of any other version.
    fn move_to(&mut self, stamp: &Stamp) {
        if self.stamp != *stamp {
            *self = Self {
                stamp: stamp.clone(),
                ..Self::default()
            };
        }
    }
}

struct Reading {
    options: ReadOptions,
    trust: Trust,
    table: Table,
    /// What it saw, if that was so soon after the file's last change that the stamp proves nothing.
    /// As in git, the next opening then checks the contents.
    unconfirmed: Option<Checksums>,
}

/// A site's data folder, and its output folder if it has one.
pub struct Datasets {
    root: Arc<Dir>,
    root_path: PathBuf,
    output: Option<PathBuf>,
    pool: Pool,
    cache: Mutex<HashMap<String, Arc<Mutex<Cached>>>>,
}

impl Datasets {
    /// Offers the files under `folder`, and reads them into memory from `pool`.
    pub fn open(folder: impl AsRef<Path>, pool: Pool) -> Result<Self, DatasetError> {
        let failed = |source| DatasetError::Folder {
            path: folder.as_ref().to_owned(),
            source,
        };
        let root_path = folder.as_ref().canonicalize().map_err(failed)?;
        let root = Dir::open_ambient_dir(&root_path, ambient_authority()).map_err(failed)?;
        Ok(Self {
            root: Arc::new(root),
            root_path,
            output: None,
            pool,
            cache: Mutex::default(),
        })
    }

    /// The one name of the file, or the folder of parts, that `path` leads to, with links followed.
    /// Grants go by this name.
    pub fn name(&self, path: &str) -> Result<String, DatasetError> {
        // A link that leads outside looks like no file at all, so that it shows nothing about what
        // is there.
        let real = self
            .root
            .canonicalize(relative(path)?)
            .ok()
            .filter(|real| self.root.is_file(real) || self.root.is_dir(real));
        let name = real
            .and_then(|real| relative(real.to_str()?).ok())
            .filter(|name| is_offered(name) && self.paths(name).is_some());
        name.ok_or_else(|| DatasetError::NotFound(path.to_owned()))
    }

    /// Reads a file, unless this version of it has been read in the same way. This blocks.
    pub fn load(
        &self,
        path: &str,
        options: &ReadOptions,
        trust: Trust,
    ) -> Result<Dataset, DatasetError> {
        let name = self.name(path)?;
        let entry = self.entry(&name);
        let find = |cached: &Cached| {
            let found = cached
                .readings
                .iter()
                .find(|reading| (&reading.options, reading.trust) == (options, trust));
            found.map(|reading| reading.table.clone())
        };
        let (stamp, is_folder) = (self.stamp(&name), self.root.is_dir(&name));
        // Whoever comes second waits here, and then finds the first one's reading.
        let mut cached = entry.lock();
        cached.move_to(&stamp);
        let is_recent = stamp.is_recent();
        if !self.confirm(&name, &mut cached.readings, is_recent) {
            cached.readings.clear();
            cached.rewrites += 1;
        }
        let table = match find(&cached) {
            Some(table) => table,
            // A folder has no checksums, so it is read afresh until its stamp can be trusted.
            None if is_folder && is_recent => self.read(&name, &stamp, options, trust, None)?,
            None => {
                let read = || {
                    let checksums = is_recent.then(Checksums::default);
                    let table = self.read(&name, &stamp, options, trust, checksums.as_ref())?;
                    Ok::<_, ReadError>((table, checksums))
                };
                let (table, unconfirmed) = match read() {
                    Err(error)
                        if matches!(error.problem(), Problem::Memory(_))
                            && stamp.bytes() <= self.pool.limit() as u64 =>
                    {
                        cached.readings.clear();
                        self.evict();
                        read()
                    }
                    result => result,
                }?;
                if cached.readings.len() == READINGS_A_FILE {
                    cached.readings.remove(0);
                }
                cached.readings.push(Reading {
                    options: options.clone(),
                    trust,
                    table: table.clone(),
                    unconfirmed,
                });
                table
            }
        };
        Ok(Dataset {
            name,
            table,
            fingerprint: stamp.fingerprint(cached.rewrites),
        })
    }

    fn entry(&self, name: &str) -> Arc<Mutex<Cached>> {
        self.cache
            .lock()
            .entry(name.to_owned())
            .or_default()
            .clone()
    }

    /// Whether the file still holds what the unconfirmed `readings` saw. Unless it `is_recent`,
    /// they are trusted from now on.
    fn confirm(&self, name: &str, readings: &mut [Reading], is_recent: bool) -> bool {
        let agrees = |seen: &Checksums| {
            self.root
                .open(name)
                .is_ok_and(|file| seen.agree_with(&file.into_std()))
        };
        let all_agree = readings
            .iter()
            .filter_map(|reading| reading.unconfirmed.as_ref())
            .all(agrees);
        if !is_recent {
            readings
                .iter_mut()
                .for_each(|reading| reading.unconfirmed = None);
        }
        all_agree
    }

    fn read(
        &self,
        name: &str,
        stamp: &Stamp,
        options: &ReadOptions,
        trust: Trust,
        checksums: Option<&Checksums>,
    ) -> Result<Table, ReadError> {
        stamp.settle();
        let open = |name: &str| self.root.open(name).map(cap_std::fs::File::into_std);
        let metadata = stamp
            .has_metadata()
            .then(|| open(&format!("{name}{METADATA_SUFFIX}")))
            .transpose();
        let opened = open(name).and_then(|file| {
            Ok(Opened {
                name: name.to_owned(),
                is_part: false,
                file,
                metadata: metadata?,
                checksums,
            })
        });
        let table = match self.root.is_dir(name) {
            true => self.parts(name).read(options, trust, &self.pool),
            false => opened
                .map_err(|error| ReadError::from(error).in_file(name))?
                .read(options, trust, &self.pool),
        };
        if self.stamp(name) != *stamp {
            return Err(ReadError::from(Problem::Changed).in_file(name));
        }
        table
    }

    /// The categories that the `.mtd` file beside the dataset `name` lists for its columns.
    pub(super) fn listed_levels(&self, name: &str, schema: &Schema) -> Vec<(usize, Vec<String>)> {
        let file = self.root.open(format!("{name}{METADATA_SUFFIX}")).ok();
        let listed = file.and_then(|file| {
            listed_levels(file.into_std(), schema.names.as_deref(), schema.shape.cols).ok()
        });
        listed.unwrap_or_default()
    }

    /// Forgets what has been read. A table's memory is freed once no analyst holds it.
    pub fn evict(&self) {
        self.cache
            .lock()
            .values()
            .filter_map(|entry| entry.try_lock())
            .for_each(|mut cached| cached.readings.clear());
    }

    /// Every file on offer, by name. Hidden files and `.mtd` files are not, and a folder of files such
    /// as `part-0.csv` is listed in their place.
    pub fn list(&self) -> Vec<Listed> {
        let (mut listed, mut folders) = (Vec::new(), vec![".".to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in self.root.read_dir(&folder).into_iter().flatten().flatten() {
                let name = entry
                    .file_name()
                    .to_str()
                    .and_then(|name| relative(&format!("{folder}/{name}")).ok());
                match (name.filter(|name| is_offered(name)), entry.metadata()) {
                    (Some(name), _) if self.is_written_in_parts(&name) => listed.push(Listed {
                        bytes: self.stamp(&name).bytes(),
                        name,
                    }),
                    (Some(name), Ok(metadata)) if metadata.is_dir() => folders.push(name),
                    (Some(name), Ok(metadata)) if metadata.is_file() => listed.push(Listed {
                        name,
                        bytes: metadata.len(),
                    }),
                    _ => {}
                }
            }
        }
        listed.sort();
        listed
    }
}

/// `path` with single slashes and no `.`, if it only ever descends.
fn relative(path: &str) -> Result<String, DatasetError> {
    let parts = Path::new(path)
        .components()
        .filter(|part| *part != Component::CurDir)
        .map(|part| match part {
            Component::Normal(name) => name.to_str(),
            _ => None,
        });
    let parts: Option<Vec<&str>> = parts.collect();
    parts
        .map(|parts| parts.join("/"))
        .ok_or_else(|| DatasetError::Outside(path.to_owned()))
}

fn is_offered(name: &str) -> bool {
    !name.ends_with(METADATA_SUFFIX) && !name.split('/').any(|part| part.starts_with('.'))
}

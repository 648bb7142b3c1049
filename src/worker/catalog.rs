//! Finds a dataset in memory, in the host's source or in the data folder, and removes its hidden
//! columns.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::RwLock;

use super::datasets::{self, Datasets};
use super::{Access, ColumnRef, DataSource, Dataset, DatasetError, Grants, StartError};
use crate::engine::{Cancel, Engine, RowSource, Value};
use crate::io::{Problem, ReadOptions, Schema, Stream, Table, Trust};
use crate::matrix::{Block, Column, ColumnKind, DensifyError, Pool};
use crate::net::{Failure, FailureKind};
use crate::ops::{ComputeError, FrameOp, Op, Program, ProgramError};
use crate::policy::Level;

pub(super) struct Catalog {
    memory: RwLock<HashMap<String, Dataset>>,
    source: Option<Box<dyn DataSource>>,
    folder: Option<(PathBuf, Datasets)>,
}

impl Catalog {
    pub fn new(
        data: Option<PathBuf>,
        output: Option<PathBuf>,
        memory: Vec<(String, Dataset)>,
        source: Option<Box<dyn DataSource>>,
        pool: &Pool,
    ) -> Result<Self, StartError> {
        let folder = match (data, output) {
            (None, None) => None,
            (None, Some(_)) => return Err(StartError::OutputWithoutData),
            (Some(data), output) => {
                let files = output
                    .into_iter()
                    .try_fold(Datasets::open(&data, pool.clone())?, Datasets::with_output)?;
                Some((data, files))
            }
        };
        Ok(Self {
            memory: RwLock::new(memory.into_iter().collect()),
            source,
            folder,
        })
    }

    pub fn files(&self) -> Option<&Datasets> {
        self.folder.as_ref().map(|(_, files)| files)
    }

    pub fn set(&self, name: String, dataset: Option<Dataset>) {
        match dataset {
            Some(dataset) => self.memory.write().insert(name, dataset),
            None => self.memory.write().remove(&name),
        };
    }

    fn source_of(&self, name: &str) -> Option<&dyn DataSource> {
        self.source
            .as_deref()
            .filter(|source| source.names().iter().any(|known| known == name))
    }

    fn is_hosted(&self, name: &str) -> bool {
        self.memory.read().contains_key(name) || self.source_of(name).is_some()
    }

    pub fn names(&self) -> BTreeSet<String> {
        let mut names: BTreeSet<String> = self.memory.read().keys().cloned().collect();
        names.extend(self.source.iter().flat_map(|source| source.names()));
        names.extend(
            self.files()
                .into_iter()
                .flat_map(Datasets::list)
                .map(|file| file.name),
        );
        names
    }

    /// The one name of the dataset that `path` leads to. Grants go by it.
    pub fn name(&self, path: &str) -> Result<String, DatasetError> {
        match self.files() {
            _ if self.is_hosted(path) => Ok(path.to_owned()),
            Some(files) => files.name(path),
            None => Err(DatasetError::NotFound(path.to_owned())),
        }
    }

    /// The files of a dataset in the data folder.
    pub fn paths(&self, name: &str) -> Vec<String> {
        let files = self.files().filter(|_| !self.is_hosted(name));
        files
            .and_then(|files| files.paths(name))
            .unwrap_or_default()
    }

    /// The same grants, in terms of [names](Self::name).
    pub fn resolve(&self, grants: Grants) -> Grants {
        let Some((root, _)) = &self.folder else {
            return grants;
        };
        grants.resolve(|path| {
            if self.is_hosted(path) {
                return Some(path.to_owned());
            }
            let real = root.join(path).canonicalize().ok()?;
            let parts = real
                .strip_prefix(root.canonicalize().ok()?)
                .ok()?
                .iter()
                .map(|part| part.to_str());
            Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
        })
    }

    /// Loads a dataset as an analyst with `access` may see it. This blocks.
    pub fn load(
        &self,
        name: &str,
        options: &ReadOptions,
        access: &Access,
        engine: &Engine,
    ) -> Result<Dataset, Failure> {
        let is_private = access.level == Level::Private;
        let options = &if is_private {
            as_the_owner_reads(options)?
        } else {
            options.clone()
        };
        // Leaving columns out would move those that are hidden or named by their position.
        let is_position = |name: &String| {
            name.strip_prefix('C')
                .is_some_and(|rest| rest.parse::<usize>().is_ok())
        };
        let wanted = options.used_columns.as_deref().filter(|used| {
            access.hidden.is_empty() && !used.is_empty() && !used.iter().any(is_position)
        });
        let skipping = ReadOptions {
            skips_unused: wanted.is_some() && options.frame,
            ..options.clone()
        };
        let in_memory = self.memory.read().get(name).cloned();
        let dataset = match (in_memory, self.source_of(name), self.files()) {
            (Some(dataset), ..) => dataset,
            (_, Some(source), _) => wanted
                .map_or_else(
                    || source.load(name),
                    |wanted| source.load_columns(name, wanted),
                )
                .map_err(|cause| {
                    tracing::warn!(dataset = name, %cause, "the host's source failed");
                    Failure::new(
                        FailureKind::Dataset,
                        format!("the site cannot load {name:?}: its log says why"),
                    )
                })?,
            (.., Some(files)) => match engine.install(|| read(files, name, &skipping, access)) {
                Err(DatasetError::Read(cause)) if is_private => {
                    tracing::warn!("{}", cause.with_content());
                    return Err(DatasetError::Read(cause.without_record()).into());
                }
                dataset => dataset?,
            },
            (.., None) => return Err(DatasetError::NotFound(name.to_owned()).into()),
        };
        conform(
            hide(dataset, name, &access.hidden, engine)?,
            options,
            access.level,
            engine,
        )
    }

    /// The categories that the owner lists for the columns in `schema`.
    pub fn listed_levels(
        &self,
        name: &str,
        schema: &Schema,
        access: &Access,
    ) -> Vec<(usize, Vec<String>)> {
        // Without names, hiding a column has moved the others.
        let are_known = schema.names.is_some() || access.hidden.is_empty();
        let files = self.files().filter(|_| are_known && !self.is_hosted(name));
        files
            .map(|files| files.listed_levels(name, schema))
            .unwrap_or_default()
    }
}

/// A setting could probe a record, as a code for missing values that turns a column's kind would. So
/// at `private` every analyst reads a file in the same way.
fn as_the_owner_reads(asked: &ReadOptions) -> Result<ReadOptions, Failure> {
    let plain = ReadOptions {
        frame: asked.frame,
        ..ReadOptions::default()
    };
    let harmless = ReadOptions {
        used_columns: None,
        allow_mixed: false,
        ..asked.clone()
    };
    let message = "at release level `private` the site's owner decides how a file is read: leave the settings out, or ask the owner to put them in the file's .mtd file";
    (harmless == plain)
        .then_some(plain)
        .ok_or_else(|| Failure::new(FailureKind::Refused, message))
}

fn read(
    files: &Datasets,
    name: &str,
    options: &ReadOptions,
    access: &Access,
) -> Result<Dataset, DatasetError> {
    if access.hidden.is_empty() {
        return load_or_stream(
            files,
            name,
            options,
            if access.level == Level::Rows {
                Trust::Full
            } else {
                Trust::Guarded
            },
        );
    }
    // Another separator or header could move a hidden column's cells under a name that is not
    // hidden. And a hidden column may be text, in a file whose other columns make a matrix.
    let hidden_columns = access
        .hidden
        .iter()
        .map(|column| match column {
            ColumnRef::Name(name) => name.clone(),
            ColumnRef::Number(number) => Schema::default_name(number.saturating_sub(1)),
        })
        .collect();
    load_or_stream(
        files,
        name,
        &ReadOptions {
            frame: true,
            cols: None,
            hidden_columns,
            ..options.clone()
        },
        Trust::Guarded,
    )
}

fn load_or_stream(
    files: &Datasets,
    name: &str,
    options: &ReadOptions,
    trust: Trust,
) -> Result<Dataset, DatasetError> {
    let stream = || {
        let as_dataset = |(stream, version): (Arc<Stream>, String)| Dataset {
            names: stream.names.as_deref().map(Into::into),
            value: (stream as Arc<dyn RowSource>).into(),
            version,
        };
        Ok::<_, DatasetError>(files.stream(name, options, trust)?.map(as_dataset))
    };
    if files.is_too_large(name)
        && let Some(dataset) = stream()?
    {
        return Ok(dataset);
    }
    match files.load(name, options, trust) {
        Err(DatasetError::Read(cause)) if matches!(cause.problem(), Problem::Memory(_)) => {
            stream()?.ok_or(cause.into())
        }
        dataset => Ok(dataset?.into()),
    }
}

/// One of a frame's operations on `value`, which stays streamed if it is.
fn apply(op: FrameOp, value: Value, engine: &Engine) -> Result<Value, Failure> {
    let mut program = Program::new(1);
    let result = program.push(Op::Frame(op), [0]);
    let results = engine.run(&program, vec![value], &[result], &Cancel::default());
    Ok(results.map_err(|error| computing(error.cause))?.remove(0))
}

fn hide(
    dataset: Dataset,
    name: &str,
    hidden: &BTreeSet<ColumnRef>,
    engine: &Engine,
) -> Result<Dataset, Failure> {
    if hidden.is_empty() {
        return Ok(dataset);
    }
    let is = |col: usize, column: &ColumnRef| match (column, &dataset.names) {
        (ColumnRef::Number(number), _) => *number == col + 1,
        (ColumnRef::Name(name), Some(names)) => {
            names[col].trim().to_lowercase() == name.trim().to_lowercase()
        }
        (ColumnRef::Name(_), None) => false,
    };
    let all = 0..dataset.value.shape().cols;
    if let Some(missing) = hidden
        .iter()
        .find(|column| !all.clone().any(|col| is(col, column)))
    {
        tracing::warn!(
            dataset = name,
            "a grant hides {missing}, which the dataset does not have"
        );
        let message = format!(
            "{name:?} lacks a column that your grant hides, so it stays closed: tell the site's owner"
        );
        return Err(Failure::new(FailureKind::Refused, message));
    }
    let shown: Vec<usize> = all
        .filter(|&col| !hidden.iter().any(|column| is(col, column)))
        .collect();
    let frame = apply(FrameOp::ToFrame, dataset.value, engine)?;
    Ok(Dataset {
        value: apply(FrameOp::Select(shown.clone().into()), frame, engine)?,
        names: dataset
            .names
            .map(|names| shown.iter().map(|&col| names[col].clone()).collect()),
        version: format!("{} {shown:?}", dataset.version),
    })
}

/// Makes a frame or a matrix of it, as the analyst asked. At `private`, its form must not depend on
/// its cells.
pub(super) fn conform(
    dataset: Dataset,
    options: &ReadOptions,
    level: Level,
    engine: &Engine,
) -> Result<Dataset, Failure> {
    let is_private = level == Level::Private;
    let is_text = |column: &Column| column.stored_kind() == ColumnKind::Text;
    let value = match (dataset.value.empty_frame(), options.frame) {
        (Some(frame), false) if is_private && frame.columns().iter().any(is_text) => {
            return Err(Failure::new(FailureKind::Dataset, DensifyError::Text));
        }
        (Some(_), false) => apply(FrameOp::ToMatrix, dataset.value, engine).map_err(|failure| {
            match failure.kind {
                FailureKind::Compute => Failure::new(FailureKind::Dataset, DensifyError::Text),
                _ => failure,
            }
        })?,
        (None, true) => apply(FrameOp::ToFrame, dataset.value, engine)?,
        _ => dataset.value,
    };
    let value = match value.on_host() {
        Some(Block::Sparse(sparse)) if is_private => {
            sparse.to_dense(engine.pool()).map_err(computing)?.into()
        }
        _ => value,
    };
    Ok(Dataset { value, ..dataset })
}

pub(super) fn on_host(value: &Value, engine: &Engine) -> Result<Block, Failure> {
    Ok(engine
        .fetch(std::slice::from_ref(value))
        .map_err(computing)?
        .remove(0))
}

fn computing(cause: impl Into<ComputeError>) -> Failure {
    ProgramError::from(cause.into()).into()
}

impl Dataset {
    pub(super) fn schema(&self, level: Level) -> Schema {
        let names = self.names.as_deref().map(<[String]>::to_vec);
        match (self.value.on_host(), self.value.empty_frame()) {
            // Whether a column is empty depends on a single record.
            (Some(block), frame) if frame.is_none() || level != Level::Private => {
                Table { block, names }.schema()
            }
            (_, frame) => Schema {
                shape: self.value.shape(),
                names,
                kinds: frame.map(|frame| frame.columns().iter().map(Column::stored_kind).collect()),
                nonzeros: None,
            },
        }
    }
}

impl From<datasets::Dataset> for Dataset {
    fn from(file: datasets::Dataset) -> Self {
        Self::from(file.table).with_version(file.fingerprint)
    }
}

impl From<DatasetError> for Failure {
    fn from(cause: DatasetError) -> Self {
        if matches!(cause, DatasetError::Read(_) | DatasetError::Save { .. }) {
            tracing::warn!("{}", cause.for_site_log());
        }
        let is_memory = matches!(&cause, DatasetError::Read(read) if matches!(read.problem(), Problem::Memory(_)));
        Self::new(
            if is_memory {
                FailureKind::Limit
            } else {
                FailureKind::Dataset
            },
            cause,
        )
    }
}

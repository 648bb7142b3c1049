//! What an analyst can ask of a worker, and what comes back.
//!
//! The type parameter `B` is how a request holds its blocks. It is `()` between decoding a header
//! and reading the values that follow it.

use serde::{Deserialize, Serialize, Serializer};

use crate::engine::Timing;
use crate::io::{ReadOptions, Schema};
use crate::matrix::{Block, Shape};
use crate::ops::{ComputeError, Program, ProgramError, Signature, Slot};
use crate::policy::{Level, Rho, Thresholds};

/// Names a value that a worker holds for one connection. The analyst chooses it, and never reuses
/// one that a successful request has defined.
pub type ValueId = u64;

/// One message to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(serialize = ""))]
pub enum Request<B = Block> {
    /// Load datasets and hold them: all, or on failure none.
    Open(Vec<Open>),
    /// Compute.
    Run(Fragment<B>),
    /// Name the datasets that this analyst may open.
    List,
}

/// A dataset to load and hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Open {
    /// Its path inside the worker's data folder.
    pub path: String,
    /// How to read it.
    pub options: ReadOptions,
    /// What later fragments will call it.
    pub id: ValueId,
}

/// One site's share of a round trip. If it fails, it keeps nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(serialize = ""))]
pub struct Fragment<B = Block> {
    /// Values to drop before anything else.
    pub free: Vec<ValueId>,
    /// The program's inputs.
    pub inputs: Vec<Input<B>>,
    /// What to compute.
    pub program: Program,
    /// Results for the worker to hold.
    pub keep: Vec<(Slot, ValueId)>,
    /// Results to send back.
    pub fetch: Vec<Slot>,
    /// Results to store in the worker's output folder.
    pub save: Vec<(Slot, Save)>,
    /// Whether to report where the time went.
    pub is_timed: bool,
}

impl Default for Fragment {
    fn default() -> Self {
        Self {
            free: vec![],
            inputs: vec![],
            program: Program::default(),
            keep: vec![],
            fetch: vec![],
            save: vec![],
            is_timed: false,
        }
    }
}

/// An input of a fragment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(serialize = ""))]
pub enum Input<B = Block> {
    /// A value that the worker holds.
    Held(ValueId),
    /// A value that travels with the request.
    Upload(#[serde(serialize_with = "nothing")] B),
}

/// Where a result is written at a site.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Save {
    /// The path under which this analyst can open it again. The site chooses the file's name and
    /// format.
    pub path: String,
    /// A name for each column.
    pub names: Option<Vec<String>>,
}

/// The answer to the [`Request`] in the same position.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    /// What each dataset is, in order.
    Opened(Vec<Opened>),
    /// The fetched blocks, in order.
    Ran(#[serde(skip)] Vec<Block>),
    /// The datasets, by path.
    Listed(Vec<Listed>),
}

/// What an analyst learns by opening a dataset. Hidden columns are not part of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opened {
    /// Its size, and its columns' names and kinds.
    pub schema: Schema,
    /// What may leave the site.
    pub level: Level,
    /// The numbers in the rules at [`Level::Summaries`].
    pub thresholds: Thresholds,
    /// What this analyst can still spend on it, unless noise is free or the ledger cannot be read.
    pub budget: Option<Rho>,
    /// The categories that the owner lists for some of its columns, by their position.
    pub levels: Vec<(usize, Vec<String>)>,
    /// Changes when the data does. It is keyed by the site, so it says nothing else.
    pub fingerprint: [u8; 32],
    /// The operations that the site's host has added.
    pub operations: Vec<Signature>,
}

/// A dataset that an analyst may open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    /// Its path inside the worker's data folder.
    pub path: String,
    /// What may leave the site.
    pub level: Level,
}

/// What a site has computed for one connection so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The device that the site computes on.
    pub device: String,
    /// Kernels that ran on its CPU.
    pub cpu_kernels: u64,
    /// Kernels that ran on its GPU.
    pub gpu_kernels: u64,
    /// Of the latest request, if that opened datasets or asked for it. There is none once the
    /// connection has data at `private`, since the guarantee does not cover timings.
    pub timing: Option<Timing>,
}

/// A worker did not carry out a request. The connection is still good.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// What sort of thing went wrong.
    pub kind: FailureKind,
    /// The slot to blame in a fragment, or the position to blame in a list of [`Open`].
    pub slot: Option<Slot>,
    /// The cause. It quotes no cell.
    pub message: String,
}

/// What sort of thing went wrong with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FailureKind {
    /// The release policy or the host forbids it.
    Refused,
    /// The dataset does not exist for this analyst, or cannot be read or written.
    Dataset,
    /// An operation is not defined for its inputs.
    Compute,
    /// It is past one of the worker's limits, memory among them.
    Limit,
    /// It does not follow the protocol.
    Malformed,
    /// The analyst gave up on it.
    Cancelled,
    /// The worker is at fault.
    Internal,
    /// It has an operation that the worker's release does not know.
    Unknown,
}

impl Failure {
    /// A failure that blames no slot.
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        Self {
            kind,
            slot: None,
            message: message.to_string(),
        }
    }

    /// The same failure, blaming `slot`.
    pub fn at(self, slot: Slot) -> Self {
        Self {
            slot: Some(slot),
            ..self
        }
    }
}

/// The whole of a worker's answer.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Response {
    pub outcome: Result<Reply, Failure>,
    pub usage: Usage,
}

impl From<ProgramError> for Failure {
    fn from(ProgramError { slot, cause }: ProgramError) -> Self {
        let kind = match cause {
            ComputeError::Memory(_) | ComputeError::CannotStream(_) => FailureKind::Limit,
            ComputeError::Unreadable(_) => FailureKind::Dataset,
            ComputeError::Cancelled => FailureKind::Cancelled,
            _ => FailureKind::Compute,
        };
        Self {
            slot,
            ..Self::new(kind, cause)
        }
    }
}

impl Opened {
    pub(super) fn is_consistent(&self) -> bool {
        // Far above any real matrix, and low enough that the sizes of all sites add up without
        // overflow.
        const MAX_SIDE: u64 = 1 << 48;
        let Schema {
            shape,
            names,
            kinds,
            ..
        } = &self.schema;
        shape.rows.max(shape.cols) as u64 <= MAX_SIDE
            && names.as_ref().is_none_or(|names| names.len() == shape.cols)
            && kinds.as_ref().is_none_or(|kinds| kinds.len() == shape.cols)
            && self.levels.iter().all(|&(col, _)| col < shape.cols)
    }
}

impl Fragment {
    /// The slots that it keeps, fetches and saves, in that order.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = Slot> {
        let kept = self.keep.iter().map(|&(slot, _)| slot);
        kept.chain(self.fetch.iter().copied())
            .chain(self.save.iter().map(|&(slot, _)| slot))
    }

    /// The shape of every slot. This checks every slot that the fragment names.
    pub(crate) fn shapes(
        &self,
        inputs: impl IntoIterator<Item = Shape>,
    ) -> Result<Vec<Shape>, Failure> {
        let shapes = self.program.shapes(inputs)?;
        if self.outputs().any(|slot| slot >= shapes.len()) {
            return Err(Failure::new(
                FailureKind::Malformed,
                "the fragment asks for a value that it does not compute",
            ));
        }
        Ok(shapes)
    }
}

impl Request {
    /// How many things a [`Failure`] could blame.
    pub(super) fn slots(&self) -> usize {
        match self {
            Self::Open(opens) => opens.len(),
            Self::Run(fragment) => fragment.program.slots(),
            Self::List => 0,
        }
    }

    /// The ids that the worker holds afterwards, if the request succeeds.
    pub(super) fn defines(&self) -> Vec<ValueId> {
        match self {
            Self::Open(opens) => opens.iter().map(|open| open.id).collect(),
            Self::Run(fragment) => fragment.keep.iter().map(|&(_, id)| id).collect(),
            Self::List => Vec::new(),
        }
    }

    pub(super) fn inputs(&self) -> &[Input] {
        if let Self::Run(fragment) = self {
            &fragment.inputs
        } else {
            &[]
        }
    }

    /// The held values that it reads.
    pub(super) fn reads(&self) -> impl Iterator<Item = ValueId> {
        self.inputs().iter().filter_map(|input| {
            if let Input::Held(id) = input {
                Some(*id)
            } else {
                None
            }
        })
    }
}

fn nothing<B, S: Serializer>(_: &B, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_unit()
}

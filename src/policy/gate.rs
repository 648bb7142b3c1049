//! The one function through which values leave a worker.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::{Label, Level, Refusal, Rho, Thresholds, review};
use crate::engine::{Cancel, Engine, Stopwatch, Value};
use crate::matrix::Block;
use crate::ops::{Program, ProgramError, Slot};

/// A value at a site, with its label.
#[derive(Clone, Debug)]
pub struct Held {
    /// The value.
    pub value: Value,
    /// What it is.
    pub label: Label,
    /// Whether it has passed rules 5 and 9, which a loop then need not test again.
    pub(super) is_screened: Arc<AtomicBool>,
}

impl Held {
    /// A value that has passed no check yet.
    pub fn new(value: Value, label: Label) -> Self {
        Self {
            value,
            label,
            is_screened: Arc::default(),
        }
    }

    /// A block that the analyst has sent.
    pub fn upload(block: Block) -> Self {
        let label = Label::upload(&block);
        Self::new(block.into(), label)
    }
}

/// A block that may be sent, with what the audit log records of it.
#[derive(Clone, Debug)]
pub struct Release {
    /// The block.
    pub block: Block,
    /// The datasets that it comes from.
    pub datasets: Vec<String>,
    /// The last few operations that made it.
    pub computed: String,
    /// What must be charged before it leaves, and the datasets that the charge is for.
    pub charge: Option<(Rho, Vec<String>)>,
}

/// What a program that passed the gate gives.
#[derive(Debug)]
pub struct Outcome {
    /// The values that stay at the site.
    pub kept: Vec<Held>,
    /// The values that leave.
    pub released: Vec<Release>,
}

/// Why a program gave nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GateError {
    /// The policy forbids it.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// It is malformed, or a kernel failed.
    #[error(transparent)]
    Failed(#[from] ProgramError),
}

/// The release policy, for one analyst.
pub struct Gate<'a> {
    /// The analyst's level for a dataset, as it stands now. `None` is no grant.
    pub level_of: &'a dyn Fn(&str) -> Option<Level>,
    /// The owner's thresholds.
    pub thresholds: Thresholds,
    /// Turns a seed into one that only this site knows. An analyst who knew the seed of a shuffle
    /// could pick records by their position.
    pub key_seed: &'a dyn Fn(u64) -> u64,
    /// Times the program's tasks.
    pub stopwatch: Option<&'a Stopwatch>,
}

impl Gate<'_> {
    /// Runs `program`, keeps the slots in `keep` and releases those in `fetch`: all of them, or
    /// none.
    ///
    /// Each aggregate is checked where it is computed and not where it is fetched, since a refused
    /// maximum could otherwise be spread over the rows and averaged.
    pub fn run(
        &self,
        engine: &Engine,
        program: &Program,
        inputs: Vec<Held>,
        keep: &[Slot],
        fetch: &[Slot],
        cancel: &Cancel,
    ) -> Result<Outcome, GateError> {
        review::run(self, engine, program, inputs, (keep, fetch), cancel)
    }

    /// The strictest grant among the value's sources, unless the value can no longer be used.
    pub(super) fn level(&self, label: &Label) -> Option<Level> {
        label
            .sources
            .iter()
            .try_fold(Level::Rows, |strictest, source| {
                let level = (self.level_of)(&source.dataset)
                    .filter(|&level| level == Level::Rows || !source.unchecked)?;
                Some(strictest.min(level))
            })
    }
}

//! Brings values back from the card, or computes them again on the CPU if the card has lost them.
//!
//! A value that only the card holds remembers the work that made it and that work's inputs, back to
//! values in host memory. So that such a chain stays short and light, a value at the end of a long
//! or heavy one is copied to the host.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::engine::Value;
use crate::engine::device::work::{Cpu, Work};
use crate::gpu::{Gpu, GpuError, Matrix};
use crate::matrix::Block;
use crate::ops::{Cancel, ComputeError};

/// Results up to this size, which every fold of a pass is, come back with the submit that computes
/// them.
const MAX_EAGER_RESULT: usize = 1 << 20;
const MAX_CHAIN_LEN: usize = 200;
/// A chain may keep alive this many times its value's size in uploads, which then dwarf the copy
/// that ends it.
const HEAVIEST_CHAIN: usize = 4;

/// Where a value can be had without the card.
#[derive(Clone, Debug)]
pub enum Source {
    Host(Block),
    /// One of the outputs of a piece of work.
    Made(Arc<Origin>, usize),
}

#[derive(Debug)]
pub struct Origin {
    state: Mutex<State>,
    length: usize,
    uploaded_bytes: usize,
}

#[derive(Debug)]
enum State {
    /// A host's own buffer is an input with no source.
    Recorded(Work<'static>, Vec<Option<Source>>),
    Redone(Vec<Block>),
}

impl Origin {
    /// Remembers `work`, for which `uploaded_bytes` of `inputs` were sent to the card.
    pub fn new(work: &Work, inputs: &[Value], uploaded_bytes: usize) -> Arc<Self> {
        let work = match work {
            Work::Pass(pass) => Work::Pass(Cow::Owned((**pass).clone())),
            Work::Whole(op, shape) => Work::Whole(Cow::Owned((**op).clone()), *shape),
            &Work::SymmetricCrossprod(shape) => Work::SymmetricCrossprod(shape),
            &Work::SparseChain(shape) => Work::SparseChain(shape),
            Work::Custom(op, shape) => Work::Custom(Cow::Owned((**op).clone()), *shape),
        };
        let sources: Vec<_> = inputs.iter().map(source).collect();
        let earlier = sources.iter().flatten().filter_map(Source::origin);
        let length = 1 + earlier
            .clone()
            .map(|origin| origin.length)
            .fold(0, usize::max);
        let uploaded_bytes = uploaded_bytes
            + earlier
                .map(|origin| origin.uploaded_bytes)
                .fold(0, usize::max);
        Arc::new(Self {
            state: Mutex::new(State::Recorded(work, sources)),
            length,
            uploaded_bytes,
        })
    }

    pub fn is_too_long(&self) -> bool {
        self.length >= MAX_CHAIN_LEN
    }
}

fn source(value: &Value) -> Option<Source> {
    let residence = value.0.card.lock();
    value
        .on_host()
        .map(Source::Host)
        .or_else(|| residence.source.clone())
}

impl Source {
    fn origin(&self) -> Option<&Origin> {
        if let Self::Made(origin, _) = self {
            Some(origin)
        } else {
            None
        }
    }
}

fn redo(source: Option<&Source>, cpu: &Cpu) -> Result<Block, ComputeError> {
    let gone = ComputeError::Domain(
        "the GPU was lost, and with it a buffer of which there is no other copy",
    );
    let (origin, index) = match source.ok_or(gone)? {
        Source::Host(block) => return Ok(block.clone()),
        Source::Made(origin, index) => (origin, *index),
    };
    let mut state = origin.state.lock();
    let outputs = match &*state {
        State::Redone(outputs) => return Ok(outputs[index].clone()),
        State::Recorded(work, sources) => {
            let inputs = sources
                .iter()
                .map(|source| redo(source.as_ref(), cpu))
                .collect::<Result<_, _>>()?;
            cpu.run(work, inputs, &Cancel::default())?
        }
    };
    let output = outputs[index].clone();
    *state = State::Redone(outputs);
    Ok(output)
}

/// Each of `values` that only a card holds, with that copy.
fn only_on_card(values: &[Value]) -> Vec<(&Value, Gpu, Matrix)> {
    let copy = |value: &Value| value.0.card.lock().dense.clone();
    let missing = values.iter().filter(|value| value.0.host.get().is_none());
    missing
        .filter_map(|value| copy(value).map(|(gpu, matrix)| (value, gpu, matrix)))
        .collect()
}

/// Gives each of `values` a copy in host memory.
pub fn bring_to_host(values: &[Value], cpu: &Cpu) -> Result<(), ComputeError> {
    only_on_card(values)
        .chunk_by(|a, b| a.1.is(&b.1))
        .try_for_each(|group| download(&group[0].1, group, cpu))
}

/// Submits the work behind `outputs`. The small ones, and those that end a heavy chain, come back
/// with that submit.
pub fn settle(outputs: &[Value], cpu: &Cpu) -> Result<(), ComputeError> {
    let is_wanted = |(value, ..): &&(&Value, Gpu, Matrix)| {
        let (bytes, residence) = (value.shape().bytes(), value.0.card.lock());
        let origin = residence.source.as_ref().and_then(Source::origin);
        bytes <= MAX_EAGER_RESULT
            || origin.is_some_and(|origin| origin.uploaded_bytes / HEAVIEST_CHAIN > bytes)
    };
    for group in only_on_card(outputs).chunk_by(|a, b| a.1.is(&b.1)) {
        download(
            &group[0].1,
            &group.iter().filter(is_wanted).cloned().collect::<Vec<_>>(),
            cpu,
        )?;
    }
    Ok(())
}

fn download(gpu: &Gpu, values: &[(&Value, Gpu, Matrix)], cpu: &Cpu) -> Result<(), ComputeError> {
    let matrices: Vec<_> = values.iter().map(|(.., matrix)| matrix.clone()).collect();
    let blocks: Vec<Block> = match gpu.download(&matrices, &cpu.pool) {
        Ok(copies) => copies.into_iter().map(Block::from).collect(),
        Err(GpuError::Host(cause)) => return Err(cause),
        Err(error) => {
            tracing::warn!("{error}; the work is redone on the CPU");
            values
                .iter()
                .map(|(value, ..)| redo(source(value).as_ref(), cpu))
                .collect::<Result<_, _>>()?
        }
    };
    for ((value, ..), block) in values.iter().zip(blocks) {
        value.0.host.get_or_init(|| block);
        let mut residence = value.0.card.lock();
        residence.source = None;
        if let Some(stake) = residence.stake.take() {
            stake.pay_for_download(gpu.bytes(value.shape()));
        }
    }
    Ok(())
}

//! A block, wherever on this machine it lies.

use std::sync::{Arc, OnceLock};

use super::stream::Stream;
use crate::matrix::{Block, Columns, Dense, Shape};

/// A block that an engine holds, in host memory, on the GPU or both, or that it reads from files as it
/// goes. Clones share storage.
#[derive(Clone, Debug)]
pub struct Value(pub(super) Arc<Held>);

#[derive(Debug)]
pub(super) struct Held {
    pub shape: Shape,
    pub host: OnceLock<Block>,
    stream: Option<Stream>,
    #[cfg(feature = "gpu")]
    pub card: parking_lot::Mutex<super::device::Residence>,
}

impl Value {
    pub(super) fn new(shape: Shape, host: OnceLock<Block>) -> Self {
        Self::of(shape, host, None)
    }

    pub(super) fn streamed(shape: Shape, stream: Stream) -> Self {
        Self::of(shape, OnceLock::new(), Some(stream))
    }

    fn of(shape: Shape, host: OnceLock<Block>, stream: Option<Stream>) -> Self {
        Self(Arc::new(Held {
            shape,
            host,
            stream,
            #[cfg(feature = "gpu")]
            card: Default::default(),
        }))
    }

    /// Its size.
    pub fn shape(&self) -> Shape {
        self.0.shape
    }

    /// Whether every cell is stored, as a pass needs.
    pub fn is_dense(&self) -> bool {
        self.0
            .host
            .get()
            .is_none_or(|block| block.as_dense().is_some())
    }

    pub(super) fn stream(&self) -> Option<&Stream> {
        self.0.stream.as_ref()
    }

    /// If it is a frame, one with its kinds of columns and no rows.
    pub(crate) fn empty_frame(&self) -> Option<Columns> {
        match self.0.host.get() {
            Some(Block::Frame(frame)) => frame.take(0..0, &crate::matrix::Pool::default()).ok(),
            _ => self.stream()?.empty_frame.clone(),
        }
    }

    /// The block, if it is in host memory now.
    pub fn on_host(&self) -> Option<Block> {
        self.0.host.get().cloned()
    }
}

impl From<Block> for Value {
    fn from(block: Block) -> Self {
        Self::new(block.shape(), block.into())
    }
}

impl From<Dense> for Value {
    fn from(dense: Dense) -> Self {
        Block::from(dense).into()
    }
}

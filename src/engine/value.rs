//! A block, wherever on this machine it lies.

use std::sync::{Arc, OnceLock};

use crate::matrix::{Block, Dense, Shape};

/// A block that an engine holds, in host memory, on the GPU or both. Clones share storage.
#[derive(Clone, Debug)]
pub struct Value(pub(super) Arc<Held>);

#[derive(Debug)]
pub(super) struct Held {
    pub shape: Shape,
    pub host: OnceLock<Block>,
    #[cfg(feature = "gpu")]
    pub card: parking_lot::Mutex<super::device::Residence>,
}

impl Value {
    pub(super) fn new(shape: Shape, host: OnceLock<Block>) -> Self {
        Self(Arc::new(Held {
            shape,
            host,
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

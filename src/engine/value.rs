//! A block, wherever on this machine it lies.

use crate::matrix::{Block, Dense, Shape};

/// A block that an engine holds. Clones share storage.
#[derive(Clone, Debug)]
pub struct Value(pub(super) Block);

impl Value {
    /// Its size.
    pub fn shape(&self) -> Shape {
        self.0.shape()
    }

    /// Whether every cell is stored, as a pass needs.
    pub fn is_dense(&self) -> bool {
        self.0.as_dense().is_some()
    }

    /// The block, if it is in host memory now.
    pub fn on_host(&self) -> Option<Block> {
        Some(self.0.clone())
    }
}

impl From<Block> for Value {
    fn from(block: Block) -> Self {
        Self(block)
    }
}

impl From<Dense> for Value {
    fn from(dense: Dense) -> Self {
        Block::from(dense).into()
    }
}

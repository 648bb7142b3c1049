//! A value that one machine holds, in whichever form it is stored.

use super::{Dense, OutOfMemory, Pool, Shape};

/// A matrix, or one site's part of one. Clones share storage.
#[derive(Clone, Debug)]
pub enum Block {
    /// Every cell is stored.
    Dense(Dense),
}

impl Block {
    /// Its size.
    pub fn shape(&self) -> Shape {
        match self {
            Self::Dense(dense) => dense.shape(),
        }
    }

    /// The block, if it is stored densely.
    pub fn as_dense(&self) -> Option<&Dense> {
        match self {
            Self::Dense(dense) => Some(dense),
        }
    }

    /// The block with every cell stored.
    pub fn to_dense(&self, _pool: &Pool) -> Result<Dense, OutOfMemory> {
        match self {
            Self::Dense(dense) => Ok(dense.clone()),
        }
    }
}

impl From<Dense> for Block {
    fn from(dense: Dense) -> Self {
        Self::Dense(dense)
    }
}

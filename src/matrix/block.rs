//! A value that one machine holds, in whichever form it is stored.

use super::{Columns, Dense, OutOfMemory, Pool, Shape, Sparse};

/// A matrix or frame, or one site's part of one. Clones share storage.
#[derive(Clone, Debug)]
pub enum Block {
    /// Every cell is stored.
    Dense(Dense),
    /// Only the cells other than 0 are stored.
    Sparse(Sparse),
    /// Each column holds numbers or text.
    Frame(Columns),
}

/// A block has no dense form.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DensifyError {
    /// The dense form does not fit.
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
    /// A frame holds text that is not a number.
    #[error("{}", Self::TEXT)]
    Text,
}

impl DensifyError {
    /// The message of [`Self::Text`].
    pub const TEXT: &str =
        "a frame with text is not a matrix: select its numeric columns, or use transformencode";
}

impl Block {
    /// Its size.
    pub fn shape(&self) -> Shape {
        match self {
            Self::Dense(dense) => dense.shape(),
            Self::Sparse(sparse) => sparse.shape(),
            Self::Frame(frame) => frame.shape(),
        }
    }

    /// The number of cells that are stored, if the block is sparse.
    pub fn nonzeros(&self) -> Option<usize> {
        match self {
            Self::Sparse(sparse) => Some(sparse.nonzeros()),
            Self::Dense(_) | Self::Frame(_) => None,
        }
    }

    /// The block, if it is stored densely.
    pub fn as_dense(&self) -> Option<&Dense> {
        match self {
            Self::Dense(dense) => Some(dense),
            Self::Sparse(_) | Self::Frame(_) => None,
        }
    }

    /// The block with every cell stored.
    pub fn to_dense(&self, pool: &Pool) -> Result<Dense, DensifyError> {
        match self {
            Self::Dense(dense) => Ok(dense.clone()),
            Self::Sparse(sparse) => Ok(sparse.to_dense(pool)?),
            Self::Frame(frame) => frame.to_dense(pool),
        }
    }

    /// The block as a frame. A matrix gives columns of numbers.
    pub fn to_columns(&self, pool: &Pool) -> Result<Columns, OutOfMemory> {
        let cells = match self {
            Self::Dense(dense) => dense.clone(),
            Self::Sparse(sparse) => sparse.to_dense(pool)?,
            Self::Frame(frame) => return Ok(frame.clone()),
        };
        let reservation = Columns::reserve(cells.shape().cols, pool)?;
        Ok(Columns::from(&cells).holding(reservation))
    }
}

impl From<Dense> for Block {
    fn from(dense: Dense) -> Self {
        Self::Dense(dense)
    }
}

impl From<Sparse> for Block {
    fn from(sparse: Sparse) -> Self {
        Self::Sparse(sparse)
    }
}

impl From<Columns> for Block {
    fn from(frame: Columns) -> Self {
        Self::Frame(frame)
    }
}

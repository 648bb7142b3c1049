//! Blocks on the wire: a small description in the header, and then raw little-endian values.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::wire::WireError;
use crate::matrix::{Block, Dense, Pool, Shape};

const _: () = assert!(cfg!(target_endian = "little"), "values travel as they lie in memory");

/// A slice with gaps between its rows is gathered about this many values at a time.
const GATHERED_VALUES: usize = 1 << 17;

/// What a receiver must know before a block's values arrive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Layout {
    Dense(Shape),
}

impl Layout {
    pub fn of(block: &Block) -> Self {
        Self::Dense(block.shape())
    }

    pub fn shape(&self) -> Shape {
        match self {
            Self::Dense(shape) => *shape,
        }
    }

    /// The bytes that follow the header for this block. It saturates.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Dense(shape) => shape.bytes(),
        }
    }

    /// Reads the values straight into the memory that they will stay in.
    pub async fn read(self, stream: &mut (impl AsyncRead + Unpin), pool: &Pool) -> Result<Block, WireError> {
        match self {
            Self::Dense(shape) => {
                let mut values = pool.take(shape.cells())?;
                stream.read_exact(bytemuck::cast_slice_mut(&mut values)).await?;
                Ok(Dense::new(shape, values).into())
            }
        }
    }
}

/// The bytes that [`Layout::read`] reads.
pub(super) fn chunks(block: Block) -> Box<dyn Iterator<Item = Bytes> + Send> {
    Box::new(block.to_dense(&Pool::default()).into_iter().flat_map(dense_chunks))
}

/// Whole rows at a time. Rows that lie side by side in memory are not copied.
fn dense_chunks(dense: Dense) -> impl Iterator<Item = Bytes> + Send {
    let shape = dense.shape();
    let rows = if shape.cells() == 0 { 0 } else { shape.rows };
    let step = if dense.view().as_slice().is_some() { rows } else { GATHERED_VALUES / shape.cols }.max(1);
    (0..rows).step_by(step).map(move |first| {
        let part = dense.slice(crate::matrix::Rect::new(first..rows.min(first + step), 0..shape.cols));
        let has_gaps = part.view().as_slice().is_none();
        Bytes::from_owner(Gapless(if has_gaps { Dense::new(part.shape(), part.to_vec()) } else { part }))
    })
}

struct Gapless(Dense);

impl AsRef<[u8]> for Gapless {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(self.0.view().with_gaps())
    }
}

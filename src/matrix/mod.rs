//! Shapes and the blocks of values that one machine holds.

mod block;
mod dense;
mod frame;
mod pool;
mod pooled;
mod shape;
mod sparse;
mod view;

pub use block::{Block, DensifyError};
pub use dense::Dense;
pub use frame::{Column, ColumnKind, Columns, Labels, Text};
pub use pool::{Buffer, OutOfMemory, Pool};
pub use pooled::Pooled;
pub use shape::{Axis, Rect, Shape, Span};
pub use sparse::{Malformed, Sparse, SparseRow};
pub use view::View;
